"""Hierarchical clustering: Leiden communities of a kNN graph, merged agglomeratively."""

from typing import NamedTuple

import numpy as np
from graspologic_native import leiden_csr
from scipy import sparse
from threadpoolctl import threadpool_limits

from lfstudio.core.arrays import FloatArray, IntArray, encode_one_hot, normalize_vectors
from lfstudio.core.threads import map_in_threads
from lfstudio.discovery import DiscoveryParameters, Schedule
from lfstudio.ml.knn import build_knn_graph
from lfstudio.ml.silhouette import compute_silhouette

_COUNT_GRID_RATIO = 1.12
_SILHOUETTE_SAMPLE_SIZE = 3_000


class Dendrogram(NamedTuple):
    """Each row's point and leaf, the leaves' merge order, and the estimated cluster count."""

    points: FloatArray
    leaves: IntArray
    merges: IntArray
    estimated_count: IntArray  # zero-dimensional, so that every field can be cached

    def cut_clusters(self, count: int | None, parameters: DiscoveryParameters) -> IntArray:
        """Return each row's cluster. There are fewer than `count` only if too few rows differ."""
        count = count or int(self.estimated_count)
        labels = apply_merges(self.merges, count)[self.leaves]
        if count > len(self.merges) + 1:
            labels = _bisect_points(self.points, count)
        return _reassign_points(self.points, labels, parameters.reassignment_iterations)


def build_dendrogram(
    points: FloatArray, unadapted: FloatArray, parameters: DiscoveryParameters
) -> Dendrogram:
    """Cluster one or more adapted unit vectors.

    The count is estimated on `unadapted`, since adaptation makes any shared wording a cluster.
    """
    neighbour_count = round(_interpolate(parameters.neighbour_count, len(points)))
    wide_count = parameters.linkage_neighbour_factor * neighbour_count
    neighbours = build_knn_graph(points, wide_count).index
    graph = _build_adjacency(neighbours[:, :neighbour_count])
    leaves = _find_communities(graph, round(_interpolate(parameters.resolution, len(points))))
    smoothed = points
    for _ in range(parameters.smoothing_hops):
        smoothed = normalize_vectors(graph @ smoothed)
    membership = encode_one_hot(leaves)
    links = (membership.T @ (graph + _build_adjacency(neighbours)) @ membership).toarray()
    sums, sizes = sum_by_cluster(smoothed, leaves), links.sum(axis=1)

    merges = agglomerate_clusters(links, sums, sizes, 0, parameters)
    count = _estimate_count(unadapted, leaves, links, merges, parameters)
    labels = apply_merges(merges, count)[leaves]
    log_sizes = np.log(np.bincount(labels))[labels]
    deviation = float(np.median(np.abs(log_sizes - np.median(log_sizes))))
    max_balance = _interpolate(parameters.max_size_balance, labels.max() + 1)
    size_balance = min(_interpolate(parameters.size_balance, deviation), max_balance)
    merges = agglomerate_clusters(links, sums, sizes, size_balance, parameters)
    count = _estimate_count(unadapted, leaves, links, merges, parameters)
    return Dendrogram(normalize_vectors(points + smoothed), leaves, merges, np.array(count))


def agglomerate_clusters(
    links: FloatArray,
    sums: FloatArray,
    sizes: FloatArray,
    size_balance: float,
    parameters: DiscoveryParameters,
) -> IntArray:
    """Return the greedy merges as (surviving cluster, absorbed cluster), cheapest first.

    The cost generalizes Ward's: d^p * (ab / (a + b))^q / (density + prior), for cosine distance d
    between the `sums`, `sizes` a and b, and density as the `links` over their expected value.
    `size_balance`, from 0 to 1, sets p and q. SciPy's `linkage` takes no custom cost.
    """
    links, sizes = links.astype(np.float64), sizes.astype(np.float64)
    gram = sums.astype(np.float64) @ sums.T
    distance_exponent = _interpolate(parameters.distance_exponent, size_balance)
    size_exponent = _interpolate(parameters.size_exponent, size_balance)
    expected_density = max(links.sum(), 1) / sizes.sum() ** 2
    is_absorbed = np.zeros(len(sizes), bool)

    def compute_costs(cluster: int) -> FloatArray:
        squares = np.maximum(gram.diagonal(), 1e-12)
        distances = np.maximum(1 - gram[cluster] / np.sqrt(squares[cluster] * squares), 1e-6)
        pair_counts = sizes[cluster] * sizes
        densities = links[cluster] / (expected_density * pair_counts) + parameters.density_prior
        ward_factors = pair_counts / (sizes[cluster] + sizes)
        costs = distances**distance_exponent * ward_factors**size_exponent / densities
        costs[is_absorbed] = costs[cluster] = np.inf
        return costs

    costs = np.stack([compute_costs(cluster) for cluster in range(len(sizes))])
    merges = np.empty((len(sizes) - 1, 2), np.int32)
    for merge in merges:
        merge[:] = survivor, absorbed = sorted(divmod(int(costs.argmin()), len(sizes)))
        for matrix in (links, gram):
            matrix[survivor] += matrix[absorbed]
            matrix[:, survivor] += matrix[:, absorbed]
        sizes[survivor] += sizes[absorbed]
        is_absorbed[absorbed] = True
        costs[absorbed] = costs[:, absorbed] = np.inf
        costs[survivor] = costs[:, survivor] = compute_costs(survivor)
    return merges


def apply_merges(merges: IntArray, count: int) -> IntArray:
    """Return each leaf's cluster when `count` clusters remain."""
    roots = np.arange(len(merges) + 1)
    for survivor, absorbed in merges[: max(len(roots) - count, 0)][::-1].tolist():
        roots[absorbed] = roots[survivor]
    return np.unique(roots, return_inverse=True)[1]


def sum_by_cluster(points: FloatArray, labels: IntArray) -> FloatArray:
    """The sums are exact for points on the grid."""
    return encode_one_hot(labels).T @ points.astype(np.float64)


def _interpolate(schedule: Schedule, x: float) -> float:
    return float(np.interp(x, *np.transpose(schedule)))


def _build_adjacency(neighbours: IntArray) -> sparse.csr_array:
    """Return edges of weight 2 between mutual neighbours, and 1 between other neighbours."""
    row_count, neighbour_count = neighbours.shape
    if row_count == 1:
        return sparse.csr_array(np.ones((1, 1)))
    offsets = np.arange(0, neighbours.size + 1, neighbour_count, dtype=np.int32)
    entries = np.ones(neighbours.size), neighbours.flatten(), offsets
    edges = sparse.csr_array(entries, (row_count, row_count))
    return (edges + edges.T).sorted_indices()


def _find_communities(graph: sparse.csr_array, resolution: float) -> IntArray:
    """Return the Leiden communities, numbered by descending size."""
    node_count = graph.shape[0]
    adjacency = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data
    _, communities = leiden_csr(*adjacency, node_count, resolution=resolution, iterations=3, seed=0)
    labels = np.array([communities[node] for node in range(node_count)])
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _estimate_count(
    vectors: FloatArray,
    leaves: IntArray,
    links: FloatArray,
    merges: IntArray,
    parameters: DiscoveryParameters,
) -> int:
    """Return the geometric mean of counts, softmax-weighted by (silhouette + offset) * sqrt(Q).

    The silhouette favours a few broad topics or many wordings. Modularity Q tempers both.
    """
    exponents = np.arange(np.log(len(links)) / np.log(_COUNT_GRID_RATIO))
    counts = np.unique(np.rint([*_COUNT_GRID_RATIO**exponents, len(links)]).astype(int))
    cuts = [apply_merges(merges, count) for count in counts]
    vectors, leaves = vectors[:_SILHOUETTE_SAMPLE_SIZE], leaves[:_SILHOUETTE_SAMPLE_SIZE]
    results = map_in_threads(lambda cut: compute_silhouette(vectors, cut[leaves]), cuts)
    silhouettes = np.maximum(list(results), 0)
    modularities = np.maximum([_compute_modularity(links, cut) for cut in cuts], 0)
    scores = (silhouettes + parameters.silhouette_offset) * np.sqrt(modularities)
    if not scores.any():
        return len(links)
    weights = np.exp((scores / scores.max() - 1) / parameters.count_temperature)
    count = np.exp(np.average(np.log(counts), weights=weights * np.gradient(np.log(counts))))
    factor = _interpolate(parameters.count_factor, silhouettes[scores.argmax()])
    return min(round(count * factor), len(links))


def _compute_modularity(links: FloatArray, labels: IntArray) -> float:
    """Return the sum over clusters of (fraction of edges inside) - (fraction of degree)^2."""
    membership, total = encode_one_hot(labels), links.sum()
    between = membership.T @ links @ membership
    return float(np.trace(between) / total - np.square(between.sum(axis=1) / total).sum())


def _reassign_points(points: FloatArray, labels: IntArray, iteration_count: int) -> IntArray:
    """Spherical k-means from `labels`. A cluster that would become empty keeps its rows."""
    for _ in range(iteration_count):
        nearest = (points @ normalize_vectors(sum_by_cluster(points, labels)).T).argmax(axis=1)
        while len(emptied := np.setdiff1d(labels, nearest)):
            nearest = np.where(np.isin(labels, emptied), labels, nearest)
        labels = nearest
    return labels


def _bisect_points(points: FloatArray, count: int) -> IntArray:
    """Bisecting k-means, for more clusters than the dendrogram has leaves."""
    from sklearn.cluster import BisectingKMeans

    points, inverse, weights = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    model = BisectingKMeans(min(count, len(points)), init="k-means++", random_state=0)
    with threadpool_limits(1):  # the last bits of a sum depend on the thread count
        return model.fit(points.astype(np.float64), sample_weight=weights).labels_[inverse]
