"""A project's database connection, its schema migrations, and the journal of file changes."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from lfstudio.core.errors import ConflictError, ProjectError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.paths import read_if_exists, write_atomically
from lfstudio.store.annotations import AnnotationRepository, ReviewRepository
from lfstudio.store.messages import MessageRepository
from lfstudio.store.versions import VersionRepository

if TYPE_CHECKING:
    from sqlite_utils import Database

_BUSY_TIMEOUT_SECONDS = 60
# WAL lets readers run beside a writer, but needs shared memory, which a network disk lacks.
_LOCAL_FILE_SYSTEMS = {
    *("apfs", "bcachefs", "btrfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "hfs", "ntfs"),
    *("overlay", "refs", "tmpfs", "xfs", "zfs"),
}

_M001_REVIEW_TABLES = (
    """create table review_tasks (
        message_id text primary key, channel text not null,
        version integer not null, predicted integer not null, confidence real not null,
        next_intent integer not null, draw integer, chance real, released_after integer,
        board text, withdrawn integer not null
    )""",
    """create table review_answers (
        message_id text not null, origin text not null, reviewer text not null, at text not null,
        intents text not null, primary key (message_id, origin, reviewer)
    )""",
    """create table review_draws (
        number integer primary key, version integer not null, last_position integer not null,
        chance real not null
    )""",
    "create table review_names (name text primary key, intent integer not null)",
)


def _m001_create_tables(db: Database) -> None:
    def create_table(name: str, key: str | tuple[str, ...], /, **columns: type) -> None:
        db.create_table(name, columns, pk=key)

    create_table("facts", "name", name=str, value=str)
    create_table("journal", "path", path=str, before=str, content=bytes)

    create_table("messages", "position", position=int, id=str, key=int, text=str, columns=str)
    db.table("messages").create_index(["id"], unique=True)
    db.table("messages").create_index(["key"])
    create_table("parts", "first", first=int, last=int, digest=str)
    create_table("reference", "key", key=int)
    create_table("forgotten", "digest", digest=str)

    create_table("examples", "key", key=int, text=str, intents=str)
    create_table("members", "key", key=int, intent=int)
    create_table("moves", ("key", "source"), key=int, source=int, target=int)
    create_table("origins", "intent", intent=int, origin=str, method=str, flag=str)
    create_table("proposals", "number", number=int, details=str)

    create_table("blobs", "digest", digest=str, content=bytes)
    create_table("versions", "number", number=int, details=str)
    for statement in _M001_REVIEW_TABLES:
        db.execute(statement)


# A released migration never changes.
MIGRATIONS: tuple[Callable[[Database], None], ...] = (_m001_create_tables,)
SCHEMA_VERSION = len(MIGRATIONS)


class Store:
    """One connection. An uninitialized file reads as an empty store to all but the writer."""

    def __init__(self, path: Path, *, is_writer: bool) -> None:
        file = path if is_writer or path.exists() else ":memory:"
        self.connection = sqlite3.connect(file, timeout=_BUSY_TIMEOUT_SECONDS)
        try:
            if not _is_on_local_disk(path):
                _disable_wal(self.connection)
            # Only the writer initializes a file: SQLite fails concurrent switches to WAL at once.
            if not is_writer and not _read_schema_version(self.connection):
                self.close()
                self.connection = sqlite3.connect(":memory:")
            self._migrate_schema(path)
        except BaseException:
            self.close()
            raise
        self.messages = MessageRepository(self.connection)
        self.annotations = AnnotationRepository(self.connection)
        self.versions = VersionRepository(self.connection)
        self.reviews = ReviewRepository(self.connection)
        self.journal = Journal(self.connection)

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.connection:
            self.connection.execute("begin immediate")
            yield

    def get_metadata(self, name: str) -> Any:
        """Return the JSON value that an earlier command stored under `name`, or None."""
        row = self.connection.execute("select value from facts where name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def set_metadata(self, name: str, value: object) -> None:
        self.connection.execute("replace into facts values (?, ?)", [name, json.dumps(value)])

    def purge_deleted_rows(self) -> None:
        """Rewrite the files, so that no deleted row stays readable in a free page or the WAL."""
        self.connection.execute("vacuum")
        self.connection.execute("pragma wal_checkpoint(truncate)")

    def _migrate_schema(self, path: Path) -> None:
        version = _read_schema_version(self.connection)
        if version > SCHEMA_VERSION:
            cause = f"{path} has format {version}, and this lfstudio reads up to {SCHEMA_VERSION}."
            advice = "Upgrade lfstudio; the project is unchanged."
            raise ProjectError(f"{cause} {advice}", code="schema_too_new", path=path)
        if version == SCHEMA_VERSION:
            return
        # Only migrations use sqlite-utils: with pandas, its import takes 0.4 s.
        from sqlite_utils import Database

        if _is_on_local_disk(path):
            self.connection.execute("pragma journal_mode = wal")
        with self.transaction():
            # Another process may have migrated while this one waited for the lock.
            for migration in MIGRATIONS[_read_schema_version(self.connection) :]:
                migration(Database(self.connection, execute_plugins=False))
            self.connection.execute(f"pragma user_version = {SCHEMA_VERSION}")


def _is_on_local_disk(path: Path) -> bool:
    """False for a network drive, a UNC path, and any file system not known to be local."""
    path = path.resolve()
    partitions = psutil.disk_partitions(all=True)
    if not (mounts := [mount for mount in partitions if path.is_relative_to(mount.mountpoint)]):
        return False
    # Of mounts on one directory the last is in effect.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))
    return mount.fstype.lower() in _LOCAL_FILE_SYSTEMS and "remote" not in mount.opts.split(",")


def _disable_wal(connection: sqlite3.Connection) -> None:
    """WAL persists in a copied file. Under exclusive locking it is read without shared memory."""
    for pragma in ("locking_mode = exclusive", "journal_mode = delete", "locking_mode = normal"):
        connection.execute(f"pragma {pragma}")


def _read_schema_version(connection: sqlite3.Connection) -> int:
    return connection.execute("pragma user_version").fetchone()[0]


@dataclass(frozen=True)
class FileChange:
    """A file's content when it was read, and its new content. None means no file."""

    before: bytes | None
    after: bytes | None


@dataclass(frozen=True)
class Journal:
    """A write-ahead log of file changes, recorded in a transaction and applied after its commit.

    If the process dies in between, the next command applies them.
    """

    connection: sqlite3.Connection

    def record_changes(self, root: Path, changes: Mapping[Path, FileChange]) -> None:
        for path, change in changes.items():
            if read_if_exists(path) != change.before:
                message = f"{path} was changed while this command ran, so nothing was saved."
                raise ConflictError(message, hint="Run the command again.", path=path)
            row = [path.relative_to(root).as_posix(), _hash_content(change.before), change.after]
            self.connection.execute("replace into journal values (?, ?, ?)", row)

    def has_pending_changes(self) -> bool:
        return self.connection.execute("select 1 from journal limit 1").fetchone() is not None

    def apply_changes(self, root: Path) -> None:
        """Write the recorded changes, except to files that were edited since."""
        # Deletions come last, so that a moved module always exists under at least one path.
        rows = self.connection.execute("select * from journal order by content is null, path")
        for name, expected_digest, content in rows.fetchall():
            path = root / name
            if _hash_content(read_if_exists(path)) != expected_digest:
                continue
            if content is None:
                path.unlink()
            else:
                write_atomically(path, content, durable=True)
        with self.connection:
            self.connection.execute("delete from journal")


def _hash_content(content: bytes | None) -> str:
    return "" if content is None else compute_digest(content)
