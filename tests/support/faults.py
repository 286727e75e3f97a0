"""Kill a writing command at random points, and check that the project recovers.

Half of the kills come at a random time. The others precede a random file operation, because the
interval between a commit and its file changes is too short for a timer to hit.
"""

import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import pandas as pd

from lfstudio import Project, load_model
from lfstudio.commands.classifiers import list_models
from lfstudio.lfs.loading import load_lfs
from lfstudio.lfs.manifest import Files

USER_COMMENT = "# A comment that must be preserved.\n"
USER_MODULE = """\
from lfstudio import keyword

from .intents import Intent

words = keyword(Intent.TRACKING, ["parcel"])
"""
FILE_EVENTS = ("os.rename", "os.remove", "os.mkdir", "sqlite3.connect")
NEW_ROWS = pd.DataFrame({"id": ["n1", "n2"], "text": ["my parcel is late", "cancel my order now"]})
EXAMPLES = pd.DataFrame(
    {
        "text": [
            "where is my parcel",
            "has my order shipped",
            "cancel my order",
            "stop my order",
            "I can't log in",
            "reset my password",
            "I want a refund",
            "send my money back",
        ],
        "label": ["tracking", "tracking", "cancel", "cancel", "login", "login", "refund", "refund"],
    }
)

COMMANDS: dict[str, Callable[[Project], object]] = {
    "import": lambda project: project.import_messages(NEW_ROWS),
    "examples": lambda project: project.examples(NEW_ROWS.assign(label=["late", "cancel"])),
    "run": lambda project: project.run(NEW_ROWS),
    "discover": lambda project: project.discover(),
    "compile": lambda project: project.compile(),
    "label": lambda project: project.label(spread=False),
    "add": lambda project: project.intents.add("gift wrap"),
    "rename": lambda project: project.intents.rename("tracking", "parcel status"),
    "merge": lambda project: project.intents.merge("cancel", "tracking"),
    "drop": lambda project: project.intents.drop("login"),
    "split": lambda project: project.intents.split("tracking"),
    "adopt": lambda project: project.intents.adopt("ngram:invoice"),
    "edit": lambda project: project.intents.edit("login", urgent=True),
    "expand": lambda project: project.decide_variants("parcel", accept=["packet"], refuse=["box"]),
    "restore": lambda project: project.restore(2),
    "review import": lambda project: _import_review(project, 2, "login"),
    "review export": lambda project: project.review.export(project.paths.workspace / "r.csv", 5),
    "review settle": lambda project: project.review.settle(_get_message_id(project, 1), "login"),
    "review release": lambda project: project.review.release(),
    "train": lambda project: project.train(),
    "forget": lambda project: project.forget(_get_message_id(project, 5)),
}
# These commit more than once, so a kill may leave an intermediate state.
MULTI_COMMIT_COMMANDS = {"run", "discover", "split", "adopt", "restore", "review export", "train"}

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "sqlite_utils", "lfstudio.commands.pipeline"])


@dataclass(frozen=True)
class ProjectContents:
    files: Files
    message_count: int
    example_keys: frozenset[int]
    reviewed_ids: frozenset[str]
    version_count: int


def create_template_project(directory: Path) -> Project:
    """Create a small project with examples, reviews, edits, two versions and stale modules."""
    project = Project("shop", directory)
    messages = pd.read_csv(str(files("lfstudio") / "demo" / "messages.csv"), dtype=str)
    project.run(messages[:300], examples=EXAMPLES)
    with (project.paths.modules / "tracking.py").open("a") as module:
        module.write(USER_COMMENT)
    (project.paths.modules / "mine.py").write_text(USER_MODULE)
    project.label()
    _import_review(project, 1, "refund")
    project.review.export(directory / "audit.csv", 3, audit=True)
    project.intents.edit("cancel", description="An order should be stopped.")
    return project


def read_contents(project: Project) -> ProjectContents:
    """Raise unless the project opens, and its database is consistent with its modules."""
    with project.open() as state:
        store, taxonomy = state.store, state.taxonomy
        assert store.connection.execute("pragma integrity_check").fetchone() == ("ok",)
        load_lfs(state.files, state.paths.modules)
        examples = store.annotations.get_examples()
        intent_ids = {id_ for example in examples.values() for id_ in example.intents}
        intent_ids |= set(store.annotations.get_origins())
        assert intent_ids <= {*taxonomy.names, *taxonomy.retired}
        for model in list_models(state):
            load_model(model.directory)
        return ProjectContents(
            state.files,
            store.messages.count_messages(),
            frozenset(examples),
            frozenset(store.reviews.get_answers()),
            len(store.versions.list_versions()),
        )


def check_kill_recovery(template: Project, command: str, kill_count: int, seed: int) -> int:
    """Kill `command` up to `kill_count` times, each on a new copy. Return how often it died."""
    rng = random.Random(f"{seed} {command}")
    before = read_contents(template)
    with tempfile.TemporaryDirectory() as directory:
        project = _copy_project(template, Path(directory, "complete"))
        seconds, event_count = _run_in_subprocess(project, command)
        after = read_contents(project)
        killed_count = 0
        for attempt in range(5 * kill_count):
            if killed_count == kill_count:
                break
            project = _copy_project(template, Path(directory, str(attempt)))
            kill_at = rng.uniform(0, seconds) if killed_count % 2 else rng.randint(1, event_count)
            if _run_in_subprocess(project, command, kill_at):
                continue
            killed_count += 1
            actual = read_contents(project)
            assert command in MULTI_COMMIT_COMMANDS or actual in (before, after), (command, kill_at)
            assert before.example_keys <= actual.example_keys
            assert before.reviewed_ids <= actual.reviewed_ids
            assert any(USER_COMMENT.encode() in source for source in actual.files.values())
            if actual == before or command == "run":
                _run_in_subprocess(project, command)
                assert read_contents(project) == after, (command, kill_at)
    return killed_count


def _run_in_subprocess(project: Project, command: str, kill_at: float | None = None):
    """Return the command's seconds and file operation count, or None if it was killed."""
    receiver, sender = _context.Pipe(duplex=False)
    arguments = (project.paths.workspace, command, kill_at, sender)
    process = _context.Process(target=_run_command, args=arguments)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), f"{command} failed"
    return receiver.recv() if process.exitcode == 0 else None


def _run_command(workspace: Path, command: str, kill_at: float | None, sender) -> None:
    """`kill_at` is in seconds if it is a float, and a file operation's number if it is an int."""
    event_count = 0

    def kill_process() -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    def count_event(event: str, _: object) -> None:
        nonlocal event_count
        if event in FILE_EVENTS and (event_count := event_count + 1) == kill_at:
            kill_process()

    sys.addaudithook(count_event)
    if isinstance(kill_at, float):
        timer = threading.Timer(kill_at, kill_process)
        timer.daemon = True
        timer.start()
    start = time.perf_counter()
    COMMANDS[command](Project("shop", workspace))
    sender.send((time.perf_counter() - start, event_count))


def _copy_project(project: Project, directory: Path) -> Project:
    return Project("shop", shutil.copytree(project.paths.workspace, directory))


def _get_message_id(project: Project, row: int) -> str:
    with project.open() as state:
        messages = state.store.messages
        return messages.read_column(messages.list_partitions()[0], "id")[row]


def _import_review(project: Project, row: int, label: str) -> None:
    rows = pd.DataFrame({"id": [_get_message_id(project, row)], "label": [label]})
    project.review.import_file(rows)
