import shutil
import subprocess
import sys

import pandas as pd
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from lfstudio import Project
from lfstudio.commands import importing
from lfstudio.core.errors import InputError
from lfstudio.lfs.manifest import read_directory
from tests.support.metrics import compute_accuracy, compute_matched_accuracy

FIELDS = ["id", "text", "intent", "confidence", "best_guess", "intents", "probabilities", "source"]

PIPELINE_SCRIPT = """
import sys
from lfstudio import Project

project = Project("demo")
project.demo()
project.analyze()
project.explain("my card's 5gb")
assert project.export("labels.jsonl").row_count >= 1000
assert "torch" not in sys.modules

import thinc.compat

assert thinc.compat.has_torch, "spaCy must still find torch afterwards"
"""


def get_labels_by_id(project):
    return project.labels().sort_values("id").to_dict("records")


@pytest.fixture(scope="module")
def discovered_workspace(tmp_path_factory, gold):
    directory = tmp_path_factory.mktemp("discovered")
    Project("shop", directory).run(gold[["id", "text"]])
    return directory


@pytest.fixture
def discovered_project(discovered_workspace, tmp_path):
    shutil.copytree(discovered_workspace, tmp_path / "discovered")
    return Project("shop", tmp_path / "discovered")


def test_run_with_examples(project, gold):
    labels = project.labels()
    assert list(labels) == FIELDS
    assert labels[["id", "text"]].to_numpy().tolist() == gold[["id", "text"]].to_numpy().tolist()
    examples = labels.source == "example"
    assert compute_accuracy(labels.intent[examples], gold.label[examples]) == 1
    scored = ~examples & (gold.label != "other")
    assert compute_accuracy(labels.best_guess[scored], gold.label[scored]) > 0.75


def test_run_without_supervision(discovered_project, gold):
    in_scope = gold.label != "other"
    assert (
        compute_matched_accuracy(
            discovered_project.labels().best_guess[in_scope], gold.label[in_scope]
        )
        > 0.65
    )


def test_run_with_intent_names(tmp_path, gold):
    project = Project("shop", tmp_path)
    in_scope = gold[gold.label != "other"]
    project.intents.add(*in_scope.label.unique())
    project.run(in_scope[["id", "text"]])
    assert compute_accuracy(project.labels().best_guess, in_scope.label) > 0.65


def test_row_order_and_partition_size_do_not_affect_results(
    discovered_project, gold, tmp_path, monkeypatch
):
    monkeypatch.setattr(importing, "PARTITION_SIZE", 300)
    shuffled = Project("shop", tmp_path)
    shuffled.run(gold[["id", "text"]].sample(frac=1, random_state=1))
    assert read_directory(shuffled.paths.modules) == read_directory(
        discovered_project.paths.modules
    )
    assert get_labels_by_id(shuffled) == get_labels_by_id(discovered_project)


def test_second_run_is_idempotent_without_its_cache(discovered_project, gold):
    before = get_labels_by_id(discovered_project)
    shutil.rmtree(discovered_project.paths.cache)
    summary = discovered_project.run(gold[["id", "text"]])
    assert (summary.imported.added, summary.discovered, summary.compiled.compiled_count) == (
        0,
        None,
        0,
    )
    assert not summary.labels.changed
    assert discovered_project.compile().changed_files == []
    discovered_project.label(spread=False)
    discovered_project.label()
    assert get_labels_by_id(discovered_project) == before


def test_messages_outside_the_reference_set_are_labelled_independently(project, gold):
    project.paths.settings.write_text("reference_size = 500\n")
    project.run()
    before = project.labels()
    in_scope = gold.label != "other"
    assert compute_accuracy(before.best_guess[in_scope], gold.label[in_scope]) > 0.7
    new_messages = pd.DataFrame(
        {"id": ["n1", "n2"], "text": ["where's my parcel??", gold.text[900]]}
    )
    assert project.run(new_messages).compiled.compiled_count == 0
    after = project.labels()
    assert after[: len(before)].equals(before)
    assert after.probabilities.iloc[-1] == before.probabilities[900]


def test_ids_and_names_survive_new_messages_and_rediscovery(discovered_project):
    intents = discovered_project.intents.list().intents
    discovered_project.intents.rename(intents[0].name, "mine")
    names = {intent.id: intent.name for intent in discovered_project.intents.list().intents}
    discovered_project.run(
        pd.DataFrame({"text": ["my parcel is late again", "please cancel it all"]})
    )
    assert {intent.id: intent.name for intent in discovered_project.intents.list().intents} == names

    discovered_project.run(intents=len(names) + 2)
    new_names = {intent.id: intent.name for intent in discovered_project.intents.list().intents}
    assert len(new_names) == len(names) + 2
    assert new_names[intents[0].id] == "mine"
    assert all(names[id_] == name for id_, name in new_names.items() if id_ in names)
    assert len(new_names.keys() & names.keys()) > len(names) * 0.7
    assert min(new_names.keys() - names.keys()) > max(names)


def test_missing_intent_is_proposed_and_can_be_adopted(tmp_path, gold):
    missing = "login_problem"
    examples = gold[~gold.label.isin([missing, "other"])].groupby("label").head(5)
    project = Project("shop", tmp_path)
    proposed = project.run(gold[["id", "text"]], examples=examples).proposed
    assert {intent.name for intent in project.intents.list().intents} == set(examples.label)

    assert [intent.name for intent in project.intents.adopt()] == proposed
    assert project.labels().intent[gold.label == missing].isin(proposed).mean() > 0.5


def test_clone_keeps_the_modules_and_gives_the_same_labels(discovered_project, gold, tmp_path):
    clone = Project("shop", tmp_path / "clone")
    shutil.copytree(discovered_project.paths.modules, clone.paths.modules)
    summary = clone.run(gold[["id", "text"]])
    assert len(summary.compiled.skipped_intents) == summary.labels.intent_count
    assert clone.compile().changed_files == []
    assert read_directory(clone.paths.modules) == read_directory(discovered_project.paths.modules)
    assert get_labels_by_id(clone) == get_labels_by_id(discovered_project)


def test_new_corpus_starts_from_another_projects_lfs(project, gold):
    client = Project("client", project.paths.workspace)
    new = gold[gold.label != "other"][::3]
    client.run(new[["id", "text"]], from_project="shop")
    assert read_directory(client.paths.modules) == read_directory(project.paths.modules)
    assert compute_accuracy(client.labels().best_guess, new.label) > 0.75
    assert not client.run(from_project="shop").labels.changed


def test_deleting_an_lf_restores_the_labels(project):
    before = get_labels_by_id(project)
    module = project.paths.modules / "mine.py"
    module.write_text(
        "from lfstudio import keyword\nfrom .intents import Intent\n"
        "broad = keyword(Intent(1), ['order', 'please'])\n"
    )
    assert get_labels_by_id(project) != before
    module.unlink()
    assert get_labels_by_id(project) == before


def test_export_never_overwrites_an_imported_file(project, tmp_path):
    source = tmp_path / "more.csv"
    source.write_text("text\nwhere is my order\n")
    project.import_messages(source)
    with pytest.raises(InputError, match="imported"):
        project.export(source)
    assert source.read_text() == "text\nwhere is my order\n"


def test_pipeline_does_not_import_an_installed_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty cache"))
    command = [sys.executable, "-c", PIPELINE_SCRIPT]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_run_rewrites_only_a_stale_report(project):
    project.intents.edit(project.intents.list().intents[0].name, theme="first")
    project.report().write_text("as `report` left it")
    project.run()
    assert project.paths.report.read_text() == "as `report` left it"
    project.intents.edit(project.intents.list().intents[0].name, theme="second")
    project.run()
    assert "<html" in project.paths.report.read_text(encoding="utf-8")
