"""Fisher et al. (2000), section 3.2: of three things that move, which goes with the sound?

A speaker talks, someone walks behind, and a flickering monitor changes most of all. The pictures
are written to the folder attribution/.

    python fisher_attribution.py [SEED]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import corrkit
from corrkit_demo.scene import RATE, Scene

MONITOR = 0.05, 0.55, 0.3, 0.9


def office(scene):
    """The demo scene's talker, with a passer-by and a monitor in place of its second face."""
    rng = np.random.default_rng(scene.seed)
    y, x = np.ogrid[0 : 1 : scene.height * 1j, 0 : 1 : scene.width * 1j]
    screen = (x > MONITOR[0]) & (y > MONITOR[1]) & (x < MONITOR[2]) & (y < MONITOR[3])
    for piece in scene.pictures():
        frames = piece.mean("color")
        for time, frame in zip(frames["time"].to_numpy(), frames.data, strict=True):
            frame[:, : int(0.6 * scene.width)] = frame[0, 0]
            across = x - 0.33 - 0.18 * np.sin(0.9 * time)
            down = y - 0.01 * np.sin(11 * time)
            body = np.hypot(across / 0.06, (down - 0.55) / 0.3) < 1
            frame[body | (np.hypot(across / 0.035, (down - 0.18) / 0.08) < 1)] = 150
            bars = 130 + rng.uniform(60, 120) * np.sin(30 * y + rng.uniform(0, 7)) + 0 * x
            frame[screen] = bars[screen]
        yield frames.astype(np.uint8)


def share(image, box):
    """How much of a map's square lies within a box."""
    x0, y0, x1, y1 = box
    return float((image.sel(x=slice(x0, x1), y=slice(y0, y1)) ** 2).sum() / (image**2).sum())


def main(seed=0):
    scene = Scene(seconds=8, fps=30, width=240, height=135, seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "office.mp4")
        sound = corrkit.ArraySignal(scene.sound(), RATE)
        corrkit.modality("video").save(video, office(scene), sound)
        for features in ("pixels", "flow"):
            recipe = corrkit.load_recipe("attribute", {"head.pixels": features == "pixels"})
            result = corrkit.run(recipe, [video], "attribution", workers=1).iloc[0]
            maps = xr.open_zarr(Path(result["output"], "result.zarr"), consolidated=False)
            print(f"From {features}: {result['answer']}")
            for name in ("pixel_deviation", "flow_energy", "weights"):
                mouth, monitor = (share(maps[name], box) for box in (scene.source_box, MONITOR))
                print(f"  {name:16}{mouth:4.0%} on the mouth, {monitor:4.0%} on the monitor")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
