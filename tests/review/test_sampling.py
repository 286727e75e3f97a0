from dataclasses import replace

import numpy as np
import pytest

from lfstudio.core.arrays import normalize_vectors
from lfstudio.ml.knn import build_knn_graph
from lfstudio.review.sampling import (
    DUPLICATE_SIMILARITY,
    CandidatePool,
    sample_audit_rows,
    select_informative_rows,
)

CLUSTER_SIZE = 30


def make_pool(confidences, seed=0):
    """Make one cluster an intent. A cluster's first and last rows are its centroid."""
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(len(confidences)), CLUSTER_SIZE)
    row_count = len(cluster)
    noise = rng.normal(0, 0.6, (row_count, 32))
    noise[::CLUSTER_SIZE] = noise[CLUSTER_SIZE - 1 :: CLUSTER_SIZE] = 0
    vectors = normalize_vectors(rng.normal(size=(len(confidences), 32))[cluster] + noise)
    confidence = np.array(confidences)[cluster]
    probabilities = np.column_stack([confidence, 1 - confidence])
    graph, is_eligible = build_knn_graph(vectors), np.ones(row_count, bool)
    return CandidatePool(vectors, graph, probabilities, is_eligible, vectors[:0])


def select_clusters(pool, count):
    return sorted(row // CLUSTER_SIZE for row in select_informative_rows(pool, count))


def test_every_uncertain_cluster_is_sampled():
    assert select_clusters(make_pool([0.999, 0.55, 0.55, 0.999]), 2) == [1, 2]


def test_a_cluster_with_an_annotation_ranks_below_the_others():
    pool = make_pool([0.55, 0.9, 0.9])
    assert select_clusters(pool, 1) == [0]
    assert select_clusters(replace(pool, annotated_vectors=pool.vectors[:1]), 2) == [1, 2]


def test_an_uncertain_outlier_ranks_below_the_clusters():
    pool = make_pool([0.9, 0.9])
    pool.vectors[7] = normalize_vectors(np.random.default_rng(9).normal(size=32))
    pool.probabilities[7] = 0.5
    rows = select_informative_rows(replace(pool, neighbours=build_knn_graph(pool.vectors)), 2)
    assert len(rows) == 2
    assert 7 not in rows


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_and_ineligible_rows_are_never_selected(seed):
    pool = make_pool([0.6, 0.9], seed=seed)
    pool.is_eligible[5:10] = False
    pool = replace(pool, annotated_vectors=pool.vectors[[0, 40]])
    rows = select_informative_rows(pool, 1_000)
    vectors = np.vstack([pool.annotated_vectors, pool.vectors[rows]])
    assert np.triu(vectors @ vectors.T, 1).max() < DUPLICATE_SIMILARITY
    assert len(rows) > 40
    assert not set(rows) & {0, 29, 40, *range(5, 10)}
    assert select_informative_rows(pool, 7) == rows[:7]


def test_audits_are_sampled_with_the_reported_inclusion_probability():
    samples = [sample_audit_rows(50, 10, seed) for seed in range(2_000)]
    assert {probability for _, probability in samples} == {0.2}
    assert {len(set(rows)) for rows, _ in samples} == {10}
    frequencies = np.bincount(np.concatenate([rows for rows, _ in samples])) / len(samples)
    assert frequencies == pytest.approx(np.full(50, 0.2), abs=0.035)
    assert sample_audit_rows(3, 10, 0)[1] == 1
