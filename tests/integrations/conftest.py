"""A client of the real Label Studio, and a proxy that injects faults in front of it."""

import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from lfstudio.integrations.label_studio import connection
from lfstudio.integrations.label_studio.local_server import HOST


class ReviewerClient:
    """Performs a reviewer's actions through the REST API."""

    def __init__(self, client):
        self.client = client

    def request(self, method, path, body=None, **query):
        response = self.client.request(method, path, json=body, params=query).raise_for_status()
        return response.json() if response.content else None

    def get_project_path(self, project_url):
        return f"projects/{project_url.split('/')[-2]}/"

    def list_tasks(self, project_url):
        path = f"{self.get_project_path(project_url)}export"
        return self.request("GET", path, download_all_tasks="true")

    def annotate_task(self, task, *intent_ids, typed_name=None):
        body = {"result": self.build_result(*intent_ids, typed_name=typed_name)}
        return self.request("POST", f"tasks/{task['id']}/annotations/", body)["id"]

    def build_result(self, *intent_ids, typed_name=None):
        aliases = [f"id:{id_}" for id_ in intent_ids]
        controls = [
            ("intent", "choices", "choices", aliases[:1]),
            ("more", "choices", "choices", aliases[1:]),
            ("new_intent", "textarea", "text", [typed_name] if typed_name else []),
        ]
        return [
            {"from_name": name, "to_name": "text", "type": kind, "value": {key: values}}
            for name, kind, key, values in controls
            if values
        ]


@pytest.fixture
def api(login):
    headers = {"Authorization": f"Token {login.token}"}
    base_url = f"{login.url}/api/"
    with httpx.Client(base_url=base_url, headers=headers, timeout=120, trust_env=False) as client:
        yield ReviewerClient(client)


class ProxyHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

        def forward():
            with closing(HTTPConnection(HOST, self.server.upstream_port)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                return response.status, response.read()

        status, content = self.server.pop_fault(f"{self.command} {self.path}")(forward)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Location", f"{self.server.url}/redirected")
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_request

    def log_message(self, *_):
        pass


class FaultProxy(ThreadingHTTPServer):
    """`faults` is a queue of (substring of a request line, handler). Each is used once."""

    def __init__(self, upstream_port):
        super().__init__((HOST, 0), ProxyHandler)
        self.upstream_port = upstream_port
        self.url = f"http://{HOST}:{self.server_port}"
        self.faults = []
        self.requests = []

    def pop_fault(self, request_line):
        self.requests.append(request_line)
        if self.faults and self.faults[0][0] in request_line:
            return self.faults.pop(0)[1]
        return lambda forward: forward()


@pytest.fixture
def proxy(login, monkeypatch):
    """Routes commands through the proxy, by the environment variables that users set."""
    monkeypatch.setattr(connection, "RETRY_DELAYS", (0.01, 0.01, 0.01))
    with FaultProxy(login.port) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("LABEL_STUDIO_URL", server.url)
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", login.token)
        yield server
        server.shutdown()
