import numpy as np
import pytest

from lfstudio.core.arrays import find_indices, normalize_vectors
from lfstudio.core.cache import ArrayCache
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec
from lfstudio.ml import knn
from lfstudio.ml.knn import build_knn_graph, find_neighbours, update_neighbours
from lfstudio.ml.reference import ReferenceSet


def make_vectors(seed, count, dimension):
    """Use few distinct values, to produce many ties."""
    return normalize_vectors(np.random.default_rng(seed).integers(-1, 2, (count, dimension)))


@pytest.mark.parametrize("seed", range(30))
def test_search_equals_a_stable_sort_of_all_similarities(seed, monkeypatch):
    monkeypatch.setattr(knn, "_BLOCK_CELLS", 5000)
    random = np.random.default_rng(seed)
    dimension, k = random.choice([2, 5, 40]), random.choice([1, 3, 30, 900])
    queries = make_vectors(seed, random.integers(0, 50), dimension)
    reference = make_vectors(seed + 100, random.choice([1, 7, 257, 800]), dimension)
    scores = queries.astype(np.float64) @ reference.T.astype(np.float64)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    neighbours = find_neighbours(queries, reference, k)
    assert np.array_equal(neighbours.index, expected)
    assert np.array_equal(neighbours.similarity, np.take_along_axis(scores, expected, axis=1))


@pytest.mark.parametrize("seed", range(30))
def test_incremental_search_equals_a_full_search(seed):
    random = np.random.default_rng(seed)
    dimension, k = random.choice([2, 5, 40]), random.choice([1, 3, 20])
    queries, pool = make_vectors(seed, 50, dimension), make_vectors(seed + 100, 300, dimension)
    old_rows, new_rows = (
        np.flatnonzero(random.random(300) < random.choice([0.3, 0.98, 1])) for _ in "ab"
    )
    previous = find_neighbours(queries, pool[old_rows], k)
    updated = update_neighbours(queries, pool[new_rows], previous, find_indices(new_rows, old_rows))
    expected = find_neighbours(queries, pool[new_rows], k)
    assert np.array_equal(updated.index, expected.index)
    assert np.array_equal(updated.similarity, expected.similarity)


@pytest.mark.parametrize("count", [0, 1, 2, 5, 100])
def test_row_is_never_its_own_neighbour_among_duplicates(count):
    neighbours = build_knn_graph(normalize_vectors(np.ones((count, 4))))
    assert neighbours.index.shape == (count, max(0, min(30, count - 1)))
    assert not (neighbours.index == np.arange(count)[:, None]).any()


def test_cached_graph_follows_the_encoder(tmp_path):
    texts = [f"text {number}" for number in range(60)]
    for seed in (1, 2, 1):
        embedder = Embedder(EncoderSpec(revision=str(seed)), None)
        batch = Batch(texts, TextContext("en", embedder, ArrayCache(tmp_path)), is_persistent=True)
        vars(batch)["vectors"] = make_vectors(seed, 60, 8)
        cached = ReferenceSet(batch, np.ones(60, bool)).neighbours
        assert np.array_equal(cached.index, build_knn_graph(batch.vectors).index)
    assert len(list(tmp_path.rglob("*.npz"))) == 1
