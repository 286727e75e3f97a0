"""The arguments and options that commands share."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from lfstudio.cli.output import is_json
from lfstudio.core.paths import WORKSPACE_VARIABLE
from lfstudio.project import Project

ProjectName = Annotated[str, Argument(metavar="PROJECT", help="The project's name.")]
Workspace = Annotated[
    Path | None,
    Option(
        "--workspace",
        metavar="DIR",
        help=f"The workspace. Default: ${WORKSPACE_VARIABLE}, else the current directory.",
    ),
]
JsonFlag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
TextColumn = Annotated[str | None, Option(metavar="NAME", help="The column with the texts.")]
IdColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column with the ids, or '' to make them.")
]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The column with the intents.")]
VersionNumber = Annotated[
    int | None, Option("--version", metavar="N", help="A version other than the current one.")
]
Language = Annotated[
    str | None, Option(metavar="CODE", help="The messages' language, such as es. Default: en.")
]
Encoder = Annotated[
    str | None, Option(metavar="MODEL", help="A sentence encoder: a hub name or a directory.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers do the labeling.")
]


def add_command(app: Typer, name: str) -> Callable[[Callable[..., None]], object]:
    """Like `app.command`, but add --workspace and --json. `project: Project` becomes PROJECT."""

    def register(function: Callable[..., None]) -> object:
        declared = signature(function).parameters

        def run_command(
            *, workspace: Workspace = None, as_json: JsonFlag = False, **arguments: Any
        ) -> None:
            if "project" in declared:
                arguments["project"] = Project(arguments.pop("name"), workspace)
            elif "workspace" in declared:
                arguments["workspace"] = workspace
            with is_json.set(as_json):
                function(**arguments)

        # Typer builds the command's arguments and options from this signature.
        *parameters, _ = (
            item.replace(name="name", annotation=ProjectName) if key == "project" else item
            for key, item in {**declared, **signature(run_command).parameters}.items()
        )
        vars(run_command)["__signature__"] = Signature(parameters)
        return app.command(name, help=function.__doc__)(run_command)

    return register
