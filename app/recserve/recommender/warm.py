"""Compile the recommender's kernels before a request needs them."""

import numpy as np

from recserve.kernels.topk import top_k
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels.history import keep_latest, latest_ratings
from recserve.recommender.training.fit import fit


def warm() -> None:
    """Fit and query a tiny log that has times and attributes."""
    catalogue = Catalogue.of({"a": {"name": "green tea"}, "b": {"name": "black tea"}, "c": {"name": "green bean"}})
    events = Events.of([0, 1, 0, 1], user=[0, 0, 1, 1], time=np.arange(4))
    model = fit(events, catalogue).model
    assert isinstance(model, RecommenderModel)
    engine = Engine(model, events, catalogue)
    engine.disliked(Events.of([0, 0], weight=[2, -1]))
    scored = engine.recommend(events[:1], "include")
    scored.because(1)
    latest_ratings(events.item.argsort(), events.item, events.time, events.rating, 1)
    keep_latest(events.item.argsort(), events.strength, 1)
    top_k(scored.scores, 1)
