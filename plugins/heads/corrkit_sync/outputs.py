"""The plot of a timeline, its stored evidence, and the previews of its faults."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import xarray as xr

import corrkit
from corrkit import Chart, LagTable, Preview, Signal
from corrkit_sync.fixing import stretch_of
from corrkit_sync.matches import Match
from corrkit_sync.survey import Span
from corrkit_sync.verdict import Track, during, label

_COLOURS = {"pass": "#1a9850", "fail": "#d73027", "unknown": "#e08214"}
_PLOTTED_TRACKS = 4
_PREVIEW_SECONDS, _PREVIEW_SIZE = 3.0, 480


def evidence_of(table: LagTable) -> xr.Dataset:
    """A table's surprises for each window, and their mean over the recording."""
    every = np.arange(len(table.runs))
    times, singles = table.windows.mean(axis=1), table.single_runs(every)
    by_lag = table.surprise[table.longest_runs(table.windows_of(every))].mean(axis=0)
    return xr.Dataset(
        {"by_window": (("window", "lag"), table.surprise[singles]), "by_lag": ("lag", by_lag)},
        {
            "window": times,
            "lag": table.lags + table.line.offset,
            "drifted": ("window", table.line.drift * times),
        },
    )


def chart_of(track: Track) -> Chart:
    """The evidence against the offset, as in the middle of the main stretch."""
    main, table = track.survey.main, track.survey.table
    offsets = 1000 * (table.lags + table.line.at((main.start + main.end) / 2))
    curve = evidence_of(table)["by_lag"].to_numpy().astype(float).round(2)
    points = offsets.round().tolist(), curve.tolist()
    return Chart("Evidence against offset", "ms", *points, mark=1000 * main.offset)


def plot(tracks: list[Track], path: Path) -> None:
    """For each track, the evidence for each offset overall and over time, with what was found."""
    from matplotlib.figure import Figure

    shown = tracks[:_PLOTTED_TRACKS]
    height = 2.6 * len(shown) + 0.6
    figure = Figure((8, height))
    rows = figure.subplots(len(shown), 2, sharey="row", squeeze=False, width_ratios=(4, 1))
    figure.subplots_adjust(0.11, 0.5 / height, 0.98, 1 - 0.3 / height, 0.04, 0.35)
    for track, (over_time, overall) in zip(shown, rows, strict=True):
        survey, tolerance, table = track.survey, track.tolerance, track.survey.table
        times = np.append(table.windows[:, 0], table.windows[-1, 1])[:, None]
        step = table.lags[1] - table.lags[0]
        lags = np.append(table.lags, table.lags[-1] + step) - step / 2
        corners = np.broadcast_arrays(
            times, 1000 * (lags + table.line.offset + table.line.drift * times)
        )
        values = evidence_of(table)["by_window"].to_numpy()
        over_time.pcolormesh(*corners, values, vmin=1, vmax=max(8, values.max()), cmap="Blues")
        for limit in (-tolerance.early, tolerance.late):
            over_time.axhline(1000 * limit, color="grey", linestyle="--", linewidth=0.8)
        for match in survey.matches:
            ends, colour = [match.start, match.end], _COLOURS[tolerance.of(match)]
            offsets = np.array([1000 * match.line.at(time) for time in ends])
            over_time.plot(ends, offsets, color=colour)
            band = offsets - 1000 * match.error, offsets + 1000 * match.error
            over_time.fill_between(ends, *band, color=colour, alpha=0.3, linewidth=0)
        for spans, colour in ((survey.mismatched, _COLOURS["fail"]), (survey.unchecked, "grey")):
            for span in spans:
                over_time.axvspan(*span, color=colour, alpha=0.2, linewidth=0)
        name = f"Track {track.number}" if tracks[1:] else "Verdict"
        over_time.set(title=f"{name}: {track.verdict}", ylabel="the sound is late by (ms)")
        chart = chart_of(track)
        overall.plot(chart.y, chart.x)
        overall.set(title="Overall")
    rows[-1, 0].set(xlabel="seconds")
    rows[-1, 1].set(xlabel="evidence")
    figure.savefig(path, dpi=100)


def write_previews(tracks: list[Track], most: int) -> list[Preview]:
    """A few seconds of each of the longest faults, as they are and, if they can be, mended."""
    faults: list[tuple[Span, Track, Match | None]] = []
    for track in tracks:
        faults += [((match.start, match.end), track, match) for match in track.having("fail")]
        faults += [(span, track, None) for span in track.survey.mismatched]
    longest = sorted(faults, key=lambda fault: fault[0][0] - fault[0][1])[:most]
    previews = []
    for number, (span, track, match) in enumerate(sorted(longest, key=lambda f: f[0]), start=1):
        job, middle = track.job, match.time if match else (span[0] + span[1]) / 2
        start = max(span[0], min(middle - _PREVIEW_SECONDS / 2, span[1] - _PREVIEW_SECONDS))
        source = job.recipe.y.source or job.source
        sounds: dict[str, Signal] = {f"fault-{number}.mp4": job.open(job.recipe.y)}
        if match:
            opener = job.recipe.y.modality or corrkit.modality_for(source)
            mended = corrkit.modality("retimed", modality=opener, stretches=(stretch_of(match),))
            sounds[f"fault-{number}-mended.mp4"] = mended.open(source)
        picture = job.open(job.recipe.x, color=True, size=_PREVIEW_SIZE)
        frames = list(picture.pieces(start, min(span[1], start + _PREVIEW_SECONDS)))
        for name, sound in sounds.items():
            corrkit.modality("video").save(job.folder / name, frames, sound, clip=True)
        where = f"Track {track.number}, " if tracks[1:] else "The sound "
        what = label(match) if match else "does not match"
        previews.append(Preview(f"{where}{during(span)}: {what}", *sounds))
    return previews
