import shutil

import pytest

from lfstudio import Project
from lfstudio.core.errors import InputError, ProjectError


@pytest.fixture(scope="module")
def exploration_template(tmp_path_factory, gold):
    directory = tmp_path_factory.mktemp("explored")
    project = Project("shop", directory)
    project.import_messages(gold[["id", "text"]])
    return directory, project.explore()


@pytest.fixture
def explored_project(exploration_template, tmp_path):
    shutil.copytree(exploration_template[0], tmp_path, dirs_exist_ok=True)
    return Project("shop", tmp_path)


def test_command_lists_every_method_and_applies_options(explored_project, cli):
    output = cli("explore", "shop", "--topics", 4, "--clusters", 3).stdout
    for handle in ["ngram:cancel order", "phrase:1", "topic:lsa:1", "topic:nmf:4", "cluster:3"]:
        assert f"\n{handle} " in output
    assert "topic:lda:5" not in output
    assert "cluster:4" not in output
    assert "2 to 100 topics" in cli("explore", "shop", "--topics", 0, exit_code=1).stderr


def test_result_is_independent_of_row_order(exploration_template, gold, tmp_path):
    project = Project("shop", tmp_path)
    project.import_messages(gold[["id", "text"]].sample(frac=1, random_state=0))
    assert project.explore() == exploration_template[1]


@pytest.mark.parametrize("kind", ["ngram:", "phrase:", "topic:lda:", "cluster:"])
def test_finding_becomes_intent_with_lfs(explored_project, exploration_template, gold, kind):
    handle = next(
        finding.handle
        for finding in exploration_template[1].findings
        if finding.handle.startswith(kind) and "cancel" in finding.terms[0]
    )
    explored_project.intents.adopt(handle, name="cancel")
    explored_project.run()
    assert any("cancel" in lf.intents for lf in explored_project.analyze().lfs)
    labels = explored_project.labels().merge(gold, on="id")
    assert "cancel" in labels[labels.intent == "cancel"].label.mode()[0]


@pytest.mark.parametrize("handle", ["topic:lda:999", "cluster:x", "ngram:purple zebra", "ngram:"])
def test_unknown_handle_is_rejected(explored_project, handle):
    with pytest.raises(InputError, match=r"explore shop|No message contains"):
        explored_project.intents.adopt(handle)
    assert not explored_project.intents.list().intents


def test_corrupt_cache_counts_as_absent_and_ngrams_need_no_cache(explored_project):
    (path,) = explored_project.paths.cache.glob("exploration.*")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="lfstudio explore shop"):
        explored_project.intents.adopt("cluster:1")
    assert [intent.name for intent in explored_project.intents.adopt("ngram:Refunds")] == [
        "Refunds"
    ]


def test_project_without_messages_names_next_command(tmp_path):
    project = Project("shop", tmp_path)
    project.intents.add("refund")
    with pytest.raises(ProjectError, match="lfstudio run shop"):
        project.explore()
    with pytest.raises(ProjectError, match="lfstudio run shop"):
        project.report()
