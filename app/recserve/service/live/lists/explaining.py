"""`why`: where an item stands in a user's list, and which rule moved it or keeps it out."""

from typing import TypedDict

import numpy as np

from recserve.recommender.merchandising.account import Refusal, account
from recserve.recommender.merchandising.options import Options
from recserve.recommender.ranking.pipeline import locate
from recserve.schemas.live.recommender import RecommenderWhy
from recserve.service.live.lists.builder import Ranker
from recserve.service.live.lists.formatter import Because
from recserve.service.live.lists.reasons import PrintedReason, ReasonWriter
from recserve.service.live.lists.subject import visitor
from recserve.service.live.queries.lookups import item_number
from recserve.service.live.snapshot import Snapshot
from recserve.store.events.served import Arm


class WhyAnswer(TypedDict, total=False):
    excluded: str
    variant: str
    attribute: str
    rank: int
    moved_by: str
    rank_by_score: int
    score: np.float32
    because: list[Because]
    reason: PrintedReason
    holdout: bool


def why(snapshot: Snapshot, request: RecommenderWhy) -> WhyAnswer:
    catalogue, ranker = snapshot.catalogue, Ranker(snapshot, request)
    item = catalogue.get(request.item)
    item = item if item >= 0 else item_number(catalogue, request.item)
    subject = visitor(snapshot, request.user, request.history, request.seen)
    if rule := ranker.rules.exclusion(item, subject.history, request.seen, ranker.disliked(subject)):
        return {"excluded": rule}
    arm = ranker.arm(subject)[1]
    scorer, allowed = ranker.scorer(subject, arm), ranker.allowed(subject)
    variant, rank, score = locate(scorer, allowed, ranker.rules, item)
    answer, page = WhyAnswer(rank=rank, score=score), None
    if ranker.options or request.diversity:
        options = ranker.options or Options(request.n, request.diversity, {}, [], [], 0, 0)
        found = account(ranker.context(subject, scorer, allowed), options, item, rank)
        if isinstance(found, Refusal):
            if found.attribute in snapshot.withheld:
                return {"excluded": "max_per"}
            if found.attribute is not None:
                return {"excluded": "max_per", "attribute": found.attribute}
            return {"excluded": "group", "variant": catalogue.ids[found.variant]}
        answer, page = WhyAnswer(rank=found.rank, score=found.page.scores[found.at]), found.page
        if found.moved_by:
            answer["moved_by"], answer["rank_by_score"] = found.moved_by, rank
    elif variant != item:
        return {"excluded": "group", "variant": catalogue.ids[variant]}
    terms, writer = ranker.formatter.terms(scorer, item), ReasonWriter(snapshot, subject, request.history or ())
    answer["because"] = ranker.formatter.because(terms, item, page.lifts if page else {})
    answer["reason"] = writer.reason(item, terms, page.placed_by.get(item) if page else None)
    if arm is Arm.HOLDOUT:
        answer["holdout"] = True
    return answer
