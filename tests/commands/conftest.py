import pytest

from lfstudio import Project


@pytest.fixture
def empty_project(tmp_path):
    """A project that nothing has been written to."""
    return Project("bank", tmp_path)
