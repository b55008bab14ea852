"""localize and sync on 90 s of a real video, beside decoding it and beside the plain way.

python tests/benchmarks/video_speed.py VIDEO [VIDEO ...]
"""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import librosa
import numpy as np
from timing import afresh, best_cpu, cost_of, looped

SECONDS = 90


def decode(path):
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def row_normalised(frames):
    squared = ((frames[:, None] - frames[None]) ** 2).sum(axis=-1)
    nearest = (squared + np.diag(np.full(len(frames), np.inf))).min(axis=1)
    kernel = np.exp(-squared / (2 * nearest.max() + 1e-12))
    return kernel / kernel.sum(axis=1, keepdims=True)


def plain_way(path, count=28):
    """CPU seconds a frame for Farneback's flow, librosa and NumPy for each cell, from a few."""
    sound = np.random.default_rng(0).normal(size=count * 1470).astype(np.float32)
    librosa.feature.mfcc(y=sound, sr=44_100)  # its first call compiles
    began = time.process_time()
    with av.open(str(path)) as container:
        frames = [
            f.to_ndarray(format="gray")
            for f in itertools.islice(container.decode(video=0), count + 1)
        ]
    flows = [
        cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0)
        for a, b in itertools.pairwise(frames)
    ]
    rows, columns = (size // 40 for size in frames[0].shape)
    blocks = np.array(
        [cv2.resize(flow, (4 * columns, 4 * rows), interpolation=cv2.INTER_AREA) for flow in flows]
    )
    cells = (
        blocks.reshape(count, rows, 4, columns, 8).transpose(1, 3, 0, 2, 4).reshape(-1, count, 32)
    )
    mfccs = librosa.feature.mfcc(y=sound, sr=44_100, n_mfcc=13, n_fft=2940, hop_length=1470).T
    features = (time.process_time() - began) / count

    def window():
        heard = row_normalised(mfccs[:25])
        return [(heard * row_normalised(cell[:25])).sum() for cell in cells]

    return features + best_cpu(window)


def main():
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        short = looped(sys.argv[1], 5, Path(folder, "short.mp4"))
        afresh("sync", short)
        for video in sys.argv[1:]:
            path = looped(video, SECONDS, Path(folder, "long.mp4"))
            count, decoding = decode(path), best_cpu(lambda p=path: decode(p), 2)
            plain = plain_way(path) * count
            print(f"{Path(video).name}: decoding {decoding:.2f} CPU s, the plain way {plain:.0f}")
            for head in ("localize", "sync"):
                cost = min((afresh(head, path) for _ in range(2)), key=lambda each: each.cpu)
                assert not cost.status, cost.out
                print(
                    f"  {head}: {cost.cpu:.2f} CPU s, {cost.cpu / decoding:.2f} times decoding, "
                    f"1/{plain / cost.cpu:.0f} of the plain way; "
                    f"{SECONDS / cost.wall:.1f} times as fast as it plays"
                )
        print(f"A 5 s clip, warm: {min(afresh('localize', short).wall for _ in range(2)):.2f} s")
        importing = cost_of("-c", "import corrkit", program=[sys.executable])
        print(f"--help {cost_of('--help').wall:.2f} s; import corrkit {importing.wall:.2f} s")
        os.environ |= {"NUMBA_CACHE_DIR": f"{folder}/numba", "CORRKIT_CACHE": f"{folder}/cache"}
        print(f"The clip with nothing compiled or cached: {afresh('localize', short).wall:.1f} s")


if __name__ == "__main__":
    main()
