"""`train`, `predict`, `evaluate`, `suggest`, `serve` and `apply`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from lfstudio import classifiers
from lfstudio.classifiers import DEFAULT_CLASSIFIER, DEFAULT_SUGGESTION_COUNT, DEFAULT_THRESHOLD
from lfstudio.cli import options, output
from lfstudio.cli.options import add_command
from lfstudio.cli.output import format_percent, print_line, print_result, print_table
from lfstudio.core.formatting import format_count, format_skipped
from lfstudio.project import Project

if TYPE_CHECKING:
    from lfstudio.classifiers.evaluation import ClassificationReport
    from lfstudio.classifiers.trained_model import Suggestion
    from lfstudio.commands.apply import ApplySummary
    from lfstudio.commands.classifiers import ModelEvaluation, ModelSummary, PredictionSummary

app = Typer()

_MAX_INTENT_ROWS = 20
_DEFAULT_PORT = 8766

ModelKind = Annotated[
    str, Option(metavar="NAME", help=f"{', '.join(classifiers.CLASSIFIER_KINDS)}.")
]
Seed = Annotated[int, Option(metavar="N", min=0, help="Another gives another model.")]
Count = Annotated[int, Option(metavar="N", min=1, help="Intents to list.")]
Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any.")]
ModelName = Annotated[
    str | None, Option(metavar="NAME", help="A trained model. Default: the last one trained.")
]
Threshold = Annotated[
    float, Option(metavar="P", min=0, max=1, help="Abstain unless a class is this likely.")
]


@add_command(app, "train")
def train_model(project: Project, model: ModelKind = DEFAULT_CLASSIFIER, seed: Seed = 0) -> None:
    """Train a classifier on the labels, examples and reviews.

    \b
    lfstudio train bank
    """
    print_result(project.train(model, seed=seed), partial(_print_training, project.name))


@add_command(app, "predict")
def predict_intents(
    project: Project,
    file: Annotated[str, Argument(help="The messages.")],
    out: Annotated[str, Argument(help="The file to write. Its suffix selects the format.")],
    model: ModelName = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    scheduler: options.Scheduler = None,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
) -> None:
    """Label new messages. With --scheduler, FILE and OUT are directories of Parquet.

    \b
    lfstudio predict bank new.csv predictions.jsonl
    """
    columns = {"text_column": text_column, "id_column": id_column}
    if scheduler is None:
        summary = project.predict_to(file, out, model=model, threshold=threshold, **columns)
        print_result(summary, partial(_print_prediction, project.name))
        return
    kind = project.model(model).metadata.kind
    applied = project.apply(
        file, out, scheduler=scheduler, model=kind, threshold=threshold, **columns
    )
    print_result(applied, print_apply_summary)


@add_command(app, "evaluate")
def evaluate_model(
    project: Project,
    file: Annotated[Path, Argument(help="Test messages, with a label each.")],
    model: ModelName = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    show_all: Annotated[bool, Option("--all", help="List every intent.")] = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
) -> None:
    """Score a classifier on a labelled file, beside the LFs.

    \b
    lfstudio evaluate bank test.csv
    """
    columns = {"text_column": text_column, "label_column": label_column}
    result = project.evaluate(file, model=model, threshold=threshold, **columns)
    print_result(result, partial(_print_evaluation, project.name, show_all))


@add_command(app, "suggest")
def suggest_intents(
    project: Project,
    text: Annotated[str, Argument(help="The start of a message.")],
    count: Count = DEFAULT_SUGGESTION_COUNT,
    model: ModelName = None,
) -> None:
    """List the likely intents of a half-typed message.

    \b
    lfstudio suggest bank "my card hasn't arr"
    """
    print_result(project.suggest(text, count, model=model), _print_suggestions)


@app.command("serve")
def serve_model(
    name: options.ProjectName,
    port: Port = _DEFAULT_PORT,
    model: ModelName = None,
    workspace: options.Workspace = None,
) -> None:
    """Serve predictions over HTTP, to this machine alone.

    \b
    lfstudio serve bank --port 8766
    """
    from lfstudio.web import server, service

    project = Project(name, workspace)
    with server.bind_socket(port) as listener:
        loaded = project.model(model)
        application = service.create_app(loaded)
        summaries = {summary.model: summary for summary in project.models()}
        _print_model(name, summaries[loaded.metadata.kind])
        print_line(f"Serving at {server.get_url(listener)}/docs until Ctrl-C.")
        server.serve_app(application, listener)


@add_command(app, "apply")
def label_dataset(
    project: Project,
    source: Annotated[str, Argument(help="A directory of Parquet files: a path or a URL.")],
    out: Annotated[str, Argument(help="The output directory: one file per input file.")],
    scheduler: options.Scheduler = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A trained classifier, in place of the LFs.")
    ] = None,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
) -> None:
    """Label a directory of Parquet files, here or on a Dask cluster.

    \b
    lfstudio apply bank /data/messages /data/labels --scheduler tcp://scheduler:8786
    """
    summary = project.apply(
        source, out, scheduler=scheduler, model=model, text_column=text_column, id_column=id_column
    )
    print_result(summary, print_apply_summary)


def print_apply_summary(summary: ApplySummary) -> None:
    files = format_count(summary.file_count - summary.reused_file_count, "file")
    line = f"Labelled {format_count(summary.row_count, 'message')} in {files} by {summary.labeler}."
    if summary.reused_file_count:
        line += f" Already up to date: {format_count(summary.reused_file_count, 'file')}."
    print_line(f"{line}\nLabels   {summary.out}")


def _print_training(name: str, summary: ModelSummary) -> None:
    print_line(
        f"Trained {summary.model} for {format_count(summary.intent_count, 'intent')} from version "
        f"{summary.version}: {format_count(summary.weak_label_count, 'text')} that the LFs "
        f"labelled, and {summary.annotation_count:,} from examples and reviews.\n"
        f"Model    {summary.directory}"
    )
    comment = "or: evaluate, suggest, serve"
    output.print_next_command("predict", name, "FILE", "predictions.csv", comment=comment)


def _print_model(name: str, summary: ModelSummary) -> None:
    print_line(f"The {summary.model} model, from version {summary.version}.")
    if summary.is_stale:
        command = f"lfstudio train {name} --model {summary.model}"
        print_line(f"The project has changed since. To catch up: {command}", fg="yellow")


def _print_prediction(name: str, summary: PredictionSummary) -> None:
    _print_model(name, summary.model_summary)
    print_line(
        f"Wrote {format_count(summary.message_count, 'message')} to {summary.path}: "
        f"{summary.labeled_count:,} with an intent, {summary.other_count:,} other, "
        f"{summary.abstained_count:,} not sure.{format_skipped(summary.skipped)}"
    )


def _print_suggestions(suggestions: list[Suggestion]) -> None:
    if rows := [(format_percent(row.probability), row.intent) for row in suggestions]:
        print_table(["probability", "intent"], rows)
    else:
        print_line("No suggestion yet: the model knows none of these words.")


def _print_evaluation(name: str, show_all: bool, result: ModelEvaluation) -> None:
    _print_model(name, result.model_summary)
    size = format_count(result.message_count, "test message")
    skipped = format_skipped(result.skipped)
    print_line(f"{size}, {result.leaked_count:,} of them in training.{skipped}")
    if labels := output.format_names(result.unknown_labels):
        print_line(f"Labels that name no intent count as other: {labels}.")
    if result.lfs_error:
        print_line(f"The LFs fail on this file. {result.lfs_error}")
    elif not result.lfs:
        print_line(f"There are no LFs to compare with. `lfstudio run {name}` writes them.")
    print_line()
    lf_metrics = _format_metrics(result.lfs) if result.lfs else {}
    rows = [(key, text, lf_metrics.get(key)) for key, text in _format_metrics(result.model).items()]
    print_table(["", "model", "LFs alone"], rows)

    intents = result.model.intents if show_all else result.model.intents[:_MAX_INTENT_ROWS]
    lf_f1 = {row.name: row.f1 for row in result.lfs.intents} if result.lfs else {}
    intent_rows = []
    for intent in intents:
        fractions = intent.precision, intent.recall, intent.f1, lf_f1.get(intent.name)
        intent_rows.append((intent.name, intent.support, *map(format_percent, fractions)))
    output.print_heading("By intent, weakest first")
    print_table(["intent", "messages", "precision", "recall", "F1", "LFs' F1"], intent_rows)
    if len(intents) < len(result.model.intents):
        print_line(f"Add --all for all {len(result.model.intents):,}.", dim=True)
    _print_errors(result.model)


def _format_metrics(report: ClassificationReport) -> dict[str, str]:
    metrics = {"accuracy": str(report.accuracy), "macro-F1": format_percent(report.macro_f1)}
    if report.best_guess.total:
        metrics["best guess, in scope"] = str(report.best_guess)
    if report.out_of_scope_recall.total:
        metrics["accuracy, in scope"] = str(report.in_scope)
        metrics["out-of-scope recall"] = str(report.out_of_scope_recall)
    if report.intents_f1 is not None:
        metrics["F1 of all intents held"] = format_percent(report.intents_f1)
    return metrics | {"abstained": f"{report.abstained:,}"}


def _print_errors(report: ClassificationReport) -> None:
    if report.confused:
        output.print_heading("Most confused")
        pairs = [
            (pair.count, pair.true_intent, pair.predicted_intent, output.shorten_text(pair.example))
            for pair in report.confused
        ]
        print_table(["messages", "label", "answer", "for example"], pairs)
    output.print_heading("Precision and coverage")
    points = [
        (f"{point.threshold:.3f}", format_percent(point.coverage), format_percent(point.precision))
        for point in report.curve
    ]
    print_table(["threshold", "coverage", "precision"], points)
