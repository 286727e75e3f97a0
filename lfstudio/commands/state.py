"""An open project: its current state, its writer lock and its transactions."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.paths import (
    ProjectPaths,
    get_package_name,
    list_project_names,
    read_if_exists,
    write_atomically,
)
from lfstudio.core.progress import track_progress
from lfstudio.core.settings import DEFAULT_SETTINGS_FILE, Settings, read_settings, render_settings
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.model_files import pin_revision
from lfstudio.lfs.manifest import MANIFEST_FILE, Files, Manifest, read_directory, read_manifest
from lfstudio.store.database import FileChange, Store

if TYPE_CHECKING:
    from lfstudio.embedding.batch import TextContext

_PROJECTS_GITIGNORE = b"""\
# Messages, labels, reports, models and credentials stay out of git. Only settings go in.
*
!*/
!/.gitignore
!/*/project.toml
"""


class ProjectState:
    """A project as one command sees it. Reads are cached until the command commits."""

    def __init__(self, paths: ProjectPaths) -> None:
        self.paths = paths
        self._is_locked = False
        self._has_committed = False

    @cached_property
    def store(self) -> Store:
        """The database, which reads as empty in a clone that has only the LF modules."""
        return Store(self.paths.database, is_writer=self._is_locked)

    @cached_property
    def files(self) -> Files:
        return read_directory(self.paths.modules)

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.files)

    @property
    def taxonomy(self) -> Taxonomy:
        return self.manifest.taxonomy

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.paths.settings)

    @property
    def last_version_settings(self) -> Settings:
        """The settings that produced the latest version, with the current device."""
        latest = self.store.versions.get_latest()
        return replace(latest.settings, device=self.settings.device) if latest else self.settings

    @cached_property
    def text_context(self) -> TextContext:
        from lfstudio.core.cache import ArrayCache
        from lfstudio.embedding.batch import TextContext
        from lfstudio.embedding.embedder import Embedder

        directory = self.paths.cache if self.paths.database.exists() else None
        embedder = Embedder(self.manifest.encoder, directory, self.settings.device)
        return TextContext(self.manifest.language, embedder, ArrayCache(directory) / "batches")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the reentrant writer lock. Acquire it before reading what a write depends on."""
        if self._is_locked:
            yield
            return
        with _acquire_file_lock(self.paths.lock):
            is_new = not self.paths.data.exists()
            self._is_locked = True
            self.close()
            try:
                self._create_default_files()
                if self.store.journal.has_pending_changes():  # left by a killed command
                    self.store.journal.apply_changes(self.paths.workspace)
                yield
            finally:
                self._is_locked = False
                if is_new and not self._has_committed:
                    self.close()
                    shutil.rmtree(self.paths.data, ignore_errors=True)

    @contextmanager
    def transaction(self) -> Iterator[FileTransaction]:
        """Change the database and the files atomically."""
        with self.lock():
            try:
                with self.store.transaction():
                    transaction = FileTransaction(self, self.files)
                    yield transaction
                    changes = transaction.get_file_changes()
                    self.store.journal.record_changes(self.paths.workspace, changes)
                self._has_committed = True
                self.store.journal.apply_changes(self.paths.workspace)
            finally:
                self.invalidate_cache()

    def close(self) -> None:
        if store := vars(self).pop("store", None):
            store.close()
        self.invalidate_cache()

    def invalidate_cache(self, *names: str) -> None:
        """Drop the named cached properties or, without `names`, all but the open database."""
        for name in names or vars(ProjectState).keys() - {"store"}:
            vars(self).pop(name, None)

    def pin_encoder(self) -> None:
        """Record the encoder's revision before anything depends on it. This may download it."""
        if not self.manifest.encoder.revision:
            with self.transaction() as transaction:
                encoder = pin_revision(self.manifest.encoder)
                transaction.set_manifest(replace(self.manifest, encoder=encoder))

    def require_messages(self) -> None:
        if not self.store.messages.count_messages():
            message = f"Project {self.paths.name!r} has no messages yet."
            hint = f"Add some: lfstudio run {self.paths.name} FILE"
            raise ProjectError(message, code="no_messages", hint=hint)

    def require_intents(self) -> None:
        if not self.taxonomy.intents:
            name = self.paths.name
            raise ProjectError(
                f"Project {name!r} has no intents yet.",
                code="no_intents",
                hint=f"Find them with `lfstudio run {name} FILE`, or give them with "
                f"`lfstudio examples {name} FILE` or `lfstudio intents add {name} NAME`.",
            )

    def check_output_path(self, path: Path) -> None:
        if path.exists() and str(path.resolve()) in (self.store.get_metadata("sources") or []):
            raise InputError(f"{path} is a file that this project imported. Write to another path.")

    def _create_default_files(self) -> None:
        for path, content in {
            self.paths.data.parent / ".gitignore": _PROJECTS_GITIGNORE,
            self.paths.modules.parent / ".gitignore": b"__pycache__/\n",
            self.paths.settings: DEFAULT_SETTINGS_FILE,
        }.items():
            if not path.exists():
                write_atomically(path, content)


@dataclass
class FileTransaction:
    """The file changes of a transaction. After a `set_` call, `state` shows the new values."""

    state: ProjectState
    original_files: Files
    settings_change: FileChange | None = None

    def set_files(self, files: Files) -> None:
        self.state.files = files
        self.state.invalidate_cache("manifest", "text_context")

    def set_manifest(self, manifest: Manifest) -> None:
        """Record a new taxonomy, language or encoder, and update the modules to match."""
        from lfstudio.lfs.generation import apply_manifest

        self.set_files(apply_manifest(self.state.files, manifest))

    def set_settings(self, settings: Settings) -> None:
        if settings != self.state.settings:
            before = read_if_exists(self.state.paths.settings)
            after = render_settings(before or DEFAULT_SETTINGS_FILE, settings)
            self.settings_change = FileChange(before, after)
            self.state.settings = settings
            self.state.invalidate_cache("text_context")

    def get_file_changes(self) -> dict[Path, FileChange]:
        paths, before, after = self.state.paths, self.original_files, self.state.files
        changes = {
            paths.modules / name: FileChange(before.get(name), after.get(name))
            for name in before.keys() | after.keys()
            if before.get(name) != after.get(name)
        }
        return changes | ({paths.settings: self.settings_change} if self.settings_change else {})


@contextmanager
def open_project(paths: ProjectPaths, *, create: bool = False) -> Iterator[ProjectState]:
    """Open a project for one command, and translate I/O failures into `ProjectError`."""
    if not (create or paths.data.exists() or (paths.modules / MANIFEST_FILE).exists()):
        names = list_project_names(paths.workspace)
        suffix = f" It has: {', '.join(names)}." if names else ""
        message = f"There is no project {paths.name!r} in {paths.workspace}.{suffix}"
        hint = "" if names else f"Start: lfstudio run {paths.name} FILE"
        raise ProjectError(message, code="project_not_found", hint=hint)
    # `my-bank` and `My_Bank` would share a module directory on a case-insensitive file system.
    for name in (directory.name for directory in paths.workspace.glob("projects/[!.]*/")):
        is_same_directory = get_package_name(name).casefold() == paths.modules.name.casefold()
        if is_same_directory and name != paths.name:
            raise InputError(f"This workspace spells that project {name!r}. Use that name.")
    state = ProjectState(paths)
    try:
        if paths.database.exists() and state.store.journal.has_pending_changes():
            with state.lock():  # replays the journal
                pass
        yield state
    except sqlite3.DatabaseError as error:
        raise ProjectError(
            f"{paths.database} can't be used: {error}. The unfinished step was rolled back. "
            "Check the disk's free space, or restore the file from a backup."
        ) from error
    except BrokenPipeError:
        raise
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        raise ProjectError(f"{prefix}{error.strerror or error}.") from error
    finally:
        state.close()


def _acquire_file_lock(path: Path) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        with track_progress("Waiting for another command on this project"):
            return lock.acquire()
