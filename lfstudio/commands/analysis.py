"""`analyze`, `explain` and `check`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lfstudio.analysis import message_selection, metrics, vote_analysis, vote_reasons
from lfstudio.analysis.metrics import Analysis, ListedMessage, MessageSelection, ModelComparison
from lfstudio.analysis.vote_analysis import CoverageCounts, EvaluatedVotes, get_votes_by_lf
from lfstudio.analysis.vote_reasons import CheckResult, VoteReason
from lfstudio.commands import corpus, labeling
from lfstudio.commands.review_metrics import fit_review_calibration
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import IntArray
from lfstudio.core.errors import InputError
from lfstudio.core.formatting import format_count, format_skipped
from lfstudio.core.intervals import ProportionEstimate, estimate_proportion
from lfstudio.core.labels import Votes
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable
from lfstudio.core.settings import MAX_MESSAGE_LENGTH
from lfstudio.core.taxonomy import OTHER
from lfstudio.embedding.batch import Batch
from lfstudio.io.readers import read_examples
from lfstudio.io.tables import TableSource
from lfstudio.labeling import label_model
from lfstudio.lfs.applying import apply_lexical_lfs, apply_lfs
from lfstudio.lfs.manifest import CHECKS_EXAMPLE, CHECKS_FILE, iter_checks
from lfstudio.ml.reference import ReferenceSet
from lfstudio.store.messages import StoredMessage

# With fewer audits or gold labels, cross-validation on the annotations is the less noisy estimate.
MIN_HELD_OUT_LABELS = 30


@serializable(
    "text intent confidence best_guess intents probabilities source votes vetoes near_misses"
    " reasoning"
)
@dataclass(frozen=True)
class Explanation:
    """The fields from `intent` to `source` are those of an exported row.

    `vetoes` are the LFs whose `unless` matches. `reasoning` is the label model's, before reviews
    calibrate or replace its prediction.
    """

    text: str
    intent: str | None
    confidence: float
    best_guess: str | None
    intents: list[str]
    probabilities: dict[str, float]
    source: str
    votes: list[VoteReason]
    vetoes: list[VoteReason]
    near_misses: list[VoteReason]
    reasoning: label_model.PredictionExplanation


class _AnalyzedCorpus:
    """The current version's votes, with access to each row's message."""

    def __init__(self, state: ProjectState) -> None:
        state.require_messages()
        snapshot = labeling.get_current_snapshot(state)
        partitions = snapshot.iter_partitions()
        columns = [(p.positions, p.votes, p.labels.intent, p.labels.intents) for p in partitions]
        positions, votes, labels, label_sets = zip(*columns, strict=True)
        self.state, self.version, self.positions = state, snapshot.number, np.concatenate(positions)
        self.votes = Votes.concatenate(votes)
        self.counts = CoverageCounts(
            self.votes, np.concatenate(labels), np.concatenate(label_sets), state.taxonomy
        )
        self.annotations = corpus.load_annotations(state)
        self._partitions = corpus.load_partitions(state)

    def iterate_batches(self) -> Iterator[Batch]:
        return (partition.create_batch() for partition in self._partitions)

    def read_messages(self, rows: IntArray) -> list[StoredMessage]:
        return self.state.store.messages.get_by_positions(self.positions[rows].tolist())

    def read_texts(self, rows: IntArray) -> list[str]:
        return [message.text for message in self.read_messages(rows)]

    def evaluate_votes(self, gold: TableSource | None) -> EvaluatedVotes:
        """Pair votes with the labels of `gold`, or else with the reviews."""
        if gold is not None:
            return self._evaluate_on_gold(gold)
        reviews = self.annotations.reviews
        rows = np.searchsorted(self.positions, [review.message.position for review in reviews])
        audit_count = sum(review.is_held_out for review in reviews)
        return EvaluatedVotes(
            batch=corpus.create_batch(self.state, [review.message.text for review in reviews]),
            ids=[review.message.id for review in reviews],
            true_intents=[review.intents for review in reviews],
            votes=self.votes.select_rows(rows),
            basis=vote_analysis.describe_review_basis(len(reviews), audit_count),
        )

    def _evaluate_on_gold(self, gold: TableSource) -> EvaluatedVotes:
        examples = read_examples(gold)
        labels = corpus.GoldLabels(examples, self.state.taxonomy)
        labels.require_known_label()
        batch = corpus.create_batch(self.state, [example.text for example in examples])
        basis = f"Precision rests on {format_count(len(examples), 'gold label')}."
        basis += format_skipped(examples.skipped)
        if unknown := labels.unknown_labels:
            more = f" and {len(unknown) - 3} more" if len(unknown) > 3 else ""
            basis += f" Labels that name no intent count as other: {', '.join(unknown[:3])}{more}."
        if count := int(np.isin(batch.keys, list(self.annotations.training_examples)).sum()):
            basis += f" {count:,} of the texts are examples or reviews that LFs were compiled from."
        true_intents = labels.get_true_classes(self.state.taxonomy)
        votes = apply_lfs(labeling.load_project_lfs(self.state), batch)
        return EvaluatedVotes(batch, [None] * len(batch), true_intents, votes, basis)


def analyze_lfs(
    state: ProjectState,
    gold: TableSource | None = None,
    lf: str | None = None,
    intents: Sequence[str] = (),
    *,
    compare_models: bool = False,
) -> Analysis:
    """Compute the metrics of the current modules. Precision is measured on `gold` or on reviews.

    `lf` or `intents` filters the tables; the totals remain those of the corpus. `compare_models`
    compares the label model with majority vote, which takes several fits.
    """
    analyzed = _AnalyzedCorpus(state)
    counts, votes, read_texts = analyzed.counts, analyzed.votes, analyzed.read_texts
    intent_ids = [state.taxonomy.get_intent(name).id for name in intents]
    if lf:
        vote_mask = message_selection.mask_lf_votes(votes, lf)
    else:
        vote_mask = np.isin(votes.intent, intent_ids or state.taxonomy.classes)
    row_mask, is_uncovered = vote_analysis.mask_rows(votes, vote_mask), counts.votes_per_row == 0
    evaluated = analyzed.evaluate_votes(gold)
    with track_progress("Analyzing"):
        totals, snorkel_metrics = vote_analysis.run_snorkel_analysis(votes)
        batches, specs = analyzed.iterate_batches, labeling.load_project_lfs(state).specs
        keywords = message_selection.compute_keyword_metrics(counts, specs, batches())
        lfs = list(vote_analysis.compute_lf_metrics(counts, snorkel_metrics, evaluated, keywords))
        analysis = Analysis(
            coverage=float(totals[0]),
            overlap=float(totals[1]),
            conflict=float(totals[2]),
            lfs=lfs,
            intents=list(vote_analysis.compute_intent_coverage(counts, lfs, evaluated)),
            version=analyzed.version,
            message_count=votes.row_count,
            multi_intent_fraction=float(counts.is_multi_intent.mean()),
            precision=evaluated.estimate_precision(),
            basis=evaluated.basis,
            conflicts=list(vote_analysis.compute_conflict_metrics(counts, row_mask, read_texts)),
            flags=vote_analysis.flag_lfs(counts, lfs),
            uncovered=message_selection.find_coverage_gaps(is_uncovered, batches, read_texts),
        )
    if lf or intents:
        return _filter_analysis(analysis, lf, {state.taxonomy.names[id_] for id_ in intent_ids})
    if compare_models:
        return replace(analysis, comparison=_compare_label_models(analyzed, evaluated))
    return analysis


def _filter_analysis(analysis: Analysis, lf: str | None, intents: set[str]) -> Analysis:
    lfs = [row for row in analysis.lfs if (row.name == lf if lf else intents & set(row.intents))]
    lf_names, intents = {row.name for row in lfs}, intents or set(lfs[0].intents)
    return replace(
        analysis,
        lfs=lfs,
        intents=[row for row in analysis.intents if row.name in intents],
        conflicts=[pair for pair in analysis.conflicts if intents & set(pair.intents)],
        flags=[flag for flag in analysis.flags if flag.lf in lf_names],
    )


def _compare_label_models(
    analyzed: _AnalyzedCorpus, evaluated: EvaluatedVotes
) -> ModelComparison | None:
    """Compare the label model with majority vote, on labels that it was not fitted on."""
    state, training_keys = analyzed.state, list(analyzed.annotations.training_examples)
    held_out_rows = np.flatnonzero(~np.isin(evaluated.batch.keys, training_keys)).tolist()
    rows = [row for row in held_out_rows if evaluated.true_intents[row] != (OTHER,)]
    if not rows and not training_keys:
        return None
    labeler = labeling.fit_labeler(state, replace(state.settings, model="lfstudio"))
    if len(rows) < min(MIN_HELD_OUT_LABELS, len(training_keys)):
        return _cross_validate_models(labeler)

    def estimate_accuracy(model: label_model.FittedLabelModel) -> ProportionEstimate:
        vote = partial(apply_lexical_lfs, labeler.lf_set)
        guesses = model.predict_labels(evaluated.batch, evaluated.votes, vote).best_guess
        correct_count = sum(guesses[row] in evaluated.true_intents[row] for row in rows)
        return estimate_proportion(correct_count, len(rows))

    majority = label_model.fit_label_model(
        labeler.reference, labeler.reference_votes, state.taxonomy, "majority"
    )
    basis = f"{len(rows):,} messages that have an intent, and that nothing was fitted on"
    return ModelComparison(basis, estimate_accuracy(labeler.model), estimate_accuracy(majority))


def _cross_validate_models(labeler: labeling.ProjectLabeler) -> ModelComparison | None:
    reference, taxonomy = labeler.reference, labeler.lf_set.taxonomy
    cache, inputs = reference.batch.cache, (labeler.cache_key,)
    if comparison := cache.load_record("comparison", inputs, ModelComparison):
        return comparison
    with track_progress("Comparing label models"):
        result = label_model.cross_validate(reference, labeler.reference_votes, taxonomy)
    if result:
        model_accuracy = estimate_proportion(result.label_model_correct, result.total)
        majority_accuracy = estimate_proportion(result.majority_vote_correct, result.total)
        comparison = ModelComparison(result.basis, model_accuracy, majority_accuracy)
        cache.save_record("comparison", inputs, comparison)
    return comparison


def list_messages(
    state: ProjectState, query: MessageSelection, gold: TableSource | None, limit: int, offset: int
) -> metrics.MessageListing:
    """List the messages behind one metric of `analyze`, in import order."""
    analyzed, taxonomy, page = _AnalyzedCorpus(state), state.taxonomy, slice(offset, offset + limit)
    names, messages = taxonomy.names, []
    if query.metric in ("right", "wrong"):
        evaluated = analyzed.evaluate_votes(gold)
        if not evaluated.true_intents:
            reason = f"`{query.metric}` needs reviews, or a gold file. There are none."
            raise InputError(reason, code="metric_needs_labels", metric=query.metric)
        rows = message_selection.select_evaluated_rows(query, evaluated, taxonomy)
        for row in rows[page].tolist():
            text = evaluated.batch.texts[row]
            votes = get_votes_by_lf(evaluated.votes, row, taxonomy)
            true_intents = [names[id_] for id_ in evaluated.true_intents[row]]
            messages.append(ListedMessage(evaluated.ids[row], text, None, votes, true_intents))
        return metrics.MessageListing(len(rows), messages)
    specs, batches = labeling.load_project_lfs(state).specs, analyzed.iterate_batches()
    rows = message_selection.select_corpus_rows(query, analyzed.counts, specs, batches)
    reviews = {review.message.id: review.intents for review in analyzed.annotations.reviews}
    for row, message in zip(rows[page].tolist(), analyzed.read_messages(rows[page]), strict=True):
        label = names.get(int(analyzed.counts.labels[row]))
        votes = get_votes_by_lf(analyzed.votes, row, taxonomy)
        true_intents = [names[id_] for id_ in reviews.get(message.id, ())]
        messages.append(ListedMessage(message.id, message.text, label, votes, true_intents))
    return metrics.MessageListing(len(rows), messages)


def explain_text(state: ProjectState, text: str) -> Explanation:
    """Label `text` with the current modules and the last version's settings. Nothing is stored."""
    if len(text) > MAX_MESSAGE_LENGTH:
        reason = f"A message takes at most {MAX_MESSAGE_LENGTH:,} characters."
        raise InputError(reason, code="message_too_long", max_length=MAX_MESSAGE_LENGTH)
    labeler = labeling.fit_labeler(state, state.last_version_settings)
    lf_set, message = labeler.lf_set, corpus.create_batch(state, [text])
    votes = apply_lfs(lf_set, message)
    annotated_rows, labels = corpus.load_annotations(state).get_labels(message.keys)
    if not len(annotated_rows):
        labels = labeler.predict_labels(message, votes)
        labels = fit_review_calibration(state).calibrate_labels(labels)
    reasons, vetoes, near_misses = vote_reasons.explain_votes(lf_set, message, votes)
    model, reference = labeler.model, labeler.reference
    return Explanation(
        text=text,
        **next(labels.to_records(state.taxonomy.names)),
        votes=reasons,
        vetoes=vetoes,
        near_misses=near_misses,
        reasoning=label_model.explain_prediction(model, reference, state.taxonomy, message, votes),
    )


def run_checks(state: ProjectState) -> CheckResult:
    """Label each check by its own votes alone, so that every clone gets the same result."""
    lf_set = labeling.load_project_lfs(state)
    if not (checks := list(iter_checks(state.files, state.manifest))):
        path = state.paths.modules / CHECKS_FILE
        reason = f"There are no checks. Write {path} like:\n{CHECKS_EXAMPLE}"
        raise InputError(reason, code="no_checks", path=path)
    empty = ReferenceSet(Batch([], state.text_context), np.zeros(0, bool))
    no_votes = apply_lfs(lf_set, empty.batch)
    model = label_model.fit_label_model(empty, no_votes, state.taxonomy, propagate=False)
    batch = Batch([check.text for check in checks], state.text_context)
    votes = apply_lfs(lf_set, batch)
    labels = model.predict_labels(batch, votes, partial(apply_lexical_lfs, lf_set))
    return vote_reasons.evaluate_checks(checks, votes, labels, state.taxonomy)
