"""The soft labels of the reference set, as weighted one-vs-rest targets for mining."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from lfstudio.compiler import CompilerParameters
from lfstudio.compiler.vocabulary import AnchorFilter, CorpusVocabulary
from lfstudio.core.arrays import FloatArray, IntArray, get_nonzero_indices, normalize_vectors
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.ml.reference import ReferenceSet


class MiningTargets:
    """`class_probabilities` is rows by `taxonomy.classes`. A row of zeros is unlabeled."""

    def __init__(
        self,
        reference: ReferenceSet,
        class_probabilities: FloatArray,
        taxonomy: Taxonomy,
        parameters: CompilerParameters = CompilerParameters(),
    ) -> None:
        self.batch, self.taxonomy, self.parameters = reference.batch, taxonomy, parameters
        self.vocabulary = CorpusVocabulary(self.batch)
        self.class_indices = {id_: index for index, id_ in enumerate(taxonomy.classes)}
        self.confidence = class_probabilities.max(axis=1)
        annotations = reference.annotations
        self.is_annotated = np.isin(np.arange(len(reference)), list(annotations))
        is_labeled = self.confidence > 0
        self.weights = np.where(is_labeled, 1, parameters.unlabeled_weight).astype(np.float32)
        self.weights[self.is_annotated] = parameters.annotated_weight

        predicted = class_probabilities.argmax(axis=1).tolist()
        pairs = [(predicted[row], row) for row in np.flatnonzero(is_labeled & ~self.is_annotated)]
        for row in np.flatnonzero(is_labeled & self.is_annotated):
            pairs += [(self.class_indices[id_], row) for id_ in annotations[int(row)]]
        entries = np.ones(len(pairs), np.float32), tuple(np.array(pairs, int).reshape(-1, 2).T)
        # Classes by rows: 1 for the row's annotated classes, or else for its most probable one.
        self.membership = sparse.csr_matrix(entries, shape=class_probabilities.shape[::-1])

    @cached_property
    def class_centroids(self) -> FloatArray:
        return normalize_vectors(self.membership @ self.batch.vectors)

    @cached_property
    def anchor_filter(self) -> AnchorFilter:
        return AnchorFilter(self.vocabulary)


class IntentTarget:
    """One intent against the rest. `rows` are the positives. No LF may contain a `rejected` text.

    Sequential covering marks in `is_covered` the rows that the LFs mined so far match.
    """

    def __init__(self, corpus: MiningTargets, intent: int, rejected: Iterable[str] = ()) -> None:
        self.corpus, self.intent, self.rejected = corpus, intent, frozenset(rejected)
        self.name, self.class_index = corpus.taxonomy[intent].name, corpus.class_indices[intent]
        self.name_words: list[str] = re.findall(r"[^\W_]+", self.name)
        self.min_precision = corpus.parameters.lexical_precision  # of a lexical LF
        self.rows = get_nonzero_indices(corpus.membership, self.class_index)
        self.is_positive, self.is_covered = np.zeros((2, len(corpus.batch)), bool)
        self.is_positive[self.rows] = True
        self.weights = corpus.weights.copy()
        if intent == OTHER:
            self.weights[~self.is_positive] *= corpus.parameters.other_negative_weight
        self.positive_weights = self.is_positive * self.weights

    def compute_precision(self, rows: IntArray) -> float:
        """Return the weighted precision Σ wᵢyᵢ / Σ wᵢ over `rows`, or 0 for no rows."""
        total = self.weights[rows].sum()
        return float(self.positive_weights[rows].sum() / total) if total else 0.0

    def is_about_intent(self, phrase: str) -> bool:
        """Whether the intent's centroid is among the nearest to the embedding of `phrase`."""
        corpus = self.corpus
        similarity = corpus.class_centroids @ corpus.vocabulary.embed_texts([phrase])[0]
        closer_count = np.count_nonzero(similarity > similarity[self.class_index])
        return bool(closer_count <= corpus.parameters.max_closer_class_fraction * len(similarity))
