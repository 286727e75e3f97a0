import csv
import datetime
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lfstudio.core.errors import InputError
from lfstudio.io.readers import preview_file, read_examples, read_messages
from lfstudio.review.review_files import read_review_rows

HEADER = ["id", "text", "label"]
ROWS = [
    ["007", "Hi, I can’t pay £5; café", "pay"],
    ["1234567890123456789", "NA", "other"],
    ["3", 'He said "no",\nthen left', "complaint"],
    ["4", "null", "other"],
    ["5", "None", "other"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def format_csv(rows=(HEADER, *ROWS), delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def build_workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


VARIANTS = {
    "clean.csv": format_csv(),
    "bom.csv": format_csv().encode("utf-8-sig"),
    "excel.csv": format_csv(delimiter=";").replace("\n", "\r\n").encode("cp1252"),
    "hint.csv": "sep=;\n" + format_csv(delimiter=";"),
    "unicode.csv": format_csv(delimiter="\t").encode("utf-16"),
    "unmarked.csv": format_csv().encode("utf-16-le"),
    "mac.csv": format_csv().replace("\n", "\r"),
    "pipes.csv": format_csv(delimiter="|"),
    "title.csv": "Messages, March\nExported,2027-03-01,by,support\n\n" + format_csv(),
    "gaps.csv": format_csv([HEADER, [], *ROWS[:2], ["", " ", ""], *ROWS[2:], []]),
    "joined.csv": format_csv([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "names.csv": format_csv([[" ID", "Utterance ", "INTENT"], *ROWS]),
    "tabs.tsv": format_csv(delimiter="\t"),
    "PACKED.CSV.GZ": gzip.compress(format_csv().encode()),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"message": "ok", "count": 5, "results": RECORDS}),
    "columns.json": pd.DataFrame(RECORDS).to_json(),
    "split.json": pd.DataFrame(RECORDS).to_json(orient="split"),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
    "cases.jsonl": "\n".join(map(json.dumps, RECORDS)).replace('"text"', '"Text"', 1),
    "book.xlsx": build_workbook(a=[HEADER, *ROWS]),
    "sheets.xlsx": build_workbook(
        notes=[["About"], ["this export"]],
        a=[["March"], [], [None, *HEADER], *([None, *row] for row in ROWS[:2])],
        b=[["ID", "Text", "Label"], *ROWS[2:]],
    ),
    "typed.parquet": pd.DataFrame(RECORDS).to_parquet(),
}


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def read_texts(source, **options):
    return [message.text for message in read_messages(source, **options)]


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_reads_like_the_clean_file(write_file, name):
    path = write_file(name, VARIANTS[name])
    assert [[m.id, m.text, *m.columns.values()] for m in read_messages(path)] == ROWS
    assert read_examples(path) == [(text, (label,)) for _, text, label in ROWS]
    reviews, blank_count, _ = read_review_rows(path)
    assert ([[review.id, review.text, *review.labels] for review in reviews], blank_count) == (
        ROWS,
        0,
    )


@pytest.mark.parametrize("name", ["TEXT", "Message", "query", "utterance", "Sentence", "body"])
def test_conventional_name_selects_the_text_column_over_other_sentences(write_file, name):
    rows = [["remark", name, "label"], ["she rang twice about this", "where is my order", "track"]]
    path = write_file("a.csv", format_csv(rows))
    assert read_texts(path) == ["where is my order"]
    assert read_examples(path) == [("where is my order", ("track",))]
    assert [review.text for review in read_review_rows(path)[0]] == ["where is my order"]


@pytest.mark.parametrize(
    ("name", "skipped"),
    [
        ("clean.csv", {}),
        ("gaps.csv", {"empty rows": 3}),
        ("title.csv", {"lines above the header": 3}),
        ("joined.csv", {"repeats of the header": 1}),
        ("sheets.xlsx", {"rows of the sheet 'notes'": 2, "lines above the header": 2}),
    ],
)
def test_every_skipped_row_is_counted(write_file, name, skipped):
    messages = read_messages(write_file(name, VARIANTS[name]))
    assert len(list(messages)) == len(ROWS)
    assert messages.skipped == skipped
    assert read_examples(write_file(name, VARIANTS[name])).skipped == skipped


@pytest.mark.parametrize(
    ("name", "header"), [("a.csv", "Message\n"), ("a.csv", ""), ("a.tsv", "text\n"), ("a.txt", "")]
)
def test_single_column_keeps_commas_and_quotes(write_file, name, header):
    lines = ["hi, where is it", '"Invalid code" again', "a; b, c", '"never closed', "last one"]
    assert read_texts(write_file(name, header + "\n".join(lines))) == lines


def test_single_column_may_be_partly_quoted(write_file):
    assert read_texts(write_file("a.csv", 'text\n"a, b\nc"\nd, e\n')) == ["a, b\nc", "d, e"]


def test_markdown_fences_are_skipped(write_file):
    file = read_messages(write_file("a.csv", "```csv\ntext\nwhere is it, please\n```\n"))
    assert [message.text for message in file] == ["where is it, please"]
    assert file.skipped == {"lines above the header": 1, "Markdown fences": 1}


def test_title_that_matches_a_column_name_is_skipped(write_file):
    assert read_texts(write_file("a.csv", "Messages\nticket,body\n1,a\n2,b\n")) == ["a", "b"]


@pytest.mark.parametrize(
    ("encoding", "messages"),
    [
        ("cp1250", "Gdzie jest moja przesyłka?|Chcę zwrócić towar|Płatność została odrzucona"),
        ("cp1250", "Chci vrátit zboží|Nemůžu se přihlásit|Balíček přišel poškozený"),
        ("cp1251", "Где моя посылка?|Хочу вернуть товар|Не могу войти в аккаунт"),
        ("cp1252", "Où est mon colis ?|J’ai été débité deux fois|Ça ne marche pas"),
        ("cp1253", "Πού είναι το δέμα μου;|Θέλω επιστροφή χρημάτων|Δεν μπορώ να συνδεθώ"),
        ("cp1254", "Ürünü iade etmek istiyorum|Giriş yapamıyorum|Şifremi nasıl değiştiririm?"),
        ("cp1255", "איפה החבילה שלי?|אני רוצה החזר כספי|אני לא מצליח להתחבר"),
        ("cp1256", "أين طلبي؟|أريد استرجاع أموالي|لا أستطيع تسجيل الدخول"),
        ("cp1257", "Kur yra mano užsakymas?|Noriu grąžinti prekę|Mokėjimas buvo atmestas"),
        ("cp874", "พัสดุของฉันอยู่ที่ไหน|ฉันต้องการเงินคืน|เข้าสู่ระบบไม่ได้"),
        ("gb18030", "我的包裹在哪里|我想申请退款|我无法登录我的账户"),
        ("big5", "我的包裹在哪裡|我想申請退款|我無法登入我的帳戶"),
        ("cp932", "荷物はどこですか|返金してください|ログインできません"),
        ("cp949", "제 택배는 어디에 있나요|환불을 받고 싶습니다|로그인이 안 됩니다"),
        ("mac-roman", "Ich möchte es zurückgeben|Die Größe passt nicht|Es kam beschädigt an"),
        ("mac-roman", "My card hasn’t come|I can’t log in|What’s this £5 fee?"),
    ],
    ids=lambda value: value[:9] if value.isascii() else "",
)
def test_every_excel_code_page_is_decoded(write_file, encoding, messages):
    lines = messages.split("|")
    assert (
        read_texts(write_file("a.csv", format_csv([["text"], *zip(lines)]).encode(encoding)))
        == lines
    )


@pytest.mark.parametrize(
    "text", ["I paid £20", "£20 gone", "€5 fee", "at the café", "a—b", "mañana", "Chloë"]
)
def test_one_non_ascii_character_in_english_is_decoded_as_cp1252(write_file, gold, text):
    lines = [*filter(str.isascii, gold.text[:10]), text]
    assert (
        read_texts(write_file("a.csv", format_csv([["text"], *zip(lines)]).encode("cp1252")))
        == lines
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_late_non_ascii_character_determines_the_encoding(write_file, encoding):
    content = "text\n" + "where is my order\n" * 20_000 + "je suis déçu\n"
    assert read_texts(write_file("a.csv", content.encode(encoding)))[-1] == "je suis déçu"


def test_long_json_array_is_read_across_blocks(write_file):
    records = [{"text": f'é"{number}' * 9, "ok": True} for number in range(9_000)]
    assert read_texts(write_file("a.json", json.dumps(records))) == [
        record["text"] for record in records
    ]


def test_json_may_hold_nan_raw_tabs_long_ids_and_truncated_emoji(write_file):
    content = '[{"id": 12345678901234567890, "text": "a\tb \\ud83d\\u2026", "score": NaN},]'
    expected = ("12345678901234567890", "a\tb \ufffd…", {"score": None})
    assert list(read_messages(write_file("a.json", content))) == [expected]


def test_generated_ids_depend_on_text_and_occurrence(write_file):
    first = list(read_messages(write_file("a.txt", "a\nb\na\n")))
    second = list(read_messages(write_file("b.csv", "id,text\n,b\n,a\n,a\n")))
    assert len({message.id for message in first}) == 3
    assert sorted(first) == sorted(second)


def test_id_column_can_be_ignored(write_file):
    first, second = read_messages(write_file("a.csv", "id,text\n1,a\n1,b\n"), id_column="")
    assert first.id != second.id
    assert first.columns == {"id": "1"}


def test_empty_text_keeps_its_row(write_file):
    assert read_texts(write_file("a.csv", "id,text\n1,\n2,b\n")) == ["", "b"]
    assert read_texts(write_file("a.xlsx", build_workbook(a=[["id", "text"], [1], [2, "b"]]))) == [
        "",
        "b",
    ]
    assert read_texts(pd.DataFrame({"text": [None, "b"]})) == ["", "b"]


def test_typed_cells_are_normalized():
    frame = pd.DataFrame(
        {
            "text": ["cut \ud83d", "b"],
            "when": [datetime.datetime(2027, 1, 2), None],
            "score": [np.float32(0.5), np.nan],
            "tags": [np.array([1, 2]), {"a": b"x"}],
        },
        index=pd.Index([1234567890123456789, 2], name="id"),
        dtype=object,
    )
    assert list(read_messages(frame)) == [
        (
            "1234567890123456789",
            "cut \ufffd",
            {"when": "2027-01-02T00:00:00", "score": 0.5, "tags": [1, 2]},
        ),
        ("2", "b", {"when": None, "score": None, "tags": {"a": "x"}}),
    ]


def test_zero_padded_excel_number_keeps_its_zeros(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "text"])
    book.active.append([7, 42])
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert list(read_messages(tmp_path / "a.xlsx")) == [("007", "42", {})]


def test_only_column_of_sentences_is_the_text(write_file):
    path = write_file(
        "a.csv", "Nr;Anliegen;Art\n1;wo ist mein Paket;message\n2;ich will es nicht;x\n"
    )
    assert read_messages(path).text_column == "Anliegen"
    assert [message.id for message in read_messages(path, id_column="nr")] == ["1", "2"]


def test_ambiguous_file_can_be_previewed_and_then_read(write_file):
    path = write_file("a.csv", "message,body\na,b\n")
    preview = preview_file(path)
    assert (preview.header, preview.rows, preview.text_column) == (
        ["message", "body"],
        [["a", "b"]],
        None,
    )
    assert read_texts(path, text_column="Body") == ["b"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "message,body\na,b\n", "'message' or 'body'.*--text-column"),
        ("a.csv", "text,text\na,b\n", "--text-column"),
        ("a.csv", "1,where is my order\n2,where is my refund\n", "header row"),
        ("a.csv", "Export,,\nNr,Anliegen,Art\n1,wo ist mein Paket,a\n", "header row"),
        ("a.csv", "id,text\n1,a\n2,b, c\n", "line 3 has 3 cells"),
        ("a.csv", 'id,text\n1,"a\nb"\n2,"open\n3,c\n', "line 4 has a quote"),
        ("a.csv", "März\nNr;Anliegen\n1;wo ist es\n2;wann\n", "header.*--text-column"),
        ("a.csv", "Message ID\n007\n008\n", "No column is named 'text'.*'Message ID'"),
        ("a.jsonl", '{"label": "pay"}\n', "No column is named 'text'.*'label'"),
        ("a.csv", "id,text\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text\nnaïve é\n".encode() + b"x\n" * 70_000 + b"\xe9\n", "UTF-8"),
        ("a.csv.gz", gzip.compress(format_csv().encode())[:-9], "truncated"),
        ("a.jsonl", '{"text": "a"}\n{"text": b}\n', "line 2 is not valid JSON"),
        ("a.json", '[{"text": "a"}', "not valid JSON"),
        ("a.json", "[\n" + '"a",\n' * 99_998 + "b]", "line 100000 is not valid JSON"),
        ("a.json", "[" + "1" * 5_000 + "]", "number is too long"),
        ("a.json", "[1]", "record 1 is neither"),
        ("a.json", '[{"text": ["a"]}]', "not a text"),
        ("a.json", '[{"id": 1.234567890123e18, "text": "a"}]', "lost its last digits"),
        ("a.yml", "a: [", "not valid YAML"),
        ("a.xlsx", "id,text\n1,a\n", "not a readable .xlsx"),
        ("a.parquet", "id,text\n1,a\n", "not a readable Parquet"),
        ("a.pdf", "text", "suffixes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_error_names_the_file_and_the_cause(write_file, name, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        read_texts(write_file(name, content))
    assert name in str(error.value)


def test_missing_file_or_column_is_named(tmp_path, write_file):
    with pytest.raises(InputError, match="No such file"):
        read_texts(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"no column 'ref'\. Give --id-column one of: 'id'"):
        read_texts(write_file("a.csv", format_csv()), id_column="ref")


@pytest.mark.parametrize(
    ("second_column", "is_ambiguous"),
    [
        (["First Example Savings Bank", "EXAMPLE CREDIT SERVICES, INC."] * 2, False),
        (["We are sorry to hear that"] * 4, True),
        (["نأسف لسماع ذلك منك اليوم"] * 4, True),
        ([f"PLEASE CALL ME ON DAY {day}" for day in range(4)], True),
    ],
)
def test_a_column_of_long_proper_names_is_no_text_candidate(second_column, is_ambiguous):
    narratives = [f"I was charged twice on day {day}" for day in range(4)]
    frame = pd.DataFrame({"Narrative": narratives, "Party": second_column})
    if is_ambiguous:
        with pytest.raises(InputError, match="'Narrative' or 'Party'"):
            read_messages(frame)
    else:
        assert [message.text for message in read_messages(frame)] == narratives
