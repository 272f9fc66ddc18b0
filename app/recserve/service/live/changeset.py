"""One step from a snapshot to the next: a write of this process, or all that others have written since."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import Connection

from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Item
from recserve.recommender.state.events import joined_records
from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.events.block_writer import Payloads, payloads_of
from recserve.service.live.events.conventions import ExportConventions
from recserve.service.live.events.log import NO_RECORDS, NO_ROWS, EventLog
from recserve.service.live.loading.edited_spans import EditedSpans
from recserve.service.live.loading.stored import stored_schema
from recserve.service.live.placements.saved import Placement, read_placements
from recserve.service.live.snapshot import Snapshot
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
    """This and the next three replace the replica's attributes of the same names. No query reads them."""
    conventions: ExportConventions | None = None
    duplicates: int | None = None
    expires_at: float | None = None

    def edited(self, before: Snapshot, first: int, end: int) -> Payloads:
        """The events at positions from `first` up to `end`, as its moves and deletions leave them."""
        rows = before.log.rows_between(first, end)
        bounds = np.array([rows[0], rows[-1] + 1], np.int32)
        moved, deleted = (slice(*edited.searchsorted(bounds)) for edited in (self.moved, self.deleted))
        rows = np.delete(rows, rows.searchsorted(self.deleted[deleted]))
        records = before.log.take(rows)
        records["user"][rows.searchsorted(self.moved[moved])] = self.moved_to[moved]
        return payloads_of(before.log, records, before.catalogue.ids)


@dataclass(frozen=True)
class RemoteChanges:
    """The rows that other processes wrote since a snapshot. They are decoded later, to keep the transaction short."""

    header: Header
    items: dict[int, Item]
    edits: list[Edit]
    edited_spans: EditedSpans
    appended: list[logs.StoredBlock]
    """The blocks that hold the new events. The first may begin with older ones."""
    placements: dict[str, Placement] | None

    @classmethod
    def read(cls, connection: Connection, header: Header, since: Snapshot) -> "RemoteChanges":
        key, revision = header.key, since.revision
        items = recommenders.read_items(connection, key, revision) if header.items_revision > revision else {}
        edited = edits.after(connection, key, since.edits) if header.edits > since.edits else []
        edited_spans = EditedSpans.read(connection, key, edited, revision)
        appended = logs.read_from(connection, key, revision + 1) if header.revision > revision else []
        placements = read_placements(connection, key) if header.placements_revision > revision else None
        return cls(header, items, edited, edited_spans, appended, placements)

    def change_set(self, since: Snapshot, log: EventLog) -> ChangeSet:
        """It stages the new events in `log`."""
        header, catalogue = self.header, since.catalogue
        settings = RecommenderSettings(**header.settings)
        new_items = {item.id: number for number, item in self.items.items() if number >= len(catalogue)}
        blocks = (_after(Block.parse(*stored), since.revision) for stored in self.appended)
        moved, moved_to, deleted = self.edited_spans.edited_rows(since.log)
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
            events=joined_records(
                [log.stage(block, catalogue.number(block.texts["item"], new_items)) for block in blocks]
            ),
        )


def _after(block: Block, position: int) -> Block:
    return Block(block.records[block.records["position"].searchsorted(position, "right") :], block.texts)
