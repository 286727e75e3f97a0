"""Classifiers and suggestions on the public test splits, through the CLI with default settings.

    python -m benchmarks.classifiers DATA [CHECK ...]

No test text is in a corpus. `suggest` is called in process, on the model that `train` saved.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import lfstudio
from benchmarks.classifier_ablations import compare_solvers, run_ablations
from benchmarks.common import Workspace, create_workspace, print_row, run_checks
from lfstudio.classifiers.trained_model import Model
from lfstudio.core.intervals import estimate_proportion
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec
from tests.support.datasets import drop_out_of_scope, read_dataset, read_jsonl, rename_oos_to_other
from tests.support.metrics import compute_accuracy

TYPED_WORD_COUNT = 5
SEEDS = (0, 1, 2)
BASELINE_BACKOFF = 0.1


def measure_weak_supervision(name: str, supervision: str, target: str, data: Path) -> None:
    """`supervision` is the name of a file of examples, or "names"."""
    test = read_dataset(data, f"{name}/test")
    train = drop_out_of_scope(read_dataset(data, f"{name}/train"))
    with create_workspace() as workspace:
        corpus = workspace.write_corpus(train[~train.text.isin(test.text)])
        if supervision == "names":
            workspace.run_cli("intents", "add", "p", *sorted(set(train.label)))
            workspace.run_cli("run", "p", corpus)
        else:
            workspace.run_cli("run", "p", corpus, "--examples", data / name / f"{supervision}.csv")
        workspace.run_cli("train", "p")
        result = workspace.run_cli("evaluate", "p", workspace.write_csv("test.csv", test))
    model, title = result["model"], f"{name} texts and {supervision}"
    print_row(f"{title}: best_guess, in scope", model["best_guess"]["value"], target)
    print_row(f"{title}: the LFs alone", result["lfs"]["best_guess"]["value"])
    if model["out_of_scope_recall"]["total"] and supervision == "examples_10":
        print_row(f"{title}: intent, in scope", model["in_scope"]["value"], ".88, aim .93")
        print_row(f"{title}: oos recall", model["out_of_scope_recall"]["value"], ".75, aim .85")


@contextmanager
def create_example_project(examples: pd.DataFrame) -> Iterator[Workspace]:
    with create_workspace() as workspace:
        path = workspace.write_csv("examples.csv", rename_oos_to_other(examples))
        workspace.run_cli("examples", "p", path)
        yield workspace


def train_and_predict(workspace: Workspace, test: pd.DataFrame, *options: object) -> pd.DataFrame:
    workspace.run_cli("train", "p", *options)
    workspace.run_cli("predict", "p", workspace.write_corpus(test), "out.jsonl")
    return read_jsonl(workspace.directory / "out.jsonl")


def measure_full_supervision(kind: str, names: Sequence[str], target: str, data: Path) -> None:
    """Pool the sets' test rows. `best_guess` is correct if it is any of a row's labels."""
    is_correct: dict[int, list[bool]] = {
        seed: [] for seed in SEEDS[: 3 if kind == "capsule" else 1]
    }
    for name in names:
        test = read_dataset(data, f"{name}/test")
        with create_example_project(read_dataset(data, f"{name}/train")) as workspace:
            for seed, results in is_correct.items():
                rows = train_and_predict(workspace, test, "--model", kind, "--seed", seed)
                pairs = zip(rows.best_guess, test.label, strict=True)
                results += [guess in label.split("|") for guess, label in pairs]
    by_seed = [str(estimate_proportion(sum(row), len(row))) for row in is_correct.values()]
    value = f"{np.mean(list(is_correct.values())):.3f}; {', '.join(by_seed)}"
    print_row(f"full labels, {kind}: {', '.join(names)}", value, target)


def measure_live_chat(data: Path) -> None:
    """The set has no validation split, so the out-of-scope threshold was tuned on half its test."""
    train = rename_oos_to_other(read_dataset(data, "hint3_sofmattress/train"))
    test = rename_oos_to_other(read_dataset(data, "hint3_sofmattress/test"))
    with create_example_project(train) as workspace:
        test["intent"] = train_and_predict(workspace, test).intent
    held_out = test.drop(test.sample(frac=0.5, random_state=0).index)
    for title, rows in (("all", test), ("the half not tuned on", held_out)):
        target = f"above {compute_oracle_baseline(train, rows):.3f}, from logistic regression"
        accuracy = compute_accuracy(rows.intent, rows.label)
        print_row(f"hint3_sofmattress, {title}: intent", accuracy, target)


def compute_oracle_baseline(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Return logistic regression's accuracy with the threshold and C that are best on `test`."""
    from sklearn.linear_model import LogisticRegression

    embedder = Embedder(EncoderSpec(), None)
    train_vectors, test_vectors = (embedder.embed_texts(list(rows.text)) for rows in (train, test))
    accuracies = []
    for c in (1, 10, 100):
        regression = LogisticRegression(alpha=1 / c, max_iter=1000).fit(train_vectors, train.label)
        guesses = regression.predict(test_vectors)
        confidence = regression.predict_proba(test_vectors).max(axis=1)
        for threshold in confidence:
            predicted = np.where(confidence >= threshold, guesses, "other")
            accuracies.append(compute_accuracy(predicted, test.label))
    return max(accuracies)


def measure_multi_intent(data: Path) -> None:
    for train, name in (
        ("snips/examples_10", "mixsnips"),
        ("nlupp_banking/train", "nlupp_banking"),
    ):
        with create_example_project(read_dataset(data, train)) as workspace:
            result = workspace.run_cli("evaluate", "p", data / name / "test.csv")
        print_row(f"{name} from {train}: micro-F1 of intents", result["model"]["intents_f1"])


def fit_baseline_suggester(train: pd.DataFrame) -> Callable[[str], list[str]]:
    """Fit an interpolated trigram model that reads only the last three words."""
    counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for text, label in zip(train.text, train.label, strict=True):
        words = text.lower().split()
        for size in (1, 2, 3):
            for start in range(len(words) - size + 1):
                counts[tuple(words[start : start + size])][label] += 1

    def suggest_intents(text: str) -> list[str]:
        words, scores = text.lower().split(), defaultdict(float)
        for size in (1, 2, 3):
            for label, count in counts[tuple(words[-size:])].items():
                scores[label] += count * BASELINE_BACKOFF ** (3 - size)
        return sorted(scores, key=scores.__getitem__, reverse=True)[:3]

    return suggest_intents


def compute_top_three_recall(suggest: Callable[[str], list[str]], test: pd.DataFrame) -> float:
    prefixes = [" ".join(text.split()[:TYPED_WORD_COUNT]) for text in test.text]
    pairs = zip(prefixes, test.label, strict=True)
    return float(np.mean([label in suggest(prefix) for prefix, label in pairs]))


def suggest_names(model: Model, text: str) -> list[str]:
    return [suggestion.intent for suggestion in model.suggest(text)]


def measure_suggestions(name: str, data: Path) -> None:
    train = drop_out_of_scope(read_dataset(data, f"{name}/train"))
    test = drop_out_of_scope(read_dataset(data, f"{name}/test"))
    with create_example_project(train) as workspace:
        model = lfstudio.load_model(workspace.run_cli("train", "p")["folder"])
    for title, suggest, target in (
        ("suggest", partial(suggest_names, model), ".65"),
        ("baseline", fit_baseline_suggester(train), ""),
    ):
        recall = compute_top_three_recall(suggest, test)
        print_row(f"{name}, {title}: in the top 3 after five words", recall, target)
    latencies = []
    for text in test.text[::10]:
        for end in range(1, len(text) + 1):
            start = time.perf_counter()
            model.suggest(text[:end])
            latencies.append(time.perf_counter() - start)
    p99 = f"{np.quantile(latencies, 0.99) * 1000:.2f} ms"
    print_row(f"{name}, suggest: p99 of every keystroke", p99, "1 ms")


weak, full = partial(partial, measure_weak_supervision), partial(partial, measure_full_supervision)
CHECKS: dict[str, Callable[[Path], None]] = {
    "banking-names": weak("banking77", "names", ".75, aim .80"),
    "banking-5": weak("banking77", "examples_5", ".86, aim .89"),
    "banking-10": weak("banking77", "examples_10", ".885, aim .92"),
    "clinc-5": weak("clinc150", "examples_5", ".91, aim .95"),
    "clinc-10": weak("clinc150", "examples_10", ".93, aim .965"),
    "hint3": measure_live_chat,
    "multi-intent": measure_multi_intent,
    "linear-small": full("linear", ["askubuntu", "webapps", "chatbot"], ".94, aim .96"),
    "linear-atis": full("linear", ["atis"], ".965, aim .985"),
    "linear-banking": full("linear", ["banking77"], ".93, aim .95"),
    "tfidf-banking": full("tfidf", ["banking77"], ""),
    "capsule-small": full("capsule", ["askubuntu", "webapps"], ".87, aim .93"),
    "capsule-atis": full("capsule", ["atis"], ".96, aim .985"),
    "suggest-banking": partial(measure_suggestions, "banking77"),
    "suggest-clinc": partial(measure_suggestions, "clinc150"),
    "ablate": run_ablations,
    "solvers": compare_solvers,
}

if __name__ == "__main__":
    run_checks(__doc__, CHECKS, optional=("ablate", "solvers"))
