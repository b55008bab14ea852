"""The accuracy of `localize` on made-up scenes, beside a wrong-sound control. It needs no data.

python tests/benchmarks/accuracy.py [SCENES]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import corrkit
from corrkit_demo.scene import Scene

KINDS = {
    "still": {},
    "walking": {"walks": True},
    "walking, 3 s": {"walks": True, "seconds": 3},
    "walking, in noise": {"walks": True},
}


def film(path, scene, voice, noisy):
    """The scene with sensor noise, and with a second voice as loud as the first if `noisy`."""
    rng = np.random.default_rng(scene.seed)
    pieces = (
        piece.copy(data=rng.normal(piece, 3).clip(0, 255).astype(np.uint8))
        for piece in scene.pictures()
    )
    din = Scene(scene.seconds, seed=scene.seed + 2000).sound() * noisy
    corrkit.modality("video").save(path, pieces, corrkit.ArraySignal((voice + din) / 2))
    return path


def on_the_mouth(result, scene):
    (x, y), (x0, y0, x1, y1) = result["peak"], scene.source_box_at(result["peak_time"])
    return result["found"] and x0 <= x <= x1 and y0 <= y <= y1


def main(count, folder):
    print("| Scene | Found on the mouth | Found with a wrong sound |\n|---|---|---|")
    for number, (kind, options) in enumerate(KINDS.items()):
        right, alarms = [], []
        for seed in range(number * count, (number + 1) * count):
            scene = Scene(**{"seconds": 6, "width": 320, "height": 180, "seed": seed} | options)
            voices = scene.sound(), Scene(scene.seconds, seed=seed + 1000).sound()
            files = [
                film(folder / f"{seed}-{index}.mp4", scene, voice, "noise" in kind)
                for index, voice in enumerate(voices)
            ]
            own, wrong = (corrkit.run("localize", file, folder).iloc[0] for file in files)
            right.append(on_the_mouth(own, scene))
            alarms.append(wrong["found"])
        print(f"| {kind} | {sum(right)} of {count} | {sum(alarms)} of {count} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(int(sys.argv[1]) if sys.argv[1:] else 10, Path(work))
