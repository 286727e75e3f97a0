"""Out-of-scope detection without out-of-scope examples, by thresholding an in-scope score.

Pseudo-labelling, the label model and the classifiers each supply two features of a message: a score
of their own, and its similarity to the nearest known messages.
"""

from dataclasses import dataclass

import numpy as np

from lfstudio.core.arrays import FloatArray, IntArray, sigmoid

# These two define what a stored classifier's thresholds mean.
_STEEPNESS = 5.0
_MIN_DEVIATIONS = (0.5, 0.05)  # of the two features


@dataclass(frozen=True)
class OutOfScopeParameters:
    """Margins are in standard deviations of the in-scope score."""

    # The similarity detects new topics, and the score new requests on a known topic.
    similarity_weight: float = 1.2
    # The pseudo-count that shrinks a class's offset towards 0. A lower one protects rare intents.
    prior_strength: float = 3
    # The held-out messages that may be rejected: a fraction, plus a count, since a model of few
    # messages separates less sharply. Higher values raise the recall of `other`.
    false_rejection_rate: float = 0.0075
    false_rejection_count: float = 4
    min_margin: float = 1.7
    # A text below this fraction of the median similarity is out of scope whatever its score.
    min_relative_similarity: float = 0.45
    min_median_similarity: float = 0  # A small corpus of unrelated texts has too low a median.
    # With fewer held-out messages only the similarity counts, against a typical median.
    min_held_out_count: int = 10
    typical_similarity: float = 0.45

    # Examples that were written alike score higher than real messages. So their level is at most
    # the corpus's median, or `typical_score` if the corpus is mostly out of scope.
    typical_score: float = 4.0
    min_score_deviation: float = 0.6
    # Each candidate margin, with the odds of a message being below it that justify it: about four
    # times the odds in scope, and far more for the small margins.
    margins: tuple[float, ...] = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0)
    margin_odds: tuple[float, ...] = (5.0, 1.5, 0.12, 0.05, 0.025, 0.0)


@dataclass(frozen=True, eq=False)
class OutOfScopeDetector:
    """P(other) = sigmoid(5 · (thresholds[class] - scales·features)), or 1 at a low similarity."""

    scales: FloatArray
    thresholds: FloatArray
    min_similarity: FloatArray | float

    def predict_proba(self, features: FloatArray, columns: IntArray) -> FloatArray:
        """`columns` holds each row's most probable intent."""
        margins = (features * self.scales).sum(axis=1) - self.thresholds[columns]
        similarity_margins = (features[:, 1] - self.min_similarity) / _MIN_DEVIATIONS[1]
        return sigmoid(-_STEEPNESS * np.minimum(margins, similarity_margins))


def fit_out_of_scope_detector(
    features: FloatArray,
    columns: IntArray,
    class_count: int,
    parameters: OutOfScopeParameters = OutOfScopeParameters(),
) -> OutOfScopeDetector:
    """Set the thresholds at a low quantile of held-out in-scope messages."""
    if len(features) < parameters.min_held_out_count:
        min_similarity = parameters.min_relative_similarity * parameters.typical_similarity
        return OutOfScopeDetector(np.zeros(2), np.full(class_count, -np.inf), min_similarity)
    scales = [1, parameters.similarity_weight] / np.maximum(features.std(axis=0), _MIN_DEVIATIONS)
    scales /= max((features * scales).sum(axis=1).std(), 1)
    scores = (features * scales).sum(axis=1)
    level = np.median(scores)
    offsets = _estimate_class_offsets(scores - level, columns, class_count, parameters)
    rate = min(parameters.false_rejection_rate + parameters.false_rejection_count / len(scores), 1)
    threshold = min(np.quantile(scores - offsets[columns], rate), level - parameters.min_margin)
    median_similarity = max(float(np.median(features[:, 1])), parameters.min_median_similarity)
    min_similarity = parameters.min_relative_similarity * median_similarity
    return OutOfScopeDetector(scales, threshold + offsets, min_similarity)


def fit_detector_to_corpus(
    held_out: tuple[FloatArray, IntArray],
    corpus: tuple[FloatArray, IntArray],
    class_count: int,
    name_fraction: float,
    parameters: OutOfScopeParameters,
) -> OutOfScopeDetector:
    """Use the smallest margin below which the corpus has far more messages than are in scope.

    This suits a few seeds, whose quantiles are too noisy. Each pair is (features, columns). The
    `name_fraction` of seeds that only match a name are less reliable, and widen the margin.
    """
    weights = np.array([1, parameters.similarity_weight])
    seed_scores, scores = held_out[0] @ weights, corpus[0] @ weights
    level = min(np.median(seed_scores), max(np.median(scores), parameters.typical_score))
    offsets = _estimate_class_offsets(seed_scores - level, held_out[1], class_count, parameters)
    excess = scores[scores >= level] - level
    upper_deviation = np.sqrt(excess @ excess / (len(excess) + 1))
    deviation = max(seed_scores.std(), upper_deviation, parameters.min_score_deviation)
    z_scores = (scores - level - offsets[corpus[1]]) / deviation
    margin = name_fraction / 2 + next(
        margin
        for margin, odds in zip(parameters.margins, parameters.margin_odds, strict=True)
        if np.mean(z_scores < -margin) >= (1 + name_fraction) * odds * np.mean(z_scores >= -margin)
    )
    return OutOfScopeDetector(weights / deviation, (level + offsets) / deviation - margin, -np.inf)


def _estimate_class_offsets(
    residuals: FloatArray, columns: IntArray, class_count: int, parameters: OutOfScopeParameters
) -> FloatArray:
    """Return each class's shrunken mean residual, at most 0: a diffuse class scores lower."""
    counts = np.bincount(columns, minlength=class_count) + parameters.prior_strength
    return np.minimum(np.bincount(columns, residuals, class_count) / counts, 0)
