import numpy as np
import pytest

from lfstudio.ml.out_of_scope import (
    OutOfScopeParameters,
    fit_detector_to_corpus,
    fit_out_of_scope_detector,
)


def sample_features(row_count, mean_score, seed):
    """Return (features, columns) of one class, at a constant similarity."""
    scores = np.random.default_rng(seed).normal(mean_score, 1, row_count)
    return np.column_stack([scores, np.full(row_count, 0.7)]), np.zeros(row_count, int)


def compute_rejection_rate(detector, features, columns):
    return np.mean(detector.predict_proba(features, columns) > 0.5)


def test_quantile_threshold_meets_the_false_rejection_rate():
    detector = fit_out_of_scope_detector(*sample_features(4000, 5, seed=0), class_count=1)
    in_scope, out_of_scope = sample_features(4000, 5, seed=1), sample_features(500, 0, seed=2)
    assert compute_rejection_rate(detector, *in_scope) == pytest.approx(0.0085, abs=0.005)
    assert compute_rejection_rate(detector, *out_of_scope) > 0.97


@pytest.mark.parametrize("held_out_count", [3, 100])
def test_a_dissimilar_text_is_rejected_whatever_its_score(held_out_count):
    detector = fit_out_of_scope_detector(*sample_features(held_out_count, 5, seed=0), class_count=1)
    probabilities = detector.predict_proba(np.array([[9, 0.1], [9, 0.7]]), np.zeros(2, int))
    assert probabilities == pytest.approx([1, 0], abs=0.01)


def test_corpus_threshold_rises_when_many_messages_are_out_of_scope():
    def fit_threshold(out_of_scope_count):
        samples = sample_features(1000, 5, seed=1), sample_features(out_of_scope_count, 0, seed=2)
        corpus = tuple(map(np.concatenate, zip(*samples, strict=True)))
        seeds = sample_features(50, 5, seed=0)
        detector = fit_detector_to_corpus(seeds, corpus, 1, 0, OutOfScopeParameters())
        return detector.thresholds[0] / detector.scales[0]

    assert fit_threshold(200) > fit_threshold(0) + 1
