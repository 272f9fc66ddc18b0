"""Events on their way in: from a table, past the duplicate checks, to the log in memory and in the store."""
