"""Modalities: from a file to samples with their true timestamps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from corrkit.errors import InputError, UsageError
from corrkit.interfaces.component import Component, build
from corrkit.interfaces.edits import Copy, SoundEdit
from corrkit.io.live import LiveSource, follow_file
from corrkit.io.sources import suffix_of
from corrkit.plugin.hooks import Kind
from corrkit.plugin.registry import installed
from corrkit.timebase.clock import Clock
from corrkit.timebase.dates import Epoch, to_seconds


class Signal(ABC):
    """An opened source. It must pickle, as workers read from it: hold no open file.

    Attributes
    ----------
    start, stop : float
        The times of the first and the last sample, in seconds.
    rate : float
        The usual number of samples per second.
    other_files : tuple of str
        Files besides the source that it reads, so that the cache notices when they change.
    epoch : Epoch or None
        The date of second 0, if the samples came with dates that `extract` should give back.
    """

    start: float
    stop: float
    rate: float
    other_files: tuple[str, ...] = ()
    epoch: Epoch | None = None

    @abstractmethod
    def read(self, start: float, stop: float) -> xr.DataArray:
        """Read the samples of a range of time.

        Parameters
        ----------
        start, stop : float
            Seconds; either may be infinite.

        Returns
        -------
        DataArray
            The samples with ``start <= time < stop``, perhaps none. The first dim is ``time``,
            in order and with true timestamps. NaN means missing.
        """

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        """Read the same samples piece by piece. Override it if they are large.

        Parameters
        ----------
        start, stop : float
            As for `read`.

        Yields
        ------
        DataArray
            One or more consecutive pieces.
        """
        yield self.read(start, stop)


class ArraySignal(Signal):
    """A signal over an array, in memory or lazy.

    Parameters
    ----------
    samples : DataArray
        Its first dim is ``time``, in seconds or dates. Dates become seconds since 1970.
    rate : float, optional
        The usual samples per second; by default, from the times.
    """

    def __init__(self, samples: xr.DataArray, rate: float | None = None) -> None:
        own = Epoch.of(index := samples.get_index("time"))
        self.epoch = own and own.unix
        times = to_seconds(index, self.epoch)
        self.samples = samples if index.dtype == float else samples.assign_coords(time=times)
        self.start, self.stop = float(times[0]), float(times[-1])
        even = None if rate else Clock.fit(times)  # more exact than any one step
        self.rate = rate or 1 / (even.step if even else float(np.median(np.diff(times))))

    def read(self, start: float, stop: float) -> xr.DataArray:
        first, last = np.searchsorted(self.samples["time"].to_numpy(), [start, stop])
        return self.samples[first:last].compute()


class Modality(Component):
    """A kind of source, such as video, sound or a table of sensor readings.

    Subclasses set `name`, declare their parameters as annotated fields, and implement `open`.
    """

    kind: ClassVar[Kind] = "modality"
    dims: ClassVar[tuple[str, ...]] = ()
    """The names of a sample's axes. Plain arrays that are pushed live get as many as they need."""

    @abstractmethod
    def open(self, source: str) -> Signal:
        """Open a source, reading as little as possible.

        Parameters
        ----------
        source : str
            A path or URL.

        Returns
        -------
        Signal

        Raises
        ------
        InputError
            With the cause, if it cannot be used. The core adds the source's name.
        """

    def stream(self, source: LiveSource) -> Iterator[xr.DataArray]:
        """Give the samples of a live source as they arrive, for ``corrkit live``.

        By default a file is opened again whenever it has grown. Override this for pipes, devices
        and long files.

        Parameters
        ----------
        source : LiveSource
            What to read.

        Yields
        ------
        DataArray
            Consecutive pieces as from `Signal.read`, with their usual rate in ``attrs["rate"]``.
        """
        return follow_file(source, self.open)

    def stream_with(
        self, other: Modality, source: LiveSource
    ) -> Iterator[tuple[int, xr.DataArray]] | None:
        """Stream two signals from one source that can be opened only once, such as a pipe.

        Parameters
        ----------
        other : Modality
            The modality of the second signal.
        source : LiveSource
            What to read.

        Returns
        -------
        iterator of (int, DataArray), or None
            Pieces as from `stream`, with 0 for this modality's and 1 for the other's. None, the
            default, lets each modality stream on its own.
        """
        return None

    def save(
        self,
        path: Path,
        pieces: Iterable[xr.DataArray],
        along_with: Signal | None = None,
        *,
        clip: bool = False,
    ) -> None:
        """Write samples as a new file, if the modality can.

        Parameters
        ----------
        path : Path
        pieces : iterable of DataArray
            Consecutive samples.
        along_with : Signal, optional
            A second signal for the same file, such as a video's sound.
        clip : bool
            Write an excerpt: the file begins at 0 with the first sample, and holds only the part
            of `along_with` that the samples span. By default everything keeps its time.
        """
        raise UsageError(f"the modality {self.name!r} cannot write files")

    def write_copy(self, source: str, target: Path, edits: Sequence[SoundEdit]) -> Copy:
        """Copy a file with some sound tracks moved or replaced, if the modality can.

        Everything else is kept as it is stored. The copy appears whole or not at all.

        Parameters
        ----------
        source : str
            A path or URL.
        target : Path
            Its suffix is used only if that container holds everything. Otherwise, and if it has
            none, the copy takes the source's container, or one that can hold its tracks.
        edits : sequence of SoundEdit
            At most one for each sound track.

        Returns
        -------
        Copy

        Raises
        ------
        InputError
            With the cause, if no faithful copy can be written.
        """
        raise UsageError(f"the modality {self.name!r} cannot copy files")


def modality(name: str, /, **parameters: Any) -> Modality:
    """Make an installed modality. ``corrkit plugins`` lists them.

    Parameters
    ----------
    name : str
        Such as ``"video"``.
    **parameters
        Its own; ``corrkit plugins NAME`` describes them.

    Returns
    -------
    Modality
    """
    return build(Modality, {"name": name, **parameters})


def modality_for(source: str) -> Modality:
    """The modality that opens a file, judged by its suffix.

    Parameters
    ----------
    source : str
        A path or URL.

    Returns
    -------
    Modality
        With its default parameters.
    """
    names = installed().opening(suffix := suffix_of(source))
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} both open {suffix} files; name one in the recipe")
    if not names:
        entries = installed().entries("modality")
        known = " ".join(sorted({known for entry in entries for known in entry.suffixes}))
        raise InputError(
            f"no modality opens {suffix or 'such'} files; those installed open {known}"
        )
    return modality(names[0])
