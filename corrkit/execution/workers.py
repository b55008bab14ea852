"""The three places where work can run: local threads, local processes and a dask cluster."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import dask.system
import psutil

from corrkit.errors import CorrkitError, UsageError, suggest
from corrkit.execution.fingerprints import Installation
from corrkit.execution.process import tune_process

_LOCAL = ("auto", "threads", "processes")


def _start_worker(parent: int) -> None:
    """A worker whose parent was killed must not go on holding locks and memory."""
    tune_process()

    def watch() -> None:
        # Not by os.getppid(): on Windows that stays the same when the parent has gone.
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """Threads for the blocks of a long recording, and processes for many short ones."""

    def __init__(self, kind: str, count: int) -> None:
        self.kind, self.count = kind, count
        self.installation: Installation | None = None
        """What a worker on another machine must match; one may join at any time."""
        self._pool: Any = None

    def for_recordings(self) -> Executor:
        """Where whole recordings go. Their Python-level work would queue up on threads."""
        if self._pool is None and self.kind == "threads":
            self._pool = ThreadPoolExecutor(self.count)
        elif self._pool is None:
            import loky

            single = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")
            self._pool = loky.ProcessPoolExecutor(
                self.count, initializer=_start_worker, initargs=(os.getpid(),), env=single
            )
        pool: Executor = self._pool
        return pool

    def for_blocks(self) -> Any:
        """The dask scheduler for the blocks of one recording."""
        if self.kind == "processes":
            return self.for_recordings()
        return "threads" if self.count > 1 else "sync"

    def lost(self) -> CorrkitError | None:
        """Why no more work can be done here, if that is so."""
        return None

    def reset(self) -> None:
        """Stop what is running; the next use starts afresh."""
        if isinstance(self._pool, ThreadPoolExecutor):
            self._pool.shutdown(cancel_futures=True)
        elif self._pool is not None:
            self._pool.shutdown(kill_workers=True)
        self._pool = None


class Cluster(Workers):
    """The workers of a `distributed.Client`."""

    def __init__(self, client: Any, installation: Installation) -> None:
        super().__init__("cluster", max(1, sum(client.nthreads().values())))
        self._client, self.installation, needed = client, installation, installation.needed
        self._address, self._lost = client.scheduler.address, False

        def lacking() -> list[str]:  # local, so that it is sent as code and needs no corrkit there
            from importlib.util import find_spec

            return [name for name in needed if find_spec(name) is None]

        for worker, names in client.run(lacking).items():
            if names:
                raise UsageError(f"the worker {worker} lacks {', '.join(names)}; install it there")
        for worker, names in client.run(installation.differences).items():
            if names:
                raise UsageError(
                    f"the worker {worker} runs another version of {', '.join(names)}; install the "
                    "same there, and restart it"
                )

    def for_recordings(self) -> Executor:
        self._pool = self._pool or self._client.get_executor(pure=False)
        pool: Executor = self._pool
        return pool

    def for_blocks(self) -> Any:
        return self._client

    def lost(self) -> CorrkitError | None:
        if self._client.status != "running":
            self._lost = True  # for good: a scheduler that comes back has forgotten the work
        cause = f"the dask scheduler at {self._address} was lost; run the same command to go on"
        return CorrkitError(cause) if self._lost else None

    def reset(self) -> None:
        if self._pool is not None and not self.lost():
            self._pool.shutdown(wait=False)
        self._pool = None


def current_client() -> Any:
    """The caller's own default `distributed.Client`, if there is one."""
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def is_local(scheduler: Any) -> bool:
    """Whether this scheduler's workers are all on this machine."""
    return isinstance(scheduler, str) and "://" not in scheduler


@contextlib.contextmanager
def started(scheduler: Any, count: int | None, recipes: Any) -> Iterator[Workers]:
    """The workers that a name, an address or a client stands for."""
    with contextlib.ExitStack() as stack:
        if count is not None and count < 1:
            raise UsageError(f"there must be at least one worker, not {count}")
        if is_local(scheduler):
            if scheduler not in _LOCAL:
                hint = suggest(scheduler, (*_LOCAL, "tcp://HOST:PORT"))
                raise UsageError(f"unknown scheduler {scheduler!r}; {hint}")
            workers = Workers(scheduler, count or dask.system.CPU_COUNT)
        else:
            client = (
                stack.enter_context(_connect(scheduler))
                if isinstance(scheduler, str)
                else scheduler
            )
            workers = Cluster(client, Installation.here(recipes))
        stack.callback(workers.reset)
        yield workers


def _connect(address: str) -> Any:
    import distributed

    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no dask scheduler answers at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=60)
    except TimeoutError:
        client.close()
        raise UsageError(f"the dask scheduler at {address} has no workers") from None
    return client
