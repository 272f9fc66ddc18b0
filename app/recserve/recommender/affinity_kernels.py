"""The terms of the factors, for only those items that they could bring to the top of a list."""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.prefetch import prefetch
from recserve.kernels.topk import top_k
from recserve.recommender.ranking.kernels import Curve, curve_at, curve_for

CODED_GROWTH = 1.2
"""Rounding to 8 bits lengthens a vector of up to 2,500 factors by less than this."""
_GROUPS = 32
# Past this share of the items, a scan of all is quicker.
_MOST_SHARE = 0.1
# So is a scan of a catalogue with fewer items than this for each result.
_FEWEST_ITEMS_A_RESULT = 250
_ROUNDING = 1e-3
_LOWEST = np.finfo(np.float32).min


@exact_kernel
def _leading(scores: np.ndarray, count: int) -> np.float32:
    """A score that a few times `count` items reach: the lowest peak of that many groups. A heap takes far longer."""
    groups = -(-count // _GROUPS) * _GROUPS
    peaks = np.full(8 * groups, -np.inf, np.float32)
    for start in range(0, len(scores), len(peaks)):
        run = scores[start : start + len(peaks)]
        for at in range(len(run)):
            peaks[at] = run[at] if run[at] > peaks[at] else peaks[at]
    least = np.float32(np.inf)
    for group in range(groups):
        peak = peaks[group::groups].max()
        least = peak if -np.inf < peak < least else least
    return least


@exact_kernel
def _reaching(scores: np.ndarray, least: np.float32, found: np.ndarray) -> int:
    """Write the places of the scores from `least` up to `found`. Returns how many, or -1 if they do not fit."""
    # Comparing vectorizes, and the few marks are then looked for eight at a time.
    marks, count = np.zeros(-(-len(scores) // 8) * 8, np.uint8), 0
    for at in range(len(scores)):
        marks[at] = scores[at] >= least
    for word, eight in enumerate(marks.view(np.uint64)):
        if eight:
            if count + 8 > len(found):
                return -1
            for at in range(8):
                found[np.uint64(count)] = 8 * word + at
                count += marks[np.uint64(8 * word + at)]
    return count


@exact_kernel
def _ceiling(curve: Curve, reach: float) -> float:
    """The most that a curve adds for a value within `reach` of 0."""
    low, high, early, late = curve
    return curve_at((low, high, abs(early), abs(late)), reach)


@exact_kernel
def _whole_scores(
    scores: np.ndarray, items: np.ndarray, spared: np.ndarray, factors: tuple, curves: tuple[Curve, Curve]
) -> np.ndarray:
    """The scores of these items with both terms."""
    codes, scales, query, step, unit = factors
    totals = np.empty(len(items), np.float32)
    for item in items:
        prefetch(codes, item * codes.shape[1])
        prefetch(codes, (item + 1) * codes.shape[1] - 1)
        prefetch(scales, item * 2)
    for at, item in enumerate(items):
        totals[at], place = scores[item], np.searchsorted(spared, item) if len(spared) else 0
        if item < len(codes) and not (place < len(spared) and spared[place] == item):
            dot = np.int32(0)
            for f in range(len(query)):
                dot = np.int32(dot + np.int32(codes[item, f]) * np.int32(query[f]))
            product = np.float32(dot) * np.float32(step) * scales[item, 0]
            totals[at] += curve_at(curves[0], product)
            totals[at] += curve_at(curves[1], product * scales[item, 1] * np.float32(unit))
    return totals


@exact_kernel
def add_to_contenders(
    scores: np.ndarray,
    count: int,
    spared: np.ndarray,
    codes: np.ndarray,
    scales: np.ndarray,
    query: np.ndarray,
    step: float,
    unit: float,
    longest: float,
    curves: np.ndarray,
    length: float,
) -> bool:
    """Add both curves to each score that could then be among the best `count`; or, if too many could, return False.

    An item's product is codes[item] @ query * step * scales[item, 0], and its angle that * scales[item, 1] * unit.
    No coded vector is longer than `longest`. The `spared` items, ascending, and those past the codes get nothing.
    """
    if len(scores) < _FEWEST_ITEMS_A_RESULT * count:
        return False
    both, factors = (curve_for(curves[0], length), curve_for(curves[1], length)), (codes, scales, query, step, unit)
    items = np.empty(int(_MOST_SHARE * len(scores)), np.int32)
    # The whole scores of the leaders set a bar, which the others must be able to reach.
    found, least = _reaching(scores, _leading(scores, count), items), _LOWEST
    if found < 0:
        return False
    if found >= count:
        bar = top_k(_whole_scores(scores, items[:found], spared, factors, both), count)[1][-1]
        ceiling = _ceiling(both[0], longest / unit) + _ceiling(both[1], CODED_GROWTH)
        least = np.float32(bar - ceiling - _ROUNDING)
    found = _reaching(scores, least, items)
    for at, score in enumerate(_whole_scores(scores, items[: max(found, 0)], spared, factors, both)):
        scores[items[at]] = score
    return found >= 0
