"""One real studio process for all tests. Each test gets a project of its own in its workspace."""

import shutil
from itertools import count

import pytest
from playwright.sync_api import expect

from lfstudio import Project
from tests.support.studio import run_studio

expect.set_options(timeout=60_000)
_project_numbers = count(1)

REFUND_MODULE = """\
from lfstudio import keyword, neighbours

from .intents import Intent

# Agreed with the finance team.
words = keyword(Intent.REFUND_STATUS, ['money back'])
meaning = neighbours(Intent.REFUND_STATUS, ["Is my refund on its way?"], threshold=0.7)
"""


@pytest.fixture(scope="session")
def studio_root(tmp_path_factory):
    """The directory of the workspace, the studio's temporary directory and its log."""
    directory = tmp_path_factory.mktemp("studio")
    for name in ("workspace", "temporary"):
        (directory / name).mkdir()
    return directory


@pytest.fixture(scope="session")
def studio(studio_root):
    with pytest.MonkeyPatch.context() as patch, (studio_root / "log").open("w") as log:
        for name in ("LFSTUDIO_WORKSPACE", "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"):
            patch.delenv(name, raising=False)
        patch.setenv("LFSTUDIO_SERVER_DATA", str(studio_root / "no-server"))
        patch.setenv("TMPDIR", str(studio_root / "temporary"))
        with run_studio(studio_root / "workspace", log) as client:
            patch.undo()
            yield client
    assert (studio_root / "log").read_text() == ""


@pytest.fixture
def studio_project(studio_root, labeled_workspace):
    """A copy of the labelled project."""
    name = f"shop{next(_project_numbers)}"
    for directory in ("projects", "labeling_functions"):
        shutil.copytree(
            labeled_workspace / directory / "shop", studio_root / "workspace" / directory / name
        )
    return Project(name, studio_root / "workspace")


@pytest.fixture
def open_page(studio, page):
    """Opens the studio by its link, and then one of a project's pages."""

    def open_project_page(project, path):
        page.goto(studio.link)
        page.evaluate("hash => { location.hash = hash }", f"#/{project.paths.name}/{path}")
        expect(page.locator(".tab[aria-current]")).to_be_visible()

    return open_project_page


@pytest.fixture
def refund_module(studio_project):
    """The module of `refund_status`, rewritten with known content."""
    path = studio_project.paths.modules / "refund_status.py"
    path.write_text(REFUND_MODULE)
    return path
