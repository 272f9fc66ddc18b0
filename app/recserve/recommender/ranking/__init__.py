"""From the features of the signals to a list: retrieve candidates, score them and rank them."""
