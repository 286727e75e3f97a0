"""The code and commands on the pages about LFs run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from lfstudio import Project
from lfstudio.cli.app import app

DOCS = Path(__file__).parents[2] / "docs"
MESSAGES = pd.DataFrame(
    [
        ("my card never arrived", "ann", "card arrival"),
        ("card delivry is slow", "bo", "card arrival"),
        ("money back for the invoice", "cy", "refund"),
        ("I am on holiday", "noreply", "other"),
    ],
    columns=["text", "sender", "label"],
)
TICKETS = "text,queue\n" + "card lost in the post,cards\nmoney back for my invoice,billing\n" * 5


def read_code_blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def bank(tmp_path):
    for name in ("messages.csv", "test.csv"):
        MESSAGES.to_csv(tmp_path / name, index=False)
    project = Project("bank", tmp_path)
    project.import_messages(tmp_path / "messages.csv")
    project.intents.add("card arrival", "refund")
    for code in read_code_blocks("labeling-functions.md", "(?:python|toml)"):
        (project.paths.modules / code.split()[1]).write_text(code)
    (project.paths.modules / "tickets.csv").write_text(TICKETS)
    return project


def test_documented_modules_vote_and_commands_run(bank, tmp_path, monkeypatch):
    assert bank.labels().intent.tolist() == MESSAGES.label.tolist()
    monkeypatch.chdir(tmp_path)
    lines = "".join(read_code_blocks("labeling-functions.md", "console")).splitlines()
    assert lines
    for line in lines:
        result = CliRunner().invoke(app, shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, (line, result.output, result.exception)


def test_third_party_model_follows_its_training_file(bank):
    [vote] = bank.explain("money back for the invoice").votes
    assert (vote.lf, vote.intent) == ("old_router.queue", "refund")
    assert 0.8 < vote.strength < 1
    bank.label()
    swapped = TICKETS.replace("cards", "x").replace("billing", "cards").replace(",x", ",billing")
    (bank.paths.modules / "tickets.csv").write_text(swapped)
    assert bank.labels().intent[2] == "card arrival"


def test_cached_votes_survive_a_new_process(bank, cli):
    cli("label", "bank")
    before = _get_vote_cache_mtimes(bank)
    assert before
    cli("label", "bank")
    assert _get_vote_cache_mtimes(bank) == before


def _get_vote_cache_mtimes(project):
    return {file: file.stat().st_mtime_ns for file in project.paths.cache.rglob("votes.npz")}


def test_snorkel_lf_analysis_equals_analyze(bank, tmp_path):
    table = 'LFAnalysis(matrix, lfs).lf_summary()[["Coverage", "Overlaps", "Conflicts"]]'
    script = "\n".join(
        [*read_code_blocks("from-snorkel.md", "python"), f"print({table}.values.tolist())"]
    )
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    metrics = [[lf.coverage, lf.overlaps, lf.conflicts] for lf in bank.analyze().lfs]
    assert process.stdout.endswith(f"{metrics}\n"), process.stderr
