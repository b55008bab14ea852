"""Move along the clock: warm up, then score each tick that both sides have reached."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from corrkit.alignment import window_frames
from corrkit.clock import Clock
from corrkit.errors import InputError
from corrkit.feed import Backlog
from corrkit.interfaces.component import Array
from corrkit.live.calibration import Calibration
from corrkit.live.inlets import Inlet
from corrkit.live.lags import Poll
from corrkit.live.sides import Side
from corrkit.recipes.model import Recipe
from corrkit.snapshots import Snapshot
from corrkit.tracker import Tracker

NO_ROWS = xr.DataArray(np.empty(0, np.float32), {"time": np.empty(0)}, name="score")

_BLOCK_BYTES = 8 << 20
_BLOCK_FRAMES = 1024


@dataclass(frozen=True)
class Pace:
    """The settings of `Live`, in frames."""

    warmup: int
    lowest_lag: int
    highest_lag: int
    hop: int
    patience: int


class Run:
    """Both sides on their clock. Tick k of x meets tick ``k + lag`` of y."""

    def __init__(
        self,
        recipe: Recipe,
        inlets: Sequence[Inlet],
        clock: Clock,
        pace: Pace,
        calibration: Calibration | None,
    ) -> None:
        self.recipe, self.clock, self.pace, self.calibration = recipe, clock, pace, calibration
        self.window = window_frames(recipe.window, clock.step, recipe.measure)
        self._sides = Side(recipe.x, inlets[0], clock), Side(recipe.y, inlets[1], clock)
        self._ahead = 0, pace.highest_lag
        self._poll = Poll(pace.lowest_lag, np.zeros(pace.highest_lag - pace.lowest_lag + 1))
        self._polls = pace.lowest_lag < pace.highest_lag
        self._polled = clock.first
        """The tick before which the latest window to vote ended."""
        unready = (step.needs_calibration for side in self._sides for step in side.steps)
        self._learns = calibration is None and (recipe.measure.needs_calibration or any(unready))
        self._sample_step = max(1 / inlet.rate for inlet in inlets)
        self._lingering = (
            self.window + pace.patience + math.ceil(4 * self._sample_step / clock.step)
        )
        """The ticks for which rows go on after the last sample of either side."""
        self._next = self._first_row = clock.first + max(0, -pace.lowest_lag)
        self._heard: Array = np.empty(0, np.int64)
        """The recent and the coming ticks that have a sample."""
        self._tracker: Tracker | None = None
        self._no_rows = NO_ROWS
        for inlet in inlets:
            self.hear(inlet.samples.times if inlet.samples else np.empty(0))

    @property
    def delay(self) -> float:
        """The most seconds of samples that a row waits for, after its window's last frame."""
        waits = (
            (side.after + ahead + self.pace.hop - 1) * self.clock.step
            + max(side.feed.after + 1 / side.inlet.rate, self._sample_step)
            for side, ahead in zip(self._sides, self._ahead, strict=True)
        )
        return max(waits)

    def hear(self, times: Array) -> None:
        """Note that there are samples at these times."""
        ticks = np.ceil((times - self.clock.origin) / self.clock.step).astype(np.int64)
        self._heard = np.union1d(self._heard, ticks[np.diff(ticks, prepend=ticks[:1] - 1) > 0])

    def advance(self, last: bool) -> xr.DataArray:
        """The rows that the samples so far allow; all that remain if those are the `last`."""
        shared = self.clock.between(self.clock.start, min(s.inlet.horizon for s in self._sides))
        end = shared.first + shared.size
        if last:
            stop = end - max(0, self.pace.highest_lag)
        else:
            reached = (min(side.complete, end) - side.after for side in self._sides)
            stop = min(map(operator.sub, reached, self._ahead))
            stop -= (stop - self.clock.first) % self.pace.hop
        blocks = []
        while self._next < stop:
            self._pass_over_silence(stop)
            if self._tracker is None:
                if not self._warm_up(stop, end, last):
                    break
            elif self._polls and self._next == self._next_poll(self._next - 1) > self._polled:
                self._review_lag(end)
            else:
                blocks.append(self._score(self._tracker, stop, end))
        if not blocks:
            return self._no_rows
        assert self._tracker is not None
        ticks, lags, scores = map(np.concatenate, zip(*blocks, strict=True))
        centres = self.clock.origin + (ticks - (self.window - 1) / 2) * self.clock.step
        rows = self._tracker.cells.label(scores, time=centres).rename("score")
        if self._polls:
            rows = rows.assign_coords(lag=("time", lags * self.clock.step))
        if self._no_rows is NO_ROWS:
            self._no_rows = rows[:0].copy()
        return rows

    def snapshot(self) -> Snapshot:
        """All that has changed since the start, apart from the inlets and the calibration."""
        return {
            "next": self._next,
            "first_row": self._first_row,
            "heard": self._heard,
            "votes": self._poll.votes,
            "polled": self._polled,
            "made": [side.made for side in self._sides],
            "frames": [side.frames and side.frames.block() for side in self._sides],
            "tracker": self._tracker and self._tracker.snapshot(),
        }

    def resume(self, saved: Snapshot) -> None:
        """Take up a `snapshot`."""
        self._next, self._first_row, self._heard = saved["next"], saved["first_row"], saved["heard"]
        self._poll.votes, self._polled = saved["votes"], saved["polled"]
        for side, made, frames in zip(self._sides, saved["made"], saved["frames"], strict=True):
            side.go_to(made)
            side.frames = None if frames is None else Backlog(frames)
        if saved["tracker"]:
            self._adopt_calibration()
            self._tracker = Tracker.from_snapshot(saved["tracker"])

    def _move_to(self, tick: int) -> None:
        self._next = tick
        kept = tick - (self.window if self._polls else 0)
        self._sides[0].forget(kept)
        self._sides[1].forget(kept + self.pace.lowest_lag)

    def _extract(self, stop: int, end: int) -> None:
        for side, ahead in zip(self._sides, self._ahead, strict=True):
            side.extract(stop + ahead, end)

    def _lagged(self, start: int, stop: int) -> list[tuple[Side, int, int]]:
        """Each side, with the ticks of its own that meet these."""
        lag = self._poll.lag
        return [(self._sides[0], start, stop), (self._sides[1], start + lag, stop + lag)]

    def _pass_over_silence(self, stop: int) -> None:
        """Jump to a window before the next sample, if no row is due until then."""
        self._heard = self._heard[np.searchsorted(self._heard, self._next - self._lingering) :]
        if (tick := int(self._heard[:1].min(initial=stop)) - self.window) > self._next:
            self._move_to(tick)

    def _warm_up(self, stop: int, end: int, last: bool) -> bool:
        """Calibrate, or pass over a stretch that would not do. False if it must wait."""
        start, length = self._next, self.pace.warmup if self._learns else self.window
        stop = min(stop, start + length)
        self._extract(stop, end)
        if stop < start + length and not (last and stop >= start + self.window):
            return False
        half = start + max(2, (stop - start) // 2)
        if self._learns and not all(side.varies(a, b) for side, a, b in self._lagged(start, half)):
            # Scales taken from silence or a frozen picture would mute that side for good.
            self._move_to(start + max(1, length // 4))
            return True
        if self.calibration is None:
            sample = self._lagged(start, stop)
            steps = [side.calibrated(a, b) for side, a, b in sample]
            x, y = (s.read(a, b, ready) for (s, a, b), ready in zip(sample, steps, strict=True))
            shapes = [side.shape for side in self._sides]
            y = y.assign_coords(time=x["time"])
            self.calibration = Calibration.gathered(self.recipe, self.window, shapes, steps, x, y)
        self._adopt_calibration()
        if self._polls:
            self._vote(start + self.window)
        self._track_from(start + self.window - 1)
        return True

    def _track_from(self, tick: int) -> None:
        """Start a new tracker, whose first full window ends at this tick."""
        assert self.calibration is not None
        states = self.calibration.measure
        self._tracker = Tracker(self.recipe.measure, self.window, calibration=states)
        self._first_row, self._next = tick, tick + 1 - self.window

    def _next_poll(self, tick: int) -> int:
        return tick + self.window - (tick - self.clock.first) % self.window

    def _review_lag(self, end: int) -> None:
        before = self._poll.lag
        self._extract(self._next, end)
        self._vote(self._next)
        if self._poll.lag != before:
            self._track_from(self._next)

    def _vote(self, stop: int) -> None:
        """Let the window before a tick vote on the lag, unless it holds no sample."""
        assert self.calibration is not None
        self._polled, start, (x, y) = stop, stop - self.window, self._sides
        if np.ptp(np.searchsorted(self._heard, (start, stop))):
            measure = self.recipe.measure.for_window(self.window)
            self._poll.count(
                [measure.with_state(state) for state in self.calibration.measure] or [measure],
                x.read(start, stop, x.steps),
                y.read(start + self.pace.lowest_lag, stop + self.pace.highest_lag, y.steps),
                self.recipe.search.neighbours,
            )

    def _adopt_calibration(self) -> None:
        given = self.calibration
        assert given is not None
        for side, shape, states in zip(self._sides, given.shapes, given.steps, strict=True):
            if side.shape != tuple(shape):
                raise InputError(
                    f"the calibration is for frames of {side.inlet.name} shaped {tuple(shape)}, "
                    f"and these are shaped {side.shape}"
                )
            side.steps = [s.with_state(state) for s, state in zip(side.steps, states, strict=True)]

    def _score(self, tracker: Tracker, stop: int, end: int) -> tuple[Array, Array, Array]:
        """Score one block: the ticks at which its windows end, their lags and their rows."""
        most = _BLOCK_BYTES // (4 * sum(math.prod(side.shape) for side in self._sides))
        start = self._next
        stop = min(stop, start + min(max(1, most), _BLOCK_FRAMES))
        stop = min(stop, self._next_poll(start)) if self._polls else stop
        self._extract(stop, end)
        x, y = (side.read(a, b, side.steps) for side, a, b in self._lagged(start, stop))
        pairs = list(zip(x.to_numpy(), y.to_numpy(), strict=True))
        if not tracker.begun:  # the tracker pairs the cells by the first frames' labels
            pairs[0] = x[0], y[0]
        scores = np.stack([tracker.update(*pair) for pair in pairs])
        self._move_to(stop)
        ticks = np.arange(start, stop)
        since, until = (
            np.searchsorted(self._heard, ticks - k, "right") for k in (self._lingering, 0)
        )
        due = (ticks >= self._first_row) & (since < until)
        return ticks[due], np.full(due.sum(), self._poll.lag), scores[due]
