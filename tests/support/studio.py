"""A real `lfstudio studio` or `serve` process, and a client that calls it as the pages do."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

_LINK = re.compile(r"(http://127\.0\.0\.1:\d+)(?:/#token=(\S+))?")


@dataclass(frozen=True)
class StudioClient:
    """`http` sends the token, and takes paths such as "projects/bank/rules"."""

    process: subprocess.Popen[str]
    link: str
    http: httpx.Client

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, /, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def wait_for_job(self, job):
        while not job["ended"]:
            job = self.get(f"jobs/{job['id']}")
        return job

    def run_job(self, path, /, **body):
        """Start a job and return its result."""
        job = self.wait_for_job(self.post(path, **body))
        if job["error"]:
            raise RuntimeError(f"{path} failed: {job['error']}")
        return job["result"]


def run_studio(workspace, log=None, python=sys.executable):
    return _run_server([python, "-m", "lfstudio", "studio", "--no-browser"], "/api", workspace, log)


def run_service(workspace, project):
    command = [sys.executable, "-m", "lfstudio", "serve", project, "--port", "0"]
    return _run_server(command, "", workspace, None)


@contextmanager
def _run_server(command, root_path, workspace, log):
    with subprocess.Popen(
        command, cwd=workspace, stdout=subprocess.PIPE, stderr=log, text=True
    ) as process:
        try:
            link = next(filter(None, map(_LINK.search, process.stdout)))
            url, token = link.groups()
            headers = {"authorization": f"Bearer {token}"} if token else {}
            with httpx.Client(
                base_url=url + root_path, headers=headers, timeout=None, trust_env=False
            ) as http:
                yield StudioClient(process, link[0], http)
        finally:
            process.terminate()
