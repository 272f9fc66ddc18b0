"""Slow work on what is derived from all items. It reads one snapshot with no lock, so writes and queries go on.

Each rebuild returns a function for `Replica.adopt`, which brings the result up to the writes that came meanwhile.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from recserve.recommender.engine import Engine
from recserve.service.live.replica import Replica
from recserve.service.live.snapshot import Snapshot

Adoption = Callable[[Snapshot], Snapshot]

# Settling in the background takes at most about this share of one core.
_SETTLING_SHARE = 0.02


class Rebuild(NamedTuple):
    """A background task, with the name under which its failures are shown."""

    task: str
    is_due: Callable[[Replica], bool]
    run: Callable[[Replica], Adoption]


def settle(replica: Replica) -> Adoption:
    """Bring the weights of the items' content up to date."""
    snapshot, started = replica.snapshot, time.thread_time()
    done = {each: each.settled(snapshot.catalogue) for each in _unsettled(snapshot)}
    replica.next_settling = time.monotonic() + (time.thread_time() - started) / _SETTLING_SHARE

    def adopt(latest: Snapshot) -> Snapshot:
        # A draft builds on the content as it is, and would have to be made again under the lock.
        if replica.drafts:
            return latest
        new = {each: each for each in latest.engines}
        for earlier, settled in done.items():
            new = {each: engine.with_settled(earlier, settled, latest.catalogue) for each, engine in new.items()}
        return replace(latest, engine=new[latest.engine], tested={at: new[each] for at, each in latest.tested.items()})

    return adopt


def _unsettled(snapshot: Snapshot) -> list[Engine]:
    return [engine for engine in snapshot.engines if not engine.content.is_settled]


def _awaits_settling(replica: Replica) -> bool:
    return time.monotonic() >= replica.next_settling and bool(_unsettled(replica.snapshot))


def _merge_segments(replica: Replica) -> Adoption:
    snapshot = replica.snapshot
    if (merge := snapshot.search_index.merge(snapshot.catalogue)) is None:
        return lambda latest: latest
    return lambda latest: replace(latest, search_index=latest.search_index.with_merge(latest.catalogue, merge))


def _awaits_merge(replica: Replica) -> bool:
    return bool(replica.snapshot.search_index.mergeable())


REBUILDS = Rebuild("settling", _awaits_settling, settle), Rebuild("search_merge", _awaits_merge, _merge_segments)
