"""The table of votes that the snapshots of one timeline share."""

from collections.abc import Iterable, Iterator

import numpy as np

from recserve.recommender.state.counts.replacement import Replacement
from recserve.recommender.state.kernels import timeline as kernels

NewVotes = tuple[np.ndarray, ...]
"""float64 time, int32 voter, int32 item and float32 strength. An entry whose strength is not positive is no vote."""

_ROWS_AT_ONCE = 1 << 18
_HIGHEST_LOAD = 0.85


class VoteTable:
    """Votes, with multiversion concurrency control, so that readers need no lock.

    A snapshot is the `size` and the number of `versions` of one moment. To change a vote, the writer adds a version,
    and a reader passes over versions that are later than its own. No array is ever moved: a full table is replaced by
    a new one, which leaves out the votes that no longer count. Only the writer calls the methods.
    """

    def __init__(self, items: int, parts: Iterable[NewVotes] = (), most: int = 0) -> None:
        """A table of at most `most` votes, sorted by time, with room for more. That room takes no memory yet."""
        room = most + max(most // 4, min(most, 1 << 16)) + 64
        time, voter, item, strength = (np.empty(room, kind) for kind in ("f8", "i4", "i4", "u2"))
        self.columns: kernels.Votes = time, voter, item, strength, np.empty((2 * room, 4), np.int32)
        self._margin = (room - most) // 4
        self.replacement: Replacement | None = None
        """A timeline with a roomier table, which a thread builds once this one is nearly full."""
        self.size = self.versions = self.voters = 0
        self.counting = 0
        """How many votes count for more than 0."""
        self.totals, self.total = np.zeros(items), 0.0
        """What the votes count for, by item and in all."""
        for part in parts:
            self._append(part, np.flatnonzero(part[3] > 0))
        if (time[: self.size][1:] < time[: self.size][:-1]).any():
            order = time[: self.size].argsort(kind="stable")
            for column in time, voter, item, strength:
                column[: self.size] = column[order]
            del order
        self._index, self._filled = (np.zeros(int(room / _HIGHEST_LOAD), np.uint32), (1 << room.bit_length()) - 1), 0
        for first in range(0, self.size, _ROWS_AT_ONCE):
            self._discount(np.arange(first, min(first + _ROWS_AT_ONCE, self.size), dtype=np.int32), (0, 0))

    @property
    def moment(self) -> tuple[int, int]:
        return self.size, self.versions

    def nbytes(self) -> int:
        return 18 * self.size + 16 * self.versions + self._index[0].nbytes + self.totals.nbytes

    def has_room(self, count: int) -> bool:
        """For one call that adds or reassigns so many votes. It gives each row one version at most."""
        room = len(self.columns[0])
        return max(self.size, self._filled) + count <= room and self.versions <= room

    def is_nearly_full(self, count: int) -> bool:
        """After so many more votes, it would have only the room that writes need while it is rebuilt."""
        return max(self.size, self._filled, self.versions) + count + self._margin > len(self.columns[0])

    def parts(self, moment: tuple[int, int]) -> Iterator[NewVotes]:
        """The votes of a snapshot, in order of arrival as far as their times are equal."""
        for first in range(0, moment[0], _ROWS_AT_ONCE):
            yield kernels.counting_votes(self.columns, moment[1], first, min(first + _ROWS_AT_ONCE, moment[0]))

    def add(self, new: NewVotes, chosen: np.ndarray, items: int) -> np.ndarray:
        """Append the `chosen` entries, and return their rows."""
        if items > len(self.totals):
            self.totals = np.pad(self.totals, (0, items + items // 4 - len(self.totals)))
        published = self.moment
        self._append(new, chosen)
        rows = np.arange(published[0], self.size, dtype=np.int32)
        self._discount(rows, published)
        return rows

    def find(self, voters: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the votes that count for these pairs of voter and item, and for each the pair's place."""
        _, pairs = np.unique(voters.astype(np.int64) << 32 | items, return_index=True)
        rows, places = kernels.find_votes(self.columns, self.versions, self._index, voters[pairs], items[pairs]).T
        rows, first = np.unique(rows, return_index=True)
        return rows.astype(np.int32), pairs[places[first]]

    def reassign(self, rows: np.ndarray, voters: np.ndarray) -> None:
        published = self.moment
        self.versions = kernels.reassign_votes(self.columns, rows, voters, published)
        self.voters = max(self.voters, int(voters.max()) + 1)
        self._discount(rows, published)

    def remove(self, rows: np.ndarray) -> None:
        self.versions, zeroed, removed = kernels.remove_votes(self.columns, rows, self.moment, self.totals)
        self.counting, self.total = self.counting - zeroed, self.total - removed

    def _append(self, new: NewVotes, chosen: np.ndarray) -> None:
        added, last_voter = kernels.append_votes(self.columns, self.size, new, chosen, self.totals)
        self.size, self.counting, self.total = self.size + len(chosen), self.counting + len(chosen), self.total + added
        self.voters = max(self.voters, last_voter + 1)

    def _discount(self, rows: np.ndarray, published: tuple[int, int]) -> None:
        self.versions, filled, zeroed, removed = kernels.discount_repeats(
            self.columns, rows, published, self.versions, self._index, self.totals
        )
        self._filled, self.counting, self.total = self._filled + filled, self.counting - zeroed, self.total - removed
