"""How one recording's time maps onto another's: a speed, and an offset for each segment."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corrkit import Array


@dataclass(frozen=True)
class Segment:
    """A span of a recording's own seconds that runs without a pause or a dropped stretch.

    Its time t is the other recording's ``offset + speed * t``, to within `error` seconds.
    """

    start: float
    end: float
    offset: float
    error: float = 0.0


@dataclass(frozen=True)
class TimeMap:
    """The segments of a recording, in order. A time outside them goes with the nearest."""

    segments: tuple[Segment, ...]
    speed: float = 1.0
    """The other recording's seconds for each of this one's."""
    speed_error: float = 0.0

    @classmethod
    def identity(cls, start: float, end: float) -> TimeMap:
        """The map of a recording onto itself."""
        return cls((Segment(start, end, 0.0),))

    @property
    def cuts(self) -> list[float]:
        """The times at which one segment's offset gives way to the next's."""
        return [(a.end + b.start) / 2 for a, b in itertools.pairwise(self.segments)]

    @property
    def error(self) -> float:
        """The largest of the segments' errors."""
        return max(segment.error for segment in self.segments)

    def __call__(self, times: Any) -> Array:
        offsets = np.array([segment.offset for segment in self.segments])
        return np.asarray(offsets[np.searchsorted(self.cuts, times, "right")] + self.speed * times)

    def span_of(self, segment: Segment) -> tuple[float, float]:
        """Where a segment lies in the other recording's time."""
        return tuple(segment.offset + self.speed * t for t in (segment.start, segment.end))  # type: ignore[return-value]

    def inverse(self) -> TimeMap:
        """The map the other way."""
        turned = [Segment(*self.span_of(s), -s.offset / self.speed, s.error) for s in self.segments]
        turned.sort(key=lambda segment: segment.start)
        return TimeMap(tuple(turned), 1 / self.speed, self.speed_error)

    def covering(self, start: float, end: float) -> TimeMap:
        """The same, with its first and last segments reaching to a recording's ends."""
        segments = list(self.segments)
        segments[0] = replace(segments[0], start=start)
        segments[-1] = replace(segments[-1], end=end)
        return replace(self, segments=tuple(segments))

    def moved(self, seconds: float, error: float) -> TimeMap:
        """The same, so much later in the other recording's time, to within `error`."""
        segments = (
            replace(each, offset=each.offset + seconds, error=max(each.error, error))
            for each in self.segments
        )
        return replace(self, segments=tuple(segments))

    def then(self, onward: TimeMap) -> TimeMap:
        """This map followed by another. Errors add up, and grow beyond what `onward` verified."""
        edges, segments = [-np.inf, *onward.cuts, np.inf], []
        for own in self.segments:
            for other, cell in zip(onward.segments, itertools.pairwise(edges), strict=True):
                start, end = np.clip((np.array(cell) - own.offset) / self.speed, own.start, own.end)
                if start < end:
                    there = own.offset + self.speed * np.array([start, end])
                    beyond = max(0, other.start - there[0], there[1] - other.end)
                    error = np.hypot(own.error, other.error + beyond * onward.speed_error)
                    offset = other.offset + onward.speed * own.offset
                    segments.append(Segment(float(start), float(end), offset, float(error)))
        speed_error = float(np.hypot(self.speed_error, onward.speed_error))
        return TimeMap(tuple(segments), self.speed * onward.speed, speed_error)


def fitted(
    spans: list[tuple[float, float]], anchors: list[Array], floor: float, least: float = 0
) -> TimeMap:
    """Lines of one slope through each span's anchors, whose rows are (time, offset).

    The slope is left at 0 unless the anchors show that it is not, and it adds up to more than
    `least`. No error is below `floor`.
    """
    from scipy.special import stdtrit

    anchors = _without_strays(anchors, floor)
    times, offsets = np.concatenate([each - each.mean(axis=0) for each in anchors]).T
    freedom, leverage = len(times) - len(anchors) - 1, float(times @ times)
    slope, spread, slope_error = 0.0, 0.0, 2 * floor / max(end - start for start, end in spans)
    if freedom > 0:
        slope = float(times @ offsets) / leverage
        deviation = np.sqrt(np.sum((offsets - slope * times) ** 2) / freedom)
        spread = float(stdtrit(freedom, 0.975) * deviation)
        slope_error = max(spread, floor) / leverage**0.5
        slope *= abs(slope) > max(1.5 * slope_error, least / float(np.ptp(times)))
    segments = []
    for (start, end), each in zip(spans, anchors, strict=True):
        error = np.hypot(floor, spread * (2 if slope else 1) / np.sqrt(len(each)))
        segments.append(Segment(start, end, float(np.mean(each @ [-slope, 1])), float(error)))
    return TimeMap(tuple(segments), 1 + slope, slope_error)


def robust_slope(anchors: list[Array]) -> float:
    """The median slope between anchors of one span (Theil and Sen)."""
    pairs = [np.subtract(*each[np.array(np.triu_indices(len(each), 1))]) for each in anchors]
    times, offsets = np.concatenate(pairs).T
    return float(np.median(offsets / times)) if len(times) > 2 else 0.0


def _without_strays(anchors: list[Array], floor: float) -> list[Array]:
    slope = robust_slope(anchors)
    levels = [each @ [-slope, 1] for each in anchors]
    misses = [abs(level - np.quantile(level, 0.5, method="lower")) for level in levels]
    limit = max(floor, 6 * float(np.median(np.concatenate(misses))))
    return [
        each[miss <= limit] if len(each) > 4 else each
        for each, miss in zip(anchors, misses, strict=True)
    ]
