"""The one way corrkit and its plugins compile a loop."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_LINE = 64
# Not all of fastmath: with these flags NaN and infinity still behave.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
}


def jit(function: Function) -> Function:
    """Compile a serial loop with numba, so that it releases the GIL and NaN still behaves.

    The result is cached on disk where that is possible. Keep a loop and the loops that it calls in
    one module, since numba's cache misses edits elsewhere. Test a sum with ``abs(a + b) < inf``:
    the compiler may take ``isfinite(a + b)`` for true.

    Parameters
    ----------
    function : callable
        Written in numba's subset of Python.

    Returns
    -------
    callable
    """
    return _compiled(function, **_OPTIONS)


def inner_jit(function: Function) -> Function:
    """As `jit`, for a loop that makes no array and returns none.

    It counts no references to its arguments, which would cost more than a short loop does.
    """
    return _compiled(function, _nrt=False, forceinline=True, **_OPTIONS)


def _compiled(function: Function, **options: Any) -> Function:
    try:
        return cast("Function", numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable
        return cast("Function", numba.njit(**options)(function))


def aligned(shape: tuple[int, ...], dtype: DTypeLike, fill: ArrayLike = 0) -> NDArray[Any]:
    """An array that starts on a cache line; vector loads that cross one cost double.

    Parameters
    ----------
    shape : tuple of int
    dtype : dtype
    fill : array_like
        The initial values.

    Returns
    -------
    ndarray
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    array: NDArray[Any] = memory[start : start + size].view(dtype).reshape(shape)
    array[...] = fill
    return array
