"""From reference rows to named groups: deduplication, a dendrogram cut, and filtering."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from lfstudio.core import arrays
from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, normalize_vectors
from lfstudio.core.cache import ArrayCache
from lfstudio.core.threads import limit_blas_threads, run_in_background
from lfstudio.discovery import DiscoveryParameters
from lfstudio.discovery.dendrogram import Dendrogram, build_dendrogram, sum_by_cluster
from lfstudio.discovery.naming import Vocabulary, assign_themes, flag_group, name_groups
from lfstudio.ml.adaptation import adapt_embeddings
from lfstudio.ml.reference import ReferenceSet

_MAX_MISSED_GROUPS = 10
_MAX_DUPLICATES = 12


@dataclass(frozen=True, eq=False)
class DiscoveredGroup:
    """A candidate intent. `rows` are reference rows, the most typical first.

    `flag` is empty, or says why the group may be no intent. `method` names what found it.
    """

    name: str
    description: str
    theme: str
    rows: IntArray
    flag: str = ""
    method: str = "graph"


class GroupFinder:
    """Finds groups among the rows of one reference set."""

    def __init__(
        self, reference: ReferenceSet, parameters: DiscoveryParameters = DiscoveryParameters()
    ) -> None:
        self.reference = reference
        self.batch = reference.batch
        self.parameters = parameters
        self.vocabulary = Vocabulary(reference.batch, parameters)

    @cached_property
    def centered_vectors(self) -> FloatArray:
        return _center_vectors(self.batch.vectors)

    def discover_groups(self, rows: IntArray, count: int | None = None) -> list[DiscoveredGroup]:
        """Cluster `rows` into `count` groups, or an estimated number, largest first.

        There are fewer than `count` only if too few messages differ. Rows in no group are noise.
        """
        if not len(rows):
            return []
        with limit_blas_threads():
            groups = self.cluster_rows(rows, count, self.batch.cache)
            # Naming uses one core, and every later stage needs these neighbours.
            with run_in_background(lambda: self.reference.neighbours):
                return self.describe_groups(groups)

    def propose_groups(self, rows: IntArray) -> list[DiscoveredGroup]:
        """Return the isolated groups among `rows`, which no intent covers, largest first."""

        def is_isolated(group: IntArray) -> bool:
            return self._compute_isolation(group) >= self.parameters.min_isolation

        if len(rows) < self.parameters.min_proposal_size:
            return []
        groups: list[IntArray] = []
        # Uncached, so that the dendrogram of the whole corpus stays in the cache.
        for fragments in self._connect_groups(self.cluster_rows(rows, None, ArrayCache())):
            (union,) = self._remove_outliers([np.concatenate(fragments)])
            groups += [union] if is_isolated(union) else filter(is_isolated, fragments)
        return self.describe_groups(sorted(groups, key=len, reverse=True))

    def find_missed_groups(
        self, discovered: Sequence[DiscoveredGroup], candidates: Sequence[tuple[str, IntArray]]
    ) -> list[DiscoveredGroup]:
        """Return the isolated (method, rows) candidates that duplicate no group or each other."""
        parameters = self.parameters
        candidates = [pair for pair in candidates if len(pair[1]) >= parameters.min_proposal_size]
        inliers = self._remove_outliers([rows for _, rows in candidates])
        isolation = np.array([self._compute_isolation(rows) for rows in inliers])
        labels = self._label_rows([group.rows for group in discovered])
        sums = sum_by_cluster(self.centered_vectors, labels)[: len(discovered)]
        sizes = np.bincount(labels)[: len(discovered)]
        is_proposed = np.zeros(len(self.batch), bool)
        groups: list[IntArray] = []
        methods = []
        for index in np.argsort(-isolation, kind="stable"):
            if isolation[index] < parameters.min_isolation or len(groups) == _MAX_MISSED_GROUPS:
                break
            rows = inliers[index]
            vectors = self.centered_vectors[rows].astype(np.float64)
            is_shared = labels[rows] == np.arange(len(discovered))[:, None]
            centroids = normalize_vectors(sums - is_shared @ vectors)
            similarity = (centroids @ normalize_vectors(vectors.sum(axis=0))).max(initial=0)
            overlap = (is_shared.sum(axis=1) / sizes).max(initial=is_proposed[rows].mean())
            if similarity < parameters.duplicate_similarity and overlap < parameters.max_overlap:
                is_proposed[rows] = True
                groups.append(rows)
                methods.append(candidates[index][0])
        used_names = {group.name for group in discovered}
        pairs = zip(self.describe_groups(groups), methods, strict=True)
        return [replace(g, method=method) for g, method in pairs if g.name not in used_names]

    def describe_groups(self, groups: Sequence[IntArray]) -> list[DiscoveredGroup]:
        names, descriptions = name_groups(self.vocabulary, groups)
        themes = assign_themes(self.reference, groups, names, self.parameters)
        flags = [flag_group(self.vocabulary, rows, self._compute_cohesion(rows)) for rows in groups]
        return list(map(DiscoveredGroup, names, descriptions, themes, groups, flags, strict=True))

    def cluster_rows(self, rows: IntArray, count: int | None, cache: ArrayCache) -> list[IntArray]:
        """Return each group's rows, the largest group first and the most typical row first."""
        rows = np.unique(rows).astype(np.int64)
        word_ids = np.flatnonzero(self.batch.tokens.is_word & ~self.vocabulary.is_nuisance)
        word_matrix = self.vocabulary.word_matrix[:, word_ids][rows]
        indices, representatives = self._deduplicate_rows(word_matrix)
        dendrogram = self.load_dendrogram(rows[indices], cache)
        labels = dendrogram.cut_clusters(count, self.parameters)[representatives]
        if count is None:
            labels = self._merge_duplicate_clusters(word_matrix, labels)
        clusters = [rows[labels == label] for label in range(labels.max() + 1)]
        groups = self._remove_outliers(clusters) if count else self._remove_noise(clusters)
        return sorted(groups, key=len, reverse=True)

    def load_dendrogram(self, rows: IntArray, cache: ArrayCache) -> Dendrogram:
        def compute_arrays() -> arrays.NamedArrays:
            points = adapt_embeddings(self.batch, rows, self.parameters.adaptation)
            unadapted = _center_vectors(self.batch.vectors[rows])
            return build_dendrogram(points, unadapted, self.parameters)._asdict()

        inputs = self.batch.encoder_key, rows, self.parameters
        return Dendrogram(**cache.get_or_compute("dendrogram", inputs, compute_arrays))

    def _deduplicate_rows(self, word_matrix: csr_array) -> tuple[IntArray, IntArray]:
        """Return the rows to cluster, and the index among those of each row's representative.

        Rows with the same set of words would be each other's only neighbours, and every wording
        an intent. A very frequent wording keeps a few rows, so that it can still form a group.
        """
        row_count = word_matrix.shape[0]
        if not self.parameters.deduplicate:
            return np.arange(row_count), np.arange(row_count)
        word_sets = np.split(word_matrix.sorted_indices().indices, word_matrix.indptr[1:-1])
        first_rows: dict[bytes, int] = {}
        sources = np.array([first_rows.setdefault(w.tobytes(), i) for i, w in enumerate(word_sets)])
        rows_per_duplicate = max(self.parameters.duplicate_fraction * row_count, 2)
        quotas = np.minimum(1 + np.bincount(sources) // rows_per_duplicate, _MAX_DUPLICATES)
        selected = np.flatnonzero(arrays.rank_within_class(sources) < quotas[sources])
        sources[selected] = selected
        return selected, np.searchsorted(selected, sources)

    def _merge_duplicate_clusters(self, word_matrix: csr_array, labels: IntArray) -> IntArray:
        profiles = normalize_vectors((arrays.encode_one_hot(labels).T @ word_matrix).toarray())
        is_duplicate = profiles @ profiles.T >= self.parameters.same_words_similarity
        np.fill_diagonal(is_duplicate, True)
        return np.unique(is_duplicate.argmax(axis=1), return_inverse=True)[1][labels]

    def _remove_outliers(self, groups: Sequence[IntArray]) -> list[IntArray]:
        """Return each group's inliers, the most typical first. At least one row stays."""
        typicalities = [_compute_typicality(self.batch.vectors[rows]) for rows in groups]
        median = np.median(np.concatenate(typicalities)) if groups else 0
        relative_threshold = min(self.parameters.outlier_fraction * median, median)
        threshold = min(relative_threshold, self.parameters.max_outlier_similarity)
        return [
            rows[np.argsort(-scores, kind="stable")[: max((scores >= threshold).sum(), 1)]]
            for rows, scores in zip(groups, typicalities, strict=True)
        ]

    def _remove_noise(self, groups: Sequence[IntArray]) -> list[IntArray]:
        """Remove the outliers, and then the groups that have too few inliers."""
        parameters, retained = self.parameters, []
        relative_size = int(parameters.min_group_fraction * sum(map(len, groups)))
        for rows, inliers in zip(groups, self._remove_outliers(groups), strict=True):
            is_vague = self._compute_cohesion(inliers) < parameters.vague_cohesion
            min_size = min(parameters.min_group_size * (2 if is_vague else 1), relative_size)
            if len(inliers) >= max(parameters.min_inlier_fraction * len(rows), min_size):
                retained.append(inliers)
        return retained

    def _compute_cohesion(self, rows: IntArray) -> float:
        """Return the mean similarity between the centered vectors of two different rows."""
        vectors = self.centered_vectors[rows]
        return float(_compute_mean_similarity(vectors, np.ones(len(rows), bool)).mean())

    def _compute_isolation(self, rows: IntArray) -> float:
        """Return the fraction of the rows' neighbours that are in `rows`, minus prior / len(rows).

        It is low for an existing intent's uncovered rows, whose neighbours are in that intent, and
        0 for too few or too dissimilar rows.
        """
        parameters = self.parameters
        is_small = len(rows) < parameters.min_proposal_size
        if is_small or self._compute_cohesion(rows) < parameters.min_proposal_cohesion:
            return 0.0
        neighbours = self._get_neighbours(rows)[:, : len(rows) - 1]
        return float(np.isin(neighbours, rows).mean()) - parameters.isolation_prior / len(rows)

    def _connect_groups(self, groups: Sequence[IntArray]) -> list[list[IntArray]]:
        """Return the connected components of `groups`: one intent, clustered alone, fragments."""
        labels, count = self._label_rows(groups), len(groups)
        is_linked = np.zeros((count, count), bool)
        for label, rows in enumerate(groups):
            targets = labels[self._get_neighbours(rows)].ravel()
            link_counts = np.bincount(targets, minlength=count)[:count]
            is_linked[label] = link_counts >= self.parameters.min_link_fraction * len(targets)
        _, components = connected_components(is_linked, directed=False)
        return [list(compress(groups, components == label)) for label in np.unique(components)]

    def _get_neighbours(self, rows: IntArray) -> IntArray:
        return self.reference.neighbours.index[rows, : self.parameters.isolation_neighbour_count]

    def _label_rows(self, groups: Sequence[IntArray]) -> IntArray:
        """Return each reference row's index in `groups`, or len(groups) for a row in none."""
        labels = np.full(len(self.batch), len(groups))
        for label, rows in enumerate(groups):
            labels[rows] = label
        return labels


def _center_vectors(vectors: FloatArray) -> FloatArray:
    return normalize_vectors(vectors - vectors.mean(axis=0, dtype=np.float64).astype(np.float32))


def _compute_typicality(vectors: FloatArray) -> FloatArray:
    """Return each row's mean similarity to the more central half, which is robust to noise."""
    centrality = _compute_mean_similarity(vectors, np.ones(len(vectors), bool))
    return _compute_mean_similarity(vectors, centrality >= np.median(centrality))


def _compute_mean_similarity(vectors: FloatArray, mask: BoolArray) -> FloatArray:
    """Return each row's mean similarity to the other rows in `mask`, or 1 if there are none."""
    vectors = vectors.astype(np.float64)
    totals = vectors @ vectors[mask].sum(axis=0) - mask * np.square(vectors).sum(axis=1)
    other_counts = mask.sum() - mask
    return np.where(other_counts > 0, totals / np.maximum(other_counts, 1), 1)
