"""An engine for a whole log, and after an edit of it. The log is never in memory as `Events` all at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content import Content
from recserve.recommender.state.counts.timeline import Timeline, votes_of
from recserve.recommender.state.counts.vote_window import window_lag
from recserve.recommender.state.event_scale import EventScale
from recserve.recommender.state.events import Events
from recserve.service.live.events.log import LogSnapshot

# Enough to fill the window of `RecentCooccurrence`, though a few users made most of them.
_LATEST_EVENTS = 50_000
# Up to here, reading these users' events costs less than reading the log.
_FEW_USERS = 5000
_QUICK_TO_READ = 1_000_000


def build_engine(
    model: RecommenderModel | None,
    log: LogSnapshot,
    catalogue: Catalogue,
    content: Content | None = None,
) -> Engine:
    """The votes are counted on another thread, while this one reads the items' content."""
    model = model or RecommenderModel()
    with ThreadPoolExecutor(1, "votes") as executor:
        timeline = executor.submit(_timeline, _split(log)[0], model.scale, len(catalogue))
        return _with_last_events(Engine(model, Events.of(), catalogue, content), timeline.result(), log)


def with_whole_log(engine: Engine, log: LogSnapshot, replaced: Engine | None = None) -> Engine:
    """Of a large log, it takes over the votes of the engine that is `replaced`, if both models count them alike."""
    scale = engine.state.model.scale
    if replaced and len(log) > _QUICK_TO_READ and scale.votes_like(replaced.state.model.scale):
        return _with_timeline(engine, replaced.state.timeline, log)
    return _with_last_events(engine, _timeline(_split(log)[0], scale, engine.state.size), log)


def edit_engine(
    engine: Engine, before: LogSnapshot, after: LogSnapshot, moved: np.ndarray, deleted: np.ndarray
) -> Engine:
    """After the rows `moved` went to other users, and the rows `deleted` went.

    That costs the events of the users concerned. Only to delete guests' events, or very many users', it reads the log.
    """
    timeline, scale, revived = engine.state.timeline, engine.state.model.scale, deleted[:0]
    if len(deleted):
        user = before.column("user", deleted)
        if user.min() >= 0 and len(users := np.unique(user)) <= _FEW_USERS:
            timeline = timeline.without(user, before.column("item", deleted))
            # That took a user's other votes on the same item too, so they are added again.
            others = np.setdiff1d(np.concatenate([before.rows_of(each) for each in users.tolist()]), deleted)
            revived = others[np.isin(_pairs(before, others), _pairs(before, deleted), kind="sort")]
        elif (last := before.times(deleted).max()) < after.oldest_time():
            timeline = timeline.after(last)
        else:
            return _with_timeline(engine, _timeline(after, scale, timeline.items), after)
    if len(moved):
        user, item = before.column("user", moved), before.column("item", moved)
        timeline = timeline.with_merged_users(user, item, after.column("user", moved))
    return _with_timeline(engine, timeline.with_votes(*votes_of(after.events_at(revived), scale)), after)


def _split(log: LogSnapshot) -> tuple[LogSnapshot, np.ndarray]:
    """The log without its last few rows, and those. They come one step later to an engine that follows the log."""
    last = log.latest_rows(window_lag(len(log)))
    return log.before(last), last


def _with_last_events(engine: Engine, timeline: Timeline, log: LogSnapshot) -> Engine:
    """`timeline` has the votes of the first part of `_split`."""
    earlier, last = _split(log)
    return _with_timeline(engine, timeline, earlier).with_events(log.events_at(last))


def _timeline(log: LogSnapshot, scale: EventScale, items: int) -> Timeline:
    return Timeline(items, (votes_of(log.events_at(rows), scale) for rows in log.scan()), len(log))


def _with_timeline(engine: Engine, timeline: Timeline, log: LogSnapshot) -> Engine:
    return engine.with_log(timeline, len(log), lambda: log.events_at(log.latest_rows(_LATEST_EVENTS)))


def _pairs(log: LogSnapshot, rows: np.ndarray) -> np.ndarray:
    return log.column("user", rows).astype(np.int64) << 32 | log.column("item", rows)


def warm() -> None:
    """Compile the kernels that only a second write or a deletion reaches."""
    votes = votes_of(Events.of([0, 1], user=[0, 1], time=[1, 2]), EventScale())
    timeline = Timeline(2).with_votes(*votes).with_merged_users(votes[2][:1], votes[2][:1], votes[2][1:])
    timeline.after(1.0).with_votes(*votes)
    timeline.with_votes(*votes)
