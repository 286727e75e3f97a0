"""The results of `analyze`. Fractions are of all messages, and intents are given by name."""

from dataclasses import dataclass
from typing import Literal

from lfstudio.core.intervals import ProportionEstimate
from lfstudio.core.serialization import serializable

# Not `type` statements: Typer and FastAPI read the choices from the annotation.
CoverageMetric = Literal[
    "covered", "uncovered", "overlaps", "conflicts", "several", "only", "adds", "labelled"
]
MetricName = Literal[CoverageMetric, "right", "wrong"]


@dataclass(frozen=True)
class MessageSelection:
    """The messages that `metric` counts: for the corpus, an LF, one or two intents, or a phrase.

    `only` needs an LF or an intent, and `adds` and `labelled` an intent. With `lf`, `phrase` is
    one of its keywords; otherwise it is any words.
    """

    metric: MetricName
    lf: str | None = None
    intents: tuple[str, ...] = ()
    phrase: str | None = None


@serializable("id text intent votes truth=true_intents")
@dataclass(frozen=True)
class ListedMessage:
    """`intent` is the message's label, `votes` is by LF name, and `true_intents` a person's."""

    id: str | None
    text: str
    intent: str | None
    votes: dict[str, str]
    true_intents: list[str]


@serializable("total messages")
@dataclass(frozen=True)
class MessageListing:
    total: int
    messages: list[ListedMessage]


@serializable("phrase messages=message_count only=exclusive_count")
@dataclass(frozen=True)
class KeywordMetrics:
    """`exclusive_count` counts the messages that no other keyword or LF covers."""

    phrase: str
    message_count: int
    exclusive_count: int


@serializable(
    "name polarity coverage overlaps conflicts kind intents messages=message_count"
    " only=exclusive_count precision wrong_on_other=out_of_scope_error_count keywords"
)
@dataclass(frozen=True)
class LFMetrics:
    """The fields from `name` to `conflicts` are a row of Snorkel's `lf_summary`."""

    name: str
    polarity: list[int]
    coverage: float
    overlaps: float
    conflicts: float
    kind: str
    intents: list[str]
    message_count: int
    exclusive_count: int
    precision: ProportionEstimate
    out_of_scope_error_count: int
    keywords: list[KeywordMetrics]


@serializable(
    "name theme lfs=lf_count labelled=labelled_count coverage overlaps adds=marginal_coverage"
    " cumulative=cumulative_coverage precision"
)
@dataclass(frozen=True)
class IntentCoverage:
    """One step of the pickup order. `overlaps` is the coverage shared with another intent."""

    name: str
    theme: str
    lf_count: int
    labelled_count: int
    coverage: float
    overlaps: float
    marginal_coverage: float
    cumulative_coverage: float
    precision: ProportionEstimate


@serializable("intents messages=message_count several=multi_intent_count samples")
@dataclass(frozen=True)
class ConflictMetrics:
    """Messages with votes for both intents. `message_count` excludes those that have both."""

    intents: tuple[str, str]
    message_count: int
    multi_intent_count: int
    samples: list[str]


@serializable("lf kind reason")
@dataclass(frozen=True)
class LFFlag:
    lf: str
    kind: Literal["imprecise", "too broad", "duplicate", "dead"]
    reason: str


@serializable("phrase messages=message_count samples")
@dataclass(frozen=True)
class CoverageGap:
    """A phrase that is frequent in the messages without a vote."""

    phrase: str
    message_count: int
    samples: list[str]


@serializable("basis label_model majority_vote")
@dataclass(frozen=True)
class ModelComparison:
    """The accuracy of `best_guess` on held-out labels. A tie in majority vote is an error."""

    basis: str
    label_model: ProportionEstimate
    majority_vote: ProportionEstimate


@serializable(
    "coverage overlap conflict lfs intents version messages=message_count"
    " several=multi_intent_fraction precision basis conflicts flags uncovered comparison"
)
@dataclass(frozen=True)
class Analysis:
    """`coverage`, `overlap` and `conflict` are Snorkel's. `intents` is in pickup order.

    `multi_intent_fraction` is the part of `conflict` in which every vote is correct. `basis`
    describes the labels on which each `precision` is measured.
    """

    coverage: float
    overlap: float
    conflict: float
    lfs: list[LFMetrics]
    intents: list[IntentCoverage]
    version: int
    message_count: int
    multi_intent_fraction: float
    precision: ProportionEstimate
    basis: str
    conflicts: list[ConflictMetrics]
    flags: list[LFFlag]
    uncovered: list[CoverageGap]
    comparison: ModelComparison | None = None
