"""When a large log is saved as a checkpoint, and when one is believed. The database always has the last word."""

from sqlalchemy import Connection

from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.events.log import EventLog
from recserve.service.live.loading.edited_spans import EditedSpans
from recserve.service.live.snapshot import Snapshot
from recserve.store.events import edits, logs, recommenders
from recserve.store.events.blocks import Block
from recserve.store.files.checkpoints import Checkpoint, Stamp
from recserve.store.store import Store

# A smaller log is read from the database in a second or two.
_FEWEST_EVENTS = 3_000_000
_MOST_LAG, _MOST_MERGES = 0.1, 500
_IDENTITY = ["position", "import_id", "received_at"]


def is_due(store: Store, snapshot: Snapshot) -> bool:
    """Replicas keep none, since one that is down could not delete an erased user from its own."""
    if store.remote or len(snapshot.log) < _FEWEST_EVENTS:
        return False
    key = snapshot.impressions.key
    with store.database.read() as connection:
        saved = store.checkpoints.latest(key, edits.only_merged_since(connection, key))
    return (
        saved is None
        or snapshot.revision - saved.revision > _MOST_LAG * len(snapshot.log)
        or snapshot.edits - saved.edits > _MOST_MERGES
    )


def save(store: Store, snapshot: Snapshot, checkpoint: Checkpoint) -> None:
    stamp = Stamp(snapshot.impressions.key, snapshot.edits, snapshot.revision)

    def is_current() -> bool:
        with store.database.read() as connection:
            return stamp.edits in edits.only_merged_since(connection, stamp.key)

    store.checkpoints.write(stamp, checkpoint, is_current)


def restore(store: Store, connection: Connection, header: recommenders.Header) -> tuple[EventLog, int]:
    """The log as far as a checkpoint has it, and its last position. Without one it is empty, and that is 0.

    The merges that came since the checkpoint are applied to it.
    """
    key = header.key
    stamp = None if store.remote else store.checkpoints.latest(key, edits.only_merged_since(connection, key))
    if stamp and (checkpoint := store.checkpoints.read(stamp)):
        if (log := EventLog.restored(checkpoint)) and (last := _last_position(connection, key, log)):
            _apply(EditedSpans.read(connection, key, edits.after(connection, key, stamp.edits), last), log)
            if log.count <= header.events:
                return log, last
        store.checkpoints.remove(key)
    return EventLog(), 0


def _last_position(connection: Connection, key: int, log: EventLog) -> int | None:
    """None if the database lacks that event, as when it has been put back to an earlier state."""
    snapshot = log.snapshot(RecommenderSettings())
    (last,) = snapshot.take(snapshot.latest_rows(1))[_IDENTITY].tolist()
    blocks = logs.read_from(connection, key, last[0], last[0] + 1)
    return last[0] if any(last in Block.parse(*each).records[_IDENTITY].tolist() for each in blocks) else None


def _apply(edited_spans: EditedSpans, log: EventLog) -> None:
    if edited_spans.spans:
        log.edit(*edited_spans.edited_rows(log.snapshot(RecommenderSettings())))
        log.wipe_unused()
