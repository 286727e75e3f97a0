import pytest

from lfstudio.text.grammar import is_well_formed_phrase


@pytest.mark.parametrize(
    "phrase", ["card delivery", "top up", "change my pin", "not working", "log in", "refund"]
)
def test_phrases_are_well_formed(phrase):
    assert is_well_formed_phrase(phrase.split(), "en")


@pytest.mark.parametrize(
    "phrase", ["refund in", "be getting", "my card", "card i ordered", "is not", "need", "card s"]
)
def test_fragments_are_not_well_formed(phrase):
    assert not is_well_formed_phrase(phrase.split(), "en")
