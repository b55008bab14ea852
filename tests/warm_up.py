"""Compile the loops of localize once, before the tests run in parallel.

Two processes that compile a loop at the same time can get builds that round differently, and some
tests ask that processes agree to the last bit.
"""

import tempfile
from pathlib import Path

import corrkit
from corrkit_demo.scene import Scene

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        video = Scene(seconds=6, width=160, height=90).save(Path(folder, "scene.mp4"))
        corrkit.run("localize", video, f"{folder}/out", cache=f"{folder}/cache", workers=1)
