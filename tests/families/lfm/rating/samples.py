"""Generated ratings with known structure."""

import numpy as np

from recserve.families.lfm.rating import Ratings

TEXTBOOK = [[4, 0, 2, 0, 1], [0, 2, 3, 0, 0], [1, 0, 2, 4, 0], [5, 0, 0, 3, 1], [0, 0, 1, 5, 1], [0, 3, 2, 4, 1]]
NOISE = 0.5


def ratings_of(matrix):
    matrix = np.array(matrix, float)
    user, item = np.nonzero(matrix)
    return Ratings(user.astype(np.int32), item.astype(np.int32), matrix[user, item], *matrix.shape)


def generate(users=400, items=150, density=0.25, signal=0.5, seed=0):
    """Training and test ratings: biases, three factors of size `signal`, and normal noise."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(0, signal, (users, 3)) @ rng.normal(0, 1, (3, items))
    truth += 10 + rng.normal(0, 0.5, (users, 1)) + rng.normal(0, 0.5, items)
    ratings = ratings_of((truth + rng.normal(0, NOISE, truth.shape)) * (rng.random(truth.shape) < density))
    test = rng.random(len(ratings)) < 0.2
    return ratings[~test], ratings[test]


def error(predicted, ratings):
    return np.sqrt(np.mean((predicted - ratings.rating) ** 2))


def model_error(model, ratings):
    return error(model.predict(ratings.user, ratings.item), ratings)


def unclipped(items, user_vector):
    """A user's predicted rating of every item, before it is clipped to the scale."""
    return items.scale.restore(user_vector[0] + items.vectors[:-1, 0] + items.vectors[:-1, 1:] @ user_vector[1:])
