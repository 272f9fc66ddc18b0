"""The sampled softmax loss of some examples, and its gradient."""

from typing import NamedTuple

import numpy as np

from recserve.recommender.sequence.kernels import (
    EventArrays,
    choose_rivals,
    dot_chosen,
    dot_chosen_backward,
    pool,
    pool_backward,
)
from recserve.recommender.sequence.network import Network

_SELF_NORMALIZATION = 0.03


class Batch(NamedTuple):
    events: EventArrays
    firsts: np.ndarray
    stops: np.ndarray
    targets: np.ndarray
    """The row of the item that followed each history."""
    negatives: np.ndarray
    """Distinct rows, which all the examples share."""
    chances: np.ndarray
    """With which each of them was sampled."""
    dropout: np.ndarray
    """[examples, INPUTS]: what the inputs are multiplied by."""
    priors: np.ndarray
    """Of all rows."""
    neighbours: np.ndarray
    """int32[rows, a few]: the rows that most often come near each row, padded with -1."""


def add_gradient(network: Network, batch: Batch, gradient: Network, touched: np.ndarray) -> float:
    """Add the gradient of the batch's loss to `gradient`, mark the vectors that it `touched`, and return the loss.

    An item's odds are its prior times its lift. The loss is the target's negative log share of the odds of all items
    that are new to the user, whose sum is estimated from the negatives (Jean and others 2015). In a large catalogue a
    sample seldom holds the few items that make up most of that sum, so the last item's neighbours are added exactly.
    A penalty holds the sum near 1 (Devlin and others 2014), so that a query need not score every item to know a chance.
    """
    histories, vectors = (batch.events, batch.firsts, batch.stops), network.vectors
    inputs, weights = pool(*histories, vectors, np.exp(network.log_gains))
    seen = network.forward(np.multiply(inputs, batch.dropout, out=inputs))
    negatives = vectors[batch.negatives]

    odds = seen.outputs @ negatives.T
    np.exp(odds, out=odds)
    odds *= batch.priors[batch.negatives] / batch.chances
    rivals = choose_rivals(batch.events[0], *histories[1:], batch.targets, batch.neighbours, batch.negatives, odds)
    rival_odds = np.exp(dot_chosen(seen.outputs, vectors, rivals)) * batch.priors[rivals]
    totals = odds.sum(axis=1) + rival_odds.sum(axis=1)
    log_totals = np.log(totals)

    by_totals = ((1 + 2 * _SELF_NORMALIZATION * log_totals) / totals)[:, None]
    by_rivals = by_totals * rival_odds
    by_rivals[:, 0] -= 1
    by_outputs = dot_chosen_backward(seen.outputs, vectors, rivals, by_rivals, gradient.vectors, touched)
    gradient.vectors[batch.negatives] += odds.T @ (by_totals * seen.outputs)
    touched[batch.negatives] = True
    by_inputs, by_first, by_second = network.backward(seen, by_outputs + by_totals * (odds @ negatives))
    by_inputs *= batch.dropout
    gradient.log_gains[:] += pool_backward(*histories, vectors, weights, by_inputs, gradient.vectors, touched)
    gradient.first[:] += by_first
    gradient.second[:] += by_second
    return float(np.sum(log_totals - np.log(rival_odds[:, 0]) + _SELF_NORMALIZATION * log_totals**2, dtype=np.float64))
