"""Search of the live catalogue: its text index, and the scorer of a query."""
