"""What the checks of all four interfaces share."""

from __future__ import annotations

import contextlib
import json
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.interfaces.component import Component, State
from corrkit.io.sources import suffix_of

Sent = TypeVar("Sent")


class ContractError(AssertionError):
    """A component does not keep the contract of its interface."""


@contextlib.contextmanager
def promise(component: Component, wording: str) -> Iterator[None]:
    """Whatever goes wrong in this block breaks the promise."""
    try:
        yield
    except ContractError:
        raise
    except Exception as error:
        cause = error if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
        raise ContractError(f"{type(component).__name__}: {wording}, but {cause}") from error


def require(holds: Any, otherwise: str) -> None:
    """An assertion that also works under ``python -O``."""
    if not holds:
        raise AssertionError(otherwise)


def require_equal(found: Any, expected: Any, tolerance: float) -> None:
    """Equal shapes, NaN in the same places, and values within a fraction of the largest."""
    a, b = np.asarray(found, float), np.asarray(expected, float)
    require(a.shape == b.shape, f"the shape is {a.shape} where {b.shape} was expected")
    largest = np.abs(b[np.isfinite(b)]).max(initial=0)
    agree = np.isclose(a, b, rtol=0, atol=tolerance * largest + 1e-12, equal_nan=True)
    if not agree.all():
        at = tuple(np.argwhere(~agree)[0].tolist())
        raise AssertionError(
            f"{(~agree).sum()} of {agree.size} values differ: "
            f"{list(at)} is {a[at]:.9g} where {b[at]:.9g} was expected"
        )


def require_plain(state: State) -> None:
    """A calibration can be stored without pickle."""
    for key, value in state.items():
        plain = isinstance(value, np.ndarray) and not value.dtype.hasobject
        require(plain, f"the state {key!r} is not an array of numbers")


def sent(thing: Sent) -> Sent:
    """The copy that a worker would receive."""
    copy: Sent = pickle.loads(cloudpickle.dumps(thing))
    return copy


def check_component(component: Component) -> None:
    """A component has a name, can be written in a recipe, and can be sent to a worker."""
    with promise(component, "it must have a name"):
        require(isinstance(getattr(component, "name", None), str), 'there is no `name = "..."`')
    with promise(component, "its parameters must survive being written down"):
        written = json.loads(json.dumps(component.describe()))
        again = type(component).model_validate({k: v for k, v in written.items() if k != "name"})
        require(again.model_dump() == component.model_dump(), f"{written} comes back as {again!r}")
    with promise(component, "it must pickle"):
        sent(component)


def require_refusal(source: str, use: Callable[[str], Any]) -> None:
    """`use` must raise `InputError` for a file of noise with the suffix of `source`."""
    with tempfile.TemporaryDirectory() as folder:
        junk = Path(folder, f"junk{suffix_of(source)}")
        junk.write_bytes(np.random.default_rng(0).bytes(3000))
        try:
            use(str(junk))
        except InputError:
            return
    raise AssertionError("it took a file of random bytes")


@contextlib.contextmanager
def small_blocks(most_bytes: int) -> Iterator[None]:
    """Cut work into blocks of this size, so that even a small input is cut."""
    usual, scheduling.BLOCK_BYTES = scheduling.BLOCK_BYTES, most_bytes
    try:
        yield
    finally:
        scheduling.BLOCK_BYTES = usual
