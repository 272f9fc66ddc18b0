"""Lists of items for users. One user's list and everyone's take the same path, so they agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from recserve.errors import Invalid
from recserve.families.lfm.history import read_history, with_fitted
from recserve.families.lfm.index import NO_ITEMS, ItemIndex, ItemLists
from recserve.families.lfm.model import LfmModel
from recserve.schemas.lfm import LfmListOptions, LfmRecommend, LfmRecommendBatch

_ENTRIES_PER_BATCH = 40_000


class Entry(TypedDict):
    """An item in a list."""

    item: str
    score: float
    rating: NotRequired[float]


Entries = list[Entry]


class Recommendations(TypedDict):
    """One list, and what it rests on: `user`, `history` or `popular`."""

    items: Entries
    source: str


class UserRecommendations(TypedDict):
    """One list of a batch."""

    user: str
    items: Entries
    source: str


class Batch(TypedDict):
    """The lists of the users who were asked for, or everyone's in chunks, which are streamed."""

    results: list[UserRecommendations] | Iterator[list[UserRecommendations]]


@dataclass(frozen=True)
class _Filters:
    """A request's options, with items as numbers."""

    n: int
    seen: str
    excluded: np.ndarray
    only: np.ndarray | None

    @classmethod
    def of(cls, model: LfmModel, options: LfmListOptions) -> "_Filters":
        def known(ids: list[str]) -> np.ndarray:
            found = model.items.find(ids)
            return np.unique(found[found >= 0])

        excluded = known(options.exclude) if options.exclude else NO_ITEMS
        only = None if options.only is None else np.setdiff1d(known(options.only), excluded, assume_unique=True)
        return cls(options.n, options.seen, excluded, only)

    def search(self, index: ItemIndex, queries: np.ndarray, seen: ItemLists) -> tuple[np.ndarray, np.ndarray]:
        if self.seen == "only":
            allowed = np.full(len(index.vectors), self.only is None)
            allowed[NO_ITEMS if self.only is None else self.only] = True
            allowed[self.excluded] = False
            return index.best_among(queries, self.n, seen.filtered(allowed))
        if self.seen == "include":
            seen = ItemLists.repeated(NO_ITEMS, len(queries))
        if self.only is None:
            return index.best(queries, self.n, seen, self.excluded)
        return index.best_among(queries, self.n, ItemLists.repeated(self.only, len(queries)), seen)


def recommend(model: LfmModel, request: LfmRecommend) -> Recommendations:
    if request.user is None and request.history is None:
        raise Invalid("Send `user`, `history` or both. An empty `history` gets popular items.")
    user, filters = -1 if request.user is None else model.users.get(request.user), _Filters.of(model, request)
    history = read_history(model, request.history) if request.history else None
    if history is None or not len(history.items):
        known = bool(model.is_known_user[user])
        items = _for_users(model, np.array([user]), known, filters)[0]
        return {"items": items, "source": "user" if known else "popular"}

    seen, strengths = with_fitted(model, user, history)
    rating_vectors = model.rating.fold_in(history.items, history.ratings, user)[None] if model.rating else None
    ranking_vectors = model.ranking.items.fold_in(seen, strengths)[None] if model.ranking else None
    known = ranking_vectors is None or bool(ranking_vectors.any())
    items = _lists(model, known, ranking_vectors, rating_vectors, ItemLists.repeated(seen, 1), filters)[0]
    return {"items": items, "source": "history" if known else "popular"}


def recommend_batch(model: LfmModel, request: LfmRecommendBatch) -> Batch:
    filters = _Filters.of(model, request)
    if request.users is not None:
        return {"results": _results(model, request.users, model.users.find(request.users), filters)}
    return {"results": _everyone(model, filters)}


def _everyone(model: LfmModel, filters: _Filters) -> Iterator[list[UserRecommendations]]:
    step = max(1, _ENTRIES_PER_BATCH // min(filters.n, len(model.items)))
    for start in range(0, len(model.users), step):
        users = np.arange(start, min(start + step, len(model.users)))
        yield _results(model, model.users.take(users), users, filters)


def _results(model: LfmModel, ids: list[str], users: np.ndarray, filters: _Filters) -> list[UserRecommendations]:
    known = model.is_known_user[users]
    personal = iter(_for_users(model, users[known], True, filters))
    popular = iter(_for_users(model, users[~known], False, filters))
    return [
        {"user": id, "items": next(personal if is_known else popular), "source": "user" if is_known else "popular"}
        for id, is_known in zip(ids, known.tolist(), strict=True)
    ]


def _for_users(model: LfmModel, users: np.ndarray, known: bool, filters: _Filters) -> list[Entries]:
    if not len(users):
        return []
    ranking_vectors = model.ranking.users.take(users, axis=0) if model.ranking else None
    rating_vectors = model.rating.vectors.take(users, axis=0) if model.rating else None
    return _lists(model, known, ranking_vectors, rating_vectors, model.histories.of_users(users), filters)


def _lists(
    model: LfmModel,
    known: bool,
    ranking_vectors: np.ndarray | None,
    rating_vectors: np.ndarray | None,
    seen: ItemLists,
    filters: _Filters,
) -> list[Entries]:
    """A list for each row of `seen`, from its ranking vector and its rating vector, or else by popularity."""
    if not known:
        items, scores = filters.search(model.popular_index, np.ones((len(seen.starts), 1), np.float32), seen)
    elif ranking_vectors is not None:
        items, scores = filters.search(model.index, ranking_vectors, seen)
    else:
        assert model.rating
        assert rating_vectors is not None
        # The first number of a rating vector is a bias: the item's counts in full, and the user's is added after.
        queries = rating_vectors.copy()
        queries[:, 0] = 1
        items, scores = filters.search(model.index, queries, seen)
        scores = model.rating.items.scale.restore(scores + rating_vectors[:, :1])
    ratings = None
    if model.rating and rating_vectors is not None:
        ratings = model.rating.items.predict_pairs(
            rating_vectors, np.arange(len(items)).repeat(items.shape[1]), items.ravel()
        )
    return entries(model, items, scores, ratings)


def entries(model: LfmModel, items: np.ndarray, scores: np.ndarray, ratings: np.ndarray | None = None) -> list[Entries]:
    """Rows of items, padded with -1, as the lists of an answer."""
    numbers, width = items.ravel().tolist(), items.shape[1]
    padded = -1 in numbers
    ids = model.items.take([max(number, 0) for number in numbers] if padded else numbers)
    flat: Entries
    if ratings is None:
        flat = [{"item": id, "score": score} for id, score in zip(ids, scores.ravel().tolist(), strict=True)]
    else:
        columns = zip(ids, scores.ravel().tolist(), ratings.tolist(), strict=True)
        flat = [{"item": id, "score": score, "rating": rating} for id, score, rating in columns]
    lengths = (items >= 0).sum(axis=1).tolist() if padded else [width] * len(items)
    return [flat[row * width : row * width + length] for row, length in enumerate(lengths)]
