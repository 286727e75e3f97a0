"""The reference set, which every model is fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lfstudio.core.arrays import BoolArray
from lfstudio.core.serialization import from_dict, to_dict
from lfstudio.embedding.batch import Batch
from lfstudio.ml.knn import Neighbours, build_knn_graph


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """A bounded set of distinct texts, sorted by key.

    `in_corpus` is False for an example that equals no message. `annotations` maps a row to the
    active class ids of its example, or of its review unless that is a held-out audit.
    `reviewed_rows` are the rows whose annotation is a review.
    """

    batch: Batch
    in_corpus: BoolArray
    annotations: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    reviewed_rows: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def neighbours(self) -> Neighbours:
        """The kNN graph in the encoder's own space."""
        arrays = self.batch.cache.get_or_compute(
            "knn-graph", (self.encoder_key,), lambda: to_dict(build_knn_graph(self.batch.vectors))
        )
        return from_dict(Neighbours, arrays)

    @property
    def encoder_key(self) -> str:
        return self.batch.encoder_key
