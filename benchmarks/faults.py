"""Kill each writing command at random points, and check that the project recovers each time."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import print_row
from tests.support.faults import COMMANDS, check_kill_recovery, create_template_project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=14, help="for each command")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        template = create_template_project(Path(directory))
        for command in COMMANDS:
            killed_count = check_kill_recovery(template, command, options.kills, options.seed)
            print_row(f"kills survived by `{command}`", str(killed_count))


if __name__ == "__main__":
    main()
