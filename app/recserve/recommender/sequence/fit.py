"""Fitting the sequence model: how much work it gets, what it starts from, and what is stored."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.index import NO_ITEMS, ItemIndex, ItemLists
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.recommender.sequence.examples import Examples, rows_of_items
from recserve.recommender.sequence.kernels import AMOUNTS, WIDTH, pool
from recserve.recommender.sequence.network import LENGTH, Network
from recserve.recommender.sequence.training import item_priors, train
from recserve.recommender.training.data import TrainingData

# At an effort of 1, a new network learns from so many examples, unless that would be outside this range of passes.
_USUAL_WORK, _PASSES = 1_400_000, (8, 15)
# A large log gets fewer passes, so that it takes no more examples than this.
_MOST_WORK = 3_500_000
# For the fewest passes and for the most. A network that sees its examples often would otherwise learn them by heart.
_DROPOUTS = (0.25, 0.4)
# The final model goes on from the validated one, with these shares of the work and of the learning rates.
_FINAL_WORK, _FINAL_PACE = 0.35, 0.5
# An item's terms link it to others about as strongly as one of its events does.
_TERM_LINKS = 4.0
_SUCCESSORS = 48
_INITIAL_LENGTH, _ITERATIONS = 1.0, 3


def fit(examples: Examples, data: TrainingData, earlier: dict[str, Any] | None, progress: Progress) -> dict[str, Any]:
    """The fields of `Network`, the `items` that its vectors belong to, their `log_priors` and `successors`, and
    the `names` of the events that it tells apart.

    If items have terms, `from_terms` predicts the vector of any other. `earlier` is such a result to go on from.
    """
    progress.need(150 * examples.events + 50 * WIDTH * len(examples.items), "the sequence model")
    passes = data.effort * min(np.clip(_USUAL_WORK / len(examples), *_PASSES), _MOST_WORK / len(examples))
    work, dropout = passes * len(examples), float(np.interp(passes, _PASSES, _DROPOUTS))
    random = np.random.default_rng(data.seed)
    if earlier:
        network = _continued(earlier, examples)
        train(network, examples, _FINAL_WORK * work, _FINAL_PACE, dropout, random, progress.part(0, 0.9))
    else:
        network = Network.initial(_spectral_vectors(examples, data.term_vectors[examples.items], random), random)
        train(network, examples, work, 1, dropout, random, progress.part(0, 0.9))
    log_priors = np.log(item_priors(examples))
    successors = examples.items[_successors(network, log_priors, progress.part(0.9, 1))]
    learned = vars(network) | {"items": examples.items, "log_priors": log_priors, "successors": successors}
    learned["names"] = examples.names
    if data.terms:
        learned["from_terms"] = data.regress_on_terms(examples.items, network.vectors)
    return learned


def stored_network(learned: dict[str, Any]) -> Network:
    """The network in what `fit` returned, in the form that the kernels take."""
    return Network(*(np.require(learned[field.name], np.float32, ["C", "W", "E"]) for field in fields(Network)))


def _spectral_vectors(examples: Examples, terms: csr_array, random: np.random.Generator) -> np.ndarray:
    """Vectors that are alike for items that come near each other or share `terms` (rows, terms), which saves passes.

    They are a few steps of subspace iteration towards the leading eigenvectors of that graph, normalized.
    """
    term_scales = (_TERM_LINKS / np.maximum(terms.sum(axis=0), 1e-6))[:, None].astype(np.float32)

    def linked(vectors: np.ndarray) -> np.ndarray:
        return examples.cooccurrence @ vectors + terms @ (term_scales * (terms.T @ vectors))

    degrees = linked(np.ones((len(examples.items), 1), np.float32))
    scales = (degrees + 0.2 * degrees.mean()) ** -0.5
    basis = random.standard_normal((len(scales), WIDTH + 1), np.float32)
    for _ in range(_ITERATIONS):
        for shift in 0.3, 0.0:
            basis = scales * linked(scales * basis) + shift * basis
        gram = (basis.T @ basis).astype(np.float64)
        gram += 1e-5 * gram.trace() / WIDTH * np.eye(WIDTH + 1)
        basis = basis @ np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
    # The first eigenvector says only how common an item is.
    vectors = basis[:, 1:] / (np.linalg.norm(basis[:, 1:], axis=1, keepdims=True) + 1e-9)
    return _INITIAL_LENGTH * vectors + 0.03 * random.standard_normal(vectors.shape, np.float32)


def _successors(network: Network, log_priors: np.ndarray, progress: Progress) -> np.ndarray:
    """int32[rows, a few]: the rows that are likeliest after a history of that row alone."""
    # One more column adds the prior. It is scaled like the others, since the index quantizes each vector as a whole.
    index = ItemIndex(np.column_stack([network.vectors, (log_priors - log_priors.mean()) / LENGTH]))
    rows, gains = np.arange(len(log_priors)), np.exp(network.log_gains)
    # Each is an event of the typical amount and the commonest name.
    events = rows.astype(np.int32), np.zeros(len(rows)), np.full(len(rows), AMOUNTS // 2, np.int32)

    def best(start: int, stop: int) -> np.ndarray:
        outputs = network.forward(
            pool(events, rows[start:stop], rows[start:stop] + 1, network.vectors, gains)[0]
        ).outputs
        queries = np.column_stack([outputs, np.full(len(outputs), LENGTH, np.float32)])
        return index.best(queries, _SUCCESSORS, ItemLists.repeated(NO_ITEMS, len(queries)))[0]

    return np.concatenate(map_blocks(best, len(rows), 256, progress))


def _continued(earlier: dict[str, Any], examples: Examples) -> Network:
    """A copy of an earlier network for these examples. An item that it lacks starts as the mean of those near it."""
    old, size = stored_network(earlier), max(earlier["items"].max(), examples.items.max()) + 1
    rows = rows_of_items(earlier["items"], size)[examples.items]
    vectors, new = old.vectors[rows], np.flatnonzero(rows < 0)
    vectors[new] = 0
    near = examples.cooccurrence[new]
    vectors[new] = near @ vectors / (1 + near.sum(axis=1))[:, None]
    return Network(vectors, old.log_gains.copy(), old.first.copy(), old.second.copy())
