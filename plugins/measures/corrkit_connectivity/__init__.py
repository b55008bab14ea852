"""Measures of two time series: correlation, coherence, phase locking and directed influence."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("measure", "pearson", "corrkit_connectivity.correlation:Pearson"),
        Entry("measure", "spearman", "corrkit_connectivity.correlation:Spearman"),
    ]
