import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lfstudio.ml.ngram_features import NgramVectorizer, hash_ngram_features, hash_word_ngrams
from lfstudio.text.tokens import tokenize_texts

TEXTS = ["my card has not arrived", "my card was charged twice", "change my pin", "can't log in"]
VECTORIZER = NgramVectorizer.fit(TEXTS, 1000)


@given(st.lists(st.sampled_from(TEXTS) | st.text(max_size=20), min_size=1, max_size=5))
def test_vectors_have_at_most_unit_norm_and_are_independent_of_batch(texts):
    vectors = VECTORIZER.transform(texts).toarray()
    for text, vector in zip(texts, vectors, strict=True):
        np.testing.assert_array_equal(vector, VECTORIZER.transform([text]).toarray()[0])
        assert np.linalg.norm(vector) < 1.0001
        assert text not in TEXTS or np.linalg.norm(vector) > 0.9999


def test_typo_is_most_similar_to_its_word():
    similarity = VECTORIZER.transform(["chargd"]) @ VECTORIZER.transform(TEXTS).T
    assert similarity.toarray().argmax() == 1


def test_bigrams_are_ordered_and_stay_within_a_row():
    rows, keys = hash_word_ngrams(np.array([5, 7, 7, 5]), np.array([0, 0, 1, 1]))
    assert rows.tolist() == [0, 0, 1, 1, 0, 1]
    assert len(set(keys.tolist())) == 4


def test_hashed_features_use_lemmas():
    features = hash_ngram_features(tokenize_texts(["lost cards", "lost card", "my pin"], "en"))
    plural, singular, unrelated = features.toarray()
    np.testing.assert_array_equal(plural, singular)
    assert plural @ unrelated < 0.5 < plural @ singular
