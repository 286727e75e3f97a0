"""Messages as the report and the studio show them: quotes, typical samples and the 2-D map."""

from dataclasses import dataclass

import numpy as np

from lfstudio.core.arrays import FloatArray, IntArray, NamedArrays
from lfstudio.core.formatting import truncate_text
from lfstudio.core.serialization import serializable
from lfstudio.embedding.batch import Batch
from lfstudio.ml.knn import build_knn_graph
from lfstudio.text.privacy import mask_personal_details, strip_mentions_and_links

type MapColouring = tuple[list[str], list[int]]  # see MessageMap
type MapPoints = tuple[list[float], list[float], list[str]]

QUOTE_LENGTH = 200
MAX_MAP_POINTS = 3_000  # more show rarer intents, and make the report larger and slower
# Masking is slow on long texts, but must see the whole of a detail that the truncation splits.
_MASKING_MARGIN = 80
_SAMPLE_COUNT = 3
_SAMPLE_CANDIDATE_COUNT = 30
_MAX_SAMPLE_SIMILARITY = 0.92
_NEIGHBOUR_COUNT = 10  # fewer separate small intents; more keep large ones connected
_EPOCH_COUNT = 400
_NEGATIVE_SAMPLE_COUNT = 12
_REPULSION = 1.5  # higher expands dense clusters; lower widens the gaps between them
_SOFTENING = 0.05  # bounds the repulsion between nearly equal points
_INITIAL_SCALE = 4.0  # higher keeps more of the global structure


@serializable("names intent x y text id")
@dataclass(frozen=True)
class MessageMap:
    """The input of static/map.js. `intent` is each point's index in `names`, or -1 for none.

    `x` and `y` are from 0 to 1, and `text` and `id` are the messages' quotes and ids.
    """

    names: list[str]
    intent: list[int]
    x: list[float]
    y: list[float]
    text: list[str]
    id: list[str]


def quote_text(text: str, length: int = QUOTE_LENGTH) -> str:
    """Return `text` on one line, truncated, and with recognized personal details masked."""
    prefix = truncate_text(strip_mentions_and_links(text), length + _MASKING_MARGIN)
    return truncate_text(mask_personal_details(prefix), length)


def select_typical_texts(batch: Batch, rows: IntArray) -> list[str]:
    """Return a few texts near the centroid of `rows` that are no near-duplicates of each other."""
    vectors = batch.vectors[rows]
    centrality = vectors.astype(float) @ vectors.sum(axis=0, dtype=float)
    selected: list[int] = []
    for index in (-centrality).argsort(kind="stable")[:_SAMPLE_CANDIDATE_COUNT].tolist():
        if (vectors[selected] @ vectors[index] < _MAX_SAMPLE_SIMILARITY).all():
            selected.append(index)
    return [batch.texts[row] for row in rows[selected[:_SAMPLE_COUNT]].tolist()]


def build_map_points(batch: Batch) -> MapPoints:
    def compute_arrays() -> NamedArrays:
        quotes = np.array([quote_text(text) for text in batch.texts], dtype=str)
        return {"coordinates": compute_layout(batch.vectors), "quotes": quotes}

    arrays = batch.cache.get_or_compute("map", (batch.encoder_key,), compute_arrays)
    x, y = arrays["coordinates"].astype(float).round(4).T.tolist()
    return x, y, arrays["quotes"].tolist()


def compute_layout(vectors: FloatArray) -> FloatArray:
    """Return an x and a y from 0 to 1 for each unit vector, by UMAP's forces.

    At offset d, neighbours attract by d / (1 + |d|^2), and random pairs repel by
    d / ((softening + |d|^2) (1 + |d|^2)). All points move at once, as complex numbers. The layout
    sees no labels, so it doesn't change when LFs are edited. scikit-learn's t-SNE takes 16 s for
    3,000 points, against 0.4 s.
    """
    count = len(vectors)
    if count < 3:
        return np.repeat((np.arange(count)[:, None] + 1) / (count + 1), 2, axis=1)
    neighbours = build_knn_graph(vectors, _NEIGHBOUR_COUNT).index
    weights = (1 / np.sqrt(np.arange(neighbours.shape[1]) + 1)).astype(np.float32)
    rng = np.random.default_rng(0)
    initial = _initialize_layout(vectors, neighbours) + rng.normal(scale=0.05, size=(count, 2))
    points = (initial[:, 1] + 1j * initial[:, 0]).astype(np.complex64)
    for epoch in range(_EPOCH_COUNT):
        offsets = points[neighbours] - points[:, None]
        forces = offsets * (weights / (1 + offsets.real**2 + offsets.imag**2))
        attraction = forces.sum(axis=1)
        np.subtract.at(attraction, neighbours.ravel(), forces.ravel())
        negatives = rng.integers(count, size=(_NEGATIVE_SAMPLE_COUNT, count))
        offsets = points - points[negatives]
        squares = offsets.real**2 + offsets.imag**2
        repulsion = (offsets * (1 / ((_SOFTENING + squares) * (1 + squares)))).sum(axis=0)
        # Repulsion warms up, so that clusters gather before they separate.
        progress = epoch / _EPOCH_COUNT
        repulsion *= _REPULSION * min(1, 0.1 + 2 * progress)
        points += (1 - progress) * (attraction / weights.sum() + repulsion)
    coordinates = np.column_stack([points.real, points.imag])
    coordinates -= coordinates.min(axis=0)
    return coordinates / np.maximum(coordinates.max(axis=0), 1e-6)


def _initialize_layout(vectors: FloatArray, neighbours: IntArray) -> FloatArray:
    """Return the first two principal components, smoothed over the neighbours."""
    vectors = vectors.astype(np.float64)
    mean = vectors.mean(axis=0)
    axes = np.linalg.eigh(vectors.T @ vectors / len(vectors) - np.outer(mean, mean))[1][:, -2:]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    # Rounded, since the last bits depend on the thread count and the epochs amplify them.
    coordinates = ((vectors - mean) @ axes).round(4)
    for _ in range(5):
        coordinates = coordinates[neighbours].mean(axis=1)
    return coordinates * (_INITIAL_SCALE / max(coordinates.std(), 1e-6))
