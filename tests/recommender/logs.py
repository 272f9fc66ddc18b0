"""Generated logs with a structure that the tests know."""

from functools import cache

import numpy as np

from recserve.kernels.topk import top_k
from recserve.recommender.engine import Engine
from recserve.recommender.state.attributes.inference import with_roles
from recserve.recommender.state.catalogue import Catalogue, Item, Status
from recserve.recommender.state.events import Events
from recserve.recommender.training.fit import fit

DAY, START = 86_400.0, 1.5e9
GENRES = ("western", "musical", "horror", "cartoon")
EACH = 30
AISLES = ("pasta", "sauce", "buns", "sausages", "cereal", "milk")
BRANDS = 8


def all_scores(scorer):
    return scorer.score(np.arange(scorer.size, dtype=np.int32))


def best(scorer, n=10, without=()):
    scores = all_scores(scorer)
    scores[list(without)] = -np.inf
    return top_k(scores, n)[0].tolist()


def with_item(catalogue, number, attributes):
    id = catalogue.ids[number] if number < len(catalogue) else f"new{number}"
    catalogue = catalogue.configured(with_roles(catalogue.schema, [attributes]), False)
    return catalogue.updated({number: Item(id, attributes, Status.LISTED)})


def film_catalogue():
    """Film i is of the genre i // EACH."""
    films = range(EACH * len(GENRES))
    return Catalogue.of({f"f{i}": {"genre": GENRES[i // EACH], "year": 1950 + i * 7 % 60} for i in films})


def film_events(users=200, seed=0, first_user=0):
    """Each user watches a run of films of one genre in order, a day apart, and rates odd-numbered films higher."""
    random, parts = np.random.default_rng(seed), []
    for user in range(first_user, first_user + users):
        steps = np.cumsum(random.choice([1, 2], random.integers(4, 14), p=[0.85, 0.15]))
        films = user % len(GENRES) * EACH + (random.integers(EACH) + steps) % EACH
        time = START + DAY * (random.integers(100) + np.arange(len(films)))
        parts.append(Events.of(films, user=user, time=time, rating=4 + films % 2))
    return Events.joined(parts)


def shop_catalogue(described=True):
    """Product i is in the aisle i // BRANDS."""
    products = range(BRANDS * len(AISLES))
    return Catalogue.of({f"p{i}": {"aisle": AISLES[i // BRANDS]} if described else {} for i in products})


def shop_events(users=120, baskets=True):
    """Each weekly basket holds a product from each of two aisles that go together, mostly of the user's own brand."""
    random, parts = np.random.default_rng(0), []
    for user in range(users):
        favourites = random.integers(BRANDS, size=len(AISLES))
        for week in range(12):
            aisles = 2 * ((user + week) % 3) + np.arange(2)
            brands = np.where(random.random(2) < 0.7, favourites[aisles], random.integers(BRANDS, size=2))
            time = START + 7 * DAY * week + (0 if baskets else 60 * np.arange(2))
            parts.append(Events.of(aisles * BRANDS + brands, user=user, time=time, basket=week if baskets else -1))
    return Events.joined(parts)


@cache
def fitted_films():
    return fit(film_events(), film_catalogue())


@cache
def fitted_shop(baskets=True, described=True):
    return fit(shop_events(baskets=baskets), shop_catalogue(described))


def film_engine():
    return Engine(fitted_films().model, film_events(), film_catalogue())


def shop_engine(baskets=True, described=True):
    return Engine(fitted_shop(baskets, described).model, shop_events(baskets=baskets), shop_catalogue(described))
