import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from lfstudio import LabelModel
from lfstudio.core.errors import InputError
from tests.support.metrics import compute_expected_accuracy

matrices = arrays(
    int, st.tuples(st.integers(1, 25), st.integers(1, 6)), elements=st.integers(-1, 2)
)


def fit_predict_proba(matrix, cardinality=3):
    return LabelModel(cardinality).fit(matrix).predict_proba(matrix)


def count_votes(matrix, cardinality):
    return np.stack([(matrix == label).sum(axis=1) for label in range(cardinality)], axis=1)


@given(matrices)
def test_sparse_and_dense_agree(matrix):
    probabilities = fit_predict_proba(matrix)
    assert (probabilities == fit_predict_proba(sparse.coo_array(matrix + 1))).all()
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)


@given(matrices)
def test_row_and_lf_order_do_not_matter(matrix):
    assert fit_predict_proba(matrix[::-1, ::-1])[::-1] == pytest.approx(
        fit_predict_proba(matrix), abs=1e-5
    )


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_copies_of_an_lf_count_once(seed, lf_count):
    matrix = np.random.default_rng(seed).integers(-1, 3, (80, lf_count))
    copied = np.hstack([matrix, *[matrix[:, :1]] * 10])
    assert fit_predict_proba(copied) == pytest.approx(fit_predict_proba(matrix), abs=1e-4)


@given(matrices)
def test_only_a_class_with_a_vote_can_win_whatever_the_balance(matrix):
    labels = LabelModel(3).fit(matrix, class_balance=[0.98, 0.01, 0.01]).predict(matrix)
    for votes, label in zip(matrix, labels, strict=True):
        voted = set(votes) - {-1}
        assert label in (voted if len(voted) == 1 else voted | {-1})


def test_weights_estimate_lf_precisions():
    generator = np.random.default_rng(0)
    true_classes = generator.integers(3, size=3000)
    precisions = np.array([0.95, 0.9, 0.5, 0.5, 0.45])
    wrong_classes = (true_classes[:, None] + generator.integers(1, 3, (3000, 5))) % 3
    matrix = np.where(
        generator.random((3000, 5)) < precisions, true_classes[:, None], wrong_classes
    )
    model = LabelModel(3).fit(matrix)
    assert model.get_weights() == pytest.approx(precisions, abs=0.06)
    majority = compute_expected_accuracy(count_votes(matrix, 3), true_classes)
    assert np.mean(model.predict(matrix) == true_classes) > majority + 0.04


def test_known_labels_break_ties():
    matrix = np.tile([0, 1], (30, 1))
    assert set(LabelModel().fit(matrix).predict(matrix)) == {-1}
    assert set(LabelModel().fit(matrix).predict(matrix, tie_break_policy="random")) == {0, 1}
    assert set(LabelModel().fit(matrix, known=[1] * 5 + [-1] * 25).predict(matrix)) == {1}


@pytest.mark.parametrize("name", ["youtube", "sms", "trec"])
def test_accuracy_matches_majority_vote_on_wrench(data_directory, name):
    frame = pd.read_csv(data_directory / f"wrench_{name}/train.csv")
    matrix, true_classes = frame.filter(like="lf_").to_numpy(), frame.label.to_numpy()
    cardinality = true_classes.max() + 1
    accuracy = compute_expected_accuracy(fit_predict_proba(matrix, cardinality), true_classes)
    assert (
        accuracy > compute_expected_accuracy(count_votes(matrix, cardinality), true_classes) - 0.01
    )


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([0, 1], "one row per message"),
        ([[0, 2]], "2 is not a class"),
        ([[0.5, 1]], "0.5 is not a class"),
        ([[np.nan, 1]], "nan is not a class"),
        (sparse.csr_matrix([[-1, 1]]), "each class plus 1"),
    ],
)
def test_an_invalid_matrix_is_rejected(matrix, message):
    with pytest.raises(InputError, match=message):
        LabelModel().fit(matrix)


def test_predicting_needs_a_fit_on_the_same_lfs():
    with pytest.raises(InputError, match="isn't fitted"):
        LabelModel().predict([[0]])
    with pytest.raises(InputError, match="on 2 LFs, not 1"):
        LabelModel().fit([[0, 1]]).predict([[0]])
