"""The measure of Fisher et al.: the information between learnt projections of the two sides."""

from __future__ import annotations

import json
import os
import zipfile
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

import corrkit
from corrkit import Array, CorrespondenceMeasure, InputError, State, UsageError
from corrkit_projection.learning import Reduced, held_out_information, learn
from corrkit_projection.parzen import information_above_chance
from corrkit_projection.perceptron import Perceptron

_LAYERS = "weights", "bias", "output"
_FOLD_FRAMES = 4
_CLEAR = 5.0  # deviations of chance, whose upper tail is long


class MiProjection(CorrespondenceMeasure):
    """The mutual information, in nats, between learnt projections of the two sides.

    Each window learns its own maps and is scored on frames held out of that fit, since maps
    learnt on a whole recording would find information in any window of it. A measure from `fit`
    or `load` applies the maps it has.
    """

    name = "mi_projection"
    shortest_window: ClassVar[int] = 3 * _FOLD_FRAMES

    outputs: int = Field(default=1, ge=1, le=8, description="Of each side's map.")
    hidden: int = Field(default=0, ge=0, le=256, description="Units in a hidden layer, if any.")
    ridge: PositiveFloat | tuple[PositiveFloat, PositiveFloat] = Field(
        default=4.0,
        description="Variance added in every direction, in units of a side's total variance over "
        "the number of frames; or one for each side.",
    )
    components: int = Field(default=256, ge=1, description="Principal components kept of a side.")
    bandwidth: PositiveFloat = Field(default=1.0, description="Times Scott's Parzen width.")
    steps: int = Field(default=20, ge=0, le=10_000, description="Of gradient ascent.")
    restarts: int = Field(default=1, ge=0, le=100, description="Random starts, beside three fixed.")
    folds: int = Field(default=3, ge=2, le=20, description="Stretches that are held out in turn.")
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _enough_units(self) -> Self:
        if 0 < self.hidden < self.outputs:
            raise ValueError(f"{self.outputs} outputs need at least as many hidden units")
        return self

    @property
    def needs_calibration(self) -> bool:
        return False

    def score(self, x: Array, y: Array) -> float:
        return float(self.score_batch(x[None, :, None], y[None, :, None])[0, 0])

    def score_batch(self, x: Array, y: Array) -> Array:
        a, b = (side.swapaxes(1, 2).astype(float) for side in (x, y))
        if self.state:
            outputs = np.broadcast_arrays(self._outputs("x", a), self._outputs("y", b))
            scores = information_above_chance(outputs[0], outputs[1], self.bandwidth)[0]
        else:
            cells = max(a.shape[1], b.shape[1])
            a, b = (np.broadcast_to(v, (len(v), cells, *v.shape[2:])) for v in (a, b))
            each = 4 * len(a) * self.folds * (3 + self.restarts) * a.shape[2] ** 2
            parts = [
                held_out_information(self._reduced(a[:, some], b[:, some]), self)[0]
                for some in corrkit.batches(cells, each)
            ]
            scores = np.concatenate(parts, axis=1)
        return scores.astype(x.dtype)

    def calibrate(self, x: Array, y: Array) -> State:
        """Learn each cell's maps from its frames with no missing value.

        The state holds ``x_mean`` and ``x_weights`` (cells, feature, units), the same for y, the
        held-out ``information``, and ``chance``, its standard deviation for unrelated signals.
        A cell with too few frames gets zero weights and NaN for those two.
        """
        cells = range(max(x.shape[1], y.shape[1]))
        states = [self._learn_cell(x[:, c % x.shape[1]], y[:, c % y.shape[1]]) for c in cells]
        return {key: np.stack([state[key] for state in states]) for key in states[0]}

    def fit(self, x: Any, y: Any) -> Self:
        """This measure with maps learnt from two streams or arrays, in memory."""
        a, b = (_flat(side) for side in corrkit.align(x, y))
        if a.shape[1] != b.shape[1] and min(a.shape[1], b.shape[1]) > 1:
            raise InputError(f"cannot pair {a.shape[1]} cells with {b.shape[1]}")
        self._require(len(a))
        return self.with_state(self.calibrate(a, b))

    def project(self, x: Any, y: Any) -> tuple[Array, Array]:
        """The fitted maps' outputs for two streams or arrays, each (time, cells, outputs)."""
        sides = zip("xy", corrkit.align(x, y), strict=True)
        u, v = (self._outputs(n, _flat(side).swapaxes(0, 1)).swapaxes(0, 1) for n, side in sides)
        return u, v

    def beats_chance(self) -> Array:
        """For each cell, whether the fitted maps' held-out information is clearly above chance."""
        state = self._fitted()
        return np.asarray(state["information"] > np.maximum(_CLEAR * state["chance"], 1e-6))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the parameters and the fitted maps as a new NumPy ``.npz`` file."""
        arrays: dict[str, Any] = {"parameters": self.model_dump_json(), **self._fitted()}
        with open(path, "xb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The fitted measure that `save` wrote."""
        try:
            with np.load(path, allow_pickle=False) as stored:
                state = dict(stored)
            return cls(**json.loads(str(state.pop("parameters")))).with_state(state)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{path} is not a saved projection") from None

    def _fitted(self) -> State:
        if not self.state:
            raise UsageError("the projection has not been fitted; call fit(x, y) first")
        return self.state

    def _outputs(self, side: str, values: Array) -> Array:
        state = self._fitted()
        mean = state[f"{side}_mean"]
        if mean.shape[-1] != values.shape[-1]:
            raise InputError(
                f"{side} has {values.shape[-1]} features, "
                f"and the projection was fitted to {mean.shape[-1]}"
            )
        layers = tuple(state[key] for name in _LAYERS if (key := f"{side}_{name}") in state)
        return Perceptron(layers)(values - mean[:, None])

    def _require(self, frames: int) -> None:
        if frames < (least := _FOLD_FRAMES * self.folds):
            raise InputError(f"{self.folds} folds need {least} frames, and there are {frames}")

    def _reduced(self, x: Array, y: Array) -> list[Reduced]:
        self._require(x.shape[-2])
        if self.outputs > (rank := min(*x.shape[-2:], y.shape[-1], self.components)):
            raise UsageError(f"{self.outputs} outputs cannot be made from {rank} dimensions")
        sides = zip((x, y), np.broadcast_to(self.ridge, 2), strict=True)
        return [Reduced.of(side, self.components, ridge) for side, ridge in sides]

    def _learn_cell(self, x: Array, y: Array) -> State:
        known = np.isfinite(x.sum(axis=1) + y.sum(axis=1))
        least = _FOLD_FRAMES * self.folds
        if known.sum() < least:
            blank = self._learn_cell(*(np.zeros((least, v.shape[1]), v.dtype) for v in (x, y)))
            return blank | {"information": np.array(np.nan), "chance": np.array(np.nan)}
        sides = self._reduced(x, y) if known.all() else self._reduced(x[known], y[known])
        state = dict(zip(("information", "chance"), held_out_information(sides, self), strict=True))
        maps = learn([side.coordinates for side in sides], [side.ridge for side in sides], self)
        for name, side, fitted in zip("xy", sides, maps, strict=True):
            layers = side.on_features(fitted.layers[0]), *fitted.layers[1:]
            state[f"{name}_mean"] = side.mean[0]
            state |= {f"{name}_{key}": v for key, v in zip(_LAYERS, layers, strict=False)}
        return state


def _flat(stream: Any) -> Array:
    values = np.asarray(stream, np.result_type(stream.dtype, np.float32))
    return values.reshape(len(values), -1, values.shape[-1])
