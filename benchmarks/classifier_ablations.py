"""The `ablate` and `solvers` checks of `benchmarks.classifiers`, in process.

A third of at most 3,000 distinct rows of a set is the validation split. The rest is the corpus,
and a few rows of each intent in it are the examples. Vectors are computed once a set.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression, SGDClassifier

from benchmarks.common import print_row
from lfstudio import Project
from lfstudio.classifiers.base import DEFAULT_PARAMETERS, ClassifierParameters, TrainingSet
from lfstudio.classifiers.evaluation import evaluate_labels
from lfstudio.classifiers.linear import SoftmaxRegression
from lfstudio.classifiers.trained_model import Model, ModelMetadata, fit_model
from lfstudio.commands.classifiers import load_training_set
from lfstudio.commands.labeling import get_current_snapshot
from lfstudio.core.arrays import NamedArrays
from lfstudio.core.taxonomy import OTHER
from lfstudio.core.threads import limit_blas_threads
from lfstudio.embedding.batch import Batch
from lfstudio.ml.calibration import compute_calibration_error
from lfstudio.ml.ngram_features import NgramVectorizer
from tests.support.datasets import read_dataset, rename_oos_to_other

# Each set's file, its row limit, and its examples per intent.
WEAK_SETS = (
    ("banking77/train", 3000, 5),
    ("atis/train", 3000, 5),
    ("dstc11_insurance/test", 3000, 3),
    ("us_airline/train", 3000, 20),
    ("airline_tweets/test", 3000, 5),
    ("cfpb/train", 3000, 20),
    ("github_issues/train", 1500, 50),
)
TRAINING_ABLATIONS = {
    "no n-grams": {"max_ngram_count": 0},
    "no embedding": {"embedding_norm": 0},
    "no label refinement": {"refinement_exponent": 0},
    "no refinement or sharpening": {"refinement_exponent": 0, "sharpening_exponent": 1},
    "no rare-class boost": {"rare_class_boost": 0},
    "no annotation weight": {"annotation_weight": 1},
}
CALIBRATION_ABLATIONS = {
    "no temperature": ("sharpness", 1),
    "no out-of-scope threshold": ("cuts", -np.inf),
    "no similarity floor": ("least_nearness", -1),
    "no multi-label ratio": ("second_ratio", 1),
}
SUGGESTER_ABLATIONS = {
    "default": {},
    "no backoff": {"backoff_weight": 0},
    "no overlap discount": {"overlap_exponent": 0},
    "no trigrams": {"level_weights": (0, 0.2, 0.2, 0.4)},
    "no prefixes": {"level_weights": (0.2, 0.2, 0.6, 0)},
}
# Clause splitting changes no best guess, and would take most of the time on long texts.
WITHOUT_CLAUSES = replace(DEFAULT_PARAMETERS, single_intent_confidence=0)


@dataclass(frozen=True)
class Experiment:
    name: str
    training_set: TrainingSet
    validation: Batch
    true_classes: list[tuple[int, ...]]

    def create_model(
        self, kind: str, arrays: NamedArrays, parameters: ClassifierParameters
    ) -> Model:
        embedder, intents = self.validation.context.embedder, self.training_set.taxonomy.intents
        metadata = ModelMetadata(kind, self.name, 1, "", 0, 0, 0, "en", embedder.spec, intents)
        return Model(metadata, arrays, embedder, parameters)

    def evaluate_model(self, model: Model) -> dict[str, float]:
        labels = model.predict_labels(self.validation)
        report = evaluate_labels(
            labels, self.true_classes, self.validation.texts, model.taxonomy.names
        )
        pairs = zip(labels.classes[:, 0].tolist(), self.true_classes, strict=True)
        is_correct = np.array([id_ in classes for id_, classes in pairs])
        return {
            "best_guess": report.best_guess.value,
            "intent": report.accuracy.value,
            "macro-F1": report.macro_f1,
            "ECE": compute_calibration_error(labels.probabilities[:, 0], is_correct),
            "micro-F1 of intents": report.intents_f1,
        }

    def compute_suggestion_recall(self, model: Model) -> float:
        """Return how often the first suggestion after five words is correct, in scope."""
        is_correct = []
        for text, classes in zip(self.validation.texts, self.true_classes, strict=True):
            if classes != (OTHER,):
                suggestions = model.suggest(" ".join(text.split()[:5]), 1)
                names = [model.taxonomy.names[id_] for id_ in classes]
                is_correct.append(any(row.intent in names for row in suggestions))
        return float(np.mean(is_correct))


def split_dataset(data: Path, name: str, row_limit: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = read_dataset(data, name).rename(columns={"Consumer complaint narrative": "text"})
    if "body" in rows:
        rows["text"] = rows.title + "\n" + rows.body.str[:500]
    rows = rows[["text", "label"]].drop_duplicates("text").sample(frac=1, random_state=0)
    rows = rename_oos_to_other(rows[:row_limit])
    train = rows[len(rows) // 3 :]
    return train[train.label != "other"], rows[: len(rows) // 3]


def create_experiment(project: Project, validation: pd.DataFrame) -> Experiment:
    project.train("tfidf")  # compiles and labels
    with project.open() as state:
        training_set = load_training_set(state, get_current_snapshot(state))
    training_set = replace(training_set, batch=replace(training_set.batch, is_persistent=True))
    ids = {name: id_ for id_, name in training_set.taxonomy.names.items()}
    true_classes = [
        tuple(ids.get(n, OTHER) for n in label.split("|")) for label in validation.label
    ]
    batch = replace(training_set.batch, texts=list(validation.text))
    return Experiment(project.paths.name, training_set, batch, true_classes)


def iter_weak_experiments(data: Path, workspace: Path) -> Iterator[Experiment]:
    for name, row_limit, example_count in WEAK_SETS:
        train, validation = split_dataset(data, name, row_limit)
        project = Project(name.partition("/")[0], workspace)
        project.import_messages(train[["text"]])
        project.examples(train.groupby("label").head(example_count))
        yield create_experiment(project, validation)


def iter_supervised_experiments(data: Path, workspace: Path) -> Iterator[Experiment]:
    """Examples without a corpus. HINT3's rows are the half of its test that serves for tuning."""
    read = partial(read_dataset, data)
    live_chat = read("hint3_sofmattress/test").sample(frac=0.5, random_state=0)
    for name, (train, validation) in {
        "hint3": (read("hint3_sofmattress/train"), live_chat),
        "mixsnips": (read("snips/examples_10"), read("mixsnips/val")[:300]),
        "nlupp_banking": split_dataset(data, "nlupp_banking/train", 900),
    }.items():
        project = Project(name, workspace)
        project.examples(rename_oos_to_other(train))
        yield create_experiment(project, validation)


def drop_names(data: TrainingSet) -> TrainingSet:
    rows = np.flatnonzero(~data.is_name)
    batch = replace(data.batch, texts=[data.batch.texts[row] for row in rows])
    arrays = data.targets[rows], data.is_annotated[rows], data.is_name[rows]
    return TrainingSet(batch, *arrays, data.taxonomy)


def ablate_stages(experiment: Experiment) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield the name and the metrics of each variant."""

    def evaluate_arrays(arrays, parameters=WITHOUT_CLAUSES, kind="linear"):
        return experiment.evaluate_model(experiment.create_model(kind, arrays, parameters))

    data = experiment.training_set
    arrays = fit_model("linear", data, 0)
    yield "default", evaluate_arrays(arrays)
    yield "another seed", evaluate_arrays(fit_model("linear", data, 1))
    for name, changes in TRAINING_ABLATIONS.items():
        parameters = replace(DEFAULT_PARAMETERS, **changes)
        yield name, evaluate_arrays(fit_model("linear", data, 0, parameters))
    yield "no intent names", evaluate_arrays(fit_model("linear", drop_names(data), 0))
    for name, (field, value) in CALIBRATION_ABLATIONS.items():
        key = f"calibration.{field}"
        yield name, evaluate_arrays({**arrays, key: np.full_like(arrays[key], value)})
    if max(map(len, experiment.true_classes)) > 1:
        yield "with clause splitting", evaluate_arrays(arrays, DEFAULT_PARAMETERS)
    for name, changes in SUGGESTER_ABLATIONS.items():
        model = experiment.create_model("linear", arrays, replace(DEFAULT_PARAMETERS, **changes))
        yield name, {"suggest, top 1": experiment.compute_suggestion_recall(model)}
    arrays = fit_model("tfidf", data, 0)
    for name, changes in {
        "default": {},
        "one neighbor": {"neighbor_count": 1},
        "no similarity weights": {"similarity_exponent": 0},
    }.items():
        metrics = evaluate_arrays(arrays, replace(WITHOUT_CLAUSES, **changes), "tfidf")
        yield name, {"tfidf best_guess": metrics["best_guess"]}


def print_ablations(experiments: list[Experiment]) -> None:
    """Print a table a metric, variants by sets."""
    tables = defaultdict(lambda: defaultdict(dict))
    for experiment in experiments:
        for variant, metrics in ablate_stages(experiment):
            for metric, value in metrics.items():
                tables[metric][variant][experiment.name] = value
    for metric, rows in tables.items():
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float).dropna(axis=1, how="all")
        table["mean"] = table.mean(axis=1, skipna=False)
        print(f"\n{metric}\n{table.round(3).to_string()}")


def run_ablations(data: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        weak = iter_weak_experiments(data, Path(directory))
        print_ablations([*weak, *iter_supervised_experiments(data, Path(directory))])


def time_solvers(experiment: Experiment) -> None:
    """Time one of the up to nine fits of `train`. scikit-learn takes only the top class."""
    data, validation, parameters = (
        experiment.training_set,
        experiment.validation,
        DEFAULT_PARAMETERS,
    )
    vectorizer = NgramVectorizer.fit(data.batch.texts, parameters.max_ngram_count)
    vectors = np.vstack([data.batch.vectors, validation.vectors])
    scale = parameters.embedding_norm / np.sqrt(data.batch.vectors.var(axis=0).sum())
    dense = (vectors - data.batch.vectors.mean(axis=0)) * scale
    ngrams = vectorizer.transform([*data.batch.texts, *validation.texts])
    features = sparse.hstack([sparse.csr_array(dense), ngrams], format="csr")
    weights = parameters.inverse_regularization * data.compute_sample_weights(parameters)
    train, test = np.split(np.arange(len(dense)), [len(data)])

    def predict_by_sgd():
        regression = SoftmaxRegression(dense, ngrams, weights, 0)
        return regression.predict_held_out(
            np.eye(data.targets.shape[1], dtype="f4")[data.columns], train, test
        ).argmax(axis=1)

    def predict_by_estimator(estimator):
        return estimator.fit(features[train], data.columns, sample_weight=weights).predict(
            features[test]
        )

    one_vs_rest = SGDClassifier(
        "log_loss", alpha=1 / len(data), fit_intercept=False, random_state=0
    )
    for name, predict in {
        "SoftmaxRegression": predict_by_sgd,
        "LogisticRegression": partial(
            predict_by_estimator, LogisticRegression(fit_intercept=False)
        ),
        "SGDClassifier": partial(predict_by_estimator, one_vs_rest),
    }.items():
        start = time.process_time()
        with limit_blas_threads():
            ids = np.array(data.taxonomy.classes)[predict()]
        seconds = time.process_time() - start
        pairs = zip(ids.tolist(), experiment.true_classes, strict=True)
        accuracy = np.mean([id_ in classes for id_, classes in pairs if classes != (OTHER,)])
        print_row(f"{experiment.name}, {name}", f"{accuracy:.3f} in {seconds:.2f} CPU s")


def compare_solvers(data: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        for experiment in iter_weak_experiments(data, Path(directory)):
            time_solvers(experiment)
