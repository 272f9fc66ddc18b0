"""Do the lists help? How often they are acted on, beside the popular lists that the holdout gets."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from recserve.service.live.analytics.impressions import NOBODY, Arm, parse_id, placement_code, today
from recserve.service.live.snapshot import Snapshot
from recserve.store.events import served
from recserve.store.sql.database import Database

# With fewer users who acted in an arm, the interval would be too narrow.
_FEWEST_WHO_ACTED = 5


def lift(personal: np.ndarray, holdout: np.ndarray) -> dict[str, float | None]:
    """The relative gain in the share of lists acted on, and its 95% interval.

    Each arm has a row per user: lists, and lists acted on. A user's lists are not independent, so the variance of
    log(Σ acted / Σ lists) is taken over users, by the delta method, and the interval is Welch's.
    """
    if min(np.count_nonzero(arm[:, 1]) for arm in (personal, holdout)) < _FEWEST_WHO_ACTED:
        return {"lift": None, "low": None, "high": None}
    # Slow to import, and seldom needed.
    from scipy.special import stdtrit

    rates, variances, uncertainty = [], [], 0.0
    for arm in (personal, holdout):
        lists, acted = arm.sum(axis=0)
        influence = arm[:, 1] / acted - arm[:, 0] / lists
        rates.append(acted / lists)
        variances.append(influence @ influence * len(arm) / (len(arm) - 1))
        uncertainty += variances[-1] ** 2 / (np.count_nonzero(arm[:, 1]) - 1)
    variance, ratio = sum(variances), rates[0] / rates[1]
    margin = math.exp(stdtrit(variance**2 / uncertainty, 0.975) * math.sqrt(variance)) if uncertainty else 1.0
    return {"lift": ratio - 1, "low": ratio / margin - 1, "high": ratio * margin - 1}


def report(snapshot: Snapshot, database: Database, days: int) -> list[dict[str, Any]]:
    first_day = today() - days + 1
    with database.read() as connection:
        counts = served.lists_since(connection, snapshot.impressions.key, first_day)
        shown = served.shown_since(connection, snapshot.impressions.key, first_day)
    acted = _acted_on(snapshot, first_day)
    users: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for key, lists in counts.items():
        # An event outlasts a crash, and the count of the list that it quotes may not.
        users[key[:2]].append((lists, min(acted[key], lists)))
    available = int.from_bytes(np.packbits(snapshot.catalogue.available, bitorder="little").tobytes(), "little")
    placements = []
    for name in sorted(shown):
        code = placement_code(name)
        outside, personal, holdout = (np.array(users[code, arm], np.int64).reshape(-1, 2) for arm in Arm)
        lists = int(sum(arm[:, 0].sum() for arm in (outside, personal, holdout)))
        others = min(acted[code, Arm.OUTSIDE, NOBODY], int(outside[:, 0].sum()))
        if lists:
            placements.append(
                {"placement": name}
                | _share(lists, others + int(personal[:, 1].sum() + holdout[:, 1].sum()))
                | {"coverage": (shown[name] & available).bit_count() / max(available.bit_count(), 1)}
                | {"personal": _arm(personal), "holdout": _arm(holdout)}
                | lift(personal, holdout)
            )
    return placements


def _acted_on(snapshot: Snapshot, first_day: int) -> Counter[served.CountKey]:
    """Lists that a positive event quotes. In the experiment a list counts for the user who acted; outside, once."""
    quoting = snapshot.log.take(np.flatnonzero(snapshot.log.column("recommendation_id") >= 0))
    quoting = quoting[snapshot.log.events(quoting).strength > 0]
    users, ids = snapshot.log.texts["user"].ids, snapshot.log.texts["recommendation_id"].ids
    lists = set()
    for user, id in set(zip(quoting["user"].tolist(), quoting["recommendation_id"].tolist(), strict=True)):
        day, placement, arm = parse_id(ids[id]) or (-1, 0, 0)
        # The experiment compares users, and a guest is none.
        if day >= first_day and (user >= 0 or arm == Arm.OUTSIDE):
            lists.add(
                (id, (placement, arm, NOBODY if arm == Arm.OUTSIDE else snapshot.impressions.user_hash(users[user])))
            )
    return Counter(key for _, key in lists)


def _arm(users: np.ndarray) -> dict[str, Any]:
    return {"users": len(users)} | _share(*users.sum(axis=0).tolist())


def _share(lists: int, acted: int) -> dict[str, Any]:
    return {"lists": lists, "acted": acted, "rate": acted / lists if lists else None}
