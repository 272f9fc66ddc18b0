"""The engine joins a model with the live items and events, and gives the scorer behind every list."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import TypedDict, cast, get_args

import numpy as np

from recserve.families.kmeans.solver.points import Centroids
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import ABSENCE_LEVELS, Blend, BlendName, absence_level, signal_name
from recserve.recommender.ranking.features import Feature, LazyFeature
from recserve.recommender.ranking.kernels import values_at
from recserve.recommender.ranking.scorer import BlendScorer, RepeatScorer, Scorer, Term
from recserve.recommender.ratings import predict_ratings
from recserve.recommender.signals import SIGNALS, priors
from recserve.recommender.signals.base import Curves, Query
from recserve.recommender.signals.factors import Factors
from recserve.recommender.signals.popularity import Popularity
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.counts.recent_cooccurrence import RecentCooccurrence
from recserve.recommender.state.counts.timeline import Timeline, voters
from recserve.recommender.state.counts.vote_window import VoteWindow, window_lag
from recserve.recommender.state.dislikes import disliked
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.state.history import NO_HISTORY, History
from recserve.recommender.state.kernels.event_scale import any_negative
from recserve.recommender.state.kernels.history import any_known
from recserve.recommender.state.scoring_state import ScoringState

_NO_ITEMS = np.empty(0, np.int32)


class Segment(TypedDict):
    id: int
    size: int
    keywords: list[str]
    items: list[int]


class Engine:
    """Owns a `ScoringState` and one instance of each signal, and never changes.

    Any thread may query it, with no lock. The `with_` methods are for one writer at a time. Each returns a new engine
    that answers like one built afresh, and leaves the answers of this one as they were.
    """

    def __init__(
        self, model: RecommenderModel | None, events: Events, catalogue: Catalogue, content: Content | None = None
    ) -> None:
        """`content` spares reading the catalogue's attributes again."""
        model, content, size = model or RecommenderModel(), content or Content.of(catalogue), len(catalogue)
        recent = None if model.has_links else RecentCooccurrence(Events.of())
        empty = ScoringState(model, size, Timeline(size), content, content.in_terms(model.terms), recent)
        self.state = _with_events(empty, events)
        self._signals = {kind: kind(model.signals.get(kind.name, {}), self.state) for kind in SIGNALS}
        self._curves, self._minor = _weights(model)

    @property
    def content(self) -> Content:
        return self.state.content

    def with_events(self, events: Events) -> "Engine":
        """The engine must already know their items."""
        return self._after_events(_with_events(self.state, events), events)

    def with_log(self, timeline: Timeline, events: int, latest: Callable[[], Events]) -> "Engine":
        """For another log, with so many `events`. `latest` gives the last of them, if they are needed."""
        recent = self.state.recent and RecentCooccurrence(Events.of()).with_events(latest())
        state = replace(self.state, timeline=timeline, recent=recent, window=VoteWindow(timeline), events=events)
        return self._after_events(state, Events.of())

    def with_items(self, catalogue: Catalogue, changed: np.ndarray) -> "Engine":
        """`changed` has the numbers of the items that are new or different. The attributes' roles may differ too."""
        return self._with_content(self.content.updated(catalogue, changed), len(catalogue), changed)

    def settled(self, catalogue: Catalogue) -> "Engine":
        """With `Content.settled`. That is slow in a large catalogue, so it may run beside the writer."""
        return self._with_content(self.content.settled(catalogue), len(catalogue), _NO_ITEMS)

    def with_settled(self, earlier: "Engine", settled: "Engine", catalogue: Catalogue) -> "Engine":
        """Take over the work that made an `earlier` engine `settled`, unless it no longer applies."""
        written = self.content.written_since(earlier.content)
        if written is None or self.state.model is not earlier.state.model:
            return self
        engine = copy(self)
        engine.state = replace(self.state, content=settled.content, model_terms=settled.state.model_terms)
        engine._signals = self._signals | {Factors: settled._signals[Factors]}
        return engine.with_items(catalogue, written)

    def with_items_of(self, later: "Engine") -> "Engine | None":
        """With the items of an engine whose content goes on from this one's. None if it does not."""
        written = later.content.written_since(self.content)
        return None if written is None else self._with_content(later.content, later.state.size, written)

    def with_blends(self, model: RecommenderModel) -> "Engine":
        """For a model that differs from this engine's only in its blends."""
        engine = copy(self)
        engine.state = replace(self.state, model=model)
        engine._curves, engine._minor = _weights(model)
        return engine

    def query(self, history: Events | None = None, items: np.ndarray = _NO_ITEMS, now: float | None = None) -> Query:
        """What the signals are asked. `now` is by default the time of the newest event."""
        own = self.history(history) if history else NO_HISTORY
        newest = self.state.timeline.newest
        absence = absence_level(newest - own.time.item(-1)) if len(own.time) else 0
        curves = self._curves[absence]
        return Query(self.state, self._signals, curves, own, items, newest if now is None else now, absence)

    def history(self, events: Events) -> History:
        return History.of(events, self._scale(), self.state.timeline.horizon)

    def disliked(self, history: Events) -> np.ndarray:
        """The items that this user must not be shown."""
        if not any_negative(history.strength, history.weight, history.rating):
            return _NO_ITEMS
        return disliked(history, self._scale(), self.state.timeline.horizon)

    def recommend(self, history: Events, seen: str = "exclude") -> Scorer:
        """Items of the history are scored as repeats. The scores of items that `seen` rules out mean nothing."""
        query, state = self.query(history), self.state
        own = query.history
        if not len(own.place):
            return self._for_newcomer(query)
        terms, length = [] if seen == "only" else query.terms("recommend"), own.length
        if any_known(own.items, state.model.user_counts):
            minor = self._minor[query.absence]
            for feature, _ in terms:
                # Those that are the same for everyone still propose, since they fill a list that the others do not.
                if feature.key in minor and feature.attribution:
                    feature.scoring_only()
        else:
            # The fitted signals know none of these items. Negative weights only offset those signals, so they go too.
            terms, length = [(feature, np.maximum(curve, 0)) for feature, curve in terms], 0.0
        new = BlendScorer(terms, length, state.size, True)
        if seen == "exclude" and np.count_nonzero(history.seen) == len(history.seen):
            return new
        short, long = state.model.repeat_odds.tolist()
        return RepeatScorer(new, query.scorer("repeats"), own.items, (1 - own.length) * short + own.length * long)

    def similar(self, item: int) -> Scorer:
        query = self.query(items=np.array([item], np.int32))
        features = query.features("similar")
        return BlendScorer(query.terms("similar", features), 0.0, self.state.size, _is_personal(features))

    def together(self, items: np.ndarray, history: Events | None = None) -> Scorer:
        query = self.query(history, np.unique(items).astype(np.int32))
        features = query.features("together")
        terms = query.terms("together", features)
        is_linked = self.state.recent is None
        if is_linked and any(signal_name(each.key) == "together" and each.values.any() for each in features):
            # The likeliest companion of a small cart is a staple, or another flavour of what it holds. People want
            # what is particular to it instead. No held-out basket can teach that, so these terms have fixed weights.
            features += query.features("small_cart")
            share = np.array([[1], [1 / len(query.items)], [1 / len(query.items)]], np.float32)
            terms += [(feature, curve * share) for feature, curve in query.terms("small_cart", features)]
        return BlendScorer(terms, query.history.length, self.state.size, _is_personal(features))

    def popular(self, days: float | None = None) -> Scorer:
        """An item scores log(1 + its votes), of all time or within `days` of the newest event."""
        return BlendScorer([self._popularity(days)], 0.0, self.state.size, False)

    def evidence(self, items: np.ndarray) -> np.ndarray:
        """float32: the votes of all time for these int32 items. A user counts once for an item."""
        return self.state.timeline.votes.at(items)

    def ratings(self, history: Events, items: np.ndarray) -> np.ndarray | None:
        """Predicted ratings, if the fit saw any. Item -1 is an unknown one."""
        side = self.state.model.ratings
        return None if side is None else predict_ratings(side, history, items)

    def segment(self, history: Events) -> int | None:
        segments, query = self.state.model.segments, self.query(history)
        if segments is None or (user := query.signal(Factors).fold_in(query)) is None:
            return None
        return int(Centroids(segments.centroids).nearest(user.vector[None] * user.inverse_length)[0][0])

    def segments(self) -> list[Segment]:
        if (segments := self.state.model.segments) is None:
            return []
        rows = enumerate(zip(segments.sizes, segments.keywords, segments.items, strict=True))
        return [Segment(id=at, size=size, keywords=keywords, items=items) for at, (size, keywords, items) in rows]

    def likeness(self, items: np.ndarray) -> np.ndarray:
        """float32[n, n] from 0 to 1: the greater of the cosines of two items' factors and of their attributes."""
        alike = np.maximum(np.eye(len(items), dtype=np.float32), self.query().signal(Factors).likeness(items))
        if self.content.describes:
            alike = np.maximum(alike, self.content.likeness(items))
        return np.minimum(alike, 1)

    def _with_content(self, content: Content, size: int, changed: np.ndarray) -> "Engine":
        engine, old, terms = copy(self), self.state, self.state.model_terms
        if content.terms is not old.content.terms:
            is_alike = content.terms.postings is old.content.terms.postings
            terms = content.in_terms(old.model.terms, terms.settled if is_alike else None)
        timeline = old.timeline.with_items(size)
        engine.state = replace(old, size=size, timeline=timeline, content=content, model_terms=terms)
        engine._signals = {kind: signal.with_items(engine.state, changed) for kind, signal in self._signals.items()}
        return engine

    def _after_events(self, state: ScoringState, events: Events) -> "Engine":
        engine = copy(self)
        engine.state = state
        engine._signals = {kind: signal.with_events(state, events) for kind, signal in self._signals.items()}
        return engine

    def _scale(self) -> EventScale:
        scale, recent = self.state.model.scale, self.state.recent
        if scale.rating_scale is None and recent is not None:
            # One user's few ratings say little of the scale.
            return replace(scale, rating_scale=recent.scale.rating_scale)
        return scale

    def _popularity(self, days: float | None) -> Term:
        if days is None:
            return cast(Popularity, self._signals[Popularity]).feature(self.state, np.log1p), None
        counts = self.state.timeline.counts_within(days)
        return LazyFeature("popular", lambda items: np.log1p(values_at(counts, items)), counts), None

    def _for_newcomer(self, query: Query) -> Scorer:
        """For a user who likes nothing yet: what new users choose now, less what resembles this one's dislikes."""
        terms: list[Term] = [*query.terms("newcomer")] if self.state.model.ordered else [self._popularity(None)]
        if has_dislikes := bool(query.history.liking.any()):
            terms += [(feature, curve) for feature, curve in query.terms("recommend") if feature.attribution]
        return BlendScorer(terms, 0.0, self.state.size, has_dislikes)


def _with_events(state: ScoringState, events: Events) -> ScoringState:
    columns, count = (events.time, voters(events), events.item, state.model.scale.votes(events)), len(events)
    timeline, window = state.timeline, state.window
    if (earlier := count - window_lag(state.events + count)) > 0:
        timeline = timeline.with_votes(*(column[:earlier] for column in columns))
        window = VoteWindow(timeline)
    if earlier < count:
        timeline = timeline.with_votes(*(columns if earlier <= 0 else (column[earlier:] for column in columns)))
    recent = state.recent and state.recent.with_events(events)
    return replace(state, timeline=timeline, recent=recent, window=window, events=state.events + count)


def _weights(model: RecommenderModel) -> tuple[list[Curves], list[frozenset[str]]]:
    """For each level of absence, the blends' curves, and the minor features of `recommend`."""
    names, levels = get_args(BlendName), range(ABSENCE_LEVELS)
    blends = {name: model.blends.get(name) or Blend.assumed(priors(name, model.ordered)) for name in names}
    curves: list[Curves] = [{name: blend.curves(level) for name, blend in blends.items()} for level in levels]
    return curves, [blends["recommend"].minor(level) for level in levels]


def _is_personal(features: list[Feature]) -> bool:
    return any(feature.attribution is not None and feature.values.any() for feature in features)
