"""From a query to the items that match it, and how well.

A score is a query likelihood on a logarithmic scale. Each word adds a fixed worth, less the cost of its reading, plus
the weight of its posting. A title gains for having the words in order, and most for being named by them.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from recserve.data.text.analyzer import Analyzer
from recserve.data.text.plain import plain, tokens_of
from recserve.data.text.tokenizer import Words
from recserve.families.tfidf.matching import kernels
from recserve.families.tfidf.matching.query import Thesaurus, read_words
from recserve.families.tfidf.matching.readings import Reader, Reading
from recserve.families.tfidf.matching.word_index import WordIndex

_WORD_WORTH, _STOP_WORD_WORTH = 12.0, 4.0
_CHARACTERS_READ = 1000
_NOTHING = np.empty(0, np.int32), np.empty(0, np.uint32), np.empty(0, np.float32)


class Segment(NamedTuple):
    """An index of some items. Document d is the item `items[d]`, which ascend, or -1 once a later segment has it."""

    words: WordIndex
    items: np.ndarray


class Matches(NamedTuple):
    """The items that match a query: int32 in ascending order, with their float32 scores, which are above 0."""

    items: np.ndarray
    scores: np.ndarray
    complete: np.ndarray
    """bool: which have every word, stop words aside. They all score higher than the others."""
    readings: Sequence[Reading]
    ceiling: float
    """The highest score of an item whose title the query does not name."""

    def with_id(self, item: int, lead: float = 0.0) -> "Matches":
        """With the item whose id is the query. Only a title that the query names, such as "300", may score higher."""
        at, arrays = int(self.items.searchsorted(item)), self[:3]
        end = at + (at < len(self.items) and self.items[at] == item)
        values = item, max([self.ceiling + lead, *self.scores[at:end]]), True
        items, scores, complete = (
            np.concatenate([array[:at], np.array([value], array.dtype), array[end:]])
            for array, value in zip(arrays, values, strict=True)
        )
        return self._replace(items=items, scores=scores, complete=complete)

    def highlights(self, words: Words) -> np.ndarray:
        """bool[words]: the words of one text that a reading covers."""
        spelled = list(map(tokens_of, plain(words.forms)))
        owned = [(at, token) for at, form in enumerate(words.form.tolist()) for token in spelled[form]]
        covered, tokens = np.zeros(len(words.form), bool), [token for _, token in owned]
        places: dict[str, list[int]] = defaultdict(list)
        for at, token in enumerate(tokens):
            places[token].append(at)
        for reading in self.readings:
            *before, last = reading.tokens
            endings = [token for token in places if token.startswith(last)] if reading.is_prefix else [last]
            for end in chain.from_iterable(places.get(ending, ()) for ending in endings):
                if (first := end - len(before)) >= 0 and tokens[first:end] == before:
                    covered[owned[first][0] : owned[end][0] + 1] = True
        return covered


def match(
    analyzer: Analyzer, segments: Sequence[Segment], thesaurus: Thesaurus, query: str, available: np.ndarray
) -> Matches:
    """Search the `available` items, bool[items]. The last word may be unfinished unless a space follows it."""
    words = read_words(analyzer, query[:_CHARACTERS_READ])[: kernels.MAX_WORDS]
    # Stop words are optional, unless there is nothing else.
    required = sum([1 << at for at, word in enumerate(words) if word.stem]) or (1 << len(words)) - 1
    worths = [_WORD_WORTH if required >> at & 1 else _STOP_WORD_WORTH for at in range(len(words))]
    # No partial match can make up for it.
    complete_gain = sum(worths, 0.0)
    ceiling = 2 * complete_gain + (kernels.IN_ORDER + kernels.ADJACENT if len(words) > 1 else 0.1)

    def search(readings: list[Reading]) -> tuple[Matches, bool]:
        """The matches, and whether any is complete."""
        found = _NOTHING
        # The small segments come first, so that the matches of the largest are copied only once.
        for index, items in reversed(segments):
            if len(encoded := _encode(index, readings, worths)):
                own = kernels.find_matches(index.postings, index.documents, items, encoded, required, available)
                found = kernels.merged(own, found) if len(found[0]) else own
        items, scores, complete, has_complete = kernels.select_matches(found, required, complete_gain)
        return Matches(items, scores, complete, readings, ceiling), has_complete

    reader = Reader(analyzer, [segment.words for segment in segments], words, not query[-1:].isspace())
    likely = reader.likely(thesaurus)
    found, has_complete = search(likely)
    if not has_complete and (unlikely := reader.unlikely()):
        retried, has_complete = search(likely + unlikely)
        return retried if has_complete else found
    return found


def _encode(index: WordIndex, readings: list[Reading], worths: list[float]) -> np.ndarray:
    """The readings whose tokens the index has, as `find_matches` takes them."""
    by_word: list[list[int]] = [[] for _ in worths]
    for first, end, cost, tokens, is_prefix in readings:
        if ranges := index.ranges(tokens, is_prefix):
            flags = (0 if is_prefix else kernels.WHOLE) | (kernels.JOINED if end - first > 1 else 0)
            for word in range(first, end):
                by_word[word] += word, round(100 * (worths[word] - cost / (end - first))), flags, len(tokens), *ranges
    return np.array(list(chain.from_iterable(by_word)), np.int64)
