"""Numbering the values of a column in order of first appearance."""

import secrets
from typing import cast

import numpy as np
import polars as pl

from recserve.data.cells.values import FEW_CELLS
from recserve.kernels.jit import exact_kernel
from recserve.kernels.pool import CACHED_ROWS, map_blocks
from recserve.kernels.simd.internals import unmanaged_inline

_FIRST_SLOTS = 1 << 12


def factorize(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct values in order of first appearance, and each row's int32 index among them (-1 for null)."""
    if column.dtype == pl.String:
        return _factorize_text(column) if len(column) >= FEW_CELLS else _factorize_few(column)
    if _are_dense(column):
        return _factorize_dense(column)
    distinct = column.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return distinct, np.full(len(column), -1, np.int32)
    numbers = np.arange(len(distinct), dtype=np.int32)
    codes = column.replace_strict(distinct, numbers, default=-1, return_dtype=pl.Int32)
    return distinct, codes.to_numpy(writable=True)


def _are_dense(column: pl.Series) -> bool:
    """Whether the cells are integers small enough to index an array."""
    if not column.dtype.is_integer() or column.has_nulls() or column.is_empty():
        return False
    return cast(int, column.min()) >= 0 and cast(int, column.max()) < 4 * len(column)


def _factorize_dense(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Block by block, so that the column is never copied whole."""
    seen = np.zeros(cast(int, column.max()) + 1, np.int32)
    distinct, codes, count = np.empty(min(len(seen), len(column)), np.int64), np.empty(len(column), np.int32), 0
    for start in range(0, len(column), CACHED_ROWS):
        values = column.slice(start, CACHED_ROWS).cast(pl.Int64).to_numpy(writable=True)
        count = _number(values, codes[start:], seen, distinct, count)
    return pl.Series(distinct[:count].copy()).cast(column.dtype), codes


@exact_kernel
def _number(values: np.ndarray, codes: np.ndarray, seen: np.ndarray, distinct: np.ndarray, count: int) -> int:
    """Number int64 values[rows] into int32 codes[rows] by direct addressing, and return the new count of distinct ones.

    New values are added to the `count` that `distinct` has. `seen[value]` is the value's code plus 1, or 0 if it has
    none.
    """
    for at, value in enumerate(values):
        if not seen[value]:
            distinct[count] = value
            count += 1
            seen[value] = count
        codes[at] = seen[value] - 1
    return count


def _factorize_few(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    index: dict[str, int] = {}
    codes = [-1 if cell is None else index.setdefault(cell, len(index)) for cell in column.to_list()]
    return pl.Series(list(index), dtype=pl.String), np.array(codes, np.int32)


def _factorize_text(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Numbering hashes and checking the result is two to five times as quick as a cast to `pl.Categorical`."""
    if column.has_nulls():
        codes = np.full(len(column), -1, np.int32)
        distinct, codes[column.is_not_null().to_numpy()] = factorize(column.drop_nulls())
        return distinct, codes
    while True:
        # The result does not depend on the seed. A random one keeps an upload from choosing its collisions.
        first_rows, codes = _factorize_hashes(column.hash(secrets.randbits(63)).to_numpy())
        distinct = column.gather(first_rows)
        if _decodes_to(column, distinct, codes):
            return distinct, codes


def _decodes_to(column: pl.Series, distinct: pl.Series, codes: np.ndarray) -> bool:
    """False if two different values had the same hash."""

    def matches(start: int, stop: int) -> bool:
        return distinct.gather(codes[start:stop]).equals(column[start:stop])

    return all(map_blocks(matches, len(column), CACHED_ROWS))


def _factorize_hashes(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct hash, and each row's int32 index among them."""
    codes, size = np.empty(len(hashes), np.int32), _FIRST_SLOTS
    known, first_rows, done = np.empty(0, np.uint64), np.empty(0, np.int64), 0
    hashes = hashes.view()
    # Polars may give either kind of array, and each would need a kernel of its own.
    hashes.flags.writeable = False
    while done < len(hashes):
        known, first_rows, done = _number_hashes(hashes, codes, done, known, first_rows, size)
        size *= 4
    return first_rows, codes


@exact_kernel
def _number_hashes(
    hashes: np.ndarray, codes: np.ndarray, row: int, known: np.ndarray, first_rows: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Number uint64 hashes[row:] into int32 codes[row:] by linear probing, until half of `size` slots are taken.

    `size` is a power of two. `known` and `first_rows` have each distinct hash so far and its first row. Returns both,
    extended, and the row at which it stopped.
    """
    slots, count = np.full(size, -1, np.int32), len(known)
    all_known, all_rows = np.empty(size // 2, np.uint64), np.empty(size // 2, np.int64)
    for code in range(count):
        all_known[code], all_rows[code] = known[code], first_rows[code]
        slots[_slot(slots, all_known, known[code])] = code
    while row < len(hashes) and count < size // 2:
        slot = _slot(slots, all_known, hashes[row])
        if slots[slot] < 0:
            slots[slot], all_known[count], all_rows[count] = count, hashes[row], row
            count += 1
        codes[row] = slots[slot]
        row += 1
    return all_known[:count], all_rows[:count], row


@unmanaged_inline
def _slot(slots: np.ndarray, known: np.ndarray, hash: int) -> int:
    """The slot that has this hash's code, or else the free one where it belongs."""
    slot = int(np.int64(hash)) & (len(slots) - 1)
    while slots[slot] >= 0 and known[slots[slot]] != hash:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def warm() -> None:
    factorize(pl.Series([0]))
    _factorize_text(pl.Series([""]))
