"""Row readers for plain text, CSV, TSV, JSON, JSON Lines and YAML."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from lfstudio.core import settings
from lfstudio.core.errors import InputError
from lfstudio.io import rows
from lfstudio.io.rows import NumberedCells, Row
from lfstudio.io.streams import open_text, read_lines

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_MAX_SNIFFED_LENGTH = 500  # per line: the sniffer's patterns are quadratic in it
_ANY_DELIMITER = re.compile(f"[{_DELIMITERS}]")
_UNSPACED_DELIMITER = re.compile(rf"[{_DELIMITERS}]\S")  # prose has a space after its commas
_RECORD_KEYS = ("nlu", "intents", "messages", "examples", "data", "records", "rows", "items")
_BLOCK_SIZE = 2**18
_WHITESPACE = re.compile(r"\s*")
_ITEM_GAP = re.compile(r"[\s,]*")


def read_plain_text(path: Path, _: Collection[str], skipped: Counter[str]) -> Iterator[Row]:
    """Read one message per line."""
    with open_text(path) as file:
        records = enumerate(([line.removesuffix("\n")] for line in read_lines(file, path)), 1)
        yield from rows.apply_header(f"{path}, line", ["text"], records, skipped)


def read_csv(path: Path, known_names: Collection[str], skipped: Counter[str]) -> Iterator[Row]:
    """Read the rows below the header, whose line determines the delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), settings.MAX_LINE_LENGTH))
    with open_text(path) as file:
        head = list(islice(read_lines(file, path), rows.HEADER_SEARCH_ROWS))
        split_lines = [
            _ANY_DELIMITER.split(line.replace('"', ""), settings.MAX_COLUMNS) for line in head
        ]
        header_index = rows.find_header(split_lines, known_names)
        if header_index is None:
            start = next((index for index, line in enumerate(head) if line.strip()), 0)
            dialect = _sniff_dialect(head[start:])
        else:  # the header alone: with messages in the sample, the sniffer misreads some tables
            start = header_index
            dialect = _sniff_dialect(head[start : start + 1])
        skipped += Counter({"lines above the header": start})

        # TSV and single-column files are often unquoted, and a message may start with a quote.
        if dialect["delimiter"] in ("\t", _NO_DELIMITER):
            try:
                for _ in _parse_csv(file, path, start, dialect):
                    pass
            except InputError:
                dialect["quoting"] = csv.QUOTE_NONE
        records = _parse_csv(file, path, start, dialect)
        header = next(records, (0, []))[1]
        if header_index is None and len(header) == 1:
            _check_single_column(head[start:], path)
            header, records = ["text"], _parse_csv(file, path, start, dialect)
        yield from rows.apply_header(f"{path}, line", header, records, skipped)


def _sniff_dialect(lines: list[str]) -> dict[str, Any]:
    sample = "\n".join(line.rstrip("\n")[:_MAX_SNIFFED_LENGTH] for line in lines)
    try:
        dialect = csv.Sniffer().sniff(sample, _DELIMITERS)
    except csv.Error:
        return {"delimiter": _NO_DELIMITER}
    # In a single-column file, the sniffer can take the messages' commas for delimiters.
    if not dialect.delimiter or dialect.delimiter not in lines[0]:
        return {"delimiter": _NO_DELIMITER}
    return {"delimiter": dialect.delimiter, "skipinitialspace": dialect.skipinitialspace}


def _check_single_column(lines: list[str], path: Path) -> None:
    """Reject a table with a title and an unknown header, which would be read as plain lines."""
    if 2 * sum(bool(_UNSPACED_DELIMITER.search(line)) for line in lines[1:]) > len(lines):
        message = f"Can't find the header of {path}: no column is named 'text'."
        alternative = "if each line is one message, use the suffix .txt"
        hint = f"Name the messages' column with --text-column or, {alternative}."
        raise InputError(message, code="header_not_found", hint=hint, path=path)


def _parse_csv(file: TextIO, path: Path, start: int, dialect: dict[str, Any]) -> NumberedCells:
    """Rewind `file` and yield its records from the line index `start`, with their line numbers."""
    file.seek(0)
    reader = csv.reader(islice(read_lines(file, path), start, None), strict=True, **dialect)
    number = start + 1
    try:
        for cells in reader:
            if dialect["delimiter"] == _NO_DELIMITER:
                cells = [_NO_DELIMITER.join(cells)]
            yield number, list(map(rows.unescape_formula, cells))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number} has a quote that isn't closed or doubled ({error}). "
            'Put the text in double quotes, and write a quote inside it as "".'
        ) from error


def read_json(path: Path, known_names: Collection[str], skipped: Counter[str]) -> Iterator[Row]:
    """Read an array's items, concatenated values, or the records inside a single object."""
    with open_text(path) as file:
        values = _parse_json(file, path)
        head = list(islice(values, 2))
        records: Iterable[Any] = (value for value, _ in chain(head, values))
        if len(head) == 1 and not head[0][1]:
            records = _extract_records(head[0][0], known_names)
        yield from _convert_records(records, path, skipped)


def _parse_json(file: TextIO, path: Path) -> Iterator[tuple[Any, bool]]:
    """Yield each top-level value, or item of a top-level array, and whether it is an item."""
    # Not ijson: it rejects NaN, raw tabs and 20-digit ids, corrupts truncated emoji, and reports
    # no line numbers.
    decoder = json.JSONDecoder(strict=False)
    buffer, index, line_number, is_in_array = "", 0, 1, False
    while True:
        if gap := (_ITEM_GAP if is_in_array else _WHITESPACE).match(buffer, index):
            index = gap.end()
        if buffer.startswith("]" if is_in_array else "[", index):
            index, is_in_array = index + 1, not is_in_array
            continue
        try:
            value, index = decoder.raw_decode(buffer, index)
        except RecursionError:
            raise rows.make_nesting_error(str(path)) from None
        except ValueError as error:  # invalid, or only incomplete: retry with a longer buffer
            size = len(buffer) - index
            if block := file.read(min(max(size, _BLOCK_SIZE), settings.MAX_JSON_VALUE - size)):
                line_number += buffer.count("\n", 0, index)
                buffer, index = buffer[index:] + block, 0
                continue
            if not size and not is_in_array:
                return
            line_number += buffer.count("\n", 0, getattr(error, "pos", index))
            problem = f"is not valid JSON ({getattr(error, 'msg', 'a number is too long')})"
            if size >= settings.MAX_JSON_VALUE:
                problem += (
                    f", or is in a value over the limit of {settings.MAX_JSON_VALUE:,} characters. "
                    "A top-level array and JSON Lines may be any length"
                )
            raise InputError(f"{path}, line {line_number} {problem}.") from error
        yield value, is_in_array


def read_yaml(path: Path, known_names: Collection[str], skipped: Counter[str]) -> Iterator[Row]:
    import yaml

    # The base loader reads every scalar as a string, so intents named "yes" or "007" stay so.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    with open_text(path) as file:
        text = file.read(settings.MAX_YAML_SIZE + 1)
    try:
        if len(text) > settings.MAX_YAML_SIZE or _exceeds_yaml_size(yaml.parse(text, loader), path):
            raise InputError(
                f"{path} is larger than the limit of {settings.MAX_YAML_SIZE:,} characters, "
                "with its aliases expanded. Split it, or save it as CSV or JSON Lines."
            )
        documents = list(yaml.load_all(text, loader))
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path} is not valid YAML ({cause}).") from error
    records = chain.from_iterable(_extract_records(root, known_names) for root in documents)
    return _convert_records(records, path, skipped)


def _exceeds_yaml_size(events: Iterable[Any], path: Path) -> bool:
    """Detect exponential alias expansion, and reject deep nesting, before any node is built."""
    import yaml

    anchor_sizes: dict[str | None, int] = {}
    stack: list[tuple[str | None, int]] = []
    size = 0
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = stack.pop()
            anchor_sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            anchor_sizes[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            size += anchor_sizes.get(event.anchor, 0)
        if len(stack) > settings.MAX_NESTING:
            raise rows.make_nesting_error(str(path))
        if size > settings.MAX_YAML_SIZE:
            return True
    return False


def _convert_records(records: Iterable[Any], path: Path, skipped: Counter[str]) -> Iterator[Row]:
    origin = f"{path}, record"
    for number, record in enumerate(records, 1):
        if isinstance(record, str):
            yield rows.normalize_row(origin, number, {"text": record})
        elif record is None or record == {}:
            skipped["empty rows"] += 1
        elif isinstance(record, dict):
            yield rows.normalize_row(origin, number, record)
        else:
            advice = 'Write each record like {"text": "Where is my order?"}.'
            raise InputError(f"{origin} {number} is neither a string nor an object. {advice}")


def _extract_records(document: Any, known_names: Collection[str]) -> Iterable[Any]:
    """Handle a list, a list under a key, a table as pandas writes it, or a single record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document or None]
    fields = {rows.normalize_column_name(str(key)): value for key, value in document.items()}
    if isinstance(fields.get("text"), str):
        return [document]
    if tables := {
        key: value
        for key, value in fields.items()
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    }:
        longest = max(tables.values(), key=len)
        return next((tables[key] for key in _RECORD_KEYS if key in tables), longest)
    match fields:
        case {"columns": list(header), "data": list(data)}:  # pandas' orient="split"
            return [
                dict(zip(map(str, header), row, strict=False)) if isinstance(row, list) else row
                for row in data
            ]
    records: dict[Any, dict[str, Any]] = {}
    if any(isinstance(fields.get(name), list | dict) for name in known_names):  # orient="columns"
        for name, column in document.items():
            if isinstance(column, list | dict):
                for key, value in column.items() if isinstance(column, dict) else enumerate(column):
                    records.setdefault(key, {})[name] = value
    return records.values() or [document]
