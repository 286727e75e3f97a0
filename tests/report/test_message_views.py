import numpy as np
import pytest
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from lfstudio.core.arrays import normalize_vectors
from lfstudio.report.message_views import compute_layout


def test_layout_preserves_neighbours_and_is_independent_of_thread_count(make_reference, gold):
    reference = make_reference(gold.text)
    intent_by_text = dict(zip(gold.text, gold.label, strict=True))
    labels = np.array([intent_by_text[text] for text in reference.batch.texts])
    with threadpool_limits(1):
        points = compute_layout(reference.batch.vectors)
    map_neighbours = KDTree(points).query(points, 6)[1][:, 1:]
    true_neighbours = reference.neighbours.index[:, :5]
    map_purity, true_purity = [
        (labels[neighbours] == labels[:, None]).mean()
        for neighbours in (map_neighbours, true_neighbours)
    ]
    assert map_purity > 0.9 * true_purity
    with threadpool_limits(2):
        np.testing.assert_array_equal(compute_layout(reference.batch.vectors), points)


@pytest.mark.parametrize("size", [0, 1, 2, 3, 40])
def test_equal_vectors_get_valid_coordinates(size):
    points = compute_layout(normalize_vectors(np.ones((size, 8))))
    assert points.shape == (size, 2)
    assert ((points >= 0) & (points <= 1)).all()
