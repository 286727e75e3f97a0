"""The label model: its fit, its predictions, their explanation and its cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Self, get_args, get_type_hints

import numpy as np
from scipy.sparse import csr_matrix

from lfstudio.core import arrays
from lfstudio.core.arrays import FloatArray, IntArray, NamedArrays, pack_pairs, softmax
from lfstudio.core.labels import DECIMALS, EXPORTED_CLASS_COUNT, Labels, LabelSource, Votes
from lfstudio.core.serialization import serializable
from lfstudio.core.settings import LabelMethod
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Taxonomy
from lfstudio.core.threads import limit_blas_threads
from lfstudio.embedding.batch import Batch
from lfstudio.labeling import LabelModelParameters, vote_weighting
from lfstudio.labeling.matrix_model import fit_snorkel_model, predict_snorkel_proba
from lfstudio.labeling.propagation_model import LabelPropagationModel, fit_propagation_model
from lfstudio.labeling.pseudo_labels import encode_annotations
from lfstudio.labeling.vote_weighting import PRIOR_PRECISION, VoteScores, VoteWeights
from lfstudio.ml.decisions import DEFAULT_THRESHOLD, add_intents, decide_labels
from lfstudio.ml.knn import Neighbours
from lfstudio.ml.multi_intent import ClauseBatch, add_clause_intents, select_multi_intent_pairs
from lfstudio.ml.ngram_features import hash_ngram_features
from lfstudio.ml.reference import ReferenceSet

# No evidence is certain: `other` always keeps some probability.
_MAX_IN_SCOPE_PROBABILITY = 0.995
_MIN_RELATIVE_LOG_LIKELIHOOD = -300.0
_EXCLUDED_LOGIT = -1e4
_FOLD_COUNT = 3
_EXPLAINED_NEIGHBOUR_COUNT = 5


@dataclass(frozen=True, eq=False)
class ClassLogits:
    """The terms of each class's logit, rows by classes, and each row's P(in scope)."""

    votes: FloatArray
    neighbours: FloatArray
    discriminant: FloatArray
    in_scope: FloatArray


@dataclass(frozen=True, eq=False)
class FittedLabelModel:
    """A log-linear model: P(class) = P(in scope) · softmax(the sum of `ClassLogits`).

    A message's label doesn't depend on the other messages of its batch.
    """

    parameters: LabelModelParameters
    method: LabelMethod
    classes: IntArray
    urgent: IntArray
    weights: VoteWeights
    logit_scale: float
    propagation: LabelPropagationModel | None
    snorkel: FloatArray | None  # from `fit_snorkel_model`

    def predict_labels(
        self, batch: Batch, votes: Votes, apply_lexical_lfs: Callable[[Batch], Votes]
    ) -> Labels:
        """`votes` are those on `batch`. `apply_lexical_lfs` gives the votes on its clauses."""

        def classify_by_votes(clauses: ClauseBatch) -> IntArray:
            rows, intents = self._get_lexical_votes(apply_lexical_lfs(clauses))
            clause_intents = np.full(len(clauses), OTHER)
            clause_intents[rows[intents > OTHER]] = intents[intents > OTHER]
            clause_intents[select_multi_intent_pairs(rows, intents)[0]] = OTHER
            # A clause can lack the `unless` phrase that cancelled an LF on the whole message.
            pairs = pack_pairs(clauses.message_rows, clause_intents)
            is_voted = np.isin(pairs, pack_pairs(votes.row, votes.intent))
            return np.where(is_voted, clause_intents, ABSTAIN)

        def classify_by_vector(clauses: ClauseBatch) -> IntArray:
            assert self.propagation
            intents = self.classes[self.propagation.classify_clauses(clauses)]
            vetoes = pack_pairs(votes.veto_row, votes.veto_intent)
            is_vetoed = np.isin(pack_pairs(clauses.message_rows, intents), vetoes)
            return np.where(is_vetoed, ABSTAIN, intents)

        labels = self.predict_single_labels(batch, votes)
        is_candidate = labels.intent != OTHER  # No clause overrules the evidence for `other`.
        if self.method == "lfstudio":
            rows = np.unique(select_multi_intent_pairs(*self._get_lexical_votes(votes))[0])
            labels = add_clause_intents(labels, batch, rows[is_candidate[rows]], classify_by_votes)
        if self.propagation:
            rows = self.propagation.find_ambiguous_rows(batch.vectors)
            labels = add_clause_intents(labels, batch, rows[is_candidate[rows]], classify_by_vector)
        encoded = vote_weighting.encode_votes(votes, self.classes)[0]
        intents = self.classes[encoded.column]
        is_urgent = np.isin(intents, self.urgent)
        return add_intents(labels, encoded.row[is_urgent], intents[is_urgent])

    def predict_single_labels(self, batch: Batch, votes: Votes) -> Labels:
        """Label each message as a whole, without multi-intent detection."""
        blocks = [Labels.create_empty(0)]
        if model := self.propagation:
            neighbours, ngrams = model.find_neighbours(batch), hash_ngram_features(batch.tokens)
        for rows in arrays.split_row_blocks(len(batch), len(self.classes)):
            scores = self.score_votes(votes.select_rows(np.arange(rows.start, rows.stop)))
            if model:
                block = Neighbours(neighbours.index[rows], neighbours.similarity[rows])
                logits = self.compute_logits(scores, block, batch.vectors[rows], ngrams[rows])
                blocks.append(self._combine_logits(scores, logits))
            else:
                blocks.append(self._decide_labels(scores, self._predict_from_votes(scores)))
        return Labels.concatenate(blocks)

    def score_votes(self, votes: Votes) -> VoteScores:
        return VoteScores(votes, self.classes, self.weights, self.parameters)

    def compute_logits(
        self, scores: VoteScores, neighbours: Neighbours, vectors: FloatArray, ngrams: csr_matrix
    ) -> ClassLogits:
        assert self.propagation
        model, parameters = self.propagation, self.parameters
        distribution, in_scope = model.predict_proba(neighbours)
        # The neighbours' mass for a vetoed intent goes to `other`, not to the next intent.
        in_scope *= (distribution * ~scores.is_vetoed).sum(axis=1)
        in_scope = np.where(scores.class_counts, np.maximum(in_scope, PRIOR_PRECISION), in_scope)
        log_distribution = np.log(distribution + parameters.neighbour_smoothing)
        log_likelihoods = model.discriminant.compute_log_likelihoods(vectors, ngrams)
        log_likelihoods[:, ~model.has_evidence] = _EXCLUDED_LOGIT
        log_likelihoods -= log_likelihoods.max(axis=1, keepdims=True)
        log_likelihoods = np.maximum(log_likelihoods, _MIN_RELATIVE_LOG_LIKELIHOOD)
        return ClassLogits(
            votes=self.logit_scale * parameters.vote_logit_scale * scores.totals,
            neighbours=self.logit_scale * parameters.neighbour_logit_scale * log_distribution,
            discriminant=self.logit_scale * parameters.discriminant_logit_scale * log_likelihoods,
            in_scope=np.minimum(in_scope, _MAX_IN_SCOPE_PROBABILITY),
        )

    def to_arrays(self) -> NamedArrays:
        return _flatten_record(self)

    @classmethod
    def from_arrays(cls, stored: NamedArrays) -> Self:
        return _restore_record(cls, stored)

    def _get_lexical_votes(self, votes: Votes) -> tuple[IntArray, IntArray]:
        is_lexical = ~vote_weighting.mask_votes_by_lf_kind(votes, "neighbours")
        return votes.row[is_lexical], votes.intent[is_lexical]

    def _predict_from_votes(self, scores: VoteScores) -> FloatArray:
        if self.method == "majority":
            return scores.votes.compute_majority_vote()
        if self.snorkel is not None:
            return predict_snorkel_proba(scores.votes, self.snorkel)
        unit = np.float32(vote_weighting.compute_log_odds(PRIOR_PRECISION, len(self.classes)))
        # Even the weakest vote makes its class about as probable as all the others together.
        is_voted = scores.totals > 0
        return softmax(np.where(is_voted, (1 + scores.totals) * (unit / 2), 0)) * is_voted

    def _combine_logits(self, scores: VoteScores, logits: ClassLogits) -> Labels:
        assert self.propagation
        is_allowed = (self.propagation.has_evidence & ~scores.is_vetoed) | (scores.totals > 0)
        total = logits.votes + logits.neighbours + logits.discriminant
        probabilities = softmax(np.where(is_allowed, total, np.float32(_EXCLUDED_LOGIT)))
        probabilities *= is_allowed * logits.in_scope[:, None]
        is_other_unsupported = probabilities[:, OTHER] < 1 - logits.in_scope
        probabilities[:, OTHER] += np.where(logits.in_scope > 0, 1 - logits.in_scope, 0)
        _rank_unanimous_first(probabilities, scores)
        labels = self._decide_labels(scores, probabilities)
        # `other` is an answer. It needs evidence of its own, not just none for the intents.
        is_unvoted = scores.class_counts == 0
        labels.intent[is_unvoted & is_other_unsupported & (labels.intent == OTHER)] = ABSTAIN
        labels.source[is_unvoted & (labels.source != LabelSource.NONE)] = LabelSource.NEIGHBOURS
        return labels

    def _decide_labels(self, scores: VoteScores, probabilities: FloatArray) -> Labels:
        threshold = self.parameters.threshold if self.propagation else DEFAULT_THRESHOLD
        classes, urgent = self.classes.tolist(), self.urgent.tolist()
        labels = decide_labels(probabilities, classes, LabelSource.RULES, urgent, threshold)
        if self.method != "snorkel":
            rows, columns = scores.find_unanimous()
            labels.intent[rows] = self.classes[columns]
        return labels


def fit_label_model(
    reference: ReferenceSet,
    votes: Votes,
    taxonomy: Taxonomy,
    method: LabelMethod = "lfstudio",
    propagate: bool = True,
    parameters: LabelModelParameters = LabelModelParameters(),
) -> FittedLabelModel:
    """Fit on the reference set's votes. Only the method "lfstudio" propagates them."""
    classes = np.array(taxonomy.classes)
    encoded = vote_weighting.encode_votes(votes, classes)[0]
    annotations = encode_annotations(reference, taxonomy.classes, members={})
    true_columns = {row: np.flatnonzero(annotations[row]) for row in reference.annotations}
    generated = {lf.intent for lf in votes.lfs if lf.kind == "neighbours"}
    unannotated_count = len(generated - {OTHER, *classes[annotations.any(axis=0)].tolist()})
    discount = parameters.unannotated_discount * unannotated_count / max(len(taxonomy.intents), 1)
    model = FittedLabelModel(
        parameters=parameters,
        method=method,
        classes=classes,
        urgent=np.array([intent.id for intent in taxonomy.intents if intent.urgent], int),
        weights=vote_weighting.fit_vote_weights(encoded, true_columns, parameters),
        logit_scale=1 - discount,
        propagation=None,
        snorkel=fit_snorkel_model(encoded, len(votes.lfs)) if method == "snorkel" else None,
    )
    has_evidence = len(encoded.row) or annotations.any()
    if method != "lfstudio" or not propagate or len(reference) < 2 or not has_evidence:
        return model
    with limit_blas_threads():
        totals = model.score_votes(votes).totals
        propagation = fit_propagation_model(reference, totals, annotations, parameters)
    return replace(model, propagation=propagation)


def _rank_unanimous_first(probabilities: FloatArray, scores: VoteScores) -> None:
    """Raise the class of unanimous votes just above every other class, in place."""
    rows, columns = scores.find_unanimous()
    is_overruled = (probabilities[rows] >= probabilities[rows, columns][:, None]).sum(axis=1) > 1
    rows, columns = rows[is_overruled], columns[is_overruled]
    probabilities[rows, columns] = probabilities[rows].max(axis=1) * 1.01
    probabilities[rows] = arrays.normalize_rows(probabilities[rows])


def _flatten_record(record: Any) -> NamedArrays:
    """Return nested dataclasses as arrays, for the cache and for workers, without pickling."""
    stored: dict[str, Any] = {}
    for field in fields(record):
        if is_dataclass(value := getattr(record, field.name)):
            stored |= arrays.flatten_groups(**{field.name: _flatten_record(value)})
        elif value is not None:
            stored[field.name] = np.asarray(value)
    return stored


def _restore_record[T](cls: type[T], stored: NamedArrays) -> T:
    values: dict[str, Any] = {}
    for name, hint in get_type_hints(cls).items():
        if name in stored:
            values[name] = stored[name] if stored[name].ndim else stored[name].item()
        else:
            group, field_type = arrays.extract_group(stored, name), (*get_args(hint), hint)[0]
            values[name] = _restore_record(field_type, group) if group else None
    return cls(**values)


@dataclass(frozen=True)
class CrossValidationResult:
    """How many of `total` annotations each model's `best_guess` matched, and on what basis."""

    total: int
    label_model_correct: int
    majority_vote_correct: int
    basis: str


def cross_validate(
    reference: ReferenceSet, votes: Votes, taxonomy: Taxonomy
) -> CrossValidationResult | None:
    """Compare the model with majority vote on stratified folds of the annotated intents, if any."""
    annotations = reference.annotations
    rows = np.array([row for row in sorted(annotations) if any(annotations[row])], np.intp)
    if not len(rows):
        return None

    def count_correct(held_out_rows: list[int], method: LabelMethod) -> int:
        training = {row: annotations[row] for row in annotations.keys() - held_out_rows}
        model = fit_label_model(replace(reference, annotations=training), votes, taxonomy, method)
        guesses = model.predict_single_labels(reference.batch, votes).best_guess
        return sum(guesses[row] in annotations[row] for row in held_out_rows)

    strata = np.array([max(annotations[row]) for row in rows.tolist()])
    folds = (arrays.rank_within_class(strata) + strata) % _FOLD_COUNT
    return CrossValidationResult(
        len(rows),
        sum(count_correct(rows[folds == fold].tolist(), "lfstudio") for fold in np.unique(folds)),
        count_correct(rows.tolist(), "majority"),
        f"{len(rows):,} examples and reviews, each held out of the label model. Generated LFs "
        "were compiled from them, so both figures are higher than they would be on new messages",
    )


@serializable("lf intent worth=weight")
@dataclass(frozen=True)
class WeightedVote:
    """A vote that no veto cancelled. A typical keyword's has a `weight` of 1."""

    lf: str
    intent: str
    weight: float


@serializable(
    "intent probability from_votes=vote_logit from_neighbours=neighbour_logit "
    "from_likeness=discriminant_logit"
)
@dataclass(frozen=True)
class ClassContribution:
    """The terms of one class's logit. All but the votes' are relative to the last class listed."""

    intent: str
    probability: float
    vote_logit: float
    neighbour_logit: float
    discriminant_logit: float


@serializable("text similarity intent")
@dataclass(frozen=True)
class NeighbourMessage:
    """A similar reference message, and its top class after propagation."""

    text: str
    similarity: float
    intent: str | None


@serializable("summary votes contenders=contributions neighbours")
@dataclass(frozen=True)
class PredictionExplanation:
    """`contributions` and `neighbours` are empty for a model without propagation."""

    summary: str
    votes: list[WeightedVote]
    contributions: list[ClassContribution]
    neighbours: list[NeighbourMessage]


def explain_prediction(
    model: FittedLabelModel,
    reference: ReferenceSet,
    taxonomy: Taxonomy,
    message: Batch,
    votes: Votes,
) -> PredictionExplanation:
    """Explain a batch of one message. `reference` is the set that `model` was fitted on."""
    names = [taxonomy.names[class_id] for class_id in model.classes.tolist()]
    scores = model.score_votes(votes)
    weights = scores.weights if model.method == "lfstudio" else np.ones_like(scores.weights)
    weighted_votes = [
        WeightedVote(votes.lfs[lf].name, names[column], _round_value(weight))
        for lf, column, weight in zip(scores.votes.lf, scores.votes.column, weights, strict=True)
    ]
    summary = _summarize_votes(model, int(scores.class_counts[0]))
    if not (propagation := model.propagation):
        return PredictionExplanation(summary, weighted_votes, [], [])

    neighbours = propagation.find_neighbours(message)
    similar: list[NeighbourMessage] = []
    for row, similarity in zip(neighbours.index[0], neighbours.similarity[0], strict=True):
        if propagation.keys[row] != message.keys[0] and len(similar) < _EXPLAINED_NEIGHBOUR_COUNT:
            name = names[propagation.columns[row, 0]] if propagation.masses[row, 0] else None
            text = reference.batch.texts[row]
            similar.append(NeighbourMessage(text, _round_value(similarity), name))
    ngrams = hash_ngram_features(message.tokens)
    logits = model.compute_logits(scores, neighbours, message.vectors, ngrams)
    labels = model.predict_single_labels(message, votes)
    top_classes, probabilities = labels.classes[0, :EXPORTED_CLASS_COUNT], labels.probabilities[0]
    columns = np.searchsorted(model.classes, top_classes[top_classes != ABSTAIN])
    terms = np.stack([logits.votes, logits.neighbours, logits.discriminant], axis=2)[0, columns]
    terms[:, 1:] -= terms[-1:, 1:].copy()
    contributions = [
        ClassContribution(names[column], *map(_round_value, (probabilities[rank], *terms[rank])))
        for rank, column in enumerate(columns)
    ]
    if not contributions:
        summary = "No LF votes, and the message is far from all that have votes."
    elif logits.in_scope[0] < 0.9:
        summary += f" Few voted messages are near, so other gets {1 - logits.in_scope[0]:.0%} more."
    return PredictionExplanation(summary, weighted_votes, contributions, similar)


def _summarize_votes(model: FittedLabelModel, class_count: int) -> str:
    if not class_count:
        return "No LF votes, so similar messages decide." if model.propagation else "No LF votes."
    if model.method == "majority":
        return "Each vote counts once, and the class with the most wins."
    if model.method == "snorkel":
        return "Snorkel's LabelModel weighs the votes."
    if class_count == 1:
        subject = "Their worth and similar messages" if model.propagation else "They"
        return f"The votes all agree, so they decide the intent. {subject} set the confidence."
    suffix = " and by similar messages" if model.propagation else ""
    return f"The votes conflict. They are settled by their worth{suffix}."


def _round_value(value: float | np.floating) -> float:
    return round(float(value), DECIMALS)
