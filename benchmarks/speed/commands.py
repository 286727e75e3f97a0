"""Every command at every size, through the CLI, the library and the web.

Embedding and the neighbour search are the same behind all three, and dominate a large run. So only
the first interface starts with an empty cache, and the others reuse its cache. Reviews go to a real
Label Studio on this machine.
"""

import json
import os
import resource
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import create_workspace, print_row
from benchmarks.review import run_local_server
from benchmarks.speed.context import QUESTION, SpeedContext, add_keyword
from benchmarks.speed.web import measure_web
from benchmarks.synthetic import generate_messages
from benchmarks.timing import Measurement, convert_to_gigabytes, time_cli, time_command
from lfstudio import Project
from tests.support.datasets import read_dataset

Measurements = Iterator[tuple[str, Measurement]]

# `predict` and `apply` stream, so more messages would only repeat their chunks.
MAX_PREDICTED_MESSAGES = 10_000
_CACHE = "projects/bank/cache"


@dataclass(frozen=True)
class Step:
    """A command for the CLI and the library. P is the project's name, and ID a message id."""

    command: str
    call: Callable[[Project], Any]
    after: str = ""

    @property
    def title(self) -> str:
        return self.command.partition(" P")[0] + (f" after {self.after}" if self.after else "")


STEPS = [
    Step("import P messages.csv", lambda p: p.import_messages("messages.csv")),
    Step("discover P", lambda p: p.discover()),
    Step("compile P", lambda p: p.compile()),
    Step("label P", lambda p: p.label()),
    Step("report P", lambda p: p.report()),
    Step("run P", lambda p: p.run(), after="no change"),
    Step("intents list P", lambda p: p.intents.list()),
    Step("analyze P", lambda p: p.analyze()),
    Step(f"explain P '{QUESTION}'", lambda p: p.explain(QUESTION)),
    Step("check P", lambda p: p.check()),
    Step("explore P", lambda p: p.explore()),
    Step("expand P card", lambda p: p.expand("card")),
    Step("label P", lambda p: p.label(), after="an edit"),
    Step("history P", lambda p: p.history()),
    Step("diff P 1 2", lambda p: p.diff(1, 2)),
    Step("restore P 1", lambda p: p.restore(1)),
    Step("export P labels.parquet", lambda p: p.export("labels.parquet")),
    Step("review export P review.csv", lambda p: p.review.export("review.csv")),
    Step("review import P review.csv", lambda p: p.review.import_file("review.csv")),
    Step("review settle P ID other", lambda p: p.review.settle(_get_reviewed_id(p), "other")),
    Step("run P", lambda p: p.run(), after="reviews"),
    Step("review push P --audit", lambda p: p.review.push(audit=True)),
    Step("review pull P", lambda p: p.review.pull()),
    Step("review release P", lambda p: p.review.release()),
    Step("review status P", lambda p: p.review.status()),
    Step("apply P new applied", lambda p: p.apply("new", "applied")),
    Step("train P", lambda p: p.train()),
    Step("predict P new.csv new.parquet", lambda p: p.predict_to("new.csv", "new.parquet")),
    Step("evaluate P test.csv", lambda p: p.evaluate("test.csv")),
    Step("suggest P 'my card has'", lambda p: p.suggest("my card has")),
    Step("forget P 0-0", lambda p: p.forget("0-0")),
    Step("label P", lambda p: p.label(), after="forget"),
    Step("examples P examples.csv", lambda p: p.examples("examples.csv")),
    Step("run P", lambda p: p.run(), after="examples"),
    Step("intents add P complaints", lambda p: p.intents.add("complaints")),
    Step(
        "intents rename P complaints grumbles", lambda p: p.intents.rename("complaints", "grumbles")
    ),
    Step(
        "intents merge P pin_blocked grumbles", lambda p: p.intents.merge("pin_blocked", "grumbles")
    ),
    Step("intents edit P age_limit --urgent", lambda p: p.intents.edit("age_limit", urgent=True)),
    Step("intents drop P age_limit", lambda p: p.intents.drop("age_limit")),
    Step("intents adopt P ngram:virtual", lambda p: p.intents.adopt("ngram:virtual")),
    Step("intents split P change_pin", lambda p: p.intents.split("change_pin")),
]
# `demo` is a `run`, and of the servers it is the requests that are timed.
UNTIMED_COMMANDS = {"demo", "studio", "serve", "review serve", "review stop"}


def assert_steps_cover_cli() -> None:
    from typer.main import get_command

    from lfstudio.cli.app import app

    commands = set()
    for name, command in get_command(app).commands.items():
        subcommands = getattr(command, "commands", ())
        commands |= {f"{name} {subcommand}" for subcommand in subcommands} or {name}
    untimed = commands - {step.command.partition(" P")[0] for step in STEPS}
    assert untimed == UNTIMED_COMMANDS, f"STEPS and the CLI differ: {untimed ^ UNTIMED_COMMANDS}"


def measure_commands(context: SpeedContext) -> None:
    with run_local_server(context.workspace) as login:
        os.environ.update(LABEL_STUDIO_URL=login.url, LABEL_STUDIO_API_KEY=login.token)
        _measure_sizes(context)


def _measure_sizes(context: SpeedContext) -> None:
    for size in context.options.sizes:
        messages = generate_messages(context.options.data, size)
        new = generate_messages(context.options.data, min(size, MAX_PREDICTED_MESSAGES), seed=1)
        cache = context.directory / f"cache-{size}"
        for name in context.options.interfaces:
            with create_workspace() as workspace:
                workspace.write_csv("messages.csv", messages)
                workspace.write_csv("new.csv", new)
                workspace.write_csv(
                    "examples.csv", read_dataset(context.options.data, "banking77/examples_5")
                )
                _move_cache(cache, workspace.directory / _CACHE)
                for title, measurement in INTERFACES[name](workspace.directory):
                    print_row(f"{size:,} messages, {name}: `{title}`", str(measurement))
                _move_cache(workspace.directory / _CACHE, cache)
        if size <= context.options.peers_up_to:
            file = context.workspace.write_csv("messages.csv", messages)
            print_row(
                f"{size:,} messages: BERTopic's defaults",
                str(context.time_peer("fit_topics", file)),
            )
            embedded = context.time_peer("embed_messages", file, "theirs.npy")
            print_row(f"{size:,} messages: sentence-transformers alone", str(embedded))


def measure_cli(directory: Path) -> Measurements:
    for step in STEPS:
        project = Project("bank", directory)
        _prepare_step(step, project)
        placeholders = {
            "P": "bank",
            "ID": _get_reviewed_id(project) if " ID " in step.command else "",
        }
        arguments = [placeholders.get(argument, argument) for argument in shlex.split(step.command)]
        yield step.title, time_cli(directory, *arguments)


def measure_library(directory: Path) -> Measurements:
    """One process makes all the calls, so each memory value is its peak so far."""
    measurement = time_command(directory, sys.executable, "-m", "benchmarks.speed.commands")
    return ((title, Measurement(*values)) for title, *values in measurement.result)


def _time_library_calls() -> Iterator[tuple[str, float, float]]:
    project = Project("bank", Path.cwd())
    for step in STEPS:
        _prepare_step(step, project)
        start = time.perf_counter()
        step.call(project)
        seconds = time.perf_counter() - start
        peak = convert_to_gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        yield step.title, seconds, peak


def _move_cache(source: Path, target: Path) -> None:
    for directory in source.glob("*/"):
        target.mkdir(parents=True, exist_ok=True)
        directory.rename(target / directory.name)


def _prepare_step(step: Step, project: Project) -> None:
    """Create the step's input. Only time is measured, so the review labels are arbitrary."""
    directory = project.paths.workspace
    if step.after == "an edit":
        add_keyword(project.paths.modules)
    elif step.title == "check":
        checks = (
            f"[{json.dumps(_get_first_intent(project))}]\nmust_not = ['what is the weather like']\n"
        )
        (project.paths.modules / "checks.toml").write_text(checks, encoding="utf-8")
    elif step.title == "review import":
        sheet = pd.read_csv(directory / "review.csv", dtype=str)
        sheet.assign(label="ok").to_csv(directory / "review.csv", index=False)
    elif step.title == "apply":
        (directory / "new").mkdir()
        pd.read_csv(directory / "new.csv").to_parquet(directory / "new/0.parquet")
    elif step.title == "evaluate":
        texts = pd.read_csv(directory / "new.csv", nrows=3_000)[["text"]]
        texts.assign(label=_get_first_intent(project)).to_csv(directory / "test.csv", index=False)


def _get_reviewed_id(project: Project) -> str:
    return pd.read_csv(project.paths.workspace / "review.csv", dtype=str).id[0]


def _get_first_intent(project: Project) -> str:
    return project.intents.list().intents[0].name


INTERFACES = {"cli": measure_cli, "library": measure_library, "web": measure_web}

if __name__ == "__main__":
    print(json.dumps(list(_time_library_calls())))
