"""Fixtures that every area's tests share. All of them use the real encoder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from lfstudio import Project
from lfstudio.core.cache import ArrayCache
from lfstudio.core.hashing import hash_text
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec, pin_revision
from lfstudio.integrations.label_studio.local_server import LocalServer
from lfstudio.ml.reference import ReferenceSet

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

EXAMPLES_PER_INTENT = 4
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch, tmp_path):
    """Keep tests away from a developer's own workspace and Label Studio."""
    for name in ("LFSTUDIO_WORKSPACE", "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LFSTUDIO_SERVER_DATA", str(tmp_path / "no-server"))


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public data sets."""
    if not (directory := os.environ.get("LFSTUDIO_DATA")):
        pytest.skip("LFSTUDIO_DATA names no directory of public data")
    return Path(directory)


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    """A TextContext for English, with the default encoder and a temporary cache."""
    directory = tmp_path_factory.mktemp("reader")
    embedder = Embedder(pin_revision(EncoderSpec()), directory)
    return TextContext("en", embedder, ArrayCache(directory / "batches"))


@pytest.fixture(scope="session")
def make_reference(reader):
    """A factory of reference sets, whose texts are in a project's order."""

    def create_reference(texts):
        texts = sorted(set(texts), key=hash_text)
        return ReferenceSet(Batch(texts, reader, is_persistent=True), np.ones(len(texts), bool))

    return create_reference


@pytest.fixture(scope="session")
def gold():
    """The demo's sample with the intent that each message was written for: id, text, label."""
    return pd.read_csv(Path(__file__).parent / "data/demo_gold.csv", dtype=str, na_filter=False)


@pytest.fixture(scope="session")
def labeled_workspace(tmp_path_factory, gold):
    """A workspace whose project `shop` has the demo's messages, a few examples and version 1."""
    directory = tmp_path_factory.mktemp("labeled")
    examples = gold[gold.label != "other"].groupby("label").head(EXAMPLES_PER_INTENT)
    Project("shop", directory).run(gold[["id", "text"]], examples=examples)
    return directory


@pytest.fixture
def project(labeled_workspace, tmp_path):
    """A copy of `shop` that the test may change."""
    shutil.copytree(labeled_workspace, tmp_path, dirs_exist_ok=True)
    return Project("shop", tmp_path)


@pytest.fixture(scope="session")
def local_server(tmp_path_factory):
    """A Label Studio server, installed and started by the product's own code.

    The first start is slow. LFSTUDIO_TEST_SERVER names a data directory that persists across runs.
    """
    persistent_directory = os.environ.get("LFSTUDIO_TEST_SERVER")
    server = LocalServer(Path(persistent_directory or tmp_path_factory.mktemp("server") / "own"))
    try:
        server.start()
        yield server
    finally:
        if not persistent_directory:
            server.stop()


@pytest.fixture
def login(local_server, monkeypatch):
    """The login of `local_server`, which commands then use by default."""
    monkeypatch.setenv("LFSTUDIO_SERVER_DATA", str(local_server.directory))
    return local_server.get_running_login()


class CliRunner:
    """Runs the real CLI in a subprocess, with the test's directory as its workspace."""

    def __init__(self, directory):
        self.directory = directory

    def build_command(self, *arguments):
        return [sys.executable, "-m", "lfstudio", *map(str, arguments)]

    def __call__(self, *arguments, exit_code=0):
        command = self.build_command(*arguments)
        process = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == exit_code, process.stderr
        return process

    def run_json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)


@pytest.fixture
def cli(tmp_path):
    return CliRunner(tmp_path)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        chromium = playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A browser page. The test fails if it logs an error or requests an external URL.

    A test that expects an error removes it from `page.errors`.
    """
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    page = context.new_page()
    page.errors = []

    def reject_request(route):
        page.errors.append(f"external request: {route.request.url}")
        route.abort()

    context.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/]|localhost[:/])"), reject_request)
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    yield page
    context.close()
    assert page.errors == []
