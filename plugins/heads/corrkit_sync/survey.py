"""The timeline of one sound track: what matches, what does not, and what cannot be told."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from corrkit import InputError
from corrkit_sync.changes import sharpened
from corrkit_sync.scanning import Table, scan, shortlist
from corrkit_sync.sides import SPEEDS, Line, Sides
from corrkit_sync.stretches import Match, best_guess, find_matches, outside

Span = tuple[float, float]

_NEAR = 2.0  # seconds: further offsets are shortlisted first
_MARGIN = 3  # frames beyond the search, so that a peak at its end is seen whole
_DISTINCT = 0.5  # of the lags count as separate tries, since neighbours are alike
_FAR_SHARE = 0.1  # of the test's level is spent on the wide search
_TESTABLE = 40  # frames
_WORTH_SEARCHING = 6.0  # seconds
_EXCERPT = 72.0  # seconds
_FAILURES, _ROUNDS = 3, 12
_PLAIN = 10.0  # seconds without a match before that is called a mismatch
_SURE = 6.0, 1e-6  # the strength and the p-value of a match whose absence means something
_AS_ACTIVE, _AS_LOUD = 0.75, 0.5  # of the power of each side where they match
_MOSTLY = 0.4  # of a mismatch must show the source as active
_ALIKE = 0.7  # the correlation of where two windows move, if they show the same scene
_SLIVER = 0.5  # seconds


@dataclass(frozen=True)
class Survey:
    """What was found of one track. Times are the picture's."""

    span: Span
    matches: list[Match]
    """The stretches that were verified. Those of different sources may overlap."""
    mismatched: list[Span]
    guess: Match
    """The best single offset, for when nothing was verified."""
    untestable: str | None
    reach: float
    """The furthest offset that was tried."""
    widened: bool
    table: Table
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
        if start - reached > _SLIVER:
            gaps.append((reached, start))
        reached = max(reached, end)
    return gaps


def survey(sides: Sides, nearby: float, far: float) -> Survey:
    """Search within `nearby` seconds, and where that finds nothing, within `far` at each speed."""
    if not sides.spans:
        raise InputError("no shot is long enough to be measured")
    far, nearby = max(far, nearby * (nearby > _NEAR)), min(nearby, _NEAR)
    reach, level = round(nearby / sides.step) + _MARGIN, sides.search.level
    tries = _DISTINCT * (2 * reach + 1) / (1 - _FAR_SHARE * bool(far))
    first = table = scan(sides, Line(), reach, sides.spans)
    span = max(0.0, float(sides.edges[0])), float(sides.edges[-1])
    guess = best_guess(table, tries)
    if len(sides.picture) < _TESTABLE:
        why = f"{len(sides.picture)} frames are too few to test; {_TESTABLE} are needed"
        return Survey(span, [], [], guess, why, nearby, False, table)

    found = find_matches(table, level, tries)
    matches = [match for match in found if not match.doubt]
    tried: list[Span] = []
    lags = round(min(far, len(sides.sound) * sides.step + span[1]) / sides.step)
    for _ in range(_ROUNDS if far else 0):
        if len(tried) == _FAILURES or not (gap := _gap_to_search(span, matches, tried)):
            break
        far_tries = _DISTINCT * (2 * lags + 1) * len(SPEEDS) * (len(tried) + 1) / _FAR_SHARE
        wide, more = _far_matches(sides, gap, (reach, lags), far_tries)
        if (merged := _merged(matches, more)) == matches:
            tried.append(gap)
        elif wide and max(merged, key=lambda match: match.seconds) not in matches:
            table = wide
        matches = merged

    if not matches:
        guess = max(found, key=lambda match: match.odds, default=guess)
    matches = sharpened(sides, sorted(matches, key=lambda match: match.start))
    matches = [replace(match, start=max(0.0, match.start)) for match in matches]
    explained = spans_of([*matches, *(match for match in found if match.doubt)])
    mismatched = _mismatched(sides, first, matches, uncovered(span, explained))
    return Survey(span, matches, mismatched, guess, None, far or nearby, bool(far), table)


def _gap_to_search(span: Span, matches: list[Match], tried: list[Span]) -> Span | None:
    """The longest span that has no match, and has not been searched."""
    gaps = [gap for gap in uncovered(span, spans_of(matches)) if gap not in tried]
    gap = max(gaps, key=lambda each: each[1] - each[0], default=None)
    return gap if gap and (gap[1] - gap[0] >= _WORTH_SEARCHING or not matches) else None


def _far_matches(
    sides: Sides, gap: Span, reaches: tuple[int, int], tries: float
) -> tuple[Table | None, list[Match]]:
    """Shortlist a line in the middle of a gap and test it there; if it holds, scan all along it."""
    middle, half = (gap[0] + gap[1]) / 2, min(_EXCERPT, gap[1] - gap[0]) / 2
    spans = [
        rows
        for rows in sides.spans
        if sides.edges[rows.stop] > middle - half + 1
        and sides.edges[rows.start] < middle + half - 1
    ] or sides.spans[:1]
    line = shortlist(sides, reaches[1], spans)
    if not line.drift and abs(line.offset) < (reaches[0] - _MARGIN) * sides.step:
        return None, []
    table = scan(sides, line, reaches[0], spans)
    found = find_matches(table, sides.search.level, tries)
    if found and len(spans) < len(sides.spans):
        table = scan(sides, line, reaches[0], sides.spans)
        found = find_matches(table, sides.search.level, tries)
    return table, [match for match in found if not match.doubt]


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


def _mismatched(sides: Sides, table: Table, matches: list[Match], gaps: list[Span]) -> list[Span]:
    """Where a source that clearly matched elsewhere moves as much, amid as much sound, in vain."""
    centres, spans = table.windows.mean(axis=1), []
    power = np.concatenate([[0], np.cumsum((sides.sound[:, : sides.features] ** 2).sum(axis=1))])
    scenes = table.activity - table.activity.mean(axis=1, keepdims=True)
    scenes /= np.linalg.norm(scenes, axis=1, keepdims=True) + 1e-9
    heard_with, due = np.zeros((2, len(centres)), bool)
    for match in matches:
        own = np.flatnonzero((match.start < centres) & (centres < match.end))
        if match.strength < _SURE[0] or match.p_value > _SURE[1] or not own.size:
            continue
        heard = table.windows * (1 + match.line.drift) + match.line.offset - sides.sound_start
        rows = (heard / sides.step).astype(int).clip(0, len(power) - 1)
        loudness = np.diff(power[rows])[:, 0] / np.diff(table.windows)[:, 0]
        best = own[np.abs(centres[own] - match.time).argmin()]
        cell, alike = match.cell, np.union1d(own[scenes[own] @ scenes[best] > _ALIKE / 2], best)
        seen = (table.shot_of == table.shot_of[best]) | (
            (scenes @ scenes[alike].T).max(axis=1) > _ALIKE
        )
        moving = table.activity[:, cell] >= _AS_ACTIVE * np.median(table.activity[alike, cell])
        seen &= loudness >= _AS_LOUD * np.median(loudness[own])
        heard_with, due = heard_with | seen, due | (seen & moving)
    for start, end in gaps:
        within = np.flatnonzero((start < centres) & (centres < end))
        held = within[heard_with[within]]
        for part in np.split(held, np.flatnonzero(np.diff(centres[held]) > _PLAIN) + 1):
            lengths = np.diff(table.windows[part])[:, 0]
            if lengths[due[part]].sum() >= max(_PLAIN, _MOSTLY * lengths.sum()):
                first = start if part[0] - within[0] <= 1 else float(table.windows[part[0], 0])
                last = end if within[-1] - part[-1] <= 1 else float(table.windows[part[-1], 1])
                spans.append((first, last))
    return spans
