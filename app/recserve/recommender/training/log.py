"""A log made ready to learn from: users numbered from 0, their events in order, and what each event says."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.inputs.damping import damped
from recserve.recommender.state.baskets import basket_numbers, repeat_shares
from recserve.recommender.state.counts.timeline import horizon
from recserve.recommender.state.event_scale import MOST_LIKING, EventScale
from recserve.recommender.state.events import Events
from recserve.recommender.state.kernels.history import sum_amounts
from recserve.recommender.training.outsized import outsized_users

MOST_REPEATS = 20
"""So many of a user's events on one item are ordinary repeats. More may be a flood."""


@dataclass(frozen=True, eq=False)
class TrainingLog:
    """One fit's events. `row`, `baskets` and `liked` have an entry for each of `events`."""

    events: Events
    """Those of users, sorted by user and time, with equal times at random."""
    guests: Events
    """The events without a user, in the order that they were written."""
    row: np.ndarray
    """Each event's place in the log as it was written."""
    baskets: np.ndarray
    """The number of each event's basket or visit."""
    shape: tuple[int, int]
    """Users and items."""
    scale: EventScale
    ordered: bool
    """Whether given times put a fair share of the events in an order."""
    has_baskets: bool
    """Whether most events are in a given basket."""
    is_usual: np.ndarray
    """bool[users]: false for one with an outsized share of the log, such as a crawler."""

    @classmethod
    def of(cls, events: Events, items: int, seed: int) -> "TrainingLog":
        misdated = events.time > horizon(np.sort(events.time))
        time = np.where(misdated, events.time.min(initial=np.inf), events.time)
        events = replace(events, time=time, timed=events.timed & ~misdated)
        guests, row = events[events.user < 0], np.flatnonzero(events.user >= 0)
        row = row[np.lexsort((np.random.default_rng(seed).random(len(row)), events.time[row], events.user[row]))]
        # A crawler must not decide what kind of log this is.
        is_usual = ~np.isin(events.user, outsized := outsized_users(events))
        scale, ordered = EventScale.of(events[is_usual]), _is_ordered(events[row[is_usual[row]]])
        has_baskets = bool(2 * np.count_nonzero(events.basket[is_usual] >= 0) > np.count_nonzero(is_usual))
        users, user = np.unique(events.user[row], return_inverse=True)
        events = replace(events[row], user=user.astype(np.int32))
        baskets, shape = basket_numbers(events, scale.gap), (len(users), items)
        return cls(events, guests, row, baskets, shape, scale, ordered, has_baskets, ~np.isin(users, outsized))

    def only(self, kept: np.ndarray) -> "TrainingLog":
        return replace(self, events=self.events[kept], row=self.row[kept], baskets=self.baskets[kept])

    def with_guests(self) -> Events:
        return Events.joined([self.events, self.guests])

    @cached_property
    def guest_purchases(self) -> Events:
        """The guests' events that are in a basket, and in favour of their item."""
        return self.guests[(self.guests.basket >= 0) & (self.scale.votes(self.guests) > 0)]

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The user and the item of each distinct pair, and each event's pair."""
        items = max(self.shape[1], 1)
        keys, pair = np.unique(self.events.user.astype(np.int64) * items + self.events.item, return_inverse=True)
        return (keys // items).astype(np.int32), (keys % items).astype(np.int32), pair

    @cached_property
    def liked(self) -> np.ndarray:
        """Whether each event is in favour of an item that its user still likes."""
        return (self.amounts > 0) & (self._liking[self.pairs[2]] > 0)

    @cached_property
    def likings(self) -> csr_array:
        """float32 (users, items), without the dislikes."""
        (user, item, _), kept = self.pairs, self._liking > 0
        return csr_array((self._liking[kept], (user[kept], item[kept])), shape=self.shape)

    @cached_property
    def ages(self) -> np.ndarray:
        """float32: for each entry of `likings`, the share of the entries that began after it."""
        first = np.full(len(self._liking), np.inf)
        np.minimum.at(first, self.pairs[2][self.liked], self.events.time[self.liked])
        first = first[self._liking > 0]
        order, ages = np.argsort(first), np.empty(len(first), np.float32)
        # A search for sorted values stays in the cache.
        first = first[order]
        ages[order] = 1 - first.searchsorted(first, "right") / len(first)
        return ages

    @cached_property
    def amounts(self) -> np.ndarray:
        """What each event says of its item. See `EventScale.amounts`."""
        return self.scale.amounts(self.events, self.events.user)

    @cached_property
    def _liking(self) -> np.ndarray:
        """A flood counts only as far as other users bear it out."""
        _, item, pair = self.pairs
        sums = sum_amounts(pair, self.events.time, self.amounts, self.events.rating, len(item))
        times = np.bincount(pair, minlength=len(item))
        if (floods := times > MOST_REPEATS).any():
            sums[floods] = np.minimum(sums, times * repeat_shares(item, times))[floods]
        return damped(sums, MOST_LIKING)


def _is_ordered(events: Events) -> bool:
    """Of events sorted by user and time."""
    followed = np.diff(events.user) == 0
    steps = followed & events.timed[1:] & events.timed[:-1] & (np.diff(events.time) > 0)
    # A step between baskets orders all their events.
    return bool(steps.any() and steps.sum() >= 0.02 * followed.sum() and events.timed.mean() >= 0.5)
