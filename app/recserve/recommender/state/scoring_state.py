"""A model and the live state, in the forms that queries read. A query takes one snapshot and keeps to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.index import Codes
from recserve.families.lfm.ranking.als import ItemFactors
from recserve.recommender.affinity_kernels import CODED_GROWTH
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.kernels import Sparse
from recserve.recommender.state.content import Content
from recserve.recommender.state.history import History
from recserve.recommender.state.kernels.history import known_likes
from recserve.recommender.state.recent_cooccurrence import RecentCooccurrence
from recserve.recommender.state.timeline import Timeline
from recserve.recommender.training.links import parts

FACTOR_KEYS = ("factors", "factors.angle")


class Learned:
    """A model's arrays in memory, as the kernels take them."""

    def __init__(self, model: RecommenderModel) -> None:
        self.model = model
        self.links = {kind: parts(matrix) for kind, matrix in model.links.items()}
        self.complements = None if model.terms is None else parts(model.terms.complements)
        self.factors: ItemFactors | None = model.factors
        if self.factors is not None:
            vectors, gram = (
                np.require(array, np.float32, ["C", "W", "E"]) for array in (self.factors.vectors, self.factors.gram)
            )
            self.factors = replace(self.factors, vectors=vectors, gram=gram)
        self._known = np.append(model.fans > 0, False)

    def knows(self, items: np.ndarray) -> np.ndarray:
        """Whether the fit saw anybody like each item."""
        return self._known.take(items, mode="clip")

    def knows_any(self, items: np.ndarray) -> bool:
        # The first item nearly always settles it.
        return self._known.item(min(items.item(0), len(self._known) - 1)) or bool(self.knows(items).any())

    def fold_in(self, history: History) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The history's vector, and the items and strengths that it rests on; None if there are none."""
        items, strengths = known_likes(history.items, history.taste, self._known)
        if self.factors is None or not len(items):
            return None
        return self.factors.fold_in(items, strengths), items, strengths

    @cached_property
    def codes(self) -> Codes:
        assert self.factors is not None
        return Codes(self.factors.vectors)

    @cached_property
    def coded_rows(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each item's codes; their step beside its `trusted_scale`; and a length that no coded vector exceeds."""
        assert self.factors is not None
        rows = self.codes.rows()
        scales = np.stack([self.codes.steps[: len(rows)], self.trusted_scale], axis=1, dtype=np.float32)
        return rows, scales, CODED_GROWTH * float(np.linalg.norm(self.factors.vectors, axis=1).max(initial=0))

    @cached_property
    def factor_curves(self) -> np.ndarray | None:
        """Those of `FACTOR_KEYS`, if either has a weight."""
        blend = self.model.discovery
        return blend.curves(FACTOR_KEYS) if any(map(blend.uses, FACTOR_KEYS)) else None

    @cached_property
    def trusted_scale(self) -> np.ndarray:
        """Takes each item's factors to length 1, or to less if few users like it."""
        assert self.factors is not None
        fans = self.model.fans
        return fans / (fans + 5) / np.maximum(np.linalg.norm(self.factors.vectors, axis=1), 1e-12)

    @cached_property
    def voters(self) -> np.ndarray:
        """How many users and guests had each item at the fit."""
        fans, guests = self.model.fans, self.model.guests
        return fans + np.pad(guests, (0, len(fans) - len(guests)))

    @cached_property
    def company(self) -> tuple[Sparse, Sparse]:
        """What each item shares baskets with, as rows of about length 1, and the transpose."""
        rows, voters = self.model.links["company"], self.voters
        rows = csr_array(rows * (voters / (voters + 10) / np.sqrt(rows.power(2).sum(axis=1) + 1e-20))[:, None])
        return parts(rows), parts(rows.T.tocsr())


@dataclass(frozen=True, eq=False)
class Described:
    """The live catalogue's attributes, joined with what the model knows of their terms."""

    learned: Learned
    content: Content

    @cached_property
    def by_term(self) -> Sparse:
        """(items, the model's terms)."""
        return parts(self._in_terms)

    @cached_property
    def newcomers(self) -> tuple[np.ndarray, Codes, np.ndarray]:
        """The described items that the fit saw no events of, the factors that their terms predict, and the norms."""
        if (terms := self.learned.model.terms) is None:
            return np.empty(0, np.intp), Codes(np.empty((0, 1), np.float32)), np.empty(0)
        described = np.flatnonzero(np.diff(self._in_terms.indptr))
        items = described[~self.learned.knows(described)]
        guessed = self._in_terms[items] @ terms.factors + terms.factors[-1]
        return items, Codes(np.ascontiguousarray(guessed, np.float32)), np.linalg.norm(guessed, axis=1) + 1e-12

    @cached_property
    def _in_terms(self) -> csr_array:
        terms = self.learned.model.terms
        return self.content.in_terms([] if terms is None else terms.terms)


@dataclass(frozen=True, eq=False)
class Knowledge:
    size: int
    """Items in the catalogue."""
    learned: Learned
    described: Described
    timeline: Timeline
    latest: RecentCooccurrence | None

    @property
    def model(self) -> RecommenderModel:
        return self.learned.model

    @property
    def content(self) -> Content:
        return self.described.content
