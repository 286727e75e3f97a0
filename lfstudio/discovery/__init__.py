"""Intent discovery in unlabeled messages, and its tuning parameters."""

from dataclasses import dataclass

from lfstudio.ml.adaptation import AdaptationParameters

# The (x, y) points of a piecewise linear function.
type Schedule = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class NamingParameters:
    # Names come from this most typical fraction of a group. Higher lets its fringe name it.
    typical_fraction: float = 0.75
    # Phrases of a group that the encoder scores. More cost time, and rarely give a better name.
    shortlist_size: int = 10
    # A phrase is truncated if a longer one has this fraction of its uses: "top" in "top up".
    truncation_fraction: float = 0.8
    # The weight of a word that is frequent everywhere. It decides if no word is distinctive.
    min_specificity: float = 0.1
    # The terms of a name's score (see `naming`). Length penalties are for 1 to 6 words.
    salience_weight: float = 0.45
    coverage_weight: float = 0.05
    frequency_weight: float = 0.03
    defect_penalty: float = 0.2
    length_penalties: tuple[float, ...] = (0.15, 0.0, 0.02, 0.07, 0.13, 0.19)

    # There are intents**theme_exponent themes: 15 for 40 intents and 24 for 77.
    theme_exponent: float = 0.73
    # Higher equalizes the themes' sizes, by pairing less similar intents.
    theme_size_balance: float = 0.25
    # The fraction of the mean centroid to subtract. Lower grows one huge theme; higher pairs
    # outliers.
    theme_centering: float = 0.7
    # A theme's name grows until its words cover this fraction of its messages.
    theme_coverage: float = 0.55
    # The weight left to a covered message: enough to distinguish two themes about cards.
    covered_weight: float = 0.1
    # A word includes a collocate that is adjacent in this fraction of its messages.
    collocation_fraction: float = 0.6

    # A word marks a group whose document frequency is this many times the corpus's.
    marker_lift: float = 2
    # A group is flagged if `max_markers` nuisance words of one kind mark this fraction of it, and
    # `marker_ratio` times the fraction that any other word marks. More places suggest travel.
    min_marked_fraction: float = 0.35
    marker_ratio: float = 1.5
    max_markers: int = 3
    # A group with a lower mean similarity between its centered vectors has no single subject.
    min_cohesion: float = 0.13


@dataclass(frozen=True)
class DiscoveryParameters:
    adaptation: AdaptationParameters = AdaptationParameters()
    naming: NamingParameters = NamingParameters()

    # Near-duplicates keep one row, and one more for each `duplicate_fraction` of all rows that
    # they make up. Lower turns wordings into intents.
    deduplicate: bool = True
    duplicate_fraction: float = 0.015
    # Clusters whose word counts have this cosine are merged. Lower merges sibling intents.
    same_words_similarity: float = 0.96

    # By row count. More neighbours stabilize large intents and blur small ones.
    neighbour_count: Schedule = ((4, 1), (30, 3), (100, 6), (400, 10), (3_000, 14), (20_000, 20))
    # Linkage also counts edges to this many times more neighbours, which join an intent's wordings.
    linkage_neighbour_factor: int = 2
    smoothing_hops: int = 2
    # Leiden's resolution by row count. Higher gives purer leaves, and more merges to get wrong.
    resolution: Schedule = ((4, 1), (250, 10), (1_750, 70))
    # Added to a pair's edge density. Higher lets distance decide.
    density_prior: float = 0.02
    # The merge cost's exponents by size balance. A high size exponent separates adjacent intents,
    # and fragments a dominant one.
    distance_exponent: Schedule = ((0, 2), (1, 1))
    size_exponent: Schedule = ((0, 0), (1, 3.5))
    # Size balance by the median absolute deviation of log sizes in a size-blind dendrogram, and its
    # maximum by cluster count, since a few clusters can be equal in size by chance.
    size_balance: Schedule = ((0.21, 1), (0.33, 0.3), (0.5, 0.1))
    max_size_balance: Schedule = ((30, 0.3), (100, 1))
    # Lets modularity choose the count where all silhouettes are low. Higher gives fewer clusters.
    silhouette_offset: float = 0.1
    # Counts that score within about this fraction of the best are averaged.
    count_temperature: float = 0.04
    # The count's factor by silhouette. Merging two intents is easier than recovering an absorbed
    # one, and most are absorbed where clusters barely separate, as in tweets.
    count_factor: Schedule = ((0.02, 2.0), (0.08, 1.2))
    # Spherical k-means iterations after a cut. More drift towards plain k-means.
    reassignment_iterations: int = 3

    # An outlier's similarity to its group's core is below this fraction of the corpus's median,
    # and below the maximum. Higher removes more noise, and more unusual wordings.
    outlier_fraction: float = 0.42
    max_outlier_similarity: float = 0.25
    # Smaller groups are noise; those below `vague_cohesion` need twice the size. The fraction of
    # all rows applies instead where it is lower.
    min_group_size: int = 5
    min_group_fraction: float = 0.04
    vague_cohesion: float = 0.25
    # A group with a lower fraction of inliers is noise.
    min_inlier_fraction: float = 0.3

    # Lower values of these three propose smaller or vaguer intents, and more noise.
    min_proposal_size: int = 5
    min_proposal_cohesion: float = 0.14
    min_isolation: float = 0.33
    isolation_neighbour_count: int = 10
    # Isolation discounts this many rows, since a few paraphrases are mutual neighbours too.
    isolation_prior: float = 2
    # Two groups are one proposal if this fraction of either's neighbours lie in the other. Lower
    # joins the fragments of a broad intent, and then related intents.
    min_link_fraction: float = 0.15
    # A candidate duplicates a group at this centroid similarity, shared rows excluded, or at this
    # overlap. Higher proposes more small absorbed intents, and more mere wordings.
    duplicate_similarity: float = 0.6
    max_overlap: float = 0.4
