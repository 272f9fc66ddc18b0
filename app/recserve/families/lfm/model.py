"""A fitted latent-factor model: ranking factors, a rating model, or both."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recserve.data.vocabulary import Vocabulary
from recserve.families.lfm import plots
from recserve.families.lfm.index import ItemIndex, ItemLists
from recserve.families.lfm.inputs.damping import Damping
from recserve.families.lfm.ranking.als import Factors
from recserve.families.lfm.rating import RatingModel
from recserve.families.panels import Panel

# In `similar`, an item with this many users has its cosine halved.
_SIMILARITY_SHRINKAGE = 2


@dataclass(frozen=True, eq=False)
class Histories:
    """User u was fitted on `items[offsets[u]:offsets[u + 1]]`, which ascend."""

    offsets: np.ndarray
    items: np.ndarray
    strengths: np.ndarray | None
    """None if all are 1, or the model does not rank."""

    @classmethod
    def of(cls, matrix: csr_array, with_strengths: bool) -> "Histories":
        offsets, items = (array.astype(np.int32, copy=False) for array in (matrix.indptr, matrix.indices))
        return cls(offsets, items, matrix.data if with_strengths and (matrix.data != 1).any() else None)

    def of_user(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        own = slice(self.offsets[user], self.offsets[user + 1]) if user >= 0 else slice(0)
        items = self.items[own]
        return items, np.ones(len(items), np.float32) if self.strengths is None else self.strengths[own]

    def of_users(self, users: np.ndarray) -> ItemLists:
        """The user -1 gets an empty list: it starts at the last offset and stops at the first."""
        return ItemLists(self.offsets[users], self.offsets[users + 1], self.items)


@dataclass(frozen=True, eq=False)
class LfmModel:
    """Users and items are numbered by their place in `users` and `items`. An unknown one is -1."""

    users: Vocabulary
    items: Vocabulary
    columns: dict[str, str]
    """The fitted table's column for each role."""
    histories: Histories
    popularity: np.ndarray
    """float32[items]: the share of users who have each item, without those who disliked it."""
    damping: Damping
    default_weight: float | None
    """What an entry of a history weighs if it does not say. None if repeats did not add up in the fit either."""
    ranking: Factors | None
    rating: RatingModel | None

    @cached_property
    def index(self) -> ItemIndex:
        """Orders items for a user: by the ranking factors, or else by predicted rating."""
        if self.ranking:
            return ItemIndex(self.ranking.items.vectors)
        assert self.rating
        return ItemIndex(self.rating.items.vectors[:-1])

    @cached_property
    def popular_index(self) -> ItemIndex:
        return ItemIndex(self.popularity.reshape(-1, 1))

    @cached_property
    def similar_index(self) -> ItemIndex:
        """Shortens the items that few users have, whose directions are mostly chance."""
        users = self.popularity[:, None] * np.float32(len(self.users))
        return ItemIndex(self.directions(slice(None)) * (users / (users + _SIMILARITY_SHRINKAGE)))

    @cached_property
    def is_known_user(self) -> np.ndarray:
        """bool[users + 1]: whether anything was learned of each user. The last is for the unknown user."""
        if self.ranking:
            return np.append(self.ranking.users.any(axis=1), False)
        assert self.rating
        return np.append(self.rating.evidence[:-1] > 0, False)

    def plot(self) -> list[Panel]:
        curves: list[Panel] = [plots.learning_curve(self.ranking.losses)] if self.ranking else []
        curves += [self.rating.curve] if self.rating else []
        shown = plots.most_popular(self.popularity)
        return [*curves, plots.item_map(self.directions(shown), self.items.take(shown))]

    def directions(self, items: slice | np.ndarray) -> np.ndarray:
        """The items' factors at length 1, or 0 if they have none."""
        if self.ranking:
            vectors = self.ranking.items.vectors[items].astype(np.float64)
        else:
            assert self.rating
            vectors = self.rating.items.vectors[:-1, 1:][items].astype(np.float64)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)
