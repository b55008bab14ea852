"""Measures made of canonical correlations: linear, with kernels, and Gaussian information."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("measure", "cca", "corrkit_cca.cca:Cca"),
        Entry("measure", "gaussian_mi", "corrkit_cca.gaussian:GaussianMi"),
        Entry("measure", "kcca", "corrkit_cca.cca:Kcca"),
        Entry("measure", "mkcca", "corrkit_cca.multiple:Mkcca"),
    ]
