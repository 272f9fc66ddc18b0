"""Writes a recommender's events to the store, so that its blocks stay equal to its log in memory."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from recserve.recommender.state.events import copy_records
from recserve.service.live.events.log import LogSnapshot
from recserve.store.events import logs
from recserve.store.events.blocks import BLOCK_EVENTS, Block
from recserve.store.events.edits import Span
from recserve.store.sql.database import Database
from recserve.store.store import Store

Payloads = Iterator[tuple[int, bytes]]
"""Blocks to store, each with its first position."""

# More blocks than this are staged before their commit, this many to a transaction, so that other writers get in.
BLOCKS_AT_ONCE = 16
# Each commit adds a block. After this many, small ones are joined, which keeps the store compact and quick to open.
_COMPACT_AFTER = 128


def is_large(block: Block) -> bool:
    return len(block) > BLOCKS_AT_ONCE * BLOCK_EVENTS


def payloads_of(log: LogSnapshot, records: np.ndarray, item_ids: Sequence[str]) -> Payloads:
    """Records of a log as blocks to store."""
    for first in range(0, len(records), BLOCK_EVENTS):
        yield log.block(records[first : first + BLOCK_EVENTS], item_ids).stored()


def _kept(block: Block, rows: np.ndarray, first: int) -> Block:
    """These rows, at positions from `first` on."""
    records = copy_records(block.records, rows)
    records["position"] = np.arange(first, first + len(rows))
    return Block(records, block.texts)


def stage(database: Database, block: Block, staged: list[int]) -> None:
    """Store events in this process's staging log, and add the ids of their blocks to `staged`."""
    payloads = block.split()
    while some := list(islice(payloads, BLOCKS_AT_ONCE)):
        with database.write() as connection:
            staged += logs.append(connection, -database.instance_id, ((None, payload) for _, payload in some))


class BlockWriter:
    """Counts one recommender's small blocks, to know when to compact them. Call it under the recommender's lock."""

    def __init__(self, store: Store, key: int, next_position: int, block_sizes: dict[int, int]) -> None:
        self._store, self._key = store, key
        self._small_from, self._small_blocks = next_position, 0
        # Counting the stored ones has small blocks joined however often the recommender is opened.
        for start, events in block_sizes.items():
            if not self._small_blocks or events > _COMPACT_AFTER:
                self._small_from, self._small_blocks = start, 0
            self._small_blocks += 1

    def append(
        self, connection: Connection, sent: Block, first: int, is_new: np.ndarray, staged: list[int]
    ) -> list[int]:
        """Add the events that `is_new` marks among the ones `sent`, from the position `first` on.

        If the sent ones were `staged`, their blocks are reused. Returns those that held duplicates, and so were not.
        """
        self._small_blocks += 1
        if not staged:
            as_sent = len(sent) <= BLOCK_EVENTS and is_new.all()
            payloads = [(first, sent.payload())] if as_sent else _kept(sent, np.flatnonzero(is_new), first).split()
            logs.append(connection, self._key, payloads)
            return []
        reused, unused = {}, []
        for at, id in enumerate(staged):
            kept = is_new[at * BLOCK_EVENTS : (at + 1) * BLOCK_EVENTS]
            if kept.all():
                reused[first] = id
            else:
                logs.append(connection, self._key, _kept(sent, at * BLOCK_EVENTS + np.flatnonzero(kept), first).split())
                unused.append(id)
            first += int(np.count_nonzero(kept))
        logs.link_staged(connection, self._key, self._store.database.instance_id, reused)
        return unused

    def compact(self, connection: Connection, log: LogSnapshot, item_ids: Sequence[str], end: int) -> None:
        """Rewrite the blocks before the position `end` as few, if the latest are many and small."""
        if self._small_blocks >= _COMPACT_AFTER:
            # Another process may have joined some, so that `_small_from` is now inside a block.
            first = min(logs.starts(connection, self._key, self._small_from), default=end)
            if log.count_between(first, end) <= BLOCKS_AT_ONCE * BLOCK_EVENTS:
                logs.cut(connection, self._key, first, end)
                logs.append(connection, self._key, payloads_of(log, log.take(log.rows_between(first, end)), item_ids))
            self._small_from, self._small_blocks = end, 0

    def spans_holding(self, positions: np.ndarray) -> list[Span]:
        """Of the stored blocks that hold any of these ascending positions. This one needs no lock."""
        with self._store.database.read() as connection:
            return logs.spans_holding(connection, self._key, positions)
