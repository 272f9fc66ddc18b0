"""Ranking ALS on a partitioned source. The factors are those that an upload of the same rows gives, bit for bit."""
