"""An outside plugin. Every command imports this module, so it only names the components."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("modality", "tdms", "corrkit_example.tdms:Tdms", (".tdms",)),
        Entry("extractor", "whisper", "corrkit_example.whisper:Whisper"),
    ]
