"""k-means itself. `solve` is the entry point for numbers, and `text` for rows with text."""
