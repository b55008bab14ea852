"""The Hilbert-Schmidt independence criterion, and distance correlation."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("measure", "hsic", "corrkit_hsic.hsic:Hsic"),
        Entry("measure", "dcor", "corrkit_hsic.dcor:Dcor"),
    ]
