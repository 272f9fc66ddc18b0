"""Search and similar documents, through an inverted index. Start at `index.py`."""
