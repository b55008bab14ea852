"""The loop of a live run: warm up, then score each tick that both sides have reached."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError, UsageError
from corrkit.interfaces.component import Array
from corrkit.io.snapshots import Snapshot
from corrkit.live.buffers import InputBuffer
from corrkit.live.calibration import Calibration
from corrkit.live.chains import LiveChain
from corrkit.live.lags import LagEstimator
from corrkit.recipes.model import Recipe
from corrkit.scoring.scorer import label_scores
from corrkit.scoring.tracker import Tracker
from corrkit.scoring.windows import label_windows
from corrkit.streams.alignment import window_frames
from corrkit.streams.blocks import concatenated, moving_coords
from corrkit.streams.online import RowBuffer
from corrkit.timebase.clock import Clock

NO_ROWS = xr.DataArray(np.empty(0, np.float32), {"time": np.empty(0)}, name="score")

_BLOCK_BYTES = 8 << 20
_BLOCK_FRAMES = 1024


@dataclass(frozen=True)
class LiveConfig:
    """The settings of `Live`, in frames."""

    warmup: int
    lowest_lag: int
    highest_lag: int
    hop: int
    patience: int


class ScoringLoop:
    """Both sides on their clock. Tick k of x meets tick ``k + lag`` of y."""

    def __init__(
        self,
        recipe: Recipe,
        buffers: Sequence[InputBuffer],
        clock: Clock,
        config: LiveConfig,
        calibration: Calibration | None,
    ) -> None:
        if others := ", ".join(sorted(recipe.streams_read)):
            raise UsageError(f"a live run has only x and y, and this recipe also reads {others}")
        self.recipe, self.clock, self.config, self.calibration = recipe, clock, config, calibration
        self.window = window_frames(recipe.window, clock.step, recipe.measure)
        self._sides = LiveChain(recipe.x, buffers[0], clock), LiveChain(recipe.y, buffers[1], clock)
        self._ahead = 0, config.highest_lag
        self._lags = LagEstimator(
            config.lowest_lag, np.zeros(config.highest_lag - config.lowest_lag + 1)
        )
        self._searches = config.lowest_lag < config.highest_lag
        self._voted = clock.first
        """The tick before which the latest window to vote ended."""
        unready = (step.needs_calibration for side in self._sides for step in side.steps)
        self._learns = calibration is None and (recipe.measure.needs_calibration or any(unready))
        self._sample_step = max(1 / buffer.rate for buffer in buffers)
        self._lingering = (
            self.window + config.patience + math.ceil(4 * self._sample_step / clock.step)
        )
        """The ticks for which rows go on after the last sample of either side."""
        self._next = self._first_row = clock.first + max(0, -config.lowest_lag)
        self._sampled: Array = np.empty(0, np.int64)
        """The recent and the coming ticks that have a sample."""
        self._tracker: Tracker | None = None
        self._recent: xr.DataArray | None = None
        """The moving coordinates of the frames before the next, as far back as a window reaches."""
        self._no_rows = NO_ROWS
        for buffer in buffers:
            self.note_samples(buffer.samples.times if buffer.samples else np.empty(0))

    @property
    def delay(self) -> float:
        """The most seconds of samples that a row waits for, after its window's last frame."""
        waits = (
            (side.after + ahead + self.config.hop - 1) * self.clock.step
            + max(side.extractor.after + 1 / side.buffer.rate, self._sample_step)
            for side, ahead in zip(self._sides, self._ahead, strict=True)
        )
        return max(waits)

    def note_samples(self, times: Array) -> None:
        """Note that there are samples at these times."""
        ticks = np.ceil((times - self.clock.origin) / self.clock.step).astype(np.int64)
        self._sampled = np.union1d(self._sampled, ticks[np.diff(ticks, prepend=ticks[:1] - 1) > 0])

    def advance(self, last: bool) -> xr.DataArray:
        """The rows that the samples so far allow; all that remain if those are the `last`."""
        shared = self.clock.between(self.clock.start, min(s.buffer.horizon for s in self._sides))
        end = shared.first + shared.size
        if last:
            stop = end - max(0, self.config.highest_lag)
        else:
            reached = (min(side.complete, end) - side.after for side in self._sides)
            stop = min(map(operator.sub, reached, self._ahead))
            stop -= (stop - self.clock.first) % self.config.hop
        blocks = []
        while self._next < stop:
            self._pass_over_silence(stop)
            if self._tracker is None:
                if not self._warm_up(stop, end, last):
                    break
            elif self._searches and self._next == self._next_vote(self._next - 1) > self._voted:
                self._review_lag(end)
            else:
                blocks.append(self._score(self._tracker, stop, end))
        if not blocks:
            return self._no_rows
        rows = concatenated(blocks).rename("score")
        if self._no_rows is NO_ROWS:
            self._no_rows = rows[:0].copy()
        return rows

    def snapshot(self) -> Snapshot:
        """All that has changed since the start, apart from the buffers and the calibration."""
        return {
            "next": self._next,
            "first_row": self._first_row,
            "heard": self._sampled,
            "votes": self._lags.votes,
            "polled": self._voted,
            "made": [side.made for side in self._sides],
            "frames": [side.frames and side.frames.block() for side in self._sides],
            "recent": self._recent,
            "tracker": self._tracker and self._tracker.snapshot(),
        }

    def resume(self, saved: Snapshot) -> None:
        """Take up a `snapshot`."""
        self._next, self._first_row, self._sampled = (
            saved["next"],
            saved["first_row"],
            saved["heard"],
        )
        self._lags.votes, self._voted = saved["votes"], saved["polled"]
        for side, made, frames in zip(self._sides, saved["made"], saved["frames"], strict=True):
            side.go_to(made)
            side.frames = None if frames is None else RowBuffer(frames)
        self._recent = saved["recent"]
        if saved["tracker"]:
            self._adopt_calibration()
            self._tracker = Tracker.from_snapshot(saved["tracker"])

    def _move_to(self, tick: int) -> None:
        self._next = tick
        kept = tick - (self.window if self._searches else 0)
        self._sides[0].forget(kept)
        self._sides[1].forget(kept + self.config.lowest_lag)

    def _extract(self, stop: int, end: int) -> None:
        for side, ahead in zip(self._sides, self._ahead, strict=True):
            side.extract(stop + ahead, end)

    def _lagged(self, start: int, stop: int) -> list[tuple[LiveChain, int, int]]:
        """Each side, with the ticks of its own that meet these."""
        lag = self._lags.lag
        return [(self._sides[0], start, stop), (self._sides[1], start + lag, stop + lag)]

    def _pass_over_silence(self, stop: int) -> None:
        """Jump to a window before the next sample, if no row is due until then."""
        self._sampled = self._sampled[
            np.searchsorted(self._sampled, self._next - self._lingering) :
        ]
        if (tick := int(self._sampled[:1].min(initial=stop)) - self.window) > self._next:
            self._move_to(tick)

    def _warm_up(self, stop: int, end: int, last: bool) -> bool:
        """Calibrate, or pass over a stretch that would not do. False if it must wait."""
        start, length = self._next, self.config.warmup if self._learns else self.window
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
            for side, a, b in sample:
                side.prepare(side.steps, a, b)
            x, y = (side.read(a, b) for side, a, b in sample)
            steps = [side.steps for side in self._sides]
            shapes = [side.shape for side in self._sides]
            y = y.assign_coords(time=x["time"])
            self.calibration = Calibration.gathered(self.recipe, self.window, shapes, steps, x, y)
        self._adopt_calibration()
        if self._searches:
            self._vote(start + self.window)
        self._track_from(start + self.window - 1)
        return True

    def _track_from(self, tick: int) -> None:
        """Start a new tracker, whose first full window ends at this tick."""
        assert self.calibration is not None
        states = self.calibration.measure
        self._tracker = Tracker(
            self.recipe.measure, self.window, self.clock.rate, calibration=states
        )
        self._first_row, self._next, self._recent = tick, tick + 1 - self.window, None

    def _next_vote(self, tick: int) -> int:
        return tick + self.window - (tick - self.clock.first) % self.window

    def _review_lag(self, end: int) -> None:
        before = self._lags.lag
        self._extract(self._next, end)
        self._vote(self._next)
        if self._lags.lag != before:
            self._track_from(self._next)

    def _vote(self, stop: int) -> None:
        """Let the window before a tick vote on the lag, unless it holds no sample."""
        assert self.calibration is not None
        self._voted, start, (x, y) = stop, stop - self.window, self._sides
        if np.ptp(np.searchsorted(self._sampled, (start, stop))):
            measure = self.recipe.measure.for_rate(self.clock.rate).for_window(self.window)
            self._lags.add(
                [measure.with_state(state) for state in self.calibration.measure] or [measure],
                x.read(start, stop),
                y.read(start + self.config.lowest_lag, stop + self.config.highest_lag),
                self.recipe.search,
            )

    def _adopt_calibration(self) -> None:
        given = self.calibration
        assert given is not None
        for side, shape, states in zip(self._sides, given.shapes, given.steps, strict=True):
            if side.shape != tuple(shape):
                raise InputError(
                    f"the calibration is for frames of {side.buffer.name} shaped {tuple(shape)}, "
                    f"and these are shaped {side.shape}"
                )
            side.prepare([s.with_state(state) for s, state in zip(side.steps, states, strict=True)])

    def _score(self, tracker: Tracker, stop: int, end: int) -> xr.DataArray:
        """Score the windows that end in the next block of ticks."""
        most = _BLOCK_BYTES // (4 * sum(math.prod(side.shape) for side in self._sides))
        start = self._next
        stop = min(stop, start + min(max(1, most), _BLOCK_FRAMES))
        stop = min(stop, self._next_vote(start)) if self._searches else stop
        self._extract(stop, end)
        x, y = (side.read(a, b) for side, a, b in self._lagged(start, stop))
        pairs = list(zip(x.to_numpy(), y.to_numpy(), strict=True))
        if not tracker.started:  # the tracker pairs the cells by the first frames' labels
            pairs[0] = x[0], y[0]
        scores = np.stack([tracker.update(*pair) for pair in pairs])
        self._move_to(stop)
        ticks = np.arange(start, stop)
        since, until = (
            np.searchsorted(self._sampled, ticks - k, "right") for k in (self._lingering, 0)
        )
        due = (ticks >= self._first_row) & (since < until)
        rows = label_scores(scores, tracker.cells, x, y, slice(None))
        if moving_coords(rows):
            before = rows[[0] * (self.window - 1)] if self._recent is None else self._recent
            frames = concatenated([before, rows])
            rows, self._recent = (
                label_windows(scores, tracker.cells, frames, frames),
                frames[len(rows) :],
            )
        coords: dict[str, Any] = {
            "time": self.clock.origin + (ticks - (self.window - 1) / 2) * self.clock.step
        }
        if self._searches:
            coords["lag"] = "time", np.full(len(ticks), self._lags.lag * self.clock.step)
        rows = rows.assign_coords(coords)
        return rows if due.all() else rows[due]
