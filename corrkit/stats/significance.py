"""The significance test: where and at what lag two streams agree, and whether that beats chance."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError
from corrkit.interfaces.component import validated
from corrkit.interfaces.measure import CorrespondenceMeasure, as_measure
from corrkit.stats.confounds import residuals
from corrkit.stats.evidence import Evidence
from corrkit.stats.lags import RIVAL
from corrkit.stats.mending import mended
from corrkit.stats.nearby import SHORTEST, Nearby, Question
from corrkit.stats.scan import Checkpoint
from corrkit.stats.search import Search
from corrkit.stats.series import Series
from corrkit.stats.shortlist import Shortlist
from corrkit.streams.alignment import Pair, widened_streams, window_frames
from corrkit.streams.arrays import clock_of
from corrkit.streams.cells import with_distinct_cells
from corrkit.streams.readers import reader_of
from corrkit.timebase.durations import Length, frames, seconds

_SENSITIVE = {"name": "hsic", "bandwidth": "recording", "scale": 2, "unbiased": True}
_WINDOWS = 50, 128
_NEAR = 64, 256  # lags either way that are always scanned, and that are in a long recording
_AROUND = 24  # lags that are scanned on either side of a shortlisted one
_CANDIDATES = 4
_HOPELESS = 0.3  # of the best candidate's quick score
_SAME_LAG = 2  # frames


def significance(
    x: Any,
    y: Any,
    measure: CorrespondenceMeasure | str | None = None,
    window: Length | None = None,
    *,
    rate: float | None = None,
    given: Any = None,
    **search: Any,
) -> Evidence:
    """Search cells and lags for a correspondence, and test it against time-shifted surrogates.

    Parameters
    ----------
    x, y, measure, window, rate
        As for `correspond`. The windows tile the recording, and stretch or shrink to fit it.
        The default measure is unbiased HSIC with twice each recording's own bandwidth. The
        default window is an eighth of the recording, but from 50 to 128 frames.
    given : stream or array, or a list of them, optional
        Signals whose part in both sides is taken out first; see `residuals`.
    **search
        The fields of `Search`: ``max_lag``, ``level``, ``surrogates``, ``seed`` and others.

    Returns
    -------
    Evidence
        With ``found``, ``p_value`` and ``lag``, and the scores by cell, lag and time.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=600)
    >>> evidence = significance(x, np.roll(x, 3) ** 2, max_lag=10)
    >>> evidence.found, evidence.lag_frames
    (True, 3)
    """
    chosen, settings = (
        as_measure(_SENSITIVE if measure is None else measure),
        validated(Search, search),
    )
    if given is not None:
        x, y = (residuals(side, given, rate=rate) for side in (x, y))
    pair = Pair.of(x, y, rate)
    window = int(np.clip(len(pair) // 8, *_WINDOWS)) if window is None else window
    wholes = widened_streams(x, y, pair, frames(settings.max_lag, pair.step))
    return search_pair(pair, chosen, window, settings, wholes=wholes)


def search_pair(
    pair: Pair,
    chosen: CorrespondenceMeasure,
    window: Length,
    settings: Search,
    checkpoint: Checkpoint | None = None,
    wholes: tuple[xr.DataArray, xr.DataArray] | None = None,
) -> Evidence:
    """Run `significance` on an aligned pair.

    `checkpoint` keeps finished blocks. `wholes` are the same streams on the same ticks, but also
    where only one of them was recorded.
    """
    if taken := {"lag", "window", "surrogate"} & set(pair.cells.dims):
        raise InputError(f"the result needs the name {taken.pop()!r}; rename that cell dim")
    size = window_frames(window, pair.step, chosen)
    pair.require(max(chosen.shortest_window, 4))
    given = _sides(pair, wholes)
    (x, y), stride, moments = mended(*given)
    asked = seconds(settings.max_lag, pair.step or 1.0) / (pair.step or 1.0) / stride
    reach = round(frames(settings.max_lag, pair.step) / stride)
    question = Question(pair, chosen, size, settings, checkpoint, stride, asked, reach)
    try:
        evidence = _searched(question, x, y)
    except InputError:
        if not moments.size:
            raise
        evidence = _searched(replace(question, stride=1.0), *given)
        why = "nothing is left to test once the artefacts that both sides share are taken out"
        unknown = evidence.cell_p_values * np.nan
        evidence = replace(evidence, p_value=None, untestable=why, cell_p_values=unknown)
    return replace(evidence, moments=(*evidence.moments, *_labels(pair, moments)))


def _labels(pair: Pair, times: Any) -> list[Any]:
    return list(pair.labels(np.asarray(times, float)))


def _sides(pair: Pair, wholes: tuple[xr.DataArray, xr.DataArray] | None) -> tuple[Series, Series]:
    if wholes is None:
        return Series.of(pair.x, 0, pair.times), Series.of(pair.y, 0, pair.times)
    readers = [reader_of(stream, clock_of(stream)) for stream in with_distinct_cells(*wholes)]
    x, y = (
        Series.of(r, round((r.clock.start - pair.clock.start) / pair.clock.step)) for r in readers
    )
    return x, y


def _searched(question: Question, x: Series, y: Series) -> Evidence:
    """Scan all lags if they are few, and otherwise those around each of a shortlist."""
    measure, (here, _) = question.measure, x.overlap(y)
    overlap = here.stop - here.start
    least = min(SHORTEST, min(len(x), len(y)) // 2)
    low = max(-question.reach, min(0, y.first - x.first - len(x) + least))
    high = min(question.reach, max(0, y.first - x.first + len(y) - least))
    if measure.directed:
        low, high = 0, 0 if measure.signed else max(0, high - measure.lookback)
        high += high % 2
        question = replace(question, limit=high + measure.lookback)
    reach = max(-low, high)
    searched = (
        max(low - 0.5, -question.limit) * question.step,
        min(high + 0.5, question.limit) * question.step,
    )
    if measure.directed:
        searched = measure.lookback * question.step, question.limit * question.step
    if reach <= np.clip(overlap // 4, *_NEAR):
        middle = reach // 2 * measure.directed
        near = Nearby.of(replace(question, reach=reach - middle), x, y, middle)
        return replace(_robust(near), searched=searched)
    shortlist = Shortlist.of(x, y, np.arange(low, high + 1))
    hopeless = 0 if question.search.distinct else _HOPELESS  # a skipped pair may top the list
    lags = shortlist.candidates(_CANDIDATES, _AROUND, hopeless)
    if (exact := question.exact_scores(x, y, shortlist.lags)) is not None:
        # It is far the keener, but for a lag at which the sides overlap only a little.
        shortlist, quick = Shortlist(shortlist.lags, exact - np.median(exact)), lags[0]
        lags = shortlist.candidates(_CANDIDATES - 1, _AROUND, _HOPELESS)
        lags += [quick] * all(abs(lag - quick) > _AROUND / 2 for lag in lags)
    question = replace(question, reach=_AROUND, ranges=(high - low + 1) / (2 * _AROUND + 1))
    return replace(
        _confirmed(question, x, y, lags, (low, high)),
        searched=searched,
        shortlist=xr.DataArray(shortlist.scores, {"lag": shortlist.lags * question.step}),
    )


def _confirmed(
    question: Question, x: Series, y: Series, lags: list[int], limits: tuple[int, int]
) -> Evidence:
    """The evidence around the best of some lags, with the next best as its rival."""
    tried, failures = [], []
    for lag in lags:
        middle = int(np.clip(lag, limits[0] + _AROUND, limits[1] - _AROUND))
        try:
            near = Nearby.of(question, x, y, middle)
        except InputError as error:  # gaps may leave no window at this lag
            failures.append(error)
        else:
            tried.append((near.height, _robust(near)))
    if not tried:
        raise failures[0]
    (height, best), *others = sorted(
        tried, key=lambda each: (not each[1].found, not each[1].p_value, -each[0])
    )
    for other_height, other in others:
        apart = abs(other.lag_frames - best.lag_frames) > _AROUND / 2
        if apart and other.found and other_height >= RIVAL * height:
            return replace(best, rival=other.lag)
    return best


def _robust(near: Nearby) -> Evidence:
    """The evidence of a range, which must stand without its strongest moment."""
    evidence = near.evidence()
    with contextlib.suppress(InputError):
        if again := near.without_its_moment(evidence.found):
            rest, moments = again[0].evidence(), tuple(_labels(near.question.pair, [again[1]]))
            if not rest.found:
                verdict = {
                    k: getattr(rest, k)
                    for k in ("p_value", "untestable", "cell_p_values", "lag_error", "signs")
                }
                return replace(evidence, **verdict, moments=moments)
            if not evidence.found or abs(rest.lag_frames - evidence.lag_frames) > _SAME_LAG:
                return replace(rest, moments=moments)
            return replace(evidence, p_value=max(evidence.p_value or 1, rest.p_value or 1))
    return evidence
