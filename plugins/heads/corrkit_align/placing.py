"""The Python form of ``corrkit align``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Cache, Clock, InputError, Recording, Signal, UsageError
from corrkit_align.clocks import TimeMap
from corrkit_align.pairings import load_pairings
from corrkit_align.sources import Source
from corrkit_align.timeline import Place, Timeline

LEVEL = 0.002
"""The default share of unrelated pairs that may be called reliable."""


class MappedSignal(Signal):
    """A signal on another clock. Samples between two segments have no place, and are left out."""

    def __init__(self, inner: Signal, times: TimeMap) -> None:
        self.inner, self.other_files = inner, inner.other_files
        self.times = times.covering(inner.start, inner.stop + 0.5 / inner.rate)
        starts, ends = np.transpose([self.times.span_of(each) for each in self.times.segments])
        self.rate = inner.rate / times.speed
        self.start, self.stop = float(starts.min()), float(ends.max() - 0.5 / self.rate)

    def read(self, start: float, stop: float) -> xr.DataArray:
        return xr.concat(list(self.pieces(start, stop)), "time")

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        yield self.inner.read(self.inner.start, self.inner.start)
        speed, reached = self.times.speed, -np.inf
        for segment in sorted(self.times.segments, key=self.times.span_of):
            first, last = self.times.span_of(segment)
            span = np.array([max(start, first, reached), min(stop, last)])
            if span[0] < span[1]:
                spare = np.array([-1, 1]) / self.inner.rate  # since moving a time rounds it
                for piece in self.inner.pieces(*((span - segment.offset) / speed + spare)):
                    times = segment.offset + speed * piece["time"].to_numpy()
                    yield piece.assign_coords(time=times)[slice(*np.searchsorted(times, span))]
            reached = max(reached, last)


@dataclass(frozen=True, repr=False)
class Placement:
    """Where one recording lies in the reference's time. Each key of `values` is an attribute."""

    source: Source
    place: Place

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("source", "place") or name not in self.values:
            raise AttributeError(f"a placement has no {name!r}")
        return self.values[name]

    def __repr__(self) -> str:
        return f"<Placement of {self.source.name}: {self.sentence}>"

    @property
    def values(self) -> dict[str, Any]:
        """The keys of the command's line of JSON."""
        match, begins = self.place.match, self.source.span[0]
        times, through = match.times, self.place.through
        lead = max(0.0, times.segments[0].start - begins)
        segments = [
            {
                "start": round(each.start, 3),
                "end": round(each.end, 3),
                "reference_start": round(times.span_of(each)[0], 6),
                "error_s": round(each.error, 6),
            }
            for each in times.segments
        ]
        found = {
            "start_s": round(float(times(begins)), 6),
            "start_error_s": round(times.segments[0].error + lead * times.speed_error, 6),
            "drift_ppm": round((1 / times.speed - 1) * 1e6, 2) + 0.0,
            "drift_error_ppm": round(times.speed_error * 1e6, 2),
        }
        return {
            **(found if match.found else dict.fromkeys(found)),
            "reliable": match.reliable,
            "p_value": float(f"{match.p_value:.3g}"),
            "pairing": match.pairing,
            "through": through and through.name,
            "rival_start_s": match.rival and round(float(match.rival(begins)), 3),
            "segments": segments if match.found else [],
            "loops": [
                {"with": other.name, "disagreement_s": round(apart, 4)}
                for other, apart in self.place.loops
            ],
        }

    @property
    def sentence(self) -> str:
        """The answer in plain words."""
        match, values = self.place.match, self.values
        if not match.found:
            return f"It matches nowhere (p = {match.p_value:.2g})."
        start = _seconds(values["start_s"], values["start_error_s"])
        if match.rival:
            return f"It matches in two places, at {start} and at {values['rival_start_s']:.2f} s."
        if match.doubt:
            return f"It may begin at {start}, but {match.doubt}."
        words = f"It begins at {start}, by {match.pairing}"
        words += f", through {values['through']}." if values["through"] else "."
        if match.by_lips:
            words += " A match of picture with sound may be a few frames off."
        if drift := values["drift_ppm"]:
            words += f" Its clock runs {abs(drift):.1f} ppm {'fast' if drift > 0 else 'slow'}."
        if breaks := len(values["segments"]) - 1:
            words += f" It has {breaks} {'break' if breaks == 1 else 'breaks'}, first near"
            words += f" {match.times.segments[0].end:.1f} s of its own time."
        return words

    def to_reference(self, times: Any) -> Array:
        """Turn times of this recording into the reference's.

        Parameters
        ----------
        times : float or array
            Seconds.

        Returns
        -------
        ndarray
        """
        return self._times(np.asarray(times, float))

    def signal(self, kind: str | None = None) -> Signal:
        """The recording's own samples, with their times on the reference's clock.

        Parameters
        ----------
        kind : {"sound", "picture", "sensor", "events"}, optional
            Needed only for the picture of a video that also has sound.

        Returns
        -------
        Signal
        """
        if kind is not None and kind not in self.source.kinds:
            raise UsageError(f"{self.source.name} holds no {kind}")
        return MappedSignal(self.source.signal(kind), self._times)

    def stream(
        self, *steps: Any, kind: str | None = None, clock: Clock | None = None
    ) -> xr.DataArray:
        """The same as a lazy stream, by `corrkit.extract`.

        Parameters
        ----------
        *steps : FeatureExtractor or str
            With none, the samples are resampled.
        kind : str, optional
            As for `signal`.
        clock : Clock, optional
            The times of the frames, such as `corrkit.clock_of` the reference's stream.

        Returns
        -------
        DataArray
        """
        return corrkit.extract(self.signal(kind), *steps, clock=clock)

    @property
    def _times(self) -> TimeMap:
        if not self.place.match.reliable:
            raise InputError(f"{self.source.name} has no reliable place. {self.sentence}")
        return self.place.match.times


def _seconds(value: float, error: float) -> str:
    return f"{value:.{int(np.clip(np.ceil(-np.log10(error + 1e-9)), 0, 5))}f} s"


def place(
    reference: Any,
    *others: Any,
    pairings: Sequence[Any] = (),
    level: float = LEVEL,
    x: dict[str, Any] | None = None,
    y: dict[str, Any] | None = None,
    cache: str | Path | None = None,
) -> list[Placement]:
    """Find where each recording lies in the reference's time, with no hint.

    Parameters
    ----------
    reference, *others : str, path, DataArray or pandas object
        Files, URLs, or samples with their times. Samples at 4 kHz or more are taken as sound.
    pairings : sequence of str, path or mapping
        The recipes to try. By default, every installed one whose name begins with ``align-``.
    level : float
        The share of unrelated pairs that may be called reliable.
    x, y : dict, optional
        Parameters for the modality of the reference, and of the others, such as ``rate``.
    cache : str or path, optional
        Where features are kept.

    Returns
    -------
    list of Placement
        One for each of `others`, with ``start_s``, ``drift_ppm``, ``reliable`` and ``p_value``.

    Raises
    ------
    InputError
        If a recording cannot be read or compared.
    """
    if not 0 < level < 1:
        raise UsageError("level must lie between 0 and 1")
    sources = []
    for number, given in enumerate((reference, *others)):
        recording = Recording.of(given, f"array {number}")
        sources.append(Source(recording, (y if number else x) or {}, Cache.at(cache)))
    timeline = Timeline(sources[0], sources[1:], load_pairings(pairings), level)
    for other in timeline.others:
        try:
            timeline.place_of(other)
        except InputError as error:
            raise InputError(f"{other.name}: {error}") from None
    return [Placement(other, timeline.place_of(other)) for other in timeline.others]
