"""`explore` and `report`."""

from collections import defaultdict
from typing import Annotated

from typer import Option, Typer

from lfstudio import commands
from lfstudio.cli.options import add_command
from lfstudio.cli.output import print_heading, print_line, print_result, print_table
from lfstudio.core.formatting import format_count
from lfstudio.exploration import ExplorationParameters
from lfstudio.project import Project

app = Typer()

TopicCount = Annotated[int, Option(metavar="N", help="Topics for each model.")]
_MAX_FINDINGS = 10  # of each method; the report and --json have all
_MAX_NGRAMS = 5  # of each length
_MAX_TERMS = 5


@add_command(app, "explore")
def explore_corpus(
    project: Project,
    topics: TopicCount = ExplorationParameters.topic_count,
    clusters: Annotated[
        int | None, Option(metavar="N", help="K-means clusters. Default: by silhouette.")
    ] = None,
    similarity: Annotated[
        float, Option(metavar="X", help="How alike phrases must be to form a group.")
    ] = ExplorationParameters.min_similarity,
) -> None:
    """List n-grams, phrase groups, topics and k-means clusters.

    `intents adopt` turns any of them into an intent.

    \b
    lfstudio explore bank
    """
    result = project.explore(topics=topics, clusters=clusters, similarity=similarity)
    print_result(result, lambda _: _print_findings(project.name, result), ["report", project.name])


@add_command(app, "report")
def write_report(project: Project) -> None:
    """Write the report: one HTML file that works offline.

    \b
    lfstudio report bank
    """
    path = project.report()
    print_result({"report": path}, lambda _: print_line(f"Wrote {path}"))


def _print_findings(project: str, summary: commands.exploration.ExplorationSummary) -> None:
    print_line(f"Explored {format_count(summary.message_count, 'distinct message')}.")
    ngrams_by_length, rows_by_method = defaultdict(list), defaultdict(list)
    for finding in summary.findings:
        row = finding.handle, finding.message_count
        if finding.method == "n-grams":
            ngrams_by_length[finding.name.count(" ")].append(row)
        else:
            rows_by_method[finding.method].append((*row, ", ".join(finding.terms[:_MAX_TERMS])))
    if ngrams := [row for rows in ngrams_by_length.values() for row in rows[:_MAX_NGRAMS]]:
        print_heading("n-grams")
        print_table(["handle", "messages"], ngrams)
    for method, rows in rows_by_method.items():
        suffix = f", the largest {_MAX_FINDINGS} of {len(rows)}" if rows[_MAX_FINDINGS:] else ""
        print_heading(method + suffix)
        if best := summary.weightings.get(method):
            print_line(f"Best weighting: {best.term} counts, idf {best.idf}, {best.scaling}.")
        print_table(["handle", "messages", "words"], rows[:_MAX_FINDINGS])
    if summary.curve:
        print_heading("k-means by count")
        notes = {summary.elbow: "elbow"}
        scores = [
            (row.count, f"{row.silhouette:.3f}", f"{row.inertia:.3f}", notes.get(row.count, ""))
            for row in summary.curve
        ]
        print_table(["clusters", "silhouette", "inertia", ""], scores)
    print_line(f"\nMake an intent of any of these: lfstudio intents adopt {project} HANDLE")
    print_line("The report has all of them, with charts.")
