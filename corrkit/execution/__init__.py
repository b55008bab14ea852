"""Scheduling, workers and the feature cache."""
