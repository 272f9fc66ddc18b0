"""Ids that are numbered as they arrive. `Vocabulary` is the frozen form, which models store."""

from collections.abc import Sequence
from itertools import count, repeat

import numpy as np


class Numbering:
    """Distinct strings, numbered from 0 in order of first appearance. It only grows, and no number ever changes.

    One thread may add while any number read. A snapshot therefore shares it, and ignores the numbers from its own
    length on.
    """

    def __init__(self) -> None:
        self.ids: list[str] = []
        """By number."""
        self._numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def get(self, id: str) -> int:
        """The number of `id`, or -1."""
        return self._numbers.get(id, -1)

    def find(self, ids: Sequence[str]) -> np.ndarray:
        """The int32 number of each id, or -1."""
        return np.fromiter(map(self._numbers.get, ids, repeat(-1)), np.int32, len(ids))

    def add(self, ids: Sequence[str]) -> np.ndarray:
        """The int32 number of each id. Those that are new get the next numbers."""
        numbers = self.find(ids)
        if places := (numbers < 0).nonzero()[0].tolist():
            unknown = list(map(ids.__getitem__, places))
            new = dict(zip(dict.fromkeys(unknown), count(len(self.ids))))
            # The list comes first, so that a reader who finds a number also finds its id.
            self.ids += new
            self._numbers |= new
            numbers[places] = list(map(new.__getitem__, unknown))
        return numbers
