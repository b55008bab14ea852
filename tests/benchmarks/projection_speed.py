"""CPU time, on one core, to fit 10 s of 320 x 240 pixels or flow against 513 coefficients."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import corrkit

SECONDS, FPS = 10, 30

rng = np.random.default_rng(0)
sound = rng.random((SECONDS * FPS, 513), np.float32)
measure = corrkit.measure("mi_projection")
for name, features in (("pixels", 320 * 240), ("flow", 2 * 320 * 240)):
    video = rng.random((len(sound), features), np.float32)
    with threadpool_limits(1):
        start = time.process_time()
        measure.fit(video, sound)
        spent = time.process_time() - start
    print(f"{name}: {spent:.2f} s, {SECONDS / spent:.1f} times as fast as the clip plays")
