"""Sums for a few of the catalogue's items, in a hash table."""

from typing import NamedTuple

import numpy as np

from recserve.recommender.state.kernels import vote_window as kernels


class Tally(NamedTuple):
    """A float32 value for each of some distinct `items`, in no order. All others have 0."""

    slots: np.ndarray
    items: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, items: np.ndarray, weights: np.ndarray, size: int) -> "Tally":
        """The sum of each item's weights, in a catalogue of this size."""
        return cls(*kernels.sum_by_key(items, weights, size))

    def at(self, items: np.ndarray) -> np.ndarray:
        return kernels.look_up(*self, items)

    def places(self, items: np.ndarray) -> np.ndarray:
        """int32: where each of these is in `self.items`. One that is not there gets the place after the last."""
        return kernels.find(self.slots, self.items, items)
