import pytest

from lfstudio.core.errors import InputError
from lfstudio.text.lexicon import check_language
from tests.support.datasets import read_dataset

SENTENCES = {
    "en": "where is my order and why was it not sent",
    "es": "dónde está mi pedido y por qué no llega",
    "pt": "onde está o meu pedido, ainda não chegou",
    "fr": "je n'ai pas reçu ma commande",
    "de": "wo ist meine Bestellung, ich warte",
    "ru": "где мой заказ на iPhone",
    "ar": "أين طلبي",
    "zh": "我的订单在哪里",
    "ja": "注文はどこですか",
}


def make_corpus(sentence, size=40):
    return [f"{sentence} {number}" for number in range(size)]


@pytest.mark.parametrize("language", SENTENCES)
def test_corpus_passes_only_in_its_own_language(language):
    texts = make_corpus(SENTENCES[language])
    check_language(texts, language)
    check_language(texts, "xx")
    for other in SENTENCES.keys() - {language}:
        with pytest.raises(InputError, match=f"--language {language}"):
            check_language(texts, other)


@pytest.mark.parametrize(
    "texts",
    [
        [],
        make_corpus(SENTENCES["es"], 5),
        [SENTENCES["es"]] * 500,
        make_corpus("😀👍"),
        make_corpus("battery drain update phone freeze"),
        make_corpus("ERR_CONN_RESET k8s pod oom"),
        make_corpus("what is the fare from la to las vegas"),
        make_corpus(SENTENCES["es"]) + make_corpus(SENTENCES["en"]),
    ],
)
def test_ambiguous_corpus_is_accepted(texts):
    assert check_language(texts, "en") is None


def test_public_corpora_are_detected(data_directory):
    for name in ("airline_tweets/corpus", "apple_tweets/lemmatised", "atis/train"):
        check_language(read_dataset(data_directory, name).text.tolist(), "en")
    with pytest.raises(InputError, match="Spanish"):
        check_language(read_dataset(data_directory, "fb_multilingual_es/train").text.tolist(), "en")
