"""The weight of each vote, estimated from the LFs' agreement and from annotations.

A signal is one LF's votes for one class. A vote adds its signal's log odds to its class, as in a
one-coin Dawid-Skene model, and signals that duplicate each other share the weight of one.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, find_indices, pack_pairs
from lfstudio.core.labels import Votes
from lfstudio.labeling import LabelModelParameters

# The prior precision of an LF with low coverage. A vote at this precision has a weight of 1.
PRIOR_PRECISION = 0.85
_PRECISION_BOUNDS = (0.02, 0.98)
# Above 0, so that unanimous votes are never overruled.
_MIN_LOG_ODDS = 0.1


@dataclass(frozen=True, eq=False)
class SparseVotes:
    """A label matrix in coordinate form. `column` is the class, below `cardinality`."""

    row_count: int
    cardinality: int
    row: IntArray
    lf: IntArray
    column: IntArray

    @property
    def signals(self) -> IntArray:
        return self.lf.astype(np.int64) * self.cardinality + self.column

    @property
    def cells(self) -> IntArray:
        return self.row.astype(np.int64) * self.cardinality + self.column

    def sum_by_class(self, weights: FloatArray) -> FloatArray:
        """Return rows by classes: the sum of the votes' `weights`."""
        totals = np.zeros(self.row_count * self.cardinality, np.float32)
        np.add.at(totals, self.cells, weights.astype(np.float32))
        return totals.reshape(self.row_count, self.cardinality)

    def compute_majority_vote(self) -> FloatArray:
        """Return rows by classes: uniform over the classes with most votes, zeros without any."""
        counts = self.sum_by_class(np.ones(len(self.row)))
        winners = counts == np.maximum(counts.max(axis=1, keepdims=True), 1)
        return winners / np.maximum(winners.sum(axis=1, keepdims=True), 1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class VoteWeights:
    """One entry per signal, in ascending order. `uniqueness` is below 1 for a duplicated one."""

    signals: IntArray
    precision: FloatArray
    uniqueness: FloatArray

    def get_log_odds(self, votes: SparseVotes) -> FloatArray:
        """Return the log odds that each vote adds. An unseen signal has the prior precision."""
        log_odds = compute_log_odds(np.append(self.precision, PRIOR_PRECISION), votes.cardinality)
        return (log_odds * np.append(self.uniqueness, 1))[find_indices(self.signals, votes.signals)]


class VoteScores:
    """Messages' own votes with a weight each, and rows by classes: their sums, and the vetoes."""

    def __init__(
        self, votes: Votes, classes: IntArray, fitted: VoteWeights, parameters: LabelModelParameters
    ) -> None:
        self.votes, mask = encode_votes(votes, classes)
        has_strength = mask_votes_by_lf_kind(votes, "neighbours", "similar")
        strengths = parameters.min_strength + parameters.strength_gain * votes.strength
        self.weights = np.where(has_strength, strengths, 1)[mask] * fitted.get_log_odds(self.votes)
        self.weights /= compute_log_odds(PRIOR_PRECISION, len(classes))
        self.totals = self.votes.sum_by_class(self.weights)
        self.class_counts: IntArray = np.count_nonzero(self.totals, axis=1)
        self.is_vetoed: BoolArray = np.zeros(self.totals.shape, bool)
        self.is_vetoed[votes.veto_row, np.searchsorted(classes, votes.veto_intent)] = True

    def find_unanimous(self) -> tuple[IntArray, IntArray]:
        """Return the rows whose votes all agree, and the column that they agree on."""
        rows = np.flatnonzero(self.class_counts == 1)
        return rows, self.totals[rows].argmax(axis=1)


def encode_votes(votes: Votes, classes: IntArray) -> tuple[SparseVotes, BoolArray]:
    """Return the votes in effect, and their mask. A veto cancels its intent's neighbours LFs."""
    vetoes = pack_pairs(votes.veto_row, votes.veto_intent)
    is_vetoed = np.isin(pack_pairs(votes.row, votes.intent), vetoes)
    mask = ~(mask_votes_by_lf_kind(votes, "neighbours") & is_vetoed)
    columns = np.searchsorted(classes, votes.intent[mask])
    encoded = SparseVotes(votes.row_count, len(classes), votes.row[mask], votes.lf[mask], columns)
    return encoded, mask


def mask_votes_by_lf_kind(votes: Votes, *kinds: str) -> BoolArray:
    return np.array([lf.kind in kinds for lf in votes.lfs], bool)[votes.lf]


def compute_log_odds(precision: FloatArray | float, cardinality: int) -> FloatArray:
    """Return log(p·(K - 1) / (1 - p)), which assumes errors uniform over the other classes."""
    return np.maximum(np.log(precision / (1 - precision) * max(cardinality - 1, 1)), _MIN_LOG_ODDS)


def fit_vote_weights(
    votes: SparseVotes, annotations: Mapping[int, Iterable[int]], parameters: LabelModelParameters
) -> VoteWeights:
    """Expectation maximization (EM) of each signal's precision, under a beta prior.

    precision = (prior pseudo-counts + expected correct votes) / (prior strength + judged votes).
    `annotations` maps some rows to their true columns, and updates the prior.
    """
    cardinality = votes.cardinality
    signals, signal_index = np.unique(votes.signals, return_inverse=True)
    cells, cell_index = np.unique(votes.cells, return_inverse=True)
    lfs = signals // cardinality
    classes_per_lf = np.bincount(lfs)[lfs]
    vote_counts = np.bincount(signal_index)
    uniqueness = _compute_uniqueness(signal_index, cell_index, parameters.duplicate_jaccard)

    is_annotated = np.isin(votes.row, list(annotations))
    true_cells = [row * cardinality + column for row in annotations for column in annotations[row]]
    annotated_counts = np.bincount(signal_index, is_annotated)
    correct_counts = np.bincount(signal_index, np.isin(cells, true_cells)[cell_index])
    coverage = np.bincount(lfs, vote_counts)[lfs] / classes_per_lf / max(votes.row_count, 1)
    strength = parameters.prior_strength + parameters.annotated_vote_weight * annotated_counts
    prior = parameters.prior_strength * (PRIOR_PRECISION - parameters.coverage_penalty * coverage)
    prior = (prior + parameters.annotated_vote_weight * correct_counts) / strength

    # A vote that is alone, or only beside its duplicates, can't be judged by other votes.
    other_votes = np.bincount(votes.row, uniqueness[signal_index])[votes.row] - 1
    is_judged = np.clip(other_votes, 0, 1) * ~is_annotated
    judged_counts = np.bincount(signal_index, is_judged)
    step_sizes = np.where(classes_per_lf > 1, 1, parameters.single_class_step_size)
    precision, pooling = prior, parameters.precision_pooling
    for _ in range(parameters.em_iteration_count):
        log_odds = compute_log_odds(precision, cardinality) * uniqueness
        logits = np.bincount(cell_index, log_odds[signal_index])
        posterior = _compute_posterior(cells, logits, cardinality)[cell_index]
        expected_correct = np.bincount(signal_index, is_judged * posterior)
        residuals = (expected_correct - judged_counts * prior) * step_sizes
        pooled = np.bincount(lfs, residuals)[lfs] / np.bincount(lfs, judged_counts + strength)[lfs]
        update = pooling * pooled + (1 - pooling) * residuals / (judged_counts + strength)
        precision = np.clip(prior + update, *_PRECISION_BOUNDS)
    return VoteWeights(signals, precision, uniqueness)


def _compute_posterior(cells: IntArray, logits: FloatArray, cardinality: int) -> FloatArray:
    """A sparse softmax over each row's voted cells. Its other classes have a logit of 0."""
    rows = cells // cardinality
    unvoted_counts = cardinality - np.bincount(rows)
    max_logits = np.zeros(len(unvoted_counts))
    np.maximum.at(max_logits, rows, logits)
    odds = np.exp(logits - max_logits[rows])
    return odds / (np.bincount(rows, odds) + unvoted_counts * np.exp(-max_logits))[rows]


def _compute_uniqueness(signals: IntArray, cells: IntArray, min_jaccard: float) -> FloatArray:
    """Return weights such that each signal and its near duplicates sum to about 1."""
    if not len(signals):
        return np.zeros(0)
    counts = np.bincount(signals)
    incidence = sparse.csr_matrix((np.ones(len(signals), np.int32), (signals, cells)))
    overlaps = (incidence @ incidence.T).tocoo()
    jaccard = overlaps.data / (counts[overlaps.row] + counts[overlaps.col] - overlaps.data)
    redundancy = np.maximum(jaccard - min_jaccard, 0) / (1 - min_jaccard)
    duplicates = sparse.csr_matrix((redundancy**2, (overlaps.row, overlaps.col)))
    uniqueness = 1 / np.bincount(overlaps.row[jaccard == 1])
    for _ in range(2):
        uniqueness = uniqueness / (duplicates @ uniqueness)
    return uniqueness
