"""Held-out events, each with the history that came before it."""

from dataclasses import dataclass

import numpy as np

from recserve.evaluation.holdout import hold_out
from recserve.recommender.training.log import TrainingLog

_SHARE = 0.15
_MOST_VISITS_A_USER = 8


@dataclass(frozen=True)
class Case:
    """A history and the held-out events that followed it, as rows of a `TrainingLog`."""

    before: np.ndarray
    held: np.ndarray
    """Only events in favour of their item."""


def make_cases(log: TrainingLog, most: int, unseen_from: int, seed: int) -> tuple[list[Case], np.ndarray]:
    """About `most` cases at most, in a random order, and which events are left to train on.

    It holds out users' last visits where the log has an order, else some baskets, else some of their items.
    """
    random = np.random.default_rng(seed)
    in_visits = log.ordered or log.has_baskets
    cases, held = _hold_out_visits(log, most, unseen_from, random) if in_visits else _hold_out_items(log, most, seed)
    usable = [Case(before, rows[log.liked[rows]]) for before, rows in cases]
    usable = [case for case in usable if len(case.held) and log.liked[case.before].any()]
    return [usable[at] for at in random.permutation(len(usable))], ~held


def _hold_out_items(log: TrainingLog, most: int, seed: int) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    user, _, pair = log.pairs
    held = hold_out(user, None, seed, _SHARE, most)[pair]
    starts = log.events.user.searchsorted(np.arange(log.shape[0] + 1)).tolist()
    own = (np.arange(starts[user_number], starts[user_number + 1]) for user_number in np.unique(log.events.user[held]))
    return [(rows[~held[rows]], rows[held[rows]]) for rows in own], held


def _hold_out_visits(
    log: TrainingLog, most: int, unseen_from: int, random: np.random.Generator
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """A visit is a basket, or else the events of one time."""
    events = log.events
    moments = np.full(log.baskets.max() + 1, np.inf) if log.ordered else random.random(log.baskets.max() + 1)
    if log.ordered:
        np.minimum.at(moments, log.baskets, events.time)
    moment = np.where((events.basket >= 0) | (not log.ordered), moments[log.baskets], events.time)
    order = np.lexsort((moment, events.user))
    opens = np.flatnonzero(np.append(True, (np.diff(events.user) != 0) | (np.diff(moment[order]) != 0)))
    bounds, visits = np.append(opens, len(order)), np.bincount(events.user[opens])
    ends = np.cumsum(visits)

    users = random.permutation(np.flatnonzero(visits > 1))
    # Some users with new events come first, so that a live version can be judged on events that it never saw.
    is_new = log.row[order[bounds[ends[users]] - 1]] >= unseen_from
    users = users[np.argsort(~(is_new & (np.cumsum(is_new) <= most // 6)), kind="stable")][:most]
    each = min(-(-most // max(len(users), 1)), _MOST_VISITS_A_USER)
    cases, held = list[tuple[np.ndarray, np.ndarray]](), np.zeros(len(order), bool)
    for user in users.tolist():
        if len(cases) >= most:
            break
        end, count = ends[user], visits[user]
        for visit in range(end - min(each, max(count // 5, 1)), end):
            rows = order[bounds[visit] : bounds[visit + 1]]
            cases.append((order[bounds[end - count] : bounds[visit]], rows))
            held[rows] = True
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
