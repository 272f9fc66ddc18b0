"""The rules of one request: which items it allows, and how it boosts them."""

import numpy as np

from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.boosts import Boosts
from recserve.recommender.rules.selections import Selection
from recserve.recommender.state.catalogue import Catalogue, Status
from recserve.recommender.state.events import Events
from recserve.schemas.live.recommender import RecommenderRules


class Rules:
    """The rules that hold for every user of a request. The constructor refuses invalid filters. Read-only after it."""

    def __init__(self, catalogue: Catalogue, request: RecommenderRules) -> None:
        self._catalogue, self.groups = catalogue, catalogue.groups
        available = Selection.available(catalogue)
        self._allowed, self._after = Allowed(available), dict[str, Allowed]()
        if request.exclude:
            self._allowed = self._after["exclude"] = self._allowed.without(catalogue.known(request.exclude))
        if request.only is not None:
            self._allowed = self._after["only"] = self._allowed.among(catalogue.known(request.only))
        if request.filter:
            self._allowed = self._after["filter"] = self._allowed.passing(request.filter, "filter")
        self.boosts = (
            Boosts(available, [(each.filter, each.factor) for each in request.boost]) if request.boost else None
        )

    def allowed(self, history: Events, seen: str, disliked: np.ndarray, *banned: np.ndarray) -> Allowed:
        """What one user may be shown. `disliked` is from `with_disliked_variants`.

        The variants of an item that is seen or `banned` may not be shown either.
        """
        allowed = (self._allowed.among(_seen(history)) if seen == "only" else self._allowed).without(disliked)
        for items in (*banned, _seen(history)) if seen == "exclude" else banned:
            if len(items):
                allowed = allowed.without(self.variants(items))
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
        } | {name: not allowed[item] for name, allowed in self._after.items()}
        return next((reason for reason, holds in reasons.items() if holds), None)


def _seen(history: Events) -> np.ndarray:
    return history.item.compress(history.seen)
