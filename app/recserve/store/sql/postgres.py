"""The database in PostgreSQL, for replicas.

Named locks are advisory locks. Each instance keeps one listening connection, which receives the others' notifications
and holds a lock on the instance's id. PostgreSQL ends that connection when it is idle, which makes the lock a lease.
"""

import logging
import os
import secrets
import socket
import threading
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from weakref import WeakSet

import psycopg
from sqlalchemy import URL, Connection, event, select, text
from sqlalchemy.exc import DBAPIError

from recserve.errors import Conflict, DiskFull
from recserve.store.files.signatures import Signature
from recserve.store.outage import Outage
from recserve.store.shared_state import SharedState
from recserve.store.sql.database import Database
from recserve.store.sql.postgres_url import check_connection, connection_options
from recserve.store.sql.tables import installation

log = logging.getLogger("recserve.store")

# The first of an advisory lock's two numbers says what kind it is. They start from "rec" in ASCII.
_WRITER, _NAMED, _INSTANCE, _LEADER, _BACKUP = range(0x72656300, 0x72656305)
_CHANNEL, _ERASURES = "recserve", "recserve_erasures"
_OVER_QUOTA = ": Disk quota exceeded"
_PING_SECONDS, _RETRY_SECONDS, _LEASE_SECONDS = 1.0, 0.25, 30
_MISSED_PINGS = 8
# After a restart of the database, instances need a moment to take their locks again.
_ABSENCE_SECONDS = 5
# A frozen replica must not keep its locks. A named lock may span long work. The writer's lock blocks everyone, so
# its timeout is shorter.
_SESSION = "SET idle_in_transaction_session_timeout = '2min'; SET lock_timeout = '20s'; SET synchronous_commit = on"
_BEGIN_WRITING = (
    f"SELECT set_config('idle_in_transaction_session_timeout', '10s', true), pg_advisory_xact_lock({_WRITER}, 0)"
)
_SIGNATURE = text(
    "SELECT system_identifier || '-' || oid, (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint "
    "FROM pg_control_system(), pg_database WHERE datname = current_database()"
)
_HOLDERS = text(
    "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND classid::bigint = :kind "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


def _outage() -> Outage:
    return Outage(
        "The database cannot be reached. Send the request again; if it was cut off while it was being committed, "
        "it may have been stored.",
        "database_down",
    )


class Postgres(Database):
    """Also owns a listener thread, which renews the lease and stands for leader, and a watchdog that detects a hang.

    `_writer` admits one of this process's threads to the writer's advisory lock, and `_guard` protects `_connections`.
    """

    shared = True

    def __init__(self, url: str, shared_state: SharedState) -> None:
        self._options = connection_options(url)
        super().__init__(URL.create("postgresql+psycopg"), shared_state, connect_args=self._options, pool_size=8)
        event.listen(self._engine, "connect", self._configure)
        self._writer, self._closing = threading.Lock(), threading.Event()
        self._connections: WeakSet[psycopg.Connection] = WeakSet()
        self._down, self._missed_pings = False, 0
        self._lost_by: Exception | None = None
        """The listener's latest error, which is the cause of an outage while `_down`."""
        self._sender_id = secrets.token_hex(8)
        """Marks this process's own notifications, which it ignores."""
        self._is_candidate = self._is_leader = False
        self._absent_since: dict[int, float] = {}
        """Since when each instance has been seen without its lease."""

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    def check(self) -> None:
        with self._translating_errors():
            check_connection(self._options)

    def register(self) -> None:
        with self._translating_errors():
            listener = self._open_listener()
        threading.Thread(target=self._listen, args=(listener,), name="listener", daemon=True).start()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def dead_instances(self, instances: Collection[int]) -> set[int]:
        with self.read() as connection:
            present = set(connection.scalars(_HOLDERS, {"kind": _INSTANCE}))
        now, missing = time.monotonic(), set(instances) - present
        absent = {instance_id: since for instance_id, since in self._absent_since.items() if instance_id not in present}
        self._absent_since = dict.fromkeys(missing, now) | absent
        return {instance_id for instance_id in missing if now - self._absent_since[instance_id] > _ABSENCE_SECONDS}

    def store_id(self) -> str:
        with self.read() as connection:
            return connection.execute(select(installation.c.id)).scalar_one()

    def signature(self) -> Signature:
        address = f"{self._options.get('host')} {self._options.get('port') or 5432}"
        with self.read() as connection:
            origin, started = connection.execute(_SIGNATURE).one()
        return Signature(origin, f"{zlib.crc32(address.encode()):08x}", started)

    def is_leader(self) -> bool:
        self._is_candidate = True
        return self._is_leader

    def has_leader(self) -> bool:
        with self.read() as connection:
            return connection.execute(_HOLDERS, {"kind": _LEADER}).first() is not None

    def backing_up(self) -> AbstractContextManager[object]:
        no_timeout = "SET LOCAL idle_in_transaction_session_timeout = 0"
        return self._holding(no_timeout, f"SELECT pg_advisory_xact_lock({_BACKUP}, 0)")

    def backup_runs(self) -> bool:
        with self._connect() as connection:
            return not connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock_shared({_BACKUP}, 0)").scalar()

    def close(self) -> None:
        self._closing.set()
        super().close()

    @contextmanager
    def _transaction(self, urgent: bool, durable: bool) -> Iterator[Connection]:
        # Threads queue on `_writer`, so that they do not each hold a connection while they wait.
        with self._writer, self._connect() as connection:
            connection.exec_driver_sql(_BEGIN_WRITING)
            yield connection
            try:
                connection.commit()
            except DBAPIError:
                # The commit may still succeed. With a new id, this process then gets the notification too.
                self._sender_id = secrets.token_hex(8)
                raise

    def _process_lock(self, name: str) -> AbstractContextManager[object]:
        return self._holding(f"SELECT pg_advisory_xact_lock({_NAMED}, {zlib.crc32(name.encode()) >> 1})")

    def _publish(self, connection: Connection, topics: Collection[str], erased: dict[int, int]) -> None:
        for edit, user_hash in erased.items():
            connection.exec_driver_sql("SELECT pg_notify(%s, %s)", (_ERASURES, f"{edit} {user_hash}"))
        if topics:
            message = " ".join([self._sender_id, *topics])
            connection.exec_driver_sql("SELECT pg_notify(%s, %s)", (_CHANNEL, message))

    @contextmanager
    def _holding(self, *statements: str) -> Iterator[None]:
        """A transaction that only holds a lock. What was done meanwhile stands, even if it cannot be ended."""
        with self._connect() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)
            try:
                yield
            finally:
                with suppress(DBAPIError):
                    connection.rollback()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        if self._down:
            raise _outage() from self._lost_by
        with self._translating_errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, psycopg.Error) as failure:
            cause = getattr(failure, "orig", failure)
            # PostgreSQL has no code for a quota, and only quotes the system's message.
            if isinstance(cause, psycopg.errors.DiskFull) or str(cause).partition("\n")[0].endswith(_OVER_QUOTA):
                raise DiskFull("The database's disk is full, so nothing was stored. Free some space.") from None
            if isinstance(cause, psycopg.errors.InsufficientPrivilege):
                raise Conflict(f"The database refused: {cause.diag.message_primary}. Its role must own it.") from None
            # A primary that was demoted still takes connections.
            lost = psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction
            if isinstance(cause, lost) or getattr(failure, "connection_invalidated", False):
                raise _outage() from cause
            raise

    def _configure(self, connection: Any, _record: object) -> None:
        with self._guard:
            self._connections.add(connection)
        connection.execute(_SESSION)
        connection.commit()

    def _open_listener(self) -> psycopg.Connection:
        pooled = self._engine.raw_connection()
        listener: Any = pooled.driver_connection
        pooled.detach()
        self._pooled, listener.autocommit = pooled, True
        listener.execute(f"SET idle_session_timeout = '{_LEASE_SECONDS}s'; LISTEN {_CHANNEL}; LISTEN {_ERASURES}")
        listener.execute(f"SELECT pg_advisory_lock_shared({_INSTANCE}, {self.instance_id})")
        self._down, self._lost_by, self._missed_pings, self._absent_since = False, None, 0, {}
        # Anything may have changed while nobody listened.
        self.shared_state.notify_all()
        return listener

    def _listen(self, listener: psycopg.Connection | None) -> None:
        logged = ""
        while not self._closing.is_set():
            try:
                if listener is None:
                    self._engine.dispose()
                    listener = self._open_listener()
                    log.info("the database is back")
                with listener:
                    self._receive(listener)
            except Exception as failure:
                # Why it cannot be reached again, such as a changed password, may differ from why it was lost.
                if listener is not None or str(failure) != logged:
                    expected, logged = isinstance(failure, DBAPIError | psycopg.Error), str(failure)
                    log.warning("lost the database: %s", failure, exc_info=not expected)
                listener, self._is_leader, self._lost_by, self._down = None, False, failure, True
                self._closing.wait(_RETRY_SECONDS)

    def _receive(self, listener: psycopg.Connection) -> None:
        while not self._closing.is_set():
            for message in listener.notifies(timeout=_PING_SECONDS):
                if message.channel == _ERASURES:
                    self.shared_state.erased.put(*map(int, message.payload.split(" ")))
                    continue
                sender, *topics = message.payload.split(" ")
                for topic in topics if sender != self._sender_id else ():
                    self.shared_state.notify(topic)
            ping = f"pg_try_advisory_lock({_LEADER}, 0)" if self._is_candidate and not self._is_leader else "false"
            self._is_leader |= listener.execute(f"SELECT {ping}").fetchall()[0][0]
            self._missed_pings = 0

    def _watch(self) -> None:
        """A database that hangs still keeps its sockets alive. Cutting them fails the requests that wait on it."""
        while not self._closing.wait(_PING_SECONDS):
            self._missed_pings += 1
            if self._missed_pings > _MISSED_PINGS:
                self._down = True
                with self._guard:
                    connections = list(self._connections)
                for each in connections:
                    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(each.fileno())) as duplicate:
                        duplicate.shutdown(socket.SHUT_RDWR)
                self._missed_pings = 0
