"""Held-out events, each with the history that came before it."""

from dataclasses import dataclass, replace

import numpy as np

from recserve.evaluation.holdout import hold_out
from recserve.recommender.state.events import Events
from recserve.recommender.training.log import TrainingLog

_SHARE = 0.15
_MOST_VISITS_A_USER = 8
_REPLAYED_SHARE, _MOST_REPLAYED_SHARE = 0.1, 0.25
# A replay is shortened to what the live version never saw, if that has so many visits.
_ENOUGH_VISITS = 1000


@dataclass(frozen=True)
class Case:
    """A history and the held-out events that followed it, as rows of a `TrainingLog`."""

    before: np.ndarray
    held: np.ndarray
    """Only events in favour of their item."""
    moment: float | None = None
    """For a replayed case, its time: only what came before is known then. Its history may be empty."""
    is_extra: bool = False
    """True of a new user's visit that was drawn beyond their share, so that their blend has enough to learn from."""


@dataclass(frozen=True)
class Split:
    """A log divided into what a trial model trains on, and cases to ask it."""

    cases: list[Case]
    """In a random order."""
    past: TrainingLog
    future: Events
    """All other events, in time order."""
    cut: float = np.inf
    """The time from which the log is replayed."""


def split_log(log: TrainingLog, most: int, unseen_from: int, seed: int) -> Split:
    """A log with an order has its end replayed, and some users' last visits before that held out.

    One without an order has some baskets held out, or else some of each user's items. There are about `most` cases,
    and half as many again with a replay.
    """
    random, cut, cases = np.random.default_rng(seed), np.inf, list[Case]()
    if log.ordered or log.has_baskets:
        visits = _Visits(log, random)
        if log.ordered and (cut := _replay_start(log, visits, unseen_from)) < np.inf:
            most = 2 * most // 3
            cases = _replayed_cases(log, visits, cut, most, random)
        pairs, held = _hold_out_visits(log, visits, cut, most, unseen_from, random)
    else:
        pairs, held = _hold_out_items(log, most, seed)
    cases += [Case(before, rows[log.liked[rows]]) for before, rows in pairs if log.liked[before].any()]
    cases = [case for case in cases if len(case.held)]

    later_guests = log.guests.time >= cut
    future = Events.joined([log.events[held], log.guests[later_guests]])
    past = replace(log.only(~held), guests=log.guests[~later_guests])
    arrival = np.lexsort((np.append(log.row[held], np.flatnonzero(later_guests)), future.time))
    return Split([cases[at] for at in random.permutation(len(cases))], past, future[arrival], cut)


class _Visits:
    """A log's visits, by user and then by time. A visit is a basket, or else a user's events of one time."""

    def __init__(self, log: TrainingLog, random: np.random.Generator) -> None:
        events, baskets = log.events, log.baskets.max() + 1
        moments = np.full(baskets, np.inf) if log.ordered else random.random(baskets)
        if log.ordered:
            np.minimum.at(moments, log.baskets, events.time)
        self.event_moment = np.where((events.basket >= 0) | (not log.ordered), moments[log.baskets], events.time)
        self._order = np.lexsort((self.event_moment, events.user))
        moment = self.event_moment[self._order]
        opens = np.flatnonzero(np.append(True, (np.diff(events.user) != 0) | (np.diff(moment) != 0)))
        self._bounds, self.user, self.moment = np.append(opens, len(events)), events.user[opens], moment[opens]
        self.first = self.user.searchsorted(np.arange(log.shape[0], dtype=np.int32))
        """Each user's first visit."""
        self.first_row = self._order[opens]
        """Of each visit."""

    def split(self, visit: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the same user's earlier visits, and those of this one."""
        first, start, stop = self._bounds[[self.first[self.user[visit]], visit, visit + 1]]
        return self._order[first:start], self._order[start:stop]


def _replay_start(log: TrainingLog, visits: _Visits, unseen_from: int) -> float:
    """The time from which on to replay, or infinity if the log's times leave no such end."""
    moments = visits.event_moment[log.is_usual[log.events.user]]
    cut = float(np.quantile(moments, 1 - _REPLAYED_SHARE, method="higher"))
    if np.mean(moments >= cut) > _MOST_REPLAYED_SHARE:
        cut = float(moments[moments > cut].min(initial=np.inf))
    # The trial then trains on what the live version did, so that the two can be compared fairly.
    seen_until = visits.moment[log.row[visits.first_row] < unseen_from].max(initial=-np.inf)
    unseen = visits.moment[visits.moment > seen_until]
    return max(float(unseen.min()), cut) if len(unseen) >= _ENOUGH_VISITS else cut


def _replayed_cases(
    log: TrainingLog, visits: _Visits, cut: float, most: int, random: np.random.Generator
) -> list[Case]:
    """Visits from the `cut` on. No one user may have many of them."""
    later = random.permutation(np.flatnonzero((visits.moment >= cut) & log.is_usual[visits.user]))
    drawn = later[: 4 * most]
    by_user = np.argsort(visits.user[drawn], kind="stable")
    users = visits.user[drawn[by_user]]
    is_kept = np.arange(len(users)) - users.searchsorted(users) < max(len(drawn) // 50, _MOST_VISITS_A_USER)
    drawn = drawn[np.sort(by_user[is_kept])][:most]
    firsts = later[later == visits.first[visits.user[later]]][: most // 4]
    cases = []
    for at, visit in enumerate([*drawn.tolist(), *np.setdiff1d(firsts, drawn).tolist()]):
        before, rows = visits.split(visit)
        cases.append(Case(before, rows[log.liked[rows]], float(visits.moment[visit]), at >= len(drawn)))
    return cases


def _hold_out_items(log: TrainingLog, most: int, seed: int) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    user, _, pair = log.pairs
    held = hold_out(user, None, seed, _SHARE, most)[pair]
    starts = log.events.user.searchsorted(np.arange(log.shape[0] + 1)).tolist()
    own = (np.arange(starts[user_number], starts[user_number + 1]) for user_number in np.unique(log.events.user[held]))
    return [(rows[~held[rows]], rows[held[rows]]) for rows in own], held


def _hold_out_visits(
    log: TrainingLog, visits: _Visits, cut: float, most: int, unseen_from: int, random: np.random.Generator
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Some users' last visits before the `cut`, and which events are in those or after the cut."""
    counts = np.bincount(visits.user[visits.moment < cut], minlength=log.shape[0])
    ends, users = visits.first + counts, random.permutation(np.flatnonzero(counts > 1))
    # Some users with new events come first, so that a live version can be judged on events that it never saw.
    is_new = log.row[visits.first_row[ends[users] - 1]] >= unseen_from
    users = users[np.argsort(~(is_new & (np.cumsum(is_new) <= most // 6)), kind="stable")][:most]
    each = min(-(-most // max(len(users), 1)), _MOST_VISITS_A_USER)
    cases, held = list[tuple[np.ndarray, np.ndarray]](), visits.event_moment >= cut
    for user in users.tolist():
        if len(cases) >= most:
            break
        for visit in range(ends[user] - min(each, max(counts[user] // 5, 1)), ends[user]):
            cases.append(visits.split(visit))
            held[cases[-1][1]] = True
    return cases, held


def cart_case(
    log: TrainingLog, case: Case, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Some items of a held-out basket or visit, its other held-out items, and the rows of the history before it."""
    item, own = log.events.item, log.baskets[case.held[0]]
    inside = log.baskets[case.before] == own
    earlier = set(item[case.before[inside & log.liked[case.before]]].tolist())
    held = set(item[case.held[log.baskets[case.held] == own]].tolist()) - earlier
    offered = random.permutation([*sorted(earlier), *random.permutation(sorted(held))[1:]])
    if not len(held) or not len(offered):
        return None
    # A product page asks about one item, and a cart about any number.
    cart = sorted(offered[: 1 if random.random() < 0.25 else random.integers(len(offered)) + 1].tolist())
    return np.array(cart, np.int32), np.array(sorted(held.difference(cart)), np.int32), case.before[~inside]
