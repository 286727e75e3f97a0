import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lfstudio.core.arrays import select_top_columns
from lfstudio.core.labels import MAX_INTENTS_PER_MESSAGE, LabelSource
from lfstudio.ml.decisions import add_intents, decide_labels

CLASSES = [0, 2, 5]


def test_other_is_an_answer_and_a_low_probability_abstains():
    rows = [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7], [0.3, 0.3, 0.4], [0, 0.5, 0.5], [0, 0, 0], [1, 0, 0]]
    labels = decide_labels(np.array(rows), CLASSES)
    assert labels.intent.tolist() == [0, 5, -1, -1, -1, 0]
    assert labels.best_guess.tolist() == [2, 5, 5, 2, -1, -1]
    assert labels.confidence.tolist() == pytest.approx([0.3, 0.7, 0.4, 0.5, 0, 0])
    assert labels.intents[:, 0].tolist() == [-1, 5, -1, -1, -1, -1]
    assert labels.source[4] == LabelSource.NONE


def test_an_urgent_intent_has_a_lower_threshold():
    rows = np.array([[0.6, 0.1, 0.3], [0, 0.7, 0.3], [0, 0.9, 0.1]])
    labels = decide_labels(rows, CLASSES, urgent=[5])
    assert labels.intent.tolist() == [5, 2, 2]
    assert labels.intents[:, :2].tolist() == [[5, -1], [2, 5], [2, -1]]


def test_added_intents_are_distinct_bounded_and_never_other():
    labels = decide_labels(np.array([[0, 1.0, 0]]), CLASSES)
    added = np.array([0, 9, 2, 9, *range(10, 20)])
    intents = add_intents(labels, np.zeros(len(added), int), added).intents
    assert intents.tolist() == [[2, 9, *range(10, 8 + MAX_INTENTS_PER_MESSAGE)]]


@given(arrays(np.float32, (5, 7), elements=st.sampled_from([0, 0.25, 0.5])))
def test_select_top_columns_is_a_stable_sort(matrix):
    assert (
        select_top_columns(matrix, 4)[0] == np.argsort(-matrix, axis=1, kind="stable")[:, :4]
    ).all()
