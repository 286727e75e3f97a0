"""The wheel holds the whole product, and declares what the product imports."""

import ast
import re
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest

from tests.support.installs import ROOT, build_wheel, check_installation

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
# The launcher runs in Label Studio's own environment, and `dask[distributed]` brings the other.
UNDECLARED_MODULES = {"label_studio", "distributed"}
# One is served as files, and the other is declared to exclude a faulty release.
NOT_IMPORTED = {"fastapi-offline", "httpcore2"}


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(build_wheel(directory)) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


def list_package_files(directory):
    paths = (path for path in (directory / "lfstudio").rglob("*.*") if path.suffix != ".pyc")
    return {path.relative_to(directory) for path in paths}


def get_distribution_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_wheel_contains_every_file_of_the_package(unpacked_wheel):
    assert list_package_files(unpacked_wheel) == list_package_files(ROOT)


def test_demo_report_and_studio_work_from_the_wheel(unpacked_wheel, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(unpacked_wheel))
    check_installation(sys.executable, tmp_path / "my workspace")


def test_dependencies_are_the_imported_libraries():
    modules = set()
    for path in (ROOT / "lfstudio").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, "lfstudio", *UNDECLARED_MODULES}
    distributions = packages_distributions()
    imported = {get_distribution_name(distributions[module][0]) for module in modules}
    extras = PROJECT["optional-dependencies"]
    declared = {
        *map(get_distribution_name, [*PROJECT["dependencies"], *extras["torch"], *extras["dask"]])
    }
    assert imported | NOT_IMPORTED == declared
