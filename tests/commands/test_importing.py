import pandas as pd
import pytest

from lfstudio import Project
from lfstudio.commands import corpus, importing
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.taxonomy import MAX_INTENTS, MAX_NAME_LENGTH


def make_frame(*rows, columns=("id", "text")):
    return pd.DataFrame(rows, columns=columns)


def read_stored_messages(project):
    with project.open() as state:
        return state.store.connection.execute("select id, text from messages").fetchall()


def read_example_labels(project):
    with project.open() as state:
        examples = corpus.load_annotations(state).examples.values()
        return {
            example.text: [state.taxonomy[id_].name for id_ in example.intents]
            for example in examples
        }


def test_repeated_import_adds_nothing_and_counts_every_row(empty_project):
    rows = make_frame(("007", " Where is my card? "), ("8", "NA"), ("007", " Where is my card? "))
    first, second = empty_project.import_messages(rows), empty_project.import_messages(rows)
    assert (first.added, sum(first.skipped.values())) == (2, 1)
    assert (second.added, sum(second.skipped.values())) == (0, 3)
    assert read_stored_messages(empty_project) == [("007", " Where is my card? "), ("8", "NA")]


def test_duplicates_are_detected_across_partitions(empty_project, monkeypatch):
    monkeypatch.setattr(importing, "PARTITION_SIZE", 3)
    ids = [1, 2, 1, 3, 4, 2, 4, 5, 5, 6, 7, 1, 7, 6, 8]
    summary = empty_project.import_messages(make_frame(*((str(id_), f"text {id_}") for id_ in ids)))
    assert [id_ for id_, _ in read_stored_messages(empty_project)] == list("12345678")
    assert sum(summary.skipped.values()) == len(ids) - 8


def test_id_conflict_imports_nothing_and_names_the_option(empty_project):
    empty_project.import_messages(make_frame(("1", "first")))
    conflicting = make_frame(("2", "second"), ("1", "another text"))
    with pytest.raises(InputError, match=r"'1' has two different texts.*--id-column"):
        empty_project.import_messages(conflicting)
    assert read_stored_messages(empty_project) == [("1", "first")]
    assert empty_project.import_messages(conflicting, id_column="").added == 2


def test_file_of_empty_texts_reserves_no_ids(empty_project):
    with pytest.raises(InputError, match=r"column 'text' .* is empty.*--text-column"):
        empty_project.import_messages(make_frame(("1", ""), ("2", " ")))
    empty_project.import_messages(make_frame(("1", ""), ("2", "second")))
    assert read_stored_messages(empty_project) == [("1", ""), ("2", "second")]


def test_rejected_first_file_leaves_no_project(empty_project, tmp_path):
    with pytest.raises(InputError):
        empty_project.import_messages(tmp_path / "missing.csv")
    with pytest.raises(ProjectError, match="no project 'bank'"):
        empty_project.history()


def test_label_column_in_a_corpus_supervises_nothing(empty_project):
    empty_project.import_messages(
        make_frame(("where is my card", "arrival"), columns=("text", "label"))
    )
    assert empty_project.intents.list().intents == []
    assert read_example_labels(empty_project) == {}


def test_labels_that_differ_in_case_or_spaces_are_one_intent(empty_project):
    rows = [("a", "Refund"), ("b", " refund "), ("c", "Refund"), ("d", "OTHER"), ("e", "x|Refund")]
    assert empty_project.examples(make_frame(*rows, columns=("text", "label"))).new_intents == [
        "Refund",
        "x",
    ]
    assert read_example_labels(empty_project) == {
        "a": ["Refund"],
        "b": ["Refund"],
        "c": ["Refund"],
        "d": ["other"],
        "e": ["x", "Refund"],
    }


def test_examples_file_keeps_its_meaning_after_curation(empty_project):
    rows = make_frame(
        ("a", "one"), ("b", "two"), ("c", "three"), ("d", "four"), columns=("text", "label")
    )
    empty_project.examples(rows)
    empty_project.intents.rename("one", "first")
    empty_project.intents.merge("first", "two")
    empty_project.intents.drop("three")
    summary = empty_project.examples(rows)
    assert (summary.new_intents, summary.unchanged) == ([], 4)
    assert read_example_labels(empty_project) == {"a": ["first"], "b": ["first"], "d": ["four"]}


def test_corrected_example_takes_its_new_label(empty_project):
    empty_project.examples(make_frame(("a", "one"), ("b", "two"), columns=("text", "label")))
    assert (
        empty_project.examples(make_frame(("a", "two"), columns=("text", "label"))).corrected == 1
    )
    assert read_example_labels(empty_project) == {"a": ["two"], "b": ["two"]}


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([f"ticket {number}" for number in range(MAX_INTENTS + 1)], "at most 2,000 intents"),
        (["refund", "x" * (MAX_NAME_LENGTH + 1)], "1 to 200 characters"),
    ],
    ids=["too many", "too long"],
)
def test_labels_over_the_limits_reject_the_whole_file(empty_project, labels, cause):
    empty_project.intents.add("card")
    with pytest.raises(InputError, match=cause):
        empty_project.examples(pd.DataFrame({"text": labels, "label": labels}))
    assert [intent.name for intent in empty_project.intents.list().intents] == ["card"]
    assert read_example_labels(empty_project) == {}


@pytest.mark.parametrize("name", ["", "..", "a/b", "../up", ".hidden", "two words", "x.csv"])
def test_project_name_cannot_escape_the_workspace(name, tmp_path):
    with pytest.raises(InputError, match="can't name a project"):
        Project(name, tmp_path)


def test_two_spellings_never_share_a_module_directory(tmp_path):
    Project("my-bank", tmp_path).intents.add("refund")
    with pytest.raises(InputError, match="spells that project 'my-bank'"):
        Project("My_Bank", tmp_path).intents.add("card")
