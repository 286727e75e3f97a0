"""Every reader of labels sees new votes after a file outside the LF directory has changed."""

import pandas as pd
import pytest

from lfstudio import Project
from lfstudio.commands import labeling
from lfstudio.lfs.specs import KeywordSpec

TEXTS = ["alpha one", "omega two"]
HEADER = """\
from pathlib import Path

from .intents import Intent

WORD_FILE = Path(__file__).parents[2] / "word.txt"
"""
PYTHON_LF = """
from snorkel.labeling import labeling_function

@labeling_function()
def lf(x):
    with WORD_FILE.with_name("calls.txt").open("a") as calls:
        print(x.text, file=calls)
    return Intent.CARD if WORD_FILE.read_text() in x.text else Intent.REFUND
"""
COMPUTED_KEYWORD_LFS = """
from lfstudio import keyword

card = keyword(Intent.CARD, [WORD_FILE.read_text()])
refund = keyword(Intent.REFUND, ["one", "two"], unless=[WORD_FILE.read_text()])
"""
parametrize_modules = pytest.mark.parametrize(
    "code", [PYTHON_LF, COMPUTED_KEYWORD_LFS], ids=["python", "computed-keyword"]
)


def create_project(workspace, code):
    """Return a labeled project, whose word file has since changed from "alpha" to "omega"."""
    project = Project("bank", workspace)
    project.import_messages(pd.DataFrame({"text": TEXTS}))
    project.intents.add("card", "refund")
    (project.paths.modules / "mine.py").write_text(HEADER + code)
    (workspace / "word.txt").write_text("alpha")
    assert project.labels().intent.tolist() == ["card", "refund"]
    (workspace / "word.txt").write_text("omega")
    return project


@parametrize_modules
@pytest.mark.parametrize("command", ["label", "run"])
def test_labeling_command_records_new_votes(tmp_path, code, command):
    project = create_project(tmp_path, code)
    getattr(project, command)()
    project.export(tmp_path / "labels.csv", version=project.get_status().version)
    assert pd.read_csv(tmp_path / "labels.csv").intent.tolist() == ["refund", "card"]


@parametrize_modules
def test_export_relabels_and_records_a_version_only_if_votes_changed(tmp_path, code):
    project = create_project(tmp_path, code)
    versions = [project.export(tmp_path / "labels.csv").version for _ in range(2)]
    assert pd.read_csv(tmp_path / "labels.csv").intent.tolist() == ["refund", "card"]
    assert versions == [2, 2]


def test_run_calls_a_python_lf_once_for_each_message(tmp_path):
    project = create_project(tmp_path, PYTHON_LF)
    (tmp_path / "calls.txt").unlink()
    project.run()
    assert (tmp_path / "calls.txt").read_text().splitlines() == TEXTS


@parametrize_modules
def test_preview_uses_new_votes(tmp_path, code):
    project = create_project(tmp_path, code)
    spec = KeywordSpec(1, ("alpha",))
    assert project.rules.preview(spec).conflict_count == 1
    (tmp_path / "word.txt").write_text("alpha")
    assert project.rules.preview(spec).conflict_count == 0


@parametrize_modules
def test_status_requests_labeling_once_votes_expire(tmp_path, code, monkeypatch):
    project = create_project(tmp_path, code)
    monkeypatch.setattr(labeling, "max_vote_age", 600)
    recent = project.get_status()
    monkeypatch.setattr(labeling, "max_vote_age", 0)
    expired = project.get_status()
    assert (recent.is_labelled, expired.is_labelled) == (True, False)
    # The page reloads when the fingerprint changes, so expiry alone must not change it.
    assert expired.fingerprint == recent.fingerprint
    project.label()
    assert project.get_status().fingerprint != recent.fingerprint
