"""Kernels of forgiving search. A mask has bit w set for word w of the query."""

from typing import Any

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel
from recserve.kernels.simd.bits import popcount
from recserve.kernels.simd.prefetch import prefetch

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
_SETS_AT_ONCE = 64
# So many titles are prefetched.
_AHEAD = 8

Found = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Ascending int32 items, the uint32 mask of the words that each has, and the float32 sum of their worths."""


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
def _are_close(own: np.uint64, other: np.uint64, counted: np.uint64, edits: int) -> bool:
    """Whether each of two letter sets has at most 1 or 2 bits that the other lacks. Of `other`, only some count."""
    lost, gained, one = own & ~other, other & counted, np.uint64(1)
    lost, gained, second = lost & (lost - one), gained & (gained - one), np.uint64(edits - 1)
    return (lost & (lost - second)) | (gained & (gained - second)) == 0


@exact_kernel
def similar_letters(
    sets: np.ndarray, offsets: np.ndarray, least: int, characters: np.ndarray, edits: int, is_prefix: bool
) -> np.ndarray:
    """The places in uint64 sets[terms] of the terms that may be within 1 or 2 `edits` of a word, or start so.

    Those with fewer than `least` postings, by int64 offsets[terms + 1], are left out.
    """
    own = letter_sets(characters, np.full(1, len(characters)))[0]
    counted = np.uint64(0) if is_prefix else ~own
    places, count = np.empty(len(sets), np.int32), 0
    for start in range(0, len(sets), _SETS_AT_ONCE):
        chunk, hits = sets[start : start + _SETS_AT_ONCE], 0
        # Counting vectorizes, and most chunks have no such term.
        for at in range(len(chunk)):
            hits += _are_close(own, chunk[at], counted, edits)
        for at in range(len(chunk) if hits else 0):
            if _are_close(own, chunk[at], counted, edits) and offsets[start + at + 1] - offsets[start + at] >= least:
                places[count], count = start + at, count + 1
    return places[:count]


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


@inline_kernel
def _walked(offsets: np.ndarray, ranges: np.ndarray) -> tuple[np.uint64, np.uint64]:
    """The postings in which a reading is looked for: those of its rarest token."""
    begin, end = offsets[ranges[0]], offsets[ranges[1]]
    for token in range(2, len(ranges), 2):
        if offsets[ranges[token + 1]] - offsets[ranges[token]] < end - begin:
            begin, end = offsets[ranges[token]], offsets[ranges[token + 1]]
    return np.uint64(begin), np.uint64(end)


@exact_kernel
def _reached(offsets: np.ndarray, texts: np.ndarray, readings: np.ndarray, documents: int) -> tuple:
    """The documents that the readings' postings reach, as a uint64 bitset, and the bits set before each of its words.

    A document's rank in the set is its place in arrays that are only as long as the set is large.
    """
    bits, at = np.zeros((documents + 63) >> 6, np.uint64), 0
    while at < len(readings):
        ranges = readings[at + HEADER : at + HEADER + 2 * readings[at + 3]]
        begin, end = _walked(offsets, ranges)
        for posting in range(begin, end):
            document = np.uint64(texts[posting] >> 1)
            bits[document >> np.uint64(6)] |= np.uint64(1) << (document & np.uint64(63))
        at += HEADER + len(ranges)
    ranks, count = np.empty(len(bits) + 1, np.uint32), np.uint64(0)
    for word in range(len(bits)):
        ranks[word], count = count, count + popcount(bits[word])
    ranks[-1] = count
    return bits, ranks


@exact_kernel
def _add_title_gains(documents: tuple, readings: np.ndarray, required: int, found: Found) -> None:
    """Add `_title_gain` to the sums of those `found` documents that have all `required` words."""
    (tokens, starts, name_lengths, is_stop), (numbers, masks, sums) = documents, found
    # A name may have an article, and then no more tokens than the query's words can stand for.
    longest, at = np.zeros(MAX_WORDS, np.int64), 0
    while at < len(readings):
        longest[readings[at]] = max(longest[readings[at]], readings[at + 3])
        at += HEADER + 2 * readings[at + 3]
    longest_name, places, count = 1 + longest.sum(), np.empty(len(numbers) + 1, np.uint32), 0
    for place in range(len(numbers)):
        mask, may_be_named = masks[place], name_lengths[np.uint32(numbers[place])] <= longest_name
        places[np.uint64(count)] = place
        count += (mask & required == required) & (may_be_named | (mask & (mask - 1) != 0))
    if not count:
        return
    words_of, at = np.zeros(len(is_stop), np.uint32), 0
    while at < len(readings):
        for token in range(at + HEADER, at + HEADER + 2 * readings[at + 3], 2):
            for term in range(readings[token], readings[token + 1]):
                words_of[term] |= 1 << readings[at] | readings[at + 2]
        at += HEADER + 2 * readings[at + 3]
    for at in range(count):
        prefetch(starts, 2 * numbers[places[min(at + 2 * _AHEAD, count - 1)]])
        prefetch(tokens, starts[2 * numbers[places[min(at + _AHEAD, count - 1)]]])
        place = places[at]
        begin, end = starts[2 * numbers[place]], starts[2 * numbers[place] + 1]
        title, name_length = tokens[begin : min(end, begin + _TITLE_TOKENS_READ)], name_lengths[numbers[place]]
        name_length = name_length if name_length <= longest_name else len(title) + 1
        sums[place] += _title_gain(title, name_length, is_stop, words_of, np.int64(masks[place]), required)


@exact_kernel
def find_matches(
    postings: tuple, documents: tuple, items: np.ndarray, readings: np.ndarray, required: int, available: np.ndarray
) -> Found:
    """Term-at-a-time scoring of one `WordIndex`: each word of the query adds the worth of its best reading to an item.

    `postings` is (offsets, texts, weights), and `documents` is (tokens, starts, name_lengths, is_stop). Document d is
    the item `items[d]`, or none if that is -1. The int64 `readings` are encoded as `HEADER` says, in order of word.
    Returns the items that are `available`, bool[items], and have a `required` word.
    """
    (offsets, texts, weights), (tokens, starts, _, _) = postings, documents
    bits, ranks = _reached(offsets, texts, readings, len(items))
    numbers, masks = np.zeros(ranks[-1], np.int32), np.zeros(ranks[-1], np.uint32)
    sums, latest, at = np.zeros(ranks[-1], np.float32), np.zeros(ranks[-1], np.float32), 0
    while at < len(readings):
        bit, worth = np.uint32(1 << readings[at]), np.float32(readings[at + 1] / 100)
        ranges = readings[at + HEADER : at + HEADER + 2 * readings[at + 3]]
        begin, end = _walked(offsets, ranges)
        for posting in range(begin, end):
            text = np.uint32(texts[posting])
            if len(ranges) > 2 and not _has_phrase(tokens, starts[text], starts[text + 1], ranges):
                continue
            document = np.uint64(text >> 1)
            word, below = document >> np.uint64(6), (np.uint64(1) << (document & np.uint64(63))) - np.uint64(1)
            place = ranks[word] + popcount(bits[word] & below)
            earlier = latest[place] * np.float32(masks[place] & bit != 0)
            latest[place] = best = max(worth + weights[posting], np.float32(_LEAST_WORTH), earlier)
            numbers[place] = document
            masks[place] |= bit
            sums[place] += best - earlier
        at += HEADER + len(ranges)
    _add_title_gains(documents, readings, required, (numbers, masks, sums))
    kept = np.uint64(0)
    for place in range(len(numbers)):
        item, mask = items[np.uint32(numbers[place])], masks[place]
        numbers[kept], masks[kept], sums[kept] = item, mask, sums[place]
        kept += np.uint64((item >= 0) & (mask & required != 0) & available[np.uint32(max(item, 0))])
    return numbers[:kept], masks[:kept], sums[:kept]


@exact_kernel
def merged(some: Found, others: Found) -> Found:
    """What two segments found, which have no item in common."""
    size = len(some[0]) + len(others[0])
    items, masks, sums = np.empty(size, np.int32), np.empty(size, np.uint32), np.empty(size, np.float32)
    first = second = 0
    for at in range(size):
        if second == len(others[0]) or (first < len(some[0]) and some[0][first] < others[0][second]):
            items[at], masks[at], sums[at], first = some[0][first], some[1][first], some[2][first], first + 1
        else:
            items[at], masks[at], sums[at], second = others[0][second], others[1][second], others[2][second], second + 1
    return items, masks, sums


@exact_kernel
def select_matches(
    found: Found, required: int, complete_gain: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Those `found` that have at least half as many `required` words as the best one. It reuses their arrays.

    Returns int32 items[matches] in ascending order, their float32 scores, whether each has all of these words, and
    whether any has. Such an item gains `complete_gain`. Any other loses the idf of each word that it lacks, so rare
    words count most.
    """
    (items, masks, scores), count = found, len(found[0])
    levels, losses, words = np.zeros(count, np.uint32), np.zeros(count, np.float32), 0
    for word in range(MAX_WORDS):
        if required >> word & 1:
            bit, holders, words = np.uint32(1 << word), 0, words + 1
            for at in range(count):
                levels[at] += masks[at] & bit != 0
                holders += masks[at] & bit != 0
            idf = np.float32(np.log((count + 1) / (holders + 1)))
            for at in range(count):
                losses[at] += idf * np.float32(masks[at] & bit == 0)
    complete, best = np.empty(count, np.bool_), np.uint32(0)
    for at in range(count):
        complete[at], best = levels[at] == words, max(best, levels[at])
        partial = max(scores[at] - losses[at], np.float32(_LEAST_WORTH) * scores[at])
        scores[at] = scores[at] + np.float32(complete_gain) if levels[at] == words else partial
    least, kept = (best + 1) // 2, np.uint64(count)
    if least > 1:
        kept = np.uint64(0)
        for at in range(count):
            items[kept], scores[kept], complete[kept] = items[at], scores[at], complete[at]
            kept += np.uint64(levels[at] >= least)
    return items[:kept], scores[:kept], complete[:kept], count > 0 and best == words
