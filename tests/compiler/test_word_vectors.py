"""Word2Vec and FastText on a corpus whose word classes are known."""

import numpy as np
import pytest

from lfstudio.compiler.word_vectors import SkipGramParameters, train_skipgram
from lfstudio.core.arrays import normalize_vectors

TOPICS = [
    (["lost", "missing"], ["bag", "suitcase"], ["carousel", "claim"]),
    (["charged", "billed"], ["fee", "fare"], ["twice", "again"]),
    (["cold", "stale"], ["meal", "snack"], ["served", "aboard"]),
]
WORDS = [word for topic in TOPICS for synonyms in topic for word in synonyms]


def train_vectors(words, **options):
    generator = np.random.default_rng(0)
    topics = generator.integers(len(TOPICS), size=(3_000, 1))
    word_ids = 6 * topics + 2 * np.arange(3) + generator.integers(2, size=(3_000, 3))
    text_rows = np.repeat(np.arange(3_000), 3)
    parameters = SkipGramParameters(subsampling_threshold=1, **options)
    vectors = train_skipgram(word_ids.ravel(), text_rows, words, parameters)
    return normalize_vectors(vectors - vectors.mean(axis=0))


@pytest.mark.parametrize("subword_lengths", [(), (3, 4)])
def test_the_nearest_word_is_the_synonym_in_every_run(subword_lengths):
    vectors = train_vectors(WORDS, subword_lengths=subword_lengths)
    similarities = vectors @ vectors.T - 2 * np.eye(len(WORDS))
    assert similarities.argmax(axis=1).tolist() == [index ^ 1 for index in range(len(WORDS))]
    assert np.array_equal(vectors, train_vectors(WORDS, subword_lengths=subword_lengths))


def test_subwords_embed_an_unseen_misspelling_near_its_word():
    vectors = train_vectors([*WORDS, "suitcaes"], subword_lengths=(3, 4))
    assert WORDS[(vectors[:-1] @ vectors[-1]).argmax()] in {"suitcase", "bag"}


def test_texts_of_one_word_give_zero_vectors():
    assert not train_skipgram(np.arange(2), np.arange(2), ["a", "b"], SkipGramParameters()).any()
