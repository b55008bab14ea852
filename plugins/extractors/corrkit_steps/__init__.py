"""Steps that suit any stream, whatever its modality."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("extractor", "resample", "corrkit:Resample"),
        Entry("extractor", "difference", "corrkit_steps.filters:Difference"),
        Entry("extractor", "highpass", "corrkit_steps.filters:Highpass"),
        Entry("extractor", "smooth", "corrkit_steps.filters:Smooth"),
        Entry("extractor", "standardize", "corrkit_steps.scaling:Standardize"),
        Entry("extractor", "autogain", "corrkit_steps.scaling:Autogain"),
        Entry("extractor", "decibels", "corrkit_steps.scaling:Decibels"),
        Entry("extractor", "weigh", "corrkit_steps.scaling:Weigh"),
        Entry("extractor", "cells", "corrkit_steps.cells:Cells"),
        Entry("extractor", "demean", "corrkit_steps.cells:Demean"),
        Entry("extractor", "envelope", "corrkit_steps.activity:Envelope"),
        Entry("extractor", "bandpower", "corrkit_steps.activity:BandPower"),
        Entry("extractor", "rhythm", "corrkit_steps.activity:Rhythm"),
        Entry("extractor", "robust", "corrkit_steps.preprocessing:Robust"),
        Entry("extractor", "detrend", "corrkit_steps.preprocessing:Detrend"),
        Entry("extractor", "whiten", "corrkit_steps.preprocessing:Whiten"),
        Entry("extractor", "delays", "corrkit_steps.preprocessing:Delays"),
    ]
