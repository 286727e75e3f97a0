"""The messages behind a metric, and the metrics that search their text: keywords and gaps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import takewhile
from typing import get_args

import numpy as np

from lfstudio.analysis import vote_analysis
from lfstudio.analysis.metrics import CoverageGap, KeywordMetrics, MessageSelection, MetricName
from lfstudio.analysis.vote_analysis import CoverageCounts, EvaluatedVotes, TextReader, mask_rows
from lfstudio.core.arrays import BoolArray, IntArray, sample_evenly
from lfstudio.core.errors import InputError
from lfstudio.core.labels import Votes
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.lexical import find_phrase_rows
from lfstudio.lfs.matching import find_vetoed_rows
from lfstudio.lfs.specs import KeywordSpec, Spec
from lfstudio.text.lexicon import get_negations
from lfstudio.text.tokens import GREETINGS, count_ngrams

MAX_GAPS = 12
MAX_GAP_MESSAGES = 5_000  # sampled to propose phrases, which are then counted on all
MAX_GAP_CANDIDATES = 400
MIN_GAP_LIFT = 2  # P(uncovered | phrase) / P(uncovered); 1 admits any word
GAP_WEIGHT_BY_LENGTH = (1, 2.5, 3)  # prefers a specific phrase to a more frequent word


def enumerate_batches(batches: Iterable[Batch]) -> Iterator[tuple[int, Batch]]:
    """Yield each batch with the corpus row of its first message."""
    start = 0
    for batch in batches:
        yield start, batch
        start += len(batch)


def mask_matches(batches: Iterable[Batch], find_rows: Callable[[Batch], IntArray]) -> BoolArray:
    """Return a mask over all batches of the rows that `find_rows` finds in each."""
    return np.concatenate([np.bincount(find_rows(b), minlength=len(b)) > 0 for b in batches])


def mask_lf_votes(votes: Votes, name: str) -> BoolArray:
    names = [lf.name for lf in votes.lfs]
    if name in names:
        return votes.lf == names.index(name)
    message, hint = f"There is no LF named {name!r}.", "`analyze --all` lists them."
    if close_matches := get_close_matches(name, names, n=3):
        message, hint = f"{message} Did you mean {' or '.join(close_matches)}?", ""
    raise InputError(message, code="lf_unknown", hint=hint, name=name)


def select_corpus_rows(
    selection: MessageSelection,
    counts: CoverageCounts,
    specs: Mapping[str, Spec],
    batches: Iterable[Batch],
) -> IntArray:
    """Select the rows behind any metric but `right` and `wrong`."""
    votes, intents = counts.votes, _resolve_intents(selection, counts.taxonomy)
    mask = _mask_metric_rows(selection, counts, intents)
    if selection.lf:
        mask = mask & mask_rows(votes, mask_lf_votes(votes, selection.lf))
    if selection.metric != "labelled":
        for intent in intents:
            mask = mask & mask_rows(votes, votes.intent == intent)
    phrase, spec = selection.phrase, specs.get(selection.lf or "")
    if phrase is None:
        return np.flatnonzero(mask)

    def find_rows(batch: Batch) -> IntArray:
        if isinstance(spec, KeywordSpec) and phrase in spec.phrases:
            rows, sole_rows = _match_keywords(spec, batch)[phrase]
            return sole_rows if selection.metric == "only" else rows
        return find_phrase_rows(batch, [phrase])

    return np.flatnonzero(mask & mask_matches(batches, find_rows))


def select_evaluated_rows(
    selection: MessageSelection, evaluated: EvaluatedVotes, taxonomy: Taxonomy
) -> IntArray:
    """Select the reviewed or gold rows with a correct (`right`) or incorrect (`wrong`) vote."""
    votes = evaluated.votes
    mask = evaluated.is_correct == (selection.metric == "right")
    if selection.lf:
        mask &= mask_lf_votes(votes, selection.lf)
    if intents := _resolve_intents(selection, taxonomy):
        mask &= np.isin(votes.intent, intents)
    rows = np.unique(votes.row[mask])
    if selection.phrase is None:
        return rows
    return np.intersect1d(rows, find_phrase_rows(evaluated.batch, [selection.phrase]))


def _resolve_intents(selection: MessageSelection, taxonomy: Taxonomy) -> tuple[int, ...]:
    return taxonomy.resolve_ids(taxonomy.get_intent(name).id for name in selection.intents)


def _mask_metric_rows(
    selection: MessageSelection, counts: CoverageCounts, intents: tuple[int, ...]
) -> BoolArray:
    metric, vote_counts = selection.metric, counts.votes_per_row
    is_by_intent, is_pair = bool(intents) and not selection.lf, len(intents) == 2
    match metric:
        case "covered":
            return vote_counts > 0
        case "uncovered":
            return vote_counts == 0
        case "overlaps":
            return counts.voted_classes[:, 1:].sum(axis=1) > 1 if is_by_intent else vote_counts > 1
        case "conflicts":
            return counts.find_pair_conflicts(*intents)[0] if is_pair else counts.has_conflict
        case "several":
            return counts.find_pair_conflicts(*intents)[1] if is_pair else counts.is_multi_intent
        case "only":
            return ~counts.has_conflict if is_by_intent else vote_counts == 1
        case "labelled" | "adds" if len(intents) != 1:
            message = f"`{metric}` is a metric of one intent. Name exactly one."
            raise InputError(message, code="metric_needs_intent", metric=metric)
        case "labelled":
            return counts.labels == intents[0]
        case "adds":
            order = (intent for intent, *_ in vote_analysis.iterate_pickup_order(counts))
            earlier = list(takewhile(lambda intent: intent != intents[0], order))
            return ~mask_rows(counts.votes, np.isin(counts.votes.intent, earlier))
    message = f"There is no metric {metric!r}. Use {', '.join(get_args(MetricName))}."
    raise InputError(message, code="metric_unknown", metric=metric)


def compute_keyword_metrics(
    counts: CoverageCounts, specs: Mapping[str, Spec], batches: Iterable[Batch]
) -> dict[str, list[KeywordMetrics]]:
    """Return the metrics of each phrase of each keyword LF, by LF name."""
    keyword_specs = {name: spec for name, spec in specs.items() if isinstance(spec, KeywordSpec)}
    totals: Counter[tuple[str, str]] = Counter()
    exclusives: Counter[tuple[str, str]] = Counter()
    is_sole_vote = counts.votes_per_row == 1
    for start, batch in enumerate_batches(batches):
        for name, spec in keyword_specs.items():
            for phrase, (rows, sole_rows) in _match_keywords(spec, batch).items():
                totals[name, phrase] += len(rows)
                exclusives[name, phrase] += int(is_sole_vote[start + sole_rows].sum())
    return {
        name: [KeywordMetrics(p, totals[name, p], exclusives[name, p]) for p in spec.phrases]
        for name, spec in keyword_specs.items()
    }


def _match_keywords(spec: KeywordSpec, batch: Batch) -> dict[str, tuple[IntArray, IntArray]]:
    """For each phrase, return the rows that it makes the LF vote on, and those it alone does."""
    matches = {phrase: find_phrase_rows(batch, [phrase], spec.variants) for phrase in spec.phrases}
    counts = np.bincount(np.concatenate([*matches.values()]), minlength=len(batch))
    counts[find_vetoed_rows(spec, batch)] = 0
    return {p: (rows[counts[rows] > 0], rows[counts[rows] == 1]) for p, rows in matches.items()}


def find_coverage_gaps(
    is_uncovered: BoolArray, iterate_batches: Callable[[], Iterable[Batch]], read_texts: TextReader
) -> list[CoverageGap]:
    """Find the largest, mostly disjoint groups of uncovered messages that share a phrase."""
    phrases = _propose_gap_phrases(is_uncovered, iterate_batches())
    matches: dict[str, list[IntArray]] = {phrase: [] for phrase in phrases}
    for start, batch in enumerate_batches(iterate_batches()):
        for phrase in phrases:
            matches[phrase].append(start + find_phrase_rows(batch, [phrase]))
    min_precision = min(MIN_GAP_LIFT * is_uncovered.mean(), (1 + is_uncovered.mean()) / 2)
    groups = []
    for phrase in phrases:
        all_rows = np.concatenate(matches[phrase])
        rows = all_rows[is_uncovered[all_rows]]
        if (precision := len(rows) / max(len(all_rows), 1)) >= min_precision:
            score = len(rows) * GAP_WEIGHT_BY_LENGTH[phrase.count(" ")] * precision
            groups.append((score, phrase, rows))
    gaps: list[CoverageGap] = []
    is_pending = is_uncovered.copy()
    for _, phrase, rows in sorted(groups, key=lambda group: -group[0]):
        if len(gaps) < MAX_GAPS and 2 * is_pending[rows].sum() > len(rows):
            samples = read_texts(sample_evenly(rows[is_pending[rows]], vote_analysis.SAMPLE_COUNT))
            gaps.append(CoverageGap(phrase, len(rows), samples))
            is_pending[rows] = False
    return sorted(gaps, key=lambda gap: -gap.message_count)


def _propose_gap_phrases(is_uncovered: BoolArray, batches: Iterable[Batch]) -> list[str]:
    is_sampled = np.zeros(len(is_uncovered), bool)
    is_sampled[sample_evenly(np.flatnonzero(is_uncovered), MAX_GAP_MESSAGES)] = True
    scores: defaultdict[str, float] = defaultdict(float)
    for start, batch in enumerate_batches(batches):
        tokens, mask = batch.tokens, is_sampled[start : start + len(batch)]
        offsets = np.concatenate([[0], np.cumsum(np.diff(tokens.offsets)[mask])])
        tokens = replace(tokens, ids=tokens.ids[mask[tokens.rows]], offsets=offsets)
        if len(tokens.ids):
            ignored_words = {*get_negations(batch.context.language), *GREETINGS}
            counts, terms = count_ngrams(tokens, (1, len(GAP_WEIGHT_BY_LENGTH)), 2, "inside")
            for term, count in zip(terms, counts.getnnz(axis=0).tolist(), strict=True):
                if not ignored_words.issuperset(term.split()):
                    scores[term] += count * GAP_WEIGHT_BY_LENGTH[term.count(" ")]
    return sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_GAP_CANDIDATES]
