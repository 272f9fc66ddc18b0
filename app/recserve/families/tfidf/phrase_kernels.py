"""Loops that find the candidate phrases of each text, and pick among them."""

import numpy as np

from recserve.data.text.scanning import BREAK, SPACE, TOUCHING
from recserve.kernels.jit import exact_kernel, inline_kernel
from recserve.kernels.topk import top_k

# Roles of words. A FILLER is in no phrase, unless a compound holds it. A NUMBER may follow a name (Apollo 11), and a
# TITLE may lead one (New York). A MODIFIER never ends a phrase, and a VAGUE word needs a better one beside it.
# An ACTION is a verb that is also used as a noun.
FILLER, NUMBER, TITLE, MODIFIER, VAGUE, ACTION, NOUN, CAPITALIZED, ACRONYM = range(9)

# Marks of words: part of a run of usable words, the first of its run, the last, and joined to the word before.
USABLE, OPENS, CLOSES, JOINED = 1, 2, 4, 8

# Columns of a candidate. Its first use spans the words FIRST to LAST, and its latest starts at LATEST. WHOLE counts the
# uses that fill a run. EDGES has OPENS and CLOSES if any use did that; FREE also if that side's neighbour varies.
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
    best, strokes = role[first], 0
    for word in range(first + 1, last + 1):
        best = max(best, role[word])
        if gaps[word] != _HYPHEN:
            strokes += 2 if gaps[word] == _AT or min(role[word - 1], role[word]) == FILLER else 1
    return best >= MODIFIER and strokes < 2 and last - first < MOST_WORDS


@exact_kernel
def mark_runs(role: np.ndarray, gaps: np.ndarray) -> np.ndarray:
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
def _record(row: np.ndarray, term: np.ndarray, marks: np.ndarray, first: int, last: int) -> None:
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
    """Write a key and a row for each distinct stretch of a run in each text, and return how many there are.

    `slots` is a hash table of -1s whose length is a power of two above any one text's candidates.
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
                _record(rows[slots[slot]], term, marks, first, last)
    return found


@inline_kernel
def _within(term: np.ndarray, row: np.ndarray, other: np.ndarray) -> bool:
    """Whether `other` has all the terms of `row`."""
    for word in range(row[FIRST], row[LAST] + 1):
        held = term[word] < 0
        for other_word in range(other[FIRST], other[LAST] + 1):
            held |= term[word] == term[other_word]
        if not held:
            return False
    return True


@inline_kernel
def _repeats(term: np.ndarray, row: np.ndarray, other: np.ndarray) -> bool:
    """Whether one phrase holds the other's terms, or the two share a pair of neighbours or their only place."""
    if row[FIRST] <= other[LAST] and other[FIRST] <= row[LAST] and max(row[COUNT], other[COUNT]) == 1:
        return True
    for word in range(row[FIRST], row[LAST]):
        for other_word in range(other[FIRST], other[LAST]):
            if term[word] == term[other_word] and term[word + 1] == term[other_word + 1]:
                return True
    return _within(term, row, other) or _within(term, other, row)


@exact_kernel
def pick(term: np.ndarray, rows: np.ndarray, order: np.ndarray, scores: np.ndarray, n: int) -> np.ndarray:
    """The best `n` candidates of each text that repeat no better pick.

    `order` lists them by text, with the winner of a tie first, and `scores` are in that order.
    """
    picked, summaries = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    count, stop = 0, 0
    while stop < len(order):
        start, earlier, tried = stop, count, 0
        while stop < len(order) and rows[order[stop], TEXT] == rows[order[start], TEXT]:
            stop += 1
        while count - earlier < n and tried < stop - start:
            # The first few nearly always do, so the rest are not sorted unless they are needed.
            for rank in top_k(scores[start:stop], 4 * max(n, tried))[0][tried:]:
                row, summary, tried = rows[order[start + rank]], 0, tried + 1
                for word in range(row[FIRST], row[LAST] + 1):
                    summary |= 1 << (term[word] & 63)
                fresh = True
                for at in range(earlier, count):
                    if summary & summaries[at] and _repeats(term, row, rows[picked[at]]):
                        fresh = False
                        break
                picked[count], summaries[count] = order[start + rank], summary
                count += fresh
                if count - earlier == n:
                    break
    return picked[:count]
