"""LabVIEW's TDMS files, read by npTDMS."""

import struct

import numpy as np
import xarray as xr
from nptdms import TdmsFile

from corrkit import InputError, Modality, Signal, open_source, suggest


class TdmsSignal(Signal):
    """Samples (time, channel). It holds names and no open file, so it pickles."""

    def __init__(self, source: str, wanted: tuple[str, ...]) -> None:
        with open_source(source) as file:
            groups = TdmsFile.read_metadata(file).groups()
        waves = {
            f"{group.name}/{channel.name}": channel
            for group in groups
            for channel in group.channels()
            if "wf_increment" in channel.properties and len(channel) > 1
        }
        for name in set(wanted) - set(waves):
            raise InputError(f"no waveform is called {name!r}; {suggest(name, waves)}")
        chosen = {name: waves[name] for name in wanted} or waves
        if len(clocks := {_clock(channel) for channel in chosen.values()}) != 1:
            raise InputError(f"choose waveforms of one clock from: {', '.join(waves) or 'none'}")
        self.start, step, self.count = clocks.pop()
        self.source, self.rate, self.stop = source, 1 / step, self.start + (self.count - 1) * step
        self.paths = {name: (channel.group_name, channel.name) for name, channel in chosen.items()}

    def read(self, start: float, stop: float) -> xr.DataArray:
        bounds = ((np.array([start, stop]) - self.start) * self.rate + [-1, 2]).clip(0, self.count)
        rows = np.arange(*bounds.astype(int))
        rows = rows[slice(*np.searchsorted(self.start + rows / self.rate, [start, stop]))]
        values = np.empty((len(rows), len(self.paths)))
        with open_source(self.source) as file:
            stored = TdmsFile.open(file)
            for column, (group, name) in enumerate(self.paths.values() if len(rows) else ()):
                values[:, column] = stored[group][name].read_data(rows[0], len(rows))
        coords = [("time", self.start + rows / self.rate), ("channel", list(self.paths))]
        return xr.DataArray(values, coords)


def _clock(channel) -> tuple[float, float, int]:
    """A waveform's start, step and length. Dates are seconds since 1970."""
    facts = channel.properties
    date = facts.get("wf_start_time", np.datetime64("1904-01-01"))  # LabVIEW's date for "none"
    start = max(0.0, (date - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return start + facts.get("wf_start_offset", 0), facts["wf_increment"], len(channel)


class Tdms(Modality):
    """The waveforms of a TDMS file."""

    name = "tdms"
    columns: tuple[str, ...] = ()  # as GROUP/CHANNEL, which --x-columns sets; all by default

    def open(self, source: str) -> TdmsSignal:
        try:
            return TdmsSignal(source, self.columns)
        except InputError:
            raise
        except (ValueError, KeyError, EOFError, struct.error) as error:
            raise InputError(f"it cannot be read as TDMS: {error}") from None
