"""Kernels that build and search the inverted index."""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel
from recserve.kernels.simd.prefetch import LINE, prefetch
from recserve.kernels.topk import clear, offer, offer_run, sort_heap, top_k

# Scores are summed for this many documents at a time, which keeps them in the processor's nearest cache.
_BLOCK_DOCUMENTS = 8192
LEAST_SCORE = 1e-30
# Looking one posting up costs about as much as walking this many.
_LOOKUP_COST = 8
# With a posting for every so many documents, reading all their sums or weights in vectors beats a walk.
DENSE_RATIO = 6
# So many postings or words are prefetched.
_PREFETCHED = 64
_NO_DOCUMENT = 2**31 - 1
# Bounds are widened by more than float32 sums can err.
_BOUND_SLACK = 1.001

RERANKED_HITS, FEEDBACK_HITS, FEEDBACK_TERMS = 30, 10, 20
_FEEDBACK_WORDS = 400
_LEAST_FEEDBACK_WEIGHT = 0.05

Postings = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""int64 offsets[terms + 1], int32 doc_ids[postings] and float32 weights[postings], the last without the idf.

Term t is in the documents `doc_ids[offsets[t]:offsets[t + 1]]`, in ascending order. The weights of the terms that many
documents hold are also in float32 dense[rows, documents], which comes last, after their ascending int64 terms[rows].
"""
ForwardIndex = tuple[np.ndarray, np.ndarray, np.ndarray]
"""int32 form[words], int64 starts[documents + 1] and int32 term_of[forms].

Document d is the words `form[starts[d]:starts[d + 1]]`. Form f stands for the term `term_of[f]`, or -1 for a stop word.
"""


@exact_kernel
def count_documents(form: np.ndarray, starts: np.ndarray, term_of: np.ndarray, document_counts: np.ndarray) -> None:
    """Add to document_counts[terms] how many documents of a `ForwardIndex` hold each term."""
    last_document = np.full(len(document_counts), -1, np.int32)
    for document in range(len(starts) - 1):
        for word in range(starts[document], starts[document + 1]):
            term = term_of[form[word]]
            if term >= 0:
                document_counts[term] += last_document[term] != document
                last_document[term] = document


@exact_kernel
def fill_postings(
    form: np.ndarray,
    starts: np.ndarray,
    term_of: np.ndarray,
    first: int,
    cursors: np.ndarray,
    doc_ids: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The second pass of a counting sort: write the postings of a `ForwardIndex`, whose documents start at `first`.

    `cursors` is int64[terms], where each term's next posting goes. `doc_ids` and `counts` are [postings].
    """
    last_document = np.full(len(cursors), -1, np.int32)
    for document in range(len(starts) - 1):
        for word in range(starts[document], starts[document + 1]):
            term = term_of[form[word]]
            if term >= 0:
                cursors[term] += last_document[term] != document
                last_document[term] = document
                doc_ids[cursors[term] - 1] = first + document
                counts[cursors[term] - 1] += 1


@inline_kernel
def _dense_row(postings: Postings, term: int) -> int:
    """The term's row of `dense`, or -1."""
    offsets, _, _, dense_terms, dense = postings
    is_dense = DENSE_RATIO * (offsets[term + 1] - offsets[term]) > dense.shape[1]
    return int(np.searchsorted(dense_terms, term)) if is_dense else -1


@exact_kernel
def _add_row(sums: np.ndarray, factor: np.float32, weights: np.ndarray) -> None:
    for at in range(len(weights)):
        sums[at] += factor * weights[at]


@inline_kernel
def _prefetch_postings(postings: Postings, terms: np.ndarray) -> None:
    """Most terms have few postings, so waiting for the first ones to reach the cache is most of the work."""
    offsets, doc_ids, weights, _, _ = postings
    for term in terms:
        for posting in range(offsets[term], min(offsets[term + 1], offsets[term] + _PREFETCHED) + LINE - 1, LINE):
            prefetch(doc_ids, posting)
            prefetch(weights, posting)


@exact_kernel
def _add_terms(
    postings: Postings, terms: np.ndarray, factors: np.ndarray, documents: np.ndarray, sums: np.ndarray
) -> None:
    """Add factor × weight to sums[documents] for each of the terms, finding the postings by binary search."""
    offsets, doc_ids, weights, _, dense = postings
    places = np.empty(len(documents), np.uint64)
    for term, factor in zip(terms, factors):  # noqa: B905  numba has no `strict`.
        row = _dense_row(postings, term)
        if row >= 0:
            for at in range(len(documents)):
                sums[at] += factor * dense[row, np.uint32(documents[at])]
            continue
        size = np.uint64(offsets[term + 1] - offsets[term])
        for at in range(len(documents)):
            places[at] = offsets[term]
        # The binary searches go in step, so that the processor waits for all their memory at once.
        while size > 1:
            half = size >> np.uint64(1)
            for at in range(len(documents)):
                places[at] += half * np.uint64(doc_ids[places[at] + half] <= documents[at])
            size -= half
        for at in range(len(documents)):
            if doc_ids[places[at]] == documents[at]:
                sums[at] += factor * weights[places[at]]


@exact_kernel
def max_score(
    postings: Postings, query: tuple, scales: np.ndarray, floor: float, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `n` documents with the highest sum of factor × weight, and those sums, by MaxScore (Turtle and Flood, 1995).

    `query` is (terms, factors, bounds), each [query terms], and the terms from i on add at most `bounds[i]` to any
    score. A term is essential while its bound reaches the n-th best score. The others cannot make a document a hit, so
    they only add to documents that an essential term found: by a walk over their postings if these are few, else by
    lookups. While a dense term is essential, every document is scored, and dense terms are added in vectors.

    Each sum is multiplied by float32 scales[documents], unless that is empty. Scores under `floor` are left out.
    """
    offsets, doc_ids, weights, _, dense = postings
    terms, factors, bounds = query
    best, scores = np.empty(n, np.int32), np.empty(n, np.float32)
    clear(scores, best)
    scores[:] = floor
    begins, ends = np.empty(len(terms), np.int64), np.empty(len(terms), np.int64)
    rows, done = np.empty(len(terms), np.int64), 0
    for at, term in enumerate(terms):
        ends[at], rows[at] = offsets[term], _dense_row(postings, term)
    sums = np.zeros(_BLOCK_DOCUMENTS, np.float32)
    candidates, totals = np.empty(_BLOCK_DOCUMENTS + 1, np.int32), np.empty(_BLOCK_DOCUMENTS + 1, np.float32)
    while done < dense.shape[1]:
        essential, first, work, is_dense = 0, _NO_DOCUMENT, 0, False
        while essential < len(terms) and bounds[essential] >= scores[0]:
            if rows[essential] >= 0:
                first, is_dense = done, True
            elif ends[essential] < offsets[terms[essential] + 1]:
                first = min(first, doc_ids[ends[essential]])
            essential, work = essential + 1, work + offsets[terms[essential] + 1] - offsets[terms[essential]]
        if first == _NO_DOCUMENT:
            break
        walked, done = len(terms) if is_dense else essential, first + _BLOCK_DOCUMENTS
        while walked < len(terms) and rows[walked] < 0:
            if offsets[terms[walked] + 1] - offsets[terms[walked]] > _LOOKUP_COST * work:
                break
            walked += 1
        for at in range(walked):
            if rows[at] >= 0:
                _add_row(sums, factors[at], dense[rows[at]][first:done])
                continue
            posting, end, factor = np.uint64(ends[at]), np.uint64(offsets[terms[at] + 1]), factors[at]
            while posting < end and doc_ids[posting] < first:
                posting += np.uint64(1)
            # A term that is not essential adds only to sums above 0.
            begins[at], least = posting, np.float32(-1 if at < essential else 0)
            while posting < end and doc_ids[posting] - first < _BLOCK_DOCUMENTS:
                place = np.uint64(doc_ids[posting] - first)
                sums[place] += factor * weights[posting] * np.float32(sums[place] > least)
                posting += np.uint64(1)
            ends[at] = posting
        if is_dense or (
            walked == len(terms)
            and DENSE_RATIO * (ends[:essential].sum() - begins[:essential].sum()) > _BLOCK_DOCUMENTS
        ):
            for at in range(min(_BLOCK_DOCUMENTS, len(scales) - first)):
                sums[at] *= scales[np.uint64(first + at)]
            offer_run(scores, best, sums, first)
            sums[:] = 0
            continue
        for at in range(essential):
            # A document with a stronger term was met in that term's postings, which left a 0.
            least = np.float32(max(scores[0] - (bounds[walked] if walked < len(terms) else 0), LEAST_SCORE))
            kept = np.uint64(0)
            for walked_posting in range(np.uint64(begins[at]), np.uint64(ends[at])):
                document = doc_ids[walked_posting]
                score, sums[np.uint64(document - first)] = sums[np.uint64(document - first)], 0
                if len(scales):
                    score *= scales[document]
                candidates[kept], totals[kept] = document, score
                kept += np.uint64(score >= least)
            if kept and walked < len(terms):
                _add_terms(postings, terms[walked:], factors[walked:], candidates[:kept], totals)
            for candidate in range(kept):
                if totals[candidate] >= scores[0]:
                    offer(scores, best, totals[candidate], candidates[candidate])
    found = sort_heap(scores, best)
    return best[:found], scores[:found]


@exact_kernel
def _prepare_query(
    postings: Postings, idf: np.ndarray, max_weights: np.ndarray, query_terms: np.ndarray, n: int
) -> tuple[tuple, float]:
    """A query for `max_score` with its strongest terms first, and a score that `n` documents are sure to reach.

    `query_terms` is int32[query words], and may hold repeats and -1. `idf` and `max_weights` are float32[terms].
    """
    offsets, _, weights, _, _ = postings
    distinct, idf_sums, term_bounds, count = (
        query_terms.copy(),
        np.zeros(len(query_terms), np.float32),
        np.empty(len(query_terms), np.float32),
        0,
    )
    slots = np.zeros(2 * len(query_terms) + 1, np.int32)
    for term in query_terms:
        if term >= 0:
            slot = (np.int64(term) * 2654435761 >> 16) % len(slots)
            while slots[slot] and distinct[slots[slot] - 1] != term:
                slot = (slot + 1) % len(slots)
            if not slots[slot]:
                distinct[count], slots[slot], count = term, count + 1, count + 1
            at = slots[slot] - 1
            idf_sums[at] += idf[term]
            term_bounds[at] = idf_sums[at] * max_weights[term]
    terms, bounds = top_k(term_bounds[:count], count)
    factors, floor, later = np.empty(count, np.float32), np.float32(LEAST_SCORE), 0.0
    for at in range(count - 1, -1, -1):
        later += bounds[at]
        terms[at], factors[at], bounds[at] = distinct[terms[at]], idf_sums[terms[at]], later * _BOUND_SLACK
    _prefetch_postings(postings, terms)
    for at, term in enumerate(terms):
        if offsets[term + 1] - offsets[term] >= n:
            sample = weights[offsets[term] : min(offsets[term + 1], offsets[term] + 3 * n)]
            floor = max(floor, factors[at] * top_k(sample, n)[1][n - 1])
            break
    return (terms, factors, bounds), np.float64(floor)


@exact_kernel
def _feedback_terms(
    text: ForwardIndex, idf: np.ndarray, hits: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `FEEDBACK_TERMS` terms that best describe the hits, and their sums of score⁴ × count / length × idf."""
    form, starts, term_of = text
    slots = np.zeros(8192, np.int16)
    terms, sums = np.empty(len(hits) * _FEEDBACK_WORDS, np.int32), np.empty(len(hits) * _FEEDBACK_WORDS, np.float32)
    distinct = 0
    for hit in hits:
        for word in range(starts[hit], min(starts[hit + 1], starts[hit] + 2 * _PREFETCHED), LINE):
            prefetch(form, word)
    for rank, hit in enumerate(hits):
        length = min(starts[hit + 1] - starts[hit], _FEEDBACK_WORDS)
        share = (scores[rank] / scores[0]) ** 4 / length
        if share * length < _LEAST_FEEDBACK_WEIGHT:
            break
        for word in range(starts[hit], starts[hit] + length):
            term = term_of[form[word]]
            if term < 0:
                continue
            slot = term * 40503 & 8191
            while slots[slot] and terms[slots[slot] - 1] != term:
                slot = (slot + 1) & 8191
            if not slots[slot]:
                terms[distinct], sums[distinct] = term, 0
                distinct += 1
                slots[slot] = distinct
            sums[slots[slot] - 1] += share * idf[term]
    chosen, strengths = top_k(sums[:distinct], FEEDBACK_TERMS)
    for at in range(len(chosen)):
        chosen[at] = terms[chosen[at]]
    return chosen, strengths


@exact_kernel
def _rerank_by_feedback(
    postings: Postings, text: ForwardIndex, idf: np.ndarray, query_length: int, hits: np.ndarray, scores: np.ndarray
) -> None:
    """Pseudo-relevance feedback: raise the scores[hits] in place by the terms of the first few hits.

    Those terms together weigh as much as the `query_length` terms of the query.
    """
    terms, strengths = _feedback_terms(text, idf, hits[:FEEDBACK_HITS], scores)
    _prefetch_postings(postings, terms)
    total = 0.0
    for strength in strengths:
        total += strength
    gains = np.zeros(len(hits), np.float32)
    for rank, term in enumerate(terms):
        strengths[rank] = query_length * strengths[rank] / total * idf[term]
    _add_terms(postings, terms, strengths, hits, gains)
    for at in range(len(hits)):
        # None gains more than the first, so that a search for one known document is not led astray.
        scores[at] += min(gains[at], gains[0])


@exact_kernel
def search(
    postings: Postings,
    text: ForwardIndex,
    by_term: tuple,
    queries: tuple,
    feedback: bool,
    best: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill int32 best[queries, n] and float32 scores[queries, n]. Places without a hit keep their values.

    `by_term` is each term's idf and highest weight, float32[terms] each. `queries` is int32 terms[words] and int64
    starts[queries + 1].
    """
    (idf, max_weights), (query_terms, query_starts) = by_term, queries
    n, unscaled = best.shape[1], np.empty(0, np.float32)
    for query in range(len(best)):
        terms = query_terms[query_starts[query] : query_starts[query + 1]]
        wanted = max(n, RERANKED_HITS) if feedback else n
        prepared, floor = _prepare_query(postings, idf, max_weights, terms, wanted)
        hits, sums = max_score(postings, prepared, unscaled, floor, wanted)
        if feedback and len(hits) > 1:
            # Scores only rise, so the reranked hits stay ahead of the rest and `n` changes no order.
            _rerank_by_feedback(postings, text, idf, len(prepared[0]), hits[:RERANKED_HITS], sums[:RERANKED_HITS])
        ranks, sums = top_k(sums, n)
        for at, rank in enumerate(ranks):
            best[query, at], scores[query, at] = hits[rank], sums[at]
