"""How often a live line's peak lies on a face that speaks, with the true and the reversed sound.

Usage: live_places.py FOLDER, in which each NAME.mp4 has a NAME.faces.csv with the columns time,
x0, y0, x1, y1 and speaking.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import corrkit
from corrkit.live import Live, best_place


def on_a_speaker(row, faces, neighbours):
    """None if nobody speaks within a second of the window's centre."""
    near = faces[(np.abs(faces["time"] - float(row["time"])) < 1) & (faces["speaking"] > 0)]
    cell = best_place(row, neighbours)[1]
    inside = [(near[f"{axis}0"] <= cell[axis]) & (cell[axis] <= near[f"{axis}1"]) for axis in "xy"]
    return bool(np.logical_and(*inside).any()) if len(near) else None


def main(folder):
    recipe, shares = corrkit.load_recipe("localize"), defaultdict(list)
    for video in sorted(Path(folder).glob("*.mp4")):
        faces = np.genfromtxt(video.with_suffix(".faces.csv"), delimiter=",", names=True)
        signals = [chain.modality.open(str(video)) for chain in (recipe.x, recipe.y)]
        pictures, sound = (signal.read(0, np.inf) for signal in signals)
        sounds = {"true": sound, "reversed": sound.copy(data=sound.data[::-1])}
        for lag in ("search", 0):
            for name, heard in sounds.items():
                live = Live(recipe, [signal.rate for signal in signals], lag=lag)
                rows = live.push(pictures, heard)[::10]
                hits = [on_a_speaker(row, faces, recipe.search.neighbours) for row in rows]
                shares[lag, name].append(np.mean([hit for hit in hits if hit is not None]))
    for (lag, name), each in shares.items():
        print(f"lag {lag}, {name} sound: {np.mean(each):.2f}", np.round(each, 2))


if __name__ == "__main__":
    main(*sys.argv[1:])
