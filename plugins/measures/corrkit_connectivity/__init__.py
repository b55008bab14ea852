"""Measures of two time series: correlation, coherence, phase locking and directed influence."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("measure", "pearson", "corrkit_connectivity.correlation:Pearson"),
        Entry("measure", "spearman", "corrkit_connectivity.correlation:Spearman"),
        Entry("measure", "coherence", "corrkit_connectivity.spectral:Coherence"),
        Entry("measure", "imaginary_coherence", "corrkit_connectivity.spectral:ImaginaryCoherence"),
        Entry("measure", "plv", "corrkit_connectivity.spectral:PhaseLocking"),
        Entry("measure", "granger", "corrkit_connectivity.directed:Granger"),
        Entry("measure", "transfer_entropy", "corrkit_connectivity.directed:TransferEntropy"),
    ]
