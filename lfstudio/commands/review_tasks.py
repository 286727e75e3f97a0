"""Creating and tracking review tasks, for Label Studio and review files alike.

The functions that save must be called inside a transaction.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lfstudio.commands.corpus import Annotations, load_annotations, load_reference
from lfstudio.commands.snapshots import Snapshot
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import IntArray
from lfstudio.core.errors import LfstudioError
from lfstudio.core.hashing import hash_text
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import from_dict
from lfstudio.core.taxonomy import ABSTAIN, normalize_name
from lfstudio.embedding.batch import Batch
from lfstudio.integrations.label_studio.tasks import ReviewItem
from lfstudio.ml.calibration import PlattCalibration
from lfstudio.ml.reference import ReferenceSet
from lfstudio.review.sampling import CandidatePool, sample_audit_rows, select_informative_rows
from lfstudio.store.annotations import AuditSample, ReviewChannel, ReviewTask
from lfstudio.store.results import LabelingResults

if TYPE_CHECKING:
    from lfstudio.integrations.label_studio.remote_project import LabelStudioProject, TaskListing

MARKER_KEY = "review_marker"  # the random string that identifies this project on a server
_SERVER_URLS_KEY = "review_boards"  # the server URL of each Label Studio project that has tasks


def list_open_tasks(
    state: ProjectState, channel: ReviewChannel, excluded_ids: Collection[str] = ()
) -> list[ReviewTask]:
    """Return the tasks that are not answered, skipped or deleted, oldest first."""
    closed_ids = {*state.store.reviews.get_answers(), *excluded_ids}
    return [
        task
        for id_, task in state.store.reviews.get_tasks().items()
        if task.channel == channel and not task.is_withdrawn and id_ not in closed_ids
    ]


def add_tasks(snapshot: Snapshot, channel: ReviewChannel, count: int, *, audit: bool) -> None:
    """Save up to `count` more open tasks."""
    if audit:
        # A sample may include messages that are already reviewed, and those open no task.
        while count > 0 and (opened := _add_audit_sample(snapshot, channel, count)) is not None:
            count -= opened
    elif count > 0:
        with track_progress("Choosing messages"):
            pool, positions = load_candidate_pool(snapshot)
            selected = positions[select_informative_rows(pool, count)].tolist() if pool else []
        snapshot.state.store.reviews.save_tasks(create_tasks(snapshot, selected, channel))


def create_tasks(
    snapshot: Snapshot, positions: Sequence[int], channel: ReviewChannel
) -> list[ReviewTask]:
    predictions = _get_predictions(snapshot, snapshot.load_results(positions))
    blank = ReviewTask("", channel, snapshot.number, ABSTAIN, 0.0, snapshot.taxonomy.next_id)
    return [
        replace(blank, message_id=message.id, **predictions.get(message.position, {}))
        for message in snapshot.load_messages(positions)
    ]


def prepare_items(snapshot: Snapshot, tasks: Sequence[ReviewTask]) -> list[ReviewItem]:
    """Return the tasks with this version's predictions, and save what the reviewers will see."""
    store, taxonomy = snapshot.state.store, snapshot.taxonomy
    messages = store.messages.get_by_ids(task.message_id for task in tasks)
    results = snapshot.load_results(message.position for message in messages.values())
    labels, votes = results.predicted, results.votes
    classes, probabilities = labels.classes.tolist(), labels.probabilities.tolist()
    predictions = _get_predictions(snapshot, results)
    rows = {position: row for row, position in enumerate(predictions)}
    votes_by_row = defaultdict(list)
    for row, lf, intent in np.column_stack([votes.row, votes.lf, votes.intent]).tolist():
        votes_by_row[row].append((votes.lfs[lf].name, intent))
    items, updated_tasks = [], []
    for task in tasks:
        message = messages[task.message_id]
        item = ReviewItem(message.id, message.text, task.is_held_out, {})
        if (row := rows.get(message.position)) is not None:
            pairs = zip(classes[row], probabilities[row], strict=True)
            candidates = {id_: round(p, 4) for id_, p in pairs if id_ != ABSTAIN}
            intents = tuple(id_ for id_ in labels.intents[row].tolist() if id_ != ABSTAIN)
            item = replace(item, candidates=candidates, intents=intents, votes=votes_by_row[row])
            if task.version != snapshot.number:
                task = replace(task, version=snapshot.number, next_intent=taxonomy.next_id)
                updated_tasks.append(replace(task, **predictions[message.position]))
        items.append(item)
    store.reviews.save_tasks(updated_tasks)
    store.reviews.save_intent_names({normalize_name(n): id_ for id_, n in taxonomy.names.items()})
    return items


def _get_predictions(snapshot: Snapshot, results: LabelingResults) -> dict[int, dict[str, Any]]:
    """Return a task's fields by position: the top class and its uncalibrated probability."""
    labels = results.predicted
    calibration = from_dict(PlattCalibration, snapshot.version.calibration)
    confidence = calibration.inverse_transform(labels.probabilities[:, 0]).round(6).tolist()
    rows = zip(results.positions.tolist(), labels.classes[:, 0].tolist(), confidence, strict=True)
    return {position: {"predicted": id_, "confidence": p} for position, id_, p in rows}


def load_candidate_pool(snapshot: Snapshot) -> tuple[CandidatePool | None, IntArray]:
    """Return the candidates for active learning, if any is labeled, and their positions."""
    state, store = snapshot.state, snapshot.state.store
    annotations = load_annotations(state, snapshot.taxonomy)
    candidates = _load_candidates(state, annotations)
    batch, keys = candidates.batch, candidates.batch.keys.tolist()
    messages = store.messages.get_by_keys(keys)
    positions = np.array([messages[key].position if key in messages else 0 for key in keys], int)
    results = snapshot.load_results(positions)
    if not len(results.positions):
        return None, positions
    is_labeled = np.isin(positions, results.positions)
    rows = np.where(is_labeled, np.searchsorted(results.positions, positions), 0)
    used_texts = {m.text for m in store.messages.get_by_ids(store.reviews.get_tasks()).values()}
    used_texts |= {example.text for example in annotations.training_examples.values()}
    pool = CandidatePool(
        batch.vectors,
        candidates.neighbours,
        results.predicted.probabilities[rows],
        is_labeled & np.array([bool(t.strip()) and t not in used_texts for t in batch.texts]),
        Batch(sorted(used_texts), state.text_context).vectors if used_texts else batch.vectors[:0],
    )
    return pool, positions


def _load_candidates(state: ProjectState, annotations: Annotations) -> ReferenceSet:
    """Use the reference set, whose kNN graph is cached, unless it lacks newer messages."""
    reference = load_reference(state, annotations)
    keys = state.store.messages.get_lowest_keys(state.settings.reference_size)
    if np.isin(keys, reference.batch.keys).all():
        return reference
    messages = state.store.messages.get_by_keys(keys)
    batch = Batch([messages[key].text for key in keys], state.text_context)
    return ReferenceSet(batch, np.ones(len(keys), dtype=bool))


def _add_audit_sample(snapshot: Snapshot, channel: ReviewChannel, count: int) -> int | None:
    """Draw one sample. Return how many of its tasks are open, or None if no message is left."""
    store = snapshot.state.store
    tasks, answers = store.reviews.get_tasks(), store.reviews.get_answers()
    audited = store.messages.get_by_ids(id_ for id_, task in tasks.items() if task.is_audit)
    predicted, last_position = [], 0
    for partition in snapshot.iter_partitions():
        predicted.append(partition.positions[partition.get_predicted_rows()])
        last_position = max(last_position, int(partition.positions.max(initial=0)))
    population = np.setdiff1d(np.concatenate(predicted), [m.position for m in audited.values()])
    if not len(population):
        return None
    number = len(store.reviews.get_audit_samples()) + 1
    seed = hash_text(f"{snapshot.version.input_digest} {number}")
    rows, probability = sample_audit_rows(len(population), count, seed)
    sample = AuditSample(number, snapshot.number, last_position, probability)
    store.reviews.save_audit_sample(sample)
    audits = []
    for task in create_tasks(snapshot, population[rows].tolist(), channel):
        task = replace(task, audit_sample=number, inclusion_probability=probability)
        if earlier := tasks.get(task.message_id):
            # Excluding the messages that active learning selected would bias the estimate upward.
            is_reviewed = any(answer.intents for answer in answers.get(task.message_id, ()))
            task = replace(
                task,
                server_project=None if earlier.is_withdrawn else earlier.server_project,
                released_after=snapshot.number if is_reviewed else None,
            )
        audits.append(task)
    store.reviews.save_tasks(audits)
    return sum(task.message_id not in answers for task in audits)


def get_server_urls(state: ProjectState) -> dict[str, str]:
    return dict(state.store.get_metadata(_SERVER_URLS_KEY) or {})


def format_urls(server_urls: Mapping[str, str]) -> str:
    return ", ".join(sorted(set(server_urls.values())))


def record_listing(state: ProjectState, remote: LabelStudioProject, listing: TaskListing) -> None:
    """Save which tasks the server has. One that a user deleted there is never sent again."""
    server_urls = get_server_urls(state) | {remote.name: remote.connection.url}
    state.store.set_metadata(_SERVER_URLS_KEY, server_urls)
    changed = []
    for id_, task in state.store.reviews.get_tasks().items():
        if id_ in listing or task.server_project == remote.name:
            current = replace(task, server_project=remote.name, is_withdrawn=id_ not in listing)
            if current != task:
                changed.append(current)
    state.store.reviews.save_tasks(changed)


def delete_remote_tasks(state: ProjectState, message_ids: Collection[str]) -> str | None:
    """Delete these messages' tasks from Label Studio. Return a warning if some may remain."""
    from lfstudio.integrations.label_studio import connection, remote_project

    tasks, server_urls = state.store.reviews.get_tasks(), get_server_urls(state)
    pushed_ids = {id_ for id_, t in tasks.items() if t.channel == "server" or t.server_project}
    sent_ids = [id_ for id_ in message_ids if id_ in pushed_ids]
    if not (sent_ids and server_urls):
        return None
    reason = "That isn't the server in use now, or its project is gone."
    try:
        with connection.LabelStudioConnection() as server:
            if remote := remote_project.find_project(server, state.store.get_metadata(MARKER_KEY)):
                remote.delete_tasks(sent_ids)
                server_urls.pop(remote.name, None)
    except LfstudioError as error:
        reason = str(error)
    if not server_urls:
        return None
    return (
        f"Label Studio at {format_urls(server_urls)} may still hold the tasks whose message_id is "
        f"{', '.join(sent_ids)}: delete them there. {reason}"
    )
