"""The tokenizer's kernels. `text` is uint8[bytes] of UTF-8, and `classes` is uint8[code points]."""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel

# Classes of characters. Those up to KATAKANA start a word, and a word ends where Han or kana meet another class.
LOWER, LETTER, DIGIT, HAN, HIRAGANA, KATAKANA = range(6)
MARK, INSIDE, DOT, COMMA, SUFFIX, JOINER, SEAM, BLANK, NEWLINE, OTHER = range(6, 16)

# What lies before a word: nothing, a space, the end of a clause, or else the ASCII character that joins a compound.
TOUCHING, SPACE, BREAK = 0, ord(" "), ord("\n")
_HYPHEN, _PLUS = ord("-"), ord("+")


@inline_kernel
def _character(text: np.ndarray, at: int, stop: int, classes: np.ndarray) -> tuple[int, int]:
    """The class of the character at `at`, and where the next one starts."""
    if at >= stop:
        return OTHER, at
    code, size = int(text[at]), 1
    if code >= 0x80:
        size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
        code &= 0x7F >> size
        for extra in range(1, size):
            code = code << 6 | text[at + extra] & 0x3F
    return int(classes[code]), at + size


@inline_kernel
def _word_end(text: np.ndarray, begin: int, stop: int, classes: np.ndarray) -> int:
    last, at = _character(text, begin, stop, classes)
    initial = at
    while True:
        while last <= DIGIT and at < stop and text[at] < 0x80 and classes[text[at]] <= DIGIT:
            last, at = int(classes[text[at]]), at + 1
        kind, after = _character(text, at, stop, classes)
        if kind > SUFFIX:
            return at
        if kind == MARK:
            at = after
            continue
        if kind <= KATAKANA:
            if kind != last and max(kind, last) > DIGIT:
                return at
            last, at = kind, after
            continue
        following, beyond = _character(text, after, stop, classes)
        if kind == SUFFIX:
            if last <= LETTER and text[at] == _PLUS and after < stop and text[after] == _PLUS:
                return beyond  # C++
            return after if last <= LETTER and at == initial and following > DIGIT else at  # C#
        if max(last, following) > DIGIT:
            return at
        if kind == DOT and at == initial and max(last, following) <= LETTER:
            if _character(text, beyond, stop, classes)[0] <= DIGIT:
                return at
            initial = beyond  # U.S.A
        elif kind != INSIDE and min(last, following) != DIGIT:  # don't, AT&T and 3.14 go on
            return at
        last, at = following, beyond


@inline_kernel
def _next_word(text: np.ndarray, at: int, stop: int, classes: np.ndarray) -> tuple[int, int]:
    """Where the next word starts, and the gap before it."""
    gap, lines, dotted = TOUCHING, 0, False
    while at < stop:
        kind, after = _character(text, at, stop, classes)
        if kind <= KATAKANA:
            # A wrapped line goes on in lower case, and so does node.js.
            return at, BREAK if lines > 1 or ((lines or dotted) and kind != LOWER) else gap
        if kind in (BLANK, NEWLINE):
            gap = SPACE if gap in (TOUCHING, SPACE) else BREAK
            lines += kind == NEWLINE
        elif gap == TOUCHING and kind in (JOINER, DOT):
            gap, dotted = int(text[at]) if after == at + 1 else _HYPHEN, kind == DOT
        elif kind != SEAM:
            gap = BREAK
        at = after
    return at, gap


@exact_kernel
def find_words(
    text: np.ndarray, ends: np.ndarray, classes: np.ndarray, spans: np.ndarray, gaps: np.ndarray, counts: np.ndarray
) -> int:
    """Split the texts into words, and return how many there are. Text i ends at byte `ends[i]`.

    Writes each word's first byte and end to int64 spans[capacity, 2], what lies before it to uint8 gaps[capacity], and
    each text's number of words to int64 counts[texts].
    """
    words, at = 0, 0
    for row, stop in enumerate(ends):
        first = words
        while True:
            at, gap = _next_word(text, at, stop, classes)
            if at >= stop:
                break
            spans[words, 0], gaps[words] = at, gap if words > first else BREAK
            at = _word_end(text, at, stop, classes)
            spans[words, 1] = at
            words += 1
        counts[row] = words - first
    return words


@exact_kernel
def number_words(text: np.ndarray, spans: np.ndarray, salt: int, numbers: np.ndarray, listing: np.ndarray) -> int:
    """Number the words of spans[words, 2] by first appearance, through a hash table with linear probing.

    Writes int32 numbers[words], and the distinct words to the uint8 `listing`, each ending in a newline. Returns the
    length of the listing.
    """
    bits = 4
    while 1 << bits < 3 * len(spans) // 2:
        bits += 1
    slots, offsets = np.zeros(1 << bits, np.int32), np.empty(len(spans) + 1, np.int64)
    offsets[0] = distinct = 0
    for word in range(len(spans)):
        begin, size = np.uint64(spans[word, 0]), np.uint64(spans[word, 1] - spans[word, 0])
        hashed = np.uint64(salt)
        for at in range(size):
            hashed = (hashed ^ text[begin + at]) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(hashed >> np.uint64(64 - bits))
        while slots[slot]:
            known = np.uint64(offsets[slots[slot] - 1])
            if offsets[slots[slot]] - np.int64(known) == np.int64(size) + 1:
                differences = 0
                for at in range(size):
                    differences |= listing[known + at] ^ text[begin + at]
                if not differences:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            known = np.uint64(offsets[distinct])
            for at in range(size):
                listing[known + at] = text[begin + at]
            listing[known + size] = BREAK
            distinct += 1
            slots[slot], offsets[distinct] = distinct, np.int64(known + size) + 1
        numbers[word] = slots[slot] - 1
    return offsets[distinct]
