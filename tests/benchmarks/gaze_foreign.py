"""The default gaze recipe with other clips' soundtracks, against its visual cues alone.

    python tests/benchmarks/gaze_foreign.py FOLDER

FOLDER holds NAME.mp4 and NAME.fixations.csv. Each picture meets the next two clips' sounds.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
import xarray as xr

import corrkit
from corrkit_gaze.evaluation import METRICS, frame_metrics, overall_summary
from corrkit_gaze.fixations import read_fixations
from corrkit_gaze.study import clips_in


def main(data, out):
    fixations = {
        clip: read_fixations(file, corrkit.modality("video").open(str(clip)))
        for clip, file in clips_in(data).items()
    }

    def scored(recipe, clip, voice, **more):
        settings = {"y.source": str(voice)} | {f"head.{key}": v for key, v in more.items()}
        result = corrkit.run(recipe, clip, out, settings=settings, workers=1).iloc[0]
        maps = xr.open_zarr(Path(result["output"], "result.zarr"), consolidated=False, chunks=None)
        others = [some for name, some in fixations.items() if name != clip]
        means = frame_metrics(maps["saliency"], fixations[clip], others).mean()
        return {"clip": clip, "weight": result["sound_weight"], **means}

    films = list(fixations)
    pairs = [(film, films[(n + k) % len(films)]) for n, film in enumerate(films) for k in (1, 2)]
    rows = {
        "visual cues alone": [scored("gaze-visual", *pair) for pair in pairs],
        "foreign sound": [scored("gaze", *pair) for pair in pairs],
        "foreign sound, always trusted": [scored("gaze", *p, by_evidence=False) for p in pairs],
    }
    means = {name: pd.DataFrame(some).groupby("clip").mean() for name, some in rows.items()}
    for name, clips in means.items():
        change = overall_summary(clips - means["visual cues alone"])
        figures = ", ".join(f"{key} {clips[key].mean():.3f}" for key in (*METRICS, "weight"))
        interval = f"{change['nss_low']:+.3f} to {change['nss_high']:+.3f}"
        print(f"{name}: {figures}; NSS changes by {change['nss']:+.3f} ({interval})")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        print(__doc__)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(sys.argv[1]).absolute(), scratch)
