"""Find which muscle drives a force, from two files with different rates and start times."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

import corrkit

rng = np.random.default_rng(0)
dates = pd.date_range("2025-05-20 09:30", periods=30_000, freq="2ms", name="when")
efforts = np.exp(8 * gaussian_filter1d(rng.normal(size=(len(dates), 2)), 60, axis=0))

emg = pd.DataFrame(efforts * rng.normal(size=efforts.shape), dates, ["biceps", "calf"])
emg.to_csv("emg.csv")

# The load cell follows the biceps by 120 ms, runs at 25 Hz, starts later, and has glitches.
force = pd.Series(efforts[:, 0], dates + pd.Timedelta("120ms"), name="force")[2500::20]
force.mask(rng.random(len(force)) < 0.02, 99_999).to_csv("force.csv")

result = corrkit.run("compare", "emg.csv", "results", settings={"y.source": "force.csv"}).iloc[0]
print(result["answer"])
print(pd.read_csv(f"{result['output']}/pairs.csv"))
