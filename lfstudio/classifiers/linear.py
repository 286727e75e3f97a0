"""`linear`: softmax regression on the embedding concatenated with TF-IDF n-gram features."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lfstudio.classifiers import base
from lfstudio.classifiers.base import ClassifierFit, ClassifierOutput, ClassifierParameters
from lfstudio.core import arrays
from lfstudio.core.arrays import FloatArray, IntArray, NamedArrays, normalize_rows, softmax
from lfstudio.core.serialization import from_dict, to_dict
from lfstudio.core.taxonomy import OTHER
from lfstudio.embedding.batch import Batch
from lfstudio.ml.ngram_features import NgramVectorizer

_MAX_WEIGHT_COUNT = 20_000_000  # n-grams times classes, which bounds memory
_MIN_EMBEDDING_STD = 0.5  # for a training set of near-duplicates
_REFINEMENT_FOLD_COUNT = 3
_BATCH_SIZE = 64
# The epoch count is this many samples over the row count, clipped to the range.
_SAMPLE_BUDGET = 50_000
_EPOCH_RANGE = (4, 40)


class LinearClassifier:
    def __init__(self, stored: NamedArrays, parameters: ClassifierParameters) -> None:
        self._stored = stored
        self._vectorizer = from_dict(NgramVectorizer, stored)
        self._exemplars = from_dict(base.ExemplarIndex, stored)
        self._ngram_weights = stored["gram_weights"].astype(np.float32)

    @staticmethod
    def fit(data: base.TrainingSet, seed: int, parameters: ClassifierParameters) -> ClassifierFit:
        texts, vectors = data.batch.texts, data.batch.vectors
        max_features = min(parameters.max_ngram_count, _MAX_WEIGHT_COUNT // data.targets.shape[1])
        vectorizer = NgramVectorizer.fit(texts, max_features)
        mean = vectors.mean(axis=0)
        std = max(float(np.sqrt(vectors.var(axis=0).sum())), _MIN_EMBEDDING_STD)
        scale = np.float32(parameters.embedding_norm / std)
        weights = parameters.inverse_regularization * data.compute_sample_weights(parameters)
        dense, ngrams = (vectors - mean) * scale, vectorizer.transform(texts)
        regression = SoftmaxRegression(dense, ngrams, weights, seed)
        targets = _refine_weak_labels(regression, data, parameters)
        dense_weights, ngram_weights = regression.fit(targets, np.arange(len(data)))
        dense_weights = dense_weights.T * scale
        stored = {
            **to_dict(vectorizer),
            **to_dict(base.ExemplarIndex.sample(vectors, targets.argmax(axis=1))),
            # Quantized unit vectors, so that a text's logits are exact and the same in any batch.
            "directions": arrays.normalize_vectors(dense_weights),
            "lengths": np.linalg.norm(dense_weights, axis=1),
            "bias": _compute_class_bias(targets, parameters) - dense_weights @ mean,
            "gram_weights": ngram_weights.astype(np.float16),
        }

        rows, outputs = [], []
        fold_count = math.ceil(base.CALIBRATION_ROW_COUNT * base.FOLD_COUNT / len(data))
        for train, held_out in list(data.split_folds())[:fold_count]:
            logits = regression.predict_held_out(targets, train, held_out)
            logits += _compute_class_bias(targets[train], parameters)
            exemplars = base.ExemplarIndex.sample(vectors[train], targets[train].argmax(axis=1))
            rows.append(held_out)
            outputs.append(exemplars.create_output(logits, vectors[held_out]))
        logits = np.concatenate([output.logits for output in outputs])
        similarity = np.concatenate([output.similarity for output in outputs])
        return ClassifierFit(stored, np.concatenate(rows), ClassifierOutput(logits, similarity))

    def score_batch(self, batch: Batch) -> ClassifierOutput:
        stored = self._stored
        logits = (batch.vectors @ stored["directions"].T) * stored["lengths"] + stored["bias"]
        logits += self._vectorizer.transform(batch.texts) @ self._ngram_weights
        return self._exemplars.create_output(logits, batch.vectors)


@dataclass(frozen=True, eq=False)
class SoftmaxRegression:
    """Mini-batch SGD on soft targets: W += η Xᵀ (s ⊙ (Y − softmax(X W))), s the sample weights.

    η decays linearly and sums to 1 over the epochs, so early stopping acts as an L2 penalty with s
    in the role of scikit-learn's C. Its LogisticRegression and SGDClassifier take no soft targets,
    and take three times as long at 77 classes (the `solvers` benchmark).
    """

    dense: FloatArray
    ngrams: csr_array
    sample_weights: FloatArray
    seed: int

    def fit(self, targets: FloatArray, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the dense and the n-gram weights, features by classes, fitted on `rows`."""
        rng = np.random.default_rng(self.seed)
        splits = np.array_split(rng.permutation(rows), math.ceil(len(rows) / _BATCH_SIZE))
        batches = [(split, *_drop_empty_columns(self.ngrams[split])) for split in splits]
        epoch_count = int(np.clip(_SAMPLE_BUDGET // len(rows), *_EPOCH_RANGE))
        order = np.concatenate([rng.permutation(len(batches)) for _ in range(epoch_count)])
        rates = np.linspace(2 / epoch_count, 0, len(order), endpoint=False, dtype=np.float32)
        dense_weights = np.zeros((self.dense.shape[1], targets.shape[1]), np.float32)
        ngram_weights = np.zeros((self.ngrams.shape[1], targets.shape[1]), np.float32)
        for index, learning_rate in zip(order.tolist(), rates, strict=True):
            split, columns, ngrams, transposed = batches[index]
            dense, active_weights = self.dense[split], ngram_weights[columns]
            errors = targets[split] - softmax(dense @ dense_weights + ngrams @ active_weights)
            errors *= learning_rate * self.sample_weights[split, None]
            dense_weights += dense.T @ errors
            active_weights += transposed @ errors
            ngram_weights[columns] = active_weights
        return dense_weights, ngram_weights

    def predict_held_out(self, targets: FloatArray, train: IntArray, test: IntArray) -> FloatArray:
        """Return the logits of the `test` rows from a fit on the `train` rows."""
        dense_weights, ngram_weights = self.fit(targets, train)
        return self.dense[test] @ dense_weights + self.ngrams[test] @ ngram_weights


def _drop_empty_columns(matrix: csr_array) -> tuple[IntArray, csr_array, csr_array]:
    """Return the nonempty columns, the submatrix of those, and its transpose."""
    columns, indices = np.unique(matrix.indices, return_inverse=True)
    entries = (matrix.data, indices.astype(np.int32), matrix.indptr)
    submatrix = csr_array(entries, (matrix.shape[0], len(columns)))
    return columns, submatrix, submatrix.T.tocsr()


def _refine_weak_labels(
    regression: SoftmaxRegression, data: base.TrainingSet, parameters: ClassifierParameters
) -> FloatArray:
    """Self-training: y′ ∝ (y + floor)^(s − r) × (q / q̄)^r, for the exponents s and r.

    q is the out-of-fold prediction of a model trained on y^s, and q̄ a class's mean q on its own
    texts. Without q̄ a rare intent, whose q is always low, would lose its texts.
    """
    is_weak, targets = data.is_weak[:, None], data.targets
    if not is_weak.any():
        return targets
    sharpening, refinement = parameters.sharpening_exponent, parameters.refinement_exponent
    sharpened = np.where(is_weak, normalize_rows(targets**sharpening), targets)
    predicted = np.ones_like(targets)
    for train, held_out in data.split_folds(_REFINEMENT_FOLD_COUNT):
        predicted[held_out] = softmax(regression.predict_held_out(sharpened, train, held_out))
    class_means = ((predicted * sharpened).sum(axis=0) + 1) / (sharpened.sum(axis=0) + 1)
    prior = (targets + parameters.label_floor) ** (sharpening - refinement)
    refined = normalize_rows(prior * (predicted / class_means) ** refinement)
    return np.where(is_weak, refined, targets)


def _compute_class_bias(targets: FloatArray, parameters: ClassifierParameters) -> FloatArray:
    """Logit adjustment for class imbalance: ln(1 + rare_class_boost / class size)."""
    bias = np.log1p(parameters.rare_class_boost / np.maximum(targets.sum(axis=0), 1))
    bias[OTHER] = 0
    return bias
