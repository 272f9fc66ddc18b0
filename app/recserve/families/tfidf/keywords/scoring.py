"""Scoring the candidate keyphrases of some texts, and writing out the best."""

from dataclasses import dataclass
from typing import TypedDict
from unicodedata import normalize

import numpy as np

from recserve.data.text.scanning import BREAK, TOUCHING
from recserve.data.text.tokenizer import Words
from recserve.data.text.weighting import Weighting
from recserve.families.tfidf.keywords import kernels as pk
from recserve.families.tfidf.keywords.phrases import Candidates, PhraseStatistics

# Fewer documents cannot show how words combine, so there a phrase must recur or be a name.
FEW_DOCUMENTS = 20

# A log-linear model: a keyphrase scores exp(the sum of weight × feature). `_features` defines each feature.
_FEATURE_WEIGHTS = {
    "count": 0.3,
    "burstiness": 1.4,
    "idf": 0.5,
    "very_common": -2.0,
    "early": 0.4,
    "repeated_late": 2.0,
    "fills_run": 0.2,
    "run_edges": 0.3,
    "free_edges": 0.4,
    "usually_fills_run": 0.5,
    "document_count": 0.2,
    "inner_boundary": -1.0,
    "size": 0.8,
    "one_part": -0.8,
    "four_parts": -0.8,
    "name": 0.6,
    "weak_start": -0.4,
    "weak_end": -0.4,
    "split_word": -0.8,
}


class Keyword(TypedDict):
    """A word or phrase as its text first writes it."""

    term: str
    score: float


Keywords = list[list[Keyword]]


@dataclass(frozen=True)
class AnalyzedTexts:
    """Some texts, and for each of their forms its term, role, number of documents and `PhraseStatistics.edges`."""

    words: Words
    term_of: np.ndarray
    role_of: np.ndarray
    document_counts: np.ndarray
    edges: np.ndarray


def single_words(texts: AnalyzedTexts, weighting: Weighting, least_role: int, n: int) -> Keywords:
    """The words of at least that role with the highest weights."""
    words = texts.words
    role_of = np.where((texts.term_of >= 0) & (texts.role_of >= least_role), pk.NOUN, pk.FILLER).astype(np.uint8)
    term = texts.term_of[words.form]
    rows = Candidates.find(term, role_of[words.form], np.full_like(words.gaps, BREAK), words.starts).rows
    scores = _tfidf(texts, rows, texts.document_counts[words.form[rows[:, pk.FIRST]]], weighting)
    return _best(words, term, rows, scores, n)


def keyphrases(texts: AnalyzedTexts, weighting: Weighting, statistics: PhraseStatistics, n: int) -> Keywords:
    """Each text's best `n` phrases and words, of which none repeats another."""
    words = texts.words
    term, role = texts.term_of[words.form], texts.role_of[words.form]
    found = Candidates.find(term, role, words.gaps, words.starts)
    rows, counts = found.rows, statistics.counts_of(found)
    first, last = rows[:, pk.FIRST].astype(np.intp), rows[:, pk.LAST].astype(np.intp)
    # The words of each candidate, (MOST_WORDS, candidates), with the last repeated as padding.
    span = np.minimum(first + np.arange(pk.MOST_WORDS)[:, None], last)
    document_counts = np.where(term >= 0, texts.document_counts[words.form], weighting.documents).take(span).min(0)
    single, recurs = rows[:, pk.PARTS] == 1, counts[:, 1] > 1
    name = ((role >= pk.CAPITALIZED) | (role == pk.TITLE) | (role == pk.NUMBER)).take(span).all(0)
    if weighting.name == "classic":
        estimate = np.where(counts[:, 0] > 1, counts[:, 0] * weighting.documents // statistics.texts, 1)
        scores = _tfidf(
            texts,
            rows,
            np.where(span[0] == span[-1], document_counts, np.minimum(document_counts, estimate)),
            weighting,
        )
        scores *= single | recurs | (rows[:, pk.WHOLE] > 0)
    else:
        features = _features(texts, rows, span, counts, weighting.idf(document_counts), weighting.documents, name)
        scores = np.exp(sum(_FEATURE_WEIGHTS[kind] * values for kind, values in features.items()))
    if weighting.documents < FEW_DOCUMENTS:
        scores *= single | recurs | (name & (role != pk.ACRONYM)[span].any(0))
    return _best(words, term, rows, scores, n)


def _tfidf(texts: AnalyzedTexts, rows: np.ndarray, document_counts: np.ndarray, weighting: Weighting) -> np.ndarray:
    lengths = np.diff(texts.words.starts)[rows[:, pk.TEXT]]
    return weighting.frequency(rows[:, pk.COUNT], lengths) * weighting.idf(document_counts)


def _features(
    texts: AnalyzedTexts,
    rows: np.ndarray,
    span: np.ndarray,
    counts: np.ndarray,
    idf: np.ndarray,
    documents: int,
    name: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each feature as an array of [candidates]. `idf` is that of a candidate's rarest word."""
    words = texts.words
    text, first, last, latest, parts, count, whole, edges, free = np.ascontiguousarray(rows.T, np.intp)
    document_counts, uses, whole_in = counts.T
    within, role = span[1:] > span[:-1], texts.role_of.take(words.form)
    first_role, last_role = role.take(first), role.take(last)
    form_sizes = _sizes(words.forms)
    sizes = form_sizes[words.form].cumsum()
    size = sizes[last] - np.r_[0, sizes][first] - 1
    lone = ((np.fromiter(map(len, words.forms), np.int64) == 1) & (form_sizes > 2))[words.form]
    opening, closing = texts.edges.T.take(words.form, axis=1)
    return {
        "count": np.log(count),
        # Texts that name their subject name it again; other phrases come once.
        "burstiness": np.log((uses + 1) / (document_counts + 1)),
        "idf": idf / np.log(2 * documents + 2),
        "very_common": -np.log(np.minimum(idf, 1)),
        "early": -np.log1p((first - words.starts[text]) / 10),
        # An ending sums up, though a name that comes only there is a signature.
        "repeated_late": np.where(count > 1, 1, 0.25 * ~name) / (1 + (words.starts[text + 1] - latest) / 10),
        "fills_run": np.log1p(whole),
        "run_edges": np.bitwise_count(edges),
        "free_edges": np.bitwise_count(free),
        "usually_fills_run": np.log((whole_in + 0.5) / (document_counts + 1)),
        # A phrase that many documents use is a term of the field, and a word that many use is merely common.
        "document_count": np.where(first == last, -1, 1) * np.log(document_counts),
        # A word that usually ends a phrase, followed by one that usually starts one.
        "inner_boundary": (closing.take(span[:-1]) * within).max(0) + (opening.take(span[1:]) * within).max(0),
        "size": np.log(np.minimum(size, 12) / 12) + np.log(np.minimum(size, 24) / 24),
        "one_part": parts == 1,
        "four_parts": parts == 4,
        "name": name & ((words.gaps[first] != BREAK) | (last_role == pk.ACRONYM) | (parts > 1)),
        "weak_start": (first_role == pk.VAGUE) | (first_role == pk.ACTION),
        "weak_end": last_role < pk.NOUN,
        # A lone Chinese character that always touches the phrase is likely a piece of its first or last word.
        "split_word": ((free & pk.OPENS == 0) & lone[first - 1])
        | ((free & pk.CLOSES == 0) & lone[(last + 1) % len(lone)]),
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
