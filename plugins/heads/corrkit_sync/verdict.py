"""Judge a track's timeline against a tolerance, and put it into keys and words."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, Literal

from corrkit import Interval, Job, Line
from corrkit_sync.matches import Match
from corrkit_sync.survey import SPEEDS, Span, Survey

Verdict = Literal["pass", "fail", "unknown"]

_NAMED = 4  # stretches in a sentence
_FRAME_RATES = dict(
    zip(
        (*SPEEDS[1:], 1.001, 1 / 1.001),
        ((24, 25), (25, 24), (23.976, 25), (25, 23.976), (23.976, 24), (24, 23.976)),
        strict=True,
    )
)


@dataclass(frozen=True)
class Tolerance:
    """How early and how late a sound may be, in seconds, and how much must be seen to pass."""

    early: float
    late: float
    share: float
    level: float
    """The p-value that a stretch must reach to be judged."""

    def beyond(self, offset: float) -> float:
        """How far an offset goes beyond the tolerance; negative if it stays within."""
        return max(offset - self.late, -self.early - offset)

    def excess(self, match: Match) -> float:
        """The same for the worse end of a stretch."""
        return max(self.beyond(match.line.at(time)) for time in (match.start, match.end))

    def of(self, match: Match) -> Verdict:
        """A stretch passes or fails only if its whole error bar does, and chance is ruled out."""
        if match.p_value > self.level:
            return "unknown"
        excess = self.excess(match)
        return "fail" if excess > match.error else "pass" if excess <= -match.error else "unknown"


@dataclass(frozen=True)
class Track:
    """One sound track's timeline."""

    job: Job
    number: int | None
    survey: Survey
    tolerance: Tolerance

    def having(self, verdict: Verdict) -> list[Match]:
        """Its stretches of one verdict."""
        return [match for match in self.survey.matches if self.tolerance.of(match) == verdict]

    @property
    def verdict(self) -> Verdict:
        """Any fault fails it. To pass, enough of it must pass and nothing be in doubt."""
        if self.having("fail") or self.survey.mismatched or self.fails_either_way:
            return "fail"
        enough = self.survey.share(self.having("pass")) >= self.tolerance.share
        doubtful = self.having("unknown") or self.survey.unexplained
        return "pass" if enough and self.having("pass") and not doubtful else "unknown"

    @property
    def fails_either_way(self) -> bool:
        """Whether nothing was verified only because two offsets fit, and both of them fail."""
        guess = self.survey.guess
        if self.survey.matches or guess.rival is None:
            return False
        other = replace(guess, line=Line(guess.line.offset + guess.rival, guess.line.drift))
        return self.tolerance.of(guess) == self.tolerance.of(other) == "fail"

    @property
    def reliable(self) -> bool:
        """Whether one offset, or one drift, holds wherever it could be checked."""
        matches = self.survey.matches
        steady = all(a.agrees(b) for a, b in itertools.pairwise(matches))
        return bool(matches) and steady and not self.survey.mismatched

    @property
    def severity(self) -> float:
        """The seconds that fail, each counted the more the further off it is, up to twice."""
        faults = [m.seconds * (1 + min(1, self.tolerance.excess(m))) for m in self.having("fail")]
        return sum(faults) + 2 * sum(end - start for start, end in self.survey.mismatched)

    def segments(self) -> list[dict[str, Any]]:
        """Its verified stretches, as the line of JSON has them."""
        return [
            self.keys_of((match.start, match.end))
            | offset_keys(match)
            | {"drift_ms_per_min": round(60_000 * match.line.drift, 1)}
            | {"place": place_of(match), "verdict": self.tolerance.of(match)}
            for match in self.survey.matches
        ]

    def keys_of(self, span: Span) -> dict[str, Any]:
        """A span of this track, as the line of JSON has it."""
        return {"start": round(span[0], 2), "end": round(span[1], 2), "track": self.number}

    def intervals(self, named: bool) -> list[Interval]:
        """Its strip in the report, and another for each source that overlaps an earlier one."""
        name, reached, intervals = f"track {self.number}" * named, list[float](), []
        for match in self.survey.matches:
            row = next((k for k, end in enumerate(reached) if end <= match.start + 1), len(reached))
            reached[row : row + 1] = [match.end]
            lane = f"{name} source {row + 1}".strip() if row else name
            verdict = self.tolerance.of(match)
            intervals.append(Interval(match.start, match.end, label(match), verdict, lane))
        intervals += [Interval(*s, "does not match", "fail", name) for s in self.survey.mismatched]
        return intervals + [
            Interval(*s, "not checked", "unknown", name) for s in self.survey.unchecked
        ]

    def sentence(self) -> str:
        """What was found, with the faults first."""
        survey = self.survey
        if not survey.matches:
            both = " Either is out of tolerance." * self.fails_either_way
            return f"The offset cannot be told: {self._why_not()}.{both}"
        share = survey.share(survey.matches)
        rest = (
            f" Only {share:.0%} of it could be checked." if survey.unchecked and share < 0.9 else ""
        )
        if survey.unexplained:
            longest = max(survey.unexplained, key=lambda span: span[1] - span[0])
            rest += f" No offset could be confirmed {during(longest)}, amid sound and motion."
        if self.reliable:
            return self._one_offset() + rest
        worst = sorted(survey.matches, key=self.tolerance.excess, reverse=True)
        apart = any(a.beside(b) and a.overlap(b) > -1 for a, b in itertools.combinations(worst, 2))
        parts = [(span, "the sound does not match the picture") for span in survey.mismatched]
        parts += [
            ((m.start, m.end), f"the sound{_where(m) if apart else ''} is {label(m)}")
            for m in worst
        ]
        words = "; ".join(f"{during(span)} {what}" for span, what in sorted(parts[:_NAMED]))
        more = f" There are {len(parts)} stretches in all." if parts[_NAMED:] else ""
        return f"F{words[1:]}.{more}" + ("" if survey.mismatched else rest)

    def _one_offset(self) -> str:
        main, matches = self.survey.main, self.survey.matches
        if main.line.drift:
            first, last = matches[0].line.at(matches[0].start), matches[-1].line.at(matches[-1].end)
            ends = f"at the start {_lateness(first)}, and at the end {_lateness(last)}"
            return f"The offset drifts: {ends}.{_speed_error(main)}"
        words, verdict = (
            f"{_lateness(main.offset)} (± {1000 * main.error:.0f} ms)",
            self.tolerance.of(main),
        )
        if verdict == "pass":
            where = " where they could be checked" * (self.verdict != "pass")
            return f"Sound and picture are in sync{where}: {words}."
        if main.p_value > self.tolerance.level:
            words += f", on too little evidence to judge (p = {main.p_value:.2g})"
        elif verdict == "unknown":
            words += ", too near the tolerance to judge"
        return f"{words.capitalize()}."

    def _why_not(self) -> str:
        survey, guess = self.survey, self.survey.guess
        if survey.untestable:
            return survey.untestable
        if guess.doubt and guess.p_value <= self.job.recipe.search.level:
            return guess.doubt
        speeds = ", nor at another usual speed" * survey.widened
        return (
            f"nothing visible goes with the sound within {survey.reach:g} s{speeds} "
            f"(p = {guess.p_value:.2g}). It may be dubbed, or its source out of view"
        )


def offset_keys(match: Match) -> dict[str, float]:
    """A stretch's offset and its error bar."""
    return {
        "offset_ms": round(1000 * match.offset, 1),
        "offset_error_ms": round(1000 * match.error, 1),
    }


def place_of(match: Match) -> list[float] | None:
    """Where in the picture a stretch was measured."""
    return [round(value, 3) for value in match.place] if match.place else None


def label(match: Match) -> str:
    """Such as "500 ± 20 ms late"."""

    def amount(offset: float, error: str = "") -> str:
        return f"{abs(1000 * offset):.0f}{error} ms {'late' if offset > 0 else 'early'}"

    if match.line.drift:
        first, last = (amount(match.line.at(time)) for time in (match.start, match.end))
        return f"drifting from {first} to {last}"
    return amount(match.offset, f" ± {1000 * match.error:.0f}")


def during(span: Span) -> str:
    """Such as "from 0:40 to 1:01"."""

    def clock(time: float) -> str:
        minutes, seconds = divmod(round(time), 60)
        hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        return f"{hours}:{seconds:02}"

    return f"from {clock(span[0])} to {clock(span[1])}"


def _where(match: Match) -> str:
    return " of the source at x {:.2f}, y {:.2f}".format(*match.place) if match.place else ""


def _lateness(offset: float) -> str:
    late, early = ("sound", "picture") if offset > 0 else ("picture", "sound")
    return f"the {late} is {abs(1000 * offset):.0f} ms later than the {early}"


def _speed_error(match: Match) -> str:
    """A sentence on the mix-up of frame rates that would cause a drift, if one would."""
    speed = min(_FRAME_RATES, key=lambda each: abs(each - 1 - match.line.drift))
    if abs(speed - 1 - match.line.drift) > min(4 * match.error / match.seconds, abs(speed - 1) / 5):
        return ""
    return " That fits a sound made for {:g} frames a second, with a picture at {:g}.".format(
        *_FRAME_RATES[speed]
    )
