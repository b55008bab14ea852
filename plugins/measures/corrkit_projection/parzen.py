"""Parzen estimates of the mutual information between two sets of outputs, in nats.

Outputs are (..., frames, outputs), and every leading axis is a batch.
"""

from __future__ import annotations

import numpy as np

from corrkit import Array

_GROUP = 128  # frames that meet one another in an estimate, so that the cost stays linear
_SHIFTS = 8
_SPREAD = 0.6  # about the standard deviation of tanh of a standard normal


def _grouped(outputs: Array) -> Array:
    """Deal the frames out as (..., groups, frames, outputs); a remainder is left over."""
    *batch, count, width = outputs.shape
    groups = -(-count // _GROUP)
    dealt = outputs[..., : count - count % groups, :].reshape(*batch, -1, groups, width)
    return dealt.swapaxes(-2, -3)


def _width(grouped: Array, bandwidth: float) -> float:
    """Scott's rule for the joint density."""
    count, outputs = grouped.shape[-2:]
    return float(bandwidth * _SPREAD * count ** (-1 / (2 * outputs + 4)))


def _kernel(grouped: Array, width: float) -> Array:
    columns = np.moveaxis(grouped, -1, 0) / (width * 2**0.5)
    squares = sum(np.square(c[..., :, None] - c[..., None, :]) for c in columns)
    return np.asarray(np.exp(-squares))


def _estimate(joint: Array, first: Array, second: Array) -> Array:
    """From the kernels' row sums (..., groups, frames)."""
    return np.asarray(np.log(joint * joint.shape[-1] / (first * second)).mean(axis=(-1, -2)))


def information_and_slopes(u: Array, v: Array, bandwidth: float) -> tuple[Array, list[Array]]:
    """The estimate (...), and its gradients with respect to u and to v."""
    sides = _grouped(u), _grouped(v)
    width = _width(sides[0], bandwidth)
    kernels = [_kernel(side, width) for side in sides]
    joint = kernels[0] * kernels[1]
    totals, margins = joint.sum(axis=-1), [kernel.sum(axis=-1) for kernel in kernels]
    joint /= totals[..., None]
    used, slopes = totals.shape[-1] * totals.shape[-2], []
    for side, kernel, margin in zip(sides, kernels, margins, strict=True):
        pull = joint - kernel / margin[..., None]  # each row sums to zero
        moved = pull @ side + pull.mT @ side - pull.sum(axis=-2)[..., None] * side
        slope = np.zeros_like(u)
        slope[..., :used, :] = moved.swapaxes(-2, -3).reshape(*u.shape[:-2], used, -1)
        slopes.append(slope / (used * width**2))
    return _estimate(totals, *margins), slopes


def information_above_chance(u: Array, v: Array, bandwidth: float) -> tuple[Array, Array]:
    """The estimate less its mean with v shifted far in time, and its deviation over those shifts.

    A Parzen estimate is positive even for unrelated signals, the more so if they change slowly.
    """
    a, b = _grouped(u), _grouped(v)
    width, count = _width(a, bandwidth), a.shape[-2]
    first, second = _kernel(a, width), _kernel(b, width)
    margin, estimates = first.sum(axis=-1), []
    for shift in (0, *np.unique(np.linspace(0.2 * count, 0.8 * count, _SHIFTS).round())):
        moved = np.roll(second, int(shift), axis=(-1, -2))
        estimates.append(_estimate((first * moved).sum(axis=-1), margin, moved.sum(axis=-1)))
    return estimates[0] - np.mean(estimates[1:], axis=0), np.std(estimates[1:], axis=0)
