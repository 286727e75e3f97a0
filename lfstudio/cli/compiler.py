"""`expand`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from lfstudio.cli import output
from lfstudio.cli.options import add_command
from lfstudio.cli.output import print_line, print_result
from lfstudio.core.errors import InputError
from lfstudio.core.formatting import format_count
from lfstudio.project import Project

if TYPE_CHECKING:
    from lfstudio.compiler.suggestions import Expansion, VariantDecisions

app = Typer()

MAX_ROWS = 30

Word = Annotated[str | None, Argument(metavar="[WORD]", help="One word. Default: every keyword.")]
Accept = Annotated[
    list[str] | None, Option(metavar="VARIANT", help="Add it to the keyword LFs that have WORD.")
]
Refuse = Annotated[
    list[str] | None, Option(metavar="VARIANT", help="Take it out, and never offer it again.")
]


@add_command(app, "expand")
def expand_keywords(
    project: Project,
    word: Word = None,
    intent: Annotated[str | None, Option(metavar="NAME", help="Only this intent's LFs.")] = None,
    accept: Accept = None,
    refuse: Refuse = None,
    accept_fitting: Annotated[
        bool, Option("--accept-fitting", help="Add the variants that fit, to your own LFs too.")
    ] = False,
    quick: Annotated[bool, Option("--quick", help="Don't train Word2Vec and FastText.")] = False,
    projector: Annotated[
        Path | None, Option(metavar="DIR", help="Write the word vectors there, for TensorBoard.")
    ] = None,
) -> None:
    """Find keywords' inflections, misspellings and synonyms.

    \b
    lfstudio expand bank
    lfstudio expand bank delivery --accept shipment --refuse pickup
    """
    if sum(map(bool, (accept or refuse, accept_fitting, projector))) > 1:
        hint = "Give one of --accept and --refuse, --accept-fitting, or --projector."
        raise InputError("The options conflict.", code="variant_options_conflict", hint=hint)
    if accept or refuse:
        if word is None:
            hint = f"Give the keyword too: lfstudio expand {project.name} WORD --accept …"
            raise InputError("The keyword is missing.", code="keyword_missing", hint=hint)
        accepted, rejected = accept or (), refuse or ()
        decisions = project.decide_variants(word, accept=accepted, refuse=rejected, intent=intent)
        print_result(decisions, partial(_print_decisions, project.name))
    elif accept_fitting:
        decisions = project.accept_fitting_variants(word, intent=intent, quick=quick)
        print_result(decisions, partial(_print_decisions, project.name))
    else:
        expansion = project.expand(word, intent=intent, quick=quick, projector=projector)
        print_result(expansion, partial(_print_expansion, project.name))


def _print_expansion(project: str, expansion: Expansion) -> None:
    total, variants = len(expansion.variants), expansion.variants[:MAX_ROWS]
    counts = Counter(variant.status for variant in expansion.variants)
    by_status = ", ".join(f"{status} {count:,}" for status, count in counts.items())
    searched = format_count(expansion.message_count, "distinct message")
    print_line(f"{format_count(total, 'variant')} in {searched}{by_status and f': {by_status}'}.")
    if variants:
        print_line()
        header = ("LF", "word", "variant", "status", "adds", "fit", "found by", "for example")
        rows = [
            (
                *(row.lf, row.word, row.variant, row.status, row.added_count),
                output.format_percent(row.precision),
                ", ".join(row.methods) or None,
                output.shorten_text(row.samples[0], 70) if row.samples else None,
            )
            for row in variants
        ]
        output.print_table(header, rows)
    if total > MAX_ROWS:
        print_line(f"… and {total - MAX_ROWS:,} more. Narrow with --intent, or use --json.")
    if directory := expansion.projector:
        print_line(f"\nWord vectors are in {directory}. Open it with tensorboard --logdir.")
    if best := next((variant for variant in variants if variant.status == "fits"), None):
        options = ("--accept", best.variant, "--intent", best.intent)
        output.print_next_command("expand", project, best.word, *options)


def _print_decisions(project: str, decisions: VariantDecisions) -> None:
    rows = [(row.lf, row.word, row.variant, "accepted") for row in decisions.accepted]
    rows += [(row.lf, row.word, row.variant, "refused") for row in decisions.rejected]
    if not rows:
        print_line("No further variant fits.")
        return
    output.print_table(("LF", "word", "variant", ""), rows)
    if decisions.accepted:
        print_line("\nAn LF that you change this way is yours from now on: `compile` skips it.")
    output.print_next_command("label", project)
