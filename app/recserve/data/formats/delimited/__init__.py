"""CSV and other delimited text, with the repair of untidy files. Start at `reader.py`."""
