"""A recipe: every step from two sources to an answer. It is data, and never runs code."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

import xarray as xr
from pydantic import Field, PositiveFloat, model_validator

from corrkit.interfaces.component import ByName, FileName, Parameters, files_in
from corrkit.interfaces.extractor import FeatureExtractor
from corrkit.interfaces.head import Head
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.interfaces.modality import Modality
from corrkit.io.secrets import redacted
from corrkit.stats.search import Search
from corrkit.streams.steps import split_chain
from corrkit.timebase.clock import Clock, Extent, common_clock
from corrkit.timebase.durations import Length


class Chain(Parameters):
    """How one stream is made."""

    modality: Annotated[Modality, ByName()] | None = Field(
        default=None, description="By default, whichever opens files with the source's suffix."
    )
    steps: tuple[Annotated[FeatureExtractor, ByName()], ...] = Field(
        default=(), description="The extractors, in order."
    )
    source: FileName | None = Field(
        default=None, description="A file to read in place of the input."
    )
    rename: dict[str, str] | None = Field(
        default=None,
        description="New names for cell dims. Cells of two streams meet one to one along a dim of "
        "one name, and in every pairing along dims of two.",
    )
    given: tuple[str, ...] | None = Field(
        default=None, description="Streams of the recipe whose part in this one is taken out."
    )
    given_in: Literal["samples", "features"] | None = Field(
        default=None, description="Take that out before the steps, or (the default) after them."
    )

    @model_validator(mode="after")
    def _signal_is_read_first(self) -> Self:
        split_chain(self.steps)
        return self

    def renamed(self, stream: xr.DataArray) -> xr.DataArray:
        """A stream with the dims that `rename` gives it."""
        names = {old: new for old, new in (self.rename or {}).items() if old in stream.dims}
        return stream.rename(names) if names else stream


class Recipe(Parameters):
    """The chains of both sides, the measure and its window, the test, and the head."""

    name: str = Field(
        default="recipe", min_length=1, description="Labels the results; the file's name if unset."
    )
    x: Chain = Field(default_factory=Chain, description="The first side, such as the picture.")
    y: Chain = Field(default_factory=Chain, description="The second side, such as the sound.")
    streams: dict[str, Chain] = Field(
        default={}, description="Further streams, for the head or the measure."
    )
    rate: PositiveFloat | None = Field(
        default=None, description="Frames a second; by default, the slower side's rate."
    )
    max_rate: PositiveFloat | None = Field(
        default=None, description="Above this, take every second, third, ... frame."
    )
    measure: Annotated[CorrespondenceMeasure, ByName()] = Field(description="What scores a window.")
    window: Length = Field(default=25, description="Frames, or a duration such as '2s'.")
    search: Search = Field(default_factory=Search, description="The lags, and the test.")
    head: Annotated[Head, ByName()] = Field(description="What makes an answer of the scores.")

    @property
    def streams_read(self) -> set[str]:
        """The further streams that the measure or a chain reads, whatever the head."""
        given = (name for chain in self.chains for name in chain.given or ())
        return {*given, *self.measure.streams[0], *self.measure.streams[1]} - {"x", "y"}

    @property
    def chains(self) -> list[Chain]:
        """Both sides, then the further streams."""
        return [self.x, self.y, *self.streams.values()]

    @property
    def named_chains(self) -> dict[str, Chain]:
        """The same by name: ``x``, ``y`` and the keys of `streams`."""
        return {**self.streams, "x": self.x, "y": self.y}

    def clock(self, x: Extent, y: Extent) -> Clock:
        """The clock on which both sides' signals meet, in batch and live alike."""
        x_phase, y_phase = (split_chain(chain.steps)[0].phase for chain in (self.x, self.y))
        return common_clock(x, y, self.rate, self.max_rate, (x_phase, y_phase))

    def describe(self) -> dict[str, Any]:
        """Every setting, defaults included, as a recipe file would give them."""
        return self.model_dump(mode="json", exclude_none=True)

    def stored(self) -> dict[str, Any]:
        """The same as it may be written down: each URL loses its login and its query."""
        return dict(redacted(self.describe(), (name for _, name in files_in(self))))
