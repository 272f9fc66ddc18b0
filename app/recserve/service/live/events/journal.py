"""Keeps a recommender's stored blocks equal to its log in memory."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from recserve.store.events import logs
from recserve.store.events.blocks import BLOCK_EVENTS, Block
from recserve.store.sql.database import Database
from recserve.store.store import Store

Span = tuple[int, int]

# More blocks than this are stored ahead of their import, this many to a transaction, so other writers get turns.
_BLOCKS_AT_ONCE = 16
# Each commit adds a block. After this many, small ones are joined, which keeps the store compact and quick to open.
_LOOSE_BLOCKS = 128


def part(block: Block, first: int, end: int) -> Block:
    """The events at positions from `first` up to `end`."""
    positions = block.records["position"]
    # np.searchsorted would first copy the whole column.
    return Block(block.records[bisect_left(positions, first) : bisect_left(positions, end)], block.texts)


def is_large(block: Block) -> bool:
    return len(block) > _BLOCKS_AT_ONCE * BLOCK_EVENTS


def store_ahead(database: Database, block: Block, ids: list[int]) -> None:
    """Store events in the log of this process, and add the ids of their blocks to `ids`."""
    payloads = block.split()
    while some := list(islice(payloads, _BLOCKS_AT_ONCE)):
        with database.write() as connection:
            ids += logs.append(connection, -database.instance_id, ((None, payload) for _, payload in some))


@dataclass
class Journal:
    key: int
    loose_from: int
    """The position from which blocks have not been joined."""
    loose: int = 0

    def found(self, start: int, events: int) -> None:
        """Count a stored block, in order, so that small ones are joined however often the recommender is opened."""
        if not self.loose or events > _LOOSE_BLOCKS:
            self.loose_from, self.loose = start, 0
        self.loose += 1

    def append(
        self, connection: Connection, sent: Block, new: Block, fresh: np.ndarray, ahead: list[int], instance_id: int
    ) -> list[int]:
        """Add the `new` events, which are those that `fresh` kept of the ones `sent`, perhaps stored `ahead`.

        Returns the blocks stored ahead that held duplicates, and so were not used.
        """
        self.loose += 1
        if not ahead:
            as_sent = len(new) == len(sent) <= BLOCK_EVENTS
            payloads = [(int(new.records["position"][0]), sent.payload())] if as_sent else new.split()
            logs.append(connection, self.key, payloads)
            return []
        row, whole, unused = 0, {}, []
        for at, id in enumerate(ahead):
            kept = fresh[at * BLOCK_EVENTS : (at + 1) * BLOCK_EVENTS]
            records = new.records[row : (row := row + int(np.count_nonzero(kept)))]
            if kept.all():
                whole[int(records["position"][0])] = id
            else:
                logs.append(connection, self.key, Block(records, new.texts).split())
                unused.append(id)
        logs.adopt(connection, self.key, instance_id, whole)
        return unused

    def join_loose(self, connection: Connection, stored: Block, end: int) -> None:
        """Rewrite the latest blocks as few, if they are many and small. `stored` is the whole log, up to `end`."""
        if self.loose >= _LOOSE_BLOCKS:
            # Another process may have joined some, so that `loose_from` is now inside a block.
            first = min(logs.starts(connection, self.key, self.loose_from), default=end)
            if len(tail := part(stored, first, end)) <= _BLOCKS_AT_ONCE * BLOCK_EVENTS:
                logs.cut(connection, self.key, first, end)
                logs.append(connection, self.key, tail.split())
            self.loose_from, self.loose = end, 0

    @contextmanager
    def rewriting(
        self, store: Store, positions: np.ndarray, change: Callable[[int, int], Block]
    ) -> Iterator[Callable[[Connection], list[Span]]]:
        """Replace each block that holds any of these positions by `change(first position, end)`.

        Call what it gives in the change's transaction. Many blocks are stored ahead, and the old ones deleted
        afterwards, so that this transaction only swaps them and keeps no other recommender waiting.
        """
        database, instance_id = store.database, store.database.instance_id
        with database.read() as connection:
            starts = [*logs.starts(connection, self.key), 2**62]
        holders = np.unique(np.searchsorted(starts, positions, "right") - 1).tolist()
        spans = [(starts[at], starts[at + 1]) for at in holders]
        new: dict[int, int] = {}
        old: list[int] = []

        def replace(connection: Connection) -> list[Span]:
            for first, end in spans:
                logs.cut(connection, self.key, first, first)
                logs.append(connection, self.key, change(first, end).split())
            return spans

        def swap(connection: Connection) -> list[Span]:
            old.extend(logs.retire(connection, self.key, instance_id, [first for first, _ in spans]))
            logs.adopt(connection, self.key, instance_id, new)
            return spans

        if len(spans) <= _BLOCKS_AT_ONCE:
            yield replace
            return
        with store.staging.importing() as ahead:
            payloads = (payload for span in spans for payload in change(*span).split())
            while some := dict(islice(payloads, _BLOCKS_AT_ONCE)):
                with database.write(urgent=True) as connection:
                    ids = logs.append(connection, -instance_id, ((None, payload) for payload in some.values()))
                ahead += ids
                new.update(zip(some, ids, strict=True))
            yield swap
            ahead.clear()
            logs.discard(database, -instance_id, old)
