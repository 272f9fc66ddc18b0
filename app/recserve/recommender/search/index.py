"""The text index of a catalogue, in segments, so that a write indexes only the items whose text it changes."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recserve.data.text.analyzer import Analyzer
from recserve.families.tfidf.matching.matcher import Matches, Segment, match
from recserve.families.tfidf.matching.query import Thesaurus
from recserve.families.tfidf.matching.word_index import WordIndex
from recserve.recommender.rules.index import elements
from recserve.recommender.search.kernels import TASTE
from recserve.recommender.state.attributes.names import names_a_label
from recserve.recommender.state.catalogue import Catalogue

Synonyms = Sequence[Sequence[str]]

RECENT_ITEMS = 32
"""A write indexes the last segment again, together with its own items, as long as that has fewer than these."""
# A segment is merged with the later ones once it is less than this many times their size.
_MERGE_RATIO = 8
_LANGUAGE_SAMPLE = 200
SLOW_TO_INDEX = 20_000
"""A recommender with more items opens before they are indexed."""
_NO_LANGUAGE = Analyzer("words", "none", [])


class Merge(NamedTuple):
    """One segment that can take the place of several."""

    replaced: list[WordIndex]
    analyzer: Analyzer
    segments: tuple[Segment, ...]


class Backlog:
    """The items of a catalogue that are still to be indexed. Any thread may ask for that, and the first does it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._lock = catalogue, threading.Lock()
        self._merge: Merge | None = None
        no_words = WordIndex.build(_NO_LANGUAGE, _NO_LANGUAGE.split(["", ""]))
        self.segment = Segment(no_words, np.arange(len(catalogue), dtype=np.int32))
        """It stands in for theirs, so that writes can note which items they replace."""

    def merge(self) -> Merge:
        with self._lock:
            if self._merge is None:
                self._merge = Merge([self.segment.words], *_index(self._catalogue, range(len(self._catalogue))))
            return self._merge


@dataclass(frozen=True, eq=False)
class SearchIndex:
    """The titles and content of one catalogue snapshot. It never changes, so any thread may search it.

    Each item with text is in one segment. Segments are in order of age, and later snapshots share them.
    """

    analyzer: Analyzer
    segments: tuple[Segment, ...]
    thesaurus: Thesaurus
    backlog: Backlog | None = None
    """While there is one, its segment is the first, its merge is due, and a search waits for that."""

    @classmethod
    def of(cls, catalogue: Catalogue, synonyms: Synonyms | None = None) -> "SearchIndex":
        analyzer, segments = _index(catalogue, range(len(catalogue)))
        return cls(analyzer, segments, Thesaurus(analyzer, synonyms or ()))

    @classmethod
    def deferred(cls, catalogue: Catalogue, synonyms: Synonyms | None = None) -> "SearchIndex":
        """Like `of`, but it leaves a large catalogue to the next merge."""
        if len(catalogue) <= SLOW_TO_INDEX:
            return cls.of(catalogue, synonyms)
        backlog = Backlog(catalogue)
        return cls(_NO_LANGUAGE, (backlog.segment,), Thesaurus(_NO_LANGUAGE, synonyms or ()), backlog)

    def size(self) -> int:
        """Bytes, by estimate."""
        return sum(index.size() + items.nbytes for index, items in self.segments)

    def match(self, catalogue: Catalogue, query: str, among: np.ndarray | None = None) -> Matches:
        """The items that match a query, by their text or by their id. `among`, bool[items], is the available ones."""
        if self.backlog:
            return self.with_merge(catalogue, self.backlog.merge()).match(catalogue, query, among)
        among = catalogue.available if among is None else among
        found, id = match(self.analyzer, self.segments, self.thesaurus, query, among), query.strip()
        for spelling in (id, id.upper(), id.lower()):
            if (item := catalogue.get(spelling)) >= 0 and among[item]:
                return found.with_id(item, TASTE)
        return found

    def with_synonyms(self, synonyms: Synonyms | None) -> "SearchIndex":
        return replace(self, thesaurus=Thesaurus(self.analyzer, synonyms or ()))

    def with_items(self, before: Catalogue, catalogue: Catalogue, changed: Iterable[int]) -> "SearchIndex":
        """The index of `catalogue`, given that this is the one of `before`. Roles may differ too."""
        if catalogue.schema is not before.schema and _reads_differently(before, catalogue):
            return SearchIndex.of(catalogue, self.thesaurus.groups)
        size = len(before)
        edited = [item for item in changed if item < size and _texts(before, item) != _texts(catalogue, item)]
        added = [item for item in range(size, len(catalogue)) if _has_text(catalogue, item)]
        if not edited and not added:
            return self
        segments, items = list(self.segments), {*edited, *added}
        if segments and len(segments[-1].items) < RECENT_ITEMS:
            items.update(_live(segments.pop()).tolist())
        # The language is chosen again whenever most of the catalogue is new.
        if len(items) >= sum(len(segment.items) for segment in segments):
            items.update(*(_live(segment).tolist() for segment in segments))
            return self._with_segments(*_index(catalogue, sorted(items)))
        if edited:
            segments = [_without(segment, np.array(edited)) for segment in segments]
        return replace(self, segments=(*segments, *_index(catalogue, sorted(items), self.analyzer)[1]))

    def mergeable(self) -> Sequence[Segment]:
        """The segments that are due to become one, if any. The recent one is left to the writes."""
        if self.backlog:
            return self.segments[:1]
        sizes = [len(segment.items) for segment in self.segments]
        end = len(sizes) - (bool(sizes) and sizes[-1] < RECENT_ITEMS)
        first = next((at for at in range(end - 1) if sizes[at] < _MERGE_RATIO * sum(sizes[at + 1 : end])), end)
        return self.segments[first:end]

    def merge(self, catalogue: Catalogue) -> Merge | None:
        """Index the `mergeable` segments' items afresh. It may take long, and needs no lock."""
        if self.backlog:
            return self.backlog.merge()
        if not (due := self.mergeable()):
            return None
        items = np.sort(np.concatenate(list(map(_live, due)))).tolist()
        analyzer = None if due[0] is self.segments[0] else self.analyzer
        return Merge([segment.words for segment in due], *_index(catalogue, items, analyzer))

    def with_merge(self, catalogue: Catalogue, merge: Merge) -> "SearchIndex":
        """With a merge that an earlier snapshot made, unless its segments have gone since."""
        places = [at for at, segment in enumerate(self.segments) if segment.words in merge.replaced]
        if len(places) < len(merge.replaced):
            return self
        earlier, later = self.segments[: places[0]], self.segments[places[-1] + 1 :]
        is_live = np.zeros(len(catalogue), bool)
        for at in places:
            is_live[_live(self.segments[at])] = True
        merged = [Segment(index, np.where(is_live[items], items, -1)) for index, items in merge.segments]
        if later and merge.analyzer != self.analyzer:
            later = _index(catalogue, np.sort(np.concatenate(list(map(_live, later)))).tolist(), merge.analyzer)[1]
        return self._with_segments(merge.analyzer, (*earlier, *merged, *later))

    def _with_segments(self, analyzer: Analyzer, segments: tuple[Segment, ...]) -> "SearchIndex":
        thesaurus = self.thesaurus if analyzer == self.analyzer else Thesaurus(analyzer, self.thesaurus.groups)
        return SearchIndex(analyzer, segments, thesaurus)


def _live(segment: Segment) -> np.ndarray:
    return segment.items[segment.items >= 0]


def _without(segment: Segment, items: np.ndarray) -> Segment:
    gone = np.isin(segment.items, items)
    return Segment(segment.words, np.where(gone, -1, segment.items)) if gone.any() else segment


def _index(
    catalogue: Catalogue, items: Iterable[int], analyzer: Analyzer | None = None
) -> tuple[Analyzer, tuple[Segment, ...]]:
    """A segment of those items that have text, if any do, and its analyzer, which is by default chosen for them."""
    numbers, texts = list[int](), list[str]()
    for item in items:
        title, body = _texts(catalogue, item)
        if title or body:
            numbers.append(item)
            texts += title, body
    if not numbers:
        return analyzer or _NO_LANGUAGE, ()
    if analyzer is None:
        sampled = range(0, len(texts), 2 * (len(numbers) // _LANGUAGE_SAMPLE + 1))
        analyzer = Analyzer.choose(pl.Series([f"{texts[at]}\n{texts[at + 1]}" for at in sampled]))
    return analyzer, (Segment(WordIndex.build(analyzer, analyzer.split(texts)), np.array(numbers, np.int32)),)


def _has_text(catalogue: Catalogue, item: int) -> bool:
    """Whether it may have any. An item that only events mention mostly has none."""
    return bool(catalogue.attributes[item]) or " " in catalogue.ids[item]


def _texts(catalogue: Catalogue, item: int) -> tuple[str, str]:
    """An item's title, and the rest of its content. No attribute of another role is ever read."""
    schema, titles, rest = catalogue.schema, list[str](), list[str]()
    for name, value in catalogue.attributes[item].items():
        role = schema.roles.get(name)
        if role == "title" or role == "content":
            texts = titles if role == "title" or schema.title is None else rest
            if type(value) is str:
                texts.append(value)
            elif role == "content" and value in (0, 1) and not names_a_label(name):
                # A column for each genre: the name is the word.
                texts += [name] if value else []
            else:
                texts += elements(value)
    if not titles and not rest and " " in catalogue.ids[item]:
        # Some logs name their items instead of numbering them.
        return catalogue.ids[item], ""
    return "\n\n".join(titles), "\n\n".join(rest)


def _reads_differently(before: Catalogue, catalogue: Catalogue) -> bool:
    """Whether new roles change the text of items that were not posted again."""
    old, new = before.schema, catalogue.schema
    searched = ("title", "content")
    for name, role in old.roles.items():
        if (now := new.roles.get(name)) != role and (role in searched or now in searched):
            return True
    return (old.title is None) != (new.title is None)
