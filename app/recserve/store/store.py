"""The store: the database and the files that its rows name, kept consistent with each other.

A file is written before its row and deleted after it, so a crash can leave only files that no row names.
"""

import logging
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recserve.errors import Conflict, Damaged, needing
from recserve.settings import Settings
from recserve.store.events import logs
from recserve.store.files import artefacts
from recserve.store.files.artefacts import Artefacts, file_name
from recserve.store.files.checkpoints import Checkpoints
from recserve.store.files.disk import adjust_reserve, sync
from recserve.store.files.folder import Files
from recserve.store.outage import Outage, Refused
from recserve.store.shared_state import SharedState
from recserve.store.sql import model_versions, queue
from recserve.store.sql.database import Database
from recserve.store.sql.sqlite import LOCKS, SQLITE_FILE, SQLite

log = logging.getLogger("recserve.store")

KEY_FILE = "api-key"
FOLDERS = queue.INPUTS, artefacts.FOLDER


@contextmanager
def opening() -> Iterator[None]:
    """Tell the operator why the store cannot be reached. Callers are not told, since the reason has addresses in it."""
    try:
        yield
    except Outage as outage:
        see = "RECSERVE_DATABASE_URL" if outage.code == "database_down" else "RECSERVE_ARTEFACTS and AWS_*"
        cause = f"{outage.detail} " if isinstance(outage, Refused) else ""
        cause += str(outage.__cause__ or "")
        raise Outage(f"The store cannot be opened. Check {see}. {cause}", outage.code) from None


class Store:
    """Owns the database, the files, and the lock that keeps a second server out of the folder.

    Any thread may call it. `_removal_lock` is held while files are deleted, and comes before the database's locks.
    """

    def __init__(self, root: Path, shared_state: SharedState | None = None, remote: Settings | None = None) -> None:
        """If `remote` has a `database_url` and `artefacts`, the store is there, and the folder is only a cache."""
        self.root, self.shared_state, self.remote = (
            root.resolve(),
            shared_state or SharedState(),
            bool(remote and remote.database_url),
        )
        self.database: Database
        self.files: Files
        if remote and remote.database_url and remote.artefacts:
            with needing("postgres,s3", "RECSERVE_DATABASE_URL"):
                from recserve.store.files.bucket import Bucket
                from recserve.store.sql.postgres import Postgres
            self.database = postgres = Postgres(remote.database_url, self.shared_state)
            self.files = Bucket(self.root / "cache", remote.artefacts, postgres.store_id, postgres.signature)
        else:
            self.database, self.files = SQLite(self.root, self.shared_state), Files(self.root)
        self.inputs = self.files.path(queue.INPUTS)
        self.artefacts = Artefacts(self.files, mapped=self.shared_state.workers > 0)
        self.checkpoints = Checkpoints(self.root, mapped=self.shared_state.workers > 0)
        self._folder_lock = FileLock(self.root / "server.lock", thread_local=False)
        self.staging = logs.Staging(self.database)
        self._to_remove: set[str] = set()
        self._removal_lock = threading.Lock()

    @classmethod
    def of(cls, settings: Settings, shared_state: SharedState | None = None) -> "Store":
        return cls(settings.models, shared_state, settings)

    def lock_folder(self) -> None:
        """Become the folder's only server. The system releases the lock when the process ends, however it ends."""
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            self._folder_lock.acquire(timeout=2)
        except Timeout:
            raise Conflict(
                f"Another recserve is using {self.root}. Stop it, or give this one its own folder with --models."
            ) from None

    def open(self) -> None:
        """Migrate the store and register this process. For a worker, its parent has already done the migration."""
        if self.shared_state.worker_id == 0:
            self.lock_folder()
            self.prepare()
        self.database.register()

    def make_folders(self) -> None:
        for folder in FOLDERS:
            self.files.path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)

    def prepare(self) -> None:
        """Create the folders and the database if they are missing, and run the migrations."""
        self.make_folders()
        if not self.remote:
            if not (self.root / SQLITE_FILE).exists() and any(self.files.older(artefacts.FOLDER, None)):
                raise Conflict(
                    f"{self.root} holds models but no {SQLITE_FILE}. Put that file back, or restore a backup elsewhere."
                )
            (self.root / SQLITE_FILE).touch(mode=0o600)
            adjust_reserve(self.root)
            shutil.rmtree(self.root / LOCKS, ignore_errors=True)
            if self.database.shared:
                (self.root / LOCKS).mkdir()
        with opening():
            self.database.check()
            self.database.migrate()
            with self.database.read() as connection:
                in_use = bool(model_versions.artefact_keys(connection))
            self.files.create(in_use)

    def load(self, version: model_versions.Version, kind: type) -> Any:
        """The version's model, as an instance of `kind`."""
        try:
            return self.artefacts.read(version.artefact, kind)
        except Damaged as damage:
            raise Damaged(
                f"Version {version.number} of {version.name!r} cannot be loaded: {damage}. "
                "Activate another version, fit it again, or restore a backup."
            ) from None

    def was_replaced(self, version: model_versions.Version) -> bool:
        """Whether another version is live by now. If so, this one's file may be pruned rather than lost."""
        with self.database.read() as connection:
            return model_versions.live_version(connection, version.name).artefact != version.artefact

    def remove(self, names: Iterable[str]) -> None:
        """Delete files whose rows are gone. In a bucket that is done in the background, so no request waits."""
        self._to_remove.update(list(names))
        if not self.remote:
            # The request has succeeded. The background task tries again, and reports a failure.
            with suppress(OSError):
                self.remove_pending()

    def remove_pending(self) -> None:
        """Delete what `remove` was given, unless a backup may be reading it."""
        with self._removal_lock:
            names, failures = self._to_remove.copy(), []
            # A backup that starts after this check no longer names them.
            if names and not self.database.backup_runs() and (remove := self.files.remover()):
                for name in names:
                    try:
                        remove(name)
                        self._to_remove.discard(name)
                    except OSError as failure:
                        failures.append(failure)
            if failures:
                raise failures[0]

    def remove_versions(self, versions: Iterable[model_versions.Version]) -> None:
        self.remove(file_name(version.artefact.key) for version in versions)

    def discard(self, key: str) -> None:
        """Delete the artefact of a change that failed, unless it was committed just as the database was lost."""
        try:
            # A write transaction waits for that commit to finish, where a read would not.
            with self.database.write(urgent=True) as connection:
                named = key in model_versions.artefact_keys(connection)
            self.remove([] if named else [file_name(key)])
        except Exception as failure:
            log.warning("%s is left to the sweep", file_name(key), exc_info=not isinstance(failure, Outage))

    def sweep(self, age: float | None) -> None:
        """Delete the files that no row names. One that is not `age` seconds old may be about to get its row."""
        self.files.sweep()
        self.checkpoints.remove_outdated(self.database.read)
        found = {name for folder in FOLDERS for name in self.files.older(folder, age)}
        with self.database.read() as connection:
            jobs = queue.unfinished(connection)
            keys = model_versions.artefact_keys(connection) | {job.artefact for job in jobs if job.artefact}
        self.remove(found - set(map(file_name, keys)) - {queue.input_name(job.id) for job in jobs})

    def generated_key(self) -> str:
        """The key of a server that was given none, created on first use."""
        with self.database.lock(f"/{KEY_FILE}"):
            self.files.forget_copy(KEY_FILE)
            path = self.files.fetch(KEY_FILE)
            path.touch(mode=0o600)
            if not path.read_text().strip():
                path.write_text(secrets.token_urlsafe(32) + "\n")
                sync(path)
                self.files.publish(KEY_FILE)
            return path.read_text().strip()

    def close(self) -> None:
        # Any file that remains is found by a later sweep.
        with suppress(OSError, Outage):
            self.remove_pending()
        self.database.close()
        self._folder_lock.release()
