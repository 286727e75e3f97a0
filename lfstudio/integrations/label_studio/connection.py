"""Resolving a Label Studio endpoint, connecting to it, and translating its failures."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from json import JSONDecodeError
from typing import Any, Self

import httpx

from lfstudio.core.errors import InputError, ServiceError
from lfstudio.integrations.label_studio.local_server import HOST, LocalServer

TIMEOUT_SECONDS = 120.0
CONNECT_TIMEOUT_SECONDS = 10.0
RETRY_DELAYS = (1.0, 5.0, 15.0)  # seconds, during which a slow import can still complete
_TRANSIENT_STATUSES = {408, 409, 429}


class TransientError(ServiceError):
    """A failure that a retry may fix. The request may have taken effect."""


@dataclass(frozen=True)
class LabelStudioEndpoint:
    """A server's root URL, and a personal access token or a legacy token."""

    url: str
    token: str = field(repr=False)


def resolve_endpoint(url: str | None = None, token: str | None = None) -> LabelStudioEndpoint:
    """Use the arguments, else the environment variables, else the local server."""
    if not url:
        url = os.environ.get("LABEL_STUDIO_URL", "")
        token = token or os.environ.get("LABEL_STUDIO_API_KEY")
    url, token = url.strip().rstrip("/"), (token or "").strip()
    if url and not _is_valid_url(url):
        raise InputError(
            "Label Studio's URL must look like https://labels.example.com, with no password or "
            "query in it.",
            code="label_studio_url_invalid",
            hint="Check LABEL_STUDIO_URL.",
        )
    if url and token:
        if not (token.isascii() and token.isprintable() and " " not in token):
            raise InputError("The Label Studio token contains invalid characters.")
        return LabelStudioEndpoint(url, token)
    login = LocalServer().get_running_login()
    if login and url in ("", login.url):
        return LabelStudioEndpoint(login.url, login.token)
    if url:
        message = f"There is no token for {url}. Label Studio shows one under Account & Settings."
        hint = "Set LABEL_STUDIO_API_KEY to it."
        raise InputError(message, code="label_studio_token_missing", hint=hint, url=url)
    raise ServiceError(
        "No Label Studio is running here.",
        code="label_studio_not_running",
        hint="Start one with `lfstudio review serve`, or set LABEL_STUDIO_URL and "
        "LABEL_STUDIO_API_KEY. Without a server, use `lfstudio review export`.",
    )


def _is_valid_url(url: str) -> bool:
    """The URL is stored and quoted in messages, so it must contain no credentials."""
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        return False
    has_secret = parts.userinfo or parts.query
    return parts.scheme in ("http", "https") and bool(parts.host) and not has_secret


class LabelStudioConnection:
    """A context manager around the SDK's client. It follows no redirects."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        from label_studio_sdk import LabelStudio

        self._endpoint = resolve_endpoint(url, token)
        self.url = self._endpoint.url
        self._client = httpx.Client(
            timeout=httpx.Timeout(TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
            # Loopback requests must bypass any proxy that the environment sets.
            trust_env=httpx.URL(self.url).host not in (HOST, "localhost", "::1"),
            event_hooks={"response": [_check_status]},
        )
        self._sdk: Any = None
        with self.use_sdk():  # the constructor rejects an expired token
            self._sdk = LabelStudio(
                base_url=self.url,
                api_key=self._endpoint.token,
                httpx_client=self._client,
                timeout=TIMEOUT_SECONDS,
                max_retries=0,  # the SDK would resend POSTs, which duplicates tasks
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def import_tasks(self, project_id: int, tasks: list[dict[str, Any]]) -> None:
        # The SDK's `import_tasks` takes 0.4 s to encode 1,000 tasks, and this 0.04 s.
        with self.use_sdk() as sdk:
            url = f"{self.url}/api/projects/{project_id}/import"
            response = self._client.post(url, json=tasks, headers=sdk.get_auth_headers())
            response.raise_for_status().json()  # a proxy's login page is no JSON

    @contextmanager
    def use_sdk(self) -> Iterator[Any]:
        """Yield the SDK's client, and translate the block's failures to `ServiceError`."""
        from label_studio_sdk.core.api_error import ApiError

        try:
            yield self._sdk
        except httpx.HTTPStatusError as error:
            raise self._translate_response(error.response) from None
        except ApiError as error:
            response = httpx.Response(error.status_code or 500, json=error.body)
            raise self._translate_response(response) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            advice = "Check the URL, and that the server runs."
            raise ServiceError(f"Can't connect to {self.url} ({error}). {advice}") from None
        except httpx.TimeoutException:
            raise TransientError(f"The request to Label Studio at {self.url} timed out.") from None
        except httpx.HTTPError as error:
            raise TransientError(f"The connection to {self.url} failed ({error}).") from None
        except JSONDecodeError, UnicodeDecodeError:
            raise self.create_protocol_error() from None

    def create_protocol_error(self) -> ServiceError:
        return ServiceError(
            f"{self.url} responds, but not as Label Studio's API does. The URL should be the "
            "server's root, without /projects or /api at its end."
        )

    def _translate_response(self, response: httpx.Response) -> ServiceError:
        url, status = self.url, response.status_code
        detail = _read_error_detail(response).replace(self._endpoint.token, "<token>")[:300]
        if response.is_redirect:
            target = response.url.join(response.headers.get("location", "")).copy_with(query=None)
            message = f"{url} redirects to {target}, where nothing was sent."
            hint = "If that is your Label Studio, put its root in LABEL_STUDIO_URL."
            fields = {"url": url, "target": str(target)}
            return ServiceError(message, code="label_studio_redirect", hint=hint, **fields)
        if status in (401, 403):
            message = f"Label Studio at {url} rejected the token ({status}: {detail})."
            hint = "Copy a current one from its Account & Settings into LABEL_STUDIO_API_KEY."
            return ServiceError(message, code="label_studio_token_rejected", hint=hint, url=url)
        if response.is_success or (status in (404, 405) and not detail):
            return self.create_protocol_error()
        message = f"Label Studio at {url} returned {status}: {detail or 'no reason given'}."
        is_transient = status >= 500 or status in _TRANSIENT_STATUSES
        return TransientError(message) if is_transient else ServiceError(message)


def retry_requests[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Retry `function` on `TransientError`. It must read the server's state before it writes."""

    @wraps(function)
    def call_with_retries(*args: P.args, **kwargs: P.kwargs) -> T:
        delays = iter(RETRY_DELAYS)
        while True:
            try:
                return function(*args, **kwargs)
            except TransientError as error:
                if (delay := next(delays, None)) is None:
                    message = f"{error} Nothing is lost: run the command again to resume."
                    raise ServiceError(message) from None
                time.sleep(delay)

    return call_with_retries


def _check_status(response: httpx.Response) -> None:
    """Raise before the SDK parses an error page as JSON. Its pagers end at a 404."""
    if response.status_code != 404:
        response.read()
        response.raise_for_status()


def _read_error_detail(response: httpx.Response) -> str:
    try:
        body = response.json()
        return str(body.get("validation_errors") or body["detail"]).rstrip(".")
    except ValueError, KeyError, AttributeError:
        return ""
