"""An item's attributes and the terms of its score, as an answer gives them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypedDict

import numpy as np

from recserve.recommender.ranking.scorer import Reason, Scorer
from recserve.recommender.rules.boosts import Boosts
from recserve.recommender.state.catalogue import Attributes
from recserve.schemas.live.recommender import RecommenderRules
from recserve.service.live.snapshot import Snapshot

# A term is too small to list if it is under this share of all the terms' sizes, or under this size.
_LEAST_SHARE, _LEAST_SIZE = 0.02, 0.01


class Because(TypedDict, total=False):
    signal: str
    item: str
    attributes: Attributes
    contribution: np.float32


class ItemFormatter:
    """Writes items' attributes and the terms of their scores, as one request wants them."""

    def __init__(self, snapshot: Snapshot, request: RecommenderRules, boosts: Boosts | None) -> None:
        self._snapshot, self._boosts, names = snapshot, boosts, request.attributes or ()
        self._all = "*" in names
        self._names = {name: snapshot.catalogue.attribute(name, "attributes") for name in names if name != "*"}

    def attributes(self, item: int) -> Attributes:
        if self._all:
            return self._snapshot.attributes_of(item)
        values = self._snapshot.catalogue.attributes[item]
        return {name: values.get(own) for name, own in self._names.items()}

    def terms(self, scorer: Scorer, item: int) -> list[Reason]:
        """The terms of an item's score, which name no item that the caller may not learn of."""
        conceals = self._snapshot.conceals
        return condensed(
            term._replace(source=None) if term.source is not None and conceals(term.source) else term
            for term in scorer.because(item)
        )

    def because(self, terms: list[Reason], item: int, lifts: Mapping[str, Mapping[int, float]]) -> list[Because]:
        """The item's `terms`, with those of the rules."""
        own = [Reason("boost", None, 0.0 if self._boosts is None else float(self._boosts[item]))]
        own += [Reason(rule, None, by_item.get(item, 0.0)) for rule, by_item in lifts.items()]
        entries = []
        for signal, source, value in _largest_first([*terms, *(term for term in own if term.contribution)]):
            entries.append(entry := Because(signal=signal))
            if source is not None:
                entry["item"] = self._snapshot.catalogue.ids[source]
                if self._all or self._names:
                    entry["attributes"] = self.attributes(source)
            entry["contribution"] = np.float32(value)
        return entries


def condensed(terms: Iterable[Reason]) -> list[Reason]:
    """Terms with the same sum, largest first, that name each item once and have none that is too small to matter.

    An item's terms are added up under the signal that gave most. The small ones are added up as `other`, or to the
    largest term if even their sum is small.
    """
    alike: dict[int | str, list[Reason]] = defaultdict(list)
    for term in terms:
        alike[term.signal if term.source is None else term.source].append(term)
    merged = []
    for parts in alike.values():
        total = sum(part.contribution for part in parts)
        merged.append(max(parts, key=lambda part: part.contribution * total)._replace(contribution=total))
    if not merged:
        return []
    least = max(_LEAST_SHARE * sum(abs(term.contribution) for term in merged), _LEAST_SIZE)
    largest, *others = sorted(merged, key=lambda term: -abs(term.contribution))
    kept = [term for term in others if abs(term.contribution) >= least]
    rest = sum(term.contribution for term in others[len(kept) :])
    if abs(rest) >= least:
        return _largest_first([largest, *kept, Reason("other", None, rest)])
    return _largest_first([largest._replace(contribution=largest.contribution + rest), *kept])


def _largest_first(terms: Iterable[Reason]) -> list[Reason]:
    return sorted(terms, key=lambda term: -term.contribution)
