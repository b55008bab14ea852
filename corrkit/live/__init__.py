"""Run a recipe on samples as they come, with the extractors and kernels of a batch run."""

from corrkit.live.calibration import Calibration
from corrkit.live.session import Live
from corrkit.stats.peaks import best_place

__all__ = ["Calibration", "Live", "best_place"]
