"""Time and peak memory of the gaze recipes at 720p, from a cold cache of features.

    python tests/benchmarks/gaze_speed.py [--video FILE] [--seconds 30 ...] [--workers N]

The video, or else a made-up scene, is looped to each length. Memory levels off once a recording
is a few blocks long: compare --seconds 120 480.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import xarray as xr

import corrkit
from corrkit_demo.scene import Scene


def looped(video, seconds, folder):
    """The picture's packets and the sound's samples, over and over, as two files."""
    film, voice = folder / f"{seconds}.mp4", folder / f"{seconds}.wav"
    picture, sound = (corrkit.modality(name).open(str(video)) for name in ("video", "audio"))
    period = picture.stop - picture.start + 1 / picture.rate
    turns = range(int(seconds / period) + 1)
    with av.open(film, "w") as out:
        for turn in turns:
            with av.open(video) as source:
                stream = source.streams.video[0]
                if not turn:
                    copy = out.add_stream_from_template(stream)
                shift = round((turn * period - picture.start) / stream.time_base)
                for packet in source.demux(stream):
                    if packet.size and (packet.dts + shift) * stream.time_base < seconds:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = copy
                        out.mux(packet)
    samples = sound.read(picture.start, picture.start + period).to_numpy()
    times = np.arange(len(samples)) / sound.rate
    pieces = (
        xr.DataArray(samples, {"time": times + turn * len(times) / sound.rate}, ("time", "channel"))
        for turn in turns
    )
    corrkit.modality("audio").save(voice, pieces)
    return film, voice


def measured(*arguments):
    """The wall seconds, CPU seconds and peak megabytes of one command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "corrkit", "gaze", *map(str, arguments)]
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--video", type=Path)
    parser.add_argument("--seconds", type=int, nargs="+", default=[30])
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        video = given.video or Scene(seconds=4, width=1280, height=720).save(folder / "scene.mp4")
        for seconds in given.seconds:
            film, voice = looped(video, seconds, folder)
            for recipe in ("gaze", "gaze-dov2018"):
                place = folder / f"{recipe}-{seconds}"
                wall, cpu, peak = measured(
                    *(film, "--audio", voice, "--recipe", recipe, "--workers", given.workers),
                    *("--out", place / "out", "--cache", place / "cache"),
                )
                print(
                    f"{recipe}, {seconds} s: {seconds / wall:.1f} times real time, "
                    f"{seconds / cpu:.1f} by CPU time, peak {peak:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
