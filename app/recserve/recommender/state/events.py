"""An event's fields, and the two forms that events take in memory: records in the log, and arrays for scoring.

`FIELDS` declares what is kept of an event. The record, the stored blocks, and the reading and export of tables follow
from it. Scoring gets a field if `Events` has a column of the same name.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any

import numpy as np


class Kind(Enum):
    """How a field is held in a record."""

    ASSIGNED = "an integer that the server assigns"
    TIME = "Unix seconds, or NaN"
    NUMBER = "a number, or NaN"
    TEXT = "the text's number in a list that comes with the records, or -1"


# The bytes before `value` go into the id of an import with an idempotency key, so add new fields at the end.
FIELDS = {
    "position": Kind.ASSIGNED,
    "import_id": Kind.ASSIGNED,
    "received_at": Kind.TIME,
    "timestamp": Kind.TIME,
    "rating": Kind.NUMBER,
    "weight": Kind.NUMBER,
    "user": Kind.TEXT,
    "item": Kind.TEXT,
    "event": Kind.TEXT,
    "basket": Kind.TEXT,
    "event_id": Kind.TEXT,
    "recommendation_id": Kind.TEXT,
    "value": Kind.NUMBER,
}
TEXTS = tuple(name for name, kind in FIELDS.items() if kind is Kind.TEXT)

_TYPES = {Kind.ASSIGNED: "<i8", Kind.TIME: "<f8", Kind.NUMBER: "<f8", Kind.TEXT: "<i4"}
_MISSING = {Kind.ASSIGNED: 0, Kind.TIME: np.nan, Kind.NUMBER: np.nan, Kind.TEXT: -1}
RECORD = np.dtype([(name, _TYPES[kind]) for name, kind in FIELDS.items()])
_RAW = np.dtype(f"V{RECORD.itemsize}")
OFFSETS = {name: place[1] for name, place in (RECORD.fields.items() if RECORD.fields else ())}
"""The byte of a record at which each field begins."""
_TEXT_CODES = np.dtype(
    {"names": ["codes"], "formats": [f"({len(TEXTS)},)<i4"], "offsets": [OFFSETS["user"]], "itemsize": RECORD.itemsize}
)
_BLANK = np.array([tuple(_MISSING[kind] for kind in FIELDS.values())], RECORD)


def raw(records: np.ndarray) -> np.ndarray:
    """Records as opaque bytes, which NumPy copies several times faster than it does field by field."""
    return records.view(_RAW)


def blank_records(count: int) -> np.ndarray:
    """Records in which every field is missing."""
    return raw(_BLANK).repeat(count).view(RECORD)


def copy_records(records: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """A copy of these rows, or of all."""
    return (raw(records).copy() if rows is None else raw(records).take(rows)).view(RECORD)


def joined_records(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([raw(_BLANK[:0]), *map(raw, parts)]).view(RECORD)


def text_codes(records: np.ndarray) -> np.ndarray:
    """A view of the text fields, which are next to each other, as int32[records, len(TEXTS)]."""
    return records.view(_TEXT_CODES)["codes"]


def name_code(event: str | None) -> int:
    """An int32 for an event's name that is the same in every process, unlike its number in the log."""
    return zlib.crc32((event or "").encode()) >> 1


@dataclass
class Events:
    """A whole log or one user's history, with one element per event, in log order.

    The arrays are contiguous, writable and of exactly these types, since kernels are compiled for that.
    """

    user: np.ndarray = field(metadata={"dtype": np.int32, "default": 0})
    """-1 for a guest."""
    item: np.ndarray = field(metadata={"dtype": np.int32, "default": 0})
    """A number in the catalogue."""
    time: np.ndarray = field(metadata={"dtype": np.float64, "default": 0.0})
    """Unix seconds: the timestamp, or else the time of arrival."""
    timed: np.ndarray = field(metadata={"dtype": np.bool_, "default": False})
    """Whether it has a timestamp."""
    strength: np.ndarray = field(metadata={"dtype": np.float32, "default": 1.0})
    """The weight of the event's name, which is negative for a dislike."""
    weight: np.ndarray = field(metadata={"dtype": np.float32, "default": np.nan})
    """The quantity as sent."""
    rating: np.ndarray = field(metadata={"dtype": np.float32, "default": np.nan})
    basket: np.ndarray = field(metadata={"dtype": np.int32, "default": -1})
    seen: np.ndarray = field(metadata={"dtype": np.bool_, "default": True})
    """Whether the event makes its item count as seen."""
    name: np.ndarray = field(metadata={"dtype": np.int32, "default": 0})
    """Its `name_code`."""

    @classmethod
    def of(cls, item: Any = (), **columns: Any) -> "Events":
        """Events from lists or scalars. A column that is left out takes its default."""
        columns["item"] = items = np.array(item, np.int32)
        columns.setdefault("timed", "time" in columns)
        arrays = {
            name: np.full(len(items), columns.pop(name, column["default"]), column["dtype"])
            for name, column in _COLUMNS.items()
        }
        return cls(**arrays, **columns)

    @classmethod
    def from_records(
        cls, records: np.ndarray | Mapping[str, np.ndarray], strengths: np.ndarray, seen: np.ndarray, names: np.ndarray
    ) -> "Events":
        """From records, or the columns `SCORED`. The other arrays are by the number of the event's name."""
        timestamp, event = records["timestamp"], records["event"]
        timed = timestamp == timestamp
        return cls(
            time=np.where(timed, timestamp, records["received_at"]),
            timed=timed,
            strength=strengths.take(event),
            seen=seen.take(event),
            name=names.take(event),
            **{name: records[name].astype(dtype) for name, dtype in _STORED_COLUMNS},
        )

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        parts = parts or [cls.of()]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS))

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: np.ndarray | slice) -> "Events":
        """The events picked by row numbers, a mask or a slice."""
        return Events(*(getattr(self, name)[rows] for name in _COLUMNS))


_COLUMNS = {column.name: column.metadata for column in fields(Events)}
_STORED_COLUMNS = [(name, np.dtype(column["dtype"])) for name, column in _COLUMNS.items() if name in FIELDS]
SCORED = ("timestamp", "received_at", "event", *dict(_STORED_COLUMNS))
"""The fields that `Events` are made from."""
