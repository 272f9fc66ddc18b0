"""Arrays and rows that snapshots share, so that a write copies little more than what it changes."""
