"""`review export` and `review import`."""

import csv
import json

import openpyxl
import pandas as pd
import pytest

from lfstudio import Project
from lfstudio.core.errors import InputError
from tests.support.reviews import read_intent_names, read_review_file, read_reviews

EDGE_CASE_TEXTS = {
    "007": "my parcel has not arrived",
    "7": "my parcel has not arrived yet, please look",
    "1234567890123456789": '=HYPERLINK("x") I want a refund',
    "1234567890123456788": "-1 star;\nwhere is my refund, then?",
    "12e45": "can I pay by card at the café",
    "a": "退款 😡 refund now",
    "-5": "NA",
}


def write_labels(path, *labels):
    """Write `labels` into the first rows, and return all rows' ids."""
    rows = read_review_file(path)
    rows.loc[: len(labels) - 1, "label"] = labels
    rows.to_csv(path, index=False)
    return rows.id.tolist()


def coerce_like_excel(cell):
    try:
        return f"{float(cell):.6G}"
    except ValueError:
        return cell


@pytest.fixture
def review_path(project, tmp_path):
    project.review.export(tmp_path / "review.csv", 8)
    return tmp_path / "review.csv"


@pytest.fixture
def names(project):
    return read_intent_names(project)


def test_cli_round_trip_overrides_a_label(project, cli, tmp_path):
    assert cli.run_json("review", "export", "shop", "r.jsonl", "--count", 5)["rows"] == 5
    rows = [json.loads(line) for line in (tmp_path / "r.jsonl").read_text().splitlines()]
    assert list(rows[0])[:4] == ["id", "text", "suggested", "label"]
    probabilities = project.labels().set_index("id").probabilities
    for row in rows:
        assert row["suggested"].split("|")[0] == next(iter(probabilities[row["id"]]), "other")
        assert not row["label"]
    rows[0]["label"] = "other"
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "1 new answer, 4 blank" in cli("review", "import", "shop", "r.jsonl").stdout
    row = project.labels().set_index("id").loc[rows[0]["id"]]
    assert (row.intent, row.source) == ("other", "review")
    assert "unverified" in cli("review", "status", "shop").stdout


def test_every_label_syntax_is_parsed(project, review_path, names):
    first, second = names[1], names[2]
    variant = f" {first.upper().replace('_', ' ')} "
    labels = ["OK", variant, f"{second} | {first}", f"{first} (12%), {second}", "Gift wrap", "?"]
    ids = write_labels(review_path, *labels)
    summary = project.review.import_file(review_path)
    assert (summary.new_count, summary.skipped_count, summary.blank_count) == (5, 1, 2)
    assert summary.new_intents == ["Gift wrap"]
    suggested = read_review_file(review_path).suggested[0].split("|")
    expected = [suggested, [first], [second, first], [first, second], ["Gift wrap"]]
    assert read_reviews(project) == dict(zip(ids, expected, strict=False))
    project.intents.rename("Gift wrap", "wrapping")
    repeat = project.review.import_file(review_path)
    assert (repeat.new_count, repeat.changed_count, repeat.skipped_count) == (0, 0, 0)
    assert repeat.new_intents == []


def test_unicode_variants_create_one_intent(project, review_path):
    write_labels(review_path, "ｏｔｈｅｒ", "Café", "Cafe\u0301")
    assert project.review.import_file(review_path).new_intents == ["Café"]


def test_confirm_and_skip_words_are_normalized_like_names(project, review_path):
    ids = write_labels(review_path, "Ok.", "ｏｋ", "yes!", "Skip.", "not_sure", "-")
    summary = project.review.import_file(review_path)
    assert (summary.new_count, summary.skipped_count, summary.new_intents) == (3, 3, [])
    suggested = read_review_file(review_path).suggested[:3].str.split("|")
    assert read_reviews(project) == dict(zip(ids, suggested, strict=False))


@pytest.mark.parametrize("label", ["typo", "3", "this, that"])
def test_an_invalid_label_rejects_the_file_and_names_its_row(project, review_path, names, label):
    write_labels(review_path, "other", names[1][:-1] if label == "typo" else label)
    with pytest.raises(InputError, match="line 3: there is no intent named"):
        project.review.import_file(review_path)
    assert read_reviews(project) == {}


def test_names_resolve_as_of_the_export(project, review_path, names):
    ids = write_labels(review_path, names[1], names[2], names[4])
    project.intents.rename(names[1], "renamed")
    project.intents.merge(names[2], into=names[3])
    project.intents.drop(names[4])
    summary = project.review.import_file(review_path)
    assert (summary.new_intents, len(summary.warnings)) == ([], 1)
    assert read_reviews(project) == {ids[0]: ["renamed"], ids[1]: [names[3]]}


def test_two_files_conflict_and_a_named_reviewer_overwrites(project, review_path, names):
    copy_path = review_path.copy(review_path.with_name("copy.csv"))
    first_id, second_id = write_labels(review_path, "other")[:2]
    write_labels(copy_path, names[1])
    project.review.import_file(review_path)
    assert project.review.import_file(copy_path).disputed_count == 1
    assert read_reviews(project) == {}
    project.review.settle(first_id, names[2])
    assert project.review.import_file(copy_path).disputed_count == 0
    for label in ("other", names[3]):
        project.review.import_file(pd.DataFrame({"id": [second_id], "label": [label]}), "Ana")
    assert read_reviews(project) == {first_id: [names[2]], second_id: [names[3]]}


def test_export_is_idempotent_and_never_overwrites_labels(project, review_path, tmp_path):
    content = review_path.read_bytes()
    assert project.review.export(review_path, 8).new_count == 0
    assert review_path.read_bytes() == content
    assert project.review.export(tmp_path / "fewer.csv", 3).new_count == 0
    ids = write_labels(review_path, "other", "skip")
    with pytest.raises(InputError, match="weren't imported"):
        project.review.export(review_path, 8)
    project.review.import_file(review_path)
    assert project.review.export(review_path, 8).new_count == 2
    assert read_review_file(review_path).id.tolist()[:6] == ids[2:]
    (tmp_path / "notes.csv").write_text("text\nmy own notes\n")
    with pytest.raises(InputError, match="Choose another name"):
        project.review.export(tmp_path / "notes.csv")


def test_foreign_and_conflicting_rows_are_rejected(project, review_path):
    rows = read_review_file(review_path)
    with pytest.raises(InputError, match="has another text"):
        project.review.import_file(rows.assign(label="other", text="Quelle heure est-il ?"))
    with pytest.raises(InputError, match="isn't in this project"):
        project.review.import_file(pd.DataFrame({"id": ["nowhere"], "label": ["other"]}))
    with pytest.raises(InputError, match="again, differently"):
        project.review.import_file(rows.iloc[[0, 0]].assign(label=["other", "skip"]))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_rows_match_after_excel_coerces_ids_and_texts(tmp_path, suffix):
    ids = list(EDGE_CASE_TEXTS)
    expected = {id_: f"topic {letter * 9}" for id_, letter in zip(ids, "abcdefg", strict=True)}
    project = Project("edge", tmp_path)
    project.intents.add(*expected.values())
    project.run(pd.DataFrame({"id": ids, "text": list(EDGE_CASE_TEXTS.values())}))
    path = tmp_path / f"review{suffix}"
    assert project.review.export(path, audit=True).row_count == len(ids)
    if suffix == ".xlsx":
        workbook = openpyxl.load_workbook(path)
        for id_, text, suggested, label, *_ in workbook.active.iter_rows(min_row=2):
            assert (text.value, text.data_type) == (EDGE_CASE_TEXTS[id_.value], "s")
            assert suggested.value is None
            label.value = expected[id_.value]
        workbook.save(path)
    else:
        rows = read_review_file(path)
        rows["label"] = [expected[id_.removeprefix("'")] for id_ in rows.id]
        with path.open("w", encoding="cp1252", errors="replace", newline="") as file:
            coerced = ([coerce_like_excel(cell) for cell in row] for row in rows.to_numpy())
            csv.writer(file, delimiter=";").writerows([rows.columns, *coerced])
    assert project.review.import_file(path).new_count == len(ids)
    assert project.labels().set_index("id").intent.to_dict() == expected


def test_rows_outside_the_table_are_counted(review_path, cli, tmp_path):
    rows = read_review_file(review_path).assign(label="other")
    with pd.ExcelWriter(tmp_path / "two.xlsx") as workbook:
        rows[:2].to_excel(workbook, sheet_name="done", index=False)
        rows[2:5].to_excel(workbook, sheet_name="more", index=False, header=False)
    output = cli("review", "import", "shop", "two.xlsx").stdout
    assert "2 new answers. Skipped rows of the sheet 'more': 3." in output
