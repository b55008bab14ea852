"""Studies: one recipe over rows of files, and what holds for the group."""
