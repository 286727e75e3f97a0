"""Serving a web application to this machine alone: the loopback socket and the request guards."""

import re
import secrets
import socket
from contextvars import Context
from dataclasses import dataclass

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lfstudio.core.errors import InputError

HOST = "127.0.0.1"
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")
_DEFAULT_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",  # so that a browser never mixes the scripts of two releases
}
_TOKEN_MISSING = "This page lacks the studio's token. Open the link that `lfstudio studio` printed."


def bind_socket(port: int) -> socket.socket:
    """Listen on `port`, or a free port for 0, so that the URL is valid as soon as it is printed."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        message, hint = f"Can't listen on port {port}: {error.strerror}.", "Pass another --port."
        raise InputError(message, code="port_unavailable", hint=hint, port=port) from error
    # Connections inherit this. Without it each small response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_url(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"


def serve_app(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until interrupted. There is no access log, because a URL may contain a message."""
    config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)
    # An empty context, so that requests don't inherit the command's progress bars.
    Context().run(uvicorn.Server(config).run, [listener])


@dataclass
class RequestGuard:
    """Middleware that rejects cross-site requests, and bodies over `max_body_size` bytes.

    Binding to loopback doesn't keep a web page out: DNS rebinding shows in the Host header, and a
    cross-origin request in the Origin header.
    """

    app: ASGIApp
    max_body_size: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received_size = 0

        async def receive_within_limit() -> Message:
            """A chunked body declares no length."""
            nonlocal received_size
            message = await receive()
            received_size += len(message.get("body", b""))
            self._check_size(received_size)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _DEFAULT_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            if scope["type"] != "lifespan":
                self._check_headers(Headers(scope=scope))
        except HTTPException as error:
            await JSONResponse({"detail": error.detail}, error.status_code)(scope, receive, send)
        else:
            await self.app(scope, receive_within_limit, send_with_headers)

    def _check_headers(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        if not _LOOPBACK_HOST.fullmatch(host):
            raise HTTPException(403, "This server accepts only the hosts 127.0.0.1 and localhost.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            raise HTTPException(403, "This server rejects cross-origin requests.")
        self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self.max_body_size:
            raise HTTPException(413, f"A request takes at most {self.max_body_size:,} bytes.")


@dataclass
class TokenGuard:
    """Middleware that requires a bearer token, except for `/` and paths with `public_prefixes`.

    A cookie would also be sent to every other port of this machine.
    """

    app: ASGIApp
    token: str
    public_prefixes: tuple[str, ...]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_allowed = scope["type"] == "lifespan" or self._is_authorized(scope)
        app = self.app if is_allowed else JSONResponse({"detail": _TOKEN_MISSING}, 401)
        await app(scope, receive, send)

    def _is_authorized(self, scope: Scope) -> bool:
        if scope["path"] == "/" or scope["path"].startswith(self.public_prefixes):
            return True
        header = Headers(scope=scope).get("authorization", "")
        return secrets.compare_digest(header.encode(), f"Bearer {self.token}".encode())
