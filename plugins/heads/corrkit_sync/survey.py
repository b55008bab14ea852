"""The timeline of one sound track: what matches, what does not, and what cannot be told."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from corrkit import Array, InputError, LagTable, Line, TimeSearch
from corrkit_sync.matches import Match, outside
from corrkit_sync.sources import by_source
from corrkit_sync.stretches import LAPSE, best_guess, find_matches
from corrkit_sync.tracing import Trace, traced

Span = tuple[float, float]

SPEEDS = 1.0, 25 / 24, 24 / 25, 25.025 / 24, 24 / 25.025
"""A sound's length over its picture's, where 25 frames a second met 24 or 23.976."""

_NEAR = 2.0  # seconds: further offsets are shortlisted first
_MARGIN = 3  # frames beyond the search, so that a peak at its end is seen whole
_DISTINCT = 0.5  # of the lags count as separate tries, since neighbours are alike
_FAR_SHARE = 0.1  # of the test's level is spent on the wide search
_TESTABLE = 40  # frames
_WORTH_SEARCHING = 6.0  # seconds
_EXCERPT = 72.0  # seconds
_FAILURES, _ROUNDS = 3, 12
_PLAIN = 9.0  # seconds without a match before that is called a mismatch
_MISSED = 5.0  # and the log odds for none, against even a faint one
_MOSTLY = 0.4  # of a mismatch must show its source as active; and of an echo, its source's match
_MOVES, _SOUNDS = 0.3, 0.25  # of the usual power of the busiest cell, and of the sound
_GESTURES = 0.25  # seconds by which hands, heads and throats may stray from the lips
_AS_CLEAR = 0.85, 0.3  # of the clearer source's strength, for one within that time and beyond
_AT_ONCE = 1e-3, 1e-6  # the p-value of a second source at one time: beside the first, or in line
_BELOW = 0.2  # of the picture's width: so far to one side, hands are still in line with a face
_FURTHER = 2  # times as strict a test, for a second offset in one recording
_SLIVER = 0.5  # seconds


@dataclass(frozen=True)
class Survey:
    """What was found of one track. Times are the picture's."""

    span: Span
    matches: list[Match]
    """The stretches that were verified. Those of different sources may overlap."""
    mismatched: list[Span]
    unexplained: list[Span]
    """The unchecked spans with so much sound and motion that they may hide a fault."""
    guess: Match
    """The best single offset, for when nothing was verified."""
    untestable: str | None
    reach: float
    """The furthest offset that was tried."""
    widened: bool
    table: LagTable
    """The evidence that the main stretch rests on."""

    @property
    def unchecked(self) -> list[Span]:
        """The spans that are neither verified nor mismatched."""
        return uncovered(self.span, [*spans_of(self.matches), *self.mismatched])

    @property
    def main(self) -> Match:
        """The longest stretch, or else the guess."""
        return max(self.matches, key=lambda match: match.seconds, default=self.guess)

    def share(self, matches: Iterable[Match]) -> float:
        """How much of the recording some stretches cover."""
        left = sum(end - start for start, end in uncovered(self.span, spans_of(matches)))
        return 1 - left / (self.span[1] - self.span[0])


def spans_of(matches: Iterable[Match]) -> list[Span]:
    """When each stretch begins and ends."""
    return [(match.start, match.end) for match in matches]


def uncovered(whole: Span, spans: Iterable[Span]) -> list[Span]:
    """The parts of a span that others leave, but for slivers."""
    gaps, reached = [], whole[0]
    for start, end in sorted([*spans, (whole[1], whole[1])]):
        if min(start, whole[1]) - reached > _SLIVER:
            gaps.append((reached, min(start, whole[1])))
        reached = max(reached, end)
    return gaps


def survey(search: TimeSearch, nearby: float, far: float) -> Survey:
    """Search within `nearby` seconds, and where that finds nothing, within `far` at each speed."""
    if not search.pieces:
        raise InputError("no shot is long enough to be measured")
    far, nearby = max(far, nearby * (nearby > _NEAR)), min(nearby, _NEAR)
    reach = round(nearby / search.step) + _MARGIN
    tries = _DISTINCT * (2 * reach + 1) / (1 - _FAR_SHARE * bool(far))
    first = table = search.table(Line(), reach)
    span = max(0.0, float(search.edges[0])), float(search.edges[-1])
    guess = best_guess(table, tries)
    if len(search.x) < _TESTABLE:
        why = f"{len(search.x)} frames are too few to test; {_TESTABLE} are needed"
        return Survey(span, [], [], [], guess, why, nearby, False, table)

    found, traces = _found(search, table, tries)
    matches = [match for match in found if not match.doubt]
    tried: list[Span] = []
    lags = round(min(far, len(search.y.values) * search.step + span[1]) / search.step)
    for _ in range(_ROUNDS if far else 0):
        if len(tried) == _FAILURES or not (gap := _gap_to_search(span, matches, tried)):
            break
        far_tries = _DISTINCT * (2 * lags + 1) * len(SPEEDS) * (len(tried) + 1) / _FAR_SHARE
        wide, more, followed = _far_matches(search, gap, (reach, lags), far_tries)
        if (merged := _merged(matches, more)) == matches:
            tried.append(gap)
            continue
        if wide and max(merged, key=lambda match: match.seconds) not in matches:
            table = wide
        matches, traces = merged, traces + followed

    if not matches:
        guess = max(found, key=lambda match: match.odds, default=guess)
    matches = sorted(matches, key=lambda match: match.start)
    matches = _joined([replace(match, start=max(0.0, match.start)) for match in matches])
    explained = spans_of([*matches, *(match for match in found if match.doubt)])
    mismatched = _mismatched(traces, uncovered(span, explained))
    live = first.windows[_live(search, first)]
    gaps = uncovered(span, [*spans_of(matches), *mismatched])
    unexplained = [gap for gap in gaps if np.diff(live.clip(*gap)).sum() > LAPSE]
    return Survey(
        span, matches, mismatched, unexplained, guess, None, far or nearby, bool(far), table
    )


def _found(search: TimeSearch, table: LagTable, tries: float) -> tuple[list[Match], list[Trace]]:
    """The stretches of every source, without the weaker traces of one in its own body."""
    live, level = _live(search, table), search.scorer.search.level
    sources = by_source(table, search.x.shape[1:-1])
    each = [find_matches(own, live, level, tries) for own, _ in sources]
    found = [match for matches in each for match in matches if match.doubt]
    traces = []
    for (own, places), matches in zip(sources, _admitted(each, level), strict=True):
        sure = [match for match in matches if not match.doubt]
        if sure and np.isfinite(places).any():
            traces.append(traced(search, own, places, sure, tries))
            sure = traces[-1].matches
        found += sure
    return _admitted([found], level)[0], traces


def _admitted(groups: list[list[Match]], level: float) -> list[list[Match]]:
    """What is left of each group once the clearer matches of all have had their say.

    A further offset must pass a stricter test, and be no echo. One offset is claimed only once.
    """
    kept: list[list[Match]] = [[] for _ in groups]
    every = [(number, match) for number, group in enumerate(groups) for match in group]
    found: list[Match] = []
    for number, match in sorted(every, key=lambda m: (m[1].doubt is not None, -m[1].odds)):
        alike = [first for first in found if first.agrees(match)]
        sure = alike or not found or match.p_value <= level / _FURTHER
        known = not match.doubt and any(not match.beside(first) for first in alike)
        if known or (sure and not any(_echoes(match, first) for first in found)):
            parts = [match]
            for first in alike:
                parts = [part for each in parts for part in outside(each, first)]
            kept[number] += parts
            found += parts
    return kept


def _echoes(match: Match, first: Match) -> bool:
    """Whether a match is but a weaker trace of another's source, as a talker's hands are."""
    if match.overlap(first) <= _MOSTLY * match.seconds or match.agrees(first):
        return False
    across = abs(match.place[0] - first.place[0]) if match.place and first.place else 0
    near = abs(match.offset - first.line.at((match.start + match.end) / 2)) <= _GESTURES
    weaker = match.strength < first.strength * (_AS_CLEAR[0] if near else _AS_CLEAR[1])
    return weaker or bool(match.doubt) or match.p_value > _AT_ONCE[across < _BELOW]


def _joined(matches: list[Match]) -> list[Match]:
    """Make one of the stretches of one offset that touch."""
    joined: list[Match] = []
    for match in matches:
        for k, old in enumerate(joined):
            apart = abs(old.line.at(match.start) - match.line.at(match.start))
            alike = apart <= max(old.error, match.error) and old.line.drift == match.line.drift
            if old.overlap(match) > -_SLIVER and alike:
                best = max(old, match, key=lambda each: each.odds)
                joined[k] = replace(best, start=old.start, end=max(old.end, match.end))
                break
        else:
            joined.append(match)
    return joined


def _loudness(search: TimeSearch, windows: Array, line: Line) -> Array:
    """(windows,): the mean power of the sound that a line puts with each."""
    sound = search.y.values[:, : search.scorer.features]
    power = np.concatenate([[0], np.cumsum(np.einsum("tf,tf->t", sound, sound), dtype=float)])
    heard = windows * (1 + line.drift) + line.offset - search.y.start
    rows = (heard / search.step).astype(int).clip(0, len(power) - 1)
    return np.asarray(np.diff(power[rows])[:, 0] / np.diff(windows)[:, 0])


def _live(search: TimeSearch, table: LagTable) -> Array:
    """(windows,): whether something both sounds and moves."""
    loudness, motion = _loudness(search, table.windows, table.line), table.activity.max(axis=1)
    usual = [np.quantile(each, 0.9) for each in (loudness, motion)]
    return np.asarray((loudness > _SOUNDS * usual[0]) & (motion > _MOVES * usual[1]))


def _gap_to_search(span: Span, matches: list[Match], tried: list[Span]) -> Span | None:
    """The longest span that has no match, and has not been searched."""
    gaps = [gap for gap in uncovered(span, spans_of(matches)) if gap not in tried]
    gap = max(gaps, key=lambda each: each[1] - each[0], default=None)
    return gap if gap and (gap[1] - gap[0] >= _WORTH_SEARCHING or not matches) else None


def _far_matches(
    search: TimeSearch, gap: Span, reaches: tuple[int, int], tries: float
) -> tuple[LagTable | None, list[Match], list[Trace]]:
    """Shortlist a line in the middle of a gap and test it there; if it holds, scan all along it."""
    middle, half = (gap[0] + gap[1]) / 2, min(_EXCERPT, gap[1] - gap[0]) / 2
    spans = [
        rows
        for rows in search.pieces
        if search.edges[rows.stop] > middle - half + 1
        and search.edges[rows.start] < middle + half - 1
    ] or search.pieces[:1]
    line = search.shortlist(reaches[1], SPEEDS, spans)
    if not line.drift and abs(line.offset) < (reaches[0] - _MARGIN) * search.step:
        return None, [], []
    table = search.table(line, reaches[0], spans)
    found, traces = _found(search, table, tries)
    if found and len(spans) < len(search.pieces):
        table = search.table(line, reaches[0])
        found, traces = _found(search, table, tries)
    return table, [match for match in found if not match.doubt], traces


def _merged(matches: list[Match], more: list[Match]) -> list[Match]:
    """Add stretches. Where two claim one source, or one offset, the clearer keeps the time."""
    for match in more:
        rivals = [
            old
            for old in matches
            if old.overlap(match) > 0 and (old.agrees(match) or not old.beside(match))
        ]
        parts = [match]
        for old in rivals:
            inside = old.overlap(match) > old.seconds / 2 and match.odds > old.odds
            if inside or match.strength > old.strength:
                matches = [each for each in matches if each is not old] + outside(old, match)
            else:
                parts = [part for each in parts for part in outside(each, old)]
        matches = matches + parts
    return matches


def _mismatched(traces: list[Trace], gaps: list[Span]) -> list[Span]:
    """Where a source that matched elsewhere moves as much, amid sound, and plainly in vain."""
    spans: list[Span] = []
    for trace, (start, end) in itertools.product(traces, gaps):
        times, lengths = trace.moments.times, np.diff(trace.moments.spans)[:, 0]
        due = np.flatnonzero((start < times) & (times < end) & trace.due)
        for part in np.split(due, np.flatnonzero(np.diff(times[due]) > _PLAIN) + 1):
            if lengths[part].sum() >= _PLAIN and trace.missed[part].sum() >= _MISSED:
                first, last = trace.moments.spans[part][[0, -1], [0, 1]].tolist()
                if lengths[part].sum() >= _MOSTLY * (last - first):
                    first = start if first - start < LAPSE else first
                    spans.append((first, end if end - last < LAPSE else last))
    return [part for gap in gaps for part in uncovered(gap, uncovered(gap, spans))]
