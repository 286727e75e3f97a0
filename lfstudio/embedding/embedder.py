"""Embedding through a disk cache that is keyed by text and model."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from lfstudio.core.arrays import GRID_SCALE, BoolArray, FloatArray, IntArray, hash_texts
from lfstudio.core.hashing import compute_digest
from lfstudio.core.paths import write_atomically
from lfstudio.core.progress import track_progress
from lfstudio.embedding.model_files import EncoderSpec, pin_revision

if TYPE_CHECKING:
    from lfstudio.embedding.encoder import Encoder

# Vectors cost too much to recompute at every upgrade, so their key has this in place of the
# source's fingerprint. Increment it with any change to a vector, including to text preprocessing.
VECTOR_VERSION = "2"
# Texts encoded between writes. More fill batches better; fewer lose less work to an interruption.
_CHUNK_SIZE = 4096
_SEGMENT_NAME = re.compile(r"\d{1,6}-[0-9a-f]{32}\.vectors")
_KEY_DTYPE = np.dtype("<i8")
# int16 holds the grid of `normalize_vectors` exactly, and converts much faster than float16.
_COMPONENT_DTYPE = np.dtype("<i2")
# One index spans all segments: at a million vectors, searching each makes reads 4 times slower.
# New segments go in a second, small index. Beyond this many, the main index is rebuilt.
_MAX_RECENT_SEGMENTS = 32

_load_lock = threading.Lock()


@dataclass(eq=False)
class Embedder:
    """An encoder that is loaded only when a text is missing from the cache."""

    spec: EncoderSpec
    cache_directory: Path | None
    device: str = "cpu"

    @cached_property
    def key(self) -> str:
        """Identifies all that a vector depends on but its text. Valid as a file name."""
        digest = compute_digest(VECTOR_VERSION, self._pinned_spec.revision, self.device)
        return f"encoder-{digest[:16]}"

    def embed_texts(self, texts: Sequence[str], persist: bool = True) -> FloatArray:
        """Return a row per text, as from `normalize_vectors`. `persist` stores the new ones."""
        keys, store = hash_texts(texts), self._store
        hits, vectors = store.read_vectors(keys) if store else (np.zeros(len(keys), bool), None)
        if vectors is None:
            vectors = np.empty((len(keys), self.load_encoder().dimension), dtype=np.float32)
        missing = np.flatnonzero(~hits)
        if not len(missing):
            return vectors
        _, firsts, inverse = np.unique(keys[missing], return_index=True, return_inverse=True)
        distinct = missing[firsts]
        # Sorting by length makes for full batches within a chunk.
        rows = distinct[np.argsort([len(texts[row]) for row in distinct.tolist()], kind="stable")]
        encoder = self.load_encoder()
        with track_progress("Embedding", len(rows)) as advance:
            for start in range(0, len(rows), _CHUNK_SIZE):
                chunk = rows[start : start + _CHUNK_SIZE]
                vectors[chunk] = encoder.encode_texts([texts[i] for i in chunk.tolist()], advance)
                if persist and store:
                    store.write_vectors(keys[chunk], vectors[chunk])
        is_duplicate = missing != distinct[inverse]
        vectors[missing[is_duplicate]] = vectors[distinct[inverse[is_duplicate]]]
        return vectors

    def embed_tokens(self, texts: Sequence[str]) -> list[FloatArray]:
        """Return a matrix of tokens by dimension for each text. These are never cached."""
        return self.load_encoder().encode_tokens(texts)

    def load_encoder(self) -> Encoder:
        with _load_lock:
            return _load_encoder(self._pinned_spec, self.device)

    def delete_vectors(self, keys: IntArray | Iterable[int]) -> None:
        """Delete these texts' cached vectors, for all encoders."""
        if self.cache_directory is not None:
            deleted_keys = np.fromiter(keys, dtype=np.int64)
            for directory in self.cache_directory.glob("encoder-*"):
                VectorStore(directory).delete_vectors(deleted_keys)

    @cached_property
    def _pinned_spec(self) -> EncoderSpec:
        return pin_revision(self.spec)

    @cached_property
    def _store(self) -> VectorStore | None:
        return VectorStore(self.cache_directory / self.key) if self.cache_directory else None


@cache
def get_shared_embedder(spec: EncoderSpec) -> Embedder:
    """Return the process-wide embedder, for LFs that are called outside a project."""
    return Embedder(spec, None)


@lru_cache(maxsize=2)
def _load_encoder(spec: EncoderSpec, device: str) -> Encoder:
    from lfstudio.embedding.encoder import Encoder

    return Encoder(spec, device)


@dataclass(frozen=True)
class _KeyIndex:
    """Sorted `keys`, and for each the index of its segment in `names` and its row there."""

    names: list[str]
    keys: IntArray
    segments: IntArray
    rows: IntArray

    def locate_keys(self, queries: IntArray) -> Iterator[tuple[str, IntArray, IntArray]]:
        """Yield each segment that has any query, their indices in `queries`, and their rows."""
        if not len(self.keys):
            return
        indices = np.searchsorted(self.keys, queries).clip(max=len(self.keys) - 1)
        segments = np.where(self.keys[indices] == queries, self.segments[indices], -1)
        for segment in np.unique(segments[segments >= 0]):
            matches = np.flatnonzero(segments == segment)
            yield self.names[segment], matches, self.rows[indices[matches]]


class VectorStore:
    """One encoder's vectors by text key, in immutable, content-addressed segment files.

    A segment holds its keys, then its vectors, and is written atomically. So processes can share
    a directory, and a killed one loses at most one segment. Only the keys stay in memory.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._indexes = (self._build_index([]),) * 2
        self._verified: set[str] = set()

    def read_vectors(self, keys: IntArray) -> tuple[BoolArray, FloatArray | None]:
        """Return a mask of the stored keys and, if there is any, a matrix with their rows."""
        is_stored = np.zeros(len(keys), dtype=bool)
        vectors = None
        for index in self._refresh_indexes():
            for name, matches, rows in index.locate_keys(keys):
                if (components := self._map_segment(name)) is None:
                    continue
                if vectors is None:
                    vectors = np.zeros((len(keys), components.shape[1]), dtype=np.float32)
                vectors[matches] = components[rows]
                is_stored[matches] = True
        if vectors is not None:
            vectors /= GRID_SCALE
        return is_stored, vectors

    def write_vectors(self, keys: IntArray, vectors: FloatArray) -> None:
        components = (vectors * GRID_SCALE).astype(_COMPONENT_DTYPE)
        content = keys.astype(_KEY_DTYPE).tobytes() + components.tobytes()
        write_atomically(self.directory / _format_segment_name(len(keys), content), content)

    def delete_vectors(self, keys: IntArray) -> None:
        """Leave no copy of these vectors, even in a corrupt or partially written file."""
        for temporary_path in self.directory.glob(".*.vectors"):
            temporary_path.unlink(missing_ok=True)
        self._verified.clear()
        for name in self._list_segments():
            components, stored_keys = self._map_segment(name), self._read_keys(name)
            is_retained = ~np.isin(stored_keys, keys)
            if components is None or is_retained.all():
                continue
            if is_retained.any():
                self.write_vectors(stored_keys[is_retained], components[is_retained] / GRID_SCALE)
            del components  # Windows can't delete a file that is mapped.
            (self.directory / name).unlink(missing_ok=True)

    def _list_segments(self) -> set[str]:
        return set(filter(_SEGMENT_NAME.fullmatch, (p.name for p in self.directory.glob("*"))))

    def _refresh_indexes(self) -> tuple[_KeyIndex, _KeyIndex]:
        (main, recent), names = self._indexes, self._list_segments()
        added = sorted(names.difference(main.names))
        if len(added) > _MAX_RECENT_SEGMENTS or not names.issuperset(main.names):
            main, added = self._build_index(sorted(names)), []
        if added != recent.names:
            recent = self._build_index(added)
        self._indexes = (main, recent)
        return main, recent

    def _build_index(self, names: list[str]) -> _KeyIndex:
        keys_by_segment = [self._read_keys(name) for name in names]
        sizes = np.array([len(keys) for keys in keys_by_segment], dtype=np.int64)
        keys = np.concatenate([np.empty(0, _KEY_DTYPE), *keys_by_segment])
        order = np.argsort(keys)
        segments = np.repeat(np.arange(len(names), dtype=np.int32), sizes)[order]
        rows = order - (np.cumsum(sizes) - sizes)[segments]
        return _KeyIndex(names, keys[order], segments, rows.astype(np.int32))

    def _read_keys(self, name: str) -> IntArray:
        try:
            return np.fromfile(self.directory / name, _KEY_DTYPE, _parse_row_count(name))
        except FileNotFoundError:
            return np.empty(0, _KEY_DTYPE)

    def _map_segment(self, name: str) -> IntArray | None:
        """Memory-map a segment's vectors. Delete it if its checksum doesn't match its name."""
        path, count = self.directory / name, _parse_row_count(name)
        try:
            content = np.memmap(path, mode="r")
            if name not in self._verified and name != _format_segment_name(count, content.data):
                del content
                raise ValueError(f"{path} is corrupt")
        except FileNotFoundError, ValueError:
            path.unlink(missing_ok=True)
            # The index may hold corrupt keys, and the same name may be written again.
            self._indexes = (self._build_index([]),) * 2
            return None
        self._verified.add(name)
        return content[count * _KEY_DTYPE.itemsize :].view(_COMPONENT_DTYPE).reshape(count, -1)


def _format_segment_name(row_count: int, content: bytes | memoryview) -> str:
    return f"{row_count}-{xxhash.xxh3_128_hexdigest(content)}.vectors"


def _parse_row_count(segment_name: str) -> int:
    return int(segment_name.partition("-")[0])
