import re
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from lfstudio.compiler.lexical_mining import build_alternation
from lfstudio.compiler.suggestions import build_neighbours_spec
from lfstudio.core.errors import InputError
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.matching import match_spec
from tests.support.lfs import apply_specs


@pytest.fixture(scope="module")
def training_pairs(labeled_texts):
    return [pair for index, pair in enumerate(labeled_texts) if index % 4]


@pytest.fixture(scope="module")
def mined(mine_texts, training_pairs):
    return mine_texts(training_pairs)


def predict_by_majority(mined, texts):
    """Return each text's intent name, or "" for a tie."""
    votes = apply_specs(mined.specs, Batch(texts, mined.context))
    counts = np.zeros((len(texts), len(mined.taxonomy.classes)))
    np.add.at(counts, (votes.row, votes.intent), 1)
    has_winner = (counts == counts.max(axis=1, keepdims=True)).sum(axis=1) == 1
    names = [mined.taxonomy[id_].name for id_ in counts.argmax(axis=1).tolist()]
    return np.where(has_winner, names, "")


def test_lfs_generalize_to_held_out_messages(mined, labeled_texts):
    texts, labels = zip(*(pair for pair in labeled_texts[::4] if pair[1] != "other"), strict=True)
    assert np.mean(predict_by_majority(mined, texts) == np.array(labels)) > 0.72


def test_lfs_stay_within_their_size_limits(mined):
    assert {spec.kind for spec in mined.specs.values()} >= {"keyword", "regex", "neighbours"}
    for spec in mined.specs.values():
        assert len(getattr(spec, "anchors", ())) <= 12
        assert len(getattr(spec, "phrases", ())) <= 8
        assert len(getattr(spec, "pattern", "")) <= 88


def test_an_lf_matches_its_anchors_and_none_of_its_counter_examples(mined, reader):
    specs = [spec for spec in mined.specs.values() if spec.kind == "neighbours"]
    assert any(spec.unlike for spec in specs)
    for spec in specs:
        rows, _ = match_spec(spec, Batch([*spec.anchors, *spec.unlike], reader))
        assert rows.tolist() == list(range(len(spec.anchors)))


def test_lfs_are_independent_of_row_order_and_thread_count(mined, mine_texts, training_pairs):
    with threadpool_limits(2):
        assert mine_texts(training_pairs[::-1]).specs_by_intent == mined.specs_by_intent


def test_rejected_texts_are_not_mined(mined, mine_texts, training_pairs):
    specs = mined["refund_status"]
    phrase, anchor = specs["words"].phrases[0], specs["meaning"].anchors[0]
    specs = mine_texts(training_pairs, rejected={"refund_status": [phrase, anchor]})[
        "refund_status"
    ]
    assert phrase not in specs["words"].phrases
    assert anchor not in specs["meaning"].anchors


def test_lfs_from_examples_alone_match_paraphrases(mine_texts):
    examples = {
        "my card has not arrived": "arrival",
        "where is my new card": "arrival",
        "still waiting for the card you posted": "arrival",
        "I forgot my password": "password",
    }
    mined = mine_texts(examples, names=["close_my_account"], annotated=True)
    expected = {
        "when will my card get here": "arrival",
        "I can't remember the password": "password",
        "please close the account": "close_my_account",
        "what is the weather in the mountains": "",
    }
    assert predict_by_majority(mined, list(expected)).tolist() == list(expected.values())


def test_a_recurring_uncovered_text_becomes_a_similar_lf(mine_texts, labeled_texts):
    outliers = [(f"same as before{suffix}", "refund_status") for suffix in ("", "!", "?")]
    rejected = {"refund_status": [text for text, _ in outliers[1:]]}
    specs = mine_texts([*labeled_texts[::2], *outliers], rejected=rejected)["refund_status"]
    assert "same as before" in specs["phrasing"].phrases


def test_other_gets_an_lf_only_with_enough_messages(mine_texts, labeled_texts):
    in_scope = [pair for pair in labeled_texts[::3] if pair[1] != "other"]
    dishes = ["soup", "rice", "bread", "pasta", "fish", "beans", "cake"]
    templates = ["how do I cook {}", "a good recipe for {}", "how long should {} be in the oven"]
    recipes = [(template.format(dish), "other") for dish in dishes for template in templates]
    assert mine_texts([*in_scope, *recipes[:2]])["other"] == {}
    mined = mine_texts([*in_scope, *recipes])
    predicted = predict_by_majority(mined, ["how should I cook potatoes", "where is my parcel"])
    assert (predicted == "other").tolist() == [True, False]


@pytest.mark.parametrize(
    "texts",
    [
        [],
        ["hello"],
        ["🙂", "🙂🙂", "🎉"],
        ["", " ", "???"],
        ["Call Zoltan Brzezicki on 07700 900123"],
        ["My order is late. " * 6000, "x" * 100_000],
        ['say "hi" \\ \n """ {x}', "\ud800 lone", "nul \0 here"],
    ],
)
def test_every_intent_gets_an_lf_from_degenerate_texts(mine_texts, texts):
    mined = mine_texts([(text, "some") for text in texts], names=["some", "none", "_"])
    assert all(mined[name] for name in ("some", "none", "_"))


@pytest.mark.parametrize(
    ("language", "texts", "phrase"),
    [
        ("zh", ["我要退款", "请给我退款", "退款什么时候到", "怎么申请退款"], "退款"),
        (
            "de",
            ["Ich will Erstattung", "Wo ist die Erstattung", "Erstattung bitte", "Erstattung?"],
            "erstattung",
        ),
        (
            "ar",
            ["أريد استرداد المال", "كيف استرداد الطلب", "متى استرداد المبلغ", "استرداد"],
            "استرداد",
        ),
    ],
)
def test_other_languages_get_keywords_and_anchors(mine_texts, reader, language, texts, phrase):
    mined = mine_texts([(text, "refund") for text in texts], replace(reader, language=language))
    assert mined["refund"]["words"].phrases == (phrase,)
    assert set() < set(mined["refund"]["meaning"].anchors) <= set(texts)


def test_an_alternation_matches_each_form_and_ends_short_words_at_a_boundary():
    words = [["declined", "declining"], ["pin", "pins"], ["lost", "lose"]]
    pattern = build_alternation(words)
    assert pattern == r"(?:declin|pins?\b|lose|lost)"
    assert all(re.match(pattern, form) for forms in words for form in forms)
    assert not re.match(pattern, "pink")


def test_an_lf_built_from_a_selection_has_high_recall_and_precision(gold, reader):
    selected = Batch(gold.text[gold.label == "refund_status"].tolist()[:30], reader)
    spec = build_neighbours_spec(selected, 7)
    rows, _ = match_spec(spec, Batch(gold.text.tolist(), reader))
    assert spec.intent == 7
    assert len(match_spec(spec, selected)[0]) >= 24
    assert (gold.label.to_numpy()[rows] == "refund_status").mean() > 0.5


def test_an_unquotable_selection_is_rejected(reader):
    with pytest.raises(InputError, match="None of the selected messages"):
        build_neighbours_spec(Batch(["07700 900123"], reader), 1)
