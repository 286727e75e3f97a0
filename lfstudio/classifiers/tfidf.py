"""`tfidf`: weighted k-nearest neighbors by TF-IDF cosine similarity. It needs no encoder."""

import json
from typing import Any

import numpy as np
from scipy import sparse

from lfstudio.classifiers import base
from lfstudio.classifiers.base import ClassifierFit, ClassifierOutput, ClassifierParameters
from lfstudio.core import arrays
from lfstudio.core.arrays import FloatArray, IntArray, NamedArrays, select_top_columns
from lfstudio.core.labels import DECIMALS, STORED_CLASS_COUNT
from lfstudio.core.serialization import from_dict, to_dict
from lfstudio.embedding.batch import Batch
from lfstudio.ml.ngram_features import NgramVectorizer

_VOTE_FLOOR = 1e-4
_MAX_NGRAM_COUNT = 300_000
_EVIDENCE_COUNT = 3
_EVIDENCE_LENGTH = 300
_BLOCK_CELL_COUNT = 4_000_000  # similarities in memory at once


class TfidfClassifier:
    """logit(c) = ln(floor + Σ over neighbors of weight × target(c) × similarity^exponent)."""

    def __init__(self, stored: NamedArrays, parameters: ClassifierParameters) -> None:
        self._parameters = parameters
        self._vectorizer = from_dict(NgramVectorizer, stored)
        self._texts, self._class_names = json.loads(stored["texts"].tobytes())
        self._columns, self._votes = stored["columns"], stored["votes"]
        entries = stored["values"], stored["holders"], stored["starts"]
        shape = len(self._vectorizer.idf), len(self._texts)
        self._inverted_index = sparse.csr_array(entries, shape)

    @staticmethod
    def fit(data: base.TrainingSet, seed: int, parameters: ClassifierParameters) -> ClassifierFit:
        """The fit is deterministic, and its held-out output is leave-one-out."""
        vectorizer = NgramVectorizer.fit(data.batch.texts, _MAX_NGRAM_COUNT)
        vectors = vectorizer.transform(data.batch.texts)
        inverted_index = vectors.T.tocsr()
        columns, probabilities = select_top_columns(data.targets, STORED_CLASS_COUNT)
        excerpts = [text[:_EVIDENCE_LENGTH] for text in data.batch.texts]
        texts = json.dumps([excerpts, list(data.taxonomy.names.values())])
        stored = {
            **to_dict(vectorizer),
            "texts": np.frombuffer(texts.encode(), np.uint8),
            "columns": columns.astype(np.int16),
            "votes": probabilities * data.compute_sample_weights(parameters)[:, None],
            "values": inverted_index.data,
            "holders": inverted_index.indices,
            "starts": inverted_index.indptr,
        }
        classifier = TfidfClassifier(stored, parameters)
        rows = np.flatnonzero(~data.is_name)[: base.CALIBRATION_ROW_COUNT]
        neighbors, similarity = classifier._find_neighbors(vectors[rows])
        similarity[neighbors == rows[:, None]] = 0
        logits = classifier._compute_logits(neighbors, similarity)
        return ClassifierFit(stored, rows, ClassifierOutput(logits, similarity.max(axis=1)))

    def score_batch(self, batch: Batch) -> ClassifierOutput:
        neighbors, similarity = self._find_neighbors(self._vectorizer.transform(batch.texts))
        nearest = (array[:, :_EVIDENCE_COUNT].tolist() for array in (neighbors, similarity))
        evidence = list(map(self._list_evidence, *nearest, strict=True))
        logits = self._compute_logits(neighbors, similarity)
        return ClassifierOutput(logits, similarity[:, 0], evidence)

    def _find_neighbors(self, vectors: sparse.csr_array) -> tuple[IntArray, FloatArray]:
        count = min(self._parameters.neighbor_count, len(self._texts))
        neighbors = np.empty((vectors.shape[0], count), np.intp)
        similarity = np.empty(neighbors.shape, np.float32)
        for rows in arrays.split_row_blocks(len(neighbors), len(self._texts), _BLOCK_CELL_COUNT):
            block = (vectors[rows] @ self._inverted_index).toarray()
            neighbors[rows], similarity[rows] = select_top_columns(block, count)
        return neighbors, similarity

    def _compute_logits(self, neighbors: IntArray, similarity: FloatArray) -> FloatArray:
        votes = np.full((len(neighbors), len(self._class_names)), _VOTE_FLOOR, np.float32)
        rows = np.arange(len(neighbors))[:, None]
        weights = similarity**self._parameters.similarity_exponent
        for neighbor, weight in zip(neighbors.T, weights.T, strict=True):
            votes[rows, self._columns[neighbor]] += self._votes[neighbor] * weight[:, None]
        return np.log(votes)

    def _list_evidence(self, rows: list[int], similarities: list[float]) -> list[dict[str, Any]]:
        return [
            {
                "text": self._texts[row],
                "intent": self._class_names[self._columns[row, 0]],
                "similarity": round(similarity, DECIMALS),
            }
            for row, similarity in zip(rows, similarities, strict=True)
            if similarity > 0
        ]
