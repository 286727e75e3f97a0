"""The metrics of an analysis, on matrices small enough to check by eye or against Snorkel."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from snorkel.labeling import LFAnalysis

from lfstudio.analysis import vote_analysis
from lfstudio.analysis.message_selection import select_corpus_rows
from lfstudio.analysis.metrics import MessageSelection
from lfstudio.analysis.vote_analysis import CoverageCounts, EvaluatedVotes, run_snorkel_analysis
from lfstudio.core.arrays import NO_INDICES
from lfstudio.core.labels import LFMetadata, Votes
from lfstudio.core.taxonomy import Taxonomy

TAXONOMY = (
    Taxonomy()
    .add_intent("a")
    .add_intent("b")
    .add_intent("retired")
    .add_intent("c")
    .retire_intent(3)
)
shapes = st.tuples(st.integers(1, 12), st.integers(1, 5))
matrices = arrays(np.int32, shapes, elements=st.sampled_from([-1, -1, 0, 1, 2, 4]))


def build_counts(matrix, label_sets=None):
    matrix = np.array(matrix, np.int32)
    row, lf = np.nonzero(matrix >= 0)
    lfs = tuple(LFMetadata(f"lf{column}", "plain") for column in range(matrix.shape[1]))
    strength = np.ones(len(row))
    votes = Votes(len(matrix), lfs, row, lf, matrix[row, lf], strength, NO_INDICES, NO_INDICES)
    label_sets = np.full((len(matrix), 2), -1) if label_sets is None else np.array(label_sets)
    return CoverageCounts(votes, label_sets[:, 0], label_sets, TAXONOMY)


def evaluate_votes(counts, true_intents=()):
    votes = counts.votes.select_rows(np.arange(len(true_intents)))
    return EvaluatedVotes(None, [], true_intents, votes, "")


def compute_lfs(counts, true_intents=()):
    _, by_lf = run_snorkel_analysis(counts.votes)
    evaluated = evaluate_votes(counts, true_intents)
    return list(vote_analysis.compute_lf_metrics(counts, by_lf, evaluated, {}))


def compute_conflicts(counts):
    return list(vote_analysis.compute_conflict_metrics(counts, counts.votes_per_row > 0, list))


def count_rows(counts, *arguments, **options):
    return len(select_corpus_rows(MessageSelection(*arguments, **options), counts, {}, []))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(matrices, st.integers(1, 30))
def test_blocks_sum_to_snorkels_summary(matrix, max_cells):
    counts = build_counts(matrix)
    (coverage, overlap, conflict), by_lf = run_snorkel_analysis(counts.votes, max_cells)
    expected = LFAnalysis(matrix)
    summary = expected.lf_summary()
    assert np.array_equal(by_lf, summary[["Coverage", "Overlaps", "Conflicts"]])
    assert coverage == expected.label_coverage()
    assert (overlap, conflict) == (expected.label_overlap(), expected.label_conflict())
    assert [lf.polarity for lf in compute_lfs(counts)] == summary["Polarity"].tolist()


@given(matrices)
@example(np.array([[1, 2], [1, 4], [1, -1]]))
def test_each_metric_lists_as_many_messages_as_it_counts(matrix):
    counts, row_count = build_counts(matrix), len(matrix)
    lfs = compute_lfs(counts)
    intents = list(vote_analysis.compute_intent_coverage(counts, lfs, evaluate_votes(counts)))
    conflicts = compute_conflicts(counts)
    assert (len(lfs), len(intents)) == (matrix.shape[1], 3)
    assert bool(conflicts) == any(len(set(row) - {-1}) > 1 for row in matrix.tolist())
    for lf in lfs:
        metrics = ("covered", "overlaps", "conflicts")
        actual = [count_rows(counts, metric, lf.name) / row_count for metric in metrics]
        assert actual == [lf.coverage, lf.overlaps, lf.conflicts]
        assert count_rows(counts, "only", lf.name) == lf.exclusive_count
    for intent in intents:
        metrics = ("covered", "overlaps", "adds")
        actual = [count_rows(counts, name, intents=(intent.name,)) / row_count for name in metrics]
        assert actual == [intent.coverage, intent.overlaps, intent.marginal_coverage]
    for pair in conflicts:
        assert count_rows(counts, "conflicts", intents=pair.intents) == pair.message_count


def test_a_multi_intent_message_is_not_a_conflict():
    counts = build_counts([[1, 2, -1], [1, 2, -1], [1, 2, 4]], [[1, 2], [1, -1], [2, 1]])
    assert counts.is_multi_intent.tolist() == [True, False, False]
    pairs = compute_conflicts(counts)
    assert [(p.intents, p.message_count, p.multi_intent_count, p.samples) for p in pairs] == [
        (("a", "b"), 1, 2, [1]),
        (("a", "c"), 1, 0, [2]),
        (("b", "c"), 1, 0, [2]),
    ]


def test_pickup_order_is_by_gain_and_by_overlap_on_a_near_tie():
    def compute_order(*groups):
        counts = build_counts([row for row, repeats in groups for _ in range(repeats)])
        return [(intent, gain) for intent, *_, gain in vote_analysis.iterate_pickup_order(counts)]

    assert compute_order(([1, 2], 8), ([1, -1], 2), ([4, -1], 3)) == [(1, 10), (4, 3), (2, 0)]
    assert compute_order(([1, 2], 20), ([1, -1], 20), ([4, -1], 39)) == [(4, 39), (1, 40), (2, 0)]


def test_precision_counts_out_of_scope_errors():
    counts = build_counts([[1, -1], [1, -1], [1, 0], [1, -1], [-1, -1]])
    lfs = compute_lfs(counts, [(1,), (2, 1), (0,), (2,), (1,)])
    actual = [
        (lf.precision.successes, lf.precision.total, lf.out_of_scope_error_count) for lf in lfs
    ]
    assert actual == [(2, 4, 1), (1, 1, 0)]


def test_imprecise_broad_duplicate_and_dead_lfs_are_flagged():
    counts = build_counts(
        [[1, 1, -1, -1, 4, -1]] * 15 + [[-1, -1, 2, -1, 4, -1]] * 15 + [[-1, -1, 2, -1, -1, 2]] * 30
    )
    flags = vote_analysis.flag_lfs(counts, compute_lfs(counts, [(1,)] * 15))
    assert [(flag.lf, flag.kind) for flag in flags] == [
        ("lf4", "imprecise"),
        ("lf4", "too broad"),
        ("lf1", "duplicate"),
        ("lf3", "dead"),
    ]
