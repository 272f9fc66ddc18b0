"""What only a large catalogue does, run on small ones: sparse features, and content that is settled later."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse import csr_array

from recserve.recommender.engine import Engine
from recserve.recommender.ranking import features
from recserve.recommender.ranking.candidates import score_candidates
from recserve.recommender.ranking.kernels import csr_arrays
from recserve.recommender.ranking.retrieval import Retrieval, leaders
from recserve.recommender.ranking.sparse_kernels import scratch, sum_strong_entries
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.selections import Selection
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import cold_items, content, embeddings, vector_index
from recserve.recommender.state.content.content import Content
from recserve.recommender.state.content.layers import Layers
from tests.recommender import test_retrieval
from tests.recommender.logs import all_scores, film_catalogue, film_events, fitted_films, with_item
from tests.recommender.test_engine import answers


@pytest.fixture
def large(monkeypatch):
    for name in ("_FEW_ITEMS", "_FEW_ENTRIES", "_FEW_NUMBERS"):
        monkeypatch.setattr(content, name, -1)


def scores(engine):
    return np.concatenate([all_scores(scorer) for scorer in answers(engine)])


def changed(engine, catalogue, number, attributes):
    catalogue = with_item(catalogue, number, attributes)
    return engine.with_items(catalogue, np.int32([number])), catalogue


def test_sparse_features_give_the_lists_and_reasons_of_dense_ones(monkeypatch):
    engine, own = test_retrieval.engine(), test_retrieval.history(3)

    def lists():
        for scorer in engine.recommend(own), engine.similar(3), engine.together(own.item[:2], own):
            items, found = score_candidates(scorer, test_retrieval.MASKS["half"], 10).best(10)
            yield items.tolist(), found, [reason.contribution for reason in scorer.because(int(items[0]))]

    dense = list(lists())
    monkeypatch.setattr(features, "SMALL_CATALOGUE", 0)
    for (items, found, reasons), expected in zip(lists(), dense, strict=True):
        assert items == expected[0]
        assert [*found, *reasons] == pytest.approx([*expected[1], *expected[2]], abs=1e-5)


def skewed_links():
    """Forty rows of 500 entries, of which a few are far stronger than the others. Those all lead to even items."""
    random = np.random.default_rng(0)
    columns = np.stack([np.sort(random.choice(5000, 500, replace=False)) for _ in range(40)]).ravel()
    values = random.lognormal(0, 2, len(columns)) * np.where(columns % 2, 1e-6, 1)
    links = csr_array((values, columns, np.arange(0, len(columns) + 1, 500)), shape=(40, 5000), dtype=np.float32)
    return links, np.arange(40, dtype=np.int32), random.choice(np.float32([-1, 0, 0.5, 1, 2]), 40)


@pytest.mark.parametrize("most", [800, 3000, 20_000])
def test_the_strong_entries_are_those_above_one_threshold(most):
    links, rows, weights = skewed_links()
    (items, values), is_whole = sum_strong_entries(csr_arrays(links), rows, weights, most, scratch(5000))
    products = links.toarray() * weights[:, None]
    sizes = np.sort(np.abs(products[products != 0]))[::-1]
    assert is_whole == (len(sizes) <= most)
    assert is_whole or most / 2 < len(items) < 2 * most
    kept = np.abs(products) >= (0 if is_whole else sizes[len(items) - 1])
    assert np.bincount(items, values, 5000) == pytest.approx((products * kept).sum(axis=0), rel=1e-4, abs=1e-4)
    assert not scratch(5000).any()


@pytest.mark.parametrize("most", [1, 100])
def test_equal_entries_are_all_strong_and_missing_rows_are_empty(most):
    links, rows = csr_array(np.float32([[1] * 300, [0] * 300, [1] * 300])), np.int32([0, 1, 2, 9])
    (items, values), is_whole = sum_strong_entries(csr_arrays(links), rows, np.ones(4, "f4"), most, scratch(300))
    assert is_whole
    assert np.bincount(items, values).tolist() == [2] * 300


@pytest.mark.parametrize("parity", [0, 1], ids=["strong entries pass", "only weak entries pass"])
def test_all_links_are_added_up_only_if_the_strong_ones_propose_too_few(monkeypatch, parity):
    links, rows, weights = skewed_links()
    mask, feature = np.arange(5000) % 2 == parity, features.SummedRows("", csr_arrays(links), rows, weights, 5000, None)
    monkeypatch.setattr(features, "sum_sparse_rows", whole_sum := Mock(wraps=features.sum_sparse_rows))
    feature.propose(retrieval := Retrieval(Allowed(Selection(mask)), 20))
    assert whole_sum.call_count == parity
    assert set(np.argsort(-(weights @ links) * mask)[:10]) <= set(retrieval.candidates())


def test_few_links_are_added_up_once_for_several_retrievals(monkeypatch):
    links, rows, _ = skewed_links()
    feature = features.SummedRows("", csr_arrays(links), rows[:1], np.ones(1, np.float32), 5000, None)
    monkeypatch.setattr(features, "sum_strong_entries", summed := Mock(wraps=sum_strong_entries))
    for parity in 0, 1:
        mask = np.arange(5000) % 2 == parity
        feature.propose(retrieval := Retrieval(Allowed(Selection(mask)), 20))
        assert set(np.argsort(-links.toarray()[0] * mask)[:20]) <= set(retrieval.candidates())
    assert summed.call_count == 1


def test_writes_count_at_once_and_settle_to_what_is_built_afresh(large):
    model, events, catalogue = fitted_films().model, film_events(), Catalogue.of(film_rows())
    first, new = Engine(model, events, catalogue), len(catalogue)
    before = scores(first)
    earlier, then = changed(first, catalogue, new, catalogue.attributes[70])
    earlier, then = changed(earlier, then, 3, {"genre": "horror"})
    assert not earlier.content.is_settled
    assert scores(earlier) == pytest.approx(scores(Engine(model, events, then)), abs=0.2)

    settled = earlier.settled(then)
    later, now = changed(earlier, then, new + 1, then.attributes[5])
    later = later.with_settled(earlier, settled, now)
    assert later.content.terms.recent.tolist() == [new + 1]
    assert scores(later.settled(now)) == pytest.approx(scores(Engine(model, events, now)), abs=1e-5)
    assert later.with_settled(earlier, settled, now) is later
    assert np.array_equal(scores(first), before)


def film_rows():
    catalogue = film_catalogue()
    return dict(zip(catalogue.ids, catalogue.attributes, strict=False))


@pytest.mark.parametrize(
    "attributes", [{"title": "Zorblax two"}, {"e": [0.9, 0.1, 0.0]}, {"title": "Other", "maker": "Acme"}]
)
def test_a_new_item_is_at_once_like_the_only_one_that_it_resembles(large, attributes):
    rows = {f"t{at}": {"title": f"Green tea {at}", "e": [0.0, 0.1 * at, 0.9]} for at in range(9)}
    catalogue = Catalogue.of(rows | {"z": {"title": "Zorblax", "e": [0.8, 0.2, 0.0]}})
    engine = Engine(None, film_events()[:0], catalogue)
    engine, catalogue = changed(engine, catalogue, 9, catalogue.attributes[9] | {"maker": "Acme"})
    engine, catalogue = changed(engine.settled(catalogue), catalogue, 10, attributes)
    assert not engine.content.is_settled
    assert all_scores(engine.similar(10))[:10].argmax() == 9


def test_an_attribute_that_changes_its_type_is_read_again(large):
    catalogue = Catalogue.of({str(at): {"year": 1990 + at} for at in range(4)})
    later = with_item(catalogue, 3, {"year": "unknown"})
    settled, items = Content.of(catalogue).updated(later, np.int32([3])).settled(later), np.arange(4, dtype=np.int32)
    assert Content.of(catalogue).likeness(items).any()
    assert np.array_equal(settled.likeness(items), Content.of(later).likeness(items))


def test_clusters_of_cold_items_give_nearly_the_best(monkeypatch):
    for module in cold_items, vector_index:
        monkeypatch.setattr(module, "SCANNED", 500)
    random = np.random.default_rng(0)
    terms = features_of(random.integers(20, size=(6000, 2)))
    from_terms = random.normal(size=(21, 8)).astype(np.float32)
    cold, vector = (
        cold_items.ColdItems(Layers(terms, recent=terms[:0]), from_terms, np.ones(100, np.float32)),
        from_terms[0],
    )
    exact, items = (
        (terms @ from_terms + from_terms[-1]) @ vector * (np.arange(6000) >= 100),
        np.arange(6000, dtype="i4"),
    )
    query = np.rint(vector * 1000).astype(np.int16), 0.001
    assert cold.dots(query, items) == pytest.approx(exact, abs=0.2)
    cold.propose(retrieval := Retrieval(Allowed(Selection(items >= 0)), 20), vector, query)
    assert np.sort(exact[retrieval.candidates()])[-20:].mean() > 0.95 * np.sort(exact)[-20:].mean()


@pytest.mark.parametrize(("share", "first"), [(1, 0), (0.1, 0), (1, 5000), (1, 11_900)])
def test_embeddings_propose_nearly_the_closest_from_a_part_of_the_catalogue(monkeypatch, share, first):
    monkeypatch.setattr(embeddings, "_LEAST_SCANNED", 600)
    random, items = np.random.default_rng(0), np.arange(12_000, dtype=np.int32)
    vectors = random.normal(size=(30, 12))[items % 30] + 0.4 * random.normal(size=(len(items), 12))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[::7] = 0
    rows, mask = [{"e": vector} for vector in vectors.tolist()], random.random(len(items)) < share
    settled, moved = embeddings.Embeddings.of(rows, ["e"]), items[mask][-1:]
    vectors[moved], rows[moved[0]] = vectors[1], rows[1]
    index, direction = settled.updated(rows, moved, ["e"]), vectors[1].astype(np.float32)
    order = np.argsort(-np.where(vectors.any(axis=1), vectors @ vectors[1], -1), kind="stable")
    assert np.all(np.diff(index.closeness(direction, items)[order]) < 1e-5)
    index.propose(retrieval := Retrieval(Allowed(Selection(mask)), 20), direction, 0, first)
    found, wanted = retrieval.candidates(), order[mask[order] & (order >= first)][:10]
    assert len(found) < 60
    assert found.min() >= first
    assert moved[0] in found
    assert np.isin(wanted, found).sum() >= 9


def features_of(columns):

    starts = np.arange(0, columns.size + 1, columns.shape[1])
    return csr_array((np.ones(columns.size, np.float32), columns.ravel(), starts), shape=(len(columns), 21))


@pytest.mark.parametrize("share", [1, 0.1, 0.005])
def test_leaders_give_the_best_allowed_items_however_few_are_allowed(share):
    random = np.random.default_rng(0)
    values, mask = random.random(30_000, np.float32), random.random(30_000) < share
    best = np.argsort(-values * mask)
    retrieval = Retrieval(Allowed(Selection(mask)).without(best[:5]), 50)
    retrieval.add_leading(values, leaders(values))
    assert set(best[5:55]) <= set(retrieval.candidates()) <= set(np.flatnonzero(mask)) - set(best[:5])
