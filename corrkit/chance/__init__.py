"""Lags and significance, for any measure: scan the shifts, then weigh the best against chance."""
