"""Each statistical stage of pseudo-labelling and of the label model, switched off in turn.

python -m benchmarks.labeling DATA ablate

It runs in process on at most 3,000 rows of each training split, and prints the mean of three draws
of five examples per intent. Vectors are cached in the system's temporary directory.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from lfstudio.compiler.mining import mine_lfs
from lfstudio.core.cache import ArrayCache
from lfstudio.core.hashing import hash_text
from lfstudio.core.labels import Labels, LFMetadata, Votes
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Intent, Taxonomy
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec, pin_revision
from lfstudio.labeling import LabelModelParameters, PseudoLabelParameters
from lfstudio.labeling.label_model import fit_label_model
from lfstudio.labeling.pseudo_labels import infer_pseudo_labels
from lfstudio.ml.out_of_scope import OutOfScopeParameters
from lfstudio.ml.reference import ReferenceSet
from tests.support.datasets import drop_out_of_scope, read_dataset
from tests.support.lfs import apply_specs
from tests.support.metrics import compute_expected_calibration_error, compute_micro_f1

MAX_ROWS = 3_000
DRAW_COUNT = 3
EXAMPLES_PER_INTENT = 5
BASELINE = "all stages"
TEXT_COLUMNS = {"cfpb/train": "Consumer complaint narrative", "github_issues/train": "title"}

PSEUDO_LABEL_ABLATIONS = {
    BASELINE: {},
    "no self-training": {"round_count": 0},
    "no reranking": {"rerank_neighbours": False},
    "no class-size correction": {"size_iteration_count": 0},
    "no skew damping": {"skew_damping": 0},
    "no propagation": {"iteration_count": 0},
    "constant alpha": {"uncertainty_alpha": 0, "alpha": 0.85},
    "no denoising": {"denoising_alpha": 0},
    "no adapted graph": {"use_adapted_graph": False},
    "no out-of-scope detection": {"detect_out_of_scope": False},
}
LABEL_MODEL_ABLATIONS = {
    BASELINE: {},
    "no EM": {"em_iteration_count": 0},
    "no coverage penalty": {"coverage_penalty": 0},
    "no vote strength": {"min_strength": 1, "strength_gain": 0},
    "no neighbours": {"neighbour_logit_scale": 0},
    "no propagation": {"iteration_count": 0},
    "no adapted graph": {"use_adapted_graph": False},
    "no discriminant": {"discriminant_logit_scale": 0},
    "no unannotated discount": {"unannotated_discount": 0},
    "no out-of-scope detection": {
        "scope": OutOfScopeParameters(min_held_out_count=10**9, min_relative_similarity=-9)
    },
    "no clause classifier": {"min_split_fraction": 2},
    "no clause embeddings": {"single_intent_similarity": -1},
}

type Results = defaultdict[str, defaultdict[tuple[str, str], list[float]]]


@dataclass(frozen=True)
class Trial:
    """One draw of examples from a data set. `gold` holds each row's class ids."""

    name: str
    reference: ReferenceSet
    taxonomy: Taxonomy
    gold: list[tuple[int, ...]]
    recorded_votes: Votes | None = None

    @property
    def scored_rows(self) -> list[int]:
        return [row for row in range(len(self.gold)) if row not in self.reference.annotations]

    def score_accuracy(self, classes: np.ndarray) -> float:
        return float(np.mean([classes[row] in self.gold[row] for row in self.scored_rows]))


def read_sample(data_directory: Path, name: str) -> pd.DataFrame:
    frame = read_dataset(data_directory, name).rename(columns={TEXT_COLUMNS.get(name): "text"})
    return frame.drop_duplicates("text").sample(frac=1, random_state=0).head(MAX_ROWS)


def cut_to_zipf(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep the examples and 150 / rank more rows of each class."""
    shuffled = frame.drop_duplicates("text").sample(frac=1, random_state=0)
    groups = enumerate(shuffled.groupby("label", sort=False), 1)
    return pd.concat(rows.head(EXAMPLES_PER_INTENT + 150 // rank) for rank, (_, rows) in groups)


def create_trials(name: str, frame: pd.DataFrame, context: TextContext) -> Iterator[Trial]:
    frame = frame.sort_values("text", key=lambda texts: texts.map(hash_text))
    labels = [set(label.split("|")) - {"oos", ""} for label in frame.label]
    ids = {label: index for index, label in enumerate(sorted(set().union(*labels)), OTHER + 1)}
    taxonomy = Taxonomy(tuple(Intent(class_id, label) for label, class_id in ids.items()))
    gold = [tuple(sorted(ids[label] for label in row)) or (OTHER,) for row in labels]
    batch = Batch(list(frame.text), context, is_persistent=True)
    reference = ReferenceSet(batch, np.ones(len(batch), bool))
    if len((matrix := frame.filter(like="lf_")).columns):
        yield Trial(name, reference, taxonomy, gold, create_votes(matrix.astype(int).to_numpy()))
    elif name.endswith("names"):
        yield Trial(name, reference, taxonomy, gold)
    else:
        for seed in range(DRAW_COUNT):
            order = np.random.default_rng(seed).permutation(len(gold)).tolist()
            order.sort(key=lambda row: len(gold[row]))  # single-intent examples first
            annotations = {
                row: gold[row]
                for class_id in ids.values()
                for row in [row for row in order if class_id in gold[row]][:EXAMPLES_PER_INTENT]
            }
            yield Trial(name, replace(reference, annotations=annotations), taxonomy, gold)


def create_votes(matrix: np.ndarray) -> Votes:
    """Convert Snorkel's label matrix. Its class 0 is the first intent."""
    row, lf = np.nonzero(matrix != ABSTAIN)
    lfs = tuple(LFMetadata(f"lf_{index}", "plain") for index in range(matrix.shape[1]))
    intents = matrix[row, lf] + OTHER + 1
    return Votes(len(matrix), lfs, row, lf, intents, np.ones(len(row)), row[:0], row[:0])


def iterate_trials(data_directory: Path) -> Iterator[Trial]:
    directory = Path(tempfile.gettempdir()) / "lfstudio-ablation"
    embedder = Embedder(pin_revision(EncoderSpec()), directory)
    context = TextContext("en", embedder, ArrayCache(directory / "batches"))
    read = partial(read_sample, data_directory)
    tweets = read("us_airline/train")[["text"]].head(MAX_ROWS // 4).assign(label="oos")
    requests = drop_out_of_scope(read("clinc150/train")).head(MAX_ROWS - len(tweets))
    atis, dstc11 = read("atis/train"), read("dstc11_insurance/test")
    banking = read("banking77/train")
    is_listed = banking.label.isin(sorted(set(banking.label))[::10])
    subset = banking.assign(label=banking.label.where(is_listed, "oos"))
    frames = {
        "banking77": banking,
        "banking77 names": banking,
        "banking77 Zipf": cut_to_zipf(read_dataset(data_directory, "banking77/train")),
        "8 of 77": subset,
        "8 of 77 names": subset,
        "8 of 77 keywords": subset,
        "clinc150 + tweets": pd.concat([requests, tweets]),
        "atis": atis[~atis.label.str.contains(r"[|#+]")],
        "dstc11": dstc11.head(len(dstc11) // 2),  # It has one split; the other half stays unused.
        "hint3": read("hint3_sofmattress/train"),
        "us_airline": read("us_airline/train"),
        "cfpb": read("cfpb/train"),
        "github": read("github_issues/train"),
        "mixsnips": read("mixsnips/val"),
        "nlu++": read("nlupp_banking/train"),
    } | {name: read(f"wrench_{name}/train") for name in ("youtube", "sms", "trec")}
    for name, frame in frames.items():
        yield from create_trials(name, frame, context)


def score_labels(trial: Trial, labels: Labels) -> dict[str, float]:
    rows = trial.scored_rows
    gold = [trial.gold[row] for row in rows]
    if max(map(len, gold)) > 1:
        predicted = [intents[intents > OTHER] for intents in labels.intents[rows]]
        expected = [set(class_ids) - {OTHER} for class_ids in gold]
        return {"multi-intent micro-F1": compute_micro_f1(predicted, expected)}
    true_classes = np.ravel(gold)
    guesses = np.where(labels.intent == OTHER, OTHER, labels.best_guess)
    is_correct = labels.best_guess[rows] == true_classes
    metrics = {
        "accuracy (sms: spam F1)": f1_score(true_classes == 2, guesses == 2)
        if trial.name == "sms"
        else trial.score_accuracy(guesses),
        "calibration error": compute_expected_calibration_error(
            labels.confidence[rows], is_correct
        ),
    }
    if OTHER in true_classes:
        is_rejected = labels.intent[rows] <= OTHER
        metrics["F1 of no intent on out-of-scope"] = f1_score(true_classes == OTHER, is_rejected)
    return metrics


def run_trial(trial: Trial) -> Iterator[tuple[str, str, float]]:
    """Yield (table, ablation, value). Label models all get the LFs of the full pseudo-labels."""
    reference, taxonomy, specs = trial.reference, trial.taxonomy, {}
    for ablation, changes in PSEUDO_LABEL_ABLATIONS.items() if not trial.recorded_votes else ():
        targets = infer_pseudo_labels(reference, taxonomy, {}, PseudoLabelParameters(**changes))
        yield "Pseudo-labels: accuracy", ablation, trial.score_accuracy(targets.argmax(axis=1))
        if ablation == BASELINE:
            mined = mine_lfs(reference, targets, taxonomy, taxonomy.classes, {})
            specs = {f"{key}.{name}": mined[key][name] for key in mined for name in mined[key]}
    if trial.name.endswith("keywords"):  # as if written by hand: no LF votes for `other`
        specs = {name: spec for name, spec in specs.items() if spec.kind == "keyword"}
    apply_lfs = partial(apply_specs, specs)
    votes = trial.recorded_votes or apply_lfs(reference.batch)
    for ablation, changes in LABEL_MODEL_ABLATIONS.items():
        parameters = LabelModelParameters(**changes)
        model = fit_label_model(reference, votes, taxonomy, parameters=parameters)
        labels = model.predict_labels(reference.batch, votes, apply_lfs)
        for metric, value in score_labels(trial, labels).items():
            yield f"Label model: {metric}", ablation, value


def print_table(title: str, values: Mapping[tuple[str, str], list[float]]) -> None:
    """Print the baseline in percent, and each ablation's difference from it."""
    ablations, names = (list(dict.fromkeys(keys)) for keys in zip(*values, strict=True))
    means = {key: 100 * np.mean(draws) for key, draws in values.items()}
    print(f"\n| {title} | {' | '.join(names)} |\n|{' --- |' * (len(names) + 1)}")
    for ablation in ablations:
        cells = [f"{means[ablation, name] - means[BASELINE, name]:+.1f}" for name in names]
        if ablation == BASELINE:
            cells = [f"{means[BASELINE, name]:.1f}" for name in names]
        print(f"| {ablation} | {' | '.join(cells)} |")


def run_ablations(data_directory: Path) -> None:
    results: Results = defaultdict(lambda: defaultdict(list))
    for trial in iterate_trials(data_directory):
        for title, ablation, value in run_trial(trial):
            results[title][ablation, trial.name].append(value)
    for title, values in results.items():
        print_table(title, values)
