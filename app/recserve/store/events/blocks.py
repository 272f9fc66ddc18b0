"""Events as they are stored: in blocks, each with its own ids, so that deleting events deletes their ids too.

A payload of layout 2 has these parts:

1. The length of the header, as a little-endian uint32.
2. The header, in JSON: the number of `events`, and the NumPy type of each of the `columns`. A field that every event
   of the block lacks has no column.
3. Those columns, one after another.
4. Zeros up to byte `_TEXTS_FROM`, if the payload is shorter so far.
5. A JSON object with the list of texts for each text column.

Layout 1 has the number of events in place of the first two parts, and then whole records of the type `_RECORD_1`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import orjson

from recserve.errors import Damaged
from recserve.recommender.state.events import FIELDS, RECORD, TEXTS, blank_records, copy_records, raw

LAYOUT = 2
BLOCK_EVENTS = 2048

# SQLite keeps up to a page of a row in its tree, where rows are moved about. Ids start after that, in overflow pages,
# which are zeroed whole when freed, so erasure does not depend on what a move leaves behind.
_TEXTS_FROM = 4096
_TYPES = {name: RECORD[name].str for name in FIELDS}
_MISSING = {name: blank_records(1)[name].tobytes() for name in FIELDS}
_RECORD_1 = np.dtype(
    [(name, "<i8") for name in ("position", "import_id")]
    + [(name, "<f8") for name in ("received_at", "timestamp", "rating", "weight")]
    + [(name, "<i4") for name in ("user", "item", "event", "basket", "event_id", "recommendation_id")]
)

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Block:
    """Events as `RECORD`s, and for each text field the list that its numbers refer to."""

    records: np.ndarray
    texts: Mapping[str, Sequence[str]]

    def __len__(self) -> int:
        return len(self.records)

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        """Their events in order, with positions that count from 0. A text may then be listed more than once."""
        if len(blocks) == 1:
            return blocks[0]
        records = np.frombuffer(bytearray().join(raw(block.records).data for block in blocks), RECORD)
        records["position"], sizes = np.arange(len(records)), list(map(len, blocks))
        texts: dict[str, list[str]] = {}
        for name in TEXTS:
            lists = [block.texts[name] for block in blocks]
            if texts.setdefault(name, list(chain.from_iterable(lists))):
                offsets = np.repeat(list(accumulate(map(len, lists[:-1]), initial=0)), sizes)
                records[name] += np.where(records[name] >= 0, offsets, 0)
        return cls(records, texts)

    def column(self, name: str) -> list[str | None]:
        texts = self.texts[name]
        return [texts[code] if code >= 0 else None for code in self.records[name].tolist()]

    def split(self) -> Iterator[tuple[int, bytes]]:
        """The first position and the payload of each run of `BLOCK_EVENTS`. A payload's positions count from 0."""
        for first in range(0, len(self), BLOCK_EVENTS):
            records = copy_records(self.records[first : first + BLOCK_EVENTS])
            start = int(records["position"][0])
            records["position"] -= start
            yield start, Block(records, {name: _narrow(records[name], self.texts[name]) for name in TEXTS}).payload()

    def payload(self) -> bytes:
        """The block must list no text that its own events do not use."""
        records, size = self.records, len(self.records)
        texts = {name: listed for name, listed in self.texts.items() if listed}
        columns = {
            name: values
            for name in FIELDS
            if (name in texts or name not in TEXTS) and (values := records[name].tobytes()) != _MISSING[name] * size
        }
        header = orjson.dumps({"events": size, "columns": {name: _TYPES[name] for name in columns}})
        numbers = b"".join([len(header).to_bytes(4, "little"), header, *columns.values()])
        return numbers.ljust(_TEXTS_FROM, b"\0") + orjson.dumps(texts)

    @classmethod
    def parse(cls, layout: int, payload: bytes, start: int = 0) -> "Block":
        """A payload of any layout so far, with positions that count from `start`."""
        if layout > LAYOUT:
            raise Damaged("These events were written by a later release of recserve. Upgrade to open them.")
        size, columns, end = _read_layout_1(payload) if layout == 1 else _read_layout_2(payload)
        records = blank_records(size)
        for name, values in columns.items():
            records[name] = values
        records["position"] += start
        texts = orjson.loads(memoryview(payload)[max(end, _TEXTS_FROM) :])
        return cls(records, {name: texts.get(name, []) for name in TEXTS})


def _read_layout_2(payload: bytes) -> tuple[int, Columns, int]:
    """The number of events, their columns, and the byte at which those end."""
    end = 4 + int.from_bytes(payload[:4], "little")
    header, columns = orjson.loads(payload[4:end]), {}
    for name, dtype in header["columns"].items():
        columns[name] = np.frombuffer(payload, dtype, header["events"], end)
        end += columns[name].nbytes
    return header["events"], columns, end


def _read_layout_1(payload: bytes) -> tuple[int, Columns, int]:
    records = np.frombuffer(payload, _RECORD_1, int.from_bytes(payload[:4], "little"), 4)
    return len(records), {name: records[name] for name in _RECORD_1.names or ()}, 4 + records.nbytes


def _narrow(codes: np.ndarray, texts: Sequence[str]) -> list[str]:
    """The texts that these codes use. The codes are renumbered in place."""
    if not texts:
        return []
    used, places = np.unique(codes, return_inverse=True)
    missing = int(used[0] < 0)
    codes[:] = places - missing
    return list(map(texts.__getitem__, used[missing:].tolist()))
