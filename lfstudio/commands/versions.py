"""`history`, `diff` and `restore`."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import unified_diff

import numpy as np

from lfstudio.commands.corpus import load_annotations
from lfstudio.commands.labeling import get_current_snapshot, label_corpus
from lfstudio.commands.snapshots import Snapshot, load_snapshot, record_version
from lfstudio.commands.state import ProjectState
from lfstudio.core.errors import LfstudioError
from lfstudio.core.serialization import from_dict, serializable
from lfstudio.core.taxonomy import ABSTAIN, Taxonomy
from lfstudio.lfs.manifest import MANIFEST_FILE, Files, read_manifest
from lfstudio.store.annotations import IntentOrigin
from lfstudio.store.versions import Version


@serializable(
    "version created note commit model messages=message_count lfs=lf_count coverage "
    "labelled=labelled_fraction changed_files"
)
@dataclass(frozen=True)
class VersionSummary:
    """`coverage` is the fraction of messages with a vote."""

    version: int
    created: str
    note: str
    commit: str | None
    model: str
    message_count: int
    lf_count: int
    coverage: float | None
    labelled_fraction: float | None
    changed_files: list[str]


@serializable("restored=restored_version saved=saved_version version kept_intents=retained_intents")
@dataclass(frozen=True)
class RestoreResult:
    """`saved_version` holds the previous state. `retained_intents` are newer, and annotated."""

    restored_version: int
    saved_version: int
    version: int
    retained_intents: list[str]


@serializable("path diff")
@dataclass(frozen=True)
class FileDiff:
    path: str
    diff: str


@serializable("before after count messages")
@dataclass(frozen=True)
class LabelTransition:
    """The messages whose `intent` changed from one class to another. None is an abstention."""

    before: str | None
    after: str | None
    count: int
    messages: list[dict[str, str]]


@serializable(
    "version messages=message_count coverage reviewed=review_count held_out=held_out_count accuracy"
)
@dataclass(frozen=True)
class VersionMetrics:
    """`accuracy` is the label model's on all reviews. It was fitted on those not held out."""

    version: int
    message_count: int
    coverage: float | None
    review_count: int
    held_out_count: int
    accuracy: float | None


@serializable("before after intents=intent_changes files changed=changed_count moves=transitions")
@dataclass(frozen=True)
class VersionDiff:
    """`changed_count` messages are in both versions with different labels."""

    before: VersionMetrics
    after: VersionMetrics
    intent_changes: list[str]
    files: list[FileDiff]
    changed_count: int
    transitions: list[LabelTransition]


def list_versions(state: ProjectState) -> list[VersionSummary]:
    """List every version, oldest first."""
    versions = state.store.versions.list_versions()
    previous_files = [{}, *(version.files for version in versions)]
    return list(map(_summarize_version, versions, previous_files, strict=False))


def _summarize_version(version: Version, previous_files: dict[str, str]) -> VersionSummary:
    size = version.message_count
    return VersionSummary(
        version=version.number,
        created=version.created,
        note=version.note,
        commit=version.commit,
        model=version.settings.model,
        message_count=size,
        lf_count=len(version.lfs),
        coverage=_compute_coverage(version),
        labelled_fraction=1 - version.intent_counts.get(ABSTAIN, 0) / size if size else None,
        changed_files=sorted({path for path, _ in previous_files.items() ^ version.files.items()}),
    )


def _compute_coverage(version: Version) -> float | None:
    covered_count = sum(partition.covered_count for partition in version.partitions)
    return covered_count / version.message_count if version.message_count else None


def diff_versions(state: ProjectState, first: int, second: int, sample_count: int) -> VersionDiff:
    """Compare two versions, with up to `sample_count` messages for each label transition."""
    old, new = load_snapshot(state, first), load_snapshot(state, second)
    have_labels = bool(old.version.partitions and new.version.partitions)
    transitions = _find_transitions(old, new, sample_count) if have_labels else []
    return VersionDiff(
        before=_compute_metrics(old),
        after=_compute_metrics(new),
        intent_changes=_diff_taxonomies(old.taxonomy, new.taxonomy) if have_labels else [],
        files=_diff_files(old.files, new.files),
        changed_count=sum(transition.count for transition in transitions),
        transitions=transitions,
    )


def _find_transitions(old: Snapshot, new: Snapshot, sample_count: int) -> list[LabelTransition]:
    old_positions, old_intents = old.load_intents()
    new_positions, new_intents = new.load_intents()
    positions, old_rows, new_rows = np.intersect1d(
        old_positions, new_positions, assume_unique=True, return_indices=True
    )
    rows = np.column_stack([positions, old_intents[old_rows], new_intents[new_rows]])
    groups = defaultdict(list)
    for position, before, after in rows[rows[:, 1] != rows[:, 2]].tolist():
        groups[before, after].append(position)
    return [
        LabelTransition(
            old.taxonomy.names.get(before),
            new.taxonomy.names.get(after),
            len(group),
            [{"id": row.id, "text": row.text} for row in new.load_messages(group[:sample_count])],
        )
        for (before, after), group in sorted(groups.items(), key=lambda item: (-len(item[1]), item))
    ]


def _compute_metrics(snapshot: Snapshot) -> VersionMetrics:
    version, reviews, is_correct = snapshot.version, [], []
    if version.message_count:
        all_reviews = load_annotations(snapshot.state, snapshot.taxonomy).reviews
        if by_position := {review.message.position: review for review in all_reviews}:
            results = snapshot.load_results(by_position)
            reviews = [by_position[position] for position in results.positions.tolist()]
            pairs = zip(results.predicted.intent.tolist(), reviews, strict=True)
            is_correct = [intent in review.intents for intent, review in pairs]
    return VersionMetrics(
        version=version.number,
        message_count=version.message_count,
        coverage=_compute_coverage(version),
        review_count=len(reviews),
        held_out_count=sum(review.is_held_out for review in reviews),
        accuracy=sum(is_correct) / len(reviews) if reviews else None,
    )


def _diff_taxonomies(old: Taxonomy, new: Taxonomy) -> list[str]:
    changes = [f"added {intent.name!r}" for intent in new.intents if intent.id not in old.names]
    for intent in old.intents:
        new_id = new.resolve_id(intent.id)
        if new_id is None:
            changes.append(f"dropped {intent.name!r}")
        elif new_id != intent.id:
            changes.append(f"merged {intent.name!r} into {new[new_id].name!r}")
        elif new[new_id].name != intent.name:
            changes.append(f"renamed {intent.name!r} to {new[new_id].name!r}")
        elif new[new_id] != intent:
            changes.append(f"changed the description, theme or urgency of {intent.name!r}")
    return changes


def _diff_files(old: Files, new: Files) -> list[FileDiff]:
    """The manifest is omitted: its hashes only repeat what the modules' diffs show."""
    diffs = []
    for path in sorted((old.keys() | new.keys()) - {MANIFEST_FILE}):
        if old.get(path) != new.get(path):
            before, after = (files.get(path, b"").decode(errors="replace") for files in (old, new))
            lines = unified_diff(before.splitlines(), after.splitlines(), path, path, lineterm="")
            diffs.append(FileDiff(path, "\n".join(lines)))
    return diffs


def restore_version(state: ProjectState, number: int) -> RestoreResult:
    """Restore a version's modules, taxonomy and settings. All annotations are retained."""
    with state.lock():
        snapshot = load_snapshot(state, number)
        manifest = read_manifest(snapshot.files)
        saved_number = save_current_version(state, f"before restoring version {number}")
        taxonomy = _add_annotated_intents(state, manifest.taxonomy)
        with state.transaction() as transaction:
            transaction.set_files(snapshot.files)
            if taxonomy != manifest.taxonomy:
                transaction.set_manifest(replace(manifest, taxonomy=taxonomy))
            device = state.settings.device
            transaction.set_settings(replace(snapshot.version.settings, device=device))
            _restore_compiler_inputs(state, snapshot.version)
        new_number = save_current_version(state, f"restored version {number}", is_restored=True)
    retained = [row.name for row in taxonomy.intents if row.id not in manifest.taxonomy.names]
    return RestoreResult(number, saved_number, new_number, retained)


def save_current_version(state: ProjectState, note: str, *, is_restored: bool = False) -> int:
    """Return the number of a version with the current files, even if its modules don't load.

    Restored files are labeled with the project's settings, not the latest version's.
    """
    try:
        if is_restored:
            return label_corpus(state, note=note).version
        return get_current_snapshot(state, note=note).number
    except LfstudioError:
        with state.transaction():
            return record_version(state, state.settings, note).number


def _add_annotated_intents(state: ProjectState, taxonomy: Taxonomy) -> Taxonomy:
    """Extend an old `taxonomy` by the newer intents that an example or a review refers to."""
    latest = _read_latest_taxonomy(state)
    examples = state.store.annotations.get_examples().values()
    answers = [answer for group in state.store.reviews.get_answers().values() for answer in group]
    annotated_ids = {id_ for example in examples for id_ in example.intents}
    annotated_ids |= {id_ for answer in answers for id_ in answer.intents}
    taxonomy = replace(taxonomy, next_id=max(taxonomy.next_id, latest.next_id))
    for id_ in sorted(annotated_ids):
        while id_ != ABSTAIN and id_ not in taxonomy.names and id_ not in taxonomy.retired:
            if id_ not in latest.names:
                target = latest.retired.get(id_, ABSTAIN)
            elif same_name := taxonomy.find_intent(latest[id_].name):
                target = same_name.id
            else:
                intents = sorted((*taxonomy.intents, latest[id_]), key=lambda intent: intent.id)
                taxonomy = replace(taxonomy, intents=tuple(intents))
                break
            taxonomy, id_ = taxonomy.retire_intent(id_, target), target
    return taxonomy


def _read_latest_taxonomy(state: ProjectState) -> Taxonomy:
    """Return the taxonomy of the latest version whose manifest exists and parses."""
    versions = state.store.versions
    for files in map(versions.read_files, reversed(versions.list_versions())):
        with suppress(LfstudioError):
            if MANIFEST_FILE in files:
                return read_manifest(files).taxonomy
    return Taxonomy()


def _restore_compiler_inputs(state: ProjectState, version: Version) -> None:
    """Restore what the modules were compiled from, so that the next `run` leaves them unchanged."""
    inputs = json.loads(state.store.versions.read_blob(version.annotations_blob))
    repository = state.store.annotations
    repository.clear_members(set(repository.get_members().values()))
    for key, id_ in inputs["members"]:
        repository.save_members([key], id_)
    for id_, origin in inputs["origins"]:
        repository.save_origin(id_, from_dict(IntentOrigin, origin))
    state.store.messages.set_reference_keys(inputs["reference"])
    state.store.set_metadata("compiled", inputs["compiled"])
