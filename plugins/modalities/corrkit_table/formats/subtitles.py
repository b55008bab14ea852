"""Subtitles and lists of events, which can be written again on another clock."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkit import InputError, Signal, UsageError, replacing, suffix_of, write_csv
from corrkit_table.columns import Sheet
from corrkit_table.events import EventSignal, events_in
from corrkit_table.formats.text import Table
from corrkit_table.reading import refusing

_SUBTITLES = ".srt", ".vtt"
_STAMP = r"(?:\d{1,4}:)?\d\d?:\d\d(?:[.,]\d{1,3})?"
# Subtitle libraries drop a cue's name and settings, or run notes into its text. Here all but the
# times stays as it is written.
_TIMING = re.compile(rf"^[ \t]*({_STAMP})[ \t]*-->[ \t]*({_STAMP})(.*)$", re.M)
_TEXT_ENDS = re.compile(r"\n[ \t]*\n|\n(?=\d+[ \t]*\n\Z)|\n?\Z")
_MOST_CHARACTERS = 1 << 26


class Events(Table):
    """SRT and WebVTT subtitles, BIDS events, or a column of times: 1 during each, and else 0."""

    name = "events"

    def open(self, source: str) -> Signal:
        if suffix_of(source) not in _SUBTITLES:
            return super().open(source)
        with refusing("subtitles"), self.text_of(source) as file:
            text = file.read(_MOST_CHARACTERS)
        cues = _cues(text)
        return EventSignal(cues, np.full(len(cues), "subtitles", object), self.columns)

    def events(self, sheets: list[Sheet]) -> EventSignal:
        if not (found := events_in(sheets[0], self.choices, self.columns, sure=True)):
            raise InputError("it has no column of times")
        return found

    def save(
        self,
        path: Path,
        pieces: Iterable[xr.DataArray],
        along_with: Signal | None = None,
        *,
        clip: bool = False,
    ) -> None:
        """Write events as subtitles or as a table of onsets, by the suffix of `path`.

        Parameters
        ----------
        path : Path
            A ``.srt``, ``.vtt``, ``.tsv``, ``.csv`` or ``.txt`` file.
        pieces : iterable of DataArray
            Such as a signal's ``events``, at other times. Subtitles cannot begin before 0, so
            earlier ones are cut or left out.
        along_with, clip
            Not used.
        """
        events, suffix = xr.concat(list(pieces), "time"), suffix_of(str(path))
        if events.ndim != 1:
            raise UsageError("events are saved from a signal's `events`, and not from its samples")
        if suffix in _SUBTITLES:
            with replacing(path) as file:
                file.write(_subtitles(events, suffix).encode())
        elif suffix in (".csv", ".tsv", ".txt"):
            table, delimiter = _table(events).map(_as_number), "," if suffix == ".csv" else "\t"
            write_csv(path, table.to_dict("records"), list(table), delimiter=delimiter)
        else:
            raise UsageError(f"events cannot be written as {suffix or 'such'} files")


def _seconds(stamp: str) -> float:
    parts = stamp.replace(",", ".").split(":")
    return float(sum(float(part) * 60**n for n, part in enumerate(reversed(parts))))


def _cues(text: str) -> xr.DataArray:
    if len(text) == _MOST_CHARACTERS:
        raise InputError(f"it has over {_MOST_CHARACTERS:,} characters")
    lead, *parts = _TIMING.split(text + "\n\n")
    if not parts:
        hint = "; if it is UTF-16, pass --encoding utf-16" * ("\0" in text)
        raise InputError(f"it has no line of times such as 00:00:01,000 --> 00:00:02,500{hint}")
    if broken := re.search(r"^[ \t\d:.,-]{5,40}-->.*", "\n".join([lead, *parts[3::4]]), re.M):
        raise InputError(f"the times in {broken[0][:60]!r} cannot be read")
    starts, ends = (np.array([*map(_seconds, parts[at::4])]) for at in (0, 1))
    if (backwards := np.flatnonzero(ends < starts)).size:
        raise InputError(f"subtitle {backwards[0] + 1} ends before it begins")
    texts, leads = zip(*(_TEXT_ENDS.split(body, 1) for body in parts[3::4]), strict=True)
    fields = {
        "text": [text.removeprefix("\n") for text in texts],
        "settings": parts[2::4],
        "lead": [lead, *leads[:-1]],  # its name or number, and any notes above that
    }
    coords = {name: ("time", np.array(cells, object)) for name, cells in fields.items()}
    return xr.DataArray(
        ends - starts, {"time": starts, **coords}, "time", "duration", {"tail": leads[-1].strip()}
    )


def _subtitles(events: xr.DataArray, suffix: str) -> str:
    def field(name: str) -> list[str]:
        return events[name].data.tolist() if name in events.coords else [""] * len(events)

    def stamp(seconds: float) -> str:
        whole, ms = divmod(round(1000 * max(0.0, seconds)), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{'.,'[srt]}{ms:03}"

    if any("\ufffd" in text for text in field("text")):
        raise InputError("its text is not UTF-8; pass --encoding with its own, such as cp1252")
    srt, blocks, number = suffix == ".srt", [], 0
    starts = events["time"].to_numpy()
    ends = starts + np.nan_to_num(events.to_numpy())
    cues = zip(starts, ends, field("text"), field("settings"), field("lead"), strict=True)
    for start, end, text, settings, lead in cues:
        notes, _, name = f"\n\n{lead}".rpartition("\n\n")
        blocks += [notes.strip("\n")] if notes.strip() and not srt else []
        if end > 0 or start >= 0:
            name = f"{(number := number + 1)}\n" if srt else name.lstrip("\n")
            settings = settings * (settings.lstrip().startswith("X1") == srt)
            blocks.append(f"{name}{stamp(start)} --> {stamp(end)}{settings}\n{text}")
    blocks += [tail] if (tail := events.attrs.get("tail")) and not srt else []
    if not srt and not "".join(blocks[:1]).startswith("WEBVTT"):
        blocks.insert(0, "WEBVTT")
    return "\n\n".join(blocks) + "\n"


def _table(events: xr.DataArray) -> pd.DataFrame:
    """The columns of BIDS, then the file's others, or else the text."""
    own = {
        str(name).removeprefix("column "): cells.data
        for name, cells in events.coords.items()
        if str(name).startswith("column ")
    }
    if not own and "text" in events.coords and events["text"].data.any():
        own = {"text": events["text"].data}
    times = pd.DataFrame({"onset": events["time"].data, "duration": events.data}).round(6)
    return pd.concat([times.astype(object).fillna("n/a"), pd.DataFrame(own)], axis=1)


def _as_number(cell: Any) -> Any:
    """A negative number must not be guarded as a formula is."""
    return Decimal(cell) if isinstance(cell, str) and re.fullmatch(r"-\d+(\.\d+)?", cell) else cell
