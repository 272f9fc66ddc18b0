"""Training the network by minibatch gradient descent."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.recommender.ranking.kernels import csr_arrays
from recserve.recommender.sequence.examples import Examples
from recserve.recommender.sequence.kernels import CONTEXT, INPUTS, adamw, strongest_columns
from recserve.recommender.sequence.loss import Batch, add_gradient
from recserve.recommender.sequence.network import Network

_BATCH, _NEGATIVES, _NEIGHBOURS = 256, 512, 24
_WARM_UP_STEPS = 20
# For each of the network's arrays: its learning rate, and how much of it decays in one pass at that rate.
_RATES = {"vectors": (0.02, 1.1), "log_gains": (0.03, 0.0), "first": (0.003, 0.1), "second": (0.003, 0.1)}
_FEWEST_STEPS_A_PASS = 100
_EXAMPLES_FOR_MORE_SHARDS = 1_000_000


def item_priors(examples: Examples) -> np.ndarray:
    """float32[rows]: each item's chance before anything is known. Negatives are sampled in proportion to it."""
    damped = (examples.user_counts + 0.5) ** 0.75
    return (damped / damped.sum()).astype(np.float32)


def train(
    network: Network,
    examples: Examples,
    work: float,
    pace: float,
    dropout: float,
    random: np.random.Generator,
    progress: Progress,
) -> None:
    """Change the network by learning from `work` examples, at rates that fall from `pace` times the usual ones to 0.

    A step sums the gradients of a few batches, which threads work out side by side. Their number follows from the data.
    """
    shards = 4 if len(examples) > _EXAMPLES_FOR_MORE_SHARDS else 2
    optimizer = _Optimizer(network, shards, len(examples) / (shards * _BATCH))
    batches, steps = _batches(examples, dropout, random), int(work / (shards * _BATCH)) + 1
    for step in range(steps):
        progress.advance(step / steps)
        optimizer.step(list(islice(batches, shards)), pace * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps))


class _Optimizer:
    """Owns a network while it is trained, with Adam's moments and a gradient for each shard of a step."""

    def __init__(self, network: Network, shards: int, steps_a_pass: float) -> None:
        self._steps_a_pass = max(steps_a_pass, _FEWEST_STEPS_A_PASS)
        self._network, self._shards, arrays = network, shards, vars(network).items()
        self._gradients = {name: np.zeros((shards, *array.shape), np.float32) for name, array in arrays}
        self._touched = {name: np.zeros((shards, len(array)), bool) for name, array in arrays}
        self._moments = {name: np.zeros((len(array), 2 * array.shape[1] + 2), np.float32) for name, array in arrays}

    def step(self, batches: list[Batch], pace: float) -> None:
        def differentiate(shard: int, _: int) -> None:
            gradient = Network(**{name: gradients[shard] for name, gradients in self._gradients.items()})
            add_gradient(self._network, batches[shard], gradient, self._touched["vectors"][shard])

        def update(part: int, _: int) -> None:
            for name, (rate, decay_a_pass) in _RATES.items():
                values, touched = getattr(self._network, name), self._touched[name]
                start, stop = (len(values) * at // self._shards for at in (part, part + 1))
                decay = decay_a_pass / (rate * self._steps_a_pass)
                if name != "vectors":
                    touched[:, start:stop] = True
                adamw(values, self._moments[name], self._gradients[name], touched, start, stop, pace * rate, decay)

        map_blocks(differentiate, self._shards, 1)
        map_blocks(update, self._shards, 1)


def _batches(examples: Examples, dropout: float, random: np.random.Generator) -> Iterator[Batch]:
    """Pass after pass, without end."""
    priors, neighbours = item_priors(examples), strongest_columns(csr_arrays(examples.cooccurrence), _NEIGHBOURS)
    chances = np.minimum(priors * _NEGATIVES, 1)
    # Drawing a new mask for each batch would take a tenth of its time.
    masks = ((random.random((16 * _BATCH, INPUTS), np.float32) > dropout) / (1 - dropout)).astype(np.float32)
    masks[:, -CONTEXT:] = 1
    while True:
        events, *columns = examples.shuffled(random)
        rows = random.permutation(len(priors)).astype(np.int32)
        bounds = np.cumsum(chances[rows], dtype=np.float64)
        for start in range(0, len(columns[0]), _BATCH):
            firsts, stops, targets = (column[start : start + _BATCH] for column in columns)
            # Systematic sampling gives each row exactly its chance, and none twice.
            negatives = rows[bounds.searchsorted(np.arange(random.random(), bounds[-1]))]
            mask = masks[random.integers(len(masks) - _BATCH) :][: len(stops)]
            yield Batch(events, firsts, stops, targets, negatives, chances[negatives], mask, priors, neighbours)
