"""Run recipes over many recordings, into one folder of results."""
