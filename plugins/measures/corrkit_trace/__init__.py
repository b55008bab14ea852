"""The measure of Dov, Talmon and Cohen (2018), its relatives, and other uses of its kernels."""

from typing import TYPE_CHECKING

import lazy_loader

from corrkit import Entry, hookimpl

if TYPE_CHECKING:
    from corrkit_trace.fusion import alternating_diffusion as alternating_diffusion
    from corrkit_trace.fusion import match as match
else:
    # With no __dir__: pluggy reads every name that a plugin lists, which would import them all.
    __getattr__, _, __all__ = lazy_loader.attach(
        __name__, submod_attrs={"fusion": ["alternating_diffusion", "match"]}
    )


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("measure", "trace", "corrkit_trace.trace:Trace"),
        Entry("measure", "ncca", "corrkit_trace.relatives:Ncca"),
        Entry("measure", "ncca_squared", "corrkit_trace.relatives:NccaSquared"),
        Entry("measure", "trace_forgetting", "corrkit_trace.variants:Forgetting"),
        Entry("measure", "trace_growing", "corrkit_trace.variants:Growing"),
        Entry("measure", "trace_strongest", "corrkit_trace.variants:Strongest"),
    ]
