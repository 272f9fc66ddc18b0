"""The one reason that a shop can print under an item, taken from the terms of its score."""

import re
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np

from recserve.recommender.ranking.scorer import Reason
from recserve.recommender.rules.index import elements
from recserve.recommender.state.lazy import lazy
from recserve.schemas.live.reasons import ReasonKind
from recserve.schemas.live.recommender import RecommenderVisit
from recserve.service.live.lists.subject import Subject
from recserve.service.live.snapshot import Snapshot

_OF_RULES: dict[str, tuple[ReasonKind, str]] = {
    "pin": ("featured", "Featured"),
    "promote": ("featured", "Featured"),
    "explore": ("new", "Something new to try"),
}
_OF_SIGNALS: dict[str, tuple[ReasonKind, str]] = {
    "popular": ("popular", "Popular"),
    "trend": ("trending", "Popular right now"),
    "new": ("new", "Something new to try"),
}
# In the order in which they speak for an item, by what the name of its event contains.
_VERBS = {
    "bought": re.compile("buy|bought|purchas|order|checkout|transaction|sale").search,
    "liked": re.compile("like|love|favou?rite|thumb|vote").search,
    "watched": re.compile("watch(?!.?list)").search,
    "listened to": re.compile("listen").search,
    "played": re.compile("(?<!dis)play(?!.?list)").search,
    "read": re.compile("(?<![a-z])read").search,
    "saved": re.compile("save|wish|bookmark|list$").search,
    "viewed": re.compile("(?<!re)view|click|visit|open").search,
}
_NAMES_A_MAKER = re.compile(r"(?i)brand|manufacturer|vendor|maker|author|artist|director|designer|publisher").search
# An item of the history is named if its signal gave at least this share of what popularity gave.
_LEAST_PERSONAL_SHARE = 0.2
_LONGEST_NAME = 80


class PrintedReason(TypedDict):
    kind: ReasonKind
    text: str
    item: NotRequired[str]
    attribute: NotRequired[str]


class ReasonWriter:
    """Words the reasons of one list. It prints only titles and content attributes, and names no hidden item."""

    def __init__(self, snapshot: Snapshot, subject: Subject, visit: Sequence[str | RecommenderVisit]) -> None:
        self._snapshot, self._catalogue, self._subject, self._visit = snapshot, snapshot.catalogue, subject, visit

    def reason(self, item: int, terms: list[Reason], placed_by: str | None) -> PrintedReason:
        """`terms` come largest first."""
        if placed_by:
            kind, text = _OF_RULES[placed_by]
            return {"kind": kind, "text": text}
        if self._subject.source == "search":
            return {"kind": "match", "text": "Matches your search"}
        terms = [term for term in terms if term.contribution > 0]
        general = [term for term in terms if term.source is None and term.signal in _OF_SIGNALS]
        least = _LEAST_PERSONAL_SHARE * sum(term.contribution for term in general)
        # A long history spreads a signal over many items, and its leading item speaks for them all.
        unnamed = {term.signal: term.contribution for term in terms if term.source is None}
        for signal, source, value in terms:
            if source is not None and value + unnamed.get(signal, 0) >= least and self._may_name(source):
                return self._naming(item, source, signal)
        kind, text = _OF_SIGNALS[general[0].signal] if general else ("other", "You might also like")
        return {"kind": kind, "text": text}

    def _may_name(self, source: int) -> bool:
        """A disliked item speaks for what is unlike it, which is no reason to print."""
        return bool(self._catalogue.available[source]) and (source in self._subject.banned or source in self._liked)

    def _naming(self, item: int, source: int, signal: str) -> PrintedReason:
        id, name = self._catalogue.ids[source], self._name(source)
        if source == item:
            return {"kind": "repeat", "text": f"You {self._verb(source)} this before", "item": id}
        if signal == "content" and (shared := self._shared_maker(item, source)):
            attribute, value = shared
            text = f"Also by {value}" if _is_readable(value) else f"From the same maker as {name}"
            return {"kind": "attribute", "text": text, "item": id, "attribute": attribute}
        if source not in self._subject.banned:
            return {"kind": "history", "text": f"Because you {self._verb(source)} {name}", "item": id}
        if self._subject.source == "basket":
            return {"kind": "together", "text": f"Goes with {name}", "item": id}
        return {"kind": "similar", "text": f"Similar to {name}", "item": id}

    def _shared_maker(self, item: int, source: int) -> tuple[str, str] | None:
        own, other = self._catalogue.attributes[item], self._catalogue.attributes[source]
        for name in self._makers:
            theirs = elements(other.get(name))
            if value := next((value for value in elements(own.get(name)) if value in theirs), None):
                return name, _one_line(value)
        return None

    def _name(self, item: int) -> str:
        title = self._catalogue.schema.title
        titles = elements(self._catalogue.attributes[item].get(title)) if title else []
        return _one_line(titles[0] if titles else "") or _one_line(self._catalogue.ids[item])

    def _verb(self, item: int) -> str:
        """What the user did, by the names of their events or else by their fields."""
        history = self._subject.history
        own, names = history.item == item, self._event_names.get(item, ())
        if verb := next((verb for verb, fits in _VERBS.items() if any(map(fits, names))), None):
            return verb
        if not np.isnan(history.rating[own]).all():
            return "liked"
        return (
            "bought" if not names and (history.basket[own] >= 0).any() and (history.weight[own] > 0).any() else "chose"
        )

    @lazy
    def _makers(self) -> list[str]:
        return [name for name in self._catalogue.schema.named("content") if _NAMES_A_MAKER(name)]

    @lazy
    def _liked(self) -> set[int]:
        if not self._subject.history:
            return set()
        history = self._snapshot.engine.history(self._subject.history)
        return set(history.items[history.liking > 0].tolist())

    @lazy
    def _event_names(self) -> dict[int, set[str]]:
        """For each item, the names of the user's events in its favour, in lower case."""
        log, user = self._snapshot.log, self._subject.user
        named = [
            (self._catalogue.get(visit.item), visit.event)
            for visit in self._visit
            if not isinstance(visit, str) and visit.event
        ]
        if user is not None:
            records = log.take(log.rows_of(user))
            records = records[(records["event"] >= 0) & (log.events(records).strength > 0)]
            texts = log.texts["event"]
            named += [(item, texts[event]) for item, event in set(records[["item", "event"]].tolist())]
        names: dict[int, set[str]] = {}
        for item, name in named:
            names.setdefault(item, set()).add(name.lower())
        return names


def _is_readable(value: str) -> bool:
    """A maker may be known only by a number."""
    return any(map(str.isalpha, value))


def _one_line(text: str) -> str:
    line = " ".join(text[: 4 * _LONGEST_NAME].split())
    return line if len(line) <= _LONGEST_NAME else line[:_LONGEST_NAME].rsplit(" ", 1)[0] + "…"
