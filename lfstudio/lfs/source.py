"""A Python module's source, edited one statement at a time so that the rest stays unchanged."""

import ast
import io
import tokenize
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.util import decode_source
from itertools import accumulate
from typing import Self

from lfstudio.core.errors import LFError
from lfstudio.lfs.manifest import Files
from lfstudio.lfs.specs import SPEC_CLASSES


@dataclass(frozen=True)
class SourceFile:
    """`text` has LF line endings; `encode` restores the file's own. Edits return a copy."""

    path: str
    text: str
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def decode(cls, path: str, content: bytes) -> Self:
        try:
            text = decode_source(content)
        except (SyntaxError, UnicodeDecodeError) as error:
            raise LFError(f"{path} can't be read: {error}. Save it as UTF-8.") from error
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        return cls(path, text, encoding, "\r\n" if b"\r\n" in content else "\n")

    def encode(self) -> bytes:
        return self.text.replace("\n", self.newline).encode(self.encoding, "backslashreplace")

    @cached_property
    def tree(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text, self.path)
        except (SyntaxError, ValueError) as error:
            location = f"{self.path}, line {getattr(error, 'lineno', None) or 1}"
            raise LFError(f"{location}: {error.args[0]}. Fix the module and try again.") from error

    @cached_property
    def assignments(self) -> dict[str, ast.Assign | ast.AnnAssign]:
        """For each variable, the last top-level statement that assigns to it alone."""
        assignments: dict[str, ast.Assign | ast.AnnAssign] = {}
        for node in self.tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                    assignments[name] = node
        return assignments

    @cached_property
    def defined_names(self) -> set[str]:
        """The names that the top level assigns, defines or imports."""
        names = set(self.assignments)
        for node in self.tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                names.add(node.name)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names.update(alias.asname or alias.name for alias in node.names)
        return names

    @cached_property
    def referenced_names(self) -> set[str]:
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Load)}

    @cached_property
    def imported_names(self) -> set[str]:
        """Every component of every dotted name in an import, except imports from lfstudio."""
        dotted_names = []
        for node in ast.walk(self.tree):
            module = getattr(node, "module", None) or ""
            if isinstance(node, ast.Import | ast.ImportFrom) and module != "lfstudio":
                dotted_names += [module, *(alias.name for alias in node.names)]
        return {part for name in dotted_names for part in name.split(".")}

    @property
    def string_literals(self) -> list[tuple[int, str]]:
        """The line and value of each string constant."""
        constants = (node for node in ast.walk(self.tree) if isinstance(node, ast.Constant))
        return [(node.lineno, node.value) for node in constants if isinstance(node.value, str)]

    @cached_property
    def comments(self) -> dict[int, tokenize.TokenInfo]:
        """The comment tokens by line."""
        if "#" not in self.text:
            return {}
        tokens = tokenize.generate_tokens(io.StringIO(self.text).readline)
        return {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}

    @property
    def docstring(self) -> ast.stmt | None:
        return self.tree.body[0] if ast.get_docstring(self.tree) is not None else None

    def get_code(self, node: ast.stmt) -> str:
        start, end = self._get_span(node)
        return self.text[start:end]

    def find_inner_comments(self, node: ast.stmt) -> list[int]:
        """Return the lines of a statement, except its last, that have a comment."""
        return [line for line in range(node.lineno, _get_end_line(node)) if line in self.comments]

    def has_comment(self, node: ast.stmt) -> bool:
        """Return whether a comment is inside, after or directly above a statement."""
        return not self.comments.keys().isdisjoint(range(node.lineno - 1, _get_end_line(node) + 1))

    def replace_statement(self, node: ast.stmt, code: str) -> Self:
        """An inner comment stays with its line, or moves above `code` if that line is gone."""
        lines = code.split("\n")
        indices = {_normalize_line(line): i for i, line in reversed(list(enumerate(lines)))}
        orphans = []
        for line_number in self.find_inner_comments(node):
            comment = self.comments[line_number].string
            # A comment describes the code on its line, or else the next line that has code.
            following = map(self._get_line_code, range(line_number, _get_end_line(node) + 1))
            target = next(filter(None, following), "")
            index = indices.pop(target, None)
            if index is None or index == len(lines) - 1:
                orphans.append(f"{comment}\n")
            elif self._get_line_code(line_number):
                lines[index] += f"  {comment}"
            else:
                indices[target] = index
                *above, line = lines[index].split("\n")
                indent = line[: len(line) - len(line.lstrip())]
                lines[index] = "\n".join([*above, indent + comment, line])
        start, end = self._get_span(node)
        line_start = self._line_offsets[node.lineno - 1]
        parts = (self.text[:line_start], *orphans, self.text[line_start:start], "\n".join(lines))
        return replace(self, text="".join(parts) + self.text[end:])

    def remove_statement(self, node: ast.stmt) -> Self:
        """Comments around the statement stay."""
        start, end = self._get_span(node)
        before = self.text[:start]
        after = self.text[end:].lstrip(" \t;")
        if node.col_offset:
            return replace(self, text=before + after)
        after = after.removeprefix("\n")
        head, tail = before.rstrip("\n"), after.lstrip("\n")
        if not after.strip():
            return replace(self, text=f"{head}\n" if before.strip() else "")
        if before.endswith("\n\n") and after.startswith("\n"):
            newline_count = max(len(before) - len(head), len(after) - len(tail) + 1)
            return replace(self, text=head + "\n" * newline_count + tail)
        return replace(self, text=before + after)

    def insert_lines(self, after: ast.stmt | None, code: str) -> Self:
        """Insert `code` below the statement `after`, or at the top if that is None."""
        offset = self._line_offsets[_get_end_line(after)] if after else 0
        before = self.text[:offset]
        separator = "\n" if before and not before.endswith("\n") else ""
        return replace(self, text=before + separator + code + self.text[offset:])

    def append_statement(self, code: str) -> Self:
        """Blank lines precede `code` as a formatter would write them."""
        last = self.tree.body[-1] if self.tree.body else None
        separator = "\n\n\n" if isinstance(last, ast.FunctionDef | ast.ClassDef) else "\n\n"
        before = self.text.rstrip("\n") + separator if self.text.strip() else ""
        return replace(self, text=f"{before}{code}\n")

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_offsets(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines)]

    def _get_span(self, node: ast.stmt) -> tuple[int, int]:
        start = self._get_offset(node.lineno, node.col_offset)
        return start, self._get_offset(_get_end_line(node), node.end_col_offset or 0)

    def _get_offset(self, line: int, byte_column: int) -> int:
        """`ast` counts columns in UTF-8 bytes."""
        prefix = self._lines[line - 1].encode()[:byte_column].decode()
        return self._line_offsets[line - 1] + len(prefix)

    def _get_line_code(self, line: int) -> str:
        end = self.comments[line].start[1] if line in self.comments else None
        return _normalize_line(self._lines[line - 1][:end])


def is_declarative(files: Files) -> bool:
    """Return whether `files` alone determine the votes, without executing them.

    That holds when the modules import only each other, `lfstudio` and `enum`, and call only the
    declarative kinds. Any other code might read a file, the clock or the network.

    >>> is_declarative({"a.py": b"words = keyword(Intent.A, ['card'])"})
    True
    >>> is_declarative({"a.py": b"words = keyword(Intent.A, open('words.txt'))"})
    False
    """
    return all(_is_declarative_module(files[path]) for path in files if path.endswith(".py"))


@lru_cache(maxsize=4096)
def _is_declarative_module(content: bytes) -> bool:
    try:
        tree = SourceFile.decode("", content).tree
    except LFError:
        return False
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name)) if name in SPEC_CLASSES or name == "collect_lfs":
                continue
            case ast.ImportFrom(module, level=level) if level or module in ("lfstudio", "enum"):
                continue
            case ast.Call() | ast.Import() | ast.ImportFrom():
                return False
    return True


def _get_end_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def _normalize_line(line: str) -> str:
    return line.strip().rstrip(",").replace("'", '"')
