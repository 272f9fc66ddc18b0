"""Factors that rank items for users, by implicit-feedback ALS, and the search for their settings."""
