"""Sources as tracks: a box that moves, and when it is heard."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

import corrkit
from corrkit import Array
from corrkit_localize.candidates import Candidate
from corrkit_localize.cues import activity
from corrkit_localize.passages import Passage
from corrkit_localize.turns import Voice, is_heard, who_is_heard

PROVEN = 4.5
"""The deviations above chance that make a place a source, after a search of a whole picture."""

_DOUBT = 4.0  # nats for each deviation by which a place falls short of that
_FAINTEST = 1.5  # deviations that a faint source gains over one second
_RESTING = 1.0  # how much calmer than when it speaks a mouth may be, as a logarithm of power
_CALM = 4.0  # nats a second against a place, for each such unit by which it is calmer still
_PAUSE = 0.4  # seconds: shorter pauses are bridged, and shorter turns dropped
AUDIBLE = 0.4  # of the usual loudness


@dataclass(frozen=True)
class Track:
    """One place during one passage."""

    times: Array
    centres: Array
    extent: Array
    heard: Array
    """(time,): the chance that it is the place heard, if any is."""
    score: Array
    """(time,): the chance that it is heard."""
    active: Array
    evidence: Array
    """(time,): its frame scores, in deviations by chance."""
    strength: float
    loudness: float
    """That of the sound while it is active."""

    @property
    def boxes(self) -> Array:
        """(time, 4): x0, y0, x1 and y1, within the picture."""
        return np.asarray((np.tile(self.centres, 2) + self.extent).clip(0, 1))


def likelihoods(scores: Array, voice: Voice) -> Array:
    """The log likelihood (time, places) that each is heard, against chance, given its scores."""
    level = _FAINTEST * voice.step**0.5
    return np.asarray(level * (scores - level / 2 * voice.loudness[:, None]))


def _calmness(stretching: Array, scores: Array, voice: Voice) -> Array:
    """A log likelihood against places that move less than they do when they go with the sound.

    Moving more counts for nothing, or a face that talks unheard would win.
    """
    levels = activity(stretching, voice.step)
    when = corrkit.blur(scores, [0.3 / voice.step]).clip(0) ** 2 + 1e-9
    calmer = (np.average(levels, 0, when) - _RESTING - levels).clip(0)
    return np.asarray(-_CALM * voice.step * calmer * voice.loudness[:, None])


def bridged(active: Array, step: float) -> Array:
    """Activity (time,) without its short pauses, and then without its short turns."""
    result = active.copy()
    for value in False, True:
        for first, end in runs(result == value):
            inner = value or (first > 0 and end < len(result))
            if inner and (end - first) * step < min(_PAUSE, len(result) * step / 2):
                result[first:end] = not value
    return result


def runs(active: Array) -> list[tuple[int, int]]:
    """The first and the end row of each run of true values."""
    edges = np.flatnonzero(np.diff(active, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def tracks_of(
    passage: Passage, candidates: list[Candidate], voice: Voice, stretching: Array | None
) -> list[Track]:
    """Decide when each candidate is heard; `stretching` is (time, cells), if it is known."""
    scores = np.column_stack([each.scores for each in candidates])
    evidence = likelihoods(scores, voice)
    if stretching is not None:
        own = np.take_along_axis(stretching, np.column_stack([c.cells for c in candidates]), axis=1)
        evidence += _calmness(own, scores, voice)
    # A weak candidate was picked for its luckiest moment, and must not win a turn by that alone.
    real = expit(_DOUBT * (np.array([each.strength for each in candidates]) - PROVEN))
    heard, alone = who_is_heard(evidence, voice, real), is_heard(evidence, voice)
    # Two may be heard at once, if each proves it on its own.
    sigma = 1.0 / passage.step
    proven = corrkit.blur(scores, [sigma]) * (2 * np.sqrt(np.pi) * sigma) ** 0.5 > PROVEN
    score = alone * np.where(proven, 1, heard)
    tracks = []
    for index, each in enumerate(candidates):
        active = bridged((score[:, index] > 0.5) & (voice.loudness > AUDIBLE), passage.step)
        loudness = float(np.average(voice.loudness, weights=active + 1e-9))
        place = passage.times, each.centres, each.extent
        turns = heard[:, index], score[:, index], active, each.scores
        tracks.append(Track(*place, *turns, each.strength, loudness))
    return tracks


@dataclass
class Source:
    """The tracks of one thing through one shot."""

    shot: int
    sound: dict[str, int | None]
    """The sound's ``track`` and ``channel``."""
    step: float
    tracks: list[Track] = field(default_factory=list)

    def joined(self, name: str) -> Array:
        """One array of all its tracks, over time."""
        return np.concatenate([getattr(track, name) for track in self.tracks])

    @property
    def strength(self) -> float:
        """Its deviations above chance."""
        return float(np.linalg.norm([track.strength for track in self.tracks]))

    @property
    def box(self) -> list[float]:
        """The box that holds it for most of the time that it is active."""
        boxes, active = self.joined("boxes"), self.joined("active")
        low, high = np.quantile(boxes[active] if active.any() else boxes, (0.1, 0.9), axis=0)
        return [round(float(value), 3) for value in (*low[:2], *high[2:])]

    @property
    def spans(self) -> list[tuple[float, float, float]]:
        """The start, the end and the deviations above chance of each turn."""
        times, evidence, spans = self.joined("times"), self.joined("evidence"), []
        gaps = np.flatnonzero(np.diff(times) > 1.5 * self.step) + 1
        for rows in np.split(np.arange(len(times)), gaps):
            for first, end in runs(self.joined("active")[rows]):
                held = rows[first:end]
                start, stop = times[held[0]] - self.step / 2, times[held[-1]] + self.step / 2
                strength = evidence[held].sum() / len(held) ** 0.5
                spans.append((round(max(0.0, start), 2), round(stop, 2), round(float(strength), 1)))
        return spans

    def describe(self) -> dict[str, Any]:
        """As the JSON line has it."""
        spans = self.spans
        return {
            "box": self.box,
            "active": [[float(start), float(end)] for start, end, _ in spans],
            "strengths": [strength for *_, strength in spans],
            "shot": self.shot,
            **self.sound,
        }

    def goes_on_as(self, track: Track) -> bool:
        """Whether a track of a later passage begins where this source was last."""
        last = self.tracks[-1]
        return bool(last.times[-1] < track.times[0]) and _meet(last.boxes[-1], track.boxes[0])

    def coincides(self, other: Source) -> bool:
        """Whether two sources, found with different sounds, are one thing."""
        return self.shot == other.shot and _meet(np.array(self.box), np.array(other.box))


def _meet(a: Array, b: Array) -> bool:
    """Whether the centre of either box lies in the other."""
    return any(
        ((p[:2] <= (centre := (q[:2] + q[2:]) / 2)) & (centre <= p[2:])).all()
        for p, q in ((a, b), (b, a))
    )
