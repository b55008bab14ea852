"""What ``--given`` and ``--direction`` add to a comparison."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import corrkit
from corrkit import Answer, Chain, InputError, Job, Recipe, UsageError
from corrkit_compare import sides
from corrkit_compare.trials import ASPECTS, CellIndex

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
    found, (x, y) = answer.values["found"], map(_unfiltered, (job.recipe.x, job.recipe.y))
    if "video" not in (sides.sort_of(job, x), sides.sort_of(job, y)):
        job = job.changed(x=x, y=y, rate=rate)
    lag = found * abs(answer.values["lag_ms"]) / 1000 / job.clock.step
    # The levels come first, since an envelope blurs time.
    levels = best | {dim: 0 for dim in ASPECTS if dim in best}
    places = [levels, best] if found and best != levels else [levels]
    tests = len(places) * (1 if found else max(1, answer.values["pair_count"]))
    try:
        for place in places:
            result = corrkit.direction(
                *(v.isel(place, missing_dims="ignore", drop=True) for v in (job.x, job.y)),
                max_lag=max(_USUAL_REACH, round(2 * lag)),
                level=job.recipe.search.level / tests,
            )
            if result.leads:
                break
    except InputError as error:
        said, leads, p_values = f"No leader can be told: {error}.", None, None
    else:
        said, leads = result.sentence, result.leads
        p_values = [min(1.0, float(f"{tests * p:.3g}")) for p in result.p_values]
        if leads and not found:
            said = f"But one's past does foretell the other (p = {min(p_values):.2g}). {said}"
    values = answer.values | {"leads": leads, "leads_p_values": p_values}
    return replace(answer, sentence=f"{answer.sentence} {said}", values=values)


def _unfiltered(chain: Chain) -> Chain:
    """A trial's chain without its filters, which mix each frame's future into it."""
    last = [step.name for step in chain.steps[-3:]]
    filtered = last in (["robust", "whiten", "robust"], ["robust", "detrend", "robust"])
    return chain.model_copy(update={"steps": chain.steps[:-3]}) if filtered else chain
