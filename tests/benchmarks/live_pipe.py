"""`corrkit live -` on a looped video: its share of a core, its time per frame and its memory.

Usage: live_pipe.py VIDEO [SECONDS [OPTION ...]]. Needs Linux, and ffmpeg to fill the pipe.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

import numpy as np

from corrkit.cli.app import main
from corrkit.live import Live


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(video, seconds="60", *options):
    marks, memory, push = [], [], Live.push

    def noting(live, x=None, y=None, **timed):
        """Note the CPU time of the whole process, decoding included, as each picture comes."""
        if x is not None:
            marks.append((float(x["time"][0]), time.process_time()))
            if len(marks) % 30 == 0:
                memory.append(resident_megabytes())
        return push(live, x, y, **timed)

    Live.push = noting
    looped = ["-stream_loop", "-1", "-i", video, "-t", seconds, "-c", "copy", "-f", "nut", "-"]
    with subprocess.Popen(
        ["ffmpeg", "-nostdin", "-v", "error", *looped], stdout=subprocess.PIPE
    ) as ffmpeg:
        os.dup2(ffmpeg.stdout.fileno(), 0)
        with (
            open(os.devnull, "w") as lines,
            contextlib.redirect_stdout(lines),
            contextlib.suppress(SystemExit),
        ):
            main(["live", "-", *options])
        ffmpeg.kill()  # after an interruption it would wait for ever on the full pipe

    shown, used = np.array(marks).T
    each, length = 1000 * np.diff(used), shown[-1] - shown[0]
    share = time.process_time() / length
    print(f"{len(marks)} frames in {length:.0f} s: {share:.2f} of a core, start included")
    print(f"ms of CPU a frame: mean {each.mean():.1f}, most {each.max():.0f}, ", end="")
    print(f"99th percentile {np.percentile(each, 99):.1f}")
    print(
        "most MB resident in each tenth:",
        *(f"{part.max():.0f}" for part in np.array_split(memory, 10)),
    )


if __name__ == "__main__":
    measure(*sys.argv[1:])
