import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lfstudio.core.arrays import normalize_vectors
from lfstudio.lfs.matching import compute_anchor_scores

seeds = st.integers(0, 2**32 - 1)
counts = st.integers(1, 12)


def sample_vectors(rng, count):
    return normalize_vectors(rng.normal(size=(count, 96)) + 0.7)


@given(seeds, counts, counts)
def test_score_is_independent_of_batch_and_anchor_order(seed, anchor_count, unlike_count):
    rng = np.random.default_rng(seed)
    messages, anchors, unlike = (sample_vectors(rng, n) for n in (40, anchor_count, unlike_count))
    row_scores = [
        compute_anchor_scores(row[None], anchors[::-1], unlike[::-1])[0] for row in messages
    ]
    assert compute_anchor_scores(messages, anchors, unlike).tolist() == row_scores


@given(seeds, counts, counts)
def test_anchor_scores_one_and_counter_example_zero(seed, anchor_count, unlike_count):
    rng = np.random.default_rng(seed)
    anchors, unlike = sample_vectors(rng, anchor_count), sample_vectors(rng, unlike_count)
    assert compute_anchor_scores(anchors, anchors).min() > 0.99
    assert compute_anchor_scores(anchors, anchors, unlike).min() > 0.99
    assert not compute_anchor_scores(unlike, anchors, unlike).any()


@given(seeds)
def test_counter_example_never_raises_a_score(seed):
    rng = np.random.default_rng(seed)
    messages, anchors, unlike = (sample_vectors(rng, n) for n in (40, 5, 3))
    assert (
        compute_anchor_scores(messages, anchors, unlike) <= compute_anchor_scores(messages, anchors)
    ).all()


def test_counter_example_lowers_only_similar_messages(reader):
    embed = reader.embedder.embed_texts
    anchors = embed(["my card has not arrived", "where is my new card"])
    messages = embed(["I am still waiting for my card to arrive", "someone stole my card"])
    before = compute_anchor_scores(messages, anchors)
    after = compute_anchor_scores(messages, anchors, embed(["my card was stolen"]))
    assert after[0] == before[0]
    assert after[1] < before[1] - 0.2
