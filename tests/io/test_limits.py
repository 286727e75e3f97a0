import gzip
import io
import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from lfstudio.core.settings import MAX_MESSAGE_LENGTH, MAX_NESTING, MAX_ROWS
from lfstudio.io.readers import read_messages

MEGABYTE = "a" * 999_999
# Reads each file in a process whose heap is limited to 1 GB, and prints the error.
MEMORY_LIMITED_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from lfstudio.core.errors import InputError
from lfstudio.io.readers import read_messages
for name in sys.argv[1:]:
    try:
        print(sum(1 for _ in read_messages(name)))
    except InputError as error:
        print(error)
"""


def write_workbook(path, rows, strings=""):
    """Write a valid workbook with the XML `rows` and shared `strings`."""
    namespace = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        book.add_worksheet().write(0, 0, "text")
    with zipfile.ZipFile(data) as source:
        members = {name: source.read(name).decode() for name in source.namelist()}
    members["xl/sharedStrings.xml"] = f"<sst {namespace}><si><t>text</t></si>{strings}</sst>"
    members["xl/worksheets/sheet1.xml"] = (
        f'<worksheet {namespace}><sheetData><row><c t="s"><v>0</v></c></row>{rows}'
        "</sheetData></worksheet>"
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in members.items():
            target.writestr(name, content)


def write_bombs(directory):
    """Write each file, and yield its name and a substring of the expected error."""
    (directory / "a.csv.gz").write_bytes(gzip.compress(f"{MEGABYTE}\n".encode()) * 3_000)
    yield "a.csv.gz", "decompresses"
    (directory / "line.txt.gz").write_bytes(gzip.compress(MEGABYTE.encode()) * 150)
    yield "line.txt.gz", "line 1 is longer"
    (directory / "value.json.gz").write_bytes(
        gzip.compress(b'{"a": "') + gzip.compress(MEGABYTE.encode()) * 150
    )
    yield "value.json.gz", "JSON Lines"
    (directory / "long.csv").write_text(f"id,text\n1,{MEGABYTE}aa\n")
    yield "long.csv", "line 2 has a text of 1,000,001"
    (directory / "id.csv").write_text(f"id,text\n{MEGABYTE},a\n")
    yield "id.csv", "an id longer"
    (directory / "wide.csv").write_text("text" + "," * 1_000_000 + "\na\n")
    yield "wide.csv", "columns"
    for depth in (MAX_NESTING + 2, 100_000):
        for suffix in ("json", "yml"):
            name = f"deep{depth}.{suffix}"
            (directory / name).write_text('[{"text": "a", "b": ' + "[" * depth + "]" * depth + "}]")
            yield name, "level"
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    (directory / "aliases.yml").write_text("\n".join(["l0: &l0 [text]", *levels]))
    yield "aliases.yml", "aliases"

    write_workbook(directory / "packed.xlsx", "")
    with (
        zipfile.ZipFile(directory / "packed.xlsx", "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/worksheets/sheet2.xml", "w") as member,
    ):
        for _ in range(201):
            member.write(MEGABYTE.encode())
    yield "packed.xlsx", "decompresses"
    reuse = '<row><c t="s"><v>1</v></c></row>' * 3_000
    write_workbook(directory / "shared.xlsx", reuse, f"<si><t>{MEGABYTE}</t></si>")
    yield "shared.xlsx", "decompresses"
    write_workbook(
        directory / "far.xlsx", '<row r="999999999"><c r="A999999999"><v>1</v></c></row>'
    )
    yield "far.xlsx", "more rows than Excel"

    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 5_000, pa.int32()), [MEGABYTE])
    nested = pa.ListArray.from_arrays([0, 5_000], repeated)
    for name, table in {"flat": {"text": repeated}, "nested": {"text": ["a"], "b": nested}}.items():
        pq.write_table(pa.table(table), directory / f"{name}.parquet", store_schema=False)
        yield f"{name}.parquet", "decompresses"
    pq.write_table(pa.table({"text": pa.nulls(MAX_ROWS + 1)}), directory / "rows.parquet")
    yield "rows.parquet", "rows"
    deep = json.loads("[" * (MAX_NESTING + 2) + "1" + "]" * (MAX_NESTING + 2))
    pq.write_table(pa.table({"text": ["a"], "b": [deep]}), directory / "deep.parquet")
    yield "deep.parquet", "level"


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_bombs_are_rejected_under_a_memory_limit(tmp_path):
    expected = dict(write_bombs(tmp_path))
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *expected]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for (name, cause), message in zip(expected.items(), result.stdout.splitlines(), strict=True):
        assert name in message and cause in message


def test_message_at_the_length_limit_is_read(tmp_path):
    text = "a, " * (MAX_MESSAGE_LENGTH // 3) + "a"
    (tmp_path / "a.csv").write_text(f'id,text\n1,"{text}"\n')
    assert [message.text for message in read_messages(tmp_path / "a.csv")] == [text]


def test_isolated_cell_in_the_last_column_is_ignored(tmp_path):
    rows = '<row><c><v>5</v></c></row><row r="50000"><c r="XFD50000"><v>1</v></c></row>'
    write_workbook(tmp_path / "a.xlsx", rows)
    assert [message.text for message in read_messages(tmp_path / "a.xlsx")] == ["5"]
