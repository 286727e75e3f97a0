"""`serve`, as a real process on loopback."""

import http.client
import json
import re
import signal
import subprocess
import sys

import httpx
import pytest

from lfstudio import Project
from lfstudio.core.serialization import to_dict
from lfstudio.core.settings import MAX_MESSAGE_LENGTH
from lfstudio.web.service import MAX_BODY, MAX_TEXTS

JSON_HEADERS = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory, gold):
    project = Project("shop", tmp_path_factory.mktemp("trained"))
    project.examples(gold.groupby("label").head(4))
    project.train()
    return project


@pytest.fixture(scope="module")
def service(trained_project):
    command = [sys.executable, "-m", "lfstudio", "serve", "shop", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=trained_project.paths.workspace, **pipes) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Serving"))
            address = re.search(r"http://127\.0\.0\.1:\d+", line).group()
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                yield client
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]


def test_responses_match_the_model(service, trained_project):
    model = trained_project.model()
    texts = ["where is my parcel", "<b>refund</b> 😡", "", "退款"]
    expected = model.predict(texts)
    assert service.post("/predict", json={"texts": texts}).json() == expected
    assert service.post("/predict", json={"text": texts[0]}).json() == expected[0]
    assert service.post("/predict", json={"texts": []}).json() == []
    suggested = service.post("/suggest", json={"text": "where is my par", "count": 2}).json()
    assert suggested == [to_dict(suggestion) for suggestion in model.suggest("where is my par", 2)]
    health = service.get("/health").json()
    assert (health["model"], health["version"]) == ("linear", model.metadata.version)


@pytest.mark.parametrize(
    "body",
    [
        "{}",
        "not json",
        '{"text": "a", "texts": ["b"]}',
        '{"txet": "a"}',
        '{"text": 5}',
        '{"text": "a", "threshold": 2}',
        '{"text": "a", "threshold": NaN}',
        '{"text": "half an emoji \\ud83d"}',
        '{"\\ud83d": 1}',
        json.dumps({"texts": ["a"] * (MAX_TEXTS + 1)}),
        json.dumps({"text": "a" * (MAX_MESSAGE_LENGTH + 1)}),
    ],
    ids=lambda body: body[:30],
)
def test_invalid_request_gets_short_422(service, body):
    response = service.post("/predict", content=body, headers=JSON_HEADERS)
    assert response.status_code == 422
    assert len(response.content) < 500


def test_large_body_is_rejected_by_content_length(service):
    connection = http.client.HTTPConnection("127.0.0.1", service.base_url.port, timeout=60)
    connection.request("POST", "/predict", headers={**JSON_HEADERS, "content-length": MAX_BODY + 1})
    assert connection.getresponse().status == 413
    connection.close()


def test_large_chunked_body_is_rejected(service):
    chunks = (b" " * (MAX_BODY // 10) for _ in range(11))
    assert service.post("/predict", content=chunks, headers=JSON_HEADERS).status_code == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "shop.example"}, 403),
        ({"host": "localhost.example"}, 403),
        ({"origin": "http://shop.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_foreign_host_or_origin_is_rejected(service, headers, status):
    assert service.get("/health", headers=headers).status_code == status


def test_port_in_use_is_reported(service, trained_project, cli):
    options = "--port", service.base_url.port, "--workspace", trained_project.paths.workspace
    assert "--port" in cli("serve", "shop", *options, exit_code=1).stderr


def test_openapi_page_works_offline(service, page):
    page.goto(str(service.base_url))
    assert f"{MAX_BODY:,} bytes" in page.locator(".info").inner_text()
    page.get_by_text("/predict").click()
    page.get_by_role("button", name="Execute").click()
    assert "best_guess" in page.locator(".live-responses-table").inner_text()
