"""Precision estimates from audits, and the confidence threshold that guarantees a precision."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from lfstudio.core.arrays import BoolArray, FloatArray, IntArray
from lfstudio.core.intervals import ProportionEstimate, estimate_weighted_proportion
from lfstudio.core.labels import Labels, LabelSource
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import ABSTAIN
from lfstudio.store.annotations import AuditSample, ReviewTask
from lfstudio.store.results import LabelingResults

ALPHA = 0.05  # the family-wise error rate of the threshold search
THRESHOLD_COUNT = 25  # quantiles of the scores; more are finer, but fail earlier by chance
START_COUNT = 2  # thresholds with their own alpha, so that one early error doesn't end the search
MAX_AUDIT_COUNT = 20_000


@serializable("name precision")
@dataclass(frozen=True)
class NamedPrecision:
    name: str
    precision: ProportionEstimate


@serializable("open reviewed skipped disputed deleted")
@dataclass(frozen=True)
class TaskCounts:
    """A partition of the tasks. `deleted` ones were removed from the server unanswered."""

    open: int
    reviewed: int
    skipped: int
    disputed: int
    deleted: int


@serializable("reviewer at=timestamp origin intents")
@dataclass(frozen=True)
class DisputedAnswer:
    reviewer: str
    timestamp: str
    origin: str
    intents: list[str]


@serializable("id text opinions=answers")
@dataclass(frozen=True)
class Dispute:
    id: str
    text: str
    answers: list[DisputedAnswer]


@serializable(
    "version tasks audits=audit_count precision accuracy calibrated_on=calibration_review_count "
    "calibration_error intents lfs disputes stale=stale_reasons notes"
)
@dataclass(frozen=True)
class ReviewStatus:
    """Every estimate uses only audits, and scores the predictions of `version`.

    `precision` excludes abstentions and includes `other`. `accuracy` is that of the top class.
    """

    version: int
    tasks: TaskCounts
    audit_count: int
    precision: ProportionEstimate
    accuracy: ProportionEstimate
    calibration_review_count: int
    calibration_error: float | None
    intents: list[NamedPrecision]
    lfs: list[NamedPrecision]
    disputes: list[Dispute]
    stale_reasons: list[str]
    notes: list[str]


@serializable("id text voted=voted_intent verdict=true_intents")
@dataclass(frozen=True)
class ContradictedVote:
    id: str
    text: str
    voted_intent: str
    true_intents: list[str]


@serializable("lf wrong=error_count reviewed=vote_count samples")
@dataclass(frozen=True)
class ContradictedLF:
    """An LF whose `vote_count` votes on reviewed messages include `error_count` wrong ones."""

    lf: str
    error_count: int
    vote_count: int
    samples: list[ContradictedVote]


@dataclass(frozen=True)
class AuditSet:
    """The answered audits, one a row of `results`.

    `true_intents` is empty for a skipped or disputed audit. `weights` are inverse inclusion
    probabilities. `stale_reasons` says why the audits no longer represent the whole version.
    """

    results: LabelingResults
    tasks: list[ReviewTask]
    true_intents: list[tuple[int, ...]]
    weights: FloatArray
    stale_reasons: list[str]

    @property
    def is_resolved(self) -> BoolArray:
        return np.array([bool(intents) for intents in self.true_intents], dtype=bool)

    def check_intents(self, intents: IntArray, rows: IntArray | None = None) -> BoolArray:
        """Return whether each intent is true of its row. `rows` defaults to all, in order."""
        pairs = zip(intents, range(len(self.tasks)) if rows is None else rows, strict=True)
        return np.array([intent in self.true_intents[row] for intent, row in pairs], dtype=bool)

    def estimate_precision(self, intents: IntArray, rows: IntArray) -> ProportionEstimate:
        is_correct = self.check_intents(intents, rows)
        return estimate_weighted_proportion(is_correct.tolist(), self.weights[rows].tolist())

    def estimate_by_name(
        self, names: Iterable[str], intents: IntArray, rows: IntArray
    ) -> list[NamedPrecision]:
        """Estimate the precision of the predictions that share a name, most errors first."""
        groups = defaultdict(list)
        for index, name in enumerate(names):
            groups[name].append(index)
        estimates = [
            NamedPrecision(name, self.estimate_precision(intents[indices], rows[indices]))
            for name, indices in groups.items()
        ]
        return sorted(estimates, key=lambda e: (e.precision.successes - e.precision.total, e.name))


def compute_audit_weights(
    positions: IntArray,
    samples: Mapping[int, AuditSample],
    sample_numbers: Mapping[str, int],
    answered_ids: Collection[str],
) -> FloatArray:
    """Return inverse inclusion probabilities, 1 / (1 - prod_s (1 - p_s * r_s)).

    The product is over the samples whose population included the position. A sample has inclusion
    probability p_s and response rate r_s. `sample_numbers` maps message ids to their samples.
    """
    sizes = Counter(sample_numbers.values())
    exclusion_probability = np.ones(len(positions))
    for number, answered_count in Counter(sample_numbers[id_] for id_ in answered_ids).items():
        probability = samples[number].inclusion_probability * answered_count / sizes[number]
        exclusion_probability[positions <= samples[number].last_position] *= 1 - probability
    return 1 / (1 - exclusion_probability)


@dataclass(frozen=True)
class PrecisionFilter:
    threshold: float

    def select_rows(self, labels: Labels) -> BoolArray:
        """Mask the annotations, and the labels whose probability is at least `threshold`."""
        return (compute_scores(labels) >= self.threshold) | (labels.source >= LabelSource.EXAMPLE)


def compute_scores(labels: Labels) -> FloatArray:
    """Return the probability of each row's `intent`, `other` included, or -1 for an abstention."""
    scores = (labels.probabilities * (labels.classes == labels.intent[:, None])).sum(axis=1)
    return np.where(labels.intent != ABSTAIN, scores, -1)


def choose_thresholds(scores: FloatArray) -> FloatArray:
    """Return descending quantiles of `scores`, down to the minimum. They depend on no audit."""
    quantiles = np.linspace(0, 1, THRESHOLD_COUNT, endpoint=False)
    return np.unique(np.quantile(scores, quantiles, method="lower"))[::-1]


@dataclass(frozen=True)
class AuditCounts:
    """The effective numbers of audits and errors at or above each threshold, highest first."""

    thresholds: FloatArray
    audit_counts: FloatArray
    error_counts: FloatArray

    def find_threshold(self, precision: float, scale: float = 1.0) -> float | None:
        """Return the lowest threshold that guarantees `precision`, with counts times `scale`.

        Each threshold has an exact binomial test, p = P(Binomial(n, 1 - precision) <= errors).
        The fallback procedure tests them in order: a test that passes adds its alpha to the next
        one's, and one that fails loses it. So the family-wise error rate is at most ALPHA.
        """
        from scipy.special import betainc

        audit_counts, error_counts = self.audit_counts * scale, self.error_counts * scale
        correct_counts = np.maximum(audit_counts - error_counts, 1e-9)
        # The binomial CDF, for counts that need not be integers.
        p_values = betainc(correct_counts, error_counts + 1, precision)
        allocation = _allocate_alpha(audit_counts, precision)
        lowest, alpha = None, 0.0
        for threshold, added, p_value in zip(self.thresholds, allocation, p_values, strict=True):
            alpha += added
            if alpha and p_value <= alpha:
                lowest = float(threshold)
            else:
                alpha = 0.0
        return lowest

    def estimate_sample_size(self, precision: float, audit_count: int) -> int | None:
        """Return the total of audits that would pass at the observed error rates, if any would."""
        total = audit_count
        while total < MAX_AUDIT_COUNT:
            total += 1 + total // 100
            if self.find_threshold(precision, total / audit_count) is not None:
                return total
        return None


def count_audits(
    thresholds: FloatArray, scores: FloatArray, is_correct: BoolArray, weights: FloatArray
) -> AuditCounts:
    """Scale the weighted counts to the effective sample size, (sum w)^2 / sum w^2."""
    included = (scores >= thresholds[:, None]) * weights
    total = included.sum(axis=1)
    scale = total / np.maximum((included**2).sum(axis=1), 1e-300)
    errors = included @ ~is_correct
    return AuditCounts(thresholds, (total * scale).round(6), (errors * scale).round(6))


def compute_min_sample_size(precision: float, alpha: float = ALPHA) -> int:
    """Return the least n with precision^n <= alpha: the audits needed if none finds an error.

    >>> compute_min_sample_size(0.99)
    299
    """
    return math.ceil(math.log(alpha) / math.log(precision))


def _allocate_alpha(audit_counts: FloatArray, precision: float) -> FloatArray:
    """Split ALPHA among thresholds that have enough audits to pass. No outcome is used."""
    allocation = np.zeros(len(audit_counts))
    for count in range(START_COUNT, 0, -1):
        testable = np.flatnonzero(audit_counts >= compute_min_sample_size(precision, ALPHA / count))
        if len(testable) >= count:
            allocation[testable[np.arange(count) * len(testable) // count]] = ALPHA / count
            break
    return allocation
