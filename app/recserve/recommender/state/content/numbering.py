"""The numbers of terms. Most titles add a term, so they are kept in arrays and not as strings."""

from collections.abc import Sequence

import numpy as np

from recserve.kernels.jit import kernel
from recserve.recommender.state.columns.appendable import Appendable


class TermNumbering:
    """Terms in order of first appearance, told apart by 64-bit hashes that hold only in this process.

    One thread may add while any number read.
    """

    def __init__(self) -> None:
        self._table = np.zeros(1, np.uint64), np.full(2, -1, np.int32)
        self._utf8, self._offsets = Appendable(np.empty(0, np.uint8)), Appendable(np.zeros(1, np.int64))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, number: int) -> str:
        start, end = self._offsets.values[number : number + 2].tolist()
        return self._utf8.values[start:end].tobytes().decode()

    @property
    def size(self) -> int:
        """Bytes."""
        return len(self._utf8) + 16 * len(self) + self._table[1].nbytes

    def find(self, terms: Sequence[str]) -> np.ndarray:
        """The int32 number of each term, or -1."""
        return _number(*self._table, _hashes(terms), -1)

    def add(self, terms: Sequence[str]) -> np.ndarray:
        """The int32 number of each term. Those that are new get the next numbers."""
        count, (known, _) = len(self), self._table
        if count + len(terms) > len(known):
            capacity = 1 << (count + len(terms)).bit_length()
            table = np.zeros(capacity, np.uint64), np.full(2 * capacity, -1, np.int32)
            _number(*table, known[:count], 0)
            self._table = table
        numbers = _number(*self._table, _hashes(terms), count)
        distinct, first = np.unique(numbers, return_index=True)
        new = [terms[at].encode() for at in first[distinct >= count].tolist()]
        offsets = len(self._utf8) + np.cumsum(list(map(len, new)), dtype=np.int64)
        self._utf8 = self._utf8.extended(np.frombuffer(b"".join(new), np.uint8))
        self._offsets = self._offsets.extended(offsets)
        return numbers


def _hashes(terms: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(hash, terms), np.int64, len(terms)).view(np.uint64)


@kernel
def _number(known: np.ndarray, slots: np.ndarray, hashes: np.ndarray, count: int) -> np.ndarray:
    """Look hashes up by linear probing. `known` has each number's hash, and `slots` has numbers or -1.

    A new hash gets the number `count`, and so on. If that is -1, none is added.
    """
    numbers, last = np.empty(len(hashes), np.int32), len(slots) - 1
    for at, hashed in enumerate(hashes):
        slot = np.int64(hashed >> np.uint64(32)) & last
        while slots[slot] >= 0 and known[slots[slot]] != hashed:
            slot = (slot + 1) & last
        if slots[slot] < 0 <= count:
            known[count] = hashed
            slots[slot] = count
            count += 1
        numbers[at] = slots[slot]
    return numbers
