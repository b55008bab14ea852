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
    """The first step of a chain: it turns samples, at their own times, into frames on a clock.

    Subclasses set `name`, declare their parameters as annotated fields, and implement `extract`.
    """

    kind: ClassVar[Kind] = "extractor"
    phase: ClassVar[float] = 0.0
    """Where ticks best lie, in steps after a sample: 0.5 for what happens between samples."""

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        """How far from its own time a frame looks. By default, not at all.

        Parameters
        ----------
        step : float
            Seconds between frames.
        sample_step : float
            The usual seconds between samples.

        Returns
        -------
        before, after : float
            Seconds.
        """
        return 0.0, 0.0

    @abstractmethod
    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        """Make one frame for each tick. A frame must depend on nothing outside its context.

        Parameters
        ----------
        block : DataArray
            All samples within the context of those ticks, perhaps more and perhaps none, with
            their usual rate in ``attrs["rate"]``.
        clock : Clock
            The ticks.

        Returns
        -------
        DataArray
            With dims ``(time, *cells, feature)``. The core sets ``time``. Other coordinates
            along time, such as a cell's position or ``segment_start``, travel with the stream.
        """


class StreamStep(FeatureExtractor):
    """An extractor from frames to frames, which fits anywhere in any chain.

    Subclasses set `name`, declare their parameters as annotated fields, and implement `transform`.
    """

    def margin(self, step: float) -> tuple[int, int]:
        """How many neighbouring frames a frame needs. By default, none.

        Parameters
        ----------
        step : float
            Seconds between frames.

        Returns
        -------
        before, after : int
        """
        return 0, 0

    def margin_at(self, time: float, step: float) -> int:
        """How many earlier frames the one at a time needs, if at times it is fewer than `margin`.

        Parameters
        ----------
        time : float
            Seconds.
        step : float
            Seconds between frames.

        Returns
        -------
        int
        """
        return self.margin(step)[0]

    def calibrate(self, sample: xr.DataArray) -> State:
        """Learn what depends on the whole recording, such as a mean. Read it back from `state`.

        Parameters
        ----------
        sample : DataArray
            Frames of the step's input; see `sample_of`. It may hold NaN.

        Returns
        -------
        dict of ndarray
        """
        return {}

    @abstractmethod
    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        """Transform frames of one segment, without changing them in place.

        Parameters
        ----------
        block : DataArray
            ``(time, *cells, feature)``, with the margins that exist. The core drops those.
        step : float
            Seconds between frames.

        Returns
        -------
        DataArray
            As many frames. Moving coordinates carry over if their cells are kept.
        """

    def resume(self, block: xr.DataArray, step: float, memory: dict[str, Any]) -> xr.DataArray:
        """Transform the frames that follow those of the last call. Live runs use it, if overridden.

        It spares a step that looks far back, and never ahead, from going over its margin again.

        Parameters
        ----------
        block : DataArray
        step : float
            As for `transform`, with which the result must agree.
        memory : dict
            Whatever the last call left in it. It is empty at the start of a segment.

        Returns
        -------
        DataArray
        """
        return self.transform(block, step)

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
    """Make an installed extractor. ``corrkit plugins`` lists them.

    Parameters
    ----------
    name : str
        Such as ``"mfcc"``.
    **parameters
        Its own; ``corrkit plugins NAME`` describes them.

    Returns
    -------
    FeatureExtractor
    """
    return build(FeatureExtractor, {"name": name, **parameters})
