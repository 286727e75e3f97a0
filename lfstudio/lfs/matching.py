"""The semantics of each declarative kind, on a batch. A single row is a batch of one."""

from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel
from rapidfuzz.utils import default_process

from lfstudio.core.arrays import FloatArray, IntArray, normalize_vectors
from lfstudio.core.serialization import serializable
from lfstudio.embedding.batch import Batch
from lfstudio.embedding.embedder import Embedder
from lfstudio.lfs import lexical
from lfstudio.lfs.specs import KeywordSpec, NeighboursSpec, RegexSpec, ScoredSpec, SimilarSpec, Spec

# These three define what `threshold` means in users' modules, so they are not tuning parameters.
# The rest of the weight goes to the anchors' centroid, which generalizes better to new wordings
# but alone would blur a multimodal intent.
NEAREST_ANCHOR_WEIGHT = 0.3
UNLIKE_MARGIN = 0.1
NEAR_DUPLICATE_SIMILARITY = 0.95

_anchor_vectors: WeakKeyDictionary[Embedder, dict[str, FloatArray]] = WeakKeyDictionary()


@serializable("spans nearest score threshold")
@dataclass(frozen=True)
class MatchExplanation:
    """Why a spec matched a text: the character spans, or its nearest text and the score."""

    spans: tuple[tuple[int, int], ...] = ()
    nearest: str | None = None
    score: float | None = None
    threshold: float | None = None


def match_spec(spec: Spec, batch: Batch) -> tuple[IntArray, FloatArray]:
    """Return the ascending rows on which `spec` votes, and the strength of each vote.

    The strength of a scored kind is (score - threshold) / (1 - threshold), and otherwise 1.
    """
    if isinstance(spec, KeywordSpec):
        rows = lexical.find_phrase_rows(batch, spec.phrases, spec.variants)
    elif isinstance(spec, RegexSpec):
        rows = lexical.find_pattern_rows(batch, spec.pattern)
    else:
        scores = compute_scores(spec, batch)
        rows = np.flatnonzero(scores >= spec.threshold).astype(np.int32)
    if spec.unless and len(rows):
        rows = rows[~np.isin(rows, find_vetoed_rows(spec, batch))]
    if isinstance(spec, ScoredSpec) and spec.threshold < 1:
        return rows, ((scores[rows] - spec.threshold) / (1 - spec.threshold)).astype(np.float32)
    return rows, np.ones(len(rows), np.float32)


def find_vetoed_rows(spec: Spec, batch: Batch) -> IntArray:
    """Return the rows that contain an `unless` phrase, even if the rest of `spec` fails."""
    return lexical.find_phrase_rows(batch, spec.unless)


def explain_match(spec: Spec, message: Batch) -> MatchExplanation:
    """Explain the match of `spec` on a batch of one text."""
    if isinstance(spec, KeywordSpec):
        spans = lexical.find_phrase_spans(message, spec.phrases, spec.variants)
        return MatchExplanation(tuple(spans))
    if isinstance(spec, RegexSpec):
        return MatchExplanation(tuple(lexical.find_pattern_spans(message.texts[0], spec.pattern)))
    if isinstance(spec, SimilarSpec):
        nearest = spec.phrases[compute_fuzzy_scores(spec, message).argmax()]
    else:
        anchors, _ = _get_spec_vectors(spec, message)
        nearest = spec.anchors[(anchors @ message.vectors[0]).argmax()]
    score = round(float(compute_scores(spec, message)[0]), 4)
    return MatchExplanation((), nearest, score, spec.threshold)


def compute_scores(spec: ScoredSpec, batch: Batch) -> FloatArray:
    """Return the score of each row, which `spec.threshold` applies to."""
    if not len(batch):
        return np.zeros(0)
    if isinstance(spec, SimilarSpec):
        return compute_fuzzy_scores(spec, batch).max(axis=0)
    scores = compute_anchor_scores(batch.vectors, *_get_spec_vectors(spec, batch))
    return np.minimum(scores, 1, dtype=np.float64)


def compute_fuzzy_scores(spec: SimilarSpec, batch: Batch) -> FloatArray:
    """Return normalized Indel similarities, 2 LCS(a, b) / (|a| + |b|), as phrases by rows.

    They are rounded, so that 17 characters of 20 reach a threshold of 0.85.
    """
    phrases = list(map(_normalize_text, spec.phrases))
    scorer = Indel.normalized_similarity
    return process.cdist(phrases, _normalize_batch(batch), scorer=scorer, dtype=np.float64).round(6)


def _normalize_text(text: str) -> str:
    """Remove case and punctuation, unless the result would be empty."""
    return " ".join(default_process(text).split() or text.split())


@lexical.cache_per_batch
def _normalize_batch(batch: Batch) -> list[str]:
    return list(map(_normalize_text, batch.texts))


def compute_anchor_scores(
    vectors: FloatArray, anchors: FloatArray, unlike: FloatArray | None = None
) -> FloatArray:
    """Score by a blend of nearest-neighbour and nearest-centroid cosine similarity.

    See `blend_similarities` and `penalize_scores`. From NEAR_DUPLICATE_SIMILARITY up, a row scores
    its similarity to the anchor, or 0 if a counter-example is at least as near. The vectors are
    quantized so that dot products are exact, and a score is the same in any batch.
    """
    mean = normalize_vectors(anchors.sum(axis=0))
    # One product, because reading `vectors` takes longer than the arithmetic.
    queries = np.vstack([mean, anchors] if unlike is None else [mean, anchors, unlike])
    centroid, positive, negative = np.split(queries @ vectors.T, [1, 1 + len(anchors)])
    nearest = positive.max(axis=0)
    scores = blend_similarities(nearest, centroid[0])
    if unlike is None:
        return np.where(nearest >= NEAR_DUPLICATE_SIMILARITY, nearest, scores)
    nearest_unlike = negative.max(axis=0)
    is_duplicate = np.maximum(nearest, nearest_unlike) >= NEAR_DUPLICATE_SIMILARITY
    duplicate_scores = np.where(nearest > nearest_unlike, nearest, np.float32(0))
    return np.where(is_duplicate, duplicate_scores, penalize_scores(scores, nearest_unlike))


def blend_similarities(nearest: FloatArray, centroid: FloatArray) -> FloatArray:
    """Return the weighted mean of the similarities to the nearest anchor and to the centroid."""
    return NEAREST_ANCHOR_WEIGHT * nearest + (1 - NEAREST_ANCHOR_WEIGHT) * centroid


def penalize_scores(scores: FloatArray, nearest_unlike: FloatArray) -> FloatArray:
    """Subtract a hinge penalty, max(0, nearest_unlike + UNLIKE_MARGIN - scores)."""
    return scores - np.maximum(nearest_unlike + UNLIKE_MARGIN - scores, 0)


def embed_anchors(specs: Iterable[Spec], embedder: Embedder, persist: bool) -> None:
    """Embed the texts of many specs in one call, which is far faster than one call a spec."""
    vectors = _anchor_vectors.setdefault(embedder, {})
    anchor_specs = (spec for spec in specs if isinstance(spec, NeighboursSpec))
    texts = sorted({text for spec in anchor_specs for text in (*spec.anchors, *spec.unlike)})
    if missing := texts if persist else [text for text in texts if text not in vectors]:
        vectors.update(zip(missing, embedder.embed_texts(missing, persist), strict=True))


def _get_spec_vectors(spec: NeighboursSpec, batch: Batch) -> tuple[FloatArray, FloatArray | None]:
    embed_anchors([spec], batch.context.embedder, persist=False)
    vectors = _anchor_vectors[batch.context.embedder]
    unlike = np.array([vectors[text] for text in spec.unlike]) if spec.unlike else None
    return np.array([vectors[text] for text in spec.anchors]), unlike
