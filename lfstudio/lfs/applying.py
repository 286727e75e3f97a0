"""Applying LFs to a batch.

A declarative LF's votes are cached by its arguments. A Python LF can read anything, so its votes
are cached only if it declares a `version`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lfstudio.core import arrays
from lfstudio.core.arrays import NO_INDICES, FloatArray, IntArray
from lfstudio.core.cache import ArrayCache
from lfstudio.core.errors import LFError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.labels import Votes
from lfstudio.core.taxonomy import ABSTAIN
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.loading import LFSet
from lfstudio.lfs.matching import embed_anchors, find_vetoed_rows, match_spec
from lfstudio.lfs.specs import NeighboursSpec

# Cached columns of LFs that were since edited or deleted. More speed up undo and enlarge the file.
MAX_UNUSED_COLUMNS = 200


class VoteColumn(NamedTuple):
    """One LF's votes on one batch. Only a Python LF has `intents`, one for each of `rows`."""

    rows: IntArray
    strengths: FloatArray
    vetoed_rows: IntArray = NO_INDICES
    intents: IntArray = NO_INDICES


def apply_lfs(lf_set: LFSet, batch: Batch) -> Votes:
    """Return the votes of all LFs, evaluating only those that the batch's cache lacks."""
    cached = _load_columns(batch.cache)
    keys = {lf.name: _compute_cache_key(lf_set, lf.name, batch) for lf in lf_set.lfs}
    used = {key: cached[key] for key in keys.values() if key in cached}
    hit_count = len(used)
    specs = [lf_set.specs[name] for name in keys if name in lf_set.specs and keys[name] not in used]
    embed_anchors(specs, batch.context.embedder, persist=batch.is_persistent)
    columns = []
    try:
        for name, key in keys.items():
            columns.append(used[key] if key in used else _evaluate_lf(lf_set, name, batch))
            if key is not None:
                used[key] = columns[-1]
    finally:
        if len(used) > hit_count:
            unused_keys = [key for key in cached if key not in used][:MAX_UNUSED_COLUMNS]
            _save_columns(batch.cache, used | {key: cached[key] for key in unused_keys})
    return _assemble_votes(len(batch), lf_set, columns)


def apply_lexical_lfs(lf_set: LFSet, batch: Batch) -> Votes:
    """Return the votes of all but the neighbours LFs, which would load the encoder."""
    lfs = tuple(lf for lf in lf_set.lfs if lf.kind != "neighbours")
    return apply_lfs(replace(lf_set, lfs=lfs), batch)


def _evaluate_lf(lf_set: LFSet, name: str, batch: Batch) -> VoteColumn:
    try:
        if spec := lf_set.specs.get(name):
            return VoteColumn(*match_spec(spec, batch), find_vetoed_rows(spec, batch))
        return lf_set.python_lfs[name].compute_votes(batch)
    except LFError as error:
        message = f"{name} ({lf_set.locations[name]}): {error.message}"
        raise LFError(message, code=error.code, hint=error.hint, **error.fields) from error


def _compute_cache_key(lf_set: LFSet, name: str, batch: Batch) -> str | None:
    """Return None for votes that are not cached. A spec's key omits the LF's name and intent."""
    if not batch.is_persistent:
        return None
    if name in lf_set.python_lfs:
        return lf_set.python_lfs[name].compute_cache_key(batch)
    spec = replace(lf_set.specs[name], intent=ABSTAIN)
    return compute_digest(batch.encoder_key if isinstance(spec, NeighboursSpec) else "", repr(spec))


def _load_columns(cache: ArrayCache) -> dict[str, VoteColumn]:
    """Return the cached columns by key, most recently used first."""
    if (entry := cache.load("votes", ())) is None:
        return {}
    fields = [
        [entry[name][start:end] for start, end in pairwise(entry[f"{name}_offsets"].tolist())]
        for name in VoteColumn._fields
    ]
    keys = entry["keys"].tobytes().decode().split()
    return dict(zip(keys, map(VoteColumn, *fields, strict=True), strict=True))


def _save_columns(cache: ArrayCache, columns: Mapping[str, VoteColumn]) -> None:
    entry = {"keys": np.frombuffer(" ".join(columns).encode(), np.uint8)}
    for name in VoteColumn._fields:
        values = [getattr(column, name) for column in columns.values()]
        entry[name] = np.concatenate(values or [NO_INDICES])
        entry[f"{name}_offsets"] = np.cumsum([0, *map(len, values)])
    cache.save("votes", (), entry)


def _assemble_votes(row_count: int, lf_set: LFSet, columns: Sequence[VoteColumn]) -> Votes:
    intents, vetoes = [NO_INDICES], [NO_INDICES]
    for lf, column in zip(lf_set.lfs, columns, strict=True):
        if lf.intent is None:
            intents.append(column.intents)
        else:
            intents.append(np.full(len(column.rows), lf.intent))
            vetoes.append(arrays.pack_pairs(column.vetoed_rows, lf.intent))
    rows = np.concatenate([NO_INDICES, *(column.rows for column in columns)], dtype=np.int32)
    strengths = np.concatenate([np.zeros(0, np.float32), *(column.strengths for column in columns)])
    vote_counts = [len(column.rows) for column in columns]
    order = np.argsort(rows.astype(np.min_scalar_type(row_count)), kind="stable")
    veto_keys = arrays.sort_unique(np.concatenate(vetoes, dtype=np.int64))
    lf_indices = np.repeat(np.arange(len(columns), dtype=np.int32), vote_counts)
    entries = rows, lf_indices, np.concatenate(intents, dtype=np.int32), strengths
    row, lf_index, intent, strength = (values[order] for values in entries)
    veto_row, veto_intent = arrays.unpack_pairs(veto_keys)
    return Votes(row_count, lf_set.lfs, row, lf_index, intent, strength, veto_row, veto_intent)
