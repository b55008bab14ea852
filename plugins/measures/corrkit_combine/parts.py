"""A measure that reads streams of its own, so that a combination can join different features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from corrkit import Array, ByName, CorrespondenceMeasure, Side, State, Updater, UsageError

Features = str | tuple[NonNegativeInt, NonNegativeInt]
USUAL_STREAMS = ("x",), ("y",)


class On(CorrespondenceMeasure):
    """A measure on other streams of the recipe than x and y."""

    name = "on"

    measure: Annotated[CorrespondenceMeasure, ByName()] = Field(description="What scores them.")
    x: Features = Field(
        default="x",
        description="The stream that stands for x; or the first of x's features to read, and the "
        "one after the last.",
    )
    y: Features = Field(default="y", description="The same for y.")

    @model_validator(mode="after")
    def _not_nested(self) -> Self:
        if self.measure.streams != USUAL_STREAMS:
            raise ValueError("its measure cannot choose streams again")
        return self

    @property
    def shortest_window(self) -> int:  # type: ignore[override]
        return self.measure.shortest_window

    @property
    def longest_window(self) -> float:  # type: ignore[override]
        return self.measure.longest_window

    @property
    def signed(self) -> bool:  # type: ignore[override]
        return self.measure.signed

    @property
    def directed(self) -> bool:  # type: ignore[override]
        return self.measure.directed

    @property
    def lookback(self) -> int:
        return self.measure.lookback

    @property
    def needs_rate(self) -> bool:
        return self.measure.needs_rate

    @property
    def needs_calibration(self) -> bool:
        return not self.state and (self.measure.needs_calibration or bool(self.measure.state))

    @property
    def streams(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        x, y = (own if isinstance(own, str) else side for side, own in self._sides())
        return (x,), (y,)

    def for_features(self, x: Sequence[str], y: Sequence[str]) -> Self:
        spans = {
            side: (names.index(own), names.index(own) + names.count(own))
            for (side, own), names in zip(self._sides(), (x, y), strict=True)
            if isinstance(own, str) and own in names
        }
        return self.model_copy(update=spans)

    def for_rate(self, rate: float | None) -> Self:
        return self.model_copy(update={"measure": self.measure.for_rate(rate)})

    def for_window(self, window: int) -> Self:
        return self.model_copy(update={"measure": self.measure.for_window(window)})

    def calibrate(self, x: Array, y: Array) -> State:
        return self.measure.state or self.measure.calibrate(*self.chosen(x, y))

    def score(self, x: Array, y: Array) -> float:
        return self._inner().score(*self.chosen(x, y))

    def score_batch(self, x: Array, y: Array) -> Array:
        a, b = self.chosen(x, y, copy=False)  # windows overlap, so a copy would be far larger
        return self._inner().score_batch(a, b)

    def slide(self, x: Array, y: Array, window: int) -> Array:
        return self._inner().slide(*self.chosen(x, y), window)

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        return self._inner().scan(*self.chosen(x, y), window, starts, shifts, moving)

    def contributions(self, x: Array, y: Array) -> Array:
        return self._inner().contributions(*self.chosen(x, y))

    def updater(self, x: Array, y: Array, window: int) -> Updater | None:
        inner = self._inner().updater(*self.chosen(x, y), window)
        return None if inner is None else _Choosing(self, inner)

    def chosen(self, x: Array, y: Array, copy: bool = True) -> tuple[Array, Array]:
        """The features (..., feature) that the measure reads."""
        sides = []
        for (side, own), values in zip(self._sides(), (x, y), strict=True):
            if isinstance(own, str) and own != side:
                raise UsageError(
                    f"{side} holds no stream {own!r}; join the streams with corrkit.stacked"
                )
            start, stop = (0, values.shape[-1]) if isinstance(own, str) else own
            if not start < stop <= values.shape[-1]:
                count = values.shape[-1]
                raise UsageError(f"{side} has {count} features, so none from {start} to {stop}")
            some = values[..., start:stop]
            sides.append(np.ascontiguousarray(some) if copy else some)
        return sides[0], sides[1]

    def _sides(self) -> list[tuple[str, Any]]:
        return [("x", self.x), ("y", self.y)]

    def _inner(self) -> CorrespondenceMeasure:
        return self.measure.with_state(self.state) if self.state else self.measure


@dataclass(frozen=True)
class _Choosing:
    part: On
    inner: Updater

    def advance(self, x: Array, y: Array) -> Array:
        return self.inner.advance(*self.part.chosen(x, y))
