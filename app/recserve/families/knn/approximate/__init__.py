"""The approximate index, for `index: approximate`."""
