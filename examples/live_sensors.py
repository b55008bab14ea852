"""Tell, as samples arrive, which of two wrists moves with a tool that changes hands."""

import numpy as np
import xarray as xr

from corrkit.live import Live, best_place

WRIST_RATE, TOOL_RATE = 50, 200
RECIPE = {
    "x": {"steps": ["standardize"]},
    "y": {"steps": ["standardize"]},
    "measure": {"name": "hsic", "unbiased": True, "bandwidth": "recording"},
    "window": "2s",
}


def devices(seconds=16):
    """A second of each device at a time. The tool goes from left to right half way through."""
    rng = np.random.default_rng(0)
    for second in range(seconds):
        tool = np.repeat(rng.normal(size=10), TOOL_RATE // 10)
        wrists = 0.5 * rng.normal(size=(WRIST_RATE, 2))
        wrists[:, 2 * second // seconds] += tool[:: TOOL_RATE // WRIST_RATE]
        yield xr.DataArray(wrists, {"wrist": ["left", "right"]}, ("time", "wrist")), tool


live = Live(RECIPE, rates=(WRIST_RATE, TOOL_RATE))
print(f"Scores trail the samples by up to {1000 * live.delay:.0f} ms.")
for wrists, tool in devices():
    if len(rows := live.push(x=wrists, y=tool)):
        score, cell = best_place(rows[-1])
        print(f"{float(rows['time'][-1]):5.1f} s  {cell['wrist']:5}  {score:.3f}")
