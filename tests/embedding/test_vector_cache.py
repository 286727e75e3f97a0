from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lfstudio.core.arrays import hash_texts, normalize_vectors
from lfstudio.embedding import embedder
from lfstudio.embedding.embedder import Embedder, VectorStore
from lfstudio.embedding.encoder import Encoder
from lfstudio.embedding.model_files import EncoderSpec

TEXTS = [f"where is order {number}{'?' * (number % 4)}" for number in range(20)]


@pytest.fixture(scope="module")
def expected():
    return Embedder(EncoderSpec(), None).embed_texts(TEXTS)


@pytest.fixture
def encoded(monkeypatch):
    """Every text that reaches the real encoder."""
    recorded, encode = [], Encoder.encode_texts

    def record_texts(self, texts, advance):
        recorded.extend(texts)
        return encode(self, texts, advance)

    monkeypatch.setattr(Encoder, "encode_texts", record_texts)
    monkeypatch.setattr(embedder, "_CHUNK_SIZE", 5)
    return recorded


def embed_texts(directory, texts, **options):
    return Embedder(EncoderSpec(), directory).embed_texts(texts, **options)


def test_each_text_is_encoded_once(tmp_path, expected, encoded):
    embed_texts(tmp_path, TEXTS[:7] * 2)
    assert np.array_equal(embed_texts(tmp_path, TEXTS + TEXTS[::-1]), [*expected, *expected[::-1]])
    assert sorted(encoded) == sorted(TEXTS)


def test_cached_vectors_equal_fresh_ones_bytewise(tmp_path):
    assert embed_texts(tmp_path, TEXTS).tobytes() == embed_texts(tmp_path, TEXTS).tobytes()


def test_nothing_is_stored_without_persist(tmp_path):
    embed_texts(tmp_path, TEXTS, persist=False)
    assert not list(tmp_path.rglob("*"))


def test_interrupted_run_resumes(tmp_path, expected, encoded, monkeypatch):
    write = VectorStore.write_vectors

    def write_then_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(VectorStore, "write_vectors", write_then_stop)
        embed_texts(tmp_path, TEXTS)
    assert np.array_equal(embed_texts(tmp_path, TEXTS), expected)
    assert sorted(encoded) == sorted(TEXTS)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[:13],
        lambda data: data[:-768],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data[8:16] + data[:8] + data[16:],
        lambda data: bytes(len(data)),
    ],
)
def test_corrupt_segment_costs_only_its_own_texts(tmp_path, expected, encoded, corrupt):
    embed_texts(tmp_path, TEXTS)
    path = next(tmp_path.rglob("*.vectors"))
    path.write_bytes(corrupt(path.read_bytes()))
    for _ in range(2):
        assert np.array_equal(embed_texts(tmp_path, TEXTS), expected)
    assert len(encoded) == len(TEXTS) + 5


def test_open_embedder_survives_deletion_of_a_segment(tmp_path, expected):
    instance = Embedder(EncoderSpec(), tmp_path)
    instance.embed_texts(TEXTS)
    instance.embed_texts(TEXTS)
    next(tmp_path.rglob("*.vectors")).unlink()
    assert np.array_equal(instance.embed_texts(TEXTS), expected)


def test_deleting_vectors_covers_every_encoder(tmp_path, expected, encoded):
    embed_texts(tmp_path, TEXTS)
    key = hash_texts(TEXTS[:1])
    VectorStore(tmp_path / "encoder-older").write_vectors(key, expected[:1])
    (tmp_path / "encoder-older" / ".half-written.vectors").write_bytes(key.tobytes())
    vector = (expected[0] * 2**11).astype("<i2").tobytes()

    def read_segments():
        return b"".join(path.read_bytes() for path in tmp_path.rglob("*.vectors"))

    assert vector in read_segments()
    Embedder(EncoderSpec(), tmp_path).delete_vectors(key)
    assert vector not in read_segments()
    assert key.tobytes() not in read_segments()
    assert np.array_equal(embed_texts(tmp_path, TEXTS[1:]), expected[1:])
    assert len(encoded) == len(TEXTS)


def test_concurrent_writers_read_only_correct_vectors(tmp_path):
    expected = normalize_vectors(np.random.default_rng(0).normal(size=(300, 8)))

    def write_and_read(seed):
        store, random = VectorStore(tmp_path), np.random.default_rng(seed)
        for _ in range(15):
            keys = random.choice(300, 20, replace=False)
            store.write_vectors(keys, expected[keys])
            is_stored, vectors = store.read_vectors(np.arange(300))
            assert is_stored[keys].all()
            assert np.array_equal(vectors[is_stored], expected[is_stored])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_read, range(4)))


def test_vectors_survive_a_change_of_source(tmp_path, expected, encoded, monkeypatch):
    embed_texts(tmp_path, TEXTS)
    monkeypatch.setattr("lfstudio.core.cache._hash_source", lambda _: "upgraded")
    assert np.array_equal(embed_texts(tmp_path, TEXTS), expected)
    assert len(encoded) == len(TEXTS)


def test_cache_key_is_that_of_version_0_1_1():
    """Only a change to the vectors themselves may change it, through VECTOR_VERSION."""
    assert Embedder(EncoderSpec(revision="0123abc"), None).key == "encoder-6b1af86dd8a67c1b"
