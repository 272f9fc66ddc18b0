"""Odd ratings and parameters give a finite model, or a refusal that names the cause."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recserve.errors import Invalid, TooLarge
from recserve.families.lfm.rating import Options, Ratings, fit
from recserve.kernels.progress import Progress
from tests.families.lfm.rating.samples import TEXTBOOK, generate, model_error, ratings_of, unclipped

pytestmark = pytest.mark.filterwarnings("error")
each_solver = pytest.mark.parametrize("solver", ["bayes", "als", "sgd"])
TRAIN, TEST = generate(users=150, items=60, density=0.4)


@each_solver
@pytest.mark.parametrize(("factor", "shift"), [(20, -200), (1e-9, 0), (1, 1e9)])
def test_units_change_nothing(solver, factor, shift):
    options = Options(solver, factors=4, max_iter=30)
    plain = fit(TRAIN, options).model.matrix()
    scaled = fit(replace(TRAIN, rating=TRAIN.rating * factor + shift), options).model.matrix()
    np.testing.assert_allclose((scaled - shift) / factor, plain, atol=0.01)


@each_solver
def test_predictions_stay_inside_the_scale(solver):
    model = fit(replace(TRAIN, rating=TRAIN.rating.clip(9, 11) * 10 - 100), Options(solver)).model
    assert (model.matrix().min(), model.matrix().max()) == (-10, 10)


@each_solver
def test_one_mistyped_rating_does_no_harm(solver):
    rating = TRAIN.rating.copy()
    rating[7] = 1e9
    result, clean = (fit(ratings, Options(solver, 4, 40)) for ratings in (replace(TRAIN, rating=rating), TRAIN))
    assert model_error(result.model, TEST) < 1.03 * model_error(clean.model, TEST)
    assert "1e+09" in result.notes[0]
    assert clean.notes == []


@each_solver
def test_unknown_and_unrated_rows_get_the_same_fallback(solver):
    model = fit(replace(TRAIN, users=151, items=61), Options(solver, 4, 30)).model
    unknown = model.predict(np.array([-1, -1, 0]), np.array([-1, 0, -1]))
    np.testing.assert_array_equal(model.predict(np.array([150, 150, 0]), np.array([60, 0, 60])), unknown)
    means = TRAIN.rating.mean(), TRAIN.rating[TRAIN.item == 0].mean(), TRAIN.rating[TRAIN.user == 0].mean()
    np.testing.assert_allclose(unknown, means, atol=0.5)


@pytest.mark.parametrize("biases", [True, False])
@pytest.mark.parametrize("max_iter", [None, 1])
def test_a_huge_learning_rate_is_refused_by_name(biases, max_iter):
    with pytest.raises(Invalid, match="`learning_rate` 50"):
        fit(TRAIN, Options("sgd", max_iter=max_iter, learning_rate=50, biases=biases))


@pytest.mark.parametrize(
    ("solver", "name"),
    [("bayes", "learning_rate"), ("bayes", "regularization"), ("bayes", "tolerance"), ("als", "learning_rate")],
)
def test_a_parameter_of_another_solver_is_refused(solver, name):
    with pytest.raises(Invalid, match=f"`{name}` does not apply to the solver `{solver}`"):
        fit(TRAIN, Options(solver, **{name: 0.01}))


@pytest.mark.parametrize(
    ("asked", "solver"), [({"factors": 3}, "bayes"), ({"regularization": 0.7}, "als"), ({"learning_rate": 0.02}, "sgd")]
)
def test_given_parameters_are_obeyed_and_choose_the_solver(asked, solver):
    assert fit(TRAIN, Options(**asked)).params.items() >= (asked | {"solver": solver}).items()


@each_solver
def test_too_little_to_validate_gives_a_note(solver):
    alone = np.arange(300, dtype=np.int32)
    for ratings in ratings_of(TEXTBOOK), Ratings(alone, alone % 7, alone % 5.0, 300, 7):
        result = fit(ratings, Options(solver))
        assert "too few ratings" in result.notes[0]
        assert "rmse" not in result.metrics
        assert model_error(result.model, ratings) < ratings.rating.std()


@each_solver
def test_memory_is_checked_first(solver):
    with pytest.raises(TooLarge):
        fit(TRAIN, Options(solver, factors=1000), Progress(memory=2**20))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    values=st.lists(st.sampled_from([0.0, 1.0, 5.0, -10.0, 1e-300, 1e15, 1e300]), min_size=1, max_size=3),
    count=st.sampled_from([1, 2, 9, 400]),
    items=st.sampled_from([1, 3, 40]),
    solver=st.sampled_from([None, "als", "sgd"]),
    factors=st.sampled_from([1, 7]),
    max_iter=st.sampled_from([1, 3, 25]),
    regularization=st.sampled_from([None, 0.0, 1e9]),
    biases=st.booleans(),
)
def test_any_input_gives_finite_answers_or_a_refusal(values, count, items, **options):
    user, item = np.divmod(np.arange(count, dtype=np.int32), items)
    ratings = Ratings(user, item, np.resize(values, count), int(user.max()) + 2, items)
    refusal = None
    try:
        result = fit(ratings, Options(**options))
    except Invalid as problem:
        refusal = problem.detail
    if refusal:
        assert ("too large" in refusal and 1e300 in values) or options["regularization"] == 1e9, refusal
        return
    model, history = result.model, (np.array([0, -1]), np.array([1e300, 2.0]))
    answers = [model.matrix(), model.factors("users"), *(model.interval(user, item) or ())]
    answers += [unclipped(model.items, model.fold_in(*history, user=known)) for known in (-1, 0)]
    assert all(np.isfinite(answer).all() for answer in answers)
    json.dumps([result.params, result.metrics], allow_nan=False)
