"""Storing a request's items without keeping other writers waiting."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from recserve.errors import Unavailable
from recserve.service.live.changeset import ChangeSet
from recserve.service.live.items.changes import ItemChanges
from recserve.service.live.rebuilds import settle
from recserve.service.live.replica import Replica
from recserve.service.live.snapshot import Snapshot

Locked = Callable[[], AbstractContextManager[Replica]]

# A request of up to so many items is stored whole.
_ITEMS_AT_ONCE = 2000
# Other writes wait while a part of a longer one is stored.
_ITEMS_OF_A_PART = 1000
_MOST_RECENT = 10_000, 50_000
# A lock goes to whichever thread asks first, which without a pause is the one that has just released it.
_PAUSE_SECONDS = 0.002


class Stored(NamedTuple):
    snapshot: Snapshot
    """The first that has all the changes."""
    item_events: np.ndarray
    """See `EventLog.item_events`."""
    notes: list[str]


def store_items(locked: Locked, changes: ItemChanges) -> Stored:
    """Many items are checked together, and then stored in parts."""
    if len(changes.ids) <= _ITEMS_AT_ONCE:
        return _store(locked, changes)
    with locked() as replica:
        snapshot, key = replica.snapshot, replica.key
    whole, notes = changes.applied(snapshot.catalogue)[1:]
    for first in range(0, len(changes.ids), _ITEMS_OF_A_PART):
        time.sleep(_PAUSE_SECONDS)
        snapshot, item_events, _ = _store(locked, changes.part(first, first + _ITEMS_OF_A_PART, whole), key)
        # Each write copies the recent items, so they must stay few.
        if len(snapshot.engine.content.written) > np.clip(len(snapshot.catalogue) // 5, *_MOST_RECENT):
            _settle(locked)
    _settle(locked)
    return Stored(snapshot, item_events, notes)


def _store(locked: Locked, changes: ItemChanges, key: int | None = None) -> Stored:
    """`key` is that of the recommender which got the earlier parts."""
    with locked() as replica:
        if key not in (None, replica.key):
            raise Unavailable(f"{replica.name!r} was deleted and made anew meanwhile. Send the request again.")
        before = replica.snapshot
        items, schema, notes = changes.applied(before.catalogue)
        is_other_schema, separators = schema != before.catalogue.schema, replica.separators | changes.separators
        change = ChangeSet(
            before.revision + (len(items) or is_other_schema),
            schema=schema if is_other_schema else None,
            items=items,
            separators=None if separators == replica.separators else separators,
        )
        replica.commit(change)
        return Stored(replica.snapshot, replica.log.item_events(), notes)


def _settle(locked: Locked) -> None:
    with locked() as replica:
        current = replica
    settled = settle(current)
    with locked() as replica:
        replica.adopt(settled)
