"""What all classifiers share: the interface, the parameters and the training set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from lfstudio.core import arrays
from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, NamedArrays
from lfstudio.core.labels import Labels, LabelSource
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.ml.decisions import get_name_texts

FOLD_COUNT = 5
# Folds are held out until they have this many rows. More calibrate better, and take longer.
CALIBRATION_ROW_COUNT = 2_500
_EXEMPLARS_PER_INTENT = 200
_NEAREST_EXEMPLAR_COUNT = 3  # the single nearest is too often a mislabeled text


@dataclass(frozen=True)
class ClassifierParameters:
    """Those marked "inference" aren't stored in a model: they change what old models predict."""

    annotation_weight: float = 4.0  # an annotation's sample weight relative to a weak label's

    # linear
    embedding_norm: float = 1.3  # of a centered embedding, relative to its n-gram vector's 1
    max_ngram_count: int = 100_000
    inverse_regularization: float = 6.0  # like scikit-learn's C
    # An intent of n texts has its odds multiplied by 1 + this / n: few texts cover few phrasings.
    rare_class_boost: float = 5.0
    # Label refinement: exponents of the weak label and of the out-of-fold prediction, and the
    # probability that is added to a weak label so that the prediction can overrule a zero.
    sharpening_exponent: float = 2.0
    refinement_exponent: float = 1.3
    label_floor: float = 1e-3

    # tfidf, inference. More neighbors and a lower exponent outvote label noise, and rare intents.
    neighbor_count: int = 20
    similarity_exponent: float = 2.5

    # capsule
    epoch_range: tuple[int, int] = (3, 40)
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    label_smoothing: float = 0.03
    token_dropout: float = 0.1

    # Multi-intent detection, inference: a message is split into clauses below the first
    # confidence, and a clause's intent counts from the second.
    single_intent_confidence: float = 0.99
    min_clause_confidence: float = 0.6

    # Suggestions, inference. The symbols are those of the formula in `suggester`.
    backoff_weight: float = 0.05  # b
    prior_strength: float = 3.0  # α
    level_weights: tuple[float, ...] = (0.2, 0.2, 0.2, 0.4)  # w: trigram, bigram, word, prefix
    overlap_exponent: float = 0.3  # γ


DEFAULT_PARAMETERS = ClassifierParameters()


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Distinct texts in order of hash, with soft `targets`: texts by classes, `other` first.

    A row is an annotation, a weak label from the LFs, or an intent's name or description. A name
    is trained on like an annotation but never held out, as it isn't a typical message.
    """

    batch: Batch
    targets: FloatArray
    is_annotated: BoolArray
    is_name: BoolArray
    taxonomy: Taxonomy

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def columns(self) -> IntArray:
        """The column of each row's most probable class."""
        return self.targets.argmax(axis=1)

    @cached_property
    def is_weak(self) -> BoolArray:
        return ~(self.is_annotated | self.is_name)

    def compute_sample_weights(self, parameters: ClassifierParameters) -> FloatArray:
        return np.where(self.is_weak, 1 / parameters.annotation_weight, 1).astype(np.float32)

    def split_folds(self, fold_count: int = FOLD_COUNT) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training rows and the held-out rows of each stratified fold."""
        folds = (arrays.rank_within_class(self.columns) + self.columns) % fold_count
        for fold in range(fold_count):
            is_held_out = (folds == fold) & ~self.is_name
            yield np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def build_training_set(
    texts: list[str],
    labels: Labels,
    annotations: Mapping[str, tuple[int, ...]],
    taxonomy: Taxonomy,
    context: TextContext,
) -> TrainingSet:
    """For a repeated text, an annotation overrides a weak label, and that overrides a name."""
    names, name_columns = get_name_texts(taxonomy)
    source, classes = LabelSource.EXAMPLE, taxonomy.classes
    annotated = Labels.from_annotations([(intents, source) for intents in annotations.values()])
    named = Labels.from_annotations([((classes[column],), source) for column in name_columns])
    all_texts = [*annotations, *texts, *names]
    _, rows = np.unique(arrays.hash_texts(all_texts), return_index=True)
    all_labels = Labels.concatenate([annotated, labels, named])
    targets = all_labels.select_rows(rows).to_matrix(classes)
    batch = Batch([all_texts[row] for row in rows.tolist()], context)
    is_annotated, is_name = rows < len(annotations), rows >= len(annotations) + len(texts)
    return TrainingSet(batch, targets, is_annotated, is_name, taxonomy)


@dataclass(frozen=True, eq=False)
class ClassifierOutput:
    """Uncalibrated logits, texts by classes, and each text's similarity to the training texts."""

    logits: FloatArray
    similarity: FloatArray
    evidence: Sequence[list[dict[str, Any]]] | None = None


@dataclass(frozen=True, eq=False)
class ClassifierFit:
    """A classifier's arrays, and its output for some training rows while they were held out."""

    arrays: NamedArrays
    held_out_rows: IntArray
    held_out: ClassifierOutput


class Classifier(Protocol):
    """A classifier is rebuilt from the arrays that `fit` returned, so nothing is pickled."""

    def __init__(self, stored: NamedArrays, parameters: ClassifierParameters) -> None: ...

    @staticmethod
    def fit(data: TrainingSet, seed: int, parameters: ClassifierParameters) -> ClassifierFit: ...

    def score_batch(self, batch: Batch) -> ClassifierOutput:
        """A text's output must not depend on the other texts in `batch`."""


@serializable("exemplars=vectors exemplar_columns=columns")
@dataclass(frozen=True, eq=False)
class ExemplarIndex:
    """A sample of each intent's training embeddings, sorted by class column."""

    vectors: FloatArray
    columns: IntArray

    @classmethod
    def sample(cls, vectors: FloatArray, columns: IntArray) -> Self:
        is_sampled = arrays.rank_within_class(columns) < _EXEMPLARS_PER_INTENT
        rows = np.flatnonzero(is_sampled & (columns != OTHER))
        rows = rows[np.argsort(columns[rows], kind="stable")]
        return cls(vectors[rows].astype(np.float16), columns[rows])

    def create_output(self, logits: FloatArray, vectors: FloatArray) -> ClassifierOutput:
        """Add each text's mean cosine similarity to the nearest exemplars of its top intent."""
        top_columns = find_top_intents(logits)
        similarity = np.zeros(len(logits), np.float32)
        for column in np.unique(top_columns).tolist():
            exemplars = self.vectors[self.columns == column].astype(np.float32)
            if len(exemplars):
                ascending = np.sort(vectors[top_columns == column] @ exemplars.T, axis=1)
                similarity[top_columns == column] = ascending[:, -_NEAREST_EXEMPLAR_COUNT:].mean(1)
        return ClassifierOutput(logits, similarity)


def find_top_intents(logits: FloatArray) -> IntArray:
    """Return each row's highest column other than `other`."""
    return logits[:, 1:].argmax(axis=1) + 1
