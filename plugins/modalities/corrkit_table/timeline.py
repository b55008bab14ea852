"""From the times that rows bear to the times at which they were taken."""

from __future__ import annotations

import bisect
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from corrkit import GAP, Array, InputError

_SHUFFLE = 10  # usual steps by which a row may come late
_STRAYS = 5  # wild times in a row that can be told from a new stretch
_MOST_EMPTY, _EMPTY_PER_ROW = 1e6, 100  # steps that gaps may span
_REGULAR = 0.05  # of a step
_PIECE = 50_000  # rows over which one rate is assumed
_BURSTS = 16  # among which one is taken to have arrived without delay
_HASTE = 1.5e-3  # seconds: rows closer than this may be of one burst
_CALENDAR = 80_000  # seconds: steps of days and months are as the calendar has them


@dataclass(frozen=True, eq=False)
class Timeline:
    """Increasing times in seconds: `stamps`, or else even steps from `start`."""

    count: int
    rate: float
    start: float = 0.0
    stamps: Array | None = None
    rows: Array | None = None
    """The row that each time belongs to, unless that is its own."""
    zoned: bool | None = None
    """Whether the times are dates with a zone; None if they are no dates."""
    source: str = ""
    notes: tuple[str, ...] = ()
    dropped: str | None = None
    """Says which rows were left out for their wild times."""

    def times(self, first: int, last: int) -> Array:
        """The times of some samples."""
        if self.stamps is None:
            return self.start + np.arange(first, min(last, self.count)) / self.rate
        return self.stamps[first:last]

    def index(self, time: float) -> int:
        """The number of samples before a time."""
        if self.stamps is None:
            return bisect.bisect_left(
                range(self.count), time, key=lambda n: self.start + n / self.rate
            )
        return int(np.searchsorted(self.stamps, time))

    @property
    def stop(self) -> float:
        """The last time."""
        return float(self.times(self.count - 1, self.count)[0])


def usual_rate(times: Array) -> float:
    """Samples a second between the gaps, and low enough that uneven steps are not gaps."""
    steps = np.diff(times)
    step = steps.mean()
    if steps.max() > 1.2 * steps.min():
        long = np.quantile(some := _sample(steps), 0.98, method="lower")
        typical = max(np.median(some), long / 3)
        within = steps[steps < 1.6 * typical]
        even = len(within) > 0.9 * len(steps) and within.min() > 0.4 * typical
        step = within.mean() if even else max(steps[steps < GAP * typical].mean(), long / 3)
    return float(f"{1 / step:.9g}")


def _sample(values: Array) -> Array:
    """Enough for a quantile, and in step with no cycle."""
    if len(values) <= 4 * _PIECE:
        return values
    return np.asarray(values[np.random.default_rng(0).integers(len(values), size=_PIECE)])


def check_span(span: float, rate: float, count: int, cause: str) -> None:
    """Refuse gaps that would cost far more time and memory than the samples do."""
    if not span * rate < count + max(_MOST_EMPTY, _EMPTY_PER_ROW * count):
        raise InputError(f"{cause}; give each stretch a file of its own")


def _length(seconds: float) -> str:
    return f"{seconds / 86_400:.4g} days" if seconds > 2e5 else f"{seconds:g} s"


def timeline_of(
    stamps: Array,
    what: str,
    numbers: Array | None = None,
    readings: Array | None = None,
    *,
    truncated: bool = False,
    zoned: bool | None = None,
) -> Timeline:
    """Put rows in order, leave out those with no time or a wild one, and mend the rest.

    Parameters
    ----------
    stamps : ndarray
        Each row's seconds, or NaN.
    what : str
        Where they come from, for messages.
    numbers : ndarray, optional
        Each row's number by a counter.
    readings : ndarray, optional
        The first rows of some columns. Without them, times are not taken for times of arrival.
    truncated : bool
        Whether a time with too few digits was cut off, as a clock's is, and not rounded.
    zoned : bool, optional
        See `Timeline`.
    """
    total, notes, dropped = len(stamps), [], None
    steps = np.diff(stamps)
    if total > 1 and 0 < steps.min() <= steps.max() < (1 + _REGULAR) * steps.min():
        del steps
        return Timeline(total, usual_rate(stamps), stamps[0], stamps, None, zoned, what)
    del steps
    rows = np.flatnonzero(np.isfinite(stamps))
    if len(rows) < 2 or not np.ptp(stamps := stamps[rows] if len(rows) < total else stamps):
        raise InputError(f"the time in {what} never changes; pass --rate")
    if len(rows) < total:
        notes.append(f"Rows with no time are left out: {total - len(rows)}.")
    if np.mean(np.sign(_sample(np.diff(stamps)))) < 0 and stamps[0] > stamps[-1]:
        stamps, rows, numbers = stamps[::-1], rows[::-1], None
        notes.append("The rows are newest first.")
    if (wild := _wild(stamps)).any():
        dropped = f"Rows with a wild time are left out: {wild.sum()}, from row {rows[wild][0] + 1}."
        stamps, rows = stamps[~wild], rows[~wild]
    _refuse_restarts(stamps, rows, what, zoned)

    even = None
    if readings is not None and not _is_exact(np.sort(stamps)):
        own = rows if numbers is None or (np.diff(numbers[rows]) <= 0).any() else numbers[rows]
        even = _evened(stamps, own)
        if even is not None and _fit_their_stamps(readings, rows, stamps, even):
            even = None
    if even is not None:
        moved = np.quantile(abs(_sample(even) - _sample(stamps)), 0.99)
        notes.append(f"The times stray by up to {moved:.2g} s from an even clock, which is used.")
        stamps = even
    if (np.diff(stamps) < 0).any():
        order = np.argsort(stamps, kind="stable")
        stamps, rows = stamps[order], rows[order]
        notes.append("Rows that are out of order are sorted.")
    if not np.diff(stamps).all():
        stamps = _spread(stamps, truncated)
        notes.append("Rows that share a time are spread out.")
    if not np.diff(stamps).all():
        raise InputError(f"the time in {what} has too few digits to tell rows apart; pass --rate")

    rate, at = usual_rate(stamps), int(np.diff(stamps).argmax()) + 1
    jump = f"the time in {what} jumps by {_length(stamps[at] - stamps[at - 1])}"
    check_span(np.ptp(stamps), rate, len(rows), f"{jump} at row {rows[at] + 1} of the data")
    own_rows = None if len(rows) == total and (np.diff(rows) == 1).all() else rows
    return Timeline(len(rows), rate, stamps[0], stamps, own_rows, zoned, what, (*notes,), dropped)


def _long_step(stamps: Array) -> float:
    """The usual step, or that between bursts."""
    steps = np.diff(stamps)
    if not len(steps := abs(_sample(steps[steps != 0]))):
        raise InputError("its time never changes; pass --rate")
    return float(np.quantile(steps, 0.9 if len(steps) > 100 else 0.5, method="lower"))


def _wild(stamps: Array) -> Array:
    """The few rows whose times are far from those of all their neighbours."""
    wild, step = np.zeros(len(stamps), bool), _long_step(stamps)
    if len(stamps) < 4 * _STRAYS:
        return wild
    if np.diff(stamps).min() < -_SHUFFLE * step:  # a median leaves rising times as they are
        usual = ndimage.median_filter(stamps, 2 * _STRAYS + 1, mode="nearest")
        wild = abs(stamps - usual) > _SHUFFLE * step
    far = np.clip(stamps[-_STRAYS - 1] - stamps[_STRAYS], 100 * step, 1000 * step)
    for direction in (1, -1):
        edge = np.flatnonzero(~wild[::direction][: 4 * _STRAYS])[: _STRAYS + 1]
        steps = direction * np.diff(stamps[::direction][edge])
        for cut in np.flatnonzero((steps > far) | (steps < -_SHUFFLE * step)):
            wild[::direction][edge[: cut + 1]] = True
    return wild if wild.sum() <= max(_STRAYS, len(wild) / 20) else np.zeros_like(wild)


def _refuse_restarts(stamps: Array, rows: Array, what: str, zoned: bool | None) -> None:
    steps = np.diff(stamps)
    # In a short file, a restart goes back by all the steps so far.
    reach = min(_SHUFFLE * _long_step(stamps), 0.9 * np.ptp(stamps))
    if (back := np.flatnonzero(steps < -reach)).size:
        raise InputError(
            f"the time in {what} jumps back by {_length(-steps[back[0]])} at row "
            f"{rows[back[0] + 1] + 1} of the data; give each recording a file of its own, or pass "
            "--pivot with the column that names each row's sensor"
            + (", or --timezone if the clocks changed" if zoned is False else "")
        )


def resolution(stamps: Array) -> float:
    """The last digit that times are written with, in seconds; 0 if it is very fine."""
    some = stamps[-1000:]  # a fixed number of significant digits is coarsest there
    noise = 4 * np.spacing(np.nanmax(abs(some), initial=0))
    digits = (d for d in (3600, 60, 1, 0.1, 0.01, 1e-3, 1e-4) if d > 10 * noise)
    return next((d for d in digits if not (abs(some - (some / d).round() * d) > noise).any()), 0.0)


def _is_coarse(stamps: Array) -> bool:
    """Whether sorted times repeat because they tick only in their last digit."""
    steps = np.diff(stamps)
    ticks = _sample(steps[steps > 0]) / (resolution(stamps) or np.nan)
    return bool(not steps.all() and np.median(ticks) < 1.5 and np.mean(ticks > GAP) < 0.05)


def _is_exact(stamps: Array) -> bool:
    """Whether sorted times lie on a grid, or say no more than their digits do."""
    steps = _sample(np.diff(stamps))
    steps = steps / (usual := np.median(steps[steps > 0]))
    on_grid = np.mean(abs(steps - steps.round()) < _REGULAR) > 0.99 and np.mean(steps == 0) < 0.1
    bursts = usual < _HASTE and np.mean(steps > GAP) > 0.005
    return (on_grid and not bursts) or usual > _CALENDAR or _is_coarse(stamps)


def _evened(stamps: Array, numbers: Array) -> Array | None:
    """The even clock behind times of arrival, or None if the samples were not evenly taken."""
    pieces = max(1, len(stamps) // _PIECE)
    even = np.empty(len(stamps))
    parts = (np.array_split(values, pieces) for values in (stamps, numbers, even))
    for own, counted, fitted in zip(*parts, strict=True):
        counts = abs(counted - counted[0]).astype(float)
        if (fit := _even_piece(own - own[0], counts, resolution(own))) is None:
            return None
        fitted[:] = fit + own[0]
    if np.diff(even).min() < (least := np.median(_sample(np.diff(even))) / 2):
        ramp = np.arange(len(even), dtype=float)
        ramp *= least  # in place, as is the rest, since each array is as long as the file
        even -= ramp
        np.minimum.accumulate(even[::-1], out=even[::-1])
        even += ramp
    return even


def _width(values: Array, share: float) -> float:
    """The range of the middle share of some values."""
    return float(np.ptp(np.quantile(values, [0.5 - share / 2, 0.5 + share / 2])))


def _even_piece(times: Array, numbers: Array, digit: float) -> Array | None:
    def period(rows: Array, apart: int, quantile: float) -> float:
        late, early = rows[apart:], rows[:-apart]
        periods = (times[late] - times[early]) / (numbers[late] - numbers[early])
        return float(np.quantile(periods, quantile))

    every, steps = np.arange(len(times)), np.diff(times)
    rough = period(every, int(np.clip(len(times) // 8, 1, 512)), 0.25)
    rough = rough if rough > 0 else times[-1] / numbers[-1]
    # The last row of a burst has waited least. Times that go back are no bursts.
    in_bursts = np.mean(steps < 0) < 0.02
    ends = np.flatnonzero(steps > rough / 2) if in_bursts else every
    if len(ends) < (3 * _BURSTS if len(ends) > len(times) / 2 else _BURSTS // 2):
        return None
    apart = min(_BURSTS, len(ends) // 3)
    if not (step := period(ends, apart, 0.5)) > 0:
        return None
    delays = times[ends] - step * numbers[ends]
    # Delays stay within bounds, while the errors of a clock that is truly uneven add up.
    jitter = max(_width(np.diff(delays), 0.8), _REGULAR * step)
    if _width(delays[apart:] - delays[:-apart], 0.5) > 1.2 * jitter:
        return None

    cuts = _losses(delays, max(0.6 * step, 0.9 * jitter))
    stretches = np.split(ends, cuts)
    x, y = (np.concatenate([v[s] - v[s].mean() for s in stretches]) for v in (numbers, times))
    step = x @ y / (x @ x) if x.any() else step
    even = step * numbers
    delays = times - even
    for rows, own in zip(np.split(every, ends[cuts - 1] + 1), stretches, strict=True):
        size = min(len(own), 4 * _BURSTS)
        blocks = own[: len(own) // size * size].reshape(-1, size)
        floors = np.quantile(delays[blocks], 0.1, axis=1)
        wander = floors - np.median(floors) if np.ptp(floors) > 0.5 * jitter else 0 * floors
        drift = np.interp(rows, blocks.mean(axis=1), wander)
        own = rows if np.ptp(delays[rows]) < 1.1 * digit else own  # rounding spares no row
        even[rows] += drift + offset_of(delays[own] - drift[own - rows[0]], digit)
    return even


def offset_of(delays: Array, digit: float) -> float:
    """The least of some delays; or their middle, if they are mere rounding or noise."""
    least, low, middle, high = np.quantile(delays, [0.005, 0.1, 0.5, 0.9])
    rounded = np.ptp(delays) < 1.1 * digit
    return float(middle if rounded or low - least > 0.3 * (high - low) else least)


def _losses(delays: Array, least: float) -> Array:
    """The bursts from which on even the shortest delay is longer, since samples were lost."""
    cuts: list[int] = []
    delays = delays.copy()
    for _ in range(4):  # each pass finds one of several that lie close together
        padded = np.pad(delays, _BURSTS, constant_values=np.inf)
        floors = ndimage.minimum_filter1d(padded, _BURSTS, origin=-_BURSTS // 2)[: 1 - _BURSTS]
        lift = floors[_BURSTS + 1 : -1] - floors[1 : len(delays)]
        lift[-_BURSTS // 2 :] /= 3  # few bursts follow, and all may be late
        if lift.max() <= least:
            break
        jumps = np.diff(delays)
        for (run,) in ndimage.find_objects(ndimage.label(lift > least)[0]):
            cuts.append(cut := run.start + int(jumps[run].argmax()) + 1)
            delays[cut:] -= min(lift[run].max(), max(jumps[cut - 1], least))
    return np.unique(np.array(cuts, int))


def _fit_their_stamps(readings: Array, rows: Array, stamps: Array, even: Array) -> bool:
    """Whether some reading is clearly smoother at the written times, which are then the true."""
    seen = rows < len(readings)
    values, stamps, even = readings[rows[seen]], stamps[seen], even[seen]
    if len(values) < 3 or (np.diff(stamps) <= 0).any():
        return False

    # Across a true pause, a reading moves further than from one sample to the next.
    moves, pauses = abs(np.diff(values, axis=0)), np.diff(stamps) > GAP * np.diff(even)
    if pauses.sum() > 5 and (~pauses).any():
        across, within = (np.nanmedian(moves[some], axis=0) for some in (pauses, ~pauses))
        if np.mean(across > 4 * within) > 0.5:
            return True

    def roughness(times: Array) -> Array:
        share = ((times[1:-1] - times[:-2]) / (times[2:] - times[:-2]))[:, None]
        errors = abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2]))
        return np.asarray(np.nansum(errors, axis=0))

    return bool((roughness(stamps) < 0.8 * roughness(even)).any())


def _spread(stamps: Array, truncated: bool) -> Array:
    """Part the rows that share a time."""
    distinct, firsts, counts = np.unique(stamps, return_index=True, return_counts=True)
    steps, rows, coarse = np.diff(distinct), np.arange(len(stamps)), _is_coarse(stamps)
    if coarse and not truncated:
        slope, offset = np.polyfit(rows, stamps - stamps[0], 1)
        error = np.abs(stamps[0] + offset + slope * rows - stamps).max()
        if error < 0.6 * steps.max() < 1.2 * np.quantile(steps, 0.9):
            return np.asarray(stamps[0] + max(offset, 0) + slope * rows)
    usual, places = np.median(steps), rows - np.repeat(firsts, counts)
    steps = np.where(steps > (1.5 if coarse else GAP) * usual, usual, steps)
    if not coarse:  # a burst was taken before it arrived
        before = np.repeat(counts, counts) - 1 - places
        return np.asarray(stamps - before * np.repeat(np.append(usual, steps) / counts, counts))
    # A clock shows a time from that moment on, and the recording may begin or end within it.
    shares = counts.astype(float)
    shares[[0, -1]] = np.maximum(shares[[0, -1]], np.median(counts))
    late = np.where(rows < counts[0], shares[0] - counts[0], 0)
    return np.asarray(
        stamps + (places + late) * np.repeat(np.append(steps, usual) / shares, counts)
    )
