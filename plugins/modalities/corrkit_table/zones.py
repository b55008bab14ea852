"""Time zones as files name them."""

from __future__ import annotations

import functools
import re
import zoneinfo
from datetime import UTC, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from corrkit import Array, InputError

# Only those with one meaning. CST, IST and BST each have several.
_HOURS = {"WET": 0, "CET": 1, "EET": 2, "EST": -5, "MST": -7, "PST": -8, "HST": -10, "JST": 9}
_HOURS |= {"WEST": 1, "CEST": 2, "EEST": 3, "EDT": -4, "MDT": -6, "PDT": -7, "KST": 9}
# People write the winter's name all year, so in summer it leaves the hour in doubt.
_WITH_SUMMER = {"WET": "Europe/Lisbon", "CET": "Europe/Paris", "EET": "Europe/Athens"}
_WITH_SUMMER |= {"EST": "America/New_York", "MST": "America/Denver", "PST": "America/Los_Angeles"}
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+\u2212])\s*(\d\d?)(?::?([0-5]\d))?", re.I)
_IN_HEADING = re.compile(
    r"(?i:UTC|GMT)\s*[-+\u2212][\d:. ]*\d|[-+]\d\d:\d\d|(?<![A-Za-z])(?i:UTC|GMT)(?![a-z])"
    r"|(?!Date/|Day/|Month/|Year/|Time/)[A-Z][a-z]{3,}(?:/[A-Z][\w-]+)+"
    r"|(?<![A-Za-z])(?!HOST|LAST|TEST)(?:[A-Z]{1,2}[SDE]T)(?![A-Za-z])"
    r"|(?<=[(\[])[A-Z]{2,4}T(?=[)\]])"
    r"|(?:Pacific|Mountain|Central|Eastern|Western|\w+ (?:Standard|Daylight|Summer))[\w ]*"
)
_known_zones = functools.cache(zoneinfo.available_timezones)


def zone_in(heading: str) -> str | None:
    """The part of a heading that names a time zone, known or not.

    >>> zone_in("Date Time, GMT+01:00"), zone_in("time_utc"), zone_in("Date/Time")
    ('GMT+01:00', 'utc', None)
    """
    return found[0] if (found := _IN_HEADING.search(heading)) else None


def zone_named(name: str) -> tzinfo | None:
    """The zone with this name or offset, if there is just one."""
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if (offset := _OFFSET.fullmatch(name)) and int(offset[2]) <= 14:
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    if name in _HOURS:
        return timezone(timedelta(hours=_HOURS[name]))
    return zoneinfo.ZoneInfo(name) if name in _known_zones() else None


def in_utc(stamps: Array, named: str | None, given: str | None) -> Array:
    """Local dates, as seconds since 1970, in UTC: by the file's zone, or else by the user's."""
    usual = np.where(abs(stamps) < 9e9, stamps, np.nan)  # a wild date must stay wild
    local = pd.DatetimeIndex((usual * 1e6).round().astype("datetime64[us]"))
    zone = zone_named(named) if named else None
    if named in _WITH_SUMMER:
        some = local.dropna()[:: len(local) // 50 + 1].tz_localize("UTC")
        if any(moment.dst() for moment in some.tz_convert(_WITH_SUMMER[named])):
            zone = None
    if not (zone := zone or (zoneinfo.ZoneInfo(given) if given else None)):
        raise InputError(
            f"its time zone {named!r} is unknown or has several meanings; pass --timezone with "
            "one such as Europe/Oslo"
        )
    try:
        known = local.tz_localize(zone, ambiguous="infer")
    except ValueError as error:
        raise InputError(f"its dates do not fit the time zone {zone}: {error}") from None
    return np.where(known.isna(), stamps, (known - pd.Timestamp(0, tz="UTC")).total_seconds())
