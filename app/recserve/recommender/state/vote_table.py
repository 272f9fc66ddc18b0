"""The append-only table of votes that the snapshots of one timeline share."""

from typing import cast

import numpy as np

from recserve.recommender.state.kernels.timeline import (
    VOTE_TYPES,
    Order,
    Votes,
    append_votes,
    discount_repeats,
    find_votes,
    versions,
)

_ROUNDING = 1e-6


class VoteTable:
    """Votes, with multiversion concurrency control, so that readers need no lock.

    A snapshot is the `columns` and the `size` of one moment. Nothing that it reads changes afterwards: to change a
    vote, the writer appends a new version and links it from the old row, and a reader ignores links past its own size.
    Only the writer calls the methods and reads the other attributes, under the replica lock.
    """

    def __init__(self) -> None:
        self.columns = cast(Votes, tuple(np.empty(0, kind) for kind in VOTE_TYPES))
        self.size = self.voters = 0
        self.counting = 0
        """How many votes count for more than 0."""
        self.totals, self.total = np.zeros(0), 0.0
        """What the votes count for, by item and in all."""
        self._slots, self._filled = np.empty(0, np.int32), 0

    def add(self, new: tuple[np.ndarray, ...], chosen: np.ndarray, order: Order, items: int) -> np.ndarray:
        """Append the `chosen` entries of (time, voter, item, strength), and return their rows."""
        if items > len(self.totals):
            self.totals = np.pad(self.totals, (0, items + items // 4 - len(self.totals)))
        published, rows = self.size, self._new_rows(len(chosen))
        added, last_voter = append_votes(self.columns, published, new, chosen, self.totals)
        self.total, self.counting = self.total + added, self.counting + len(rows)
        self.voters = max(self.voters, last_voter + 1)
        self._discount(rows, published, (*order, rows))
        return rows

    def find(self, voters: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first rows of the votes that count for these pairs of voter and item, and for each the pair's place."""
        _, pairs = np.unique(voters.astype(np.int64) << 32 | items, return_index=True)
        rows, places = find_votes(self.columns, self.size, self._slots, voters[pairs], items[pairs]).T
        rows, first = np.unique(rows, return_index=True)
        return rows.astype(np.int32), pairs[places[first]]

    def reassign(self, votes: np.ndarray, voters: np.ndarray, order: Order) -> None:
        """Give other voters to the votes with these first rows."""
        published, rows = self.size, self._new_versions(votes)
        self.columns[1][rows] = voters
        self.voters = max(self.voters, int(voters.max()) + 1)
        self._discount(votes, published, order)

    def remove(self, votes: np.ndarray) -> None:
        """Make the votes with these first rows, which all count, nobody's and worth nothing."""
        rows = self._new_versions(votes)
        _, voter, item, strength, counted, _ = self.columns
        np.subtract.at(self.totals, item[rows], counted[rows])
        self.total, self.counting = self.total - counted[rows].sum(dtype=float), self.counting - len(rows)
        # Rounding must not leave a trace of an item's last vote.
        self.totals[item[rows]] *= self.totals[item[rows]] > _ROUNDING
        voter[rows], strength[rows], counted[rows] = -1, 0, 0

    def _new_versions(self, votes: np.ndarray) -> np.ndarray:
        """The rows of a new copy of each vote, which no snapshot reads yet."""
        current, rows = versions(self.columns[5], votes, self.size), self._new_rows(len(votes))
        for column in self.columns:
            column[rows] = column[current]
        self.columns[5][current] = rows
        return rows

    def _new_rows(self, count: int) -> np.ndarray:
        self._reserve(count)
        self.size += count
        return np.arange(self.size - count, self.size, dtype=np.int32)

    def _reserve(self, count: int) -> None:
        if (end := self.size + count) > (capacity := len(self.columns[0])):
            self.columns = cast(Votes, tuple(np.pad(each, (0, end + end // 4 - capacity)) for each in self.columns))

    def _discount(self, votes: np.ndarray, published: int, all_votes: tuple[np.ndarray, ...]) -> None:
        """The hash table stays at most half full. When it grows, `all_votes` are entered again."""
        if 2 * (self._filled + len(votes)) >= len(self._slots):
            self._slots, self._filled = np.full(1 << (5 * self.counting // 2 + 2).bit_length(), -1, np.int32), 0
            votes = np.concatenate(all_votes)
        while len(votes):
            self._reserve(1)
            done, self.size, filled, zeroed, removed = discount_repeats(
                self.columns, votes, published, self.size, self._slots, self.totals
            )
            self._filled, self.counting, self.total = (
                self._filled + filled,
                self.counting - zeroed,
                self.total - removed,
            )
            votes = votes[done:]
