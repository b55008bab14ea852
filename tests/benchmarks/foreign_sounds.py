"""How often localize's test finds a source when a picture is given another video's sound.

python tests/benchmarks/foreign_sounds.py SOUNDS_EACH VIDEO VIDEO ...
"""

import sys
from pathlib import Path

import numpy as np

import corrkit


def p_value(recipe, picture, sound):
    x = picture.sel(time=slice(sound.start, sound.stop))
    y = corrkit.extract(sound, *recipe.y.steps, clock=corrkit.clock_of(x)).compute()
    evidence = corrkit.significance(x, y, recipe.measure, recipe.window, **dict(recipe.search))
    return evidence.p_value or 1.0


def main():
    count, videos = int(sys.argv[1]), sys.argv[2:]
    if count >= len(videos):
        sys.exit("there must be more videos than sounds for each")
    recipe, table = corrkit.load_recipe("localize"), []
    for number, video in enumerate(videos):
        picture = corrkit.Job(recipe, video, Path()).x.compute()
        others = (videos[(number + step) % len(videos)] for step in range(count + 1))
        table.append([p_value(recipe, picture, corrkit.modality("audio").open(v)) for v in others])
    for name, values in ("own", np.array(table)[:, 0]), ("foreign", np.array(table)[:, 1:]):
        counts = (f"{(values <= level).sum()} at {level}" for level in (0.05, 0.005))
        print(f"Of {values.size} {name} sounds, found: {', '.join(counts)}")


if __name__ == "__main__":
    main()
