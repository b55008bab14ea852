"""Convert between dates, in any CF calendar, and seconds from an epoch."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from corrkit.errors import InputError

_SECOND = np.timedelta64(1, "s")
_EXACT_NANOSECONDS = 1e6  # seconds up to which a float holds every nanosecond


def _plain(times: Any) -> NDArray[Any]:
    """Times as a NumPy array. Dates with a time zone become UTC, and periods their starts."""
    index = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times
    return np.asarray(index.tz_convert(None) if getattr(index, "tz", None) else index)


@dataclass(frozen=True)
class Epoch:
    """The date that counts as second 0: a ``numpy.datetime64`` or a ``cftime`` date."""

    date: Any

    @classmethod
    def of(cls, *indexes: Any) -> Epoch | None:
        """The earliest first date of some time indexes, or None if they hold no dates."""
        firsts = [_plain(index[:1])[0] for index in indexes]
        dates = [t for t in firsts if isinstance(t, np.datetime64) or hasattr(t, "calendar")]
        if 0 < len(dates) < len(firsts):
            raise InputError("one stream's times are dates and the other's are not")
        if len(calendars := sorted(set(map(_calendar, dates)))) > 1:
            raise InputError(
                f"the dates are in different calendars, {' and '.join(calendars)}; "
                "xarray's convert_calendar changes one"
            )
        return cls(min(dates)) if dates else None

    @property
    def unix(self) -> Epoch:
        """The start of 1970 in the same calendar."""
        if isinstance(self.date, np.datetime64):
            return Epoch(np.datetime64("1970-01-01", "s"))
        return Epoch(self.date.replace(year=1970, month=1, day=1, hour=0, minute=0, second=0))

    def dates(self, seconds: NDArray[np.float64]) -> NDArray[Any]:
        """The dates that lie these seconds after the epoch."""
        if not isinstance(self.date, np.datetime64):
            return np.array([self.date + timedelta(seconds=s) for s in seconds.tolist()], object)
        in_range = np.datetime64("1700") < self.date.astype("M8[Y]") < np.datetime64("2200")
        if in_range and np.abs(seconds).max(initial=0) < _EXACT_NANOSECONDS:
            return np.asarray(self.date + np.rint(seconds * 1e9).astype("m8[ns]"))
        return np.asarray(self.date.astype("M8[us]") + np.rint(seconds * 1e6).astype("m8[us]"))


def _calendar(date: Any) -> str:
    return str(getattr(date, "calendar", "NumPy's"))


def check_dates(*signals: Any) -> None:
    """Refuse signals whose seconds count from dates that cannot be set side by side.

    Parameters
    ----------
    *signals : Signal
        Those with dates have an `epoch`, or say by ``zoned`` whether the dates name a time zone.

    Raises
    ------
    InputError
        If their calendars differ, or only some name a zone.
    """
    zoned = [getattr(signal, "zoned", None) for signal in signals]
    calendars = {
        str(getattr(epoch and epoch.date, "calendar", "standard"))
        for signal, zone in zip(signals, zoned, strict=True)
        if (epoch := getattr(signal, "epoch", None)) or zone is not None
    }
    if len(calendars := {"standard" if "gregorian" in name else name for name in calendars}) > 1:
        raise InputError(
            f"the dates are in different calendars, {' and '.join(sorted(calendars))}; "
            "xarray's convert_calendar changes one"
        )
    if {True, False} <= set(zoned):
        raise InputError(
            "the dates of one file name their time zone and those of the other do not; pass "
            "--timezone, or set its modality's timezone, such as Europe/Oslo or UTC"
        )


def to_seconds(times: Any, epoch: Epoch | None) -> NDArray[np.float64]:
    """Numbers, timedeltas or dates as seconds. Dates, and only dates, need an epoch."""
    values = _plain(times)
    if len(values) and (epoch or Epoch.of(values)):
        Epoch.of(values, [epoch.date if epoch else 0.0])  # refuses a mixture
    if epoch and values.dtype.hasobject:
        return np.array([(date - epoch.date).total_seconds() for date in values], float)
    if epoch and values.dtype.kind == "M":
        values = values - epoch.date
    if values.dtype.kind not in "iufm":
        raise InputError(f"times must be numbers or dates, not {values.dtype}")
    return np.asarray(values / _SECOND if values.dtype.kind == "m" else values, float)


def to_labels(seconds: NDArray[np.float64], epoch: Epoch | None) -> NDArray[Any]:
    """The reverse of `to_seconds`: dates if there is an epoch, and otherwise the seconds."""
    return epoch.dates(seconds) if epoch else seconds
