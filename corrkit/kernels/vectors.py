"""Short vectors for compiled loops, which the compiler keeps in the processor's registers.

Its own vectorising needs long loops, and those over a window or a frame's features are short.
numba's cache misses edits here, so each module that imports this one holds its checksum, which a
test keeps current.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

__all__ = ["if_below", "makers", "root", "store"]

WIDTH = 16
"""The numbers in a vector, unless `makers` is asked for more. Those take only arithmetic."""

_INDEX = ir.IntType(32)
_INDICES = ir.VectorType(_INDEX, WIDTH)
_FUSED = ["contract"]  # numba lets any instruction that has no flags be reordered
# For each size of float: the degree of exp's series, and the exponent from which it gives 0.
# Products of two affinities must stay clear of denormals, which are slow.
_SERIES = {32: (6, 40.0), 64: (12, 350.0)}


class Vector(types.Type):
    """numba's type for some floats. They take +, -, * and /, also with a number on the right."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))  # type: ignore[no-untyped-call]


def _repeated(code: Any, number: Any, width: int = WIDTH) -> Any:
    single = code.insert_element(ir.VectorType(number.type, width)(None), number, _INDEX(0))
    return code.shuffle_vector(single, single, ir.VectorType(_INDEX, width)(None))


def _converted(context: Any, code: Any, value: Any, kind: Any, to: Vector) -> Any:
    """A number or a vector, as a vector of the type `to`."""
    if not isinstance(kind, Vector):
        return _repeated(code, context.cast(code, value, kind, to.dtype), to.width)
    resize = code.fpext if kind.dtype.bitwidth < to.dtype.bitwidth else code.fptrunc
    return value if kind == to else resize(value, context.get_value_type(to))


def _address(context: Any, code: Any, signature: Any, arguments: Any, width: int = WIDTH) -> Any:
    """Where a vector begins, for arguments that start with a C-ordered array and an index."""
    kind, index_kind = signature.args[:2]
    pairs = zip(cgutils.unpack_tuple(code, arguments[1]), index_kind, strict=True)
    index = [context.cast(code, value, of, types.intp) for value, of in pairs]
    array = context.make_array(kind)(context, code, arguments[0])
    pointer = cgutils.get_item_pointer(context, code, kind, array, index)
    return code.bitcast(pointer, context.get_value_type(Vector(kind.dtype, width)).as_pointer())


def _operation(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic of a function from types to a signature and a code generator."""
    operation: Callable[..., Any] = intrinsic(define)
    return operation


def makers(width: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`load` and `like` for vectors of some width."""

    def load(_: Any, array: Any, index: Any) -> Any:
        """The vector that begins at an index, along the last axis. Bounds are not checked."""

        def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
            return code.load(_address(context, code, signature, arguments, width), align=1)

        return Vector(array.dtype, width)(array, index), generate

    def like(_: Any, array: Any, value: Any) -> Any:
        """A number or a vector, as a vector in the precision of an array."""

        def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
            return _converted(context, code, arguments[1], value, signature.return_type)

        return Vector(array.dtype, width)(array, value), generate

    return _operation(load), _operation(like)


load, like = makers(WIDTH)


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        value = _converted(context, code, arguments[2], vector, Vector(array.dtype, vector.width))
        code.store(value, _address(context, code, signature, arguments, vector.width), align=1)
        return context.get_dummy_value()

    return types.void(array, index, vector), generate


@_operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring what lies at an index from memory to the second cache. Any index is safe."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        pointer = code.bitcast(_address(context, code, signature, arguments), cgutils.voidptr_t)
        form = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(code.module, form, "llvm.prefetch.p0")
        code.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])
        return context.get_dummy_value()

    return types.void(array, index), generate


def _elementwise(emit: Callable[..., Any], result: Any = None) -> Callable[..., Any]:
    """An operation on two vectors, in the precision of the first."""

    def define(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
            return emit(code, arguments[0], _converted(context, code, arguments[1], b, a))

        return (result or a)(a, b), generate

    return _operation(define)


def _overload(operators: tuple[Any, Any], instruction: str) -> None:
    operation = _elementwise(lambda code, a, b: getattr(code, instruction)(a, b, flags=_FUSED))
    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: operation(a, b)) if type(a) is Vector else None)


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub, operator.isub), "fsub")
_overload((operator.mul, operator.imul), "fmul")
_overload((operator.truediv, operator.itruediv), "fdiv")


def _smaller(code: Any, a: Any, b: Any) -> Any:
    return code.select(code.fcmp_ordered("<", a, b), a, b)


def _larger(code: Any, a: Any, b: Any) -> Any:
    return code.select(code.fcmp_ordered(">", a, b), a, b)


def _bits_below(code: Any, a: Any, b: Any) -> Any:
    return code.zext(code.bitcast(code.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), ir.IntType(64))


minimum, maximum = _elementwise(_smaller), _elementwise(_larger)
below = _elementwise(_bits_below, types.int64)
"""An integer whose bit k says whether a[k] < b[k]."""


@_operation
def if_below(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, and `otherwise` elsewhere."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        vectors = [_converted(context, code, value, kind, a) for value, kind in pairs]
        return code.select(code.fcmp_ordered("<", *vectors[:2]), *vectors[2:])

    return a(a, b, then, otherwise), generate


@_operation
def root(_: Any, vector: Any) -> Any:
    """The square root of each number."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        kind, name = arguments[0].type, f"llvm.sqrt.v{vector.width}f{vector.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(code.module, ir.FunctionType(kind, [kind]), name)
        return code.call(function, arguments)

    return vector(vector), generate


@_operation
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return bits(bits), lambda _, code, __, given: code.cttz(given[0], cgutils.false_bit)


def _reduction(emit: Callable[..., Any]) -> Callable[..., Any]:
    def define(_: Any, vector: Any) -> Any:
        def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
            value, size = arguments[0], WIDTH
            while size := size // 2:
                halves = (ir.VectorType(_INDEX, size)([*range(k, k + size)]) for k in (0, size))
                value = emit(code, *[code.shuffle_vector(value, value, half) for half in halves])
            return code.extract_element(value, _INDEX(0))

        return vector.dtype(vector), generate

    return _operation(define)


total, least, greatest = map(_reduction, (ir.IRBuilder.fadd, _smaller, _larger))


@_operation
def element(_: Any, vector: Any, place: Any) -> Any:
    """The number at one place."""
    return vector.dtype(vector, place), lambda _, code, __, given: code.extract_element(*given)


@_operation
def replaced(_: Any, vector: Any, place: Any, number: Any) -> Any:
    """A vector with a number at one place; unchanged if that lies outside it."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        wanted = _repeated(code, context.cast(code, arguments[1], place, types.int32))
        there = code.icmp_signed("==", wanted, _INDICES([*range(WIDTH)]))
        new = _converted(context, code, arguments[2], number, vector)
        return code.select(there, new, arguments[0])

    return vector(vector, place, number), generate


@_operation
def decay(_: Any, vector: Any) -> Any:
    """exp(-z) for z ≥ 0: to 3e-7 in float32, 2e-14 in float64. The library's exp is scalar."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        z, bits = arguments[0], vector.dtype.bitwidth
        (degree, cutoff), form = _SERIES[bits], np.finfo(vector.dtype.name)
        whole = ir.VectorType(ir.IntType(bits), WIDTH)

        def number(value: float) -> Any:
            return z.type([value] * WIDTH)

        def fused(a: Any, b: Any, c: Any) -> Any:
            return code.fadd(code.fmul(a, b, flags=_FUSED), c, flags=_FUSED)

        # Adding this rounds a power of two to a whole one, which is left in the lowest bits.
        rounder = number(1.5 * 2.0**form.nmant + form.maxexp - 1)
        rounded = fused(z, number(-1 / math.log(2)), rounder)
        rest = fused(code.fsub(rounded, rounder, flags=_FUSED), number(math.log(2)), z)
        series = number((-1) ** degree / math.factorial(degree))
        for k in reversed(range(degree)):
            series = fused(series, rest, number((-1) ** k / math.factorial(k)))
        power = code.shl(code.bitcast(rounded, whole), whole([form.nmant] * WIDTH))
        value = code.fmul(series, code.bitcast(power, z.type), flags=_FUSED)
        return code.select(code.fcmp_ordered("<", z, number(cutoff)), value, number(0))

    return vector(vector), generate


@_operation
def transpose(_: Any, source: Any, index: Any, target: Any, to: Any) -> Any:
    """Copy a square of `WIDTH` rows, from an index of one array to one of another, transposed."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        def rows_at(first: int) -> list[Any]:
            kinds, given = signature.args[first : first + 2], arguments[first : first + 2]
            start = _address(context, code, types.void(*kinds), given)
            strides = context.make_array(kinds[0])(context, code, given[0]).strides
            stride = code.extract_value(strides, kinds[0].ndim - 2)
            offsets = (code.mul(stride, stride.type(k)) for k in range(WIDTH))
            return [cgutils.pointer_add(code, start, offset) for offset in offsets]

        rows, half = [code.load(at, align=1) for at in rows_at(0)], WIDTH // 2
        zips = [_INDICES([at + k // 2 + k % 2 * WIDTH for k in range(WIDTH)]) for at in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [code.shuffle_vector(a, b, order) for a, b in pairs for order in zips]
        for row, at in zip(rows, rows_at(2), strict=True):
            code.store(row, at, align=1)
        return context.get_dummy_value()

    return types.void(source, index, target, to), generate
