"""A recommender's lists: the engine gives a scorer, the pipeline ranks, and this package writes the answer."""

from recserve.service.live.lists.builder import ListAnswer, ListBuilder
from recserve.service.live.lists.explaining import why
from recserve.service.live.lists.routes import popular, predict, recommend, recommend_batch, segments, similar, together
from recserve.service.live.lists.subject import Subject

__all__ = [
    "ListAnswer",
    "ListBuilder",
    "Subject",
    "popular",
    "predict",
    "recommend",
    "recommend_batch",
    "segments",
    "similar",
    "together",
    "why",
]
