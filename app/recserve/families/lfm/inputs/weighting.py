"""From merged pairs to the matrix of strengths that the ranking is fitted to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recserve.data.messages import counted, quoted
from recserve.errors import Invalid, TooLarge
from recserve.families.lfm import rating
from recserve.families.lfm.inputs.damping import Damping
from recserve.families.lfm.inputs.pairs import Pairs
from recserve.kernels.pool import fill_blocks

# The typical weight and the scale of the ratings are taken from at most this many pairs, evenly spaced.
_MOST_SAMPLED = 4_000_000
_MOST_PAIRS = np.iinfo(np.int32).max


class PairCounts(NamedTuple):
    """Counts over some pairs. Those of several sets of pairs can be added up."""

    pairs: int
    repeated: int
    weighted: int
    """The pairs that have a weight, even if it is only their number of rows."""
    weightless: int
    """The pairs whose weight is 0 or less."""

    @classmethod
    def of(cls, pairs: Pairs) -> "PairCounts":
        weights = np.empty(0) if pairs.weight is None else pairs.weight
        return cls(len(pairs.item), pairs.repeated, len(weights), int(np.count_nonzero(weights <= 0)))

    @property
    def sample_step(self) -> int:
        """A `Weighting` is fitted to one pair in this many."""
        return -(-self.pairs // _MOST_SAMPLED)


def pair_values(pairs: Pairs, weighted: bool, some: slice) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The weights and ratings of some pairs. If the fit is `weighted`, pairs without weights weigh 1."""
    weights, ratings = (None if cells is None else cells[some] for cells in (pairs.weight, pairs.rating))
    return np.ones(len(pairs.item[some])) if weighted and weights is None else weights, ratings


@dataclass(frozen=True)
class Weighting:
    """How one fit turns its pairs' weights and ratings into strengths."""

    counts: PairCounts
    damping: Damping
    rating_range: tuple[float, float] | None
    """What ratings are clipped to, if there are outliers."""
    outlier_notes: list[str]

    @classmethod
    def of(cls, pairs: Pairs) -> "Weighting":
        counts = PairCounts.of(pairs)
        return cls.of_sample(counts, *pair_values(pairs, bool(counts.weighted), slice(0, None, counts.sample_step)))

    @classmethod
    def of_sample(cls, counts: PairCounts, weights: np.ndarray | None, ratings: np.ndarray | None) -> "Weighting":
        """From the counts of all pairs, and the `pair_values` of one in every `counts.sample_step`."""
        if counts.pairs > _MOST_PAIRS:
            raise TooLarge(f"The data has {counts.pairs:,} distinct pairs, and a model holds at most {_MOST_PAIRS:,}.")
        clipped, notes = (None, []) if ratings is None else rating.clip_outliers(ratings)
        rating_range = None if clipped is None or not notes else (np.fmin.reduce(clipped), np.fmax.reduce(clipped))
        if (step := counts.sample_step) > 1:
            notes = [f"among one pair in {step}, {note}" for note in notes]
        return cls(counts, Damping.of(weights, clipped), rating_range, notes)

    def strengths(self, pairs: Pairs) -> csr_array:
        """float32 CSR, users by items."""

        def work(some: slice) -> np.ndarray:
            weights, ratings = pair_values(pairs, bool(self.counts.weighted), some)
            if ratings is not None and self.rating_range is not None:
                ratings = ratings.clip(*self.rating_range)
            return self.damping.strengths(some.stop - some.start, weights, ratings)

        return pairs.matrix(fill_blocks(np.empty(len(pairs.item), np.float32), work))

    def repeat_notes(self, has_ratings: bool) -> list[str]:
        done = ["added them up"] * bool(self.counts.weighted) + ["kept the latest rating"] * has_ratings
        repeated = self.counts.repeated
        return [f"{counted(repeated, 'repeated pair')}: {' and '.join(done)}"] if repeated else []

    def ranking_notes(self) -> list[str]:
        notes, damping = list(self.outlier_notes), self.damping
        if self.counts.weighted:
            notes.append(f"weights are damped: a pair counts log2(1 + weight / {damping.typical_weight:g}), at most 6")
        if self.counts.weightless:
            pairs = counted(self.counts.weightless, "pair")
            notes.append(f"{pairs} with a total weight of 0 or less: seen, but no sign of interest")
        if damping.disliked_rating is not None:
            notes.append(f"ratings of {damping.disliked_rating:g} or less count as dislikes in the ranking")
        return notes


def require_interest(likes: np.ndarray, columns: dict[str, str]) -> None:
    """`likes` is each item's number of users with a strength above 0."""
    if not likes.any():
        column = quoted(columns.get("weight", "weight"))
        raise Invalid(f"Column {column} has no weight above 0 to learn from. Set `weight_column` to null to ignore it.")
