"""Keywords and keyphrases. Start at `scoring.py`."""
