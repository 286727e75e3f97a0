"""The working copy of an LF directory, and users' edits to it: write, delete and erase."""

import ast
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from keyword import iskeyword

from lfstudio.core.errors import InputError, LFError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.serialization import to_dict
from lfstudio.core.taxonomy import Intent, normalize_name
from lfstudio.lfs import manifest, statements
from lfstudio.lfs.manifest import Files, is_reserved_module
from lfstudio.lfs.source import SourceFile
from lfstudio.lfs.specs import SPEC_CLASSES, NeighboursSpec, SimilarSpec, Spec, make_spec

INTENTS_FILE = "intents.py"
# A shorter erased text, such as "refund", occurs in users' code by chance.
MIN_REPORTED_LENGTH = 12

_LF_NAME = re.compile(r"(?:[A-Za-z]\w{0,79}\.){1,4}[A-Za-z]\w{0,79}", re.ASCII)
_VARIABLES_BY_KIND = {
    "keyword": "my_words",
    "regex": "my_pattern",
    "similar": "my_phrasing",
    "neighbours": "my_meaning",
}
_PACKAGE_SOURCE = b'''\
"""This project's labeling functions. `lfs` lists them for Snorkel's own appliers."""

from lfstudio import collect_lfs

lfs = collect_lfs(__name__)
'''
_INTENTS_HEADER = '''\
"""This project's intents. Change them with `lfstudio intents`, which writes this class.

The old name of a renamed or merged intent stays as an alias while a module uses it.
That of a dropped intent is -1, so that a vote for it abstains.
"""

from enum import IntEnum


'''


class WorkingCopy:
    """Mutable files, and a private manifest that is edited in place. `build_files` returns both."""

    def __init__(self, files: Files) -> None:
        self.files = dict(files)
        self.manifest = manifest.read_manifest(files)
        self.original_member_ids = self.manifest.member_ids
        self._sources: dict[str, SourceFile] = {}

    def get_path(self, intent: int) -> str:
        return f"{self.manifest.modules[intent]}.py"

    def has_module(self, intent: int) -> bool:
        return self.get_path(intent) in self.files

    def get_source(self, path: str) -> SourceFile:
        if path not in self._sources:
            self._sources[path] = SourceFile.decode(path, self.files[path])
        return self._sources[path]

    def get_module(self, intent: int) -> SourceFile:
        """Return the intent's module, or a new one with only a docstring."""
        if self.has_module(intent):
            return self.get_source(self.get_path(intent))
        docstring = statements.render_docstring(self.manifest.taxonomy[intent])
        return SourceFile(self.get_path(intent), f"{docstring}\n")

    def write_source(self, source: SourceFile) -> None:
        self._sources[source.path] = source
        self.files[source.path] = source.encode()

    def list_untouched(self, intent: int) -> list[str]:
        """Return the variables of the intent's module whose statements are as generated."""
        if not self.has_module(intent):
            return []
        source, recorded = self.get_module(intent), self.manifest.generated.get(intent, {})
        return [v for v in source.assignments if recorded.get(v) == _hash_statement(source, v)]

    def write_spec(self, source: SourceFile, variable: str, spec: Spec | None) -> None:
        """Define a variable of `source` by `spec`, or delete it if `spec` is None."""
        self.write_source(statements.set_statement(source, variable, spec, self.manifest.members))

    def write_generated(self, intent: int, variable: str, spec: Spec | None) -> None:
        """Also update the fingerprint, so that `compile` may revert this, unlike a user's edit."""
        self.write_spec(self.get_module(intent), variable, spec)
        fingerprints = self.manifest.generated.setdefault(intent, {})
        if spec is None:
            del fingerprints[variable]
        else:
            fingerprints[variable] = _hash_statement(self.get_module(intent), variable)

    def is_imported(self, intent: int) -> bool:
        """Return whether another module imports the intent's module, or a name from it."""
        module = self.manifest.modules[intent]
        return any(
            path != f"{module}.py" and module in self.get_source(path).imported_names
            for path, content in self.files.items()
            if path.endswith(".py") and module.encode() in content
        )

    def is_referenced(self, intent: int, variable: str) -> bool:
        """Return whether a user's code may depend on a variable of the intent's module."""
        return variable in self.get_module(intent).referenced_names or self.is_imported(intent)

    def remove_unused_aliases(self) -> None:
        """Keep the aliases that a module names, or that `checks.toml` does by an old name."""
        if not self.manifest.aliases:
            return
        paths = (path for path in self.files if path.endswith(".py") and path != INTENTS_FILE)
        code = b"\n".join(self.files[path] for path in paths).decode(errors="replace")
        used = set(re.findall(r"""(?:\.|\[["'])([^\s.,:;()\[\]{}"'=]+)""", code))
        with suppress(InputError):
            names = manifest.read_checks(self.files)
            used |= {manifest.make_member_name(Intent(0, name)) for name in names}
        for alias in self.manifest.aliases.keys() - used:
            del self.manifest.aliases[alias]

    def build_files(self) -> Files:
        """Return the files, with the manifest, `intents.py` and `__init__.py` updated."""
        self.remove_unused_aliases()
        self.files[manifest.MANIFEST_FILE] = manifest.serialize_manifest(self.manifest)
        self.files.setdefault("__init__.py", _PACKAGE_SOURCE)
        self._write_intent_enum(statements.render_intent_enum(self.manifest.member_ids))
        return dict(sorted(self.files.items()))

    def _write_intent_enum(self, code: str) -> None:
        if INTENTS_FILE not in self.files:
            self.write_source(SourceFile(INTENTS_FILE, f"{_INTENTS_HEADER}{code}\n"))
            return
        source = self.get_source(INTENTS_FILE)
        classes = (node for node in source.tree.body if isinstance(node, ast.ClassDef))
        node = next((node for node in classes if node.name == "Intent"), None)
        if node is None:
            raise LFError(f"{INTENTS_FILE} has no class Intent. Delete the file to regenerate it.")
        for statement in node.body:
            match statement:
                case ast.Assign([ast.Name(member)]) if member in self.original_member_ids:
                    continue
                case ast.Expr(ast.Constant()):
                    continue
            problem = "lfstudio writes the class Intent, and would lose this line. Remove it."
            message = f"{INTENTS_FILE}, line {statement.lineno}: {problem}"
            hint = "`lfstudio intents add` adds an intent."
            raise LFError(message, code="intent_enum_edited", hint=hint, line=statement.lineno)
        if source.get_code(node) != code:
            self.write_source(source.replace_statement(node, code))


def _hash_statement(source: SourceFile, variable: str) -> str:
    """The manifest's fingerprint of a generated LF. Any edit changes it, even to the layout."""
    return compute_digest(source.get_code(source.assignments[variable]))[:12]


def split_lf_name(name: str) -> tuple[str, str]:
    """Return the module path and the variable of `<module>.<variable>`.

    >>> split_lf_name("cards.arrival.words")
    ('cards/arrival.py', 'words')
    """
    *modules, variable = name.split(".")
    if not _LF_NAME.fullmatch(name) or iskeyword(variable) or is_reserved_module(modules[0]):
        raise InputError(f"{name[:80]!r} is not an LF name such as card_arrival.words.")
    return "/".join(modules) + ".py", variable


def choose_lf_name(files: Files, spec: Spec) -> str:
    """Return an unused name for a user's new LF, in the module of its intent."""
    copy = WorkingCopy(files)
    copy.manifest.taxonomy.require_id(spec.intent)
    reserved_names = statements.get_reserved_names(copy.get_module(spec.intent))
    variable = manifest.make_unique_name(_VARIABLES_BY_KIND[spec.kind], reserved_names)
    return f"{copy.manifest.modules[spec.intent]}.{variable}"


def write_lf(files: Files, name: str, spec: Spec) -> Files:
    """Define the LF `name` by `spec`, as a user's edit that `compile` preserves."""
    copy = WorkingCopy(files)
    spec = make_spec(spec.kind, **to_dict(spec))
    copy.manifest.taxonomy.require_id(spec.intent)
    path, variable = split_lf_name(name)
    intent_path = copy.get_path(spec.intent)
    if path not in files and path != intent_path:
        raise InputError(f"There is no module {path}. The intent's own is {intent_path}.")
    source = copy.get_source(path) if path in files else copy.get_module(spec.intent)
    if variable in source.assignments and not _is_declarative_call(source, variable):
        raise LFError(f"{name} isn't a declarative LF. Edit it in {path}.")
    copy.write_spec(source, variable, spec)
    return copy.build_files()


def delete_lf(files: Files, name: str) -> Files:
    """Delete the LF `name`. Its fingerprint stays, so that `compile` doesn't regenerate it."""
    copy = WorkingCopy(files)
    path, variable = split_lf_name(name)
    if path not in files or not _is_declarative_call(source := copy.get_source(path), variable):
        raise LFError(f"{name} isn't a declarative LF in {path}. Delete it in an editor.")
    if variable in source.referenced_names:
        raise LFError(f"Other code in {path} uses {variable}. Delete both in an editor.")
    copy.write_spec(source, variable, None)
    return copy.build_files()


def _is_declarative_call(source: SourceFile, variable: str) -> bool:
    node = source.assignments.get(variable)
    match node and node.value:
        case ast.Call(ast.Name(kind) | ast.Attribute(ast.Name("lfstudio"), kind)):
            return kind in SPEC_CLASSES
    return False


def erase_texts(files: Files, texts: Collection[str]) -> tuple[Files, list[str]]:
    """Remove `texts` from every generated LF, including those that were edited since.

    Also return each location, as "file, line N", where user-written content still has one.
    """
    from lfstudio.text.privacy import strip_mentions_and_links

    if not files:
        return files, []
    erased = set(map(normalize_name, [*texts, *map(strip_mentions_and_links, texts)]))
    copy = WorkingCopy(files)
    for intent in filter(copy.has_module, copy.manifest.generated):
        _erase_from_module(copy, intent, erased)
    files = copy.build_files()
    long_texts = [text for text in erased if len(text) >= MIN_REPORTED_LENGTH]
    locations = []
    for path, content in files.items():
        fragments = list(enumerate(content.decode(errors="replace").split("\n"), start=1))
        if path.endswith(".py"):
            fragments += copy.get_source(path).string_literals
        normalized = [(line, normalize_name(fragment)) for line, fragment in fragments]
        lines = {line for line, fragment in normalized if any(t in fragment for t in long_texts)}
        locations += [f"{path}, line {line}" for line in sorted(lines)]
    return files, locations


def _erase_from_module(copy: WorkingCopy, intent: int, erased: set[str]) -> None:
    untouched = copy.list_untouched(intent)
    generated = copy.manifest.generated[intent].keys() & copy.get_module(intent).assignments
    for variable in sorted(generated):
        source = copy.get_module(intent)
        spec = statements.parse_spec(source, variable, copy.original_member_ids)
        if spec is None or spec.intent not in copy.manifest.members:
            continue
        new_spec = _erase_from_spec(spec, erased)
        if new_spec == spec or (new_spec is None and variable in source.referenced_names):
            continue
        if variable in untouched:
            copy.write_generated(intent, variable, new_spec)
        else:
            copy.write_spec(source, variable, new_spec)


def _erase_from_spec(spec: Spec, erased: set[str]) -> Spec | None:
    """Return None if no text remains. Keyword phrases are frequent terms, not messages."""

    def filter_texts(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(text for text in texts if normalize_name(text) not in erased)

    if isinstance(spec, SimilarSpec):
        return replace(spec, phrases=phrases) if (phrases := filter_texts(spec.phrases)) else None
    if isinstance(spec, NeighboursSpec):
        anchors = filter_texts(spec.anchors)
        return replace(spec, anchors=anchors, unlike=filter_texts(spec.unlike)) if anchors else None
    return spec
