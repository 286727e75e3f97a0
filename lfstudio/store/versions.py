"""Versions. Their files and arrays are content-addressed blobs, so unchanged data is shared."""

import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lfstudio.core.errors import InputError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.serialization import dump_json, from_dict, serializable
from lfstudio.core.settings import Settings


@serializable(
    "stamp=fingerprint blob messages=message_count covered=covered_count counts=intent_counts"
)
@dataclass(frozen=True)
class LabeledPartition:
    """One partition's results: `blob` holds the arrays, and `fingerprint` covers their inputs."""

    fingerprint: str
    blob: str
    message_count: int
    covered_count: int
    intent_counts: dict[str, int]  # by intent id, as a JSON key


@serializable(
    "number created note commit inputs=input_digest settings files evidence=annotations_blob "
    "voters=lfs parts=partitions calibration"
)
@dataclass(frozen=True)
class Version:
    """One result of `label`, with its inputs. A version that only saves edits has no partitions.

    `files` maps each path in the LF directory to its blob. `annotations_blob` holds the reference
    set, examples and reviews.
    """

    number: int
    created: str
    note: str
    commit: str | None
    input_digest: str
    settings: Settings
    files: dict[str, str]
    annotations_blob: str
    lfs: list[list[Any]]
    partitions: list[LabeledPartition]
    calibration: dict[str, Any] = field(default_factory=dict)

    @property
    def message_count(self) -> int:
        return sum(partition.message_count for partition in self.partitions)

    @property
    def intent_counts(self) -> dict[int, int]:
        """Message counts by `intent`, ABSTAIN included."""
        totals: Counter[str] = Counter()
        for partition in self.partitions:
            totals.update(partition.intent_counts)
        return {int(id_): count for id_, count in totals.items()}


@dataclass(frozen=True)
class VersionRepository:
    connection: sqlite3.Connection

    def list_versions(self) -> list[Version]:
        return self._select_versions("order by number")

    def get_latest(self) -> Version | None:
        return next(iter(self._select_versions("order by number desc limit 1")), None)

    def get_version(self, number: int) -> Version:
        latest = self.get_latest()
        if latest is None or not 1 <= number <= latest.number:
            available = f"1 to {latest.number}" if latest else "none yet"
            message = f"There is no version {number}. This project has {available}."
            raise InputError(message, code="version_unknown", number=number)
        return self._select_versions("where number = ?", number)[0]

    def get_partitions_by_fingerprint(self) -> dict[str, LabeledPartition]:
        """Return the partitions of all versions, which an undo or a restore can reuse."""
        query = "select distinct value from versions, json_each(details, '$.parts')"
        rows = self.connection.execute(query)
        partitions = (from_dict(LabeledPartition, json.loads(value)) for (value,) in rows)
        return {partition.fingerprint: partition for partition in partitions}

    def save_version(self, version: Version) -> None:
        row = [version.number, dump_json(version)]
        self.connection.execute("replace into versions values (?, ?)", row)

    def read_files(self, version: Version) -> dict[str, bytes]:
        return {path: self.read_blob(digest) for path, digest in version.files.items()}

    def save_files(self, files: Mapping[str, bytes]) -> dict[str, str]:
        return {path: self.save_blob(content) for path, content in sorted(files.items())}

    def read_blob(self, digest: str) -> bytes:
        rows = self.connection.execute("select content from blobs where digest = ?", [digest])
        return zlib.decompress(rows.fetchone()[0])

    def save_blob(self, content: bytes) -> str:
        digest = compute_digest(content)
        if not self.connection.execute("select 1 from blobs where digest = ?", [digest]).fetchone():
            compressed = zlib.compress(content, level=1)
            self.connection.execute("insert into blobs values (?, ?)", [digest, compressed])
        return digest

    def delete_unused_blobs(self) -> None:
        used = set()
        for version in self.list_versions():
            used |= {version.annotations_blob, *version.files.values()}
            used |= {partition.blob for partition in version.partitions}
        query = "delete from blobs where digest not in (select value from json_each(?))"
        self.connection.execute(query, [json.dumps(list(used))])

    def _select_versions(self, clause: str, *parameters: object) -> list[Version]:
        rows = self.connection.execute(f"select details from versions {clause}", parameters)
        versions = []
        for (details,) in rows:
            values = json.loads(details)
            values["settings"] = from_dict(Settings, values["settings"])
            values["parts"] = [from_dict(LabeledPartition, part) for part in values["parts"]]
            versions.append(from_dict(Version, values))
        return versions
