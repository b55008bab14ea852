"""Live streams of the Lab Streaming Layer."""

from __future__ import annotations

import time
from collections.abc import Iterator
from urllib.parse import unquote

import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import InputError, LiveSource, Modality, Signal
from corrkit_table.columns import Column, cells_of
from corrkit_table.reading import library

_POLL = 0.02  # seconds


class Lsl(Modality):
    """The live stream ``lsl://NAME``, by its name or type. It needs the extra ``lsl``."""

    name = "lsl"
    dims = ("channel",)

    columns: tuple[str, ...] = Field(default=(), description="Labels, positions or wildcards.")

    def open(self, source: str) -> Signal:
        raise InputError("LSL streams are read by `corrkit live`; record them as XDF for the rest")

    def stream(self, source: LiveSource) -> Iterator[xr.DataArray]:
        """Times count from the start of the run. A stream ends after `source.wait` of silence."""
        pylsl, name = library("pylsl", "lsl"), unquote(source.name.removeprefix("lsl://"))
        quote = '"' if "'" in name else "'"
        if quote in name:
            raise InputError("a stream's name cannot hold both kinds of quotation mark")
        query = f"name={quote}{name}{quote} or type={quote}{name}{quote}"
        if len(found := pylsl.resolve_bypred(query, 1, source.wait)) != 1:
            raise InputError(f"{len(found) or 'no'} LSL streams have the name or type {name!r}")
        if not (rate := found[0].nominal_srate()) or found[0].channel_format() == pylsl.cf_string:
            raise InputError(f"the LSL stream {name!r} has no numbers at a regular rate")
        flags = pylsl.proc_clocksync | pylsl.proc_dejitter | pylsl.proc_monotonize
        inlet = pylsl.StreamInlet(found[0], processing_flags=flags)
        try:
            labels = inlet.info(source.wait).get_channel_labels() or [None] * inlet.channel_count
            every = [Column(n, v or str(n + 1), (str(n + 1),)) for n, v in enumerate(labels)]
            cells = cells_of(every, self.columns).values() if self.columns else [every]
            chosen = [column for cell in cells for column in cell]
            zero = pylsl.local_clock() - (time.time() - source.started)
            heard, latest = time.monotonic(), -np.inf
            while time.monotonic() - heard < source.wait:
                samples, stamps = inlet.pull_chunk(_POLL, max(1024, int(rate)))
                if len(stamps):
                    heard, times = time.monotonic(), np.array(stamps) - zero
                    new, latest = np.diff(times, prepend=latest) > 0, times[-1]
                    values = np.array(samples, float)[new][:, [column.place for column in chosen]]
                    coords = {"time": times[new], "channel": [column.label for column in chosen]}
                    yield xr.DataArray(values, coords, ("time", "channel"), attrs={"rate": rate})
        except pylsl.util.LostError:
            return
        except pylsl.util.TimeoutError:
            raise InputError(f"the LSL stream {name!r} does not answer") from None
        finally:
            inlet.close_stream()
