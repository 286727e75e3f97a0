"""`train`, `predict` and `evaluate`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lfstudio import classifiers, commands
from lfstudio.classifiers import DEFAULT_CLASSIFIER, trained_model
from lfstudio.classifiers.base import TrainingSet, build_training_set
from lfstudio.classifiers.evaluation import ClassificationReport, evaluate_labels
from lfstudio.classifiers.trained_model import PREDICTION_BATCH_SIZE, Model, ModelMetadata
from lfstudio.commands.corpus import GoldLabels, create_batch, load_annotations, load_partitions
from lfstudio.commands.labeling import fit_labeler, get_current_snapshot
from lfstudio.commands.snapshots import Snapshot, is_current
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import IntArray, hash_texts, rank_within_class
from lfstudio.core.errors import InputError, LFError, ProjectError
from lfstudio.core.labels import Labels, LabelSource
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import OTHER_INTENT, Taxonomy
from lfstudio.io.readers import MessageFile, read_examples, read_messages
from lfstudio.io.tables import TableSource
from lfstudio.io.writers import ROW_SUFFIXES, check_suffix, write_rows

if TYPE_CHECKING:
    import pandas as pd

SAMPLE_SIZE = 30_000  # weakly labeled texts to train on; more gain little, in linear time
MIN_ROWS_PER_CLASS = 50  # so that a rare intent survives the sampling


@serializable(
    "model folder=directory version is_stale intents=intent_count labelled=weak_label_count "
    "given=annotation_count"
)
@dataclass(frozen=True)
class ModelSummary:
    """A stored model. It is stale if the project has changed since `version`."""

    model: str
    directory: str
    version: int
    is_stale: bool
    intent_count: int
    weak_label_count: int
    annotation_count: int


@dataclass(frozen=True)
class PredictionRequest:
    messages: TableSource
    model: str | None
    threshold: float
    text_column: str | None
    id_column: str | None


@serializable(
    "path by=model_summary messages=message_count labelled=labeled_count other=other_count "
    "abstained=abstained_count skipped"
)
@dataclass(frozen=True)
class PredictionSummary:
    """`labeled_count` messages got an intent. `skipped` counts the unread rows by reason."""

    path: str
    model_summary: ModelSummary
    message_count: int
    labeled_count: int
    other_count: int
    abstained_count: int
    skipped: dict[str, int]


@serializable(
    "by=model_summary messages=message_count in_training=leaked_count as_other=unknown_labels "
    "skipped model lfs lfs_error"
)
@dataclass(frozen=True)
class ModelEvaluation:
    """`leaked_count` test messages were trained on. `unknown_labels` count as `other`.

    `lfs` evaluates the current LFs through the label model. It is None if there are none, or if
    they fail with `lfs_error`.
    """

    model_summary: ModelSummary
    message_count: int
    leaked_count: int
    unknown_labels: list[str]
    skipped: dict[str, int]
    model: ClassificationReport
    lfs: ClassificationReport | None
    lfs_error: str | None


def train_model(state: ProjectState, kind: str = DEFAULT_CLASSIFIER, seed: int = 0) -> ModelSummary:
    """Train on the project's current state, which is first compiled and labeled if need be."""
    classifiers.import_classifier(kind)  # reports a missing extra before any work is done
    with state.lock():
        snapshot = get_current_snapshot(state)
        if snapshot.version.message_count and not snapshot.lfs:  # unlabeled messages add nothing
            commands.compiler.compile_modules(state, only_if_stale=True)
            snapshot = get_current_snapshot(state)
        data = load_training_set(state, snapshot)
        with track_progress(f"Training the {kind} model"):
            arrays = trained_model.fit_model(kind, data, seed)
        metadata = ModelMetadata(
            kind=kind,
            project=state.paths.name,
            version=snapshot.number,
            trained_at=datetime.now(UTC).isoformat(),
            seed=seed,
            weak_label_count=int(data.is_weak.sum()),
            annotation_count=int(data.is_annotated.sum()),
            language=state.manifest.language,
            encoder=state.manifest.encoder,
            intents=state.taxonomy.intents,
        )
        trained_model.save_model(state.paths.models / kind, metadata, arrays)
        return _summarize_model(state, metadata)


def load_training_set(state: ProjectState, snapshot: Snapshot) -> TrainingSet:
    """Combine the label model's predictions with all annotations but the held-out audits."""
    keys, labels = np.empty(0, np.int64), Labels.create_empty(0)
    for partition, labeled in zip(load_partitions(state), snapshot.version.partitions, strict=True):
        keys = np.append(keys, partition.keys)
        labels = Labels.concatenate([labels, snapshot.load_partition(labeled).predicted])
        rows = _sample_training_rows(keys, labels)
        keys, labels = keys[rows], labels.select_rows(rows)
    messages = state.store.messages.get_by_keys(keys.tolist())
    texts = [messages[key].text for key in keys.tolist()]
    examples = load_annotations(state).training_examples.values()
    annotations = {example.text: example.intents for example in examples}
    return build_training_set(texts, labels, annotations, state.taxonomy, state.text_context)


def _sample_training_rows(keys: IntArray, labels: Labels) -> IntArray:
    """Bottom-k sample by hash of the distinct labeled texts, overall and within each class."""
    top_classes = labels.classes[:, 0]
    order = np.lexsort((top_classes, -labels.probabilities[:, 0], keys))
    order = order[labels.source[order] != LabelSource.NONE]
    rows = order[np.unique(keys[order], return_index=True)[1]]
    is_lowest = np.arange(len(rows)) < SAMPLE_SIZE
    return rows[is_lowest | (rank_within_class(top_classes[rows]) < MIN_ROWS_PER_CLASS)]


def list_models(state: ProjectState) -> list[ModelSummary]:
    """List the stored models, the most recently trained first."""
    return [_summarize_model(state, metadata) for metadata in _read_all_metadata(state)]


def get_model_directory(state: ProjectState, kind: str | None = None) -> Path:
    """`kind` defaults to the most recently trained model. A project without any trains one."""
    if kind is None:
        stored = _read_all_metadata(state)
        kind = stored[0].kind if stored else train_model(state).model
    directory, project = state.paths.models / classifiers.validate_kind(kind), state.paths.name
    if not (directory / trained_model.METADATA_FILE).exists():
        message = f"Project {project!r} has no {kind} model yet."
        hint = f"Run: lfstudio train {project} --model {kind}"
        raise ProjectError(message, code="model_not_trained", hint=hint, kind=kind)
    return directory


def load_project_model(state: ProjectState, kind: str | None = None) -> Model:
    directory, device = get_model_directory(state, kind), state.settings.device
    return trained_model.load_model(directory, device=device, cache=state.paths.cache)


def _read_all_metadata(state: ProjectState) -> list[ModelMetadata]:
    directories = [state.paths.models / kind for kind in classifiers.CLASSIFIER_KINDS]
    trained = [path for path in directories if (path / trained_model.METADATA_FILE).exists()]
    stored = [trained_model.read_metadata(path)[0] for path in trained]
    return sorted(stored, key=lambda metadata: metadata.trained_at, reverse=True)


def _summarize_model(state: ProjectState, metadata: ModelMetadata) -> ModelSummary:
    latest = state.store.versions.get_latest()
    return ModelSummary(
        model=metadata.kind,
        directory=str(state.paths.models / metadata.kind),
        version=metadata.version,
        is_stale=latest is not None
        and (latest.number != metadata.version or not is_current(state, latest)),
        intent_count=len(metadata.intents),
        weak_label_count=metadata.weak_label_count,
        annotation_count=metadata.annotation_count,
    )


def predict_to_file(
    state: ProjectState, request: PredictionRequest, path: Path
) -> PredictionSummary:
    """Stream a row for each message to `path`, in input order."""
    check_suffix(path, ROW_SUFFIXES)
    state.check_output_path(path)
    source = request.messages
    file = read_messages(source, request.text_column, request.id_column)
    if isinstance(source, str | Path) and path.exists() and path.samefile(source):
        raise InputError(f"{path} holds the messages to predict. Write to another name.")
    model = load_project_model(state, request.model)
    counts: Counter[str | None] = Counter()

    def count_rows() -> Iterator[dict[str, Any]]:
        for row in _predict_rows(model, file, request.threshold):
            counts[row["intent"]] += 1
            yield row

    write_rows(path, count_rows(), list(model.taxonomy.names.values()), model.metadata.language)
    return PredictionSummary(
        path=str(path),
        model_summary=_summarize_model(state, model.metadata),
        message_count=counts.total(),
        labeled_count=counts.total() - counts[OTHER_INTENT.name] - counts[None],
        other_count=counts[OTHER_INTENT.name],
        abstained_count=counts[None],
        skipped=file.skipped,
    )


def predict_to_frame(state: ProjectState, request: PredictionRequest) -> pd.DataFrame:
    import pandas as pd

    file = read_messages(request.messages, request.text_column, request.id_column)
    model = load_project_model(state, request.model)
    return pd.DataFrame(_predict_rows(model, file, request.threshold))


def _predict_rows(model: Model, file: MessageFile, threshold: float) -> Iterator[dict[str, Any]]:
    with track_progress("Predicting") as advance:
        for messages in batched(file, PREDICTION_BATCH_SIZE, strict=False):
            records = model.predict([message.text for message in messages], threshold)
            for message, record in zip(messages, records, strict=True):
                yield {"id": message.id, **record}
            advance(len(messages))


def evaluate_model(
    state: ProjectState,
    test: TableSource,
    kind: str | None,
    threshold: float,
    text_column: str | None,
    label_column: str | None,
) -> ModelEvaluation:
    examples = read_examples(test, text_column, label_column)
    model = load_project_model(state, kind)
    # A label may be an intent's current name, or its name at training.
    gold = GoldLabels(examples, state.taxonomy, model.taxonomy)
    if len(gold.unknown_labels) > 1:  # with one, the file may hold only out-of-scope messages
        gold.require_known_label()
    texts = [example.text for example in examples]

    model_labels, lf_labels, labeler, lfs_error = [], [], None, None
    with track_progress("Evaluating", len(texts)) as advance:
        for chunk in batched(texts, PREDICTION_BATCH_SIZE, strict=False):
            batch = create_batch(state, list(chunk))
            model_labels.append(model.predict_labels(batch, threshold))
            try:
                if lfs_error is None:
                    labeler = labeler or fit_labeler(state, state.last_version_settings)
                    if labeler.lf_set.lfs:
                        lf_labels.append(labeler.predict_labels(batch))
            except LFError as error:  # ends the LFs' evaluation, but not the model's
                lf_labels, lfs_error = [], str(error)
            advance(len(batch))

    def build_report(chunks: list[Labels], taxonomy: Taxonomy) -> ClassificationReport:
        true_classes = gold.get_true_classes(taxonomy)
        return evaluate_labels(Labels.concatenate(chunks), true_classes, texts, taxonomy.names)

    return ModelEvaluation(
        model_summary=_summarize_model(state, model.metadata),
        message_count=len(texts),
        leaked_count=int(np.isin(hash_texts(texts), model.training_text_keys).sum()),
        unknown_labels=gold.unknown_labels,
        skipped=examples.skipped,
        model=build_report(model_labels, model.taxonomy),
        lfs=build_report(lf_labels, state.taxonomy) if lf_labels else None,
        lfs_error=lfs_error,
    )
