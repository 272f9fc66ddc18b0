"""Forgiving search, as a search box needs it. The TF-IDF family and the live recommender both use it."""
