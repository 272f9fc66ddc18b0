"""The catalogue as a file, for the processes of one server."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, event
from sqlalchemy.exc import OperationalError

from recserve.errors import Unavailable
from recserve.store.database import Database
from recserve.store.disk import explain, mind_reserve
from recserve.store.host import Fact, Host

CATALOGUE = "catalogue.sqlite"
LOCKS = "locks"

_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "busy_timeout=30000")
# SQLite before 3.51.3 can corrupt a WAL database when two connections write and checkpoint at once.
_WRITER = "/writer"


def _configure(connection: Any, _record: object) -> None:
    # The driver would otherwise choose when transactions begin.
    connection.isolation_level = None
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _drive(connection: Connection, statement: str) -> None:
    """For one that cannot fail, which SQLAlchemy would take ten times as long to pass on."""
    connection.connection.cursor().execute(statement)


class SQLite(Database):
    def __init__(self, folder: Path, host: Host) -> None:
        self.path, self.shared = folder / CATALOGUE, host.workers > 0
        super().__init__(URL.create("sqlite", database=str(self.path)), host)
        event.listen(self._engine, "connect", _configure)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    def join(self) -> None:
        self.host.own[Fact.MEMBER] = self.member

    def gone(self, members: Collection[int]) -> set[int]:
        return set(members) - set(self.host.facts[:, Fact.MEMBER].tolist())

    def leads(self) -> bool:
        return self.host.seat == 0

    def backing_up(self) -> FileLock:
        return FileLock(self.path.with_name("backup.lock"))

    def backup_runs(self) -> bool:
        try:
            with self.turn("/backup"), self.backing_up().acquire(blocking=False):
                return False
        except Timeout:
            return True

    def checkpoint(self) -> None:
        self._checkpoint("PASSIVE")

    def wipe_journal(self) -> None:
        if not self._checkpoint("TRUNCATE"):
            raise Unavailable("It is deleted, but a backup is still reading the old copy. Send the request again.")

    def _checkpoint(self, mode: str) -> bool:
        """False if a reader stood in the way. It can make the database grow, so on a full disk it uses the reserve."""
        with self.turn(_WRITER), self._engine.connect() as connection:
            while True:
                try:
                    return not connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").one()[0]
                except OperationalError as failure:
                    if not explain(failure) or not mind_reserve(self.path.parent):
                        raise

    @contextmanager
    def _transaction(self, urgent: bool, durable: bool) -> Iterator[Connection]:
        with self.turn(_WRITER):
            if urgent:
                mind_reserve(self.path.parent)
            with self._engine.begin() as connection:
                _drive(connection, f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def _exclude_processes(self, name: str) -> AbstractContextManager[object]:
        # Only workers need it, and Windows has none. filelock would poll, which adds its interval to each write.
        import fcntl

        file = (self.path.parent / LOCKS / hashlib.sha256(name.encode()).hexdigest()[:32]).open("wb", buffering=0)
        fcntl.flock(file, fcntl.LOCK_EX)
        return file
