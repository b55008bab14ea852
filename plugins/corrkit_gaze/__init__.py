"""Predict where viewers look."""
