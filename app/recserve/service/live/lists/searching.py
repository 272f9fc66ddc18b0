"""The answer of `search`: a list of the items that match, with their counts."""

from typing import Any

from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.search import results
from recserve.recommender.search.kernels import TASTE
from recserve.recommender.search.scorer import SearchScorer
from recserve.schemas.live.search import RecommenderSearch
from recserve.service.live.lists.builder import ListBuilder
from recserve.service.live.lists.subject import Subject, visitor
from recserve.service.live.snapshot import Snapshot

# Diversity and rotation may reorder a little more than taste does, and never lift a partial match over a complete one.
_LEEWAY = 2 * TASTE


def search(snapshot: Snapshot, request: RecommenderSearch) -> dict[str, Any]:
    builder, catalogue = ListBuilder(snapshot, request, "search"), snapshot.catalogue
    browsing = visitor(snapshot, request.user, request.history, "include")
    matches = snapshot.search_index.match(catalogue, request.query) if request.query.strip() else None
    counts: dict[str, Any] = {}

    def narrow(allowed: Allowed) -> Allowed:
        if matches is None:
            mask = allowed.mask()
            counts["total"] = counts["complete"] = results.count(catalogue, mask)
        else:
            complete = matches.items[matches.complete]
            # Unlike `Allowed.among`, a selection suits many items: a list scores only those that its scorer proposes.
            found = results.MatchSelection(allowed, matches.items if request.match == "any" else complete)
            allowed, mask = Allowed(found), found.mask
            counts["total"] = results.count(catalogue, mask, found.items) if catalogue.groups else found.count
            counts["complete"] = results.count(catalogue, mask, complete)
        counts["facets"] = {
            name: results.facet(catalogue, name, mask, request.facet_values) for name in request.facets or ()
        }
        return allowed

    def scorer() -> Scorer:
        taste = builder.scorer(browsing, builder.arm(browsing)[1]) if browsing.history else snapshot.engine.popular()
        return taste if matches is None else SearchScorer(matches, taste)

    source, leeway = (browsing.source, browsing.leeway) if matches is None else ("search", _LEEWAY)
    subject = Subject(request.user, scorer, source, browsing.history, narrow=narrow, leeway=leeway)
    return {**builder.build(subject), **counts}
