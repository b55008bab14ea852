"""Pairings: recipes that say how one kind of signal is compared with another."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, PositiveFloat

import corrkit
from corrkit import Answer, Chain, Head, InputError, Job, Recipe, Sketch, UsageError
from corrkit_align.matching import Match, Matcher, Side
from corrkit_align.sources import Source
from corrkit_align.waveforms import chance_of, refined

_PREFIX = "align-"
_VALUES = 1 << 25  # in a sketch; a longer recording keeps fewer cells
_CELL_PAIRS = 160  # of which a picture against a picture gets the square root on each side


class Pairing(Head):
    """Marks a recipe as one of ``align``'s ways to compare two kinds of signal."""

    name = "pairing"

    x: str = Field(
        default="sensor", description="picture, sound, sensor, events, or a modality's name."
    )
    y: str = Field(default="sensor", description="The same for the recipe's other side.")
    rank: int = Field(default=50, description="Lower ranks are tried first.")
    relation: Literal["alike", "linear", "kernel", "signed kernel"] = Field(
        default="linear", description="What is searched for; see `Sketch`."
    )
    components: int = Field(default=6, ge=1, description="Of each cell, unless they are alike.")
    whitening: float = Field(default=0.0, ge=0, le=1, description="As for `Sketch.of`.")
    speeds: tuple[PositiveFloat, ...] = Field(
        default=(), description="Ratios of the two clocks to try besides 1, and their inverses."
    )
    waveforms: bool = Field(default=False, description="Refine two sounds to the sample.")

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        return dict.fromkeys(("measure", "search"), "searches for its `relation`, at every lag")

    def answer(self, job: Job) -> Answer:
        raise UsageError(f"{job.recipe.name} is a pairing; give it to corrkit align as --pairing")

    def sides(
        self, recipe: Recipe, reference: Source, other: Source, turned: bool
    ) -> list[tuple[Source, str, Chain, float]]:
        """The kind, the chain and the rate of the reference's stream, then of the other's."""
        roles = [(self.x, recipe.x), (self.y, recipe.y)][:: -1 if turned else 1]
        sides = [(source, *role) for source, role in zip((reference, other), roles, strict=True)]
        rates = [source.signal(kind).rate for source, kind, _ in sides]
        rate = recipe.rate or min(*rates, recipe.max_rate or rates[0])
        return [(*side, rate) for side in sides]

    def match(
        self, recipe: Recipe, reference: Source, other: Source, turned: bool, level: float
    ) -> Match:
        """Compare two recordings; `turned` says that the reference takes the recipe's y."""
        x, y = (self._side(*side) for side in self.sides(recipe, reference, other, turned))
        speeds = sorted(
            {1.0, *self.speeds, *(1 / s for s in self.speeds)}, key=lambda s: abs(s - 1)
        )
        piece = corrkit.frames(recipe.window, x.clock.step)
        sounds = [each.signal("sound") for each in (reference, other) if self.waveforms]
        confirm = functools.partial(chance_of, sounds[0], sounds[1]) if sounds else None
        match = Matcher(x, y, piece, level, speeds, confirm).match()
        if sounds and match.reliable:
            match = replace(match, times=refined(sounds[0], sounds[1], match.times))
        return replace(match, pairing=recipe.name, by_lips={self.x, self.y} == {"picture", "sound"})

    def _side(self, source: Source, kind: str, chain: Chain, rate: float) -> Side:
        def sketched() -> Side:
            stream = source.stream(kind, chain, rate)
            cells = round(_CELL_PAIRS**0.5) if self.x == self.y else _CELL_PAIRS
            cells = max(1, min(cells, _VALUES // (len(stream) * self.components)))
            sketch = Sketch.of(stream, self.relation, self.components, cells, self.whitening)
            if not sketch.columns.any():
                raise InputError(f"the {kind} of {source.name} never changes, or is too short")
            return Side(sketch, corrkit.clock_of(stream))

        settings = self.relation, self.components, self.whitening
        key = kind, chain.model_dump_json(), rate, settings, self.x == self.y
        return source.memo.get(key, sketched)


def load_pairings(given: Sequence[Any] = ()) -> list[Recipe]:
    """Some pairings or, by default, all that are installed; the best evidence first."""
    names = given or [n for n in corrkit.installed_names("recipe") if n.startswith(_PREFIX)]
    ranked: list[tuple[int, int, Recipe]] = []
    for recipe in map(corrkit.load_recipe, names):
        if not isinstance(recipe.head, Pairing):
            raise UsageError(f"the recipe {recipe.name} is no pairing: its head must be 'pairing'")
        ranked.append((recipe.head.rank, len(ranked), recipe))
    return [recipe for *_, recipe in sorted(ranked)]


def choices(
    pairings: Sequence[Recipe], x: Source, y: Source, alike: bool = False
) -> list[tuple[Recipe, bool]]:
    """The pairings that suit two recordings, each with whether they take its sides turned round.

    With `alike`, only those that compare one kind with itself.
    """
    found = []
    for recipe in pairings:
        head = recipe.head
        assert isinstance(head, Pairing)
        if alike and head.x != head.y:
            continue
        for turned in (False, True) if head.x != head.y else (False,):
            first, second = (head.y, head.x) if turned else (head.x, head.y)
            found += [(recipe, turned)] if first in x.kinds and second in y.kinds else []
    return found
