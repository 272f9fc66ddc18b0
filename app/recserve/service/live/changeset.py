"""One step from a snapshot to the next: a write of this process, or all that others have written since."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import Connection

from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Item
from recserve.schemas.recommender_data import RecommenderSettings
from recserve.service.live.events.conventions import ExportConventions
from recserve.service.live.events.log import NO_RECORDS, NO_ROWS, EventLog, LogSnapshot
from recserve.service.live.placements.saved import Placement, read_placements
from recserve.service.live.snapshot import Snapshot
from recserve.service.live.stored import stored_schema
from recserve.store.events import edits, logs, recommenders
from recserve.store.events.blocks import Block
from recserve.store.events.edits import Edit
from recserve.store.events.recommenders import Header


@dataclass(eq=False)
class ChangeSet:
    """What `Replica.apply` takes. None, or an empty value, leaves that part as it is. Rows are those before it."""

    revision: int
    settings: RecommenderSettings | None = None
    schema: Schema | None = None
    placements: Mapping[str, Placement] | None = None
    """All that there are after it."""
    items: Mapping[int, Item] = field(default_factory=dict)
    """Replaced or added, by number."""
    edits: Sequence[Edit] = ()
    """The deletions and merges that the next three fields carry out."""
    moved: np.ndarray = field(default_factory=lambda: NO_ROWS)
    """The rows that go to another user, ascending."""
    moved_to: np.ndarray = field(default_factory=lambda: NO_ROWS)
    """The number of that user, for each."""
    deleted: np.ndarray = field(default_factory=lambda: NO_ROWS)
    """Rows, ascending."""
    events: np.ndarray = field(default_factory=lambda: NO_RECORDS)
    """The records to append, as the log staged them."""
    separators: dict[str, str | None] | None = None
    """This and the next two replace the replica's attributes of the same names. No query reads them."""
    conventions: ExportConventions | None = None
    duplicates: int | None = None

    def edited(self, before: Snapshot, first: int, end: int) -> Block:
        """The events at positions from `first` up to `end`, as its moves and deletions leave them."""
        start, stop = before.log.row_at(first), before.log.row_at(end)
        records = before.log.take(np.arange(start, stop))
        moved, deleted = (slice(*rows.searchsorted([start, stop])) for rows in (self.moved, self.deleted))
        records["user"][self.moved[moved] - start] = self.moved_to[moved]
        return before.log.block(np.delete(records, self.deleted[deleted] - start), before.catalogue.ids)


@dataclass(frozen=True)
class RemoteChanges:
    """The rows that other processes wrote since a snapshot. They are decoded later, to keep the transaction short."""

    header: Header
    items: dict[int, Item]
    edits: list[Edit]
    rewritten: list[logs.StoredBlock]
    """The blocks that now hold the spans that were edited."""
    appended: list[logs.StoredBlock]
    """The blocks that hold the new events. The first may begin with older ones."""
    placements: dict[str, Placement] | None

    @classmethod
    def read(cls, connection: Connection, header: Header, since: Snapshot) -> "RemoteChanges":
        key, revision = header.key, since.revision
        items = recommenders.read_items(connection, key, revision) if header.items_revision > revision else {}
        edited = edits.after(connection, key, since.edits) if header.edits > since.edits else []
        rewritten = []
        if spans := [span for edit in edited for span in edit.spans]:
            starts = np.array(logs.starts(connection, key), np.int64)
            firsts, ends = np.array(spans).T
            wanted = _covered(
                np.maximum(starts.searchsorted(firsts, "right") - 1, 0), np.asarray(starts.searchsorted(ends))
            )
            rewritten = logs.read_at(connection, key, starts[wanted].tolist())
        appended = logs.read_from(connection, key, revision + 1) if header.revision > revision else []
        placements = read_placements(connection, key) if header.placements_revision > revision else None
        return cls(header, items, edited, rewritten, appended, placements)

    def change_set(self, since: Snapshot, log: EventLog) -> ChangeSet:
        """It stages the new events in `log`."""
        header, catalogue = self.header, since.catalogue
        settings = RecommenderSettings(**header.settings)
        new_items = {item.id: number for number, item in self.items.items() if number >= len(catalogue)}
        blocks = (_after(Block.parse(*stored), since.revision) for stored in self.appended)
        moved, moved_to, deleted = self._edited_rows(since.log)
        return ChangeSet(
            header.revision,
            settings=None if settings == since.settings else settings,
            schema=stored_schema(header),
            placements=self.placements,
            items=self.items,
            edits=self.edits,
            moved=moved,
            moved_to=moved_to,
            deleted=deleted,
            events=log.stage((block, catalogue.number(block.texts["item"], new_items)) for block in blocks),
        )

    def _edited_rows(self, log: LogSnapshot) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`moved`, `moved_to` and `deleted`, found by comparing the edited spans: no stored edit names a user."""
        if not (spans := [span for edit in self.edits for span in edit.spans]):
            return NO_ROWS, NO_ROWS, NO_ROWS
        rows = _covered(*np.array([[log.row_at(position) for position in span] for span in spans]).T)
        positions, users = [], []
        for stored in self.rewritten:
            block = Block.parse(*stored)
            positions.append(block.records["position"].copy())
            users.append(np.append(log.texts["user"].add(block.texts["user"]), -1).take(block.records["user"]))
        stored_positions, stored_users = np.concatenate([*positions, [2**62]]), np.concatenate([*users, [-1]])
        own_positions = log.column("position")[rows]
        at = stored_positions.searchsorted(own_positions)
        kept = stored_positions[at] == own_positions
        moved = kept & (stored_users[at] != log.column("user")[rows])
        return rows[moved], stored_users[at[moved]].astype(np.int32), rows[~kept]


def _after(block: Block, position: int) -> Block:
    return Block(block.records[block.records["position"].searchsorted(position, "right") :], block.texts)


def _covered(firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The numbers that are in any of these ranges, which may overlap, in order."""
    low = int(firsts.min())
    inside = np.zeros(max(int(ends.max()) - low, 0), bool)
    for first, end in zip((firsts - low).tolist(), (ends - low).tolist(), strict=True):
        inside[first:end] = True
    return low + np.flatnonzero(inside)
