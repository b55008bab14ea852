"""Fisher et al.'s projections of greatest mutual information."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("measure", "mi_projection", "corrkit_projection.measure:MiProjection")]
