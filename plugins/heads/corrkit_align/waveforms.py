"""Refine the alignment of two sounds to the sample, by their waveforms' cross-correlation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.special import ndtr

from corrkit import Array, Signal, peak_offset
from corrkit_align.clocks import Segment, TimeMap, fitted

_PROBE = 6.0  # seconds of sound in each comparison
_PROBES = 12  # in all, but at least two in each long segment
_REACH = 0.08  # seconds either way
_TOP_RATE = 16_000
_FINER = 8  # points of the correlation for each sample
_LOCKED = 7.0  # standard deviations
_TRIED = 1e4  # independent lags and channels in a probe, at most
_MARGIN = 2.0  # clicks make the tail far heavier than a Gaussian's, so heights count by half
_BLURS = 1e-5  # a drift that smears a probe's peak


def chance_of(reference: Signal, other: Signal, guess: TimeMap) -> float:
    """The p-value of the waveforms at a guess: the chance that half the probes peak so high."""
    probes = _probes(reference, other, guess, guess.segments[0])
    height = np.quantile(probes[:, 2], 0.5, method="lower") / _MARGIN
    return float(min(1, _TRIED * 2 * ndtr(-height)))


def refined(reference: Signal, other: Signal, coarse: TimeMap) -> TimeMap:
    """The same segments, placed by the waveforms wherever those agree."""
    once = _refined(reference, other, coarse)
    return _refined(reference, other, once) if abs(once.speed - coarse.speed) > _BLURS else once


def _probes(reference: Signal, other: Signal, times: TimeMap, segment: Segment) -> Array:
    """A row for each probe of a segment, as from `_probe`."""
    length, total = segment.end - segment.start, sum(s.end - s.start for s in times.segments)
    width = min(_PROBE, length)
    count = int(min(length // width, max(2, round(_PROBES * length / total))))
    ends = segment.start + width / 2, segment.end - width / 2
    middles = np.linspace(*ends, count) if count > 1 else np.array([np.mean(ends)])
    return np.array([_probe(reference, other, segment, times.speed, t, width) for t in middles])


def _refined(reference: Signal, other: Signal, coarse: TimeMap) -> TimeMap:
    locked, anchors = [], []
    for segment in coarse.segments:
        probes = _probes(reference, other, coarse, segment)
        if (clear := probes[:, 2] >= _LOCKED).any():
            locked.append(segment)
            anchors.append(probes[clear, :2])
    if not locked:
        return coarse
    # Anchors count from the coarse line, so its drift stands where they are too few to show one.
    spans = [(segment.start, segment.end) for segment in locked]
    fine = fitted(spans, anchors, 0.5 / min(reference.rate, other.rate, _TOP_RATE))
    better = dict(zip(locked, fine.segments, strict=True))
    segments = []
    for old in coarse.segments:
        turned = replace(old, offset=(1 - fine.speed) * (old.start + old.end) / 2)
        new = better.get(old, turned)
        segments.append(replace(new, offset=old.offset + new.offset))
    speed, error = coarse.speed + fine.speed - 1, min(fine.speed_error, coarse.speed_error)
    return TimeMap(tuple(segments), speed, error)


def _probe(
    reference: Signal, other: Signal, segment: Segment, speed: float, middle: float, width: float
) -> tuple[float, float, float]:
    """A probe's time, how much later it lies than the segment has it, and its peak's height."""
    top = min(reference.rate, other.rate, _TOP_RATE) / 2
    period = np.ceil(width + 4 * _REACH)
    a = _spectrum(reference, segment.offset + speed * middle, width + 2 * _REACH, period, top, 1)
    b = _spectrum(other, middle, width, period, top, speed)
    size = fft.next_fast_len(2 * _FINER * a.shape[1], real=True)
    reach, best = round(_REACH / period * size), (0.0, 0.0)
    for cross in (one * two.conj() for one in a for two in b):
        # The phase transform: each frequency counts alike, so that echoes stay separate peaks.
        curve = fft.irfft(cross / (abs(cross) + 1e-3 * np.median(abs(cross)) + 1e-30), size)
        near = abs(np.r_[curve[-reach:], curve[: reach + 1]])  # a microphone may be wired inverted
        at = int(near.argmax())
        late = (at - reach + peak_offset(near, at)) * period / size
        best = max(best, (near[at] / (1.5 * np.median(near) + 1e-30), late))
    return float(middle), float(best[1]), float(best[0])


def _spectrum(
    signal: Signal, middle: float, width: float, period: float, top: float, speed: float
) -> Array:
    """(channels, frequencies) of the two loudest channels, with `middle` as time 0.

    Both sides get the frequencies k / period of the reference's time, whatever their rates.
    """
    sound = signal.read(middle - width / 2, middle + width / 2)
    hertz = np.arange(int(top * period)) / period
    if len(sound) < 2:
        return np.zeros((0, len(hertz)))
    values = np.nan_to_num(sound.to_numpy().reshape(len(sound), -1))
    values = values[:, np.argsort(-values.std(axis=0))[:2]].T
    fade = np.minimum(1, np.minimum(*[np.arange(len(sound))[::way] for way in (1, -1)]) / 256)
    spectra = fft.rfft(values * fade, round(period * signal.rate / speed))[:, : len(hertz)]
    spectra = np.pad(spectra, ((0, 0), (0, len(hertz) - spectra.shape[1])))
    first = (float(sound["time"][0]) - middle) * speed
    return np.asarray(spectra * np.exp(-2j * np.pi * hertz * first), np.complex64)
