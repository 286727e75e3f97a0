"""What the benchmarks share: their command line, a workspace for the real CLI, and table rows."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tests.support.datasets import read_jsonl


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of public data sets")
    return parser


def run_checks(
    description: str | None,
    checks: Mapping[str, Callable[[Path], object]],
    optional: Collection[str] = ("ablate",),
) -> None:
    """Run the checks that the command line names: by default, all but the `optional` ones."""
    parser = create_parser(description)
    parser.add_argument("checks", nargs="*", choices=list(checks))
    options = parser.parse_args()
    for name in options.checks or [name for name in checks if name not in optional]:
        checks[name](options.data.resolve())


@dataclass(frozen=True)
class Workspace:
    """A temporary workspace, driven through the CLI as a user would."""

    directory: Path

    def run_cli(self, *arguments: object) -> Any:
        """Run one command with --json, and return its parsed output."""
        command = [sys.executable, "-m", "lfstudio", *map(str, arguments), "--json"]
        process = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command[2:6])} failed:\n{process.stderr}")
        return json.loads(process.stdout)

    def write_csv(self, name: str, frame: pd.DataFrame) -> Path:
        frame.to_csv(self.directory / name, index=False)
        return self.directory / name

    def write_corpus(self, frame: pd.DataFrame) -> Path:
        """Write the texts alone, so that no gold label reaches the run."""
        return self.write_csv("messages.csv", frame[["text"]])

    def export_labels(self, project: str) -> pd.DataFrame:
        self.run_cli("export", project, "labels.jsonl")
        return read_jsonl(self.directory / "labels.jsonl")


@contextmanager
def create_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as directory:
        yield Workspace(Path(directory))


def print_row(check: str, value: float | str, target: str = "") -> None:
    """Print one row of a Markdown table."""
    text = f"{value:.3f}" if isinstance(value, float) else value
    print(f"| {check} | {text} | {target} |", flush=True)
