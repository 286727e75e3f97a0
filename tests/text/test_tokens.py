import subprocess
import sys
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lfstudio.core.cache import ArrayCache
from lfstudio.core.errors import InputError
from lfstudio.text.lexicon import fold_text, load_lexicon
from lfstudio.text.spacy_rules import load_tokenizer
from lfstudio.text.tokens import find_substantive_rows, find_token_spans, tokenize_texts

FRAGMENTS = [*"aB1 .-'’@#_\n\u200b\u0301İß卡😀", "can't", "paid", "http://x.y", "dont", "5gb"]
any_text = st.text(max_size=20) | st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


def get_words(text, language="en"):
    return next(tokenize_texts([text], language).iterate_sentences())


def get_lemmas(text, language="en"):
    tokens = tokenize_texts([text], language)
    return [tokens.lemmas[id_] for id_ in tokens.ids]


@pytest.mark.parametrize(
    "forms",
    [
        "pay paid paying pays PAID",
        "charge charged charges charging",
        "cancel canceled cancelled cancelling canceling",
        "child children",
        "book booked booking bookings",
        "freeze froze frozen freezing",
        "airpod airpods",
    ],
)
def test_inflections_share_a_lemma(forms):
    assert len(set(get_lemmas(forms))) == 1


@pytest.mark.parametrize(
    "pair",
    ["universe university", "custom customer", "import important", "new news", "rat rating"],
)
def test_distinct_words_have_distinct_lemmas(pair):
    assert len(set(get_lemmas(pair))) == 2


def test_other_languages_have_lemmas_and_stop_words():
    assert get_lemmas("alarmas", "es") == get_lemmas("alarma", "es")
    tokens = tokenize_texts(["no quiero la alarma"], "es")
    stop = dict(zip(tokens.words, tokens.is_stop, strict=True))
    assert stop["la"] and not stop["no"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("can't can’t cant CANNOT", "can not " * 4),
        ("card.Please", "card . please"),
        ("top-up", "top up"),
        ("#refund", "# refund"),
        ("order id", "order id"),
        ("my card's fee", "my card s fee"),
        ("cafe\u0301 ＣＡＦÉ", "café café"),
        ("re\u00adfund", "refund"),
        ("退款refund", "退 款 refund"),
    ],
)
def test_equivalent_spellings_have_the_same_tokens(text, expected):
    assert get_words(text) == expected.split()


def test_content_words_exclude_stop_words_and_non_words():
    tokens = tokenize_texts(
        ["@shop __company__ the 2fa isn't ok 4.50 A12345 http://a.b 😀 &amp;"], "en"
    )
    content = np.array(tokens.words)[tokens.is_word & ~tokens.is_stop]
    assert content.tolist() == ["2fa", "not", "ok"]


@settings(max_examples=80)
@given(st.lists(any_text, max_size=5))
def test_tokens_are_batch_invariant_and_aligned_with_spans(texts):
    tokens = tokenize_texts(texts, "en")
    assert tokens.words == sorted(set(tokens.words))
    for row, (text, sentence) in enumerate(zip(texts, tokens.iterate_sentences(), strict=True)):
        assert sentence == get_words(text)
        assert [tokens.lemmas[id_] for id_ in tokens.get_word_ids(row)] == get_lemmas(text)
        spans = find_token_spans(text, "en")
        assert len(spans) == len(sentence)
        assert all(0 <= start < end <= len(text) for start, end in spans)
        assert all(left[1] <= right[0] for left, right in pairwise(spans))


def test_spans_index_the_original_text():
    text = "Straße  can’t top-up"
    assert [text[a:b] for a, b in find_token_spans(text, "en")] == [
        "Straße",
        "ca",
        "n’t",
        "top",
        "up",
    ]


def test_tokenizing_does_not_import_spacy(tmp_path):
    tokenize_texts(["my card's 5gb"], "en", ArrayCache(tmp_path))
    script = f"""
import pathlib, sys
from lfstudio.core.cache import ArrayCache
from lfstudio.text.tokens import tokenize_texts
tokens = tokenize_texts(["my card's 5gb"], "en", ArrayCache(pathlib.Path({str(tmp_path)!r})))
assert tokens.words == ["5", "card", "gb", "my", "s"] and "simplemma" not in sys.modules
assert tokenize_texts(["5GB card's"], "en").words == ["5", "card", "gb", "s"]
assert tokenize_texts(["can't pay"], "en").words == ["can", "not", "pay"]
assert "spacy" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("code", ["klingon", "", "punctuation"])
def test_unknown_language_is_rejected(code):
    with pytest.raises(InputError, match="--language"):
        tokenize_texts(["hi"], code)


def test_greetings_are_distinguished_from_short_requests():
    greetings = [
        "",
        " ",
        "hi",
        "Hello there!",
        "thank you so much",
        "👍",
        "???",
        "@shop hey",
        "你好",
    ]
    requests = ["cancel order", "refund?", "hi, top up", "who are you", "退款", "أين طلبي"]
    mask = find_substantive_rows(tokenize_texts(greetings + requests, "en"))
    assert mask.tolist() == [False] * len(greetings) + [True] * len(requests)


@pytest.mark.parametrize("language", ["en", "de", "es", "fr", "it", "xx"])
def test_words_are_split_as_by_spacy(language):
    stems = ["card", "can", "y", "l", "qu", "dell", "aujourd", "geht", "5", "10", "3kg", "é"]
    suffixes = ["'s", "'t", "'hui", "'eau", "'all", "'d've", "'5gb", "5gb", "1", "2pm", "5km's"]
    tokenizer = load_tokenizer(language)
    for word in map("".join, product(stems, suffixes)):
        expected = [
            (fold_text(token.norm_ if token.norm_.isalpha() else token.text).strip("'"), len(token))
            for token in tokenizer(word)
        ]
        assert load_lexicon(language).split_word(word) == expected, word
