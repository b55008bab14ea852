"""Run a chain of stream steps. Batch and live runs both go through here."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import UsageError
from corrkit.execution import scheduling
from corrkit.interfaces.component import Array
from corrkit.interfaces.extractor import FeatureExtractor, StreamStep
from corrkit.streams.blocks import (
    SEGMENT_START,
    concatenated,
    row_bytes,
    segment_rows,
    segment_starts,
    template_of,
    times_of,
    with_moving_coords,
    zeros_like,
)
from corrkit.streams.readers import Computed, Reader, widened
from corrkit.streams.resampling import Resample

_COPIES = 2  # of a step's input and output: its margins and what it makes on the way


def split_chain(steps: Sequence[FeatureExtractor]) -> tuple[FeatureExtractor, list[StreamStep]]:
    """The step that reads the signal, which is `Resample` unless one is given, and the others."""
    reads = bool(steps) and not isinstance(steps[0], StreamStep)
    rest = steps[1:] if reads else steps
    for step in rest:
        if not isinstance(step, StreamStep):
            raise UsageError(f"{step.name!r} reads the signal itself, so it must be the first step")
    return steps[0] if reads else Resample(), [s for s in rest if isinstance(s, StreamStep)]


def apply_step(
    step: StreamStep, block: xr.DataArray, frame_step: float, memory: dict[str, Any] | None = None
) -> xr.DataArray:
    """Transform each segment of a block on its own. Times and moving coordinates carry over.

    With a `memory`, the step resumes from the block before.
    """
    looks_around = any(step.margin(frame_step))
    segments = segment_rows(segment_starts(block)) if looks_around else []
    outputs = []
    for part in [block[rows] for rows in segments] if segments[1:] else [block]:
        if memory and segment_starts(part)[0]:
            memory.clear()
        output = (
            step.transform(part, frame_step)
            if memory is None
            else step.resume(part, frame_step, memory)
        )
        if len(output) != len(part):
            name = type(step).__name__
            raise UsageError(f"{name}.transform gave {len(output)} frames for {len(part)}")
        if "time" not in output.coords:
            output = output.assign_coords(time=times_of(part))
        outputs.append(with_moving_coords(output, part))
    return concatenated(outputs)


def _step_rows(step: StreamStep, source: Reader, rows: slice) -> xr.DataArray:
    clock = source.clock
    before = step.margin_at(clock[rows.start :].start, clock.step)
    reach = source.clip(widened(rows, before, step.margin(clock.step)[1]))
    output = apply_step(step, source.read(reach), clock.step)
    return output if reach == rows else output[widened(rows, reach.start, -reach.start)]


class _Transformed(Computed):
    @property
    def row_bytes(self) -> int:
        source: Reader = self.inputs[1]
        return max(
            source.row_bytes, _COPIES * (row_bytes(source.template) + row_bytes(self.template))
        )

    @property
    def held(self) -> slice:
        source: Reader = self.inputs[1]
        return source.held

    def segment_starts(self) -> Array:
        source: Reader = self.inputs[1]
        marked = SEGMENT_START in source.template.coords
        return source.segment_starts() if marked else super().segment_starts()


def transformed(source: Reader, step: StreamStep) -> Reader:
    """The reader of what one calibrated step makes of another's rows."""
    margin = step.margin(source.clock.step)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        probe = zeros_like(source.template, source.clock[: margin[1] + 1].times)
        template = template_of(apply_step(step, probe, source.clock.step))
    return _Transformed(template, source.clock, _step_rows, (step, source), margin)


def _whole_sample(source: Reader) -> xr.DataArray:
    return scheduling.run(source.sample(), "extracting features")


def run_steps(
    source: Reader,
    steps: Iterable[StreamStep],
    sample: Callable[[Reader], xr.DataArray] = _whole_sample,
    wrap: Callable[[Reader, StreamStep], Reader] = transformed,
) -> tuple[Reader, list[StreamStep]]:
    """A chain's output, and its steps, each calibrated on a `sample` of its input."""
    ready = []
    for step in steps:
        ready.append(
            step.with_state(step.calibrate(sample(source))) if step.needs_calibration else step
        )
        source = wrap(source, ready[-1])
    return source, ready
