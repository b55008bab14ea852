"""Learn the two maps that maximise their outputs' mutual information (Fisher et al., Eq. 1).

Inputs are (..., frames, features), and every leading axis is a batch of separate problems.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from corrkit import Array
from corrkit_projection.parzen import information_above_chance, information_and_slopes
from corrkit_projection.perceptron import TINY, Perceptron, orthonormal, unit

_RATE = 0.5
_START_FRAMES = 1500  # the quadratic starts hold the square of this


class Settings(Protocol):
    """The parameters of `MiProjection` that learning reads."""

    @property
    def outputs(self) -> int: ...
    @property
    def hidden(self) -> int: ...
    @property
    def bandwidth(self) -> float: ...
    @property
    def steps(self) -> int: ...
    @property
    def restarts(self) -> int: ...
    @property
    def folds(self) -> int: ...
    @property
    def seed(self) -> int: ...


@dataclass(frozen=True)
class Reduced:
    """One side in its leading principal components, where all the learning happens."""

    mean: Array
    centred: Array
    coordinates: Array
    """(..., frames, components), scaled so that the first has unit variance."""
    axes: Array
    """The components as sums of features or, if those are more than the frames, of frames."""
    ridge: Array
    """(..., 1, 1): the variance added to every component."""

    @classmethod
    def of(cls, values: Array, components: int, ridge: float) -> Reduced:
        """Reduce by the smaller of the two Gram matrices."""
        count, features = values.shape[-2:]
        centred = values - values[..., :1, :]  # a constant then becomes exactly zero
        shift = centred.mean(axis=-2, keepdims=True)
        centred -= shift
        wide = features > count
        gram = centred @ centred.mT if wide else centred.mT @ centred
        powers, vectors = np.linalg.eigh(gram.astype(float))
        powers = powers[..., None, ::-1].clip(0)
        top, kept = powers[..., :1] + TINY, powers[..., :components]
        vectors = vectors[..., ::-1][..., :components] * (kept > 1e-7 * top) * np.sqrt(count / top)
        coordinates = vectors * np.sqrt(kept) if wide else centred @ vectors
        axes = vectors / np.sqrt(kept + TINY) if wide else vectors
        added = ridge * powers.sum(axis=-1, keepdims=True) / top / count + 1e-9
        return cls(values[..., :1, :] + shift, centred, coordinates, axes, added)

    def on_features(self, weights: Array) -> Array:
        """Weights on the components as weights on the features."""
        count, features = self.centred.shape[-2:]
        mixed = (self.axes @ weights).astype(self.centred.dtype)
        return np.asarray(self.centred.mT @ mixed if features > count else mixed)


def objective(
    maps: list[Perceptron], inputs: list[Array], bandwidth: float
) -> tuple[Array, list[tuple[Array, ...]]]:
    """The information between the two maps' outputs, and its gradient for each layer of each."""
    u, v = (each(values) for each, values in zip(maps, inputs, strict=True))
    information, slopes = information_and_slopes(u, v, bandwidth)
    sides = zip(maps, inputs, (u, v), slopes, strict=True)
    return information, [each.gradient(*rest) for each, *rest in sides]


def _leading(symmetric: Array, count: int) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    order = np.argsort(-np.abs(values), axis=-1)[..., None, :count]
    return np.take_along_axis(vectors, order, axis=-1)


def _quadratic_start(squared: Array, plain: Array, count: int) -> tuple[Array, Array]:
    """Directions in which one side's square goes with the other side, unseen by CCA."""
    stride = -(-squared.shape[-2] // _START_FRAMES)
    a, b = squared[..., ::stride, :], plain[..., ::stride, :]
    b = b - b.mean(axis=-2, keepdims=True)
    likeness = np.square(a @ a.mT) * (1 - np.eye(a.shape[-2]))
    direction = _leading(b.mT @ likeness @ b, count)
    return _leading(a.mT @ (a * (b @ direction[..., :1])), count), direction


def _starts(x: Array, y: Array, settings: Settings) -> list[Perceptron]:
    """Each side's first guesses, along a new first axis: CCA, either side squared, and random."""
    count, rng = settings.outputs, np.random.default_rng(settings.seed)

    def noise(side: Array, columns: int) -> Array:
        return unit(side.mT @ rng.normal(size=(side.shape[-2], columns)))

    cross = x.mT @ y
    linear = _leading(cross @ cross.mT, count)
    guesses = [
        (linear, cross.mT @ linear),
        _quadratic_start(x, y, count),
        _quadratic_start(y, x, count)[::-1],
        *((noise(x, count), noise(y, count)) for _ in range(settings.restarts)),
    ]
    maps = []
    for side, some in zip((x, y), zip(*guesses, strict=True), strict=True):
        weights, units = orthonormal(np.stack(some)), settings.hidden
        if not units:
            maps.append(Perceptron((weights,)))
            continue
        feeds = np.eye(count)[np.arange(units) % count]
        first = unit(weights @ feeds.T + 0.3 * noise(side, units))
        rest = rng.normal(scale=0.5, size=(1, units)), unit(feeds)
        maps.append(
            Perceptron((first, *(np.broadcast_to(a, first.shape[:-2] + a.shape) for a in rest)))
        )
    return maps


def _ascend(
    maps: list[Perceptron], inputs: list[Array], bandwidth: float, rates: Array
) -> list[Perceptron]:
    for rate in rates:
        gradients = objective(maps, inputs, bandwidth)[1]
        maps = [each.climbed(slope, rate) for each, slope in zip(maps, gradients, strict=True)]
    return maps


def learn(sides: list[Array], ridges: list[Array], settings: Settings) -> list[Perceptron]:
    """The maps of two sides' coordinates: every start climbs a little, and the best goes on."""
    whiteners, inputs = [], []
    for side, ridge in zip(sides, ridges, strict=True):
        covariance = side.mT @ side / side.shape[-2] + ridge * np.eye(side.shape[-1])
        whiteners.append(np.linalg.inv(np.linalg.cholesky(covariance / (1 + ridge))).mT)
        inputs.append(side @ whiteners[-1])
    rates = _RATE * np.linspace(1, 0.2, settings.steps)
    early, late = np.split(rates, [settings.steps // 4])
    maps = _ascend(_starts(inputs[0], inputs[1], settings), inputs, settings.bandwidth, early)
    best = objective(maps, inputs, settings.bandwidth)[0].round(6).argmax(axis=0)
    chosen = best[None, ..., None, None]
    maps = [Perceptron(tuple(np.take_along_axis(a, chosen, 0)[0] for a in m.layers)) for m in maps]
    maps = _ascend(maps, inputs, settings.bandwidth, late)
    return [
        Perceptron((whitener @ each.layers[0], *each.layers[1:]))
        for whitener, each in zip(whiteners, maps, strict=True)
    ]


def held_out_information(sides: list[Reduced], settings: Settings) -> tuple[Array, Array]:
    """The information in each stretch under maps learnt on the rest, and its spread by chance."""
    count = sides[0].coordinates.shape[-2]
    size = count // settings.folds
    rows = (np.arange(count) + size * np.arange(settings.folds)[:, None]) % count
    maps = learn(
        [side.coordinates[..., rows[:, size:], :] for side in sides],
        [side.ridge[..., None] for side in sides],
        settings,
    )
    u, v = (m(s.coordinates[..., rows[:, :size], :]) for m, s in zip(maps, sides, strict=True))
    information, spread = information_above_chance(u, v, settings.bandwidth)
    return information.mean(axis=-1), np.linalg.norm(spread, axis=-1) / settings.folds
