"""What pandas must be told before it can parse a table, and the cells that it leaves as text."""
