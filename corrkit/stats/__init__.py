"""The search over cells and lags, and its significance test."""
