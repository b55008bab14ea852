"""Distance correlation, whose square is the normalised HSIC of the distances themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from corrkit import Array, CorrespondenceMeasure, Side, Updater
from corrkit_hsic.hsic import Hsic


class _OfDistances(Hsic):
    @property
    def gaussian(self) -> bool:
        return False


@dataclass
class _Finished:
    updater: Updater
    finish: Callable[[Array], Array]

    def advance(self, x: Array, y: Array) -> Array:
        return self.finish(self.updater.advance(x, y))


class Dcor(CorrespondenceMeasure):
    """Distance correlation, from 0 to 1. It has no bandwidth to choose, and always slides fast."""

    name = "dcor"
    shortest_window: ClassVar[int] = 4

    unbiased: bool = Field(
        default=False,
        description="Give the bias-corrected square in its place: chance is then 0.",
    )

    @property
    def _square(self) -> Hsic:
        return _OfDistances(unbiased=self.unbiased, normalized=True)

    def _finish(self, squares: Array) -> Array:
        return squares if self.unbiased else np.sqrt(squares.clip(0, 1))

    def score(self, x: Array, y: Array) -> float:
        return float(self._finish(np.array(self._square.score(x, y))))

    def score_batch(self, x: Array, y: Array) -> Array:
        return self._finish(self._square.score_batch(x, y))

    def slide(self, x: Array, y: Array, window: int) -> Array:
        return self._finish(self._square.slide(x, y, window))

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        return self._finish(self._square.scan(x, y, window, starts, shifts, moving))

    def contributions(self, x: Array, y: Array) -> Array:
        shares = self._square.contributions(x, y)
        if self.unbiased:
            return shares
        roots = self._finish(shares.sum(axis=0))
        return shares / np.where(roots > 0, roots, np.inf)

    def updater(self, x: Array, y: Array, window: int) -> Updater | None:
        squares = self._square.updater(x, y, window)
        return squares and _Finished(squares, self._finish)
