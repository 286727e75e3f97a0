"""Any supported file as a table, and the selection of its columns."""

import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lfstudio.core.errors import InputError
from lfstudio.core.settings import MAX_COLUMNS, MAX_ROWS
from lfstudio.io import binary_formats, text_formats
from lfstudio.io.rows import ID_COLUMNS, LABEL_COLUMNS, TEXT_COLUMNS, Row, normalize_column_name
from lfstudio.io.streams import get_format_suffix

if TYPE_CHECKING:
    import pandas as pd

type TableSource = str | PathLike[str] | pd.DataFrame

_SAMPLE_SIZE = 200  # rows from which the columns are listed and inferred
# A reader takes the path, the column names that identify a header, and a counter of skipped rows.
_READERS: dict[str, Callable[[Path, Collection[str], Counter[str]], Iterator[Row]]] = {
    **dict.fromkeys([".csv", ".tsv"], text_formats.read_csv),
    ".txt": text_formats.read_plain_text,
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], text_formats.read_json),
    **dict.fromkeys([".yaml", ".yml"], text_formats.read_yaml),
    **dict.fromkeys([".xlsx", ".xlsm"], binary_formats.read_workbook),
    ".parquet": binary_formats.read_parquet,
}
INPUT_SUFFIXES = tuple(_READERS)


@dataclass(frozen=True)
class Table:
    """Rows that can be iterated once, after which `skipped` is complete.

    `sample` repeats the first rows, and `header` lists their columns. A row may lack a column.
    """

    name: str
    header: list[str]
    sample: list[Row]
    rows: Iterator[Row]
    skipped: Counter[str]

    def __iter__(self) -> Iterator[Row]:
        return self.rows

    def find_columns(self, names: Iterable[str]) -> list[str]:
        """Return the columns that match `names` after normalization, in the order of `names`."""
        keys = map(normalize_column_name, names)
        return [name for key in keys for name in self.header if normalize_column_name(name) == key]

    def find_column(self, names: Iterable[str]) -> str | None:
        return next(iter(self.find_columns(names)), None)

    def require_column(self, name: str, role: str) -> str:
        """Resolve the column that the user named for `role`: "text", "id" or "label"."""
        if column := name if name in self.header else self.find_column([name]):
            return column
        message = f"{self.name} has no column {name!r}."
        raise self.make_column_error(message, role, "unknown", column=name)

    def select_text_column(self, name: str | None, label_column: str | None = None) -> str:
        """Resolve `name` or, without one, return the only candidate."""
        if name is not None:
            return self.require_column(name, "text")
        candidates = [column for column in self.find_text_candidates() if column != label_column]
        if len(candidates) == 1:
            return candidates[0]
        cause = "No column is named 'text'. The first row may not be a header row."
        if candidates:
            cause = f"They could be in {' or '.join(map(repr, candidates))}."
        message = f"Can't tell which column of {self.name} holds the messages. {cause}"
        raise self.make_column_error(message, "text", "ambiguous")

    def find_text_candidates(self) -> list[str]:
        """Return the columns with a conventional text name, or else those that hold sentences."""
        if columns := self.find_columns(["text"]) or self.find_columns(TEXT_COLUMNS):
            return columns + self.find_columns(f"{name} (2)" for name in columns)
        if len(self.header) == 1:
            return [] if self.find_columns([*ID_COLUMNS, *LABEL_COLUMNS]) else self.header
        # The first row may be a message, or a title whose other cells are empty.
        has_unnamed_column = any(name.startswith("column ") for name in self.header[1:])
        if has_unnamed_column or any(_is_sentence(x) or x.isdigit() for x in self.header):
            return []
        samples = {name: [row.cells.get(name) for row in self.sample] for name in self.header}
        columns = [name for name, values in samples.items() if _are_sentences(values)]
        return [name for name in columns if not _are_proper_names(samples[name])] or columns

    def make_column_error(self, message: str, role: str, reason: str, **fields: str) -> InputError:
        """Build the error `<role>_column_<reason>`, whose hint lists the columns."""
        columns = ", ".join(repr(name[:40]) for name in self.header[:30])
        hint = f"Give --{role}-column one of: {columns}."
        code = f"{role}_column_{reason}"
        return InputError(message, code=code, hint=hint, path=self.name, columns=columns, **fields)


def read_table(source: TableSource, expected_columns: Iterable[str | None] = ()) -> Table:
    """Open a file or DataFrame. `expected_columns` extends the names that identify the header."""
    skipped: Counter[str] = Counter()
    if isinstance(source, str | PathLike):
        known_names = {*TEXT_COLUMNS, *ID_COLUMNS, *LABEL_COLUMNS}
        known_names.update(normalize_column_name(name) for name in expected_columns if name)
        name, rows = str(source), _read_file(Path(source), known_names, skipped)
    else:
        name, rows = "the DataFrame", binary_formats.read_dataframe(source)
    rows = _unify_column_names(rows, name)
    sample = list(islice(rows, _SAMPLE_SIZE))
    if not sample:
        raise InputError(f"{name} has no rows. Check that it is the right file.")
    header = list(dict.fromkeys(column for row in sample for column in row.cells))
    return Table(name, header, sample, chain(sample, rows), skipped)


def _are_sentences(values: list[object]) -> bool:
    return 3 * sum(map(_is_sentence, values)) >= len(values)


def _are_proper_names(values: list[object]) -> bool:
    """Long names, such as those of companies, recur and are mostly in title or upper case."""
    texts = list(map(str, values))
    capitalized_count = sum(text.istitle() or text.isupper() for text in texts)
    return len(set(texts)) < len(texts) and 2 * capitalized_count > len(texts)


def _is_sentence(value: object) -> bool:
    return isinstance(value, str) and len(value.split(None, 3)) > 3


def _read_file(path: Path, known_names: Collection[str], skipped: Counter[str]) -> Iterator[Row]:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a directory. Name the files in it.")
        path.stat()  # a missing file is a likelier cause than an unknown suffix
        if (reader := _READERS.get(get_format_suffix(path))) is None:
            advice = f"Save it with one of these suffixes: {', '.join(INPUT_SUFFIXES)}."
            raise InputError(f"Can't tell the format of {path}. {advice}")
        yield from reader(path, known_names, skipped)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is corrupt or truncated ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        message = f"{path} is not text, or mixes encodings ({error}). Save it again as UTF-8."
        raise InputError(message) from error


def _unify_column_names(rows: Iterator[Row], table_name: str) -> Iterator[Row]:
    """Records and sheets may spell a column differently. Rename it to its first spelling."""
    spellings: dict[str, str] = {}
    columns: set[str] = set()
    for row_count, row in enumerate(rows, 1):
        if not row.cells.keys() <= columns:
            cells = {}
            for column, value in row.cells.items():
                first_spelling = spellings.setdefault(normalize_column_name(column), column)
                cells[column if first_spelling in row.cells else first_spelling] = value
                columns.add(first_spelling)
            row = row._replace(cells=cells)
        if row_count > MAX_ROWS or len(columns) > MAX_COLUMNS:
            limit = f"{MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns"
            raise InputError(f"{table_name} has more than the limit of {limit}. Split it.")
        yield row
