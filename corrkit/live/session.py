"""Push samples of either side, and get the scores that they complete."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np
import xarray as xr

from corrkit.errors import InputError, UsageError
from corrkit.interfaces.component import Array
from corrkit.io import snapshots
from corrkit.live.buffers import InputBuffer
from corrkit.live.calibration import KIND, Calibration, live_recipe, with_states
from corrkit.live.loop import NO_ROWS, LiveConfig, ScoringLoop
from corrkit.recipes.loading import RecipeSource
from corrkit.streams.alignment import window_frames
from corrkit.streams.online import RowBuffer
from corrkit.streams.steps import split_chain
from corrkit.timebase.dates import Epoch, to_seconds
from corrkit.timebase.durations import Length, frames

_PATIENCE = "10s"
_SAVED_KEYS = "name", "x", "y", "rate", "max_rate", "measure", "window", "search"


class Live:
    """A recipe on two signals that are still arriving. Its head is not run, nor its test.

    Parameters
    ----------
    recipe, settings
        As for `corrkit.load_recipe`; a dictionary needs no head.
    rates : (float, float)
        The usual samples per second of x and of y.
    calibration : Calibration, optional
        Taken over from a recording or another run. Without it, a recipe that needs one makes it
        from the first `warmup`, which is at least a window, and then scores those frames too.
    warmup : int or str
        How much signal to calibrate on.
    lag : float or "search"
        The seconds by which y is late; negative if it is early. With ``"search"`` it follows the
        best lag within the recipe's ``search.max_lag``, and each row's is its coordinate ``lag``.
    hop : int or str
        Wait for this many frames and score them together, which takes less work.
    patience : int or str
        How far a side may fall behind before the samples that it owes count as missing. By
        default 10 s, or a window if that is longer.

    Examples
    --------
    >>> live = Live({"measure": "hsic", "window": "1s"}, rates=(20, 100))
    >>> len(live.push(x=np.sin(np.arange(60) / 3)))
    0
    >>> live.push(y=np.sin(np.arange(300) / 15)).shape, live.finish().shape
    ((35,), (6,))
    """

    def __init__(
        self,
        recipe: RecipeSource,
        rates: tuple[float, float],
        settings: Mapping[str, Any] | None = None,
        *,
        calibration: Calibration | None = None,
        warmup: Length = 0,
        lag: float | Literal["search"] = 0.0,
        hop: Length = 1,
        patience: Length | None = None,
    ) -> None:
        self.recipe = live_recipe(recipe, settings)
        if np.shape(rates) != (2,) or not all(0 < rate < math.inf for rate in rates):
            raise UsageError(f"rates takes the samples a second of x and of y, not {rates!r}")
        if lag != "search" and (isinstance(lag, str) or not math.isfinite(lag)):
            raise UsageError(f"the lag must be a number of seconds or 'search', not {lag!r}")
        if calibration is not None:
            calibration.check(self.recipe)
        self._given = calibration
        self._buffers = [
            InputBuffer(name, float(rate)) for name, rate in zip("xy", rates, strict=True)
        ]
        at_zero = [InputBuffer(buffer.name, buffer.rate, start=0.0) for buffer in self._buffers]
        self._clock = self.recipe.clock(*at_zero)
        self.step = step = self._clock.step
        """The seconds from one row of scores to the next."""
        self.window = window = window_frames(self.recipe.window, step, self.recipe.measure)
        """The frames in a window."""
        wait = max(frames(_PATIENCE, step), window) if patience is None else frames(patience, step)
        reach = frames(self.recipe.search.max_lag, step)
        lags = (-reach, reach) if isinstance(lag, str) else (round(lag / step), round(lag / step))
        self.hop = max(1, frames(hop, step))
        """The frames that are scored together."""
        self._config = LiveConfig(max(window, frames(warmup, step)), *lags, self.hop, wait)
        self.dropped = 0
        """The samples that came after `patience` had run out, and were not used."""
        self._run: ScoringLoop | None = None
        self._zero: Array | None = None
        self._finished = False

    @property
    def delay(self) -> float:
        """The most seconds of samples that a row waits for, after its window's last frame."""
        return (
            self._run or ScoringLoop(self.recipe, self._buffers, self._clock, self._config, None)
        ).delay

    @property
    def calibration(self) -> Calibration | None:
        """The calibration in use; None until the warm-up is over."""
        return self._run.calibration if self._run else self._given

    def push(self, x: Any = None, y: Any = None, *, time: Any = None) -> xr.DataArray:
        """Take the next samples of one side or of both. They are copied.

        Parameters
        ----------
        x, y : array or DataArray, optional
            ``(time, ...)``. A DataArray brings its own times.
        time : float, date or array, optional
            For plain arrays, the time of the first sample or of each. Without it, the samples
            follow on at their side's rate, from 0.

        Returns
        -------
        DataArray
            The new rows ``(time, *cells)``, often none, labelled as `correspond` labels them.
        """
        if self._finished:
            raise UsageError("the run has been finished; make a new one for more samples")
        arrivals = []
        for given, buffer, chain in zip((x, y), self._buffers, self.recipe.chains, strict=False):
            dated = isinstance(given, xr.DataArray) and "time" in given.coords and time is None
            dims = chain.modality.dims if chain.modality else ()
            times = None if given is None else self._in_seconds(given["time"] if dated else time)
            arrivals.append(None if given is None else buffer.checked(given, times, dims))
        # Only what was waiting before this push can have waited too long, whatever its size.
        overdue = [buffer.latest - self._config.patience * self.step for buffer in self._buffers]
        late = [
            buffer.add(new) if new else 0
            for buffer, new in zip(self._buffers, arrivals, strict=True)
        ]
        for side, new in enumerate(arrivals):
            buffer, other = self._buffers[side], self._buffers[1 - side]
            if new and self._run:
                self._run.note_samples(new.times[late[side] :])
                other.closed = max(other.closed, overdue[side])
                self._note_dropped(late[side], buffer, buffer)
            elif new and buffer.samples and not other.samples:
                buffer.samples.drop_before(overdue[side])
        return self._dated(self._scores())

    def finish(self) -> xr.DataArray:
        """End both signals here, and return the rows that were waiting for later samples."""
        self._finished = True
        return self._dated(self._scores())

    def save(self, file: snapshots.File) -> None:
        """Write all that `restore` needs to carry on from here."""
        buffers = [vars(i) | {"samples": i.samples and i.samples.block()} for i in self._buffers]
        chains = self.recipe.x, self.recipe.y
        state = {
            "recipe": {k: v for k, v in self.recipe.stored().items() if k in _SAVED_KEYS},
            "states": [[step.state for step in split_chain(chain.steps)[1]] for chain in chains],
            "measure": self.recipe.measure.state,
            "pace": asdict(self._config),
            "calibration": self.calibration and vars(self.calibration),
            "inlets": buffers,
            "run": self._run and self._run.snapshot(),
            "zero": self._zero,
            "dropped": self.dropped,
            "finished": self._finished,
        }
        snapshots.write(file, KIND, state)

    @classmethod
    def restore(cls, file: snapshots.File) -> Self:
        """The run that was saved. Its recipe's components must be installed or registered."""
        with snapshots.reading(file, KIND) as saved:
            recipe = with_states(live_recipe(saved["recipe"]), saved["states"], saved["measure"])
            x, y = saved["inlets"]
            calibration = saved["calibration"] and Calibration(**saved["calibration"])
            live = cls(recipe, (x["rate"], y["rate"]), calibration=calibration)
            live._config = LiveConfig(**saved["pace"])
            live.hop = live._config.hop
            live._buffers = [InputBuffer(**x), InputBuffer(**y)]
            for buffer, held in zip(live._buffers, (x["samples"], y["samples"]), strict=True):
                buffer.samples = None if held is None else RowBuffer(held)
            live._zero, live.dropped = saved["zero"], saved["dropped"]
            live._finished = saved["finished"]
            if saved["run"]:
                live._begin().resume(saved["run"])
            return live

    def _begin(self) -> ScoringLoop:
        clock = self.recipe.clock(*self._buffers)
        self._run = ScoringLoop(self.recipe, self._buffers, clock, self._config, self._given)
        return self._run

    def _scores(self) -> xr.DataArray:
        if self._run:
            return self._run.advance(self._finished)
        if not all(buffer.samples for buffer in self._buffers):
            return NO_ROWS
        run = self._begin()
        for buffer, other in (self._buffers, self._buffers[::-1]):
            if buffer.samples and (held := buffer.samples.times[0]) > buffer.start:
                self._note_dropped(round((held - run.clock.start) * buffer.rate), buffer, other)
        return run.advance(self._finished)

    def _dated(self, rows: xr.DataArray) -> xr.DataArray:
        if self._zero is None:
            return rows
        return rows.assign_coords(time=Epoch(self._zero[0]).dates(rows["time"].to_numpy()))

    def _in_seconds(self, given: Any) -> Array | None:
        """Dates become seconds from the first that was pushed, and time spans become seconds."""
        if given is None:
            return None
        times = np.asarray(given)
        if times.dtype.kind not in "iufmM":
            raise InputError(f"times must be seconds or NumPy dates, not {times.dtype}")
        if not times.size:
            return None
        dated = times.dtype.kind == "M"
        if not any(buffer.samples for buffer in self._buffers) and self._zero is None:
            self._zero = times.ravel()[:1] if dated else None
        if dated != (self._zero is not None):
            raise InputError("some of the times pushed are dates, and others are not")
        epoch = None if self._zero is None else Epoch(self._zero[0])
        return to_seconds(times.ravel(), epoch).reshape(times.shape)

    def _note_dropped(self, count: int, buffer: InputBuffer, behind: InputBuffer) -> None:
        first = count > 0 and not self.dropped
        self.dropped += max(0, count)
        if first:
            warnings.warn(
                f"{behind.name} fell more than {self._config.patience * self.step:g} s behind, so "
                f"samples of {buffer.name} were left out; more patience would keep them",
                RuntimeWarning,
                stacklevel=3,
            )
