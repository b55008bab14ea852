"""Push samples of either side, and get the scores that they complete."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np
import xarray as xr

from corrkit import snapshots
from corrkit.alignment import window_frames
from corrkit.clock import Span, frames
from corrkit.errors import InputError, UsageError
from corrkit.features import split_chain
from corrkit.feed import Backlog
from corrkit.interfaces.component import Array
from corrkit.live.calibration import KIND, Calibration, live_recipe, with_states
from corrkit.live.inlets import Inlet
from corrkit.live.scoring import NO_ROWS, Pace, Run
from corrkit.recipes.loading import RecipeSource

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
        warmup: Span = 0,
        lag: float | Literal["search"] = 0.0,
        hop: Span = 1,
        patience: Span | None = None,
    ) -> None:
        self.recipe = live_recipe(recipe, settings)
        if np.shape(rates) != (2,) or not all(0 < rate < math.inf for rate in rates):
            raise UsageError(f"rates takes the samples a second of x and of y, not {rates!r}")
        if lag != "search" and (isinstance(lag, str) or not math.isfinite(lag)):
            raise UsageError(f"the lag must be a number of seconds or 'search', not {lag!r}")
        if calibration is not None:
            calibration.check(self.recipe)
        self._given = calibration
        self._inlets = [Inlet(name, float(rate)) for name, rate in zip("xy", rates, strict=True)]
        at_zero = [Inlet(inlet.name, inlet.rate, start=0.0) for inlet in self._inlets]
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
        self._pace = Pace(max(window, frames(warmup, step)), *lags, self.hop, wait)
        self.dropped = 0
        """The samples that came after `patience` had run out, and were not used."""
        self._run: Run | None = None
        self._zero: Array | None = None
        self._finished = False

    @property
    def delay(self) -> float:
        """The most seconds of samples that a row waits for, after its window's last frame."""
        return (self._run or Run(self.recipe, self._inlets, self._clock, self._pace, None)).delay

    @property
    def calibration(self) -> Calibration | None:
        """The calibration in use; None until the warm-up is over."""
        return self._run.calibration if self._run else self._given

    def push(self, x: Any = None, y: Any = None, *, time: Any = None) -> xr.DataArray:
        """Take the next samples (time, ...) of one side or of both; they are copied.

        A DataArray brings its own times. For a plain array, `time` is that of its first sample
        or of each; without it, the samples follow on at their side's rate, from 0.

        Returns the rows (time, *cells) that are new, often none, labelled as `correspond` does.
        """
        if self._finished:
            raise UsageError("the run has been finished; make a new one for more samples")
        arrivals = []
        for given, inlet, chain in zip((x, y), self._inlets, self.recipe.chains, strict=False):
            dated = isinstance(given, xr.DataArray) and "time" in given.coords and time is None
            dims = chain.modality.dims if chain.modality else ()
            times = None if given is None else self._in_seconds(given["time"] if dated else time)
            arrivals.append(None if given is None else inlet.checked(given, times, dims))
        # Only what was waiting before this push can have waited too long, whatever its size.
        overdue = [inlet.latest - self._pace.patience * self.step for inlet in self._inlets]
        late = [
            inlet.add(new) if new else 0 for inlet, new in zip(self._inlets, arrivals, strict=True)
        ]
        for side, new in enumerate(arrivals):
            inlet, other = self._inlets[side], self._inlets[1 - side]
            if new and self._run:
                self._run.hear(new.times[late[side] :])
                other.closed = max(other.closed, overdue[side])
                self._note_dropped(late[side], inlet, inlet)
            elif new and inlet.samples and not other.samples:
                inlet.samples.drop_before(overdue[side])
        return self._scores()

    def finish(self) -> xr.DataArray:
        """End both signals here, and return the rows that were waiting for later samples."""
        self._finished = True
        return self._scores()

    def save(self, file: snapshots.File) -> None:
        """Write all that `restore` needs to carry on from here."""
        inlets = [vars(i) | {"samples": i.samples and i.samples.block()} for i in self._inlets]
        chains = self.recipe.x, self.recipe.y
        state = {
            "recipe": {k: v for k, v in self.recipe.describe().items() if k in _SAVED_KEYS},
            "states": [[step.state for step in split_chain(chain.steps)[1]] for chain in chains],
            "measure": self.recipe.measure.state,
            "pace": asdict(self._pace),
            "calibration": self.calibration and vars(self.calibration),
            "inlets": inlets,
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
            live._pace = Pace(**saved["pace"])
            live.hop = live._pace.hop
            live._inlets = [Inlet(**x), Inlet(**y)]
            for inlet, held in zip(live._inlets, (x["samples"], y["samples"]), strict=True):
                inlet.samples = None if held is None else Backlog(held)
            live._zero, live.dropped = saved["zero"], saved["dropped"]
            live._finished = saved["finished"]
            if saved["run"]:
                live._begin().resume(saved["run"])
            return live

    def _begin(self) -> Run:
        clock = self.recipe.clock(*self._inlets)
        self._run = Run(self.recipe, self._inlets, clock, self._pace, self._given)
        return self._run

    def _scores(self) -> xr.DataArray:
        if self._run:
            return self._run.advance(self._finished)
        if not all(inlet.samples for inlet in self._inlets):
            return NO_ROWS
        run = self._begin()
        for inlet, other in (self._inlets, self._inlets[::-1]):
            if inlet.samples and (held := inlet.samples.times[0]) > inlet.start:
                self._note_dropped(round((held - run.clock.start) * inlet.rate), inlet, other)
        return run.advance(self._finished)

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
        if not any(inlet.samples for inlet in self._inlets) and self._zero is None:
            self._zero = times.ravel()[:1] if dated else None
        if dated != (self._zero is not None):
            raise InputError("some of the times pushed are dates, and others are not")
        spans = times if self._zero is None else times - self._zero[0]
        return np.asarray(
            spans / np.timedelta64(1, "s") if spans.dtype.kind == "m" else spans, float
        )

    def _note_dropped(self, count: int, inlet: Inlet, behind: Inlet) -> None:
        first = count > 0 and not self.dropped
        self.dropped += max(0, count)
        if first:
            warnings.warn(
                f"{behind.name} fell more than {self._pace.patience * self.step:g} s behind, so "
                f"samples of {inlet.name} were left out; more patience would keep them",
                RuntimeWarning,
                stacklevel=3,
            )
