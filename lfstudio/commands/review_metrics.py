"""What a project's reviews measure: audited precision, calibration, and contradicted LFs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lfstudio.commands.corpus import load_annotations
from lfstudio.commands.snapshots import Snapshot
from lfstudio.commands.state import ProjectState
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.serialization import from_dict
from lfstudio.core.taxonomy import ABSTAIN
from lfstudio.ml import calibration
from lfstudio.review import audits
from lfstudio.review.audits import AuditSet, ContradictedLF, ContradictedVote, DisputedAnswer
from lfstudio.store.annotations import ReviewTask

CONTRADICTION_SAMPLE_COUNT = 3


def compute_review_status(snapshot: Snapshot) -> audits.ReviewStatus:
    audit_set = _load_audits(snapshot)
    labels, votes = audit_set.results.predicted, audit_set.results.votes
    rows = np.flatnonzero(audit_set.is_resolved)
    labeled_rows = rows[labels.intent[rows] != ABSTAIN]
    intents, top_classes = labels.intent[labeled_rows], labels.classes[rows, 0]
    intent_names = [snapshot.taxonomy.names[id_] for id_ in intents.tolist()]
    is_audited = audit_set.is_resolved[votes.row]
    lf_names = [votes.lfs[lf].name for lf in votes.lf[is_audited].tolist()]
    calibrator = from_dict(calibration.PlattCalibration, snapshot.version.calibration)
    is_correct = audit_set.check_intents(top_classes, rows)
    confidence = labels.probabilities[rows, 0]
    error = calibration.compute_calibration_error(confidence, is_correct) if len(rows) else None
    return audits.ReviewStatus(
        version=snapshot.number,
        tasks=_count_tasks(snapshot.state),
        audit_count=len(rows),
        precision=audit_set.estimate_precision(intents, labeled_rows),
        accuracy=audit_set.estimate_precision(top_classes, rows),
        calibration_review_count=calibrator.review_count,
        calibration_error=error,
        intents=audit_set.estimate_by_name(intent_names, intents, labeled_rows),
        lfs=audit_set.estimate_by_name(lf_names, votes.intent[is_audited], votes.row[is_audited]),
        disputes=list(_iter_disputes(snapshot.state)),
        stale_reasons=audit_set.stale_reasons,
        notes=list(_iter_notes(snapshot, audit_set)),
    )


def build_precision_filter(snapshot: Snapshot, min_precision: float) -> audits.PrecisionFilter:
    """Return the filter that keeps most labels at `min_precision`, with 95% confidence."""
    name = snapshot.state.paths.name
    if not 0 < min_precision < 1:
        message = f"The minimum precision must be between 0 and 1, not {min_precision}."
        hint = "--min-precision takes a fraction such as 0.95."
        raise InputError(message, code="min_precision_invalid", hint=hint, precision=min_precision)
    audit_set = _load_audits(snapshot)
    if audit_set.stale_reasons:
        message = f"The audits don't represent these labels. {' '.join(audit_set.stale_reasons)}"
        raise ProjectError(message, code="audits_stale")
    positions = audit_set.results.positions.tolist()
    partitions = snapshot.iter_partitions()
    scores = np.concatenate(
        [audits.compute_scores(p.predicted)[p.get_predicted_rows(positions)] for p in partitions]
    )
    if not len(labeled_scores := scores[scores >= 0]):
        return audits.PrecisionFilter(1.0)
    labels = audit_set.results.predicted
    # Skips and disputes are likelier on wrong labels, so they count as errors.
    is_correct = audit_set.check_intents(labels.intent)
    thresholds = audits.choose_thresholds(labeled_scores)
    audit_scores = audits.compute_scores(labels)
    counts = audits.count_audits(thresholds, audit_scores, is_correct, audit_set.weights)
    if (threshold := counts.find_threshold(min_precision)) is not None:
        return audits.PrecisionFilter(threshold)

    audit_count = len(audit_set.tasks)
    if counts.audit_counts[-1]:
        total = counts.estimate_sample_size(min_precision, audit_count)
    else:
        sample_size = audits.compute_min_sample_size(min_precision)
        total = audit_count + math.ceil(sample_size * len(scores) / len(labeled_scores))
    message, hint = f"{audit_count:,} audits don't support a precision of {min_precision:g}.", ""
    missing_count = total and total - audit_count
    if unresolved := int((~audit_set.is_resolved).sum()):
        message += f" {unresolved:,} are skipped or disputed, and count as errors until answered."
    if total is None:
        message += (
            " At the observed error rates, no number of audits would: even the most confident "
            "labels are wrong too often. Lower the precision, or improve the labels first."
        )
    elif total > len(scores):
        message += " It would take more audits than there are messages: review them all."
    else:
        condition = "at the observed error rates" if audit_count else "if none finds an error"
        message += f" It would take about {missing_count:,} more, {condition}."
        hint = f"Run `lfstudio review push {name} --audit --count {missing_count}`."
    raise ProjectError(message, code="audits_insufficient", hint=hint, missing_count=missing_count)


def fit_review_calibration(state: ProjectState) -> calibration.PlattCalibration:
    """Fit on the predictions of released audits. Other reviews aren't a random sample."""
    tasks = state.store.reviews.get_tasks()
    reviews = [review for review in load_annotations(state).reviews if not review.is_held_out]
    versions = np.array([tasks[review.message.id].version for review in reviews])
    review_weights = calibration.compute_review_weights(versions)
    samples = [
        (task.confidence, state.taxonomy.resolve_id(task.predicted) in review.intents, weight)
        for review, weight in zip(reviews, review_weights, strict=True)
        if (task := tasks[review.message.id]).is_audit and task.predicted != ABSTAIN
    ]
    confidence, is_correct, weights = np.reshape(samples, (-1, 3)).T
    return calibration.fit_platt_calibration(confidence, is_correct.astype(bool), weights)


def find_contradicted_lfs(state: ProjectState) -> list[ContradictedLF]:
    """Return the user LFs that reviews contradict in the latest version, most errors first.

    Held-out audits are excluded, and so are generated LFs, which the compiler corrects.
    """
    version = state.store.versions.get_latest()
    if version is None or not version.partitions:
        return []
    snapshot = Snapshot(state, version)
    annotations = load_annotations(state, snapshot.taxonomy)
    reviews = {r.message.position: r for r in annotations.reviews if not r.is_held_out}
    if not reviews:
        return []
    from lfstudio.lfs.editing import WorkingCopy

    results = snapshot.load_results(reviews)
    names, votes = snapshot.taxonomy.names, results.votes
    errors = defaultdict(list)
    entries = np.column_stack([results.positions[votes.row], votes.lf, votes.intent])
    for position, lf, intent in entries.tolist():
        message, true_intents = reviews[position].message, reviews[position].intents
        if intent not in true_intents:
            true_names = [names[id_] for id_ in true_intents]
            errors[lf].append(ContradictedVote(message.id, message.text, names[intent], true_names))
    source = WorkingCopy(snapshot.files)
    generated_names = {
        f"{source.manifest.modules[intent]}.{variable}"
        for intent in snapshot.taxonomy.classes
        for variable in source.list_untouched(intent)
    }
    vote_counts = np.bincount(votes.lf).tolist()
    contradicted = [
        ContradictedLF(name, len(samples), vote_counts[lf], samples[:CONTRADICTION_SAMPLE_COUNT])
        for lf, samples in errors.items()
        if (name := votes.lfs[lf].name) not in generated_names
    ]
    return sorted(contradicted, key=lambda item: (-item.error_count, item.lf))


def _load_audits(snapshot: Snapshot) -> AuditSet:
    """An audit scores the versions from the one it was sampled in until one trains on it."""
    store, number = snapshot.state.store, snapshot.number
    samples = {s.number: s for s in store.reviews.get_audit_samples() if s.version <= number}
    all_tasks = store.reviews.get_tasks()
    sample_numbers = {
        id_: task.audit_sample
        for id_, task in all_tasks.items()
        if task.audit_sample in samples and number <= (task.released_after or number)
    }
    annotations = load_annotations(snapshot.state, snapshot.taxonomy)
    answered = store.messages.get_by_ids(sample_numbers.keys() & store.reviews.get_answers().keys())
    ids = {m.position: m.id for m in answered.values() if m.key not in annotations.examples}
    results = snapshot.load_results(ids)
    tasks = [all_tasks[ids[position]] for position in results.positions.tolist()]
    reviewed_intents = {review.message.id: review.intents for review in annotations.reviews}
    last_position = max((samples[sample_numbers[id_]].last_position for id_ in answered), default=0)
    return AuditSet(
        results,
        tasks,
        [reviewed_intents.get(task.message_id, ()) for task in tasks],
        audits.compute_audit_weights(results.positions, samples, sample_numbers, answered),
        list(_iter_stale_reasons(snapshot, tasks, last_position)) if tasks else [],
    )


def _iter_stale_reasons(
    snapshot: Snapshot, tasks: Sequence[ReviewTask], last_position: int
) -> Iterator[str]:
    project, names = snapshot.state.paths.name, snapshot.taxonomy.names
    if count := sum(int((p.positions > last_position).sum()) for p in snapshot.iter_partitions()):
        yield (
            f"{count:,} messages came after the audits were drawn. Draw more with "
            f"`lfstudio review push {project} --audit`, and have them answered."
        )
    first_unseen_id = min(task.next_intent for task in tasks)
    splits = {
        source: names[target]
        for (_, source), target in snapshot.state.store.annotations.get_moves().items()
        if target >= first_unseen_id and target in names
    }
    if splits:
        yield (
            f"A split made {', '.join(map(repr, sorted(splits.values())))} after the audits were "
            f"sent, so no reviewer could choose it. Run `lfstudio review release {project}`, and "
            "draw new ones."
        )


def _iter_notes(snapshot: Snapshot, audit_set: AuditSet) -> Iterator[str]:
    if count := int((~audit_set.is_resolved).sum()):
        yield (
            f"{count:,} audits were skipped or are disputed, and are left out. If those are "
            "the hard ones, the estimates are too high."
        )
    intents = audit_set.results.predicted.intent
    is_unseen = intents >= np.array([task.next_intent for task in audit_set.tasks])
    if count := int((is_unseen & ~audit_set.check_intents(intents)).sum()):
        yield (
            f"{count:,} audits count as errors for an intent that was added after they were "
            "sent, so the estimates may be too low."
        )
    tasks = snapshot.state.store.reviews.get_tasks().values()
    version = max((task.released_after or 0 for task in tasks), default=0)
    if not audit_set.tasks and 0 < version < snapshot.number:
        command = f"lfstudio review status {snapshot.state.paths.name} --version {version}"
        yield f"The audits were released. They still score version {version}: `{command}`."


def _count_tasks(state: ProjectState) -> audits.TaskCounts:
    reviews = state.store.reviews
    answers = reviews.get_answers()
    unanswered = [task for id_, task in reviews.get_tasks().items() if id_ not in answers]
    reviewed = len(reviews.get_consensus_labels(state.taxonomy))
    disputed = len(reviews.get_disputes(state.taxonomy))
    deleted = sum(task.is_withdrawn for task in unanswered)
    skipped = len(answers) - reviewed - disputed
    return audits.TaskCounts(len(unanswered) - deleted, reviewed, skipped, disputed, deleted)


def _iter_disputes(state: ProjectState) -> Iterator[audits.Dispute]:
    taxonomy = state.taxonomy
    disputes = state.store.reviews.get_disputes(taxonomy)
    for id_, message in sorted(state.store.messages.get_by_ids(disputes).items()):
        answers = []
        for answer in disputes[id_]:
            names = [taxonomy.names[intent] for intent in taxonomy.resolve_ids(answer.intents)]
            answers.append(DisputedAnswer(answer.reviewer, answer.timestamp, answer.origin, names))
        yield audits.Dispute(id_, message.text, answers)
