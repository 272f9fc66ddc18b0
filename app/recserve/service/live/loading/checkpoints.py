"""When a large log is saved as a checkpoint, and when one is believed. The database always has the last word."""

from sqlalchemy import Connection

from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.events.log import EventLog
from recserve.service.live.snapshot import Snapshot
from recserve.store.events import logs, recommenders
from recserve.store.events.blocks import Block
from recserve.store.files.checkpoints import Checkpoint
from recserve.store.store import Store

# A smaller log is read from the database in a second or two.
_FEWEST_EVENTS = 3_000_000
_MOST_LAG = 0.1
_IDENTITY = ["position", "import_id", "received_at"]


def is_due(store: Store, snapshot: Snapshot) -> bool:
    """Replicas keep none, since one that is down could not delete an erased user from its own."""
    if store.remote or len(snapshot.log) < _FEWEST_EVENTS:
        return False
    saved = store.checkpoints.revision(snapshot.impressions.key, snapshot.edits)
    return saved is None or snapshot.revision - saved > _MOST_LAG * len(snapshot.log)


def save(store: Store, name: str, snapshot: Snapshot, checkpoint: Checkpoint) -> None:
    key = snapshot.impressions.key

    def is_current() -> bool:
        with store.database.read() as connection:
            header = recommenders.find(connection, name)
        return header is not None and (header.key, header.edits) == (key, snapshot.edits)

    store.checkpoints.write(key, snapshot.edits, snapshot.revision, checkpoint, is_current)


def restore(store: Store, connection: Connection, header: recommenders.Header) -> tuple[EventLog, int]:
    """The log as far as a checkpoint has it, and its last position. Without one it is empty, and that is 0.

    No edit has come since a checkpoint, or it would have another name. But the database may have been put back to an
    earlier state, so it must still have the checkpoint's last event.
    """
    checkpoint = None if store.remote else store.checkpoints.read(header.key, header.edits)
    if checkpoint is not None:
        if (log := EventLog.restored(checkpoint)) is not None and log.count <= header.events:
            snapshot = log.snapshot(RecommenderSettings())
            (last,) = snapshot.take(snapshot.latest_rows(1))[_IDENTITY].tolist()
            for stored in logs.read_from(connection, header.key, last[0], last[0] + 1):
                if last in Block.parse(*stored).records[_IDENTITY].tolist():
                    return log, last[0]
        store.checkpoints.remove(header.key)
    return EventLog(), 0
