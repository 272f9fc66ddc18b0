"""The sampled softmax loss of some examples, and its gradient."""

from typing import NamedTuple

import numpy as np

from recserve.recommender.sequence.kernels import EventArrays, add_rows, mask_known, pool, pool_backward
from recserve.recommender.sequence.network import Network

_SELF_NORMALIZATION = 0.03


class Batch(NamedTuple):
    events: EventArrays
    firsts: np.ndarray
    stops: np.ndarray
    targets: np.ndarray
    """The row of the item that followed each history."""
    target_priors: np.ndarray
    negatives: np.ndarray
    """Distinct rows, which all the examples share."""
    negative_priors: np.ndarray
    """The prior of each, over its chance of being sampled."""
    dropout: np.ndarray
    """[examples, INPUTS]: what the inputs are multiplied by."""


def add_gradient(network: Network, batch: Batch, gradient: Network, touched: np.ndarray) -> float:
    """Add the gradient of the batch's loss to `gradient`, mark the vectors that it `touched`, and return the loss.

    An item's odds are its prior times its lift. The loss is the target's negative log share of the odds of all items
    that are new to the user, whose sum is estimated from the negatives (Jean and others 2015). A penalty holds that sum
    near 1 (Devlin and others 2014), so that a query need not score every item to know a probability.
    """
    histories, vectors = (batch.events, batch.firsts, batch.stops), network.vectors
    inputs, weights = pool(*histories, vectors, np.exp(network.log_gains))
    seen = network.forward(np.multiply(inputs, batch.dropout, out=inputs))
    targets, negatives = vectors[batch.targets], vectors[batch.negatives]

    odds = seen.outputs @ negatives.T
    np.exp(odds, out=odds)
    odds *= batch.negative_priors
    mask_known(odds, batch.negatives, batch.events[0], batch.firsts, batch.stops, batch.targets, len(vectors))
    target_odds = np.exp(np.vecdot(seen.outputs, targets)) * batch.target_priors
    totals = odds.sum(axis=1) + target_odds
    log_totals = np.log(totals)

    by_totals = ((1 + 2 * _SELF_NORMALIZATION * log_totals) / totals)[:, None]
    by_targets = by_totals * target_odds[:, None] - 1
    add_rows(gradient.vectors, touched, batch.negatives, odds.T @ (by_totals * seen.outputs))
    add_rows(gradient.vectors, touched, batch.targets, by_targets * seen.outputs)
    by_inputs, by_first, by_second = network.backward(seen, by_totals * (odds @ negatives) + by_targets * targets)
    by_inputs *= batch.dropout
    gradient.log_gains[:] += pool_backward(*histories, vectors, weights, by_inputs, gradient.vectors, touched)
    gradient.first[:] += by_first
    gradient.second[:] += by_second
    return float(np.sum(log_totals - np.log(target_odds) + _SELF_NORMALIZATION * log_totals**2, dtype=np.float64))
