"""What the engine answers, on logs whose structure is known."""

import time
from dataclasses import replace

import numpy as np
import pytest

from recserve.families.lfm.ranking import tuning
from recserve.kernels.progress import SILENT
from recserve.recommender.engine import Engine
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.events import Events
from recserve.recommender.training.log import TrainingLog
from recserve.recommender.training.train import train
from tests.recommender.logs import (
    AISLES,
    BRANDS,
    DAY,
    EACH,
    GENRES,
    START,
    all_scores,
    best,
    film_catalogue,
    film_engine,
    film_events,
    fitted_films,
    shop_engine,
    shop_events,
    with_item,
)

FITTED_OR_NOT = pytest.mark.parametrize("fitted", [True, False])


def films(fitted):
    return film_engine() if fitted else Engine(None, film_events(), film_catalogue())


def watched(items, **columns):
    return Events.of(items, time=START + DAY * np.arange(len(items)), **columns)


def test_the_next_film_follows_the_last_one():
    engine = film_engine()
    assert best(engine.recommend(watched([3, 4, 5, 6])), 1, range(3, 7)) == [7]
    assert best(engine.recommend(watched([20, 21, 3, 4])), 1, [20, 21, 3, 4]) == [5]
    assert best(engine.recommend(watched([3, 4, 20, 21])), 1, [20, 21, 3, 4]) == [22]


def test_events_without_times_have_no_order():
    engine = film_engine()
    assert (
        all_scores(engine.recommend(Events.of([3, 40, 21]))) == all_scores(engine.recommend(Events.of([21, 3, 40])))
    ).all()


@pytest.mark.parametrize("model", [None, "fitted"])
@pytest.mark.parametrize("described", [True, False])
def test_a_first_event_changes_the_answer(model, described):
    catalogue = film_catalogue() if described else Catalogue.of(film_catalogue().ids)
    engine = Engine(model and fitted_films().model, film_events(), catalogue)
    assert not engine.recommend(Events.of()).personal
    for genre in range(len(GENRES)):
        scorer = engine.recommend(Events.of([genre * EACH]))
        assert scorer.personal
        assert {film // EACH for film in best(scorer, 8)} == {genre}


@FITTED_OR_NOT
@pytest.mark.parametrize("against", [{"strength": -1}, {"rating": 1}])
def test_a_dislike_repels_similar_items(fitted, against):
    engine, liked, disliked = (
        films(fitted),
        watched([40, 41], rating=5),
        Events.of([5], time=START + 9 * DAY, **against),
    )
    for before in liked, Events.of():
        change = all_scores(engine.recommend(Events.joined([before, disliked]))) - all_scores(engine.recommend(before))
        others = np.delete(change[:EACH], 5)
        assert others.max() <= 1e-6
        assert change[6] < 0


@FITTED_OR_NOT
def test_a_new_item_is_reachable_at_once(fitted):
    engine, new = films(fitted), EACH * len(GENRES)
    catalogue = film_catalogue()
    engine = engine.with_items(with_item(catalogue, new, catalogue.attributes[70]), np.int32([new]))
    assert new in best(engine.similar(70), 10, [70])
    assert best(engine.similar(new), 1, [new])[0] // EACH == 70 // EACH
    assert new in best(engine.recommend(watched([69, 70])), EACH + 1)
    assert new not in best(engine.recommend(watched([3, 4])), EACH // 2)
    assert best(engine.recommend(Events.of([new])), 1, [new])[0] // EACH == 70 // EACH


def test_attributes_count_for_more_after_a_new_item_than_after_its_well_known_twin():
    catalogue, new = film_catalogue(), EACH * len(GENRES)
    engine = film_engine().with_items(with_item(catalogue, new, catalogue.attributes[70]), np.int32([new]))
    after_new, after_twin = (
        sum(each.contribution for each in engine.recommend(Events.of([item])).because(75) if each.signal == "content")
        for item in (new, 70)
    )
    assert after_new > after_twin + 1


def test_items_are_alike_by_words_that_the_fit_never_saw():
    engine, catalogue, new = film_engine(), film_catalogue(), EACH * len(GENRES)
    for number, plot in (new, "Penguins cross the ice"), (new + 1, "A lonely penguin"):
        catalogue = with_item(catalogue, number, {"plot": plot})
        engine = engine.with_items(catalogue, np.int32([number]))
    assert best(engine.similar(new), 1, [new]) == [new + 1]


def test_recency_counts_from_the_newest_event_that_is_not_in_the_future():
    old, recent = (
        Events.of([0] * 9, user=range(9), time=START),
        Events.of([1] * 3, user=range(3), time=START + 50 * DAY),
    )
    engine = Engine(None, Events.joined([old, recent]), Catalogue.of("abc"))
    before = best(engine.popular(7)), best(engine.popular())
    assert before == ([1, 0, 2], [0, 1, 2])
    engine = engine.with_events(Events.of([2], time=9e9))
    assert (best(engine.popular(7)), best(engine.popular())) == before


def test_a_misdated_event_is_not_a_users_last():
    history = Events.joined([Events.of([20], time=9e9), watched([3, 4, 5])])
    assert best(film_engine().recommend(history), 1, history.item) == [6]


@pytest.mark.parametrize("baskets", [True, False])
@pytest.mark.parametrize("described", [True, False])
def test_pasta_goes_with_sauce_and_is_like_other_pasta(baskets, described):
    engine = shop_engine(baskets, described)
    assert {AISLES[item // BRANDS] for item in best(engine.together(np.int32([0])), 5, [0])} == {"sauce"}
    assert {AISLES[item // BRANDS] for item in best(engine.similar(0), 5, [0])} == {"pasta"}


def test_together_answers_before_a_fit():
    engine = Engine(None, shop_events(), Catalogue.of(map(str, range(BRANDS * len(AISLES)))))
    assert {AISLES[item // BRANDS] for item in best(engine.together(np.int32([0])), 5, [0])} == {"sauce"}


def test_together_prefers_the_users_own_brand():
    engine = shop_engine()
    for sauce in BRANDS + 2, BRANDS + 5:
        history = Events.of([sauce] * 3, time=START + 21 * DAY * np.arange(3))
        assert best(engine.together(np.int32([0]), history), 1, [0]) == [sauce]


def test_buy_again_prefers_what_is_frequent_and_what_is_due():
    engine, now = shop_engine(), START + 77 * DAY
    often = Events.of([1, 1, 1, 2], time=now - DAY * np.array([63, 42, 21, 21]))
    due = Events.of([1, 1, 1, 2, 2, 2], time=now - DAY * np.array([63, 42, 21, 43, 22, 1]))
    for history in often, due:
        scores = all_scores(engine.recommend(history, "only"))
        assert scores[1] > scores[2]


def test_groceries_are_repeated_and_films_are_not():
    shopper, viewer = shop_events()[:20], watched([3, 4, 5, 6])
    assert set(best(shop_engine().recommend(shopper, "include"), 2)) <= set(shopper.item)
    assert set(best(film_engine().recommend(viewer, "include"), 10)).isdisjoint(viewer.item)


def answers(engine):
    history, cart = watched([3, 4, 45, 5, 4], rating=[5, 4, 1, 5, 5]), np.int32([3, 9])
    return [
        engine.recommend(history),
        engine.recommend(history, "include"),
        engine.recommend(history, "only"),
        engine.recommend(Events.of([3], strength=-1)),
        engine.recommend(Events.of()),
        engine.similar(3),
        engine.together(cart),
        engine.together(cart[:1], history),
        engine.popular(30),
    ]


@pytest.mark.parametrize("make", [film_engine, shop_engine, lambda: films(False)])
def test_explanations_sum_to_the_score_and_name_items_of_the_query(make):
    for scorer in answers(make()):
        for item, score in enumerate(all_scores(scorer).tolist()):
            reasons = scorer.because(item)
            assert sum(reason[2] for reason in reasons) == pytest.approx(score, abs=1e-4)
            assert {reason[1] for reason in reasons} <= {None, 3, 4, 5, 9, 45}


def test_an_explanation_credits_the_item_that_led_there():
    scorer = film_engine().recommend(Events.of([5, 70]))
    for item, cause in (6, 5), (71, 70):
        named = [reason for reason in scorer.because(item) if reason[1] is not None]
        assert sum(value for _, source, value in named if source == cause) > 0.9 * sum(abs(r[2]) for r in named)


@FITTED_OR_NOT
def test_writes_give_the_answers_of_a_rebuild(fitted):
    model, events, catalogue = fitted_films().model if fitted else None, film_events(), film_catalogue()
    events = replace(events, time=events.time + np.random.default_rng(0).random(len(events)))
    engine, new = Engine(model, events[:500], catalogue), len(catalogue)
    edits = [
        (3, {"genre": "musical"}),
        (new, {"genre": "western", "year": 1971}),
        (new + 1, {}),
        (4, {"plot": "a duel"}),
    ]
    for number, attributes in [*edits, (5, {"plot": "duels at dawn"}), (6, {})]:
        catalogue = with_item(catalogue, number, attributes)
        engine = engine.with_items(catalogue, np.int32([number]))
        answers(engine)
    for rows in np.split(np.arange(500, len(events)), [1, 2, 300]):
        engine = engine.with_events(events[rows])
    for ours, rebuilt in zip(answers(engine), answers(Engine(model, events, catalogue)), strict=True):
        assert all_scores(ours) == pytest.approx(all_scores(rebuilt), abs=1e-4)


def test_ratings_are_predicted_for_known_and_unknown_items():
    predicted = film_engine().ratings(watched([1, 2], rating=[5, 4]), np.int32([7, 8, -1, 10_000]))
    assert predicted[:2] == pytest.approx([5, 4], abs=0.25)
    assert 4 < predicted[2] == predicted[3] < 5
    assert shop_engine().ratings(Events.of(), np.int32([0])) is None


def test_segments_name_themselves():
    engine = film_engine()
    segments = engine.segments()
    assert sum(segment["size"] for segment in segments) == 200
    assert {segment["keywords"][0] for segment in segments} == set(GENRES)
    own = segments[engine.segment(watched(range(61, 70)))]
    assert own["keywords"][0] == "horror"
    assert {film // EACH for film in own["items"]} == {2}
    assert engine.segment(Events.of()) is None


@FITTED_OR_NOT
def test_likeness_tells_genres_apart(fitted):
    alike = films(fitted).likeness(np.int32([3, 4, 70]))
    assert alike.diagonal() == pytest.approx(1)
    assert alike[0, 1] == pytest.approx(alike[1, 0])
    assert alike[0, 1] > alike[0, 2] + 0.1


def test_a_very_long_history_is_answered_from_its_latest_items():
    random = np.random.default_rng(0)
    catalogue = Catalogue.of({str(item): {"shelf": f"s{item // 500}"} for item in range(6000)})
    items = np.append(random.integers(5000, size=19_000), 5000 + random.permutation(1000))
    history = Engine(None, Events.of(), catalogue).history(Events.of(items, time=START + np.arange(20_000)))
    assert history.items[history.weights > 0].tolist() == list(range(5000, 6000))


def test_an_event_some_hours_ahead_does_not_move_the_window():
    now = time.time()
    events = Events.of([0] * 9 + [1] * 3, user=range(12), time=[now - 50 * DAY] * 9 + [now - DAY / 2] * 3)
    engine = Engine(None, events, Catalogue.of("abc"))
    engine = engine.with_events(Events.of([2], time=now + 0.9 * DAY))
    assert best(engine.popular(1), 1) == [1]


def test_a_visit_after_quiet_days_is_not_taken_for_misdated(monkeypatch):
    engine, later = film_engine(), time.time() + 3 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    history = Events.joined([watched([3, 4]), Events.of([20, 21], time=[later - 60, later])])
    assert best(engine.recommend(history), 1, history.item) == [22]


def test_before_a_fit_a_rating_is_read_on_everyones_scale():
    events = film_events()
    engine = Engine(None, replace(events, rating=20 * events.rating), film_catalogue())
    assert engine.history(Events.of([5, 6], rating=[10, 20])).liking.max() < 0
    assert engine.history(Events.of([5], rating=90)).liking[0] > 0


def test_a_well_known_item_is_placed_by_its_users_and_a_new_one_by_its_attributes():
    titles = {3: "Titanic", 70: "Remember the Titans", EACH * len(GENRES): "Titans"}
    films = range(EACH * len(GENRES) + 1)
    catalogue = Catalogue.of({f"f{at}": {"title": titles[at]} if at in titles else {} for at in films})
    events = Events.joined([film_events(), film_events(800, 1, 200)])
    events = events[(events.user < 200) | (events.item < EACH)]
    log = TrainingLog.of(events, films[-1], 0)
    model = train(log, Content(), tuning.choose(log.likings, {"factors": 8}, effort=0), 0, SILENT)
    engine = Engine(model, events, catalogue)
    assert {film // EACH for film in best(engine.similar(3), 10, [3, films[-1]])} == {0}
    assert set(best(engine.similar(films[-1]), 2, [films[-1]])) == {3, 70}
    assert 70 in best(Engine(None, events, catalogue).similar(3), 2, [3])
