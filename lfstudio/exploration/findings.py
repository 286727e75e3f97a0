"""The results of `explore`."""

from dataclasses import dataclass
from itertools import chain

from lfstudio.core.serialization import serializable


@dataclass(frozen=True)
class Finding:
    """An n-gram, phrase group, topic or cluster. `handle` is what the user types to adopt it.

    `keys` are its messages' text keys, the most typical first, and outlive the reference's rows.
    """

    handle: str
    name: str
    method: str
    keys: tuple[int, ...]
    terms: tuple[str, ...] = ()


@serializable("term idf scaling silhouette")
@dataclass(frozen=True)
class WeightingTrial:
    term: str
    idf: str
    scaling: str
    silhouette: float


@serializable("handle name x y share=fraction terms")
@dataclass(frozen=True)
class TopicCircle:
    """A topic in the LDAvis view. `terms` are (term, count in the topic, overall count)."""

    handle: str
    name: str
    x: float
    y: float
    fraction: float
    terms: tuple[tuple[str, float, int], ...]


@dataclass(frozen=True)
class TopicModel:
    """The topics under the first of `trials`, which are in order of silhouette."""

    method: str
    trials: tuple[WeightingTrial, ...]
    topics: tuple[Finding, ...]
    circles: tuple[TopicCircle, ...] = ()


@serializable("count silhouette inertia")
@dataclass(frozen=True)
class KMeansScore:
    """`inertia` is the mean squared distance to the centroid, with `count` clusters."""

    count: int
    silhouette: float
    inertia: float


@dataclass(frozen=True)
class Exploration:
    """Every method's findings in `message_count` distinct texts. `ngrams` is by length, 1 to 4."""

    message_count: int
    word_cloud: tuple[tuple[str, int], ...]
    ngrams: tuple[tuple[Finding, ...], ...]
    phrase_groups: tuple[Finding, ...]
    topic_models: tuple[TopicModel, ...]
    clusters: tuple[Finding, ...]
    curve: tuple[KMeansScore, ...]
    elbow: int | None

    @property
    def findings(self) -> list[Finding]:
        topics = (model.topics for model in self.topic_models)
        return list(chain(*self.ngrams, self.phrase_groups, *topics, self.clusters))
