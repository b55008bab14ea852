import contextlib
import math
from datetime import UTC

import edfio
import numpy as np
import xarray as xr

from corrkit import InputError, Modality, Signal, is_url, suggest


class EdfSignal(Signal):
    """Samples (time, channel) at the fastest channel's rate. It holds a path, so it pickles."""

    def __init__(self, path: str, wanted: tuple[str, ...]) -> None:
        edf = edfio.read_edf(path, header_encoding="latin-1")
        if not edf.is_continuous:
            raise InputError("recordings with interruptions (EDF+D) are not supported")
        for name in set(wanted) - set(edf.labels):
            raise InputError(f"no channel is called {name!r}; {suggest(name, edf.labels)}")
        self.path, self.labels = path, list(dict.fromkeys(wanted or edf.labels))
        self.rate = max(edf.get_signal(name).sampling_frequency for name in self.labels)
        self.count = round(edf.duration * self.rate)
        self.start = 0.0
        with contextlib.suppress(edfio.AnonymizedDateError):  # dates are seconds since 1970
            self.start, self.zoned = edf.startdatetime.replace(tzinfo=UTC).timestamp(), False
        self.stop = self.start + (self.count - 1) / self.rate

    def read(self, start: float, stop: float) -> xr.DataArray:
        rows = ((np.array([start, stop]) - self.start) * self.rate + [-1, 2]).clip(0, self.count)
        seconds = np.arange(*rows.astype(int)) / self.rate
        seconds = seconds[slice(*np.searchsorted(self.start + seconds, [start, stop]))]
        edf = edfio.read_edf(self.path, header_encoding="latin-1")
        values = np.empty((len(seconds), len(self.labels)))
        for column, name in enumerate(self.labels if len(seconds) else ()):
            channel = edf.get_signal(name)
            rate = channel.sampling_frequency
            first = math.floor(seconds[0] * rate) / rate
            own = channel.get_data_slice(first, min(seconds[-1] + 2 / rate, edf.duration))
            values[:, column] = np.interp(seconds, first + np.arange(len(own)) / rate, own)
        return xr.DataArray(values, [("time", self.start + seconds), ("channel", self.labels)])


class Edf(Modality):
    """EDF and EDF+, the European Data Format for physiological signals."""

    name = "edf"
    columns: tuple[str, ...] = ()  # the channels' labels, which --x-columns sets; all by default

    def open(self, source: str) -> EdfSignal:
        if is_url(source):
            raise InputError("an EDF file must be on a local disk")
        try:
            return EdfSignal(source, self.columns)
        except InputError:
            raise
        except (ValueError, ArithmeticError, IndexError) as error:
            raise InputError(f"it cannot be read as EDF: {error}") from None
