"""`train`, `predict`, `evaluate` and `suggest` on a project."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lfstudio import Project
from lfstudio.commands import classifiers
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.labels import Labels, LabelSource


def find_arrays_file(directory):
    (path,) = Path(directory).glob("*.npz")
    return path


def test_commands_print_text_and_json(trained_project, cli, held_out, tmp_path):
    held_out.to_csv(tmp_path / "test.csv", index=False)
    assert "Trained linear for 14 intents" in cli("train", "shop").stdout
    summary = cli.run_json("predict", "shop", "test.csv", "out.jsonl")
    rows = pd.read_json(tmp_path / "out.jsonl", lines=True, dtype=False)
    assert list(rows) == list(trained_project.labels())
    assert list(rows.id) == list(held_out.id)
    assert (summary["messages"], summary["other"]) == (
        len(held_out),
        (rows.intent == "other").sum(),
    )
    output = cli("evaluate", "shop", "test.csv").stdout
    for part in ("LFs alone", "macro-F1", "out-of-scope recall", "Most confused", "coverage"):
        assert part in output
    assert (
        trained_project.suggest("I forgot my passw")[0].intent
        in cli("suggest", "shop", "my passw").stdout
    )


def test_evaluate_agrees_with_predict(trained_project, held_out, gold):
    test = pd.concat([held_out, gold[1:3]]).replace({"label": {"other": "oos"}})
    result = trained_project.evaluate(test)
    predicted = trained_project.predict(test).intent.replace("other", "oos")
    assert result.model.accuracy.successes == (predicted.to_numpy() == test.label.to_numpy()).sum()
    assert (result.leaked_count, result.unknown_labels) == (2, ["oos"])
    assert result.model.out_of_scope_recall.total == (test.label == "oos").sum()
    assert result.model.best_guess.value > result.lfs.best_guess.value - 0.02


def test_evaluation_is_independent_of_batch_size(trained_project, held_out, monkeypatch):
    expected = trained_project.evaluate(held_out[:60])
    monkeypatch.setattr("lfstudio.commands.classifiers.PREDICTION_BATCH_SIZE", 25)
    assert trained_project.evaluate(held_out[:60]) == expected


def test_lf_failure_in_late_batch_preserves_model_metrics(trained_project, held_out, monkeypatch):
    test = held_out[:60].copy()
    test.iloc[-1, test.columns.get_loc("text")] = "a fatal message"
    expected = trained_project.evaluate(test).model
    (trained_project.paths.modules / "mine.py").write_text(
        "from snorkel.labeling import labeling_function\n\n\n"
        "@labeling_function()\n"
        "def failing_lf(x):\n"
        "    assert 'fatal' not in x.text\n"
        "    return -1\n"
    )
    monkeypatch.setattr("lfstudio.commands.classifiers.PREDICTION_BATCH_SIZE", 25)
    result = trained_project.evaluate(test)
    assert (result.model, result.lfs) == (expected, None)
    assert "failing_lf" in result.lfs_error


def test_excel_test_file_scores_equally_and_counts_skipped_rows(
    trained_project, held_out, tmp_path
):
    clean = held_out[held_out.text.map(str.isascii)][:20]
    rows = clean.assign(label=" " + clean.label.str.upper()).rename(columns={"text": "Query"})
    content = f"Test set, March\n{rows.to_csv(sep=';', index=False)};;\n0;no label yet;\n"
    (tmp_path / "test.csv").write_text(content, encoding="utf-16", newline="\r\n")
    result = trained_project.evaluate(tmp_path / "test.csv")
    assert result.model == trained_project.evaluate(clean).model
    assert result.skipped == {
        "lines above the header": 1,
        "empty rows": 1,
        "rows without a label": 1,
    }


def test_test_file_without_known_labels_is_rejected(trained_project, held_out):
    with pytest.raises(InputError, match="names an intent"):
        trained_project.evaluate(held_out.assign(label=held_out.label + "?"))


def test_latest_model_is_default_and_missing_model_is_named(trained_project):
    assert trained_project.model().metadata.kind == "linear"
    trained_project.train("tfidf")
    assert [summary.model for summary in trained_project.models()] == ["tfidf", "linear"]
    assert trained_project.model().metadata.kind == "tfidf"
    with pytest.raises(ProjectError, match="lfstudio train shop --model capsule"):
        trained_project.model("capsule")
    with pytest.raises(InputError, match="Choose from"):
        trained_project.train("../forest")


def test_model_is_stale_from_edit_until_retraining(trained_project, held_out):
    assert not trained_project.models()[0].is_stale
    renamed_intent = trained_project.intents.rename(held_out.label.iloc[0], "renamed")
    assert trained_project.models()[0].is_stale
    by_old_names = trained_project.evaluate(held_out[:60]).model.accuracy
    renamed = held_out[:60].replace({"label": {held_out.label.iloc[0]: renamed_intent.name}})
    assert trained_project.evaluate(renamed).model.accuracy == by_old_names
    assert not trained_project.train().is_stale


def test_example_order_does_not_change_model(tmp_path, gold):
    examples = gold[gold.label.isin(gold.label.unique()[:3])][:45]
    models = []
    for name, rows in (("a", examples), ("b", examples[::-1])):
        Project(name, tmp_path).examples(rows)
        models.append(find_arrays_file(Project(name, tmp_path).train().directory).read_bytes())
    assert models[0] == models[1]
    assert (
        find_arrays_file(Project("a", tmp_path).train(seed=1).directory).read_bytes() != models[0]
    )


def test_failed_save_preserves_previous_model(trained_project, monkeypatch):
    replace_file = Path.replace

    def fail_on_metadata(path, target):
        if target.name == "model.json":
            raise OSError("disk full")
        return replace_file(path, target)

    before = trained_project.model("linear").predict("where is my order")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail_on_metadata)
        with pytest.raises(ProjectError, match="disk full"):
            trained_project.train(seed=1)
    assert trained_project.model("linear").predict("where is my order") == before


def test_held_out_audit_is_not_trained_on(trained_project, tmp_path):
    review_file = tmp_path / "audit.csv"
    trained_project.review.export(review_file, count=30, audit=True)
    rows = pd.read_csv(review_file, dtype=str, encoding="utf-8-sig")
    rows.assign(label="other").to_csv(review_file, index=False)
    trained_project.review.import_file(review_file)
    before = trained_project.models()[0].annotation_count
    assert trained_project.train().annotation_count == before
    assert (trained_project.predict(rows[["text"]]).intent == "other").mean() < 0.3
    trained_project.review.release()
    assert trained_project.train().annotation_count > before


def test_predict_never_overwrites_its_input(trained_project, held_out, tmp_path):
    path = tmp_path / "new.csv"
    held_out.to_csv(path, index=False)
    (tmp_path / "link.csv").symlink_to(path)
    content = path.read_bytes()
    for source, out in ((path, path), (tmp_path / "link.csv", path)):
        with pytest.raises(InputError, match="another name"):
            trained_project.predict_to(source, out)
    assert path.read_bytes() == content


def test_evidence_round_trips_in_every_table_format(trained_project, tmp_path):
    messages = pd.DataFrame({"text": ["ξξξ", "where is my order"]})
    expected = trained_project.predict(messages, model="tfidf").evidence[1]
    for name in ("out.csv", "out.parquet", "out.xlsx"):
        trained_project.predict_to(messages, tmp_path / name, model="tfidf")
    assert json.loads(pd.read_csv(tmp_path / "out.csv").evidence[1]) == expected
    assert (
        json.loads(pd.read_excel(tmp_path / "out.xlsx", engine="openpyxl").evidence[1]) == expected
    )
    assert list(pd.read_parquet(tmp_path / "out.parquet").evidence[1]) == expected


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3))), st.integers(0, 30))
def test_training_sample_is_bounded_and_retains_rare_intents(rows, split_index):
    rows = list(dict(rows).items())
    keys = np.array([key for key, _ in rows], np.int64)
    labels = Labels.from_annotations([((intent,), LabelSource.RULES) for _, intent in rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classifiers, "SAMPLE_SIZE", 5)
        patch.setattr(classifiers, "MIN_ROWS_PER_CLASS", 2)
        expected = keys[classifiers._sample_training_rows(keys, labels)]
        first = classifiers._sample_training_rows(
            keys[:split_index], labels.select_rows(slice(split_index))
        )
        remaining = np.append(first, np.arange(split_index, len(keys))).astype(int)
        incremental = keys[remaining][
            classifiers._sample_training_rows(keys[remaining], labels.select_rows(remaining))
        ]
    lowest = [sorted(key for key, intent in rows if intent == id_)[:2] for id_ in range(4)]
    assert list(expected) == list(incremental) == sorted(set(sorted(keys)[:5]).union(*lowest))
