"""From a table to what is fitted: rows are read, merged into pairs of user and item, and weighted."""
