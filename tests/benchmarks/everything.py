"""Time every measure and every head through each interface, on small and large inputs.

python tests/benchmarks/everything.py [VIDEO] [--only measures|sizes|heads|videos] [--hour]
"""

import argparse
import functools
import tempfile
import time
import warnings
from pathlib import Path

import av
import dask.array as da
import numpy as np
from archive import cluster
from timing import afresh, looped

import corrkit
from corrkit.plugin.registry import installed
from corrkit_demo.scene import Scene

OPTIONS = {"enhance": ["--region", "0.5,0,1,1"]}


def wall(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def track(measure, x, y, window):
    tracker = measure.tracker(window)
    for a, b in zip(x, y, strict=True):
        tracker.update(a, b)


def every_measure():
    for name in installed().names("measure"):
        fields = installed().load("measure", name).model_fields
        parts = {key: ["trace", "hsic"] for key, field in fields.items() if field.is_required()}
        if name == "gate":
            parts = dict(zip(parts, ("trace", "hsic"), strict=True))
        yield name, corrkit.measure(name, **parts)


def interfaces(label, measure, cells, window, frames, client):
    """Microseconds for a cell and window."""
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal(s, np.float32) for s in ((frames, 13), (frames, cells, 32)))
    lazy = corrkit.correspond(x, da.from_array(y, (100, -1, -1), name=False), measure, window)
    calls = [
        functools.partial(corrkit.correspond, x, y, measure, window),
        lazy.compute,
        functools.partial(lazy.compute, scheduler=client),
        functools.partial(track, measure, x, y, window),
    ]
    times = [wall(call) for call in calls]
    times = [min(t, wall(call)) if t < 3 else t for t, call in zip(times, calls, strict=True)]
    costs = "".join(f"{1e6 * t / cells / (frames - window + 1):>10.3g}" for t in times)
    print(f"{label:<18}{cells:>6}{window:>7}{costs}", flush=True)


def measures(given, work, client):
    print("us for a cell and window; cells, window, array, lazy, cluster, tracker")
    for name, measure in every_measure():
        corrkit.correspond(np.eye(40, 13, dtype="f4"), np.eye(40, 32, dtype="f4"), measure, 25)
        interfaces(name, measure, 16 if name == "mi_projection" else 64, 25, 200, client)


def sizes(given, work, client):
    print("us for a cell and window; cells, window, array, lazy, cluster, tracker")
    trace = corrkit.measure("trace", bandwidth=(26.0, 64.0))
    for cells, window, frames in (
        (1, 10, 20_000),
        (1, 25, 20_000),
        (1, 1000, 20_000),
        (100, 10, 3000),
        (100, 100, 3000),
        (100, 1000, 4000),
        (10_000, 10, 100),
        (10_000, 100, 200),
    ):
        interfaces("trace", trace, cells, window, frames, client)


def heads(given, work, client):
    print("seconds for a 20 s video; command, cluster, Python")
    video = work / "twenty.mp4"
    looped(given.video, 20, video) if given.video else Scene(20, 25, 640, 360).save(video)
    for head in installed().names("head"):
        options = [video] if head == "compare" else OPTIONS.get(head, [])
        costs = [
            afresh(head, video, *options, *more)
            for more in ([], ["--scheduler", client.scheduler.address])
        ]
        assert not any(cost.status for cost in costs), costs
        settings = {"compare": {"y.source": str(video)}, "enhance": {"head.region": [0.5, 0, 1, 1]}}
        call = functools.partial(corrkit.run, head, video, work / head, cache=work / head / "cache")
        python = wall(functools.partial(call, settings=settings.get(head)))
        print(f"{head:<10}{costs[0].wall:>7.1f}{costs[1].wall:>7.1f}{python:>7.1f}", flush=True)


def scaled(source, height, target):
    """The first three seconds at another size."""
    with av.open(str(source)) as container, av.open(str(target), "w") as out:
        video = out.add_stream(
            "libx264",
            container.streams.video[0].guessed_rate,
            {"preset": "ultrafast"},
            width=height * 16 // 18 * 2,
            height=height,
        )
        sound = out.add_stream_from_template(container.streams.audio[0])
        for packet in container.demux():
            if packet.pts is None or packet.dts * packet.time_base > 3:
                continue
            if packet.stream.type == "audio":
                packet.stream = sound
                out.mux(packet)
            else:
                out.mux([p for frame in packet.decode() for p in video.encode(frame)])
        out.mux(video.encode(None))
    return target


def videos(given, work, client):
    print("localize: seconds, CPU seconds, MB")
    source = given.video or Scene(4).save(work / "scene.mp4")
    for height in (240, 720, 2160):
        clip = scaled(source, height, work / f"{height}.mp4")
        for seconds in (3, 30, *([3600] if given.hour and height < 2160 else [])):
            cost = afresh("localize", looped(clip, seconds, work / "looped.mp4"))
            assert not cost.status, cost.out
            print(
                f"{height:>5}p{seconds:>6} s{cost.wall:>7.1f}{cost.cpu:>7.1f}{cost.megabytes:>7.0f}"
            )


def main():
    warnings.filterwarnings("ignore", "Sending large graph")  # sending it is part of the cost
    parts = {part.__name__: part for part in (measures, sizes, heads, videos)}
    parser = argparse.ArgumentParser()
    parser.add_argument("video", nargs="?", help="a real MP4 file; by default, a made-up scene")
    parser.add_argument("--only", choices=parts, nargs="+")
    parser.add_argument("--hour", action="store_true", help="also time videos of an hour")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, cluster() as (client, _):
        for name in given.only or parts:
            parts[name](given, Path(work), client)


if __name__ == "__main__":
    main()
