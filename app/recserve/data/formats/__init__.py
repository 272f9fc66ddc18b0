"""Uploaded files as tables. Start at `reading.py`."""
