"""The `lfstudio` command, assembled from one module per feature."""

import os
from importlib import import_module
from typing import Annotated

import typer

from lfstudio import __version__
from lfstudio.cli import intents, review
from lfstudio.cli.options import Workspace
from lfstudio.core.paths import WORKSPACE_VARIABLE

# The modules with top-level commands, in the order of --help.
_MODULE_NAMES = "pipeline data exploration analysis compiler versions classifiers studio"

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name in _MODULE_NAMES.split():
    app.add_typer(import_module(f"lfstudio.cli.{name}").app)
app.add_typer(intents.app, name="intents")
app.add_typer(review.app, name="review")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"lfstudio {__version__}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    workspace: Workspace = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Customer messages in, Snorkel labeling functions and probabilistic labels out.

    \b
    lfstudio demo
    lfstudio run bank messages.csv
    """
    if workspace is not None:
        os.environ[WORKSPACE_VARIABLE] = str(workspace)
