"""The hashes of the users who were just erased, so that every process can drop the counts that it still holds.

Such a hash identifies its user, so it is never stored. Workers share it in memory, and replicas get it by NOTIFY.
"""

import time

import numpy as np

SLOTS = 4096
WIDTH = 3

_EDIT, _HASH, _EXPIRY = range(WIDTH)
_KEPT_SECONDS = 60


class ErasedHashes:
    """A table in the memory of a `Host`. It takes no lock: processes that write a slot at once write the same."""

    def __init__(self, memory: np.ndarray) -> None:
        self._slots = memory.view(np.int64).reshape(SLOTS, WIDTH)

    def put(self, edit: int, user_hash: int) -> None:
        """`edit` is the sum of a recommender's key, which is random, and the number of one of its edits."""
        slot = self._slots[edit % SLOTS]
        slot[_EXPIRY], slot[_HASH] = time.monotonic() + _KEPT_SECONDS, user_hash
        slot[_EDIT] = edit

    def get(self, edit: int) -> int | None:
        slot = self._slots[edit % SLOTS]
        return int(slot[_HASH]) if slot[_EDIT] == edit else None

    def expire(self) -> None:
        expiries = self._slots[:, _EXPIRY]
        self._slots[(expiries > 0) & (expiries < time.monotonic())] = 0
