"""Turning what a caller gives as `data` into JSON rows or a file to upload."""
