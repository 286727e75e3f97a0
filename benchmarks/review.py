"""The effect of reviews, and the validity of audits. Reviews are simulated from gold labels.

python -m benchmarks.review DATA [effort-banking77 push ablate ...]
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd

from benchmarks.common import Workspace, create_workspace, print_row, run_checks
from lfstudio import Project
from lfstudio.commands.labeling import get_current_snapshot
from lfstudio.commands.review_tasks import load_candidate_pool
from lfstudio.core.intervals import estimate_proportion
from lfstudio.integrations.label_studio.connection import LabelStudioConnection
from lfstudio.integrations.label_studio.local_server import LocalServer, ServerLogin
from lfstudio.integrations.label_studio.tasks import LABEL_CONFIG
from lfstudio.ml.calibration import (
    CalibrationParameters,
    compute_calibration_error,
    compute_review_weights,
    fit_platt_calibration,
)
from lfstudio.review.audits import choose_thresholds, count_audits
from lfstudio.review.sampling import CandidatePool, select_informative_rows
from tests.support.datasets import read_dataset, rename_oos_to_other
from tests.support.metrics import compute_accuracy

ROUND_COUNT = 5
TRIAL_COUNT = 2_000
PUSHED_TASK_COUNT = 1_000


def export_with_gold(workspace: Workspace, gold: pd.DataFrame) -> pd.DataFrame:
    return workspace.export_labels("p").assign(gold=gold.label.to_numpy())


def review_by_cli(workspace: Workspace, labels: pd.DataFrame, count: int, *options: str) -> None:
    workspace.run_cli("review", "export", "p", "review.csv", "--count", count, *options)
    rows = read_dataset(workspace.directory, "review")
    rows["label"] = labels.set_index("id").gold[rows.id].to_numpy()
    workspace.run_cli("review", "import", "p", workspace.write_csv("review.csv", rows))


def select_predictions(labels: pd.DataFrame) -> pd.DataFrame:
    """Return the unannotated rows, with their top class and its probability."""
    rows = labels[~labels.source.isin(["example", "review"])]
    top = [next(iter(row.items()), (None, 0.0)) for row in rows.probabilities]
    return rows.assign(top_class=[name for name, _ in top], top_probability=[p for _, p in top])


def compute_confidence_error(labels: pd.DataFrame) -> float:
    rows = select_predictions(labels)
    is_correct = (rows.best_guess == rows.gold).to_numpy()
    return compute_calibration_error(rows.confidence.to_numpy(), is_correct)


def measure_effort(data: Path, name: str, review_count: int, target: str) -> None:
    gold = rename_oos_to_other(read_dataset(data, f"{name}/train"))
    with create_workspace() as workspace:
        workspace.run_cli("intents", "add", "p", *sorted(set(gold.label) - {"other"}))
        workspace.run_cli("run", "p", workspace.write_corpus(gold))
        labels = export_with_gold(workspace, gold)
        for _ in range(ROUND_COUNT):
            review_by_cli(workspace, labels, review_count // ROUND_COUNT)
            workspace.run_cli("run", "p")
        labels = export_with_gold(workspace, gold)
        rows = select_predictions(labels)
        title = f"{name} train, names and {len(labels) - len(rows)} reviews in {ROUND_COUNT} rounds"
        accuracy = compute_accuracy(rows.best_guess, rows.gold)
        print_row(f"{title}: best_guess on unreviewed rows", accuracy, target)
        print_row(f"{title}: calibration error", compute_confidence_error(labels))
        baseline = score_random_labels(workspace, gold, 3 * review_count)
    title = f"{name}: logistic regression with {3 * review_count} random labels"
    print_row(title, baseline, "no higher")


def score_random_labels(workspace: Workspace, gold: pd.DataFrame, count: int) -> float:
    """Return the mean accuracy of three samples, each at its best regularization strength."""
    from sklearn.linear_model import LogisticRegression

    with Project("p", workspace.directory).open() as state:
        vectors = state.text_context.embedder.embed_texts(gold.text.tolist())
    scores = []
    for seed in range(3):
        train, test = np.split(np.random.default_rng(seed).permutation(len(gold)), [count])
        models = (LogisticRegression(alpha=alpha, max_iter=300) for alpha in (0.1, 0.01))
        fitted = (model.fit(vectors[train], gold.label.iloc[train]) for model in models)
        scores.append(max(model.score(vectors[test], gold.label.iloc[test]) for model in fitted))
    return float(np.mean(scores))


@contextmanager
def create_few_shot_project(data: Path, name: str) -> Iterator[tuple[Workspace, pd.DataFrame]]:
    gold = rename_oos_to_other(read_dataset(data, f"{name}/train"))
    with create_workspace() as workspace:
        examples = data / name / "examples_10.csv"
        workspace.run_cli("run", "p", workspace.write_corpus(gold), "--examples", examples)
        yield workspace, gold


def measure_audits(data: Path, name: str, target: str) -> None:
    with create_few_shot_project(data, name) as (workspace, gold):
        labels = export_with_gold(workspace, gold)
        rows = select_predictions(labels)
        half = rows.nlargest(len(rows) // 2, "confidence")
        title = f"{name} train, examples_10"
        accuracy = compute_accuracy(half.best_guess, half.gold)
        print_row(f"{title}: the more confident half", accuracy, target)
        simulate_intervals(title, rows)
        if name == "clinc150":
            simulate_min_precision(title, rows)

        print_row(f"{title}: calibration error before any review", compute_confidence_error(labels))
        review_by_cli(workspace, labels, 200, "--audit")
        estimate = workspace.run_cli("review", "status", "p")["precision"]
        print_row(f"{title}: one `review status`", "{low:.3f} to {high:.3f}".format(**estimate))
        workspace.run_cli("review", "release", "p")
        workspace.run_cli("run", "p")
        error = compute_confidence_error(export_with_gold(workspace, gold))
    print_row(f"{title}: calibration error after `review release` and `run`", error, ".05 or less")


def simulate_intervals(title: str, rows: pd.DataFrame) -> None:
    is_labeled, is_correct = rows.intent.notna().to_numpy(), (rows.intent == rows.gold).to_numpy()
    top, is_top_correct = rows.top_probability.to_numpy(), (rows.top_class == rows.gold).to_numpy()
    precision, rng = is_correct[is_labeled].mean(), np.random.default_rng(0)
    is_covered, widths, errors = [], [], []
    for _ in range(TRIAL_COUNT):
        sample = rng.choice(len(rows), 200, replace=False)
        estimate = estimate_proportion(int(is_correct[sample].sum()), int(is_labeled[sample].sum()))
        is_covered.append(estimate.low <= precision <= estimate.high)
        widths.append(estimate.high - estimate.low)
        calibration = fit_platt_calibration(top[sample], is_top_correct[sample], np.ones(200))
        errors.append(compute_calibration_error(calibration.transform(top), is_top_correct))
    title = f"{title}, 200 audits, {TRIAL_COUNT:,} times"
    coverage = np.mean(is_covered)
    print_row(f"{title}: the interval covers the true {precision:.3f}", coverage, ".935 or more")
    print_row(f"{title}: widest interval", max(widths), ".12 or less")
    print_row(f"{title}: mean calibration error once released", np.mean(errors), ".05 or less")


def simulate_min_precision(title: str, rows: pd.DataFrame) -> None:
    is_labeled, is_correct = rows.intent.notna().to_numpy(), (rows.intent == rows.gold).to_numpy()
    scores = np.where(is_labeled, rows.top_probability, -1)
    thresholds, rng = choose_thresholds(scores[is_labeled]), np.random.default_rng(0)
    is_met, coverages = [], []
    for _ in range(TRIAL_COUNT):
        sample = rng.choice(len(rows), 400, replace=False)
        counts = count_audits(thresholds, scores[sample], is_correct[sample], np.ones(400))
        threshold = counts.find_threshold(0.95)
        is_selected = scores >= (np.inf if threshold is None else threshold)
        is_met.append(is_selected.any() and is_correct[is_selected].mean() >= 0.95)
        coverages.append(is_selected.mean())
    title = f"{title}, --min-precision 0.95, 400 audits, {TRIAL_COUNT:,} times"
    print_row(f"{title}: met (no threshold counts as not met)", np.mean(is_met), ".935 or more")
    print_row(f"{title}: fraction kept", np.mean(coverages), "over .5")


def measure_push(data: Path) -> None:
    """Time in process, without start-up. The baselines import the same tasks."""
    with (
        create_few_shot_project(data, "banking77") as (workspace, _),
        run_local_server(workspace) as login,
    ):
        timings = [time_imports(workspace, login) for _ in range(4)]
    push, sdk, post = np.median(timings[1:], axis=0).tolist()
    title = f"pushing {PUSHED_TASK_COUNT:,} tasks, their selection included ({push:.2f} s), against"
    print_row(f"{title} the SDK's bulk import ({sdk:.2f} s)", push / sdk, "1.5 or less")
    print_row(f"{title} one plain POST ({post:.2f} s)", push / post, "1.5 or less")


@contextmanager
def run_local_server(workspace: Workspace) -> Iterator[ServerLogin]:
    server = LocalServer(Path(os.getenv("LFSTUDIO_TEST_SERVER") or workspace.directory / "server"))
    was_running = server.get_running_login() is not None
    try:
        yield server.start()
    finally:
        if not was_running:
            server.stop()


def time_imports(workspace: Workspace, login: ServerLogin) -> list[float]:
    """Time a push, the SDK's import and a plain POST, each into an existing empty project."""
    project = Project("p", workspace.directory)
    push = partial(project.review.push, url=login.url, token=login.token)
    with LabelStudioConnection(login.url, login.token) as server, server.use_sdk() as sdk:
        push_id = int(push(0).url.split("/")[-2])
        seconds = [timeit(partial(push, PUSHED_TASK_COUNT), number=1)]
        page = sdk.tasks.list(project=push_id, page_size=PUSHED_TASK_COUNT).items
        keys = ("result", "score", "model_version")
        tasks = [
            {
                "data": task["data"],
                "predictions": [{k: p[k] for k in keys} for p in task["predictions"]],
            }
            for task in (item.dict() for item in page)
        ]
        config = LABEL_CONFIG.format(marker="baseline")
        sdk_id, post_id = (
            sdk.projects.create(title="baseline", label_config=config).id for _ in "12"
        )
        seconds.append(timeit(partial(sdk.projects.import_tasks, sdk_id, request=tasks), number=1))
        seconds.append(timeit(partial(server.import_tasks, post_id, tasks), number=1))
        for project_id in (push_id, sdk_id, post_id):
            sdk.projects.delete(project_id)
    # The next push must select its messages again.
    with project.open() as state, state.transaction():
        state.store.reviews.delete_reviews(list(state.store.reviews.get_tasks()))
    return seconds


def select_randomly(pool: CandidatePool, count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(np.flatnonzero(pool.is_eligible), count, replace=False)


def select_by_margin(pool: CandidatePool, count: int) -> np.ndarray:
    margins = pool.probabilities[:, 0] - pool.probabilities[:, 1]
    return np.argsort(np.where(pool.is_eligible, margins, np.inf), kind="stable")[:count]


def select_by_coverage(pool: CandidatePool, count: int) -> list[int]:
    return select_informative_rows(replace(pool, probabilities=pool.probabilities * 0), count)


# The selection function, and whether the LFs are recompiled after each round.
SELECTION_VARIANTS = {
    "default": (select_informative_rows, True),
    "without uncertainty": (select_by_coverage, True),
    "without the kNN graph": (select_by_margin, True),
    "random selection": (select_randomly, True),
    "without recompiling": (select_informative_rows, False),
}
CALIBRATION_VARIANTS = {
    "default": CalibrationParameters(),
    "without decay": CalibrationParameters(review_half_life=np.inf),
    "without penalties": CalibrationParameters(offset_penalty=1e-3, slope_penalty=1e-3),
}
ABLATION_DATASETS = ("banking77", "atis", "us_airline", "hint3_sofmattress", "dstc11_insurance")


def run_ablations(data: Path) -> None:
    """From intent names and up to 1,500 rows, run three rounds of reviews with each variant."""
    for name in ABLATION_DATASETS:
        has_train = (data / name / "train.csv").exists()
        gold = rename_oos_to_other(read_dataset(data, f"{name}/{'train' if has_train else 'test'}"))
        gold = gold.sample(min(1_500, len(gold) if has_train else len(gold) // 2), random_state=0)
        gold = gold.assign(id=gold.index.astype(str)).set_index("id", drop=False)
        with create_workspace() as workspace:
            template = Project("p", workspace.directory / "template")
            template.intents.add(*sorted(set(gold.label) - {"other"}))
            template.import_messages(gold[["id", "text"]])
            template.compile()
            template.label()
            for variant, (select_rows, recompile) in SELECTION_VARIANTS.items():
                directory = shutil.copytree(template.paths.workspace, workspace.directory / variant)
                rounds = list(
                    simulate_rounds(Project("p", directory), gold, select_rows, recompile)
                )
                accuracies = [
                    compute_accuracy(
                        rows.best_guess.mask(rows.intent == "other", "other"), rows.gold
                    )
                    for rows in rounds[1:]
                ]
                print_row(f"{name}, {variant}: mean accuracy of the rounds", np.mean(accuracies))
                if variant == "default":
                    ablate_calibration(name, rounds[0], rounds[-1])


def simulate_rounds(
    project: Project, gold: pd.DataFrame, select_rows: Callable, recompile: bool
) -> Iterator[pd.DataFrame]:
    """Yield the unreviewed rows' predictions, at the start and after each of three rounds."""
    yield select_predictions(project.labels().assign(gold=gold.label.to_numpy()))
    for _ in range(3):
        with project.open() as state:
            snapshot = get_current_snapshot(state)
            pool, positions = load_candidate_pool(snapshot)
            rows = select_rows(pool, 40 if len(gold) >= 1_000 else 20)
            ids = [message.id for message in snapshot.load_messages(positions[rows])]
        project.review.import_file(gold.loc[ids, ["id", "label"]])
        if recompile:
            project.compile()
        project.label()
        yield select_predictions(project.labels().assign(gold=gold.label.to_numpy()))


def ablate_calibration(name: str, first: pd.DataFrame, last: pd.DataFrame) -> None:
    """Score the last version, calibrated on 100 audits of itself or of the first version."""
    top, is_correct = last.top_probability.to_numpy(), (last.top_class == last.gold).to_numpy()
    print_row(
        f"{name}, uncalibrated: calibration error", compute_calibration_error(top, is_correct)
    )
    for age, rows in (("current", last), ("old", first)):
        versions = np.repeat([1, 2], [100, len(rows) - len(last)])
        for variant, parameters in CALIBRATION_VARIANTS.items():
            weights, errors = compute_review_weights(versions, parameters)[:100], []
            for seed in range(10):
                audits = rows.sample(100, random_state=seed)
                outcomes = (audits.top_class == audits.gold).to_numpy()
                scores = audits.top_probability.to_numpy()
                calibration = fit_platt_calibration(scores, outcomes, weights, parameters)
                errors.append(compute_calibration_error(calibration.transform(top), is_correct))
            print_row(f"{name}, {age} audits, {variant}: calibration error", np.mean(errors))


CHECKS = {
    "effort-banking77": partial(measure_effort, name="banking77", review_count=320, target=".86"),
    "effort-clinc150": partial(measure_effort, name="clinc150", review_count=620, target=".92"),
    "audits-banking77": partial(measure_audits, name="banking77", target=".98"),
    "audits-clinc150": partial(measure_audits, name="clinc150", target=".99"),
    "push": measure_push,
    "ablate": run_ablations,
}

if __name__ == "__main__":
    run_checks(__doc__, CHECKS)
