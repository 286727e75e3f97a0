"""The speed checks that have a target. Each starts in an empty workspace."""

import statistics
import sys
import time
from functools import partial
from timeit import timeit

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.common import print_row
from benchmarks.speed.context import QUESTION, SpeedContext, add_keyword
from benchmarks.synthetic import generate_label_matrix, generate_messages
from benchmarks.timing import time_command
from lfstudio import Project
from tests.support.datasets import read_dataset
from tests.support.metrics import compute_accuracy

TRIAL_COUNT = 3
APPLIER_ROW_COUNT = 10_000  # Snorkel's applier is linear in rows, so its time is extrapolated


def print_speedup(check: str, ours: float, theirs: float, target: str) -> None:
    print_row(check, f"{theirs / ours:.1f}× ({ours:.2f} s against {theirs:.2f} s)", target)


def measure_embedding(context: SpeedContext) -> None:
    from sklearn.linear_model import LogisticRegression

    train, test = (
        context.sample_dataset("banking77/train"),
        context.sample_dataset("banking77/test"),
    )
    file = context.workspace.write_corpus(pd.concat([train, test]))
    ours = context.time_job("embed_messages", file, "ours.npy").result["seconds"]
    theirs = context.time_peer("embed_messages", file, "theirs.npy").result["seconds"]
    count = len(train) + len(test)
    print_speedup(
        f"embedding {count:,} texts, against sentence-transformers", ours, theirs, "3×, aim 5×"
    )
    scores = []
    for vectors in (context.load_array("ours.npy"), context.load_array("theirs.npy")):
        model = LogisticRegression(alpha=0.1, max_iter=500).fit(vectors[: len(train)], train.label)
        scores.append(model.score(vectors[len(train) :], test.label))
    value = f"{scores[0]:.4f} against {scores[1]:.4f}"
    print_row("logistic regression on those vectors: accuracy", value, "within 0.005")


def measure_first_run(context: SpeedContext) -> None:
    """The first trial is discarded, since BERTopic's first use also fills Numba's cache."""
    train = context.sample_dataset("banking77/train")
    file = context.workspace.write_corpus(train)
    trials = [
        (context.time_cli("run", f"bank{trial}", file), context.time_peer("fit_topics", file))
        for trial in range(1 + max(1, context.scale_size(TRIAL_COUNT)))
    ][1:]
    ours = statistics.median(run.seconds for run, _ in trials)
    script = statistics.median(peer.seconds for _, peer in trials)
    fit = statistics.median(peer.result["seconds"] for _, peer in trials)
    check = f"first `run` on {len(train):,} messages, median of {len(trials)}, against"
    print_speedup(f"{check} a script of BERTopic's defaults", ours, script, "2.5×, aim 4×")
    print_speedup(f"{check} its `fit_transform` alone", ours, fit, "")
    ratios = ", ".join(f"{peer.seconds / run.seconds:.2f}×" for run, peer in trials)
    print_row("against the script, trial by trial", ratios)
    print_row("peak GB", " against ".join(f"{side.gigabytes:.2f}" for side in trials[-1]), "1.5")


def measure_startup(context: SpeedContext) -> None:
    context.time_cli(
        "run", "bank", context.workspace.write_corpus(context.sample_dataset("banking77/train"))
    )
    for arguments, target in [
        (["--help"], "0.3"),
        (["intents", "list", "bank"], "0.5"),
        (["explain", "bank", QUESTION], "3"),
    ]:
        seconds = statistics.median(context.time_cli(*arguments).seconds for _ in range(5))
        print_row(f"`{arguments[0]}`: seconds, median of 5", seconds, target)


def measure_lfs(context: SpeedContext) -> None:
    sizes = [
        "--messages",
        context.scale_size(100_000),
        "--peer-messages",
        context.scale_size(APPLIER_ROW_COUNT),
    ]
    command = [sys.executable, "-m", "benchmarks.lfs", context.options.data, *sizes]
    print(time_command(context.directory, *command).output.strip())


def measure_edit(context: SpeedContext) -> None:
    from snorkel.labeling import PandasLFApplier

    from benchmarks.lfs import build_snorkel_lfs
    from lfstudio.lfs.loading import load_lfs
    from lfstudio.lfs.manifest import read_directory

    count = context.scale_size(100_000)
    file = context.write_synthetic(count)
    context.time_cli("run", "bank", file)
    directory = context.directory / "labeling_functions/bank"
    add_keyword(directory)
    ours = context.time_cli("label", "bank")
    print_row(f"edit a keyword, then `label`, on {count:,} messages", str(ours), "aim 3 s")

    specs = load_lfs(read_directory(directory), directory).specs
    specs = {name: spec for name, spec in specs.items() if spec.kind in ("keyword", "regex")}
    sample = pd.read_csv(file, nrows=APPLIER_ROW_COUNT)
    applier = PandasLFApplier(build_snorkel_lfs(specs, sample.text.tolist()))
    start = time.perf_counter()
    matrix = applier.apply(sample, progress_bar=False)
    theirs = time.perf_counter() - start
    np.save(context.directory / "votes.npy", matrix)
    theirs += context.time_peer("compute_majority_vote", "votes.npy").result["seconds"]
    check = f"against PandasLFApplier and majority vote on its {len(specs)} keyword and regex LFs"
    check += f", scaled from {len(sample):,} messages"
    print_speedup(check, ours.seconds, theirs * count / len(sample), "10×")


def measure_label_model(context: SpeedContext) -> None:
    row_count, lf_count = context.scale_size(10_000), max(3, context.scale_size(150))
    class_count = max(2, context.scale_size(77))
    votes, truth = generate_label_matrix(row_count, lf_count, class_count)
    np.save(context.directory / "votes.npy", votes.toarray() - 1)
    ours = context.time_job("fit_label_model", "votes.npy", class_count, "ours.npy")
    theirs = context.time_peer("fit_label_model", "votes.npy", class_count, "theirs.npy")
    check = f"LabelModel, {lf_count} LFs × {class_count} classes × {row_count:,} rows"
    check += f", against Snorkel's (100 epochs, projected from {theirs.result['epochs']})"
    print_speedup(check, ours.result["seconds"], theirs.result["seconds"], "100×")
    print_row("peak GB", f"{ours.gigabytes:.2f} against {theirs.gigabytes:.2f}", "a tenth")
    has_vote = np.diff(votes.indptr) > 0
    accuracies = [
        compute_accuracy(context.load_array(f"{side}.npy")[has_vote], truth[has_vote])
        for side in ("ours", "theirs")
    ]
    value = f"{accuracies[0]:.3f} against {accuracies[1]:.3f}"
    print_row("accuracy on rows with a vote (Snorkel's after those few epochs)", value, "no less")

    row_count = context.scale_size(1_000_000)
    sparse.save_npz(context.directory / "votes.npz", generate_label_matrix(row_count, 600, 150)[0])
    large = context.time_job("fit_label_model", "votes.npz", 150, "ours.npy")
    print_row(f"LabelModel, 600 LFs × 150 classes × {row_count:,} rows, sparse", str(large), "2 GB")


def measure_prediction(context: SpeedContext) -> None:
    examples = context.options.data / "banking77/examples_5.csv"
    corpus = context.workspace.write_corpus(context.sample_dataset("banking77/train"))
    context.time_cli("run", "bank", corpus, "--examples", examples)
    context.time_cli("train", "bank")
    count = context.scale_size(10_000)
    file = context.write_synthetic(count, seed=1)
    ours, theirs = (
        context.time_cli("predict", "bank", file, "out.jsonl"),
        context.time_peer("predict_intents", file, examples),
    )
    check = f"`predict` on {count:,} new messages, against sentence-transformers and scikit-learn"
    print_speedup(
        f"{check}, their imports left out", ours.seconds, theirs.result["seconds"], "2×, aim 4×"
    )

    model = Project("bank", context.directory).model()
    model.suggest(QUESTION)
    prefixes = [" ".join(text.split()[:5]) for text in pd.read_csv(file).text]
    seconds = [timeit(partial(model.suggest, text), number=1) for text in prefixes]
    print_row(
        "`suggest` after five words, in process: ms at p99", np.percentile(seconds, 99) * 1000, "1"
    )


def measure_reference_size(context: SpeedContext) -> None:
    """The cost of fitting on a sample, with half of CLINC150's intents downsampled."""
    train = read_dataset(context.options.data, "clinc150/train").query("label != 'oos'")
    examples = read_dataset(context.options.data, "clinc150/examples_5")
    train = train[~train.text.isin(examples.text)].sample(frac=1, random_state=0)
    rare = set(sorted(set(train.label))[::2])
    train = train[~train.label.isin(rare) | (train.groupby("label").cumcount() < 20)]
    train = train.head(context.scale_size(len(train)))
    file, is_rare = context.workspace.write_corpus(train), train.label.isin(rare).to_numpy()
    for divisor in (1, 2, 5):
        size = max(100, len(train) // divisor)
        for name, options in [
            ("supervised", ["--examples", context.workspace.write_csv("e.csv", examples)]),
            ("discovered", []),
        ]:
            settings = context.directory / f"projects/{name}{divisor}/project.toml"
            settings.parent.mkdir(parents=True)
            settings.write_text(f"reference_size = {size}\n")
            context.time_cli("run", f"{name}{divisor}", file, *options)
        check = f"reference set of {size:,} in {len(train):,}"
        is_correct = (
            context.workspace.export_labels(f"supervised{divisor}").best_guess.to_numpy()
            == train.label.to_numpy()
        )
        value = f"{is_correct.mean():.3f}; {is_correct[is_rare].mean():.3f}"
        print_row(f"{check}, 5 examples an intent: accuracy on all; on rare intents", value)
        table = pd.crosstab(
            context.workspace.export_labels(f"discovered{divisor}").best_guess.to_numpy(),
            train.label.to_numpy(),
        )
        majority_labels = set(table.idxmax(axis=1))
        value = f"{len(majority_labels - rare)} of 75; {len(majority_labels & rare)} of 75"
        print_row(f"{check}, no examples: common; rare intents that lead a discovered one", value)


def measure_scaling(context: SpeedContext) -> None:
    small, large = context.scale_size(100_000), context.scale_size(1_000_000)
    first = context.time_cli("run", "small", context.write_synthetic(small))
    print_row(f"`run` on {small:,} messages", str(first))
    second = context.time_cli("run", "large", context.write_synthetic(large))
    print_row(f"`run` on {large:,} messages", str(second), "4 GB, aim 2 GB")
    print_row("the ratio of their times", second.seconds / first.seconds, "at most 12")
    new = generate_messages(context.options.data, large + large // 100).iloc[large:]
    third = context.time_cli("run", "large", context.workspace.write_csv("new.csv", new))
    print_row("1% new messages, then `run`", str(third))
    print_row("its fraction of the first run's time", third.seconds / second.seconds, "at most 0.1")


def measure_dask(context: SpeedContext) -> None:
    """Throughput, for sizing a cluster. The two workers share this machine's cores."""
    from distributed import LocalCluster

    count = context.scale_size(100_000)
    frame, directory = (
        generate_messages(context.options.data, count),
        context.directory / "messages",
    )
    directory.mkdir()
    for number in range(4):
        frame.iloc[number::4].to_parquet(directory / f"{number}.parquet", index=False)
    context.time_cli("run", "bank", context.write_synthetic(min(count, 20_000)))
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster:
        measurement = context.time_cli(
            "apply", "bank", directory, "out", "--scheduler", cluster.scheduler_address
        )
    print_row(
        f"`apply` on {count:,} messages with two Dask workers; the client's memory",
        str(measurement),
    )
    print_row("messages a second", f"{count / measurement.seconds:,.0f}")
