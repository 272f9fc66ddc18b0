"""Top-k selection with a binary heap: highest score first, ties to the lower index.

To select while it scores, a kernel keeps `scores[k]` and `indices[k]` as a heap whose root, element 0, is the worst
entry kept. It calls `clear`, then `offer` for each candidate, then `sort_heap`. For distances, offer their negatives.
"""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel

_NO_INDEX = 2**31 - 1


@inline_kernel
def _worse(score: float, index: int, other_score: float, other_index: int) -> bool:
    return score < other_score or (score == other_score and index > other_index)


@exact_kernel
def _sift_down(scores: np.ndarray, indices: np.ndarray, size: int, score: float, index: int) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(scores[child + 1], indices[child + 1], scores[child], indices[child]):
            child += 1
        if not _worse(scores[child], indices[child], score, index):
            break
        scores[at], indices[at] = scores[child], indices[child]
        at = child
    scores[at], indices[at] = score, index


@inline_kernel
def clear(scores: np.ndarray, indices: np.ndarray) -> None:
    scores[:] = -np.inf
    indices[:] = _NO_INDEX


@inline_kernel
def offer(scores: np.ndarray, indices: np.ndarray, score: float, index: int) -> None:
    """Keep the candidate if it beats the worst one kept. A score of -inf or NaN is never kept."""
    if score > -np.inf and _worse(scores[0], indices[0], score, index):
        _sift_down(scores, indices, len(scores), score, index)


@exact_kernel
def sort_heap(scores: np.ndarray, indices: np.ndarray) -> int:
    """Sort the heap best first, and return how many candidates it holds."""
    for last in range(len(scores) - 1, 0, -1):
        score, index = scores[last], indices[last]
        scores[last], indices[last] = scores[0], indices[0]
        _sift_down(scores, indices, last, score, index)
    found = len(scores)
    while found and indices[found - 1] == _NO_INDEX:
        found -= 1
    return found


@exact_kernel
def offer_run(scores: np.ndarray, indices: np.ndarray, run: np.ndarray, first: int) -> None:
    """Offer `run`, the scores of the candidates `first`, `first + 1`, and so on."""
    for start in range(0, len(run), 64):
        chunk, worst, hits = run[start : start + 64], scores[0], 0
        # Counting vectorizes, and most chunks have nothing to offer.
        for at in range(len(chunk)):
            hits += chunk[at] >= worst
        if hits:
            for at in range(len(chunk)):
                if chunk[at] >= scores[0]:
                    offer(scores, indices, chunk[at], first + start + at)


@exact_kernel
def top_k(candidates: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices and scores of the `k` best. Rule a candidate out by scoring it -inf."""
    k = min(k, len(candidates))
    scores, indices = np.empty(k, candidates.dtype), np.empty(k, np.int32)
    if k == 0:
        return indices, scores
    clear(scores, indices)
    offer_run(scores, indices, candidates, 0)
    found = sort_heap(scores, indices)
    return indices[:found], scores[:found]
