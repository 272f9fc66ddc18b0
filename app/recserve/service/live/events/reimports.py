"""Events that are sent again with a role corrected. Taken as they come, they would be dropped or count twice."""

import numpy as np

from recserve.data.messages import counted
from recserve.errors import Conflict
from recserve.service.live.events.log import LogSnapshot
from recserve.service.live.events.tables import Upload, spell_import

# The user is not among them, since a merge changes it.
_NUMBERS, _TEXTS = ("rating", "weight", "timestamp"), ("item", "event", "basket")


def check_reading(upload: Upload, earlier: dict[int, dict[str, int]], log: LogSnapshot) -> None:
    """Refuse a table whose events are stored as it was read with other roles. `earlier` is `imports.of_table`."""
    if upload.fingerprint is None or upload.keep_earlier or (roles := upload.fingerprint.roles) in earlier.values():
        return
    for import_id, other in earlier.items():
        if any(import_id in log.column("import_id", rows) for rows in log.scan()):
            raise _conflict(import_id, sorted({role for role, _ in roles.items() ^ other.items()}))


def check_duplicates(upload: Upload, sent: np.ndarray, stored: np.ndarray) -> list[str]:
    """Notes on the records `sent` that differ from the `stored` ones which they repeat.

    A few are ordinary edits, such as a changed rating. If most differ and are of one import, it had other roles.
    """
    earlier = stored["import_id"] != upload.import_id
    sent, stored = sent[earlier], stored[earlier]
    if (differs := _differences(sent, stored))["weight"].any():
        # The lines of one product in one order may come in another order.
        differs["weight"] = differs["weight"] & _weights_differ(sent, stored)
    if not (roles := [role for role, rows in differs.items() if rows.any()]):
        return []
    changed = np.logical_or.reduce(list(differs.values()))
    is_named = not upload.named_roles.isdisjoint(roles)
    # A retry may stamp its events anew. So under an `event_id`, only a role that one side lacks shows another reading.
    lacking = np.logical_or.reduce([_lacks(sent, role) != _lacks(stored, role) for role in roles])
    reread = changed & (is_named | lacking | _lacks(sent, "event_id"))
    import_ids, counts = np.unique(stored["import_id"][reread], return_counts=True)
    if counts.max(initial=0) >= max(len(sent) / 2, 1 if is_named else 2) and not upload.keep_earlier:
        raise _conflict(int(import_ids[counts.argmax()]), roles)
    return [
        f"{counted(int(changed.sum()), 'duplicate')} with another {' or '.join(roles)} than the stored event, which "
        "stays as it is: to change an event, delete it and send it again"
    ]


def _lacks(records: np.ndarray, role: str) -> np.ndarray:
    return np.isnan(records[role]) if role in _NUMBERS else records[role] < 0


def _differences(sent: np.ndarray, stored: np.ndarray) -> dict[str, np.ndarray]:
    differs = {role: sent[role] != stored[role] for role in (*_NUMBERS, *_TEXTS)}
    for role in _NUMBERS:
        differs[role] &= ~(np.isnan(sent[role]) & np.isnan(stored[role]))
    return differs


def _weights_differ(sent: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """With the records of each key paired in the order of their weights."""
    key = [stored[name] for name in ("basket", "timestamp", "item", "user")]
    ours, theirs = (np.lexsort([records["weight"], *key]) for records in (sent, stored))
    differs = np.empty(len(sent), bool)
    differs[ours] = ~np.isclose(sent["weight"][ours], stored["weight"][theirs], 0, 0, equal_nan=True)
    return differs


def _conflict(import_id: int, roles: list[str]) -> Conflict:
    return Conflict(
        f"These events are already stored, but were read with another {' and '.join(roles)}. Nothing was changed. "
        f"To correct them, send DELETE /events?import_id={spell_import(import_id)} and then this request again. "
        "To keep them and add what is new, set `keep_earlier` to true.",
        "read_differently",
    )
