"""Bringing a stored recommender into memory."""
