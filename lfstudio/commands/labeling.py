"""`label`: apply the LFs, fit the label model, and record the labels as a version."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, ref

import numpy as np

from lfstudio.commands import corpus, snapshots
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import NamedArrays
from lfstudio.core.cache import compute_fingerprint
from lfstudio.core.labels import Labels, Votes
from lfstudio.core.paths import ProjectPaths
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable, to_dict
from lfstudio.core.settings import Settings
from lfstudio.core.taxonomy import ABSTAIN, OTHER
from lfstudio.embedding.batch import Batch
from lfstudio.labeling import LabelModelParameters
from lfstudio.lfs.manifest import hash_files
from lfstudio.lfs.source import is_declarative
from lfstudio.ml.reference import ReferenceSet
from lfstudio.store.results import LabelingResults

# These load SciPy and RapidFuzz, which a command that only reads a version doesn't need.
if TYPE_CHECKING:
    from lfstudio.labeling.label_model import FittedLabelModel
    from lfstudio.lfs.loading import LFSet

# Seconds for which this process reuses a project's labels without running its Python code again.
# The studio raises it, as one page makes several requests and reloads after each new version.
max_vote_age = 0.0
_last_labelings: dict[ProjectPaths, tuple[ref[ProjectState], float]] = {}
_lf_sets_by_command: WeakKeyDictionary[ProjectState, LFSet] = WeakKeyDictionary()


@serializable(
    "version changed messages=message_count intents=intent_count lfs=lf_count "
    "covered=covered_count labelled=labelled_count other=other_count abstained=abstained_count "
    "reviews=review_count"
)
@dataclass(frozen=True)
class LabelSummary:
    """`changed` is False when nothing differed, and `version` is then the previous one."""

    version: int
    changed: bool
    message_count: int
    intent_count: int
    lf_count: int
    covered_count: int
    labelled_count: int
    other_count: int
    abstained_count: int
    review_count: int


@dataclass(frozen=True)
class ProjectLabeler:
    """The project's current LFs, and the label model that is fitted to their votes."""

    lf_set: LFSet
    reference: ReferenceSet
    reference_votes: Votes
    model: FittedLabelModel
    cache_key: str

    def predict_labels(self, batch: Batch, votes: Votes | None = None) -> Labels:
        """Return the model's labels, before calibration and before annotations override them."""
        from lfstudio.lfs.applying import apply_lexical_lfs, apply_lfs

        votes = apply_lfs(self.lf_set, batch) if votes is None else votes
        return self.model.predict_labels(batch, votes, partial(apply_lexical_lfs, self.lf_set))


def label_corpus(
    state: ProjectState, settings: Settings | None = None, note: str = ""
) -> LabelSummary:
    """Label every message. A partition with unchanged votes, model and annotations is reused."""
    from lfstudio.commands.review_metrics import fit_review_calibration

    with state.lock():
        state.require_intents()
        state.pin_encoder()
        settings = settings or state.settings
        annotations = corpus.load_annotations(state)
        lf_set = load_project_lfs(state)
        partitions = corpus.load_partitions(state)
        corpus_votes = apply_to_corpus(lf_set, partitions)
        labeler = fit_labeler(state, settings, corpus_votes)
        calibration = fit_review_calibration(state)
        previous_version = state.store.versions.get_latest()
        stored = state.store.versions.get_partitions_by_fingerprint()
        shared_inputs = (labeler.cache_key, calibration, hash_files(state.files))

        labeled = []
        message_count = state.store.messages.count_messages()
        with state.transaction(), track_progress("Labeling", message_count) as advance:
            for partition, votes in zip(partitions, corpus_votes, strict=True):
                rows, overrides = annotations.get_labels(partition.keys, partition.positions)
                inputs = (hash_votes(votes), rows, overrides.classes, overrides.source)
                key = compute_fingerprint(partition.stored.digest, *shared_inputs, *inputs)
                if key not in stored:
                    labels = labeler.predict_labels(partition.create_batch(), votes)
                    labels = calibration.calibrate_labels(labels)
                    results = LabelingResults(partition.positions, votes, labels, rows, overrides)
                    stored[key] = snapshots.save_partition(state, results, key)
                labeled.append(stored[key])
                advance(len(partition.keys))
            version = snapshots.record_version(
                state, settings, note, annotations, lf_set.lfs, labeled, to_dict(calibration)
            )
        # A new example or message makes a new reference set, and the old one's cache is unused.
        batches = [labeler.reference.batch, _create_example_batch(labeler.reference)]
        batches += [partition.create_batch() for partition in partitions]
        labeler.reference.batch.context.cache.prune(batch.cache for batch in batches)
        _last_labelings[state.paths] = ref(state), time.monotonic()
    counts = version.intent_counts
    return LabelSummary(
        version=version.number,
        changed=previous_version is None or version.number != previous_version.number,
        message_count=version.message_count,
        intent_count=len(state.taxonomy.intents),
        lf_count=len(version.lfs),
        covered_count=sum(partition.covered_count for partition in labeled),
        labelled_count=sum(count for class_id, count in counts.items() if class_id > OTHER),
        other_count=counts.get(OTHER, 0),
        abstained_count=counts.get(ABSTAIN, 0),
        review_count=len(annotations.reviews),
    )


def get_current_snapshot(
    state: ProjectState, number: int | None = None, note: str = ""
) -> snapshots.Snapshot:
    """Return version `number`, or else the labels of the project's current state.

    If LFs, messages or reviews changed since the last version, or its votes have expired, the
    corpus is labeled first with that version's settings, so that no command reads stale labels.
    """
    if number is None:
        latest = state.store.versions.get_latest()
        if latest and snapshots.is_current(state, latest) and not has_expired_votes(state):
            return snapshots.Snapshot(state, latest)
        number = label_corpus(state, state.last_version_settings, note).version
    return snapshots.load_snapshot(state, number)


def has_expired_votes(state: ProjectState) -> bool:
    """Return whether the modules have code that can read anything, and must run again."""
    if state.paths in _last_labelings:
        state_ref, finished_at = _last_labelings[state.paths]
        if state_ref() is state or time.monotonic() - finished_at < max_vote_age:
            return False
    return not is_declarative(state.files)


def load_project_lfs(state: ProjectState) -> LFSet:
    """Load once a command, unless the files change, so that a Python LF votes once a message."""
    from lfstudio.lfs.loading import load_lfs

    state.require_intents()
    lf_set = _lf_sets_by_command.get(state)
    if lf_set is None or lf_set.files != state.files:
        lf_set = _lf_sets_by_command[state] = load_lfs(state.files, state.paths.modules)
    return lf_set


def apply_to_corpus(lf_set: LFSet, partitions: Sequence[corpus.CorpusPartition]) -> list[Votes]:
    """Return the votes on each partition. Cached votes are reused."""
    from lfstudio.lfs.applying import apply_lfs

    votes = []
    message_count = sum(len(partition.keys) for partition in partitions)
    with track_progress("Applying labeling functions", message_count) as advance:
        for partition in partitions:
            votes.append(apply_lfs(lf_set, partition.create_batch()))
            advance(len(partition.keys))
    return votes


def fit_labeler(
    state: ProjectState, settings: Settings | None = None, corpus_votes: Sequence[Votes] = ()
) -> ProjectLabeler:
    """Fit the label model, or load it from the cache. `corpus_votes` saves applying LFs again."""
    from lfstudio.labeling.label_model import FittedLabelModel, fit_label_model

    settings = settings or state.settings
    lf_set = load_project_lfs(state)
    reference, taxonomy = corpus.load_reference(state), state.taxonomy
    votes = _collect_reference_votes(state, lf_set, reference, corpus_votes)
    options = (settings.model, settings.spread, LabelModelParameters())
    urgency = [intent.urgent for intent in taxonomy.intents]
    inputs = (hash_reference(reference), hash_votes(votes), taxonomy.classes, urgency, options)
    key = compute_fingerprint(*inputs)

    def fit_model() -> NamedArrays:
        with track_progress("Fitting the label model"):
            return fit_label_model(reference, votes, taxonomy, *options).to_arrays()

    arrays = reference.batch.cache.get_or_compute("label-model", (key,), fit_model)
    return ProjectLabeler(lf_set, reference, votes, FittedLabelModel.from_arrays(arrays), key)


def hash_reference(reference: ReferenceSet) -> str:
    """Return a fingerprint of the reference set, its annotations and the package's code."""
    annotations = sorted(reference.annotations.items()), sorted(reference.reviewed_rows)
    inputs = (reference.batch.digest, reference.encoder_key, reference.in_corpus, annotations)
    return compute_fingerprint(*inputs)


def hash_votes(votes: Votes) -> str:
    indices = (votes.row, votes.lf, votes.intent, votes.veto_row, votes.veto_intent)
    index_arrays = (array.astype(np.int32) for array in indices)
    return compute_fingerprint(votes.lfs, votes.strength.astype(np.float32), *index_arrays)


def _create_example_batch(reference: ReferenceSet) -> Batch:
    """Return the examples that no message of the corpus repeats."""
    texts = [reference.batch.texts[row] for row in np.flatnonzero(~reference.in_corpus).tolist()]
    return Batch(texts, reference.batch.context, is_persistent=True)


def _collect_reference_votes(
    state: ProjectState, lf_set: LFSet, reference: ReferenceSet, corpus_votes: Sequence[Votes]
) -> Votes:
    """A reference row takes the votes of its message, so that no LF sees a message twice."""
    from lfstudio.lfs.applying import apply_lfs

    blocks = [apply_lfs(lf_set, _create_example_batch(reference))]
    block_rows = [np.flatnonzero(~reference.in_corpus)]
    messages = state.store.messages.get_by_keys(reference.batch.keys.tolist())
    positions = np.array([messages[key].position for key in sorted(messages)], dtype=int)
    corpus_rows = np.flatnonzero(reference.in_corpus)
    for index, partition in enumerate(corpus.load_partitions(state)):
        mask = (positions >= partition.stored.first) & (positions <= partition.stored.last)
        if not mask.any():
            continue
        votes = corpus_votes[index] if corpus_votes else apply_lfs(lf_set, partition.create_batch())
        blocks.append(votes.select_rows(np.searchsorted(partition.positions, positions[mask])))
        block_rows.append(corpus_rows[mask])
    return Votes.concatenate(blocks).select_rows(np.argsort(np.concatenate(block_rows)))
