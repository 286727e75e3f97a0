"""`forget`: erase messages from everything that the project stores."""

import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lfstudio.commands.corpus import load_partitions
from lfstudio.commands.review_tasks import delete_remote_tasks
from lfstudio.commands.snapshots import Snapshot, save_partition
from lfstudio.commands.state import ProjectState
from lfstudio.core.errors import InputError
from lfstudio.core.serialization import serializable
from lfstudio.labeling.propagation_model import delete_neighbour_cache
from lfstudio.lfs.editing import erase_texts
from lfstudio.store.versions import Version

_EXTERNAL_COPIES = [
    "git history and other clones, where a committed module held one of these texts",
    "the files that you imported, and exports, review files and reports that you copied",
]


@serializable("messages=message_count changed_files out_of_reach=remaining_copies")
@dataclass(frozen=True)
class ForgetSummary:
    message_count: int
    changed_files: list[str]
    remaining_copies: list[str]


def forget_messages(state: ProjectState, ids: Sequence[str]) -> ForgetSummary:
    """Erase messages. A text is retained if another message has it too."""
    with state.lock():
        store = state.store
        messages = store.messages.get_by_ids(ids)
        if missing := [id_ for id_ in ids if id_ not in messages]:
            raise InputError(f"There is no message with the id {missing[0]!r}. Nothing was erased.")
        server_copy = delete_remote_tasks(state, list(messages))
        with state.transaction() as transaction:
            store.messages.delete_messages(messages.values())
            store.reviews.delete_reviews(list(messages))
            texts = {message.key: message.text for message in messages.values()}
            for key in store.messages.get_by_keys(texts):
                del texts[key]
            store.annotations.delete_texts(texts)
            store.set_metadata("proposed", None)
            files, user_code_locations = erase_texts(state.files, list(texts.values()))
            transaction.set_files(files)
            positions = [message.position for message in messages.values()]
            for version in store.versions.list_versions():
                store.versions.save_version(_redact_version(state, version, positions, texts))
            store.versions.delete_unused_blobs()
            changed_files = sorted(path.name for path in transaction.get_file_changes())
            # Before the commit, so that the command can be repeated if it is killed here.
            _delete_derived_files(state, texts)
        store.purge_deleted_rows()
    copies = [server_copy] if server_copy else []
    copies += [f"your own code, in {location}" for location in user_code_locations]
    if any(state.paths.models.glob("*")):
        copies.append(f"the trained models in {state.paths.models}: train them again")
    return ForgetSummary(len(messages), changed_files, copies + _EXTERNAL_COPIES)


def _redact_version(
    state: ProjectState, version: Version, positions: Sequence[int], texts: dict[int, str]
) -> Version:
    """Remove the messages from `version`. Versions are otherwise immutable."""
    versions, snapshot = state.store.versions, Snapshot(state, version)
    partitions = []
    for partition in version.partitions:
        results = snapshot.load_partition(partition)
        rows = np.flatnonzero(~np.isin(results.positions, positions))
        if len(rows) != partition.message_count:
            partition = save_partition(state, results.select_rows(rows), "")
        partitions.append(partition)
    files = versions.save_files(erase_texts(snapshot.files, list(texts.values()))[0])
    annotations = json.loads(versions.read_blob(version.annotations_blob))
    annotations["reference"] = [key for key in annotations["reference"] if key not in texts]
    for name in ("examples", "reviews", "members"):
        annotations[name] = [entry for entry in annotations[name] if entry[0] not in texts]
    blob = versions.save_blob(json.dumps(annotations).encode())
    return replace(version, files=files, annotations_blob=blob, partitions=partitions)


def _delete_derived_files(state: ProjectState, keys: Collection[int]) -> None:
    """Delete the report and the caches, except other messages' vectors and partition caches.

    A partition that lost a message has a new cache directory, so its old one is deleted.
    """
    context = state.text_context
    context.embedder.delete_vectors(keys)
    state.paths.report.unlink(missing_ok=True)
    caches = [partition.create_batch().cache for partition in load_partitions(state)]
    context.cache.prune(caches)  # entries of an older release may describe the erased texts
    for cache in caches:
        delete_neighbour_cache(cache, keys, context.embedder.key)
    root = state.paths.cache
    retained = {*root.glob("encoder-*"), context.cache.directory, *(x.directory for x in caches)}
    for entry in [*root.glob("batches/*"), *root.glob("*")]:
        if entry.is_file():
            entry.unlink()
        elif entry not in retained:
            shutil.rmtree(entry)
