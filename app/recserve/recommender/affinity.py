"""The signals of the factors. They take a scan of every item, which a short list can mostly do without."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recserve.recommender.affinity_kernels import add_to_contenders
from recserve.recommender.ranking.features import Signal
from recserve.recommender.ranking.kernels import scaled
from recserve.recommender.state.history import History
from recserve.recommender.state.scoring_state import Learned


@dataclass
class Affinity:
    """A history's vector, and the items and strengths that it rests on."""

    learned: Learned
    history: History
    vector: np.ndarray
    items: np.ndarray
    strengths: np.ndarray

    def signals(self) -> Iterator[Signal]:
        codes, scale, unit = self.learned.codes, self.learned.trusted_scale, self._unit()
        dots = codes.dots(self.vector)
        yield Signal("factors", dots, lambda item: self.shares(codes[item]))
        angles = scaled(dots, scale, unit)
        yield Signal("factors.angle", angles, lambda item: self.shares(codes[item] * (scale[item] * unit)))

    def complete(self, length: float, spared: np.ndarray, scores: np.ndarray, count: int) -> None:
        """Add the signals' terms to `scores`: at least to all that are then among the best `count`, but `spared`."""
        rows, scales, longest = self.learned.coded_rows
        query, step = self.learned.codes.rounded(self.vector)
        curves, unit = self.learned.factor_curves, self._unit()
        assert curves is not None
        if not add_to_contenders(scores, count, spared, rows, scales, query, step, unit, longest, curves, length):
            spared = spared[spared < len(scores)]
            kept = scores[spared]
            self.learned.model.discovery.add(scores, self.signals(), length)
            scores[spared] = kept

    def shares(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Divides the product of the vector with another among the history's items."""
        places, pulls = self._pulls
        parts = np.zeros(len(self.history.items))
        parts[places] = target @ pulls
        return self.history.items, parts

    def _unit(self) -> float:
        return 1 / max(math.hypot(*self.vector.tolist()), 1e-12)

    @cached_property
    def _pulls(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the items are, and (factors, items) what each adds to the vector: its shares in the unit vectors."""
        factors = self.learned.factors
        assert factors is not None
        count, axes = len(self.items), np.eye(len(factors.gram), dtype=np.float32)
        own = replace(factors, vectors=np.vstack([factors.vectors[self.items], axes]))
        pulls = own.shares(np.arange(count), self.strengths, count + np.arange(len(axes)))
        return self.history.items.searchsorted(self.items), pulls
