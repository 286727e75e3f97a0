"""Probability calibration: temperature scaling for classifiers, Platt scaling for labels."""

from dataclasses import dataclass, replace

import numpy as np

from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, sigmoid, softmax
from lfstudio.core.labels import Labels, LabelSource
from lfstudio.core.serialization import serializable

_MIN_PROBABILITY = 1e-4
_TEMPERATURE_PENALTY = 4.0  # λ, which draws the temperature towards 1


@dataclass(frozen=True)
class CalibrationParameters:
    # L2 penalties towards the identity. Larger ones need more data to change a probability.
    offset_penalty: float = 1.0
    slope_penalty: float = 10.0
    min_slope: float = 0.2  # positive, so that calibration preserves the order of confidences
    # The number of later reviews that halves an audit's weight, as it describes an older model.
    review_half_life: float = 25


def fit_inverse_temperature(logits: FloatArray, targets: FloatArray) -> float:
    """Temperature scaling: argmin over β in [1/4, 4] of −Σ y ln softmax(β z) + λ (ln β)²."""
    from scipy.optimize import minimize_scalar

    def compute_loss(scale: float) -> float:
        log_loss = -(targets * np.log(softmax(logits.astype(np.float64) * scale))).sum()
        return float(log_loss + _TEMPERATURE_PENALTY * np.log(scale) ** 2)

    return float(minimize_scalar(compute_loss, bounds=(0.25, 4), options={"xatol": 1e-3}).x)


@serializable("offset slope reviews=review_count")
@dataclass(frozen=True)
class PlattCalibration:
    """Platt scaling of the top class's probability: p′ = σ(offset + slope × logit(p))."""

    offset: float = 0.0
    slope: float = 1.0
    review_count: int = 0

    def transform(self, probabilities: FloatArray) -> FloatArray:
        return sigmoid(self.offset + self.slope * _compute_logits(probabilities))

    def inverse_transform(self, probabilities: FloatArray) -> FloatArray:
        return sigmoid((_compute_logits(probabilities) - self.offset) / self.slope)

    def calibrate_labels(self, labels: Labels) -> Labels:
        """Rescale each row independently, preserving its class order and its decision."""
        if not self.review_count:
            return labels
        raw = labels.probabilities.astype(np.float64)
        rest = np.maximum(1 - raw[:, 0], np.maximum(raw[:, 1:].sum(axis=1), _MIN_PROBABILITY))
        tie_with_second = raw[:, 1] / (rest + raw[:, 1])
        top = np.maximum(self.transform(raw[:, 0]), tie_with_second)
        scaled = np.minimum(raw * ((1 - top) / rest)[:, None], top[:, None])
        scaled[:, 0] = top
        is_guess = labels.classes == labels.best_guess[:, None]
        confidence = np.where(is_guess.any(axis=1), (scaled * is_guess).sum(1), labels.confidence)
        is_fixed = (raw[:, 0] == 0) | (labels.source >= LabelSource.EXAMPLE)
        return replace(
            labels,
            probabilities=np.where(is_fixed[:, None], raw, scaled).astype(np.float32),
            confidence=np.where(is_fixed, labels.confidence, confidence).astype(np.float32),
        )


def compute_review_weights(
    versions: IntArray, parameters: CalibrationParameters = CalibrationParameters()
) -> FloatArray:
    """Return 2^(−n / half-life) for each review, where n reviews come from later versions."""
    later_counts = len(versions) - np.searchsorted(np.sort(versions), versions, side="right")
    return 0.5 ** (later_counts / parameters.review_half_life)


def fit_platt_calibration(
    probabilities: FloatArray,
    is_correct: BoolArray,
    weights: FloatArray,
    parameters: CalibrationParameters = CalibrationParameters(),
) -> PlattCalibration:
    """Minimize Σ w × log loss(p′) + (λ₁ offset² + λ₂ (slope − 1)²) / 2 by L-BFGS-B."""
    if not len(is_correct):
        return PlattCalibration()
    from scipy.optimize import minimize

    # Sorting makes the floating-point sums independent of the reviews' order.
    order = np.lexsort((weights, is_correct, probabilities))
    weights, targets = weights[order], is_correct[order]
    features = np.column_stack([np.ones(len(order)), _compute_logits(probabilities[order])])
    penalties = np.array([parameters.offset_penalty, parameters.slope_penalty])
    identity = np.array([0.0, 1.0])

    def compute_loss_and_gradient(line: FloatArray) -> tuple[float, FloatArray]:
        logits, shift = features @ line, line - identity
        loss = weights @ (np.logaddexp(0, logits) - targets * logits) + penalties @ shift**2 / 2
        return loss, (weights * (sigmoid(logits) - targets)) @ features + penalties * shift

    bounds = [(None, None), (parameters.min_slope, None)]
    line = minimize(compute_loss_and_gradient, identity, jac=True, bounds=bounds, tol=1e-12).x
    offset, slope = line.round(6).tolist()
    return PlattCalibration(offset, slope, len(order))


def compute_calibration_error(probabilities: FloatArray, is_correct: BoolArray) -> float:
    """Expected calibration error: Σ over ten equal-width bins of |Σ (p − correct)| / n."""
    bins = np.minimum((probabilities * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, probabilities - is_correct)).sum() / len(is_correct))


def _compute_logits(probabilities: FloatArray) -> FloatArray:
    clipped = np.clip(probabilities.astype(np.float64), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.log(clipped / (1 - clipped))
