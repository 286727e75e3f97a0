"""Recording a version with all of its inputs, and reading it back."""

import json
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np

from lfstudio import __version__
from lfstudio.commands.corpus import Annotations, load_annotations
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import IntArray, sort_unique
from lfstudio.core.errors import ProjectError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.labels import LFMetadata
from lfstudio.core.serialization import dump_json
from lfstudio.core.settings import Settings
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.lfs.manifest import Files, hash_files, read_manifest
from lfstudio.store.messages import StoredMessage
from lfstudio.store.results import LabelingResults
from lfstudio.store.versions import LabeledPartition, Version

_READ_BATCH_SIZE = 500  # messages; more are slower, as they outlive a garbage collection


@dataclass(frozen=True)
class Snapshot:
    """A version with its modules, taxonomy, votes and labels. Rows are in order of import."""

    state: ProjectState
    version: Version

    @property
    def number(self) -> int:
        return self.version.number

    @cached_property
    def files(self) -> Files:
        return self.state.store.versions.read_files(self.version)

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return read_manifest(self.files).taxonomy

    @cached_property
    def lfs(self) -> tuple[LFMetadata, ...]:
        return tuple(LFMetadata(*lf) for lf in self.version.lfs)

    def load_partition(self, partition: LabeledPartition) -> LabelingResults:
        content = self.state.store.versions.read_blob(partition.blob)
        return LabelingResults.from_bytes(content, self.lfs)

    def iter_partitions(self) -> Iterator[LabelingResults]:
        """Load the results one partition at a time, in bounded memory."""
        if not self.version.partitions:
            raise ProjectError(
                f"Version {self.number} holds modules but no labels: it had no messages, or its "
                "modules didn't load.",
                code="version_unlabelled",
            )
        return map(self.load_partition, self.version.partitions)

    def load_intents(self) -> tuple[IntArray, IntArray]:
        """Return every message's position, and its `intent`."""
        pairs = [(results.positions, results.labels.intent) for results in self.iter_partitions()]
        positions, intents = map(np.concatenate, zip(*pairs, strict=True))
        return positions, intents

    def load_results(self, positions: Iterable[int]) -> LabelingResults:
        """Return the results of those `positions` that this version has, in ascending order."""
        requested = np.fromiter(positions, dtype=int)
        partitions = self.iter_partitions()
        parts = [p.select_rows(np.flatnonzero(np.isin(p.positions, requested))) for p in partitions]
        return LabelingResults.concatenate(parts)

    def load_messages(self, positions: Iterable[Any]) -> list[StoredMessage]:
        return self.state.store.messages.get_by_positions(list(map(int, positions)))

    def iter_records(self, results: LabelingResults) -> Iterator[dict[str, Any]]:
        """Yield each message's exported row."""
        records = results.labels.to_records(self.taxonomy.names)
        for positions in batched(results.positions.tolist(), _READ_BATCH_SIZE, strict=False):
            for message in self.load_messages(positions):
                yield {"id": message.id, "text": message.text, **next(records)}


def load_snapshot(state: ProjectState, number: int) -> Snapshot:
    return Snapshot(state, state.store.versions.get_version(number))


def is_current(state: ProjectState, version: Version) -> bool:
    """Return whether the modules, messages and annotations are unchanged since `version`."""
    annotation_inputs = _list_annotation_inputs(state, load_annotations(state))
    return version.input_digest == _hash_inputs(state, version.settings, annotation_inputs)


def save_partition(
    state: ProjectState, results: LabelingResults, fingerprint: str
) -> LabeledPartition:
    ids, counts = np.unique(results.labels.intent, return_counts=True)
    return LabeledPartition(
        fingerprint=fingerprint,
        blob=state.store.versions.save_blob(results.to_bytes()),
        message_count=len(results.positions),
        covered_count=len(sort_unique(results.votes.row)),
        intent_counts=dict(zip(map(str, ids.tolist()), counts.tolist(), strict=True)),
    )


def record_version(
    state: ProjectState,
    settings: Settings,
    note: str,
    annotations: Annotations | None = None,
    lfs: Sequence[LFMetadata] = (),
    partitions: Sequence[LabeledPartition] = (),
    calibration: Mapping[str, Any] | None = None,
) -> Version:
    """Save a version in the open transaction, unless the latest has the same inputs and labels.

    Without the last four arguments it saves only the files, which need not load.
    """
    store, latest = state.store, state.store.versions.get_latest()
    annotation_inputs = _list_annotation_inputs(state, annotations or Annotations({}, []))
    input_digest = _hash_inputs(state, settings, annotation_inputs)
    if latest and latest.input_digest == input_digest and latest.partitions == list(partitions):
        return latest
    compiler_inputs = {  # for `restore`, so that the next `run` compiles the same modules
        "members": list(store.annotations.get_members().items()),
        "origins": list(store.annotations.get_origins().items()),
        "compiled": store.get_metadata("compiled"),
    }
    annotations_json = dump_json(annotation_inputs | compiler_inputs)
    version = Version(
        number=latest.number + 1 if latest else 1,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        note=note,
        commit=_get_git_commit(state),
        input_digest=input_digest,
        settings=settings,
        files=store.versions.save_files(state.files),
        annotations_blob=store.versions.save_blob(annotations_json.encode()),
        lfs=[[lf.name, lf.kind, lf.intent] for lf in lfs],
        partitions=list(partitions),
        calibration=dict(calibration or {}),
    )
    store.versions.save_version(version)
    return version


def _list_annotation_inputs(state: ProjectState, annotations: Annotations) -> dict[str, Any]:
    return {
        "reference": state.store.messages.get_reference_keys(),
        "examples": [(key, example.intents) for key, example in annotations.examples.items()],
        "reviews": [(row.message.key, row.intents, row.is_held_out) for row in annotations.reviews],
    }


def _hash_inputs(state: ProjectState, settings: Settings, annotation_inputs: object) -> str:
    return compute_digest(
        __version__,
        repr(settings),
        hash_files(state.files),
        *(partition.digest for partition in state.store.messages.list_partitions()),
        json.dumps(annotation_inputs),
    )


def _get_git_commit(state: ProjectState) -> str | None:
    if not (git := shutil.which("git")):
        return None
    command = [git, "rev-parse", "--verify", "--quiet", "HEAD"]
    process = subprocess.run(command, cwd=state.paths.workspace, capture_output=True, text=True)
    return process.stdout.strip() or None
