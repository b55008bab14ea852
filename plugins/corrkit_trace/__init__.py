"""The measure of Dov, Talmon and Cohen (2018)."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("measure", "trace", "corrkit_trace.trace:Trace")]
