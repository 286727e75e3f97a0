"""The local Label Studio: a background process in its own environment, bound to loopback."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout
from uv import find_uv_bin

from lfstudio.core.errors import InputError, ServiceError
from lfstudio.core.paths import replace_atomically
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import dump_json, from_dict, serializable

VERSION = "1.23.2"
# That release's pins don't work on Python 3.14: django-environ 0.10 imports `pkgutil.find_loader`,
# and its OpenCV requires a NumPy without wheels. pip can't override a pin, and uv can.
_OVERRIDES = "django-environ>=0.12\nopencv-python-headless>=4.13\n"
HOST = "127.0.0.1"
DEFAULT_PORT = 8080
START_TIMEOUT_SECONDS = 600  # the first start creates the database: under a minute when idle
STOP_TIMEOUT_SECONDS = 20
_POLL_INTERVAL_SECONDS = 0.25
_PROBE_TIMEOUT_SECONDS = 0.04  # longer than another command holds the server's lock to probe it
_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "ALLOWED_HOSTS": f"{HOST},localhost",
    "DEBUG": "false",
}
# Label Studio also reads unprefixed variables such as HOST and DJANGO_DB, so it gets only these.
_INHERITED_VARIABLES = {
    *("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TZ", "LD_LIBRARY_PATH"),
    *("SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"),
}


@serializable("port username password token")
@dataclass(frozen=True)
class ServerLogin:
    port: int
    username: str
    password: str = field(repr=False)
    token: str = field(repr=False)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"


class LocalServer:
    """One server for all of a user's projects."""

    def __init__(self, directory: Path | None = None) -> None:
        # The default is not a cache directory, since it holds reviews that weren't pulled yet.
        default = platformdirs.user_data_path("lfstudio") / "server"
        self.directory = directory or Path(os.getenv("LFSTUDIO_SERVER_DATA") or default).resolve()
        self.login_file = self.directory / "login.json"

    def get_running_login(self) -> ServerLogin | None:
        login = self._load_login() if self._is_alive() else None
        return login if login and _is_healthy(login) else None

    def start(self, port: int | None = None) -> ServerLogin:
        """Install and launch the server as needed, and wait until it responds."""
        self.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self.directory / "start.lock"):
            process = None if self._is_alive() else self._launch(_install_server(), port)
            login = self._load_login()
            if port not in (None, login.port):
                message = f"Label Studio already runs at {login.url}."
                hint = f"To move it to port {port}, run `lfstudio review stop` first."
                fields = {"url": login.url, "port": port}
                raise InputError(message, code="label_studio_already_running", hint=hint, **fields)
            deadline = time.monotonic() + START_TIMEOUT_SECONDS
            with track_progress("Starting Label Studio"):
                while not _is_healthy(login):
                    is_alive = process.poll() is None if process else self._is_alive()
                    if not is_alive or time.monotonic() > deadline:
                        log_path = self.directory / "server.log"
                        raise ServiceError(f"Label Studio didn't start. See {log_path}.")
                    time.sleep(_POLL_INTERVAL_SECONDS)
        return login

    def stop(self) -> bool:
        """Terminate the server. Return False if it wasn't running."""
        if not self._is_alive():
            return False
        pid = int((self.directory / "server.pid").read_text())
        os.kill(pid, signal.SIGTERM)
        if self._is_alive(STOP_TIMEOUT_SECONDS):
            raise ServiceError(f"Label Studio (process {pid}) still runs after SIGTERM.")
        return True

    def _is_alive(self, timeout: float = _PROBE_TIMEOUT_SECONDS) -> bool:
        """Probe the lock that the server holds. Unlike a port or a pid, it is never reused."""
        if not self.login_file.exists():
            return False
        try:
            with FileLock(self.directory / "server.lock", timeout=timeout):
                return False
        except Timeout:
            return True

    def _load_login(self) -> ServerLogin:
        if not self.login_file.exists():
            password, token = secrets.token_urlsafe(16), secrets.token_hex(20)
            return ServerLogin(DEFAULT_PORT, "reviewer@localhost.test", password, token)
        try:
            return from_dict(ServerLogin, json.loads(self.login_file.read_text()))
        except ValueError, TypeError:
            advice = "Restore it, or move its directory to start anew."
            raise ServiceError(f"{self.login_file} is corrupt. {advice}") from None

    def _launch(self, python: Path, port: int | None) -> subprocess.Popen[bytes]:
        login = self._load_login()
        free_port = _probe_port(port) if port else _probe_port(login.port) or _probe_port(0)
        if free_port is None:
            message, hint = f"Port {port} is in use.", "Name another, or leave --port out."
            raise InputError(message, code="label_studio_port_in_use", hint=hint, port=port)
        with replace_atomically(self.login_file) as temporary_path:
            temporary_path.touch(mode=0o600)
            temporary_path.write_text(dump_json(replace(login, port=free_port), indent=2))
        # Secrets go in the environment, because other users can read the command line.
        account = {"USERNAME": login.username, "PASSWORD": login.password}
        settings = {**_SETTINGS, **account, "USER_TOKEN": login.token}
        settings["BASE_DATA_DIR"] = str(self.directory / "data")
        environment = {name: os.environ[name] for name in _INHERITED_VARIABLES & os.environ.keys()}
        environment |= {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
        command = [
            *(python, "-I", Path(__file__).with_name("server_launcher.py")),
            *(self.directory / "server.lock", self.directory / "server.pid"),
            *("start", "--no-browser", "--enable-legacy-api-token"),
            *("--internal-host", HOST, "--port", free_port),
        ]
        # Windows ignores `start_new_session`, and ends every process of a console that is closed.
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with (self.directory / "server.log").open("wb") as log:
            return subprocess.Popen(
                list(map(str, command)),
                env=environment,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=flags,
                umask=0o077,
            )


def _install_server() -> Path:
    """Create the server's environment on first use, and return its interpreter.

    The server pins an older SDK than lfstudio uses, so they can't share an environment.
    """
    name = f"label-studio-{VERSION}-python{sys.version_info.major}.{sys.version_info.minor}"
    directory = platformdirs.user_cache_path("lfstudio", ensure_exists=True) / name
    python = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with FileLock(f"{directory}.lock"):
        if not ((directory / "complete").exists() and python.exists()):
            shutil.rmtree(directory, ignore_errors=True)
            with track_progress("Installing Label Studio (under 1 GB, once)"):
                options = ["--no-project", "--python", sys.executable]
                _run_uv(directory.parent, "venv", *options, directory)
                (directory / "overrides.txt").write_text(_OVERRIDES)
                packages = ["--overrides", "overrides.txt", f"label-studio=={VERSION}", "filelock"]
                _run_uv(directory, "pip", "install", "--python", python, *packages)
            (directory / "complete").touch()
    return python


def _run_uv(directory: Path, *arguments: str | Path) -> None:
    result = subprocess.run([find_uv_bin(), *arguments], cwd=directory, capture_output=True)
    if result.returncode:
        output = "\n".join(result.stderr.decode(errors="replace").strip().splitlines()[-8:])
        raise ServiceError(
            f"Label Studio couldn't be installed:\n{output}\n",
            code="label_studio_install_failed",
            hint="Set UV_DEFAULT_INDEX if you use a package mirror, or review without a server: "
            "`lfstudio review export`.",
        )


def _probe_port(port: int) -> int | None:
    """Return `port` if it is free. For 0, return any free port."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    except OSError:
        return None


def _is_healthy(login: ServerLogin) -> bool:
    try:
        with closing(HTTPConnection(HOST, login.port, timeout=30)) as connection:
            connection.request("GET", "/health/")
            return connection.getresponse().status == 200
    except OSError, HTTPException:
        return False
