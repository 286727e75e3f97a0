"""The wall time and peak memory of a process, ours or a peer's."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEER_REQUIREMENTS = ["bertopic==0.17.4", "sentence-transformers==6.3.0", "snorkel==0.10.0"]

# A process inherits its parent's peak memory, so a small launcher is the parent.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
exit_code = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(exit_code)
"""
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    seconds: float
    gigabytes: float
    output: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"

    @property
    def result(self) -> Any:
        """The JSON that the process printed."""
        return json.loads(self.output)


def convert_to_gigabytes(maxrss: float) -> float:
    return maxrss * _MAXRSS_UNIT_BYTES / 1e9


def time_command(directory: Path, *command: object) -> Measurement:
    """Run `command` in `directory`, with `benchmarks` importable."""
    arguments = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.run(arguments, cwd=directory, env=env, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments[4:10])} failed:\n{process.stderr[-3000:]}")
    output, _, last_line = process.stdout.rstrip().rpartition("\n")
    seconds, maxrss = map(float, last_line.split())
    return Measurement(seconds, convert_to_gigabytes(maxrss), output)


def time_cli(directory: Path, *arguments: object) -> Measurement:
    return time_command(directory, sys.executable, "-m", "lfstudio", *arguments)


@dataclass(frozen=True)
class PeerEnvironment:
    """The environment with the other tools. Without `python`, one is created on first use."""

    python: Path | None

    def time_job(self, directory: Path, name: str, *arguments: object) -> Measurement:
        """Run the function `name` of `benchmarks.speed.peers`."""
        command = [self.get_interpreter(), "-m", "benchmarks.speed.peers", name, *arguments]
        return time_command(directory, *command)

    def get_interpreter(self) -> Path:
        if self.python:
            return self.python.absolute()
        from platformdirs import user_cache_path

        directory = user_cache_path("lfstudio") / "peers"
        python, marker = directory / "bin" / "python", directory / "installed.txt"
        if not marker.exists() or marker.read_text().split() != PEER_REQUIREMENTS:
            subprocess.run([sys.executable, "-m", "venv", directory], check=True)
            subprocess.run(
                [python, "-m", "pip", "install", "--quiet", *PEER_REQUIREMENTS], check=True
            )
            marker.write_text("\n".join(PEER_REQUIREMENTS))
        return python
