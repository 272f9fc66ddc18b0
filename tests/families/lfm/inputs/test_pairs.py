import numpy as np
import pandas as pd
import pytest

from recserve.evaluation.holdout import entry_rows
from recserve.families.lfm.inputs.damping import Damping, add_strengths
from recserve.families.lfm.inputs.pairs import merge_pairs


def test_merging_agrees_with_pandas():
    random, count = np.random.default_rng(0), 3000

    def with_gaps(most):
        return np.where(random.random(count) < 0.2, np.nan, random.integers(0, most, count))

    user, item = (random.integers(0, most, count, dtype=np.int32) for most in (30, 40))
    table = pd.DataFrame({"user": 2 * user, "item": item, "r": with_gaps(6), "w": with_gaps(9), "t": with_gaps(4)})
    pairs = merge_pairs(2 * user, item, (60, 40), *(table[name].to_numpy() for name in "rwt"))

    groups = table.fillna({"w": 1}).sort_values("t", kind="stable", na_position="first").groupby(["user", "item"])
    expected = groups.agg({"r": "last", "w": "sum", "t": "max"}).reset_index()
    found = entry_rows(pairs.matrix(pairs.weight)), pairs.item, pairs.rating, pairs.weight, pairs.time
    np.testing.assert_array_equal(np.column_stack(found), expected.to_numpy())
    assert pairs.repeated == (groups.size() > 1).sum()


def test_neighbouring_users_with_the_same_item_are_not_merged():
    pairs = merge_pairs(np.array([0, 1], np.int32), np.array([0, 0], np.int32), (2, 1))
    assert (pairs.item.tolist(), pairs.weight, pairs.repeated) == ([0, 0], None, 0)


def test_weights_are_damped_and_capped():
    weight = np.array([2, 2, 2, 2, 6, 1e300, 0, -5])
    assert Damping.of(weight, None).strengths(8, weight, None).tolist() == [1, 1, 1, 1, 2, 6, 0, 0]


def test_adding_strengths_adds_their_weights():
    three, four, seven = Damping().strengths(3, np.array([3.0, 4, 7]), None)
    assert add_strengths(three, four) == pytest.approx(seven)


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (25, -25), (5, -15)])
def test_low_ratings_attract_nothing_on_any_scale(unit, shift):
    rating = np.array([1, 2, 3, 4, 5, np.nan]) * unit + shift
    assert Damping.of(None, rating).strengths(6, None, rating).tolist() == [0, 0, 0.5, 1, 1.5, 1]


@pytest.mark.parametrize("ratings", [[4.0, 5.0], [1.0, 1.0], [0.0, 0.0]])
def test_ratings_that_are_all_high_or_all_equal_are_no_dislikes(ratings):
    assert Damping.of(None, np.array(ratings)).strengths(2, None, np.array(ratings)).min() > 0.5
