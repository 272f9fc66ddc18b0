"""Loops over the inverted index. Term t is in the documents `holders[offsets[t]:offsets[t + 1]]`, in order."""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel
from recserve.kernels.simd.prefetch import LINE, prefetch
from recserve.kernels.topk import clear, offer, offer_run, sort_heap, top_k

# Scores are summed for this many documents at a time, which keeps them in the processor's nearest cache.
_STRETCH = 8192
LEAST_SCORE = 1e-30
# Looking one posting up costs about as much as walking this many.
_LOOKUP_COST = 8
# With a posting for every so many documents, reading all their sums in vectors beats a second walk.
_DENSE = 6
# So many postings or words are asked for ahead of their use.
_AHEAD = 64
_NO_DOCUMENT = 2**31 - 1
# Bounds are widened by more than float32 sums can err.
_ROUNDING = 1.001

POOL, FEEDBACK_HITS, FEEDBACK_TERMS = 30, 10, 20
_FEEDBACK_WORDS = 400
_LEAST_SAY = 0.05


@exact_kernel
def count_holders(form: np.ndarray, starts: np.ndarray, term_of: np.ndarray, documents: np.ndarray) -> None:
    """Add to `documents` how many hold each term."""
    latest = np.full(len(documents), -1, np.int32)
    for document in range(len(starts) - 1):
        for word in range(starts[document], starts[document + 1]):
            term = term_of[form[word]]
            if term >= 0:
                documents[term] += latest[term] != document
                latest[term] = document


@exact_kernel
def fill_postings(
    form: np.ndarray,
    starts: np.ndarray,
    term_of: np.ndarray,
    first: int,
    cursors: np.ndarray,
    holders: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Write each term's documents, numbered from `first`, and its count in each, from its cursor on."""
    latest = np.full(len(cursors), -1, np.int32)
    for document in range(len(starts) - 1):
        for word in range(starts[document], starts[document + 1]):
            term = term_of[form[word]]
            if term >= 0:
                cursors[term] += latest[term] != document
                latest[term] = document
                holders[cursors[term] - 1] = first + document
                counts[cursors[term] - 1] += 1


@inline_kernel
def _ask_ahead(postings: tuple, terms: np.ndarray) -> None:
    """Start to bring in the first postings of these terms. Most have few, so the wait is most of the work."""
    offsets, holders, weights = postings
    for term in terms:
        for posting in range(offsets[term], min(offsets[term + 1], offsets[term] + _AHEAD) + LINE - 1, LINE):
            prefetch(holders, posting)
            prefetch(weights, posting)


@exact_kernel
def _add_terms(
    postings: tuple, terms: np.ndarray, factors: np.ndarray, documents: np.ndarray, sums: np.ndarray
) -> None:
    """Add each term's factor × its weight in each of the documents to that one's sum."""
    offsets, holders, weights = postings
    places = np.empty(len(documents), np.uint64)
    for term, factor in zip(terms, factors):  # noqa: B905  numba has no `strict`.
        size = np.uint64(offsets[term + 1] - offsets[term])
        for at in range(len(documents)):
            places[at] = offsets[term]
        # The binary searches go in step, so that the processor waits for all their memory at once.
        while size > 1:
            half = size >> np.uint64(1)
            for at in range(len(documents)):
                places[at] += half * np.uint64(holders[places[at] + half] <= documents[at])
            size -= half
        for at in range(len(documents)):
            if holders[places[at]] == documents[at]:
                sums[at] += factor * weights[places[at]]


@exact_kernel
def best_sums(postings: tuple, query: tuple, scales: np.ndarray, floor: float, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The `n` documents with the highest sum of factor × weight, times their scale if there are scales.

    `query` is (terms, factors, reach), and the terms from i on add at most `reach[i]` to any score. Once that is less
    than the n-th score they lead to no document, and only add to those of the leading terms: by a walk over their
    postings if these are few, else by looking each up. Scores under `floor` are not wanted.
    """
    offsets, holders, weights = postings
    terms, factors, reach = query
    best, scores = np.empty(n, np.int32), np.empty(n, np.float32)
    clear(scores, best)
    scores[:] = floor
    begins, ends = np.empty(len(terms), np.int64), np.empty(len(terms), np.int64)
    for at, term in enumerate(terms):
        ends[at] = offsets[term]
    sums = np.zeros(_STRETCH, np.float32)
    hopefuls, totals = np.empty(_STRETCH + 1, np.int32), np.empty(_STRETCH + 1, np.float32)
    while True:
        leading, first, work = 0, _NO_DOCUMENT, 0
        while leading < len(terms) and reach[leading] >= scores[0]:
            if ends[leading] < offsets[terms[leading] + 1]:
                first = min(first, holders[ends[leading]])
            leading, work = leading + 1, work + offsets[terms[leading] + 1] - offsets[terms[leading]]
        if first == _NO_DOCUMENT:
            break
        walked = leading
        while walked < len(terms) and offsets[terms[walked] + 1] - offsets[terms[walked]] <= _LOOKUP_COST * work:
            walked += 1
        for at in range(walked):
            posting, end, factor = np.uint64(ends[at]), np.uint64(offsets[terms[at] + 1]), factors[at]
            while posting < end and holders[posting] < first:
                posting += np.uint64(1)
            # A term that does not lead adds only to sums above 0.
            begins[at], least = posting, np.float32(-1 if at < leading else 0)
            while posting < end and holders[posting] - first < _STRETCH:
                place = np.uint64(holders[posting] - first)
                sums[place] += factor * weights[posting] * np.float32(sums[place] > least)
                posting += np.uint64(1)
            ends[at] = posting
        if walked == len(terms) and _DENSE * (ends[:leading].sum() - begins[:leading].sum()) > _STRETCH:
            for at in range(min(_STRETCH, len(scales) - first)):
                sums[at] *= scales[np.uint64(first + at)]
            offer_run(scores, best, sums, first)
            sums[:] = 0
            continue
        for at in range(leading):
            # A document with a stronger term was met in that term's postings, which left a 0.
            least = np.float32(max(scores[0] - (reach[walked] if walked < len(terms) else 0), LEAST_SCORE))
            kept = np.uint64(0)
            for walked_posting in range(np.uint64(begins[at]), np.uint64(ends[at])):
                document = holders[walked_posting]
                score, sums[np.uint64(document - first)] = sums[np.uint64(document - first)], 0
                if len(scales):
                    score *= scales[document]
                hopefuls[kept], totals[kept] = document, score
                kept += np.uint64(score >= least)
            if kept and walked < len(terms):
                _add_terms(postings, terms[walked:], factors[walked:], hopefuls[:kept], totals)
            for hopeful in range(kept):
                if totals[hopeful] >= scores[0]:
                    offer(scores, best, totals[hopeful], hopefuls[hopeful])
    found = sort_heap(scores, best)
    return best[:found], scores[:found]


@exact_kernel
def _plan(postings: tuple, idf: np.ndarray, peaks: np.ndarray, asked: np.ndarray, n: int) -> tuple[tuple, float]:
    """A query for `best_sums` with its strongest terms first, and a score that `n` documents are sure to reach."""
    offsets, _, weights = postings
    distinct, weighed, most, count = asked.copy(), np.zeros(len(asked), np.float32), np.empty(len(asked), np.float32), 0
    slots = np.zeros(2 * len(asked) + 1, np.int32)
    for term in asked:
        if term >= 0:
            slot = (np.int64(term) * 2654435761 >> 16) % len(slots)
            while slots[slot] and distinct[slots[slot] - 1] != term:
                slot = (slot + 1) % len(slots)
            if not slots[slot]:
                distinct[count], slots[slot], count = term, count + 1, count + 1
            at = slots[slot] - 1
            weighed[at] += idf[term]
            most[at] = weighed[at] * peaks[term]
    terms, reach = top_k(most[:count], count)
    factors, floor, later = np.empty(count, np.float32), np.float32(LEAST_SCORE), 0.0
    for at in range(count - 1, -1, -1):
        later += reach[at]
        terms[at], factors[at], reach[at] = distinct[terms[at]], weighed[terms[at]], later * _ROUNDING
    _ask_ahead(postings, terms)
    for at, term in enumerate(terms):
        if offsets[term + 1] - offsets[term] >= n:
            sample = weights[offsets[term] : min(offsets[term + 1], offsets[term] + 3 * n)]
            floor = max(floor, factors[at] * top_k(sample, n)[1][n - 1])
            break
    return (terms, factors, reach), np.float64(floor)


@exact_kernel
def _shared_terms(text: tuple, idf: np.ndarray, hits: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms that best describe the hits, by the sum of score⁴ × count / length × idf."""
    form, starts, term_of = text
    slots = np.zeros(8192, np.int16)
    terms, sums = np.empty(len(hits) * _FEEDBACK_WORDS, np.int32), np.empty(len(hits) * _FEEDBACK_WORDS, np.float32)
    distinct = 0
    for hit in hits:
        for word in range(starts[hit], min(starts[hit + 1], starts[hit] + 2 * _AHEAD), LINE):
            prefetch(form, word)
    for rank, hit in enumerate(hits):
        length = min(starts[hit + 1] - starts[hit], _FEEDBACK_WORDS)
        share = (scores[rank] / scores[0]) ** 4 / length
        if share * length < _LEAST_SAY:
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
def _feed_back(postings: tuple, text: tuple, idf: np.ndarray, mass: int, hits: np.ndarray, scores: np.ndarray) -> None:
    """Raise the scores of the hits by the terms of the first few, which together weigh as `mass` query words."""
    terms, strengths = _shared_terms(text, idf, hits[:FEEDBACK_HITS], scores)
    _ask_ahead(postings, terms)
    total = 0.0
    for strength in strengths:
        total += strength
    gains = np.zeros(len(hits), np.float32)
    for rank, term in enumerate(terms):
        strengths[rank] = mass * strengths[rank] / total * idf[term]
    _add_terms(postings, terms, strengths, hits, gains)
    for at in range(len(hits)):
        # None gains more than the first, so that a search for one known document is not led astray.
        scores[at] += min(gains[at], gains[0])


@exact_kernel
def search(
    postings: tuple, text: tuple, by_term: tuple, queries: tuple, feedback: bool, best: np.ndarray, scores: np.ndarray
) -> None:
    """Fill a row of `best` and `scores` for each query. Rows that stay short keep the values they came with.

    `by_term` has each term's idf and highest weight.
    """
    (idf, peaks), (query_terms, query_starts) = by_term, queries
    n, unscaled = best.shape[1], np.empty(0, np.float32)
    for query in range(len(best)):
        asked = query_terms[query_starts[query] : query_starts[query + 1]]
        wanted = max(n, POOL) if feedback else n
        plan, floor = _plan(postings, idf, peaks, asked, wanted)
        hits, sums = best_sums(postings, plan, unscaled, floor, wanted)
        if feedback and len(hits) > 1:
            # Scores only rise, so the pool stays ahead of the rest and `n` changes no order.
            _feed_back(postings, text, idf, len(plan[0]), hits[:POOL], sums[:POOL])
        ranks, sums = top_k(sums, n)
        for at, rank in enumerate(ranks):
            best[query, at], scores[query, at] = hits[rank], sums[at]
