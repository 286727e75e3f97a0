import re

import pytest

from lfstudio.text.privacy import (
    has_personal_details,
    mask_personal_details,
    strip_mentions_and_links,
)
from tests.support.datasets import read_dataset

# Synthetic messages, each with the substring that must not leak.
PLANTED = [
    ("write to k.obi+shop@example.org please", "k.obi"),
    ("my mail is kobi at example dot org", "kobi"),
    ("it is kobi (at) example (dot) org", "kobi"),
    ("reach me on kobi @ example.org", "kobi"),
    ("kobi＠example.org", "kobi"),
    ("ask @k_obi about it", "k_obi"),
    ("my username is kobi_77", "kobi_77"),
    ("my password is hunter2", "hunter2"),
    ("see https://example.org/u/kobi", "kobi"),
    ("see example.org/kobi", "kobi"),
    ("call +44 20 7946 0958", "7946"),
    ("call (202) 555-0143 now", "0143"),
    ("call 202.555.0143", "0143"),
    ("ring 555-0143", "0143"),
    ("tel 06 39 98 12 34", "98 12"),
    ("phone ５５５０１４３", "0143"),
    ("phone 555\u200b0143", "0143"),
    ("هاتفي ٥٥٥٠١٤٣", "٠١٤٣"),
    ("我的电话是13800138000", "138000"),
    ("it is five five five oh one four three", "one four"),
    ("card 4111 1111 1111 1111 declined", "4111"),
    ("card 4111-1111-1111-1111", "4111"),
    ("the card ending in 4242", "4242"),
    ("the one with ****4242", "4242"),
    ("last four digits are 4242", "4242"),
    ("my pin is 8412", "8412"),
    ("IBAN GB82 WEST 1234 5698 7654 32", "5698"),
    ("iban de89370400440532013000", "3704"),
    ("sort code 20-45-77", "45-77"),
    ("ssn 078-05-1120", "1120"),
    ("order #4821 is late", "4821"),
    ("where is 88213977", "88213977"),
    ("order ORD-2291 is late", "2291"),
    ("tracking 1Z999AA10123456784", "1Z999"),
    ("my booking is under X7K2PQ", "X7K2PQ"),
    ("confirmation number HUMEAB", "HUMEAB"),
    ("can you look at GJKFZB", "GJKFZB"),
    ("I was born on 4 March 1981", "1981"),
    ("Hi, my name is Kofi Obeng and I need help", "Obeng"),
    ("my name is kofi obeng", "obeng"),
    ("MY NAME IS KOFI OBENG", "OBENG"),
    ("my name's kofi", "kofi"),
    ("This is Kofi Obeng, where is my parcel", "Obeng"),
    ("Hello, I'm Kofi and my card is lost", "Kofi"),
    ("hi i'm kofi, my card is lost", "kofi"),
    ("i am kofi obeng and i want a refund", "obeng"),
    ("Kofi here, my card is lost", "Kofi"),
    ("the booking is in the name of Kofi Obeng", "Obeng"),
    ("Name: kofi obeng", "obeng"),
    ("hola, me llamo kofi obeng", "obeng"),
    ("你好，我叫王伟", "王伟"),
    ("refund for Mrs Obeng please", "Obeng"),
    ("my wife Abena can't log in", "Abena"),
    ("thanks to Captain Obeng for the landing", "Obeng"),
    ("big thanks to Abena Obeng at the desk", "Obeng"),
    ("I live in the Larch Lake flats", "Larch"),
    ("send it to sarah instead", "sarah"),
    ("Where is it? Thanks, Kofi", "Kofi"),
    ("where is it? thanks, kofi", "kofi"),
    ("Where is it?\n\nKind regards,\nKofi Obeng\nSales", "Obeng"),
    ("Where is it? - Kofi", "Kofi"),
    ("Where is it?\nKofi", "Kofi"),
    ("Where is my parcel? Kofi Obeng", "Obeng"),
    ("deliver to 12 Larch Street", "Larch"),
    ("deliver to 221b old larch rd", "larch"),
    ("send it to 350 5th Ave", "350"),
    ("I moved to Larch Avenue", "Larch"),
    ("I live at Rose Cottage, Little Snoring", "Cottage"),
    ("postcode SW1A 1AA", "SW1A"),
    ("it is K1A 0B1", "K1A"),
    ("PO Box 441", "441"),
    ("nach Lindenstraße 12 liefern", "Linden"),
    ("vivo en calle Mayor 5", "Mayor"),
]
ORDINARY = [
    "I am still waiting on my card",
    "This is ridiculous, where is my order?",
    "hi, this is urgent",
    "hello, i'm locked out",
    "I'm having trouble, please help",
    "I was charged $1,250.00 twice",
    "My name is spelled wrong on the ticket",
    "How do I change my name?",
    "my address is wrong",
    "It failed 3 times in a row",
    "it is a 2 hour drive to the store",
    "my iPhone11 has 128GB",
    "The 2FA code never comes",
    "It's Thursday and still nothing. Please help",
    "Can I pay my bill in May?",
    "Is delivery 3-5 days or 10?",
    "Thanks, that worked",
    "I need a REFUND NOW",
    "我的卡丢了",
]


@pytest.mark.parametrize(("text", "secret"), PLANTED)
def test_planted_details_are_detected_and_masked(text, secret):
    assert has_personal_details(text)
    anchor = strip_mentions_and_links(text)
    assert has_personal_details(anchor) or secret not in anchor
    assert secret not in mask_personal_details(text)


def test_overlapping_details_are_both_masked():
    assert mask_personal_details("shout out to Mr. Obi, who helped") == "…, who helped"
    assert mask_personal_details("error #100503R again, call 555-0143") == "error #… again, call …"


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_messages_are_unchanged(text):
    assert not has_personal_details(text)
    assert mask_personal_details(text) == text


def test_few_demo_messages_are_flagged(gold):
    assert 0 < gold.text.map(has_personal_details).mean() < 0.02


@pytest.mark.parametrize("name", ["airline_tweets/corpus", "apple_tweets/raw"])
def test_most_tweets_pass_and_none_with_a_handle_link_or_phone_number(data_directory, name):
    obvious_detail = re.compile(r"@[A-Za-z_]{2}|https?://|\b\d{3}[-. ]?\d{3}[-. ]?\d{4}\b")
    tweets = read_dataset(data_directory, name).text.sample(frac=1, random_state=0).head(3_000)
    passed = [
        anchor
        for anchor in map(strip_mentions_and_links, tweets)
        if not has_personal_details(anchor)
    ]
    assert any(map(obvious_detail.search, tweets))
    assert list(filter(obvious_detail.search, passed)) == []
    assert len(passed) > 0.6 * len(tweets)


def test_stripping_removes_only_leading_mentions_and_links():
    assert strip_mentions_and_links(".@Shop @Help: where\nis it https://t.co/x") == "where is it"
    assert strip_mentions_and_links("hey __company__  my bag is lost") == "hey my bag is lost"
    assert has_personal_details(strip_mentions_and_links("@Shop tell @k_obi where it is"))
