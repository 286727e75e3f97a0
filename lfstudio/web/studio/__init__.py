"""The browser studio: a JSON API over `Project`, and the static pages that call it."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from lfstudio.core.errors import LfstudioError
from lfstudio.web.server import RequestGuard, TokenGuard
from lfstudio.web.studio import editor_routes, project_routes
from lfstudio.web.studio.error_hints import UNEXPECTED_ERROR, describe_error
from lfstudio.web.studio.session import StudioSession

MAX_UPLOAD_SIZE = 4 * 2**30  # bytes
MAX_REQUEST_SIZE = 8 * 2**20  # bytes in any other request

_PAGE = Path(__file__).parent / "static/index.html"
_STATIC_DIRECTORIES = {"/static/": _PAGE.parent, "/shared/": _PAGE.parents[3] / "report/static"}
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
}


def create_app(workspace: Path, token: str) -> FastAPI:
    """Without `token`, a request gets the static pages and no data."""
    api = _create_guarded_app(MAX_REQUEST_SIZE)
    api.include_router(project_routes.workspace_router)
    for router in (project_routes.router, editor_routes.router):
        api.include_router(router, prefix="/projects/{project}")

    @asynccontextmanager
    async def open_session(app: FastAPI) -> AsyncIterator[None]:
        with TemporaryDirectory(prefix="lfstudio-", ignore_cleanup_errors=True) as directory:
            app.state.session = api.state.session = StudioSession(workspace, Path(directory))
            yield

    app = _create_guarded_app(MAX_UPLOAD_SIZE)
    app.router.lifespan_context = open_session
    app.add_middleware(TokenGuard, token, tuple(_STATIC_DIRECTORIES))
    app.add_route("/", lambda _: FileResponse(_PAGE, headers=_PAGE_HEADERS))
    app.add_api_route("/api/uploads", project_routes.upload_file, methods=["POST"])
    app.mount("/api", api)
    for prefix, directory in _STATIC_DIRECTORIES.items():
        app.mount(prefix, StaticFiles(directory=directory))
    return app


@contextmanager
def create_redirect_file(link: str) -> Iterator[str]:
    """Yield the URL of a file that only this user can read, and that redirects to `link`.

    The browser is started with that URL, because all users of a machine can read its arguments.
    """
    with TemporaryDirectory(prefix="lfstudio-") as directory:
        page = Path(directory, "studio.html")
        page.write_text(f'<meta http-equiv="refresh" content="0; url={escape(link)}">', "utf-8")
        yield page.as_uri()


def _create_guarded_app(max_body_size: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(RequestGuard, max_body_size)
    for error_class in (LfstudioError, RequestValidationError, Exception):
        app.add_exception_handler(error_class, _handle_error)
    return app


async def _handle_error(_request: Request, error: Exception) -> Response:
    """Every error is one text in `detail`, which the page shows."""
    if isinstance(error, RequestValidationError):
        causes = "; ".join(f"{entry['loc'][-1]}: {entry['msg']}" for entry in error.errors())
        return JSONResponse({"detail": f"The request is invalid. {causes}."}, 422)
    if isinstance(error, LfstudioError):
        return JSONResponse({"detail": describe_error(error)}, 400)
    return JSONResponse({"detail": UNEXPECTED_ERROR}, 500)
