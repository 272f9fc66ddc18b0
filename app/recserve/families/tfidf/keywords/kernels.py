"""Kernels that find the candidate keyphrases of each text, and pick among them.

As in RAKE (Rose et al., 2010), stop words and punctuation cut a text into runs of usable words. A candidate is a span
of up to `MOST_PARTS` parts of one run, where a part is a word or a compound such as trade-off. The arrays `term`
(int32), `role`, `gaps` and `marks` (uint8) are [words], over all the texts.
"""

import numpy as np

from recserve.data.text.scanning import BREAK, SPACE, TOUCHING
from recserve.kernels.jit import exact_kernel, inline_kernel
from recserve.kernels.topk import top_k

# Roles of words. A FILLER is in no phrase, unless a compound holds it. A NUMBER may follow a name (Apollo 11), and a
# TITLE may lead one (New York). A MODIFIER never ends a phrase, and a VAGUE word needs a better one beside it.
# An ACTION is a verb that is also used as a noun.
FILLER, NUMBER, TITLE, MODIFIER, VAGUE, ACTION, NOUN, CAPITALIZED, ACRONYM = range(9)

# Bit flags of words: part of a run of usable words, the first of its run, the last, and joined to the word before.
USABLE, OPENS, CLOSES, JOINED = 1, 2, 4, 8

# The columns of a candidate's row:
# - TEXT is its text, PARTS its number of parts, and COUNT its number of uses in that text.
# - Its first use spans the words FIRST to LAST, and its last use starts at the word LATEST.
# - WHOLE counts the uses that fill a whole run.
# - EDGES has the flags OPENS and CLOSES if any use opens or closes a run.
# - FREE has those too, and also the flag of a side on which the neighbouring word varies.
TEXT, FIRST, LAST, LATEST, PARTS, COUNT, WHOLE, EDGES, FREE = range(9)
COLUMNS = 9
MOST_WORDS, MOST_PARTS = 6, 4

_HYPHEN, _AT = ord("-"), ord("@")


@inline_kernel
def _is_usable(role: np.ndarray, gaps: np.ndarray, first: int, last: int) -> bool:
    """Whether a word or compound may be in a phrase. Addresses, paths and and/or may not."""
    if first == last:
        if role[first] == NUMBER:
            return gaps[first] == SPACE and role[first - 1] >= CAPITALIZED
        if role[first] == TITLE:
            return last + 1 < len(role) and gaps[last + 1] == SPACE and role[last + 1] >= CAPITALIZED
        return role[first] != FILLER
    best, separators = role[first], 0
    for word in range(first + 1, last + 1):
        best = max(best, role[word])
        if gaps[word] != _HYPHEN:
            separators += 2 if gaps[word] == _AT or min(role[word - 1], role[word]) == FILLER else 1
    return best >= MODIFIER and separators < 2 and last - first < MOST_WORDS


@exact_kernel
def mark_runs(role: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """uint8[words]: the flags USABLE, OPENS, CLOSES and JOINED of each word."""
    marks = np.zeros(len(role), np.uint8)
    first = 0
    while first < len(role):
        last = first
        while (
            last + 1 < len(role) and gaps[last + 1] != SPACE and gaps[last + 1] != BREAK and gaps[last + 1] != TOUCHING
        ):
            last += 1
        if _is_usable(role, gaps, first, last):
            for word in range(first + 1, last + 1):
                marks[word] = USABLE | JOINED
            if gaps[first] != BREAK and marks[first - 1]:
                marks[first] = USABLE
                marks[first - 1] ^= CLOSES
            else:
                marks[first] = USABLE | OPENS
            marks[last] |= CLOSES
        first = last + 1
    return marks


@inline_kernel
def _count_use(row: np.ndarray, term: np.ndarray, marks: np.ndarray, first: int, last: int) -> None:
    """Add the use that spans the words `first` to `last` to a candidate's row."""
    edges = marks[first] & OPENS | marks[last] & CLOSES
    row[LATEST] = first
    row[COUNT] += 1
    row[WHOLE] += edges == OPENS | CLOSES
    row[EDGES] |= edges
    row[FREE] |= edges
    if not row[FREE] & OPENS and term[first - 1] != term[row[FIRST] - 1]:
        row[FREE] |= OPENS
    if not row[FREE] & CLOSES and term[last + 1] != term[row[LAST] + 1]:
        row[FREE] |= CLOSES


@exact_kernel
def find_candidates(
    term: np.ndarray,
    role: np.ndarray,
    marks: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Write a hash and a row for each distinct candidate of each text, and return how many there are.

    `starts` is [texts + 1], `keys` is uint64[capacity] and `rows` is int32[capacity, COLUMNS]. `slots` is an
    open-addressing hash table of -1s, whose length is a power of two above the number of any one text's candidates.
    """
    found = 0
    for text in range(len(starts) - 1):
        earlier = found
        for first in range(starts[text], starts[text + 1]):
            if marks[first] & (USABLE | JOINED) != USABLE:
                continue
            key, parts, best = np.uint64(0), 0, np.int64(0)
            for last in range(first, min(first + MOST_WORDS, starts[text + 1])):
                parts += not marks[last] & JOINED
                if parts > MOST_PARTS or (last > first and marks[last - 1] & CLOSES):
                    break
                key = (key ^ key >> np.uint64(29) ^ np.uint64(term[last] + 2)) * np.uint64(0x9E3779B97F4A7C15)
                best = max(best, np.int64(role[last]))
                if last + 1 < len(marks) and marks[last + 1] & JOINED:
                    continue
                if parts == 1 and best == NUMBER:
                    break
                # A compound may end in a stop word (trade-off), but not in a filler (web-based).
                dangling = role[last] < VAGUE and role[last] != NUMBER and term[last] >= 0
                if dangling or best < ACTION:
                    continue
                slot = np.int64(key >> np.uint64(32)) & (len(slots) - 1)
                while slots[slot] >= earlier and keys[slots[slot]] != key:
                    slot = (slot + 1) & (len(slots) - 1)
                if slots[slot] < earlier:
                    slots[slot], keys[found] = found, key
                    rows[found, :] = 0
                    rows[found, TEXT], rows[found, PARTS] = text, parts
                    rows[found, FIRST], rows[found, LAST] = first, last
                    found += 1
                _count_use(rows[slots[slot]], term, marks, first, last)
    return found


@inline_kernel
def _is_contained(term: np.ndarray, row: np.ndarray, other: np.ndarray) -> bool:
    """Whether `other` has all the terms of `row`."""
    for word in range(row[FIRST], row[LAST] + 1):
        is_found = term[word] < 0
        for other_word in range(other[FIRST], other[LAST] + 1):
            is_found |= term[word] == term[other_word]
        if not is_found:
            return False
    return True


@inline_kernel
def _repeats(term: np.ndarray, row: np.ndarray, other: np.ndarray) -> bool:
    """Whether two candidates say the same: one has all the other's terms, or they share a bigram or their only use."""
    if row[FIRST] <= other[LAST] and other[FIRST] <= row[LAST] and max(row[COUNT], other[COUNT]) == 1:
        return True
    for word in range(row[FIRST], row[LAST]):
        for other_word in range(other[FIRST], other[LAST]):
            if term[word] == term[other_word] and term[word + 1] == term[other_word + 1]:
                return True
    return _is_contained(term, row, other) or _is_contained(term, other, row)


@exact_kernel
def pick(term: np.ndarray, rows: np.ndarray, order: np.ndarray, scores: np.ndarray, n: int) -> np.ndarray:
    """The indices into `rows` of each text's best `n` candidates, picked greedily so that none `_repeats` a better one.

    `order` lists the candidates by text, with the winner of a tie first, and float64 `scores` are in that order.
    """
    picked, bitmasks = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    count, stop = 0, 0
    while stop < len(order):
        start, earlier, tried = stop, count, 0
        while stop < len(order) and rows[order[stop], TEXT] == rows[order[start], TEXT]:
            stop += 1
        while count - earlier < n and tried < stop - start:
            # The first few nearly always suffice, so the rest are not sorted unless they are needed.
            for rank in top_k(scores[start:stop], 4 * max(n, tried))[0][tried:]:
                row, bitmask, tried = rows[order[start + rank]], 0, tried + 1
                for word in range(row[FIRST], row[LAST] + 1):
                    bitmask |= 1 << (term[word] & 63)
                # Candidates whose masks share no bit share no term, which spares most comparisons.
                is_new = True
                for at in range(earlier, count):
                    if bitmask & bitmasks[at] and _repeats(term, row, rows[picked[at]]):
                        is_new = False
                        break
                picked[count], bitmasks[count] = order[start + rank], bitmask
                count += is_new
                if count - earlier == n:
                    break
    return picked[:count]
