"""What the four interfaces share: a name, validated parameters and a calibration."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar

from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from corrkit.clock import frames
from corrkit.errors import UsageError, suggest
from corrkit.hooks import Kind
from corrkit.registry import installed

Array = NDArray[Any]
State = dict[str, Array]
"""What calibration learnt. Plain arrays, so that it can be stored without pickle."""

Location = tuple[str | int, ...]
Built = TypeVar("Built", bound="Component")


def _checked_span(value: Any) -> Any:
    frames(value, step=1.0)
    return value


Length = Annotated[int | str, PlainValidator(_checked_span, json_schema_input_type=int | str)]
"""The type of a parameter that is a number of frames or a duration; see `corrkit.frames`."""


class Settings(BaseModel):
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
                facts = {"key": key, "hint": suggest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", facts)
        return given


def first_problem(error: ValidationError) -> tuple[Location, str]:
    """The place of a validation error, as keys and positions, and its cause in plain words."""
    problem = error.errors()[0]
    unknown = (problem["ctx"]["key"],) if problem["type"] == "unknown_key" else ()
    message = problem["msg"].removeprefix("Value error, ")
    return (*problem["loc"], *unknown), message[0].lower() + message[1:]


class Component(Settings):
    """A step of an analysis. Its fields are its parameters, in Python and in recipes alike."""

    kind: ClassVar[Kind]
    name: ClassVar[str]
    _state: State = PrivateAttr(default_factory=dict)

    @property
    def state(self) -> State:
        """The calibration; empty until there has been one."""
        return self._state

    def with_state(self, state: State) -> Self:
        """A copy that holds this calibration."""
        copy = self.model_copy()
        copy._state = state
        return copy

    def describe(self) -> dict[str, Any]:
        """The name and every parameter, as a recipe would give them."""
        name = getattr(self, "name", type(self).__name__)
        return {"name": name, **self.model_dump(mode="json", exclude_none=True)}


class ByName:
    """Marks a field that takes a component, its name, or a table of ``name`` and parameters.

    For example ``measure: Annotated[CorrespondenceMeasure, ByName()]``.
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
    if not isinstance(name := parameters.pop("name", None), str):
        raise UsageError(f"expected the name of a {interface.kind}, or a table with a name")
    component: Built = installed().load(interface.kind, name).model_validate(parameters)
    return component


def build(interface: type[Built], given: Built | str | Mapping[str, Any]) -> Built:
    """Make a component from its name, or from a table of its name and parameters."""
    try:
        return _from_description(interface, given)
    except ValidationError as error:
        place, cause = first_problem(error)
        name = given["name"] if isinstance(given, Mapping) else given
        raise UsageError(f"{'.'.join(map(str, (name, *place)))}: {cause}") from None
