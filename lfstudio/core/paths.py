"""A project's paths in its workspace, and atomic writes to them."""

import keyword
import os
import re
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lfstudio.core.errors import InputError

WORKSPACE_VARIABLE = "LFSTUDIO_WORKSPACE"
_PROJECT_NAME = re.compile(r"[^\W_][\w-]{0,63}")


def resolve_workspace(workspace: Path | str | None = None) -> Path:
    return Path(workspace or os.environ.get(WORKSPACE_VARIABLE) or ".").expanduser().resolve()


def get_package_name(project: str) -> str:
    """Return the import name of a project's LF package: `my-bank` becomes `my_bank`."""
    name = unicodedata.normalize("NFKC", project).replace("-", "_")
    if name[0].isdigit():
        return f"p_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def list_project_names(workspace: Path) -> list[str]:
    """Include the projects of which a clone has only the LF modules."""
    stored = [
        directory.name
        for directory in workspace.glob("projects/*/")
        if _PROJECT_NAME.fullmatch(directory.name) and (directory / "project.toml").exists()
    ]
    packages = set(map(get_package_name, stored))
    cloned = [file.parent.name for file in workspace.glob("labeling_functions/*/manifest.toml")]
    return sorted(stored + [name for name in cloned if name not in packages])


@dataclass(unsafe_hash=True)
class ProjectPaths:
    """One project's paths. `name` is validated, so none of them escapes the workspace."""

    workspace: Path
    name: str

    def __post_init__(self) -> None:
        if not _PROJECT_NAME.fullmatch(self.name) or not get_package_name(self.name).isidentifier():
            advice = "Use up to 64 letters, digits, '-' and '_', such as `bank` or `support-2027`."
            message = f"{self.name[:80]!r} can't name a project. {advice}"
            hint = "The project comes before any file."
            raise InputError(message, code="project_name_invalid", hint=hint, name=self.name)
        self.modules = self.workspace / "labeling_functions" / get_package_name(self.name)
        self.lock = self.workspace / "projects" / ".locks" / self.modules.name
        self.data = self.workspace / "projects" / self.name
        self.settings = self.data / "project.toml"
        self.database = self.data / "studio.db"
        self.report = self.data / "report.html"
        self.models = self.data / "models"
        self.cache = self.data / "cache"


@contextmanager
def replace_atomically(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted if not.

    `durable` calls fsync before the rename, so that a power failure can't leave the file empty.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary_path
        if durable:
            with temporary_path.open("r+b") as file:
                os.fsync(file)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, durable: bool = False) -> None:
    with replace_atomically(path, durable=durable) as temporary_path:
        temporary_path.write_bytes(content)


def read_if_exists(path: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None
