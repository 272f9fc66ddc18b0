"""Which column holds the users, items, target, text and so on, and reading a table by those roles."""
