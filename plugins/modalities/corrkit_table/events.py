"""Things that happen at times, such as stimuli, spikes and subtitles, as an even signal."""

from __future__ import annotations

import math
import re

import numpy as np
import xarray as xr

from corrkit import Array, InputError, Signal
from corrkit_table import headings
from corrkit_table.clocks import rises
from corrkit_table.columns import Column, Sheet, cells_of
from corrkit_table.counters import counts
from corrkit_table.signals import Explained
from corrkit_table.stamps import Choices, placed, stamps_in
from corrkit_table.timeline import Timeline

_SHORTEST = 5  # samples that an event lasts at least, so that no filter takes it for a glitch
_MOST_KINDS = 32
_KINDS = "trial_type", "type", "event", "label", "condition", "kind", "name"
_ONSETS = {"onset", "onsets", "start", "begin"}
_ENDS = {"end", "stop", "offset"}


class Raster:
    """The share of each sample's interval in which an event of each kind goes on."""

    def __init__(self, onsets: Array, durations: Array, kinds: Array, zoned: bool | None) -> None:
        if not len(onsets):
            raise InputError("it lists no events")
        if (far := np.flatnonzero(abs(onsets) + durations > 1e12)).size:
            raise InputError(f"event {far[0] + 1} has an impossible time")
        apart = np.diff(np.unique(onsets))
        usual = max(1e-6, float(np.median(apart))) if len(apart) else 1.0
        rate = min(1000.0, 10.0 ** math.ceil(math.log10(50 / usual)))
        rate = max(rate, 100.0) if usual < 60 else rate
        spare = np.maximum(0, _SHORTEST / rate - durations) / 2
        starts, ends = onsets - spare, onsets + durations + spare
        # With no date, the time from 0 to the first event is known to hold none.
        origin = 0.0 if zoned is None and onsets.min() < 100 * np.ptp(onsets) + 60 else np.inf
        first = math.floor(min(origin, starts.min() - 1 / rate) * rate)
        count = math.ceil(ends.max() * rate) + 2 - first
        if count > 2e6 + 2e4 * len(onsets):
            at = int(abs(ends - np.median(onsets)).argmax())
            raise InputError(f"event {at + 1} lies far from the others, at {ends[at]:.12g} s")
        self.timeline = Timeline(count, rate, first / rate, zoned=zoned, source="the events' times")
        self._covered = {}
        for kind in dict.fromkeys(kinds.tolist()):
            own = kinds == kind
            edges = np.concatenate([starts[own], ends[own]]) * rate - first
            order = np.argsort(edges, kind="stable")
            going = np.cumsum(np.repeat([1, -1], own.sum())[order])[:-1]
            covered = np.cumsum(np.diff(edges[order]) * going)
            self._covered[kind] = edges[order], np.append(0, covered)
        self.columns = [Column(at, kind, (kind,)) for at, kind in enumerate(self._covered)]

    def values(self, rows: slice, places: list[int]) -> Array:
        """Some samples of some kinds. Events that overlap add up."""
        edges = np.arange(rows.start, rows.stop + 1) - 0.5
        curves = (self._covered[self.columns[at].label] for at in places)
        return np.stack([np.diff(np.interp(edges, *curve)) for curve in curves], axis=1).round(9)


class EventSignal(Signal, Explained):
    """Samples (time, channel) that are 1 during an event, with a channel for each kind.

    Attributes
    ----------
    events : DataArray
        Each event's duration, in the file's order, at the ``time`` of its onset. Its other
        coordinates hold its ``text`` and whatever else the file says of it. `Modality.save` of the
        modality ``events`` writes such an array.
    """

    def __init__(
        self,
        events: xr.DataArray,
        kinds: Array,
        columns: tuple[str, ...],
        zoned: bool | None = None,
    ) -> None:
        self.events, self.zoned, self.passed_over = events, zoned, {}
        self._raster = Raster(events["time"].to_numpy(), np.nan_to_num(events.data), kinds, zoned)
        line, every = self._raster.timeline, self._raster.columns
        self._cells = cells_of(every, columns or [column.label for column in every])
        self.columns = [column.label for cell in self._cells.values() for column in cell]
        self.start, self.stop, self.rate = line.start, line.stop, line.rate
        self.clock_source = line.source
        self.notes = (f"It lists {len(events)} events. A channel is 1 during each of its kind.",)

    def read(self, start: float, stop: float) -> xr.DataArray:
        line = self._raster.timeline
        rows = slice(line.index(start), line.index(max(start, stop)))
        cells = ([column.place for column in cell] for cell in self._cells.values())
        values = np.stack([self._raster.values(rows, at).sum(axis=1) for at in cells], axis=1)
        coords = {"time": line.times(rows.start, rows.stop), "channel": list(self._cells)}
        return xr.DataArray(values, coords, ("time", "channel"))


def _headed(columns: list[Column], words: set[str]) -> Column | None:
    spare = {"time", "times", "timestamp", "date", *headings.UNITS}
    for column in columns:
        if (own := set(headings.words(column.label)) - spare) and own <= words:
            return column
    return None


def _event_columns(sheet: Sheet, choices: Choices, sure: bool) -> tuple[Column, ...]:
    """The column of onsets, and any of durations or ends, if a sheet lists events."""
    valued = [column for column in sheet.columns if column.kind != "text"]
    onset = _headed(valued, _ONSETS)
    extent = _headed(valued, {"duration"}) or _headed(valued, _ENDS)
    if onset and extent and (sure or len(valued) == 2 or "onset" in onset.names):
        return onset, extent
    first = sheet.first_rows(valued[:8])
    used = [c for c in valued if c not in first or np.isfinite(first[c]).any()]
    used = [column for column in used if not headings.numbers_rows(column)]
    if not used or not (sure or len(used) < 3) or used[0] not in first:
        return ()
    times, unheaded = first[used[0]], used[0].label.isdecimal() and not sheet.stated.rate
    words = [column for column in sheet.columns if column.kind == "text"]
    if len(used) == 2 and words and unheaded and not choices.rate:  # Audacity: start, end, text
        ends = first[used[1]]
        if (ends >= times).all() and rises(times) and rises(ends):
            return tuple(used)
    if sure:
        named = [c for c in used if c.kind != "number" or headings.hints_at_a_time(c)]
        return (next((c for c in used if choices.time in c.names), onset or [*named, *used][0]),)
    if len(used) == 2:
        return ()
    timelike = used[0].kind != "number" or used[0] is onset or headings.hints_at_a_time(used[0])
    # Beside text, even times or text such as "1.5 V" mean readings that could not be read.
    readings = any(re.match(r"-?\d", label) for c in words for label in list(c.labels)[:1])
    if (words and (counts(times) or readings)) or not rises(times):
        return ()
    return (used[0],) if timelike or (unheaded and not choices.rate and not counts(times)) else ()


def events_in(
    sheet: Sheet, choices: Choices, columns: tuple[str, ...], sure: bool = False
) -> EventSignal | None:
    """A sheet of onsets and durations, or of times alone, as events. `sure` takes any sheet."""
    if sheet.regular or sheet.clock or (choices.time == "none" and not sure) or not sheet.count:
        return None
    if not (found := _event_columns(sheet, choices, sure)):
        return None
    onset, *extent = found
    by_format = onset.label == "onset" or (extent and onset.label.isdecimal())  # BIDS, Audacity
    seconds = Choices(unit=choices.unit or ("s" if by_format else None), zone=choices.zone)
    stamps = stamps_in(sheet, onset, seconds, events=True)
    onsets = (dated := placed(sheet, stamps, seconds)).seconds
    durations = np.zeros(sheet.count)
    for column in extent:
        unit = headings.unit_of(column)[0] or seconds.unit or headings.unit_of(onset)[0] or "s"
        if "duration" not in headings.words(column.label):
            durations = stamps_in(sheet, column, seconds, events=True).seconds - stamps.seconds
        else:
            scale = headings.SECONDS[unit] if column.kind == "number" else 1
            durations = sheet.whole(column.checked()) * scale
    if (backwards := np.flatnonzero(durations < 0)).size:
        raise InputError(f"the event in row {backwards[0] + 1} of the data ends before it begins")

    others = [column for column in sheet.columns if column not in found]
    fields = {}
    if sheet.verbatim and others:
        cells = sheet.verbatim().fillna("")
        fields = {column.label: cells[column.place].to_numpy(object) for column in others}
    elif others:
        fields = {column.label: _as_text(column, sheet.whole(column)) for column in others}
    named = [c for name in _KINDS for c in others if name in c.names]
    named += [column for column in others if column.kind == "text"]
    words = fields[named[0].label] if named else None
    kinds = np.full(sheet.count, "events", object)
    if words is not None and len(set(words)) <= min(_MOST_KINDS, max(1, len(words) // 2)):
        kinds = np.array([str(word).strip() or "events" for word in words], object)
    fields = {"text": np.full(sheet.count, "", object) if words is None else words} | {
        f"column {label}": cells for label, cells in fields.items()
    }
    coords = {"time": onsets} | {name: ("time", cells) for name, cells in fields.items()}
    known = np.isfinite(onsets)
    events = xr.DataArray(durations, coords, "time", "duration")[known]
    return EventSignal(events, kinds[known], columns, dated.zoned)


def _as_text(column: Column, values: Array) -> Array:
    labels = list(column.labels)
    cells = ["" if v != v else labels[int(v)] if labels else f"{v:.15g}" for v in values.tolist()]
    return np.array(cells, object)
