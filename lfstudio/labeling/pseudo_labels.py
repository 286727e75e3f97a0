"""Semi-supervised inference of each reference row's class from annotations, names and clusters.

Kernel ridge regression on the seeds gives the first estimate. Each round propagates it over the
kNN graph, corrects it for class sizes, and self-trains an LDA that also reranks the neighbours.
The regression stays in every round, which keeps a class from drifting to another cluster.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from lfstudio.core import arrays
from lfstudio.core.arrays import EPSILON, FloatArray, IntArray, normalize_rows, normalize_vectors
from lfstudio.core.progress import track_progress
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.core.threads import limit_blas_threads
from lfstudio.embedding.batch import Batch
from lfstudio.labeling import PseudoLabelParameters
from lfstudio.ml import propagation
from lfstudio.ml.decisions import get_name_texts
from lfstudio.ml.discriminant import LinearDiscriminantEstimator
from lfstudio.ml.knn import Neighbours
from lfstudio.ml.out_of_scope import fit_detector_to_corpus
from lfstudio.ml.propagation import find_adapted_neighbours, propagate_labels
from lfstudio.ml.reference import ReferenceSet

# The training rows of the kernel regression, over all classes. Its cost is their square.
MAX_SEEDS = 1_600
SEEDS_PER_CLUSTER = 10
# An intent that has only a name takes every third of its 15 best matches as proxy seeds.
_PROXY_RANKS = range(0, 15, 3)
_MIN_PROXY_SIMILARITY = 0.2
# How far the in-scope scores of proxy seeds exceed those of their intent's other messages.
_PROXY_SCORE_BIAS = 1.0
_FOLD_COUNT = 5


class SeedSet:
    """The supervision. Vectors are mean-centred, and columns index `taxonomy.classes`.

    `fixed_labels` is zero for a row without an annotation or a cluster. `rows` is a bounded sample
    of the others. `proxy_rows` match the name of an intent that has no such row.
    """

    def __init__(self, reference: ReferenceSet, taxonomy: Taxonomy, members: Mapping[int, int]):
        # The mean of a few messages is mostly their own meaning, so it is shrunk towards 0.
        mean = reference.batch.vectors.sum(axis=0) / (len(reference) + 10)
        self.vectors = normalize_vectors(reference.batch.vectors - mean)
        name_texts, self.name_columns = get_name_texts(taxonomy)
        names = Batch(name_texts, reference.batch.context, is_persistent=True)
        self.name_vectors = normalize_vectors(names.vectors - mean)
        annotated = encode_annotations(reference, taxonomy.classes, {})
        clustered = encode_annotations(reference, taxonomy.classes, members) - annotated

        similarity = self.vectors @ self.name_vectors.T
        maxima, columns = similarity.max(axis=1), self.name_columns[similarity.argmax(axis=1)]
        has_only_name = annotated.sum(axis=0) + clustered.sum(axis=0) == 0
        is_match = has_only_name[columns] & (maxima > _MIN_PROXY_SIMILARITY)
        matches = np.flatnonzero(is_match & ~annotated.any(axis=1))
        matches = matches[np.argsort(-maxima[matches], kind="stable")]
        self.proxy_rows = matches[np.isin(arrays.rank_within_class(columns[matches]), _PROXY_RANKS)]
        self.proxy_columns = columns[self.proxy_rows]

        quota = max(MAX_SEEDS // len(taxonomy.classes), 2)
        annotation_quota = quota if len(reference.annotations) > MAX_SEEDS else MAX_SEEDS
        rows = _sample_per_class(annotated, annotation_quota)
        user_rows = np.concatenate([rows, self.proxy_rows])
        user_columns = np.concatenate([annotated[rows].argmax(axis=1), self.proxy_columns])
        if len(user_rows):
            clustered[self._find_reassigned_members(clustered, user_rows, user_columns)] = 0
        self.rows = np.union1d(rows, _sample_per_class(clustered, min(quota, SEEDS_PER_CLUSTER)))
        self.fixed_labels = annotated + clustered
        self.is_fixed = self.fixed_labels.sum(axis=1) > 0

    def clamp_labels(self, probabilities: FloatArray) -> FloatArray:
        return np.where(self.is_fixed[:, None], self.fixed_labels, probabilities)

    def _find_reassigned_members(
        self, clustered: FloatArray, user_rows: IntArray, user_columns: IntArray
    ) -> IntArray:
        """Return the members nearer to a user's seed of another class than to their centroid."""
        rows = np.flatnonzero(clustered.any(axis=1))
        columns = clustered[rows].argmax(axis=1)
        centroids = normalize_vectors(clustered.T @ self.vectors)
        centroid_similarity = np.einsum("ij,ij->i", self.vectors[rows], centroids[columns])
        similarity = self.vectors[rows] @ self.vectors[user_rows].T
        is_other_class = user_columns[similarity.argmax(axis=1)] != columns
        return rows[is_other_class & (similarity.max(axis=1) > centroid_similarity)]


def infer_pseudo_labels(
    reference: ReferenceSet,
    taxonomy: Taxonomy,
    members: Mapping[int, int],
    parameters: PseudoLabelParameters = PseudoLabelParameters(),
) -> FloatArray:
    """Return probabilities, rows by `taxonomy.classes`. A row of zeros is unknown.

    `members` maps a row to the intent of its discovered cluster.
    """
    if not taxonomy.intents or len(reference) < 2:
        return encode_annotations(reference, taxonomy.classes, members)
    with track_progress("Inferring intents"), limit_blas_threads():
        seeds = SeedSet(reference, taxonomy, members)
        return _PseudoLabeler(reference, seeds, parameters).infer_probabilities()


def encode_annotations(
    reference: ReferenceSet, classes: tuple[int, ...], members: Mapping[int, int]
) -> FloatArray:
    """Return rows by classes: a row's annotation, uniform over its intents, else its cluster."""
    columns = {class_id: column for column, class_id in enumerate(classes)}
    labels = np.zeros((len(reference), len(classes)), np.float32)
    labels[list(members), [columns[class_id] for class_id in members.values()]] = 1
    for row, class_ids in reference.annotations.items():
        labels[row] = 0
        labels[row, [columns[class_id] for class_id in class_ids]] = 1 / max(len(class_ids), 1)
    return labels


class _PseudoLabeler:
    """The state that the steps of one inference share."""

    def __init__(self, reference: ReferenceSet, seeds: SeedSet, parameters: PseudoLabelParameters):
        self.reference = reference
        self.parameters = parameters
        self.seeds = seeds
        self.k = propagation.choose_neighbour_count(*seeds.fixed_labels.shape)
        # Discovered clusters that nobody has corrected need no self-training.
        self.is_supervised = bool(reference.annotations) or len(seeds.proxy_rows) > 0
        is_adapted = self.is_supervised and parameters.use_adapted_graph
        self.neighbours = find_adapted_neighbours(reference) if is_adapted else reference.neighbours
        self.graph = self._build_graph(self.neighbours)
        self.in_scope = np.where(seeds.is_fixed, 1, 1 - self._predict_out_of_scope())
        self.row_weights = self.in_scope * reference.in_corpus

    def infer_probabilities(self) -> FloatArray:
        parameters = self.parameters
        seed_scores = self._regress_on_seeds(parameters.denoising_alpha)
        alpha, skew = self._estimate_alpha_and_skew(seed_scores)
        if skew > 0:
            # Smoothing erases a class that is much smaller than the adjacent ones.
            damping = 1 - parameters.skew_damping * skew**2
            seed_scores = self._regress_on_seeds(parameters.denoising_alpha * damping)
            alpha *= damping
        logits = parameters.seed_logit_scale * seed_scores
        probabilities, correction = self._smooth_and_correct(logits, self.graph, alpha, skew)

        if self.is_supervised:
            estimator = LinearDiscriminantEstimator(self.reference.batch)
            log_prior, graph = np.zeros_like(correction), self.graph
            for _ in range(parameters.round_count):
                targets = normalize_rows(probabilities**parameters.training_sharpening)
                scores, projections = estimator.fit_transform(targets * self.in_scope[:, None])
                log_prior = parameters.prior_decay * (log_prior + correction)
                logits = parameters.self_training_seed_logit_scale * seed_scores
                logits = logits + parameters.discriminant_logit_scale * scores + log_prior
                if parameters.rerank_neighbours:
                    graph = self._build_graph(_rerank_neighbours(self.neighbours, projections))
                probabilities, correction = self._smooth_and_correct(logits, graph, alpha, skew)
        probabilities *= self.in_scope[:, None]
        probabilities[:, OTHER] += 1 - self.in_scope
        return probabilities

    def _build_graph(self, edges: Neighbours) -> sparse.csr_matrix:
        return propagation.build_transition_matrix(edges, self.k, self.parameters.edge_bandwidth)

    def _regress_on_seeds(self, denoising_alpha: float) -> FloatArray:
        """Kernel ridge regression: K(X, S)·(K(S, S) + ridge·I)⁻¹·Y, from seeds and names S."""
        seeds, bandwidth = self.seeds, self.parameters.kernel_bandwidth
        vectors = normalize_vectors(propagate_labels(self.graph, seeds.vectors, denoising_alpha, 1))
        one_hot = np.eye(seeds.fixed_labels.shape[1], dtype=np.float32)
        names = seeds.name_vectors
        if len(seeds.rows):
            # Messages are closer to each other than to any name, so a name moves to its proxies.
            centroids = one_hot[seeds.proxy_columns].T @ vectors[seeds.proxy_rows]
            names = normalize_vectors(names + normalize_vectors(centroids)[seeds.name_columns])
        points = np.vstack([vectors[seeds.rows], names])
        targets = np.vstack([seeds.fixed_labels[seeds.rows], one_hot[seeds.name_columns]])
        gram = _compute_kernel(points, points, bandwidth)
        gram += self.parameters.ridge * np.eye(len(points), dtype=np.float32)
        scores = _compute_kernel(vectors, points, bandwidth) @ np.linalg.solve(gram, targets)
        scores[:, ~targets.any(axis=0)] = -100
        return scores

    def _estimate_alpha_and_skew(self, seed_scores: FloatArray) -> tuple[float, float]:
        """The skew runs from -1, for intents of equal size, to 1 for very unequal ones."""
        parameters = self.parameters
        probabilities = arrays.softmax(parameters.seed_logit_scale * seed_scores)
        weights = self.row_weights * ~self.seeds.is_fixed + EPSILON
        uncertainty = float(np.average(1 - probabilities.max(axis=1), weights=weights))
        alpha = parameters.alpha + parameters.uncertainty_alpha * uncertainty
        alpha = min(alpha, parameters.max_alpha)
        class_sizes = self.row_weights @ self._smooth(probabilities, self.graph, alpha)
        excess = np.log(class_sizes[OTHER + 1 :] + 1).std() - parameters.size_noise
        excess -= parameters.uncertainty_size_noise * uncertainty
        scale = parameters.skewed_range if excess > 0 else parameters.balanced_range
        return alpha, float(np.clip(excess / scale, -1, 1))

    def _smooth(self, labels: FloatArray, graph: sparse.csr_matrix, alpha: float) -> FloatArray:
        clamped = self.seeds.clamp_labels(labels)
        return propagate_labels(graph, clamped, alpha, self.parameters.iteration_count)

    def _smooth_and_correct(
        self, logits: FloatArray, graph: sparse.csr_matrix, alpha: float, skew: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return P(class | in scope), and the log of the weights that corrected the class sizes.

        Errors make equal classes look unequal, and unequal ones less so. So a negative skew
        equalizes the sizes (Sinkhorn scaling), and a positive one makes them a prior (EM).
        """
        parameters, seeds = self.parameters, self.seeds
        smoothed = self._smooth(arrays.softmax(logits), graph, alpha)
        probabilities = normalize_rows(smoothed**parameters.count_sharpening)
        seed_counts = seeds.fixed_labels[seeds.rows].sum(axis=0)
        seed_bias = _divide_by_intent_mean((seed_counts + 1) ** parameters.seed_count_exponent)
        weights: FloatArray = np.ones(probabilities.shape[1], np.float32)
        for _ in range(parameters.size_iteration_count):
            row_scales = self.row_weights / (probabilities @ weights + EPSILON)
            sizes = _divide_by_intent_mean(row_scales @ probabilities * weights + 1)
            weights = (sizes / seed_bias) ** skew if skew > 0 else (weights / sizes) ** -skew
        return seeds.clamp_labels(normalize_rows(probabilities * weights)), np.log(weights)

    def _predict_out_of_scope(self) -> FloatArray:
        """Return P(other). Cross-validation on the seeds gives the scores of in-scope messages."""
        seeds, in_corpus = self.seeds, self.reference.in_corpus
        if not self.parameters.detect_out_of_scope:
            return np.zeros(len(in_corpus), np.float32)
        labeled_rows = seeds.rows[seeds.fixed_labels[seeds.rows, OTHER] == 0]
        rows = np.concatenate([labeled_rows, seeds.proxy_rows])
        labeled_columns = seeds.fixed_labels[labeled_rows].argmax(axis=1)
        columns = np.concatenate([labeled_columns, seeds.proxy_columns])
        if not len(rows) or not in_corpus.any():
            return np.ones(len(in_corpus), np.float32)
        folds = (arrays.rank_within_class(columns) + columns) % _FOLD_COUNT
        features, nearest_columns = self._compute_scope_features(rows, columns, folds)
        held_out, features = features[rows, folds], features.mean(axis=1)
        held_out[len(labeled_rows) :, 0] -= _PROXY_SCORE_BIAS
        corpus = features[in_corpus], nearest_columns[in_corpus]
        class_count, name_fraction = seeds.fixed_labels.shape[1], len(seeds.proxy_rows) / len(rows)
        detector = fit_detector_to_corpus(
            (held_out, columns), corpus, class_count, name_fraction, self.parameters.scope
        )
        return detector.predict_proba(features, nearest_columns).astype(np.float32)

    def _compute_scope_features(
        self, rows: IntArray, columns: IntArray, folds: IntArray
    ) -> tuple[FloatArray, IntArray]:
        """Return rows by folds by features, without that fold's seeds, and the nearest classes.

        The similarity to the nearest seed detects scattered noise. The seed mass that reaches a
        row over the graph detects whole topics without a seed.
        """
        seeds, parameters = self.seeds, self.parameters
        # A topic is out of scope only if it is separate in both embedding spaces.
        graph = (self.graph + self._build_graph(self.reference.neighbours)) / np.float32(2)
        similarity = seeds.vectors @ np.vstack([seeds.vectors[rows], seeds.name_vectors]).T
        nearest_columns = np.concatenate([columns, seeds.name_columns])[similarity.argmax(axis=1)]
        # Names form one more fold, which is never held out.
        point_folds = np.concatenate([folds, np.full(len(seeds.name_vectors), _FOLD_COUNT)])
        fold_masks = (point_folds == fold for fold in range(_FOLD_COUNT + 1))
        maxima = [similarity[:, mask].max(axis=1, initial=-1) for mask in fold_masks]
        held_out = [np.delete(maxima, fold, axis=0).max(axis=0) for fold in range(_FOLD_COUNT)]
        proximity = np.stack(held_out, axis=1)

        # A seed's mass is its class's messages per seed, so a row receives 1 on average.
        class_sizes = np.bincount(nearest_columns, minlength=columns.max() + 1)
        seed_masses = class_sizes[columns] / np.bincount(columns)[columns]
        masses = np.zeros_like(proximity)
        masses[rows] = (folds[:, None] != np.arange(_FOLD_COUNT)) * seed_masses[:, None]
        masses = propagate_labels(graph, masses, alpha=0.9, iteration_count=20).clip(0.05, 1.2)
        scores = parameters.scope_similarity_weight * proximity + np.log(masses)
        scores = propagate_labels(graph, scores, alpha=0.8, iteration_count=8)
        return np.stack([scores, proximity], axis=2), nearest_columns


def _sample_per_class(labels: FloatArray, count: int) -> IntArray:
    """Return up to `count` rows of each class. Rows are in hash order, so the first are random."""
    rows = np.flatnonzero(labels.any(axis=1))
    return rows[arrays.rank_within_class(labels[rows].argmax(axis=1)) < count]


def _rerank_neighbours(neighbours: Neighbours, vectors: FloatArray) -> Neighbours:
    """Sort each row's neighbours by their similarity in `vectors`."""
    by_rank = [np.einsum("ij,ij->i", vectors, vectors[index]) for index in neighbours.index.T]
    similarity = np.stack(by_rank, axis=1)
    order = np.arange(len(vectors))[:, None], np.argsort(-similarity, axis=1, kind="stable")
    return Neighbours(neighbours.index[order], similarity[order])


def _compute_kernel(vectors: FloatArray, points: FloatArray, bandwidth: float) -> FloatArray:
    """The RBF kernel on unit vectors, exp((x·y - 1) / bandwidth), computed in place."""
    similarity = vectors @ points.T
    similarity -= 1
    similarity /= bandwidth
    return np.exp(similarity, out=similarity)


def _divide_by_intent_mean(values: FloatArray) -> FloatArray:
    """`other` can have any size, so its value becomes 1."""
    relative = values / values[OTHER + 1 :].mean()
    relative[OTHER] = 1
    return relative
