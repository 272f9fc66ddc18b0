"""Counts of served lists, the report on them, and notes on outsized users and items."""
