"""What the database holds for recommenders: their rows, events, items and counts of served lists."""
