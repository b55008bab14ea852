"""The two ways to enhance. Each gives a block's mask, and afterwards tells what it found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Chart, Job, UsageError
from corrkit_enhance.blocks import Spectrogram
from corrkit_enhance.mouths import find_mouths
from corrkit_enhance.voices import voice_mask

Region = tuple[float, float, float, float]

_FEWEST_FRAMES = 12


def _within(stream: xr.DataArray, region: Region) -> list[slice]:
    """The rows and columns whose centres lie in a region, or else the nearest."""
    if stream.dims[1:-1] != ("y", "x"):
        raise UsageError("enhance needs a grid of cells (y, x) as its x")
    spans = []
    for dim, (low, high) in (("y", region[1::2]), ("x", region[::2])):
        centres = stream[dim].to_numpy()
        outside = np.maximum(low - centres, centres - high).clip(0)
        chosen = np.flatnonzero(outside == outside.min())
        spans.append(slice(chosen[0], chosen[-1] + 1))
    return spans


def _passing_through(motion: xr.DataArray, inside: Array) -> Array:
    """The moving cells that spend a good part of their time on the blocks marked `inside`."""
    rows, columns = (
        np.searchsorted((centres[1:] + centres[:-1]) / 2, motion[f"place_{dim}"].to_numpy())
        for dim in "yx"
        for centres in [motion[dim].to_numpy()]
    )
    share = inside[rows, columns].mean(axis=0)
    return np.asarray((share >= share.max() / 2) & (share > 0))


@dataclass
class VoiceMask:
    """A mask that varies in time, in the blocks where the region's mouth goes with a voice."""

    job: Job
    region: Region
    least_odds: float
    _odds: dict[tuple[float, float], float] = field(default_factory=dict)
    _changed: list[tuple[float, float]] = field(default_factory=list)

    def __call__(self, sound: Spectrogram, span: tuple[float, float]) -> Array | None:
        motion, search = self.job.x, self.job.recipe.search
        inside = np.zeros(motion.shape[1:-1], bool)
        inside[*_within(motion, self.region)] = True
        if motion.shape[-1] != 2:
            raise UsageError("the method 'mask' needs motion as its x: right and down in each cell")
        motion = motion.sel(time=slice(sound.times[0], sound.times[-1])).compute()
        self._odds[span] = 0.0
        if len(motion) < _FEWEST_FRAMES or not sound.power.any():
            return None
        step = self.job.clock.step
        if "place_x" in motion.coords:
            motion = corrkit.across_anchors(motion, len(motion) // 2)
            inside = _passing_through(motion, inside)
        mouths = find_mouths(
            motion, inside, sound.times, corrkit.frames(search.max_lag, step) * step
        )
        mask, self._odds[span] = voice_mask(
            sound.power, sound.bin_hz, sound.step, mouths, search.seed, self.least_odds
        )
        if mask is None or self._odds[span] <= self.least_odds:
            return None
        self._changed.append(span)
        return mask

    def report(self) -> tuple[str, dict[str, Any], list[Chart]]:
        """A sentence, the keys of the JSON line, and charts."""
        spans: list[list[float]] = []
        for start, end in self._changed:
            joined = spans and spans[-1][1] == round(start, 2)
            spans.append([spans.pop()[0] if joined else round(start, 2), round(end, 2)])
        odds, edges = np.array(list(self._odds.values())), np.array(list(self._odds))
        if not (found := bool(odds.max() > self.least_odds)):
            sentence = "No mouth in the region goes with the sound, so the sound is unchanged."
        elif not spans:
            sentence = "The region's voice is too clear to gain, so the sound is unchanged."
        elif len(self._changed) == len(odds):
            sentence = "The region's voice is enhanced."
        else:
            sentence = (
                f"The region's voice is enhanced for {np.diff(spans).sum():.0f} s of "
                f"{np.ptp(edges):.0f} s; in the rest it is clear or absent, and unchanged."
            )
        steps = np.log10(odds.clip(1e-3)).repeat(2).round(2).tolist()
        chart = Chart("Odds that it speaks (log10)", "seconds", edges.ravel().tolist(), steps)
        values = {"found": found, "odds": float(f"{odds.max():.3g}"), "enhanced": spans}
        return sentence, values, [chart]


def fisher_filter(weights: Array, beta: float) -> Array:
    """Eq. 4 of Fisher et al. Weights that are all alike favour nothing, and change nothing."""
    size = np.abs(weights)
    if not np.ptp(size):
        return np.ones_like(size)
    return np.asarray(beta * (size - size.min()) / np.ptp(size) + (1 - beta) / 2)


class FixedFilter:
    """One filter for the whole recording, from the sound's weights in a learnt projection."""

    def __init__(self, job: Job, region: Region, beta: float) -> None:
        # Not through the cache: only a sample of the frames is needed, and each is large.
        x, y = (job.stream(side, cached=False) for side in "xy")
        if y.ndim != 2 or "feature" not in y.coords:
            raise UsageError("the method 'filter' needs a periodogram as its y")
        video = corrkit.sample_of(x)[:, *_within(x, region)]
        sound = y.sel(time=video["time"]).to_numpy()
        sides = (np.reshape(side, (len(video), 1, -1)) for side in (video.to_numpy(), sound))
        state = job.recipe.measure.calibrate(*sides)
        if "y_weights" not in state:
            raise UsageError("the method 'filter' needs the measure mi_projection")
        self._fitted: Any = job.recipe.measure.with_state(state)
        self._hertz = y["feature"].to_numpy()
        self._gains = fisher_filter(np.linalg.norm(state["y_weights"][0], axis=1), beta)

    def __call__(self, sound: Spectrogram, span: tuple[float, float]) -> Array:
        hertz = np.arange(sound.power.shape[1]) * sound.bin_hz
        return np.asarray(np.interp(hertz, self._hertz, self._gains)[None])

    def report(self) -> tuple[str, dict[str, Any], list[Chart]]:
        """A sentence, the keys of the JSON line, and charts."""
        information = float(self._fitted.state["information"][0])
        found = bool(self._fitted.beats_chance()[0])
        sentence = (
            f"The sound is filtered by weights that carry {information:.3f} nats on held-out "
            f"frames{'' if found else ', which may be chance'}."
        )
        curve = self._hertz.round(1).tolist(), self._gains.round(3).tolist()
        values = {"found": found, "information": information}
        return sentence, values, [Chart("Filter", "hertz", *curve)]
