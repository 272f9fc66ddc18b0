"""The linked lists by which a user's events are found, and those that a new event may repeat.

A row's link is 1 + the earlier row in its list, or 0. A deleted row stays in its list, with the bits of its link
inverted. Guests' events that have a timestamp are in lists too, one for each hash of their item and time.
"""

from typing import NamedTuple

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.internals import unmanaged_inline
from recserve.kernels.simd.prefetch import prefetch
from recserve.service.live.events.memory.packing import FIELD_NUMBERS, field_at, link_at

GUEST_LISTS = 1 << 16
_ITEM, _TIMESTAMP = FIELD_NUMBERS["item"], FIELD_NUMBERS["timestamp"]
_AHEAD = 16


class Heads(NamedTuple):
    """Where the lists begin: int32 links, and so 0 for none."""

    users: np.ndarray
    guests: np.ndarray
    """`GUEST_LISTS` of them, or none until a guest comes."""
    event_ids: np.ndarray
    """By the number of an `event_id`, its one row."""
    newest: np.ndarray
    """float64 by user: no timestamp of theirs is later. An event after it repeats none."""


@unmanaged_inline
def _hash(item: int, timestamp: float) -> int:
    mixed = np.uint64(np.int64(timestamp * 1e6) + (np.int64(item) << 38)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(mixed >> np.uint64(24))  # type: ignore[return-value]


@exact_kernel
def has_dated_guest(records: np.ndarray) -> bool:
    found = False
    for record in records:
        found |= record.user < 0 and not np.isnan(record.timestamp)
    return found


@exact_kernel
def link_rows(heads: Heads, records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Push the records of these ascending int32 rows on their lists, and return their int32 links."""
    links, (users, guests, event_ids, newest) = np.zeros(len(rows), np.int32), heads
    for at, row in enumerate(rows):
        record, coming = records[at], records[min(at + _AHEAD, len(rows) - 1)].user
        prefetch(users, coming)
        prefetch(newest, coming)
        if record.user >= 0:
            links[at], users[record.user] = users[record.user], row + 1
            if record.timestamp > newest[record.user]:
                newest[record.user] = record.timestamp
        elif not np.isnan(record.timestamp):
            chosen = _hash(record.item, record.timestamp) % GUEST_LISTS
            links[at], guests[chosen] = guests[chosen], row + 1
        if record.event_id >= 0:
            event_ids[record.event_id] = row + 1
    return links


@exact_kernel
def links_at(addresses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    links = np.empty(len(rows), np.int32)
    for at, row in enumerate(rows):
        links[at] = link_at(addresses, row)
    return links


@exact_kernel
def linked_rows(addresses: np.ndarray, head: int, end: int) -> np.ndarray:
    """int32: the rows of one list that are before `end` and not deleted, ascending."""
    count, row = 0, head - 1
    while row >= 0:
        link = link_at(addresses, row)
        count, row = count + (link >= 0 and row < end), max(link, ~link) - 1
    rows, row = np.empty(count, np.int32), head - 1
    while count:
        link = link_at(addresses, row)
        if link >= 0 and row < end:
            count -= 1
            rows[count] = row
        row = max(link, ~link) - 1
    return rows


@exact_kernel
def similar_rows(addresses: np.ndarray, heads: Heads, new: np.ndarray) -> np.ndarray:
    """int32, in no order and with repeats: the rows that the `new` records may repeat, and a few others.

    Those are the rows with one of their `event_id`s; and in their lists, those with one of their pairs of item and
    timestamp, which are looked up in a Bloom filter. Each list is walked once.
    """
    (users, guests, event_ids, newest), size = heads, 64 * len(new)
    found, walked = [np.int32(0) for _ in range(0)], {np.int32(0)}
    wanted = np.zeros(len(new), np.int64)
    for record in new:
        if record.event_id >= 0:
            if event_ids[record.event_id]:
                found.append(np.int32(event_ids[record.event_id] - 1))
        elif record.timestamp <= (newest[record.user] if record.user >= 0 else np.inf):
            key = _hash(record.item, record.timestamp)
            wanted[key % size // 64] |= 1 << key % 64
            walked.add(users[record.user] if record.user >= 0 else guests[key % GUEST_LISTS])
    for head in walked:
        row = int(head) - 1
        while row >= 0:
            link = link_at(addresses, row)
            timestamp = np.int64(field_at(addresses, row, _TIMESTAMP)).view(np.float64)
            if not np.isnan(timestamp):
                key = _hash(field_at(addresses, row, _ITEM), timestamp)
                if wanted[key % size // 64] >> key % 64 & 1:
                    found.append(np.int32(row))
            row = max(link, ~link) - 1
    return np.array(found)


@exact_kernel
def count_uses(uses: tuple[np.ndarray, ...], codes: np.ndarray, step: int) -> None:
    """Add `step` to the int32 count of each code. `codes` is int32[events, fields], and `uses` has an array a field."""
    for field, counts in enumerate(uses):
        for at in range(len(codes)):
            if codes[at, field] >= 0:
                counts[codes[at, field]] += step
