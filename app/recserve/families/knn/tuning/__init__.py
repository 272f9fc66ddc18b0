"""Choosing the parameters that a request leaves out, by validation. Start at `tuner.py`."""
