"""The search over cells and lags, for a lag that may change as the recording goes on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array, State
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.stats.lines import Line, Shiftable
from corrkit.stats.peaks import TAIL_POWER
from corrkit.stats.pieces import Cues, Piece, PieceScorer, runs_of, window_edges
from corrkit.stats.scan import Checkpoint
from corrkit.stats.search import Search
from corrkit.stats.sketches import Relation, Sketch
from corrkit.stats.tables import LagTable
from corrkit.streams.arrays import clock_of, in_blocks, reader_for
from corrkit.streams.readers import Reader
from corrkit.streams.segments import segments_of
from corrkit.timebase.durations import Length, frames

_WINDOWS = 3  # in a piece
_SHORTEST = 8  # frames
_SILENT = 0.01  # of the spread of y: less is rounding, which must not be scaled up
_COMPONENTS, _SKETCHED = 8, 32  # of each cell; and cells
_FEW_TASKS = 8  # are not worth a checkpoint


@dataclass(frozen=True)
class TimeSearch:
    """A search that keeps each part of a recording apart, to find where the lag changes.

    Make one with `of` or `Job.over_time`.

    Parameters
    ----------
    x : DataArray
    y : Shiftable
        Its ``values`` are y's features and then its cues, and ``along`` reads them along a line.
    scorer : PieceScorer
        The measure, the cues and the settings.
    checkpoint : callable, optional
    """

    x: xr.DataArray
    y: Shiftable
    scorer: PieceScorer
    checkpoint: Checkpoint | None = None

    @classmethod
    def of(
        cls,
        x: xr.DataArray,
        y: xr.DataArray,
        measure: CorrespondenceMeasure,
        window: Length,
        search: Search,
        cues: Cues | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> TimeSearch:
        """Prepare a search. Only y is read now, and is held whole.

        Parameters
        ----------
        x : DataArray
            ``(time, *cells, feature)``, perhaps lazy.
        y : DataArray
            ``(time, feature)``, on the same ticks. It may begin and end at other times.
        measure : CorrespondenceMeasure
        window : int or str
            Frames, or a duration.
        search : Search
            Its ``floor``, ``neighbours`` and ``seed`` are used.
        cues : Cues, optional
        checkpoint : callable, optional
            Keeps finished blocks; `Job.over_time` gives one.

        Returns
        -------
        TimeSearch
        """
        if y.ndim != 2:
            raise InputError("a search over time needs a y with no cells, such as a sound")
        step, values = clock_of(x).step, reader_for(y).load().to_numpy()
        values = np.where(np.isfinite(values), values, 0).astype(np.float32)
        values = np.hstack([values, cues.of_y(values, step)]) if cues else values
        size = max(frames(window, step), _SHORTEST, measure.shortest_window)
        told = measure.for_rate(1 / step).for_window(size)
        scorer = PieceScorer(told, cues, search, size, step, y.shape[1])
        return cls(x, Shiftable(values, float(y["time"][0]), step), scorer, checkpoint)

    @property
    def step(self) -> float:
        """The seconds from one frame to the next."""
        return self.scorer.step

    @property
    def window(self) -> int:
        """The frames in a window."""
        return self.scorer.window

    @cached_property
    def edges(self) -> Array:
        """(frames + 1,): when each frame of x begins, and when the last ends."""
        times = self.x["time"].to_numpy()
        return np.asarray(np.append(times, times[-1] + self.step) - self.step / 2)

    @cached_property
    def segments(self) -> list[slice]:
        """The rows of each segment of x."""
        return segments_of(self.x)

    @cached_property
    def pieces(self) -> list[slice]:
        """The rows of each piece. Long segments are cut evenly, and the briefest left out."""
        least = max(_SHORTEST, self.scorer.measure.shortest_window)
        return [
            slice(*ends)
            for rows in self.segments
            if (length := rows.stop - rows.start) >= least
            for count in [max(1, -(-round(length / self.window) // _WINDOWS))]
            for ends in itertools.pairwise(
                np.linspace(rows.start, rows.stop, count + 1).astype(int).tolist()
            )
        ]

    def table(self, line: Line, reach: int, pieces: Sequence[slice] | None = None) -> LagTable:
        """Score each run of windows at every lag near a line, against y played backwards.

        The work goes to the current scheduler in blocks.

        Parameters
        ----------
        line : Line
        reach : int
            The frames of lag on either side of the line.
        pieces : sequence of slice, optional
            Some of `pieces`; by default, all.

        Returns
        -------
        LagTable
        """
        pieces = self.pieces if pieces is None else pieces
        found = _joined(list(scheduling.gather(self._calls(line, reach, pieces), "scanning lags")))
        windows: list[Array] = []
        piece_of, runs = [], []
        for number, rows in enumerate(pieces):
            edges = rows.start + window_edges(rows.stop - rows.start, self.window)
            runs += (len(windows) + np.array(runs_of(len(edges) - 1))).tolist()
            windows += list(sliding_window_view(self.edges[edges], 2))
            piece_of += [number] * (len(edges) - 1)
        cuts = self.edges[[segment.start for segment in self.segments]]
        return LagTable(
            line,
            np.arange(-reach, reach + 1) * self.step * (1 + line.drift),
            np.array(windows),
            np.array(piece_of),
            np.searchsorted(cuts, np.array(windows).mean(axis=1)),
            np.array(runs),
            **found,
        )

    def shortlist(self, reach: int, speeds: Sequence[float], pieces: Sequence[slice]) -> Line:
        """The likeliest line through a few pieces by their `Sketch`es, to test with `table`.

        Parameters
        ----------
        reach : int
            The frames of lag to try, either way.
        speeds : sequence of float
            How many times as long as x the stream y may run. The first is the usual one.
        pieces : sequence of slice

        Returns
        -------
        Line
        """
        features, cues = self.scorer.features, self.scorer.cues
        relation: Relation = "signed kernel" if cues else "kernel"

        def sketch(values: Array, cue: Array) -> Sketch:
            stream = xr.DataArray(np.dstack([cue, values]), dims=("time", "cell", "feature"))
            return Sketch.of(stream, relation, _COMPONENTS, _SKETCHED, whitening=0)

        near = reach + max(abs(speed - 1) for speed in speeds) * self.edges[-1] / self.step
        ends = (self.edges[[pieces[0].start, pieces[-1].stop]] - self.y.start) / self.step
        first, end = np.clip(ends + np.array([-near, near]), 0, len(self.y.values)).astype(int)
        if end - first < _SHORTEST:
            return Line()
        values = self.y.values[first:end, None]
        columns = sketch(values[..., :features], values[..., features : features + 1]).columns[0]
        y = Shiftable(columns.T, self.y.start + first * self.step, self.step)
        totals = np.zeros((len(speeds), 2 * reach + 1))
        totals[0] = math.log(len(speeds))
        for rows, piece in zip(pieces, map(Piece.of, in_blocks(self.x, pieces)), strict=True):
            cue = cues.of_x(piece.values, self.step)[0] if cues else piece.values[..., :0]
            x = sketch(piece.values, cue)
            for total, speed in zip(totals, speeds, strict=True):
                met = y.along(self._times(rows), Line(0, speed - 1), reach).T[None].copy()
                scores = x.scores(Sketch(met, relation), np.arange(len(total)))
                total += np.logaddexp(0, np.sign(scores) * abs(scores) ** TAIL_POWER)
        row, column = divmod(int(totals.argmax()), totals.shape[1])
        return Line((column - reach) * self.step * speeds[row], speeds[row] - 1)

    @cached_property
    def _reader(self) -> Reader:
        return reader_for(self.x)

    def _times(self, rows: slice) -> Array:
        return np.asarray(self.edges[rows] + self.step / 2)

    def _calls(self, line: Line, reach: int, pieces: Sequence[slice]) -> list[Call[State]]:
        """Tasks that each read as many neighbouring pieces as fit in a block."""
        groups: list[list[slice]] = []
        for rows in pieces:
            if not groups or rows.stop - groups[-1][0].start > self._reader.block_size:
                groups.append([])
            groups[-1].append(rows)
        calls, silent = [], _SILENT * self.y.values.std(axis=0).max()
        for group in groups:
            span = slice(group[0].start, group[-1].stop)
            own = [slice(rows.start - span.start, rows.stop - span.start) for rows in group]
            times = self._times(span)
            block = _Block(self.scorer, self.y.around(times, line, reach), line, reach, silent)
            call = Call(block.scored, self._reader.call(span), times, own)
            if self.checkpoint and len(groups) > _FEW_TASKS:
                name = f"{span.start} {span.stop} {reach} {line.offset} {line.drift}"
                call = self.checkpoint(name, call)
            calls.append(call)
        return calls


@dataclass(frozen=True)
class _Block:
    """What a task needs besides its rows of x."""

    scorer: PieceScorer
    y: Shiftable
    line: Line
    reach: int
    silent: float

    def scored(self, x: xr.DataArray, times: Array, pieces: list[slice]) -> State:
        parts = []
        for rows in pieces:
            where = times[rows], self.line, self.reach
            near, null = self.y.along(*where), self.y.unrelated(*where, self.scorer.search.seed)
            heard = null.std(axis=0).max() > self.silent
            parts.append(self.scorer.table(Piece.of(x[rows]), near * heard, null * heard))
        return _joined(parts)


def _joined(parts: list[State]) -> State:
    """Each part is emptied on the way, so that no more than one array is held twice."""
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
