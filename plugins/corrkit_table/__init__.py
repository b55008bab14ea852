"""Sensor tables and stored arrays."""
