"""Feature extractors: from a block of samples to frames on a clock."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Component, State, build
from corrkit.plugin.hooks import Kind
from corrkit.timebase.clock import Clock


class FeatureExtractor(Component):
    """The first step of a chain: it reads samples at their own rate and timestamps."""

    kind: ClassVar[Kind] = "extractor"
    phase: ClassVar[float] = 0.0
    """Where ticks best lie, in steps after a sample: 0.5 for what happens between samples."""

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        """The seconds of samples that a frame needs before and after its own time.

        `step` is the seconds between frames, and `sample_step` the usual seconds between samples.
        """
        return 0.0, 0.0

    @abstractmethod
    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        """One frame for each tick of `clock`, with dims ``(time, *cells, feature)``.

        `block` holds all samples within the context of those ticks, perhaps more and perhaps
        none, and their usual rate in ``attrs["rate"]``. A frame must depend on nothing outside
        its context. The core sets the ``time`` coordinate.
        """


class StreamStep(FeatureExtractor):
    """An extractor from stream to stream, which fits anywhere in any chain."""

    def margin(self, step: float) -> tuple[int, int]:
        """The frames that a frame needs before and after it; `step` is seconds per frame."""
        return 0, 0

    def calibrate(self, sample: xr.DataArray) -> State:
        """Learn from a sample of the recording, which may hold NaN; read it back as `state`."""
        return {}

    @abstractmethod
    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        """As many frames as `block` has, without changing it. The core drops the margins."""

    @property
    def needs_calibration(self) -> bool:
        """Whether the core must still make a calibration pass for this step."""
        return type(self).calibrate is not StreamStep.calibrate and not self.state

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        before, after = self.margin(step)
        return before * step, after * step

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        first = int(np.searchsorted(block["time"].to_numpy(), clock.start - clock.step / 2))
        return self.transform(block, clock.step)[first : first + len(clock)]


def extractor(name: str, /, **parameters: Any) -> FeatureExtractor:
    """The extractor with this name and these parameters."""
    return build(FeatureExtractor, {"name": name, **parameters})  # type: ignore[type-abstract]
