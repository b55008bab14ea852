"""Set up a process that corrkit owns: the command line's, or a local worker's."""

import atexit
import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # mallopt's parameters
_KEPT_BYTES = 256 << 20


def tune_process() -> None:
    """Spare the collector's passes while libraries load, and the system's zeroing of each block."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # dask alone parallelises
    os.environ.setdefault("DASK_ARRAY__RECHUNK__METHOD", "tasks")  # else it imports distributed
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_ARENA_MAX, 1)
        mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
