import numpy as np
import pytest
from scipy.sparse import random_array

from recserve.evaluation.holdout import hold_out, split_matrix


@pytest.fixture
def user():
    random = np.random.default_rng(0)
    return random.permutation(np.repeat(np.arange(2000), random.integers(1, 30, 2000)))


def test_a_fifth_is_held_out_and_every_user_keeps_a_pair(user):
    held = hold_out(user, None, seed=0)
    assert held.mean() == pytest.approx(0.2, abs=0.01)
    assert set(user[~held]) == set(user)


def test_the_seed_decides_the_split(user):
    assert np.array_equal(hold_out(user, None, 1), hold_out(user, None, 1))
    assert not np.array_equal(hold_out(user, None, 1), hold_out(user, None, 2))


def test_held_pairs_are_the_latest_and_untimed_ones_the_oldest(user):
    time = np.random.default_rng(1).random(len(user))
    time[::7] = np.nan
    held, when = hold_out(user, time, 0), np.nan_to_num(time, nan=-1)
    assert held.any()
    for each in np.unique(user[held]):
        assert when[held & (user == each)].min() >= when[~held & (user == each)].max()


def test_only_a_sample_of_users_give_up_pairs(user):
    assert len(set(user[hold_out(user, None, 0, most_users=100)])) == 100


def test_users_with_one_pair_give_nothing():
    assert not hold_out(np.arange(50), None, 0, share=0.99).any()


def test_the_halves_of_a_matrix_add_up_and_share_no_pair():
    matrix = random_array((60, 40), density=0.2, format="csr", rng=0)
    split = split_matrix(matrix, None, 0)
    assert split.test.nnz > 0
    assert (split.train + split.test != matrix).nnz == 0
    assert (split.train * split.test).nnz == 0
