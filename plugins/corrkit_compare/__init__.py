"""Relate any two signals."""
