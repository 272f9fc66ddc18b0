"""Each method against a plain twin."""

import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.sparse import csr_array, random_array
from scipy.special import log_softmax

from recserve.families.lfm.index import Codes
from recserve.kernels.progress import SILENT
from recserve.recommender.ranking.kernels import strongest
from recserve.recommender.signals.item_item import ItemItem
from recserve.recommender.state.baskets import basket_numbers, length_normalized
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.counts.timeline import Timeline
from recserve.recommender.state.counts.vote_window import latest_shares
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.state.history import MOST_ITEMS, History
from recserve.recommender.state.kernels.history import weigh_habits
from recserve.recommender.training.blends.conditional_logit import Choices, learn_weights, refine_weights
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.link_kernels import fill_windows
from recserve.recommender.training.links import PENALTY, associate, lift, regress
from recserve.recommender.training.log import TrainingLog
from tests.recommender.logs import DAY, START


def sparse(seed, columns=25):
    return random_array((400, columns), density=0.2, format="csr", dtype=np.float32, rng=seed)


@pytest.mark.parametrize("same", [True, False])
def test_links_are_the_non_negative_ridge_solution(same):
    sources = sparse(0)
    targets = sources if same else sparse(1)
    x, y, links = sources.toarray(), targets.toarray(), regress(sources, targets).toarray()
    ridge = np.diag(np.sqrt(PENALTY + (x**2).sum(axis=0)))
    for target in range(25):
        design = np.delete(np.vstack([x, ridge]), target, axis=1)
        expected = np.insert(nnls(design, np.append(y[:, target], np.zeros(25)))[0], target, 0)
        assert links[:, target] == pytest.approx(expected, abs=1e-5)


def test_links_are_few_for_each_item_of_a_large_catalogue():
    random = np.random.default_rng(0)
    items = 120_000
    own = (random.integers(items // 10, size=(20_000, 1)) * 10 + random.integers(10, size=(20_000, 5))).ravel()
    matrix = csr_array((np.ones(len(own), np.float32), (np.arange(len(own)) // 5, own)), shape=(20_000, items))
    links = regress(matrix, matrix).tocoo()
    assert links.nnz > items
    assert (links.row // 10 == links.col // 10).all()


def test_a_likings_age_is_the_share_of_likings_that_began_after_it():
    random = np.random.default_rng(0)
    user, item, time = random.integers(20, size=(3, 300))
    log = TrainingLog.of(Events.of(item, user=user, time=time, strength=np.where(item == 7, -1, 1)), 20, 0)
    began = np.array([time[(user == u) & (item == i)].min() for u, i in zip(*log.likings.nonzero(), strict=True)])
    assert 7 not in log.likings.indices
    np.testing.assert_allclose(log.ages, (began > began[:, None]).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize(("timed", "lead"), [(True, 2), (False, 1)])
def test_a_neighbour_counts_double_for_each_half_of_the_log_that_it_is_newer(timed, lead):
    """Item 0 went with item 1 in the first half of the log, and with item 2 in the second."""
    items = [0, 1] * 100 + [0, 2] * 100
    log = TrainingLog.of(Events.of(items, user=np.arange(400) // 2, time=np.arange(400), timed=timed), 3, 0)
    _, earlier, later = ItemItem.fit(TrainingData(log, Content(), None, 0), SILENT)["links"].toarray()[0]
    assert earlier > 0
    assert later == pytest.approx(lead * earlier, rel=0.01)


def test_association_and_lift_follow_their_formulas():
    sources, targets = sparse(0), sparse(1)
    counts = (sources.T @ targets).toarray()
    rows, columns = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    shares = counts / (rows + 10) / (columns + 10) ** 0.25 * (1 - np.eye(25))
    assert associate(sources, targets).toarray() == pytest.approx(shares, abs=1e-6)
    barred = sparse(2)[:25]
    lifts = np.log((counts + 3) / (rows * columns / counts.sum() + 3)).clip(0) * (barred.toarray() == 0)
    assert lift(sources, targets, barred).toarray() == pytest.approx(lifts, abs=1e-5)


def test_a_crowded_row_keeps_its_strongest_links_and_of_ties_the_first():
    counts = np.random.default_rng(0).integers(1, 4, 3000).astype(np.float32)
    source = csr_array(([1.0], ([0], [0])), shape=(1, 3000), dtype=np.float32)
    links = associate(source, csr_array(counts[None]))
    assert links[[0]].indices.tolist() == (1 + np.flatnonzero(counts[1:] == 3)[:200]).tolist()


def test_only_the_latest_liked_items_of_a_long_history_attract():
    items = np.append(np.arange(MOST_ITEMS + 50), 3)
    history = History.of(
        Events.of(items, time=np.arange(len(items)), strength=np.where(items == 1, -1, 1)), EventScale()
    )
    assert np.flatnonzero(history.weights > 0).tolist() == [3, *range(51, MOST_ITEMS + 50)]
    assert history.weights[[1, 3, 60]] == pytest.approx([-0.5, np.log2(3), 1])


def test_a_very_long_row_is_thinned_and_others_are_not():
    matrix = csr_array(np.array([np.ones(20_000), np.arange(20_000) < 7], np.float32))
    assert np.diff(length_normalized(matrix).indptr).tolist() == [2500, 7]


def test_a_window_stays_within_its_user_and_holds_an_item_once():
    events = Events.of([0, 1, 0, 2], user=[0, 0, 0, 1], time=[0, 0, 30, 30])
    starts, columns, values = np.zeros(5, np.int32), np.zeros(12, np.int32), np.zeros(12, np.float32)
    fill_windows(events.user, events.item, events.time, 10.0, 0.5, 0, -1, (starts, columns, values))
    expected = [[1, 0, 0], [0.5, 1, 0], [1, 0.5 * 4**-0.15, 0], [0, 0, 1]]
    assert csr_array((values, columns, starts), shape=(4, 3)).toarray() == pytest.approx(np.array(expected))


def test_weights_are_the_bounded_optimum():
    random = np.random.default_rng(0)
    features, offsets = random.normal(size=(300, 6, 3)).astype("f4"), random.normal(size=(300, 6)).astype("f4")
    contexts = random.dirichlet([1, 1], 300).astype("f4")

    def scores(weights):
        return np.einsum("ijf,ic,cf->ij", features, contexts, np.reshape(weights, (2, 3))) + offsets

    def loss(weights):
        return -(chosen * log_softmax(scores(weights), axis=1)).sum() + ((weights - prior) ** 2).sum()

    chosen = np.eye(6, dtype="f4")[(scores([2, -1, -1, 0, 2, 1]) + random.gumbel(size=(300, 6))).argmax(axis=1)]
    prior, lowest = np.full(6, 0.5), np.tile([0, 0, -np.inf], 2)
    expected = minimize(loss, prior, bounds=[(low, None) for low in lowest]).x
    found = learn_weights(Choices(features, offsets, chosen, contexts), prior, lowest, 2 * np.eye(6))
    assert found == pytest.approx(expected, abs=0.06)
    assert found[1] == pytest.approx(0, abs=1e-9)


def test_refining_mends_the_top_of_a_list_that_the_many_choices_below_it_would_order_wrongly():
    """Feature 0 marks the top. Feature 1 draws choices below the top, and drives them away within it."""
    random, place = np.random.default_rng(0), np.arange(100)
    marked = random.random((3000, 100)) < 0.5
    features = np.stack([np.broadcast_to(place < 15, marked.shape), 0.1 * marked], axis=2, dtype="f4")
    utility = (place < 15) * 1.2 + marked * np.where(place < 15, -0.5, 0.5) + random.gumbel(size=marked.shape)
    chosen = np.eye(100, dtype="f4")[utility.argmax(axis=1)]
    choices = Choices(features, np.zeros_like(chosen), chosen, np.ones((3000, 1), "f4"))
    lowest, penalty = np.full(2, -np.inf), 0.01 * np.eye(2)
    first = learn_weights(choices, np.zeros(2), lowest, penalty)
    refined = refine_weights(choices, first, lowest, penalty)
    assert refined[1] < 0 < first[1]
    assert refined[0] == pytest.approx(first[0], abs=0.1)


def test_each_case_keeps_the_candidates_that_its_own_context_scores_highest():
    features = np.tile(np.array([[1], [9], [3], [2]], "f4"), (2, 1, 1))
    offsets, chosen = np.array([[0, -np.inf, 0, 0]] * 2, "f4"), np.array([[1, 0, 0, 0]] * 2, "f4")
    best = Choices(features, offsets, chosen, np.eye(2, dtype="f4")).best(np.array([1.0, -1.0]), 2)
    assert best.features[:, :, 0].tolist() == [[3, 2], [1, 2]]
    assert best.chosen.tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("size", [0, 3, 1000, 20_000])
@pytest.mark.parametrize("share", [0.001, 0.5])
def test_the_strongest_values_include_all_ties_and_no_zeros(size, share):
    random = np.random.default_rng(0)
    values = (random.integers(-300, 300, size) * (random.random(size) < share)).astype(np.float32)
    least = max(np.sort(np.abs(values))[-40:].min(initial=np.inf), 1)
    assert strongest(values, 40).tolist() == np.flatnonzero(np.abs(values) >= least).tolist()


def test_codes_score_as_the_vectors_that_they_report():
    vectors = np.random.default_rng(0).normal(size=(300, 7)).astype(np.float32)
    codes = Codes(vectors)
    rounded = np.array([codes[row] for row in range(300)])
    assert rounded == pytest.approx(vectors, abs=0.02)
    assert codes.dots(vectors[0]) == pytest.approx(rounded @ vectors[0], abs=1e-3)


def test_content_is_the_cosine_of_tf_idf_vectors():
    tags = [["a", "b"], ["a", "c", "rare"], ["b", "c"], ["a"], None]
    content = Content.of(Catalogue.of({str(at): {"tags": own} if own else {} for at, own in enumerate(tags)}))
    vectors = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 0, 0]]) * np.log(5 / np.array([3.5, 2.5, 2.5]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = content.feature("content", np.int32([0, 3]), np.float32([1, 2])).at(np.arange(5, dtype=np.int32))
    assert found == pytest.approx([*(vectors @ (vectors[0] + 2 * vectors[3])), 0], abs=1e-6)


def test_the_timeline_counts_a_window_whatever_the_order_of_arrival():
    random = np.random.default_rng(0)
    time, item = START + DAY * 30 * random.random(500), random.integers(9, size=500).astype(np.int32)
    timeline = Timeline(9)
    for rows in np.split(np.arange(500), [1, 2, 90, 91, 400]):
        timeline = timeline.with_votes(time[rows], rows.astype(np.int32), item[rows], np.ones(len(rows), np.float32))
    assert timeline.counts == pytest.approx(np.bincount(item), rel=1e-5)
    assert timeline.counts_within(7) == pytest.approx(np.bincount(item[time >= time.max() - 7 * DAY]), abs=0.01)
    weights = (83 - np.arange(83)) ** 2
    assert latest_shares(timeline, timeline.reach).at(np.arange(9, dtype=np.int32)) == pytest.approx(
        100 * np.bincount(item[np.argsort(-time)[:83]], weights) / weights.sum(), rel=1e-5
    )


def test_events_of_one_time_share_their_recency():
    history = History.of(Events.of([5, 6, 7], time=[0, 10, 10]), EventScale(gap=10.0))
    assert history.recency[1] == pytest.approx([0.7**2 * 2**-0.15, 0.85, 0.85])


def test_habits_count_visits_and_peak_at_the_usual_interval():
    habits = weigh_habits(np.array([0, 0, 0, 1, 1]), np.array([0.0, 0, 10, 17, 19]), 20.0, 2)
    assert habits[0].tolist() == [2, 2]
    assert habits[2] == pytest.approx([0.5 ** (3 / 6) + 0.5 ** (2 / 6), 0.5 ** (1 / 6) + 1])
    assert habits[4] == pytest.approx([1, 0.8])


@pytest.mark.parametrize(
    ("columns", "liked"),
    [
        ({"strength": [4, -1]}, False),
        ({"strength": [-1, 1]}, False),
        ({"strength": [-1, 4]}, True),
        ({"rating": [5, 1]}, False),
        ({"rating": [1, 5]}, True),
        ({"rating": [2, np.nan], "strength": [1, 4]}, False),
        ({"weight": [1, -1]}, False),
        ({"weight": [0, 1e30]}, True),
    ],
)
def test_the_last_verdict_on_an_item_decides(columns, liked):
    (liking,) = History.of(Events.of([0, 0], time=[1, 2], **columns), EventScale()).liking
    assert (0 < liking <= 4) if liked else liking < 0


@pytest.mark.parametrize(
    ("ratings", "liked"),
    [([0, 1], [0, 1]), ([-10, -4, 9], [0, 0, 1]), ([20, 90], [0, 1]), ([4, 5], [1, 1]), ([1] * 20, [1] * 20)],
)
def test_low_ratings_are_found_on_any_scale(ratings, liked):
    events = Events.of(range(len(ratings)), rating=ratings)
    assert (History.of(events, EventScale.of(events)).liking > 0).tolist() == list(map(bool, liked))


def test_a_mistyped_rating_leaves_the_scale():
    assert EventScale.of(Events.of(range(501), rating=[1, 2, 3, 4, 5] * 100 + [500])).rating_scale == (1, 5)


def test_groups_are_baskets_of_one_user_or_else_visits():
    events = Events.of(
        range(7), user=[0, 0, 1, 1, 1, 1, 0], basket=[3, 3, 3, -1, -1, -1, -1], time=[0, 9e4, 0, 0, 600, 9e4, 0]
    )
    groups = basket_numbers(events, 600.0)
    assert sorted(np.flatnonzero(groups == own).tolist() for own in set(groups)) == [[0, 1], [2], [3, 4], [5], [6]]


@pytest.mark.parametrize(("only", "low"), [(5, 2), (10, 4), (1, 0)])
def test_a_rating_well_below_a_log_of_equal_ones_is_low(only, low):
    units = EventScale.of(Events.of(range(30), rating=only))
    assert np.sign(units.votes(Events.of([0, 1], rating=[only, low]))).tolist() == [1, -1]
