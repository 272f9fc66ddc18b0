"""From merged pairs to strengths, with one damping for all partitions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recserve.data.cells import counted, quoted
from recserve.errors import Invalid, TooLarge
from recserve.evaluation.ranking import popularity
from recserve.families.lfm import rating
from recserve.families.lfm.merging import Training
from recserve.families.lfm.model import Histories
from recserve.families.lfm.pairs import Damping, Pairs
from recserve.families.lfm.strengths import Strengths
from recserve.kernels.crew import Held
from recserve.kernels.pool import fill_blocks
from recserve.kernels.progress import Progress

# The typical weight and the scale of the ratings are taken from at most this many pairs, evenly spaced.
_MOST_JUDGED = 4_000_000
_MOST_PAIRS = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Weighed:
    strengths: Strengths
    times: list[Held] | None
    """The time of each entry of each part."""
    damping: Damping
    popularity: np.ndarray
    """How many users like each item."""
    all_one: bool
    merging_notes: list[str]
    ranking_notes: list[str]

    def without_strengths(self) -> "Weighed":
        """The same pairs, each of strength 1, which takes no memory."""
        parts = self.strengths.crew.keep(_all_one, zip(self.strengths.parts))
        return replace(self, strengths=replace(self.strengths, parts=parts), all_one=True)

    def histories(self, progress: Progress) -> Histories:
        """Brought here part by part, so that no worker holds them all."""
        matrix, with_strengths = self.strengths, not self.all_one
        offsets = np.append(0, np.cumsum(matrix.lengths)).astype(np.int32)
        parts = matrix.ask(_entries, with_strengths, progress=progress)
        if len(matrix.parts) == 1:
            return Histories(offsets, *next(parts))
        items, strengths = np.empty(matrix.nnz, np.int32), np.empty(matrix.nnz * with_strengths, np.float32)
        for run, (own_items, own_strengths) in zip(matrix.runs, parts, strict=True):
            items[offsets[run.start] : offsets[run.stop]] = own_items
            if with_strengths:
                strengths[offsets[run.start] : offsets[run.stop]] = own_strengths
        return Histories(offsets, items, strengths if with_strengths else None)


class _Counts(NamedTuple):
    pairs: int
    repeated: int
    weighted: int
    """Parts that have weights, be they only the counts of repeats."""
    weightless: int


def weigh(training: Training, progress: Progress) -> Weighed:
    crew, parts, has_ratings = training.crew, training.pairs, training.has_ratings
    counts = list(crew.ask(_count, zip(parts), progress.part(0, 0.7)))
    total = _Counts(*map(sum, zip(*counts, strict=True)))
    if total.pairs > _MOST_PAIRS:
        raise TooLarge(f"The data has {total.pairs:,} distinct pairs, and a model holds at most {_MOST_PAIRS:,}.")
    weighted, step = bool(total.weighted), -(-total.pairs // _MOST_JUDGED)
    firsts = np.cumsum([0, *(each.pairs for each in counts[:-1])])
    calls = [(part, weighted, slice(-first % step, None, step)) for part, first in zip(parts, firsts, strict=True)]
    weights, ratings = map(_joined, zip(*crew.ask(_some_values, calls, progress.part(0.7, 0.8)), strict=True))
    in_scale, strays = (None, []) if ratings is None else rating.without_strays(ratings)
    damping = Damping.of(weights, in_scale)
    scale = None if in_scale is None or not strays else (np.fmin.reduce(in_scale), np.fmax.reduce(in_scale))

    held = crew.keep(_strengths, [(part, weighted, damping, scale) for part in parts])
    strengths = Strengths.held(crew, held, training.bounds, len(training.items), progress.part(0.8, 0.9))
    liked, not_one = np.zeros(strengths.columns, np.int64), 0
    for own_liked, own_not_one in strengths.ask(_summary, progress=progress.part(0.9, 1)):
        liked, not_one = liked + own_liked, not_one + own_not_one
    times = crew.keep(_times, zip(parts)) if "timestamp" in training.columns else None
    notes = [f"among one pair in {step}, {note}" if step > 1 else note for note in strays]
    notes += _damping_notes(damping, total)
    return Weighed(strengths, times, damping, liked, not not_one, _repeat_notes(total, has_ratings), notes)


def require_interest(weighed: Weighed, columns: dict[str, str]) -> None:
    if not weighed.popularity.any():
        column = quoted(columns.get("weight", "weight"))
        raise Invalid(f"Column {column} has no weight above 0 to learn from. Set `weight_column` to null to ignore it.")


def _repeat_notes(total: _Counts, has_ratings: bool) -> list[str]:
    done = ["added them up"] * bool(total.weighted) + ["kept the latest rating"] * has_ratings
    return [f"{counted(total.repeated, 'repeated pair')}: {' and '.join(done)}"] if total.repeated else []


def _damping_notes(damping: Damping, total: _Counts) -> list[str]:
    notes = []
    if total.weighted:
        notes.append(f"weights are damped: a pair counts log2(1 + weight / {damping.typical_weight:g}), at most 6")
    if total.weightless:
        pairs = counted(total.weightless, "pair")
        notes.append(f"{pairs} with a total weight of 0 or less: seen, but no sign of interest")
    if damping.disliked_rating is not None:
        notes.append(f"ratings of {damping.disliked_rating:g} or less count as dislikes in the ranking")
    return notes


def _joined(parts: tuple[np.ndarray | None, ...]) -> np.ndarray | None:
    return parts[0] if parts[0] is None or len(parts) == 1 else np.concatenate(parts)  # type: ignore[arg-type]


def _count(pairs: Pairs) -> _Counts:
    weightless = 0 if pairs.weight is None else int(np.count_nonzero(pairs.weight <= 0))
    return _Counts(len(pairs.item), pairs.repeated, pairs.weight is not None, weightless)


def _some_values(pairs: Pairs, weighted: bool, some: slice) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Weights and ratings. Where only other parts have repeats, each pair of this one weighs 1."""
    weights, ratings = (None if cells is None else cells[some] for cells in (pairs.weight, pairs.rating))
    return np.ones(len(pairs.item[some])) if weighted and weights is None else weights, ratings


def _strengths(pairs: Pairs, weighted: bool, damping: Damping, scale: tuple[float, float] | None) -> csr_array:
    def work(some: slice) -> np.ndarray:
        weights, ratings = _some_values(pairs, weighted, some)
        ratings = ratings if ratings is None or scale is None else ratings.clip(*scale)
        return damping.strengths(some.stop - some.start, weights, ratings)

    return pairs.matrix(fill_blocks(np.empty(len(pairs.item), np.float32), work))


def _all_one(strengths: csr_array) -> csr_array:
    ones = np.broadcast_to(np.float32(1), strengths.nnz)
    return csr_array((ones, strengths.indices, strengths.indptr), shape=strengths.shape)


def _summary(strengths: csr_array) -> tuple[np.ndarray, int]:
    return popularity(strengths), int(np.count_nonzero(strengths.data != 1))


def _times(pairs: Pairs) -> np.ndarray | None:
    return pairs.time


def _entries(strengths: csr_array, with_strengths: bool) -> tuple[np.ndarray, np.ndarray | None]:
    return strengths.indices.astype(np.int32, copy=False), strengths.data if with_strengths else None
