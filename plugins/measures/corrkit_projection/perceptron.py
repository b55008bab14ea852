"""The map of one side. Every array may have leading batch axes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from corrkit import Array

TINY = 1e-30


def unit(matrix: Array) -> Array:
    """Columns of length one."""
    return np.asarray(matrix / (np.linalg.norm(matrix, axis=-2, keepdims=True) + TINY))


def orthonormal(matrix: Array) -> Array:
    """The nearest matrix with orthonormal columns."""
    if matrix.shape[-1] == 1:
        return unit(matrix)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


@dataclass(frozen=True)
class Perceptron:
    """tanh(x W), or with a hidden layer tanh(tanh(x W + b) V): `layers` is (W,) or (W, b, V)."""

    layers: tuple[Array, ...]

    def __call__(self, inputs: Array) -> Array:
        """From (..., frames, features) to (..., frames, outputs)."""
        if len(self.layers) == 1:
            return np.asarray(np.tanh(inputs @ self.layers[0]))
        return np.asarray(np.tanh(self._hidden(inputs) @ self.layers[2]))

    def _hidden(self, inputs: Array) -> Array:
        return np.asarray(np.tanh(inputs @ self.layers[0] + self.layers[1]))

    def gradient(self, inputs: Array, outputs: Array, slope: Array) -> tuple[Array, ...]:
        """Carry the slope of a function of the outputs back to each layer."""
        slope = slope * (1 - outputs**2)
        if len(self.layers) == 1:
            return (inputs.mT @ slope,)
        hidden = self._hidden(inputs)
        inner = slope @ self.layers[2].mT * (1 - hidden**2)
        return inputs.mT @ inner, inner.sum(axis=-2, keepdims=True), hidden.mT @ slope

    def climbed(self, gradient: tuple[Array, ...], rate: float) -> Perceptron:
        """A step uphill that keeps the weights' lengths, and so their regularisation."""

        def moved(weights: Array, slope: Array) -> Array:
            along = slope - weights * (weights * slope).sum(axis=-2, keepdims=True)
            length = np.linalg.norm(along, axis=-2, keepdims=True)
            return np.asarray(weights + rate * along / np.maximum(1, 3 * length))

        last = orthonormal(moved(self.layers[-1], gradient[-1]))
        if len(self.layers) == 1:
            return Perceptron((last,))
        first = unit(moved(self.layers[0], gradient[0]))
        return Perceptron((first, self.layers[1] + rate * gradient[1], last))
