"""Run a recipe on samples as they come, with the extractors and kernels of a batch run."""

from corrkit.live.calibration import Calibration
from corrkit.live.places import best_place
from corrkit.live.running import Live
from corrkit.snapshots import check_writable

__all__ = ["Calibration", "Live", "best_place", "check_writable"]
