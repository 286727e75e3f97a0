import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lfstudio.core.errors import InputError
from lfstudio.io.readers import read_examples, read_messages
from lfstudio.io.writers import ROW_SUFFIXES, write_matrix, write_rows

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1+1", "\t=1", "＝1", "{=1+1}", "'=1"]
TEXTS = [*FORMULAS, "NA", 'a "b",\nc\u2028d', "<r><f>1</f></r>", "_x000D_", "\x01é😀", "'tis", ""]


def make_record(id_, text, *intents):
    return {
        "id": id_,
        "text": text,
        "intent": intents[0] if intents else None,
        "confidence": 0.75 if intents else 0.0,
        "intents": [name for name in intents if name != "other"],
        "probabilities": dict.fromkeys(intents, 0.75),
    }


ROWS = [
    make_record("007", "first"),
    *(make_record(f"-{n}", t, "=pay", "b") for n, t in enumerate(TEXTS)),
]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "csv", "tsv", "xlsx", "csv.gz"])
def test_rows_round_trip(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    assert write_rows(path, iter(ROWS)) == len(ROWS)
    assert [(m.id, m.text) for m in read_messages(path)] == [(r["id"], r["text"]) for r in ROWS]
    assert {e.labels for e in read_examples(path, label_column="intents")} == {("=pay", "b")}


@settings(max_examples=25)
@given(st.lists(st.text() | st.text("'=\"\n\r\t ,;a"), min_size=1, max_size=5))
def test_arbitrary_text_round_trips(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("any")
    rows = [make_record(str(number), text) for number, text in enumerate(texts)]
    for suffix in ("jsonl", "parquet", "csv", "tsv"):
        write_rows(directory / f"a.{suffix}", rows)
        actual = [message.text for message in read_messages(directory / f"a.{suffix}")]
        if suffix in ("csv", "tsv"):
            assert actual == [text.replace("\r\n", "\n").replace("\r", "\n") for text in texts]
        else:
            assert actual == texts


def test_json_and_parquet_are_exact_for_other_programs(tmp_path):
    for suffix in ("jsonl", "json", "parquet"):
        write_rows(tmp_path / f"a.{suffix}", ROWS)
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text("utf-8").splitlines())) == ROWS
    assert json.loads((tmp_path / "a.json").read_text("utf-8")) == ROWS
    frame = pd.read_parquet(tmp_path / "a.parquet")
    assert frame.text.tolist() == [row["text"] for row in ROWS]
    assert list(map(dict, frame.probabilities)) == [row["probabilities"] for row in ROWS]


def test_parquet_schema_allows_a_late_first_intent(tmp_path):
    write_rows(tmp_path / "a.parquet", [ROWS[0]] * 25_001 + [ROWS[1]])
    assert pd.read_parquet(tmp_path / "a.parquet").intent.iloc[-1] == "=pay"


def test_no_cell_is_a_formula(tmp_path):
    write_rows(tmp_path / "a.csv", ROWS)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]

    write_rows(tmp_path / "a.xlsx", ROWS)
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert {cell.data_type for row in sheet.rows for cell in row} == {"s", "n"}
    assert [cell.value for cell in sheet["B"][2 : 2 + len(FORMULAS)]] == FORMULAS


def test_label_column_has_a_drop_down_of_classes(tmp_path):
    write_rows(tmp_path / "a.xlsx", [{"id": "1", "text": "a", "label": ""}], ["other", "=pay"])
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    (choices,) = book.active.data_validations.dataValidation
    assert "C2" in choices.sqref and choices.formula1 == "intents!$A$1:$A$2"
    assert [(cell.value, cell.data_type) for cell in book["intents"]["A"]] == [
        ("other", "s"),
        ("=pay", "s"),
    ]
    messages = read_messages(tmp_path / "a.xlsx")
    assert list(messages) == [("1", "a", {"label": None})]
    assert messages.skipped == {}


def test_text_over_the_excel_limit_is_marked_as_truncated(tmp_path):
    write_rows(tmp_path / "a.xlsx", [make_record("1", "😀" * 20_000)])
    (message,) = read_messages(tmp_path / "a.xlsx")
    assert message.text.endswith("😀 [cut: too long for Excel]")
    assert len(message.text.encode("utf-16-le")) <= 2 * 32_767


def test_rasa_yaml_is_escaped_and_deduplicated(tmp_path):
    rows = [
        make_record("1", "see [this](that)\n# now:\x00", "no"),
        make_record("2", "- both 😀", "no", "a/b: c"),
        make_record("3", "hi", "other"),
        make_record("4", "hi", "other"),
        make_record("5", "unknown"),
    ]
    assert write_rows(tmp_path / "nlu.yml", rows) == 3
    assert yaml.safe_load((tmp_path / "nlu.yml").read_text("utf-8")) == {
        "version": "3.1",
        "nlu": [
            {"intent": "a_b: c+no", "examples": "- - both 😀\n"},
            {"intent": "no", "examples": "- see [this] (that) # now:\n"},
            {"intent": "other", "examples": "- hi\n"},
        ],
    }


def test_spacy_loads_the_doc_bin_and_trains_on_it(tmp_path):
    import spacy
    from spacy.training import Corpus

    rows = [
        make_record("1", "Pay  it\nnow", "pay"),
        make_record("2", "hi", "other"),
        make_record("3", "unknown"),
    ]
    assert write_rows(tmp_path / "a.spacy", rows, classes=["other", "pay"]) == 2
    nlp = spacy.blank("en")
    docs = spacy.tokens.DocBin().from_disk(tmp_path / "a.spacy").get_docs(nlp.vocab)
    assert [(doc.user_data["id"], doc.text, doc.cats) for doc in docs] == [
        ("1", "Pay  it\nnow", {"other": 0, "pay": 1}),
        ("2", "hi", {"other": 1, "pay": 0}),
    ]
    examples = list(Corpus(tmp_path / "a.spacy")(nlp))
    nlp.add_pipe("textcat")
    nlp.initialize(lambda: examples)
    assert nlp.update(examples)["textcat"] > 0


def test_matrix_is_written_in_chunks(tmp_path):
    matrix = np.random.default_rng(0).random((5, 2), np.float32)
    write_matrix(tmp_path / "a.npz", list("abcde"), ["other", "é"], [matrix[:2], matrix[2:]])
    with np.load(tmp_path / "a.npz") as stored:
        assert stored["ids"].tolist() == list("abcde")
        assert stored["classes"].tolist() == ["other", "é"]
        assert np.array_equal(stored["probabilities"], matrix)


@pytest.mark.parametrize("suffix", ROW_SUFFIXES)
def test_failed_write_keeps_the_old_file(tmp_path, suffix):
    def yield_then_fail():
        yield ROWS[1]
        raise OSError(28, "No space left on device")

    path = tmp_path / f"a{suffix}"
    assert write_rows(path, []) == 0
    before = path.read_bytes()
    with pytest.raises(InputError, match="No space left"):
        write_rows(path, yield_then_fail())
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["a.doc", "a", "a.xlsx.gz"])
def test_unknown_suffix_lists_the_supported_ones(tmp_path, name):
    with pytest.raises(InputError, match="jsonl"):
        write_rows(tmp_path / name, ROWS)
