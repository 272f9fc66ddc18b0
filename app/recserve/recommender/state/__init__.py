"""What a query reads: the items, the events, and what is derived from them."""
