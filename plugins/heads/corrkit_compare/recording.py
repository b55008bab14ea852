"""How two sensors were recorded: what a logger or a filter did to both, before any trial's own."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import corrkit
from corrkit import Job
from corrkit_compare.sides import is_one_set

_AT_ONCE = 1 << 19  # samples: a longer log is looked at in stretches, to bound the memory
_UNEVEN = 0.3  # of their mean: updates whose intervals spread more are averaged in pairs


@dataclass(frozen=True)
class Logging:
    """What the trials must leave out, since their filters would smear it beyond recognition."""

    aspects: dict[str, Any] = field(default_factory=dict)
    """Parameters of the extractor ``aspects``."""
    top_rate: float = math.inf
    """Of the updates, if both sides only hold or interpolate their values between those."""

    @classmethod
    def of(cls, job: Job) -> Logging:
        """Look at the samples of both sides."""
        clock = job.changed(rate=None, max_rate=None).clock
        signals = job.open(job.recipe.x), job.open(job.recipe.y)
        skip, steps, updates = [], [], []
        count = math.ceil(len(clock) / _AT_ONCE)
        for k in range(count):
            part = clock[len(clock) * k // count : len(clock) * (k + 1) // count]
            x, y = (corrkit.extract(signal, clock=part) for signal in signals)
            if is_one_set(job):  # a channel shares all its own peculiarities with itself
                x, y = x[:, ::2], x[:, 1::2]
            found = corrkit.shared_artefacts(x, y)
            spans = found.spans
            skip += (part.start + (spans - 0.5) * part.step).tolist()
            spans = spans[np.isin(spans[:, 1], np.flatnonzero(found.steps))]
            steps += (part.start + (spans.mean(axis=1) - 0.5) * part.step).tolist()
            updates += [] if found.updates is None else [np.diff(found.updates)]
        aspects: dict[str, Any] = {"skip": skip, "steps": steps} if skip else {}
        if 2 * len(updates) < count:
            return cls(aspects)
        apart = np.concatenate(updates)
        even = apart.std() < _UNEVEN * apart.mean()
        rate = clock.rate / float(np.median(apart) if even else 2 * apart.mean())
        return cls(aspects | {"envelope": False}, rate)

    @property
    def moments(self) -> tuple[float, ...]:
        """The middle of each span that is left out."""
        return tuple((start + stop) / 2 for start, stop in self.aspects.get("skip", ()))
