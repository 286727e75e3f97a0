"""Wall time and peak memory of every command, at each size, against the other tools.

    python -m benchmarks.speed DATA                       everything: hours on two cores
    python -m benchmarks.speed DATA embedding first-run   only these checks
    python -m benchmarks.speed DATA commands --sizes 1000 10000 --interfaces cli web

Run it on an idle machine with the encoder downloaded. Every check starts with an empty cache.
`benchmarks.synthetic` generates the large corpora.
"""

from pathlib import Path

from benchmarks.common import create_parser, create_workspace
from benchmarks.speed import targets
from benchmarks.speed.commands import INTERFACES, assert_steps_cover_cli, measure_commands
from benchmarks.speed.context import SpeedContext

CHECKS = {
    "embedding": targets.measure_embedding,
    "first-run": targets.measure_first_run,
    "startup": targets.measure_startup,
    "lfs": targets.measure_lfs,
    "edit": targets.measure_edit,
    "label-model": targets.measure_label_model,
    "predict": targets.measure_prediction,
    "reference": targets.measure_reference_size,
    "growth": targets.measure_scaling,
    "dask": targets.measure_dask,
    "commands": measure_commands,
}


def main() -> None:
    assert_steps_cover_cli()
    parser = create_parser(__doc__)
    parser.add_argument("checks", nargs="*", metavar="check", help=", ".join(CHECKS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--peers-python", type=Path, help="default: an environment is created")
    parser.add_argument(
        "--peers-up-to", type=int, default=10_000, help="the largest of --sizes that BERTopic gets"
    )
    parser.add_argument(
        "--shrink", type=int, default=1, help="divide each target's size by this, for a trial"
    )
    options = parser.parse_args()
    options.data = options.data.resolve()
    if unknown := set(options.checks) - CHECKS.keys():
        parser.error(f"no such check: {', '.join(unknown)}")
    print("| check | measured | target |\n| --- | --- | --- |")
    for name in options.checks or CHECKS:
        with create_workspace() as workspace:
            CHECKS[name](SpeedContext(workspace, options))


if __name__ == "__main__":
    main()
