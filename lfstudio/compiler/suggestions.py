"""What `expand` and the LF editor offer a person: variants, phrases and anchors."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal, get_args

import numpy as np

from lfstudio.compiler.anchor_mining import mine_neighbours_spec
from lfstudio.compiler.lexical_mining import PhraseMiner
from lfstudio.compiler.mining_targets import IntentTarget, MiningTargets
from lfstudio.compiler.variants import VariantGenerator, VariantMethod, VariantScorer
from lfstudio.core.arrays import IntArray
from lfstudio.core.errors import InputError
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.matching import compute_anchor_scores
from lfstudio.lfs.specs import KeywordSpec, NeighboursSpec
from lfstudio.ml.reference import ReferenceSet

type VariantStatus = Literal["fits", "unjudged", "taken", "doubtful", "inflection"]

STATUS_ORDER = get_args(VariantStatus.__value__)
SAMPLE_COUNT = 3
MAX_SAMPLE_LENGTH = 300
MAX_SYNONYM_CANDIDATES = 2_000  # the most frequent words, for a word that is in no LF
MAX_SUGGESTIONS = 12  # of phrases, and of variants
MIN_SUGGESTED_PRECISION = 0.6  # lower than in mining, since a person decides
SELECTION_OUTLIER_FRACTION = 0.1  # of the selected messages, which their LF need not match
# A loose selection must not match everything, and near-duplicates must still generalize.
SELECTION_THRESHOLD_RANGE = (0.5, 0.75)


@serializable("word variant methods status adds=added_count fit=precision lf intent samples")
@dataclass(frozen=True)
class Variant:
    """A variant of `word` in the keyword LF `lf` or, without one, of `word` by itself.

    `precision` is that of the `added_count` distinct messages, against the pseudo-labels. `status`
    is `unjudged` without an LF, `taken` if the LF has the variant, and `inflection` for a form
    that the keyword already matches.
    """

    word: str
    variant: str
    methods: tuple[VariantMethod, ...]
    status: VariantStatus
    added_count: int
    precision: float | None
    lf: str | None
    intent: str | None
    samples: tuple[str, ...]


@serializable("messages=message_count variants projector")
@dataclass(frozen=True)
class Expansion:
    message_count: int
    variants: tuple[Variant, ...]
    projector: str | None = None


@serializable("lf word variant")
@dataclass(frozen=True)
class VariantDecision:
    lf: str
    word: str
    variant: str


@serializable("accepted refused=rejected")
@dataclass(frozen=True)
class VariantDecisions:
    accepted: tuple[VariantDecision, ...]
    rejected: tuple[VariantDecision, ...]


@serializable("text adds=added_count fit=precision samples")
@dataclass(frozen=True)
class PhraseSuggestion:
    text: str
    added_count: int
    precision: float
    samples: tuple[str, ...]


@serializable("phrases variants")
@dataclass(frozen=True)
class Suggestions:
    phrases: tuple[PhraseSuggestion, ...]
    variants: tuple[Variant, ...]


def list_variants(
    scorer: VariantScorer, target: IntentTarget | None = None, lf: str | None = None
) -> Iterator[Variant]:
    """Yield the new variants, accepted variants and inflections of each of `scorer.keywords`."""
    generator, spec = scorer.generator, scorer.spec
    vocabulary, tokens = generator.vocabulary, generator.tokens
    if target:
        synonym_ids = scorer.select_synonym_ids(target)
    else:
        word_ids = np.flatnonzero(generator.can_be_synonym)
        order = np.argsort(-vocabulary.message_counts[word_ids], kind="stable")
        synonym_ids = word_ids[order[:MAX_SYNONYM_CANDIDATES]]

    def describe_variant(
        word: str, variant: str, status: VariantStatus, rows: IntArray, *methods: VariantMethod
    ) -> Variant:
        precision = round(target.compute_precision(rows), 3) if target and len(rows) else None
        intent, samples = target.name if target else None, _sample_texts(vocabulary.batch, rows)
        return Variant(word, variant, methods, status, len(rows), precision, lf, intent, samples)

    for word in scorer.keywords:
        for new in scorer.iterate_candidates(word, synonym_ids):
            status: VariantStatus = "unjudged"
            if target:
                status = "fits" if scorer.is_precise(new, target) else "doubtful"
            yield describe_variant(word, new.variant, status, new.rows, *new.methods)
        # An accepted variant adds the rows that it alone matches.
        for variant in spec.variants.get(word, ()):
            others = tuple(other for other in spec.variants[word] if other != variant)
            other_rows = scorer.match_rows(replace(spec, variants={**spec.variants, word: others}))
            rows = np.setdiff1d(np.flatnonzero(scorer.is_covered), other_rows)
            yield describe_variant(word, variant, "taken", rows)
        # An inflection adds the covered rows that have it and lack `word` as written.
        is_added = scorer.is_covered.copy()
        is_added[tokens.rows[tokens.ids == vocabulary.word_ids.get(word, -1)]] = False
        for word_id in generator.find_inflections(word):
            rows = np.unique(tokens.rows[tokens.ids == word_id])
            variant, rows = tokens.words[word_id], rows[is_added[rows]]
            if len(rows):
                yield describe_variant(word, variant, "inflection", rows, "inflection")


def _sample_texts(batch: Batch, rows: IntArray) -> tuple[str, ...]:
    # Reference rows are ordered by hash, so the first ones are a random sample.
    return tuple(batch.texts[row][:MAX_SAMPLE_LENGTH] for row in rows[:SAMPLE_COUNT].tolist())


def rank_variants(variants: Iterable[Variant]) -> tuple[Variant, ...]:
    """Sort by status, then by added_count * precision². Unscored Word2Vec proposals go last."""

    def compute_sort_key(variant: Variant) -> tuple[int, bool, float]:
        is_unsupported = variant.precision is None and variant.methods == ("word2vec",)
        score = variant.added_count * (1 if variant.precision is None else variant.precision**2)
        return STATUS_ORDER.index(variant.status), is_unsupported, -score

    return tuple(sorted(variants, key=compute_sort_key))


class KeywordSuggester:
    """Suggests additions to keyword LFs. Its indexes are reused between calls."""

    def __init__(self, targets: MiningTargets) -> None:
        self._targets = targets
        self.mask_private_words = targets.vocabulary.mask_private_words

    @cached_property
    def _indexes(self) -> tuple[PhraseMiner, VariantGenerator]:
        return PhraseMiner(self._targets), VariantGenerator(self._targets.vocabulary)

    def suggest_additions(
        self, intent: int, specs: Mapping[str | None, KeywordSpec], rejected: Iterable[str]
    ) -> Suggestions:
        """Suggest the phrases and variants that add most positives to `specs`, by LF name."""
        targets, (miner, generator) = self._targets, self._indexes
        target = IntentTarget(targets, intent, rejected)
        target.min_precision = MIN_SUGGESTED_PRECISION
        variants: list[Variant] = []
        for lf, spec in specs.items():
            scorer = VariantScorer(generator, spec, target.rejected)
            target.is_covered |= scorer.is_covered
            variants += list_variants(scorer, target, lf)
        variants = [v for v in variants if v.status in ("fits", "doubtful") and v.precision]
        phrases = []
        for term in islice(miner.iterate_terms(target), MAX_SUGGESTIONS):
            rows = miner.index.get_rows(term)
            rows = rows[~target.is_covered[rows]]
            precision = round(target.compute_precision(rows), 3)
            samples = _sample_texts(targets.batch, rows)
            phrases.append(PhraseSuggestion(miner.get_text(term), len(rows), precision, samples))
        return Suggestions(tuple(phrases), rank_variants(variants)[:MAX_SUGGESTIONS])


def build_neighbours_spec(selected: Batch, intent: int) -> NeighboursSpec:
    """Build a neighbours LF that matches the distinct texts `selected`, with quotable anchors."""
    taxonomy = Taxonomy().add_intent("selection")
    probabilities = np.tile(np.array([0, 1], np.float32), (len(selected), 1))
    reference = ReferenceSet(selected, np.ones(len(selected), bool))
    targets = MiningTargets(reference, probabilities, taxonomy)
    mined, _ = mine_neighbours_spec(IntentTarget(targets, taxonomy.intents[0].id))
    if mined is None:
        raise InputError(
            "None of the selected messages can be quoted in a module: each is too long, or has "
            "names or numbers. Select more messages, or type an anchor.",
            code="no_quotable_message",
        )
    anchors = mined.anchors
    other_vectors = selected.vectors[np.array([text not in anchors for text in selected.texts])]
    scores = compute_anchor_scores(other_vectors, targets.vocabulary.embed_texts(anchors))
    default = targets.parameters.default_threshold
    lowest_score = np.quantile(scores, SELECTION_OUTLIER_FRACTION) if len(scores) else default
    threshold = np.floor(100 * np.clip(lowest_score, *SELECTION_THRESHOLD_RANGE)) / 100
    return NeighboursSpec(intent, anchors, float(threshold))
