"""The `review` commands."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from lfstudio import commands
from lfstudio.cli import output
from lfstudio.cli.options import VersionNumber, add_command
from lfstudio.cli.output import format_names, print_line, print_next_command, print_result
from lfstudio.core.formatting import format_count, format_skipped
from lfstudio.core.serialization import to_dict
from lfstudio.project import Project
from lfstudio.review import DEFAULT_COUNT

if TYPE_CHECKING:
    from lfstudio.review.audits import ReviewStatus

app = Typer(help="Have people check labels, in Label Studio or a file.", no_args_is_help=True)

TaskCount = Annotated[
    int, Option(metavar="N", help="How many tasks are to be open. Unanswered ones count.")
]
AuditFlag = Annotated[
    bool, Option("--audit", help="Draw at random, to measure precision and not to teach.")
]
Port = Annotated[
    int | None, Option(min=1, max=65535, metavar="N", help="Default: 8080, or a free one.")
]
ReviewFile = Annotated[Path, Argument(help="A file with `id` and `label`.")]
Reviewer = Annotated[str | None, Option(metavar="NAME", help="Who filled it in.")]
MessageId = Annotated[str, Argument(metavar="ID", help="The message's id.")]
IntentNames = Annotated[list[str], Argument(metavar="INTENT...", help="Its intents, or other.")]
ShowAll = Annotated[bool, Option("--all", help="List every intent, LF and dispute.")]
_MAX_ROWS = 10


@add_command(app, "serve")
def start_server(port: Port = None) -> None:
    """Start your own Label Studio in the background.

    The first start installs it.

    \b
    lfstudio review serve
    """
    print_result(commands.review.ReviewCommands.serve(port), _print_server)


@add_command(app, "stop")
def stop_server() -> None:
    """Stop that Label Studio. Its tasks and answers are kept.

    \b
    lfstudio review stop
    """
    was_running = commands.review.ReviewCommands.stop()
    message = "Stopped Label Studio." if was_running else "Label Studio wasn't running."
    print_result({"stopped": was_running}, lambda _: print_line(message))


@add_command(app, "push")
def push_tasks(
    project: Project,
    count: TaskCount = DEFAULT_COUNT,
    audit: AuditFlag = False,
    version: VersionNumber = None,
) -> None:
    """Send messages to Label Studio, and refresh open tasks.

    It sends those that teach most, to $LABEL_STUDIO_URL with $LABEL_STUDIO_API_KEY, or else to
    your own server.

    \b
    lfstudio review push bank --count 100
    lfstudio review push bank --audit --count 200
    """
    summary = project.review.push(count, audit=audit, version=version)
    print_result(summary, partial(_print_push, project.name, count))


@add_command(app, "pull")
def pull_answers(project: Project) -> None:
    """Bring back what reviewers did in Label Studio.

    \b
    lfstudio review pull bank
    """
    print_result(project.review.pull(), partial(_print_answers, project.name))


@add_command(app, "export")
def export_tasks(
    project: Project,
    out: Annotated[Path, Argument(help="A .csv, .tsv, .xlsx, .jsonl or .json file.")],
    count: TaskCount = DEFAULT_COUNT,
    audit: AuditFlag = False,
    version: VersionNumber = None,
) -> None:
    """Write messages to a file for a reviewer to label.

    \b
    lfstudio review export bank review.xlsx --count 100
    """
    summary = project.review.export(out, count, audit=audit, version=version)
    repeated_count = summary.row_count - summary.new_count
    repeated = f", {repeated_count:,} of them unanswered from before" if repeated_count else ""
    message = f"Wrote {format_count(summary.row_count, 'message')} to {summary.path}{repeated}.\n"
    message += "Fill `label` with an intent, several joined by |, `other` or `skip`."
    message += "" if audit else " `ok` confirms the suggestion."
    next_command = ("review", "import", project.name, summary.path)
    print_result(summary, lambda _: print_line(message), next_command)


@add_command(app, "import")
def import_answers(project: Project, file: ReviewFile, reviewer: Reviewer = None) -> None:
    """Take in a review file's labels.

    \b
    lfstudio review import bank review.xlsx
    """
    print_result(project.review.import_file(file, reviewer), partial(_print_answers, project.name))


@add_command(app, "status")
def show_status(project: Project, version: VersionNumber = None, show_all: ShowAll = False) -> None:
    """Show tasks, disputes and the audited precision.

    \b
    lfstudio review status bank
    """
    status = project.review.status(version)
    print_result(status, partial(_print_status, project.name, None if show_all else _MAX_ROWS))


@add_command(app, "settle")
def settle_dispute(project: Project, message_id: MessageId, intents: IntentNames) -> None:
    """Give the final verdict where reviewers disagree.

    \b
    lfstudio review settle bank 1042 "card arrival"
    """
    summary = project.review.settle(message_id, *intents)
    print_result(summary, partial(_print_answers, project.name))


@add_command(app, "release")
def release_audits(project: Project) -> None:
    """Let later versions learn from the audits. Those versions need new audits of their own.

    \b
    lfstudio review release bank
    """
    summary = project.review.release()
    message = f"Released {format_count(summary.audit_count, 'audit')}."
    print_result(summary, lambda _: print_line(message))


def _print_server(server: commands.review.LocalServerSummary) -> None:
    from lfstudio.integrations.label_studio.local_server import LocalServer

    print_line(f"Label Studio runs at {server.url}, for this machine only.")
    print_line(f"  E-mail:   {server.username}")
    # Output that isn't a terminal may be logged.
    login = LocalServer().get_running_login() if sys.stdout.isatty() else None
    print_line(f"  Password: {login.password if login else f'see {server.login_file}'}")
    print_line("It keeps running until `lfstudio review stop`.")
    print_next_command("review", "push", "PROJECT")


def _print_push(name: str, requested_count: int, summary: commands.review.PushSummary) -> None:
    sent = format_count(summary.sent_count, "task")
    refreshed = f", and refreshed {summary.refreshed_count:,}" if summary.refreshed_count else ""
    print_line(f"Sent {sent} from version {summary.version}{refreshed}.")
    noun = "open audit" if summary.audit else "open task"
    print_line(f"{format_count(summary.open_count, noun)} at {summary.url}")
    if summary.open_count < requested_count:
        reason = "No more messages differ enough from those that were sent or labelled by people."
        print_line(reason)
    elif requested_count and not summary.sent_count:
        print_line("To add more before those are answered, raise --count.")
    print_next_command("review", "pull", name, comment="when some are answered")


def _print_answers(name: str, summary: commands.review.AnswerSummary) -> None:
    values = to_dict(summary)  # an import's summary also has `blank` and `left_out`
    keys = [key for key in ("changed", "removed", "skipped", "blank") if values.get(key)]
    counts = [format_count(summary.new_count, "new answer"), *(f"{values[k]:,} {k}" for k in keys)]
    skipped = format_skipped(values.get("left_out", {}))
    print_line(f"{', '.join(counts)}.{skipped} Reviewed in all: {summary.reviewed_count:,}.")
    if summary.new_intents:
        print_line(f"New intents: {format_names(summary.new_intents, max_count=20)}")
    for warning in summary.warnings:
        print_line(warning)
    if summary.disputed_count:
        print_line(f"Reviewers disagree on {format_count(summary.disputed_count, 'message')}.")
    if summary.training_count and not summary.disputed_count:
        print_next_command("run", name, comment="to learn from them")
    else:
        print_next_command("review", "status", name)


def _print_status(name: str, max_rows: int | None, status: ReviewStatus) -> None:
    counts = ", ".join(f"{count:,} {key}" for key, count in to_dict(status.tasks).items())
    print_line(f"Tasks: {counts}.")
    output.print_heading(f"Version {status.version}")
    if status.audit_count:
        print_line(f"From {format_count(status.audit_count, 'audit')}, with 95% intervals:")
        print_line(f"  precision of the labels given        {status.precision}")
        print_line(f"  likeliest class, abstentions too     {status.accuracy}")
    else:
        reason = "only audits can measure it, and none count for this version"
        print_line(f"Precision is unverified: {reason}.")
    if review_count := status.calibration_review_count:
        print_line(f"Confidences are calibrated on {format_count(review_count, 'review')}.")
    else:
        print_line("Confidences aren't calibrated: that takes released audits.")
    for line in (*(f"Stale: {reason}" for reason in status.stale_reasons), *status.notes):
        print_line(line)
    for kind, estimates in (("intent", status.intents), ("LF", status.lfs)):
        if estimates:
            output.print_heading(f"By {kind}, most errors first")
            rows = ([estimate.name, estimate.precision] for estimate in estimates[:max_rows])
            output.print_table([kind, "precision"], rows)
    if status.disputes:
        output.print_heading("Reviewers disagree")
    for dispute in status.disputes[:max_rows]:
        print_line(f"{output.shorten_text(dispute.id)}  {output.shorten_text(dispute.text)}")
        for answer in dispute.answers:
            source = f"{answer.reviewer}, {answer.timestamp[:10]}, {answer.origin}"
            print_line(f"    {format_names(answer.intents)}  ({source})")
    if max_rows and max(len(status.intents), len(status.lfs), len(status.disputes)) > max_rows:
        print_line("\n--all lists the rest.")
    if status.disputes:
        print_next_command("review", "settle", name, status.disputes[0].id, "INTENT")
    elif not status.audit_count:
        print_next_command("review", "push", name, "--audit", "--count", 200)
