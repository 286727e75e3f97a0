"""Pseudo-labels from annotations and names, the label model, and the parameters of both."""

from dataclasses import dataclass

from lfstudio.ml.out_of_scope import OutOfScopeParameters


@dataclass(frozen=True)
class PseudoLabelParameters:
    """The tuning of `infer_pseudo_labels`."""

    # Kernel ridge regression. Lower values fit each seed more closely, noise included.
    kernel_bandwidth: float = 0.7
    ridge: float = 0.04
    # The weight of the neighbours' mean in a row's vector, which averages out its wording.
    denoising_alpha: float = 0.3
    # Logits per unit of the regression's score: in the first pass, and in self-training.
    seed_logit_scale: float = 14.0
    self_training_seed_logit_scale: float = 11.0

    # Label propagation's alpha is `alpha + uncertainty_alpha * uncertainty`, up to `max_alpha`.
    # A higher one follows the corpus's clusters, a lower one the seeds.
    alpha: float = 0.75
    uncertainty_alpha: float = 0.3
    max_alpha: float = 0.9
    iteration_count: int = 8
    # A narrower kernel for the edge weights preserves small classes, and noise.
    edge_bandwidth: float = 0.1
    use_adapted_graph: bool = True
    # The exponents that undo the smoothing: before class sizes are counted, and before LDA.
    count_sharpening: float = 1.3
    training_sharpening: float = 1.6

    # The standard deviation of log class sizes that errors alone cause, plus its growth with
    # uncertainty. Higher values help balanced corpora and hurt skewed ones.
    size_noise: float = 0.35
    uncertainty_size_noise: float = 0.3
    # How far below that deviation the skew reaches -1, and how far above it 1.
    balanced_range: float = 0.12
    skewed_range: float = 0.4
    # The fraction of the smoothing that a skew of 1 removes.
    skew_damping: float = 0.85
    # The regression favours a class by this power of its seed count.
    seed_count_exponent: float = 1.3
    size_iteration_count: int = 8

    # More rounds of self-training gain little, and let the largest class grow.
    round_count: int = 2
    # Logits per unit of the LDA's score. Higher values drift from the seeds.
    discriminant_logit_scale: float = 0.07
    # The fraction of a round's size correction that the next round starts from. At 1, the
    # largest class of a skewed corpus absorbs similar ones.
    prior_decay: float = 0.6
    rerank_neighbours: bool = True

    detect_out_of_scope: bool = True
    # The similarity's weight in the smoothed in-scope score, against 1 for the log seed mass.
    scope_similarity_weight: float = 5.0
    scope: OutOfScopeParameters = OutOfScopeParameters(similarity_weight=1.5)


@dataclass(frozen=True)
class LabelModelParameters:
    """The tuning of `fit_label_model`."""

    # The prior precision that an LF loses at full coverage. A broad LF mostly agrees with itself,
    # so the votes alone would not reveal its errors.
    coverage_penalty: float = 0.35
    # The prior's pseudo-count. Higher values keep the weights nearer to a majority vote.
    prior_strength: float = 20
    # The weight of a vote on an annotated message, against 1 for one that other LFs judge.
    annotated_vote_weight: float = 5
    em_iteration_count: int = 5
    # The step size of EM for a single-class LF. A conflict doesn't show which of two such LFs is
    # wrong, and at 1 the leading class would win every conflict.
    single_class_step_size: float = 0.1
    # How far the classes of one LF share a precision.
    precision_pooling: float = 0.8
    # The Jaccard similarity from which two LFs begin to share one weight.
    duplicate_jaccard: float = 0.5
    # A `similar` or `neighbours` vote is weighted by `min_strength + strength_gain * strength`.
    min_strength: float = 0.4
    strength_gain: float = 1.5

    # Label propagation. An annotation has the mass of `annotation_mass` voted messages.
    alpha: float = 0.75
    iteration_count: int = 5
    edge_bandwidth: float = 0.12
    annotation_mass: float = 25
    use_adapted_graph: bool = True

    # Logits per unit of each kind of evidence. The kinds are correlated, so each is discounted.
    vote_logit_scale: float = 0.55
    neighbour_logit_scale: float = 0.82
    discriminant_logit_scale: float = 0.02
    # The additive smoothing of the neighbours' class distribution.
    neighbour_smoothing: float = 0.001
    # The logit scale lost where no intent has an annotation. Generated LFs are then mined from
    # one guess, and agree whether or not it was right.
    unannotated_discount: float = 0.25
    # The decision threshold with propagation, which gives nearly every message a top class.
    threshold: float = 0.65

    # The in-scope score is the log of the mass that reaches a message. One vote must suffice.
    scope: OutOfScopeParameters = OutOfScopeParameters(
        similarity_weight=0,
        min_margin=2.0,
        min_relative_similarity=0.55,
        min_median_similarity=0.6,
        min_held_out_count=1,
    )

    # A message more similar than this to a class centroid isn't split. Higher is slower.
    single_intent_similarity: float = 0.58
    # A clause may be `clause_slack` less similar to its centroid than a typical message is.
    clause_slack: float = 0.22
    min_clause_similarity: float = 0.2
    # Where many messages have several intents, the centroids are mixtures, and a classifier is
    # fitted on clauses: from this fraction of split messages and this gain in similarity.
    min_split_fraction: float = 0.2
    min_clause_gain: float = 0.03
    min_classified_clause_similarity: float = 0.1
