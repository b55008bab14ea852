"""The machinery that all kernel measures share."""

from corrkit.kernels.loops import row_sums, subtract_margins
from corrkit.kernels.matrices import Kernels, mean_squared_distance, sharing_kernels
from corrkit.kernels.measures import InnerProductMeasure, KernelMeasure
from corrkit.kernels.sliding import Sums

__all__ = [
    "InnerProductMeasure",
    "KernelMeasure",
    "Kernels",
    "Sums",
    "mean_squared_distance",
    "row_sums",
    "sharing_kernels",
    "subtract_margins",
]
