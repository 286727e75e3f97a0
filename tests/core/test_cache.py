from dataclasses import dataclass

import numpy as np
import pytest

from lfstudio.core import cache as cache_module
from lfstudio.core.cache import ArrayCache, compute_fingerprint

ARRAYS = {"values": np.arange(3)}


@dataclass(frozen=True)
class Parameters:
    alpha: float = 0.5


@pytest.fixture
def cache(tmp_path):
    return ArrayCache(tmp_path / "cache")


@pytest.fixture
def write_source(tmp_path, monkeypatch):
    """Replace the package's source by a temporary tree, and yield a function that edits it."""

    def write_file(name, content):
        path = tmp_path / "package" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        cache_module._hash_source.cache_clear()

    monkeypatch.setattr(cache_module, "_PACKAGE_DIRECTORY", tmp_path / "package")
    write_file("text/tokens.py", "original")
    yield write_file
    cache_module._hash_source.cache_clear()


def test_entry_is_computed_once_and_replaced_when_its_inputs_change(cache):
    computed = []

    def get_value(number):
        def compute():
            computed.append(number)
            return {"value": np.array(number)}

        return cache.get_or_compute("entry", (number,), compute)

    assert [get_value(number) for number in (1, 1, 2, 2)] == [{"value": n} for n in (1, 1, 2, 2)]
    assert computed == [1, 2]
    assert [path.name for path in cache.directory.iterdir()] == ["entry.npz"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((Parameters(),), (Parameters(0.6),)),
        (("ab", "c"), ("a", "bc")),
        ((1,), ("1",)),
        ((np.zeros(2, np.int32),), (np.zeros(2, np.float32),)),
        ((np.zeros((2, 3)),), (np.zeros((3, 2)),)),
        ((np.arange(5000) == 2500,), (np.arange(5000) == 2501,)),
    ],
)
def test_different_inputs_have_different_fingerprints(cache, first, second):
    cache.save("entry", first, ARRAYS)
    assert cache.load("entry", first) is not None
    assert cache.load("entry", second) is None
    assert compute_fingerprint(*first) != compute_fingerprint(*second)


@pytest.mark.parametrize("name", ["text/tokens.py", "text/names.txt", "ml/new.py"])
def test_source_change_invalidates_only_entries_that_track_code(cache, write_source, name):
    cache.save("tracked", (), ARRAYS)
    cache.save("vectors", (), ARRAYS, track_code=False)
    fingerprint = compute_fingerprint()
    write_source(name, "changed")
    assert cache.load("tracked", ()) is None
    assert cache.load("vectors", (), track_code=False) is not None
    assert compute_fingerprint() != fingerprint


def test_upgrade_of_a_text_library_invalidates_entries(cache, write_source, monkeypatch):
    cache.save("entry", (), ARRAYS)
    write_source("text/tokens.py", "original")
    assert cache.load("entry", ()) is not None
    monkeypatch.setattr(cache_module, "version", lambda _: "99.0")
    write_source("text/tokens.py", "original")
    assert cache.load("entry", ()) is None


def test_scoped_cache_depends_only_on_its_subpackage(tmp_path, write_source):
    cache = ArrayCache(tmp_path / "cache", "text")
    cache.save("entry", (), ARRAYS)
    write_source("ml/knn.py", "changed")
    assert cache.load("entry", ()) is not None
    write_source("text/tokens.py", "changed")
    assert cache.load("entry", ()) is None


def test_prune_deletes_unused_directories_and_stale_entries(cache, write_source):
    used, unused = cache / "used", cache / "unused"
    used.save("stale", (), ARRAYS)
    used.save("vectors", (), ARRAYS, track_code=False)
    write_source("text/tokens.py", "changed")
    for child in (used, unused, used / "nested"):
        child.save("current", (), ARRAYS)
    np.savez(used.directory / "unversioned.npz", **ARRAYS)
    cache.prune([used])
    remaining = {
        path.relative_to(cache.directory).as_posix() for path in cache.directory.rglob("*")
    }
    assert remaining == {"used", "used/current.npz", "used/vectors.npz"}


@pytest.mark.parametrize("length", [0, 3, 100, -30])
def test_truncated_entry_is_recomputed(cache, length):
    cache.save("entry", (), ARRAYS)
    path = cache.directory / "entry.npz"
    path.write_bytes(path.read_bytes()[:length])
    assert cache.load("entry", ()) is None
    cache.get_or_compute("entry", (), lambda: ARRAYS)
    assert cache.load("entry", ())["values"].tolist() == [0, 1, 2]


def test_unwritable_or_absent_directory_only_disables_caching(cache):
    cache.directory.touch()
    for disabled in (cache, ArrayCache()):
        assert disabled.get_or_compute("entry", (), lambda: ARRAYS) is ARRAYS
        assert disabled.load("entry", ()) is None


def test_record_round_trips_until_it_is_deleted(cache):
    cache.save_record("record", ("input",), Parameters(0.25))
    assert cache.load_record("record", ("input",), Parameters) == Parameters(0.25)
    assert cache.load_record("record", ("other",), Parameters) is None
    cache.delete("record")
    assert cache.load_record("record", ("input",), Parameters) is None
