"""`report`: collect the other features' results, and write the page."""

from datetime import datetime
from pathlib import Path

import numpy as np

from lfstudio.commands.analysis import analyze_lfs
from lfstudio.commands.compiler import load_last_expansion
from lfstudio.commands.exploration import load_exploration
from lfstudio.commands.labeling import get_current_snapshot
from lfstudio.commands.review_metrics import compute_review_status
from lfstudio.commands.snapshots import Snapshot
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import IntArray, find_indices
from lfstudio.core.errors import ProjectError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.paths import write_atomically
from lfstudio.core.progress import track_progress
from lfstudio.core.taxonomy import ABSTAIN, OTHER
from lfstudio.embedding.batch import Batch
from lfstudio.exploration.findings import Exploration
from lfstudio.report import message_views, page
from lfstudio.report.message_views import MAX_MAP_POINTS, MapColouring, MessageMap
from lfstudio.store.messages import StoredMessage


def write_report(state: ProjectState) -> Path:
    with state.lock():
        report = build_report(state)
        with track_progress("Writing the report"):
            write_atomically(state.paths.report, page.render_report(report))
        with state.transaction():
            state.store.set_metadata("reported", _hash_report_inputs(state))
    return state.paths.report


def refresh_report(state: ProjectState) -> Path:
    """Write the report, unless it exists and its inputs are unchanged."""
    get_current_snapshot(state)
    is_current = state.store.get_metadata("reported") == _hash_report_inputs(state)
    return state.paths.report if is_current and state.paths.report.exists() else write_report(state)


def build_message_map(state: ProjectState) -> MessageMap:
    snapshot = get_current_snapshot(state)
    messages = _load_reference_messages(state)[:MAX_MAP_POINTS]
    names, indices = _colour_by_intent(snapshot, messages)
    x, y, quotes = message_views.build_map_points(_create_batch(state, messages))
    return MessageMap(names, indices, x, y, quotes, [message.id for message in messages])


def build_report(state: ProjectState) -> page.Report:
    """Without intents, the report has only the results of `explore` and `expand`."""
    name = state.paths.name
    exploration, expansion = load_exploration(state), load_last_expansion(state)
    has_results = exploration or expansion or state.taxonomy.intents
    if not (state.store.messages.count_messages() and has_results):
        message, hint = "There is nothing to report on yet.", f"Start: lfstudio run {name} FILE"
        raise ProjectError(message, code="nothing_to_report", hint=hint)
    snapshot = get_current_snapshot(state) if state.taxonomy.intents else None
    messages = _load_reference_messages(state)
    labels, colourings, typical_keys = None, {}, set()
    if snapshot:
        names, indices = _colour_by_intent(snapshot, messages)
        labels = _summarize_labels(snapshot, _create_batch(state, messages), np.array(indices))
        colourings["intent"] = names, indices[:MAX_MAP_POINTS]
        typical_keys |= {key for proposal in labels.proposals for key in proposal.keys[:1]}
    if exploration:
        colourings["k-means cluster"] = _colour_by_cluster(exploration, messages[:MAX_MAP_POINTS])
        typical_keys |= {key for finding in exploration.findings for key in finding.keys[:1]}
    texts = {key: row.text for key, row in state.store.messages.get_by_keys(typical_keys).items()}
    points = message_views.build_map_points(_create_batch(state, messages[:MAX_MAP_POINTS]))
    return page.Report(name, labels, exploration, expansion, points, colourings, texts)


def _hash_report_inputs(state: ProjectState) -> str:
    latest, reviews = state.store.versions.get_latest(), state.store.reviews
    stored = state.store.annotations.get_proposals(), reviews.get_tasks(), reviews.get_answers()
    cached = load_exploration(state), load_last_expansion(state)
    return compute_digest(repr((latest and latest.number, stored, cached)))


def _summarize_labels(snapshot: Snapshot, batch: Batch, indices: IntArray) -> page.ReportLabels:
    """`indices` has the index in the taxonomy of each row's intent."""
    status = compute_review_status(snapshot)
    precisions = {estimate.name: estimate.precision for estimate in status.intents}
    counts = snapshot.version.intent_counts
    origins = snapshot.state.store.annotations.get_origins()
    proposals = snapshot.state.store.annotations.get_proposals()
    rows = [
        page.ReportIntent(
            intent,
            counts.get(intent.id, 0),
            message_views.select_typical_texts(batch, np.flatnonzero(indices == index)),
            origins[intent.id].flag if intent.id in origins else "",
            precisions.get(intent.name),
        )
        for index, intent in enumerate(snapshot.taxonomy.intents)
    ]
    return page.ReportLabels(
        created=datetime.fromisoformat(snapshot.version.created),
        themes=page.group_by_theme(rows),
        other_count=counts.get(OTHER, 0),
        abstained_count=counts.get(ABSTAIN, 0),
        precision=status.precision,
        caveats=[*status.stale_reasons, *status.notes],
        analysis=analyze_lfs(snapshot.state),
        contributions=page.count_contributions(rows, origins, proposals),
        proposals=proposals,
    )


def _load_reference_messages(state: ProjectState) -> list[StoredMessage]:
    """Order by text key, so that any prefix is a random sample."""
    messages = state.store.messages.get_by_keys(state.store.messages.get_reference_keys())
    return [messages[key] for key in sorted(messages)]


def _create_batch(state: ProjectState, messages: list[StoredMessage]) -> Batch:
    return Batch([message.text for message in messages], state.text_context, is_persistent=True)


def _colour_by_intent(snapshot: Snapshot, messages: list[StoredMessage]) -> MapColouring:
    positions, intent_ids = snapshot.load_intents()
    rows = find_indices(positions, np.array([message.position for message in messages], dtype=int))
    labels = np.where(rows < 0, ABSTAIN, intent_ids[rows]).tolist()
    intents = snapshot.taxonomy.intents
    indices = {intent.id: index for index, intent in enumerate(intents)}
    return [intent.name for intent in intents], [indices.get(label, -1) for label in labels]


def _colour_by_cluster(exploration: Exploration, messages: list[StoredMessage]) -> MapColouring:
    clusters = exploration.clusters
    names = [f"{number}: {cluster.name}" for number, cluster in enumerate(clusters, 1)]
    indices = {key: index for index, cluster in enumerate(clusters) for key in cluster.keys}
    return names, [indices.get(message.key, -1) for message in messages]
