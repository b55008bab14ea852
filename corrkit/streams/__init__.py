"""Streams: how they are read, extracted from signals and aligned."""
