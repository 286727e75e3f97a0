"""Messages and labelled examples from a file or a DataFrame."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from lfstudio.core.errors import InputError
from lfstudio.core.hashing import hash_text
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import normalize_name
from lfstudio.io.rows import ID_COLUMNS, LABEL_COLUMNS, format_cell
from lfstudio.io.tables import Table, TableSource, read_table

_PREVIEW_ROW_COUNT = 5
_PREVIEW_CELL_LENGTH = 300
# The fields under which a record lists all the texts of one intent.
_GROUP_COLUMNS = ("variations", "patterns", "examples", "utterances", "training_phrases")
# Rasa's [Paris](city), [Paris]{"entity": "city"} and [Paris][{"entity": "city"}, ...].
_RASA_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\{[^\[\]]+\])")


class Message(NamedTuple):
    """`columns` holds the row's other cells, as JSON-compatible values."""

    id: str
    text: str
    columns: dict[str, Any]


@dataclass(frozen=True)
class MessageFile:
    """Messages that can be iterated once, in file order."""

    table: Table
    text_column: str
    id_column: str | None

    @property
    def skipped(self) -> dict[str, int]:
        """Skipped row counts by reason. Complete after iteration."""
        return dict(self.table.skipped)

    def __iter__(self) -> Iterator[Message]:
        occurrences: Counter[int] = Counter()
        for row in self.table:
            if self.text_column not in row.cells:
                self.table.skipped[f"rows without the column {self.text_column!r}"] += 1
                continue
            text = row.get_text(self.text_column)
            id_ = "" if self.id_column is None else row.get_id(self.id_column)
            if not id_:
                key = hash_text(text)
                occurrences[key] += 1
                id_ = f"t{key:016x}-{occurrences[key]}"
            columns = row.cells.copy()
            del columns[self.text_column]
            if self.id_column is not None:
                columns.pop(self.id_column, None)
            yield Message(id_, text, columns)


@serializable("header rows text_column id_column")
@dataclass(frozen=True)
class FilePreview:
    """A file's first rows. `text_column` is None if the user has to choose it."""

    header: list[str]
    rows: list[list[str]]
    text_column: str | None
    id_column: str | None


class Example(NamedTuple):
    text: str
    labels: tuple[str, ...]


class ExampleList(list[Example]):
    """Examples in file order, with the skipped row counts by reason."""

    def __init__(self, examples: Iterable[Example], skipped: dict[str, int]) -> None:
        super().__init__(examples)
        self.skipped = skipped


def read_messages(
    source: TableSource, text_column: str | None = None, id_column: str | None = None
) -> MessageFile:
    """Open `source` and resolve its columns.

    A missing id is generated from the text's hash and occurrence; with `id_column=""`, every id.
    """
    table = read_table(source, [text_column, id_column])
    text_column = table.select_text_column(text_column)
    if id_column is None:
        return MessageFile(table, text_column, table.find_column(ID_COLUMNS))
    id_column = table.require_column(id_column, "id") if id_column else None
    return MessageFile(table, text_column, id_column)


def preview_file(source: TableSource) -> FilePreview:
    table = read_table(source)
    candidates = table.find_text_candidates()
    rows = [
        [format_cell(row.cells.get(name))[:_PREVIEW_CELL_LENGTH] for name in table.header]
        for row in table.sample[:_PREVIEW_ROW_COUNT]
    ]
    text_column = candidates[0] if len(candidates) == 1 else None
    return FilePreview(table.header, rows, text_column, table.find_column(ID_COLUMNS))


def read_examples(
    source: TableSource, text_column: str | None = None, label_column: str | None = None
) -> ExampleList:
    """Read examples or a test set. Labels that differ in case or spacing get one spelling."""
    table = read_table(source, [text_column, label_column, *_GROUP_COLUMNS])
    group_column = None if text_column else _find_group_column(table)
    if label_column is not None:
        label_column = table.require_column(label_column, "label")
    else:
        names = (*LABEL_COLUMNS, "name") if group_column else LABEL_COLUMNS
        label_column = table.find_column(names)
    if label_column is None:
        message = f"{table.name} has no column named 'label' or 'intent'."
        raise table.make_column_error(message, "label", "missing")

    if group_column is None:
        text_column = table.select_text_column(text_column, label_column)
        rows = [Example(row.get_text(text_column), row.get_labels(label_column)) for row in table]
    else:
        rows = _split_joint_intents(list(_read_groups(table, group_column, label_column)))
    examples = []
    for example in rows:
        if not example.text.strip():
            table.skipped["rows without a text"] += 1
        elif not example.labels:
            table.skipped["rows without a label"] += 1
        else:
            examples.append(example)
    if not examples:
        cause = f"{table.name} has no row with both a text and a label."
        raise InputError(f"{cause} Fill in the column {label_column!r}.")
    return ExampleList(_unify_labels(examples), dict(table.skipped))


def _find_group_column(table: Table) -> str | None:
    for column in table.find_columns(_GROUP_COLUMNS):
        for row in table.sample:
            value = row.cells.get(column)
            if isinstance(value, list | dict) or str(value).lstrip().startswith("- "):
                return column
    return None


def _read_groups(table: Table, group_column: str, label_column: str) -> Iterator[Example]:
    for row in table:
        labels = row.get_labels(label_column)
        texts = _parse_group(row.cells.get(group_column))
        if not labels:
            table.skipped["entries that are not intents"] += 1
        elif not texts:
            table.skipped["intents without examples"] += 1
        else:
            for text in texts:
                item = row._replace(cells={group_column: text})
                yield Example(item.get_text(group_column), labels)


def _parse_group(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, str):
        lines = filter(None, map(str.strip, value.split("\n")))
        return [_strip_entities(line.removeprefix("-")) for line in lines]
    return [
        _strip_entities(str(item.get("text", ""))) if isinstance(item, dict) else item
        for item in (value if isinstance(value, list) else [])
    ]


def _strip_entities(text: str) -> str:
    return _RASA_ENTITY.sub(r"\1", text).strip()


def _split_joint_intents(examples: list[Example]) -> list[Example]:
    """Split Rasa's "a+b", but only if both parts are intents, so that "c++" stays whole."""
    names = {normalize_name(label) for example in examples for label in example.labels}

    def split_label(label: str) -> list[str]:
        parts = [part.strip() for part in label.split("+")]
        return parts if names.issuperset(map(normalize_name, parts)) else [label]

    return [
        Example(text, tuple(part for label in labels for part in split_label(label)))
        for text, labels in examples
    ]


def _unify_labels(examples: list[Example]) -> Iterator[Example]:
    """Use each label's most frequent spelling, which doesn't depend on the row order."""
    counts = Counter(label for example in examples for label in example.labels)
    ranked_labels = sorted(counts, key=lambda label: (counts[label], label))
    labels_by_key = {normalize_name(label): label for label in ranked_labels}
    spellings = {label: labels_by_key[normalize_name(label)] for label in counts}
    for text, labels in examples:
        yield Example(text, tuple(dict.fromkeys(spellings[label] for label in labels)))
