"""What the processes of one server share in memory. With no `--workers`, that is one process."""

import zlib
from enum import IntEnum
from multiprocessing import RawArray
from random import getrandbits
from typing import Any

import numpy as np

from recserve.store.events import erased

_BELLS, _ALLOWANCES = 4096, 1024
_TALLIES, _FAILURES = 32_768, 16_384


class WorkerField(IntEnum):
    """What each process says of itself."""

    MEMBER = 0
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
    """Seat 0 is the process that was started, and the others are its workers. Each writes only to its own rows."""

    def __init__(self, workers: int = 0, worker_id: int = 0, memory: Any = None) -> None:
        self.workers, self.worker_id = workers, worker_id
        row = len(WorkerField) + _TALLIES + _FAILURES
        ends = np.cumsum([_BELLS, _ALLOWANCES, erased.SLOTS * erased.WIDTH]).tolist()
        size = ends[-1] + (workers + 1) * row
        self.memory = memory or (RawArray("d", size) if workers else bytearray(8 * size))
        bells, rate_limits, hashes, rows = np.split(np.frombuffer(self.memory), ends)
        self.erased = erased.ErasedHashes(hashes)
        self._bells: Any = bells.data
        self.rate_limits: Any = rate_limits.data
        """A number for each key's rate limit, which any worker may write."""
        self.worker_fields, self.request_counts, failures = np.hsplit(
            rows.reshape(-1, row), [len(WorkerField), len(WorkerField) + _TALLIES]
        )
        self.failures = [each.view(np.uint8) for each in failures]
        """Bytes in which each process describes the failures of its background work."""
        self.own_fields = self.worker_fields[worker_id]

    def token(self, topic: str) -> float:
        """It changes after each `ring` of the topic, and now and then of another. Take it before reading the store."""
        return self._bells[_bell(topic)]

    def notify(self, topic: str) -> None:
        # A count would need a lock. Any value will do that nobody has seen.
        self._bells[_bell(topic)] = float(getrandbits(53))

    def notify_all(self) -> None:
        np.asarray(self._bells)[:] = getrandbits(53)


def _bell(topic: str) -> int:
    return zlib.crc32(topic.encode(errors="replace")) % _BELLS
