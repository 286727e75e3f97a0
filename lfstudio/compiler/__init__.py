"""The compiler mines readable labeling functions from pseudo-labels on the reference set.

`python -m benchmarks.compiler DATA ablate` measures the stages that these parameters control.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class VariantParameters:
    """Which variants of a keyword are proposed, and which are accepted automatically."""

    max_count: int = 12  # per LF; more would bury its phrases
    # The min word length for edit distance 1, and for 2. Shorter words have too many near matches.
    min_length_by_edits: tuple[int, ...] = (3, 7)
    # A dictionary word ("wether") is a misspelling only of a long and much more frequent word.
    real_word_min_length: int = 5
    real_word_frequency_ratio: int = 3
    misspelling_precision_ratio: float = 0.5  # the min precision, relative to the LF's own
    synonym_similarity: float = 0.5
    synonym_min_messages: int = 2
    # A word is embedded only if this fraction of its messages are uncovered positives.
    synonym_min_uncovered_fraction: float = 0.1
    # A synonym needs the LF's own precision, clipped to this range.
    synonym_precision_range: tuple[float, float] = (0.5, 0.8)


@dataclass(frozen=True)
class CompilerParameters:
    """A `max_*` count of 0 turns its stage off."""

    # Row weights, against 1 for a pseudo-labelled row.
    annotated_weight: float = 3.0
    unlabeled_weight: float = 0.5  # at 0, LFs would extend over the noise
    other_negative_weight: float = 2.5  # a wrong vote for `other` costs more than abstaining
    precision_smoothing: float = 0.5  # a pseudo-count of errors, against purity by chance
    # A lexical LF needs the precision of the intent's neighbours LF, clipped to this range.
    min_precision: float = 0.7
    lexical_precision: float = 0.86

    # Keyword, regex and similar LFs.
    max_phrases: int = 8
    max_pattern_alternatives: int = 3
    max_fuzzy_phrases: int = 4
    fuzzy_threshold: float = 0.85
    # The uncovered positives that a term must add: a count, and a fraction of all positives.
    min_term_gain: int = 2
    min_term_gain_fraction: float = 0.02
    pattern_gain_factor: int = 2  # a regex is harder to read than a phrase
    # A term's embedding may be closer to this fraction of the classes than to its own, unless
    # it matches `broad_term_fraction` of the positives, as jargon unknown to the encoder does.
    max_closer_class_fraction: float = 0.05
    broad_term_fraction: float = 0.3
    # "wrong exchange" is a fragment if this fraction of its messages have "wrong exchange rate".
    fragment_fraction: float = 0.7
    phrase_weight_by_length: tuple[float, ...] = (0.85, 1.0, 0.95, 0.75)
    name_word_bonus: float = 0.3  # for a phrase made of words of the intent's name

    # The texts of a neighbours LF. Search time is linear in candidates and in pool rows.
    min_anchors: int = 8  # fewer fit the reference set, but generalize badly
    max_anchors: int = 12
    max_counter_examples: int = 5
    anchor_candidates: int = 110
    counter_example_candidates: int = 80
    pool_positives: int = 240
    pool_negatives: int = 280
    negatives_per_positive: int = 3  # a broad intent has a long boundary
    # No anchors below this quantile of confidence, or this ratio to the median similarity.
    min_confidence_quantile: float = 0.1
    outlier_similarity_ratio: float = 0.7
    counter_example_confidence: float = 0.5
    # What one more text must add: this in F1, and about this many messages.
    min_f1_gain: float = 0.001
    min_message_gain: float = 0.2
    counter_example_gain_factor: int = 4  # it is harder to read than an anchor
    length_penalty: float = 0.004  # in F1, for a text that fills its line; cubic in the length
    search_bandwidth: float = 0.2  # of the soft vote, in standard deviations of positives' scores
    # Excerpts: the penalty for similarity to the corpus mean, and the min similarity to the
    # intent, relative to the whole message's.
    boilerplate_penalty: float = 0.9
    excerpt_similarity_ratio: float = 0.75

    # Its threshold.
    min_threshold: float = 0.35  # below it, an LF would vote on new messages about anything
    min_other_threshold: float = 0.1  # which is what `other` is for
    max_threshold: float = 0.95
    default_threshold: float = 0.55  # where there is nothing to fit it on
    max_threshold_margin: float = 0.25  # below the scores of the weakest positives
    threshold_bandwidth: float = 0.012
    threshold_tolerance: float = 0.002  # F1 traded for a lower threshold, which covers more

    # `other` gets an LF if that covers this positive weight, and this fraction of its positives.
    min_other_gain: float = 15
    min_other_recall: float = 0.08

    variants: VariantParameters = VariantParameters()
