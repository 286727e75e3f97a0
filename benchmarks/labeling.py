"""The accuracy of labels from examples, from names, and from WRENCH's LFs.

python -m benchmarks.labeling DATA [CHECK ...]
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from benchmarks.common import Workspace, create_workspace, print_row, run_checks
from benchmarks.labeling_ablation import run_ablations
from lfstudio import LabelModel
from lfstudio.embedding.embedder import get_shared_embedder
from lfstudio.embedding.model_files import EncoderSpec
from tests.support.datasets import drop_out_of_scope, read_dataset
from tests.support.metrics import (
    compute_accuracy,
    compute_expected_accuracy,
    compute_expected_calibration_error,
    compute_micro_f1,
)

LF_MODULE = """
from snorkel.labeling import LabelingFunction

from .intents import Intent


def read_vote(x, column):
    vote = int(getattr(x, column))
    return -1 if vote == -1 else Intent[f"CLASS_{{vote}}"]


lfs = [LabelingFunction(name, read_vote, resources={{"column": name}}) for name in {columns}]
"""


def run_with_examples(
    workspace: Workspace, corpus: pd.DataFrame, examples: pd.DataFrame
) -> pd.DataFrame:
    examples_path = workspace.write_csv("examples.csv", examples)
    workspace.run_cli("run", "p", workspace.write_corpus(corpus), "--examples", examples_path)
    return export_with_gold(workspace, corpus, examples)


def export_with_gold(
    workspace: Workspace, corpus: pd.DataFrame, examples: pd.DataFrame
) -> pd.DataFrame:
    """Return the labels with a gold column, without the examples in any case or spacing."""

    def normalize_texts(texts: pd.Series) -> pd.Series:
        return texts.str.lower().str.split().str.join(" ")

    labels = workspace.export_labels("p")
    labels["gold"] = labels.text.map(dict(zip(corpus.text, corpus.label, strict=True)))
    return labels[~normalize_texts(labels.text).isin(normalize_texts(examples.text))]


def print_accuracy(check: str, labels: pd.DataFrame, target: str) -> None:
    print_row(check, compute_accuracy(labels.best_guess, labels.gold), target)


def check_five_examples(data_directory: Path, name: str, target: str) -> None:
    corpus = drop_out_of_scope(read_dataset(data_directory, f"{name}/train"))
    examples = read_dataset(data_directory, f"{name}/examples_5")
    with create_workspace() as workspace:
        labels = run_with_examples(workspace, corpus, examples)
        print_accuracy(f"{name}, 5 examples: best_guess", labels, target)
        is_correct = labels.best_guess == labels.gold
        error = compute_expected_calibration_error(labels.confidence, is_correct)
        print_row(f"{name}, 5 examples: calibration error", error, ".05")
        if name != "banking77":
            return
        labeled = labels[labels.intent.notna()]
        accuracy = compute_accuracy(labeled.intent, labeled.gold)
        coverage = len(labeled) / len(labels)
        print_row(f"{name}, 5 examples: intent", f"{accuracy:.3f} on {coverage:.0%}", ".88 on 80%")
        workspace.run_cli("label", "p", "--model", "majority", "--no-spread")
        labels = export_with_gold(workspace, corpus, examples)
        print_accuracy(f"{name}: majority vote", labels, ".79")


def compare_with_regression(check: str, corpus: pd.DataFrame, examples: pd.DataFrame) -> None:
    with create_workspace() as workspace:
        labels = run_with_examples(workspace, corpus, examples)
    embed_texts = get_shared_embedder(EncoderSpec()).embed_texts
    vectors, example_vectors = embed_texts(list(labels.text)), embed_texts(list(examples.text))
    models = [LogisticRegression(alpha=alpha, max_iter=1000) for alpha in (1, 0.1, 0.01)]
    models = [model.fit(example_vectors, examples.label) for model in models]
    best = max(model.score(vectors, labels.gold) for model in models)
    print_accuracy(check, labels, f"above {best:.3f}, the best logistic regression on the examples")


def check_zipf(data_directory: Path) -> None:
    for name in ("banking77", "clinc150"):
        corpus = drop_out_of_scope(read_dataset(data_directory, f"{name}/train"))
        shuffled = corpus.sample(frac=1, random_state=1)
        groups = [group for _, group in shuffled.groupby("label", sort=False)]
        max_size = max(map(len, groups))
        skewed = pd.concat(group.head(max_size // rank + 1) for rank, group in enumerate(groups, 1))
        examples = read_dataset(data_directory, f"{name}/examples_5")
        compare_with_regression(f"{name}, Zipf sizes", skewed, examples)


def check_atis(data_directory: Path) -> None:
    corpus = read_dataset(data_directory, "atis/train")
    corpus = corpus[~corpus.label.str.contains(r"[|#+]")]
    for seed in range(3):
        examples = corpus.sample(frac=1, random_state=seed).groupby("label").head(5)
        compare_with_regression(f"atis, 5 examples, draw {seed + 1}", corpus, examples)


def check_off_topic(data_directory: Path) -> None:
    in_scope = drop_out_of_scope(read_dataset(data_directory, "clinc150/train"))
    tweets = read_dataset(data_directory, "airline_tweets/corpus").head(len(in_scope) * 2 // 3)
    corpus = pd.concat([in_scope, tweets[["text"]].assign(label="tweet")])
    examples = read_dataset(data_directory, "clinc150/examples_5")
    with create_workspace() as workspace:
        labels = run_with_examples(workspace, corpus, examples)
    has_no_intent = labels.intent.isna() | (labels.intent == "other")
    rates = has_no_intent.groupby(labels.gold == "tweet").mean()
    print_row("clinc150 with 40% tweets: tweets without an intent", rates[True], ".90")
    print_row("the same: the rest without an intent", rates[False], "under .08")


def check_names(data_directory: Path) -> None:
    corpus = drop_out_of_scope(read_dataset(data_directory, "banking77/train"))
    with create_workspace() as workspace:
        workspace.run_cli("intents", "add", "p", *sorted(set(corpus.label)))
        workspace.run_cli("run", "p", workspace.write_corpus(corpus))
        labels = export_with_gold(workspace, corpus, corpus[:0])
    print_accuracy("banking77, names alone", labels, ".72")


def check_wrench(data_directory: Path) -> None:
    for name, target in (("youtube", ".89"), ("sms", "spam F1 .85"), ("trec", ".52")):
        frame = read_dataset(data_directory, f"wrench_{name}/train")
        votes, gold = frame.filter(like="lf_"), frame.label.astype(int).to_numpy()
        classes = range(gold.max() + 1)
        with create_workspace() as workspace:
            messages_path = workspace.write_csv("messages.csv", frame.drop(columns="label"))
            workspace.run_cli("import", "p", messages_path)
            workspace.run_cli("intents", "add", "p", *(f"class {number}" for number in classes))
            module = workspace.directory / "labeling_functions/p/recorded.py"
            module.write_text(LF_MODULE.format(columns=list(votes.columns)))
            workspace.run_cli("label", "p")
            guesses = workspace.export_labels("p").best_guess
        spam_f1 = f1_score(gold == 1, guesses == "class 1")
        accuracy = compute_accuracy(guesses, "class " + frame.label)
        print_row(f"wrench {name}", spam_f1 if name == "sms" else accuracy, target)

        matrix = votes.astype(int).to_numpy()
        counts = np.stack([(matrix == number).sum(axis=1) for number in classes], axis=1)
        target = f"majority vote's {compute_expected_accuracy(counts, gold):.3f}, less .01"
        print_row(f"wrench {name}: LabelModel alone", score_label_matrix(matrix, gold), target)
        broadest_lf = matrix[:, [(matrix >= 0).sum(axis=0).argmax()]]
        accuracy = score_label_matrix(np.hstack([matrix, *[broadest_lf] * 10]), gold)
        check = f"wrench {name}: its broadest LF copied ten times"
        print_row(check, accuracy, "within .005 of that")


def score_label_matrix(matrix: np.ndarray, gold: np.ndarray) -> float:
    model = LabelModel(gold.max() + 1).fit(matrix)
    return compute_expected_accuracy(model.predict_proba(matrix), gold)


def check_multi_intent(data_directory: Path) -> None:
    examples = read_dataset(data_directory, "snips/examples_10")
    mixed, single = (read_dataset(data_directory, f"{name}/test") for name in ("mixsnips", "snips"))
    with create_workspace() as workspace:
        labels = run_with_examples(workspace, mixed, examples)
    f1 = compute_micro_f1(labels.intents, labels.gold.str.split("|"))
    print_row("mixsnips test, 10 single examples: micro-F1 of intents", f1, ".90, aim .96")
    with create_workspace() as workspace:
        labels = run_with_examples(workspace, single, examples)
    print_row("snips test: given two intents", (labels.intents.map(len) > 1).mean(), "at most .05")


CHECKS = {
    "banking77": partial(check_five_examples, name="banking77", target=".84"),
    "clinc150": partial(check_five_examples, name="clinc150", target=".90"),
    "zipf": check_zipf,
    "atis": check_atis,
    "off-topic": check_off_topic,
    "names": check_names,
    "wrench": check_wrench,
    "multi-intent": check_multi_intent,
    "ablate": run_ablations,
}

if __name__ == "__main__":
    run_checks(__doc__, CHECKS)
