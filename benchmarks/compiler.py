"""The compiler: what automatic variants add to keywords, and an ablation of each mining stage.

python -m benchmarks.compiler DATA [variants] [ablate]
"""

import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import Workspace, create_workspace, print_row, run_checks
from lfstudio import Project
from lfstudio.commands.corpus import select_substantive_rows
from lfstudio.commands.labeling import load_project_lfs
from lfstudio.compiler import CompilerParameters, VariantParameters
from lfstudio.compiler.mining import mine_lfs
from lfstudio.core.arrays import FloatArray
from lfstudio.core.cache import ArrayCache
from lfstudio.core.hashing import hash_text
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.discovery.clustering import GroupFinder
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec, pin_revision
from lfstudio.labeling.label_model import fit_label_model
from lfstudio.labeling.pseudo_labels import infer_pseudo_labels
from lfstudio.lfs.editing import choose_lf_name, write_lf
from lfstudio.lfs.matching import match_spec
from lfstudio.lfs.specs import KeywordSpec, Spec
from lfstudio.ml.reference import ReferenceSet
from lfstudio.text.grammar import is_well_formed_phrase
from lfstudio.text.tokens import count_ngrams, tokenize_texts
from tests.support.datasets import drop_out_of_scope, read_dataset, rename_oos_to_other
from tests.support.lfs import apply_specs
from tests.support.metrics import compute_accuracy, compute_matched_accuracy

type Keywords = dict[str, tuple[str, ...]]

MISSPELLED_FRACTION = 0.2
AIRLINE_KEYWORDS = {  # by gold label: the name of the intent, and its model-written keywords
    "BAGGAGE": ("lost or damaged baggage", ("baggage", "suitcase")),
    "BOOKFLT": ("booking a flight", ("book", "fare")),
    "CHECKIN": ("check-in and boarding pass", ("check in", "boarding pass")),
    "CHGFLT": ("changing or cancelling a flight", ("reschedule", "rebook")),
    "CUSTSUPP": ("calling customer support", ("callback", "on hold")),
    "DELAY": ("flight delay", ("delay", "late")),
    "FLIGHTSTAFF": ("flight attendants and crew", ("attendant", "pilot")),
    "INFLIGHTENT": ("in-flight wifi and entertainment", ("wifi", "movie")),
    "INFLIGHTFACS": ("seats, food and drink on board", ("legroom", "meal")),
    "REWARDS": ("miles and loyalty status", ("miles", "medallion")),
    "TERMFACS": ("airport lounge and terminal", ("lounge", "terminal")),
    "TERMOPS": ("gate agents and boarding", ("gate agent", "security")),
}

MAX_ABLATION_ROWS = 2_000
# Each set's split and its examples per intent. With 0, the intents are discovered.
ABLATION_SETS = {
    "banking77": ("banking77/train", 5),
    "clinc150": ("clinc150/val", 2),
    "atis": ("atis/train", 5),
    "us_airline": ("us_airline/train", 5),
    "cfpb": ("cfpb/train", 5),
    "github": ("github_issues/train", 5),
    "hint3": ("hint3_sofmattress/train", 2),
    "off-topic": ("atis/train", 5),
    "discovered": ("us_airline/train", 0),
}
# The parameter values that turn each stage off.
ABLATIONS: dict[str, dict[str, Any]] = {
    "keyword LFs": {"max_phrases": 0},
    "regex LFs": {"max_pattern_alternatives": 0},
    "similar LFs": {"max_fuzzy_phrases": 0},
    "variants": {"variants": VariantParameters(max_count=0)},
    "counter-examples": {"max_counter_examples": 0},
    "anchors beyond 8": {"max_anchors": 8},
    "outlier filter": {"min_confidence_quantile": 0, "outlier_similarity_ratio": -9},
    "threshold search": {"min_threshold": 0.55, "min_other_threshold": 0.55, "max_threshold": 0.55},
    "LF for other": {"min_other_gain": np.inf},
}


def select_keywords(examples: pd.DataFrame) -> Keywords:
    """Select the two unigrams or bigrams that are most specific to each intent's examples."""
    counts, terms = count_ngrams(tokenize_texts(examples.text.tolist(), "en"), (1, 2), 2, "keep")
    has_term = pd.DataFrame(counts.sign().toarray(), columns=terms)
    has_term = has_term[[term for term in terms if is_well_formed_phrase(term.split(), "en")]]
    class_counts = has_term.groupby(examples.label.to_numpy()).sum()
    keywords = {}
    for label, scores in (class_counts**3 / has_term.sum() ** 2).iterrows():
        if scores.any():
            first, *rest = scores[scores > 0].sort_values(ascending=False, kind="stable").index
            disjoint = [term for term in rest if not set(term.split()) & set(first.split())]
            keywords[str(label)] = (first, *disjoint[:1])
    return keywords


def insert_misspellings(frame: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """In MISSPELLED_FRACTION of the messages, replace every word that has a listed misspelling."""
    generator = np.random.default_rng(0)
    misspellings = pairs.map(str.lower).groupby("correct").misspelling.agg(list).to_dict()

    def replace_word(match: re.Match[str]) -> str:
        return str(generator.choice(misspellings.get(match.group().lower(), [match.group()])))

    mask = generator.random(len(frame)) < MISSPELLED_FRACTION
    texts = [
        re.sub(r"[A-Za-z]+", replace_word, text) if is_selected else text
        for text, is_selected in zip(frame.text, mask, strict=True)
    ]
    return frame.assign(text=texts)


def create_project(
    workspace: Workspace, corpus: pd.DataFrame, setup_command: list[object], keywords: Keywords
) -> Project:
    """Create a project that has `keywords` as user LFs."""
    workspace.run_cli("import", "p", workspace.write_corpus(corpus))
    workspace.run_cli(*setup_command)
    project = Project("p", workspace.directory)
    with project.open() as state, state.transaction() as transaction:
        for name, phrases in keywords.items():
            spec = KeywordSpec(state.taxonomy.get_intent(name).id, phrases)
            transaction.set_files(write_lf(state.files, choose_lf_name(state.files, spec), spec))
    return project


def list_votes(project: Project, frame: pd.DataFrame) -> pd.DataFrame:
    """Return a row per vote, with the columns `row`, `intent` and `is_correct`."""
    with project.open() as state:
        batch = Batch(frame.text.tolist(), state.text_context)
        pairs = [
            (row, state.taxonomy[spec.intent].name)
            for spec in load_project_lfs(state).specs.values()
            for row in match_spec(spec, batch)[0].tolist()
        ]
    votes = pd.DataFrame(pairs, columns=["row", "intent"])
    return votes.assign(is_correct=votes.intent == frame.label.to_numpy()[votes.row])


def measure_coverage_gain(
    name: str, corpus: pd.DataFrame, test: pd.DataFrame, setup: list[object], keywords: Keywords
) -> float:
    """Coverage is counted on `corpus`, by intent, and precision on `test`."""
    with create_workspace() as workspace:
        project = create_project(workspace, corpus, setup, keywords)
        before, test_before = list_votes(project, corpus), list_votes(project, test)
        accepted = workspace.run_cli("expand", "p", "--quick", "--accept-fitting")["accepted"]
        after, test_after = list_votes(project, corpus), list_votes(project, test)
    gain = float((after.intent.value_counts() / before.intent.value_counts()).mean() - 1)
    print_row(f"{name}: mean coverage gain of an intent, from {len(accepted)} variants", gain)
    print_row(f"{name}: pooled coverage gain", after.row.nunique() / before.row.nunique() - 1)
    change = f"{test_before.is_correct.mean():.3f} to {test_after.is_correct.mean():.3f}"
    print_row(
        f"{name}: precision", f"{change} ({len(test_after):,} votes)", "at most 2 points down"
    )
    return gain


def measure_recovery(
    data_directory: Path, clean: pd.DataFrame, setup: list[object], keywords: Keywords
) -> None:
    """Count only the votes that the clean texts got, so that synonyms can't offset the loss."""
    noisy = insert_misspellings(clean, read_dataset(data_directory, "misspellings/wikipedia"))
    with create_workspace() as workspace:
        project = create_project(workspace, noisy, setup, keywords)
        expected, before = list_votes(project, clean), list_votes(project, noisy)
        workspace.run_cli("expand", "p", "--quick", "--accept-fitting")
        after = list_votes(project, noisy)

    def get_pairs(votes: pd.DataFrame) -> set[tuple[int, str]]:
        return set(zip(votes.row, votes.intent, strict=True))

    lost = get_pairs(expected) - get_pairs(before)
    lost_correct = get_pairs(expected[expected.is_correct]) & lost
    for kind, pairs, target in (("lost", lost, ".5"), ("lost correct", lost_correct, "")):
        recovered = len(pairs & get_pairs(after)) / len(pairs)
        print_row(
            f"misspelled clinc150: recovered, of {len(pairs)} {kind} votes", recovered, target
        )
    change = f"{before.is_correct.mean():.3f} to {after.is_correct.mean():.3f}"
    print_row("misspelled clinc150: precision", change, "at most 1 point down")


def check_variants(data_directory: Path) -> None:
    """Two keywords per intent are fixed beforehand. Gold labels only score the votes."""
    gains = []
    for name in ("banking77", "clinc150"):
        train, test = (
            drop_out_of_scope(read_dataset(data_directory, f"{name}/{split}"))
            for split in ("train", "test")
        )
        setup: list[object] = ["examples", "p", data_directory / name / "examples_5.csv"]
        keywords = select_keywords(read_dataset(data_directory, f"{name}/examples_10"))
        gains.append(measure_coverage_gain(name, train, test, setup, keywords))
        if name == "clinc150":
            measure_recovery(data_directory, train, setup, keywords)

    tweets = read_dataset(data_directory, "airline_tweets/corpus").assign(label="")
    test = read_dataset(data_directory, "airline_tweets/test")
    test["label"] = test.label.map({label: name for label, (name, _) in AIRLINE_KEYWORDS.items()})
    keywords = dict(AIRLINE_KEYWORDS.values())
    setup = ["intents", "add", "p", *keywords]
    gains.append(measure_coverage_gain("airline_tweets", tweets, test, setup, keywords))
    print_row("coverage gain, mean of the three", float(np.mean(gains)), ".11 (aim .25)")


@dataclass(frozen=True, eq=False)
class MiningProblem:
    """The inputs of `mine_lfs`, and each row's gold label."""

    reference: ReferenceSet
    class_probabilities: FloatArray
    taxonomy: Taxonomy
    gold: np.ndarray

    def mine_specs(self, parameters: CompilerParameters) -> dict[str, Spec]:
        classes = self.taxonomy.classes
        mined = mine_lfs(
            self.reference, self.class_probabilities, self.taxonomy, classes, {}, parameters
        )
        return {f"{id_}.{name}": spec for id_ in mined for name, spec in mined[id_].items()}

    def score_specs(self, specs: dict[str, Spec]) -> list[float]:
        """Score `best_guess` on the unannotated rows, with and without label propagation."""
        reference, names = self.reference, self.taxonomy.names
        votes = apply_specs(specs, reference.batch)
        rows = np.setdiff1d(np.arange(len(reference)), list(reference.annotations))
        metric = compute_accuracy if reference.annotations else compute_matched_accuracy
        scores = []
        for propagate in (True, False):
            model = fit_label_model(reference, votes, self.taxonomy, propagate=propagate)
            labels = model.predict_single_labels(reference.batch, votes)
            guesses = np.where(labels.intent == OTHER, OTHER, labels.best_guess)[rows]
            scores.append(100 * metric([names.get(id_) for id_ in guesses], self.gold[rows]))
        return scores


def load_problem(data_directory: Path, name: str, context: TextContext) -> MiningProblem:
    """`off-topic` has 40% airline tweets, whose gold label is `other`."""
    split, example_count = ABLATION_SETS[name]

    def sample_rows(split: str) -> pd.DataFrame:
        frame = rename_oos_to_other(read_dataset(data_directory, split))
        frame = frame.rename(columns={"title": "text", "Consumer complaint narrative": "text"})
        frame = frame[~frame.label.str.contains(r"[|#+]")].drop_duplicates("text")
        return frame.sample(frac=1, random_state=0).head(MAX_ABLATION_ROWS)

    frame = sample_rows(split)
    if name == "off-topic":
        tweets = sample_rows("us_airline/train").assign(label="other")
        frame = pd.concat([frame.head(1_200), tweets.head(800)], ignore_index=True)
    in_scope = frame[frame.label != "other"].sample(frac=1, random_state=2)
    examples = in_scope.groupby("label").head(example_count)
    texts = sorted(frame.text, key=hash_text)
    gold = frame.set_index("text").label[texts].to_numpy()
    reference = ReferenceSet(Batch(texts, context, is_persistent=True), np.ones(len(texts), bool))
    taxonomy, members = Taxonomy(), {}
    if example_count:
        for label in sorted(set(examples.label)):
            taxonomy = taxonomy.add_intent(label)
        rows = np.flatnonzero(pd.Series(texts).isin(examples.text)).tolist()
        annotations = {row: (taxonomy.get_intent(gold[row]).id,) for row in rows}
        reference = replace(reference, annotations=annotations)
    else:
        rows = select_substantive_rows(reference)
        for group in GroupFinder(reference).discover_groups(rows, len(set(gold))):
            taxonomy = taxonomy.add_intent(group.name)
            members |= dict.fromkeys(group.rows.tolist(), taxonomy.intents[-1].id)
    return MiningProblem(
        reference, infer_pseudo_labels(reference, taxonomy, members), taxonomy, gold
    )


def check_ablations(data_directory: Path) -> None:
    """Print the accuracy in percent with every stage, and its change without each."""
    scores = {}
    with tempfile.TemporaryDirectory() as directory:
        embedder = Embedder(pin_revision(EncoderSpec()), Path(directory))
        context = TextContext("en", embedder, ArrayCache(Path(directory) / "batches"))
        for name in ABLATION_SETS:
            problem = load_problem(data_directory, name, context)
            baseline = np.array(problem.score_specs(problem.mine_specs(CompilerParameters())))
            scores[name] = [baseline]
            for values in ABLATIONS.values():
                specs = problem.mine_specs(CompilerParameters(**values))
                scores[name].append(problem.score_specs(specs) - baseline)
    for title, table in zip(
        ("default", "--no-spread"), np.array([*scores.values()]).T, strict=True
    ):
        print(f"\n| {title} | {' | '.join(scores)} | mean |\n{'| --- ' * (len(scores) + 2)}|")
        for stage, row in zip(["all stages", *(f"no {s}" for s in ABLATIONS)], table, strict=True):
            spec = ".1f" if stage == "all stages" else "+z.1f"
            print(
                f"| {stage} | {' | '.join(format(value, spec) for value in [*row, row.mean()])} |"
            )


if __name__ == "__main__":
    run_checks(__doc__, {"variants": check_variants, "ablate": check_ablations})
