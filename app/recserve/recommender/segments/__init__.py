"""Segments of users, and the keywords that name them."""
