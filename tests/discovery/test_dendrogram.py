import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lfstudio.core.arrays import normalize_vectors
from lfstudio.core.cache import ArrayCache
from lfstudio.discovery import DiscoveryParameters
from lfstudio.discovery.dendrogram import (
    Dendrogram,
    agglomerate_clusters,
    apply_merges,
    build_dendrogram,
)

DEFAULTS = DiscoveryParameters()


def make_blobs(sizes, seed=0):
    rng = np.random.default_rng(seed)
    gold_labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), 32))
    order = rng.permutation(len(gold_labels))
    points = normalize_vectors(centres[gold_labels] + 0.6 * rng.normal(size=(len(gold_labels), 32)))
    return points[order], gold_labels[order]


def test_small_clusters_survive_beside_dominant_cluster():
    points, gold_labels = make_blobs([600, 120, 40, 20, 15])
    labels = build_dendrogram(points, points, DEFAULTS).cut_clusters(5, DEFAULTS)
    assert len(set(zip(labels, gold_labels, strict=True))) == 5


def test_estimated_count_is_near_true_count():
    points, _ = make_blobs([30] * 20)
    assert 20 <= build_dendrogram(points, points, DEFAULTS).estimated_count <= 25


@settings(max_examples=40)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 70), st.integers(0, 99))
def test_cut_has_requested_count_and_survives_serialization(tmp_path_factory, sizes, count, seed):
    points, _ = make_blobs(sizes, seed)
    dendrogram = build_dendrogram(points, points, DEFAULTS)
    cache = ArrayCache(tmp_path_factory.mktemp("cache"))
    cache.save("dendrogram", (), dendrogram._asdict())
    labels = dendrogram.cut_clusters(count, DEFAULTS)
    assert set(labels) == set(range(min(count, len(np.unique(dendrogram.points, axis=0)))))
    assert np.array_equal(
        Dendrogram(**cache.load("dendrogram", ())).cut_clusters(count, DEFAULTS), labels
    )


@settings(max_examples=20)
@given(st.integers(2, 12), st.floats(0, 1))
def test_each_level_merges_two_clusters_of_level_below(size, size_balance):
    points, _ = make_blobs([1] * size)
    merges = agglomerate_clusters(
        np.zeros((size, size)), points, np.ones(size), size_balance, DEFAULTS
    )
    for count in range(1, size):
        coarse, fine = apply_merges(merges, count), apply_merges(merges, count + 1)
        assert len(set(coarse)) == count
        assert len(set(zip(coarse, fine, strict=True))) == count + 1
