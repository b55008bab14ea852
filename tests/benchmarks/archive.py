"""Archives at scale: memory, workers, kills, many clips and the cost of a task.

python tests/benchmarks/archive.py VIDEO [memory|long|short|kills|many|tasks ...]

VIDEO is a real 720p MP4 file, which is looped to any length.
"""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import distributed
import psutil
import xarray as xr
from timing import CORRKIT, afresh, cost_of, looped

import corrkit
from corrkit.execution import scheduling
from corrkit_demo.scene import Scene


def copies(clip, folder, count):
    folder.mkdir()
    return [shutil.copy(clip, folder / f"{index:04}.mp4") for index in range(count)]


def results(out):
    stores = Path(out).glob("*/result.zarr")
    return {store.parent.name: xr.open_zarr(store, consolidated=False).load() for store in stores}


def same(out, expected):
    found = results(out)
    return found.keys() == expected.keys() and all(found[k].identical(expected[k]) for k in found)


def memory(video, work):
    for minutes in (6, 60):
        cost = afresh("localize", looped(video, 60 * minutes, work / "long.mp4"), "--workers", 2)
        assert not cost.status, cost.out
        print(f"{minutes} min, two workers in one process: {cost.megabytes:.0f} MB, ", end="")
        print(f"{cost.wall:.1f} s, {cost.cpu:.1f} CPU s")


def one_and_two_workers(name, source):
    one, two = (afresh("localize", source, "--workers", count).wall for count in (1, 2))
    print(f"{name}: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f} times as fast")


def long(video, work):
    one_and_two_workers("20 min", looped(video, 1200, work / "long.mp4"))


def short(_, work):
    copies(Scene(seconds=5, width=320, height=180).save(work / "short.mp4"), work / "clips", 200)
    one_and_two_workers("200 clips", work / "clips")


@contextlib.contextmanager
def cluster():
    """A scheduler and two worker processes on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    address, quiet = (
        f"tcp://127.0.0.1:{port}",
        ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    calls = [
        ["scheduler", "--port", str(port)],
        *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2,
    ]
    commands = [
        [sys.executable, "-m", "dask", *call, "--host", "127.0.0.1", *quiet] for call in calls
    ]
    started = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2)
            yield client, started[1:]
    finally:
        for process in started:
            process.kill()


def kills(video, work):
    copies(Scene(seconds=5, width=320, height=180).save(work / "short.mp4"), work / "in", 8)
    looped(video, 240, work / "in/long.mp4")

    def command(name):
        return [
            "localize",
            work / "in",
            "--json",
            "--out",
            work / name,
            "--cache",
            work / f"{name}-cache",
        ]

    first, again = (cost_of(*command("calm")) for _ in range(2))
    expected, chance, landed = results(work / "calm"), random.Random(0), 0
    print(f"Calm {first.wall:.1f} s; repeated {again.wall:.2f} s, {again.wall / first.wall:.1%}")
    equal = []
    while landed < 20:
        name = f"killed{len(equal)}"
        while True:
            process = subprocess.Popen(
                [*CORRKIT, *map(str, command(name))], stdout=subprocess.DEVNULL
            )
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(chance.uniform(1, 0.4 * first.wall) if landed < 20 else None)
                break
            process.kill()
            landed += 1
            assert all(result.identical(expected[k]) for k, result in results(work / name).items())
        equal.append(same(work / name, expected))
    print(f"{landed} kills over {len(equal)} runs: equal {all(equal)}")
    with cluster() as (client, processes):
        threading.Timer(0.5 * first.wall, processes[0].kill).start()
        cost = cost_of(*command("lost"), "--scheduler", client.scheduler.address)
        left = len(client.nthreads())
    print(f"{left} of 2 workers left: status {cost.status}, equal {same(work / 'lost', expected)}")


def many(_, work):
    names = copies(
        Scene(seconds=2, width=96, height=54).save(work / "tiny.mp4"), work / "tiny", 1000
    )
    for index, name in enumerate(names[::100]):
        Path(name).write_bytes((b"", b"notes " * 50, Path(name).read_bytes()[:900])[index % 3])
    command = [
        *CORRKIT,
        "localize",
        work / "tiny",
        "--json",
        "--out",
        work / "out",
        "--cache",
        work / "cache",
    ]
    began, answers, sizes = time.perf_counter(), [], []
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            answers.append(json.loads(line))
            if len(answers) in (100, 500, 990):
                family = [process, *process.children()]
                sizes.append(sum(member.memory_info().rss for member in family) >> 20)
        status = process.wait()
    causes = [answer["error"].partition(": ")[2] for answer in answers if "error" in answer]
    print(f"{len(answers) - len(causes)} answers, {len(causes)} of {set(causes)}; exit {status:d}")
    print(f"{time.perf_counter() - began:.0f} s; all processes after 100, 500 and 990: {sizes} MB")


def tasks(video, work):
    def timed(call, count):
        began = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - began) / count

    empty = [scheduling.Call(os.getpid) for _ in range(600)]
    with cluster() as (client, _):
        for name, scheduler in (("threads", "threads"), ("cluster", client)):
            with scheduling.ExecutionConfig(scheduler, 2).applied():
                print(
                    f"A task on {name}: {timed(lambda: list(scheduling.gather(empty)), 600):.2f} ms"
                )
    source = str(looped(video, 100, work / "long.mp4"))
    for warm in (False, True):
        job = corrkit.Job(
            corrkit.load_recipe("localize"),
            source,
            work / f"job{warm}",
            corrkit.Cache.at(work / f"c{warm}"),
        )
        job.folder.mkdir()
        with scheduling.ExecutionConfig("sync", 1).applied():
            steps = {
                "extracting": lambda j=job: [
                    j.stream(c.model_copy(update={"steps": c.steps[:1]})).sum().compute()
                    for c in j.recipe.chains
                ],
                "the rest": lambda j=job: j.recipe.head.answer(j),
            }
            costs = {name: timed(step, len(job.clock)) for name, step in steps.items()}
    print("A block of 1500 frames:", ", ".join(f"{k} {1.5 * v:.2f} s" for k, v in costs.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, long, short, kills, many, tasks)}
    for chosen in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[chosen](sys.argv[1], Path(folder))
