"""Fitting a version. Start at `fit.py`."""
