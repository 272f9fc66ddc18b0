import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from recserve.evaluation.holdout import entry_rows, split_matrix
from recserve.families.lfm.ranking import tuning
from recserve.families.lfm.ranking.card import describe
from tests.families.lfm.shops import GROUPS, purchases


def independent_ndcg(scores, split):
    scores = np.where(split.train.toarray() > 0, -1e9, scores)
    tested = np.diff(split.test.indptr) > 0
    return ndcg_score(split.test.toarray()[tested], scores[tested], k=10)


def test_chosen_settings_beat_careless_ones_on_pairs_that_the_choice_never_saw():
    split = split_matrix(purchases(600, 240), None, seed=9)

    def score(given):
        fitted = tuning.train(split.train, tuning.choose(split.train, given))
        return independent_ndcg(fitted.users @ fitted.items.vectors.T, split)

    chosen = score({})
    assert chosen > 1.5 * score({"factors": 64, "regularization": 0.01})
    assert chosen > 1.5 * independent_ndcg(np.tile(split.train.sum(axis=0), (600, 1)), split)


def test_the_baseline_on_the_card_equals_an_independent_calculation():
    matrix = purchases()
    validation, split = tuning.choose(matrix, effort=0).validation, split_matrix(matrix, None, seed=0)
    popular = split.train.sum(axis=0) - np.arange(120) / 1000
    assert validation.popular_ndcg == pytest.approx(independent_ndcg(np.tile(popular, (400, 1)), split))
    assert (validation.pairs, validation.trials, validation.beats_popular) == (split.test.nnz, 1, True)


def test_the_card_says_when_there_is_nothing_beyond_popularity():
    matrix = purchases(loyalty=0)
    choice = tuning.choose(matrix, {"factors": 8})
    assert "no better than popularity" in describe(tuning.train(matrix, choice), choice.validation, {}, False).summary


def test_validation_by_time_does_not_see_the_future():
    matrix = purchases()
    off_taste_last = (entry_rows(matrix) % GROUPS != matrix.indices % GROUPS).astype(float)
    by_time, at_random = (tuning.choose(matrix, times=times, effort=0).validation for times in (off_taste_last, None))
    assert by_time.ndcg < 0.7 * at_random.ndcg


def test_given_settings_stay_as_given():
    matrix, given = purchases(), {"regularization": 7.5, "confidence": 3.0, "max_iter": 2}
    choice = tuning.choose(matrix, given)
    assert choice.validation.trials > 1
    assert vars(tuning.train(matrix, choice).settings).items() >= given.items()


def test_large_data_is_sampled_for_the_choice_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_PAIRS", 1000)
    monkeypatch.setattr(tuning, "_MOST_USERS", 100)
    matrix = purchases()
    choice = tuning.choose(matrix, times=np.arange(matrix.nnz, dtype=float), effort=0)
    assert choice.validation.sampled
    assert choice.validation.users <= 100
    assert tuning.train(matrix, choice).users.any(axis=1).all()


@pytest.mark.parametrize("passes", [10, 40])
def test_a_penalty_that_would_wipe_out_whole_groups_is_not_chosen(passes):
    matrix = purchases()
    matrix.data = (entry_rows(matrix) % GROUPS == matrix.indices % GROUPS).astype(np.float32)
    fitted = tuning.train(matrix, tuning.choose(matrix, {"factors": 8, "max_iter": passes}))
    favourites = (fitted.users @ fitted.items.vectors.T).argmax(axis=1)
    assert np.mean(favourites % GROUPS == np.arange(400) % GROUPS) > 0.95
