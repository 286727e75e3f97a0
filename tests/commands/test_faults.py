"""Kills, full disks, corrupt files and concurrent commands."""

import resource
import sqlite3
import subprocess
import threading
from contextlib import closing
from unittest.mock import Mock

import pytest

from lfstudio import Project
from lfstudio.core.errors import ConflictError, ProjectError
from lfstudio.store.database import Journal
from tests.support.faults import check_kill_recovery, create_template_project, read_contents


def list_intent_names(project):
    return [intent.name for intent in project.intents.list().intents]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return create_template_project(tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize("command", ["run", "merge", "rename", "examples", "forget"])
def test_a_killed_command_loses_nothing_and_resumes(template, command):
    assert check_kill_recovery(template, command, kill_count=2, seed=1) > 0


def test_recovery_preserves_an_edit_made_after_the_crash(project, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "apply_changes", Mock(side_effect=KeyboardInterrupt))
        project.intents.rename("track_order", "parcel status")
    module = project.paths.modules / "track_order.py"
    module.write_text(module.read_text() + "# edited since\n")
    assert "parcel status" in list_intent_names(project)
    assert module.read_text().endswith("# edited since\n")


def test_a_file_that_changes_during_a_command_is_not_overwritten(project):
    module = project.paths.modules / "track_order.py"
    with (
        pytest.raises(ConflictError, match=r"track_order\.py"),
        project.open() as state,
        state.transaction() as transaction,
    ):
        transaction.set_files({**state.files, module.name: b"# the command's\n"})
        state.store.set_metadata("written", True)
        module.write_text("# the user's\n")
    assert module.read_text() == "# the user's\n"
    with project.open() as state:
        assert state.store.get_metadata("written") is None


@pytest.mark.parametrize("max_bytes", [0, 2_000, 40_000])
def test_a_full_disk_gives_an_error_and_loses_nothing(project, cli, gold, max_bytes):
    messages = gold.assign(id="again" + gold.id, text=gold.text + "!")
    messages.to_csv(cli.directory / "more.csv", index=False)
    before = read_contents(project)
    result = subprocess.run(
        cli.build_command("run", "shop", "more.csv"),
        cwd=cli.directory,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
    )
    assert result.returncode == 1
    assert "Error: " in result.stderr
    assert "Traceback" not in result.stderr
    assert read_contents(project) == before


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda _: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[: len(data) // 2] + bytes(16 * [90]) + data[len(data) // 2 + 16 :],
    ],
    ids=["empty", "truncated", "overwritten"],
)
def test_corrupt_cache_files_change_no_label(project, corrupt):
    project.label(spread=False)
    paths = [path for path in project.paths.cache.rglob("*") if path.is_file()]
    assert paths
    for path in paths:
        path.write_bytes(corrupt(path.read_bytes()))
    assert project.compile().changed_files == []
    project.label()
    assert project.labels().equals(project.labels(version=1))


def test_concurrent_commands_are_serialized(cli):
    names = [f"intent {number}" for number in range(4)]
    commands = [cli.build_command("intents", "add", "bank", name) for name in names]
    processes = [
        subprocess.Popen(c, cwd=cli.directory, stdout=subprocess.DEVNULL) for c in commands
    ]
    assert [process.wait() for process in processes] == [0] * len(names)
    intents = Project("bank", cli.directory).intents.list().intents
    assert sorted(intent.name for intent in intents) == names
    assert sorted(intent.id for intent in intents) == [1, 2, 3, 4]


def test_a_reader_does_not_migrate_a_new_database(tmp_path):
    project = Project("bank", tmp_path)
    project.paths.data.mkdir(parents=True)
    with closing(sqlite3.connect(project.paths.database)) as writer:
        writer.execute("begin immediate")
        assert list_intent_names(project) == []
        assert writer.execute("pragma user_version").fetchone() == (0,)
    project.intents.add("refund")
    assert list_intent_names(project) == ["refund"]


def test_the_writer_of_a_new_database_waits_for_a_reader(tmp_path):
    project = Project("bank", tmp_path)
    project.paths.data.mkdir(parents=True)
    with closing(sqlite3.connect(project.paths.database, check_same_thread=False)) as reader:
        reader.execute("begin")
        reader.execute("select * from sqlite_master").fetchall()
        timer = threading.Timer(1, reader.rollback)
        timer.start()
        project.intents.add("refund")
        timer.join()
    assert list_intent_names(project) == ["refund"]


def test_a_corrupt_database_is_named_in_the_error(project):
    project.paths.database.write_bytes(b"not a database" * 100)
    with pytest.raises(ProjectError, match=r"studio\.db can't be used"):
        project.history()
