"""Modalities that give another's signal other times."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("modality", "restarted", "corrkit_retime.restarted:Restarted"),
        Entry("modality", "retimed", "corrkit_retime.retimed:Retimed"),
        Entry("modality", "reversed", "corrkit_retime.reversed:Reversed"),
    ]
