"""Events as they are stored: in blocks, each with its own ids, so that deleting events deletes their ids too.

Layout 1 is the number of events as a little-endian uint32, that many `RECORD`s, zeros up to byte `_LEAD`,
and then a JSON object with a list of strings for each name in `TEXTS`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import orjson

from recserve.errors import Damaged

LAYOUT = 1
BLOCK_EVENTS = 2048
TEXTS = ("user", "item", "event", "basket", "event_id", "recommendation_id")
RECORD = np.dtype(
    [("position", "<i8"), ("import_id", "<i8")]
    + [(name, "<f8") for name in ("received_at", "timestamp", "rating", "weight")]
    + [(name, "<i4") for name in TEXTS]
)
"""A number that was not given is NaN. A text is its place in the block's list, or -1."""

# SQLite keeps up to a page of a row in its tree, where rows are moved about. Ids start after that, in overflow pages,
# which are zeroed whole when freed, so erasure does not depend on what a move leaves behind.
_LEAD = 4096


@dataclass(frozen=True)
class Block:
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
        """Payloads of at most `BLOCK_EVENTS` events, each with its first position, from which its own count."""
        for first in range(0, len(self), BLOCK_EVENTS):
            records = copied(self.records[first : first + BLOCK_EVENTS])
            start = int(records["position"][0])
            records["position"] -= start
            yield start, Block(records, {name: _narrow(records[name], self.texts[name]) for name in TEXTS}).payload()

    def payload(self) -> bytes:
        """For a block that has no text but its own events'."""
        numbers = len(self).to_bytes(4, "little") + raw(self.records).tobytes()
        return numbers.ljust(_LEAD, b"\0") + orjson.dumps(self.texts)

    @classmethod
    def parse(cls, layout: int, payload: bytes) -> "Block":
        if layout > LAYOUT:
            raise Damaged("These events were written by a later release of recserve. Upgrade to open them.")
        records = np.frombuffer(payload, RECORD, int.from_bytes(payload[:4], "little"), 4)
        return cls(records, orjson.loads(memoryview(payload)[max(4 + records.nbytes, _LEAD) :]))


def raw(records: np.ndarray) -> np.ndarray:
    """Records as opaque bytes, which NumPy copies several times faster than it does field by field."""
    return records.view(f"V{RECORD.itemsize}")


def copied(records: np.ndarray) -> np.ndarray:
    return raw(records).copy().view(RECORD)


def _narrow(codes: np.ndarray, texts: Sequence[str]) -> list[str]:
    """The texts that these codes use. The codes are renumbered in place."""
    if not texts:
        return []
    used, places = np.unique(codes, return_inverse=True)
    missing = int(used[0] < 0)
    codes[:] = places - missing
    return list(map(texts.__getitem__, used[missing:].tolist()))
