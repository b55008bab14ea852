"""Measures of mutual information."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("measure", "gaussian_mi", "corrkit_mi.gaussian:GaussianMi")]
