"""Latent factors, by matrix factorization."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import fields, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from recserve.families.lfm.index import Codes, rounded
from recserve.families.lfm.ranking import tuning
from recserve.families.lfm.ranking.als import ItemFactors
from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import SMALL_CATALOGUE, Feature, LazyFeature, RetrievedFeature, due_to
from recserve.recommender.ranking.kernels import quantized_dots, scaled, values_at
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.signals.base import Learned, Priors, Query, Signal
from recserve.recommender.state.content.cold_items import ColdItems
from recserve.recommender.state.history import History
from recserve.recommender.state.kernels.history import known_likes
from recserve.recommender.state.lazy import lazy
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData

_TRUST_IN_A_PREDICTION = 0.4


class UserVector:
    """A history that was folded in, with the items and the likings that it rests on."""

    def __init__(self, factors: ItemFactors, history: History, likes: tuple[np.ndarray, ...]) -> None:
        self.factors, self.history, (self.items, self.likings) = factors, history, likes
        self.vector = factors.fold_in(*likes)
        self.rounded = rounded(self.vector)
        self.inverse_length = 1 / max(math.hypot(*self.vector.tolist()), 1e-12)

    def attribution(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Divide the product with another vector among the history's items (Hu, Koren and Volinsky 2008, section 5)."""
        parts = np.zeros(len(self.history.items))
        parts[self.history.items.searchsorted(self.items)] = target @ self._parts
        return self.history.items, parts

    @lazy
    def _parts(self) -> np.ndarray:
        """(factors, items): what each item adds to the vector, found as its share in the score of each unit vector."""
        count, axes = len(self.items), np.eye(len(self.vector), dtype=np.float32)
        own = replace(self.factors, vectors=np.vstack([self.factors.vectors[self.items], axes]))
        return own.shares(np.arange(count), self.likings, count + np.arange(len(axes)))


class Factors(Signal):
    """The LFM family's implicit ALS. The user's vector is folded in from the history at each request.

    It learns the fields of `ItemFactors`, and `from_terms`, float32[terms + 1, factors]: a ridge regression, with the
    intercept last, that predicts the factors of a cold item, one without users, from its TF-IDF vector.
    """

    name = "factors"
    label = "fits the taste"
    priors: ClassVar[Priors] = {
        "recommend": {"factors": Prior(0.3, 1), "factors.angle": Prior(0.7, 0.2)},
        "repeats": {"factors.angle": Prior(0.7, 0.1)},
        "similar": {"factors": Prior(1, 4)},
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        if data.lfm_choice is None:
            return {}
        factors = tuning.train(data.log.likings, data.lfm_choice, data.seed, progress).items
        learned = {field.name: getattr(factors, field.name) for field in fields(ItemFactors)}
        if data.terms:
            known = np.flatnonzero(data.user_counts[: data.described_items])
            learned["from_terms"] = data.regress_on_terms(known, factors.vectors[known])
        return learned

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._factors, self._terms = item_factors(learned) if learned else None, state.model_terms
        has_terms = "from_terms" in learned
        self._cold = ColdItems(self._terms, learned["from_terms"], state.model.user_counts) if has_terms else None
        if self._factors is None:
            return
        vectors, users = self._factors.vectors, state.model.user_counts
        lengths = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
        # This scales an item's vector to length 1, or to less if it has few users.
        self._scales = users / (users + 5) / lengths
        self._codes = Codes(vectors)
        self._rows = self._codes.rows()
        # Only the most used items are scanned for similar ones. The vectors of the others say little.
        self._scanned = np.sort(np.argsort(-users, kind="stable")[:SMALL_CATALOGUE]).astype(np.int32)
        self._scanned_codes = Codes(vectors[self._scanned] * self._scales[self._scanned, None])
        # The first fold-in pads the vectors, which a query should not wait for.
        self._factors.fold_in(np.zeros(1, np.int32))

    def with_items(self, state: ScoringState, changed: np.ndarray) -> Self:
        if self._cold is None or state.model_terms is self._terms:
            return self
        signal = copy(self)
        signal._terms, signal._cold = state.model_terms, self._cold.updated(state.model_terms)
        return signal

    def recommend(self, query: Query) -> Iterator[Feature]:
        """These propose nothing. That would take a scan of every vector, and other signals find nearly all the same."""
        if query.recommends_by("factors") or query.recommends_by("factors.angle"):
            yield from self._products(query)

    def repeats(self, query: Query) -> Iterator[Feature]:
        """A repeat is explained by itself, so this names no other item."""
        if "factors.angle" in query.curves["repeats"]:
            yield from (LazyFeature(feature.key, feature.at) for feature in self._products(query))

    def _products(self, query: Query) -> Iterator[Feature]:
        """The product of the user's vector with each item's, and their cosine."""
        if (user := self.fold_in(query)) is None:
            return
        codes, scales, unit = self._codes, self._scales, user.inverse_length

        scored = products_of_scored = np.empty(0)

        def products(items: np.ndarray) -> np.ndarray:
            """Both features are asked about the same array of candidates, and share one pass over their vectors."""
            nonlocal scored, products_of_scored
            if items is not scored:
                scored, products_of_scored = items, quantized_dots(self._rows, codes.steps, *user.rounded, items)
            return products_of_scored

        def cosines(items: np.ndarray) -> np.ndarray:
            return scaled(products(items), unit, scales, items)

        yield LazyFeature("factors", products, attribution=lambda item: user.attribution(codes[item]))
        yield LazyFeature(
            "factors.angle", cosines, attribution=lambda item: user.attribution(codes[item] * scales[item] * unit)
        )

    def similar(self, query: Query) -> Iterator[Feature]:
        if (cosines := self.cosines(query)) is not None:
            yield due_to(query.items, cosines)

    def for_cold_items(self, key: str, query: Query) -> Iterator[Feature]:
        """The product of the user's vector with the factors that terms predict."""
        if (cold := self._cold) and (user := self.fold_in(query)):
            yield RetrievedFeature(
                key,
                partial(cold.dots, user.rounded),
                lambda retrieval: cold.propose(retrieval, user.vector, user.rounded),
                user.vector,
                lambda item: user.attribution(cold.vector(item)),
            )

    def fold_in(self, query: Query) -> UserVector | None:
        """None if the history likes no item that has factors."""
        if "user_vector" not in query.cache and self._factors is not None:
            history = query.history
            likes = known_likes(history.items, history.weights, query.state.model.user_counts)
            user = UserVector(self._factors, history, likes) if len(likes[0]) else None
            query.cache["user_vector"] = user
        return query.cache.get("user_vector")

    def cosines(self, query: Query) -> Feature | None:
        """The cosines with the query's one item, and 0 for negative ones. None if that item has no factors."""
        if self._factors is None or not values_at(query.state.model.user_counts, query.items)[0]:
            return None
        vector, cold = self._factors.vectors[query.items[0]] * self._scales[query.items[0]], self._cold
        coded = rounded(vector)

        def cosines(items: np.ndarray) -> np.ndarray:
            found = quantized_dots(self._rows, self._codes.steps, *coded, items) * values_at(self._scales, items)
            return np.maximum(found + _TRUST_IN_A_PREDICTION * cold.dots(coded, items, True) if cold else found, 0)

        def search(retrieval: Retrieval) -> None:
            retrieval.add_best_of(self._scanned, self._scanned_codes.dots(vector))
            if cold:
                cold.propose(retrieval, vector, coded, True)

        return RetrievedFeature("factors", cosines, search, vector)

    def likeness(self, items: np.ndarray) -> np.ndarray:
        """float32[n, n]: the cosines among these items, and 0 for one without factors."""
        if self._factors is None:
            return np.zeros((len(items), len(items)), np.float32)
        vectors = self._factors.vectors.take(items, 0, mode="clip") * values_at(self._scales, items)[:, None]
        return vectors @ vectors.T


def item_factors(learned: Learned) -> ItemFactors:
    """The ALS model in what `Factors.fit` returned."""
    factors = ItemFactors(*(learned[field.name] for field in fields(ItemFactors)))
    vectors, gram = (np.require(array, np.float32, ["C", "W", "E"]) for array in (factors.vectors, factors.gram))
    return replace(factors, vectors=vectors, gram=gram)
