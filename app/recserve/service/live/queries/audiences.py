"""Groups of users: an item's audience, and the members of a segment. Each page reads the log once, in parts.

A cursor names a user by the position of their first event, which is the same in every process and holds no id.
"""

import base64
import struct
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from recserve.errors import Invalid, NotFound
from recserve.recommender.state.counts.timeline import DAY
from recserve.recommender.state.events import Events
from recserve.schemas.live.audiences import RecommenderAudienceQuery, RecommenderUserPaging
from recserve.service.live.queries.lookups import item_number
from recserve.service.live.snapshot import Snapshot

# An event of this age counts half.
_HALF_AGE = 30 * DAY
# Every item resembles the audience's item this much, so that users with nothing like it are ranked by their activity.
_LEAST_AFFINITY = 1e-4
# Finding a user's segment takes a fold-in, so a page of a small segment stops after so many users of the others.
_MOST_PASSED_OVER = 20_000
_NEVER = np.iinfo(np.int64).max


class Member(TypedDict):
    user: str
    score: np.float32


class AudiencePage(TypedDict):
    users: list[Member]
    next: str | None


class SegmentPage(TypedDict):
    users: list[str]
    next: str | None


class _Cursor(NamedTuple):
    """Where a page ended. Later pages score the same events at the same time, so new ones move no user across it."""

    score: float
    first_position: int
    end_position: int = _NEVER
    now: float = 0.0

    @classmethod
    def read(cls, text: str) -> "_Cursor":
        try:
            return cls(*struct.unpack("<dqqd", base64.urlsafe_b64decode(text + "==")))
        except (ValueError, struct.error):
            raise Invalid("`cursor` is not a `next` of this route. Send one as it is.", "invalid_cursor") from None

    def text(self) -> str:
        return base64.urlsafe_b64encode(struct.pack("<dqqd", *self)).decode().rstrip("=")


def audience(snapshot: Snapshot, request: RecommenderAudienceQuery) -> AudiencePage:
    """A user scores the sum of their events' affinities to the item, over the root of how many they have.

    An event counts less as it ages. The root keeps a shop's heaviest buyers from leading every audience.
    """
    item, engine, names = item_number(snapshot.catalogue, request.item), snapshot.engine, snapshot.log.texts["user"]
    newest = engine.state.timeline.newest
    start = _Cursor.read(request.cursor) if request.cursor else _Cursor(np.inf, -1, _NEVER, newest)
    is_variant, affinity = _related(snapshot, item)
    oldest_active = newest - (request.active_days or np.inf) * DAY
    (sums, counts), (active, excluded) = np.zeros((2, len(names))), np.zeros((2, len(names)), bool)
    first, end = np.full(len(names), _NEVER), 0
    for events, positions in _parts(snapshot):
        votes, end = engine.state.model.scale.votes(events), int(positions[-1]) + 1
        excluded[events.user[is_variant[events.item] & (events.seen | (votes < 0))]] = True
        active[events.user[events.time >= oldest_active]] = True
        ages = np.abs(np.nan_to_num(start.now - events.time))
        weights = ((votes > 0) & (positions < start.end_position)) / (1 + ages / _HALF_AGE)
        np.add.at(sums, events.user, weights * affinity[events.item])
        np.add.at(counts, events.user, weights)
        np.minimum.at(first, events.user, positions)
    scores = (sums / np.sqrt(1 + counts)).astype(np.float32)
    later = (scores < start.score) | ((scores == start.score) & (first > start.first_position))
    users = np.flatnonzero(later & active & ~excluded & (scores > 0))
    page = users[np.lexsort((first[users], -scores[users]))[: request.n]].tolist()
    following = None
    if len(users) > len(page):
        following = _Cursor(scores.item(page[-1]), first.item(page[-1]), min(end, start.end_position), start.now).text()
    return {"users": [{"user": names[user], "score": scores[user]} for user in page], "next": following}


def segment_users(snapshot: Snapshot, segment: int, request: RecommenderUserPaging) -> SegmentPage:
    if not 0 <= segment < len(snapshot.engine.segments()):
        raise NotFound(f"There is no segment {segment}. /segments lists those of the live version.", "unknown_segment")
    names = snapshot.log.texts["user"]
    first = np.full(len(names), _NEVER)
    for events, positions in _parts(snapshot):
        np.minimum.at(first, events.user, positions)
    after = _Cursor.read(request.cursor).first_position if request.cursor else -1
    users = np.flatnonzero((first > after) & (first < _NEVER))
    members: list[str] = []
    for at, user in enumerate(users[first[users].argsort()].tolist()):
        if len(members) == request.n or at - len(members) == _MOST_PASSED_OVER:
            return {"users": members, "next": _Cursor(0.0, first.item(user) - 1).text()}
        if snapshot.engine.segment(snapshot.events_of(names[user])) == segment:
            members.append(names[user])
    return {"users": members, "next": None}


def _related(snapshot: Snapshot, item: int) -> tuple[np.ndarray, np.ndarray]:
    """For every item: whether it is this one or a variant of it, and its affinity to it, from near 0 to 1."""
    size, groups, own = len(snapshot.catalogue), snapshot.catalogue.groups, np.array([item], np.int32)
    is_variant = np.zeros(size, bool)
    is_variant[groups.with_variants(own) if groups else own] = True
    scorer = snapshot.engine.similar(item)
    alike = np.maximum(scorer.score(np.arange(size, dtype=np.int32)), 0) * (scorer.personal & ~is_variant)
    affinity = (alike / (alike.max() or 1)) ** 2 + _LEAST_AFFINITY
    return is_variant, np.where(is_variant, 1, affinity)


def _parts(snapshot: Snapshot) -> Iterator[tuple[Events, np.ndarray]]:
    """The events of users, and not of guests, with their positions."""
    log = snapshot.log
    for scanned in log.scan():
        if len(rows := scanned[log.column("user", scanned) >= 0]):
            yield log.events_at(rows), log.column("position", rows)
