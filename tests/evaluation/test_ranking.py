import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

from recserve.evaluation import ranking


def test_ndcg_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    scores, relevant = random.random((80, 30)), random.random((80, 30)) < random.random((80, 1)) * 0.6
    lists = np.argsort(-scores)[:, :10]
    assert ranking.ndcg(lists, csr_array(relevant)).mean() == pytest.approx(ndcg_score(relevant, scores, k=10))


def test_padding_is_no_hit_even_beside_the_last_item_of_the_row_before():
    relevant = csr_array([[1, 0, 1], [0, 1, 0], [0, 0, 0]])
    lists = np.array([[2, 1], [-1, -1], [0, 1]])
    assert ranking.recall(lists, relevant).tolist() == [0.5, 0, 0]
    assert ranking.ndcg(lists, relevant) == pytest.approx([1 / (1 + 1 / np.log2(3)), 0, 0])


def test_popular_lists_skip_what_each_user_has_and_break_ties_by_order():
    seen = csr_array([[1, 1, 0, 1], [0, 1, 0, 0], [0, 1, 1, 0]])
    counts = ranking.popularity(seen)
    assert counts.tolist() == [1, 3, 1, 1]
    assert ranking.popular_lists(counts, seen, 2).tolist() == [[2, -1], [0, 2], [0, 3]]


def test_popularity_counts_the_positive_entries_of_a_large_matrix():
    strengths = np.random.default_rng(0).integers(-1, 3, (5000, 40))
    assert np.array_equal(ranking.popularity(csr_array(strengths)), (strengths > 0).sum(axis=0))
