"""sync's verdicts on a minute of real talk whose sound is edited in the ways that go wrong.

python tests/benchmarks/sync_faults.py DATA faults changes bars programmes [--half 0|1]

DATA holds talkers/ and wild/, with the faces' boxes in index.json and wild/index.json. A clip that
is shorter than a minute runs in a loop. The defaults were developed on half 0. Needs ffmpeg.
"""

import argparse
import functools
import itertools
import json
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.io import wavfile

import corrkit

SECONDS, FPS, RATE, WIDTH, HEIGHT = 60, 25, 16_000, 640, 360
FACES = 150, 70, 45  # pixels from brow to chin
TURN = 7.5  # seconds
TIMES = np.arange(SECONDS * RATE) / RATE
LATE_ITSELF = "talk-08"  # it reads 330 ms late as published, so it fails where others pass
NEAR = 2.0  # seconds by which a fault's ends may be missed


def ffmpeg(*arguments, **options):
    call = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(call, check=True, stdout=subprocess.PIPE, **options).stdout


@dataclass(frozen=True)
class Talker:
    path: Path
    box: tuple[float, float, float, float]
    face: int

    def __str__(self):
        return f"{self.path.stem}@{self.face}"

    @functools.cached_property
    def lap(self):
        """Its sound at unit spread, a whole number of frames long."""
        raw = ffmpeg("-i", self.path, "-t", SECONDS, "-ac", 1, "-ar", RATE, "-f", "f32le", "-")
        sound = np.frombuffer(raw, np.float32)
        sound = sound[: (len(sound) * FPS // RATE - 3) * RATE // FPS]
        return sound / sound.std()

    def voice(self, late=0.0, at=TIMES):
        rows = np.round((at - late) * RATE).astype(int)
        return self.lap[rows % len(self.lap)] * (rows >= 0)

    def pictures(self, width):
        """One lap in grey, with the face near the middle."""
        x0, y0, x1, y1 = self.box
        count, tall = len(self.lap) * FPS // RATE, 2 * round(self.face / (y1 - y0) / 2)
        fit = (
            f"fps={FPS},scale=-2:{tall},format=gray,crop='min(iw,{width})':'min(ih,{HEIGHT})':"
            f"{(x0 + x1) / 2}*iw-ow/2:{(y0 + y1) / 2}*ih-oh/2,pad={width}:{HEIGHT}:-1:-1:gray,"
            "tpad=stop=9:stop_mode=clone"
        )
        raw = ffmpeg("-i", self.path, "-vf", fit, "-frames:v", count, "-f", "rawvideo", "-")
        return np.frombuffer(raw, np.uint8).reshape(count, HEIGHT, width)


def talkers_of(data, half):
    boxes = json.loads((data / "index.json").read_text())
    wild = json.loads((data / "wild/index.json").read_text())
    boxes |= {f"wild/{name}": entry for name, entry in wild.items()}
    long = [("talkers/09.mp4", (60, 100)[half]), ("talkers/10.mp4", (70, 50)[half])]
    short = [f"wild/talk-{number:02}.mp4" for number in range(1 + half, 17, 2)]
    cast = [*long, *zip(short, itertools.cycle(FACES))]
    return [Talker(data / name, tuple(boxes[name]["face"]), face) for name, face in cast]


def progress(speaks):
    """How far a talker's clip has run at each of TIMES, if it all but stops while they listen."""
    return np.cumsum(np.where(speaks, 1, 0.05)) / RATE


def filmed(target, talkers, clocks):
    """Talkers side by side, each at the times of a clock."""
    if not target.exists():
        columns = []
        for talker, clock in zip(talkers, clocks, strict=True):
            lap, frames = talker.pictures(WIDTH // len(talkers)), clock[:: RATE // FPS] * FPS
            rows, shares = (part.tolist() for part in np.divmod(frames.round(2), 1))
            columns.append([blend(lap, int(r), s) for r, s in zip(rows, shares, strict=True)])
        source = f"-f rawvideo -pix_fmt gray -s {WIDTH}x{HEIGHT} -r {FPS} -i -"
        codec = "-c:v libx264 -preset superfast -crf 20 -pix_fmt yuv420p"
        ffmpeg(*f"{source} {codec}".split(), target, input=np.dstack(columns).tobytes())
    return target


def blend(lap, row, share):
    first, second = lap[row % len(lap)], lap[(row + 1) % len(lap)]
    return (first * np.float32(1 - share) + second * np.float32(share)).astype(np.uint8)


def between(start, end):
    return (start <= TIMES) & (end > TIMES)


def alone(talker, other, folder):
    """The picture, and for each case its sound tracks and the span that is at fault."""
    own, late, foreign = talker.voice(), talker.voice(0.5), other.voice()
    return filmed(folder / f"{talker}.mp4", [talker], [TIMES]), {
        "in sync": ([own], None),
        "last third late": ([np.where(between(40, 60), late, own)], (40, 60)),
        "two thirds dubbed": ([np.where(between(20, 60), foreign, own)], (20, 60)),
        "second track late": ([own, late], (0, 60)),
        "10 s late": ([np.where(between(23, 33), late, own)], (23, 33)),
        "10 s dubbed": ([np.where(between(29, 39), foreign, own)], (29, 39)),
        "all dubbed": ([foreign], (0, 60)),
    }


def together(host, guest, folder):
    """As `alone`, for a host on the left and a guest: both mouthing, and listening by turns."""
    hosts = TIMES // TURN % 2 == 0
    clocks = progress(hosts), progress(~hosts)
    guests = ~hosts[(np.arange(len(TIMES)) - round(0.4 * RATE)).clip(0)]
    yield (
        filmed(folder / f"{host}+{guest}.mp4", [host, guest], [TIMES, TIMES]),
        {
            "late guest, at once": ([host.voice() + guest.voice(0.4)], (0, 60)),
            "late guest, both mouthing": (
                [np.where(hosts, host.voice(), guest.voice(0.4))],
                (TURN, 60),
            ),
        },
    )
    first, second = host.voice(at=clocks[0]) * hosts, guest.voice(at=clocks[1]) * ~hosts
    late = np.roll(second, round(0.4 * RATE)) * guests
    yield (
        filmed(folder / f"{host}-{guest}.mp4", [host, guest], clocks),
        {
            "late guest, by turns": ([first + late], (TURN, 60)),
            "by turns": ([first + second], None),
        },
    )


def scenes(talkers, folder):
    for talker, other in zip(talkers, talkers[3:] + talkers[:3], strict=True):
        yield alone(talker, other, folder)
    for host, guest in zip(talkers[::2], talkers[1::2], strict=True):
        yield from together(host, guest, folder)


def answer_for(picture, tracks, folder):
    """The sound is a file of its own, so that a picture's features are extracted only once."""
    inputs, sound = [], folder / "sound.mka"
    for number, track in enumerate(tracks):
        wavfile.write(path := folder / f"{number}.wav", RATE, (track / 20).astype(np.float32))
        inputs += ["-i", path]
    ffmpeg(*inputs, *(w for k in range(len(tracks)) for w in ("-map", k)), "-c", "copy", sound)
    # A wider search would rightly find a looped voice again, some laps away.
    settings = {"y.source": str(sound), "head.previews": 0, "head.widen": 0}
    rows = corrkit.run("sync", picture, folder / "out", settings=settings, workers=1)
    return corrkit.Result.open(rows["output"][0]).values


def right_times(case, fault, answer):
    """Whether three quarters of the fault fail, and no verdict strays over NEAR across its ends.

    For a guest: whether the host is found too, and only the guest fails.
    """
    failing = [s for s in answer["segments"] if s["verdict"] == "fail"]
    spans, seconds = failing + answer["mismatched"], np.arange(0.125, SECONDS, 0.25)
    if not spans or (answer["mismatched"] if "late" in case else failing):
        return False

    def within(start, end, **_):
        return (start < seconds) & (seconds < end)

    failed, due = np.any([within(**span) for span in spans], axis=0), within(*fault)
    others = [s for s in answer["segments"] if s not in failing]
    if "guest" in case:
        due &= (seconds // TURN % 2 == 1) | ("at once" in case)
        apart = all(s["place"][0] > 0.5 for s in spans) and any(s["place"][0] < 0.5 for s in others)
        return apart and failed[due].mean() >= 0.75
    inside, outside = (within(fault[0] + by, fault[1] - by) for by in (NEAR, -NEAR))
    track = int("track" in case)
    missed = any((within(**s) & inside).any() for s in others if (s["track"] or 0) == track)
    right_track = all((span["track"] or 0) == track for span in spans)
    return right_track and failed[due].mean() >= 0.75 and not missed and not failed[~outside].any()


def is_split(answer):
    offsets = [s["offset_ms"] for s in answer["segments"]]
    return bool(answer["mismatched"]) or bool(offsets and not answer["reliable"])


def tally(outcomes):
    """Print a table of (case, fault, answer)."""
    rows = defaultdict(list)
    for case, fault, answer in outcomes:
        verdicts = [answer["verdict"] == each for each in ("pass", "unknown", "fail")]
        rows[case].append(
            [*verdicts, right_times(case, fault, answer) if fault else is_split(answer)]
        )
    print(f"{'':28}pass unknown fail  right times (or, with no fault, split)")
    for case, counts in rows.items():
        print("{:26}{:6}{:8}{:5}{:6}".format(case, *np.sum(counts, axis=0)))


def faults(talkers, folder, _):
    """Print the verdicts on each kind of fault."""
    tally(
        (case, fault, answer_for(picture, tracks, folder))
        for picture, cases in scenes(talkers, folder)
        for case, (tracks, fault) in cases.items()
    )


def changes(talkers, folder, rng):
    """The sound jumps by 400 ms at some moment of the two long clips, with large faces."""
    misses = []
    for talker in (replace(each, face=FACES[0]) for each in talkers[:2]):
        picture = filmed(folder / f"{talker}.mp4", [talker], [TIMES])
        for time in rng.uniform(10, 50, 8):
            sound = np.where(between(0, time), talker.voice(), talker.voice(0.4))
            found = answer_for(picture, [sound], folder)["segments"]
            end = max((s["end"] for s in found if s["offset_ms"] < 280), default=np.inf)
            start = min((s["start"] for s in found if s["offset_ms"] > 280), default=np.inf)
            misses.append(max(abs(end - time), abs(start - time)))
    near = sum(miss <= NEAR for miss in misses)
    print(
        f"change points: {near} of {len(misses)} within {NEAR:g} s; median {np.median(misses):.1f}"
    )


def bars(talkers, folder, _):
    """The error bar on each 20 s of the two long clips, with large faces."""
    errors = []
    for talker, start in itertools.product(talkers[:2], (0, 20, 40)):
        talker, clock = replace(talker, face=FACES[0]), TIMES[: 20 * RATE] + start
        picture = filmed(folder / f"{talker} from {start}.mp4", [talker], [clock])
        errors.append(answer_for(picture, [talker.voice(at=clock)], folder)["offset_error_ms"])
    print(f"error bars on 20 s: {errors} ms; median {np.median([e or np.inf for e in errors]):.0f}")


def programmes(talkers, folder, rng, count=50):
    """Five clips in a random order and at random sizes, with one offset beyond their own."""
    short = [talker for talker in talkers[2:] if talker.path.stem != LATE_ITSELF]
    cast = [replace(talker, face=face) for talker in short for face in (150, 100)]
    clips = [filmed(folder / f"{t} once.mp4", [t], [TIMES[: len(t.lap)]]) for t in cast]
    shares, split = [], 0
    for _ in range(count):
        order = 2 * rng.permutation(len(cast) // 2)[:5] + rng.integers(2, size=5)
        (listed := folder / "list.txt").write_text("".join(f"file '{clips[k]}'\n" for k in order))
        ffmpeg("-f", "concat", "-safe", 0, "-i", listed, "-c", "copy", folder / "programme.mp4")
        sound = np.roll(np.concatenate([cast[k].lap for k in order]), rng.choice([0, RATE // 3]))
        answer = answer_for(folder / "programme.mp4", [sound], folder)
        shares, split = [*shares, answer["verified"]], split + is_split(answer)
    print(f"programmes of one offset: {split} of {count} split; {np.mean(shares):.2f} verified")


def main():
    tasks = {task.__name__: task for task in (faults, changes, bars, programmes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    parser.add_argument("--keep", type=Path, help="a folder to keep the pictures in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for name in options.tasks:
            tasks[name](talkers_of(options.data, options.half), folder, np.random.default_rng(0))


if __name__ == "__main__":
    main()
