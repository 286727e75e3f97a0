from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from lfstudio.core.taxonomy import OTHER
from lfstudio.labeling.pseudo_labels import infer_pseudo_labels


def infer_probabilities(corpus, members=None):
    return infer_pseudo_labels(corpus.reference, corpus.taxonomy, members or {})


def compute_intent_accuracy(corpus, predicted):
    is_scored = corpus.is_unannotated & (corpus.true_classes != OTHER)
    return np.mean((predicted[:, 1:].argmax(axis=1) + 1 == corpus.true_classes)[is_scored])


def predict_supervised(corpus):
    vectors, is_annotated = corpus.reference.batch.vectors, ~corpus.is_unannotated
    model = LogisticRegression(alpha=0.1).fit(
        vectors[is_annotated], corpus.true_classes[is_annotated]
    )
    return np.insert(model.predict_proba(vectors), 0, 0, axis=1)


def test_unlabeled_rows_improve_on_logistic_regression(shop):
    predicted = infer_probabilities(shop)
    assert (
        compute_intent_accuracy(shop, predicted)
        > compute_intent_accuracy(shop, predict_supervised(shop)) + 0.03
    )
    assert predicted.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert {predicted[row, ids[0]] for row, ids in shop.reference.annotations.items()} == {1}


def test_small_classes_survive_skewed_sizes(make_corpus, gold):
    groups = gold[gold.label != "other"].groupby("label")
    skewed = pd.concat(group.head(8 + 150 // rank**2) for rank, (_, group) in enumerate(groups, 1))
    corpus = make_corpus(skewed, example_count=4)
    predicted = infer_probabilities(corpus)
    assert compute_intent_accuracy(corpus, predicted) > compute_intent_accuracy(
        corpus, predict_supervised(corpus)
    )
    assert set(predicted[corpus.is_unannotated].argmax(axis=1)) >= set(corpus.taxonomy.classes) - {
        OTHER
    }


def test_names_alone_are_sufficient(make_corpus, gold):
    corpus = make_corpus(gold)
    assert compute_intent_accuracy(corpus, infer_probabilities(corpus)) > 0.85


@pytest.mark.parametrize("example_count", [0, 5])
def test_intents_that_are_not_listed_go_to_other(make_corpus, gold, example_count):
    corpus = make_corpus(
        gold, names=list(gold.label.value_counts().index[:2]), example_count=example_count
    )
    is_other = infer_probabilities(corpus).argmax(axis=1) == OTHER
    assert is_other[corpus.true_classes == OTHER].mean() > 0.7
    assert is_other[corpus.true_classes != OTHER].mean() < 0.2


def test_a_corpus_in_scope_has_little_other(make_corpus, gold):
    corpus = make_corpus(gold[gold.label != "other"], example_count=4)
    assert np.mean(infer_probabilities(corpus).argmax(axis=1) == OTHER) < 0.03


def test_members_keep_their_cluster(make_corpus, gold):
    corpus = make_corpus(gold)
    members = {
        row: class_id
        for row, class_id in enumerate(corpus.true_classes.tolist())
        if class_id and row % 5
    }
    predicted = infer_probabilities(corpus, members).argmax(axis=1)
    assert {predicted[row] == class_id for row, class_id in members.items()} == {True}
    assert np.mean((predicted == corpus.true_classes)[::5]) > 0.85


@pytest.mark.parametrize("example_count", [0, 4])
def test_a_new_intent_takes_its_messages_from_a_discovered_cluster(
    make_corpus, gold, example_count
):
    corpus = make_corpus(gold, example_count=example_count)
    new_id, cluster_id = 1, 2
    annotations = {
        row: ids for row, ids in corpus.reference.annotations.items() if ids == (new_id,)
    }
    corpus = replace(corpus, reference=replace(corpus.reference, annotations=annotations))
    members = {
        row: max(class_id, cluster_id)
        for row, class_id in enumerate(corpus.true_classes.tolist())
        if class_id
    }
    predicted = infer_probabilities(corpus, members).argmax(axis=1)
    assert np.mean(predicted[corpus.true_classes == new_id] == new_id) > 0.6
    assert np.mean((predicted == corpus.true_classes)[corpus.true_classes > new_id]) > 0.95


def test_thread_count_does_not_matter(shop):
    with threadpool_limits(1):
        expected = infer_probabilities(shop)
    with threadpool_limits(2):
        assert (infer_probabilities(shop) == expected).all()


@pytest.mark.parametrize("example_count", [0, 1])
@pytest.mark.parametrize(
    "texts",
    [
        [],
        ["refund"],
        ["refund please", "I want a refund"],
        ["🙂", "🙂🙂", "", "!"],
        ["退款", "استرداد"],
    ],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_corpora(make_corpus, texts, example_count):
    frame = pd.DataFrame({"text": texts, "label": "refund"}, dtype=str)
    predicted = infer_probabilities(
        make_corpus(frame, names=["refund", "delivery"], example_count=example_count)
    )
    assert predicted.shape == (len(texts), 3)
    assert ((predicted >= 0) & (predicted <= 1.0001)).all()
