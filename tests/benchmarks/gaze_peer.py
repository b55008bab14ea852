"""The gaze metrics against pysaliency's, which needs an environment of its own.

uv venv peer && uv pip install --python peer pysaliency==0.2.22 "setuptools<81" "numpy<2"
python tests/benchmarks/gaze_peer.py peer/bin/python
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

FRAMES, SHAPE = 60, (18, 32)


def peer(folder):
    sys.modules["pysaliency.external_models"] = mock.Mock()  # they need torch; the metrics do not
    import pysaliency
    from pysaliency import metrics

    maps, densities, frame, y, x = np.load(folder / "cases.npz").values()
    stimuli = pysaliency.Stimuli([np.full((*SHAPE, 3), n, np.uint8) for n in range(FRAMES)])
    fixations = pysaliency.Fixations.create_without_history(x, y, frame)

    class Given(pysaliency.SaliencyMapModel):
        def _saliency_map(self, stimulus):
            return maps[stimulus[0, 0, 0]]

    saucs = Given().AUC_per_image(stimuli, fixations, nonfixations="shuffled")
    ccs = [metrics.CC(*both) for both in zip(maps, densities, strict=True)]
    nsss = [metrics.NSS(maps[n], x[frame == n], y[frame == n]).mean() for n in range(FRAMES)]
    np.save(folder / "peer.npy", [saucs, ccs, nsss])


def main(python):
    from scipy.ndimage import gaussian_filter

    from corrkit_gaze.metrics import cc, nss, sauc

    rng = np.random.default_rng(0)
    maps = rng.random((FRAMES, *SHAPE))
    maps[1::3] = maps[1::3].round(1)  # ties
    maps[::12], maps[6::12] = 0, 0.5  # constant
    frame = np.repeat(range(FRAMES), [0 if n % 10 == 2 else 1 + n for n in range(FRAMES)])
    y, x = (rng.integers(size, size=len(frame)) for size in SHAPE)
    counts = np.zeros(maps.shape)
    np.add.at(counts, (frame, y, x), 1)
    densities = gaussian_filter(counts, (0, 2, 2))
    ours = [
        (sauc(image, here, counts.sum(axis=0) - here), cc(image, density), nss(image, here))
        for image, here, density in zip(maps, counts, densities, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "cases.npz"), maps, densities, frame, y, x)
        subprocess.run([python, "-W", "ignore", __file__, "--peer", folder], check=True)
        theirs = np.load(Path(folder, "peer.npy"))
    for name, a, b in zip(("sAUC", "CC", "NSS"), np.transpose(ours), theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-9, err_msg=name)
        gap, empty = np.nanmax(np.abs(a - b)), np.isnan(a).sum()
        print(f"{name}: differs by at most {gap:.1e}; both give NaN on the {empty} empty frames")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        print(__doc__)
    elif sys.argv[1] == "--peer":
        peer(Path(sys.argv[2]))
    else:
        main(sys.argv[1])
