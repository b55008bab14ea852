"""The machinery that all kernel measures share."""

from corrkit.kernels.algebra import ALMOST_ONE
from corrkit.kernels.canonical import LinearMeasure, kernel_correlations, whitened_kernels
from corrkit.kernels.factored import FactoredMeasure, SpectralMeasure, singular_triples
from corrkit.kernels.loops import row_sums, subtract_margins
from corrkit.kernels.matrices import Kernels, mean_squared_distance, sharing_kernels
from corrkit.kernels.measures import InnerProductMeasure, KernelMeasure
from corrkit.kernels.sliding import Sums

__all__ = [
    "ALMOST_ONE",
    "FactoredMeasure",
    "InnerProductMeasure",
    "KernelMeasure",
    "Kernels",
    "LinearMeasure",
    "SpectralMeasure",
    "Sums",
    "kernel_correlations",
    "mean_squared_distance",
    "row_sums",
    "sharing_kernels",
    "singular_triples",
    "subtract_margins",
    "whitened_kernels",
]
