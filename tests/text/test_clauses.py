import pytest
from hypothesis import given
from hypothesis import strategies as st

from lfstudio.text.grammar import MAX_CLAUSES, split_clauses


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("Return my order and ask for a refund", "en", ["Return my order", "ask for a refund"]),
        ("Hi, my card broke. Also, where is it?", "en", ["Hi, my card broke", "where is it?"]),
        ("I ordered salt and pepper", "en", ["I ordered salt and pepper"]),
        ("It cost 3.50 in the shop", "en", ["It cost 3.50 in the shop"]),
        ("pon una alarma y dime el tiempo", "es", ["pon una alarma", "dime el tiempo"]),
        ("我要退货，还要退款", "zh", ["我要退货", "还要退款"]),
        ("", "en", [""]),
    ],
)
def test_text_splits_at_clause_boundaries(text, language, expected):
    assert split_clauses(text, language) == expected


def test_clause_count_is_bounded():
    assert len(split_clauses("This is one sentence. " * 5000, "en")) == MAX_CLAUSES


@given(st.text("ab .,\n", max_size=60))
def test_clauses_preserve_every_letter(text):
    def extract_letters(words):
        return [letter for letter in words if letter.isalpha()]

    assert extract_letters("".join(split_clauses(text, "en"))) == extract_letters(text)
