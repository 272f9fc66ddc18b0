"""What each attribute of the items is used for: its role, and what the roles `group` and `vector` make of it."""
