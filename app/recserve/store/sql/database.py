"""What SQLite and PostgreSQL have in common here: transactions, named locks, change notifications and migrations."""

import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import orjson
from sqlalchemy import URL, Connection, Insert, create_engine, inspect, text

from recserve.errors import Conflict
from recserve.store.shared_state import CREDENTIALS_TOPIC, SharedState

MIGRATIONS = Path(__file__).with_name("migrations")


def notify_on_commit(connection: Connection, topic: str) -> None:
    """Tell other processes that this topic has changed, once the transaction is committed."""
    connection.info["topics"].add(topic)


def broadcast_erasure(connection: Connection, edit: int, user_hash: int) -> None:
    """Add an erased user's hash to the `ErasedHashes` of every process when the transaction is committed."""
    connection.info["erased"][edit] = user_hash


def inserted_id(connection: Connection, statement: Insert, row: dict[str, Any]) -> int:
    """Add a row, and return the key that it was given. SQLite has RETURNING only from 3.35 on."""
    key: Any = connection.execute(statement, row).inserted_primary_key
    return key[0]


def _known_revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))


def _stored_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


class _NamedLock:
    def __init__(self) -> None:
        self.thread_lock, self.held = threading.RLock(), False


class Database(ABC):
    """Owns the pool of connections and the named locks. Any thread may call it.

    There is one write transaction at a time, across all processes, and it comes last in the order of locks.
    Readers take no lock.
    """

    shared: bool
    """Whether other processes write to it too."""

    def __init__(self, url: URL, shared_state: SharedState, **options: Any) -> None:
        self.shared_state, self.instance_id = shared_state, secrets.randbelow(2**31 - 1) + 1
        """`instance_id` is random, and identifies this process in the rows of its unfinished work."""
        self._engine = create_engine(
            url,
            json_serializer=lambda value: orjson.dumps(value).decode(),
            json_deserializer=orjson.loads,
            hide_parameters=True,
            max_overflow=-1,
            **options,
        )
        self._locks: WeakValueDictionary[str, _NamedLock] = WeakValueDictionary()
        self._guard = threading.Lock()

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """A read transaction, which sees one consistent snapshot."""

    @contextmanager
    def write(self, *, urgent: bool = False, durable: bool = True) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. An `urgent` one works on a full disk too.

        One that need not be `durable` matters only to the processes now running, and may be lost with their machine.
        """
        topics: set[str] = set()
        erased: dict[int, int] = {}
        try:
            with self._transaction(urgent, durable) as connection:
                connection.info.update(topics=topics, erased=erased)
                yield connection
                for edit, user_hash in erased.items():
                    self.shared_state.erased.put(edit, user_hash)
                self._publish(connection, topics, erased)
        finally:
            erased.clear()
            # Also after a failure, which may have been only the loss of the commit's answer.
            # A lone process changes its models in memory itself, but has to learn that a credential has ended.
            for topic in topics if self.shared else topics & {CREDENTIALS_TOPIC}:
                self.shared_state.notify(topic)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """A reentrant lock on a name, across all threads and processes.

        A process that loses its connection loses the lock without knowing, so transactions check what they assume.
        """
        with self._guard:
            lock = self._locks.setdefault(name, _NamedLock())
        with lock.thread_lock:
            was_held = lock.held
            with self._process_lock(name) if self.shared and not was_held else nullcontext():
                lock.held = True
                try:
                    yield
                finally:
                    lock.held = was_held

    def has_leader(self) -> bool:
        """Whether any process is the leader. There is one as long as any process runs fits."""
        return True

    def check(self) -> None:  # noqa: B027
        """Raise an error that names the cause if this database cannot serve as a store."""

    @abstractmethod
    def register(self) -> None:
        """Mark this instance as alive, and start receiving the other instances' notifications."""

    @abstractmethod
    def dead_instances(self, instances: Collection[int]) -> set[int]:
        """The ids among these whose processes have stopped or died."""

    @abstractmethod
    def is_leader(self) -> bool:
        """Whether this process should do what only one may, such as starting refits. Asking makes it a candidate."""

    @abstractmethod
    def backing_up(self) -> AbstractContextManager[object]:
        """Held while a backup reads files."""

    @abstractmethod
    def backup_runs(self) -> bool: ...

    def checkpoint_journal(self) -> None:  # noqa: B027
        """Keep a run of transactions from growing the journal."""

    def wipe_journal(self) -> None:  # noqa: B027
        """Overwrite what was just deleted, as far as the database allows. It may wait, so hold no lock."""

    def finish_wipe(self) -> None:  # noqa: B027
        """Try again, without waiting, if `wipe_journal` gave up."""

    def is_current(self) -> bool:
        """Whether its tables are those of this release."""
        with self.read() as connection:
            return _stored_revision(connection) == _known_revisions()[-1]

    def migrate(self) -> None:
        with self.write() as connection:
            current, known = _stored_revision(connection), _known_revisions()
            if current == known[-1]:
                return
            if current is not None and current not in known:
                raise Conflict("This store was written by a later release of recserve. Upgrade to open it.")
            # Imported here because it is slow to load and seldom needed.
            from alembic import command, config

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")

    def close(self) -> None:
        self._engine.dispose()

    @abstractmethod
    def _transaction(self, urgent: bool, durable: bool) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def _process_lock(self, name: str) -> AbstractContextManager[object]:
        """The part of `lock` that keeps other processes out."""

    def _publish(self, connection: Connection, topics: Collection[str], erased: dict[int, int]) -> None:  # noqa: B027
        """Send the transaction's notifications to other machines."""
