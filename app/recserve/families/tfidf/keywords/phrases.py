"""Candidate keyphrases, and their statistics over the collection."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recserve.data.text.tokenizer import Words
from recserve.families.tfidf.keywords import kernels
from recserve.families.tfidf.keywords.kernels import CLOSES, COUNT, OPENS, WHOLE
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress

# Phrases are sought in this many words of a text, which bounds the memory that one text can take.
LONGEST_TEXT = 200_000
_BLOCK_WORDS, _GROUPED_ROWS = 1 << 16, 1 << 19


@dataclass(frozen=True)
class Candidates:
    """The output of `find_candidates`: keys[candidates], rows[candidates, COLUMNS] and the marks[words] of the runs."""

    keys: np.ndarray
    rows: np.ndarray
    marks: np.ndarray

    @classmethod
    def find(cls, term: np.ndarray, role: np.ndarray, gaps: np.ndarray, starts: np.ndarray) -> "Candidates":
        """`term`, `role` and `gaps` have an entry for each word."""
        marks = kernels.mark_runs(role, gaps)
        most = kernels.MOST_PARTS * int(np.count_nonzero(marks))
        longest = int(np.diff(starts).max(initial=0))
        slots = np.full(2 << min(most, kernels.MOST_PARTS * longest).bit_length(), -1, np.int32)
        keys, rows = np.empty(most, np.uint64), np.empty((most, kernels.COLUMNS), np.int32)
        found = kernels.find_candidates(term, role, marks, starts, slots, keys, rows)
        return cls(keys[:found], rows[:found], marks)


@dataclass(frozen=True, eq=False)
class PhraseStatistics:
    """How a sample of `texts` documents uses its phrases and words.

    - `keys` is uint64[phrases], sorted: the hashes of the candidates that two or more documents hold.
    - `counts` is int32[phrases, 3]: the documents that hold each, its uses, and the documents where it fills a run.
    - `edges` is float32[forms, 2]: the shares of each form's uses that open and that close a run.
    - `roles` is uint8[forms].
    """

    texts: int
    keys: np.ndarray
    counts: np.ndarray
    edges: np.ndarray
    roles: np.ndarray | None = None

    @classmethod
    def learn(cls, words: Words, term_of: np.ndarray, role_of: np.ndarray, progress: Progress) -> "PhraseStatistics":
        def find_block(start: int, stop: int) -> tuple[pl.DataFrame, np.ndarray]:
            starts = words.starts[start : stop + 1]
            form, gaps = words.form[starts[0] : starts[-1]], words.gaps[starts[0] : starts[-1]]
            found = Candidates.find(term_of[form], role_of[form], gaps, starts - starts[0])
            columns = {"key": found.keys, "uses": found.rows[:, COUNT], "whole": found.rows[:, WHOLE] > 0}
            return pl.DataFrame(columns), found.marks

        texts = len(words.starts) - 1
        frames, marks = zip(
            *map_blocks(find_block, texts, texts_per_block(texts, len(words.form)), progress), strict=True
        )
        phrases = _recurring(pl.concat(frames))
        counts = np.ascontiguousarray(phrases.drop("key").cast(pl.Int32).to_numpy())
        edges = _edge_shares(words, np.concatenate(marks))
        return cls(texts, phrases["key"].to_numpy(writable=True), counts, edges, role_of)

    def counts_of(self, found: Candidates) -> np.ndarray:
        """int32[candidates, 3]: the `counts` of each candidate, and no less than its own text shows."""
        counts = np.stack([np.ones(len(found.keys), np.int32), found.rows[:, COUNT], found.rows[:, WHOLE] > 0], 1)
        if len(self.keys):
            # Binary searches for sorted keys read much the same memory, and so hit the cache.
            order = found.keys.argsort()
            sought = found.keys[order]
            places = np.minimum(np.searchsorted(self.keys, sought), len(self.keys) - 1)
            known = np.flatnonzero(self.keys[places] == sought)
            rows = order[known]
            counts[rows] = np.maximum(counts.take(rows, axis=0), self.counts.take(places[known], axis=0))
        return counts


def texts_per_block(texts: int, words: int) -> int:
    return max(texts * _BLOCK_WORDS // (words + texts + 1), 1)


def _recurring(candidates: pl.DataFrame) -> pl.DataFrame:
    """The keys in two or more rows, sorted, with their sums."""
    # Nearly all keys come once, and a table of them all would be the largest thing in a fit.
    parts, key = len(candidates) // _GROUPED_ROWS + 1, pl.col("key")
    groups = (candidates.filter(key % parts == part).group_by(key) for part in range(parts))
    sums = (group.agg(pl.len(), pl.sum("uses"), pl.sum("whole")).filter(pl.col("len") > 1) for group in groups)
    return pl.concat(sums).sort(key)


def _edge_shares(words: Words, marks: np.ndarray) -> np.ndarray:
    # Add-one smoothing keeps a rare word near a half.
    forms = len(words.forms)
    at_edge = [np.bincount(words.form[marks & edge > 0], minlength=forms) + 1 for edge in (OPENS, CLOSES)]
    return (np.stack(at_edge, 1) / (np.bincount(words.form, minlength=forms)[:, None] + 2)).astype(np.float32)
