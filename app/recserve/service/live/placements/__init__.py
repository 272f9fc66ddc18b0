"""Saved placements: the options of the lists that name one, and experiments between variants of them."""
