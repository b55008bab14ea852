"""Extractors that read sounds."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("extractor", "periodogram", "corrkit_spectra.spectra:Periodogram"),
        Entry("extractor", "mel", "corrkit_spectra.spectra:Mel"),
        Entry("extractor", "mfcc", "corrkit_spectra.spectra:Mfcc"),
    ]
