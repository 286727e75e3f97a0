"""`apply` on one machine: the same tasks that workers run."""

import fsspec
import pandas as pd
import pyarrow.parquet as pq
import pytest

from lfstudio import Project
from lfstudio.core.errors import InputError, LFError

FAILING_LF = """
import os

from snorkel.labeling import labeling_function

from .intents import Intent

@labeling_function()
def german(x):
    if x.get("country") == os.environ.get("BROKEN_IN", "nowhere"):
        raise ValueError("broken")
    return Intent(1) if x.get("country") == "de" else -1
"""


@pytest.fixture
def source(tmp_path, gold):
    for number, country in enumerate(["de", "fr"]):
        directory = tmp_path / f"messages/country={country}"
        directory.mkdir(parents=True)
        gold[["id", "text"]].iloc[number:140:2].to_parquet(directory / "part.parquet", index=False)
    return tmp_path / "messages"


def read_rows(path):
    return pq.read_table(path, partitioning=None).to_pylist(maps_as_pydicts="strict")


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.parquet")}


def test_rows_match_export_with_examples_reviews_and_tombstones(project, source, tmp_path, gold):
    unannotated_ids = project.labels().iloc[:140].query("source != 'example'").id.tolist()
    project.review.export(tmp_path / "review.csv", count=5)
    reviews = pd.read_csv(tmp_path / "review.csv", dtype=str).assign(label="other")
    reviews.to_csv(tmp_path / "review.csv", index=False)
    project.review.import_file(tmp_path / "review.csv")
    forgotten_id = next(id_ for id_ in unannotated_ids if id_ not in set(reviews.id))
    project.forget(forgotten_id)
    gold[gold.id.isin(reviews.id)][["id", "text"]].to_parquet(source / "reviewed.parquet")

    project.apply(source, tmp_path / "out")
    project.export(tmp_path / "all.parquet")
    expected = {row["id"]: row for row in read_rows(tmp_path / "all.parquet")}
    actual = read_rows(tmp_path / "out")
    assert actual == [expected[row["id"]] for row in actual]
    assert len(actual) == 140 + 5 - 1
    assert {"example", "review", "rules"} <= {row["source"] for row in actual}


def test_only_new_and_changed_files_are_relabeled(project, source, tmp_path, cli):
    out = tmp_path / "out"
    assert "Labelled 140 messages in 2 files" in cli("apply", "shop", source, out).stdout
    assert project.apply(source, out).reused_file_count == 2

    (source / "country=fr/part.parquet").unlink()
    pd.DataFrame({"text": ["where is my parcel"]}).to_parquet(source / "new [1].parquet")
    pd.DataFrame({"text": pd.Series([], dtype=str)}).to_parquet(source / "empty.parquet")
    (source / "_metadata.parquet").write_text("not data")
    (out / "notes.txt").write_text("mine")
    applied = project.apply(source, out)
    assert (applied.reused_file_count, applied.row_count) == (1, 1)
    assert set(read_contents(out)) == {out / "country=de/part.parquet", out / "new [1].parquet"}
    assert (out / "notes.txt").read_text() == "mine"

    project.intents.rename(project.intents.list().intents[0].name, "renamed")
    assert project.apply(source, out).reused_file_count == 0


def test_failed_run_preserves_labels_and_resumes(project, source, tmp_path, monkeypatch):
    out = tmp_path / "out"
    project.apply(source, out)
    before = read_contents(out)
    (project.paths.modules / "own.py").write_text(FAILING_LF)
    with monkeypatch.context() as patch, pytest.raises(LFError, match="broken"):
        patch.setenv("BROKEN_IN", "fr")
        project.apply(source, out)
    assert read_contents(out) == before
    assert project.apply(source, out).reused_file_count == 1
    assert (
        read_contents(out)[out / "country=de/part.parquet"]
        != before[out / "country=de/part.parquet"]
    )
    assert project.apply(source, out).reused_file_count == 0


def test_urls_work_like_paths(project, source, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put_file(source / "country=de/part.parquet", "/bucket/in/a.parquet")
    try:
        project.apply("memory://bucket/in", "memory://bucket/out")
        memory.get_file("/bucket/out/a.parquet", tmp_path / "a.parquet")
    finally:
        memory.rm("/bucket", recursive=True)
    project.apply(source / "country=de/part.parquet", tmp_path / "out")
    assert read_rows(tmp_path / "a.parquet") == read_rows(tmp_path / "out/part.parquet")


@pytest.mark.parametrize(
    ("input_path", "out", "message"),
    [
        ("messages", "messages", "overlaps"),
        ("messages", "messages/labels", "overlaps"),
        ("messages/country=de", "messages", "overlaps"),
        ("messages", "projects", "holds other files"),
        ("messages/country=de", "messages/country=fr/part.parquet", "holds other files"),
        ("nowhere", "out", "no Parquet files"),
    ],
)
def test_unsafe_output_directory_is_rejected(project, source, tmp_path, input_path, out, message):
    before = read_contents(source)
    with pytest.raises(InputError, match=message):
        project.apply(tmp_path / input_path, tmp_path / out)
    assert read_contents(source) == before


def test_corrupt_file_is_named(project, source, tmp_path):
    (source / "bad.parquet").write_text("PAR1 cut off")
    with pytest.raises(InputError, match=r"messages/bad\.parquet"):
        project.apply(source, tmp_path / "out")


def test_scheduler_without_output_directory_is_rejected(project, source):
    with pytest.raises(InputError, match="--out DIR"):
        project.run(source, scheduler="unused")


def test_run_on_sample_equals_run_on_full_corpus(source, tmp_path):
    corpus = pq.read_table(source).to_pandas().astype(str)
    projects = [Project(name, tmp_path) for name in ("whole", "sampled")]
    for project in projects:
        project.paths.settings.parent.mkdir(parents=True)
        project.paths.settings.write_text("reference_size = 100\n")
    projects[0].run(corpus)
    projects[0].export(tmp_path / "all.parquet")
    assert projects[1].run(source, out=tmp_path / "out").imported.message_count == 100
    expected = {row["id"]: row for row in read_rows(tmp_path / "all.parquet")}
    assert {row["id"]: row for row in read_rows(tmp_path / "out")} == expected
