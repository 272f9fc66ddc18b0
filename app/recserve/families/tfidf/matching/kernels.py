"""Kernels of forgiving search. A mask has bit w set for word w of the query."""

from typing import Any

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel

MAX_WORDS = 30
# Flags of a reading, in the bits of a mask that no word takes.
WHOLE, JOINED = 1 << 30, 1 << 31
HEADER = 4
"""A reading is encoded as its word, its worth in hundredths, its flags and its length, then a range of terms for each
of its tokens. A range is the first term and the one after the last."""

# What a title gains if it has the query's words in order, if they are also adjacent, and if they are its whole name.
IN_ORDER, ADJACENT, NAMED = 1.0, 0.4, 3.0
LENGTH_WEIGHT = 0.5
"""A posting loses this times the logarithm of its text's length."""
_SUBTITLE_REFUND = 0.8
_TITLE_TOKENS_READ = 64
_LEAST_WORTH = 0.1


@exact_kernel
def letter_sets(characters: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """uint64[words]: a bit for each letter of a word, and another if it recurs. Word i ends at `characters[ends[i]]`.

    One edit removes at most one bit and adds at most one, which rules out most words without an edit distance.
    """
    sets, at = np.zeros(len(ends), np.uint64), 0
    for word, end in enumerate(ends):
        while at < end:
            bit = np.uint64(1) << np.uint64(characters[at] & 31)
            sets[word] |= bit | (sets[word] & bit) << np.uint64(32)
            at += 1
    return sets


@inline_kernel
def _exceeds(bits: np.uint64, count: int) -> bool:
    """Whether more than `count` bits are set, for a count of 1 or 2."""
    bits &= bits - np.uint64(1)
    return (bits & (bits - np.uint64(count - 1))) != 0


@exact_kernel
def similar_letters(sets: np.ndarray, characters: np.ndarray, edits: int, is_prefix: bool) -> np.ndarray:
    """The places in uint64 sets[words] of the words that may be within 1 or 2 `edits` of a word, or start so."""
    own = letter_sets(characters, np.full(1, len(characters)))[0]
    others = np.uint64(0) if is_prefix else ~own
    close = np.empty(len(sets), np.bool_)
    for at in range(len(sets)):
        close[at] = not (_exceeds(own & ~sets[at], edits) | _exceeds(sets[at] & others, edits))
    return np.flatnonzero(close)


@inline_kernel
def _has_phrase(tokens: np.ndarray, begin: int, end: int, ranges: np.ndarray) -> bool:
    length = len(ranges) // 2
    for first in range(begin, end - length + 1):
        at = 0
        while at < length and ranges[2 * at] <= tokens[first + at] < ranges[2 * at + 1]:
            at += 1
        if at == length:
            return True
    return False


@inline_kernel
def _title_gain(
    title: np.ndarray, name_length: int, is_stop: np.ndarray, words_of: np.ndarray, mask: Any, required: int
) -> float:
    """What the order of a title's tokens adds. The item has the words of `mask`; `words_of` is each term's mask."""
    awaited, first, last = mask, -1, -1
    for at in range(len(title)):
        words: Any = np.int64(words_of[title[at]])
        if words & awaited & -awaited:
            awaited &= ~words if words & JOINED else awaited - 1
            first, last = at if first < 0 else first, at
            if not awaited:
                break
    gain = 0.0
    if not awaited and mask & (mask - 1):
        gain = IN_ORDER + ADJACENT
        for at in range(first, last):
            if not words_of[title[at]]:
                gain = IN_ORDER
    # "matrix" names "The Matrix", though less well than it names "Matrix".
    article = int(len(title) > 1 and is_stop[title[0]] and not words_of[title[0]])
    at, named = article, np.int64(0)
    while at < len(title) and words_of[title[at]] & WHOLE:
        named, at = named | np.int64(words_of[title[at]]), at + 1
    if at >= name_length and named & required == required:
        gain += NAMED - article
        # What follows the name is a subtitle or a year, whose length should hardly count against the item.
        while mask:
            gain += _SUBTITLE_REFUND * LENGTH_WEIGHT * np.log(len(title) / at)
            mask &= mask - 1
    return gain


@exact_kernel
def add_matches(
    postings: tuple, documents: tuple, items: np.ndarray, readings: np.ndarray, required: int, found: tuple
) -> None:
    """Term-at-a-time scoring of one `WordIndex`: each word of the query adds the worth of its best reading to an item.

    `postings` is (offsets, texts, weights), and `documents` is (tokens, starts, name_lengths, is_stop). Document d is
    the item `items[d]`, or none if that is -1. The int64 `readings` are encoded as `HEADER` says, in order of word.
    `found` is uint32 masks[items], which start at 0, and float32 sums[items] and latest[items], which start unset.
    """
    (offsets, texts, weights), (tokens, starts, name_lengths, is_stop) = postings, documents
    masks, sums, latest = found
    words_of = np.zeros(len(is_stop), np.uint32)
    complete, count, at = np.empty(len(items), np.int32), 0, 0
    while at < len(readings):
        bit, worth, length = 1 << readings[at], np.float32(readings[at + 1] / 100), readings[at + 3]
        ranges, begin, end = readings[at + HEADER : at + HEADER + 2 * length], 0, len(texts) + 1
        for token in range(length):
            low, high = ranges[2 * token], ranges[2 * token + 1]
            for term in range(low, high):
                words_of[term] |= bit | readings[at + 2]
            if offsets[high] - offsets[low] < end - begin:
                begin, end = offsets[low], offsets[high]
        at += HEADER + 2 * length
        # A phrase is looked for in the texts that hold its rarest token.
        for posting in range(np.uint64(begin), np.uint64(end)):
            text = np.uint32(texts[posting])
            document = np.uint32(text >> 1)
            if items[document] < 0 or (length > 1 and not _has_phrase(tokens, starts[text], starts[text + 1], ranges)):
                continue
            item = np.uint32(items[document])
            mask, value = masks[item], max(worth + weights[posting], np.float32(_LEAST_WORTH))
            if not mask & bit:
                sums[item] = value + (sums[item] if mask else np.float32(0))
                masks[item], latest[item] = mask | bit, value
                if bit & required and (mask | bit) & required == required:
                    complete[count], count = document, count + 1
            elif value > latest[item]:
                sums[item] += value - latest[item]
                latest[item] = value
    for document in complete[:count]:
        item, begin = items[document], starts[2 * document]
        title = tokens[begin : min(starts[2 * document + 1], begin + _TITLE_TOKENS_READ)]
        sums[item] += _title_gain(title, name_lengths[document], is_stop, words_of, np.int64(masks[item]), required)


@exact_kernel
def select_matches(
    masks: np.ndarray, sums: np.ndarray, available: np.ndarray, required: int, complete_gain: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `available` items that have at least half as many `required` words as the best one, from `add_matches`.

    Returns int32 items[matches] in ascending order, their float32 scores, and whether each has all of these words.
    Such an item gains `complete_gain`. Any other loses the idf of each word that it lacks, so rare words count most.
    """
    items, count = np.empty(len(masks) + 1, np.int32), 0
    for item in range(len(masks)):
        items[np.uint64(count)] = item
        count += (masks[item] & required != 0) & available[item]
    own, levels, losses = np.empty(count, np.uint32), np.zeros(count, np.uint32), np.zeros(count, np.float32)
    for at in range(count):
        own[at] = masks[np.uint32(items[at])]
    words = 0
    for word in range(MAX_WORDS):
        if required >> word & 1:
            bit, holders, words = np.uint32(1 << word), 0, words + 1
            for at in range(count):
                levels[at] += own[at] & bit != 0
                holders += own[at] & bit != 0
            idf = np.float32(np.log((count + 1) / (holders + 1)))
            for at in range(count):
                losses[at] += idf * np.float32(own[at] & bit == 0)
    least = (levels.max() + 1) // 2 if count else 0
    scores, complete, kept = np.empty(count, np.float32), np.empty(count, np.bool_), np.uint64(0)
    for at in range(count):
        item, is_complete = items[at], levels[at] == words
        score = sums[np.uint32(item)]
        items[kept], complete[kept] = item, is_complete
        scores[kept] = score + complete_gain if is_complete else max(score - losses[at], _LEAST_WORTH * score)
        kept += np.uint64(levels[at] >= least)
    return items[:kept], scores[:kept], complete[:kept]
