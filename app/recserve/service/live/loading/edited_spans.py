"""What deletions and merges did to the part of a log that a process or a checkpoint already has."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from recserve.service.live.events.log import NO_ROWS, LogSnapshot
from recserve.store.events import logs
from recserve.store.events.blocks import Block
from recserve.store.events.edits import Edit, Span, joined_spans


@dataclass(frozen=True)
class EditedSpans:
    spans: list[tuple[Span, list[logs.StoredBlock]]]
    """The spans that were edited, with the blocks that now hold them."""

    @classmethod
    def read(cls, connection: Connection, key: int, edits: Iterable[Edit], last: int) -> "EditedSpans":
        """As far as the position `last`."""
        spans = joined_spans(span for edit in edits for span in edit.spans)
        spans = [(first, min(end, last + 1)) for first, end in spans if first <= last]
        return cls([(span, logs.read_from(connection, key, *span)) for span in spans])

    def edited_rows(self, log: LogSnapshot) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that moved, their new users, and the deleted rows. It compares, since no edit names a user."""
        moved, moved_to, deleted = [NO_ROWS], [NO_ROWS], [NO_ROWS]
        for span, stored in self.spans:
            positions, users = [], []
            for block in (Block.parse(*each) for each in stored):
                positions.append(block.records["position"].copy())
                users.append(log.texts["user"].add(block.texts["user"]).take(block.records["user"]))
            stored_positions, stored_users = np.concatenate([*positions, [logs.END]]), np.concatenate([*users, [-1]])
            rows = log.rows_between(*span)
            at = stored_positions.searchsorted(own_positions := log.column("position", rows))
            kept = stored_positions[at] == own_positions
            is_moved = kept & (stored_users[at] != log.column("user", rows))
            moved.append(rows[is_moved])
            moved_to.append(stored_users[at[is_moved]].astype(np.int32))
            deleted.append(rows[~kept])
        return np.concatenate(moved), np.concatenate(moved_to), np.concatenate(deleted)
