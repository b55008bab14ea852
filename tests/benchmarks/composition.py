"""What combining measures costs beside running them apart, and how soon help appears."""

import functools
import os
import resource
import subprocess
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import corrkit

CELLS, WINDOW = 576, 25


def cpu_seconds(call):
    times = []
    for _ in range(4):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times[1:])


def command_seconds(*arguments):
    times = []
    for _ in range(7):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, "-m", "corrkit", *arguments], capture_output=True, check=True
        )
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def main():
    rng = np.random.default_rng(0)
    print("Time of a sum of hsic and trace, over that of the two apart")
    for bandwidth, frames in ("maxmin", 150), (40.0, 1500):
        x = rng.normal(size=(frames, CELLS, 32)).astype(np.float32)
        y = rng.normal(size=(frames, 13)).astype(np.float32)
        parts = [corrkit.measure(name, bandwidth=bandwidth) for name in ("hsic", "trace")]
        for task in corrkit.correspond, corrkit.significance:
            run = functools.partial(task, x, y, window=WINDOW)
            apart = sum(cpu_seconds(functools.partial(run, part)) for part in parts)
            for normalize in "none", "z":
                both = corrkit.measure("sum", of=parts, normalize=normalize)
                ratio = cpu_seconds(functools.partial(run, both)) / apart
                print(
                    f"  {task.__name__:13}{bandwidth!s:7}{frames:5} rows {normalize:5}{ratio:.2f}"
                )
    for arguments in ["--help"], ["plugins"], ["localize", "--help"]:
        print(f"corrkit {' '.join(arguments)}: {command_seconds(*arguments):.2f} s of CPU")


if __name__ == "__main__":
    main()
