"""Linear discriminant analysis (LDA) on soft labels, over embeddings and hashed n-grams."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lfstudio.core.arrays import EPSILON, FloatArray, normalize_vectors
from lfstudio.embedding.batch import Batch
from lfstudio.ml.ngram_features import hash_ngram_features

_SHRINKAGE = 0.3


@dataclass(frozen=True, eq=False)
class LinearDiscriminant:
    """The embedding weights are `directions` times `norms`, so that no score depends on its batch.

    `directions` is quantized by `normalize_vectors`, which makes its dot products exact.
    """

    directions: FloatArray
    norms: FloatArray
    ngram_weights: FloatArray
    bias: FloatArray

    def compute_log_likelihoods(self, vectors: FloatArray, ngrams: sparse.csr_matrix) -> FloatArray:
        return vectors @ self.directions.T * self.norms + ngrams @ self.ngram_weights + self.bias


class LinearDiscriminantEstimator:
    """LDA with shrinkage: score_c(x) = w_c·(x - mean_c / 2), where w_c = Σ⁻¹·mean_c.

    Σ is the within-class covariance, shrunk towards a multiple of the identity. scikit-learn's
    LDA takes no soft labels, and would recompute the scatter matrix for every fit.
    """

    def __init__(self, batch: Batch) -> None:
        self._dimension = batch.vectors.shape[1]
        self._features = np.hstack([batch.vectors, hash_ngram_features(batch.tokens).toarray()])
        self._mean = self._features.mean(axis=0)
        self._features -= self._mean
        self._scatter = self._features.T @ self._features

    def fit(self, soft_labels: FloatArray) -> LinearDiscriminant:
        """`soft_labels` is rows by classes. A row's remainder to 1 goes to an unscored class."""
        means, weights = self._solve_weights(soft_labels)
        embedding_weights = weights[: self._dimension]
        return LinearDiscriminant(
            directions=normalize_vectors(embedding_weights.T),
            norms=np.linalg.norm(embedding_weights, axis=0),
            ngram_weights=np.ascontiguousarray(weights[self._dimension :]),
            bias=-((means / 2 + self._mean) * weights.T).sum(axis=1),
        )

    def fit_transform(self, soft_labels: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the batch's own scores, and its unit vectors in the discriminant subspace."""
        means, weights = self._solve_weights(soft_labels)
        projected = self._features @ weights
        between_class = (means @ weights).astype(np.float64)
        eigenvalues, axes = np.linalg.eigh(between_class)
        axes /= np.sqrt(np.abs(eigenvalues) + 1e-3 * eigenvalues[-1] + EPSILON)
        scores = projected - np.diag(between_class).astype(np.float32) / 2
        return scores, normalize_vectors(projected @ axes.astype(np.float32))

    def _solve_weights(self, soft_labels: FloatArray) -> tuple[FloatArray, FloatArray]:
        row_count, feature_count = self._features.shape
        remainder = np.maximum(1 - soft_labels.sum(axis=1, keepdims=True), 0)
        soft_labels = np.hstack([soft_labels, remainder])
        class_sizes = soft_labels.sum(axis=0) + 1e-3
        means = soft_labels.T @ self._features / class_sizes[:, None]
        covariance = (self._scatter - (means.T * class_sizes) @ means) / row_count
        # Few rows give a poor or singular covariance, so the shrinkage rises towards 1.
        shrinkage = _SHRINKAGE + (1 - _SHRINKAGE) * feature_count / (feature_count + 10 * row_count)
        mean_variance = np.trace(self._scatter) / row_count / feature_count + 1e-6
        covariance *= 1 - shrinkage
        covariance[np.diag_indices_from(covariance)] += shrinkage * mean_variance
        return means[:-1], np.linalg.solve(covariance, means[:-1].T)
