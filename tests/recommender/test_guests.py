"""Events without a user count for their basket and for popularity, and for nothing that is about users."""

from dataclasses import replace

import numpy as np
import pytest

from recserve.recommender.engine import Engine
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events
from recserve.recommender.training.fit import fit
from tests.recommender.logs import AISLES, BRANDS, DAY, START, all_scores, best, shop_events

CAKE, CANDLES, SIZE = range(BRANDS * len(AISLES), BRANDS * len(AISLES) + 3)
CATALOGUE = Catalogue.of(map(str, range(SIZE)))


def guests(baskets=30):
    """They take turns to buy cake with candles, and two products that users buy too."""
    items = np.tile([CAKE, CANDLES, 0, BRANDS], baskets)
    return Events.of(items, user=-1, basket=100 + np.arange(len(items)) // 2, time=START + DAY)


@pytest.mark.parametrize("fitted", [True, False])
@pytest.mark.parametrize("users", [0, 12])
def test_guests_baskets_say_what_goes_together(fitted, users):
    events = Events.joined([guests(), shop_events(users)])
    engine = Engine(fit(events, CATALOGUE).model if fitted else None, events, CATALOGUE)
    scorer = engine.together(np.int32([CAKE]))
    assert best(scorer, 1, [CAKE]) == [CANDLES]
    assert not [reason for reason in scorer.because(BRANDS) if reason[0] == "together" and reason[1] is not None]


def test_guests_are_in_no_count_of_users_segment_or_factor():
    own = shop_events(12)
    alone, mixed = fit(own, CATALOGUE), fit(Events.joined([guests(), own]), CATALOGUE)
    assert (mixed.data["users"], mixed.data["rows"]) == (12, len(own) + 120)
    assert sum(mixed.model.segments.sizes) == 12
    ours, theirs = mixed.model.signals, alone.model.signals
    assert np.array_equal(ours["factors"]["vectors"], theirs["factors"]["vectors"])
    for name in "neighbours", "next":
        assert not (ours[name]["links"] != theirs[name]["links"]).nnz


@pytest.mark.parametrize("fitted", [True, False])
def test_guests_without_baskets_have_nothing_in_common(fitted):
    events = replace(guests(), basket=np.full(120, -1, np.int32))
    engine = Engine(fit(events, CATALOGUE).model if fitted else None, events, CATALOGUE)
    assert not engine.together(np.int32([CAKE])).personal
    assert not engine.similar(CAKE).personal
    assert np.expm1(all_scores(engine.popular())[CAKE]) == pytest.approx(30)
