"""Search every offset between two sketches, test the best, and follow it through the recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

import corrkit
from corrkit import Array, Clock, InputError, Sketch
from corrkit_align.clocks import Segment, TimeMap
from corrkit_align.following import Follower

_SHORTEST = 25  # frames of overlap
_APART = 3  # frames between peaks
_MOST_OFFSETS = 32
_POINTS = 2000  # of the curve that is kept for the picture
_LEAST_SHARE = 0.2  # of the overlap, that a match must hold in


@dataclass(frozen=True)
class Side:
    """A recording's sketch, and the times of its frames."""

    sketch: Sketch
    clock: Clock

    def at_speed(self, speed: float) -> Side:
        """The same with `speed` times as many frames, so that it keeps step with a faster clock."""
        if speed == 1:
            return self
        rows = np.rint(np.arange(int((len(self.sketch) - 1) * speed)) / speed).astype(int)
        return Side(self.sketch[rows], Clock(self.clock.start, self.clock.step / speed, len(rows)))


@dataclass(frozen=True)
class Match:
    """How one recording fits another. Unless it is `found`, `times` is only the best guess."""

    times: TimeMap
    p_value: float
    found: bool
    rival: TimeMap | None = None
    """A second place that fits nearly as well."""
    doubt: str = ""
    """Any other reason not to rely on it."""
    curve: tuple[Array, Array] | None = None
    """Starts in the other recording's time, and their scores."""
    pairing: str = ""
    by_lips: bool = False
    """Whether it sets a picture against a sound. That has a bias which its error does not cover."""

    @property
    def reliable(self) -> bool:
        """Whether it beats chance, and nothing speaks against it."""
        return self.found and not self.rival and not self.doubt


@dataclass(frozen=True)
class _Scan:
    """The score of every lag. At the lag k, the short side's frame 0 is the long side's k."""

    short: Side
    lags: Array
    scores: Array
    peaks: Array
    p_values: Array


@dataclass(frozen=True)
class Matcher:
    """Finds y in x. `piece` is the fewest frames that get an offset of their own."""

    x: Side
    y: Side
    piece: int
    level: float
    speeds: Sequence[float] = (1.0,)
    confirm: Callable[[TimeMap], float] | None = None
    """A keener test of the best guess, which gives a p-value. It gets half of `level`."""

    def match(self) -> Match:
        """The map from y's time to x's."""
        if min(len(self.x.sketch), len(self.y.sketch)) < _SHORTEST:
            least = _SHORTEST * self.x.clock.step
            raise InputError(f"it is too short to align: each recording needs {least:.3g} s")
        # The shorter is sought in the longer, so that a repeat shows as two places for one piece.
        turned = len(self.y.sketch) > len(self.x.sketch)
        long, short = (self.y, self.x) if turned else (self.x, self.y)
        scans = [self._scan(long, short.at_speed(speed)) for speed in self.speeds]
        scan = max(scans, key=lambda each: each.scores.max())
        if self.confirm:
            p_values = np.minimum(1, 2 * scan.p_values)
            if p_values[0] > self.level:
                guess = _in_seconds(_whole(long, short, scan.lags[scan.peaks[0]]), long, short)
                p_values[0] = min(
                    p_values[0], 2 * self.confirm(guess.inverse() if turned else guess)
                )
            scan = replace(scan, p_values=p_values)
        match = self._followed(long, scan)
        starts = long.clock.start + scan.lags * long.clock.step
        if turned:
            starts = short.clock.start - scan.lags * scan.short.clock.step
            match = replace(match, times=match.times.inverse())
            match = replace(match, rival=match.rival and match.rival.inverse())
        return replace(match, curve=_thinned(starts, scan.scores))

    def _scan(self, long: Side, short: Side) -> _Scan:
        least = min(max(_SHORTEST, self.piece // 2), len(short.sketch) // 2)
        lags = np.arange(least - len(short.sketch), len(long.sketch) - least + 1)
        scores = short.sketch.scores(long.sketch, lags)
        peaks, p_values = corrkit.outstanding_peaks(scores, _APART)
        return _Scan(short, lags, scores, peaks, np.minimum(1, p_values * len(self.speeds)))

    def _offsets(self, scan: _Scan) -> list[int]:
        return list(scan.lags[scan.peaks[scan.p_values <= self.level]][:_MOST_OFFSETS])

    def _followed(self, long: Side, scan: _Scan) -> Match:
        short, top, p_value = scan.short, int(scan.peaks[0]), float(scan.p_values[0])
        if not (offsets := self._offsets(scan)):
            guess = _whole(long, short, scan.lags[top])
            return Match(_in_seconds(guess, long, short), p_value, False)
        follower = Follower.of(long.sketch, short.sketch, self.piece, scan.scores, top)
        course = follower.follow(offsets)
        # A short segment is lost among the rest, but stands out once it is searched for alone.
        more = []
        for rows in course.unexplained:
            alone = self._scan(long, replace(short, sketch=short.sketch[rows]))
            more += [lag - rows.start for lag in self._offsets(alone)]
        course = follower.follow([*offsets, *more][: 2 * _MOST_OFFSETS]) if more else course
        times = course.times
        if len(times.segments) == 1 and times.speed == 1 and not course.is_measured:
            exact = scan.lags[top] + corrkit.peak_offset(scan.scores, top)
            times = TimeMap((replace(times.segments[0], offset=exact),), 1.0, times.speed_error)
        rival = None if course.rival is None else _whole(long, short, course.rival)
        doubt = f"it fits in only {course.share:.0%} of the time that they would share"
        return Match(
            _in_seconds(times, long, short),
            p_value,
            True,
            rival and _in_seconds(rival, long, short),
            doubt if course.share < _LEAST_SHARE else "",
        )


def _whole(long: Side, short: Side, lag: int) -> TimeMap:
    start, end = max(0, -lag), min(len(short.sketch), len(long.sketch) - lag)
    return TimeMap((Segment(start, end, lag, 0.5),))


def _in_seconds(frames: TimeMap, long: Side, short: Side) -> TimeMap:
    own, other = short.clock, long.clock
    speed = frames.speed * other.step / own.step
    speed = 1.0 if abs(speed - 1) < 1e-9 else speed  # two clocks round one rate differently
    segments = tuple(
        Segment(
            float(own.start + each.start * own.step),
            float(own.start + each.end * own.step),
            float(other.start + each.offset * other.step - speed * own.start),
            each.error * other.step,
        )
        for each in frames.segments
    )
    return TimeMap(segments, speed, frames.speed_error)


def _thinned(starts: Array, scores: Array) -> tuple[Array, Array]:
    firsts = np.arange(0, len(scores), 1 + len(scores) // _POINTS)
    return starts[firsts], np.maximum.reduceat(scores, firsts)
