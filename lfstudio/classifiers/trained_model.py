"""A calibrated classifier with its suggester: fitting, storage and prediction.

A model's directory holds `model.json` and the `.npz` file that it names, and needs no project.
"""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from lfstudio import classifiers
from lfstudio.classifiers import DEFAULT_SUGGESTION_COUNT, DEFAULT_THRESHOLD, base
from lfstudio.classifiers.base import DEFAULT_PARAMETERS, ClassifierParameters, TrainingSet
from lfstudio.classifiers.suggester import Suggester
from lfstudio.core import arrays
from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, NamedArrays, softmax
from lfstudio.core.errors import InputError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.labels import DECIMALS, Labels
from lfstudio.core.paths import write_atomically
from lfstudio.core.serialization import dump_json, from_dict, serializable, to_dict
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Intent, Taxonomy
from lfstudio.core.threads import limit_blas_threads
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec
from lfstudio.ml.calibration import fit_inverse_temperature
from lfstudio.ml.decisions import add_intents, decide_labels
from lfstudio.ml.multi_intent import add_clause_intents
from lfstudio.ml.out_of_scope import OutOfScopeDetector, fit_out_of_scope_detector

FORMAT_VERSION = 1
METADATA_FILE = "model.json"
PREDICTION_BATCH_SIZE = 5_000  # larger batches encode faster, and need more memory
_MAX_OUT_OF_SCOPE_PROBABILITY = 0.999  # so that a best guess remains


@serializable(
    "kind project version trained=trained_at seed labelled=weak_label_count "
    "given=annotation_count language encoder intents"
)
@dataclass(frozen=True)
class ModelMetadata:
    """`version` is the project's at training. The classes are `other`, then `intents`."""

    kind: str
    project: str
    version: int
    trained_at: str
    seed: int
    weak_label_count: int
    annotation_count: int
    language: str
    encoder: EncoderSpec
    intents: tuple[Intent, ...]


@serializable("intent probability")
@dataclass(frozen=True)
class Suggestion:
    intent: str
    probability: float


class Model:
    """A classifier and its as-you-type suggestions.

    model = lfstudio.load_model("projects/bank/models/linear")
    model.predict(["my card hasn't come"])[0]["intent"]
    model.suggest("my card has")
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        stored: NamedArrays,
        embedder: Embedder,
        parameters: ClassifierParameters = DEFAULT_PARAMETERS,
    ) -> None:
        self.metadata = metadata
        self.taxonomy = Taxonomy(metadata.intents)
        self.training_text_keys = stored["keys"]
        self._stored = stored
        self._parameters = parameters
        self._context = TextContext(metadata.language, embedder)

    def __repr__(self) -> str:
        metadata = self.metadata
        return f"<{metadata.kind} model of {metadata.project!r}, version {metadata.version}>"

    def predict(
        self, texts: str | Iterable[str], threshold: float = DEFAULT_THRESHOLD
    ) -> list[dict[str, Any]]:
        """Return each text's exported row, without `id`. The model abstains below `threshold`."""
        records = []
        texts = [texts] if isinstance(texts, str) else texts
        for chunk in batched(texts, PREDICTION_BATCH_SIZE, strict=False):
            labels, output = self._classify_batch(Batch(list(chunk), self._context), threshold)
            for row, record in enumerate(labels.to_records(self.taxonomy.names)):
                evidence = {} if output.evidence is None else {"evidence": output.evidence[row]}
                records.append({"text": chunk[row], **record, **evidence})
        return records

    def predict_labels(self, batch: Batch, threshold: float = DEFAULT_THRESHOLD) -> Labels:
        """Like `predict`, as arrays. The batch's vectors are reused if its encoder is the same."""
        if batch.context.embedder.spec != self.metadata.encoder:
            batch = Batch(batch.texts, self._context)
        return self._classify_batch(batch, threshold)[0]

    def suggest(self, text: str, count: int = DEFAULT_SUGGESTION_COUNT) -> list[Suggestion]:
        """Return the likeliest intents of a partly typed message, or none if no word is known."""
        probabilities = self._suggester.predict_proba(text)[1:]
        return [
            Suggestion(self.metadata.intents[column].name, probability)
            for column in np.argsort(-probabilities, kind="stable")[: max(count, 0)].tolist()
            if (probability := round(float(probabilities[column]), DECIMALS))
        ]

    def _classify_batch(
        self, batch: Batch, threshold: float
    ) -> tuple[Labels, base.ClassifierOutput]:
        if not 0 <= threshold <= 1:
            message = f"The threshold is a probability from 0 to 1, not {threshold}."
            raise InputError(message, code="threshold_invalid", threshold=threshold)

        def classify_clauses(clauses: Batch) -> IntArray:
            labels = self._decide_labels(self._classifier.score_batch(clauses), threshold)
            is_clear = labels.confidence >= self._parameters.min_clause_confidence
            return np.where(is_clear, labels.intent, ABSTAIN)

        output = self._classifier.score_batch(batch)
        labels = self._decide_labels(output, threshold)
        rows = np.flatnonzero(labels.confidence < self._parameters.single_intent_confidence)
        batch = Batch(batch.texts, self._context)  # clauses are split in the model's language
        labels = add_clause_intents(labels, batch, rows, classify_clauses, require_best_guess=True)
        return labels, output

    def _decide_labels(self, output: base.ClassifierOutput, threshold: float) -> Labels:
        calibration = arrays.extract_group(self._stored, "calibration")
        probabilities = calibrate_output(output, calibration)
        urgent = [intent.id for intent in self.metadata.intents if intent.urgent]
        classes = self.taxonomy.classes
        labels = decide_labels(probabilities, classes, urgent=urgent, threshold=threshold)
        min_probability = calibration["second_ratio"] * labels.probabilities[:, :1]
        is_added = (labels.probabilities > min_probability) & (labels.intent > OTHER)[:, None]
        return add_intents(labels, np.nonzero(is_added)[0], labels.classes[is_added])

    @cached_property
    def _classifier(self) -> base.Classifier:
        stored = arrays.extract_group(self._stored, "scorer")
        return classifiers.import_classifier(self.metadata.kind)(stored, self._parameters)

    @cached_property
    def _suggester(self) -> Suggester:
        return Suggester(arrays.extract_group(self._stored, "suggester"), self._parameters)


def fit_model(
    kind: str, data: TrainingSet, seed: int, parameters: ClassifierParameters = DEFAULT_PARAMETERS
) -> NamedArrays:
    with limit_blas_threads():
        fit = classifiers.import_classifier(kind).fit(data, seed, parameters)
    stored = arrays.flatten_groups(
        scorer=fit.arrays, calibration=fit_calibration(data, fit), suggester=Suggester.fit(data)
    )
    return stored | {"keys": data.batch.keys[~data.is_name]}


def fit_calibration(data: TrainingSet, fit: base.ClassifierFit) -> NamedArrays:
    """Fit the temperature, the out-of-scope detector and the multi-label ratio on held-out rows."""
    logits, targets = fit.held_out.logits, data.targets[fit.held_out_rows]
    inverse_temperature = fit_inverse_temperature(logits, targets)
    columns = base.find_top_intents(logits)
    is_correct = targets[np.arange(len(columns)), columns] >= targets.max(axis=1)
    features = _stack_scope_features(fit.held_out)[is_correct]
    detector = fit_out_of_scope_detector(features, columns[is_correct], targets.shape[1])
    is_annotated = data.is_annotated[fit.held_out_rows]
    probabilities = softmax(logits[is_annotated] * inverse_temperature)
    return {
        "sharpness": np.array(inverse_temperature, np.float32),
        "scales": detector.scales,
        "cuts": detector.thresholds,
        "least_nearness": np.array(detector.min_similarity),
        "second_ratio": np.array(_fit_multi_label_ratio(probabilities, targets[is_annotated] > 0)),
    }


def calibrate_output(output: base.ClassifierOutput, calibration: NamedArrays) -> FloatArray:
    """P = (1 − p) softmax(β z), plus p for `other`, with p the out-of-scope probability."""
    detector = OutOfScopeDetector(*itemgetter("scales", "cuts", "least_nearness")(calibration))
    features, columns = _stack_scope_features(output), base.find_top_intents(output.logits)
    rejection = detector.predict_proba(features, columns)
    rejection = _MAX_OUT_OF_SCOPE_PROBABILITY * rejection.astype(np.float32)
    probabilities = softmax(output.logits * calibration["sharpness"]) * (1 - rejection[:, None])
    probabilities[:, OTHER] += rejection
    return probabilities


def _stack_scope_features(output: base.ClassifierOutput) -> FloatArray:
    return np.column_stack([output.logits[:, 1:].max(axis=1), output.similarity]).astype(np.float64)


def _fit_multi_label_ratio(probabilities: FloatArray, is_true: BoolArray) -> float:
    """Return the threshold on P(class) / P(top class) with the best micro-F1; 1 if single-label."""
    if not (is_true.sum(axis=1) > 1).any():
        return 1.0
    ratios = probabilities / probabilities.max(axis=1, keepdims=True)

    def compute_f1(min_ratio: float) -> float:
        is_predicted = ratios >= min_ratio
        return float(2 * (is_predicted & is_true).sum() / (is_predicted.sum() + is_true.sum()))

    return max(np.geomspace(1, 0.01, 21).tolist(), key=compute_f1)


def save_model(directory: Path, metadata: ModelMetadata, stored: NamedArrays) -> None:
    """Replacing the metadata file is the one step that switches `directory` to the new model."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **stored)
    digest = compute_digest(buffer.getvalue())
    arrays_path = directory / f"arrays-{digest}.npz"
    write_atomically(arrays_path, buffer.getvalue(), durable=True)
    content = dump_json({"format": FORMAT_VERSION, "arrays": digest, **to_dict(metadata)}, indent=2)
    write_atomically(directory / METADATA_FILE, f"{content}\n".encode(), durable=True)
    for stale_path in set(directory.glob("*arrays-*.npz")) - {arrays_path}:
        stale_path.unlink()


def load_model(directory: Path | str, *, device: str = "cpu", cache: Path | None = None) -> Model:
    """Load a directory that `train` wrote. `cache` is a project's, whose vectors are reused."""
    metadata, arrays_path = read_metadata(Path(directory))
    with _report_corruption(directory), arrays_path.open("rb") as file, np.load(file) as archive:
        stored = dict(archive)
    return Model(metadata, stored, Embedder(metadata.encoder, cache, device))


def read_metadata(directory: Path) -> tuple[ModelMetadata, Path]:
    """Return a stored model's metadata and the path of its arrays."""
    if not (directory / METADATA_FILE).is_file():
        message = f"{directory} holds no {METADATA_FILE}."
        hint = "Name a directory that `lfstudio train` wrote, e.g. projects/bank/models/linear."
        raise InputError(message, code="model_not_found", hint=hint, directory=directory)
    with _report_corruption(directory):
        values = json.loads((directory / METADATA_FILE).read_bytes())
        if values["format"] != FORMAT_VERSION:
            raise InputError(
                f"The model in {directory} has format {values['format']}, and this lfstudio reads "
                f"{FORMAT_VERSION}. Upgrade lfstudio, or train the model again.",
                code="model_format_unsupported",
            )
        values["encoder"] = from_dict(EncoderSpec, values["encoder"])
        values["intents"] = tuple(from_dict(Intent, intent) for intent in values["intents"])
        return from_dict(ModelMetadata, values), directory / f"arrays-{values['arrays']}.npz"


@contextmanager
def _report_corruption(directory: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        message = f"The model in {directory} is corrupt ({error}). Copy or train it again."
        raise InputError(message, code="model_corrupt", directory=directory) from error
