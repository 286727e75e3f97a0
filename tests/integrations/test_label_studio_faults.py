"""Failing servers, and invalid URLs or tokens."""

import socket
import threading

import jwt
import pytest

from lfstudio.core.errors import InputError, ServiceError
from lfstudio.integrations.label_studio import connection, remote_project
from lfstudio.integrations.label_studio.local_server import HOST


def respond_with(status, content=b""):
    return lambda forward: (status, content)


def fail_after_forwarding(forward):
    forward()
    return 502, b"<html>Bad Gateway</html>"


def assert_task_count(api, url, expected):
    tasks = api.list_tasks(url)
    assert len({task["data"]["message_id"] for task in tasks}) == expected
    assert [len(task["predictions"]) for task in tasks] == [1] * expected
    return tasks


def test_5xx_before_or_after_a_write_creates_no_duplicates(project, proxy, api, monkeypatch):
    monkeypatch.setattr(remote_project, "MAX_BATCH_TASKS", 4)
    monkeypatch.setattr(remote_project, "PAGE_SIZE", 3)
    project_count = api.request("GET", "projects/")["count"]
    proxy.faults = [
        ("POST /api/projects/", fail_after_forwarding),
        ("/import", fail_after_forwarding),
        ("/import", respond_with(503)),
    ]
    pushed = project.review.push(10)
    assert (pushed.sent_count, proxy.faults) == (10, [])
    assert api.request("GET", "projects/")["count"] == project_count + 1
    assert_task_count(api, pushed.url, 10)

    project.intents.add("one more")
    proxy.faults = [("/import/predictions", fail_after_forwarding), ("PATCH", respond_with(500))]
    assert (project.review.push(10).refreshed_count, proxy.faults) == (10, [])
    for task in assert_task_count(api, pushed.url, 10)[-2:]:
        api.annotate_task(task, 1)
    proxy.faults = [("GET /api/tasks/", respond_with(429)), ("GET /api/users", respond_with(504))]
    assert (project.review.pull().new_count, proxy.faults) == (2, [])


def test_a_timed_out_import_that_completes_after_its_retry(project, proxy, api, monkeypatch):
    retried, completed = threading.Event(), threading.Event()

    def forward_after_retry(forward):
        retried.wait(60)
        response = forward()
        completed.set()
        return response

    def forward_retry(forward):
        response = forward()
        retried.set()
        completed.wait(60)
        return response

    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 4)
    proxy.faults = [("/import", forward_after_retry), ("/import", forward_retry)]
    url = project.review.push(5).url
    assert completed.is_set()
    assert_task_count(api, url, 5)


def test_a_push_resumes_after_exhausting_its_retries(project, proxy, api):
    proxy.faults = [("/import", respond_with(503))] * 4
    with pytest.raises(ServiceError, match=r"returned 503.*run the command again"):
        project.review.push(5)
    assert_task_count(api, project.review.push(5).url, 5)


def test_a_personal_access_token_works_and_is_not_stored(project, api, login, tmp_path):
    token = api.request("POST", "token/")["token"]
    try:
        url = project.review.push(2, url=f"{login.url}/", token=f"{token}\n").url
        api.annotate_task(assert_task_count(api, url, 2)[0], 1)
        assert project.review.pull(url=login.url, token=token).new_count == 1
    finally:
        api.request("POST", "token/blacklist/", {"refresh": token})
    with pytest.raises(ServiceError, match="rejected the token") as raised:
        project.review.pull(url=login.url, token=token)
    assert token not in str(raised.value)
    project.review.push(2)
    project.report()
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not any(secret.encode() in stored for secret in (token, login.token, login.password))


def test_an_invalid_url_or_token_names_the_cause(project, proxy, login):
    def assert_push_fails(pattern, url=proxy.url, token=login.token):
        with pytest.raises((ServiceError, InputError), match=pattern) as raised:
            project.review.push(1, url=url, token=token)
        assert "secret" not in str(raised.value)

    assert_push_fails("rejected the token", token="secret" * 6)
    assert_push_fails("has expired", token=jwt.encode({"exp": 1}, None, algorithm="none"))
    assert_push_fails("invalid characters", token="secret\nword")
    assert_push_fails("no token for", token=None)
    assert_push_fails("must look like", url=f"{HOST}:{login.port}")
    assert_push_fails("must look like", url=f"http://me:secret@{HOST}:{login.port}")
    assert_push_fails("server's root", url=f"{login.url}/projects/1")
    for content in (b"<html>A shop</html>", b"[]", b"{}"):
        proxy.faults = [("/api/", respond_with(200, content))]
        assert_push_fails("not as Label Studio's API does")
    proxy.faults = [("/api/", respond_with(307))]
    assert_push_fails("redirects to")
    assert not any("redirected" in request for request in proxy.requests)
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        assert_push_fails("Can't connect", url=f"http://{HOST}:{closed.getsockname()[1]}")
    assert project.review.status().tasks.open == 0
