"""Physiological recordings: EDF; BDF, FIF and BrainVision through MNE; WFDB; XDF."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from corrkit import Array, InputError, suffix_of
from corrkit_table.columns import Column, Sheet, Stated
from corrkit_table.events import Raster
from corrkit_table.reading import Columnar, library, local_path

_ANONYMOUS = 1985  # the year that stands in for a date that was removed


def _sheets(
    labels: Sequence[str],
    rates: Sequence[float],
    counts: Sequence[int],
    read: Callable[[slice, list[int]], Array],
    start: datetime | None,
    **facts: Any,
) -> list[Sheet]:
    """A sheet for each rate, the fastest first. `read` takes rows, and channels of one rate."""
    since = start.replace(tzinfo=start.tzinfo or UTC).timestamp() if start else None
    sheets = []
    for rate in sorted(set(rates), reverse=True):
        columns = [
            Column(at, label + f" ({at + 1})" * (label in labels[:at]), (str(at + 1),))
            for at, label in enumerate(labels)
            if rates[at] == rate
        ]
        stated = Stated(rate, since, zoned=bool(start and start.tzinfo))
        sheets.append(Sheet(columns, counts[columns[0].place], read, stated, regular=True, **facts))
    return sheets


def _annotated(count: int) -> tuple[str, ...]:
    return (f"Its annotations are not read: {count}.",) if count else ()


class Edf(Columnar):
    """EDF and EDF+, read by edfio: each channel at its own rate, and in its own unit."""

    name = "edf"

    def sheets(self, source: str) -> list[Sheet]:
        import edfio

        reader = edfio.read_bdf if suffix_of(source) == ".bdf" else edfio.read_edf
        opened = functools.partial(reader, local_path(source), header_encoding="latin-1")
        with warnings.catch_warnings(record=True, action="always") as told:
            edf = opened()
        if edf.reserved.endswith("+D") and not edf.is_continuous:
            raise InputError("it was interrupted (EDF+D); save each stretch as a file of its own")
        start = None
        with contextlib.suppress(ValueError):  # the date is removed, or is none
            start = (
                edf.startdatetime if edf.startdate != datetime(_ANONYMOUS, 1, 1).date() else None
            )
        signals = edf.signals

        def read(rows: slice, places: list[int]) -> Array:
            rate = signals[places[0]].sampling_frequency
            stop = min(rows.stop / rate, edf.duration)
            return np.stack(
                [signals[at].get_data_slice(rows.start / rate, stop) for at in places], 1
            )

        counts = [signal.samples_per_data_record * edf.num_data_records for signal in signals]
        rates = [signal.sampling_frequency for signal in signals]
        notes = tuple(str(warning.message) for warning in told)
        return _sheets(edf.labels, rates, counts, read, start, notes=notes)


class Mne(Columnar):
    """BDF, FIF and BrainVision, read by MNE in SI units. It needs the extra ``eeg``."""

    name = "mne"

    def sheets(self, source: str) -> list[Sheet]:
        mne, path = library("mne", "eeg"), local_path(source)
        if suffix_of(source) == ".bdf":
            with open(path, "rb") as file:
                plus = file.read(197).endswith((b"BDF+C", b"BDF+D"))
            if plus:  # MNE ignores its interruptions, and resamples slower channels piece by piece
                return Edf().sheets(source)
        raw = mne.io.read_raw(path, verbose="error")
        for onset, text in zip(raw.annotations.onset, raw.annotations.description, strict=True):
            if text.startswith(("New Segment", "EDGE boundary")) and onset > raw.first_time + 0.1:
                raise InputError(
                    f"it was interrupted after {onset - raw.first_time:g} s; save each stretch as "
                    "a file of its own"
                )
        start = raw.info["meas_date"]
        if start and start.year != _ANONYMOUS:  # only FIF's dates are truly in UTC
            start = datetime.fromtimestamp(start.timestamp() + raw.first_time, UTC)
            start = start if suffix_of(source) == ".fif" else start.replace(tzinfo=None)
        else:
            start = None

        def read(rows: slice, places: list[int]) -> Array:
            return np.asarray(raw.get_data(places, rows.start, rows.stop, verbose="error").T)

        names, files = raw.ch_names, tuple(str(f) for f in raw.filenames if str(f) != path)
        rates, counts = [raw.info["sfreq"]] * len(names), [int(raw.n_times)] * len(names)
        notes = _annotated(len(raw.annotations))
        sheets = _sheets(names, rates, counts, read, start, files=files, notes=notes)
        for column, kind in zip(sheets[0].columns, raw.get_channel_types(), strict=True):
            column.aside = "marked as bad" if column.label in raw.info["bads"] else None
            column.aside = "trigger codes" if kind == "stim" else column.aside
        return sheets


class Wfdb(Columnar):
    """A PhysioNet record, by its ``.hea`` file. It needs the extra ``wfdb``."""

    name = "wfdb"

    def sheets(self, source: str) -> list[Sheet]:
        wfdb, (name, _) = library("wfdb", "wfdb"), os.path.splitext(local_path(source))
        header = wfdb.read_header(name)
        record = functools.partial(wfdb.read_record, name, layout="expanded")
        first = record(stop=header.n_frames and 1)
        frames, each = header.n_frames or first.signals.n_frames, first.signals.samples_per_frame

        def read(rows: slice, places: list[int]) -> Array:
            size = each[places[0]]
            low, high = rows.start // size, -(-rows.stop // size)
            wanted = sorted(set(places))
            some = record(channels=wanted, start=low, stop=high if header.n_frames else None)
            series = dict(zip(wanted, some.signals.values, strict=True))
            inside = slice(rows.start - low * size, rows.stop - low * size)
            return np.stack([series[at][inside] for at in places], axis=1)

        day, time = header.base_date, header.base_time
        start = datetime.combine(day, time) if day and time else None
        names = {signal.file_name for signal in getattr(header, "signals", ())}
        files = tuple(sorted(os.path.join(os.path.dirname(name), file) for file in names))
        channels = first.metadata.channels
        labels = [channel.logical.name or str(at + 1) for at, channel in enumerate(channels)]
        rates, counts = ([size * by for size in each] for by in (float(header.fs), frames))
        return _sheets(labels, rates, counts, read, start, files=files)


class Xdf(Columnar):
    """The streams that LabRecorder saved, read by pyxdf and put on the recorder's clock."""

    name = "xdf"

    def sheets(self, source: str) -> list[Sheet]:
        import pyxdf

        # pyxdf's own smoothing of times takes a few lost samples for a slower rate.
        streams, _ = pyxdf.load_xdf(local_path(source), dejitter_timestamps=False)
        streams = [stream for stream in streams if len(stream["time_stamps"])]
        names = [stream["info"]["name"][0] or "stream" for stream in streams]
        names = [name + f" ({at + 1})" * (name in names[:at]) for at, name in enumerate(names)]
        sampled = [isinstance(stream["time_series"], np.ndarray) for stream in streams]
        sheets = [
            _samples(name, stream) if numbers else _markers(name, stream, any(sampled))
            for name, stream, numbers in zip(names, streams, sampled, strict=True)
        ]
        return sorted(sheets, key=lambda sheet: (sheet.regular, -sheet.count))


def _samples(name: str, stream: dict[str, Any]) -> Sheet:
    series, stamps = stream["time_series"], stream["time_stamps"]
    labels = [str(at + 1) for at in range(series.shape[1])]
    with contextlib.suppress(TypeError, KeyError, IndexError):  # labels are optional
        channels = stream["info"]["desc"][0]["channels"][0]["channel"]
        own = [channel["label"][0] for channel in channels]
        labels = own if len(set(own) - {None}) == len(labels) else labels
    columns = [Column(at, f"{name}.{v}", (v, v), name) for at, v in enumerate(labels)]
    clock = Column(-1, f"{name}'s timestamps", kind="clock", unit="elapsed")

    def read(rows: slice, places: list[int]) -> Array:
        return np.stack(
            [stamps[rows] if at < 0 else series[rows, at] for at in places], 1, dtype=float
        )

    return Sheet([clock, *columns], len(stamps), read, clock=clock)


def _markers(name: str, stream: dict[str, Any], aside: bool) -> Sheet:
    onsets, texts = stream["time_stamps"], [sample[0] for sample in stream["time_series"]]
    kinds = texts if len(set(texts)) <= 32 else ["events"] * len(texts)
    raster = Raster(onsets, np.zeros(len(onsets)), np.array(kinds, object), None)
    columns = [
        replace(c, label=f"{name}.{c.label}", aliases=(c.label, c.label), group=name)
        for c in raster.columns
    ]
    for column in columns:
        column.aside = "markers, which are read if chosen" if aside else None
    stated = Stated(raster.timeline.rate, zero=raster.timeline.start)
    return Sheet(columns, raster.timeline.count, raster.values, stated, regular=True)
