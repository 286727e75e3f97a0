import shutil

import pytest

from lfstudio import Project

TEST_ROW_STEP = 4  # every fourth message is held out of the project


@pytest.fixture(scope="session")
def held_out(gold):
    return gold[::TEST_ROW_STEP]


@pytest.fixture(scope="session")
def trained_workspace(tmp_path_factory, gold, held_out):
    """Project `shop`: three quarters of the demo, four examples an intent, and two models."""
    directory = tmp_path_factory.mktemp("trained")
    train = gold[~gold.text.isin(held_out.text)]
    project = Project("shop", directory)
    project.import_messages(train[["id", "text"]])
    project.examples(train[train.label != "other"].groupby("label").head(4))
    project.train("tfidf")
    project.train()
    return directory


@pytest.fixture
def trained_project(trained_workspace, tmp_path):
    """A copy that the test may change."""
    shutil.copytree(trained_workspace, tmp_path, dirs_exist_ok=True)
    return Project("shop", tmp_path)


@pytest.fixture(scope="session")
def linear_model(trained_workspace):
    return Project("shop", trained_workspace).model("linear")
