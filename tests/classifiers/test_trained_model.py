"""The contract of every classifier, and the features of each kind."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lfstudio
from lfstudio import Project
from lfstudio.core.errors import InputError
from lfstudio.core.serialization import to_dict
from lfstudio.embedding.batch import Batch

OFF_TOPIC = [
    "who won the world cup in 1998",
    "the mitochondria is the powerhouse of the cell",
    "play some jazz in the kitchen",
    "how tall is mount everest",
]
EDGE_CASE_TEXTS = ["", " ", "😀😀", "我的订单在哪里", "أين طلبي", "refund " * 15_000, "a\x00\ud83d"]


@pytest.fixture(scope="module")
def few_shot_project(tmp_path_factory, gold):
    """A project with examples of three intents, and no messages."""
    project = Project("small", tmp_path_factory.mktemp("small"))
    largest_intents = gold[gold.label != "other"].label.value_counts().index[:3]
    project.examples(gold[gold.label.isin(largest_intents)].groupby("label").head(10))
    return project


@pytest.fixture(scope="module", params=["linear", "tfidf", "capsule"])
def model(request, few_shot_project):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "capsule":
            pytest.importorskip("torch")
            # 12 epochs on the 33 training rows
            patch.setattr("lfstudio.classifiers.capsule._SAMPLE_BUDGET", 12 * 33)
        return lfstudio.load_model(few_shot_project.train(request.param).directory)


def test_examples_without_corpus_train_a_model(model, gold):
    names = [intent.name for intent in model.metadata.intents]
    test = gold[gold.label.isin(names)].groupby("label").tail(20)
    guesses = [row["best_guess"] for row in model.predict(test.text)]
    assert np.mean(guesses == test.label) > (0.6 if model.metadata.kind == "tfidf" else 0.8)
    assert (model.metadata.weak_label_count, model.metadata.annotation_count) == (0, 30)


def test_prediction_is_independent_of_batch(model, gold, reader):
    texts = [*gold.text[:40], *EDGE_CASE_TEXTS]
    expected = to_dict(model.predict_labels(Batch(texts, reader)))
    order = np.random.default_rng(0).permutation(len(texts))
    for rows in np.split(order, [1, 2, 3, 10]):
        labels = model.predict_labels(Batch([texts[row] for row in rows], reader))
        for name, array in to_dict(labels).items():
            np.testing.assert_array_equal(array, expected[name][rows])


def test_edge_case_texts_get_valid_rows(model):
    rows = model.predict(EDGE_CASE_TEXTS)
    assert [row["source"] for row in rows] == ["model"] * len(EDGE_CASE_TEXTS)
    for row in rows:
        assert sum(row["probabilities"].values()) == pytest.approx(1, abs=1e-3)
    assert model.predict([]) == []


def test_out_of_scope_needs_no_examples(few_shot_project):
    model = lfstudio.load_model(few_shot_project.train().directory)
    rows = model.predict(OFF_TOPIC)
    assert [row["intent"] for row in rows] == ["other"] * len(OFF_TOPIC)
    assert all(row["best_guess"] and not row["intents"] for row in rows)


def test_linear_is_accurate_and_calibrated(linear_model, held_out):
    test = held_out[held_out.label != "other"]
    rows = pd.DataFrame(linear_model.predict(test.text))
    is_correct = (rows.best_guess == test.label.to_numpy()).to_numpy()
    assert is_correct.mean() > 0.8
    assert rows.confidence.mean() == pytest.approx(is_correct.mean(), abs=0.1)
    assert rows.confidence[is_correct].mean() > rows.confidence[~is_correct].mean() + 0.15


def test_higher_threshold_abstains_more(linear_model, held_out):
    def count_abstentions(threshold):
        return sum(
            row["intent"] is None for row in linear_model.predict(held_out.text[:80], threshold)
        )

    assert 0 == count_abstentions(0) < count_abstentions(0.9) < count_abstentions(1)
    with pytest.raises(InputError, match="0 to 1"):
        linear_model.predict("hello", 50)


def test_clauses_give_multiple_intents(linear_model):
    first, second = "where is my order", "I forgot my password and cannot log in"
    single_intents = [row["intent"] for row in linear_model.predict([first, second])]
    assert len(set(single_intents) - {None, "other"}) == 2
    assert set(linear_model.predict(f"{first}? Also, {second}")[0]["intents"]) == set(
        single_intents
    )


def test_multi_label_examples_give_multiple_intents(tmp_path):
    actions = {"cancel": ["cancel", "stop", "end"], "change": ["change", "edit", "update"]}
    objects = {"order": ["order", "purchase"], "plan": ["plan", "subscription"]}
    rows = [
        {"text": f"{start} {verb} my {noun}", "label": f"{action}|{object_}"}
        for start in ("please", "I want to")
        for action in actions
        for verb in actions[action]
        for object_ in objects
        for noun in objects[object_]
    ]
    project = Project("pairs", tmp_path)
    project.examples(pd.DataFrame(rows))
    assert set(project.model().predict("please do stop my plan")[0]["intents"]) == {
        "cancel",
        "plan",
    }


def test_tfidf_returns_evidence(trained_project, gold):
    text = gold.text[1]
    row = trained_project.model("tfidf").predict(text)[0]
    assert row["evidence"][0] == {"text": text, "intent": row["intent"], "similarity": 1.0}
    assert len(row["evidence"]) == 3
    assert trained_project.model("tfidf").predict("ξξξ")[0]["evidence"] == []


@pytest.mark.parametrize(("kind", "unused_modules"), [("linear", []), ("tfidf", ["onnxruntime"])])
def test_model_directory_predicts_without_project_or_heavy_imports(
    trained_project, tmp_path, kind, unused_modules
):
    text = "my brother's parcel never came, and I want a refund"
    expected = trained_project.model(kind).predict(text)
    directory = shutil.move(trained_project.paths.models / kind, tmp_path / "moved")
    shutil.rmtree(trained_project.paths.data)
    script = (
        "import json, sys, lfstudio\n"
        "rows = lfstudio.load_model(sys.argv[1]).predict(sys.argv[2])\n"
        "print(json.dumps([rows, list(sys.modules)]))"
    )
    rows, loaded = json.loads(
        subprocess.check_output([sys.executable, "-c", script, directory, text])
    )
    assert rows == expected
    assert not {"sklearn", "spacy", "snorkel", "torch", "pandas", *unused_modules} & set(loaded)


@pytest.mark.parametrize(
    ("pattern", "corrupt_content", "message"),
    [
        ("model.json", lambda old: old.replace(b'"format": 1', b'"format": 2'), "Upgrade"),
        ("model.json", lambda old: old[:50], "corrupt"),
        ("model.json", lambda old: b"[]", "corrupt"),
        ("*.npz", lambda old: old[:5000], "corrupt"),
        ("*.npz", lambda old: old[:5000] + bytes(99) + old[5099:], "corrupt"),
    ],
)
def test_corrupt_model_is_rejected(trained_project, pattern, corrupt_content, message):
    directory = trained_project.paths.models / "linear"
    (path,) = directory.glob(pattern)
    path.write_bytes(corrupt_content(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        lfstudio.load_model(directory)


def test_capsule_without_torch_names_the_extra(few_shot_project, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "lfstudio.classifiers.capsule", raising=False)
    with pytest.raises(InputError, match="pip install torch"):
        few_shot_project.train("capsule")


def test_routing_favors_agreeing_votes():
    torch = pytest.importorskip("torch")
    from lfstudio.classifiers.capsule import route_votes

    # The three votes for the first capsule agree, and those for the second diverge.
    votes = torch.tensor([[[1.0, 0], [1, 0], [1, 0]], [[1.0, 0], [0, 1], [0, -1]]])
    agreeing_norm, diverging_norm = (
        route_votes(votes.transpose(0, 1)[None])[0].norm(dim=-1).tolist()
    )
    uniform_norms = [length**2 / (1 + length**2) for length in (1.5, 0.5)]
    assert uniform_norms[0] + 0.1 < agreeing_norm < 1
    assert diverging_norm < uniform_norms[1] - 0.1


@pytest.mark.parametrize("kind", ["linear", "tfidf"])
@pytest.mark.parametrize(
    "examples",
    [
        {"where is my order": "track"},
        {"😀": "happy", "😡": "angry"},
        {"我的订单在哪里": "订单", "我要退款": "退款"},
        {"...": "dots", "!!!": "bangs"},
        {f"where is my order{' ' * n}": "track" for n in range(30)},
    ],
    ids=["one", "emoji", "chinese", "no words", "near duplicates"],
)
def test_degenerate_training_sets_train(tmp_path, kind, examples):
    project = Project("degenerate", tmp_path)
    project.examples(pd.DataFrame({"text": examples.keys(), "label": examples.values()}))
    rows = lfstudio.load_model(project.train(kind).directory).predict(examples)
    assert [0 <= row["confidence"] <= 1 for row in rows] == [True] * len(examples)
    if "..." not in examples:
        assert [row["intent"] for row in rows] == list(examples.values())


def test_intent_names_alone_train(tmp_path):
    project = Project("names", tmp_path)
    project.intents.add("track_order", "resetPassword")
    rows = project.model().predict(["where is my order", "I forgot my password", OFF_TOPIC[1]])
    assert [row["intent"] for row in rows] == ["track_order", "resetPassword", "other"]


@pytest.mark.parametrize("kind", ["linear", "tfidf"])
def test_model_stored_by_0_1_1_predicts_as_it_did(kind, tmp_path):
    """That release trained the archive's models, and wrote their output to `expected.json`."""
    shutil.unpack_archive(Path(__file__).parents[1] / "data/models_format_1.zip", tmp_path)
    expected = json.loads((tmp_path / kind / "expected.json").read_text(encoding="utf-8"))
    model = lfstudio.load_model(tmp_path / kind)
    rows = model.predict(row["text"] for row in expected["predictions"])
    assert (len(rows), len(expected["suggestions"])) == (14, 9)
    # The encoder's last digits depend on the CPU.
    for row, expected_row in zip(rows, expected["predictions"], strict=True):
        for key in ("confidence", "probabilities"):
            assert row.pop(key) == pytest.approx(expected_row.pop(key), abs=0.01)
        assert row == expected_row
    for prefix, probabilities in expected["suggestions"].items():
        assert {row.intent: row.probability for row in model.suggest(prefix)} == probabilities


def test_capsule_weights_have_their_stored_names_and_shapes():
    """A stored capsule model is too large for a fixture."""
    pytest.importorskip("torch")
    from lfstudio.classifiers.capsule import CapsuleNetwork

    weights = CapsuleNetwork(384, 4).state_dict()
    assert {name: weights[name].shape for name in weights if "bias" not in name} == {
        "capsule_votes": (32, 32, 15, 15),
        "centre": (384,),
        "token_norm.0.weight": (384,),
        "narrow.weight": (192, 384),
        "encoder.self_attn.in_proj_weight": (576, 192),
        "encoder.self_attn.out_proj.weight": (192, 192),
        "encoder.linear1.weight": (384, 192),
        "encoder.linear2.weight": (192, 384),
        "encoder.norm1.weight": (192,),
        "encoder.norm2.weight": (192,),
        "token_votes.weight": (480, 192),
        "capsule_norm.0.weight": (480,),
        "classify.weight": (4, 480),
    }
