"""Lists from retrieved candidates, against a ranking of every item."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recserve.families.lfm.ranking import tuning
from recserve.kernels.progress import SILENT
from recserve.recommender.engine import Engine
from recserve.recommender.ranking.blend import Blend, Prior
from recserve.recommender.ranking.pipeline import locate, make_page, score_candidates
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.request_rules import Rules
from recserve.recommender.rules.selections import Selection
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.events import Events
from recserve.recommender.training.log import TrainingLog
from recserve.recommender.training.train import train
from recserve.schemas.live.recommender import RecommenderRules
from tests.recommender.logs import START, all_scores

FITTED, ITEMS, SHELVES = 6_000, 9_000, 60
NUMBERS = np.arange(ITEMS)
MASKS = {
    "all": NUMBERS >= 0,
    "half": NUMBERS % 2 == 1,
    "every 32nd": NUMBERS % 32 == 5,
    "only items without events": NUMBERS >= FITTED,
    "fewer than asked for": np.isin(NUMBERS, [3, 700, ITEMS - 1]),
    "none": NUMBERS < 0,
}


@cache
def catalogue(variants=False):
    """Items past `FITTED` have no events. With `variants`, each three in a row are one product."""
    plain = Catalogue.of({str(item): {"stock": item % 1000, "style": f"s{item // 3}"} for item in range(ITEMS)})
    return plain.configured(Schema(plain.schema.inferred, {"style": "group" if variants else "filter"}), False)


@cache
def events():
    """Each user takes from one shelf, and mostly its first items."""
    random, user = np.random.default_rng(0), np.arange(30_000) // 15
    items = user % SHELVES + SHELVES * (FITTED // SHELVES * random.random(len(user)) ** 2).astype(int)
    return Events.of(items, user=user, time=START + random.permutation(len(user)))


@cache
def engine():
    log = TrainingLog.of(events(), FITTED, 0)
    model = train(log, Content(), tuning.choose(log.likings, {"factors": 8}, effort=0), 0, SILENT)
    return Engine(model, events(), catalogue(), Content())


def history(user):
    return events()[events().user == user]


def page(scorer, allowed=MASKS["all"], n=10, variants=False, **request):
    allowed = Allowed(Selection.available(catalogue(variants))).without(np.flatnonzero(~allowed))
    return make_page(scorer, allowed, Rules(catalogue(variants), RecommenderRules(**request)), n, 0, None)


def ranking(scores, allowed):
    order = np.argsort(-scores, kind="stable")
    return order[allowed[order]]


@pytest.mark.parametrize("n", [1, 10, 500])
@pytest.mark.parametrize("mask", MASKS)
def test_a_list_is_the_best_of_all_allowed_items(mask, n):
    hits = []
    for user in range(6):
        own, built = history(user), engine()
        lists = (
            built.recommend(own, "include"),
            built.similar(user),
            built.together(own.item[:2], own),
            built.popular(1),
        )
        for scorer in lists:
            scores = all_scores(scorer)
            expected, found = ranking(scores, MASKS[mask]), page(scorer, MASKS[mask], n)
            assert found.items.tolist() == expected[np.isin(expected, found.items)].tolist()
            assert len(found.items) == len(expected[:n])
            hits.append(np.isin(expected[:n], found.items))
            assert np.array_equal(found.scores, scores[found.items])
            assert found.more == (len(expected) > n)
    # Half of the shelves are filtered out. Their users are left with items for which no signal says much.
    assert np.count_nonzero(~np.concatenate(hits)) <= (np.ceil(0.1 * n * len(hits)) if mask == "half" else 0)


def test_a_feature_that_adds_next_to_nothing_is_scored_but_proposes_nothing():
    def candidates(weight):
        blend = Blend.assumed({"popular": Prior(0.3, 1), "neighbours": Prior(0.1, weight)})
        model = replace(engine().state.model, blends={"recommend": blend})
        scorer = engine().with_blends(model).recommend(history(0))
        scorer.propose(retrieval := Retrieval(Allowed(Selection(MASKS["all"])), 20))
        return set(retrieval.candidates().tolist()), all_scores(scorer)

    (without, plain), (minor, nudged), (major, _) = map(candidates, (0, 0.01, 0.5))
    assert without == minor < major
    assert not np.array_equal(plain, nudged)


def test_a_hit_is_a_candidate_before_the_slower_speeds_have_counted_it():
    hit = Events.of([ITEMS - 1] * 3, user=[5000, 5001, 5002], time=events().time.max() + 1)
    live = engine().with_events(hit)
    assert ITEMS - 1 not in live.state.window.shares.items
    assert ITEMS - 1 in score_candidates(live.recommend(history(0)), MASKS["all"], 11).items


def test_few_items_are_scored():
    assert len(score_candidates(engine().recommend(history(0)), MASKS["all"], 11).items) < ITEMS / 10


@pytest.mark.parametrize(("stock", "factor"), [({"gte": 999}, 1000), ({"lt": 900}, 0.001)])
def test_a_boost_reaches_items_that_no_signal_proposes(stock, factor):
    scorer, boosted = engine().recommend(history(1)), NUMBERS % 1000 >= 999 if factor > 1 else NUMBERS % 1000 < 900
    expected = ranking(all_scores(scorer) + boosted * np.float32(np.log(factor)), MASKS["all"])[:20]
    found = page(scorer, n=20, boost=[{"filter": {"stock": stock}, "factor": factor}])
    assert found.items.tolist() == expected.tolist()


def test_a_list_of_variants_is_full_and_why_agrees_with_it():
    scorer, rules = engine().recommend(history(2)), Rules(catalogue(True), RecommenderRules())
    order, found = ranking(all_scores(scorer), MASKS["all"]), page(scorer, variants=True)
    assert found.items.tolist() == order[np.sort(np.unique(order // 3, return_index=True)[1])][:10].tolist()
    for rank, (item, score) in enumerate(zip(found.items.tolist(), found.scores, strict=True), 1):
        sibling = item // 3 * 3 + (item + 1) % 3
        assert locate(scorer, MASKS["all"], rules, item) == (item, rank, score)
        assert locate(scorer, MASKS["all"], rules, sibling)[0] == item


@pytest.mark.parametrize("is_dense", [True, False])
@pytest.mark.parametrize("size", [0, 5, 1000, 20_001])
def test_the_best_allowed_values_are_all_proposed_and_few_others(size, is_dense):
    random = np.random.default_rng(0)
    values, allowed = random.normal(size=size).astype(np.float32), random.random(size + 9) < 0.5
    excluded, items = np.flatnonzero(random.random(size) < 0.3), random.permutation(size).astype(np.int32)
    retrieval = Retrieval(Allowed(Selection(allowed)).without(excluded), 50)
    retrieval.add_best(values) if is_dense else retrieval.add_best_of(items, values[items])
    is_wanted = allowed[:size] & (values > 0) & ~np.isin(np.arange(size), excluded)
    found, best = retrieval.candidates(), ranking(values, is_wanted)
    assert found.tolist() == sorted(best[: len(found)])
    assert min(len(best), 50) <= len(found) <= 75
