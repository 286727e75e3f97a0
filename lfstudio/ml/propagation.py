"""Label propagation over a k-nearest-neighbour graph."""

import numpy as np
from scipy import sparse

from lfstudio.core.arrays import FloatArray, NamedArrays
from lfstudio.core.serialization import from_dict, to_dict
from lfstudio.ml.knn import Neighbours, build_knn_graph
from lfstudio.ml.reference import ReferenceSet


def choose_neighbour_count(row_count: int, class_count: int) -> int:
    """Return k: a quarter of the mean intent's size, at least 5. A larger k blurs small classes."""
    return max(row_count // (4 * max(class_count - 1, 1)), 5)


def compute_edge_weights(similarity: FloatArray, bandwidth: float) -> FloatArray:
    """Return w_ij = exp((s_ij - s_i1) / bandwidth), which is 1 for a row's nearest neighbour."""
    return np.exp((similarity - similarity[:, :1]) / np.float32(bandwidth))


def build_transition_matrix(neighbours: Neighbours, k: int, bandwidth: float) -> sparse.csr_matrix:
    """Return P = D⁻¹(W + Wᵀ), where W holds the edge weights of each row's `k` nearest."""
    index = neighbours.index[:, :k]
    row_count, k = index.shape
    weights = compute_edge_weights(neighbours.similarity[:, :k], bandwidth)
    offsets = np.arange(row_count + 1) * k
    graph = sparse.csr_matrix((weights.ravel(), index.ravel(), offsets), (row_count, row_count))
    graph = (graph + graph.T).tocsr()
    degrees = np.asarray(graph.sum(axis=1), np.float32).ravel()
    graph.data /= np.repeat(degrees, np.diff(graph.indptr))
    return graph


def propagate_labels(
    transitions: sparse.csr_matrix, values: FloatArray, alpha: float, iteration_count: int
) -> FloatArray:
    """Label propagation with soft clamping: iterate F ← alpha·P·F + (1 - alpha)·Y from F = Y.

    `alpha` is the clamping factor of scikit-learn's `LabelSpreading`, which takes hard labels only.

    >>> pair = sparse.csr_matrix([[0.0, 1.0], [1.0, 0.0]])
    >>> propagate_labels(pair, np.array([1.0, 0.0]), alpha=0.25, iteration_count=1).tolist()
    [0.75, 0.25]
    """
    prior = np.float32(1 - alpha) * values
    transitions = transitions * np.float32(alpha)
    for _ in range(iteration_count):
        values = transitions @ values
        values += prior
    return values


def find_adapted_neighbours(reference: ReferenceSet) -> Neighbours:
    """Return the kNN graph of the corpus-adapted embeddings, which discount names and wording."""

    def build_graph() -> NamedArrays:
        from lfstudio.ml.adaptation import adapt_embeddings

        vectors = adapt_embeddings(reference.batch, np.arange(len(reference)))
        return to_dict(build_knn_graph(vectors))

    cache, inputs = reference.batch.cache, (reference.encoder_key,)
    return from_dict(Neighbours, cache.get_or_compute("adapted-neighbours", inputs, build_graph))
