"""The rules of one request, applied to the scores of the whole catalogue."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recserve.errors import Invalid
from recserve.kernels.topk import top_k
from recserve.recommender.ranking.scorer import Scored
from recserve.recommender.rules import diversity
from recserve.recommender.rules.filters import passing
from recserve.recommender.rules.kernels import bar_seen, restrict
from recserve.recommender.state.catalogue import Catalogue, Status
from recserve.recommender.state.events import Events
from recserve.schemas.recommender import RecommenderRules


class Ranking(NamedTuple):
    items: np.ndarray
    scores: np.ndarray
    losses: np.ndarray | None
    """What diversity took from each score."""
    more: bool
    """Whether other items pass the rules."""


class Rules:
    """What holds for everyone in a request. Making it checks the request."""

    def __init__(self, catalogue: Catalogue, request: RecommenderRules) -> None:
        self._catalogue = catalogue
        self._gates: dict[str, np.ndarray] = {}
        if request.exclude:
            self._gates["exclude"] = ~self._mask(catalogue.known(request.exclude))
        if request.only is not None:
            self._gates["only"] = self._mask(catalogue.known(request.only))
        if request.filter:
            self._gates["filter"] = passing(catalogue, request.filter, "filter")
        self._allowed = list(self._gates.values())
        if not catalogue.all_available:
            self._allowed.append(catalogue.available)
        # Scores are on a log scale and of any sign, so a factor is added as its logarithm.
        self.boosts: np.ndarray | None = None
        for at, boost in enumerate(request.boost or ()):
            lift = passing(catalogue, boost.filter, f"boost[{at}].filter") * np.float32(math.log(boost.factor))
            self.boosts = lift if self.boosts is None else self.boosts + lift

    def apply(
        self, scores: np.ndarray, history: Events | None, seen: str, disliked: np.ndarray, *banned: np.ndarray
    ) -> np.ndarray:
        """The boosted scores, -inf for each item that may not be shown. `scores` is overwritten.

        The variants of an item that is seen or `banned` may not be shown either. `disliked` is from `unwanted`.
        """
        # The engine may already know of items that came after this snapshot.
        scores = scores[: len(self._catalogue)]
        groups = self._catalogue.groups
        if self.boosts is not None:
            scores += self.boosts
        for allowed in self._allowed:
            restrict(scores, allowed)
        if history is not None:
            if seen == "only":
                restrict(scores, self._mask(_seen(history)))
            elif seen == "exclude" and groups:
                banned += (_seen(history),)
            elif seen == "exclude":
                bar_seen(scores, history.item, history.seen)
        if len(disliked):
            scores.put(disliked, -np.inf)
        for items in banned:
            if len(items):
                scores.put(groups.with_variants(items[items < len(scores)]) if groups else items, -np.inf)
        return scores

    def select(self, scored: Scored, scores: np.ndarray, count: int) -> None:
        """Make the `count` highest of the scores from `apply` final, with one variant of each group among them."""
        groups = self._catalogue.groups
        if scored.complete:
            scored.complete(scores, min(count * groups.largest, len(scores)) if groups else count)
        if groups:
            groups.keep_best(scores)

    def variants(self, items: np.ndarray) -> np.ndarray:
        """These items and their variants."""
        groups = self._catalogue.groups
        return groups.with_variants(items) if groups else items

    def unwanted(self, disliked: np.ndarray, history: Events) -> np.ndarray:
        """A user's disliked items with their variants, but for those that the user has kept, as after an exchange."""
        if not len(disliked) or not self._catalogue.groups:
            return disliked
        kept = history.item[history.seen & (history.strength > 0)]
        return np.append(disliked, np.setdiff1d(self.variants(disliked), kept))

    def objection(self, item: int, history: Events, seen: str, disliked: np.ndarray) -> str | None:
        """Why `apply` rules an item out, if it does."""
        was_seen = item in (_seen(history) if seen == "only" else self.variants(_seen(history)))
        reasons = {
            "hidden": self._catalogue.status[item] == Status.HIDDEN,
            "deleted": self._catalogue.status[item] >= Status.DELETED,
            "catalogue_only": not self._catalogue.available[item],
            "disliked": item in disliked,
            "seen": seen == "exclude" and was_seen,
            "unseen": seen == "only" and not was_seen,
        } | {name: not gate[item] for name, gate in self._gates.items()}
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _mask(self, items: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self._catalogue), bool)
        mask[items] = True
        return mask


def _seen(history: Events) -> np.ndarray:
    return history.item.compress(history.seen)


def check_diversity(n: int, amount: float) -> None:
    if amount and n > diversity.MOST_RESULTS:
        raise Invalid(f"With `diversity`, `n` is at most {diversity.MOST_RESULTS}. Page with `cursor`.", "too_large")


def considered(n: int, amount: float) -> int:
    """How many of the highest scores `best` reads."""
    return diversity.pool_size(n) if amount else n + 1


def best(scores: np.ndarray, n: int, amount: float, likeness: Callable[[np.ndarray], np.ndarray]) -> Ranking:
    """The first `n`, with this amount of diversity."""
    items, values = top_k(scores, considered(n, amount))
    if not amount or not len(items):
        return Ranking(items[:n], values[:n], None, len(items) > n)
    picks, losses = diversity.diversify(values, likeness(items), n, amount)
    return Ranking(items[picks], values[picks] - losses, losses, len(items) > n)


def rank_of(scores: np.ndarray, item: int) -> int:
    """From 1. Ties go to the lower number, as in `best`."""
    return 1 + int(np.count_nonzero(scores[:item] >= scores[item]) + np.count_nonzero(scores[item:] > scores[item]))


def warm() -> None:
    rules, history = Rules(Catalogue.of(["a"]), RecommenderRules()), Events.of()
    for seen in "only", "exclude":
        top_k(rules.apply(np.zeros(1, np.float32), history, seen, history.item), 1)
