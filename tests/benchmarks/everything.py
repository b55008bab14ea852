"""Time every measure, format and head through each interface, on small and large inputs.

python tests/benchmarks/everything.py [VIDEO] [--only PART...] [--hour]

Times are CPU seconds, but on the cluster, where they are the wall clock's.
"""

import argparse
import functools
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import av
import dask.array as da
import numpy as np
import pandas as pd
import scipy.io
import xarray as xr
from archive import cluster
from timing import afresh, best_cpu, cost_of, looped

import corrkit
from corrkit.plugin.registry import installed
from corrkit_demo.scene import Scene

RATE = 100
OPTIONS = {"enhance": ["--region", "0.5,0,1,1"]}


def wall(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def track(measure, x, y, window):
    tracker = measure.tracker(window, RATE)
    for a, b in zip(x, y, strict=True):
        tracker.update(a, b)


def every_measure():
    for name in installed().names("measure"):
        fields = installed().load("measure", name).model_fields
        parts = {key: ["trace", "hsic"] for key, field in fields.items() if field.is_required()}
        if name in ("gate", "on"):
            parts = dict(zip(parts, ("trace", "hsic"), strict=False))
        yield name, corrkit.measure(name, **parts)


def each_window(call, cells, window, most, timer, enough):
    """Microseconds for a cell and window, on as many frames as take `enough` seconds."""
    count, rng = 8, np.random.default_rng(0)
    while True:
        shapes = (window + count, 5), (window + count, cells, 7)
        sides = [rng.standard_normal(shape, np.float32) for shape in shapes]
        if (spent := timer(functools.partial(call, *sides))) > enough and count == 8:
            spent = timer(functools.partial(call, *sides))  # the first may have compiled it
        if spent > enough or count >= most:
            return 1e6 * spent / cells / (count + 1)
        count = min(most, count * int(np.clip(2 * enough / spent, 2, 16)))


def interfaces(label, measure, cells, window, most, client):
    def lazy(x, y):
        chunked = da.from_array(y, (max(100, len(y) // 4), -1, -1), name=False)
        return corrkit.correspond(x, chunked, measure, window, rate=RATE)

    cpu = functools.partial(best_cpu, repeats=1)
    ways = [
        (lambda x, y: corrkit.correspond(x, y, measure, window, rate=RATE), cpu, 0.1),
        (lambda x, y: lazy(x, y).compute(), cpu, 0.1),
        (lambda x, y: lazy(x, y).compute(scheduler=client), wall, 1),  # well above its latency
        (lambda x, y: track(measure, x, y, window), cpu, 0.1),
    ]
    costs = "".join(f"{each_window(call, cells, window, most, *by):>10.3g}" for call, *by in ways)
    print(f"{label:<20}{cells:>6}{window:>7}{costs}", flush=True)


def measures(given, work, client):
    print("us for a cell and window; cells, window, array, lazy, cluster, tracker")
    for name, measure in every_measure():
        for cells, window in (1, 120), (150, 40):
            interfaces(name, measure, cells, window, 50_000 // cells, client)


def searches(given, work, client):
    print("seconds for significance, with 20 lags either way: 500 frames, 5,000")
    x, y = np.random.default_rng(0).normal(size=(2, 5000, 1))
    for name, measure in every_measure():
        search = functools.partial(corrkit.significance, measure=measure, rate=RATE, max_lag=20)
        costs = [best_cpu(functools.partial(search, x[:500], y[:500]), 2)]
        costs += [best_cpu(functools.partial(search, x, y), 1)] if costs[0] < 0.5 else []
        print(f"{name:<20}", *(f"{cost:>7.2f}" for cost in costs), flush=True)


def sensor_table(rows, columns, seed=0):
    """Columns that share a source, the later ones with a lag."""
    source = np.random.default_rng(0).normal(size=rows)
    noise = np.random.default_rng(seed + 1).normal(size=(columns, rows))
    values = {f"c{k}": (noise[k] + np.roll(source, k + seed)).round(4) for k in range(columns)}
    return pd.DataFrame(values, pd.Index(np.arange(rows) / RATE, name="time"))


def write_formats(table, folder):
    import edfio
    import mne
    import pybv
    import wfdb

    plain, names, values = table.reset_index(), list(table), table.to_numpy()
    dated = table.set_axis(pd.Timestamp("2024-03-14") + pd.to_timedelta(table.index, "s"))
    dated.to_csv(folder / "day first.csv", date_format="%d.%m.%Y %H:%M:%S.%f")
    dated.to_csv(folder / "ISO dates.csv")
    table.to_csv(folder / "decimal comma.csv", sep=";", decimal=",")
    table.to_csv(folder / "x.csv.gz", compression={"method": "gzip", "compresslevel": 1})
    plain.melt("time", var_name="sensor").sort_values("time", kind="stable").to_csv(
        folder / "long form.csv", index=False
    )
    table.to_parquet(folder / "x.parquet")
    plain.to_feather(folder / "x.feather")
    np.savez(folder / "x.npz", **plain)
    scipy.io.savemat(folder / "x.mat", {name: column.to_numpy() for name, column in plain.items()})
    table.to_xarray().to_netcdf(folder / "x.nc", engine="h5netcdf")
    table.to_xarray().to_zarr(folder / "x.zarr", consolidated=False)
    shutil.copy(folder / "x.nc", folder / "x.h5")
    edfio.Edf([edfio.EdfSignal(table[n].to_numpy(), RATE, label=n) for n in names]).write(
        folder / "x.edf"
    )
    raw = mne.io.RawArray(values.T, mne.create_info(names, RATE, "eeg"), verbose="error")
    raw.save(folder / "x_raw.fif", verbose="error")
    place = {"fname_base": "x", "folder_out": folder}
    pybv.write_brainvision(data=values.T * 1e-6, sfreq=RATE, ch_names=names, **place)
    units, forms = ["V"] * len(names), ["16"] * len(names)
    wfdb.wrsamp("x", RATE, units, names, values, fmt=forms, write_dir=str(folder))
    table[: len(table) // 20].to_excel(folder / "a twentieth.xlsx")


def formats(given, work, client):
    print("seconds to open a file of 6 columns and extract it all: 2,000 rows, 300,000")
    costs = {}
    for rows in (1000, 2000, 300_000):  # the first loads the libraries
        (folder := work / str(rows)).mkdir()
        write_formats(sensor_table(rows, 6), folder)
        for path in sorted(folder.iterdir()):
            if path.suffix not in (".dat", ".eeg", ".vmrk"):

                def read(name=str(path)):
                    corrkit.extract(corrkit.modality_for(name).open(name)).compute()

                costs.setdefault(path.name, []).append(best_cpu(read, 1))
    for name, (_, small, large) in costs.items():
        print(f"{name:<20}{small:>7.2f}{large:>7.2f}")


def sensors(given, work, client):
    print("rows; seconds and MB of the command; seconds on the cluster")
    rng = np.random.default_rng(0)
    for rows in (3000, 200_000):
        files = [work / f"{rows}-{seed}.csv" for seed in range(6)]
        for seed, file in enumerate(files):
            sensor_table(rows, 3, seed).to_csv(file)
        x, y, z = files[:3]
        pairs = pd.DataFrame({"id": [*"abc"], "x": files[::2], "y": files[1::2]})
        pairs.to_csv(manifest := work / "study.csv", index=False)
        side, index = (10 if rows < 10_000 else 100), sensor_table(1000, 1)
        field = (
            rng.standard_normal((1000, side, side), np.float32) + index.to_numpy("f4")[..., None]
        )
        index.to_csv(work / "index.csv")
        field = xr.DataArray(field, {"time": index.index}, ("time", "y", "x"), "field")
        field.to_netcdf(work / "field.nc", engine="h5netcdf")
        calls = {
            "inspect": ["inspect", x],
            "compare": ["compare", x, y],
            "compare --given": ["compare", x, y, "--given", z],
            "compare --direction": ["compare", x, y, "--direction"],
            "compare, 6 files": ["compare", *files],
            "a field: 100, 10,000": ["compare", work / "index.csv", work / "field.nc"],
            "align": ["align", x, y],
            "study, 3 rows": ["study", manifest],
        }
        for label, call in calls.items():
            cost = cost_of(*call) if label == "inspect" else afresh(*call)
            assert not cost.status, cost
            line = f"{label:<22}{rows:>7}{cost.cpu:>7.1f}{cost.megabytes:>6.0f}"
            if rows < 10_000 and label != "inspect":
                remote = afresh(*call, "--scheduler", client.scheduler.address)
                assert not remote.status, remote
                line += f"{remote.wall:>7.1f}"
            print(line, flush=True)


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
    for head in ("attribute", "compare", "enhance", "gaze", "localize", "sync"):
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
    parts = {
        part.__name__: part for part in (measures, searches, sizes, formats, sensors, heads, videos)
    }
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
