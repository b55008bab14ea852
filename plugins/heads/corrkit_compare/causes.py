"""What ``--given`` and ``--direction`` add to a comparison."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import corrkit
from corrkit import Answer, Chain, InputError, Job, Recipe, UsageError
from corrkit_compare import sides
from corrkit_compare.trials import CellIndex

_USUAL_REACH = 24  # frames of lag
_STEPS: dict[str, list[Any]] = {
    "sensor": [],
    "sound": [{"name": "mel", "bands": 16}, "decibels"],
    "video": [{"name": "motion", "block": 20}, {"name": "cells", "size": 6}],
}


def given_names(recipe: Recipe) -> tuple[str, ...]:
    """The streams that are taken out of both sides."""
    return tuple(name for name in recipe.streams if name.startswith("given"))


def with_given(job: Job, own: sides.Options, both: sides.Options, together: bool) -> Job:
    """An opened job whose sides leave out what the given streams explain."""
    if not (names := given_names(job.recipe)):
        if own:
            raise UsageError("there is no given file to take these options; pass --given")
        return job
    streams = {name: _opened(job, job.recipe.streams[name], own, both, together) for name in names}
    x, y = (
        chain.model_copy(update={"given": names, "given_in": chain.given_in or _where(job, chain)})
        for chain in (job.recipe.x, job.recipe.y)
    )
    return job.changed(x=x, y=y, streams=job.recipe.streams | streams)


def _where(job: Job, chain: Chain) -> str:
    """A sensor's envelope, and each of its time scales, is made of the samples that are left."""
    return "samples" if sides.sort_of(job, chain) == "sensor" and not chain.steps else "features"


def _opened(
    job: Job, chain: Chain, own: sides.Options, both: sides.Options, together: bool
) -> Chain:
    chain = sides.configured(job, chain, "the given file", own, both)
    sort, compared = sides.sort_of(job, chain), (job.recipe.x, job.recipe.y)
    again = sides.origin(job, chain) in [sides.origin(job, side) for side in compared]
    if again and not (chain.steps or getattr(chain.modality, "columns", None)):
        raise InputError("the given file is also X or Y; choose its part with --given-columns")
    chain = sides.restarted(chain) if together else chain
    sides.check_times(job.open(job.recipe.x), job.open(chain), "X", "the given file")
    return Chain(**dict(chain) | {"steps": chain.steps or _STEPS[sort]})


def with_direction(answer: Answer, job: Job, best: CellIndex, rate: float) -> Answer:
    """Add which side of the best pair leads. `job` is the reported trial, `rate` the highest."""
    untold = replace(answer, values=answer.values | {"leads": None, "leads_p_values": None})
    if not answer.values["found"]:
        return untold
    x, y = (_unfiltered(chain) for chain in (job.recipe.x, job.recipe.y))
    if "video" not in (sides.sort_of(job, x), sides.sort_of(job, y)):
        job = job.changed(x=x, y=y, rate=rate)
    reach = max(_USUAL_REACH, round(2 * abs(answer.values["lag_ms"]) / 1000 / job.clock.step))
    cells = (v.isel(best, missing_dims="ignore", drop=True) for v in (job.x, job.y))
    try:
        result = corrkit.direction(*cells, max_lag=reach, level=job.recipe.search.level)
    except InputError as error:
        return replace(untold, sentence=f"{answer.sentence} No leader can be told: {error}.")
    values = answer.values | {"leads": result.leads, "leads_p_values": list(result.p_values)}
    return replace(answer, sentence=f"{answer.sentence} {result.sentence}", values=values)


def _unfiltered(chain: Chain) -> Chain:
    """A trial's chain without its filters, which mix each frame's future into it."""
    last = [step.name for step in chain.steps[-3:]]
    filtered = last in (["robust", "whiten", "robust"], ["robust", "detrend", "robust"])
    return chain.model_copy(update={"steps": chain.steps[:-3]}) if filtered else chain
