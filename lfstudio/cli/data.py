"""Data in and out: `import`, `examples`, `export` and `forget`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from lfstudio import commands
from lfstudio.cli import options, output
from lfstudio.cli.output import print_line, print_result
from lfstudio.core.formatting import format_count, format_skipped
from lfstudio.project import Project

app = Typer()

MessageIds = Annotated[list[str], Argument(help="The messages' ids, as `export` shows them.")]


@options.add_command(app, "import")
def import_messages(
    project: Project,
    files: Annotated[
        list[Path], Argument(help="CSV, TSV, JSON, JSON Lines, xlsx, Parquet or text.")
    ],
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    language: options.Language = None,
    encoder: options.Encoder = None,
) -> None:
    """Add messages. Importing a file again adds nothing.

    \b
    lfstudio import bank january.csv february.xlsx --text-column body
    """
    columns = {"text_column": text_column, "id_column": id_column}
    result = project.import_messages(*files, language=language, encoder=encoder, **columns)
    print_result(result, print_import_summary, ["run", project.name])


@options.add_command(app, "examples")
def import_examples(
    project: Project,
    file: Annotated[Path, Argument(help="A table with `text` and `label`, Rasa YAML or JSON.")],
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
) -> None:
    """Add labelled texts, and the intents that they name.

    \b
    lfstudio examples bank examples.csv
    """
    result = project.examples(file, text_column=text_column, label_column=label_column)
    print_result(result, print_example_summary, ["run", project.name])


@options.add_command(app, "export")
def export_labels(
    project: Project,
    out: Annotated[
        Path,
        Argument(help="A .jsonl, .json, .csv, .tsv, .xlsx, .parquet, .yml, .spacy or .npz file."),
    ],
    version: options.VersionNumber = None,
    min_precision: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Keep the labels for which audits support this precision."),
    ] = None,
) -> None:
    """Write the labels in the format of OUT's suffix.

    \b
    lfstudio export bank labels.jsonl
    lfstudio export bank precise.csv --min-precision 0.99
    """
    result = project.export(out, version=version, min_precision=min_precision)
    print_result(result, _print_export_summary)


@options.add_command(app, "forget")
def forget_messages(project: Project, ids: MessageIds) -> None:
    """Erase messages permanently.

    They are removed from the store, caches, versions, modules, report and Label Studio.

    \b
    lfstudio forget bank 10234 10235
    """
    print_result(project.forget(*ids), _print_forget_summary)


def print_import_summary(summary: commands.importing.ImportSummary) -> None:
    total = f", {summary.message_count:,} in all" if summary.message_count != summary.added else ""
    added = format_count(summary.added, "message")
    print_line(f"Imported {added}{total}.{format_skipped(summary.skipped)}")


def print_example_summary(summary: commands.importing.ExampleSummary) -> None:
    line = f"Added {format_count(summary.added, 'example')}"
    if summary.new_intents:
        line += f" and {format_count(len(summary.new_intents), 'intent')}"
    if summary.corrected:
        line += f", and gave {summary.corrected:,} earlier ones their new label"
    print_line(f"{line}.{format_skipped({**summary.skipped, 'already there': summary.unchanged})}")


def _print_export_summary(summary: commands.exporting.ExportSummary) -> None:
    count = format_count(summary.row_count, "label")
    total = f" of {summary.message_count:,}" if summary.row_count != summary.message_count else ""
    print_line(f"Wrote {count}{total} from version {summary.version} to {summary.path}.")
    if (threshold := summary.threshold) is not None:
        print_line(f"The audits support that precision from a confidence of {threshold:.3f} up.")


def _print_forget_summary(summary: commands.forgetting.ForgetSummary) -> None:
    print_line(f"Erased {format_count(summary.message_count, 'message')}.")
    if summary.changed_files:
        print_line(f"Commit the changes to {output.format_names(summary.changed_files)}.")
    output.print_heading("Out of reach")
    for location in summary.remaining_copies:
        print_line(f"- {location}")
