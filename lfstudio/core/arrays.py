"""Array types, and the NumPy operations that several packages share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lfstudio.core.hashing import hash_text

if TYPE_CHECKING:
    from scipy import sparse

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
NamedArrays = Mapping[str, NDArray[Any]]

NO_INDICES: IntArray = np.zeros(0, np.int32)
EPSILON = 1e-12
# Products of multiples of 2**-11 are multiples of 2**-22, which float32 represents exactly below
# 4. So the dot product of two unit vectors on this grid is exact in any order of summation.
# float16 stores the grid without loss.
GRID_SCALE = np.float32(2**11)


@dataclass(frozen=True, eq=False)
class KeyedTexts(Sequence[str]):
    """Texts that are loaded on first access. A cache lookup needs only their keys."""

    keys: IntArray
    read_texts: Callable[[], list[str]]

    @cached_property
    def _texts(self) -> list[str]:
        return self.read_texts()

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __getitem__(self, index: Any) -> Any:
        return self._texts[index]


def hash_texts(texts: Iterable[str]) -> IntArray:
    if isinstance(texts, KeyedTexts):
        return texts.keys
    return np.fromiter(map(hash_text, texts), dtype=np.int64)


def flatten_groups(**groups: NamedArrays) -> dict[str, NDArray[Any]]:
    """Merge groups of arrays into one mapping with the keys "group.name"."""
    return {f"{group}.{name}": groups[group][name] for group in groups for name in groups[group]}


def extract_group(arrays: NamedArrays, name: str) -> dict[str, Any]:
    """Invert `flatten_groups` for one group."""
    return {key.partition(".")[2]: arrays[key] for key in arrays if key.startswith(f"{name}.")}


def normalize_vectors(matrix: FloatArray) -> FloatArray:
    """L2-normalize rows and round them to multiples of 1 / GRID_SCALE. Zero rows stay zero."""
    matrix = np.asarray(matrix, dtype=np.float32)
    norms = np.linalg.norm(matrix, axis=-1, keepdims=True)
    return np.rint(matrix / np.maximum(norms, EPSILON) * GRID_SCALE) / GRID_SCALE


def normalize_rows(matrix: FloatArray) -> FloatArray:
    """Divide each row by its sum. Zero rows stay zero."""
    return matrix / np.maximum(matrix.sum(axis=1, keepdims=True), EPSILON)


def softmax(scores: FloatArray) -> FloatArray:
    # Not scipy.special's softmax or expit, whose import takes 0.3 s. The clip at exp(-30) avoids
    # subnormal floats, which some CPUs multiply slowly.
    return normalize_rows(np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30.0)))


def sigmoid(scores: FloatArray) -> FloatArray:
    return 0.5 + 0.5 * np.tanh(scores / 2)


def sort_unique(values: IntArray) -> IntArray:
    """With counts, `np.unique` sorts. Its default hash table is 3 to 8 times slower here."""
    return np.unique(values, return_counts=True)[0]


def find_indices(keys: IntArray, queries: IntArray) -> IntArray:
    """Return each query's index in the ascending `keys`, or -1 if it is absent."""
    indices = np.searchsorted(keys, queries)
    return np.where(np.concatenate([keys, [-1]])[indices] == queries, indices, -1)


def sample_evenly(rows: IntArray, count: int) -> IntArray:
    """Return a systematic sample of at most `count` rows."""
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]


def concatenate_ranges(starts: IntArray, ends: IntArray) -> IntArray:
    sizes = ends - starts
    return np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())


def rank_within_class(classes: IntArray) -> IntArray:
    """Count, for each entry, the earlier entries of the same class."""
    order = np.argsort(classes, kind="stable")
    ranks = np.empty(len(classes), np.intp)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return ranks


def pack_pairs(firsts: IntArray, seconds: IntArray | int) -> IntArray:
    """Encode pairs of 32-bit integers as int64 keys with the same sort order."""
    return firsts.astype(np.int64) << 32 | seconds


def unpack_pairs(keys: IntArray) -> tuple[IntArray, IntArray]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def split_row_blocks(row_count: int, column_count: int, max_cells: int = 500_000) -> list[slice]:
    """Split the rows into blocks to process as dense matrices. The default fits the CPU cache."""
    height = max(max_cells // column_count, 1)
    return [slice(start, min(start + height, row_count)) for start in range(0, row_count, height)]


def select_top_columns(matrix: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
    """Return the columns and values of each row's largest entries, ties by lower column."""
    # For 8 of 150 columns, this is 8 times faster than a stable argsort.
    count = min(count, matrix.shape[1])
    remaining = np.array(matrix, dtype=np.float32)
    rows = np.arange(len(remaining))
    columns = np.empty((len(remaining), count), np.intp)
    values = np.empty((len(remaining), count), np.float32)
    for rank in range(count):
        columns[:, rank] = best = remaining.argmax(axis=1)
        values[:, rank] = remaining[rows, best]
        remaining[rows, best] = -np.inf
    return columns, values


def encode_one_hot(groups: IntArray) -> sparse.csr_array:
    from scipy import sparse

    return sparse.csr_array((np.ones(len(groups), np.float32), (np.arange(len(groups)), groups)))


def get_nonzero_indices(matrix: sparse.csr_matrix | sparse.csc_matrix, index: int) -> IntArray:
    """Return the stored indices of one row of a CSR matrix, or one column of a CSC matrix."""
    return matrix.indices[matrix.indptr[index] : matrix.indptr[index + 1]]
