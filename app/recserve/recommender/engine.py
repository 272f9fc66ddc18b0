"""A model joined with the live items and events: the scores behind every list."""

from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from recserve.families.kmeans.solver.points import Centroids
from recserve.families.lfm.index import NO_ITEMS
from recserve.recommender import priors
from recserve.recommender.alternatives import alternative_signals, likeness
from recserve.recommender.complements import complement_signals, correction_signals
from recserve.recommender.discovery import discovery_parts, taste_signals
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import Blend, Explainer, ranked
from recserve.recommender.ranking.features import Signal
from recserve.recommender.ranking.scorer import Reason, Scored
from recserve.recommender.ratings import predict_stars
from recserve.recommender.repeats import repeat_signals
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.dislikes import disliked
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.state.history import History
from recserve.recommender.state.kernels.event_scale import any_negative
from recserve.recommender.state.recent_cooccurrence import RecentCooccurrence
from recserve.recommender.state.scoring_state import Described, Knowledge, Learned
from recserve.recommender.state.timeline import Timeline, voters

_ALTERNATIVES = Blend.assumed(priors.ALTERNATIVES)
_PARTICULAR = Blend.assumed(priors.PARTICULAR)


class Engine:
    """One writer at a time, and many readers. Its answers after any writes are those of an engine built afresh."""

    def __init__(
        self, model: RecommenderModel | None, events: Events, catalogue: Catalogue, content: Content | None = None
    ) -> None:
        """`content` spares reading the catalogue's attributes again."""
        learned = Learned(model or RecommenderModel())
        described = Described(learned, content or Content.of(catalogue))
        has_links = any(links.nnz for links in learned.model.links.values())
        self.known = Knowledge(
            len(catalogue), learned, described, Timeline(), None if has_links else RecentCooccurrence()
        )
        self.known.timeline.grow(len(catalogue))
        self.add_events(events)
        if len(liked := np.flatnonzero(learned.model.fans)):
            # Lookup tables are built on first use, which should not be a request's.
            scored = self.recommend(Events.of(liked[:1]), defer=True)
            if scored.complete:
                # The shortest list and the longest take different ways.
                for count in 1, len(catalogue):
                    scored.complete(scored.scores, count)

    @property
    def keeps_users(self) -> bool:
        """Until a fit has linked some items, it keeps the latest events whole, and must be rebuilt if users merge."""
        return self.known.latest is not None

    def using(self, model: RecommenderModel) -> "Engine":
        """A read-only view with another model of the same `units`."""
        view, learned = copy(self), Learned(model)
        view.known = replace(self.known, learned=learned, described=Described(learned, self.known.content))
        return view

    def add_events(self, events: Events) -> None:
        known = self.known
        known.timeline.add(events.time, voters(events), events.item, known.model.units.votes(events))
        if known.latest is not None:
            self.known = replace(known, latest=known.latest.extended(events))

    def merge_users(self, users: np.ndarray, into: np.ndarray) -> None:
        """Give the events of each of `users` to the user beside them. An engine that `keeps_users` must be rebuilt."""
        users, first = np.unique(users, return_index=True)
        self.known.timeline.merge_users(users, into[first])

    def update_items(self, catalogue: Catalogue, changed: np.ndarray) -> None:
        known = self.known
        content = known.content.updated(catalogue, changed)
        described = known.described if content is known.content else Described(known.learned, content)
        known.timeline.grow(len(catalogue))
        self.known = replace(known, size=len(catalogue), described=described)

    def history(self, events: Events) -> History:
        return History.of(events, self._units(), self.known.timeline.horizon)

    def disliked(self, history: Events) -> np.ndarray:
        """The items that this user must not be shown."""
        if not any_negative(history.strength, history.weight, history.rating):
            return NO_ITEMS
        return disliked(history, self._units(), self.known.timeline.horizon)

    def recommend(self, history: Events, seen: str = "exclude", *, defer: bool = False) -> Scored:
        """Items of the history are scored as repeats. The scores of items that `seen` rules out mean nothing.

        A caller that needs only the best few may `defer` the factors' terms to `Scored.complete`.
        """
        known, own = self.known, self.history(history)
        if not len(own.place):
            return self._popular_but(known, own)
        model, length = known.model, own.length
        fresh, affinity = ([], None) if seen == "only" else discovery_parts(known, own)
        if affinity and not defer:
            fresh, affinity = [*fresh, *affinity.signals()], None
        # Items that the fit never saw give the signals of a long history nothing to go on.
        fresh_length = length if known.learned.knows_any(own.items) else 0.0
        scores = model.discovery.score(fresh, fresh_length, known.size)
        explain_fresh = Explainer(model.discovery, chain(fresh, affinity.signals() if affinity else ()), fresh_length)
        no_repeats = seen == "exclude" and np.count_nonzero(history.seen) == len(history)
        complete = partial(affinity.complete, fresh_length, NO_ITEMS if no_repeats else own.items) if affinity else None
        if no_repeats:
            return Scored(scores, True, explain_fresh, complete)
        again = repeat_signals(known, own, known.timeline.newest)
        odds = (1 - length) * model.repeat_odds[0] + length * model.repeat_odds[1]
        scores[own.items] = model.repeats.score(again, length, len(own.items)) + odds
        explain_again = Explainer(model.repeats, again, length)

        def because(item: int) -> list[Reason]:
            place = int(own.items.searchsorted(item))
            if place == len(own.items) or own.items[place] != item:
                return explain_fresh(item)
            terms = {name: value for name, _, value in explain_again(place)}
            habit = terms.pop("repeat", 0.0) + odds
            return ranked([("repeat", item, habit), *((name, None, value) for name, value in terms.items())])

        return Scored(scores, True, because, complete)

    def similar(self, item: int) -> Scored:
        known = self.known
        signals = alternative_signals(known, item)
        return _blended(known, _ALTERNATIVES, signals, 0.0)

    def together(self, items: np.ndarray, history: Events | None = None) -> Scored:
        known, own = self.known, self.history(history) if history else None
        cart, blend = np.unique(items).astype(np.int32), known.model.together
        signals = complement_signals(known, cart, own, known.timeline.newest)
        if known.latest is None and any(
            signal.key.startswith("together") and signal.values.any() for signal in signals
        ):
            signals += correction_signals(known, cart, signals)
            blend = blend.plus(_PARTICULAR, 1 / len(cart))
        return _blended(known, blend, signals, own.length if own else 0.0)

    def popular(self, days: float | None = None) -> Scored:
        known = self.known
        scores = known.timeline.popular(days)[: known.size]
        return Scored(scores.copy(), False, lambda item: [("popular", None, float(scores[item]))])

    def ratings(self, history: Events, items: np.ndarray) -> np.ndarray | None:
        """Predicted ratings, if the fit saw any. Item -1 is an unknown one."""
        side = self.known.model.ratings
        return None if side is None else predict_stars(side, history, items)

    def segment(self, history: Events) -> int | None:
        segments = self.known.model.segments
        if segments is None or (folded := self.known.learned.fold_in(self.history(history))) is None:
            return None
        direction = folded[0] / (np.linalg.norm(folded[0]) or 1)
        return int(Centroids(segments.centroids).nearest(direction[None])[0][0])

    def segments(self) -> list[dict[str, Any]]:
        if (segments := self.known.model.segments) is None:
            return []
        rows = zip(segments.sizes, segments.keywords, segments.items, strict=True)
        return [dict(zip(("id", "size", "keywords", "items"), (at, *row), strict=True)) for at, row in enumerate(rows)]

    def likeness(self, items: np.ndarray) -> np.ndarray:
        return likeness(self.known, items)

    def _units(self) -> EventScale:
        known, units = self.known, self.known.model.units
        if units.rating_scale is None and known.latest is not None:
            # One user's few ratings say little of the scale.
            return replace(units, rating_scale=known.latest.units.rating_scale)
        return units

    def _popular_but(self, known: Knowledge, history: History) -> Scored:
        """For a user who likes nothing yet: popular items, less those like what they dislike."""
        popular = self.popular()
        if not history.liking.any():
            return popular
        against = _blended(known, known.model.discovery, list(taste_signals(known, history)), 0.0)
        scores = against.scores + popular.scores[: known.size]
        return Scored(scores, True, lambda item: ranked(popular.because(item) + against.because(item)))


def _blended(known: Knowledge, blend: Blend, signals: list[Signal], length: float) -> Scored:
    personal = any(signal.shares is not None and signal.values.any() for signal in signals)
    return Scored(blend.score(signals, length, known.size), personal, Explainer(blend, signals, length))
