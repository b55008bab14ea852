"""Run the demo and tell what came of it."""

import hashlib
import shutil
import tempfile
from pathlib import Path

import corrkit
from corrkit.cli import say
from corrkit_demo.scene import Scene


def show(out: str) -> None:
    """Write the scene into `out`, and localize its sound."""
    say("Making a scene: a small face walks and talks, while a large one mouths other words.")
    scene = Scene(walks=True)
    with tempfile.TemporaryDirectory() as drafts:
        draft = scene.save(Path(drafts, "scene.mp4"))
        # Named by its content, so that it never takes the place of another file.
        video = Path(out, f"scene-{hashlib.sha256(draft.read_bytes()).hexdigest()[:6]}.mp4")
        video.parent.mkdir(parents=True, exist_ok=True)
        if not video.exists():
            shutil.move(draft, video)
    result = corrkit.run("localize", video, out, settings={"head.overlay": True}).iloc[0]
    if result["error"]:
        raise corrkit.InputError(result["error"])
    x0, y0, x1, y1 = scene.source_box_at(result["peak_time"])
    say(result["answer"])
    say(f"The mouth that really talks is then at x {(x0 + x1) / 2:.2f}, y {(y0 + y1) / 2:.2f}.")
    say(f"The picture is {result['output']}/heatmap.png, and overlay.mp4 lies beside it.")
