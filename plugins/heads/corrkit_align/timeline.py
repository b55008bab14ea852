"""Place many recordings: each by the reference or through another, and check the loops."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from corrkit import Array, InputError, Recipe
from corrkit_align.clocks import TimeMap
from corrkit_align.matching import Match
from corrkit_align.pairings import Pairing, choices
from corrkit_align.sources import Memo, Source

_LOOPS = 2  # checked for each recording
_SHARED = 3.0  # seconds of overlap that make a loop worth checking
_SLACK = 0.25  # seconds: a file's own sound and picture may differ by nearly as much


@dataclass(frozen=True)
class Place:
    """Where a recording lies. `match` maps its time onto the reference's."""

    match: Match
    through: Source | None = None
    loops: tuple[tuple[Source, float], ...] = ()
    """Other recordings that it was checked against, each with the disagreement in seconds."""


class Timeline:
    """The recordings of one event. Every comparison is made once, when it is first needed."""

    def __init__(
        self, reference: Source, others: Sequence[Source], pairings: Sequence[Recipe], level: float
    ) -> None:
        self.reference, self.others = reference, list(others)
        self._pairings, self._level, self._memo = pairings, level, Memo()

    def direct(self, other: Source) -> Match:
        """A recording against the reference. It raises `InputError` if either cannot be read."""
        try:
            _ = self.reference.kinds
        except InputError as error:
            raise InputError(f"the reference {self.reference.name}: {error}") from None
        return self._link(self.reference, other, self._level)

    @property
    def places(self) -> dict[Source, Place]:
        """The place of each recording that can be read, reliable or not."""
        for other in self.others:  # outside the lock, so that threads share the work
            with contextlib.suppress(InputError):
                self.direct(other)
        return self._memo.get("places", lambda: self._checked(self._spread()))

    def place_of(self, other: Source) -> Place:
        """The place of one recording. It raises `InputError` if there is not even a guess."""
        with contextlib.suppress(InputError):  # its own first, while other threads do theirs
            self.direct(other)
        return self.places.get(other) or Place(self.direct(other))

    def _link(
        self, x: Source, y: Source, level: float, most: int | None = None, alike: bool = False
    ) -> Match:
        key = x, y, level, most, alike
        return self._memo.get(key, lambda: self._best(*key))

    def _best(self, x: Source, y: Source, level: float, most: int | None, alike: bool) -> Match:
        """The first pairing that finds a match, with its p-value corrected for all that apply."""
        if not (usable := choices(self._pairings, x, y, alike)[:most]):
            kinds = (" and ".join(source.kinds) for source in (y, x))
            raise InputError("no pairing compares its {} with {}".format(*kinds))
        tried, errors = [], []
        for recipe, turned in usable:
            assert isinstance(recipe.head, Pairing)
            try:
                match = recipe.head.match(recipe, x, y, turned, level / len(usable))
            except InputError as error:
                errors.append(error)
                continue
            tried.append(replace(match, p_value=min(1.0, match.p_value * len(usable))))
            if match.found:
                return tried[-1]
        if not tried:
            raise errors[0]
        return min(tried, key=lambda match: match.p_value)

    def _spread(self) -> dict[Source, Place]:
        """Breadth first from the reference, so that each recording has the fewest links."""
        places = {}
        for other in self.others:
            with contextlib.suppress(InputError):
                places[other] = Place(self.direct(other))
        reached = [other for other, place in places.items() if place.match.reliable]
        places |= self._without_lips({other: places[other] for other in reached})
        # What fits the reference twice would also fit a recording of either place.
        twice = [other for other, place in places.items() if place.match.rival]
        tries = max(1, len(self.others) - 1)
        for known in reached:  # which grows
            onward = places[known].match
            for other in (other for other in self.others if other not in (*reached, *twice)):
                with contextlib.suppress(InputError):
                    match = self._link(known, other, self._level / tries)
                    if match.reliable:
                        times = match.times.covering(*other.span).then(onward.times)
                        p_value = max(match.p_value * tries, onward.p_value)
                        match = replace(match, times=times, p_value=p_value, curve=None)
                        places[other] = Place(match, known)
                        reached.append(other)
        return places

    def _without_lips(self, places: dict[Source, Place]) -> dict[Source, Place]:
        """Move what lips placed to where its picture meets another's, or its sound another's.

        Lips may be some frames off, which would show at every cut between two cameras.
        """
        if not any(place.match.by_lips for place in places.values()):
            return {}
        exact = {self.reference: TimeMap.identity(*self.reference.span)}
        exact |= {other: p.match.times for other, p in places.items() if not p.match.by_lips}
        moved = {}
        for other in (other for other in places if other not in exact):
            match = places[other].match
            shared = {
                known: _overlap(times(np.array(known.span)), match.times(np.array(other.span)))
                for known, times in exact.items()
                if choices(self._pairings, known, other, alike=True)
            }
            for known in sorted(shared, key=lambda known: -shared[known])[:_LOOPS]:
                with contextlib.suppress(InputError):
                    if shared[known] < _SHARED:
                        break
                    link = self._link(known, other, self._level, alike=True)
                    around = link.times.then(exact[known])
                    apart, allowed = _disagreement(around, match.times)
                    if link.reliable and apart <= allowed:
                        # The lips keep their segments and drift, which may reach beyond the link.
                        bias = float(np.median(_apart(around, match.times)))
                        times = match.times.moved(bias, around.error)
                        match = replace(match, times=times, pairing=link.pairing, by_lips=False)
                        moved[other] = Place(match, None if known is self.reference else known)
                        exact[other] = times
                        break
        return moved

    def _checked(self, places: dict[Source, Place]) -> dict[Source, Place]:
        """Compare recordings that overlap on the timeline, and doubt both if they disagree."""
        placed = [
            other for other in self.others if other in places and places[other].match.reliable
        ]
        spans = {other: places[other].match.times(np.array(other.span)) for other in placed}
        pairs: dict[tuple[Source, Source], None] = {}
        for one in placed:
            shared = {
                two: _overlap(spans[one], spans[two])
                for two in placed
                if two not in (one, places[one].through) and places[two].through is not one
            }
            for two in sorted(shared, key=lambda two: -shared[two])[:_LOOPS]:
                if shared[two] >= _SHARED and (two, one) not in pairs:
                    pairs[one, two] = None
        checked = dict(places)
        for one, two in pairs:
            with contextlib.suppress(InputError):
                if (match := self._link(one, two, self._level, most=1)).reliable:
                    around = match.times.then(places[one].match.times)
                    apart, allowed = _disagreement(around, places[two].match.times)
                    for own, partner in (one, two), (two, one):
                        checked[own] = _with_loop(checked[own], partner, apart, allowed)
        return _without_doubtful_links(checked)


def _overlap(one: Array, two: Array) -> float:
    return float(min(one[1], two[1]) - max(one[0], two[0]))


def _apart(around: TimeMap, direct: TimeMap) -> Array:
    longest = max(around.segments, key=lambda segment: segment.end - segment.start)
    times = np.linspace(longest.start, longest.end, 9)
    return around(times) - direct(times)


def _disagreement(around: TimeMap, direct: TimeMap) -> tuple[float, float]:
    apart = float(np.median(abs(_apart(around, direct))))
    return apart, _SLACK + 2 * (around.error + direct.error)


def _with_loop(place: Place, partner: Source, apart: float, allowed: float) -> Place:
    match = place.match
    if apart > allowed:
        match = replace(match, doubt=f"its match with {partner.name} disagrees by {apart:.2f} s")
    return replace(place, match=match, loops=(*place.loops, (partner, apart)))


def _without_doubtful_links(places: dict[Source, Place]) -> dict[Source, Place]:
    for other, place in places.items():
        link = place.through
        while link and places[link].match.reliable:
            link = places[link].through
        if link and place.match.reliable:
            doubt = f"it rests on {link.name}, whose own place is in doubt"
            places[other] = replace(place, match=replace(place.match, doubt=doubt))
    return places
