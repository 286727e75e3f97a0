import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from lfstudio.core.arrays import normalize_vectors
from lfstudio.ml.silhouette import compute_silhouette


@pytest.mark.parametrize("seed", range(5))
def test_silhouette_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    groups = np.append(rng.integers(6, size=80) * 2, 99)
    vectors = normalize_vectors(rng.normal(size=(81, 16)) + 2 * np.eye(16)[groups % 16])
    expected = silhouette_score(vectors, groups, metric="cosine")
    assert compute_silhouette(vectors, groups) == pytest.approx(expected, abs=1e-3)
