"""`analyze`, which prints at most two screens by default, `explain` and `check`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from lfstudio.analysis.metrics import Analysis, MessageListing, MessageSelection, MetricName
from lfstudio.cli import output
from lfstudio.cli.options import add_command
from lfstudio.cli.output import format_names, format_percent, print_line, print_result, shorten_text
from lfstudio.core.formatting import format_count
from lfstudio.core.intervals import ProportionEstimate
from lfstudio.project import Project

if TYPE_CHECKING:
    from lfstudio.analysis.vote_reasons import CheckResult, VoteReason
    from lfstudio.commands.analysis import Explanation

app = Typer()

LONG_TABLE_ROWS = 10
SHORT_TABLE_ROWS = 5
LINE_WIDTH = 100
MIN_PRINTED_PROBABILITY = 0.001
SOURCE_DESCRIPTIONS = {
    "none": "nothing speaks for any intent",
    "neighbours": "from the votes on its neighbours",
    "rules": "from its votes",
    "example": "it is one of the examples, which outrank votes",
    "review": "it was reviewed, which outranks votes",
}


@add_command(app, "analyze")
def analyze_lfs(
    project: Project,
    gold: Annotated[
        Path | None, Option(metavar="FILE", help="Texts with true labels, to measure precision.")
    ] = None,
    show_all: Annotated[bool, Option("--all", help="Show every row of every table.")] = False,
    metric: Annotated[
        MetricName | None, Option("--list", help="List the messages behind a figure.")
    ] = None,
    lf: Annotated[str | None, Option(metavar="NAME", help="Only this LF.")] = None,
    intent: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this intent; twice for a pair.")
    ] = None,
    phrase: Annotated[
        str | None, Option(metavar="WORDS", help="Only messages with this keyword or phrase.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", min=0, help="Messages to list.")] = 20,
) -> None:
    """Show coverage, overlaps, conflicts and pickup order.

    --list shows the messages behind any figure.

    \b
    lfstudio analyze bank
    lfstudio analyze bank --lf card_arrival.words --gold test.csv
    lfstudio analyze bank --list conflicts --intent "card arrival" --intent "lost card"
    """
    intents = tuple(intent or ())
    if metric or phrase:
        selection = MessageSelection(metric or "covered", lf, intents, phrase)
        print_result(project.messages(selection, gold, limit), _print_listing)
    elif lf or intent:
        print_result(project.analyze(gold, lf=lf, intents=intents), _print_details)
    else:
        print_result(project.analyze(gold), lambda r: _print_overview(r, project.name, show_all))


@add_command(app, "explain")
def explain_text(
    project: Project, text: Annotated[str, Argument(metavar="TEXT", help="Any message.")]
) -> None:
    """Show why a text gets its label.

    It lists the votes, what caused each, and how they became the probabilities.

    \b
    lfstudio explain bank "my new card still hasn't come"
    """
    print_result(project.explain(text), _print_explanation)


@add_command(app, "check")
def run_checks(project: Project) -> None:
    """Run the texts in checks.toml, beside the modules. The exit code is 1 if any fails.

    \b
    lfstudio check bank
    """
    result = project.check()
    print_result(result, _print_checks)
    if result.failures:
        raise Exit(1)


def _print_overview(analysis: Analysis, project: str, show_all: bool) -> None:
    long_limit, short_limit = (None, None) if show_all else (LONG_TABLE_ROWS, SHORT_TABLE_ROWS)
    _print_totals(analysis)
    _print_coverage_tables(analysis, long_limit)
    _print_conflicts(analysis, short_limit)
    _print_flags(analysis, None if show_all else 2)
    gaps = [(g.phrase, g.message_count, shorten_text(g.samples[0], 60)) for g in analysis.uncovered]
    header = ["phrase", "messages", "for example"]
    _print_section("Largest groups without a vote", header, gaps, short_limit)
    if not show_all:
        usage = "--all shows every row, --lf or --intent the details, and --list the messages."
        print_line(f"\n{usage}", dim=True)
    if analysis.conflicts and analysis.conflicts[0].message_count:
        first, second = analysis.conflicts[0].intents
        options = ("--list", "conflicts", "--intent", first, "--intent", second)
        output.print_next_command("analyze", project, *options)


def _print_details(analysis: Analysis) -> None:
    print_line(fill(f"Version {analysis.version}. {analysis.basis}", LINE_WIDTH))
    _print_coverage_tables(analysis, None)
    for lf in analysis.lfs:
        rows = [(row.phrase, row.message_count, row.exclusive_count) for row in lf.keywords]
        _print_section(f"Keywords of {lf.name}", ["keyword", "messages", "only"], rows, None)
    _print_conflicts(analysis, LONG_TABLE_ROWS)
    _print_flags(analysis, None)


def _print_totals(analysis: Analysis) -> None:
    sizes = {"message": analysis.message_count, "intent": len(analysis.intents)}
    sizes["LF"] = len(analysis.lfs)
    counts = ", ".join(format_count(size, noun) for noun, size in sizes.items())
    fraction = analysis.multi_intent_fraction
    note = f" ({format_percent(fraction)} ask for several things)" if fraction else ""
    print_line(f"Version {analysis.version}: {counts}\n")
    print_line(f"Coverage  {format_percent(analysis.coverage):>6}  of the messages have a vote")
    print_line(f"Overlap   {format_percent(analysis.overlap):>6}  have two or more")
    print_line(f"Conflict  {format_percent(analysis.conflict):>6}  have votes that differ{note}")
    if analysis.precision.total:
        print_line(f"Precision  {analysis.precision}")
    print_line(fill(analysis.basis, LINE_WIDTH))
    if comparison := analysis.comparison:
        output.print_heading("Best guess right")
        print_line(f"Label model    {comparison.label_model}")
        print_line(f"Majority vote  {comparison.majority_vote}")
        print_line(fill(f"On {comparison.basis}.", LINE_WIDTH))


def _print_coverage_tables(analysis: Analysis, limit: int | None) -> None:
    # Without reviews or gold labels, the last column is omitted.
    columns = slice(None if analysis.precision.total else -1)
    header = ["intent", "labelled", "coverage", "overlaps", "adds", "cumulative", "precision"]
    rows = []
    for step in analysis.intents:
        fractions = (step.coverage, step.overlaps, step.marginal_coverage, step.cumulative_coverage)
        row = [shorten_text(step.name, 40), step.labelled_count, *map(format_percent, fractions)]
        rows.append([*row, _format_interval(step.precision)][columns])
    _print_section("Pickup order", header[columns], rows, limit)

    title, lfs, rows = "LFs", analysis.lfs, []
    if limit is not None and len(lfs) > limit:
        title = "LFs with most conflicts"
        lfs = sorted(lfs, key=lambda lf: (lf.conflicts, lf.coverage), reverse=True)
    header = ["LF", "coverage", "overlaps", "conflicts", "only", "precision"]
    for lf in lfs:
        cells = [f"{fraction:.2%}" for fraction in (lf.coverage, lf.overlaps, lf.conflicts)]
        rows.append([lf.name, *cells, lf.exclusive_count, _format_interval(lf.precision)][columns])
    _print_section(title, header[columns], rows, limit)


def _print_section(
    title: str, header: list[str], rows: Sequence[Sequence[object]], limit: int | None
) -> None:
    if rows:
        is_truncated = len(rows[:limit]) < len(rows)
        output.print_heading(f"{title} ({limit} of {len(rows):,})" if is_truncated else title)
        output.print_table(header, rows[:limit])


def _format_interval(estimate: ProportionEstimate) -> str:
    if estimate.value is None:
        return "–"
    return f"{estimate.value:>4.0%} ({estimate.low:.0%}–{estimate.high:.0%} of {estimate.total:,})"


def _print_conflicts(analysis: Analysis, limit: int | None) -> None:
    if analysis.conflicts:
        output.print_heading("Largest conflicts")
    for pair in analysis.conflicts[:limit]:
        names, count = " / ".join(map(shorten_text, pair.intents)), pair.multi_intent_count
        note = f"  (and {count:,} that ask for both)" if count else ""
        print_line(f"{pair.message_count:>7,}  {names}{note}")
        for sample in pair.samples[: 1 if limit else None]:
            print_line(f"{'':9}{shorten_text(sample)}", dim=True)


def _print_flags(analysis: Analysis, limit_per_kind: int | None) -> None:
    if counts := Counter(flag.kind for flag in analysis.flags):
        summary = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        output.print_heading(f"Worth a look: {summary}")
    for kind in counts:
        for flag in [flag for flag in analysis.flags if flag.kind == kind][:limit_per_kind]:
            print_line(f"{flag.lf} is {'a ' * (kind == 'duplicate')}{kind}: {flag.reason}")


def _print_listing(listing: MessageListing) -> None:
    count = len(listing.messages)
    note = f", the first {count:,}" if count < listing.total else ""
    print_line(f"{format_count(listing.total, 'message')}{note}")
    for message in listing.messages:
        print_line(f"\n{shorten_text(message.text, 400)}")
        fields = {"id": message.id, "label": message.intent}
        fields |= {"truth": ", ".join(message.true_intents), "votes": ", ".join(message.votes)}
        line = "   ".join(f"{key}: {value}" for key, value in fields.items() if value)
        print_line(f"  {shorten_text(line, 400)}", dim=True)


def _print_explanation(result: Explanation) -> None:
    cause = SOURCE_DESCRIPTIONS[result.source]
    if result.intent is None and result.best_guess:
        cause = f"the best guess, {result.best_guess}, is too unsure"
    label = shorten_text(result.intent or "No label")
    print_line(f"{label}: {shorten_text(cause, 300)}", bold=True)
    if len(result.intents) > 1:
        print_line(f"It holds {format_names(result.intents)}.")
    for intent, probability in result.probabilities.items():
        if probability >= MIN_PRINTED_PROBABILITY:
            print_line(f"{format_percent(probability):>8}  {shorten_text(intent)}")
    if not result.votes:
        output.print_heading("No LF votes on it")
    _print_reasons("Votes", result.votes)
    _print_reasons("Ruled out by `unless`", result.vetoes)
    _print_reasons("Near misses", result.near_misses)

    reasoning = result.reasoning
    output.print_heading("From votes to probabilities")
    print_line(reasoning.summary)
    weights = {vote.lf: f"is worth {vote.weight:.2f}" for vote in reasoning.votes}
    for vote in result.votes:
        print_line(f"    {vote.lf} {weights.get(vote.lf, 'is silenced by an `unless`')}", dim=True)
    rows = []
    for term in reasoning.contributions:
        logits = (term.vote_logit, term.neighbour_logit, term.discriminant_logit)
        cells = [f"{logit:+.2f}" for logit in logits]
        rows.append([shorten_text(term.intent, 50), *cells, format_percent(term.probability)])
    if rows:
        print_line()
        header = ["log odds from", "votes", "neighbours", "likeness", "probability"]
        output.print_table(header, rows)
    nearest = [
        [f"{n.similarity:.2f}", n.intent, shorten_text(n.text, 70)] for n in reasoning.neighbours
    ]
    _print_section("Nearest messages", ["similarity", "votes favour", "text"], nearest, None)


def _print_reasons(title: str, reasons: list[VoteReason]) -> None:
    if reasons:
        output.print_heading(title)
    for reason in reasons:
        location = f"{reason.file}, line {reason.line}"
        print_line(f"{shorten_text(reason.intent)}: {reason.lf} ({location})")
        if quotes := [f"“{shorten_text(words, 70)}”" for words in reason.words]:
            print_line(f"    {format_names(quotes)}", dim=True)
        if reason.nearest:
            score = f"{reason.score:.3f} against a threshold of {reason.threshold}"
            print_line(f"    {score}; nearest: “{shorten_text(reason.nearest, 70)}”", dim=True)


def _print_checks(result: CheckResult) -> None:
    for failure in result.failures:
        expected = f"must {'' if failure.is_required else 'not '}get {shorten_text(failure.intent)}"
        actual = format_names(failure.predicted_intents) or "no intent"
        print_line(f"“{shorten_text(failure.text)}”", bold=True)
        print_line(f"    {expected}, and gets {actual}")
        print_line(f"    votes: {format_names(list(failure.votes), 10) or 'none'}\n", dim=True)
    summary = f"{format_count(result.passed_count, 'check')} passed"
    if result.failures:
        summary += f", {len(result.failures):,} failed"
    if result.skipped_count:
        summary += f", {result.skipped_count:,} skipped as their intent was dropped"
    print_line(f"{summary}.")
