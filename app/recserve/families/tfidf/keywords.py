"""Scoring the candidates of some texts, and writing out the best."""

from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np

from recserve.data.text.scanning import BREAK, TOUCHING
from recserve.data.text.tokenizer import Words
from recserve.data.text.weighting import Weighting
from recserve.families.tfidf import phrase_kernels as pk
from recserve.families.tfidf.phrases import Candidates, Usage

# Fewer documents cannot show how words combine, so there a phrase must recur or be a name.
FEW_DOCUMENTS = 20

# A keyphrase scores e to the power of the sum of weight × evidence. `_evidence` defines each kind.
_WEIGHTS = {
    "repeated": 0.3,
    "dwelt_on": 1.4,
    "rare": 0.5,
    "commonplace": -2.0,
    "early": 0.4,
    "restated": 2.0,
    "whole": 0.2,
    "edges": 0.3,
    "free": 0.4,
    "unit": 0.5,
    "established": 0.2,
    "seam": -1.0,
    "size": 0.8,
    "one_part": -0.8,
    "four_parts": -0.8,
    "name": 0.6,
    "weak_start": -0.4,
    "weak_end": -0.4,
    "torn": -0.8,
}

Keywords = list[list[dict[str, Any]]]


@dataclass(frozen=True)
class Reading:
    """Some texts, with the term, role, count of documents and `Usage.edges` of each of their forms."""

    words: Words
    term_of: np.ndarray
    role_of: np.ndarray
    holders: np.ndarray
    edges: np.ndarray


def single_words(reading: Reading, weighting: Weighting, least_role: int, n: int) -> Keywords:
    """The words of at least that role with the highest weights."""
    words = reading.words
    role_of = np.where((reading.term_of >= 0) & (reading.role_of >= least_role), pk.NOUN, pk.FILLER).astype(np.uint8)
    term = reading.term_of[words.form]
    rows = Candidates.find(term, role_of[words.form], np.full_like(words.gaps, BREAK), words.starts).rows
    scores = _weights(reading, rows, reading.holders[words.form[rows[:, pk.FIRST]]], weighting)
    return _best(words, term, rows, scores, n)


def keyphrases(reading: Reading, weighting: Weighting, usage: Usage, n: int) -> Keywords:
    """Phrases and words, of which none repeats another."""
    words = reading.words
    term, role = reading.term_of[words.form], reading.role_of[words.form]
    found = Candidates.find(term, role, words.gaps, words.starts)
    rows, counts = found.rows, usage.of(found)
    first, last = rows[:, pk.FIRST].astype(np.intp), rows[:, pk.LAST].astype(np.intp)
    # The words of each candidate, (MOST_WORDS, candidates), with the last repeated as padding.
    span = np.minimum(first + np.arange(pk.MOST_WORDS)[:, None], last)
    holders = np.where(term >= 0, reading.holders[words.form], weighting.documents).take(span).min(0)
    single, recurs = rows[:, pk.PARTS] == 1, counts[:, 1] > 1
    name = ((role >= pk.CAPITALIZED) | (role == pk.TITLE) | (role == pk.NUMBER)).take(span).all(0)
    if weighting.name == "classic":
        estimate = np.where(counts[:, 0] > 1, counts[:, 0] * weighting.documents // usage.texts, 1)
        scores = _weights(
            reading, rows, np.where(span[0] == span[-1], holders, np.minimum(holders, estimate)), weighting
        )
        scores *= single | recurs | (rows[:, pk.WHOLE] > 0)
    else:
        evidence = _evidence(reading, rows, span, counts, weighting.idf(holders), weighting.documents, name)
        scores = np.exp(sum(_WEIGHTS[kind] * values for kind, values in evidence.items()))
    if weighting.documents < FEW_DOCUMENTS:
        scores *= single | recurs | (name & (role != pk.ACRONYM)[span].any(0))
    return _best(words, term, rows, scores, n)


def _weights(reading: Reading, rows: np.ndarray, holders: np.ndarray, weighting: Weighting) -> np.ndarray:
    lengths = np.diff(reading.words.starts)[rows[:, pk.TEXT]]
    return weighting.frequency(rows[:, pk.COUNT], lengths) * weighting.idf(holders)


def _evidence(
    reading: Reading,
    rows: np.ndarray,
    span: np.ndarray,
    counts: np.ndarray,
    idf: np.ndarray,
    documents: int,
    name: np.ndarray,
) -> dict[str, np.ndarray]:
    """What speaks for and against each candidate. `idf` is that of its rarest word."""
    words = reading.words
    text, first, last, latest, parts, count, whole, edges, free = np.ascontiguousarray(rows.T, np.intp)
    holders, uses, whole_in = counts.T
    within, role = span[1:] > span[:-1], reading.role_of.take(words.form)
    first_role, last_role = role.take(first), role.take(last)
    form_sizes = _sizes(words.forms)
    sizes = form_sizes[words.form].cumsum()
    size = sizes[last] - np.r_[0, sizes][first] - 1
    lone = ((np.fromiter(map(len, words.forms), np.int64) == 1) & (form_sizes > 2))[words.form]
    opening, closing = reading.edges.T.take(words.form, axis=1)
    return {
        "repeated": np.log(count),
        # Texts that name their subject name it again; other phrases come once.
        "dwelt_on": np.log((uses + 1) / (holders + 1)),
        "rare": idf / np.log(2 * documents + 2),
        "commonplace": -np.log(np.minimum(idf, 1)),
        "early": -np.log1p((first - words.starts[text]) / 10),
        # An ending sums up, though a name that comes only there is a signature.
        "restated": np.where(count > 1, 1, 0.25 * ~name) / (1 + (words.starts[text + 1] - latest) / 10),
        "whole": np.log1p(whole),
        "edges": np.bitwise_count(edges),
        "free": np.bitwise_count(free),
        "unit": np.log((whole_in + 0.5) / (holders + 1)),
        # A phrase that many documents use is a term of the field, and a word that many use is merely common.
        "established": np.where(first == last, -1, 1) * np.log(holders),
        # A word that usually ends a phrase, followed by one that usually starts one.
        "seam": (closing.take(span[:-1]) * within).max(0) + (opening.take(span[1:]) * within).max(0),
        "size": np.log(np.minimum(size, 12) / 12) + np.log(np.minimum(size, 24) / 24),
        "one_part": parts == 1,
        "four_parts": parts == 4,
        "name": name & ((words.gaps[first] != BREAK) | (last_role == pk.ACRONYM) | (parts > 1)),
        "weak_start": (first_role == pk.VAGUE) | (first_role == pk.ACTION),
        "weak_end": last_role < pk.NOUN,
        # A lone Chinese character that always touches the phrase is likely a piece of its first or last word.
        "torn": ((free & pk.OPENS == 0) & lone[first - 1]) | ((free & pk.CLOSES == 0) & lone[(last + 1) % len(lone)]),
    }


def _sizes(forms: list[str]) -> np.ndarray:
    """The bytes of each form and of a space after it."""
    lines = np.frombuffer(normalize("NFC", "\n".join([*forms, ""])).encode(), np.uint8)
    return np.diff(np.flatnonzero(lines == BREAK), prepend=-1)


def _best(words: Words, term: np.ndarray, rows: np.ndarray, scores: np.ndarray, n: int) -> Keywords:
    # Of candidates that tie, the earlier wins, and of those that start together the longer.
    order = np.argsort(rows[:, pk.FIRST].astype(np.int64) * (pk.MOST_WORDS + 1) - rows[:, pk.LAST])
    order = order[scores[order] > 0]
    picked = pk.pick(term, rows, order, scores[order].astype(np.float64, copy=False), n)
    forms, form, gaps = words.forms, words.form.data, words.gaps.data
    keywords: Keywords = [[] for _ in range(len(words.starts) - 1)]
    for (text, first, last), score in zip(rows[picked, : pk.LAST + 1].tolist(), scores[picked].tolist(), strict=True):
        written = forms[form[first]]
        for word in range(first + 1, last + 1):
            written += forms[form[word]] if gaps[word] == TOUCHING else chr(gaps[word]) + forms[form[word]]
        keywords[text].append({"term": written, "score": score})
    return keywords
