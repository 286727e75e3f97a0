"""`history`, `diff` and `restore`."""

from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer

from lfstudio import commands
from lfstudio.cli import output
from lfstudio.cli.options import add_command
from lfstudio.cli.output import format_percent, print_line, print_result
from lfstudio.core.formatting import format_count
from lfstudio.project import Project

app = Typer()

RestoredVersion = Annotated[int, Argument(metavar="N", help="The version to bring back.")]
_DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}
_MAX_TRANSITIONS = 20
_MAX_FILES = 10


@add_command(app, "history")
def list_versions(project: Project) -> None:
    """List the versions.

    \b
    lfstudio history bank
    """
    print_result(project.history(), _print_history)


@add_command(app, "diff")
def diff_versions(
    project: Project,
    first: Annotated[int, Argument(metavar="A", help="The earlier version.")],
    second: Annotated[int, Argument(metavar="B", help="The later version.")],
    samples: Annotated[int, Option(metavar="N", min=0, help="Messages to list for each move.")] = 3,
    show_all: Annotated[bool, Option("--all", help="Show every file and move.")] = False,
) -> None:
    """Show how sources and labels changed between two versions.

    \b
    lfstudio diff bank 3 4
    """
    print_result(project.diff(first, second, samples=samples), partial(_print_diff, show_all))


@add_command(app, "restore")
def restore_version(project: Project, version: RestoredVersion) -> None:
    """Bring a version back. The present state is saved first, and reviews stay.

    \b
    lfstudio restore bank 3
    """
    print_result(project.restore(version), _print_restore)


def _print_history(versions: list[commands.versions.VersionSummary]) -> None:
    if not versions:
        print_line("No versions yet. `run` and `label` record them.")
        return
    rows = [
        {
            "version": summary.version,
            "recorded (UTC)": summary.created[:16].replace("T", " "),
            "commit": summary.commit and summary.commit[:8],
            "messages": summary.message_count,
            "LFs": summary.lf_count,
            "coverage": format_percent(summary.coverage),
            "labelled": format_percent(summary.labelled_fraction),
            "change": summary.note or output.format_names(summary.changed_files, 2),
        }
        for summary in versions
    ]
    output.print_table(list(rows[0]), [list(row.values()) for row in rows])


def _print_diff(show_all: bool, result: commands.versions.VersionDiff) -> None:
    files = result.files if show_all else result.files[:_MAX_FILES]
    transitions = result.transitions if show_all else result.transitions[:_MAX_TRANSITIONS]
    for change in result.intent_changes:
        print_line(f"Taxonomy: {change}")
    for file in files:
        output.print_heading(file.path)
        for line in file.diff.splitlines()[2:]:
            print_line(line, fg=_DIFF_COLORS.get(line[:1]))
    output.print_heading(f"{format_count(result.changed_count, 'message')} changed label")
    for row in transitions:
        print_line(f"{row.count:>7,}  {row.before or '(none)'} → {row.after or '(none)'}")
        for message in row.messages:
            print_line(f"{'':9}{output.shorten_text(message['text'])}", dim=True)
    if len(files) < len(result.files) or len(transitions) < len(result.transitions):
        totals = f"{len(result.files):,} files, {len(result.transitions):,} moves"
        print_line(f"\nAdd --all for the rest ({totals}).")

    before, after = result.before, result.after
    print_line(f"\nCoverage  {format_percent(before.coverage)} → {format_percent(after.coverage)}")
    if after.review_count:
        print_line(
            f"Accuracy  {format_percent(before.accuracy)} → {format_percent(after.accuracy)} on "
            f"{format_count(after.review_count, 'review')}, {after.held_out_count:,} of them "
            "never fitted on"
        )
    else:
        print_line("Accuracy  unverified: there are no reviews yet")


def _print_restore(result: commands.versions.RestoreResult) -> None:
    print_line(f"Version {result.restored_version} is back, as version {result.version}.")
    print_line(f"The state from before is version {result.saved_version}.")
    if names := output.format_names(result.retained_intents):
        print_line(f"Kept {names}: examples or reviews name them.")
