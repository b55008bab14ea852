"""Extractors that read pictures."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("extractor", "motion", "corrkit_vision.motion:Motion"),
        Entry("extractor", "follow", "corrkit_vision.following:Follow"),
        Entry("extractor", "pixels", "corrkit_vision.pixels:Pixels"),
    ]
