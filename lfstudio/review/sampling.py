"""Selecting messages for review: active learning, and simple random samples for audits."""

import heapq
from dataclasses import dataclass

import numpy as np

from lfstudio.core.arrays import BoolArray, FloatArray, IntArray
from lfstudio.ml.knn import Neighbours, find_neighbours

DUPLICATE_SIMILARITY = 0.95  # the cosine similarity from which two messages are duplicates
# The neighbours that one review is assumed to inform. More favours large, dense clusters.
NEIGHBOUR_COUNT = 30


@dataclass(frozen=True)
class CandidatePool:
    """Distinct texts, each with its class probabilities in descending order.

    `annotated_vectors` embeds every text that is annotated or was sent for review.
    """

    vectors: FloatArray
    neighbours: Neighbours
    probabilities: FloatArray
    is_eligible: BoolArray
    annotated_vectors: FloatArray


def select_informative_rows(pool: CandidatePool, count: int) -> list[int]:
    """Select up to `count` rows by uncertainty-weighted facility location on the kNN graph.

    Greedily maximizes f(S) = sum_j u_j * max_{i in S} max(cos(i, j), 0)^2, where S starts as the
    annotated texts and u_j = 1 - (p_1 - p_2) is margin uncertainty. Duplicates of S are skipped.
    """
    vectors, columns = pool.vectors, slice(NEIGHBOUR_COUNT)
    similarity: FloatArray = np.zeros(len(vectors), np.float32)
    if len(pool.annotated_vectors):
        similarity = find_neighbours(vectors, pool.annotated_vectors, 1).similarity[:, 0]
    coverage = _apply_kernel(similarity)
    margins = pool.probabilities[:, 0] - pool.probabilities[:, 1]
    uncertainty: FloatArray = np.maximum(1 - margins, 0)
    neighbours = pool.neighbours
    adjacency: IntArray = np.column_stack([np.arange(len(vectors)), neighbours.index[:, columns]])
    weights: FloatArray = _apply_kernel(neighbours.similarity[:, columns])
    # A row's self-loop has the weight of its nearest neighbour. At 1, outliers would win.
    weights = np.column_stack([weights.max(axis=1, initial=0), weights])

    def compute_gain(rows: IntArray | int) -> FloatArray:
        adjacent: IntArray = adjacency[rows]
        increase: FloatArray = weights[rows] - coverage[adjacent]
        return (uncertainty[adjacent] * increase.clip(min=0)).sum(axis=-1)

    candidates = np.flatnonzero(pool.is_eligible & (similarity < DUPLICATE_SIMILARITY))
    heap = list(zip((-compute_gain(candidates)).tolist(), candidates.tolist(), strict=True))
    heapq.heapify(heap)
    selected: list[int] = []
    selected_vectors = np.empty_like(vectors[:count])
    # Lazy evaluation: a gain never increases, so only the heap's top is recomputed.
    while heap and len(selected) < count:
        _, row = heapq.heappop(heap)
        entry = (-float(compute_gain(row)), row)
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
            continue
        similarities = selected_vectors[: len(selected)] @ vectors[row]
        if similarities.max(initial=0) < DUPLICATE_SIMILARITY:
            selected_vectors[len(selected)] = vectors[row]
            selected.append(row)
            np.maximum.at(coverage, adjacency[row], weights[row])
    return selected


def sample_audit_rows(population_size: int, count: int, seed: int) -> tuple[IntArray, float]:
    """Return a simple random sample and its inclusion probability. Every prefix is one too."""
    count = min(count, population_size)
    rows = np.random.default_rng(seed).choice(population_size, count, replace=False)
    return rows, count / max(population_size, 1)


def _apply_kernel(similarity: FloatArray) -> FloatArray:
    return np.maximum(similarity.astype(np.float64), 0) ** 2
