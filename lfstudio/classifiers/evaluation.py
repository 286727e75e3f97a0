"""Classification metrics of predicted labels against a test file's."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from lfstudio.core.arrays import BoolArray, IntArray
from lfstudio.core.intervals import ProportionEstimate, estimate_proportion
from lfstudio.core.labels import Labels
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import ABSTAIN, OTHER

_MAX_CONFUSED_PAIRS = 10
_COVERAGES = np.arange(1, 11) / 10

type _TrueClasses = Sequence[tuple[int, ...]]


@serializable("name messages=support answered=predicted_count precision recall f1")
@dataclass(frozen=True)
class IntentMetrics:
    name: str
    support: int
    predicted_count: int
    precision: float | None
    recall: float | None
    f1: float


@serializable("truth=true_intent answer=predicted_intent count example")
@dataclass(frozen=True)
class ConfusedPair:
    true_intent: str
    predicted_intent: str
    count: int
    example: str


@serializable("threshold coverage precision")
@dataclass(frozen=True)
class CoveragePoint:
    """The coverage and precision of the predictions whose probability reaches `threshold`."""

    threshold: float
    coverage: float
    precision: float


@serializable(
    "accuracy macro_f1 best_guess in_scope out_of_scope_recall abstained intents_f1 intents "
    "confused curve"
)
@dataclass(frozen=True)
class ClassificationReport:
    """`accuracy` is that of `intent`, with an abstention as an error and `other` as a class.

    `best_guess` and `in_scope` (of `intent`) are accuracies on the in-scope messages. `intents_f1`
    is the multi-label micro-F1, if any test message has several labels. `intents` ascends by F1.
    """

    accuracy: ProportionEstimate
    macro_f1: float
    best_guess: ProportionEstimate
    in_scope: ProportionEstimate
    out_of_scope_recall: ProportionEstimate
    abstained: int
    intents_f1: float | None
    intents: list[IntentMetrics]
    confused: list[ConfusedPair]
    curve: list[CoveragePoint]


def evaluate_labels(
    labels: Labels, true_classes: _TrueClasses, texts: Sequence[str], names: Mapping[int, str]
) -> ClassificationReport:
    """A prediction is correct if it is any of its message's `true_classes`."""
    is_correct = _match_classes(labels.intent, true_classes)
    is_in_scope = np.array([classes != (OTHER,) for classes in true_classes])
    predicted = labels.intent.tolist()
    expected = np.where(is_correct, predicted, [classes[0] for classes in true_classes]).tolist()
    intents = _compute_intent_metrics(expected, predicted, names)
    is_multi_label = max(map(len, true_classes)) > 1
    return ClassificationReport(
        accuracy=_estimate_rate(is_correct),
        macro_f1=fmean(intent.f1 for intent in intents if intent.support),
        best_guess=_estimate_rate(_match_classes(labels.best_guess, true_classes)[is_in_scope]),
        in_scope=_estimate_rate(is_correct[is_in_scope]),
        out_of_scope_recall=_estimate_rate(is_correct[~is_in_scope]),
        abstained=predicted.count(ABSTAIN),
        intents_f1=_compute_micro_f1(labels, true_classes) if is_multi_label else None,
        intents=intents,
        confused=_find_confused_pairs(expected, predicted, texts, names),
        curve=_compute_coverage_curve(labels, true_classes),
    )


def _match_classes(predicted: IntArray, true_classes: _TrueClasses) -> BoolArray:
    return np.array([id_ in ids for id_, ids in zip(predicted.tolist(), true_classes, strict=True)])


def _estimate_rate(is_correct: BoolArray) -> ProportionEstimate:
    return estimate_proportion(int(is_correct.sum()), len(is_correct))


def _compute_intent_metrics(
    expected: list[int], predicted: list[int], names: Mapping[int, str]
) -> list[IntentMetrics]:
    supports, predicted_counts = Counter(expected), Counter(predicted)
    pair_counts = Counter(zip(expected, predicted, strict=True))
    metrics = []
    for id_, name in names.items():
        support, count, correct = supports[id_], predicted_counts[id_], pair_counts[id_, id_]
        if support or count:
            precision = correct / count if count else None
            recall = correct / support if support else None
            f1 = 2 * correct / (support + count)
            metrics.append(IntentMetrics(name, support, count, precision, recall, f1))
    return sorted(metrics, key=lambda intent: (intent.f1, intent.name))


def _find_confused_pairs(
    expected: list[int], predicted: list[int], texts: Sequence[str], names: Mapping[int, str]
) -> list[ConfusedPair]:
    errors: dict[tuple[str, str], list[str]] = defaultdict(list)
    for true_id, predicted_id, text in zip(expected, predicted, texts, strict=True):
        if predicted_id not in (true_id, ABSTAIN):
            errors[names[true_id], names[predicted_id]].append(text)
    pairs = sorted(errors, key=lambda pair: (-len(errors[pair]), pair))[:_MAX_CONFUSED_PAIRS]
    return [ConfusedPair(*pair, len(errors[pair]), min(errors[pair])) for pair in pairs]


def _compute_micro_f1(labels: Labels, true_classes: _TrueClasses) -> float:
    predicted = [set(row) - {ABSTAIN} for row in labels.intents.tolist()]
    expected = [set(classes) - {OTHER} for classes in true_classes]
    correct_count = sum(map(len, map(set.intersection, predicted, expected, strict=True)))
    return 2 * correct_count / sum(map(len, predicted + expected))


def _compute_coverage_curve(labels: Labels, true_classes: _TrueClasses) -> list[CoveragePoint]:
    """Return a point a decile of the top probability. Tied rows are never separated."""
    probabilities = labels.probabilities[:, 0]
    is_correct = _match_classes(labels.classes[:, 0], true_classes)
    thresholds = np.quantile(probabilities, 1 - _COVERAGES, method="lower")
    return [
        CoveragePoint(threshold, float(is_covered.mean()), float(is_correct[is_covered].mean()))
        for threshold in sorted(set(thresholds.tolist()), reverse=True)
        if (is_covered := (probabilities >= threshold) & (probabilities > 0)).any()
    ]
