"""Events as they are stored: in blocks, each with its own ids, so that deleting events deletes their ids too.

A payload of layout 2 has these parts:

1. The length of the header, as a little-endian uint32.
2. The header, in JSON: the number of `events`, and the NumPy type of each of the `columns`. A field that is the
   same in every event has no column: it is among the `constants`, or is missing. Nor have positions that count from 0.
3. Those columns, one after another.
4. Zeros up to byte `_TEXTS_FROM`, if the payload is shorter so far.
5. A JSON object with the list of texts for each text column.

Layout 1 has the number of events in place of the first two parts, and then whole records of the type `_RECORD_1`.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import orjson

from recserve.errors import Damaged
from recserve.recommender.state.events import FIELDS, TEXTS, blank_records, copy_records, joined_records

LAYOUT = 2
BLOCK_EVENTS = 2048

# SQLite keeps up to a page of a row in its tree, where rows are moved about. Ids start after that, in overflow pages,
# which are zeroed whole when freed, so erasure does not depend on what a move leaves behind.
_TEXTS_FROM = 4096
_VALUES = [name for name in FIELDS if name != "position"]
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
        records = joined_records([block.records for block in blocks])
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
        takers = {name: taker(texts) for name, texts in self.texts.items()}
        for first in range(0, len(self), BLOCK_EVENTS):
            yield narrowed(self.records[first : first + BLOCK_EVENTS], takers).stored()

    def stored(self) -> tuple[int, bytes]:
        """Its first position, and its `payload` with positions that count from there."""
        start = int(self.records["position"][0])
        return start, self.payload(start)

    def payload(self, start: int = 0) -> bytes:
        """The block must list no text that its own events do not use."""
        records, size = self.records, len(self.records)
        texts = {name: listed for name, listed in self.texts.items() if listed}
        columns, constants = {}, {}
        if size and records["position"][-1] - start != size - 1:
            columns["position"] = records["position"] - start
        for name in _VALUES:
            if name in texts or name not in TEXTS:
                values = records[name]
                if (data := values.tobytes()) != data[: values.itemsize] * size:
                    columns[name] = values.astype("<i2") if name in texts and len(texts[name]) < 2**15 else values
                elif data[: values.itemsize] != _MISSING[name] and (value := values.item(0)) == value:
                    constants[name] = value
        types = {name: values.dtype.str for name, values in columns.items()}
        header = orjson.dumps({"events": size, "columns": types, "constants": constants})
        numbers = b"".join([len(header).to_bytes(4, "little"), header, *(each.tobytes() for each in columns.values())])
        return numbers.ljust(_TEXTS_FROM, b"\0") + orjson.dumps(texts)

    @classmethod
    def parse(cls, layout: int, payload: bytes, start: int = 0) -> "Block":
        """A payload of any layout so far, with positions that count from `start`."""
        records, _, end = _records(layout, payload, start)
        texts = orjson.loads(memoryview(payload)[end:])
        return cls(records, {name: texts.get(name, []) for name in TEXTS})


def narrowed(records: np.ndarray, takers: Mapping[str, Callable[[np.ndarray], list[str]]]) -> Block:
    """A block with only the texts that these records use. For each field, a taker gives the texts of some numbers."""
    records, texts = copy_records(records), {name: list[str]() for name in TEXTS}
    for name in TEXTS:
        if (codes := records[name]).max(initial=-1) >= 0:
            used, places = np.unique(codes, return_inverse=True)
            missing = int(used[0] < 0)
            codes[:], texts[name] = places - missing, takers[name](used[missing:])
    return Block(records, texts)


def taker(texts: Sequence[str]) -> Callable[[np.ndarray], list[str]]:
    return lambda numbers: list(map(texts.__getitem__, numbers.tolist()))


def unpack(layout: int, payload: bytes, start: int) -> tuple[np.ndarray, dict[str, int]]:
    """Like `Block.parse`, but in place of each field's texts it gives the byte at which their JSON list opens."""
    records, fields, end = _records(layout, payload, start)
    # A quote inside a text is escaped, so these bytes can only be a key.
    keys = {name: b'"%b":[' % name.encode() for name in TEXTS if name in fields}
    return records, {name: payload.index(key, end) + len(key) - 1 for name, key in keys.items()}


def _records(layout: int, payload: bytes, start: int) -> tuple[np.ndarray, Collection[str], int]:
    """Also the fields that the payload has, and the byte at which its texts begin."""
    if layout > LAYOUT:
        raise Damaged("These events were written by a later release of recserve. Upgrade to open them.")
    size, columns, end = _read_layout_1(payload) if layout == 1 else _read_layout_2(payload)
    records = blank_records(size)
    for name, values in columns.items():
        records[name] = values
    records["position"] += start
    return records, columns, max(end, _TEXTS_FROM)


def _read_layout_2(payload: bytes) -> tuple[int, Columns, int]:
    """The number of events, their columns, and the byte at which those end."""
    end = 4 + int.from_bytes(payload[:4], "little")
    header = orjson.loads(payload[4:end])
    columns = {"position": np.arange(header["events"]), **header.get("constants", {})}
    for name, dtype in header["columns"].items():
        columns[name] = np.frombuffer(payload, dtype, header["events"], end)
        end += columns[name].nbytes
    return header["events"], columns, end


def _read_layout_1(payload: bytes) -> tuple[int, Columns, int]:
    records = np.frombuffer(payload, _RECORD_1, int.from_bytes(payload[:4], "little"), 4)
    return len(records), {name: records[name] for name in _RECORD_1.names or ()}, 4 + records.nbytes
