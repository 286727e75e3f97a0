"""The disk cache, with the package's one invalidation rule.

An entry is one file per name. It is valid for the fingerprint of the inputs, parameters and source
code that produced it. A missing, corrupt or stale entry is recomputed and overwritten.
"""

import shutil
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs

from lfstudio.core.arrays import NamedArrays
from lfstudio.core.hashing import compute_digest
from lfstudio.core.paths import replace_atomically

type CacheInputs = tuple[object, ...]

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# An upgrade of one of these can change tokens, lemmas or matches.
_TEXT_LIBRARIES = ("pystemmer", "regex", "simplemma", "spacy")
_READ_ERRORS = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile)


def compute_fingerprint(*inputs: object) -> str:
    """Hash the package's source and `inputs`: bytes, arrays, or values with a complete repr."""
    return compute_digest(_hash_source(""), _hash_inputs(inputs))


@dataclass(frozen=True)
class ArrayCache:
    """A directory of `.npz` entries. Without a directory, nothing is stored.

    `source_scope` is the subpackage whose source the entries depend on, by default all of them.
    `track_code=False` is for encoder output, which `Embedder.key` versions instead.
    """

    directory: Path | None = None
    source_scope: str = ""

    def __truediv__(self, name: str) -> ArrayCache:
        return replace(self, directory=self.directory and self.directory / name)

    def get_or_compute(
        self, name: str, inputs: CacheInputs, compute: Callable[[], NamedArrays]
    ) -> NamedArrays:
        if (arrays := self.load(name, inputs)) is None:
            arrays = compute()
            self.save(name, inputs, arrays)
        return arrays

    def load(
        self, name: str, inputs: CacheInputs, *, track_code: bool = True
    ) -> NamedArrays | None:
        if self.directory is not None:
            path = self.directory / f"{name}.npz"
            with suppress(*_READ_ERRORS), path.open("rb") as file, np.load(file) as entry:
                if entry["_fingerprint"].tolist() == self._make_fingerprint(inputs, track_code):
                    return {key: entry[key] for key in entry if key != "_fingerprint"}
        return None

    def save(
        self, name: str, inputs: CacheInputs, arrays: NamedArrays, *, track_code: bool = True
    ) -> None:
        if self.directory is not None:
            fingerprint = np.array(self._make_fingerprint(inputs, track_code))
            path = self.directory / f"{name}.npz"
            # A read-only or full disk, or a concurrent `prune`, costs only a recomputation.
            with suppress(OSError), replace_atomically(path) as temporary_path:
                np.savez(temporary_path, allow_pickle=False, _fingerprint=fingerprint, **arrays)

    def load_record[T](self, name: str, inputs: CacheInputs, cls: type[T]) -> T | None:
        """Return the dataclass that `save_record` stored, if it is still valid."""
        if (entry := self.load(name, inputs)) is None:
            return None
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_json(entry["json"].tobytes())

    def save_record(self, name: str, inputs: CacheInputs, record: object) -> None:
        from pydantic import TypeAdapter

        content = TypeAdapter(type(record)).dump_json(record)
        self.save(name, inputs, {"json": np.frombuffer(content, np.uint8)})

    def delete(self, name: str) -> None:
        if self.directory is not None:
            (self.directory / f"{name}.npz").unlink(missing_ok=True)

    def prune(self, keep: Iterable[ArrayCache]) -> None:
        """Delete all subdirectories but `keep`, and in those the entries that other code wrote."""
        retained = {child.directory for child in keep}
        for directory in self.directory.glob("*/") if self.directory else ():
            for path in directory.glob("[!.]*") if directory in retained else [directory]:
                if path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                elif not self._is_from_current_code(path):
                    path.unlink(missing_ok=True)

    def _is_from_current_code(self, path: Path) -> bool:
        with suppress(*_READ_ERRORS), path.open("rb") as file, np.load(file) as entry:
            return entry["_fingerprint"][0] in ("", _hash_source(self.source_scope))
        return False

    def _make_fingerprint(self, inputs: CacheInputs, track_code: bool) -> list[str]:
        return [_hash_source(self.source_scope) if track_code else "", _hash_inputs(inputs)]


def get_user_cache(subpackage: str) -> ArrayCache:
    """Return the cache that all projects share, for results of one subpackage's code alone."""
    return ArrayCache(platformdirs.user_cache_path("lfstudio") / subpackage, subpackage)


@cache
def _hash_source(subpackage: str) -> str:
    """Hash modules and word lists. A list of the relevant files would go stale unnoticed."""
    paths = sorted((_PACKAGE_DIRECTORY / subpackage).rglob("[!.]*"))
    sources = (path.read_bytes() for path in paths if path.suffix in (".py", ".txt"))
    return compute_digest(*map(version, _TEXT_LIBRARIES), *sources)


def _hash_inputs(inputs: CacheInputs) -> str:
    parts: list[str | bytes] = []
    for value in inputs:
        if isinstance(value, np.ndarray):
            parts += [f"{value.dtype}{value.shape}", value.tobytes()]
        else:
            parts.append(value if isinstance(value, bytes) else repr(value))
    return compute_digest(*parts)
