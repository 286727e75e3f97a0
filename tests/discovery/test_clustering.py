import itertools

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from lfstudio.discovery import DiscoveryParameters, clustering
from lfstudio.discovery.clustering import GroupFinder
from lfstudio.embedding.batch import Batch
from lfstudio.ml.reference import ReferenceSet
from tests.support.datasets import read_dataset
from tests.support.metrics import compute_matched_accuracy

CITIES = ["Boston", "Denver", "Chicago", "Paris", "Madrid", "Tokyo", "Dallas", "Sydney"]
TEMPLATES = {
    "fare": ["how much is a ticket to {}", "cheapest fare to {}", "price of flying to {}"],
    "taxi": ["can I get a taxi in {}", "taxi from the {} airport", "book me a cab in {}"],
    "bag": ["my bag was lost in {}", "suitcase missing in {}", "luggage never reached {}"],
}


def discover_all_rows(reference, count=None):
    return GroupFinder(reference).discover_groups(np.arange(len(reference)), count)


def score_groups(groups, gold_labels, scored_rows=slice(None)):
    predicted = np.full(len(gold_labels), None)
    for group in groups:
        predicted[group.rows] = group.name
    return compute_matched_accuracy(predicted[scored_rows], gold_labels[scored_rows])


def summarize_groups(groups):
    return [(g.name, g.description, g.theme, g.flag, g.rows.tolist()) for g in groups]


def test_given_count_recovers_demo_intents(demo_reference, demo_rows, gold_labels):
    groups = GroupFinder(demo_reference).discover_groups(demo_rows, 15)
    assert len(groups) == 15
    assert score_groups(groups, gold_labels, gold_labels != "other") > 0.85


def test_estimated_count_gives_every_intent_a_group(demo_reference, demo_rows, gold_labels):
    groups = GroupFinder(demo_reference).discover_groups(demo_rows)
    majority_labels = {pd.Series(gold_labels[group.rows]).mode()[0] for group in groups}
    assert majority_labels == set(gold_labels) - {"other"}
    assert len(groups) <= 20


def test_groups_are_disjoint_sorted_by_size_and_within_rows(demo_reference, demo_rows):
    requested_rows = demo_rows[::2]
    groups = GroupFinder(demo_reference).discover_groups(requested_rows)
    rows = np.concatenate([group.rows for group in groups])
    assert len(set(rows)) == len(rows)
    assert set(rows) <= set(requested_rows)
    assert [len(g.rows) for g in groups] == sorted((len(g.rows) for g in groups), reverse=True)


def test_off_topic_messages_are_excluded(demo_reference, demo_rows, gold_labels):
    is_grouped = np.zeros(len(demo_reference), bool)
    is_grouped[
        np.concatenate(
            [group.rows for group in GroupFinder(demo_reference).discover_groups(demo_rows)]
        )
    ] = True
    assert is_grouped[gold_labels == "other"].mean() < 0.25
    assert is_grouped[gold_labels != "other"].mean() > 0.96


@pytest.mark.parametrize("count", [1, 2, 40, 400])
def test_any_count_gives_that_many_uniquely_named_groups(demo_reference, demo_rows, count):
    assert (
        len({group.name for group in GroupFinder(demo_reference).discover_groups(demo_rows, count)})
        == count
    )


def test_result_is_independent_of_row_order_threads_and_cache(demo_reference, demo_rows):
    cached = GroupFinder(demo_reference).discover_groups(demo_rows)
    uncached = ReferenceSet(
        Batch(demo_reference.batch.texts, demo_reference.batch.context), demo_reference.in_corpus
    )
    with threadpool_limits(3):
        recomputed = GroupFinder(uncached).discover_groups(
            np.random.default_rng(0).permutation(demo_rows)
        )
    assert cached
    assert summarize_groups(recomputed) == summarize_groups(cached)


def test_dendrogram_points_are_independent_of_thread_count(demo_reference, demo_rows):
    uncached = Batch(demo_reference.batch.texts, demo_reference.batch.context)
    points = []
    for batch, count in ((demo_reference.batch, 1), (uncached, 1), (uncached, 3)):
        with threadpool_limits(count):
            points.append(
                GroupFinder(ReferenceSet(batch, demo_reference.in_corpus))
                .load_dendrogram(demo_rows, batch.cache)
                .points
            )
    assert all(np.array_equal(result, points[0]) for result in points)


def test_another_count_reuses_cached_dendrogram(demo_reference, demo_rows, monkeypatch):
    GroupFinder(demo_reference).discover_groups(demo_rows)
    monkeypatch.delattr(clustering, "build_dendrogram")
    assert len(GroupFinder(demo_reference).discover_groups(demo_rows, 9)) == 9


def test_groups_follow_request_and_not_city(make_reference):
    intents = {
        f"{greeting}{template.format(city)}": intent
        for intent, templates in TEMPLATES.items()
        for template, city, greeting in itertools.product(templates, CITIES, ["", "hello, "])
    }
    reference = make_reference(intents)
    groups = discover_all_rows(reference, 3)
    assert score_groups(groups, np.array([intents[text] for text in reference.batch.texts])) == 1
    assert not any(city.lower() in group.name for group in groups for city in CITIES)


def test_near_duplicates_do_not_become_intents(make_reference, gold):
    wordings = gold[gold.label != "other"].groupby("label").head(10).text
    duplicates = [f"{text} #{100_003 + 37 * copy}" for text in wordings for copy in range(10)]
    assert 10 <= len(discover_all_rows(make_reference(duplicates))) <= 22


def test_parameters_invalidate_cached_dendrogram(demo_reference, demo_rows):
    default_count = len(GroupFinder(demo_reference).discover_groups(demo_rows))
    parameters = DiscoveryParameters(count_factor=((0, 0.3),))
    assert len(GroupFinder(demo_reference, parameters).discover_groups(demo_rows)) < default_count


def test_no_rows_give_no_groups(demo_reference):
    assert GroupFinder(demo_reference).discover_groups(np.array([], int), 3) == []


@pytest.mark.parametrize("count", [None, 1, 3, 50])
@pytest.mark.parametrize(
    "texts",
    [
        ["where is my order"],
        ["where is my order", "refund please"],
        ["cancel my order", "refund please", "I forgot my password", "wrong size", "late parcel"],
        ["😀", "😡😡", "🎉 🎉", "👍"],
        ["", " "],
        ["我的订单在哪里", "订单还没有到", "我要退款", "请给我退款", "退款什么时候到"],
        ["أين طلبي", "أريد استرداد المال", "لم يصل الطلب"],
        ["please refund my order. " * 4000, "the parcel is late"],
    ],
    ids=["one", "two", "five", "emoji", "empty", "chinese", "arabic", "long"],
)
@pytest.mark.filterwarnings("error")
def test_edge_case_corpora_give_named_groups(make_reference, texts, count):
    groups = discover_all_rows(make_reference(texts), count)
    assert 1 <= len(groups) <= min(count or len(texts), len(texts))
    assert all(group.name and len(group.rows) for group in groups)
    assert len({group.name for group in groups}) == len(groups)


def test_count_above_row_count_gives_singletons(make_reference, gold):
    assert len(discover_all_rows(make_reference(gold.text.drop_duplicates().head(5)), 50)) == 5


@pytest.mark.parametrize("suffix", ["!", " 7"])
def test_near_identical_messages_are_one_group(make_reference, suffix):
    (group,) = discover_all_rows(
        make_reference(f"where is my order{suffix * n}" for n in range(1, 30))
    )
    assert "order" in group.name


def test_banking77_validation_accuracy(make_reference, data_directory):
    sample = (
        read_dataset(data_directory, "banking77/train")
        .groupby("label")
        .head(25)
        .drop_duplicates("text")
    )
    reference = make_reference(sample.text)
    gold_labels = sample.set_index("text").label[list(reference.batch.texts)].to_numpy()
    assert score_groups(discover_all_rows(reference, 77), gold_labels) > 0.64
    assert 55 <= len(discover_all_rows(reference)) <= 110
