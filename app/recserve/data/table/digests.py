"""Short digests by which a table is recognised when it is sent again."""

import hashlib
from collections.abc import Iterable

import numpy as np

from recserve.data.cells.values import as_text, spell
from recserve.data.table.base import Table
from recserve.data.table.json_rows import RowsTable
from recserve.data.table.nested import NestedTable

_SAMPLED_ROWS = 32


def sampled_rows(count: int) -> np.ndarray:
    return np.arange(0, count, _step(count))


def _step(count: int) -> int:
    return -(-count // _SAMPLED_ROWS)


def digest(values: Iterable[object]) -> int:
    """63 bits, whatever the order of the values."""
    text = "\0".join(sorted(map(str, values)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def table_digest(table: Table) -> int:
    """Of the number of rows and of a sample of them, as they were sent. Column names have no part in it."""
    table = table.source if isinstance(table, NestedTable) else table
    rows = sampled_rows(table.rows)
    return digest([table.rows, *(digest(_texts(table, column, rows)) for column in table.columns)])


def _texts(table: Table, column: str, rows: np.ndarray) -> Iterable[object]:
    if isinstance(table, RowsTable):
        cells, types = table._column(column)
        sample = cells[:: _step(table.rows)]
        return sample if types <= {str, int} else map(spell, sample)
    return as_text(table._parsed(column).gather(rows)).to_list()
