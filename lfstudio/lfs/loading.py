"""Importing an LF directory's modules, and collecting the LFs that they define."""

import ast
import builtins
import re
import sys
import traceback
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from lfstudio.core.errors import LFError, LfstudioError
from lfstudio.core.labels import LFMetadata
from lfstudio.core.taxonomy import ABSTAIN, Taxonomy
from lfstudio.lfs.kinds import DeclarativeLF, active_manifest, uses_snorkel
from lfstudio.lfs.manifest import Files, Manifest, make_unique_name, read_directory, read_manifest
from lfstudio.lfs.source import SourceFile
from lfstudio.lfs.specs import Spec

if TYPE_CHECKING:
    from lfstudio.lfs.python_lfs import PythonLF

_SNORKEL_IMPORT = re.compile(rb"(?:from|import) snorkel")
_is_loading: ContextVar[bool] = ContextVar("is_loading", default=False)


class SourceLocation(NamedTuple):
    """`file` is relative to the LF directory."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


class LoadedLF(NamedTuple):
    """An LF object, the module that defined it, and the variable that holds it."""

    lf: Any
    path: str
    variable: str


@dataclass(frozen=True, eq=False)
class LFSet:
    """A project's LFs in module order. Each name is a key of either `specs` or `python_lfs`."""

    taxonomy: Taxonomy
    lfs: tuple[LFMetadata, ...]
    specs: Mapping[str, Spec]
    python_lfs: Mapping[str, PythonLF] = field(default_factory=dict)
    _loaded: Sequence[LoadedLF] = ()
    files: Files = field(default_factory=dict)

    @cached_property
    def locations(self) -> dict[str, SourceLocation]:
        lines: dict[tuple[str, str], int] = {}
        for path in {loaded.path for loaded in self._loaded}:
            source = SourceFile.decode(path, self.files[path])
            functions = {n.name: n for n in source.tree.body if isinstance(n, ast.FunctionDef)}
            definitions = {**functions, **source.assignments}
            lines |= {(path, name): node.lineno for name, node in definitions.items()}
        return {
            lf.name: SourceLocation(path, lines.get((path, variable), 1))
            for lf, path, variable in self._loaded
        }


class PackageImporter(MetaPathFinder, Loader):
    """Imports `files` as a private package. `__file__` points into `directory`, for resources."""

    def __init__(self, files: Files, directory: Path) -> None:
        self.package = f"lfstudio_modules_{uuid.uuid4().hex}"
        self.directory = directory.absolute()
        self.files = files
        self._public_name = f"labeling_functions.{self.directory.name}"
        self._paths = _get_module_paths(files)
        self._packages = {"", *(name.rpartition(".")[0] for name in self._paths)}
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def install_package(self) -> Iterator[None]:
        """Make the package importable inside the block only, so that old loads can be freed."""
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            if self not in sys.meta_path:
                for name in self._modules:
                    sys.modules.pop(name, None)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self.package or (name not in self._paths and name not in self._packages):
            return None
        is_package = name in self._packages or self._paths[name].endswith("__init__.py")
        return ModuleSpec(fullname, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        self._modules[module.__name__] = module
        if path := self._paths.get(module.__name__.partition(".")[2]):
            module.__file__ = str(self.directory / path)
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import_name}
            code = compile(self.files[path], module.__file__, "exec", dont_inherit=True)
            exec(code, vars(module))

    def locate_error(self, error: BaseException) -> SourceLocation | None:
        """Return the innermost frame of the error's traceback that is inside the directory."""
        stack = traceback.extract_tb(error.__traceback__)
        frames = [(frame.filename, frame.lineno or 1) for frame in stack]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno or 1))
        for file, line in reversed(frames):
            if Path(file).is_relative_to(self.directory):
                return SourceLocation(Path(file).relative_to(self.directory).as_posix(), line)
        return None

    def describe_error(self, error: BaseException) -> str:
        """Format an error as a sentence that uses the package's public name."""
        text = error.msg if isinstance(error, SyntaxError) else str(error)
        prefix = "" if isinstance(error, LfstudioError) else f"{type(error).__name__}: "
        return f"{prefix}{text.replace(self.package, self._public_name).rstrip('.')}."

    def _import_name(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Redirect `from labeling_functions.<project> import …` to this copy of the package."""
        if fromlist and not level and f"{name}.".startswith(f"{self._public_name}."):
            name = self.package + name.removeprefix(self._public_name)
        return __import__(name, globals, locals, fromlist, level)


def load_lfs(files: Files, directory: Path) -> LFSet:
    """Execute the modules in `files`, which read their resources from `directory`."""
    manifest = read_manifest(files)
    importer = PackageImporter(files, directory)
    imports_snorkel = any(map(_SNORKEL_IMPORT.search, files.values()))
    try:
        with importer.install_package(), _is_loading.set(True), uses_snorkel.set(imports_snorkel):
            loaded = _import_lfs(importer.package, files, manifest)
    except (Exception, SystemExit) as error:
        location = importer.locate_error(error)
        if location is None and isinstance(error, LFError):
            raise
        message = f"{location or importer.directory}: {importer.describe_error(error)}"
        raise LFError(message) from error

    metadata, specs, python_lfs = [], {}, {}
    for lf, path, _ in loaded:
        if isinstance(lf, DeclarativeLF):
            metadata.append(LFMetadata(lf.name, lf.spec.kind, lf.spec.intent))
            specs[lf.name] = lf.spec
        else:
            from lfstudio.lfs.python_lfs import PythonLF

            metadata.append(LFMetadata(lf.name, "plain"))
            python_lfs[lf.name] = PythonLF(lf, path, manifest.taxonomy, importer)
    return LFSet(manifest.taxonomy, tuple(metadata), specs, python_lfs, loaded, files)


def collect_lfs(package: str) -> list[Any]:
    """Return every LF of an LF directory, for Snorkel's appliers. Its `__init__.py` calls this."""
    if _is_loading.get():
        return []
    files = read_directory(Path(sys.modules[package].__path__[0]))
    return [loaded.lf for loaded in _import_lfs(package, files, read_manifest(files))]


def _get_module_paths(files: Files) -> dict[str, str]:
    """Map each dotted module name, in sorted order, to its file. The package itself is ""."""
    paths = [path for path in files if path.endswith(".py")]
    names = [f"/{path[:-3]}".removesuffix("/__init__")[1:] for path in paths]
    pairs = sorted(zip(names, paths, strict=True))
    return {name.replace("/", "."): path for name, path in pairs if "." not in name}


def _import_lfs(package: str, files: Files, manifest: Manifest) -> list[LoadedLF]:
    """Import each module and name its LFs. Declarative LFs of dropped intents are omitted."""
    paths = _get_module_paths(files)
    with active_manifest.set(manifest):
        for module in filter(None, paths):
            import_module(f"{package}.{module}")
    if enum := getattr(sys.modules.get(f"{package}.intents"), "Intent", None):
        manifest.check_member_ids(enum.__members__)

    lfs_by_id: dict[int, LoadedLF] = {}
    used_names: set[str] = set()
    # In sys.modules a module follows those that it imports, so an LF is named where it is defined.
    for full_name, module_object in list(sys.modules.items()):
        module = full_name.removeprefix(f"{package}.")
        if module == full_name or module not in paths:
            continue
        for variable, name, lf in _iter_namespace_lfs(vars(module_object)):
            if id(lf) not in lfs_by_id:
                lf.name = make_unique_name(f"{module}.{name}", used_names)
                used_names.add(lf.name)
                lfs_by_id[id(lf)] = LoadedLF(lf, paths[module], variable)
    ranks = {path: rank for rank, path in enumerate(paths.values())}
    ordered = sorted(lfs_by_id.values(), key=lambda loaded: ranks[loaded.path])
    return [loaded for loaded in ordered if _resolve_intent(loaded, manifest.taxonomy)]


def _iter_namespace_lfs(namespace: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield (variable, name, LF): first of public variables, then of their collections."""
    # `import_module` blocks if another thread is still importing it.
    snorkel = import_module("snorkel.labeling") if "snorkel.labeling" in sys.modules else None
    lf_types = (DeclarativeLF, snorkel.LabelingFunction) if snorkel else DeclarativeLF
    public = {name: value for name, value in namespace.items() if not name.startswith("_")}
    for variable, value in public.items():
        if isinstance(value, lf_types):
            yield variable, variable, value
    for variable, value in public.items():
        if isinstance(value, list | tuple | dict):
            for lf in value.values() if isinstance(value, dict) else value:
                if isinstance(lf, DeclarativeLF):
                    yield variable, variable, lf
                elif isinstance(lf, lf_types):
                    yield variable, lf.name.split(".")[-1], lf


def _resolve_intent(loaded: LoadedLF, taxonomy: Taxonomy) -> bool:
    """Set a declarative LF's intent to the live id. Return False if the intent was dropped."""
    lf = loaded.lf
    if not isinstance(lf, DeclarativeLF):
        return True
    intent = lf.spec.intent
    live_id = taxonomy.resolve_id(intent)
    if live_id is None and intent != ABSTAIN and intent not in taxonomy.retired:
        cause = f"{lf.name} ({loaded.path}) votes for {intent}, which is no intent's id."
        raise LFError(f"{cause} Use a member of Intent.")
    lf.spec = replace(lf.spec, intent=ABSTAIN if live_id is None else live_id)
    return live_id is not None
