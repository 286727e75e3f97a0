import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_mutual_info_score

from lfstudio.core.errors import InputError
from lfstudio.exploration import ExplorationParameters
from lfstudio.exploration.findings import KMeansScore
from lfstudio.exploration.methods import (
    explore_reference,
    find_candidates,
    find_elbow,
    select_explorable_rows,
)
from lfstudio.exploration.terms import (
    PhraseIndex,
    TermMatrix,
    compute_ratcliff,
    count_terms,
    find_top_ngrams,
    group_phrases,
    search_ngram,
)
from lfstudio.exploration.topics import WEIGHTING_GRID, fit_topics, weight_counts


def compute_jaccard(first, second):
    first_words, second_words = set(first.split()), set(second.split())
    return len(first_words & second_words) / len(first_words | second_words)


def get_texts(finding, reference):
    texts = dict(zip(reference.batch.keys.tolist(), reference.batch.texts, strict=True))
    return {texts[key] for key in finding.keys}


@pytest.fixture(scope="module")
def intent_by_text(gold):
    return dict(zip(gold.text, gold.label, strict=True))


@pytest.fixture(scope="module")
def demo_reference(gold, make_reference):
    return make_reference(gold.text)


@pytest.fixture(scope="module")
def exploration(demo_reference):
    return explore_reference(demo_reference, ExplorationParameters(topic_count=14))


def test_ngrams_exclude_stop_words_numbers_punctuation_and_short_messages(make_reference):
    lost = ["I lost my bag on 12 May!", "You lost the 2 bags, again"]
    reference = make_reference([*lost, "lost bag", "hi, it is not here", "hi, not for me"])
    matrix = count_terms(reference.batch, select_explorable_rows(reference), 4)
    assert matrix.terms in (["bag", "lost", "lost bag"], ["bags", "lost", "lost bags"])
    (bigram,) = find_top_ngrams(matrix, 2, 10)
    assert get_texts(bigram, reference) == set(lost)


def test_listed_ngram_is_found_by_search(exploration, demo_reference):
    explored_keys = set(demo_reference.batch.keys[select_explorable_rows(demo_reference)].tolist())
    ngrams = [ngram for same_length in exploration.ngrams for ngram in same_length[:5]]
    assert len(ngrams) >= 15
    for ngram in ngrams:
        assert set(search_ngram(demo_reference.batch, ngram.name).keys) & explored_keys == set(
            ngram.keys
        )
    assert not search_ngram(demo_reference.batch, "of the").keys


def test_similar_phrases_are_grouped(make_reference):
    assert compute_jaccard("cannot switch on", "not switching on") == pytest.approx(0.2)
    assert compute_ratcliff("cannot switch on", "not switching on") == pytest.approx(0.8125)
    reference = make_reference(["cannot switch on", "not switching on", "where is my parcel"])
    (group,) = group_phrases(reference.batch, np.arange(3))
    assert get_texts(group, reference) == {"cannot switch on", "not switching on"}


def test_phrase_is_not_grouped_with_its_negation(make_reference):
    reference = make_reference(["printer is working", "printer not working"])
    assert compute_ratcliff(*reference.batch.texts) > ExplorationParameters.min_similarity
    assert group_phrases(reference.batch, np.arange(2)) == ()


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.text("abc", min_size=1, max_size=3), min_size=1, max_size=4), min_size=1),
    st.sampled_from([0.5, 0.7, 0.8]),
)
def test_phrase_index_matches_brute_force(words, threshold):
    phrases = [" ".join(phrase) for phrase in words]
    scores = [max(compute_jaccard(phrases[0], p), compute_ratcliff(phrases[0], p)) for p in phrases]
    expected = [score > threshold for score in scores]
    assert PhraseIndex(phrases).mark_similar(phrases[0], threshold).tolist() == expected


@pytest.mark.parametrize(("term", "norm"), [("linear", "l2"), ("log", "l1")])
def test_weightings_match_scikit_learn_tf_idf(term, norm):
    counts = csr_array(np.random.default_rng(0).poisson(0.7, size=(30, 8)))
    expected = TfidfTransformer(norm=norm, sublinear_tf=term == "log").fit_transform(counts)
    weights = weight_counts(counts, term, "smooth", f"{norm.upper()} norm")
    np.testing.assert_allclose(weights.toarray(), expected.toarray(), atol=1e-6)


@pytest.mark.parametrize("method", ["NMF", "LDA", "LSA"])
def test_topic_models_recover_planted_topics(method):
    planted = np.repeat(np.arange(4), [120, 90, 60, 30])
    rates = 0.01 + 0.6 * (planted[:, None] == np.arange(40) // 10)
    counts = csr_array(np.random.default_rng(0).poisson(rates))
    weights = weight_counts(counts, "linear", "none", "L2 norm")
    message_topics, _ = fit_topics(method, weights, ExplorationParameters(topic_count=4))
    assert adjusted_mutual_info_score(planted, message_topics.argmax(axis=1)) > 0.9


def test_long_message_keeps_most_repeated_terms():
    counts = csr_array([[1, 5, 1, 1], [0, 1, 1, 0], [1, 0, 1, 3], [0, 0, 0, 1]])
    matrix = TermMatrix(counts, list("abcd"), np.arange(4)).limit_terms(2)
    assert matrix.terms == list("bcd")
    assert matrix.counts.toarray().tolist() == [[5, 1, 0], [1, 1, 0], [0, 1, 3], [0, 0, 1]]


def test_each_topic_model_searches_whole_grid_and_keeps_best(exploration):
    assert [model.method for model in exploration.topic_models] == ["LSA", "NMF", "LDA"]
    for model in exploration.topic_models:
        scores = [trial.silhouette for trial in model.trials]
        assert len({(trial.term, trial.idf, trial.scaling) for trial in model.trials}) == len(
            WEIGHTING_GRID
        )
        assert scores[0] == max(scores) > min(scores)


def test_topics_and_clusters_follow_intents(exploration, demo_reference, intent_by_text):
    for groups in [
        *(model.topics for model in exploration.topic_models),
        exploration.clusters,
    ]:
        pairs = [
            (group.handle, intent_by_text[text])
            for group in groups
            for text in get_texts(group, demo_reference)
        ]
        assert len(demo_reference) / 3 < len(pairs) <= len(demo_reference)
        assert adjusted_mutual_info_score(*zip(*pairs, strict=True)) > 0.3


def test_lda_has_circle_for_each_topic(exploration):
    lda = exploration.topic_models[-1]
    assert [circle.handle for circle in lda.circles] == [topic.handle for topic in lda.topics]
    assert sum(circle.fraction for circle in lda.circles) == pytest.approx(1, abs=0.1)
    assert {count <= total for c in lda.circles for _, count, total in c.terms} == {True}


def test_handles_are_unique(exploration):
    assert (
        len({finding.handle for finding in exploration.findings}) == len(exploration.findings) > 0
    )


def test_elbow_is_where_inertia_stops_falling():
    inertias = {2: 0.9, 3: 0.7, 5: 0.3, 7: 0.28, 10: 0.26}
    assert find_elbow(tuple(KMeansScore(count, 0, value) for count, value in inertias.items())) == 5


def test_candidates_stay_within_given_rows(demo_reference):
    rows = np.arange(0, len(demo_reference), 2)
    groups = find_candidates(demo_reference.batch, rows)
    assert {group.method for group in groups} == {"n-grams", "phrase groups", "NMF"}
    assert all(np.isin(group.keys, demo_reference.batch.keys[rows]).all() for group in groups)
    assert find_candidates(demo_reference.batch, rows[:0]) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "texts",
    [
        ["where is my parcel"],
        ["where is my parcel", "my parcel is late", "cancel my order", "hi", "", "😀"],
        [f"where is my parcel number {number}" for number in range(40)],
        [f"who are you {'?' * number}" for number in range(20)],
        [
            a + b
            for a in ["我的包裹", "我的订单", "退款申请"]
            for b in ["在哪里", "还没到", "被取消了"]
        ],
        ["أين طلبي من فضلك", "أريد إلغاء طلبي الآن", "لم يصل طلبي بعد"],
        ["my parcel is late " * 6000, "the parcel is late"],
    ],
    ids=["one", "few", "alike", "stop words", "Chinese", "Arabic", "long"],
)
def test_edge_case_corpora_are_explored(texts, make_reference):
    reference = make_reference(texts)
    result = explore_reference(reference, ExplorationParameters())
    assert sum(len(cluster.keys) for cluster in result.clusters) == result.message_count > 0
    assert all(finding.name and finding.keys for finding in result.findings)
    # Most of these corpora have no candidates, which is valid.
    assert [
        c for c in find_candidates(reference.batch, np.arange(len(reference))) if not c.keys
    ] == []


def test_corpus_without_words_is_rejected(make_reference):
    with pytest.raises(InputError, match="no message has 3 words"):
        explore_reference(make_reference(["😀", "👍👍", "hi"]), ExplorationParameters())


@pytest.mark.parametrize(
    "values", [{"topic_count": 1}, {"cluster_count": 0}, {"min_similarity": float("nan")}]
)
def test_options_out_of_range_are_rejected(values):
    with pytest.raises(InputError):
        ExplorationParameters(**values)
