"""Intents found without labels, beside the paper's pipeline, k-means and BERTopic.

    python -m benchmarks.discovery DATA                       every run
    python -m benchmarks.discovery DATA banking77-77 snips    only these
    python -m benchmarks.discovery DATA --against k-means     with these baselines, or none
    python -m benchmarks.discovery DATA ablate                each statistical stage off

lfstudio is scored on the `best_guess` of its export, so after its groups have become LFs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.common import Workspace, create_parser, create_workspace, print_row
from benchmarks.discovery_ablation import run_ablations
from benchmarks.timing import PeerEnvironment, time_command
from lfstudio.core.hashing import hash_text
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import get_default_encoder
from lfstudio.exploration import MAX_TOPICS, ExplorationParameters
from lfstudio.exploration.findings import Finding
from lfstudio.exploration.methods import explore_reference
from lfstudio.ml.reference import ReferenceSet
from tests.support.datasets import drop_out_of_scope, read_dataset
from tests.support.metrics import compute_matched_accuracy

BASELINES = ("paper", "k-means", "bertopic")
PAPER_CLUSTER_COUNT = 10
APPLE_PROBLEM_STEMS = {"battery": "batter", "freezing": "freez", "update": "updat"}

type GroupByText = dict[str, object]


@dataclass(frozen=True)
class DiscoveryRun:
    """The split `gold` is scored. It is also the corpus, unless `corpus` is set."""

    gold: str
    count: int | None
    target: str = ".60 or more"
    corpus: str = ""
    language: str = "en"


RUNS = {
    "banking77-77": DiscoveryRun("banking77/test", 77, ".68; aim .76"),
    "clinc150-150": DiscoveryRun("clinc150/test", 150, ".83; aim .89"),
    "banking77": DiscoveryRun("banking77/test", None),
    "clinc150": DiscoveryRun("clinc150/test", None),
    "snips": DiscoveryRun("snips/train", None),
    "dstc11": DiscoveryRun("dstc11_insurance/test", None),
    "airline-14": DiscoveryRun("airline_tweets/test", 14, ".47; aim .55", "airline_tweets/corpus"),
    "spanish-12": DiscoveryRun("fb_multilingual_es/train", 12, "above k-means", language="es"),
}


def measure_run(
    data_directory: Path, name: str, baselines: list[str], peers: PeerEnvironment
) -> float:
    """Print one run's rows, and return lfstudio's ACC."""
    run = RUNS[name]
    gold = drop_out_of_scope(read_dataset(data_directory, run.gold))
    corpus = read_dataset(data_directory, run.corpus) if run.corpus else gold
    with create_workspace() as workspace:
        options = ["--language", run.language, *(["--intents", run.count] if run.count else [])]
        workspace.run_cli("run", "p", workspace.write_corpus(corpus), *options)
        groups = dict(workspace.export_labels("p")[["text", "best_guess"]].values)
        accuracy = print_scores(f"{name}, lfstudio", groups, gold, run.target)
        reference = create_reference(corpus, run.language)
        if "paper" in baselines:
            for method, groups in run_paper_pipeline(reference, run.count):
                print_scores(f"{name}, the paper's {method}", groups, gold)
        if "k-means" in baselines:
            groups = run_kmeans(reference, run.count or gold.label.nunique())
            print_scores(f"{name}, k-means given the true count", groups, gold)
        if "bertopic" in baselines:
            print_scores(f"{name}, BERTopic", run_bertopic(workspace, peers, corpus, run), gold)
    return accuracy


def print_scores(title: str, groups: GroupByText, gold: pd.DataFrame, target: str = "") -> float:
    predicted = gold.text.map(groups)
    accuracy = compute_matched_accuracy(predicted, gold.label)
    ami = adjusted_mutual_info_score(gold.label, pd.factorize(predicted)[0])
    group_count = pd.Series(groups).nunique()
    print_row(title, f"ACC {accuracy:.3f}, AMI {ami:.3f}, {group_count} groups", target)
    return accuracy


def create_reference(corpus: pd.DataFrame, language: str) -> ReferenceSet:
    """Take every distinct text, with lfstudio's default encoder for `language`."""
    texts = sorted(set(corpus.text), key=hash_text)
    context = TextContext(language, Embedder(get_default_encoder(language), None))
    return ReferenceSet(Batch(texts, context), np.ones(len(texts), bool))


def run_kmeans(reference: ReferenceSet, count: int) -> GroupByText:
    labels = KMeans(count, n_init=3, random_state=0).fit_predict(reference.batch.vectors)
    return dict(zip(reference.batch.texts, labels, strict=True))


def run_paper_pipeline(
    reference: ReferenceSet, count: int | None
) -> Iterator[tuple[str, GroupByText]]:
    """Yield its topic models, and its k-means with ten clusters and with a silhouette's count."""
    texts = dict(zip(reference.batch.keys.tolist(), reference.batch.texts, strict=True))

    def index_by_text(findings: tuple[Finding, ...]) -> GroupByText:
        return {texts[key]: finding.handle for finding in findings for key in finding.keys}

    parameters = ExplorationParameters(min(count or ExplorationParameters.topic_count, MAX_TOPICS))
    exploration = explore_reference(reference, parameters)
    for model in exploration.topic_models:
        yield model.method, index_by_text(model.topics)
    yield "k-means, count by silhouette", index_by_text(exploration.clusters)
    yield "k-means, ten clusters", run_kmeans(reference, PAPER_CLUSTER_COUNT)


def run_bertopic(
    workspace: Workspace, peers: PeerEnvironment, corpus: pd.DataFrame, run: DiscoveryRun
) -> GroupByText:
    command = [peers.get_interpreter(), "-m", "benchmarks.discovery_peers"]
    arguments = [workspace.write_corpus(corpus), run.language, run.count or ""]
    measurement = time_command(workspace.directory, *command, *arguments)
    return dict(zip(corpus.text, measurement.result, strict=True))


def check_apple_intents(data_directory: Path) -> None:
    with create_workspace() as workspace:
        tweets = read_dataset(data_directory, "apple_tweets/lemmatised")
        workspace.run_cli("run", "p", workspace.write_corpus(tweets))
        sizes = workspace.export_labels("p").best_guess.value_counts()
    for problem, stem in APPLE_PROBLEM_STEMS.items():
        names = ", ".join(f"{name} ({size:,})" for name, size in sizes.items() if stem in name)
        print_row(f"apple, of {len(sizes)} intents: {problem}", names or "none", "an intent")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("runs", nargs="*", choices=[*RUNS, "apple", "ablate"])
    parser.add_argument("--against", nargs="*", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--peers-python", type=Path, help="default: an environment is created")
    options = parser.parse_args()
    selected = options.runs or [*RUNS, "apple"]
    if selected != ["ablate"]:
        print("| check | measured | target |\n| --- | --- | --- |")
    peers = PeerEnvironment(options.peers_python)
    accuracies = {
        name: measure_run(options.data, name, options.against, peers)
        for name in RUNS
        if name in selected
    }
    names_without_count = [name for name, run in RUNS.items() if run.count is None]
    if accuracies.keys() >= set(names_without_count):
        mean = float(np.mean([accuracies[name] for name in names_without_count]))
        print_row("count not given, lfstudio: mean ACC", mean, ".74; aim .82")
    if "apple" in selected:
        check_apple_intents(options.data)
    if "ablate" in selected:
        run_ablations(options.data)


if __name__ == "__main__":
    main()
