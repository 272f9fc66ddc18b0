"""The compiled loops of the modules of the same names in `state`."""
