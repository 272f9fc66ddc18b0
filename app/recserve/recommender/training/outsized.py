"""Users and items with an outsized share of a log, such as a crawler or postage."""

import numpy as np

from recserve.recommender.state.events import Events

_FEWEST_EVENTS, _TIMES_THE_USUAL = 100, 10
_SHARE_OF_EVENTS = 0.05
_FEWEST_BASKETS, _FEWEST_BUYERS, _REGULAR = 30, 20, 3
# An item is compared with the one in this place, since a shop may have several kinds of fee.
_RIVAL = 5


def outsized_users(events: Events) -> np.ndarray:
    """The largest first.

    They have many times the usual number of events, and a twentieth of them all or half of the items. Or they have
    many times the usual number on one item, and most of that item's.
    """
    own = events.user >= 0
    items = int(events.item.max(initial=0)) + 1
    keys, repeats = np.unique(events.user[own].astype(np.int64) * items + events.item[own], return_counts=True)
    users, first, distinct = np.unique(keys // items, return_index=True, return_counts=True)
    if len(users) < 2:
        return users[:0]
    counts, of_items = np.add.reduceat(repeats, first), np.bincount(events.item)
    is_broad = (counts >= _SHARE_OF_EVENTS * len(events)) | (2 * distinct >= np.count_nonzero(of_items))
    floods = _unusual(repeats) & (2 * repeats > of_items[keys % items])
    found = np.flatnonzero((_unusual(counts) & is_broad) | np.logical_or.reduceat(floods, first))
    return users[found[np.argsort(-counts[found], kind="stable")]]


def outsized_items(events: Events) -> list[tuple[int, float, bool]]:
    """Each item, its share of baskets, and whether that is of all baskets or of its own buyers' other ones.

    The share is over a half, and twice that of the leading ordinary items. The events are those in favour of an item.
    """
    events = events[events.basket >= 0]
    baskets, basket = np.unique((events.user.astype(np.int64) << 32) + events.basket, return_inverse=True)
    if len(baskets) < _FEWEST_BASKETS:
        return []
    items = int(events.item.max()) + 1
    basket, item = np.divmod(np.unique(basket * items + events.item), items)
    overall = _standing_out(np.bincount(item) / len(baskets))

    user = baskets >> 32
    keys, times = np.unique((user[basket] * items + item)[user[basket] >= 0], return_counts=True)
    orders = np.bincount(user[user >= 0])[keys // items]
    item, again = (keys % items)[orders >= _REGULAR], ((times - 1) / np.maximum(orders - 1, 1))[orders >= _REGULAR]
    buyers = np.bincount(item, minlength=items)
    of_buyers = _standing_out(np.bincount(item, again, items) / np.maximum(buyers, 1) * (buyers >= _FEWEST_BUYERS))
    return [(item, share, item in overall) for item, share in (of_buyers | overall).items()]


def _unusual(counts: np.ndarray) -> np.ndarray:
    return counts >= max(_FEWEST_EVENTS, _TIMES_THE_USUAL * np.quantile(counts, 0.5, method="lower"))


def _standing_out(shares: np.ndarray) -> dict[int, float]:
    rival = np.sort(shares)[-min(_RIVAL, len(shares))]
    return {item: float(shares[item]) for item in np.flatnonzero((shares > 0.5) & (shares >= 2 * rival)).tolist()}
