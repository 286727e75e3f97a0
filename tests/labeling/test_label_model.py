import random
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lfstudio.compiler.mining import mine_lfs
from lfstudio.core.cache import ArrayCache
from lfstudio.core.errors import InputError
from lfstudio.core.labels import LabelSource, LFMetadata, Votes
from lfstudio.core.serialization import to_dict
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.labeling import matrix_model
from lfstudio.labeling.label_model import (
    FittedLabelModel,
    cross_validate,
    explain_prediction,
    fit_label_model,
)
from lfstudio.labeling.pseudo_labels import infer_pseudo_labels
from lfstudio.lfs.specs import KeywordSpec
from lfstudio.ml.reference import ReferenceSet
from tests.support.lfs import apply_specs

TWO_REQUESTS = "My parcel still has not arrived and I also forgot the password for my account"
NO_VETOES = np.zeros(0, int)


class LabelingRun:
    def __init__(self, corpus, specs, **options):
        self.corpus = corpus
        self.apply_lfs = partial(apply_specs, specs)
        self.votes = self.apply_lfs(corpus.reference.batch)
        self.model = fit_label_model(corpus.reference, self.votes, corpus.taxonomy, **options)
        self.labels = self.model.predict_labels(corpus.reference.batch, self.votes, self.apply_lfs)

    def label_texts(self, *texts):
        batch = Batch(texts, self.corpus.reference.batch.context)
        return self.model.predict_labels(batch, self.apply_lfs(batch), self.apply_lfs)


@pytest.fixture(scope="module")
def specs(shop):
    probabilities = infer_pseudo_labels(shop.reference, shop.taxonomy, {})
    mined = mine_lfs(shop.reference, probabilities, shop.taxonomy, shop.taxonomy.classes, {})
    return {
        f"{class_id}.{name}": spec
        for class_id, intent_specs in mined.items()
        for name, spec in intent_specs.items()
    }


@pytest.fixture(scope="module")
def run(shop, specs):
    return LabelingRun(shop, specs)


def create_python_votes(matrix):
    row, lf = np.nonzero(matrix != ABSTAIN)
    lfs = tuple(LFMetadata(f"lf{number}", "plain") for number in range(matrix.shape[1]))
    return Votes(
        len(matrix), lfs, row, lf, matrix[row, lf], np.ones(len(row)), NO_VETOES, NO_VETOES
    )


def abstain_on_all(batch):
    return create_python_votes(np.full((len(batch), 1), ABSTAIN))


def are_equal(first, second):
    assert len(first)
    return all(map(np.array_equal, to_dict(first).values(), to_dict(second).values(), strict=True))


def test_model_beats_majority_vote_and_is_calibrated(shop, specs, run):
    is_correct = run.labels.best_guess == shop.true_classes
    majority = LabelingRun(shop, specs, method="majority").labels.best_guess == shop.true_classes
    assert is_correct.mean() > majority.mean()
    assert run.labels.confidence.mean() == pytest.approx(is_correct.mean(), abs=0.05)
    assert is_correct[run.labels.confidence > np.median(run.labels.confidence)].mean() > 0.98


def test_a_message_gets_the_same_label_in_any_batch(shop, run):
    texts = [*shop.reference.batch.texts[:12], TWO_REQUESTS, "where's my stuff", "qwerty", ""]
    batch_labels = run.label_texts(*texts)
    assert are_equal(batch_labels.select_rows(slice(12)), run.labels.select_rows(slice(12)))
    for row, text in enumerate(texts):
        assert are_equal(run.label_texts(text), batch_labels.select_rows(slice(row, row + 1)))


@pytest.mark.parametrize("options", [{}, {"propagate": False}, {"method": "majority"}])
def test_model_round_trips_through_arrays(shop, specs, tmp_path, options):
    run = LabelingRun(shop, specs, **options)
    ArrayCache(tmp_path).save("model", (), run.model.to_arrays())
    loaded = FittedLabelModel.from_arrays(ArrayCache(tmp_path).load("model", ()))
    assert are_equal(
        loaded.predict_labels(shop.reference.batch, run.votes, run.apply_lfs), run.labels
    )


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([0.002, 0.1, 0.6]), st.booleans())
def test_invariants_hold_for_any_votes(shop, seed, lf_count, coverage, propagate):
    generator = np.random.default_rng(seed)
    shape = (len(shop.true_classes), lf_count)
    matrix = np.where(
        generator.random(shape) < coverage, generator.integers(4, size=shape), ABSTAIN
    )
    votes = create_python_votes(matrix)
    model = fit_label_model(
        replace(shop.reference, annotations={}), votes, shop.taxonomy, propagate=propagate
    )
    labels = model.predict_labels(shop.reference.batch, votes, abstain_on_all)

    voted = matrix.max(axis=1)
    is_unanimous = ((matrix == voted[:, None]) | (matrix == ABSTAIN)).all(axis=1) & (
        voted != ABSTAIN
    )
    assert (labels.intent[is_unanimous] == voted[is_unanimous]).all()
    assert (labels.classes[is_unanimous, 0] == voted[is_unanimous]).all()
    assert set(labels.best_guess) <= {ABSTAIN, *votes.intent}
    has_intent = labels.intent > OTHER
    assert (labels.intent[has_intent] == labels.best_guess[has_intent]).all()
    assert (labels.intent[has_intent] == labels.intents[has_intent, 0]).all()
    assert (labels.probabilities.sum(axis=1) < 1.0001).all()
    assert ((labels.source == LabelSource.RULES) == (voted != ABSTAIN)).all()
    assert propagate or (labels.best_guess[voted == ABSTAIN] == ABSTAIN).all()


def test_a_message_far_from_all_evidence_gets_no_intent(run):
    labels = run.label_texts("The mitochondria is the powerhouse of the cell", "zxqv 9183", "🦒")
    assert (labels.intent <= OTHER).all()


def test_one_keyword_propagates_only_to_its_topic(make_corpus, gold):
    corpus = make_corpus(gold, names=["password"])
    topic = gold[gold.text.str.contains("password")].label.mode()[0]
    labels = LabelingRun(corpus, {"words": KeywordSpec(1, ("password",))}).labels
    propagated_rows = np.flatnonzero(
        (labels.intent == 1) & (labels.source == LabelSource.NEIGHBOURS)
    )
    topics = gold.drop_duplicates("text").set_index("text").label
    assert len(propagated_rows) > 5
    assert (
        np.mean([topics[corpus.reference.batch.texts[row]] == topic for row in propagated_rows])
        > 0.8
    )
    assert OTHER not in labels.intent


def test_a_veto_stops_propagation_and_neighbours_lfs(shop, specs, run):
    text = "I forgot my password"
    intent = int(run.label_texts(text).intent[0])
    selected_specs = {
        n: s for n, s in specs.items() if s.intent != intent or s.kind == "neighbours"
    }
    assert LabelingRun(shop, selected_specs).label_texts(text).intent[0] == intent
    vetoing = LabelingRun(
        shop, selected_specs | {"no": KeywordSpec(intent, ("zebra",), unless=("forgot",))}
    )
    labels = vetoing.label_texts(text, TWO_REQUESTS)
    assert intent not in labels.classes
    assert intent not in labels.intents
    assert labels.intent[0] <= OTHER


def test_copies_of_an_lf_change_nothing(shop, specs, run):
    copies = {f"copy{number}": next(iter(specs.values())) for number in range(10)}
    labels = LabelingRun(shop, specs | copies).labels
    assert labels.probabilities == pytest.approx(run.labels.probabilities, abs=0.01)


def test_an_urgent_intent_is_listed_whenever_its_lf_votes(shop, specs):
    taxonomy = shop.taxonomy.add_intent("shared pin")
    urgent = replace(taxonomy.intents[-1], urgent=True)
    corpus = replace(shop, taxonomy=taxonomy.update_intent(urgent))
    run = LabelingRun(corpus, specs | {"pin": KeywordSpec(urgent.id, ("pin",))})
    assert urgent.id in run.label_texts("I forgot my password pin").intents


def test_two_requests_give_two_intents(run):
    parts = run.label_texts(
        "My parcel still has not arrived", "I forgot the password for my account"
    )
    assert set(run.label_texts(TWO_REQUESTS).intents[0]) == {*parts.intent, ABSTAIN}
    assert np.mean(run.labels.intents[:, 1] != ABSTAIN) < 0.05


def test_a_multi_intent_corpus_gets_a_clause_classifier(make_corpus, gold):
    singles = gold[gold.label != "other"]
    first, second = (singles.sample(300, random_state=seed).reset_index() for seed in (0, 1))
    pairs = pd.DataFrame({"text": first.text + " and also " + second.text, "label": "other"})
    corpus = make_corpus(pd.concat([singles.groupby("label").head(6), pairs]), example_count=6)
    run = LabelingRun(corpus, {})
    intents = run.label_texts(*pairs.text).intents
    ids = {name: class_id for class_id, name in corpus.taxonomy.names.items()}
    is_recalled = [
        (intents == half.label.map(ids).to_numpy()[:, None]).any(axis=1) for half in (first, second)
    ]
    assert run.model.propagation.clause_classifier
    assert np.mean(is_recalled) > 0.7
    assert are_equal(
        run.label_texts(pairs.text[7]), run.label_texts(*pairs.text[:9]).select_rows(slice(7, 8))
    )


def test_without_a_corpus_clauses_distinguish_two_intents_from_a_conflict(reader):
    taxonomy = Taxonomy().add_intent("return").add_intent("refund")
    apply_lfs = partial(
        apply_specs, {"a": KeywordSpec(1, ("return",)), "b": KeywordSpec(2, ("refund",))}
    )
    empty_batch = Batch([], reader)
    model = fit_label_model(
        ReferenceSet(empty_batch, np.zeros(0, bool)), apply_lfs(empty_batch), taxonomy
    )
    texts = ["I want to return my order and ask for a refund", "my return refund", "refund", "hi"]
    batch = Batch(texts, reader)
    labels = model.predict_labels(batch, apply_lfs(batch), apply_lfs)
    assert labels.intents[:, :2].tolist() == [[1, 2], [-1, -1], [2, -1], [-1, -1]]
    assert labels.intent.tolist() == [1, -1, 2, -1]
    assert len(model.predict_labels(empty_batch, apply_lfs(empty_batch), apply_lfs)) == 0


@pytest.mark.parametrize(
    "texts", [["refund"], ["refund", "refund!"], ["🙂", "", "refund"], ["a", "b"]]
)
@pytest.mark.filterwarnings("error")
def test_degenerate_corpora(make_corpus, texts):
    corpus = make_corpus(pd.DataFrame({"text": texts, "label": "refund"}))
    labels = LabelingRun(corpus, {"words": KeywordSpec(1, ("refund",))}).labels
    assert (labels.intent == 1).tolist() == ["refund" in t for t in corpus.reference.batch.texts]


def test_explained_logits_sum_to_the_probabilities(shop, run):
    message = Batch(["I can't log in to pay for my order"], shop.reference.batch.context)
    explanation = explain_prediction(
        run.model, shop.reference, shop.taxonomy, message, run.apply_lfs(message)
    )
    first, second = [entry for entry in explanation.contributions if entry.intent != "other"][:2]
    odds = [
        entry.vote_logit + entry.neighbour_logit + entry.discriminant_logit
        for entry in (first, second)
    ]
    assert odds[0] - odds[1] == pytest.approx(
        np.log(first.probability / second.probability), abs=0.05
    )
    assert explanation.neighbours[0].text in shop.reference.batch.texts


def test_cross_validation_holds_labels_out(shop):
    """Without votes, and with labels that no other message supports, no prediction is correct."""
    annotations = {
        row: (class_id,) for row, class_id in enumerate(shop.taxonomy.classes) if class_id
    }
    reference = replace(shop.reference, annotations=annotations)
    result = cross_validate(reference, abstain_on_all(reference.batch), shop.taxonomy)
    assert (result.total, result.label_model_correct, result.majority_vote_correct) == (
        len(annotations),
        0,
        0,
    )
    assert (
        cross_validate(
            shop.reference, abstain_on_all(reference.batch), shop.taxonomy
        ).label_model_correct
        > 30
    )


def test_snorkels_model_gives_snorkels_probabilities(shop):
    pytest.importorskip("torch")
    from snorkel.labeling.model import LabelModel

    generator = np.random.default_rng(0)
    true_classes = generator.integers(3, size=(len(shop.true_classes), 1))
    noise = generator.integers(-1, 3, size=(len(true_classes), 4))
    matrix = np.where(generator.random(noise.shape) < 0.6, true_classes, noise)
    votes, taxonomy = create_python_votes(matrix), Taxonomy().add_intent("a").add_intent("b")
    state = random.getstate()
    model = fit_label_model(replace(shop.reference, annotations={}), votes, taxonomy, "snorkel")
    assert random.getstate() == state
    snorkel_model = LabelModel(cardinality=3, verbose=False)
    snorkel_model.fit(matrix, seed=0, progress_bar=False)
    probabilities = model.predict_labels(shop.reference.batch, votes, abstain_on_all).to_matrix(
        taxonomy.classes
    )
    assert probabilities == pytest.approx(snorkel_model.predict_proba(matrix), abs=1e-4)


def test_snorkels_model_reports_unmet_requirements(shop, monkeypatch):
    def fit_snorkel(lf_count):
        votes = create_python_votes(np.eye(len(shop.true_classes), lf_count, dtype=int) * 2 - 1)
        fit_label_model(shop.reference, votes, shop.taxonomy, "snorkel")

    with pytest.raises(InputError, match="needs 3 LFs"):
        fit_snorkel(2)
    with pytest.raises(InputError, match=r"need about [\d,.]+ GB for 20,000 LFs"):
        fit_snorkel(20_000)
    monkeypatch.setattr(matrix_model, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="needs torch"):
        fit_snorkel(3)
