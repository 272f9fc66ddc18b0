"""What other processes have done to a recommender since it was read, and bringing its view up to that."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from recserve.recommender.engine import Engine
from recserve.recommender.state.catalogue import Item
from recserve.schemas.recommender_data import RecommenderSettings
from recserve.service.live.events.journal import part
from recserve.service.live.events.log import Log
from recserve.service.live.snapshot import Snapshot
from recserve.store.events import edits, logs, recommenders
from recserve.store.events.blocks import Block
from recserve.store.events.edits import Edit
from recserve.store.events.recommenders import Header


@dataclass(frozen=True)
class News:
    header: Header
    items: dict[int, Item]
    edits: list[Edit]
    rewritten: list[logs.Stored]
    """The blocks that now hold the stretches that were edited."""
    latest: list[logs.Stored]
    """The blocks that hold the new events."""

    @classmethod
    def read(cls, connection: Connection, header: Header, snapshot: Snapshot) -> "News":
        key, revision = header.key, snapshot.revision
        items = recommenders.read_items(connection, key, revision) if header.items_revision > revision else {}
        edited = edits.after(connection, key, snapshot.edits) if header.edits > snapshot.edits else []
        rewritten = []
        if spans := [span for edit in edited for span in edit.spans]:
            starts = np.array(logs.starts(connection, key), np.int64)
            firsts, ends = np.array(spans).T
            wanted = _covered(
                len(starts), np.maximum(starts.searchsorted(firsts, "right") - 1, 0), starts.searchsorted(ends)
            )
            rewritten = logs.read_at(connection, key, starts[wanted].tolist())
        latest = logs.read_from(connection, key, revision + 1) if header.revision > revision else []
        return cls(header, items, edited, rewritten, latest)

    def applied(self, snapshot: Snapshot) -> tuple[Snapshot, bool]:
        """The next view, and whether its engine must be made afresh. The given one is of no further use."""
        settings = RecommenderSettings(**self.header.settings)
        settings = snapshot.settings if settings == snapshot.settings else settings
        snapshot = snapshot.with_items(self.items)
        log, engine, deleted, moved = self._edited(snapshot.log, snapshot.engine)
        afresh = deleted or (moved and snapshot.engine.keeps_users) or settings.weighs_unlike(snapshot.settings)
        log.retract()
        for start, layout, payload in self.latest:
            block = Block.parse(layout, payload)
            new = part(block, snapshot.revision + 1 - start, 2**62)
            log.place(new, snapshot.catalogue.find(block.texts["item"]))["position"] += start
        if not afresh and len(log.placed):
            engine = engine.with_events(log.events(log.placed, settings))
        log.publish_stored()
        return replace(
            snapshot, engine=engine, log=log, settings=settings, revision=self.header.revision, edits=self.header.edits
        ), afresh

    def _edited(self, log: Log, engine: Engine) -> tuple[Log, Engine, bool, bool]:
        """The log with the edited stretches as they are stored; whether events were deleted, and whether any moved."""
        if not (spans := [span for edit in self.edits for span in edit.spans]):
            return log, engine, False, False
        rows = _covered(len(log), *np.array([[log.row_at(position) for position in span] for span in spans]).T)
        positions, users = [], []
        for start, layout, payload in self.rewritten:
            block = Block.parse(layout, payload)
            positions.append(block.records["position"] + start)
            users.append(log.names["user"].add(block.texts["user"]).take(block.records["user"]))
        stored, stored_users = np.concatenate([*positions, [2**62]]), np.concatenate([*users, [-1]])
        own = log.take(rows)
        at = stored.searchsorted(own["position"])
        kept = stored[at] == own["position"]
        if (moved := kept & (stored_users[at] != own["user"])).any():
            log.relabel(rows[moved], stored_users[at[moved]])
            engine = engine.with_merged_users(own["user"][moved], stored_users[at[moved]])
        if not kept.all():
            log = log.without(rows[~kept])
            log.hide_absent(np.unique(own["user"][~kept]))
        return log, engine, not kept.all(), bool(moved.any())


def _covered(size: int, firsts: Any, ends: Any) -> np.ndarray:
    """The numbers below `size` that are in any of these ranges, which may overlap."""
    inside = np.zeros(size, bool)
    for first, end in zip(firsts.tolist(), ends.tolist(), strict=True):
        inside[first:end] = True
    return np.flatnonzero(inside)
