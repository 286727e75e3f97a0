"""The row that every format is parsed into, header detection, and cell conversion."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from lfstudio.core.errors import InputError
from lfstudio.core.settings import MAX_COLUMNS, MAX_ID_LENGTH, MAX_MESSAGE_LENGTH, MAX_NESTING

# Conventional column names, in order of preference.
TEXT_COLUMNS = (
    *("text", "message", "query", "utterance", "sentence", "body"),
    *("texts", "messages", "queries", "utterances", "sentences", "content", "question"),
    *("message_text", "message_body", "customer_message", "tweet", "tweet_text", "full_text"),
)
ID_COLUMNS = ("id", "message_id", "messageid", "msg_id", "tweet_id", "uuid")
LABEL_COLUMNS = ("label", "labels", "intent", "intents", "intent_name", "category", "class", "tag")
LABEL_SEPARATOR = "|"
HEADER_SEARCH_ROWS = 30  # titles and notes may precede the header

_NAME_SEPARATORS = re.compile(r"[\s_\-\ufeff\u200b]+")
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")

type NumberedCells = Iterator[tuple[int, list[Any]]]


class Row(NamedTuple):
    """`origin` and `number` form its location, such as "chats.csv, line" and 7."""

    origin: str
    number: int
    cells: dict[str, Any]

    @property
    def location(self) -> str:
        return f"{self.origin} {self.number}"

    def get_text(self, column: str) -> str:
        """Return the cell verbatim."""
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            message = f"{self.location}: {column!r} holds a list or an object, not a text."
            hint = "Name the column with the messages with --text-column."
            raise InputError(message, code="text_not_scalar", hint=hint, column=column)
        text = format_cell(value)
        if len(text) > MAX_MESSAGE_LENGTH:
            raise InputError(
                f"{self.location} has a text of {len(text):,} characters, and the limit is "
                f"{MAX_MESSAGE_LENGTH:,}. Shorten or remove it."
            )
        return text

    def get_id(self, column: str) -> str:
        """Return the id as it was typed, or "" if there is none."""
        value = self.cells.get(column)
        if isinstance(value, float) and abs(value) >= 2**53:
            problem = f"the id {value} was saved as a number and has lost its last digits."
            message = f"{self.location}: {problem}"
            hint = "Export the ids as text, or name another column with --id-column."
            raise InputError(message, code="id_precision_lost", hint=hint, id=value)
        id_ = format_cell(value).strip()
        if len(id_) > MAX_ID_LENGTH:
            problem = f"has an id longer than the limit of {MAX_ID_LENGTH} characters."
            hint = "Name another column with --id-column."
            raise InputError(f"{self.location} {problem}", code="id_too_long", hint=hint)
        return id_

    def get_labels(self, column: str) -> tuple[str, ...]:
        """Parse a list of labels, or a string that joins them with LABEL_SEPARATOR."""
        value = self.cells.get(column)
        values = value if isinstance(value, list) else format_cell(value).split(LABEL_SEPARATOR)
        if isinstance(value, dict) or any(isinstance(item, list | dict) for item in values):
            raise InputError(
                f"{self.location}: {column!r} must be an intent's name, or a list of names."
            )
        return tuple(filter(None, (" ".join(format_cell(item).split()) for item in values)))


def normalize_column_name(name: str) -> str:
    """
    >>> normalize_column_name(" Message ID")
    'message_id'
    """
    return _NAME_SEPARATORS.sub("_", name).strip("_").casefold()


def find_header(rows: Sequence[Sequence[Any]], known_names: Collection[str]) -> int | None:
    """Return the index of the row with the most `known_names`, or None if no row has one."""
    normalized_rows = [
        [normalize_column_name(cell) for cell in map(format_cell, row) if cell.strip()]
        for row in rows
    ]
    widths = [*map(len, normalized_rows), 0]
    ranks = {}
    for index, cells in enumerate(normalized_rows):
        match_count = len(set(cells).intersection(known_names))
        # A single match below an equally wide row is a value, such as the type "message".
        is_value = match_count == 1 and 1 < len(cells) <= max(widths[:index], default=0)
        if match_count and not is_value:
            # The title "Messages" ranks below the header of a wider table under it.
            ranks[index] = (match_count, len(cells) > 1 and widths[index + 1] > 1)
    return max(ranks, key=ranks.__getitem__, default=None)


def apply_header(
    origin: str, header: list[Any], records: NumberedCells, skipped: Counter[str]
) -> Iterator[Row]:
    """Key each record's cells by `header`, and count the non-data records in `skipped`."""
    names = make_column_names(header, origin)
    unnamed_columns = [name for name, cell in zip(names, header, strict=True) if is_blank([cell])]
    for number, cells in records:
        if is_blank(cells):
            skipped["empty rows"] += 1
        elif cells == ["```"]:
            skipped["Markdown fences"] += 1
        elif cells == header and len(cells) > 1:
            skipped["repeats of the header"] += 1
        elif len(cells) > len(names) and not is_blank(cells[len(names) :]):
            raise InputError(
                f"{origin} {number} has {len(cells)} cells, but the header has {len(names)}. "
                "Put double quotes around a text that contains the delimiter, or name every column."
            )
        else:
            cells_by_name = dict(zip(names, cells, strict=False))
            for name in unnamed_columns:
                if cells_by_name.get(name) in (None, ""):
                    cells_by_name.pop(name, None)
            yield Row(origin, number, cells_by_name)


def make_column_names(header: Sequence[Any], origin: str) -> list[str]:
    """
    >>> make_column_names(["text", None, "text"], "chats.csv, line")
    ['text', 'column 2', 'text (2)']
    """
    if len(header) > MAX_COLUMNS:
        cause = f"{origin} 1 has more than the limit of {MAX_COLUMNS:,} columns."
        raise InputError(f"{cause} Remove those that you don't need.")
    occurrences: Counter[str] = Counter()
    names = []
    for number, cell in enumerate(header, 1):
        name = format_cell(cell).strip() or f"column {number}"
        occurrences[name] += 1
        names.append(name if occurrences[name] == 1 else f"{name} ({occurrences[name]})")
    return names


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(map(str.strip, map(format_cell, cells)))


def format_cell(value: Any) -> str:
    """Format a value as it was typed: the number 7.0 is "7"."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def escape_formula(cell: str) -> str:
    """Prevent CSV injection, reversibly: a spreadsheet doesn't evaluate a cell after a `'`."""
    return "'" + cell if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def normalize_row(origin: str, number: int, cells: Mapping[Any, Any]) -> Row:
    """Build a row of values that JSON and SQLite can store."""
    try:
        return Row(origin, number, _normalize_value(cells, MAX_NESTING))
    except RecursionError:
        raise make_nesting_error(f"{origin} {number}") from None


def make_nesting_error(location: str) -> InputError:
    return InputError(
        f"{location} is nested deeper than the limit of {MAX_NESTING} levels. Flatten it."
    )


def _normalize_value(value: Any, max_depth: int) -> Any:
    if isinstance(value, str):
        if value.isascii():
            return value
        # A lone surrogate, from an emoji that another program truncated, is invalid in UTF-8.
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if max_depth < 0:
        raise RecursionError
    if isinstance(value, Mapping):
        return {
            _normalize_value(str(key), 0): _normalize_value(item, max_depth - 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_normalize_value(item, max_depth - 1) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Integral):
        return int(value)
    if hasattr(value, "tolist"):
        return _normalize_value(value.tolist(), max_depth - 1)
    return str(value)
