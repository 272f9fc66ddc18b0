"""Exact nearest-neighbour search. Start at `index.py`; `dense.py` explains the method."""
