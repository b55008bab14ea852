"""All time arithmetic: clocks, durations and dates."""
