"""Training set, label refinement, calibration, suggestions and metrics, without a project."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from lfstudio.classifiers.base import (
    DEFAULT_PARAMETERS,
    ClassifierFit,
    ClassifierOutput,
    build_training_set,
)
from lfstudio.classifiers.evaluation import ConfusedPair, evaluate_labels
from lfstudio.classifiers.linear import LinearClassifier
from lfstudio.classifiers.suggester import Suggester
from lfstudio.classifiers.trained_model import calibrate_output, fit_calibration
from lfstudio.core.arrays import softmax
from lfstudio.core.labels import Labels, LabelSource
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.ml.decisions import decide_labels
from lfstudio.ml.out_of_scope import OutOfScopeParameters

TAXONOMY = Taxonomy().add_intent("aa").add_intent("bb").add_intent("cc")


@pytest.fixture
def three_intents(gold):
    """Sixty messages of each of three intents, with the intent's `id` in TAXONOMY."""
    names = list(gold.label.value_counts().index[:3])
    rows = gold[gold.label.isin(names)].drop_duplicates("text").groupby("label").head(60)
    return rows.assign(id=rows.label.map(names.index) + 1)


def build_annotated_set(annotations, context):
    return build_training_set([], Labels.create_empty(0), annotations, TAXONOMY, context)


def fit_and_predict(texts, weak_ids, confidence, context):
    """Train `linear` on weak labels of one `confidence`, and predict the training texts' ids."""
    probabilities = np.eye(4)[weak_ids] * confidence + np.array([0, 1, 1, 1]) * (1 - confidence) / 3
    labels = decide_labels(probabilities, TAXONOMY.classes)
    data = build_training_set(list(texts), labels, {}, TAXONOMY, context)
    arrays = LinearClassifier.fit(data, 0, DEFAULT_PARAMETERS).arrays
    output = LinearClassifier(arrays, DEFAULT_PARAMETERS).score_batch(Batch(list(texts), context))
    return output.logits.argmax(axis=1)


def test_linear_is_more_accurate_than_its_weak_labels(reader, three_intents):
    expected = three_intents.id.to_numpy()
    noisy = np.where(np.arange(len(expected)) % 4, expected, expected % 3 + 1)
    assert np.mean(noisy == expected) == 0.75
    assert np.mean(fit_and_predict(three_intents.text, noisy, 0.8, reader) == expected) > 0.85


def test_label_refinement_preserves_an_intent_of_three_messages(reader, three_intents):
    rows = three_intents.drop(three_intents[three_intents.id == 3].index[3:])
    assert fit_and_predict(rows.text, rows.id, 0.85, reader)[rows.id == 3].tolist() == [3] * 3


def test_annotation_overrides_and_outweighs_a_weak_label(reader):
    labels = Labels.from_annotations([((1,), LabelSource.RULES)] * 2)
    data = build_training_set(["one", "two"], labels, {"two": (2,)}, TAXONOMY, reader)
    one, two = map(data.batch.texts.index, ["one", "two"])
    assert (data.columns[one], data.columns[two]) == (1, 2)
    weights = data.compute_sample_weights(DEFAULT_PARAMETERS)
    assert weights[two] > weights[one]


def test_calibration_recovers_the_temperature_and_rejects_few_in_scope_rows(reader):
    rng = np.random.default_rng(0)
    logits = np.column_stack([np.full(3000, -20), 2 * rng.normal(size=(3000, 3))]).astype("f4")
    ids = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    data = build_annotated_set({f"{row}": (id_,) for row, id_ in enumerate(ids.tolist())}, reader)
    rows = np.flatnonzero(data.is_annotated)
    logits = logits[[int(data.batch.texts[row]) for row in rows]]
    output = ClassifierOutput(2 * logits, rng.normal(0.7, 0.1, len(rows)))
    calibration = fit_calibration(data, ClassifierFit({}, rows, output))
    assert calibration["sharpness"] == pytest.approx(0.5, rel=0.1)
    probabilities = calibrate_output(output, calibration)
    is_correct = logits.argmax(axis=1) == data.columns[rows]
    rejection_rate = np.mean(probabilities[is_correct, 0] > 0.5)
    assert rejection_rate == pytest.approx(OutOfScopeParameters().false_rejection_rate, abs=0.005)
    assert np.median(np.abs(probabilities - softmax(logits))) < 0.01


def test_suggestions_use_previous_words_and_the_unfinished_one(reader):
    annotations = {
        "my card has not arrived": (1,),
        "my card was charged": (2,),
        "pin has not come": (3,),
    }
    arrays = Suggester.fit(build_annotated_set(annotations, reader))
    predict_proba = Suggester(arrays, DEFAULT_PARAMETERS).predict_proba
    assert predict_proba("my card ch").argmax() == 2
    assert predict_proba("my card ar").argmax() == 1
    assert predict_proba("pin really truly has not ").argmax() == 3
    assert predict_proba("charging ").argmax() == 2
    assert predict_proba("ch ").tolist() == predict_proba("").tolist() == [0] * 4


@given(text=st.text(max_size=60))
def test_any_text_gets_ordered_suggestions(linear_model, text):
    probabilities = [suggestion.probability for suggestion in linear_model.suggest(text)]
    assert probabilities == sorted(probabilities, reverse=True)
    assert len(probabilities) <= 3
    assert sum(probabilities) < 1.001


def test_metrics_of_a_small_file():
    probabilities = [
        [0.0, 0.9, 0.1, 0.0],  # correct
        [0.0, 0.2, 0.8, 0.0],  # aa predicted as bb
        [0.3, 0.0, 0.4, 0.3],  # an abstention with the correct best guess
        [0.7, 0.3, 0.0, 0.0],  # out of scope, detected
        [0.4, 0.6, 0.0, 0.0],  # out of scope, missed
    ]
    labels = decide_labels(np.array(probabilities), TAXONOMY.classes)
    report = evaluate_labels(labels, [(1,), (1,), (2,), (0,), (0,)], "vwxyz", TAXONOMY.names)
    rates = report.accuracy, report.best_guess, report.in_scope, report.out_of_scope_recall
    assert [(rate.successes, rate.total) for rate in rates] == [(2, 5), (2, 3), (1, 3), (1, 2)]
    expected = f1_score([1, 1, 2, 0, 0], labels.intent, labels=[0, 1, 2], average="macro")
    assert report.macro_f1 == pytest.approx(expected)
    assert report.confused == [
        ConfusedPair("aa", "bb", 1, "w"),
        ConfusedPair("other", "aa", 1, "z"),
    ]
    curve = [(point.coverage, point.precision) for point in report.curve]
    assert curve == [(0.4, 1 / 2), (0.6, 2 / 3), (0.8, 2 / 4), (1.0, 3 / 5)]
    assert (report.abstained, report.intents_f1) == (1, None)
