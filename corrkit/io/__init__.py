"""Paths and URLs, and safe ways to write files."""
