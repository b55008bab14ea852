"""Canonical correlations: linear, with a kernel, and with several."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("measure", "cca", "corrkit_cca.cca:Cca"),
        Entry("measure", "kcca", "corrkit_cca.cca:Kcca"),
        Entry("measure", "mkcca", "corrkit_cca.multiple:Mkcca"),
    ]
