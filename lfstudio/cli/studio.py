"""`studio`: the workspace in the browser."""

from contextlib import ExitStack
from typing import Annotated

from typer import Option, Typer

from lfstudio.cli.options import Workspace
from lfstudio.cli.output import print_line
from lfstudio.core.paths import resolve_workspace

MAX_VOTE_AGE = 5.0  # seconds

app = Typer()


@app.command("studio")
def serve_studio(
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="Default: any free one.", show_default=False),
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
    workspace: Workspace = None,
) -> None:
    """Open the workspace in the browser, on this machine.

    \b
    lfstudio studio
    lfstudio studio --port 8765 --no-browser
    """
    import secrets
    import webbrowser
    from threading import Thread

    from lfstudio.commands import labeling
    from lfstudio.web import server, studio

    labeling.max_vote_age = MAX_VOTE_AGE
    directory, token = resolve_workspace(workspace), secrets.token_urlsafe(32)
    with server.bind_socket(port) as listener, ExitStack() as cleanup:
        application = studio.create_app(directory, token)
        # A browser doesn't send the fragment, so the token reaches neither a log nor a Referer.
        link = f"{server.get_url(listener)}/#token={token}"
        print_line(f"The studio for {directory} is open until Ctrl-C. Share this link with nobody:")
        print_line(link)
        if not no_browser:
            redirect_url = cleanup.enter_context(studio.create_redirect_file(link))
            # Some browsers block their caller until they exit.
            Thread(target=webbrowser.open, args=[redirect_url], daemon=True).start()
        server.serve_app(application, listener)
