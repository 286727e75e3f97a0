"""N-gram, topic and cluster views of a corpus, and their parameters."""

from dataclasses import dataclass

from lfstudio.core.errors import InputError

MAX_TOPICS = 100
MAX_CLUSTERS = 1_000
MIN_SIMILARITY = 0.5  # unrelated phrases reach lower values by chance


@dataclass(frozen=True)
class ExplorationParameters:
    """The first three are the user's options. Without `cluster_count`, the silhouette decides."""

    topic_count: int = 20
    cluster_count: int | None = None
    min_similarity: float = 0.8

    # A phrase group with a higher fraction of its messages in earlier groups is redundant.
    max_phrase_overlap: float = 0.5
    # Terms kept of each message. LDA's time and memory are proportional to it.
    max_message_terms: int = 40
    # A topic keeps the messages that have more than this fraction of their weight in it.
    min_topic_weight: float = 0.5
    # LDA's beta. Lower gives sharper topics, which are likelier to stay at their initialization.
    topic_word_prior: float = 0.05
    # LDA's iterations. NMF takes a half and LSA a twentieth, since they converge sooner.
    iteration_count: int = 100
    # With fewer iterations, the grid search scores LDA before its topics have formed.
    search_iteration_count: int = 50
    search_sample_size: int = 1_000
    kmeans_iteration_count: int = 30
    kmeans_sample_size: int = 3_000
    # With smaller clusters, the silhouette only rewards near-duplicates.
    min_mean_cluster_size: int = 4
    # Two or three clusters often score best, and correspond to no intent.
    min_cluster_count: int = 5

    def __post_init__(self) -> None:
        if not 2 <= self.topic_count <= MAX_TOPICS:
            message = f"Request 2 to {MAX_TOPICS} topics, not {self.topic_count}."
        elif self.cluster_count is not None and not 2 <= self.cluster_count <= MAX_CLUSTERS:
            message = f"Request 2 to {MAX_CLUSTERS:,} clusters, not {self.cluster_count}."
        elif not MIN_SIMILARITY <= self.min_similarity < 1:
            message = f"The similarity must be in [{MIN_SIMILARITY}, 1), not {self.min_similarity}."
        else:
            return
        raise InputError(message, code="exploration_option_out_of_range")
