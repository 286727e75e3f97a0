"""Each detail is inserted in every message of an intent, which makes it the best predictor."""

import pytest

from lfstudio.text.privacy import strip_mentions_and_links

REQUESTS = [
    "please close my account",
    "I want my account closed today",
    "how do I close this account",
    "shut my account down",
    "can you close the account for me",
    "delete my account and my data",
]


@pytest.mark.parametrize(
    ("detail", "private_words"),
    [
        ("write to wendolyn.k@example.com", ["wendolyn", "example"]),
        ("call 07700 900123", ["07700", "900123"]),
        ("card 4111 1111 1111 1111", ["4111", "1111"]),
        ("booking XK9Q2L", ["xk9q2l"]),
        ("I am @zed_quarrie", ["zed", "quarrie"]),
        ("my name is Priya Raghunathan", ["priya", "raghunathan"]),
        ("regards, okonkwo", ["okonkwo"]),
        ("ask for Mrs Baker", ["baker"]),
        ("I live at 14 Maple Street", ["maple"]),
        ("i live at 14 maple street", ["maple"]),
        ("as Thandiwe said earlier", ["thandiwe"]),
        ("as thandiwe oyelaran said earlier", ["thandiwe", "oyelaran"]),
        ("as Hunter said earlier", ["hunter"]),
        ("#tobiasgoeshome", ["tobias"]),
    ],
)
def test_no_lf_contains_an_inserted_detail(mine_texts, labeled_texts, detail, private_words):
    inserted = [(f"{request}, {detail}", "close") for request in REQUESTS]
    mined = mine_texts([*labeled_texts[::12], *inserted])
    serialized = repr(mined.specs_by_intent).lower()
    assert [word for word in private_words if word in serialized] == []
    assert any("account" in anchor for anchor in mined["close"]["meaning"].anchors)


@pytest.mark.parametrize("detail", ["my name is priya raghunathan", "i live at 14 maple street"])
def test_no_lf_contains_a_detail_that_one_customer_repeats(mine_texts, labeled_texts, detail):
    inserted = [
        (f"{start}{request}, {detail}", "close")
        for request in REQUESTS
        for start in ("", "again: ")
    ]
    serialized = repr(mine_texts([*labeled_texts[::12], *inserted]).specs_by_intent).lower()
    assert [word for word in ("priya", "raghunathan", "maple") if word in serialized] == []


def test_a_name_one_letter_from_a_keyword_is_no_variant_but_a_misspelling_is(
    mine_texts, labeled_texts
):
    requests = [
        *REQUESTS,
        "close it",
        "close the lot",
        "end it all says Mr Closi",
        "please clsoe everything",
    ]
    words = mine_texts([*labeled_texts[1::12], *((request, "close") for request in requests)])[
        "close"
    ]["words"]
    assert dict(words.variants) == {"close": ("clsoe",)}


def test_a_long_e_mail_is_excerpted_without_its_boilerplate(mine_texts, labeled_texts):
    padding = "I hope that you are having a pleasant week. " * 4
    requests = [
        *labeled_texts[::25],
        *((f"{request.capitalize()}.", "close") for request in REQUESTS),
    ]
    mails = [(f"Dear team,\n\n{request} {padding}", label) for request, label in requests]
    anchors = mine_texts(mails)["close"]["meaning"].anchors
    assert anchors
    assert set(anchors) <= {f"{request.capitalize()}." for request in REQUESTS}


def test_a_tweet_is_quoted_without_its_mention_unless_it_becomes_incomplete(
    mine_texts, labeled_texts
):
    incomplete = [
        "@shop is the worst at closing accounts",
        "@shop is slow to close accounts. Why?",
        "@shop refused to close my account",
        "I told __company__ to close my account",
        "Close my account.  __company__ is no good",
    ]
    tweets = [
        (text, "close") for text in (*incomplete, *(f"@shop {request}" for request in REQUESTS))
    ]
    extra = [(f"@shop close account number {word}", "close") for word in ("one", "two", "six")]
    anchors = mine_texts([*labeled_texts[::12], *tweets, *extra])["close"]["meaning"].anchors
    assert REQUESTS[0] in anchors
    assert not [anchor for anchor in anchors if "shop" in anchor or "told to" in anchor]
    assert not {strip_mentions_and_links(text) for text in incomplete} & set(anchors)


def test_the_editor_masks_what_the_compiler_masks(project):
    message = "@shop I told Thandiwe that my order is late, call 07700 900123"
    assert project.rules.redact_text(message) == "I told … that my order is late, call …"
