"""Compile the kernels of search before a request needs them."""

from dataclasses import replace

from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.selections import Selection
from recserve.recommender.search import kernels
from recserve.recommender.search.index import SearchIndex
from recserve.recommender.search.results import MatchSelection
from recserve.recommender.state.catalogue import Catalogue


def warm(catalogue: Catalogue) -> None:
    """Search two segments of a catalogue that has green tea."""
    index, allowed = SearchIndex.of(catalogue), Allowed(Selection.available(catalogue))
    items, scores = replace(index, segments=2 * index.segments).match(catalogue, "gren tea")[:2]
    kernels.contenders(items, scores, MatchSelection(allowed, items).mask, allowed.excluded, 1)
    kernels.with_taste(items, scores, items, scores)
