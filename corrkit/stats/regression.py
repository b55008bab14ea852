"""Sparse regression on curved functions of some signals, each at whatever lag fits.

The errors are taken to be autoregressive. Without that, smooth signals would fit by chance.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from corrkit.interfaces.component import Array

Curve = tuple[int, int, int]
"""A function of a signal: its column, its shape, and the rows that it is then averaged over."""
Term = tuple[tuple[Curve, int], ...]
"""A curve at a lag, or the product of two."""

_KNOTS = 0.5, 0.08, 0.27, 0.73, 0.92  # quantiles: shapes 2 and up are the distance from each
_SHAPES, _SMOOTHED_SHAPES = 2 + len(_KNOTS), 3
_WIDER = 4  # from one average to the next
_ORDER = 8  # of the errors
_PASSES, _SHORTLIST, _LEADING = 8, 24, 8
_NEARBY = 6.0  # the squared t that a term needs, if it is akin to one already chosen
_ROWS_PER_TERM, _MOST_TERMS = 12, 64
_BRIDGED = 5  # rows: gaps of a given signal up to this are interpolated
_WILD = 6.0  # standard deviations: larger errors are left out of the final fit


def without_glitches(values: Array) -> Array:
    """Columns with NaN in place of what lies far outside the range of nearly all their values."""
    values = np.where(np.isfinite(values), values, np.nan)
    some = values[:: 1 + len(values) // 20_000]
    places = np.multiply.outer([0.005, 0.995], (np.isfinite(some).sum(axis=0) - 1).clip(0))
    inwards = np.stack([np.ceil(places[0]), np.floor(places[1])]).astype(int)
    low, high = np.take_along_axis(np.sort(some, axis=0), inwards, axis=0)
    margin = np.where(high > low, 5 * (high - low), np.inf)
    return np.where((values < low - margin) | (values > high + margin), np.nan, values)


def standardized(values: Array) -> tuple[Array, Array, Array]:
    """Columns with unit variance and 0 for what is missing; also their means and deviations."""
    known = np.isfinite(values)
    count = known.sum(axis=0).clip(1)
    mean = values.sum(axis=0, where=known) / count
    centred = np.where(known, values - mean, 0)
    spread = np.sqrt((centred**2).sum(axis=0) / count)
    spread = np.where(spread > 1e-13 * np.abs(mean), spread, np.inf)
    return centred / spread, mean, spread


def components(values: Array, count: int) -> tuple[Array, Array]:
    """The columns' means, and the axes (columns, count) of their standardised main components."""
    scaled, mean, spread = standardized(values)
    axes = np.random.default_rng(0).normal(size=(values.shape[1], 2 * count))
    for _ in range(4):
        axes = np.linalg.qr(scaled.T @ (scaled @ axes))[0]
    turn = np.linalg.svd(scaled @ axes, full_matrices=False)[2][:count]
    return mean, axes @ turn.T / spread[:, None]


def _design(curve: Callable[[Curve], Array], terms: Iterable[Term], rows: Array) -> Array:
    """(rows, terms); NaN where a lag leads outside the recording."""
    columns = []
    for term in terms:
        column = np.ones(len(rows))
        for name, lag in term:
            values, places = curve(name), rows - lag
            column *= values.take(places, mode="clip")
            column[(places < 0) | (places >= len(values))] = np.nan
        columns.append(column)
    return np.reshape(columns, (-1, len(rows))).T


@dataclass(frozen=True)
class Model:
    """Terms and their weights in some columns. The first term is the constant."""

    terms: list[Term]
    weights: Array
    mean: Array

    def predict(self, curve: Callable[[Curve], Array], rows: Array) -> Array:
        """(rows, columns)."""
        return np.asarray(_design(curve, self.terms, rows) @ self.weights)


@dataclass(frozen=True)
class _Whitening:
    """The filter that makes some errors white, and the rows that have the past that it needs."""

    taps: Array
    whole: Array

    @classmethod
    def of(cls, errors: Array, rows: Array) -> _Whitening:
        order = min(_ORDER, len(rows) // 16)
        known = np.cumsum(np.r_[0, np.isfinite(errors)])
        at = np.arange(order, len(rows))
        whole = at[
            (rows[at] - rows[at - order] == order) & (known[at + 1] - known[at - order] > order)
        ]
        if len(whole) < known[-1] / 2 and order > 1:  # scattered gaps leave too few
            order, at = 1, np.arange(1, len(rows))
            whole = at[(np.diff(rows) == 1) & (known[at + 1] - known[at - 1] > 1)]
        past = errors[whole[:, None] - np.arange(1, order + 1)]
        return cls(np.r_[1, -np.linalg.lstsq(past, errors[whole], 1e-6)[0]], whole)

    def __call__(self, values: Array) -> Array:
        filled = np.nan_to_num(values)
        return np.asarray(sum(tap * filled[self.whole - k] for k, tap in enumerate(self.taps)))


class Predictors:
    """Signals (time, columns) from which others are predicted."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.curve = functools.lru_cache(max(8, (1 << 25) // len(columns)))(self._curve)
        widths = [_WIDER**k for k in range(1, 12) if 32 * _WIDER**k <= len(columns)]
        self.curves = [
            (column, shape, width)
            for column in range(columns.shape[1])
            for width in (1, *widths)
            for shape in range(_SHAPES if width == 1 else _SMOOTHED_SHAPES)
        ]

    @classmethod
    def of(cls, values: Array) -> Predictors:
        """Standardise the columns that vary, and bridge their short gaps."""
        scaled, _, spread = standardized(values)
        for column, known in zip(scaled.T, np.isfinite(values).T, strict=True):
            here, missing = np.flatnonzero(known), np.flatnonzero(~known)
            gaps = np.diff(here, prepend=-np.inf, append=np.inf)[np.searchsorted(here, missing)]
            bridged = np.interp(missing, here, column[here])
            column[missing] = np.where(gaps <= _BRIDGED + 1, bridged, np.nan)
        return cls(scaled[:, np.isfinite(spread)])

    def _curve(self, name: Curve) -> Array:
        from scipy.ndimage import uniform_filter1d

        values, (_, shape, width) = self.columns[:, name[0]], name
        known = np.isfinite(values)
        if shape > 1:
            values = np.abs(values - np.quantile(values[known], _KNOTS[shape - 2]))
        values = standardized(values**2 if shape == 1 else values)[0]
        for _ in range(2 * (width > 1)):
            values = uniform_filter1d(values, width + 1)
        return np.where(known, values, np.nan)

    def fit(self, rows: Array, values: Array) -> Model:
        """Model values (rows, columns). Several columns share the terms of their components."""
        scaled, mean, spread = standardized(values)
        known, targets = np.isfinite(values).any(axis=1), scaled
        if values.shape[1] > 1:
            targets = (scaled * np.where(spread < np.inf, spread, 0)) @ components(values, 8)[1]
        chosen = [self._chosen(rows, np.where(known, each, np.nan)) for each in targets.T]
        terms = [(), *dict.fromkeys(term for own, _ in chosen for term in own)]
        if len(terms) == 1:
            return Model(terms, mean[None], mean)
        design, white = _design(self.curve, terms[1:], rows), chosen[0][1]
        whole = np.asarray(known & np.isfinite(design).all(axis=1))
        used = np.asarray(whole[white.whole[:, None] - np.arange(len(white.taps))].all(axis=1))
        a, b = white(np.column_stack([np.ones(len(rows)), design]))[used], white(scaled)[used]
        weights = np.linalg.lstsq(a, b, 1e-7)[0]
        errors = np.abs(b - a @ weights).mean(axis=1)
        tame = errors <= _WILD * np.sqrt(np.mean(errors**2)) if used.any() else used[used]
        weights = np.linalg.lstsq(a[tame], b[tame], 1e-7)[0][1:]
        weights = weights * np.where(spread < np.inf, spread, 0)
        constant = standardized(values - design @ weights)[1]
        return Model(terms, np.vstack([constant, weights]), mean)

    def _chosen(self, rows: Array, target: Array) -> tuple[list[Term], _Whitening]:
        """Add terms while they beat chance, and fit the errors' filter anew after each pass."""
        terms: list[Term] = []
        white = _Whitening.of(target, rows)
        most = min(_MOST_TERMS, len(white.whole) // _ROWS_PER_TERM)
        if not (most and self.curves and np.nan_to_num(target).any()):
            return terms, white
        # About the largest squared t that so many curves and lags give by chance.
        anywhere = 2 * np.log(len(self.curves) * len(self.columns)) + 2
        for _ in range(_PASSES):
            design = np.column_stack([np.ones(len(rows)), _design(self.curve, terms, rows)])
            weights = np.linalg.lstsq(white(design), white(target), 1e-7)[0]
            errors = target - design @ weights
            errors -= standardized(errors)[1]
            white = _Whitening.of(errors, rows)
            basis = np.linalg.qr(white(design))[0]
            left = white(target) - basis @ (basis.T @ white(target))
            needs = dict.fromkeys(self._shortlist(rows, left, white), anywhere)
            needs |= dict.fromkeys(_akin(terms), _NEARBY)
            if not (names := [term for term in needs if term not in terms]):
                break
            candidates = white(_design(self.curve, names, rows))
            hurdles = np.array([needs[name] for name in names])
            added = _forward(candidates, basis, left, hurdles, most - len(terms))
            if not added:
                break
            terms += [names[index] for index in added]
        return terms, white

    def _shortlist(self, rows: Array, errors: Array, white: _Whitening) -> list[Term]:
        """The curves that go best with whitened errors, each at its best lag."""
        from scipy import fft

        count = len(self.columns)
        reach, spread = count // 4, np.zeros(count)
        size, lags = fft.next_fast_len(count + reach, real=True), np.arange(-reach, reach + 1)
        spread[rows[white.whole]] = errors
        spectrum, best = fft.rfft(spread, size), []
        for name in self.curves:
            values = np.convolve(np.nan_to_num(self.curve(name)), white.taps)[:count]
            fits = np.abs(fft.irfft(spectrum * fft.rfft(values, size).conj(), size)[lags])
            best.append((fits.max() / (values.std() or np.inf), name, int(lags[fits.argmax()])))
        return [((name, lag),) for _, name, lag in sorted(best, reverse=True)[:_SHORTLIST]]


def _akin(terms: list[Term]) -> list[Term]:
    """The same curves at the next lags, other shapes at the same lags, and products."""
    singles = [term[0] for term in terms if len(term) == 1]
    akin: list[Term] = [((name, lag + by * name[2]),) for name, lag in singles for by in (-1, 1)]
    places = [*dict.fromkeys((name[0], name[2], lag) for name, lag in singles)][:_LEADING]
    for column, width, lag in places:
        shapes = range(_SHAPES if width == 1 else _SMOOTHED_SHAPES)
        akin += [(((column, shape, width), lag),) for shape in shapes]
    plain = [((column, 0, width), lag) for column, width, lag in places]
    return [*akin, *itertools.combinations(plain, 2)]


def _forward(
    candidates: Array, basis: Array, errors: Array, hurdles: Array, most: int
) -> list[int]:
    """Forward selection: the columns that in turn explain most, while they clear their hurdles."""
    sizes = np.einsum("tc,tc->c", candidates, candidates)
    candidates, added = candidates - basis @ (basis.T @ candidates), list[int]()
    first = 0.0
    while len(added) < most and (power := errors @ errors) > 1e-20 * len(errors):
        left = np.einsum("tc,tc->c", candidates, candidates)
        gains = (errors @ candidates) ** 2 / np.where(left > 1e-8 * sizes, left, np.inf)
        gains *= gains * (len(errors) - basis.shape[1] - len(added)) > hurdles * power
        # A far smaller gain waits for the next pass, in which a term akin to these may take it.
        if gains[best := int(gains.argmax())] <= 0.02 * first:
            break
        first, unit = max(first, gains[best]), candidates[:, best] / np.sqrt(left[best])
        errors = errors - unit * (unit @ errors)
        candidates -= np.outer(unit, unit @ candidates)
        added.append(best)
    return added
