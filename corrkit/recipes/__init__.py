"""Recipes: what they hold, and how they are read."""
