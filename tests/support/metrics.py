"""The accuracy metrics of tests and benchmarks. A null prediction counts as wrong."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


def compute_accuracy(predicted: ArrayLike, gold: ArrayLike) -> float:
    return float(np.mean(np.asarray(predicted, dtype=object) == np.asarray(gold, dtype=object)))


def compute_matched_accuracy(predicted: ArrayLike, gold: ArrayLike) -> float:
    """Return ACC: the accuracy under the best one-to-one matching of predicted to true classes."""
    gold = np.asarray(gold, dtype=object)
    counts = pd.crosstab(np.asarray(predicted, dtype=object), gold).to_numpy()
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(gold))


def compute_expected_accuracy(scores: np.ndarray, gold: np.ndarray) -> float:
    """Return the expected accuracy of each row's highest score, with ties broken at random."""
    is_top = scores > scores.max(axis=1, keepdims=True) - 1e-6
    return float(np.mean(is_top[np.arange(len(gold)), gold] / is_top.sum(axis=1)))


def compute_expected_calibration_error(confidence: ArrayLike, is_correct: ArrayLike) -> float:
    """Return the expected calibration error (ECE) over ten bins of equal width."""
    confidence = np.asarray(confidence)
    errors = np.bincount((confidence * 10).astype(int), confidence - np.asarray(is_correct))
    return float(np.abs(errors).sum() / len(confidence))


def compute_micro_f1(predicted: Iterable[Iterable], gold: Iterable[Iterable]) -> float:
    """Return the micro-averaged F1 of each row's set of labels."""
    pairs = [(set(actual), set(expected)) for actual, expected in zip(predicted, gold, strict=True)]
    true_positives = sum(len(actual & expected) for actual, expected in pairs)
    return 2 * true_positives / sum(len(actual) + len(expected) for actual, expected in pairs)
