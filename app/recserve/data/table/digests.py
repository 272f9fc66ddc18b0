"""Short digests by which a table is recognised when it is sent again."""

import hashlib
from collections.abc import Iterable

import numpy as np

from recserve.data.table.base import Table
from recserve.data.table.nested import NestedTable

_SAMPLED_ROWS = 32


def sampled_rows(count: int) -> np.ndarray:
    return np.arange(0, count, _step(count))


def _step(count: int) -> int:
    return -(-count // _SAMPLED_ROWS)


def digest(values: Iterable[object]) -> int:
    """A hash of 63 bits that does not depend on the order of the values."""
    text = "\0".join(sorted(map(str, values)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def table_digest(table: Table) -> int:
    """The digest of the number of rows and of a sample of them, as they were sent. Column names have no part in it."""
    table = table.source if isinstance(table, NestedTable) else table
    step = _step(table.rows)
    return digest([table.rows, *(digest(table._sample_texts(column, step)) for column in table.columns)])
