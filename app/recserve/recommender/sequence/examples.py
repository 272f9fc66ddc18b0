"""What the network learns from: histories, each with the new item that came after it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recserve.recommender.sequence.kernels import NAMES, EventArrays, kinds_of
from recserve.recommender.state.history import MOST_ITEMS
from recserve.recommender.training.log import TrainingLog

MOST_EVENTS = 3_000_000
MOST_ROWS = 100_000
"""Only so many of the commonest items get a vector of their own."""
_MOST_STEPS, _MOST_PAIRS = 8, 6_000_000


class Pass(NamedTuple):
    """Every example once, in a random order. See `kernels` for the first three."""

    events: EventArrays
    firsts: np.ndarray
    stops: np.ndarray
    targets: np.ndarray


class Examples:
    """A user's first event on an item is an example, so nobody can teach the network an item by repeating it."""

    def __init__(self, log: TrainingLog, names: np.ndarray | None = None) -> None:
        """`names` are those of the network that is to go on learning."""
        events = log.events
        kept = np.flatnonzero(log.liked & events.timed)
        kept = kept[events.user[kept].searchsorted(events.user[kept], "right") - np.arange(len(kept)) <= MOST_ITEMS]
        if len(kept) > MOST_EVENTS:
            kept = np.sort(kept[np.argpartition(events.time[kept], -MOST_EVENTS)[-MOST_EVENTS:]])
        is_new = np.zeros(len(kept), bool)
        is_new[np.unique(log.pairs[2][kept], return_index=True)[1]] = True

        users = np.bincount(events.item[kept[is_new]], minlength=log.shape[1])
        self.items = np.argsort(-users, kind="stable")[: min(np.count_nonzero(users), MOST_ROWS)].astype(np.int32)
        """The item of each row, commonest first."""
        self.user_counts = users[self.items]
        rows = rows_of_items(self.items, log.shape[1])[events.item[kept]]
        kept, self._is_new, self._rows = kept[rows >= 0], is_new[rows >= 0], rows[rows >= 0]

        codes, counts = np.unique(events.name[kept], return_counts=True)
        self.names = codes[np.argsort(-counts, kind="stable")[:NAMES]] if names is None else names
        """The codes of the event names that the network tells apart, commonest first."""
        user, self._times = events.user[kept], events.time[kept]
        self._kinds = kinds_of(log.amounts[kept], events.name[kept], self.names)
        self.events, self._firsts = len(kept), user.searchsorted(user)
        self._moments = np.cumsum((np.diff(user, prepend=-1) != 0) | (np.diff(self._times, prepend=0) != 0))
        # A basket is chosen as a whole, so its items are predicted from what came before it.
        in_basket = events.basket[kept] >= 0
        self._stops = np.where(in_basket, self._moments.searchsorted(self._moments), np.arange(len(kept)))

    def __len__(self) -> int:
        return int(np.count_nonzero(self._is_new & (self._stops > self._firsts)))

    def shuffled(self, random: np.random.Generator) -> Pass:
        """Events of one time have no order, so each pass gives them another."""
        order = np.argsort(self._moments + random.random(len(self._moments)), kind="stable")
        rows = self._rows[order]
        chosen = random.permutation(np.flatnonzero(self._is_new[order] & (self._stops > self._firsts)))
        return Pass((rows, self._times, self._kinds[order]), self._firsts[chosen], self._stops[chosen], rows[chosen])

    @cached_property
    def cooccurrence(self) -> csr_array:
        """Symmetric float32 (rows, rows): how often two items came within a few events, faded with each step apart."""
        total = csr_array((len(self.items),) * 2, dtype=np.float32)
        for step in range(1, min(_MOST_PAIRS // self.events, _MOST_STEPS) + 1):
            later = np.flatnonzero(self._is_new & (np.arange(self.events) - step >= self._firsts))
            weights = np.full(len(later), 0.8**step, np.float32)
            total += csr_array((weights, (self._rows[later - step], self._rows[later])), shape=total.shape)
        return total + total.T


def rows_of_items(items: np.ndarray, size: int) -> np.ndarray:
    """int32[size]: where each item is in `items`, or -1."""
    rows = np.full(size, -1, np.int32)
    rows[items] = np.arange(len(items))
    return rows
