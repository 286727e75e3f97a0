"""The semantics of each declarative kind, and the equivalence of the row and batch paths."""

import sys

import numpy as np
import pandas as pd
import pytest
import regex as regex_package
from hypothesis import given, settings
from hypothesis import strategies as st
from snorkel.labeling import LabelingFunction, PandasLFApplier

from lfstudio import keyword, neighbours, regex, similar
from lfstudio.core.errors import LFError
from lfstudio.embedding.batch import Batch
from lfstudio.lfs import lexical
from lfstudio.lfs.matching import compute_scores, explain_match, match_spec
from tests.support.lfs import apply_specs

WORDS = ["card", "Cards", "top", "up", "top-up", "can't", "not", "café", "退", "款", "?", "İs", "ß"]
phrases = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
texts = st.lists(st.sampled_from([*WORDS, "\n", ",", "😀"]), max_size=7).map(" ".join)


def apply_by_row(lf, *messages):
    return [lf(pd.Series({"text": text})) for text in messages]


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("card", "My CARDS are late", True),
        ("pay bill", "I paid bills", True),
        ("card", "discard it", False),
        ("top up", "my top-up failed", True),
        ("can't pay", "I cannot pay", True),
        ("track card", "track my card", False),
        ("card delivery", "a card. Delivery is slow", False),
        ("café", "at the CAFÉ!", True),
        ("退款", "我要退款。", True),
        ("😀", "nice😀", True),
    ],
)
def test_keyword_matches_whole_words_in_any_case_and_inflection(phrase, text, expected):
    assert apply_by_row(keyword(3, [phrase]), text) == [3 if expected else -1]


def test_phrase_does_not_span_two_messages(reader):
    batch = Batch(["my card", "delivery is slow", "card delivery"], reader)
    assert match_spec(keyword(1, ["card delivery"]).spec, batch)[0].tolist() == [2]


def test_variants_replace_one_or_several_words():
    lf = keyword(1, ["top up card"], variants={"top up": ["topup"], "card": ["bit of plastic"]})
    assert apply_by_row(lf, "topup cards", "top up bit of plastic", "topup", "up card") == [
        1,
        1,
        -1,
        -1,
    ]


@pytest.mark.parametrize(
    "lf",
    [
        keyword(1, ["card"], unless=["new"]),
        regex(1, "card", unless=["new"]),
        similar(1, ["where is my card"], threshold=0.7, unless=["new"]),
        neighbours(1, ["where is my card"], threshold=0.5, unless=["new"]),
    ],
    ids=lambda lf: lf.name,
)
def test_every_kind_is_a_snorkel_lf_and_supports_unless(lf, reader):
    messages = ["Where is my card?", "where is my new card", "a new song", "play a song", ""]
    assert isinstance(lf, LabelingFunction)
    assert apply_by_row(lf, *messages) == [1, -1, -1, -1, -1]
    votes = apply_specs({"a": lf.spec, "b": lf.spec}, Batch(messages, reader))
    assert votes.to_matrix()[:, 0].tolist() == [1, -1, -1, -1, -1]
    assert (votes.veto_row.tolist(), votes.veto_intent.tolist()) == ([1, 2], [1, 1])


def test_missing_text_abstains():
    assert apply_by_row(keyword(1, ["nan"]), float("nan"), None) == [-1, -1]


def test_strength_is_zero_at_threshold_and_one_at_exact_match(reader):
    spec = similar(1, ["abcdefghijklmnopqrst"]).spec
    batch = Batch(["ABCDEFGHIJKLMNOPQRST!", "abcdefghijklmnopqxyz", "abcdefghijklmnopwxyz"], reader)
    rows, strengths = match_spec(spec, batch)
    assert (rows.tolist(), strengths.tolist()) == ([0, 1], [1, 0])


def test_emoji_is_a_word_boundary():
    assert apply_by_row(regex(1, r"\bflight"), "✈\ufe0fflight 6515", "inflight") == [1, -1]
    assert apply_by_row(regex(1, "✈\ufe0f"), "✈\ufe0fflight 6515", "flight") == [1, -1]


def test_similar_distinguishes_emoji():
    assert apply_by_row(similar(1, ["👍"]), "👍", "😡", "") == [1, -1, -1]


def test_explanation_has_spans_or_nearest_anchor(reader):
    message = Batch(["Hi, my  Top-Ups failed"], reader)
    assert explain_match(keyword(1, ["top ups"]).spec, message).spans == ((8, 15),)
    assert explain_match(regex(1, r"fail\w+").spec, message).spans == ((16, 22),)
    anchors = ["play a song", "the top up did not work"]
    assert explain_match(neighbours(1, anchors).spec, message).nearest == anchors[1]


@given(st.lists(texts, min_size=1, max_size=8), st.lists(phrases, min_size=4, max_size=4))
def test_snorkel_applier_equals_batch_path(reader, messages, words):
    lfs = [
        keyword(1, words[:2], variants={words[0].split()[0]: [words[2]]}, unless=words[3:]),
        regex(2, rf"\b{regex_package.escape(words[0])}\b|(?:card|café).*up"),
        similar(3, words[:2], threshold=0.6, unless=words[3:]),
    ]
    frame = pd.DataFrame({"text": messages})
    by_row = PandasLFApplier(lfs).apply(frame, progress_bar=False)
    by_batch = apply_specs({lf.name: lf.spec for lf in lfs}, Batch(messages * 50, reader))
    assert np.array_equal(by_batch.to_matrix(), np.tile(by_row, (50, 1)))


def test_neighbours_row_path_equals_batch_path_at_threshold(reader):
    messages = [f"my card number {n} has not {verb}" for n in range(9) for verb in ("come", "sung")]
    batch = Batch(messages, reader)
    anchors = ["where is my card", "still waiting for the card"]
    for threshold in compute_scores(neighbours(1, anchors).spec, batch)[:4]:
        lf = neighbours(1, anchors, threshold=threshold)
        assert (
            apply_by_row(lf, *messages)
            == apply_specs({"a": lf.spec}, batch).to_matrix()[:, 0].tolist()
        )


ATOMS = ["card", "top up", "CAFÉ", "İs ß", "退 款", r"\w", ".", r"\b", "[ct]", r"\s", "ard", "^"]
patterns = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map("".join),
        st.tuples(inner, inner).map("(?:{0[0]}|{0[1]})".format),
        st.tuples(inner, st.sampled_from(["?", "+", "{0,2}", "{e<=1}"])).map(
            "(?:{0[0]}){0[1]}".format
        ),
        st.tuples(st.sampled_from(["", "?=", "?!", "?>", "?-i:"]), inner).map(
            "({0[0]}{0[1]})".format
        ),
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(patterns)
def test_regex_prefilter_loses_no_match(reader, pattern):
    messages = [f"{a}{separator}{b}" for a in WORDS for b in WORDS for separator in ("", " ")] + [
        "cord",
        "is ß",
    ]
    compiled = regex_package.compile(pattern, regex_package.IGNORECASE)
    expected = [row for row, text in enumerate(messages) if compiled.search(text)]
    assert lexical.find_pattern_rows(Batch(messages, reader), pattern).tolist() == expected


def test_case_insensitive_matches_fold_equally():
    cased = [c for c in map(chr, range(sys.maxunicode + 1)) if c.lower() != c or c.upper() != c]
    all_cased = "".join(cased)
    for char in cased:
        matches = regex_package.findall(char, all_cased, regex_package.IGNORECASE)
        assert {lexical._fold_case(other) for other in matches} == {lexical._fold_case(char)}


def test_prefilter_skips_long_message_without_required_literal(monkeypatch):
    monkeypatch.setattr(lexical, "TIMEOUT_PER_MESSAGE", 0.001)
    assert apply_by_row(regex(1, r"\bcard\b.*\bnever\b"), "card not arrived. " * 6000) == [-1]


def test_pattern_exceeding_batch_timeout_raises(reader, monkeypatch):
    monkeypatch.setattr(lexical, "TIMEOUT_PER_MESSAGE", 0.2)
    with pytest.raises(LFError, match="took too long"):
        match_spec(regex(1, r"(a|aa)+$").spec, Batch(["a" * 20 + "!"] * 5000, reader))


def test_pattern_exceeding_message_timeout_raises(reader, monkeypatch):
    monkeypatch.setattr(lexical, "TIMEOUT_PER_MESSAGE", 0.05)
    with pytest.raises(LFError, match=r"took too long and was stopped at the message 'aaa"):
        match_spec(regex(1, r"(a|aa)+$").spec, Batch(["a" * 80 + "!"], reader))


@pytest.mark.parametrize(
    ("create_lf", "message"),
    [
        (lambda: keyword("refund", ["a"]), "member of Intent"),
        (lambda: keyword(True, ["a"]), "member of Intent"),
        (lambda: keyword(1, []), "is empty"),
        (lambda: keyword(1, ["a", " "]), "aren't blank"),
        (lambda: keyword(1, ["a"], variants=["b"]), "maps words"),
        (lambda: similar(1, ["a"], threshold=85), "up to 1"),
        (lambda: regex(1, "(card"), "isn't valid"),
        (lambda: regex(1, "(?:b|(a{999}){999})"), "too large"),
    ],
)
def test_invalid_argument_raises(create_lf, message):
    with pytest.raises(LFError, match=message):
        create_lf()


def test_single_string_is_not_iterated_by_character():
    assert keyword(1, "card", unless="new").spec == keyword(1, ["card"], unless=["new"]).spec
