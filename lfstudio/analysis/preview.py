"""The effect of an unsaved LF, computed while a person types it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lfstudio.analysis.message_selection import enumerate_batches, mask_matches
from lfstudio.analysis.vote_analysis import describe_review_basis, mask_rows
from lfstudio.core import arrays
from lfstudio.core.arrays import NO_INDICES, BoolArray, FloatArray, IntArray
from lfstudio.core.intervals import ProportionEstimate, estimate_proportion
from lfstudio.core.labels import Votes
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.matching import compute_scores, explain_match, find_vetoed_rows, match_spec
from lfstudio.lfs.specs import ScoredSpec, Spec

DEFAULT_SAMPLE_COUNT = 20  # messages in each list; each takes about 0.2 ms
BOUNDARY_COUNT = 8  # messages on each side of a threshold


@serializable("id text spans score others=other_intents truth=true_intents")
@dataclass(frozen=True)
class PreviewMatch:
    """`spans` are in code points. `other_intents` are other LFs' votes."""

    id: str
    text: str
    spans: list[tuple[int, int]]
    score: float | None
    other_intents: list[str]
    true_intents: list[str]


@serializable("intent messages=message_count")
@dataclass(frozen=True)
class ConflictingIntent:
    intent: str
    message_count: int


@serializable(
    "searched=searched_count matches=match_count adds=added_count conflicts=conflict_count"
    " ruled_out=vetoed_count gained lost precision basis rivals=conflicting_intents matching added"
    " conflicting wrong=incorrect stopped=vetoed newly_in=gained_matches newly_out=lost_matches"
    " just_in=above_threshold just_out=below_threshold"
)
@dataclass(frozen=True)
class Preview:
    """Counts of messages, and a sample of the messages behind each.

    `added` are matches that no other LF covers, and `vetoed` those that `unless` suppresses.
    `gained` and `lost` compare with the replaced LF. The last two lists are in descending order
    of score, and empty for an LF without a threshold.
    """

    searched_count: int
    match_count: int
    added_count: int
    conflict_count: int
    vetoed_count: int
    gained: int
    lost: int
    precision: ProportionEstimate
    basis: str
    conflicting_intents: list[ConflictingIntent]
    matching: list[PreviewMatch]
    added: list[PreviewMatch]
    conflicting: list[PreviewMatch]
    incorrect: list[PreviewMatch]
    vetoed: list[PreviewMatch]
    gained_matches: list[PreviewMatch]
    lost_matches: list[PreviewMatch]
    above_threshold: list[PreviewMatch]
    below_threshold: list[PreviewMatch]


@dataclass(frozen=True, eq=False)
class PreviewCorpus:
    """An in-memory corpus with its current votes. `reviewed_intents` is by row."""

    batches: Sequence[Batch]
    ids: Sequence[str]
    votes: Votes
    taxonomy: Taxonomy
    reviewed_intents: Mapping[int, tuple[int, ...]]
    audit_count: int

    def preview_lf(
        self, spec: Spec, replaced_lf: str | None = None, sample_count: int = DEFAULT_SAMPLE_COUNT
    ) -> Preview:
        """Evaluate `spec` beside the project's LFs, or in place of the one named `replaced_lf`."""
        batches, votes, reviews = self.batches, self.votes, self.reviewed_intents
        is_vetoed = mask_matches(batches, lambda batch: find_vetoed_rows(spec, batch))
        scores, above_rows, below_rows = None, NO_INDICES, NO_INDICES
        if isinstance(spec, ScoredSpec):
            scores = np.concatenate([compute_scores(spec, batch) for batch in batches])
            is_hit = scores >= spec.threshold
            above_rows = _select_lowest(scores, is_hit & ~is_vetoed)[::-1]
            below_rows = _select_lowest(-scores, ~is_hit & ~is_vetoed)
        else:
            unrestricted = replace(spec, unless=())
            is_hit = mask_matches(batches, lambda batch: match_spec(unrestricted, batch)[0])
        is_match = is_hit & ~is_vetoed
        names = [lf.name for lf in votes.lfs]
        own_column = names.index(replaced_lf) if replaced_lf in names else -1
        is_own = votes.lf == own_column
        is_conflicting = ~is_own & (votes.intent != spec.intent) & is_match[votes.row]
        was_match = mask_rows(votes, is_own)
        matching, vetoed = np.flatnonzero(is_match), np.flatnonzero(is_hit & is_vetoed)
        added = np.flatnonzero(is_match & ~mask_rows(votes, ~is_own))
        conflicting = np.flatnonzero(mask_rows(votes, is_conflicting))
        gained, lost = np.flatnonzero(is_match & ~was_match), np.flatnonzero(was_match & ~is_match)
        reviewed = [row for row in sorted(reviews) if is_match[row]]
        incorrect = np.array([row for row in reviewed if spec.intent not in reviews[row]], int)

        def sample_matches(rows: IntArray) -> list[PreviewMatch]:
            sample = arrays.sample_evenly(rows, sample_count).tolist()
            return [self._describe_match(row, spec, scores, own_column) for row in sample]

        matching_sample = sample_matches(matching)
        return Preview(
            searched_count=votes.row_count,
            match_count=len(matching),
            added_count=len(added),
            conflict_count=len(conflicting),
            vetoed_count=len(vetoed),
            gained=len(gained),
            lost=len(lost),
            precision=estimate_proportion(len(reviewed) - len(incorrect), len(reviewed)),
            basis=describe_review_basis(len(reviews), self.audit_count),
            conflicting_intents=self._count_intents(is_conflicting),
            matching=matching_sample,
            added=sample_matches(added),
            conflicting=sample_matches(conflicting),
            incorrect=sample_matches(incorrect),
            vetoed=sample_matches(vetoed),
            gained_matches=sample_matches(gained) if replaced_lf else matching_sample,
            lost_matches=sample_matches(lost),
            above_threshold=sample_matches(above_rows),
            below_threshold=sample_matches(below_rows),
        )

    def _count_intents(self, vote_mask: BoolArray) -> list[ConflictingIntent]:
        pairs = arrays.pack_pairs(self.votes.intent[vote_mask], self.votes.row[vote_mask])
        counts = np.bincount(arrays.unpack_pairs(arrays.sort_unique(pairs))[0])
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        return [ConflictingIntent(self.taxonomy.names[id_], int(counts[id_])) for id_ in order]

    def _describe_match(
        self, row: int, spec: Spec, scores: FloatArray | None, own_column: int
    ) -> PreviewMatch:
        start, batch = [pair for pair in enumerate_batches(self.batches) if pair[0] <= row][-1]
        text, names = batch.texts[row - start], self.taxonomy.names
        votes = self.votes.select_rows(np.array([row], np.int32))
        other_ids = dict.fromkeys(votes.intent[votes.lf != own_column].tolist())
        other_intents = [names[id_] for id_ in other_ids]
        true_intents = [names[id_] for id_ in self.reviewed_intents.get(row, ())]
        spans = explain_match(spec, Batch([text], batch.context)).spans if scores is None else ()
        score = None if scores is None else round(float(scores[row]), 4)
        return PreviewMatch(self.ids[row], text, list(spans), score, other_intents, true_intents)


def _select_lowest(values: FloatArray, mask: BoolArray) -> IntArray:
    rows = np.flatnonzero(mask)
    if len(rows) > BOUNDARY_COUNT:
        rows = np.sort(rows[np.argpartition(values[rows], BOUNDARY_COUNT)[:BOUNDARY_COUNT]])
    return rows[np.argsort(values[rows], kind="stable")]
