"""Row readers for Excel, Parquet and DataFrames. Their libraries are imported on first use."""

import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lfstudio.core.errors import InputError
from lfstudio.core.settings import EXCEL_ROWS, MAX_COLUMNS, MAX_ROWS
from lfstudio.io import rows
from lfstudio.io.rows import NumberedCells, Row
from lfstudio.io.streams import check_decompressed_size, open_binary

if TYPE_CHECKING:
    import pandas as pd

_BATCH_SIZE = 8_192
_ZERO_PADDED_FORMAT = re.compile("0{2,}")  # displays 7 as 007


def read_workbook(path: Path, known_names: Collection[str], skipped: Counter[str]) -> Iterator[Row]:
    """Read every visible sheet whose header has a known name, or else the first non-empty one."""
    from openpyxl import load_workbook

    try:
        with open_binary(path) as file:
            # zipfile never returns more of a member than its declared size.
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_decompressed_size(path, size, path.stat().st_size)
            with warnings.catch_warnings(action="ignore"):  # about dropped styles and extensions
                book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield from _read_sheets(book.worksheets, path, known_names, skipped)
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError, SyntaxError) as error:
        advice = "Save it again as .xlsx or CSV, without a password."
        raise InputError(f"{path} is not a readable .xlsx workbook ({error}). {advice}") from error


def _read_sheets(
    sheets: list[Any], path: Path, known_names: Collection[str], skipped: Counter[str]
) -> Iterator[Row]:
    heads = {
        sheet: [cells for _, cells in islice(_parse_sheet(sheet, path), rows.HEADER_SEARCH_ROWS)]
        for sheet in sheets
        if sheet.sheet_state == "visible"
    }
    header_indices = {sheet: rows.find_header(head, known_names) for sheet, head in heads.items()}
    starts = {sheet: index for sheet, index in header_indices.items() if index is not None}
    if not starts:
        non_blank_rows = (
            (sheet, index)
            for sheet, head in heads.items()
            for index, cells in enumerate(head)
            if not rows.is_blank(cells)
        )
        starts = dict(islice(non_blank_rows, 1))
    for sheet in sheets:
        if sheet.sheet_state == "veryHidden":  # a program's own data, which Excel can't display
            continue
        records = _parse_sheet(sheet, path)
        if sheet not in starts:
            row_count = sum(not rows.is_blank(cells) for _, cells in records)
            skipped += Counter({f"rows of the sheet {sheet.title!r}": row_count})
            continue
        start = starts[sheet]
        skipped += Counter({"lines above the header": start})
        header = heads[sheet][start]
        if header_indices[sheet] is None and len(header) == 1:
            header, start = ["text"], start - 1
        # Notes beside the table become unnamed columns. Cells further to the right are dropped.
        width = max(map(len, heads[sheet]))
        records = ((number, _pad_row(cells, width)) for number, cells in records)
        origin = f"{path}, sheet {sheet.title!r}, row"
        body = islice(records, start + 1, None)
        for row in rows.apply_header(origin, _pad_row(header, width), body, skipped):
            yield rows.normalize_row(*row)


def _pad_row(cells: list[Any], width: int) -> list[Any]:
    return (cells + [None] * width)[:width]


def _parse_sheet(sheet: Any, path: Path) -> NumberedCells:
    from openpyxl.utils.escape import unescape

    def get_value(cell: Any) -> Any:
        if type(cell.value) is int and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
            return str(cell.value).zfill(len(cell.number_format))
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value

    sheet.reset_dimensions()  # many programs declare a wrong size
    size, compressed_size = 0, path.stat().st_size
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > EXCEL_ROWS:
            raise ValueError("it has more rows than Excel allows")
        cells = list(map(get_value, row[: MAX_COLUMNS + 1]))
        while cells and cells[-1] is None:
            cells.pop()
        # A shared string is stored once, but every cell can reference it.
        size += len(row) + sum(len(cell) for cell in cells if isinstance(cell, str))
        check_decompressed_size(path, size, compressed_size)
        yield number, cells


def read_dataframe(frame: pd.DataFrame) -> Iterator[Row]:
    """A named index counts as columns, so that `set_index("id")` keeps the ids."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    origin = "the DataFrame, row"
    names = rows.make_column_names(list(frame.columns), origin)
    for start in range(0, len(frame), _BATCH_SIZE):
        batch = frame.iloc[start : start + _BATCH_SIZE].astype(object)
        values = batch.where(batch.notna(), None).to_numpy().tolist()
        for number, cells in enumerate(values, start + 1):
            yield rows.normalize_row(origin, number, dict(zip(names, cells, strict=True)))


def read_parquet(path: Path, _names: Collection[str], _skipped: Counter[str]) -> Iterator[Row]:
    from pyarrow import ArrowException

    origin = f"{path}, row"
    try:
        with open_binary(path) as file:
            for number, cells in enumerate(_parse_parquet(file, path), 1):
                yield rows.normalize_row(origin, number, cells)
    except (ArrowException, ValueError, OverflowError) as error:
        message = f"{path} is not a readable Parquet file ({error}). Export it again."
        raise InputError(message) from error


def _parse_parquet(file: Any, path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    def get_decoded_size(column: Any) -> int:
        if pa.types.is_dictionary(column.type):
            return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
        if pa.types.is_struct(column.type):
            return sum(map(get_decoded_size, column.flatten()))
        return get_decoded_size(column.values) if pa.types.is_nested(column.type) else column.nbytes

    def decode_column(column: Any) -> list[Any]:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        return column.to_pylist(maps_as_pydicts="lossy")

    compressed_size = path.stat().st_size
    metadata = pq.read_metadata(file)
    if metadata.num_rows > MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it.")
    leaves = range(metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(leaf) for group in groups for leaf in leaves]
    declared_size = sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)
    check_decompressed_size(path, declared_size, compressed_size)

    # Strings stay dictionary-encoded until their decoded size has been checked.
    columns = [metadata.schema.column(leaf).path for leaf in leaves]
    parquet = pq.ParquetFile(file, metadata=metadata, read_dictionary=columns)
    names = rows.make_column_names(parquet.schema_arrow.names, f"{path}, row")
    size = 0
    for batch in parquet.iter_batches(_BATCH_SIZE):
        size += sum(map(get_decoded_size, batch.columns))
        check_decompressed_size(path, size, compressed_size)
        for cells in zip(*map(decode_column, batch.columns), strict=True):
            yield dict(zip(names, cells, strict=True))
