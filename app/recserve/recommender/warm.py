"""Compile the recommender's kernels before a request needs them."""

import numpy as np

from recserve.families.lfm.index import Codes
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.candidates import score_candidates
from recserve.recommender.ranking.retrieval import Retrieval, leaders
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.selections import Selection
from recserve.recommender.search.warm import warm as warm_search
from recserve.recommender.sequence.warm import warm as warm_sequence
from recserve.recommender.signals.kernels import newness
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content.warm import warm as warm_content
from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels.history import latest_ratings
from recserve.recommender.training.fit import fit


def warm() -> None:
    """Fit, change and query a tiny log that has times and attributes, and one misdated event."""
    catalogue = Catalogue.of({"a": {"name": "green tea"}, "b": {"name": "black tea"}, "c": {"name": "green bean"}})
    events, allowed = Events.of([0, 1, 0, 1, 1], user=[0, 0, 1, 1, 2], time=[0, 1, 2, 3, 1e12]), np.ones(3, bool)
    model = fit(events, catalogue).model
    assert isinstance(model, RecommenderModel)
    engine = Engine(model, events, catalogue)
    engine.popular(1)
    # The second write to one engine copies its votes, as a fit's second replay does.
    for _ in range(2):
        engine.with_events(events[:1]).popular(1)
    engine.evidence(events.item)
    engine.disliked(Events.of([0, 0], weight=[2, -1]))
    scorer = engine.recommend(events[:1], "include")
    retrieval = Retrieval(Allowed(Selection(allowed)), 1)
    retrieval.add_leading(events.strength[:3], leaders(events.strength[:3]))
    scorer.propose(retrieval)
    retrieval.candidates()
    scorer.because(1)
    Engine(None, events, catalogue).recommend(events[:1]).because(1)
    score_candidates(scorer, allowed, 1).best(1)
    newness(events.strength, events.strength, events.item)
    latest_ratings(events.item.argsort(), events.item, events.time, events.rating, 1)
    Codes(np.eye(2, dtype=np.float32)).dots(np.ones(2, np.float32))
    warm_content()
    warm_search(catalogue)
    index = catalogue.index("name", "facets")
    index.counts(allowed)
    index.used_codes(allowed)
    warm_sequence()
