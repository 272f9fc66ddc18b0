"""The rules of one request: which items it allows, and how it boosts them."""

import math

import numpy as np

from recserve.recommender.rules.filters import passing
from recserve.recommender.state.catalogue import Catalogue, Status
from recserve.recommender.state.events import Events
from recserve.schemas.recommender import RecommenderRules


class Rules:
    """The rules that hold for every user of a request. The constructor refuses invalid filters. Read-only after it."""

    def __init__(self, catalogue: Catalogue, request: RecommenderRules) -> None:
        self._catalogue, self.groups = catalogue, catalogue.groups
        self._masks: dict[str, np.ndarray] = {}
        if request.exclude:
            self._masks["exclude"] = ~self._mask(catalogue.known(request.exclude))
        if request.only is not None:
            self._masks["only"] = self._mask(catalogue.known(request.only))
        if request.filter:
            self._masks["filter"] = passing(catalogue, request.filter, "filter")
        self._allowed = catalogue.available
        for mask in self._masks.values():
            self._allowed = self._allowed & mask
        # Scores are on a log scale and of any sign, so a factor is added as its logarithm.
        self.boosts: np.ndarray | None = None
        for at, boost in enumerate(request.boost or ()):
            lift = passing(catalogue, boost.filter, f"boost[{at}].filter") * np.float32(math.log(boost.factor))
            self.boosts = lift if self.boosts is None else self.boosts + lift

    def allowed(self, history: Events, seen: str, disliked: np.ndarray, *banned: np.ndarray) -> np.ndarray:
        """bool[items]: what one user may be shown. `disliked` is from `with_disliked_variants`.

        The variants of an item that is seen or `banned` may not be shown either.
        """
        allowed = self._allowed & self._mask(_seen(history)) if seen == "only" else self._allowed.copy()
        allowed.put(disliked, False)
        for items in (*banned, _seen(history)) if seen == "exclude" else banned:
            if len(items):
                allowed.put(self.variants(items), False)
        return allowed

    def variants(self, items: np.ndarray) -> np.ndarray:
        """These items and their variants."""
        return self.groups.with_variants(items) if self.groups else items

    def with_disliked_variants(self, disliked: np.ndarray, history: Events) -> np.ndarray:
        """A user's disliked items and their variants, except variants that the user has kept, as after an exchange."""
        if not len(disliked) or not self.groups:
            return disliked
        kept = history.item[history.seen & (history.strength > 0)]
        return np.append(disliked, np.setdiff1d(self.variants(disliked), kept))

    def exclusion(self, item: int, history: Events, seen: str, disliked: np.ndarray) -> str | None:
        """The first rule by which `allowed` leaves an item out, if it does."""
        was_seen = item in (_seen(history) if seen == "only" else self.variants(_seen(history)))
        reasons = {
            "hidden": self._catalogue.status[item] == Status.HIDDEN,
            "deleted": self._catalogue.status[item] >= Status.DELETED,
            "catalogue_only": not self._catalogue.available[item],
            "disliked": item in disliked,
            "seen": seen == "exclude" and was_seen,
            "unseen": seen == "only" and not was_seen,
        } | {name: not mask[item] for name, mask in self._masks.items()}
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _mask(self, items: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self._catalogue), bool)
        mask[items] = True
        return mask


def _seen(history: Events) -> np.ndarray:
    return history.item.compress(history.seen)
