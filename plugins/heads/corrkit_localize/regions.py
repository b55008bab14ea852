"""Score the user's own tracked boxes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import map_coordinates

import corrkit
from corrkit import Array, InputError, Signal
from corrkit_localize.cues import activity
from corrkit_localize.passages import Passage
from corrkit_localize.tracks import AUDIBLE, bridged, likelihoods
from corrkit_localize.turns import Voice, is_heard, who_is_heard

_CORNERS = ["x0", "y0", "x1", "y1"]
_OUTSIDE = 0.5  # of the picture: a tracker's box may reach this far beyond it
_POINTS = (np.arange(8) + 0.5) / 8  # along each side of a box
_CHIN = 1.15  # the points reach this far down, as a face's box often ends above the open jaw
_MOUTH = np.exp(-(((_POINTS[:, None] - 0.69) / 0.19) ** 2) - ((_POINTS - 0.5) / 0.31) ** 2)
_HELD = 0.5  # seconds for which a box holds beside its row, at least
_MOVING = 3.0  # nats a second for a box, for each unit of log power by which its mouth moves more
_POOLED = 0.7  # the spread by chance of a mean over a mouth, in that of one cell
_ABSENT = -50.0


class Regions:
    """A table of boxes over time, and each row's score as the passages come."""

    def __init__(self, file: str, video: Signal) -> None:
        table = corrkit.read_csv(file, ["time", *_CORNERS], ["id"])
        self.table = table.drop(columns=["score", "active"], errors="ignore")
        known = table.dropna(subset=["time", *_CORNERS])
        name, boxes = Path(file).name, known[_CORNERS].to_numpy()
        if (np.abs(boxes - 0.5) > 0.5 + _OUTSIDE).any():
            raise InputError(f"{name}: boxes must be fractions of the picture, and not pixels")
        if (wrong := (boxes[:, 2:] < boxes[:, :2]).any(axis=1)).any():
            line = known.index[int(np.argmax(wrong))]
            raise InputError(f"{name}: line {line}: x1 and y1 are a box's far corner, not its size")
        if not known["time"].between(video.start - _HELD, video.stop + _HELD).any():
            span = f"{video.start:.2f} to {video.stop:.2f} s"
            raise InputError(f"{name}: no box lies within the picture's {span}")
        if known["time"].max() > 10 * (video.stop + 1):
            raise InputError(f"{name}: times must be seconds; they reach {known['time'].max():g}")
        self._ids = [rows.sort_values("time") for _, rows in known.groupby("id", sort=False)]
        self._scores = np.full(int(table.index.max()) + 1, np.nan)
        self._active = np.zeros(len(self._scores), bool)
        self._distance = np.full(len(self._scores), np.inf)

    def score(self, passage: Passage, voice: Voice, stretching: xr.DataArray | None) -> None:
        """Score the rows that lie in a passage, or that are nearer to it than to any other."""
        times = passage.times
        ids = [r for r in self._ids if r["time"].between(times[0] - _HELD, times[-1] + _HELD).any()]
        if not ids:
            return
        present = np.column_stack([_present(rows["time"].to_numpy(), times) for rows in ids])
        boxes = np.stack([[np.interp(times, r["time"], r[c]) for c in _CORNERS] for r in ids]).T
        scores = _within(passage.scores, boxes) * present[..., None, None] / passage.chance
        # Each box is read where it goes with the sound, which for a face is about its mouth.
        mean = corrkit.blur(scores.mean(axis=0), [0, 0.5, 0.5]).clip(0)
        weights = (mean + 0.3 * mean.max() + 1e-9) ** 2 * _MOUTH
        weights /= weights.sum(axis=(1, 2), keepdims=True)
        evidence = likelihoods((scores * weights).sum(axis=(2, 3)) / _POOLED, voice)
        moving = np.zeros_like(evidence)
        if stretching is not None:
            moving = activity((_within(stretching, boxes) * weights).sum(axis=(2, 3)), passage.step)
            moving = (
                _MOVING
                * passage.step
                * (moving - moving.max(axis=1, keepdims=True, where=present, initial=-50))
            )
        heard = who_is_heard(np.where(present, evidence + moving, _ABSENT), voice)
        anybody = is_heard((evidence * heard).sum(axis=1, keepdims=True), voice)
        for rows, chance in zip(ids, (heard * anybody).T, strict=True):
            active = bridged((chance > 0.5) & (voice.loudness > AUDIBLE), passage.step)
            self._note(rows.index.to_numpy(), rows["time"].to_numpy(), times, chance, active)

    def _note(self, lines: Array, own: Array, times: Array, chance: Array, active: Array) -> None:
        nearest = np.rint(np.interp(own, times, np.arange(len(times)))).astype(int)
        distance = np.abs(times[nearest] - own)
        # Of two sounds, the one that goes better with a box counts.
        better = (distance == self._distance[lines]) & (chance[nearest] > self._scores[lines])
        new = (distance <= _HELD) & (better | (distance < self._distance[lines]))
        self._scores[lines[new]], self._active[lines[new]] = (
            chance[nearest[new]],
            active[nearest[new]],
        )
        self._distance[lines[new]] = distance[new]

    def write(self, path: Path) -> None:
        """Write the table's rows in order, with ``score`` and ``active``."""
        lines = self.table.index
        table = self.table.assign(
            score=[float(f"{v:.6g}") for v in self._scores[lines]],
            active=self._active[lines].astype(int),
        )
        corrkit.write_csv(path, table.to_dict("records"), list(table))


def _present(own: Array, times: Array) -> Array:
    """Whether a box with rows at the times `own` holds at each of `times`."""
    held = max(_HELD, float(np.median(np.diff(own))) if len(own) > 1 else 0)
    after = np.searchsorted(own, times).clip(0, len(own) - 1)
    return np.asarray(
        np.minimum(np.abs(own[after] - times), np.abs(own[after - 1] - times)) <= held
    )


def _within(maps: xr.DataArray, boxes: Array) -> Array:
    """A map's values (time, ids, rows, columns) at points spread over boxes (time, 4, ids)."""
    x0, y0, x1, y1 = boxes.swapaxes(0, 1)[..., None, None]
    places = {"y": y0 + (y1 - y0) * _CHIN * _POINTS[:, None], "x": x0 + (x1 - x0) * _POINTS}
    indices = [np.interp(v, maps[dim], np.arange(maps.sizes[dim])) for dim, v in places.items()]
    points = np.broadcast_arrays(np.arange(len(maps))[:, None, None, None], *indices)
    return np.asarray(map_coordinates(corrkit.on_picture(maps).to_numpy(), points, order=1))
