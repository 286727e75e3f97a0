"""Exact k-nearest-neighbour search by dot product, a block of queries at a time.

scikit-learn's brute-force search takes twice as long, and 0.7 s to import.
"""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from lfstudio.core.arrays import FloatArray, IntArray, split_row_blocks
from lfstudio.core.serialization import serializable
from lfstudio.core.threads import limit_blas_threads, map_in_threads

# Similarities per block. More use BLAS better; fewer fit in the CPU cache.
_BLOCK_CELLS = 4_000_000
# Column groups per neighbour. More give a tighter lower bound, which costs more to compute.
_GROUPS_PER_NEIGHBOUR = 8


@serializable("index similarity")
@dataclass(frozen=True, eq=False)
class Neighbours:
    """Reference rows for each query: nearest first, ties by lower index."""

    index: IntArray
    similarity: FloatArray


def find_neighbours(queries: FloatArray, reference: FloatArray, k: int) -> Neighbours:
    """Return each query's `k` nearest rows of `reference`, or all of them if there are fewer.

    For rows from `normalize_vectors`, the result depends neither on the other queries nor on BLAS.
    """
    k = min(k, len(reference))
    index = np.empty((len(queries), k), dtype=np.int32)
    similarity = np.empty((len(queries), k), dtype=np.float32)
    if k:
        columns = np.asarray(reference, dtype=np.float32).T
        blocks = split_row_blocks(len(queries), len(reference), _BLOCK_CELLS)

        def search_block(rows: slice) -> None:
            scores = np.asarray(queries[rows], dtype=np.float32) @ columns
            index[rows], similarity[rows] = _select_top_k(scores, k)

        with limit_blas_threads() if len(blocks) > 1 else nullcontext():
            list(map_in_threads(search_block, blocks))
    return Neighbours(index, similarity)


def update_neighbours(
    queries: FloatArray, reference: FloatArray, previous: Neighbours, row_mapping: IntArray
) -> Neighbours:
    """Compute `find_neighbours` incrementally, after `reference` gained or lost rows.

    `row_mapping` maps each previous row to its current one, preserving order, or to -1 if removed.
    """
    k = previous.index.shape[1]
    added_rows = np.setdiff1d(np.arange(len(reference)), row_mapping)
    added = find_neighbours(queries, reference[added_rows], k)
    index = np.hstack([row_mapping[previous.index], added_rows[added.index]]).astype(np.int32)
    similarity = np.hstack([previous.similarity, added.similarity])
    # A query changes only if its best added row is at least as near as its k-th previous one.
    best_added = added.similarity.max(axis=1, initial=-np.inf)
    rows = np.flatnonzero(best_added >= previous.similarity[:, -1])
    lost_neighbour = (index < 0).any(axis=1)
    order = rows[:, None], np.lexsort((index[rows], -similarity[rows]))
    index[rows], similarity[rows] = index[order], similarity[order]
    index, similarity = index[:, :k], similarity[:, :k]
    recomputed = find_neighbours(queries[lost_neighbour], reference, k)
    index[lost_neighbour], similarity[lost_neighbour] = recomputed.index, recomputed.similarity
    return Neighbours(index, similarity)


def build_knn_graph(vectors: FloatArray, k: int = 30) -> Neighbours:
    """Return each row's `k` nearest other rows, or all the others if there are fewer."""
    k = max(0, min(k, len(vectors) - 1))
    neighbours = find_neighbours(vectors, vectors, k + 1)
    rows = np.arange(len(vectors))[:, None]
    # Among many equal vectors a row may not find itself; its last neighbour is dropped instead.
    others = rows, np.argsort(neighbours.index == rows, axis=1, kind="stable")[:, :k]
    return Neighbours(neighbours.index[others], neighbours.similarity[others])


def _select_top_k(scores: FloatArray, k: int) -> tuple[IntArray, FloatArray]:
    """Return the columns and values of each row's `k` largest scores.

    The k-th largest of the maxima of column groups is a lower bound on the k-th largest score. It
    takes one vectorized pass, where partitioning whole rows is slower than the matrix product.
    """
    row_count, column_count = scores.shape
    groups = min(column_count, max(k * _GROUPS_PER_NEIGHBOUR, 256))
    depth = column_count // groups
    maxima = scores[:, : depth * groups].reshape(row_count, depth, groups).max(axis=1)
    lower_bounds = np.partition(maxima, groups - k, axis=1)[:, groups - k]
    cells = np.flatnonzero(scores >= lower_bounds[:, None])
    rows, columns = np.divmod(cells, column_count)
    values = scores.ravel()[cells]
    row_starts = np.searchsorted(rows, np.arange(row_count))
    selected = np.lexsort((-values, rows))[row_starts[:, None] + np.arange(k)]
    return columns[selected], values[selected]
