"""Data stored in a released format still loads. Each archive was made by its release."""

import shutil
import sqlite3
from pathlib import Path

import pytest

from lfstudio import Project
from lfstudio.core.errors import ProjectError
from lfstudio.lfs.manifest import read_directory
from lfstudio.store import database
from tests.support.datasets import read_jsonl


@pytest.mark.parametrize("number", range(1, database.SCHEMA_VERSION + 1))
def test_stored_project_opens_completely(number, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"data/format_{number}.zip", tmp_path)
    project = Project("shop", tmp_path)
    exported = read_jsonl(tmp_path / "exported.jsonl")
    last = project.history()[-1].version
    assert project.labels(version=last).to_json() == exported.to_json()
    assert project.diff(1, last).files

    is_annotated = exported.source.isin(["example", "review"])
    assert set(exported.source[is_annotated]) == {"example", "review"}
    assert list(project.predict(exported[is_annotated][["text"]]).best_guess) == list(
        exported.intent[is_annotated]
    )
    assert project.review.status().tasks.reviewed == (exported.source == "review").sum()

    project.run()
    assert project.labels()[is_annotated].to_json() == exported[is_annotated].to_json()
    assert "# A remark that must stay." in (project.paths.modules / "tracking.py").read_text()


def register_migration(migration, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, migration))
    monkeypatch.setattr(database, "SCHEMA_VERSION", database.SCHEMA_VERSION + 1)


def add_notes(db):
    """Fails if the table is there already."""
    db.create_table("notes", {"text": str})


def test_new_migration_runs_once_and_preserves_labels(project, monkeypatch):
    labels = project.labels()
    register_migration(add_notes, monkeypatch)
    assert project.labels().equals(labels)
    with project.open() as state:
        assert state.store.connection.execute("select * from notes").fetchall() == []


def test_interrupted_migration_preserves_old_schema(project, monkeypatch):
    def interrupt_migration(db):
        add_notes(db)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        register_migration(interrupt_migration, patch)
        project.history()
    assert len(project.history()) == 1
    register_migration(add_notes, monkeypatch)
    assert len(project.history()) == 1


def test_newer_schema_is_rejected_unmodified(project):
    connection = sqlite3.connect(project.paths.database)
    connection.execute(f"pragma user_version = {database.SCHEMA_VERSION + 1}")
    connection.close()
    before = project.paths.database.read_bytes(), read_directory(project.paths.modules)
    with pytest.raises(ProjectError, match="Upgrade lfstudio"):
        project.intents.add("anything")
    assert (project.paths.database.read_bytes(), read_directory(project.paths.modules)) == before
