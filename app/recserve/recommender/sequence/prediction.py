"""Running a fitted network on one history."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recserve.recommender.sequence.examples import rows_of_items
from recserve.recommender.sequence.fit import stored_network
from recserve.recommender.sequence.kernels import HEADS, WIDTH, WINDOW, pool
from recserve.recommender.sequence.network import Activations
from recserve.recommender.sequence.scoring_kernels import ItemTable, latest_successors, read_history, root_chances
from recserve.recommender.state.content.layers import Layers
from recserve.recommender.state.history import History

_STOPS = list(np.arange(WINDOW + 1)[:, None])
_FIRST = _STOPS[0]
_ONE_EVENT = _FIRST, np.zeros(1), np.ones(1, np.float32), np.zeros(1, np.int32)


class Predictor:
    """What `fit` returned for a catalogue of `size` items, made ready for queries. It never changes."""

    def __init__(self, learned: dict[str, Any], size: int) -> None:
        self.network = stored_network(learned)
        self.successors = np.require(learned["successors"], np.int32, ["C", "W", "E"])
        self._gains, self.names = np.exp(self.network.log_gains), np.array(learned["names"])
        self._known = rows_of_items(learned["items"], size), self.network.vectors, np.array(learned["log_priors"])
        self._from_terms = np.array(learned.get("from_terms", np.empty((0, WIDTH), np.float32)))

    def predict(self, history: History, terms: Layers) -> "Prediction | None":
        """None if no item that the history likes has a vector."""
        table = *self._known, terms.arrays, self._from_terms
        columns = history.place, history.time, history.amounts, history.names
        events, vectors, places = read_history(table, history.items, columns, self.names)
        if not len(places):
            return None
        inputs, weights = pool(events, _FIRST, _STOPS[len(places)], vectors, self._gains)
        return Prediction(self, table, history.items, places, vectors, weights, self.network.forward(inputs))


@dataclass(slots=True)
class Prediction:
    """What the network expects after a history. `places` and `vectors` are of its window, oldest first."""

    predictor: Predictor
    table: ItemTable
    items: np.ndarray
    places: np.ndarray
    vectors: np.ndarray
    weights: np.ndarray
    """From `pool`."""
    seen: Activations

    def candidates(self) -> np.ndarray:
        """The successors of the latest items. A scan of every vector would find hardly more, and take far longer."""
        return latest_successors(self.table[0], self.predictor.successors, self.items, self.places)

    def at(self, items: np.ndarray) -> np.ndarray:
        """The square root of each item's chance. A blend's curves can make that into nearly its logarithm."""
        return root_chances(self.table, self.seen.outputs[0], items)

    def attribution(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Divide an item's value among the history's items that raise its logit, in proportion to what they add."""
        asked = np.array([item], np.int32)
        vector = read_history(self.table, asked, _ONE_EVENT, self.predictor.names)[1][0]
        by_head = self.predictor.network.input_weights(self.seen, vector)[: HEADS * WIDTH].reshape(HEADS, WIDTH)
        added = np.vecdot(self.weights[0, len(self.places) - 1 :: -1], self.vectors @ by_head.T)
        parts = np.maximum(np.bincount(self.places, added, len(self.items)), 0)
        return self.items, parts * (self.at(asked)[0] / max(parts.sum(), 1e-12))
