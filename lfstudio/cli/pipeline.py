"""`run`, `demo`, and the stages `discover`, `compile` and `label`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from lfstudio import commands
from lfstudio.cli import options, output
from lfstudio.cli.classifiers import print_apply_summary
from lfstudio.cli.data import print_example_summary, print_import_summary
from lfstudio.cli.output import format_names, print_line, print_next_command, print_result
from lfstudio.core.formatting import format_count
from lfstudio.project import Project

app = Typer()

_MAX_PRINTED_INTENTS = 8

Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Where the encoder runs.")]
IntentCount = Annotated[
    int | None,
    Option("--intents", metavar="N", help="How many intents. Default: inferred from the data."),
]


@options.add_command(app, "demo")
def run_demo(workspace: options.Workspace = None) -> None:
    """Run the whole pipeline on a bundled, synthetic sample.

    \b
    lfstudio demo
    """
    project = Project("demo", workspace)
    print_result(project.demo(), lambda run: _print_run_summary(project, run))


@options.add_command(app, "run")
def run_pipeline(
    project: Project,
    files: Annotated[list[str] | None, Argument(help="Files of messages.")] = None,
    examples: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled texts, which name the intents.")
    ] = None,
    intents: IntentCount = None,
    from_project: Annotated[
        str | None, Option("--from", metavar="PROJECT", help="Start from its intents and LFs.")
    ] = None,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    language: options.Language = None,
    encoder: options.Encoder = None,
    device: Device = None,
    scheduler: options.Scheduler = None,
    out: Annotated[
        str | None,
        Option(metavar="DIR", help="Label a Parquet directory into DIR; import only a sample."),
    ] = None,
) -> None:
    """Import, discover, compile, label and report.

    What is up to date is skipped.

    \b
    lfstudio run bank messages.csv
    lfstudio run bank messages.csv --examples examples.csv
    """
    result = project.run(
        *files or (),
        examples=examples,
        intents=intents,
        from_project=from_project,
        text_column=text_column,
        id_column=id_column,
        language=language,
        encoder=encoder,
        device=device,
        scheduler=scheduler,
        out=out,
    )
    print_result(result, lambda run: _print_run_summary(project, run))


@options.add_command(app, "discover")
def discover_intents(project: Project, intents: IntentCount = None) -> None:
    """Find intents or, if there is a taxonomy, propose new ones.

    With --intents, discovered intents that nobody has worked on are clustered again.

    \b
    lfstudio discover bank --intents 40
    """
    result = project.discover(intents)
    print_result(result, _print_discovery_result, ["intents", "list", project.name])


@options.add_command(app, "compile")
def compile_modules(project: Project) -> None:
    """Write the LF modules. What you edited, added or deleted stays as it is.

    \b
    lfstudio compile bank
    """
    print_result(project.compile(), _print_compile_summary, ["label", project.name])


@options.add_command(app, "label")
def label_corpus(
    project: Project,
    model: Annotated[
        str | None, Option(metavar="lfstudio|majority|snorkel", help="The label model.")
    ] = None,
    spread: Annotated[
        bool | None, Option(help="Whether to propagate labels between neighbouring messages.")
    ] = None,
    note: Annotated[str, Option(metavar="TEXT", help="A line for `history`.")] = "",
) -> None:
    """Apply the current modules, and record a version.

    \b
    lfstudio label bank --note "tighter refund keywords"
    """
    result = project.label(model=model, spread=spread, note=note)
    next_command: list[object] = ["analyze", project.name]
    if result.changed and result.version > 1:
        next_command = ["diff", project.name, result.version - 1, result.version]
    print_result(result, _print_label_summary, next_command)


def _print_run_summary(project: Project, run: commands.pipeline.RunSummary) -> None:
    if applied := getattr(run, "applied", None):
        print_apply_summary(applied)
        print_line("\nThe project holds the sample that everything was fitted on:")
    if run.imported:
        print_import_summary(run.imported)
    if run.examples:
        print_example_summary(run.examples)
    if run.discovered:
        _print_discovery_summary(run.discovered)
    _print_compile_summary(run.compiled)
    _print_label_summary(run.labels)
    if run.labels.message_count:
        intents = project.intents.list().intents
        rows = [(x.name, x.message_count or 0, output.format_percent(x.fraction)) for x in intents]
        print_line()
        output.print_table(["intent", "messages", "share"], rows[:_MAX_PRINTED_INTENTS])
        if len(rows) > _MAX_PRINTED_INTENTS:
            print_line(f"and {len(rows) - _MAX_PRINTED_INTENTS:,} more")
    if run.proposed:
        print_line(f"\nProposed, for `intents adopt`: {format_names(run.proposed)}.")
    if run.contradicted:
        output.print_heading("Reviews contradict these LFs of yours")
        counts = [(row.lf, row.error_count, row.vote_count) for row in run.contradicted]
        output.print_table(["LF", "wrong", "reviewed"], counts)
    working_directory = f"{Path.cwd()}{os.sep}"
    print_line(f"\nModules  {run.modules.removeprefix(working_directory)}")
    if run.report:
        print_line(f"Report   {run.report.removeprefix(working_directory)}")
    print_next_command("analyze" if run.labels.message_count else "train", project.name)


def _print_discovery_result(summary: commands.discovery.DiscoverySummary) -> None:
    _print_discovery_summary(summary)
    if summary.proposed:
        print_line(f"Proposed, for `intents adopt`: {format_names(summary.proposed)}.")
    elif not summary.found:
        print_line("The messages without an intent hold no new one.")


def _print_discovery_summary(summary: commands.discovery.DiscoverySummary) -> None:
    sentences = []
    if summary.found:
        sentences.append(f"Discovered {format_count(len(summary.found), 'intent')}.")
    if summary.kept:
        sentences.append(f"Kept {format_count(len(summary.kept), 'intent')}.")
    if summary.dropped:
        sentences.append(f"Dropped {format_names(summary.dropped)}.")
    print_line(" ".join(sentences))


def _print_compile_summary(summary: commands.compiler.CompileSummary) -> None:
    sentences = []
    if summary.compiled_count:
        intents = format_count(summary.compiled_count, "intent")
        files = format_count(len(summary.changed_files), "file")
        sentences.append(f"Compiled {intents}: {files} changed.")
    if summary.skipped_intents:
        kept = format_count(len(summary.skipped_intents), "intent")
        sentences.append(f"Kept the modules of {kept} as they are: they were compiled elsewhere.")
    print_line(" ".join(sentences) or "The modules are up to date.")


def _print_label_summary(summary: commands.labeling.LabelSummary) -> None:
    version = f"Version {summary.version}{'' if summary.changed else ', unchanged'}"
    lfs = format_count(summary.lf_count, "LF")
    if not summary.message_count:
        print_line(f"{version}: {lfs}, and no messages to label.")
        return
    messages = format_count(summary.message_count, "message")
    covered = output.format_percent(summary.covered_count / summary.message_count)
    counts = (summary.labelled_count, summary.other_count, summary.abstained_count)
    labelled, other, abstained = (output.format_percent(n / summary.message_count) for n in counts)
    precision = "Their precision is unverified: there are no reviews yet."
    if summary.review_count:
        precision = "`review status` says how precise they are."
    print_line(f"{version}: {lfs}, with a vote on {covered} of {messages}.")
    print_line(f"Labels: {labelled} an intent, {other} other, {abstained} none. {precision}")
