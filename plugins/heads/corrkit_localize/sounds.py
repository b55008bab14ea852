"""The sounds of a recording that are searched: its tracks, and the microphones in each."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from corrkit import Evidence, Job, Signal

_PROBES, _PROBE_SECONDS, _FRAME = 6, 15.0, 0.04
_LEAD = 4.0  # times the power of any other channel
_OFTEN = 0.08  # of the loud frames: a speaker's own microphone leads in at least so many


@dataclass(frozen=True)
class Sound:
    """A job that hears one track, or one microphone of it."""

    job: Job
    track: int | None
    channel: int | None

    @property
    def label(self) -> dict[str, int | None]:
        """Its keys in the JSON line."""
        return {"track": self.track, "channel": self.channel}


def _microphones(signal: Signal) -> list[int]:
    """The channels that are each at times far the loudest, if there are several."""
    count = min(_PROBES, math.ceil((signal.stop - signal.start) / _PROBE_SECONDS))
    size, powers = max(1, round(_FRAME * signal.rate)), []
    for start in np.linspace(signal.start, max(signal.start, signal.stop - _PROBE_SECONDS), count):
        samples = signal.read(start, start + _PROBE_SECONDS).to_numpy()
        frames = samples[: len(samples) // size * size].reshape(-1, size, samples.shape[1])
        powers.append(np.einsum("tsc,tsc->tc", frames, frames))
    power = np.concatenate(powers)
    loud = power[power.max(axis=1) > 0.05 * power.max(axis=1).mean()]
    second, first = np.sort(loud, axis=1)[:, -2:].T
    leads = np.bincount(loud.argmax(axis=1)[first > _LEAD * second])
    found: list[int] = np.flatnonzero(leads > _OFTEN * len(loud)).tolist()
    return found if len(found) > 1 else []


def sounds_of(job: Job) -> list[Sound]:
    """What to search: each track, or each microphone of a track that has one for each speaker."""
    sounds = []
    for each in job.by_track():
        chain, signal = each.recipe.y, each.open(each.recipe.y)
        track, channel = getattr(signal, "track", None), getattr(chain.modality, "channel", None)
        mixed = channel is None and getattr(signal, "channels", 1) > 1
        free = chain.steps and getattr(chain.steps[0], "microphone", 0) is None
        microphones = _microphones(signal) if mixed and free else []
        for number in microphones:
            steps = chain.steps[0].model_copy(update={"microphone": number}), *chain.steps[1:]
            sounds.append(
                Sound(each.changed(y=chain.model_copy(update={"steps": steps})), track, number)
            )
        sounds += [] if microphones else [Sound(each, track, channel)]
    return sounds


def searched(sounds: list[Sound]) -> tuple[list[tuple[Sound, Evidence]], float | None]:
    """The best sound and any others that beat chance, and a p-value corrected for their number."""
    results = sorted(((s, s.job.evidence()) for s in sounds), key=lambda both: both[1].p_value or 2)
    corrected = [
        e.p_value and float(f"{min(1.0, e.p_value * len(sounds)):.3g}") for _, e in results
    ]
    level = sounds[0].job.recipe.search.level
    return results[: max(1, sum(p is not None and p <= level for p in corrected))], corrected[0]
