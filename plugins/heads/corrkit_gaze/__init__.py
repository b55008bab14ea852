"""Predict where viewers of a video look, and score the prediction against their fixations."""

from collections.abc import Callable

from corrkit import Entry, hookimpl, recipes_beside
from corrkit_gaze.commands import gaze, gaze_table, gaze_window


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("head", "gaze", "corrkit_gaze.head:Gaze"),
        Entry("extractor", "segmentation", "corrkit_gaze.supervoxels:Segmentation"),
        Entry("extractor", "supervoxels", "corrkit_gaze.supervoxels:Supervoxels"),
        Entry("extractor", "speed", "corrkit_gaze.cues:Speed"),
        Entry("extractor", "spectral-residual", "corrkit_gaze.cues:SpectralResidual"),
        Entry("extractor", "warmth", "corrkit_gaze.cues:Warmth"),
        *recipes_beside(__file__),
    ]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [gaze, gaze_table, gaze_window]
