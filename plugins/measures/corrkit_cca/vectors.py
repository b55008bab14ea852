"""A numba type for `WIDTH` numbers side by side, so that one loop solves as many problems.

Compiled code keeps vectors in C-ordered arrays (items, WIDTH), reads them with `at`, writes them
with `put`, and combines them with one another and with plain numbers by the usual operators.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32

# Callers do not pass the first argument, which numba's own annotations miss.
_primitive: Callable[[Any], Callable[..., Any]] = intrinsic


class Vector(types.Type):
    """The type of `WIDTH` floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))  # type: ignore[no-untyped-call]


def _operands(context: Any, code: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors of the result's type; a plain number fills every lane."""
    result, vectors = signature.return_type, []
    for kind, value in zip(signature.args, arguments, strict=True):
        if not isinstance(kind, Vector):
            blank, index = context.get_value_type(result)(None), ir.IntType(32)
            number = context.cast(code, value, kind, result.dtype)
            first = code.insert_element(blank, number, index(0))
            value = code.shuffle_vector(first, blank, ir.VectorType(index, WIDTH)(None))
        vectors.append(value)
    return vectors


def _define(instruction: str, *operations: Any) -> None:
    def result(a: Any, b: Any) -> Vector | None:
        return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        operands = _operands(context, code, signature, arguments)
        return getattr(code, instruction)(*operands, flags=["contract"])

    for operation in operations:
        type_callable(operation)(lambda _: result)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(operation, *kinds)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)


def _address(context: Any, code: Any, kind: Any, array: Any, item: Any) -> Any:
    vectors = context.get_value_type(Vector(kind.dtype)).as_pointer()
    return code.gep(
        code.bitcast(context.make_array(kind)(context, code, array).data, vectors), [item]
    )


@_primitive
def at(_: Any, array: Any, item: Any) -> Any:
    """The vector ``array[item]``."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.load(_address(context, code, array, *arguments), align=4)

    return Vector(array.dtype)(array, types.intp), generate


@_primitive
def put(_: Any, array: Any, item: Any, vector: Any) -> Any:
    """Set ``array[item]``."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        code.store(arguments[2], _address(context, code, array, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, vector), generate


@_primitive
def zero(_: Any, array: Any) -> Any:
    """A vector of zeros, in the precision of `array`."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return Vector(array.dtype)(array), generate


@_primitive
def root(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        kind, name = arguments[0].type, f"llvm.sqrt.v{WIDTH}f{vector.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(code.module, ir.FunctionType(kind, [kind]), name)
        return code.call(function, arguments)

    return vector(vector), generate


@_primitive
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` where `test` is above zero and `otherwise` elsewhere."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        tested, *choices = _operands(context, code, signature, arguments)
        return code.select(code.fcmp_ordered(">", tested, tested.type(None)), *choices)

    return test(test, then, otherwise), generate
