"""Distances, bandwidths and sliding sums, for authors of kernel measures."""

from corrkit.compilation import aligned
from corrkit.kernels.factored import FactoredMeasure, SpectralMeasure, singular_triples
from corrkit.kernels.loops import row_sums, subtract_margins
from corrkit.kernels.matrices import Kernels, mean_squared_distance, sharing_kernels
from corrkit.kernels.measures import InnerProductMeasure, KernelMeasure
from corrkit.kernels.sliding import Sums

__all__ = [
    "FactoredMeasure",
    "InnerProductMeasure",
    "KernelMeasure",
    "Kernels",
    "SpectralMeasure",
    "Sums",
    "aligned",
    "mean_squared_distance",
    "row_sums",
    "sharing_kernels",
    "singular_triples",
    "subtract_margins",
]
