import numpy as np

from lfstudio.discovery.clustering import DiscoveredGroup, GroupFinder


def test_new_intent_is_proposed_without_noise_or_scattered_rows(
    demo_reference, demo_rows, gold_labels
):
    is_scattered = np.arange(len(demo_reference)) % 15 == 0
    uncovered = np.flatnonzero(np.isin(gold_labels, ["discount_code", "other"]) | is_scattered)
    (group,) = GroupFinder(demo_reference).propose_groups(np.intersect1d(uncovered, demo_rows))
    assert group.name == "discount code"
    assert (gold_labels[group.rows] == "discount_code").mean() > 0.85


def test_single_new_intent_is_not_fragmented(demo_reference, gold_labels):
    rows = np.flatnonzero(gold_labels == "cancel_order")
    (group,) = GroupFinder(demo_reference).propose_groups(rows)
    assert len(group.rows) > 0.9 * len(rows)


def test_noise_and_too_few_rows_give_no_proposals(demo_reference, gold_labels, noise_rows):
    assert GroupFinder(demo_reference).propose_groups(noise_rows) == []
    assert (
        GroupFinder(demo_reference).propose_groups(
            np.flatnonzero(gold_labels == "cancel_order")[:3]
        )
        == []
    )
    assert GroupFinder(demo_reference).propose_groups(np.array([], int)) == []


def test_only_candidates_missing_from_discovered_groups_are_proposed(
    demo_reference, gold_labels, noise_rows
):
    rows = {
        label: np.flatnonzero(gold_labels == label)
        for label in sorted(set(gold_labels) - {"other"})
    }
    missing_rows = rows.pop("discount_code")
    discovered = [DiscoveredGroup(label, "", "", members) for label, members in rows.items()]
    candidates = [
        ("NMF", rows["cancel_order"]),
        ("NMF", rows["cancel_order"][::3]),
        ("NMF", noise_rows),
        ("LDA", missing_rows),
        ("NMF", missing_rows[::2]),
    ]
    assert [
        (group.name, group.method)
        for group in GroupFinder(demo_reference).find_missed_groups(discovered, candidates)
    ] == [("discount code", "LDA")]
    assert GroupFinder(demo_reference).find_missed_groups(discovered, []) == []
