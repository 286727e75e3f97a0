"""The studio writes Python that later runs. These are the requests that it must reject."""

import ast
import subprocess
from pathlib import Path
from urllib.request import url2pathname

import httpx
import psutil
import pytest
from fastapi import FastAPI
from filelock import FileLock
from playwright.sync_api import expect

from lfstudio.lfs.manifest import read_directory
from lfstudio.web.studio import MAX_REQUEST_SIZE, create_app, create_redirect_file

BACKTRACKING_PATTERN = r"^(.|.|\w)*\d{30}"
INJECTIONS = [
    '"]); import os; os.mkdir("broke_out") #',
    "'''\nimport os\nos.mkdir('broke_out')\n'''",
    '"""\r{__import__("os").mkdir("broke_out")}\\',
]


@pytest.fixture
def save_request(studio, studio_project, refund_module):
    """The body of a save of one keyword rule, and the path to send it to."""
    path = f"projects/{studio_project.paths.name}/rules"
    row = next(item for item in studio.get(path)["rules"] if item["name"] == "refund_status.words")
    rule = {"kind": "keyword", "intent": row["intent"], "phrases": ["reimburse"]}
    return path, {"rule": rule, "name": row["name"], "revision": row["revision"]}


def get_error(studio, path, body):
    """The error of a request, or of the job that it started."""
    response = studio.http.post(path, json=body)
    assert response.status_code < 500
    return (
        studio.wait_for_job(response.json())["error"]
        if response.is_success
        else response.json()["detail"]
    )


def test_listens_on_loopback_only(studio):
    sockets = psutil.Process(studio.process.pid).net_connections()
    assert {item.laddr.ip for item in sockets if item.status == "LISTEN"} == {"127.0.0.1"}


def test_every_route_requires_the_token(studio, tmp_path):
    app = create_app(tmp_path, "")
    [api] = (route.app for route in app.routes if isinstance(getattr(route, "app", 0), FastAPI))
    routes = [
        (method, path)
        for path, operations in api.openapi()["paths"].items()
        for method in operations
    ]
    token = studio.link.partition("#token=")[2]
    assert len(routes) > 30
    with httpx.Client(base_url=studio.http.base_url, trust_env=False) as anonymous_client:
        for method, path in [*routes, ("post", "/uploads?name=a.csv")]:
            assert anonymous_client.request(method, path).status_code == 401
        for invalid_header in ("Bearer ", f"Bearer {token[:-1]}", token, "Bearer é".encode()):
            headers = {"authorization": invalid_header.strip()}
            assert anonymous_client.get("workspace", headers=headers).status_code == 401
        assert anonymous_client.get("workspace", params={"token": token}).status_code == 401


def test_static_routes_serve_no_other_file(studio):
    root = studio.http.base_url.copy_with(path="/")
    for path in ("static/%2e%2e/app.py", "shared/..%2fpage.py", "static/%2e%2e/api/workspace"):
        assert httpx.get(f"{root}{path}", trust_env=False).status_code == 404
    policy = httpx.get(root, trust_env=False).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_pages_are_revalidated_and_data_is_not_cached(studio):
    for path in ("/", "/static/editor/suggestions.js"):
        response = studio.http.get(studio.http.base_url.copy_with(path=path))
        assert (response.status_code, response.headers["cache-control"]) == (200, "no-cache")
    assert studio.http.get("workspace").headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "127.0.0.1.rebound.example"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_foreign_host_or_origin_is_rejected_with_a_valid_token(studio, headers):
    assert studio.http.get("workspace").status_code == 200
    assert studio.http.get("workspace", headers=headers).status_code == 403
    assert studio.http.post("uploads?name=a.txt", content="a", headers=headers).status_code == 403


def test_token_is_in_no_log_or_file(studio, studio_project, studio_root):
    token = studio.link.partition("#token=")[2]
    studio.http.get(f"projects/{studio_project.paths.name}/history", params={"token": token})
    studio.http.get("projects/missing/pulse")
    assert len(token) >= 32
    files = [
        studio_root / "log",
        *(path for path in studio_project.paths.data.rglob("*") if path.is_file()),
    ]
    assert not [path for path in files if token.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "name", ["%2e%2e", "..%2f..%2fout", "..%5cout", "%2ftmp", "a%00", ".locks"]
)
def test_project_name_cannot_escape_the_workspace(studio, studio_root, name):
    before = sorted(studio_root.glob("*")), sorted(studio_root.glob("workspace/*/*"))
    response = studio.http.post(f"projects/{name}/intents/add", json={"name": "refund"})
    assert response.status_code in (400, 404)
    assert (sorted(studio_root.glob("*")), sorted(studio_root.glob("workspace/*/*"))) == before


def test_lf_and_intent_names_cannot_escape_the_package(
    studio, studio_project, studio_root, save_request
):
    path, save = save_request
    files = read_directory(studio_project.paths.modules)
    for name in ("../out.words", "/tmp/out.words", "..out.words", "intents.words", "__init__.lfs"):
        for revision in ("", save["revision"]):
            assert get_error(studio, f"{path}/save", save | {"name": name, "revision": revision})
    assert read_directory(studio_project.paths.modules) == files

    rename = {"name": "refund_status", "new_name": "../../../out"}
    studio.run_job(f"projects/{studio_project.paths.name}/intents/edit", **rename)
    assert list(studio_root.rglob("out.py")) == [studio_project.paths.modules / "out.py"]


@pytest.mark.parametrize("name", ["../../up.csv", "/up.csv", "..\\up.csv", "é" * 400 + "\0up.csv"])
def test_upload_name_does_not_determine_its_directory(studio, studio_root, name):
    response = studio.http.post("uploads", params={"name": name}, content="text\nhello\n").json()
    assert response["preview"]["rows"] == [["hello"]]
    [stored] = studio_root.glob(f"temporary/*/{response['id']}/*")
    assert stored.name.endswith("up.csv")
    assert all(path.is_relative_to(stored.parents[1]) for path in studio_root.rglob("*up.csv"))


def test_run_reads_only_uploads_and_an_invalid_upload_is_deleted(studio, studio_root):
    (studio_root / "secret.csv").write_text("text\nhello\n")
    assert "no longer" in get_error(
        studio, "projects/new/run", {"messages": str(studio_root / "secret.csv")}
    )
    pending = set(studio_root.glob("temporary/*/*"))
    assert studio.http.post("uploads?name=run.py", content="import os").status_code == 400
    assert set(studio_root.glob("temporary/*/*")) == pending
    assert "new" not in studio.get("workspace")["projects"]


def test_only_declarative_kinds_are_written(studio, studio_project, save_request):
    path, save = save_request
    files = read_directory(studio_project.paths.modules)
    for override in (
        {"kind": "plain"},
        {"kind": "__import__('os').system"},
        {"code": "import os"},
        {"intent": "__import__('os')"},
        {"pattern": "a field of another kind"},
        {"phrases": ["word"] * 5_000},
    ):
        assert get_error(studio, f"{path}/save", save | {"rule": save["rule"] | override})
    assert get_error(studio, f"{path}/save", save | {"name": "refund_status.a = 1; b"})
    assert (
        studio.http.post(f"{path}/save", content=b" " * (MAX_REQUEST_SIZE + 1)).status_code == 413
    )
    assert read_directory(studio_project.paths.modules) == files


def test_code_in_lf_texts_or_intent_names_stays_text(
    studio, studio_project, studio_root, save_request
):
    path, save = save_request
    texts = {"phrases": INJECTIONS, "unless": INJECTIONS, "variants": {INJECTIONS[0]: INJECTIONS}}
    studio.run_job(f"{path}/save", **save | {"rule": save["rule"] | texts})
    details = {"name": "track_order", "new_name": INJECTIONS[2], "description": INJECTIONS[1]}
    studio.run_job(f"projects/{studio_project.paths.name}/intents/edit", **details)

    saved = next(item for item in studio.get(path)["rules"] if item["name"] == save["name"])
    assert saved["spec"].items() >= texts.items()
    trees = (ast.parse(module.read_bytes()) for module in studio_project.paths.modules.glob("*.py"))
    called = {ast.unparse(n.func) for tree in trees for n in ast.walk(tree) if type(n) is ast.Call}
    assert (
        {"keyword", "collect_lfs"}
        <= called
        <= {"keyword", "regex", "similar", "neighbours", "collect_lfs"}
    )
    assert not list(studio_root.rglob("broke_out"))


def test_catastrophically_backtracking_pattern_is_not_saved(studio, refund_module, save_request):
    path, save = save_request
    before = refund_module.read_text()
    rule = {"kind": "regex", "intent": save["rule"]["intent"], "pattern": BACKTRACKING_PATTERN}
    assert "took too long" in get_error(studio, f"{path}/save", save | {"rule": rule})
    assert refund_module.read_text() == before


@pytest.mark.parametrize("action", ["save", "delete"])
def test_edit_of_a_concurrently_changed_module_is_rejected(
    studio, studio_project, refund_module, save_request, action
):
    path, save = save_request
    edited = refund_module.read_text() + "# Edited meanwhile.\n"
    refund_module.write_text(edited)
    assert studio.wait_for_job(studio.post(f"{path}/{action}", **save))["is_conflict"]
    assert refund_module.read_text() == edited
    assert len(studio_project.history()) == 1


def test_save_waits_for_the_lock_while_queries_respond(studio, studio_project, save_request):
    path, save = save_request
    base = f"projects/{studio_project.paths.name}"
    studio_project.label()
    with FileLock(studio_project.paths.lock):
        job = studio.post(f"{path}/save", **save)
        while not job["steps"]:
            job = studio.get(f"jobs/{job['id']}")
        for page in ("pulse", "intents", "rules", "analysis", "map", "history", "review", "models"):
            assert studio.http.get(f"{base}/{page}", timeout=120).is_success
        assert studio.post(f"{path}/preview", rule=save["rule"])["preview"]
        [pending] = studio.get("jobs")
        assert "Waiting for another command" in pending["steps"][-1]["title"]
    assert studio.wait_for_job(job)["result"]["name"] == save["name"]


def test_concurrent_studio_job_and_command_both_succeed(
    studio, studio_project, cli, refund_module, save_request
):
    path, save = save_request
    rename = ["intents", "rename", studio_project.paths.name, "track_order", "where is it"]
    with FileLock(studio_project.paths.lock):
        job = studio.post(f"{path}/save", **save)
        command = subprocess.Popen(
            cli.build_command(*rename),
            cwd=studio_project.paths.workspace,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert "Waiting for another command" in command.stderr.readline()
    command.communicate()
    assert (command.returncode, studio.wait_for_job(job)["error"]) == (0, None)
    assert "reimburse" in refund_module.read_text()
    assert "where is it" in set(studio_project.labels().intent)


def test_browser_command_line_has_no_token(studio, studio_project, page):
    with create_redirect_file(studio.link) as redirect_url:
        assert studio.link.partition("token=")[2] not in redirect_url
        assert (
            Path(url2pathname(redirect_url.removeprefix("file://"))).parent.stat().st_mode & 0o077
            == 0
        )
        page.goto(redirect_url)
        expect(page.get_by_text(studio_project.paths.name, exact=True).first).to_be_visible()
