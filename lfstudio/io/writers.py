"""Atomic writers for every output format, selected by the path's suffix."""

import csv
import gzip
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched, chain, count, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from lfstudio.core.arrays import FloatArray
from lfstudio.core.errors import InputError
from lfstudio.core.paths import replace_atomically
from lfstudio.core.settings import EXCEL_CELL_LENGTH, EXCEL_ROWS
from lfstudio.io.rows import LABEL_SEPARATOR, escape_formula
from lfstudio.io.streams import get_format_suffix, is_compressed
from lfstudio.text.spacy_rules import load_tokenizer

type Record = Mapping[str, Any]

_TEXT_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".yml", ".yaml")
ROW_SUFFIXES = (*_TEXT_SUFFIXES, ".parquet", ".xlsx", ".spacy")
MATRIX_SUFFIX = ".npz"

# Rows are converted in small batches: holding a whole row group's slows the garbage collector.
_PARQUET_BATCH_SIZE = 250
_PARQUET_BATCHES_PER_GROUP = 100

_ROWS_PER_SHEET = EXCEL_ROWS - 1  # below the header
_TRUNCATION_MARK = " [cut: too long for Excel]"
_COLUMN_WIDTHS = {"text": 80, "probabilities": 50}
_DEFAULT_COLUMN_WIDTH = 24
# The number format "@" keeps what a reviewer types verbatim: "007", "1/2", "=pay".
_COLUMN_STYLES: dict[str, dict[str, Any]] = {
    "id": {"num_format": "@"},
    "text": {"text_wrap": True},
    "label": {"num_format": "@"},
}

_INVALID_IN_YAML = re.compile(r"[\x00-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")
_RASA_ENTITY_BOUNDARY = re.compile(r"\](?=[(\[{])")

_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def check_suffix(path: Path, suffixes: Sequence[str] = (*ROW_SUFFIXES, MATRIX_SUFFIX)) -> None:
    """Reject an unsupported output format. Call it before computing the output."""
    suffix = get_format_suffix(path)
    if suffix not in suffixes or (is_compressed(path) and suffix not in _TEXT_SUFFIXES):
        advice = f"Use one of these suffixes: {', '.join(suffixes)}."
        raise InputError(f"Can't tell which format to write {path} in. {advice}")


def write_rows(
    path: Path, rows: Iterable[Record], classes: Sequence[str] = (), language: str = "en"
) -> int:
    """Write `rows`, which all have the same keys, and return the file's row count.

    Rasa and spaCy files use `text`, `intent` and `intents`, and omit rows without an intent.
    `classes` are spaCy's categories, and the drop-down list of a workbook's `label` column.
    """
    check_suffix(path, ROW_SUFFIXES)
    writers: dict[str, Callable[[Path, Iterator[Record]], int | None]] = {
        ".jsonl": _write_json_lines,
        ".json": _write_json,
        ".csv": partial(_write_csv, delimiter=","),
        ".tsv": partial(_write_csv, delimiter="\t"),
        ".yml": _write_rasa,
        ".yaml": _write_rasa,
        ".parquet": _write_parquet,
        ".xlsx": partial(_write_workbook, classes=classes),
        ".spacy": partial(_write_doc_bin, classes=classes, language=language),
    }
    counter = count()
    counted_rows = (row for row, _ in zip(rows, counter, strict=False))
    with _replace_output(path) as temporary_path:
        # Only a writer that omits rows returns a count of its own.
        row_count = writers[get_format_suffix(path)](temporary_path, counted_rows)
    return next(counter) if row_count is None else row_count


def write_matrix(
    path: Path, ids: Sequence[str], classes: Sequence[str], chunks: Iterable[FloatArray]
) -> int:
    """Write the arrays `ids`, `classes` and `probabilities`, streaming the last from `chunks`."""
    check_suffix(path, [MATRIX_SUFFIX])
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(ids), len(classes))}
    with (
        _replace_output(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, values in (("ids", ids), ("classes", classes)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.array(values, dtype=str), allow_pickle=False)
        with archive.open("probabilities.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            size = sum(member.write(np.asarray(chunk, "<f4").tobytes()) for chunk in chunks)
        if size != 4 * len(ids) * len(classes):
            raise ValueError(f"chunks don't concatenate to the shape {header['shape']}")
    return len(ids)


@contextmanager
def _replace_output(path: Path) -> Iterator[Path]:
    try:
        with replace_atomically(path) as temporary_path:
            yield temporary_path
    except OSError as error:
        raise InputError(
            f"Can't write {path}: {error.strerror or error}. Fix that, or choose another path."
        ) from error


def _open_output(path: Path, encoding: str = "utf-8") -> TextIO:
    if is_compressed(path):
        return io.TextIOWrapper(gzip.GzipFile(path, "wb", 6), encoding, newline="")
    return path.open("w", encoding=encoding, newline="")


def _peek_header(rows: Iterator[Record]) -> tuple[list[str], Iterator[Record]]:
    first = list(islice(rows, 1))
    return list(first[0]) if first else ["id", "text"], chain(first, rows)


def _format_json_line(row: Record) -> str:
    """Also escape the three line separators that JSON allows but `str.splitlines` splits on."""
    line = _encode_json(row)
    if line.isascii():
        return line
    return line.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def _write_json_lines(path: Path, rows: Iterator[Record]) -> None:
    with _open_output(path) as file:
        file.writelines(_format_json_line(row) + "\n" for row in rows)


def _write_json(path: Path, rows: Iterator[Record]) -> None:
    with _open_output(path) as file:
        file.write("[")
        for index, row in enumerate(rows):
            file.write((",\n" if index else "\n") + _format_json_line(row))
        file.write("\n]\n")


def _flatten_value(value: Any) -> Any:
    if isinstance(value, list | tuple) and not any(isinstance(item, dict) for item in value):
        return LABEL_SEPARATOR.join(map(str, value))
    return _encode_json(value) if isinstance(value, dict | list | tuple) else value


def _write_csv(path: Path, rows: Iterator[Record], delimiter: str) -> None:
    header, rows = _peek_header(rows)
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    with _open_output(path, "utf-8-sig") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(escape_formula, header))
        for row in rows:
            cells = [_flatten_value(row[name]) for name in header]
            writer.writerow(escape_formula(x) if isinstance(x, str) else x for x in cells)


def _write_parquet(path: Path, rows: Iterator[Record]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def infer_type(name: str, sample: Sequence[Record]) -> Any:
        if name == "evidence":
            fields = {"text": pa.string(), "intent": pa.string(), "similarity": pa.float64()}
            return pa.list_(pa.struct(fields))
        value = next((row[name] for row in sample if row[name] is not None), "")
        if isinstance(value, dict):
            return pa.map_(pa.string(), pa.float64())
        return pa.list_(pa.string()) if isinstance(value, list | tuple) else pa.scalar(value).type

    header, rows = _peek_header(rows)
    chunks = map(list, batched(rows, _PARQUET_BATCH_SIZE, strict=False))
    first: list[Record] = next(chunks, [])
    schema = pa.schema({name: infer_type(name, first) for name in header})
    batches = (pa.RecordBatch.from_pylist(chunk, schema) for chunk in chain([first], chunks))
    with pq.ParquetWriter(path, schema) as writer:
        for group in batched(batches, _PARQUET_BATCHES_PER_GROUP, strict=False):
            writer.write_table(pa.Table.from_batches(group))


def _write_workbook(path: Path, rows: Iterator[Record], classes: Sequence[str]) -> None:
    import xlsxwriter

    header, rows = _peek_header(rows)
    choices = classes if "label" in header else ()
    with path.open("wb") as file:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True})
        sheet = _add_sheet(book, header, len(choices))
        for index, row in enumerate(rows):
            if index and index % _ROWS_PER_SHEET == 0:
                sheet = _add_sheet(book, header, len(choices))
            for column, value in enumerate(_flatten_value(row[name]) for name in header):
                _write_cell(sheet, index % _ROWS_PER_SHEET + 1, column, value)
        if choices:
            sheet = book.add_worksheet("intents")
            sheet.very_hidden()
            for index, name in enumerate(choices):
                _write_cell(sheet, index, 0, name)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the wrapped OSError


def _add_sheet(book: Any, header: list[str], choice_count: int) -> Any:
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    bold = book.add_format({"bold": True})
    for column, name in enumerate(header):
        style = book.add_format({"valign": "top", **_COLUMN_STYLES.get(name, {})})
        sheet.set_column(column, column, _COLUMN_WIDTHS.get(name, _DEFAULT_COLUMN_WIDTH), style)
        sheet.write_string(0, column, name, bold)
        if name == "label" and choice_count:
            source = f"=intents!$A$1:$A${choice_count}"
            validation = {"validate": "list", "source": source, "show_error": False}
            sheet.data_validation(1, column, _ROWS_PER_SHEET, column, validation)
    return sheet


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    """Write a string as a text cell, which Excel never evaluates."""
    if not isinstance(value, str):
        sheet.write(row, column, value)
        return
    encoded = value.encode("utf-16-le")
    if len(encoded) > 2 * EXCEL_CELL_LENGTH:
        encoded = encoded[: 2 * (EXCEL_CELL_LENGTH - len(_TRUNCATION_MARK))]
        value = encoded.decode("utf-16-le", "ignore") + _TRUNCATION_MARK
    if value.startswith("<r>") and value.endswith("</r>"):
        # XlsxWriter would treat this string as its own markup, and write it unescaped.
        sheet.write_rich_string(row, column, value[0], value[1], value[2:])
    elif value:
        sheet.write_string(row, column, value)


def _write_rasa(path: Path, rows: Iterator[Record]) -> int:
    """Write each intent's distinct texts. A multi-intent message goes under "a+b"."""
    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        # Rasa would read "[this](that)" as an entity, and "a/b" as a retrieval intent.
        text = _RASA_ENTITY_BOUNDARY.sub("] ", _format_yaml_line(row["text"]))
        name = _format_yaml_line("+".join(sorted(_get_intents(row)))).replace("/", "_")
        if name and text:
            groups[name][text] = None
    with _open_output(path) as file:
        file.write('version: "3.1"\nnlu:' + ("\n" if groups else " []\n"))
        for name, texts in sorted(groups.items()):
            file.write(f"- intent: {_encode_json(name)}\n  examples: |\n")
            file.writelines(f"    - {text}\n" for text in texts)
    return sum(map(len, groups.values()))


def _write_doc_bin(
    path: Path, rows: Iterator[Record], classes: Sequence[str], language: str
) -> int:
    """Write docs with every class in `cats` as 0 or 1, as spaCy's `textcat` requires."""
    from spacy.tokens import DocBin

    tokenizer = load_tokenizer(language)
    docs = DocBin(attrs=["ORTH"], store_user_data=True)
    for row in rows:
        if intents := _get_intents(row):
            doc = tokenizer(row["text"])
            doc.cats = dict.fromkeys(classes, 0.0) | dict.fromkeys(intents, 1.0)
            doc.user_data["id"] = row["id"]
            docs.add(doc)
    docs.to_disk(path)
    return len(docs)


def _get_intents(row: Record) -> list[str]:
    return [] if row["intent"] is None else row["intents"] or [row["intent"]]


def _format_yaml_line(text: str) -> str:
    return " ".join(_INVALID_IN_YAML.sub(" ", text).split())
