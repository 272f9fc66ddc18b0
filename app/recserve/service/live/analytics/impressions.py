"""Which lists were served, and to whom. A query only records one in memory, and `flush` stores the counts."""

import hashlib
import random
import re
import threading
import time
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
from sqlalchemy import Connection

from recserve.store.events import edits, recommenders, served
from recserve.store.events.edits import ERASED_BITS, Edit
from recserve.store.events.erased import ErasedHashes
from recserve.store.sql.database import Database

KEPT_DAYS = 366
NOBODY = 0
_MOST_PLACEMENTS = 200
# A replica can read an erasure's row just before its notification arrives.
_NOTIFICATION_SECONDS = 1.0
_RANDOM = random.Random()
_ID = re.compile(r"r([0-9a-f]{4})([0-9a-f]{8})([0-2])[0-9a-f]{16}").fullmatch


class Arm(IntEnum):
    """A user's side of the holdout experiment. These numbers are stored."""

    OUTSIDE = 0
    """There was no holdout, or no user."""
    PERSONAL = 1
    HOLDOUT = 2


def today() -> int:
    return int(time.time() // 86_400)


def placement_code(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def parse_id(recommendation_id: str) -> tuple[int, ...] | None:
    """The day, placement and arm of a list. They are in its id, so no list needs to be stored."""
    found = _ID(recommendation_id)
    return tuple(int(part, 16) for part in found.groups()) if found else None


class ImpressionCounter:
    """Owns a recommender's counts that are not stored yet, under `lock`. `record` takes no lock."""

    def __init__(self, name: str, key: int, edit_count: int, erased: ErasedHashes) -> None:
        self._erased = erased
        self.name, self._salt, self.key = name, name.encode(), key
        self._edits, self.lock = edit_count, threading.RLock()
        self._recorded: deque[tuple[int, int, int, int, np.ndarray]] = deque()
        self._lists: Counter[tuple[int, int, int, int]] = Counter()
        self._shown: dict[tuple[int, int], int] = defaultdict(int)
        self._placements = {"other": placement_code("other")}
        self._pruned = 0

    def user_hash(self, user: str | None) -> int:
        """A user as 63 bits, which are the same on every server."""
        if not user:
            return NOBODY
        return int.from_bytes(hashlib.blake2b(user.encode(), digest_size=8, key=self._salt).digest()) >> 1

    @staticmethod
    def arm(user_hash: int, holdout: float) -> Arm:
        if user_hash == NOBODY or not holdout:
            return Arm.OUTSIDE
        return Arm.HOLDOUT if user_hash < holdout * 2**63 else Arm.PERSONAL

    def record(self, placement: str, arm: Arm, user_hash: int, items: np.ndarray) -> str:
        """Count a list, and return its `recommendation_id`."""
        codes = self._placements
        if placement not in codes and len(codes) <= _MOST_PLACEMENTS:
            codes[placement] = placement_code(placement)
        day, code = today(), codes.get(placement, codes["other"])
        self._recorded.append((day, code, int(arm), user_hash, items))
        return f"r{day:04x}{code:08x}{arm:d}{_RANDOM.getrandbits(64):016x}"

    def flush(self, database: Database) -> None:
        """Counts that cannot be stored wait for the next call."""
        with self.lock:
            self._add_up()
            if not self._lists:
                return
            with database.write() as connection:
                if (header := recommenders.find(connection, self.name)) and header.key == self.key:
                    # An erasure by another process must not be undone.
                    self.apply(edits.after(connection, self.key, self._edits))
                    self._store(connection)
            self._lists.clear()
            self._shown.clear()

    def apply(self, changes: Iterable[Edit]) -> None:
        """Do to the counts that are not stored yet what these edits did to the stored ones."""
        deadline = time.monotonic() + _NOTIFICATION_SECONDS
        with self.lock:
            for number, _, user_hash, merged_into in changes:
                if number > self._edits and user_hash is not None:
                    self._add_up()
                    if merged_into is None:
                        self._erase(number, user_hash, deadline)
                    else:
                        self._move(user_hash, merged_into)
                self._edits = max(number, self._edits)

    def skip_edits(self, edit_count: int) -> None:
        """Edits that came while the recommender was out of memory do not concern the lists that it serves next."""
        with self.lock:
            if not self._recorded and not self._lists:
                self._edits = max(edit_count, self._edits)

    def _store(self, connection: Connection) -> None:
        names = {code: name for name, code in list(self._placements.items())}
        served.add_lists(connection, self.key, self._lists)
        for (day, code), bitmap in self._shown.items():
            served.add_shown(connection, self.key, day, code, names[code], bitmap)
        if self._pruned != today():
            served.forget_before(connection, self.key, today() - KEPT_DAYS)
            self._pruned = today()

    def _erase(self, number: int, bits: int, deadline: float) -> None:
        """Drop the counts of the user whom this edit erased. Its row has only some `bits` of their hash."""
        alike = {key[3] for key in self._lists if key[3] & ERASED_BITS == bits} - {NOBODY}
        while alike:
            if (user_hash := self._erased.get(self.key + number)) and user_hash & ERASED_BITS == bits:
                return self._move(user_hash, None)
            if time.monotonic() > deadline:
                break
            time.sleep(0.005)
        # The notification was lost in an outage. Under a random hash, the counts stay and identify nobody.
        for each in alike:
            self._move(each, _RANDOM.getrandbits(63))
        return None

    def _move(self, user_hash: int, merged_into: int | None) -> None:
        for key in [key for key in self._lists if key[3] == user_hash != NOBODY]:
            lists = self._lists.pop(key)
            if merged_into is not None:
                self._lists[*key[:3], merged_into] += lists

    def _add_up(self) -> None:
        """Turn the recorded lists into counts, and into a bitmap of the items shown for each day and placement."""
        shown = defaultdict(list)
        for _ in range(len(self._recorded)):
            day, code, arm, user_hash, items = self._recorded.popleft()
            self._lists[day, code, arm, user_hash] += 1
            shown[day, code].append(items)
        for place, lists in shown.items():
            bits = np.packbits(np.bincount(np.concatenate(lists)) > 0, bitorder="little")
            self._shown[place] |= int.from_bytes(bits.tobytes(), "little")
