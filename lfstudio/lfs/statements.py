"""Specs and intents as Python statements: rendering, parsing, and their imports.

The output is stable under ruff at any line length from 88 to 100: what exceeds 88 columns is split
with a trailing comma, which a formatter keeps. Users' text appears only inside literals, with
non-printable characters escaped.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rich.cells import cell_len

from lfstudio.core.errors import LFError
from lfstudio.core.serialization import to_dict
from lfstudio.core.taxonomy import Intent
from lfstudio.lfs.source import SourceFile
from lfstudio.lfs.specs import SPEC_CLASSES, Spec, make_spec

MIN_LINE_LENGTH = 88
MAX_LINE_LENGTH = 100
INDENT = "    "

_POSITIONAL_ARGUMENTS = ("phrases", "anchors", "pattern")
_NAMES_BY_MODULE = {"lfstudio": set(SPEC_CLASSES), ".intents": {"Intent"}}


def parse_spec(source: SourceFile, variable: str, member_ids: Mapping[str, int]) -> Spec | None:
    """Return a variable's spec without executing the module, or None unless it is all literals."""
    match source.assignments[variable].value:
        case ast.Call(ast.Name(kind), [ast.Attribute(ast.Name("Intent"), member), *args], keywords):
            with suppress(ValueError, LFError):
                kwargs = {str(node.arg): ast.literal_eval(node.value) for node in keywords}
                intent = member_ids.get(member)
                return make_spec(kind, intent, *map(ast.literal_eval, args), **kwargs)
    return None


def set_statement(
    source: SourceFile, variable: str, spec: Spec | None, members: Mapping[int, str]
) -> SourceFile:
    """Replace or append the variable's statement, or delete it if `spec` is None."""
    if spec is None:
        return _update_imports(source.remove_statement(source.assignments[variable]), source)
    node = source.assignments.get(variable)
    if not node and variable in get_reserved_names(source):
        raise LFError(f"{source.path} already uses the name {variable!r}. Choose another.")
    has_comments = bool(node and source.find_inner_comments(node))
    code = render_lf(variable, spec, members[spec.intent], expand=has_comments)
    if node and code == source.get_code(node):
        return source
    edited = source.replace_statement(node, code) if node else source.append_statement(code)
    return _update_imports(edited, source)


def get_reserved_names(source: SourceFile) -> set[str]:
    """Return the module's top-level names, and those that an LF statement needs."""
    return {*source.defined_names, *SPEC_CLASSES, "Intent"}


def _update_imports(source: SourceFile, previous: SourceFile) -> SourceFile:
    """Import the names that `source` newly references, and remove those that it no longer does."""
    added = source.referenced_names - previous.referenced_names
    removed = previous.referenced_names - source.referenced_names
    for module, names in _NAMES_BY_MODULE.items():
        if names & (added | removed):
            source = _edit_import(source, module, names & added, names & removed)
    return source


def _edit_import(source: SourceFile, module: str, added: set[str], removed: set[str]) -> SourceFile:
    body = source.tree.body
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    existing = [node for node in imports if _get_import_module(node).endswith(module)]
    added = added - {alias.asname or alias.name for node in existing for alias in node.names}
    if collisions := added & source.defined_names:
        raise LFError(
            f"{source.path} defines the name {min(collisions)!r}, which this LF needs to import. "
            "Rename it there, or move that code to another module."
        )
    if existing:
        node = existing[0]
        old_names = sorted(ast.unparse(alias) for alias in node.names)
        names = sorted({*old_names, *added} - removed)
        if not names:
            return source.remove_statement(node)
        code = f"from {_get_import_module(node)} import {', '.join(names)}"
        return source if names == old_names else source.replace_statement(node, code)
    if not added:
        return source
    # A new import gets its own section, after the leading imports that sort before it.
    first_code = next((n for n in body if n not in imports and n is not source.docstring), body[-1])
    leading = [node for node in imports if node.lineno < first_code.lineno]
    if not module.startswith("."):
        leading = [node for node in leading if not _get_import_module(node).startswith(".")]
    previous = leading[-1] if leading else source.docstring
    line = f"from {module} import {', '.join(sorted(added))}\n"
    return source.insert_lines(previous, f"\n{line}" if previous else f"{line}\n")


def _get_import_module(node: ast.Import | ast.ImportFrom) -> str:
    return "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""


def render_lf(variable: str, spec: Spec, member: str, expand: bool) -> str:
    """Render the statement that defines an LF. With `expand`, each text has its own line."""
    arguments = [
        ("" if name in _POSITIONAL_ARGUMENTS else f"{name}=", value)
        for name, value in to_dict(spec).items()
        if value and name != "intent"
    ]
    opening = f"{variable} = {spec.kind}("
    inline = [f"Intent.{member}", *(prefix + _render_inline(value) for prefix, value in arguments)]
    if not expand and cell_len(line := f"{opening}{', '.join(inline)})") <= MIN_LINE_LENGTH:
        return line
    lines = [line for prefix, value in arguments for line in _render_lines(prefix, value, expand)]
    return "\n".join([opening, f"{INDENT}Intent.{member},", *lines, ")"])


def render_docstring(intent: Intent) -> str:
    """Render a module's docstring from the intent's name and description."""
    text = f"{intent.name}: {intent.description}" if intent.description else intent.name
    text = " ".join(text.split())
    text += "" if text.endswith((".", "?", "!", "。")) else "."
    lines = [_escape_text(line.strip(), "") for line in _wrap_text(text, MIN_LINE_LENGTH - 5)]
    lines = [line.replace('"""', '\\"\\"\\"') for line in lines if line]
    if lines[0].startswith('"'):
        lines[0] = "\\" + lines[0]
    return '"""' + "\n".join(lines) + ('"""' if len(lines) == 1 else '\n"""')


def render_intent_enum(member_ids: Mapping[str, int]) -> str:
    """Render the class `Intent`. A member that repeats an id is written as an alias."""
    lines = ["class Intent(IntEnum):", f'{INDENT}"""The permanent id of each intent."""', ""]
    previous_members: dict[int, str] = {}
    for member, id_ in member_ids.items():
        value = previous_members.get(id_, id_)
        line = f"{INDENT}{member} = {value}"
        wrapped = f"{INDENT}{member} = (\n{INDENT * 2}{value}\n{INDENT})"
        lines.append(line if cell_len(line) <= MAX_LINE_LENGTH else wrapped)
        previous_members[id_] = member
    return "\n".join(lines)


def _render_inline(value: Any, depth: int = 1) -> str:
    """An argument has `depth` 1. The only string at that depth is a pattern, which is raw."""
    if isinstance(value, str):
        return _render_string(value, raw=depth == 1)
    if not isinstance(value, Mapping | Sequence):
        return repr(float(value))
    opening, items, closing = _split_collection(value)
    inline = ", ".join(key + _render_inline(item, depth + 1) for key, item in items)
    return f"{opening}{inline}{closing}"


def _render_lines(prefix: str, value: Any, expand: bool, depth: int = 1) -> list[str]:
    indent, inner = INDENT * depth, INDENT * (depth + 1)
    line = f"{indent}{prefix}{_render_inline(value, depth)},"
    if isinstance(value, str):
        if cell_len(line) <= MAX_LINE_LENGTH:
            return [line]
        # Parentheses around adjacent literals show that no comma is missing.
        parts = _wrap_text(value, MIN_LINE_LENGTH - len(inner) - 1)
        lines = [inner + _render_inline(part, depth) for part in parts]
        return [f"{indent}(", *lines, f"{indent}),"]
    fits_inline = not expand and cell_len(line) <= MIN_LINE_LENGTH
    if fits_inline or not isinstance(value, Mapping | Sequence) or not value:
        return [line]
    opening, items, closing = _split_collection(value)
    lines = [line for key, item in items for line in _render_lines(key, item, expand, depth + 1)]
    return [f"{indent}{prefix}{opening}", *lines, f"{indent}{closing},"]


def _split_collection(value: Any) -> tuple[str, list[tuple[str, Any]], str]:
    """Return the opening bracket, each item after its rendered key, and the closing bracket."""
    if isinstance(value, Mapping):
        return "{", [(f"{_render_string(key)}: ", item) for key, item in value.items()], "}"
    return "[", [("", item) for item in value], "]"


def _render_string(text: str, raw: bool = False) -> str:
    """Use double quotes, unless single quotes need fewer escapes."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    trailing_backslash_count = len(text) - len(text.rstrip("\\"))
    if raw and text.isprintable() and quote not in text and trailing_backslash_count % 2 == 0:
        return f"r{quote}{text}{quote}"
    return quote + _escape_text(text, quote) + quote


def _escape_text(text: str, quote: str) -> str:
    """`repr` escapes backslashes, line breaks, and control and bidirectional characters."""
    return "".join("\\" + char if char == quote else repr(char)[1:-1] for char in text)


def _wrap_text(text: str, width: int) -> Iterator[str]:
    """Yield parts whose literals fit `width`, split after a space or "|" where possible."""
    line = ""
    for word in re.findall(r"[^ |]+[ |]?|[ |]", text):
        for part in word if cell_len(_render_string(word)) > width else [word]:
            if cell_len(_render_string(line + part)) > width:
                yield line
                line = ""
            line += part
    yield line
