"""The memory that the processes of one server share. Without `--workers` there is only one process."""

import zlib
from enum import IntEnum
from functools import lru_cache
from multiprocessing import RawArray
from random import getrandbits
from typing import Any

import numpy as np

from recserve.store.events import erased

CREDENTIALS_TOPIC = "/credentials"
"""Notified when a key is revoked or a token is ended. It has a slot of its own, which no model's change disturbs."""

_TOKENS, _RATE_LIMITS = 4096, 1 << 17
_FAILURES = 16_384


class WorkerField(IntEnum):
    """The columns of `SharedState.worker_fields`."""

    INSTANCE_ID = 0
    PID = 1
    READY = 2
    LOADED_MODELS = 3
    LOADED_BYTES = 4
    FLUSH_ASKED = 5
    FLUSHED = 6
    SUCCEEDED = 7
    FAILED = 8
    CANCELLED = 9


class SharedState:
    """Owns the shared block of memory. It has no lock, since each process writes only to its own rows.

    The process that was started has the `worker_id` 0, and its workers count from 1. A topic is a model's name, or
    a name that starts with a slash, such as that of the job queue.
    """

    def __init__(self, workers: int = 0, worker_id: int = 0, memory: Any = None) -> None:
        self.workers, self.worker_id = workers, worker_id
        row = len(WorkerField) + _FAILURES
        ends = np.cumsum([_TOKENS, _RATE_LIMITS, erased.SLOTS * erased.WIDTH]).tolist()
        size = ends[-1] + (workers + 1) * row
        self.memory = memory or (RawArray("d", size) if workers else bytearray(8 * size))
        tokens, rate_limits, hashes, rows = np.split(np.frombuffer(self.memory), ends)
        self.erased = erased.ErasedHashes(hashes)
        self._tokens: Any = tokens.data
        self.rate_limits: Any = rate_limits.data
        """A number for each rate limit of a key or a user, which any worker may write."""
        self.worker_fields, failures = np.hsplit(rows.reshape(-1, row), [len(WorkerField)])
        self.failures = [each.view(np.uint8) for each in failures]
        """Bytes in which each process describes the failures of its background work."""
        self.own_fields = self.worker_fields[worker_id]
        """This process's row of `worker_fields`."""

    def token(self, topic: str) -> float:
        """A value that changes whenever the topic is notified. Take it before reading the store, and compare it later.

        Topics are hashed to slots, so another topic's notification may change it too.
        """
        return self._tokens[_slot(topic)]

    def notify(self, topic: str) -> None:
        # Incrementing a counter would need a lock, and a random value serves as well.
        self._tokens[_slot(topic)] = float(getrandbits(53))

    def notify_all(self) -> None:
        np.asarray(self._tokens)[:] = getrandbits(53)


@lru_cache(maxsize=4096)
def _slot(topic: str) -> int:
    return 0 if topic == CREDENTIALS_TOPIC else 1 + zlib.crc32(topic.encode(errors="replace")) % (_TOKENS - 1)
