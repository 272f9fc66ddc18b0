"""The database as a SQLite file, for the processes of one server."""

import hashlib
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError

from recserve.errors import DiskFull, Unavailable
from recserve.store.files.disk import adjust_reserve, disk_full, explain, has_room
from recserve.store.shared_state import SharedState, WorkerField
from recserve.store.sql.database import Database

SQLITE_FILE = "catalogue.sqlite"
LOCKS = "locks"

_BUSY_TIMEOUT = "busy_timeout=30000"
_PRAGMAS = (_BUSY_TIMEOUT, "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
# Writers wait while a checkpoint waits for readers, so it waits only for those that are about to finish.
_CHECKPOINT_TIMEOUT = "busy_timeout=10"
_WIPE_SECONDS, _WIPE_PAUSE_SECONDS = 600, 0.1
# SQLite before 3.51.3 can corrupt a WAL database when two connections write and checkpoint at once.
_WRITER = "/writer"


def _configure(connection: Any, _record: object) -> None:
    # The driver would otherwise choose when transactions begin.
    connection.isolation_level = None
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _execute_raw(connection: Connection, statement: str) -> None:
    """Run a statement that cannot fail on the driver itself, which is ten times as fast as through SQLAlchemy."""
    connection.connection.cursor().execute(statement)


class SQLite(Database):
    """One file in WAL mode. Transactions and checkpoints take the lock `_WRITER`, and readers take none."""

    def __init__(self, folder: Path, shared_state: SharedState) -> None:
        self.path, self.shared = folder / SQLITE_FILE, shared_state.workers > 0
        super().__init__(URL.create("sqlite", database=str(self.path)), shared_state)
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "handle_error", self._explain_quota)
        self._wipe_pending, self._wipe_tried_at, self._wiped_at = False, 0.0, 0.0

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    def register(self) -> None:
        self.shared_state.own_fields[WorkerField.INSTANCE_ID] = self.instance_id

    def dead_instances(self, instances: Collection[int]) -> set[int]:
        return set(instances) - set(self.shared_state.worker_fields[:, WorkerField.INSTANCE_ID].tolist())

    def is_leader(self) -> bool:
        return self.shared_state.worker_id == 0

    def backing_up(self) -> FileLock:
        return FileLock(self.path.with_name("backup.lock"))

    def backup_runs(self) -> bool:
        try:
            with self.lock("/backup"), self.backing_up().acquire(blocking=False):
                return False
        except Timeout:
            return True

    def checkpoint_journal(self) -> None:
        self._checkpoint("PASSIVE")

    def wipe_journal(self) -> None:
        """A reader needs the old pages for as long as it reads, so this waits for it. Other writes go on."""
        asked = time.monotonic()
        while self._wiped_at <= asked:
            if time.monotonic() > asked + _WIPE_SECONDS:
                self._wipe_pending = True
                raise Unavailable(
                    "It is deleted, but a backup or another program is still reading the old copy. "
                    "That is overwritten when the reader ends. Send the request again to be sure."
                )
            if not self._try_wipe():
                time.sleep(_WIPE_PAUSE_SECONDS)

    def finish_wipe(self) -> None:
        if self._wipe_pending:
            self._try_wipe()

    def _try_wipe(self) -> bool:
        """Waiting threads share one attempt for each pause, so many of them delay writers no more than one does."""
        with self.lock(_WRITER):
            if (now := time.monotonic()) < self._wipe_tried_at + _WIPE_PAUSE_SECONDS:
                return False
            if wiped := self._checkpoint("TRUNCATE"):
                self._wipe_pending, self._wiped_at = False, now
            else:
                self._wipe_tried_at = now
            return wiped

    def _checkpoint(self, mode: str) -> bool:
        """False if a reader stood in the way. It can make the database grow, so on a full disk it uses the reserve."""
        with self.lock(_WRITER), self._engine.connect() as connection:
            _execute_raw(connection, f"PRAGMA {_CHECKPOINT_TIMEOUT}")
            try:
                while True:
                    try:
                        return not connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").one()[0]
                    except (OperationalError, DiskFull) as failure:
                        if not explain(failure) or not adjust_reserve(self.path.parent):
                            raise
            finally:
                _execute_raw(connection, f"PRAGMA {_BUSY_TIMEOUT}")

    def _explain_quota(self, context: ExceptionContext) -> DiskFull | None:
        """SQLite reports a quota as it does a failing disk."""
        code = getattr(context.original_exception, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN) and not has_room(self.path.parent):
            return disk_full()
        return None

    @contextmanager
    def _transaction(self, urgent: bool, durable: bool) -> Iterator[Connection]:
        with self.lock(_WRITER):
            if urgent:
                adjust_reserve(self.path.parent)
            with self._engine.begin() as connection:
                _execute_raw(connection, f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def _process_lock(self, name: str) -> AbstractContextManager[object]:
        # Only workers need it, and Windows has none. filelock would poll, which adds its interval to each write.
        import fcntl

        file = (self.path.parent / LOCKS / hashlib.sha256(name.encode()).hexdigest()[:32]).open("wb", buffering=0)
        fcntl.flock(file, fcntl.LOCK_EX)
        return file
