"""Building a balanced k-d tree over the quantized rows, int16 codes[rows, features]. `scan.py` searches it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from recserve.kernels.jit import kernel
from recserve.kernels.pool import map_blocks

LEAF_ROWS = 64
_ROW_BITS = 2**32 - 1
_SAMPLED_ROWS = 16


class KdTree(NamedTuple):
    """Node 1 is the root, and node i has the children 2i and 2i + 1. Each leaf is a run of `LEAF_ROWS` sorted rows."""

    boxes: np.ndarray
    """int32[nodes, 2, features]: the least and greatest codes below each node."""
    first_rows: np.ndarray
    """int32[nodes]: the lowest row number below each. Ties go to it, so a search can skip nodes of duplicates."""


NO_TREE = KdTree(np.empty((0, 2, 0), np.int32), np.zeros(2, np.int32))


def sort_rows(codes: np.ndarray) -> np.ndarray:
    """int32[rows]: an order in which each node is a run of rows, split at the median of its widest feature."""
    keys = np.arange(len(codes), dtype=np.int64)

    def halve(size: int, start: int, stop: int) -> None:
        run = keys[start:stop]
        _key_by_widest(codes, run, size)
        whole = len(run) // size * size
        run[:whole].reshape(-1, size).partition(size // 2, axis=1)
        if len(run) - whole > size // 2:
            run[whole:].partition(size // 2)

    size = _leaf_count(len(codes)) * LEAF_ROWS
    while size > LEAF_ROWS:
        map_blocks(partial(halve, size), len(keys), max(size, 1 << 16))
        size //= 2
    return (keys & _ROW_BITS).astype(np.int32)


def build(codes: np.ndarray, order: np.ndarray) -> KdTree:
    """The tree of codes that are already in the `order` of `sort_rows`."""
    boxes = np.empty((2 * _leaf_count(len(codes)), 2, codes.shape[1]), np.int32)
    # A node without rows gets a box that is far from everything.
    boxes[:, 0], boxes[:, 1] = 2**30, -(2**30)
    first_rows = np.full(len(boxes), len(codes), np.int32)
    _fill_boxes(codes, order, boxes, first_rows)
    return KdTree(boxes, first_rows)


def _leaf_count(rows: int) -> int:
    return 1 << ((rows - 1) // LEAF_ROWS).bit_length()


@kernel
def _key_by_widest(codes: np.ndarray, keys: np.ndarray, size: int) -> None:
    """For each node, a run of `size` int64 keys, put the code of its widest feature in the keys' upper halves.

    The lower half is the row number, so partitioning the keys partitions the rows. Widths are judged on a sample.
    """
    for start in range(0, len(keys), size):
        count, widest, most = min(size, len(keys) - start), 0, -1
        for at in range(codes.shape[1]):
            low, high = 2**15, -(2**15)
            for sampled in range(_SAMPLED_ROWS):
                code = codes[keys[start + sampled * count // _SAMPLED_ROWS] & _ROW_BITS, at]
                low, high = min(low, code), max(high, code)
            if high - low > most:
                widest, most = at, high - low
        for place in range(start, start + count):
            row = keys[place] & _ROW_BITS
            keys[place] = np.int64(codes[row, widest]) << 32 | row


@kernel
def _fill_boxes(codes: np.ndarray, order: np.ndarray, boxes: np.ndarray, first_rows: np.ndarray) -> None:
    """Fill the arrays of a `KdTree`, from the leaves up."""
    leaves = len(boxes) // 2
    for row in range(len(codes)):
        node = leaves + row // LEAF_ROWS
        first_rows[node] = min(first_rows[node], order[row])
        for at in range(codes.shape[1]):
            boxes[node, 0, at] = min(boxes[node, 0, at], codes[row, at])
            boxes[node, 1, at] = max(boxes[node, 1, at], codes[row, at])
    for node in range(leaves - 1, 0, -1):
        first_rows[node] = min(first_rows[2 * node], first_rows[2 * node + 1])
        for at in range(codes.shape[1]):
            boxes[node, 0, at] = min(boxes[2 * node, 0, at], boxes[2 * node + 1, 0, at])
            boxes[node, 1, at] = max(boxes[2 * node, 1, at], boxes[2 * node + 1, 1, at])
