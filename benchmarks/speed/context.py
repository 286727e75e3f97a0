"""What the speed checks share."""

import re
import sys
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Workspace
from benchmarks.synthetic import generate_messages
from benchmarks.timing import Measurement, PeerEnvironment, time_cli, time_command
from tests.support.datasets import read_dataset

QUESTION = "my new card still has not arrived"


@dataclass(frozen=True)
class SpeedContext:
    """One check's workspace, and the command-line options."""

    workspace: Workspace
    options: Namespace

    @property
    def directory(self) -> Path:
        return self.workspace.directory

    def scale_size(self, full_size: int) -> int:
        return full_size // self.options.shrink

    def sample_dataset(self, name: str) -> pd.DataFrame:
        frame = read_dataset(self.options.data, name)
        return frame.sample(self.scale_size(len(frame)), random_state=0)

    def write_synthetic(self, count: int, seed: int = 0) -> Path:
        messages = generate_messages(self.options.data, count, seed)
        return self.workspace.write_csv(f"synthetic-{count}-{seed}.csv", messages)

    def load_array(self, name: str) -> np.ndarray:
        return np.load(self.directory / name)

    def time_cli(self, *arguments: object) -> Measurement:
        return time_cli(self.directory, *arguments)

    def time_job(self, name: str, *arguments: object) -> Measurement:
        """Run the function `name` of `benchmarks.speed.jobs` in its own process."""
        command = [sys.executable, "-m", "benchmarks.speed.jobs", name, *arguments]
        return time_command(self.directory, *command)

    def time_peer(self, name: str, *arguments: object) -> Measurement:
        return PeerEnvironment(self.options.peers_python).time_job(self.directory, name, *arguments)


def add_keyword(lf_directory: Path) -> None:
    """Make the typical edit: add one phrase to one keyword LF."""
    for module in sorted(lf_directory.glob("*.py")):
        source = module.read_text(encoding="utf-8")
        edited = re.sub(r"(= keyword\(\s*Intent\.\w+,\s*\[)", r'\1"any ideas", ', source, count=1)
        if edited != source:
            module.write_text(edited, encoding="utf-8")
            return
    raise RuntimeError(f"{lf_directory} has no keyword LF to edit")
