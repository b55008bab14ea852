"""What the benchmarks share: timers, and the cost of a whole command."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import av

CORRKIT = [sys.executable, "-m", "corrkit"]


def best_cpu(call, repeats=3):
    """The least CPU time of a few calls, in seconds."""
    spent = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        spent.append(time.process_time() - began)
    return min(spent)


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float
    status: int
    out: str


def cost_of(*arguments, program=CORRKIT):
    """Run a command. Memory is the peak of its largest process."""
    with tempfile.TemporaryFile("w+") as out:
        began = time.perf_counter()
        process = subprocess.Popen([*program, *map(str, arguments)], stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        out.seek(0)
        cpu = usage.ru_utime + usage.ru_stime
        return Cost(wall, cpu, usage.ru_maxrss / 1024, process.returncode, out.read())


def afresh(*arguments):
    """An analysing command with no earlier results and no cached features."""
    with tempfile.TemporaryDirectory() as folder:
        return cost_of(*arguments, "--json", "--out", f"{folder}/out", "--cache", f"{folder}/cache")


def looped(source, seconds, target):
    """Repeat a video's packets, or cut them short, to fill a length of time."""
    with av.open(str(source)) as first, av.open(str(target), "w") as out:
        copies = [out.add_stream_from_template(stream) for stream in first.streams]
        times = [float(packet.dts * packet.time_base) for packet in first.demux() if packet.size]
        lap = max(times) - min(times) + 0.05
        for start in (lap * k for k in range(int(seconds / lap) + 1)):
            with av.open(str(source)) as container:
                for packet in container.demux():
                    if packet.size and start + packet.dts * packet.time_base < seconds:
                        moved = round(start / packet.time_base)
                        packet.pts, packet.dts = packet.pts + moved, packet.dts + moved
                        packet.stream = copies[packet.stream.index]
                        out.mux(packet)
    return target
