"""Learning to rank: the blends under which held-out items are likeliest among the best candidates."""
