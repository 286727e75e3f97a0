from dataclasses import replace

import numpy as np
import pytest

from lfstudio.core.labels import Labels, LabelSource
from lfstudio.ml.calibration import (
    PlattCalibration,
    compute_calibration_error,
    compute_review_weights,
    fit_platt_calibration,
)
from lfstudio.ml.decisions import decide_labels


@pytest.mark.parametrize("exponent", [0.3, 3.0], ids=["underconfident", "overconfident"])
def test_200_reviews_calibrate_a_model(exponent):
    rng = np.random.default_rng(0)
    confidence = rng.beta(6, 0.7, 20_000)
    is_correct = rng.random(20_000) < confidence**exponent
    fitted = fit_platt_calibration(confidence[:200], is_correct[:200], np.ones(200))
    assert compute_calibration_error(confidence, is_correct) > 0.06
    assert compute_calibration_error(fitted.transform(confidence), is_correct) < 0.04
    assert fitted == fit_platt_calibration(confidence[199::-1], is_correct[199::-1], np.ones(200))


def test_few_reviews_stay_near_the_identity():
    assert fit_platt_calibration(np.zeros(0), np.zeros(0, bool), np.ones(0)) == PlattCalibration()
    fitted = fit_platt_calibration(np.array([0.6, 0.7, 0.8]), np.ones(3, bool), np.ones(3))
    assert 0.7 < fitted.transform(np.array([0.7]))[0] < 0.85


@pytest.mark.parametrize(("offset", "slope"), [(-3.0, 0.3), (2.0, 2.5), (0.0, 1.0)])
def test_calibration_preserves_order_and_decisions_row_by_row(offset, slope):
    probabilities = np.random.default_rng(1).dirichlet(np.full(12, 0.1), 300).astype(np.float32)
    probabilities[0], probabilities[1] = 0, np.eye(12)[3]
    labels = decide_labels(probabilities, tuple(range(12)))
    calibrate = PlattCalibration(offset, slope, review_count=50).calibrate_labels
    result = calibrate(labels)
    assert np.diff(result.probabilities, axis=1).max() <= 0
    assert result.probabilities.sum(axis=1).max() <= 1 + 1e-4
    assert not result.probabilities[0].any()
    for field in ("classes", "intent", "best_guess", "intents"):
        assert np.array_equal(getattr(result, field), getattr(labels, field))
    is_guess = result.classes == result.best_guess[:, None]
    assert result.confidence == pytest.approx((result.probabilities * is_guess).sum(axis=1))
    parts = [calibrate(labels.select_rows(rows)) for rows in (slice(0, 7), slice(7, None))]
    assert np.array_equal(Labels.concatenate(parts).probabilities, result.probabilities)
    reviewed = replace(labels, source=np.full(300, LabelSource.REVIEW))
    assert np.array_equal(calibrate(reviewed).probabilities, labels.probabilities)


def test_later_reviews_reduce_the_weight():
    weights = compute_review_weights(np.repeat([1, 2, 4], 25))
    assert weights[[0, 25, 50]] == pytest.approx([0.25, 0.5, 1])


def test_confident_errors_keep_the_slope_positive():
    confidence = np.linspace(0.01, 0.99, 500)
    assert fit_platt_calibration(confidence, confidence < 0.5, np.ones(500)).slope == 0.2


def test_inverse_transform_recovers_the_probabilities():
    calibration, raw = PlattCalibration(0.8, 1.4, 10), np.array([0.2, 0.5, 0.97])
    assert calibration.inverse_transform(calibration.transform(raw)) == pytest.approx(raw)
