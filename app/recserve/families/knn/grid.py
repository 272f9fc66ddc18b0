"""Rows on a grid of small integers, laid out as the tiles read them.

`space` is (metric, centre, weights). `grid` is (middle, reach, step, coarse): a coordinate is clamped to within `reach`
of `middle` and rounded to a number of steps, which fits int8 if the grid is coarse, and int16 otherwise.
"""

import numpy as np

from recserve.families.knn.measuring import L1, place, place_all
from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.simd.neighbour_tiles import LANES

# Within this distance of the grid's middle, no sum in a tile overflows.
_REACH, _L1_REACH, _COARSE_REACH = 32_000, 1e9, 127
_SAMPLE = 512
UNSIGNED = 128
"""Added to a query's bytes, since the processor multiplies unsigned bytes by signed ones."""


def usual_range(points: np.ndarray, space: tuple) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the placed rows, and half their range along each feature, from a sample."""
    sample = points[np.linspace(0, len(points) - 1, min(len(points), _SAMPLE)).astype(np.intp)]
    placed = np.empty(sample.shape)
    place_all(sample, space, placed)
    ordered = placed.T.copy()
    ordered.sort(axis=1)
    trim = len(sample) // 100
    low, high = ordered[:, trim], ordered[:, -1 - trim]
    # A few far rows must not coarsen the grid for all the others.
    margin = np.where(high > low, 8 * (high - low), np.inf)
    low, high = np.maximum(ordered[:, 0], low - margin), np.minimum(ordered[:, -1], high + margin)
    return (low + high) / 2, (high - low) / 2


def fit_grid(middle: np.ndarray, half: np.ndarray, metric: int, coarse: bool) -> tuple:
    """The grid affects speed, never the answer."""
    least, reach = max(1e-12 * np.abs(middle).max(), 1e-150), 1.5 * half
    if coarse:
        step = max(half.max() / _COARSE_REACH, least)
        reach = np.full_like(half, _COARSE_REACH * step)
    elif metric == L1:
        step = max(reach.max() / _REACH, reach.sum() / _L1_REACH, least)
    else:
        step = max(np.sqrt(np.sum(reach**2)) / _REACH, least)
    return middle, reach, float(step), coarse


@kernel
def snap(points: np.ndarray, space: tuple, grid: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each point's nearest place on the grid, as int16 codes[rows, width], padded to a whole number of int32.

    Then for each, what `place` shrunk it by, and how many steps rounding and clamping moved it.
    """
    (middle, reach, step, coarse), (count, width) = grid, points.shape
    codes = np.zeros((count, width + -width % (4 if coarse else 2)), np.int16)
    shrink, rounded, clamped = np.empty(count), np.empty(count), np.empty(count)
    placed, inverse, summed = np.empty(width), 1 / step, space[0] == L1
    for row in range(count):
        shrink[row], off, beyond = place(points, row, space, placed), 0.0, 0.0
        for at in range(width):
            value = placed[at] - middle[at]
            within = min(max(value, -reach[at]), reach[at])
            code = np.rint(within * inverse)
            codes[row, at] = np.int32(code)
            near, far = abs(within * inverse - code), max(abs(value) - reach[at], 0.0) * inverse
            off += near if summed else near * near
            beyond += far if summed else far * far
        rounded[row], clamped[row] = (off, beyond) if summed else (np.sqrt(off), np.sqrt(beyond))
        if not shrink[row]:
            # Without a length it has no direction, and its place says nothing of its cosine.
            clamped[row] = np.inf
    return codes, shrink, rounded, clamped


@inline_kernel
def size_of(codes: np.ndarray, row: int, metric: int) -> int:
    """A distance on the grid (squared, but for L1) is size(x) + size(q) - 2 * the sum that a tile computes."""
    size = 0
    for at in range(codes.shape[1]):
        size += codes[row, at] if metric == L1 else codes[row, at] * codes[row, at]
    return size


@kernel
def as_words(codes: np.ndarray, coarse: bool, offset: np.int64) -> np.ndarray:
    """int32[rows, words]: the codes in pairs, or if they are coarse in fours, with `offset` added."""
    if not coarse:
        return codes.view(np.int32)
    narrow = np.empty(codes.shape, np.uint8)
    for row in range(len(codes)):
        for at in range(codes.shape[1]):
            narrow[row, at] = codes[row, at] + offset
    return narrow.view(np.int32)


@kernel
def pack(codes: np.ndarray, metric: int, coarse: bool, panels: np.ndarray) -> None:
    """Lay codes out as the tiles read them. A row's starting score takes away what `UNSIGNED` will add."""
    words = as_words(codes, coarse, np.int64(0))
    for row in range(len(panels) * LANES):
        panel, lane, real = row // LANES, row % LANES, row < len(codes)
        panels[panel, 0, lane] = -(size_of(codes, row, metric) // 2) if real else 0
        if real and coarse:
            panels[panel, 0, lane] -= UNSIGNED * size_of(codes, row, L1)
        for word in range(words.shape[1]):
            panels[panel, 1 + word, lane] = words[row, word] if real else 0


def empty_panels(count: int, width: int, coarse: bool) -> np.ndarray:
    """int32[panels, 1 + words, LANES] that starts on a cache line, so that no vector load straddles two."""
    panels, depth = -(-count // LANES), 1 + -(-width // (4 if coarse else 2))
    size = panels * depth * LANES
    spare = np.empty(size + 16, np.int32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(panels, depth, LANES)
