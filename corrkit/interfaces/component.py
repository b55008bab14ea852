"""What the four interfaces share: a name, validated parameters and a calibration."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args

from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from corrkit.errors import UsageError, suggest
from corrkit.io.secrets import redacted
from corrkit.plugin.hooks import Kind
from corrkit.plugin.registry import installed

Array = NDArray[Any]
State = dict[str, Array]
"""What calibration learnt. Plain arrays, so that it can be stored without pickle."""

Location = tuple[str | int, ...]
Built = TypeVar("Built", bound="Component")
Checked = TypeVar("Checked", bound="Parameters")

_TYPE_NAME = re.compile(r"(constrained-)?(int|float|str|bool)|.*\[.*\]")
_WANTED = {
    kind: words
    for words, kinds in {
        "a list": "tuple_type list_type",
        "a table": "model_type dict_type",
        "a whole number": "int_type int_parsing int_from_float",
        "a number": "float_type float_parsing",
        "true or false": "bool_type bool_parsing",
        "text": "string_type",
    }.items()
    for kind in kinds.split()
}


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


_NAMES_A_FILE = BeforeValidator(_as_text)
FileName = Annotated[str, _NAMES_A_FILE]
"""The type of a parameter that is a path or URL.

Results and cached features are made again when that file changes. In a recipe file, a relative
path starts from that file's folder.
"""


def _holds_files(annotation: Any) -> bool:
    return annotation is _NAMES_A_FILE or any(map(_holds_files, get_args(annotation)))


def files_in(
    value: Any, location: Location = (), named: bool = False
) -> Iterator[tuple[Location, str]]:
    """Each file that a parameter within `value` names, with the keys that lead to it."""
    if isinstance(value, os.PathLike) or (named and isinstance(value, str)):
        yield location, os.fspath(value)
    elif isinstance(value, BaseModel):
        for key, field in type(value).model_fields.items():
            declared = any(map(_holds_files, [field.annotation, *field.metadata]))
            yield from files_in(getattr(value, key), (*location, key), declared)
    elif isinstance(value, dict | tuple | list):
        for slot, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from files_in(item, (*location, slot), named)


class Parameters(BaseModel):
    """Frozen, validated parameters. An unknown key is answered with the nearest known one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                facts = {"key": key, "hint": suggest(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", facts)
        return given


def first_problem(error: ValidationError) -> tuple[Location, str]:
    """The place of a validation error, as keys and positions, and its cause in plain words."""
    problems = error.errors()
    first, keys = problems[0], _keys(problems[0]["loc"])
    if first["type"] == "unknown_key":
        return (*keys, first["ctx"]["key"]), first["msg"]
    # A value that may have several types fails once for each.
    alike = [problem for problem in problems if _keys(problem["loc"]) == keys]
    wanted = [_WANTED.get(p["type"]) or p["msg"].partition("Input should be ")[2] for p in alike]
    wanted = [re.sub("^(?=greater|less)", "a number ", words) for words in wanted]
    if not all(wanted):
        message = "it is missing" if first["type"] == "missing" else first["msg"]
        message = message.removeprefix("Value error, ")
        return keys, message[0].lower() + message[1:]
    given = reprlib.repr(redacted(first["input"]))
    cause = f"expected {' or '.join(dict.fromkeys(wanted))}, not {given}"
    words = re.findall("'([^']*)'", " ".join(wanted))
    hint = suggest(first["input"], words) if isinstance(first["input"], str) else ""
    return keys, f"{cause}; {hint}" if hint.endswith("?") else cause


def _keys(location: Location) -> Location:
    """A location without the names of the types that pydantic tried."""
    return tuple(key for key in location if not _TYPE_NAME.fullmatch(str(key)))


class Component(Parameters):
    """A step of an analysis. Its fields are its parameters, in Python and in recipes alike."""

    kind: ClassVar[Kind]
    name: ClassVar[str]
    _state: State = PrivateAttr(default_factory=dict)

    @property
    def state(self) -> State:
        """The calibration; empty until there has been one."""
        return self._state

    def with_state(self, state: State) -> Self:
        """A copy that holds a calibration.

        Parameters
        ----------
        state : dict of ndarray
            From ``calibrate``.

        Returns
        -------
        Component
        """
        copy = self.model_copy()
        copy._state = state
        return copy

    def describe(self) -> dict[str, Any]:
        """The name and every parameter, as a recipe would give them."""
        name = getattr(self, "name", type(self).__name__)
        return {"name": name, **self.model_dump(mode="json", exclude_none=True)}


class ByName:
    """Marks a parameter that takes a component, its name, or a table of its name and parameters.

    Examples
    --------
    >>> from corrkit import CorrespondenceMeasure, StreamStep
    >>> class Gate(StreamStep):
    ...     by: Annotated[CorrespondenceMeasure, ByName()]
    """

    def __get_pydantic_core_schema__(
        self, source: type[Component], handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda given: _from_description(source, given),
            serialization=core_schema.plain_serializer_function_ser_schema(Component.describe),
            json_schema_input_schema=core_schema.any_schema(),
            metadata={"pydantic_js_updates": {"x-corrkit-kind": source.kind}},
        )


def _from_description(interface: type[Built], given: Any) -> Built:
    if isinstance(given, interface):
        return given
    parameters = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = parameters.pop("name", None)
    if isinstance(name, type) and issubclass(name, interface):
        return name.model_validate(parameters)
    if not isinstance(name, str):
        hint = suggest("", installed().names(interface.kind))
        raise UsageError(f"expected the {interface.kind}'s name, or a table with a name; {hint}")
    component: Built = installed().load(interface.kind, name).model_validate(parameters)
    return component


def build(interface: type[Built], given: Built | str | Mapping[str, Any]) -> Built:
    """Make a component from its name, or from a table of its name and parameters."""
    try:
        return _from_description(interface, given)
    except ValidationError as error:
        name = given["name"] if isinstance(given, Mapping) else given
        raise _refusal(error, getattr(name, "name", name)) from None


def validated(model: type[Checked], values: Mapping[str, Any]) -> Checked:
    """Parameters from keyword arguments. A wrong one raises `UsageError`, which names it."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _refusal(error) from None


def _refusal(error: ValidationError, *outer: Any) -> UsageError:
    location, cause = first_problem(error)
    return UsageError(f"{'.'.join(map(str, (*outer, *location)))}: {cause}")
