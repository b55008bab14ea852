"""EDF for corrkit. Every command imports this module, so it only names the reader."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("modality", "edf", "corrkit_edf.reader:Edf", (".edf",))]
