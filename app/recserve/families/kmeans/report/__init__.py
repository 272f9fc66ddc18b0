"""What is said about the clusters: the card, their labels and descriptions, and the plot."""
