"""The contract of a modality and of its signal."""

from __future__ import annotations

import os

import numpy as np
import xarray as xr

from corrkit.interfaces.component import build
from corrkit.interfaces.modality import Modality, Signal
from corrkit.io.sources import absolute
from corrkit.testing.assertions import (
    check_component,
    promise,
    require,
    require_equal,
    require_refusal,
    sent,
)


def check_modality(
    modality: Modality | str, source: str | os.PathLike[str], *, tolerance: float = 1e-6
) -> None:
    """Check that every way of reading `source` gives the same samples at the same times.

    Parameters
    ----------
    modality : Modality or str
    source : str or path
        A small file that it opens; it is read whole.
    tolerance : float
        How far two readings of a sample may differ, as a fraction of the largest sample.
    """
    chosen, name = build(Modality, modality), absolute(source)
    check_component(chosen)
    with promise(chosen, "open must give a Signal"):
        signal = chosen.open(name)
        require(isinstance(signal, Signal), f"it gave a {type(signal).__name__}")
    with promise(chosen, "read(-inf, inf) must give every sample, in order of time"):
        whole = signal.read(-np.inf, np.inf)
        require(whole.dims[:1] == ("time",), f"the dims are {whole.dims}")
        require("time" in whole.coords, "there is no time coordinate")
        times = whole["time"].to_numpy()
        require(times.dtype.kind in "fiu", f"the times are {times.dtype}, and not seconds")
        require(len(times) > 1, f"there are {len(times)} samples")
        require((np.diff(times) > 0).all(), "the times do not increase")
    step = float(np.median(np.diff(times)))
    with promise(chosen, "start, stop and rate must describe the samples"):
        for bound, said, time in (
            ("start", signal.start, times[0]),
            ("stop", signal.stop, times[-1]),
        ):
            require(abs(said - time) < step / 2, f"{bound} is {said}, and that sample is at {time}")
        require(0.8 < signal.rate * step < 1.25, f"rate is {signal.rate}, and not {1 / step:.6g}")

    def require_range(found: xr.DataArray, start: float, stop: float) -> None:
        expected = whole[slice(*np.searchsorted(times, [start, stop]))]
        require(len(found) == len(expected), f"it has {len(found)} samples of {len(expected)}")
        require(found.dims == whole.dims, f"its dims are {found.dims}, and not {whole.dims}")
        off = np.abs(found["time"].to_numpy() - expected["time"].to_numpy()).max(initial=0)
        require(off < step / 1000, f"its times are off by {off:.3g} s")
        require_equal(found, expected, tolerance)

    early, late = times[len(times) // 3], times[2 * len(times) // 3]
    ranges = [
        (late, np.inf),  # first, so that the later ones go back in time
        (early, late),
        (early + step / 3, late + step / 3),
        (-np.inf, early),
        (early, early + step / 3),
        (early, early),
        (times[0] - 2, times[0] - 1),
        (times[-1] + 1, times[-1] + 2),
    ]
    for start, stop in ranges:
        span = f"({start:.6g}, {stop:.6g})"
        with promise(chosen, f"read{span} must give the samples with start <= time < stop"):
            require_range(signal.read(start, stop), start, stop)
        with promise(chosen, f"pieces{span} must give one or more pieces of what read gives"):
            pieces = list(signal.pieces(start, stop))
            require(pieces, "there are none")
            require_range(xr.concat(pieces, "time"), start, stop)
    with promise(chosen, "its signal must pickle, so it can hold no open file"):
        require_range(sent(signal).read(early, late), early, late)
    with promise(chosen, "a file that it cannot use must raise InputError"):
        require_refusal(name, lambda junk: chosen.open(junk).read(-np.inf, np.inf))
