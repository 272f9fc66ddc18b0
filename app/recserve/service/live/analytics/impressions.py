"""Which lists were served, and to whom. A query only records one in memory, and `flush` stores the counts."""

import hashlib
import random
import threading
import time
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from recserve.recommender.merchandising.exploration import Trials
from recserve.service.live.analytics.list_ids import make_id
from recserve.store.events import edits, recommenders, served
from recserve.store.events.edits import ERASED_BITS, Edit
from recserve.store.events.erased import ErasedHashes
from recserve.store.events.served import BUCKETS, ORIGIN_BITS, Arm, CountKey
from recserve.store.sql.database import Database

KEPT_DAYS = 366
NOBODY = 0
# Of unsaved placements. Visitors can invent names, so theirs take no room from those that keys send.
_MOST_PLACEMENTS, _MOST_FROM_TOKENS = 200, 50
# Every other write waits for a transaction.
_COUNTS_AT_ONCE = 5000
# A replica can read an erasure's row just before its notification arrives.
_NOTIFICATION_SECONDS = 1.0
_RANDOM = random.Random()


def today() -> int:
    return int(time.time() // 86_400)


def kept_days(keep_days: int | None) -> int:
    """Counts last no longer than events, without which their lists would seem not to have been acted on."""
    return min(keep_days or KEPT_DAYS, KEPT_DAYS)


def placement_code(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


class ImpressionCounter:
    """Owns a recommender's counts that are not stored yet, under `lock`. `record` takes no lock."""

    def __init__(self, name: str, key: int, edit_count: int, erased: ErasedHashes) -> None:
        self._erased = erased
        self.name, self._salt, self.key = name, name.encode(), key
        self._edits, self.lock = edit_count, threading.RLock()
        self._recorded: deque[tuple[int, int, int, int, int, np.ndarray]] = deque()
        self._lists: Counter[CountKey] = Counter()
        self._shown: dict[tuple[int, int], int] = defaultdict(int)
        self._placements = {"other": placement_code("other")}
        self._from_tokens: set[str] = set()
        self._pruned = 0
        self.trials = Trials()
        """How often exploration showed each item. It has its own lock, and is not stored."""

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

    def record(
        self,
        placement: str,
        arm: Arm,
        user_hash: int,
        items: np.ndarray,
        variant: int = 0,
        *,
        is_saved: bool = False,
        named_by_token: bool = False,
    ) -> str:
        """Count a list, and return its `recommendation_id`. `variant` is the arm of its variant, if it has one."""
        codes = self._placements
        if placement not in codes and (is_saved or self._admit(placement, named_by_token)):
            codes[placement] = placement_code(placement)
        day, code = today(), codes.get(placement, codes["other"])
        self._recorded.append((day, code, int(arm), variant, user_hash, items))
        return make_id(day, code, arm, variant, user_hash % BUCKETS, items)

    def flush(self, database: Database) -> None:
        """Counts that cannot be stored wait for the next call."""
        with self.lock:
            self._add_up()
            while self._lists:
                with database.write() as connection:
                    header = recommenders.find(connection, self.name)
                    stored = self._store(connection, header) if header and header.key == self.key else list(self._lists)
                for key in stored:
                    del self._lists[key]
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

    def _admit(self, placement: str, named_by_token: bool) -> bool:
        """Make room for the name of an unsaved placement, if any is left."""
        if not named_by_token:
            return len(self._placements) - len(self._from_tokens) <= _MOST_PLACEMENTS
        if len(self._from_tokens) < _MOST_FROM_TOKENS:
            self._from_tokens.add(placement)
        return placement in self._from_tokens

    def _store(self, connection: Connection, header: recommenders.Header) -> list[CountKey]:
        """Store the items shown and some of the counts, and return which."""
        # An erasure by another process must not be undone.
        self.apply(edits.after(connection, self.key, self._edits))
        counts = dict(islice(self._lists.items(), _COUNTS_AT_ONCE))
        if counts:
            served.add_lists(connection, self.key, counts)
        names = {code: name for name, code in list(self._placements.items())}
        for (day, code), bitmap in self._shown.items():
            served.add_shown(connection, self.key, day, code, names[code], bitmap)
        oldest = today() - kept_days(header.settings.get("keep_days"))
        if self._pruned != oldest and served.forget_before(connection, self.key, oldest):
            self._pruned = oldest
        return list(counts)

    def _erase(self, number: int, bits: int, deadline: float) -> None:
        """Drop the counts of the user whom this edit erased. Its row has only some `bits` of their hash."""
        alike = {key.person for key in self._lists if key.person & ERASED_BITS == bits} - {NOBODY}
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
        for key in [key for key in self._lists if key.person == user_hash != NOBODY]:
            lists = self._lists.pop(key)
            if merged_into is not None:
                self._lists[key._replace(person=merged_into)] += lists

    def _add_up(self) -> None:
        """Turn the recorded lists into counts, and into a bitmap of the items shown for each day and placement."""
        shown = defaultdict(list)
        for _ in range(len(self._recorded)):
            day, code, arm, variant, user_hash, items = self._recorded.popleft()
            for each in (arm, variant) if variant else (arm,):
                self._lists[CountKey(user_hash, code, each, user_hash & ORIGIN_BITS, day)] += 1
            shown[day, code].append(items)
        for place, lists in shown.items():
            bits = np.packbits(np.bincount(np.concatenate(lists)) > 0, bitorder="little")
            self._shown[place] |= int.from_bytes(bits.tobytes(), "little")
