"""The `Table` that every fit and query reads, and its kinds. Start at `base.py`."""
