"""Measures of mutual information."""
