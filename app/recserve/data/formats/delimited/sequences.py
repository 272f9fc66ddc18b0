"""Files in which each line is a user followed by that user's items."""

import polars as pl

from recserve.data.cells.numerals import Notation
from recserve.data.formats.delimited.body import count_bytes
from recserve.data.formats.delimited.records import Record
from recserve.data.limits import check
from recserve.data.messages import counted, quoted
from recserve.data.table import headers
from recserve.data.table.base import FrameTable, Table
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest
from recserve.settings import Limits


def are_sequences(first_records: list[Record]) -> bool:
    """Whether the lines are lists of whole numbers of many lengths."""
    rows = [record.cells for record in first_records if record.cells]
    return len(set(map(len, rows))) > 2 and all(cell.isdigit() for row in rows for cell in row)


def read_sequences(data: bytes, request: TableRequest, limits: Limits, notes: list[str]) -> Table:
    if len(request.names or ()) != 2:
        raise Invalid(
            "The lines hold different counts of numbers, so they are not rows of a table. If each is a user followed "
            'by that user\'s items, set `names` to ["user", "item"]; if each is a text, set `delimiter` to \\n.'
        )
    check(limits, "max_rows", count_bytes(data, " ", 0), "rows")
    owner, member = headers.given(request.names or (), 2)
    if not data.isascii():
        raise Invalid("Lists of ids on lines of different lengths must be plain ASCII. Write one pair on each line.")
    cells = pl.first().str.split(" ")
    lines = pl.read_lines(data).filter(pl.first() != "").select(owner=cells.list.first(), members=cells.list.slice(1))
    pairs = lines.filter(pl.col("members").list.len() > 0)
    notes.append(f"read each of {counted(lines.height, 'line')} as one {quoted(owner)} and a list of {quoted(member)}")
    if alone := lines.height - pairs.height:
        notes.append(f"left out {counted(alone, 'line')} with an empty list")
    return FrameTable(pairs.explode("members").rename({"owner": owner, "members": member}), True, notes, Notation())
