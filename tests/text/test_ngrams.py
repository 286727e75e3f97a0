from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from lfstudio.text.tokens import count_ngrams, tokenize_texts


def test_ngrams_merge_inflections_and_keep_negation():
    texts = ["The cards were not working", "card not working!", "my card is not working", "card"]
    counts, terms = count_ngrams(tokenize_texts(texts, "en"), (2, 3), min_messages=3)
    assert terms == ["card not", "card not working", "not working"]
    assert counts.toarray().tolist() == [[1, 1, 1]] * 3 + [[0, 0, 0]]


@settings(max_examples=80)
@given(
    st.lists(st.lists(st.sampled_from(["card", "fee", "the", "not", ",", "7"]), max_size=7)),
    st.sampled_from(["skip", "inside", "keep"]),
    st.integers(1, 3),
)
def test_ngram_counts_match_a_naive_implementation(messages, stop_words, min_count):
    def iterate_ngrams(message):
        if stop_words == "skip":
            message = [word for word in message if word not in ("the", ",", "7")]
        for size in (1, 2, 3):
            for gram in zip(*(message[start:] for start in range(size)), strict=False):
                ends_in_stop_word = stop_words == "inside" and "the" in (gram[0], gram[-1])
                if not ends_in_stop_word and not {",", "7"} & set(gram):
                    yield " ".join(gram)

    expected = [Counter(iterate_ngrams(message)) for message in messages]
    frequencies = Counter(gram for counter in expected for gram in counter)
    tokens = tokenize_texts([" ".join(message) for message in messages], "en")
    counts, terms = count_ngrams(tokens, (1, 3), min_count, stop_words)
    assert terms == sorted(gram for gram, count in frequencies.items() if count >= min_count)
    assert counts.toarray().tolist() == [[row[term] for term in terms] for row in expected]
