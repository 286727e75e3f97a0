import shutil
from pathlib import Path

import pytest

from lfstudio.lfs.manifest import read_directory
from tests.support.datasets import read_jsonl
from tests.support.metrics import compute_matched_accuracy

ROOT = Path(__file__).parents[2]


def read_tracked_files(workspace):
    settings = (workspace / "projects/demo/project.toml", workspace / "projects/.gitignore")
    return read_directory(workspace / "labeling_functions"), [
        path.read_bytes() for path in settings
    ]


def test_demo_reproduces_the_committed_example(cli, gold):
    shutil.copytree(ROOT / "labeling_functions", cli.directory / "labeling_functions")
    output = cli("demo").stdout
    assert "unverified" in output
    assert output.endswith("Next: lfstudio analyze demo\n")
    assert read_tracked_files(cli.directory) == read_tracked_files(ROOT)
    cli("export", "demo", "labels.jsonl")
    assert (
        compute_matched_accuracy(read_jsonl(cli.directory / "labels.jsonl").best_guess, gold.label)
        > 0.7
    )


def test_demo_rejects_a_project_with_user_messages(cli):
    (cli.directory / "mine.txt").write_text("where is my parcel\n")
    cli("import", "demo", "mine.txt")
    assert "your own messages" in cli("demo", exit_code=1).stderr


def test_intents_can_be_added_merged_renamed_edited_and_dropped(cli):
    cli("intents", "add", "bank", "lost card", "stolen card", "fees", "thanks")
    cli("intents", "merge", "bank", "lost card", "stolen card", "--into", "missing card")
    cli("intents", "rename", "bank", "FEES", "charges", "--description", "What it costs.")
    cli("intents", "edit", "bank", "missing card", "--urgent")
    cli("intents", "drop", "bank", "thanks")
    intents = cli.run_json("intents", "list", "bank")["intents"]
    assert [
        (intent["id"], intent["name"], intent["description"], intent["urgent"])
        for intent in intents
    ] == [
        (1, "missing card", "", True),
        (3, "charges", "What it costs.", False),
    ]
    assert "Did you mean 'charges'?" in cli("intents", "drop", "bank", "charge", exit_code=1).stderr


def test_large_taxonomy_is_listed_by_theme(cli):
    for theme in ("cards", "loans"):
        cli("intents", "add", "bank", *(f"{theme} {n}" for n in range(20)), "--theme", theme)
    assert len(cli("intents", "list", "bank").stdout.splitlines()) < 10
    output = cli("intents", "list", "bank", "--theme", "Loans").stdout
    assert "loans 19" in output
    assert "cards" not in output


def test_workspace_is_set_by_either_option_position_or_the_environment(cli, monkeypatch):
    cli("--workspace", "a b", "intents", "add", "bank", "one")
    cli("intents", "add", "bank", "two", "--workspace", "a b")
    monkeypatch.setenv("LFSTUDIO_WORKSPACE", "a b")
    assert len(cli.run_json("intents", "list", "bank")["intents"]) == 2


def test_terminal_escape_sequences_are_sanitized(cli):
    cli("intents", "add", "bank", "red\x1b]0;title\x07")
    assert "red\ufffd]0;title\ufffd" in cli("intents", "list", "bank").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["analyze", "shoe"], "It has: shop"),
        (["run", "messages.csv"], "The project comes before any file"),
        (["run", "shop", "missing.csv"], "missing.csv"),
        (["discover", "shop", "--intents", "0"], "from 1 to 2,000"),
        (["label", "shop", "--model", "best"], "lfstudio, majority, snorkel"),
        (["export", "shop", "labels.doc"], ".jsonl"),
        (["diff", "shop", "1", "7"], "no version 7"),
    ],
)
def test_error_names_its_cause_on_stderr(project, cli, arguments, cause):
    process = cli(*arguments, exit_code=1)
    assert cause in process.stderr
    assert process.stdout == ""


def test_misspelled_setting_is_located(project, cli):
    project.paths.settings.write_text("sprad = false\n")
    assert "project.toml: `sprad` is no setting" in cli("label", "shop", exit_code=1).stderr


def test_redirected_output_is_utf8_under_a_windows_code_page(cli, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    cli("intents", "add", "shop", "возврат денег")
    assert "возврат денег" in cli("intents", "list", "shop").stdout
    assert "'доставка'" in cli("intents", "drop", "shop", "доставка", exit_code=1).stderr
