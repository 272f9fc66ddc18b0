"""The sequence model: its gradients, what it learns, and its place in the blend."""

from dataclasses import replace

import numpy as np
import pytest

from recserve.kernels.pool import use_threads
from recserve.kernels.progress import SILENT
from recserve.recommender.engine import Engine
from recserve.recommender.sequence import examples as examples_module
from recserve.recommender.sequence import fit as fitting
from recserve.recommender.sequence.examples import Examples
from recserve.recommender.sequence.kernels import AGES, HEADS, INPUTS, KINDS, WIDTH, WINDOW, adamw, pool
from recserve.recommender.sequence.loss import Batch, add_gradient
from recserve.recommender.sequence.network import Network
from recserve.recommender.sequence.prediction import Predictor
from recserve.recommender.signals import sequence
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.events import Events
from recserve.recommender.state.history import History
from recserve.recommender.training.blends import learn as blending
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.fit import fit
from recserve.recommender.training.log import TrainingLog

ITEMS = 60
EVERY = np.arange(ITEMS, dtype=np.int32)


def random_case():
    """A network and a batch with ties, repeats, a history of one event and one longer than the window."""
    random = np.random.default_rng(0)
    network = Network.initial(0.2 * random.standard_normal((ITEMS, WIDTH), np.float32), random)
    network.log_gains[:] += 0.3 * random.standard_normal(network.log_gains.shape)
    times = np.cumsum(random.choice([0, 1, 50, 9000], 120)).astype(float)
    events = random.integers(30, size=120, dtype=np.int32), times, random.integers(KINDS, size=120, dtype=np.int32)
    firsts, stops = np.array([0, 0, 0, 100, 100]), np.array([1, 9, 90, 104, 120])
    priors = random.uniform(0.01, 0.03, ITEMS).astype(np.float32)
    targets, negatives = np.array([40, 41, 41, 3, 59], np.int32), EVERY[20:50]
    dropout = (random.random((5, INPUTS)) > 0.25).astype(np.float32)
    chances, neighbours = np.ones(len(negatives), np.float32), (EVERY[:, None] + np.int32([1, 15, 35, 0])) % ITEMS
    neighbours[:, -1] = -1
    return network, Batch(events, firsts, stops, targets, negatives, chances, dropout, priors, neighbours)


def loss_and_gradient(network, batch):
    gradient = Network(*map(np.zeros_like, vars(network).values()))
    touched = np.zeros(ITEMS, bool)
    loss = add_gradient(network, batch, gradient, touched)
    assert touched[gradient.vectors.any(axis=1)].all()
    return loss, gradient


@pytest.mark.parametrize("name", ["vectors", "log_gains", "first", "second"])
def test_gradients_agree_with_finite_differences(name):
    network, batch = random_case()
    values, gradient = getattr(network, name), getattr(loss_and_gradient(network, batch)[1], name)
    random = np.random.default_rng(1)
    directions = [gradient, *random.standard_normal((12, *values.shape), np.float32)]
    for direction in directions:
        step = 0.02 * direction / np.linalg.norm(direction)
        up, down = (loss_and_gradient(replace(network, **{name: values + each}), batch)[0] for each in (step, -step))
        assert (up - down) / 2 == pytest.approx(np.vdot(gradient, step), rel=0.01, abs=1e-5)


def test_with_every_item_sampled_the_loss_is_that_of_a_softmax_over_new_items():
    network, batch = random_case()
    batch = batch._replace(negatives=EVERY, chances=np.ones(ITEMS, np.float32))
    inputs, _ = pool(batch.events, batch.firsts, batch.stops, network.vectors, np.exp(network.log_gains))
    logits, expected = network.forward(inputs * batch.dropout).outputs @ network.vectors.T + np.log(batch.priors), 0
    for own, first, stop, target in zip(logits, batch.firsts, batch.stops, batch.targets, strict=True):
        log_total = np.logaddexp.reduce(own[~np.isin(EVERY, batch.events[0][first:stop]) | (target == EVERY)])
        expected += log_total - own[target] + 0.03 * log_total**2
    assert loss_and_gradient(network, batch)[0] == pytest.approx(expected, rel=1e-5)


def test_pooling_is_a_weighted_sum_of_the_window():
    network, batch = random_case()
    inputs, _ = pool(batch.events, batch.firsts, batch.stops, network.vectors, np.exp(network.log_gains))
    for found, first, stop in zip(inputs, batch.firsts, batch.stops, strict=True):
        rows, times, kinds = (column[first:stop][-WINDOW:] for column in batch.events)
        places = (times[None] > times[:, None]).sum(axis=1)
        ages = np.searchsorted([0, *(2 * 3.0 ** np.arange(AGES - 2))], times[-1] - times)
        weights = np.exp(network.log_gains[[places, WINDOW + ages, WINDOW + AGES + kinds]].sum(axis=0))
        expected = (weights / np.linalg.norm(weights, axis=0)).T @ network.vectors[rows]
        np.testing.assert_allclose(found[: HEADS * WIDTH], expected.ravel(), atol=1e-5)


def test_adamw_follows_its_definition_on_the_touched_rows():
    random = np.random.default_rng(0)
    values, moments = random.standard_normal((2, 5), np.float32), np.zeros((2, 12), np.float32)
    (expected, untouched), mean, square = values.copy(), 0, 0
    for step in range(1, 6):
        gradients = random.standard_normal((2, 2, 5), np.float32)
        total = gradients[:, 0].sum(axis=0)
        adamw(values, moments, gradients, np.array([[True, False]] * 2), 0, 2, 0.1, 0.5)
        mean, square = 0.9 * mean + 0.1 * total, 0.99 * square + 0.01 * total**2
        expected = 0.95 * expected - 0.1 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
        assert not gradients[:, 0].any()
    np.testing.assert_allclose(values, [expected, untouched], atol=1e-4)


def walks(users=300, length=8):
    """Each user walks round a ring of items, one way or the other. Only the last two items together say which."""
    random = np.random.default_rng(0)
    steps = np.arange(length)
    items = (random.integers(ITEMS, size=(users, 1)) + random.choice([-1, 1], (users, 1)) * steps) % ITEMS
    return Events.of(items.ravel(), user=np.arange(users).repeat(length), time=60.0 * np.arange(users * length))


def walks_with_repeats():
    """Before their walk, each user has had its last item and a random one, in either order."""
    random, walked = np.random.default_rng(1), walks().item.reshape(-1, 8)
    earlier = random.permuted(np.column_stack([walked[:, -1], random.integers(ITEMS, size=len(walked))]), axis=1)
    items = np.hstack([earlier, walked]).ravel()
    return Events.of(items, user=np.arange(len(items)) // 10, time=60.0 * np.arange(len(items)))


def learn(events, catalogue=None, effort=2):
    content, size = (Content.of(catalogue), len(catalogue)) if catalogue else (Content(), ITEMS)
    log = TrainingLog.of(events, size, 0)
    data = TrainingData(log, content, None, 0, effort)
    learned = fitting.fit(Examples(log), data, None, SILENT)
    predictor, terms = Predictor(learned, size), content.in_terms(data.terms)

    def predict(items, **columns):
        events = Events.of(items, **{"time": 60.0 * np.arange(len(items))} | columns)
        return predictor.predict(History.of(events, log.scale), terms)

    return learned, predict


def best_new(prediction):
    values = prediction.at(EVERY)
    values[np.isin(EVERY, prediction.items)] = 0
    return values.argmax()


def test_the_model_is_the_same_on_any_number_of_threads():
    found = []
    try:
        for threads in 1, 3:
            use_threads(threads)
            found.append(learn(walks(), effort=0.5)[0])
    finally:
        use_threads()
    assert all(np.array_equal(found[0][name], found[1][name]) for name in found[0])


def test_it_learns_an_order_and_its_chances_add_up_to_about_one():
    _, predict = learn(walks())
    for start in range(5, 55, 7):
        assert best_new(predict([start, start + 1, start + 2])) == start + 3
        assert best_new(predict([start + 2, start + 1, start])) == start - 1
    prediction = predict([5, 6, 7])
    assert 0.3 < np.sum(np.delete(prediction.at(EVERY), [5, 6, 7]) ** 2) < 3
    items, parts = prediction.attribution(8)
    assert items[parts.argmax()] == 7
    assert parts.sum() == pytest.approx(prediction.at(EVERY)[8])
    assert {4, 6} <= set(predict([5]).candidates()[:3].tolist())
    tied = [predict(items, time=0).at(EVERY) for items in ([5, 6, 30], [30, 5, 6])]
    np.testing.assert_allclose(*tied, rtol=1e-4)


@pytest.mark.parametrize(
    ("column", "first_counts", "second_counts"),
    [("strength", [4, 1], [1, 1]), ("rating", [5, 4], [4, 5]), ("name", [77, 5], [5, 77])],
)
def test_it_learns_which_kind_of_event_leads_on(column, first_counts, second_counts):
    """Users have two items, and then the partner of the one whose event says more."""
    random, users = np.random.default_rng(0), 1500
    pairs, leads = random.random((users, 30)).argsort()[:, :2], random.integers(2, size=users)
    items = np.column_stack([pairs, pairs[np.arange(users), leads] + 30])
    said = np.array([[*first_counts, second_counts[0]], [*second_counts, second_counts[0]]])[leads]
    time = np.tile([0, 60, 120], users)
    _, predict = learn(
        Events.of(items.ravel(), user=np.arange(users).repeat(3), time=time, **{column: said.ravel()}), effort=4
    )
    for first in range(0, 28, 3):
        assert best_new(predict([first, first + 1], **{column: first_counts})) == first + 30
        assert best_new(predict([first, first + 1], **{column: second_counts})) == first + 31


def test_an_item_without_events_gets_a_vector_from_its_attributes():
    shelves = [*(EVERY // 10), 1, 4]
    catalogue = Catalogue.of(
        {str(item): {"shelf": f"shelf{shelf}"} for item, shelf in enumerate(shelves)} | {"bare": {}}
    )
    _, predict = learn(walks(), catalogue)
    new = np.arange(ITEMS, ITEMS + 3, dtype=np.int32)
    near, far, bare = predict([13, 14]).at(new)
    assert near > 2 * far > bare == 0
    assert best_new(predict([ITEMS + 1])) // 10 == 4
    assert predict([ITEMS + 2]) is None


def test_examples_are_first_events_on_the_commonest_items_and_never_see_their_own_basket(monkeypatch):
    monkeypatch.setattr(examples_module, "MOST_ROWS", 3)
    events = Events.of(
        [0, 0, 1, 2, 3, 2, 1, 0],
        user=[0, 0, 0, 0, 0, 1, 1, 1],
        time=[1, 2, 3, 3, 4, 1, 1, 2],
        basket=[0, 1, 2, 2, 3, 4, 4, 5],
    )
    examples = Examples(TrainingLog.of(events, 4, 0))
    (rows, _, _), *columns = examples.shuffled(np.random.default_rng(0))
    found = [(sorted(rows[first:stop].tolist()), target) for first, stop, target in zip(*columns, strict=True)]
    assert examples.items.tolist() == [0, 1, 2]
    assert sorted(found) == [([0, 0], 1), ([0, 0], 2), ([1, 2], 0)]


def test_a_fit_blends_it_in_and_its_reasons_add_up(monkeypatch):
    events, catalogue = walks(), Catalogue.of({str(item): {} for item in range(ITEMS)})
    assert "sequence" not in fit(events, catalogue).model.signals
    monkeypatch.setattr(sequence, "FEWEST_EXAMPLES", 100)
    assert "sequence" not in fit(events, catalogue, effort=0).model.signals
    model = fit(events, catalogue).model
    scorer = Engine(model, events, catalogue).recommend(Events.of([5, 6, 7], time=[0, 60, 120]))
    reasons = scorer.because(8)
    assert sum(reason.contribution for reason in reasons) == pytest.approx(scorer.score(EVERY)[8], rel=1e-4)
    assert 7 in {reason.source for reason in reasons if reason.signal == "sequence"} <= {5, 6, 7}

    blend, log = model.blends["recommend"], TrainingLog.of(events, ITEMS, 0)
    kept = (np.array(blend.keys) != "sequence")[:, None]
    useless = replace(blend, weights=blend.weights * kept)
    for trial, has_network in (model, True), (replace(model, blends={"recommend": useless}), False):
        data = TrainingData(log, Content(), None, 0, 0.1, trial)
        assert bool(sequence.NextInSequence.fit(data, SILENT)) == has_network


def test_it_tells_which_item_of_the_history_comes_again(monkeypatch):
    monkeypatch.setattr(sequence, "FEWEST_EXAMPLES", 100)
    events, catalogue = walks_with_repeats(), Catalogue.of(map(str, EVERY))
    scorer = Engine(fit(events, catalogue).model, events, catalogue).recommend(
        Events.of([8, 30, 5, 6, 7], time=events.time.max() + 60 * np.arange(5)), "only"
    )
    likely, unlikely = ({each.signal: each for each in scorer.because(item)}["sequence"] for item in (8, 30))
    assert likely.contribution > 2 * unlikely.contribution
    assert likely.source is None


def test_repeats_rely_on_no_network_that_the_final_model_leaves_out(monkeypatch):
    def without_network(*arguments):
        blend = real(*arguments)
        is_kept = (np.array(blend.keys) != "sequence") | ("repeat.any" in blend.keys)
        return replace(blend, weights=blend.weights * is_kept[:, None])

    real = blending.learn_blend
    monkeypatch.setattr(blending, "learn_blend", without_network)
    monkeypatch.setattr(sequence, "FEWEST_EXAMPLES", 100)
    model = fit(walks_with_repeats(), Catalogue.of(map(str, EVERY))).model
    assert "sequence" not in model.signals
    assert "sequence" in model.blends["repeats"].idle
