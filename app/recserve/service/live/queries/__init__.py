"""The queries of a snapshot that are not a single list."""
