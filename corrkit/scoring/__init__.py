"""Scores of windows and frames, in batch and one frame at a time."""
