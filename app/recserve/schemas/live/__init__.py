"""The requests and answers of the live recommender."""
