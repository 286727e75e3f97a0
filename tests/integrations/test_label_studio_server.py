"""Starting, finding and stopping the local server."""

import json
import stat
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from lfstudio.core.errors import InputError
from lfstudio.integrations.label_studio.local_server import HOST, LocalServer

# The values of the Windows API, which `subprocess` defines only there.
WINDOWS_FLAGS = {"CREATE_NO_WINDOW": 0x08000000, "CREATE_NEW_PROCESS_GROUP": 0x200}


def test_push_without_a_server_names_the_serve_command(project, cli):
    assert "lfstudio review serve" in cli("review", "push", "shop", exit_code=1).stderr
    assert cli.run_json("review", "stop") == {"stopped": False}


def test_serve_reuses_the_running_server_and_logs_no_secret(local_server, login, cli):
    result = cli("review", "serve")
    assert login.url.startswith(f"http://{HOST}:")
    assert all(text in result.stdout for text in (login.url, login.username, "login.json"))
    logged = result.stdout + result.stderr + (local_server.directory / "server.log").read_text()
    assert login.password not in logged
    assert login.token not in logged
    assert stat.S_IMODE(local_server.login_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(local_server.directory.stat().st_mode) == 0o700
    assert "review stop" in cli("review", "serve", "--port", login.port + 1, exit_code=1).stderr


def test_another_process_on_the_stored_port_is_not_this_server(local_server, login, tmp_path):
    stopped_server = LocalServer(tmp_path)
    local_server.login_file.copy(stopped_server.login_file)
    assert stopped_server.get_running_login() is None
    with pytest.raises(InputError, match="in use"):
        stopped_server.start(login.port)


def test_a_restart_preserves_the_login_and_the_tasks(project, local_server, login):
    project.review.push(2)
    assert local_server.stop()
    assert local_server.get_running_login() is None
    assert local_server.start().token == login.token
    assert project.review.push(2).sent_count == 0


def test_on_windows_the_server_gets_its_own_console(tmp_path, monkeypatch):
    server = LocalServer(tmp_path)
    monkeypatch.setattr(sys, "platform", "win32")
    for name, value in WINDOWS_FLAGS.items():
        monkeypatch.setattr(subprocess, name, value, raising=False)
    monkeypatch.setattr(subprocess, "Popen", popen := Mock())
    server._launch(Path("python.exe"), None)
    assert popen.call_args.kwargs["creationflags"] == 0x08000200
    login = json.loads(server.login_file.read_text())
    assert list(login) == ["port", "username", "password", "token"]
