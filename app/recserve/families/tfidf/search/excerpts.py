"""The stretch of a document that shows best why it was found."""

from collections.abc import Callable

import numpy as np

from recserve.data.text.scanning import BREAK, TOUCHING
from recserve.data.text.tokenizer import Words

_WORDS, _WORDS_BEFORE = 30, 5
_WORDS_READ = 100_000
_GAPS = {TOUCHING: "", BREAK: " "}


def excerpt(words: Words, document: int, matched: Callable[[Words], np.ndarray]) -> tuple[str, list[tuple[int, int]]]:
    """The window with the most distinct matching words, and the first character and the end of each match in it.

    `matched` tells which words of a text match, as bool[words].
    A model keeps words and no texts, so punctuation between clauses is lost.
    """
    own = words.take(np.array([document]), _WORDS_READ)
    hits = np.flatnonzero(matched(own))
    first, length = 0, int(words.starts[document + 1] - words.starts[document])
    if len(hits) and length > _WORDS:
        forms, ends = own.form[hits].tolist(), hits.searchsorted(hits + _WORDS - _WORDS_BEFORE).tolist()
        best = max(range(len(hits)), key=lambda at: len(set(forms[at : ends[at]])))
        first = max(min(int(hits[best]) - _WORDS_BEFORE, len(own.form) - _WORDS), 0)
    end = min(first + _WORDS, len(own.form))
    text, highlights, shown = "… " * (first > 0), [], set(hits[(hits >= first) & (hits < end)].tolist())
    for at in range(first, end):
        if at > first:
            text += _GAPS.get(own.gaps.item(at), chr(own.gaps[at]))
        form = own.forms[own.form[at]]
        if at in shown:
            highlights.append((len(text), len(text) + len(form)))
        text += form
    return text + " …" * (end < length), highlights
