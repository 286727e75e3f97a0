"""BANKING77's LFs elsewhere: from shuffled rows, on a new corpus, and in Snorkel's own tools."""

import sys
from importlib import import_module

import numpy as np
from snorkel.labeling import LFAnalysis, PandasLFApplier

from benchmarks.common import Workspace, create_parser, create_workspace, print_row
from lfstudio import Project
from lfstudio.commands.labeling import get_current_snapshot
from lfstudio.core.labels import Votes
from lfstudio.lfs.manifest import read_directory
from tests.support.datasets import read_dataset
from tests.support.metrics import compute_accuracy


def read_outputs(workspace: Workspace, name: str) -> tuple[object, str]:
    labels = workspace.export_labels(name).sort_values("id").to_json(orient="records")
    return read_directory(workspace.directory / "labeling_functions" / name), labels


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data.resolve()
    train, test = (
        read_dataset(data_directory, "banking77/train"),
        read_dataset(data_directory, "banking77/test"),
    )
    examples = data_directory / "banking77/examples_5.csv"
    with create_workspace() as workspace:
        for name, rows in [("bank", train), ("shuffled", train.sample(frac=1, random_state=0))]:
            workspace.run_cli("run", name, workspace.write_corpus(rows), "--examples", examples)
        same = read_outputs(workspace, "bank") == read_outputs(workspace, "shuffled")
        print_row("shuffled rows give the same modules and labels", str(same), "True")

        workspace.run_cli("run", "client", workspace.write_corpus(test), "--from", "bank")
        accuracy = compute_accuracy(workspace.export_labels("client").best_guess, test.label)
        print_row("`run --from` on the test texts: best_guess", accuracy)

        sys.path.insert(0, str(workspace.directory))
        lfs = import_module("labeling_functions.client").lfs
        expected = PandasLFApplier(lfs).apply(test[["text"]], progress_bar=False)
        with Project("client", workspace.directory).open() as state:
            actual = Votes.concatenate(
                [part.votes for part in get_current_snapshot(state).iter_partitions()]
            ).to_matrix()
        differing = f"{(actual != expected).sum()} of {(expected >= 0).sum():,}"
        print_row(f"votes of {len(lfs)} LFs that differ under PandasLFApplier", differing, "0")

        table = LFAnalysis(expected, lfs).lf_summary().rename(columns=str.lower)
        metrics = ["coverage", "overlaps", "conflicts"]
        differences = [
            abs(lf[metric] - table.loc[lf["name"], metric])
            for lf in workspace.run_cli("analyze", "client")["lfs"]
            for metric in metrics
        ]
        print_row(
            "the largest difference from LFAnalysis's table", f"{np.max(differences):.1g}", "0"
        )


if __name__ == "__main__":
    main()
