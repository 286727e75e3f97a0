"""The studio's read-only queries: the project's status, and messages by search, intent or id."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lfstudio import commands
from lfstudio.analysis.metrics import ListedMessage, MessageListing, MessageSelection
from lfstudio.commands.corpus import load_annotations
from lfstudio.commands.labeling import get_current_snapshot, has_expired_votes
from lfstudio.commands.snapshots import is_current
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import sample_evenly
from lfstudio.core.errors import ServiceError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.serialization import serializable
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.manifest import hash_files

_CENTROID_SAMPLE_SIZE = 500  # messages of an intent; more barely move its centroid


@serializable("stamp=fingerprint messages=message_count version is_labelled")
@dataclass(frozen=True)
class ProjectStatus:
    fingerprint: str  # changes with the modules, messages, reviews and versions
    message_count: int
    version: int | None
    is_labelled: bool  # whether `version` is up to date


@serializable("url username password")
@dataclass(frozen=True)
class ReviewServer:
    """The Label Studio that a push would use. Only the local server has credentials here."""

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)


def get_status(state: ProjectState) -> ProjectStatus:
    """Return the status without waiting for a writer or running a module."""
    latest = state.store.versions.get_latest()
    message_count = state.store.messages.count_messages()
    version = latest.number if latest else None
    has_same_inputs = bool(latest and latest.partitions and is_current(state, latest))
    # Expiry is no part of the fingerprint, or an idle page would reload and relabel forever.
    is_labelled = has_same_inputs and not has_expired_votes(state)
    counts = (message_count, version, has_same_inputs, len(load_annotations(state).reviews))
    fingerprint = compute_digest(repr(counts), hash_files(state.files))
    return ProjectStatus(fingerprint, message_count, version, is_labelled)


def search_messages(state: ProjectState, words: str, limit: int, offset: int) -> MessageListing:
    list_messages = commands.analysis.list_messages
    first = list_messages(state, MessageSelection("uncovered", phrase=words), None, limit, offset)
    limit, offset = limit - len(first.messages), max(0, offset - first.total)
    rest = list_messages(state, MessageSelection("covered", phrase=words), None, limit, offset)
    return MessageListing(first.total + rest.total, first.messages + rest.messages)


def get_sample_messages(state: ProjectState, intent_name: str) -> list[str]:
    from lfstudio.report.message_views import select_typical_texts

    snapshot = get_current_snapshot(state)
    positions, intents = snapshot.load_intents()
    positions = positions[intents == state.taxonomy.get_intent(intent_name).id]
    if not len(positions):
        return []
    messages = snapshot.load_messages(sample_evenly(positions, _CENTROID_SAMPLE_SIZE))
    batch = Batch([message.text for message in messages], state.text_context)
    return select_typical_texts(batch, np.arange(len(batch)))


def get_messages(state: ProjectState, ids: Sequence[str]) -> MessageListing:
    """List the messages of `ids` that exist, without their votes."""
    stored = state.store.messages.get_by_ids(ids)
    messages = [ListedMessage(id_, stored[id_].text, None, {}, []) for id_ in ids if id_ in stored]
    return MessageListing(len(messages), messages)


def find_review_server() -> ReviewServer | None:
    from lfstudio.integrations.label_studio.connection import resolve_endpoint
    from lfstudio.integrations.label_studio.local_server import LocalServer

    try:
        url = resolve_endpoint().url
    except ServiceError:
        return None
    login = LocalServer().get_running_login()
    if login and login.url == url:
        return ReviewServer(url, login.username, login.password)
    return ReviewServer(url)
