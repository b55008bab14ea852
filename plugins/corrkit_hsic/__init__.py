"""The Hilbert-Schmidt independence criterion."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("measure", "hsic", "corrkit_hsic.hsic:Hsic")]
