"""Measures of two time series: correlation, coherence, phase locking and directed influence."""

from corrkit import Entry, hookimpl

_MEASURES = {
    "pearson": "correlation:Pearson",
    "spearman": "correlation:Spearman",
    "coherence": "spectral:Coherence",
    "imaginary_coherence": "spectral:ImaginaryCoherence",
    "plv": "spectral:PhaseLocking",
    "granger": "directed:Granger",
    "transfer_entropy": "directed:TransferEntropy",
}


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("measure", name, f"corrkit_connectivity.{target}", yields=True)
        for name, target in _MEASURES.items()
    ]
