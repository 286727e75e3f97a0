"""Metrics of the label matrix: by LF, by intent and by pair of intents."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy import sparse

from lfstudio.analysis import metrics
from lfstudio.analysis.metrics import LFFlag, LFMetrics
from lfstudio.core import arrays
from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, pack_pairs, sample_evenly
from lfstudio.core.intervals import ProportionEstimate, estimate_proportion
from lfstudio.core.labels import Votes
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Taxonomy
from lfstudio.embedding.batch import Batch

type TextReader = Callable[[IntArray], list[str]]

SAMPLE_COUNT = 3
MAX_CONFLICT_PAIRS = 50
MAX_BLOCK_CELLS = 8_000_000  # of the dense label matrix: trades memory against calls to Snorkel
NEAR_TIE_RATIO = 0.95  # in the pickup order, gains within this ratio of the best are tied
# Each flag's threshold trades missed LFs against a list too long to read.
MIN_PRECISION_BOUND = 0.7  # the upper bound of the confidence interval
MAX_CONTRADICTED_FRACTION = 0.4
DUPLICATE_JACCARD = 0.95
MIN_FLAG_VOTES = 10  # with fewer, LFs agree or disagree by chance


@dataclass(frozen=True, eq=False)
class CoverageCounts:
    """The votes on a corpus, with each message's `Labels.intent` and `Labels.intents`."""

    votes: Votes
    labels: IntArray
    label_sets: IntArray
    taxonomy: Taxonomy

    @cached_property
    def votes_per_row(self) -> IntArray:
        return np.bincount(self.votes.row, minlength=self.votes.row_count)

    @cached_property
    def class_votes(self) -> sparse.csr_array:
        """Messages by classes: the number of votes."""
        return self._count_by_class(self.votes.row, self.votes.intent)

    @cached_property
    def voted_classes(self) -> sparse.csr_array:
        return self.class_votes.sign()

    @cached_property
    def confirmed_classes(self) -> sparse.csr_array:
        """The entries of `voted_classes` that are in the message's label set."""
        rows, columns = np.nonzero(self.label_sets != ABSTAIN)
        labeled = self._count_by_class(rows, self.label_sets[rows, columns])
        return sparse.csr_array(self.voted_classes * labeled.sign())

    @cached_property
    def has_conflict(self) -> BoolArray:
        return np.diff(self.voted_classes.indptr) > 1

    @cached_property
    def is_multi_intent(self) -> BoolArray:
        """The conflicts in which every vote is in the message's label set."""
        is_confirmed = self.confirmed_classes.sum(axis=1) == self.voted_classes.sum(axis=1)
        return self.has_conflict & is_confirmed

    def count_by_lf(self, vote_mask: BoolArray | slice = slice(None)) -> IntArray:
        return np.bincount(self.votes.lf[vote_mask], minlength=len(self.votes.lfs))

    def find_pair_conflicts(self, first: int, second: int) -> tuple[BoolArray, BoolArray]:
        """Split the messages with votes for both intents into conflicts and multi-intent ones."""
        votes = self.votes
        has_votes = mask_rows(votes, votes.intent == first)
        has_votes &= mask_rows(votes, votes.intent == second)
        has_both = np.zeros_like(has_votes)
        has_both[has_votes] = np.isin(self.label_sets[has_votes], [first, second]).sum(axis=1) == 2
        return has_votes & ~has_both, has_both

    def _count_by_class(self, rows: IntArray, intents: IntArray) -> sparse.csr_array:
        columns = np.searchsorted(self.taxonomy.classes, intents).astype(np.int32)
        shape = (self.votes.row_count, len(self.taxonomy.classes))
        return sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape)


@dataclass(frozen=True, eq=False)
class EvaluatedVotes:
    """The votes on messages with known intents. `basis` describes where those labels come from."""

    batch: Batch
    ids: Sequence[str | None]
    true_intents: Sequence[tuple[int, ...]]
    votes: Votes
    basis: str

    @cached_property
    def is_correct(self) -> BoolArray:
        pairs = zip(self.votes.row.tolist(), self.votes.intent.tolist(), strict=True)
        return np.array([intent in self.true_intents[row] for row, intent in pairs], bool)

    def estimate_precision(self, vote_mask: BoolArray | slice = slice(None)) -> ProportionEstimate:
        """Equal votes on one message count once."""
        pairs = pack_pairs(self.votes.row[vote_mask], self.votes.intent[vote_mask])
        _, indices = np.unique(pairs, return_index=True)
        return estimate_proportion(int(self.is_correct[vote_mask][indices].sum()), len(indices))


def describe_review_basis(review_count: int, audit_count: int) -> str:
    if not review_count:
        return "Quality is unverified: there are no reviews yet, and no gold file was given."
    if audit_count == review_count:
        return f"Precision rests on {review_count:,} random audit reviews."
    return (
        f"Precision rests on {review_count:,} reviews. {review_count - audit_count:,} of them "
        "aren't held-out audits, so they are no random sample, and LFs may have been compiled from "
        "them."
    )


def mask_rows(votes: Votes, vote_mask: BoolArray) -> BoolArray:
    """Return a mask of the messages that have one of the selected votes."""
    return np.bincount(votes.row[vote_mask], minlength=votes.row_count) > 0


def get_votes_by_lf(votes: Votes, row: int, taxonomy: Taxonomy) -> dict[str, str]:
    own = votes.select_rows(np.array([row], votes.row.dtype))
    pairs = zip(own.lf.tolist(), own.intent.tolist(), strict=True)
    return {votes.lfs[lf].name: taxonomy.names[intent] for lf, intent in pairs}


def run_snorkel_analysis(
    votes: Votes, max_cells: int = MAX_BLOCK_CELLS
) -> tuple[FloatArray, FloatArray]:
    """Return `LFAnalysis`'s coverage, overlap and conflict: of the corpus, and a row per LF.

    Each is a fraction of rows, so the counts over blocks of rows sum exactly to those of the
    whole label matrix, which is never materialized.
    """
    from snorkel.labeling import LFAnalysis

    covered_rows = arrays.sort_unique(votes.row)
    block_size = max(max_cells // max(len(votes.lfs), 1), 1)
    totals, by_lf = np.zeros(3), np.zeros((len(votes.lfs), 3))
    for start in range(0, len(covered_rows), block_size):
        rows = covered_rows[start : start + block_size]
        block = LFAnalysis(votes.select_rows(rows).to_matrix())
        # SciPy warns Snorkel of a dtype change that does not affect these metrics.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            overall = [block.label_coverage(), block.label_overlap(), block.label_conflict()]
            columns = [block.lf_coverages(), block.lf_overlaps(), block.lf_conflicts()]
        totals += np.rint(np.array(overall) * len(rows))
        by_lf += np.rint(np.column_stack(columns) * len(rows))
    return totals / max(votes.row_count, 1), by_lf / max(votes.row_count, 1)


def compute_lf_metrics(
    counts: CoverageCounts,
    snorkel_metrics: FloatArray,
    evaluated: EvaluatedVotes,
    keywords: Mapping[str, list[metrics.KeywordMetrics]],
) -> Iterator[LFMetrics]:
    votes = counts.votes
    polarities = defaultdict(list)
    lfs, intents = arrays.unpack_pairs(arrays.sort_unique(pack_pairs(votes.lf, votes.intent)))
    for column, intent in zip(lfs.tolist(), intents.tolist(), strict=True):
        polarities[column].append(intent)
    message_counts = counts.count_by_lf().tolist()
    exclusive_counts = counts.count_by_lf(counts.votes_per_row[votes.row] == 1).tolist()
    is_other = np.array([truth == (OTHER,) for truth in evaluated.true_intents], bool)
    is_scope_error = is_other[evaluated.votes.row] & ~evaluated.is_correct
    for column, lf in enumerate(votes.lfs):
        is_own = evaluated.votes.lf == column
        intent_ids = polarities[column] if lf.intent is None else [lf.intent]
        coverage, overlaps, conflicts = snorkel_metrics[column].tolist()
        yield LFMetrics(
            name=lf.name,
            polarity=polarities[column],
            coverage=coverage,
            overlaps=overlaps,
            conflicts=conflicts,
            kind=lf.kind,
            intents=[counts.taxonomy.names[id_] for id_ in intent_ids],
            message_count=message_counts[column],
            exclusive_count=exclusive_counts[column],
            precision=evaluated.estimate_precision(is_own),
            out_of_scope_error_count=int((is_own & is_scope_error).sum()),
            keywords=keywords.get(lf.name, []),
        )


def iterate_pickup_order(counts: CoverageCounts) -> Iterator[tuple[int, int, int, int]]:
    """Greedy maximum coverage. A near tie goes to the intent with the least relative overlap.

    Yields each intent's id with its covered, overlapping and newly covered message counts.
    """
    voted = counts.voted_classes[:, 1:]
    voted_by_intent = voted.tocsc()
    covered_counts = voted.sum(axis=0)
    overlap_counts = voted[np.flatnonzero(voted.sum(axis=1) > 1)].sum(axis=0)
    overlap_ratios = overlap_counts / np.maximum(covered_counts, 1)
    gains = covered_counts.copy()
    is_covered, is_pending = np.zeros(counts.votes.row_count, bool), np.ones(len(gains), bool)
    while is_pending.any():
        tied = np.flatnonzero(is_pending & (gains >= NEAR_TIE_RATIO * gains[is_pending].max()))
        best = tied[np.lexsort((-covered_counts[tied], -gains[tied], overlap_ratios[tied]))[0]]
        rows = arrays.get_nonzero_indices(voted_by_intent, best)
        new_rows = rows[~is_covered[rows]]
        yield counts.taxonomy.intents[best].id, len(rows), int(overlap_counts[best]), len(new_rows)
        is_covered[new_rows], is_pending[best] = True, False
        gains -= voted[new_rows].sum(axis=0)


def compute_intent_coverage(
    counts: CoverageCounts, lfs: list[LFMetrics], evaluated: EvaluatedVotes
) -> Iterator[metrics.IntentCoverage]:
    lf_counts = Counter(name for lf in lfs for name in lf.intents)
    label_counts = Counter(counts.labels.tolist())
    row_count, cumulative_count = counts.votes.row_count, 0
    for intent_id, covered_count, overlap_count, added_count in iterate_pickup_order(counts):
        intent = counts.taxonomy[intent_id]
        cumulative_count += added_count
        yield metrics.IntentCoverage(
            name=intent.name,
            theme=intent.theme,
            lf_count=lf_counts[intent.name],
            labelled_count=label_counts[intent_id],
            coverage=covered_count / row_count,
            overlaps=overlap_count / row_count,
            marginal_coverage=added_count / row_count,
            cumulative_coverage=cumulative_count / row_count,
            precision=evaluated.estimate_precision(evaluated.votes.intent == intent_id),
        )


def compute_conflict_metrics(
    counts: CoverageCounts, row_mask: BoolArray, read_texts: TextReader
) -> Iterator[metrics.ConflictMetrics]:
    """Yield the pairs of intents with most conflicts among the messages of `row_mask`."""
    rows, taxonomy = np.flatnonzero(counts.has_conflict & row_mask), counts.taxonomy
    votes = counts.votes.select_rows(rows)
    subset = CoverageCounts(votes, counts.labels[rows], counts.label_sets[rows], taxonomy)
    pairs = sparse.triu(subset.voted_classes.T @ subset.voted_classes, k=1, format="coo")
    multi = (subset.confirmed_classes.T @ subset.confirmed_classes).toarray()[pairs.row, pairs.col]
    order = np.lexsort((pairs.col, pairs.row, -multi, multi - pairs.data))[:MAX_CONFLICT_PAIRS]
    for columns in zip(pairs.row[order], pairs.col[order], strict=True):
        first, second = (taxonomy[taxonomy.classes[column]] for column in columns)
        conflicts, both = (rows[mask] for mask in subset.find_pair_conflicts(first.id, second.id))
        samples = read_texts(sample_evenly(conflicts if len(conflicts) else both, SAMPLE_COUNT))
        names = (first.name, second.name)
        yield metrics.ConflictMetrics(names, len(conflicts), len(both), samples)


def flag_lfs(counts: CoverageCounts, lfs: Sequence[LFMetrics]) -> list[LFFlag]:
    """Return the flags, the most severe kind first."""
    imprecise = [
        LFFlag(lf.name, "imprecise", f"its precision is {lf.precision}")
        for lf in sorted(lfs, key=lambda lf: lf.precision.high)
        if lf.precision.high < MIN_PRECISION_BOUND
    ]
    dead = [LFFlag(lf.name, "dead", "it votes on no message") for lf in lfs if not lf.message_count]
    return [*imprecise, *_flag_broad_lfs(counts), *_flag_duplicate_lfs(counts), *dead]


def _flag_broad_lfs(counts: CoverageCounts) -> Iterator[LFFlag]:
    votes, vote_counts = counts.votes, counts.count_by_lf()
    if not len(votes.row):
        return
    columns = np.searchsorted(counts.taxonomy.classes, votes.intent)
    is_unsupported = counts.class_votes[votes.row, columns] == 1
    in_conflict = (counts.has_conflict & ~counts.is_multi_intent)[votes.row]
    contradicted = counts.count_by_lf(in_conflict & is_unsupported)
    for lf in np.argsort(-contradicted, kind="stable").tolist():
        count, total = contradicted[lf], vote_counts[lf]
        if count >= max(MIN_FLAG_VOTES, MAX_CONTRADICTED_FRACTION * total):
            reason = f"other LFs only contradict {count:,} of its {total:,} votes"
            yield LFFlag(votes.lfs[lf].name, "too broad", reason)


def _flag_duplicate_lfs(counts: CoverageCounts) -> Iterator[LFFlag]:
    """Flag by the Jaccard index of two LFs' (message, intent) sets."""
    votes, vote_counts = counts.votes, counts.count_by_lf()
    keys, rows = np.unique(pack_pairs(votes.row, votes.intent), return_inverse=True)
    shape = (len(keys), len(votes.lfs))
    matrix = sparse.csr_array((np.ones(len(rows), np.int32), (rows, votes.lf)), shape=shape)
    pairs = sparse.triu(matrix.T @ matrix, k=1, format="coo")
    union = vote_counts[pairs.row] + vote_counts[pairs.col] - pairs.data
    kinds = np.array([lf.kind for lf in votes.lfs], dtype=str)
    is_identical = (pairs.data == union) & (kinds[pairs.row] == kinds[pairs.col])
    is_similar = (union >= MIN_FLAG_VOTES) & (pairs.data >= DUPLICATE_JACCARD * union)
    duplicates = np.column_stack([pairs.col, pairs.row, pairs.data])[is_identical | is_similar]
    for lf, entries in groupby(sorted(duplicates.tolist()), key=lambda entry: entry[0]):
        _, first, count = next(entries)  # A later copy is flagged once, against the first.
        reason = f"{votes.lfs[first].name} casts {count:,} of its {vote_counts[lf]:,} votes too"
        yield LFFlag(votes.lfs[lf].name, "duplicate", reason)
