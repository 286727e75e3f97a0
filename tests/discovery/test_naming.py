import numpy as np
import pytest

from lfstudio.discovery.clustering import GroupFinder
from lfstudio.discovery.naming import assign_themes


def describe_texts(reference, texts):
    rows = np.flatnonzero(np.isin(reference.batch.texts, texts))
    return GroupFinder(reference).describe_groups([rows])[0]


def test_demo_names_are_expected_phrases(demo_reference, demo_rows):
    groups = {
        group.name: group for group in GroupFinder(demo_reference).discover_groups(demo_rows, 15)
    }
    assert {"cancel order", "reset password", "discount code", "charged twice"} <= groups.keys()
    assert "“promo code”" in groups["discount code"].description


def test_name_is_not_truncated_phrase(make_reference):
    texts = ["auto top up please", "turn on auto top up", "is there an auto top up?"]
    assert (
        describe_texts(make_reference([*texts, "where is my parcel"]), texts).name == "auto top up"
    )


def test_question_of_stop_words_is_its_own_name(make_reference):
    texts = ["who are you?", "who are you", "so who are you"]
    assert (
        describe_texts(make_reference([*texts, "where is my parcel"]), texts).name == "who are you"
    )


def test_group_is_never_named_other(make_reference):
    assert (
        describe_texts(make_reference(["other", "Other."]), ["other", "Other."]).name == "other 2"
    )


def test_personal_details_are_excluded_from_names(make_reference, gold):
    requests = [
        "I want a refund",
        "refund me",
        "send the refund",
        "answer me",
        "hello",
        "call back",
    ]
    texts = [
        f"My name is Zbigniew Kowalczyk, of 12 Larkspur Road. {request}" for request in requests
    ]
    group = describe_texts(make_reference([*texts, *gold.text.head(60)]), texts)
    assert "refund" in group.name
    for word in ("zbigniew", "kowalczyk", "larkspur"):
        assert word not in group.name + group.description


def test_word_before_masked_number_may_be_in_name(make_reference):
    texts = [f"cancel order {48_213_007 + 91 * number}" for number in range(6)]
    assert describe_texts(make_reference(texts), texts).name == "cancel order"


@pytest.mark.parametrize(
    ("word", "kind"),
    [("Boston", "place"), ("Friday", "date"), ("awful", "mood"), ("Nike", "brand")],
)
def test_group_sharing_only_nuisance_word_is_flagged(make_reference, gold, word, kind):
    texts = [
        f"{word}: {request}" for request in ("invoice", "wrong size", "late parcel", "my password")
    ]
    group = describe_texts(make_reference([*texts, *gold.text.head(100)]), texts)
    assert group.flag == f"grouped by {kind}, not by request"


def test_unrelated_messages_are_flagged_and_intent_is_not(demo_reference, gold_labels, noise_rows):
    members = [noise_rows, np.flatnonzero(gold_labels == "cancel_order")]
    unrelated, intent = GroupFinder(demo_reference).describe_groups(members)
    assert (unrelated.flag, intent.flag) == ("loosely related messages", "")


def test_few_intents_get_no_themes(demo_reference, demo_rows):
    assert {
        group.theme for group in GroupFinder(demo_reference).discover_groups(demo_rows, 30)
    } == {""}


def test_many_intents_get_at_most_thirty_coherent_themes(demo_reference, demo_rows, gold_labels):
    groups = GroupFinder(demo_reference).discover_groups(demo_rows, 120)
    themes = {group.theme for group in groups}
    assert len(themes) == 30
    assert "" not in themes
    rows = [np.concatenate([g.rows for g in groups if g.theme == theme]) for theme in themes]
    majority_count = sum(
        np.unique(gold_labels[theme_rows], return_counts=True)[1].max() for theme_rows in rows
    )
    assert majority_count > 0.75 * sum(map(len, rows))


def test_intent_without_messages_gets_theme_by_name(demo_reference, demo_rows):
    groups = GroupFinder(demo_reference).discover_groups(demo_rows, 40)
    names = [*(group.name for group in groups), "forgotten password"]
    themes = assign_themes(
        demo_reference, [*(group.rows for group in groups), np.array([], int)], names
    )
    assert "password" in themes[-1]
