"""Plots of results, and heat maps over pictures."""
