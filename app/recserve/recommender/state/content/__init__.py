"""What the attributes say of the items: TF-IDF vectors and embeddings. They need no fit."""

from recserve.recommender.state.content.content import Content

__all__ = ["Content"]
