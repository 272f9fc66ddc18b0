"""Scalar quantization: rows as small integer codes, packed in the layout that the SIMD tiles read.

All features share one step, so a distance between codes is a true distance in steps, up to a known error. A word is an
int32 that holds two int16 codes or four int8 ones. A panel holds `LANES` rows word by word, so that one vector load
reads the same word of them all.
"""

from typing import NamedTuple

import numpy as np

from recserve.families.knn.exact.distances import L1, Geometry, transform_row, transform_rows
from recserve.kernels.jit import inline_kernel, kernel
from recserve.kernels.simd.neighbour_tiles import LANES

# With codes no farther than this from 0, no sum in a tile overflows.
_REACH, _L1_REACH, _INT8_REACH = 32_000, 1e9, 127
_SAMPLE = 512
UNSIGNED_OFFSET = 128
"""Added to a query's bytes, since the processor multiplies unsigned bytes by signed ones."""


class Quantizer(NamedTuple):
    """A coordinate is clamped to within `reach` of `middle`, both float64[features], and rounded to whole steps."""

    middle: np.ndarray
    reach: np.ndarray
    step: float
    is_int8: bool
    """Whether the codes fit int8. Otherwise they fit int16."""


def trimmed_range(points: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The middle and half the range of each transformed feature, float64[features] each, without far outliers."""
    sample = points[np.linspace(0, len(points) - 1, min(len(points), _SAMPLE)).astype(np.intp)]
    transformed = np.empty(sample.shape)
    transform_rows(sample, geometry, transformed)
    ordered = transformed.T.copy()
    ordered.sort(axis=1)
    trim = len(sample) // 100
    low, high = ordered[:, trim], ordered[:, -1 - trim]
    # A few far rows must not widen the step for all the others.
    margin = np.where(high > low, 8 * (high - low), np.inf)
    low, high = np.maximum(ordered[:, 0], low - margin), np.minimum(ordered[:, -1], high + margin)
    return (low + high) / 2, (high - low) / 2


def fit_quantizer(middle: np.ndarray, half: np.ndarray, metric: int, is_int8: bool) -> Quantizer:
    """The smallest step with which the range fits the codes. It affects speed, never the answer."""
    least_step, reach = max(1e-12 * np.abs(middle).max(), 1e-150), 1.5 * half
    if is_int8:
        step = max(half.max() / _INT8_REACH, least_step)
        reach = np.full_like(half, _INT8_REACH * step)
    elif metric == L1:
        step = max(reach.max() / _REACH, reach.sum() / _L1_REACH, least_step)
    else:
        step = max(np.sqrt(np.sum(reach**2)) / _REACH, least_step)
    return Quantizer(middle, reach, float(step), is_int8)


@kernel
def quantize(
    points: np.ndarray, geometry: Geometry, quantizer: Quantizer
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The int16 codes[rows, features] of points[rows, features], padded with zeros to whole words.

    Three float64[rows] follow: the factor from `transform_row`, and how many steps rounding and clamping moved the row.
    """
    (middle, reach, step, is_int8), (count, width) = quantizer, points.shape
    codes = np.zeros((count, width + -width % (4 if is_int8 else 2)), np.int16)
    inverse_norms, rounding_errors, clamping_errors = np.empty(count), np.empty(count), np.empty(count)
    transformed, inverse, is_l1 = np.empty(width), 1 / step, geometry.metric == L1
    for row in range(count):
        inverse_norms[row], rounding, clamping = transform_row(points, row, geometry, transformed), 0.0, 0.0
        for at in range(width):
            value = transformed[at] - middle[at]
            within = min(max(value, -reach[at]), reach[at])
            code = np.rint(within * inverse)
            codes[row, at] = np.int32(code)
            rounded, clamped = abs(within * inverse - code), max(abs(value) - reach[at], 0.0) * inverse
            rounding += rounded if is_l1 else rounded * rounded
            clamping += clamped if is_l1 else clamped * clamped
        rounding_errors[row], clamping_errors[row] = (
            (rounding, clamping) if is_l1 else (np.sqrt(rounding), np.sqrt(clamping))
        )
        if not inverse_norms[row]:
            # A zero vector has no direction, so its codes bound no cosine.
            clamping_errors[row] = np.inf
    return codes, inverse_norms, rounding_errors, clamping_errors


@inline_kernel
def code_norm(codes: np.ndarray, row: int, metric: int) -> int:
    """The sum of a row's codes for L1, and otherwise of their squares.

    The distance between codes (squared, except for L1) is norm(x) + norm(q) - 2 * the sum that a tile computes.
    """
    norm = 0
    for at in range(codes.shape[1]):
        norm += codes[row, at] if metric == L1 else codes[row, at] * codes[row, at]
    return norm


@kernel
def as_words(codes: np.ndarray, is_int8: bool, offset: np.int64) -> np.ndarray:
    """int32[rows, words] of int16 codes[rows, features]. `offset` is added to int8 codes only."""
    if not is_int8:
        return codes.view(np.int32)
    narrow = np.empty(codes.shape, np.uint8)
    for row in range(len(codes)):
        for at in range(codes.shape[1]):
            narrow[row, at] = codes[row, at] + offset
    return narrow.view(np.int32)


@kernel
def pack(codes: np.ndarray, metric: int, is_int8: bool, panels: np.ndarray) -> None:
    """Write codes[rows, features] into int32 panels[ceil(rows / LANES), 1 + words, LANES].

    Word 0 is each row's starting score: -norm / 2, less what `UNSIGNED_OFFSET` will add. A higher score is nearer.
    """
    words = as_words(codes, is_int8, np.int64(0))
    for row in range(len(panels) * LANES):
        panel, lane, real = row // LANES, row % LANES, row < len(codes)
        panels[panel, 0, lane] = -(code_norm(codes, row, metric) // 2) if real else 0
        if real and is_int8:
            panels[panel, 0, lane] -= UNSIGNED_OFFSET * code_norm(codes, row, L1)
        for word in range(words.shape[1]):
            panels[panel, 1 + word, lane] = words[row, word] if real else 0


def empty_panels(count: int, width: int, is_int8: bool) -> np.ndarray:
    """int32[panels, 1 + words, LANES] that starts on a cache line, so that no vector load straddles two."""
    panels, depth = -(-count // LANES), 1 + -(-width // (4 if is_int8 else 2))
    size = panels * depth * LANES
    spare = np.empty(size + 16, np.int32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(panels, depth, LANES)
