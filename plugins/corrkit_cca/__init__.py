"""Canonical correlations: linear, with a kernel, and with several."""
