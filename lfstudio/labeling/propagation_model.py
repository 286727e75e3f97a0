"""What the reference set's votes imply for any message: by its neighbours, and by its clauses."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from lfstudio.core import arrays
from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, normalize_rows, normalize_vectors
from lfstudio.core.cache import ArrayCache
from lfstudio.core.serialization import from_dict, to_dict
from lfstudio.core.taxonomy import OTHER, Intent, Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.labeling import LabelModelParameters
from lfstudio.labeling.pseudo_labels import MAX_SEEDS, SEEDS_PER_CLUSTER, infer_pseudo_labels
from lfstudio.ml import knn, propagation
from lfstudio.ml.discriminant import LinearDiscriminant, LinearDiscriminantEstimator
from lfstudio.ml.knn import Neighbours
from lfstudio.ml.multi_intent import ClauseBatch, create_clause_batch
from lfstudio.ml.ngram_features import hash_ngram_features
from lfstudio.ml.out_of_scope import OutOfScopeDetector, fit_out_of_scope_detector
from lfstudio.ml.propagation import build_transition_matrix, compute_edge_weights, propagate_labels
from lfstudio.ml.reference import ReferenceSet

MAX_NEIGHBOURS = 20
_CLASSES_PER_ROW = 5
_CLAUSE_SAMPLE_SIZE = 600
_CACHE_NAME = "reference-neighbours"


@dataclass(frozen=True, eq=False)
class LabelPropagationModel:
    """The reference set with its votes propagated, extended to new messages by kNN regression.

    A source is a row with a vote or an annotation. `columns` and `masses` are each row's top
    classes. `centroids` are centred on `mean`, and `typical_similarity` is a source's median
    similarity to its centroid.
    """

    parameters: LabelModelParameters
    keys: IntArray
    vectors: FloatArray  # float16
    neighbours: Neighbours
    is_source: BoolArray
    columns: IntArray
    masses: FloatArray
    discriminant: LinearDiscriminant
    has_evidence: BoolArray
    centroids: FloatArray
    mean: FloatArray
    typical_similarity: float
    detector: OutOfScopeDetector
    clause_classifier: LinearDiscriminant | None = None

    def find_neighbours(self, batch: Batch) -> Neighbours:
        """Return each message's nearest reference rows, itself included. No LF affects them."""
        rows = arrays.find_indices(self.keys, batch.keys)
        index, similarity = self.neighbours.index[rows], self.neighbours.similarity[rows]
        if len(new_rows := np.flatnonzero(rows < 0)):
            searched = self._search_neighbours(batch, new_rows)
            index[new_rows], similarity[new_rows] = searched.index, searched.similarity
        return Neighbours(index, similarity)

    def predict_proba(self, neighbours: Neighbours) -> tuple[FloatArray, FloatArray]:
        """Return P(class | in scope), as the neighbours' mean class masses, and P(in scope)."""
        weights = compute_edge_weights(neighbours.similarity, self.parameters.edge_bandwidth)
        masses = self.masses[neighbours.index] * normalize_rows(weights)[:, :, None]
        totals = np.zeros((len(masses), len(self.has_evidence)), np.float32)
        rows = np.arange(len(masses))[:, None, None]
        np.add.at(totals, (rows, self.columns[neighbours.index]), masses)
        features = _stack_scope_features(totals, neighbours, self.is_source)
        out_of_scope = self.detector.predict_proba(features, totals.argmax(axis=1))
        return normalize_rows(totals), (1 - out_of_scope).astype(np.float32)

    def find_ambiguous_rows(self, vectors: FloatArray) -> IntArray:
        """Return the rows near no centroid. Only these are worth the cost of encoding clauses."""
        similarity = self.find_nearest_centroids(vectors)[1]
        return np.flatnonzero(similarity < self.parameters.single_intent_similarity)

    def find_nearest_centroids(self, vectors: FloatArray) -> tuple[IntArray, FloatArray]:
        columns, maxima = np.empty(len(vectors), np.intp), np.empty(len(vectors), np.float32)
        for rows in arrays.split_row_blocks(len(vectors), max(self.centroids.shape)):
            similarity = normalize_vectors(vectors[rows] - self.mean) @ self.centroids.T
            columns[rows], maxima[rows] = similarity.argmax(axis=1), similarity.max(axis=1)
        return columns, maxima

    def classify_clauses(self, clauses: ClauseBatch) -> IntArray:
        """Return each clause's class column: that of `other` for one near no centroid."""
        parameters = self.parameters
        columns, similarity = self.find_nearest_centroids(clauses.vectors)
        threshold = self.typical_similarity - parameters.clause_slack
        threshold = max(threshold, parameters.min_clause_similarity)
        if self.clause_classifier:
            threshold = parameters.min_classified_clause_similarity
            ngrams = hash_ngram_features(clauses.tokens)
            scores = self.clause_classifier.compute_log_likelihoods(clauses.vectors, ngrams)
            columns = np.where(self.has_evidence, scores, -np.inf).argmax(axis=1)
        return np.where(similarity > threshold, columns, OTHER)

    def _search_neighbours(self, batch: Batch, rows: IntArray) -> Neighbours:
        """The search dominates relabeling a large corpus, so new annotations only update it."""
        k = self.neighbours.index.shape[1]
        cached = batch.cache.load(_CACHE_NAME, (batch.encoder_key,))
        if cached is None or cached["index"].shape[1] != k:
            result = knn.find_neighbours(batch.vectors[rows], self.vectors, k)
        elif np.array_equal(cached["keys"], self.keys):
            return from_dict(Neighbours, cached)
        else:
            cached_rows = arrays.find_indices(cached["rows"], rows)
            previous = Neighbours(cached["index"][cached_rows], cached["similarity"][cached_rows])
            row_mapping = np.append(arrays.find_indices(self.keys, cached["keys"]), -1)
            # A message that has just left the reference set has no previous result.
            previous.index[cached_rows < 0] = len(row_mapping) - 1
            result = knn.update_neighbours(batch.vectors[rows], self.vectors, previous, row_mapping)
        entry = {"keys": self.keys, "rows": rows, **to_dict(result)}
        batch.cache.save(_CACHE_NAME, (batch.encoder_key,), entry)
        return result


def fit_propagation_model(
    reference: ReferenceSet,
    vote_totals: FloatArray,
    annotations: FloatArray,
    parameters: LabelModelParameters,
) -> LabelPropagationModel:
    """Propagate `vote_totals` and `annotations`, both rows by classes, over the kNN graph."""
    is_annotated = annotations.any(axis=1, keepdims=True)
    # A row's votes have a total mass of 1, or less if they are weak.
    voted = normalize_rows(vote_totals**2) * np.minimum(vote_totals.sum(axis=1, keepdims=True), 1)
    evidence = np.where(is_annotated, parameters.annotation_mass * annotations, voted)
    is_source = evidence.sum(axis=1) > 0
    k = min(propagation.choose_neighbour_count(*evidence.shape), MAX_NEIGHBOURS)
    others = Neighbours(reference.neighbours.index[:, :k], reference.neighbours.similarity[:, :k])
    is_adapted = parameters.use_adapted_graph
    edges = propagation.find_adapted_neighbours(reference) if is_adapted else others
    graph = build_transition_matrix(edges, k, parameters.edge_bandwidth)
    propagated = propagate_labels(graph, evidence, parameters.alpha, parameters.iteration_count)
    columns, masses = arrays.select_top_columns(propagated, _CLASSES_PER_ROW)

    features = _stack_scope_features(propagated, others, is_source)
    sources = features[is_source], columns[is_source, 0]
    detector = fit_out_of_scope_detector(*sources, evidence.shape[1], parameters.scope)
    in_scope = np.maximum(1 - detector.predict_proba(features, columns[:, 0]), is_source)
    targets = normalize_rows(normalize_rows(propagated) ** 2) * in_scope[:, None].astype(np.float32)
    targets = np.where(is_annotated, annotations, targets)
    vectors = reference.batch.vectors
    mean = vectors.mean(axis=0)
    centroids = normalize_vectors(targets.T @ vectors - np.outer(targets.sum(axis=0), mean))
    # Annotated rows are purer than voted ones, of which some have a second intent.
    centroids = normalize_vectors(centroids + normalize_vectors(annotations.T @ (vectors - mean)))
    similarity = (normalize_vectors(vectors - mean) @ centroids.T).max(axis=1)
    index_with_self = np.column_stack([np.arange(len(reference), dtype=np.int32), others.index])
    model = LabelPropagationModel(
        parameters=parameters,
        keys=reference.batch.keys,
        vectors=vectors.astype(np.float16),
        neighbours=Neighbours(index_with_self, np.insert(others.similarity, 0, 1, axis=1)),
        is_source=is_source,
        columns=columns.astype(np.int32),
        masses=masses,
        discriminant=LinearDiscriminantEstimator(reference.batch).fit(targets),
        has_evidence=evidence.sum(axis=0) > 0,
        centroids=centroids,
        mean=mean,
        typical_similarity=float(np.median(similarity[is_source])),
        detector=detector,
    )
    return replace(model, clause_classifier=_fit_clause_classifier(model, reference, annotations))


def delete_neighbour_cache(cache: ArrayCache, keys: Collection[int], encoder_key: str) -> None:
    """Delete a batch's cached search, unless it is known to refer to none of these text keys."""
    cached = cache.load(_CACHE_NAME, (encoder_key,))
    if cached is None or np.isin(cached["keys"], list(keys)).any():
        cache.delete(_CACHE_NAME)


def _stack_scope_features(
    masses: FloatArray, neighbours: Neighbours, is_source: BoolArray
) -> FloatArray:
    """Return each row's log mass, and an upper bound on its similarity to the nearest source."""
    similarity = neighbours.similarity
    similarity = np.where(is_source[neighbours.index], similarity, similarity[:, -1:])
    return np.column_stack([np.log(masses.sum(axis=1).clip(0.01, 1)), similarity.max(axis=1)])


def _fit_clause_classifier(
    model: LabelPropagationModel, reference: ReferenceSet, annotations: FloatArray
) -> LinearDiscriminant | None:
    """Fit an LDA on pseudo-labelled clauses, if many messages have several intents."""
    messages = reference.batch
    sample = messages.vectors[:_CLAUSE_SAMPLE_SIZE]
    clauses = create_clause_batch(messages, model.find_ambiguous_rows(sample))
    if len(np.unique(clauses.message_rows)) < model.parameters.min_split_fraction * len(sample):
        return None
    columns, similarity = model.find_nearest_centroids(clauses.vectors)
    # The clauses of a long single request are further from every centroid than the whole is.
    gains = similarity - model.find_nearest_centroids(sample)[1][clauses.message_rows]
    if np.median(gains) < model.parameters.min_clause_gain:
        return None

    # An intent's seeds are its annotations or, without any, the clauses nearest its centroid.
    single_intent_rows = np.flatnonzero(annotations.max(axis=1) == 1)[:MAX_SEEDS].tolist()
    seeds = {messages.texts[row]: annotations[row].argmax() for row in single_intent_rows}
    rows = np.argsort(-similarity, kind="stable")
    rows = rows[arrays.rank_within_class(columns[rows]) < SEEDS_PER_CLUSTER]
    rows = rows[~np.isin(columns[rows], list(seeds.values()))]
    seeds |= {clauses.texts[row]: columns[row] for row in rows}
    texts = list(dict.fromkeys([*seeds, *clauses.texts]))
    batch = ClauseBatch(texts, messages.context, messages=messages, message_rows=arrays.NO_INDICES)
    seed_labels = {row: (int(column),) for row, column in enumerate(seeds.values())}
    clause_set = ReferenceSet(batch, np.ones(len(batch), bool), seed_labels)
    # Numbers replace the names, so that renaming an intent changes no label.
    intents = tuple(Intent(column, str(column)) for column in range(1, len(model.centroids)))
    pseudo_labels = infer_pseudo_labels(clause_set, Taxonomy(intents), members={})
    return LinearDiscriminantEstimator(batch).fit(pseudo_labels)
