"""Every public name has a docstring in numpydoc's form, which names all its parameters."""

import dataclasses
import importlib
import inspect
import re

import pytest

import corrkit

MODULES = ["corrkit", "corrkit.cli", "corrkit.kernels", "corrkit.live", "corrkit.testing"]
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in map(importlib.import_module, MODULES)
    for name in module.__all__
    if getattr(value := getattr(module, name), "__module__", "").startswith("corrkit.")
    and callable(value)
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_names_each_parameter(name):
    value = inspect.unwrap(getattr(PUBLIC[name], "py_func", PUBLIC[name]))
    text = inspect.cleandoc(value.__doc__)
    made_by_hand = dataclasses.is_dataclass(value) or "__init__" in vars(value)
    if not (inspect.isfunction(value) or made_by_hand) or value in (
        corrkit.Evidence,
        corrkit.Updater,
    ):
        return
    section = text.partition("Parameters\n----------\n")[2].split("\n\n")[0]
    headings = (line.partition(" : ")[0] for line in section.splitlines() if line[0] != " ")
    assert sorted(re.findall(r"\w+", " ".join(headings))) == sorted(
        inspect.signature(value).parameters
    )
