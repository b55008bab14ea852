"""What a recipe learns from a stretch of signal, so that it can be used on another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import xarray as xr

from corrkit.batch.job import Job
from corrkit.errors import InputError, UsageError
from corrkit.execution import scheduling
from corrkit.interfaces.component import State, build
from corrkit.interfaces.extractor import FeatureExtractor, StreamStep
from corrkit.interfaces.head import Answer, Head
from corrkit.interfaces.measure import as_measure
from corrkit.interfaces.modality import ArraySignal, Signal
from corrkit.io import snapshots
from corrkit.io.secrets import redacted
from corrkit.io.sources import shown
from corrkit.recipes.loading import RecipeSource, load_recipe
from corrkit.recipes.model import Recipe
from corrkit.scoring.scorer import calibration
from corrkit.streams.alignment import Pair, window_frames
from corrkit.streams.arrays import clock_of
from corrkit.streams.extraction import extracted
from corrkit.streams.readers import reader_of
from corrkit.streams.steps import run_steps, split_chain

KIND = "live recipe"
"""What a saved run is called in its file."""


class _NoHead(Head):
    def answer(self, job: Job) -> Answer:
        raise UsageError("the recipe names no head")


def live_recipe(source: RecipeSource, settings: Mapping[str, Any] | None = None) -> Recipe:
    """As `load_recipe`, but a dictionary may leave out the head, for which there is no use."""
    if isinstance(source, Mapping) and not {"head", "extends"} & source.keys():
        source = {**source, "head": _NoHead()}
    return load_recipe(source, settings, headless=True)


def _basis(recipe: Recipe) -> list[Any]:
    """The settings that a calibration depends on."""
    chains = [[step.describe() for step in chain.steps] for chain in (recipe.x, recipe.y)]
    return list(redacted([*chains, recipe.measure.describe()]))  # as a saved state holds them


@dataclass(frozen=True)
class Calibration:
    """The scales and bandwidths that a recipe's steps and measure learn. See `Calibration.of`.

    Parameters
    ----------
    basis : list
        The steps of x, those of y, and the measure, as a recipe describes them.
    shapes : list
        The shape of a frame of each side, as its first extractor makes it.
    steps : list
        For each side, the state of each step after the first extractor.
    measure : list
        The measure's state for each group of cells; empty if it has none.
    """

    basis: list[Any]
    shapes: list[list[int]]
    steps: list[list[State]]
    measure: list[State]

    @classmethod
    def of(
        cls,
        recipe: RecipeSource,
        recording: snapshots.File | tuple[Signal | xr.DataArray, Signal | xr.DataArray],
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """The calibration that a batch run makes of a recording.

        Parameters
        ----------
        recipe, settings
            As for `corrkit.load_recipe`.
        recording : path, or a pair of Signal or DataArray
            A file that `Live.save` wrote gives the calibration in it.

        Returns
        -------
        Calibration
        """
        chosen = live_recipe(recipe, settings)
        if not isinstance(recording, tuple) and snapshots.is_snapshot(recording):
            with snapshots.reading(recording, KIND) as saved:
                if saved["calibration"] is None:
                    raise InputError(f"{recording}: it was saved before its warm-up was over")
                return cls(**saved["calibration"])
        raw = _first_streams(chosen, recording)
        rest = [split_chain(chain.steps)[1] for chain in (chosen.x, chosen.y)]
        outputs, steps = zip(
            *map(run_steps, (reader_of(v, clock_of(v)) for v in raw), rest), strict=True
        )
        x, y = (
            chain.renamed(output.to_stream())
            for chain, output in zip(chosen.chains, outputs, strict=False)
        )
        window = window_frames(chosen.window, clock_of(x).step, chosen.measure)
        return cls.gathered(chosen, window, [v.shape[1:] for v in raw], steps, x, y)

    @classmethod
    def gathered(
        cls,
        recipe: Recipe,
        window: int,
        shapes: Sequence[Sequence[int]],
        steps: Sequence[Sequence[StreamStep]],
        x: xr.DataArray,
        y: xr.DataArray,
    ) -> Self:
        """From calibrated steps, and the streams that they make, for the measure to learn from."""
        measures = scheduling.run(calibration(Pair.of(x, y), recipe.measure, window)).measures
        states = [[step.state for step in side] for side in steps]
        return cls(
            _basis(recipe), list(map(list, shapes)), states, [m.state for m in measures if m.state]
        )

    def check(self, recipe: Recipe) -> None:
        """Refuse a recipe that this calibration was not made for."""
        if self.basis == _basis(recipe):
            return
        # Built anew, so that a parameter which a saved state does not name takes its default.
        interface: Any = FeatureExtractor
        *chains, measure = self.basis
        basis: list[Any] = [
            [build(interface, step).describe() for step in steps] for steps in chains
        ]
        basis.append(as_measure(measure).describe())
        parts = zip(("steps for x", "steps for y", "measure"), basis, _basis(recipe), strict=True)
        for part, ours, theirs in parts:
            if ours != theirs:
                raise UsageError(
                    f"the calibration was made with a recipe that differs in its {part}"
                )

    def applied(self, recipe: RecipeSource) -> Recipe:
        """The recipe with this calibration, so that a batch run makes none of its own."""
        chosen = live_recipe(recipe)
        self.check(chosen)
        if len(self.measure) > 1:
            raise UsageError("a recipe cannot hold a measure's calibration for crossed cell dims")
        return with_states(chosen, self.steps, self.measure[0] if self.measure else {})


def with_states(recipe: Recipe, steps: Sequence[Sequence[State]], measure: State) -> Recipe:
    """A recipe whose measure, and whose steps after each side's first, hold these states."""
    changes: dict[str, Any] = {"measure": recipe.measure.with_state(measure)} if measure else {}
    for name, chain, states in zip("xy", (recipe.x, recipe.y), steps, strict=True):
        rest = split_chain(chain.steps)[1]
        ready = (step.with_state(state) for step, state in zip(rest, states, strict=True))
        first = chain.steps[: len(chain.steps) - len(rest)]
        changes[name] = chain.model_copy(update={"steps": (*first, *ready)})
    return recipe.model_copy(update=changes)


def _first_streams(recipe: Recipe, recording: Any) -> list[xr.DataArray]:
    """What each side's first extractor makes of a recording."""
    chains = recipe.x, recipe.y
    firsts = [split_chain(chain.steps)[0] for chain in chains]
    if isinstance(recording, tuple):
        x, y = (ArraySignal(v) if isinstance(v, xr.DataArray) else v for v in recording)
        clock = recipe.clock(x, y)
        return [
            extracted(v, first, clock).to_stream() for v, first in zip((x, y), firsts, strict=True)
        ]
    job = Job(recipe, str(recording), Path())
    try:
        return [
            job.stream(chain.model_copy(update={"steps": (first,), "rename": None}))
            for chain, first in zip(chains, firsts, strict=True)
        ]
    except InputError as error:
        raise InputError(f"{shown(job.source)}: {error}") from None
