"""The ways to join several measures' scores into one."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from corrkit import Array, ByName, CorrespondenceMeasure
from corrkit_combine.combination import Combination

Part = Annotated[CorrespondenceMeasure, ByName()]


class _Weighted(Combination):
    of: tuple[Part, ...] = Field(description="The measures, by name or as tables.")
    weights: tuple[float, ...] | None = Field(
        default=None, description="One for each measure; all 1 by default."
    )

    @model_validator(mode="after")
    def _a_weight_each(self) -> Self:
        if not self.of:
            raise ValueError("`of` must list at least one measure")
        if len(self.factors) != len(self.of):
            raise ValueError(f"there are {len(self.factors)} weights for {len(self.of)} measures")
        if not any(self.factors):
            raise ValueError("the weights are all 0")
        if min(self.factors) < 0 and not isinstance(self, Sum):
            raise ValueError("only a sum can have a negative weight")
        return self

    @property
    def parts(self) -> Sequence[CorrespondenceMeasure]:
        return self.of

    @property
    def factors(self) -> tuple[float, ...]:
        return (1.0,) * len(self.of) if self.weights is None else self.weights

    def weighted(self, scores: list[Array]) -> list[Array]:
        """Each part's scores times its weight; one of weight 0 is left out."""
        return [weight * s for weight, s in zip(self.factors, scores, strict=True) if weight]


class Sum(_Weighted):
    """The weighted sum of several measures."""

    name = "sum"

    def join(self, scores: list[Array]) -> Array:
        return np.asarray(sum(self.weighted(scores)))


class Product(_Weighted):
    """The product of several measures, each to the power of its weight.

    A score below 0 counts as 0, so that two poor scores never make a good one.
    """

    name = "product"

    def join(self, scores: list[Array]) -> Array:
        pairs = zip(scores, self.factors, strict=True)
        return np.asarray(math.prod(np.maximum(s, 0) ** weight for s, weight in pairs))


class Minimum(_Weighted):
    """The lowest of several weighted measures: high only where all agree."""

    name = "minimum"

    def join(self, scores: list[Array]) -> Array:
        return functools.reduce(np.minimum, self.weighted(scores))


class Maximum(_Weighted):
    """The highest of several weighted measures: high where any one is."""

    name = "maximum"

    def join(self, scores: list[Array]) -> Array:
        return functools.reduce(np.maximum, self.weighted(scores))


class Rank(_Weighted):
    """The weighted mean of several measures' ranks among chance scores, from 0 to 1.

    No single measure can outvote the others, however extreme its score.
    """

    name = "rank"

    normalize: Literal["rank"] = Field(default="rank", description="Always 'rank'.")

    def join(self, scores: list[Array]) -> Array:
        return np.asarray(sum(self.weighted(scores)) / sum(self.factors))


class Gate(Combination):
    """One measure where another is above a threshold, and 0 elsewhere."""

    name = "gate"

    measure: Part = Field(description="The measure that is let through.")
    by: Part = Field(description="The measure that opens the gate.")
    threshold: float | None = Field(
        default=None, description="On the normalised scale; 2 by default for 'z'."
    )
    softness: float = Field(
        default=0.0, ge=0, description="The width of a logistic ramp in place of the step."
    )

    @model_validator(mode="after")
    def _threshold_is_known(self) -> Self:
        if self.threshold is None and self.normalize != "z":
            raise ValueError(f"with normalize = {self.normalize!r} a gate needs a threshold")
        return self

    @property
    def parts(self) -> Sequence[CorrespondenceMeasure]:
        return self.measure, self.by

    def join(self, scores: list[Array]) -> Array:
        above = scores[1] - (2.0 if self.threshold is None else self.threshold)
        opening = (1 + np.tanh(above / (2 * self.softness))) / 2 if self.softness else above > 0
        return np.asarray(scores[0] * opening)
