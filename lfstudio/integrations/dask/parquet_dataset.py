"""Parquet datasets on any fsspec file system: listing, sampling, and resumable output."""

import json
import posixpath
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import unquote

import fsspec
import numpy as np
import pyarrow.parquet as pq

from lfstudio.core.arrays import hash_texts
from lfstudio.core.errors import InputError
from lfstudio.core.hashing import hash_text
from lfstudio.integrations.dask import TaskMapper
from lfstudio.io.readers import Message, read_messages

_SUFFIXES = (".parquet", ".parq", ".pq")
_INDEX_FILE = "_lfstudio.json"
_STAGING_DIRECTORY = "_unfinished"


@dataclass(frozen=True)
class DatasetFile:
    """`name` is the path within the dataset. `fingerprint` changes when the file does."""

    url: str
    name: str
    fingerprint: str
    text_column: str | None
    id_column: str | None

    def iter_messages(self, temporary_directory: Path) -> Iterator[Message]:
        """A Hive partition directory such as `country=de` adds a column to each message."""
        local_path = temporary_directory / "partition.parquet"
        with _open_filesystem(self.url) as (filesystem, path):
            filesystem.get_file(path, str(local_path))
        # Spark and Dask write files without rows. A corrupt file is reported by the reader.
        with suppress(OSError, ValueError):
            if pq.read_metadata(local_path).num_rows == 0:
                return
        pairs = (part.partition("=") for part in PurePosixPath(self.name).parent.parts)
        hive_columns = {unquote(name): unquote(value) for name, sign, value in pairs if sign}
        try:
            for message in read_messages(local_path, self.text_column, self.id_column):
                message.columns.update(hive_columns)
                yield message
        except InputError as error:
            text = error.message.replace(str(local_path), self.url)
            fields = error.fields | {"path": self.url}
            raise InputError(text, code=error.code, hint=error.hint, **fields) from error


def list_dataset_files(
    source: str, text_column: str | None, id_column: str | None
) -> list[DatasetFile]:
    """List the files at or under `source`. As in Spark, names that start with _ or . are hidden."""
    with _open_filesystem(source) as (filesystem, root):
        paths = {
            path.removeprefix(root).lstrip("/") or PurePosixPath(path).name: path
            for path in filesystem.find(root)
            if path.lower().endswith(_SUFFIXES)
        }
        files = []
        for name, path in sorted(paths.items()):
            if not any(part.startswith(("_", ".")) for part in name.split("/")):
                url = filesystem.unstrip_protocol(path)
                files.append(DatasetFile(url, name, filesystem.ukey(path), text_column, id_column))
    if not files:
        raise InputError(f"There are no Parquet files at {source}. Give a directory with some.")
    return files


def sample_messages(
    map_tasks: TaskMapper, files: Sequence[DatasetFile], size: int, extra_keys: Iterable[int]
) -> list[Message]:
    """Bottom-k sample by text hash, plus `extra_keys`: the reference set of a full import.

    The hashes are gathered first, so that only the sampled texts reach this machine.
    """
    keys = np.empty(0, np.int64)
    for result in map_tasks("Sampling", _find_lowest_keys, str(size).encode(), files):
        keys = np.union1d(keys, np.frombuffer(result, np.int64))[:size]
    keys = np.union1d(keys, np.fromiter(extra_keys, np.int64))
    results = map_tasks("Fetching the sample", _fetch_messages, keys.tobytes(), files)
    return _deduplicate_texts(Message(*row) for result in results for row in json.loads(result))


def _find_lowest_keys(size: bytes, file: DatasetFile, directory: Path) -> bytes:
    keys = hash_texts(message.text for message in file.iter_messages(directory))
    return np.unique(keys)[: int(size)].tobytes()


def _fetch_messages(keys: bytes, file: DatasetFile, directory: Path) -> bytes:
    requested_keys = set(np.frombuffer(keys, np.int64).tolist())
    messages = file.iter_messages(directory)
    matches = (message for message in messages if hash_text(message.text) in requested_keys)
    return json.dumps(_deduplicate_texts(matches)).encode()


def _deduplicate_texts(messages: Iterable[Message]) -> list[Message]:
    """Select the lowest id of each text, as a project does."""
    by_text: dict[str, Message] = {}
    for message in messages:
        previous = by_text.setdefault(message.text, message)
        if (message.id, repr(message.columns)) < (previous.id, repr(previous.columns)):
            by_text[message.text] = message
    return sorted(by_text.values(), key=lambda message: (message.id, message.text))


@dataclass(frozen=True)
class OutputDirectory:
    """A file of labels for each input file, and an index of their fingerprints by name.

    Workers stage files under their fingerprints, and those are published when all are done. So a
    failed run leaves the previous labels intact, and the next run reuses its staged files.
    """

    url: str

    @classmethod
    def initialize(cls, out: str, source: str) -> Self:
        """Accept a directory that is new, empty or an earlier output, and apart from `source`."""
        with _open_filesystem(source) as (filesystem, path):
            source_url = filesystem.unstrip_protocol(path).rstrip("/") + "/"
        with _open_filesystem(out) as (filesystem, root):
            url = filesystem.unstrip_protocol(root).rstrip("/")
            if f"{url}/".startswith(source_url) or source_url.startswith(f"{url}/"):
                raise InputError(f"{out} overlaps {source}. Give a directory outside it.")
            if not filesystem.exists(f"{root}/{_INDEX_FILE}"):
                if filesystem.exists(root) and filesystem.ls(root):
                    raise InputError(f"{out} holds other files. Give a new or empty directory.")
                filesystem.makedirs(root, exist_ok=True)
                filesystem.pipe_file(f"{root}/{_INDEX_FILE}", b"{}")
        return cls(url)

    def check_shared(self) -> None:
        """On a worker, fail if the URL is local to the worker rather than the client's."""
        with _open_filesystem(self.url) as (filesystem, root):
            filesystem.cat_file(f"{root}/{_INDEX_FILE}")

    def list_published(self) -> dict[str, str]:
        with _open_filesystem(self.url) as (filesystem, root):
            try:
                index = json.loads(filesystem.cat_file(f"{root}/{_INDEX_FILE}"))
            except ValueError as error:
                message = f"{self.url}/{_INDEX_FILE} is corrupt. Give a new directory."
                raise InputError(message) from error
            return {
                name: fingerprint
                for name, fingerprint in index.items()
                if ".." not in name.split("/") and filesystem.exists(f"{root}/{name}")
            }

    def list_staged(self) -> set[str]:
        with _open_filesystem(f"{self.url}/{_STAGING_DIRECTORY}") as (filesystem, staging):
            filesystem.invalidate_cache()
            return set(map(posixpath.basename, filesystem.find(staging)))

    def stage_file(self, path: Path, fingerprint: str) -> None:
        with _open_filesystem(f"{self.url}/{_STAGING_DIRECTORY}") as (filesystem, staging):
            temporary_path = f"{staging}/.{uuid.uuid4().hex}"
            filesystem.makedirs(staging, exist_ok=True)
            filesystem.put_file(str(path), temporary_path)
            filesystem.mv(temporary_path, f"{staging}/{fingerprint}")

    def publish_files(self, fingerprints: Mapping[str, str]) -> None:
        """Leave only the files with these fingerprints. An input without rows has no file."""
        staged, published = self.list_staged(), self.list_published()
        unchanged = dict(published.items() & fingerprints.items())
        with _open_filesystem(self.url) as (filesystem, root):
            index_path, staging = f"{root}/{_INDEX_FILE}", f"{root}/{_STAGING_DIRECTORY}"
            # Until the last line, a file that may be replaced is indexed without a fingerprint.
            interim_index = dict.fromkeys([*published, *fingerprints], "") | unchanged
            filesystem.pipe_file(index_path, json.dumps(interim_index, indent=1).encode())
            for name in published.keys() - unchanged.keys():
                filesystem.rm_file(f"{root}/{name}")
            for name, fingerprint in fingerprints.items():
                if fingerprint in staged:
                    filesystem.makedirs(posixpath.dirname(f"{root}/{name}"), exist_ok=True)
                    filesystem.mv(f"{staging}/{fingerprint}", f"{root}/{name}")
            if filesystem.exists(staging):
                filesystem.rm(staging, recursive=True)
            filesystem.pipe_file(index_path, json.dumps(fingerprints, indent=1).encode())


@contextmanager
def _open_filesystem(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the file system of a path or URL and the path in it. OSError becomes InputError."""
    try:
        filesystem, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"{url} can't be opened: {error}") from error
    try:
        yield filesystem, path
    except OSError as error:
        raise InputError(
            f"{url} can't be used: {error}. On a cluster, this machine and every worker must "
            "reach it under that name."
        ) from error
