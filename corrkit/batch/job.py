"""One recipe on one recording: all that a head works with."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import os
from pathlib import Path
from typing import Any

import xarray as xr

from corrkit.batch.recording import Recording
from corrkit.batch.signals import Signals, stamp_files
from corrkit.batch.store import write_result
from corrkit.errors import InputError, UsageError, suggest
from corrkit.execution.cache import Cache
from corrkit.execution.fingerprints import code_of, digest
from corrkit.interfaces.modality import ArraySignal, Signal
from corrkit.plugin.registry import Use, noting_uses
from corrkit.recipes.model import Chain, Recipe
from corrkit.stats.confounds import unexplained
from corrkit.stats.evidence import Evidence
from corrkit.stats.over_time import TimeSearch
from corrkit.stats.pieces import Cues
from corrkit.stats.significance import search_pair
from corrkit.streams.alignment import Pair, widened_clock
from corrkit.streams.arrays import reader_for
from corrkit.streams.caching import Cached
from corrkit.streams.extraction import extracted
from corrkit.streams.readers import Reader
from corrkit.streams.resampling import Resample
from corrkit.streams.stacking import stacked
from corrkit.streams.steps import run_steps, split_chain
from corrkit.timebase.clock import Clock, common_clock
from corrkit.timebase.dates import check_dates
from corrkit.timebase.durations import frames

_MOST_TRACKS = 16
_GIVEN_RATE = 100.0  # the most frames a second of a given stream's features


class Job:
    """A recipe on a recording. It opens, extracts and caches only what a head asks for.

    Parameters
    ----------
    recipe : Recipe
    source : str, path or Recording
        The input.
    folder : Path
        An empty local folder for the head's files. The core moves them into place.
    cache : Cache, optional
        Where features are kept.

    Attributes
    ----------
    recipe : Recipe
        With the recording's sources in its chains.
    source : str
        The path or URL of the input; the recording's id if that is an array.
    stamps : dict
        The files that the answer depends on, each with a digest of its state.
    """

    def __init__(
        self,
        recipe: Recipe,
        source: str | os.PathLike[str] | Recording,
        folder: Path,
        cache: Cache | None = None,
    ) -> None:
        recording = Recording.of(source)
        self.recipe, self.source = recording.bind(recipe), recording.file or recording.id
        self.folder, self.cache = folder, cache or Cache.at()
        self._signals = Signals(self.source, recording.is_named_after_file)
        self.stamps = self._signals.stamps
        self._span = -math.inf, math.inf
        self._residuals: dict[str, Signal] = {}
        self._extracted: dict[str, tuple[Reader, set[Use]]] = {}
        self._scratch: set[str] = set()
        self._stream_keys: list[str] = []

    def changed(self, **settings: Any) -> Job:
        """This job with another recipe, or with other values for some of its recipe's fields.

        Parameters
        ----------
        **settings
            Fields of `Recipe`, such as ``window="2s"``.

        Returns
        -------
        Job
        """
        job = copy.copy(self)
        for computed in ("clock", "x", "y"):
            vars(job).pop(computed, None)
        job.recipe = self.recipe.model_copy(update=settings)
        return job

    def between(self, start: float, stop: float) -> Job:
        """This job on a span of time. It shares the cached features, and calibrates on the span.

        Parameters
        ----------
        start, stop : float
            Seconds. The span holds the frames from `start` to `stop` inclusive.

        Returns
        -------
        Job
        """
        job = self.changed()
        job._span = max(start, self._span[0]), min(stop, self._span[1])
        return job

    def by_track(self) -> list[Job]:
        """A job for each sound track of y that can be heard, unless the recipe names one.

        Returns
        -------
        list of Job
            Only this job, if there is nothing to choose.
        """
        chain = self.recipe.y
        if getattr(chain.modality, "track", 0) is not None or chain.modality is None:
            return [self]
        count = _MOST_TRACKS
        with contextlib.suppress(InputError):  # the usual track may be silent, and another not
            count = getattr(self.open(chain), "tracks", 1)
        jobs = []
        for number in range(count if count > 1 else 0):
            own = chain.model_copy(
                update={"modality": chain.modality.model_copy(update={"track": number})}
            )
            with contextlib.suppress(InputError):
                self.open(own)
                jobs.append(self.changed(y=own))
        return jobs or [self]

    def depends_on(self, source: str) -> str:
        """Note a file that the head reads itself, so that the work is done again if it changes.

        Parameters
        ----------
        source : str
            A path or URL.

        Returns
        -------
        str
            Its absolute name.
        """
        return self._signals.depends_on(source)

    def open(self, chain: Chain, **changes: Any) -> Signal:
        """Open the signal that a chain begins with.

        Parameters
        ----------
        chain : Chain
            Such as ``job.recipe.x``.
        **changes
            Other parameters for its modality, such as a video's ``size``.

        Returns
        -------
        Signal
        """
        return self._signals.open(chain, changes)[0]

    @functools.cached_property
    def clock(self) -> Clock:
        """The times of every stream of this job: where x and y overlap, within the job's span."""
        whole = self._whole_clock()
        start, stop = max(self._span[0], whole.start), min(self._span[1], whole.stop)
        if start > stop or not (clock := whole.between(start, stop)):
            raise InputError(f"no frame lies between {self._span[0]:g} and {self._span[1]:g} s")
        return clock

    def require(self, seconds: float) -> None:
        """Raise `InputError` if the recording is shorter than so many seconds."""
        if (length := len(self.clock) * self.clock.step) < seconds:
            needed = f"{length:.2f} s, and {seconds:g} s is needed"
            raise InputError(f"the recording is too short: {needed}")

    def stream(self, chain: Chain | str, cached: bool = True) -> xr.DataArray:
        """The stream of any chain, on the job's clock.

        Parameters
        ----------
        chain : Chain or str
            A chain, or its name in the recipe.
        cached : bool
            Whether to keep what its first step makes of the signal. That is not worth it if
            only a sample of the frames will be read.

        Returns
        -------
        DataArray
            Dask-backed. Only the samples that its steps calibrate on are computed now.
        """
        chain = self._chain(chain) if isinstance(chain, str) else chain
        return self._stream(chain, self.clock, cached)

    def _chain(self, name: str) -> Chain:
        if name not in (named := self.recipe.named_chains):
            raise UsageError(f"there is no stream {name!r}; {suggest(name, named)}")
        return named[name]

    def _stream(self, chain: Chain, clock: Clock, cached: bool = True) -> xr.DataArray:
        first, rest = split_chain(chain.steps)
        (signal, identity), whole = self._signals.open(chain), self._whole_clock()
        check_dates(signal, self.open(self.recipe.x))
        whole = whole.between(min(whole.start, clock.start), max(whole.stop, clock.stop))
        if chain.given and chain.given_in == "samples":
            signal, identity = self._unexplained(signal, identity, chain.given)
        files = stamp_files(self.stamps, first)
        if (made := digest(identity, files, first.describe(), repr(whole))) not in self._extracted:
            with noting_uses() as used:
                self._extracted[made] = extracted(signal, first, whole), used
        reader, used = self._extracted[made]
        key = digest(made, code_of(first, used=used))
        reader = Cached.of(reader, self.cache, key) if cached else reader
        if clock != whole:
            reader = reader.window(clock.first - whole.first, clock)
        files = stamp_files(self.stamps, rest)
        with noting_uses() as used:
            reader = run_steps(reader, rest)[0]
        if chain.given and chain.given_in != "samples":
            given, others = self._given(chain.given)
            reader, key = unexplained(reader, given), digest(key, others)
        self._stream_keys.append(
            digest(key, files, chain.model_dump(mode="json"), code_of(rest, used=used))
        )
        return chain.renamed(reader.to_stream())

    def _given(self, names: tuple[str, ...]) -> tuple[list[xr.DataArray], str]:
        """Some streams over their own whole length, with times in seconds; and their digest."""
        streams, keys = [], []
        for chain in map(self._chain, names):
            (signal, identity), (first, rest) = self._signals.open(chain), split_chain(chain.steps)
            check_dates(signal, self.open(self.recipe.x))
            clock = common_clock(signal, signal, max_rate=_GIVEN_RATE if chain.steps else None)
            with noting_uses() as used:
                reader = run_steps(extracted(signal, first, clock), rest)[0]
            streams.append(reader.to_stream(clock.times))
            steps = [step.describe() for step in chain.steps], code_of(first, rest, used=used)
            keys.append(digest(identity, stamp_files(self.stamps, chain.steps), steps))
        return streams, digest(keys)

    def _unexplained(
        self, signal: Signal, identity: str, by: tuple[str, ...]
    ) -> tuple[Signal, str]:
        """A signal without what some streams explain, and its digest."""
        given, others = self._given(by)
        if (key := digest(identity, others)) not in self._residuals:
            clock = common_clock(signal, signal)
            left = unexplained(extracted(signal, Resample(), clock), given)
            samples = left.load() if left.is_small else left.to_stream(clock.times)
            self._residuals[key] = ArraySignal(samples, signal.rate)
        return self._residuals[key], key

    def _side(self, name: str, clock: Clock) -> xr.DataArray:
        """A stream; for x or y, all those that the measure reads on that side."""
        own = self._chain(name)
        names = dict(zip("xy", self.recipe.measure.streams, strict=True)).get(name, (name,))
        if names == (name,):
            return self._stream(own, clock)
        shared = {"given": own.given, "given_in": "features"} if own.given else {}
        chains = {
            each: own if each == name else self._chain(each).model_copy(update=shared)
            for each in names
        }
        return stacked(**{k: own.renamed(self._stream(v, clock)) for k, v in chains.items()})

    @functools.cached_property
    def x(self) -> xr.DataArray:
        """The first side's stream, with any others that the measure reads there; see `stream`."""
        return self._side("x", self.clock)

    @functools.cached_property
    def y(self) -> xr.DataArray:
        """The second side's stream; see `stream`."""
        return self._side("y", self.clock)

    def evidence(self, x: str = "x", y: str = "y") -> Evidence:
        """Run the recipe's search over cells and lags, and its significance test.

        Where one side was recorded for longer than the other, the lags reach into that part too.

        Parameters
        ----------
        x, y : str
            The names of two of the recipe's streams.

        Returns
        -------
        Evidence
        """
        recipe = self.recipe
        a, b = self.searched(x), self.searched(y)
        checkpoint = functools.partial(self.cache.checkpoint, self._key(f"evidence {x} {y}"))
        wholes = None if len(a) == len(b) == len(self.clock) else (a, b)
        pair = Pair.of(a, b)
        return search_pair(pair, recipe.measure, recipe.window, recipe.search, checkpoint, wholes)

    def over_time(self, x: xr.DataArray, y: xr.DataArray, cues: Cues | None = None) -> TimeSearch:
        """The recipe's search, kept apart for each part of the recording. It resumes if cut short.

        Parameters
        ----------
        x, y : DataArray
            Two of this job's streams; y has no cells.
        cues : Cues, optional

        Returns
        -------
        TimeSearch
        """
        recipe = self.recipe
        checkpoint = functools.partial(self.cache.checkpoint, self._key("over time"))
        return TimeSearch.of(x, y, recipe.measure, recipe.window, recipe.search, cues, checkpoint)

    def searched(self, name: str) -> xr.DataArray:
        """A stream as `evidence` reads it: also beyond the job's clock, as far as the lags reach.

        Parameters
        ----------
        name : str
            Of one of the recipe's streams.

        Returns
        -------
        DataArray
        """
        chain, reach = self._chain(name), frames(self.recipe.search.max_lag, self.clock.step)
        signal = self.open(chain)
        own = self.clock.between(max(signal.start, self._span[0]), min(signal.stop, self._span[1]))
        clock = widened_clock(self.clock, own, reach)
        if clock == self.clock and name in ("x", "y"):
            stream: xr.DataArray = getattr(self, name)
            if stream.chunks and reader_for(stream).is_small:  # the head will read it again
                vars(self)[name] = stream = self.keep("the features", stream)
            return stream
        return self._side(name, clock)

    def keep(self, name: str, stream: xr.DataArray) -> xr.DataArray:
        """Compute a costly lazy array once, in parallel, to read it many times.

        Parameters
        ----------
        name : str
            Tells it from the other arrays that this job keeps, and labels the progress bar.
        stream : DataArray
            Any array whose first dim is ``time``.

        Returns
        -------
        DataArray
            The same values: in memory if they are few, and otherwise read from the cache.
        """
        reader, times = reader_for(stream), stream.get_index("time")
        if reader.is_small:
            kept = reader.load(stage=f"computing {name}").assign_coords(time=times)
        else:
            cached = Cached.of(reader, self.cache, self._key(name)).fill(f"computing {name}")
            kept = cached.to_stream(times.to_numpy())
        return kept.rename(stream.name).assign_attrs(stream.attrs)

    def save(self, result: xr.Dataset) -> None:
        """Write ``result.zarr``, block by block, with the recipe and the library versions.

        Parameters
        ----------
        result : Dataset
            Its arrays may be lazy.
        """
        write_result(self.folder / "result.zarr", result, self.recipe)

    def run_again(self) -> None:
        """Have the next run repeat this job, as when one of its files could not be written."""
        self.stamps[str(self.folder)] = "unfinished"  # no file's stamp, so never current

    def tidy(self) -> None:
        """Drop what was cached for this recipe alone. Its result makes that needless."""
        for key in self._scratch:
            self.cache.drop(key)

    def _whole_clock(self) -> Clock:
        check_dates(x := self.open(self.recipe.x), y := self.open(self.recipe.y))
        return self.recipe.clock(x, y)

    def _key(self, name: str) -> str:
        recipe = self.recipe
        stamp_files(self.stamps, recipe.measure, recipe.head, folders=False)
        streams = self._stream_keys, repr(self.clock)
        key = digest(name, self.source, self.stamps, streams, recipe.describe(), code_of(recipe))
        self._scratch.add(key)
        return key
