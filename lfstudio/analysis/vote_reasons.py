"""The votes on single texts: the reason for each, and the results of the committed checks."""

from collections.abc import Sequence
from dataclasses import dataclass

from lfstudio.analysis.vote_analysis import get_votes_by_lf
from lfstudio.core.labels import Labels, Votes
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.lexical import find_phrase_spans
from lfstudio.lfs.loading import LFSet
from lfstudio.lfs.manifest import Check
from lfstudio.lfs.matching import MatchExplanation, compute_scores, explain_match
from lfstudio.lfs.specs import ScoredSpec

MAX_NEAR_MISSES = 3
NEAR_MISS_MARGIN = 0.1  # below the threshold


@serializable("lf kind intent strength file line words spans nearest score threshold")
@dataclass(frozen=True)
class VoteReason:
    """What an LF matched: `words` at `spans`, or its `nearest` text. A Python LF has neither."""

    lf: str
    kind: str
    intent: str
    strength: float
    file: str
    line: int
    words: list[str]
    spans: list[tuple[int, int]]
    nearest: str | None
    score: float | None
    threshold: float | None


@serializable("intent text must=is_required got=predicted_intents votes")
@dataclass(frozen=True)
class CheckFailure:
    """A text that lacks a required intent, or has a forbidden one. `votes` is by LF name."""

    intent: str
    text: str
    is_required: bool
    predicted_intents: list[str]
    votes: dict[str, str]


@serializable("passed=passed_count skipped=skipped_count failures")
@dataclass(frozen=True)
class CheckResult:
    """The checks of dropped intents are skipped."""

    passed_count: int
    skipped_count: int
    failures: list[CheckFailure]


def explain_votes(lf_set: LFSet, message: Batch, votes: Votes) -> tuple[list[VoteReason], ...]:
    """Return the reasons for the votes, the vetoes and the near misses on a batch of one text."""
    specs = lf_set.specs

    def build_reason(
        name: str, intent: int, strength: float = 0.0, match: MatchExplanation | None = None
    ) -> VoteReason:
        spec = specs.get(name)
        match = match or (explain_match(spec, message) if spec else MatchExplanation())
        return VoteReason(
            lf=name,
            kind=spec.kind if spec else "plain",
            intent=lf_set.taxonomy.names[intent],
            strength=round(strength, 4),
            file=lf_set.locations[name].file,
            line=lf_set.locations[name].line,
            words=[message.texts[0][start:end] for start, end in match.spans],
            spans=list(match.spans),
            nearest=match.nearest,
            score=match.score,
            threshold=match.threshold,
        )

    entries = zip(votes.lf.tolist(), votes.intent.tolist(), votes.strength.tolist(), strict=True)
    reasons = [build_reason(votes.lfs[lf].name, id_, strength) for lf, id_, strength in entries]
    vetoes = [
        build_reason(name, spec.intent, match=MatchExplanation(tuple(spans)))
        for name, spec in specs.items()
        if spec.unless and (spans := find_phrase_spans(message, spec.unless))
    ]
    misses = sorted(
        (margin, name, spec.intent)
        for name, spec in specs.items()
        if isinstance(spec, ScoredSpec)
        and 0 < (margin := spec.threshold - compute_scores(spec, message)[0]) <= NEAR_MISS_MARGIN
    )
    return reasons, vetoes, [build_reason(name, id_) for _, name, id_ in misses[:MAX_NEAR_MISSES]]


def evaluate_checks(
    checks: Sequence[Check], votes: Votes, labels: Labels, taxonomy: Taxonomy
) -> CheckResult:
    """`votes` and `labels` have a row per check. A text without an intent counts as `other`."""
    failures, names = [], taxonomy.names
    active = [(row, check) for row, check in enumerate(checks) if check.intent != ABSTAIN]
    for row, check in active:
        intents = taxonomy.resolve_ids([int(labels.intent[row]), *labels.intents[row].tolist()])
        if (check.intent in (intents or (OTHER,))) != check.must:
            name, predicted = names[check.intent], [names[id_] for id_ in intents]
            by_lf = get_votes_by_lf(votes, row, taxonomy)
            failures.append(CheckFailure(name, check.text, check.must, predicted, by_lf))
    return CheckResult(len(active) - len(failures), len(checks) - len(active), failures)
