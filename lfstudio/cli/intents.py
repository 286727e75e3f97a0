"""`intents`: the taxonomy."""

from collections import defaultdict
from typing import Annotated, Any

from typer import Argument, Option, Typer

from lfstudio import commands
from lfstudio.cli import output
from lfstudio.cli.options import add_command
from lfstudio.cli.output import print_line, print_result, print_table
from lfstudio.core.taxonomy import Intent
from lfstudio.project import Project

app = Typer(help="List and curate the intents.", no_args_is_help=True)

IntentName = Annotated[str, Argument(metavar="INTENT", help="The intent's name.")]
IntentNames = Annotated[list[str], Argument(metavar="INTENT...", help="The intents' names.")]
Description = Annotated[str | None, Option(metavar="TEXT", help="What its messages ask for.")]
Theme = Annotated[str | None, Option(metavar="NAME", help="A group of related intents.")]
OpenedTheme = Annotated[str | None, Option(metavar="NAME", help="Open one theme.")]
NewName = Annotated[str, Argument(help="Its new name.")]
ShowAll = Annotated[bool, Option("--all", help="Open every theme.")]
_URGENT_HELP = "Favour recall: list it whenever one of its LFs fires."
_MAX_LISTED_INTENTS = 30  # more are listed by theme


@add_command(app, "list")
def list_intents(project: Project, theme: OpenedTheme = None, show_all: ShowAll = False) -> None:
    """List the intents and the proposals. Many are grouped by theme.

    \b
    lfstudio intents list bank
    """
    is_expanded = show_all or theme is not None
    print_result(project.intents.list(theme), lambda result: _print_list(result, is_expanded))


@add_command(app, "add")
def add_intents(
    project: Project,
    names: IntentNames,
    description: Description = None,
    theme: Theme = None,
    urgent: Annotated[bool, Option("--urgent", help=_URGENT_HELP)] = False,
) -> None:
    """Add intents by name. The next `run` finds their messages.

    \b
    lfstudio intents add bank "card arrival" "lost card" "exchange rate"
    """
    description, theme = description or "", theme or ""
    added = project.intents.add(*names, description=description, theme=theme, urgent=urgent)
    _print_change(project, "Added", added)


@add_command(app, "rename")
def rename_intent(
    project: Project, intent: IntentName, new_name: NewName, description: Description = None
) -> None:
    """Rename an intent. It keeps its id.

    \b
    lfstudio intents rename bank "card arrival" "card delivery"
    """
    result = project.intents.rename(intent, new_name, description=description)
    _print_change(project, "Renamed to", result)


@add_command(app, "edit")
def edit_intent(
    project: Project,
    intent: IntentName,
    description: Description = None,
    theme: Theme = None,
    urgent: Annotated[bool | None, Option(help=_URGENT_HELP)] = None,
) -> None:
    """Change an intent's description, theme or urgency.

    \b
    lfstudio intents edit bank "lost card" --urgent
    """
    result = project.intents.edit(intent, description=description, theme=theme, urgent=urgent)
    _print_change(project, "Changed", result)


@add_command(app, "merge")
def merge_intents(
    project: Project,
    names: IntentNames,
    into: Annotated[
        str | None, Option(metavar="NAME", help="A present or new name. Default: the first.")
    ] = None,
    description: Description = None,
) -> None:
    """Make one intent of several.

    \b
    lfstudio intents merge bank "lost card" "stolen card" --into "lost or stolen card"
    """
    result = project.intents.merge(*names, into=into, description=description)
    _print_change(project, "Merged into", result)


@add_command(app, "split")
def split_intent(
    project: Project,
    intent: IntentName,
    names: Annotated[list[str] | None, Argument(help="A name for each part.")] = None,
    parts: Annotated[int, Option(metavar="N", help="How many parts, if no names are given.")] = 2,
) -> None:
    """Divide an intent by meaning. Examples and reviews go with the nearest part.

    \b
    lfstudio intents split bank "card problem" "card declined" "card damaged"
    """
    _print_change(project, "Split into", project.intents.split(intent, *names or (), parts=parts))


@add_command(app, "drop")
def drop_intents(project: Project, names: IntentNames) -> None:
    """Remove intents. `restore` brings them back, with their examples and reviews.

    \b
    lfstudio intents drop bank "thank you"
    """
    _print_change(project, "Dropped", project.intents.drop(*names))


@add_command(app, "adopt")
def adopt_groups(
    project: Project,
    handles: Annotated[
        list[str] | None,
        Argument(help="Proposals' names, or handles from `explore`. Default: every proposal."),
    ] = None,
    new_name: Annotated[str | None, Option("--name", metavar="NAME", help="Name it.")] = None,
    description: Description = None,
) -> None:
    """Turn a group of messages into an intent with LFs.

    The group is a proposal, or an n-gram, phrase group, topic or cluster from `explore`.

    \b
    lfstudio intents adopt bank "ngram:apple pay" --name "mobile wallet"
    """
    result = project.intents.adopt(*handles or (), name=new_name, description=description or "")
    _print_change(project, "Adopted", result)


def _print_change(project: Project, verb: str, result: Intent | list[Intent]) -> None:
    names = [repr(intent.name) for intent in (result if isinstance(result, list) else [result])]
    text = "The project has those intents already."
    if names:
        text = f"{verb} {output.format_names(names)}."
    print_result(result, lambda _: print_line(text), ["run", project.name])


def _print_list(result: commands.intents.IntentList, is_expanded: bool) -> None:
    by_theme = defaultdict(list)
    for intent in result.intents:
        by_theme[intent.theme].append(intent)
    count = len(result.intents)
    rows: list[tuple[Any, ...]] = []
    if not count:
        print_line("No intents yet.")
    elif is_expanded or count <= _MAX_LISTED_INTENTS or len(by_theme) == 1:
        for row in result.intents:
            notes = "; ".join(filter(None, ["urgent" * row.urgent, row.flag, row.description]))
            percent = output.format_percent(row.fraction)
            rows.append((row.id, row.name, row.message_count, percent, row.theme, notes))
        print_table(["id", "intent", "messages", "share", "theme", "notes"], rows)
    else:
        for theme, intents in by_theme.items():
            message_count = sum(intent.message_count or 0 for intent in intents)
            percent = output.format_percent(sum(intent.fraction or 0 for intent in intents))
            names = output.format_names([intent.name for intent in intents], 4)
            rows.append((theme or "(no theme)", message_count, percent, names))
        rows.sort(key=lambda row: -row[1])
        print_table(["theme", "messages", "share", "intents"], rows)
        print_line(f"\n{count:,} intents. Open a theme with --theme NAME, or all with --all.")
    if result.proposals:
        output.print_heading("Proposed, for `intents adopt`")
        rows = [
            (row.name, row.message_count, row.method, output.shorten_text("".join(row.samples[:1])))
            for row in result.proposals
        ]
        print_table(["name", "texts", "found by", "sample"], rows)
