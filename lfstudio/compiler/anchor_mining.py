"""Mining of neighbours LFs: anchors, counter-examples and the threshold.

Greedy forward selection maximizes a soft F1 on a pool of positives and hard negatives. With row
weights w, labels y, scores s, threshold t and bandwidth h:

    v = sigmoid((s - t) / h)        F1 = 2 Σ wyv / (Σ wv + Σ wy)
"""

from collections.abc import Sequence
from functools import reduce
from itertools import islice

import numpy as np

from lfstudio.compiler.mining_targets import IntentTarget, MiningTargets
from lfstudio.core.arrays import NO_INDICES, FloatArray, IntArray, normalize_vectors, sample_evenly
from lfstudio.core.taxonomy import OTHER
from lfstudio.lfs.lexical import find_phrase_rows
from lfstudio.lfs.matching import blend_similarities, compute_anchor_scores, penalize_scores
from lfstudio.lfs.specs import NeighboursSpec
from lfstudio.text.privacy import MASK

LINE_LENGTH = 85  # characters of a text that fit on one line of a module
DUPLICATE_SIMILARITY = 0.92  # two texts this similar read as one
MAX_EXCERPTED_MESSAGES = 16  # each of their sentences has to be embedded
MAX_SENTENCES_PER_MESSAGE = 6
THRESHOLD_GRID = np.arange(1, 100) / 100


def mine_neighbours_spec(target: IntentTarget) -> tuple[NeighboursSpec | None, IntArray]:
    """Return the LF, if a positive is quotable, and its matches among the rows searched."""
    if not len(target.rows):
        return None, NO_INDICES
    vectors = target.corpus.batch.vectors
    centroid = normalize_vectors(vectors[target.rows].sum(axis=0))
    negatives = _find_hard_negatives(target, vectors @ centroid)
    anchors, unlike = AnchorSearch(target, centroid, negatives).select_texts()
    if not anchors.texts:
        return None, NO_INDICES
    rows = np.concatenate([target.rows, negatives])
    unlike_vectors = unlike.vectors if unlike.texts else None
    scores = compute_anchor_scores(vectors[rows], anchors.vectors, unlike_vectors)
    threshold = _search_threshold(scores, target, rows)
    typical_first = sorted(anchors.texts, key=lambda i: -anchors.candidates[i] @ centroid)
    texts = tuple(anchors.texts[index] for index in typical_first)
    spec = NeighboursSpec(target.intent, texts, threshold, unlike=tuple(unlike.texts.values()))
    return spec, rows[scores >= threshold]


def _find_hard_negatives(target: IntentTarget, similarity: FloatArray) -> IntArray:
    """Find the negatives nearest to the intent's centroid, nearest first."""
    rows, parameters = np.flatnonzero(~target.is_positive), target.corpus.parameters
    count = 2 * parameters.pool_negatives + parameters.negatives_per_positive * len(target.rows)
    if len(rows) > count:
        rows = rows[similarity[rows] >= np.partition(similarity[rows], -count)[-count]]
    return rows[np.argsort(-similarity[rows], kind="stable")]


def _select_candidates(target: IntentTarget, centroid: FloatArray) -> tuple[IntArray, list[str]]:
    """Select confident positives as anchors, and excerpts too if few of them are quotable whole."""
    corpus, parameters, rows = target.corpus, target.corpus.parameters, target.rows
    confidence, similarity = corpus.confidence[rows], corpus.batch.vectors[rows] @ centroid
    is_annotated, anchor_filter = corpus.is_annotated[rows], corpus.anchor_filter
    min_confidence = np.quantile(confidence, parameters.min_confidence_quantile, method="lower")
    min_similarity = parameters.outlier_similarity_ratio * np.median(similarity)
    is_inlier = is_annotated | ((confidence >= min_confidence) & (similarity >= min_similarity))
    order = np.lexsort((-similarity, -confidence.round(2), ~is_annotated))
    rows = rows[order][is_inlier[order]]
    selected = sample_evenly(rows[anchor_filter.is_candidate[rows]], parameters.anchor_candidates)
    quotable = filter(anchor_filter.quote_message, selected.tolist())
    has_enough = len(list(islice(quotable, parameters.min_anchors))) == parameters.min_anchors
    return selected, [] if has_enough else _select_excerpts(corpus, rows, centroid)


def _select_excerpts(corpus: MiningTargets, rows: IntArray, centroid: FloatArray) -> list[str]:
    """Select the most specific sentence of each message that is not quotable whole."""
    anchor_filter, parameters = corpus.anchor_filter, corpus.parameters
    unquotable = (row for row in rows.tolist() if not anchor_filter.quote_message(row))
    corpus_centroid = normalize_vectors(corpus.batch.vectors.sum(axis=0))
    ratios: dict[str, float] = {}
    for row in islice(unquotable, MAX_EXCERPTED_MESSAGES):
        if sentences := anchor_filter.quote_sentences(row)[:MAX_SENTENCES_PER_MESSAGE]:
            vectors = corpus.vocabulary.embed_texts(sentences)
            penalty = parameters.boilerplate_penalty * (vectors @ corpus_centroid)
            best = (vectors @ centroid - penalty).argmax()
            message_similarity = max(corpus.batch.vectors[row] @ centroid, 1e-6)
            ratios[sentences[best]] = vectors[best] @ centroid / message_similarity
    specific = [text for text in ratios if ratios[text] >= parameters.excerpt_similarity_ratio]
    unmasked = [text for text in specific if MASK not in text]
    return unmasked if len(unmasked) >= parameters.min_anchors else specific or list(ratios)


def _select_counter_examples(target: IntentTarget, negatives: IntArray) -> IntArray:
    corpus, parameters = target.corpus, target.corpus.parameters
    # A counter-example with every word of the intent's name would confuse a reader.
    if rows_by_word := [find_phrase_rows(corpus.batch, [word]) for word in target.name_words]:
        negatives = negatives[~np.isin(negatives, reduce(np.intersect1d, rows_by_word))]
    is_confident = corpus.confidence[negatives] >= parameters.counter_example_confidence
    rows = negatives[corpus.anchor_filter.is_candidate[negatives] & is_confident]
    count = parameters.counter_example_candidates
    return sample_evenly(rows[: max(2 * count, len(rows) // 4)], count)


class AnchorSelection:
    """The `texts` selected so far, by index into the vectors `candidates`: rows, then excerpts."""

    def __init__(
        self, target: IntentTarget, pool: IntArray, rows: IntArray, excerpts: Sequence[str] = ()
    ) -> None:
        corpus = target.corpus
        self._filter, self._rejected = corpus.anchor_filter, target.rejected
        self._sources: list[int | str] = [*rows.tolist(), *excerpts]
        self.texts: dict[int, str] = {}
        self.candidates = corpus.batch.vectors[rows]
        if excerpts:
            self.candidates = np.vstack([self.candidates, corpus.vocabulary.embed_texts(excerpts)])
        self.similarity = self.candidates @ corpus.batch.vectors[pool].T
        lengths = np.array([*self._filter.lengths[rows], *map(len, excerpts)])
        self._penalties = corpus.parameters.length_penalty * (lengths / LINE_LENGTH) ** 3
        self._is_duplicate = self.candidates @ self.candidates.T >= DUPLICATE_SIMILARITY

    @property
    def vectors(self) -> FloatArray:
        return self.candidates[list(self.texts)]

    @property
    def nearest(self) -> FloatArray:
        """The similarity of each pool row to the nearest selected text."""
        return self.similarity[list(self.texts)].max(axis=0, initial=-1)

    def add_best(self, f1: FloatArray, min_f1: float) -> float | None:
        """Add the best quotable candidate whose `f1` exceeds `min_f1`, and return its F1."""
        allowed = np.flatnonzero((f1 > min_f1) & ~self._is_duplicate[list(self.texts)].any(axis=0))
        for index in allowed[np.argsort((self._penalties - f1)[allowed], kind="stable")].tolist():
            source = self._sources[index]
            text = source if isinstance(source, str) else self._filter.quote_message(source)
            if text and text not in self._rejected:
                self.texts[index] = text
                return float(f1[index])
        return None


class AnchorSearch:
    """Forward selection on a pool, in which each row is reweighted for those it was drawn from."""

    def __init__(self, target: IntentTarget, centroid: FloatArray, negatives: IntArray) -> None:
        parameters = self._parameters = target.corpus.parameters
        negative_count = parameters.negatives_per_positive * len(target.rows)
        hardest = negatives[: max(parameters.pool_negatives, negative_count)]
        pool_positives = sample_evenly(target.rows, parameters.pool_positives)
        pool_negatives = sample_evenly(hardest, parameters.pool_negatives)
        pool = np.concatenate([pool_positives, pool_negatives])
        sizes = [len(pool_positives), len(pool_negatives)]
        factors = [len(target.rows) / sizes[0], len(hardest) / max(sizes[1], 1)]
        self._positive_count = len(pool_positives)
        self._min_gain = max(parameters.min_f1_gain, parameters.min_message_gain / len(target.rows))
        self._weights = target.weights[pool] * np.repeat(factors, sizes).astype(np.float32)
        self._positive_weights = self._weights * target.is_positive[pool]
        self._anchors = AnchorSelection(target, pool, *_select_candidates(target, centroid))
        self._unlike = AnchorSelection(target, pool, _select_counter_examples(target, negatives))

    def select_texts(self) -> tuple[AnchorSelection, AnchorSelection]:
        """Add `min_anchors` anchors, then counter-examples and anchors in turn while F1 grows."""
        anchors, unlike, parameters = self._anchors, self._unlike, self._parameters
        f1 = previous_f1 = None
        for _ in range(parameters.min_anchors):
            f1 = anchors.add_best(self._evaluate_anchors(), -np.inf) or f1
        while f1 is not None and f1 != previous_f1:
            previous_f1 = f1
            if len(unlike.texts) < parameters.max_counter_examples:
                min_f1 = f1 + parameters.counter_example_gain_factor * self._min_gain
                f1 = unlike.add_best(self._evaluate_counter_examples(), min_f1) or f1
            if len(anchors.texts) < parameters.max_anchors:
                f1 = anchors.add_best(self._evaluate_anchors(), f1 + self._min_gain) or f1
        return anchors, unlike

    def _evaluate_anchors(self) -> FloatArray:
        """Return the F1 with each candidate in turn added to the anchors."""
        scores = self._score_pool(self._anchors.candidates, self._anchors.similarity)
        return self._compute_f1(penalize_scores(scores, self._unlike.nearest))

    def _evaluate_counter_examples(self) -> FloatArray:
        # Adding a zero vector as an anchor leaves the scores as they are.
        zero_similarity = np.zeros((1, len(self._weights)), np.float32)
        scores = self._score_pool(np.zeros_like(self._anchors.vectors[:1]), zero_similarity)
        nearest = np.maximum(self._unlike.nearest, self._unlike.similarity)
        return self._compute_f1(penalize_scores(scores, nearest))

    def _score_pool(self, vectors: FloatArray, similarity: FloatArray) -> FloatArray:
        """Score the pool once for each of `vectors`, with that one added to the anchors."""
        anchors = self._anchors
        sums = similarity + anchors.similarity[list(anchors.texts)].sum(axis=0)
        norms = np.linalg.norm(vectors + anchors.vectors.sum(axis=0), axis=1, keepdims=True)
        nearest = np.maximum(anchors.nearest, similarity)
        return blend_similarities(nearest, sums / np.maximum(norms, 1e-6))

    def _compute_f1(self, scores: FloatArray) -> FloatArray:
        """Compute each row's soft F1 at the break-even threshold, where votes equal positives."""
        count, parameters = self._positive_count, self._parameters
        positive_scores = scores[:, :count]
        if positive_scores.size == scores.size:
            return positive_scores.mean(axis=1)
        threshold = np.partition(scores, -count, axis=1)[:, -count, None]
        deviation = positive_scores.std(axis=1, keepdims=True)
        bandwidth = parameters.search_bandwidth * deviation + parameters.threshold_bandwidth
        margins = (scores - threshold) / bandwidth
        correct, total = _count_soft_votes(margins, self._positive_weights, self._weights)
        return 2 * correct / (total + self._positive_weights.sum())


def _search_threshold(scores: FloatArray, target: IntentTarget, rows: IntArray) -> float:
    """Grid search for the lowest threshold of near-maximal soft F1 among the precise ones."""
    parameters = target.corpus.parameters
    weakest = float(np.quantile(scores[target.positive_weights[rows] > 0], 0.05))
    floor = parameters.min_other_threshold if target.intent == OTHER else parameters.min_threshold
    lowest = np.clip(weakest - parameters.max_threshold_margin, floor, parameters.default_threshold)
    grid = THRESHOLD_GRID[(lowest <= THRESHOLD_GRID) & (parameters.max_threshold >= THRESHOLD_GRID)]
    margins = (scores - grid[:, None].astype(np.float32)) / parameters.threshold_bandwidth
    correct, total = _count_soft_votes(margins, target.positive_weights[rows], target.weights[rows])
    precision = correct / (total + parameters.precision_smoothing)
    f1 = 2 * correct / (total + target.positive_weights.sum())
    f1[precision < np.minimum(parameters.min_precision, 0.9 * precision.max())] = -1
    return float(grid[np.argmax(f1 >= f1.max() - parameters.threshold_tolerance)])


def _count_soft_votes(
    margins: FloatArray, positive_weights: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return Σ wyv and Σ wv for each row of `margins`."""
    votes = (np.tanh(margins / 2) + 1) / 2
    # Not BLAS, whose sums depend on the number of threads.
    return np.einsum("ij,j->i", votes, positive_weights), np.einsum("ij,j->i", votes, weights)
