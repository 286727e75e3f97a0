"""The layout of docs/architecture.md: imports point one way, and names are unambiguous."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "lfstudio"
# A package imports only from earlier layers, and never from another package of its own layer.
LAYERS = [
    "core",
    "text",
    "io embedding",
    "ml",
    "store",
    "lfs",
    "integrations",
    "discovery exploration compiler labeling analysis review classifiers report",
    "commands",
    "project",
    "web",
    "cli",
    "__main__",
]
LEVELS = {name: level for level, layer in enumerate(LAYERS) for name in layer.split()}
TREES = {
    path.relative_to(PACKAGE): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
    if path != PACKAGE / "__init__.py"
}


def iter_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def get_package(path):
    return path.parts[0].removesuffix(".py")


def test_every_package_has_a_layer():
    assert set(map(get_package, TREES)) == set(LEVELS)


def test_imports_point_to_lower_layers():
    violations = [
        (path.as_posix(), ".".join(parts))
        for path, tree in TREES.items()
        for parts in iter_imports(tree)
        if parts[0] == "lfstudio"
        and parts[1] not in (get_package(path), "__version__")
        and LEVELS[parts[1]] >= LEVELS[get_package(path)]
    ]
    assert violations == []


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ("sqlite3", {"store", "commands"}),
        ("typer", {"cli"}),
        ("fastapi", {"web"}),
        ("label_studio_sdk", {"integrations"}),
        ("distributed", {"integrations"}),
        ("pickle", set()),
    ],
)
def test_a_library_is_imported_only_by_its_layer(library, expected):
    importers = {
        get_package(path)
        for path, tree in TREES.items()
        if any(parts[0] == library for parts in iter_imports(tree))
    }
    assert importers == expected


def test_class_names_are_unique():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_tests_do_not_import_benchmarks():
    importers = [
        path.name
        for path in Path(__file__).parent.rglob("*.py")
        if any(parts[0] == "benchmarks" for parts in iter_imports(ast.parse(path.read_bytes())))
    ]
    assert importers == []


def test_starting_the_cli_imports_no_heavy_library():
    script = "import sys, lfstudio.cli.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "scipy", "spacy", "snorkel", "fastapi"} & set(modules)
