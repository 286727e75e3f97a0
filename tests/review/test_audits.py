import numpy as np
import pytest

from lfstudio.review.audits import choose_thresholds, compute_audit_weights, count_audits
from lfstudio.store.annotations import AuditSample


def count_sample(scores, is_correct, rows):
    thresholds = choose_thresholds(scores)
    return count_audits(thresholds, scores[rows], is_correct[rows], np.ones(len(rows)))


@pytest.mark.parametrize("is_informative", [True, False])
def test_threshold_search_controls_the_family_wise_error_rate(is_informative):
    rng = np.random.default_rng(2)
    scores = rng.beta(6, 0.7, 20_000)
    is_correct = rng.random(len(scores)) < scores**0.6
    rng = np.random.default_rng(3)
    if not is_informative:
        is_correct = rng.random(len(scores)) < 0.94
    violations, coverages = [], []
    for _ in range(400):
        counts = count_sample(scores, is_correct, rng.choice(len(scores), 400, replace=False))
        threshold = counts.find_threshold(0.95)
        is_selected = scores >= (2 if threshold is None else threshold)
        violations.append(is_selected.any() and is_correct[is_selected].mean() < 0.95)
        coverages.append(is_selected.mean())
    assert np.mean(violations) <= 0.05
    assert not is_informative or np.mean(coverages) > 0.5


def test_99_percent_requires_299_audits_without_errors():
    scores, is_correct = np.linspace(0.5, 1, 5_000), np.ones(5_000, dtype=bool)
    rows = np.random.default_rng(4).permutation(5_000)
    assert count_sample(scores, is_correct, rows[:299]).find_threshold(0.99) == 0.5
    assert count_sample(scores, is_correct, rows[:298]).find_threshold(0.99) is None
    assert (
        299 <= count_sample(scores, is_correct, rows[:100]).estimate_sample_size(0.99, 100) <= 302
    )


def test_no_sample_size_supports_more_than_the_true_precision():
    scores, is_correct = np.full(1_000, 0.9), np.arange(1_000) % 10 > 0
    assert count_sample(scores, is_correct, np.arange(100)).estimate_sample_size(0.95, 100) is None


def test_weights_combine_the_samples_that_could_include_a_message():
    samples = {1: AuditSample(1, 1, 100, 0.5), 2: AuditSample(2, 2, 200, 0.4)}
    sample_numbers = {"a": 1, "b": 2, "unanswered": 2}
    weights = compute_audit_weights(np.array([100, 101]), samples, sample_numbers, ["a", "b"])
    assert weights == pytest.approx([1 / (1 - 0.5 * 0.8), 1 / 0.2])
