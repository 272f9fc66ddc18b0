"""A store as one tar file, and back. The file is the same for both set-ups, so it also moves a store between them."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, func, insert, inspect, select

from recserve.errors import Conflict, Damaged, NotFound, Unreadable
from recserve.settings import Settings
from recserve.store.files.artefacts import file_name
from recserve.store.files.disk import sync
from recserve.store.sql import model_versions, queue, tables
from recserve.store.sql.sqlite import SQLITE_FILE
from recserve.store.store import FOLDERS, KEY_FILE, Store, opening

BackupReport = tuple[int, list[str]]
"""The number of versions copied, and a sentence on each that was already damaged."""

# A row can be a block of events.
_ROWS_AT_ONCE = 500


def back_up(settings: Settings, archive: Path) -> BackupReport:
    """Copy the store as it is at one moment, while its servers go on."""
    if archive.exists():
        raise Conflict(f"{archive} already exists. Choose another name.")
    with TemporaryDirectory(dir=archive.parent) as scratch:
        snapshot, partial = Store(Path(scratch)), Path(scratch) / "partial"
        store = Store(Path(scratch) if settings.database_url else settings.models, remote=settings)
        with opening():
            _check_exists(store)
        with closing(store), closing(snapshot), store.database.backing_up():
            _copy_database(store, snapshot)
            versions, names = _contents(snapshot)
            damage = _damage_reports(store, versions)
            snapshot.close()
            partial.touch(mode=0o600)
            with tarfile.open(partial, "w", dereference=True) as tar:
                tar.add(snapshot.root / SQLITE_FILE, SQLITE_FILE)
                for name in names:
                    if (path := store.files.fetch(name)).exists():
                        tar.add(path, name)
        sync(partial)
        sync(partial.rename(archive))
        return len(versions), damage


def restore(archive: Path, settings: Settings) -> BackupReport:
    """Unpack a backup into a folder, or a database, that holds no store."""
    settings.models.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=settings.models) as scratch:
        store = Store(Path(scratch) if settings.database_url else settings.models, remote=settings)
        with closing(store), closing(unpacked := Store(Path(scratch))):
            store.lock_folder()
            if (store.root / SQLITE_FILE).exists():
                raise Conflict(f"{store.root} already holds a store. Restore into an empty folder.")
            _unpack(archive, unpacked)
            versions, names = _contents(unpacked)
            damage = _damage_reports(unpacked, versions)
            (_into_database if store.remote else _into_folder)(unpacked, store, names)
            return len(versions), damage


def _check_exists(store: Store) -> None:
    if store.remote:
        with store.database.read() as connection:
            if not inspect(connection).has_table(tables.models.name):
                raise NotFound("That database holds no store. Check RECSERVE_DATABASE_URL.")
        if not store.database.is_current():
            raise Conflict("That database was written by another release of recserve. Back it up with that one.")
    elif not (store.root / SQLITE_FILE).exists():
        raise NotFound(f"{store.root} holds no models. Name the server's folder with --models.")


def _copy_database(store: Store, snapshot: Store) -> None:
    if store.remote:
        store.make_folders()
        snapshot.database.migrate()
        with store.database.read() as source, snapshot.database.write() as target:
            _copy_rows(source, target)
        return
    with (
        closing(sqlite3.connect(f"{(store.root / SQLITE_FILE).as_uri()}?mode=ro", uri=True)) as original,
        closing(sqlite3.connect(snapshot.root / SQLITE_FILE)) as copy,
    ):
        original.backup(copy)


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in tables.metadata.sorted_tables:
        if table is not tables.installation:
            rows = source.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
            for batch in rows.partitions():
                target.execute(insert(table), [dict(zip(table.c.keys(), row, strict=True)) for row in batch])


def _into_folder(unpacked: Store, store: Store, names: list[str]) -> None:
    unpacked.close()
    # The database moves last, so an interrupted restore is never taken for a whole one.
    _move_files(unpacked, store, [*names, SQLITE_FILE])


def _into_database(unpacked: Store, store: Store, names: list[str]) -> None:
    store.prepare()
    with store.database.read() as connection:
        _check_empty(connection)
    _move_files(unpacked, store, names)
    with unpacked.database.read() as source, store.database.write() as target:
        _check_empty(target)
        _copy_rows(source, target)
        for column in (tables.jobs.c.number, tables.event_blocks.c.id):
            sequence = func.pg_get_serial_sequence(column.table.name, column.name)
            target.execute(select(func.setval(sequence, func.coalesce(func.max(column), 0) + 1)))


def _check_empty(connection: Connection) -> None:
    for table in (tables.models, tables.jobs, tables.event_log):
        if connection.execute(select(table).limit(1)).first():
            raise Conflict("That database already holds a store. Restore into an empty one.")


def _move_files(unpacked: Store, store: Store, names: list[str]) -> None:
    for name in names:
        if (path := unpacked.files.path(name)).exists():
            store.files.path(name).parent.mkdir(mode=0o700, exist_ok=True)
            sync(path.replace(store.files.path(name)))
            store.files.publish(name)


def _unpack(archive: Path, into: Store) -> None:
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                # Only the last part of a name and a known folder are used, so no member lands anywhere else.
                given = Path(member.name)
                if member.isfile() and (source := tar.extractfile(member)):
                    path = into.root / (given.parent.name if given.parent.name in FOLDERS else "") / given.name
                    path.parent.mkdir(exist_ok=True)
                    path.touch(mode=0o600)
                    with path.open("wb") as target:
                        shutil.copyfileobj(source, target)
    except tarfile.TarError as error:
        raise Unreadable(f"{archive} is not a whole recserve backup: {error}") from None
    if not (into.root / SQLITE_FILE).exists():
        raise Unreadable(f"{archive} is not a recserve backup: it holds no {SQLITE_FILE}.")


def _contents(copy: Store) -> tuple[list[model_versions.Version], list[str]]:
    """Its versions, and the names of all the files that it needs."""
    copy.database.migrate()
    with copy.database.read() as connection:
        versions = model_versions.all_versions(connection)
        inputs = [queue.input_name(job.id) for job in queue.unfinished(connection) if job.detached]
    return versions, [KEY_FILE, *inputs, *(file_name(version.artefact.key) for version in versions)]


def _damage_reports(store: Store, versions: list[model_versions.Version]) -> list[str]:
    reports = []
    for version in versions:
        try:
            store.artefacts.open(version.artefact).close()
        except Damaged as damage:
            reports.append(f"Version {version.number} of {version.name} is damaged: {damage}.")
    return reports
