"""Runs the exploration methods on a reference set: n-grams, phrases, topics and k-means."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from lfstudio.core.arrays import FloatArray, IntArray
from lfstudio.core.errors import InputError
from lfstudio.core.progress import track_progress
from lfstudio.embedding.batch import Batch
from lfstudio.exploration import ExplorationParameters, topics
from lfstudio.exploration.findings import Exploration, Finding, KMeansScore
from lfstudio.exploration.terms import TermMatrix, count_terms, find_top_ngrams, group_phrases
from lfstudio.ml.reference import ReferenceSet
from lfstudio.ml.silhouette import compute_silhouette
from lfstudio.text.tokens import find_substantive_rows

_MIN_MESSAGE_WORDS = 3
_NGRAM_LENGTHS = (1, 2, 3, 4)
_NGRAM_COUNT = 20
_CLOUD_WORD_COUNT = 100
_CLUSTER_COUNTS = (2, 3, 5, 7, 10, 14, 20, 30, 45, 70, 100, 150)
# Higher values find smaller candidates, and slow every discovery.
_CANDIDATE_BIGRAM_COUNT = 100
_CANDIDATE_PARAMETERS = ExplorationParameters(topic_count=30, iteration_count=40)


def explore_reference(reference: ReferenceSet, parameters: ExplorationParameters) -> Exploration:
    batch, rows = reference.batch, select_explorable_rows(reference)
    if not len(rows):
        raise InputError(
            f"There is nothing to explore: no message has {_MIN_MESSAGE_WORDS} words or more. "
            "Check that the right column was imported as the text.",
            code="nothing_to_explore",
        )
    with track_progress("Counting n-grams and grouping phrases"):
        matrix = count_terms(batch, rows, max(_NGRAM_LENGTHS))
        ngrams = tuple(find_top_ngrams(matrix, length, _NGRAM_COUNT) for length in _NGRAM_LENGTHS)
        phrases = group_phrases(batch, rows, parameters)
    unigrams, vectors = matrix.select_ngrams(1), batch.vectors[rows]
    frequent = unigrams.select_columns(unigrams.frequency_order[:_CLOUD_WORD_COUNT])
    word_cloud = tuple(zip(frequent.terms, frequent.document_frequencies.tolist(), strict=True))
    # The last bits of a sum depend on the thread count, and the fits amplify them.
    with threadpool_limits(1):
        models = [
            topics.build_topic_model(method, unigrams, vectors, parameters)
            for method in topics.TOPIC_METHODS
        ]
        with track_progress("Clustering"):
            clusters, curve = _cluster_vectors(vectors, unigrams, parameters)
    findings = ngrams, phrases, tuple(filter(None, models)), clusters
    return Exploration(len(rows), word_cloud, *findings, curve, find_elbow(curve))


def find_candidates(batch: Batch, rows: IntArray) -> list[Finding]:
    """Return overlapping bigrams, phrase groups and NMF topics, to compare with discovery's."""
    matrix, parameters = count_terms(batch, rows, max_length=2), _CANDIDATE_PARAMETERS
    findings = list(find_top_ngrams(matrix, 2, _CANDIDATE_BIGRAM_COUNT))
    findings += group_phrases(batch, rows, parameters)
    unigrams = matrix.select_ngrams(1)
    if topics.limit_topic_count(unigrams.counts, parameters) >= 2:
        weights = topics.weight_counts(unigrams.counts, "binary", "bm25", "L2 norm")
        with threadpool_limits(1):
            scores, _ = topics.fit_topics("NMF", weights, parameters)
        findings += topics.extract_topics("NMF", unigrams, scores, parameters).values()
    return findings


def select_explorable_rows(reference: ReferenceSet) -> IntArray:
    tokens = reference.batch.tokens
    is_long_enough = tokens.count_tokens(tokens.is_word) >= _MIN_MESSAGE_WORDS
    return np.flatnonzero(reference.in_corpus & is_long_enough & find_substantive_rows(tokens))


def find_elbow(curve: Sequence[KMeansScore]) -> int | None:
    """Return the count at which inertia is farthest below the chord between the curve's ends."""
    if len(curve) < 3:
        return None
    counts, inertias = np.transpose([(score.count, score.inertia) for score in curve])
    chord = np.interp(counts, counts[[0, -1]], inertias[[0, -1]])
    return int(counts[np.argmax(chord - inertias)])


def _cluster_vectors(
    vectors: FloatArray, matrix: TermMatrix, parameters: ExplorationParameters
) -> tuple[tuple[Finding, ...], tuple[KMeansScore, ...]]:
    """Fit `cluster_count` clusters, or the number with the best silhouette, largest first."""
    sample = vectors[: parameters.kmeans_sample_size]
    curve = []
    for trial_count in _CLUSTER_COUNTS:
        if trial_count * parameters.min_mean_cluster_size <= len(sample):
            model = _fit_kmeans(sample, trial_count, parameters)
            silhouette = compute_silhouette(sample, model.labels_)
            inertia = round(model.inertia_ / len(sample), 4)
            curve.append(KMeansScore(trial_count, silhouette, inertia))
    if not (count := parameters.cluster_count):
        eligible = [score for score in curve if score.count >= parameters.min_cluster_count]
        count = max(eligible or curve, key=lambda score: score.silhouette).count if curve else 1
    model = _fit_kmeans(vectors, min(count, len(vectors)), parameters)
    similarities = np.einsum("ij,ij->i", vectors, model.cluster_centers_[model.labels_])
    clusters = matrix.describe_groups("k-means", "cluster", model.labels_, similarities, min_size=1)
    return tuple(clusters.values()), tuple(curve)


def _fit_kmeans(vectors: FloatArray, count: int, parameters: ExplorationParameters) -> KMeans:
    sample = vectors[: max(parameters.kmeans_sample_size, count)]
    centers, _ = kmeans_plusplus(sample, count, random_state=0)
    # The warning is about equal vectors leaving a cluster empty, and those clusters are dropped.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(count, init=centers, max_iter=parameters.kmeans_iteration_count).fit(vectors)
