"""LSA, NMF and LDA, each under the term weighting that a grid search selects."""

import warnings
from collections.abc import Callable, Mapping
from copy import replace
from itertools import product

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import non_negative_factorization
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from lfstudio.core.arrays import FloatArray, normalize_rows
from lfstudio.core.progress import track_progress
from lfstudio.exploration import ExplorationParameters
from lfstudio.exploration.findings import Finding, TopicCircle, TopicModel, WeightingTrial
from lfstudio.exploration.terms import MIN_MESSAGES, TermMatrix
from lfstudio.ml.silhouette import compute_silhouette

TOPIC_METHODS = ("LSA", "NMF", "LDA")
_MIN_MESSAGES_PER_TOPIC = 3
_MIN_TERM_COUNT = 0.5  # in a topic; LDA gives every topic a trace of every term
_BAR_COUNT = 15
_RELEVANCE_WEIGHTS = np.linspace(0, 1, 11)  # the positions of the report's slider

_TERM_WEIGHTS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "linear": lambda counts: counts,
    "sqrt": np.sqrt,
    "log": lambda counts: 1 + np.log(counts),
    "binary": np.ones_like,
}
# Of the document frequencies and the number of messages.
_IDF_WEIGHTS = {
    "none": lambda df, n: np.ones(len(df)),
    "smooth": lambda df, n: 1 + np.log((n + 1) / (df + 1)),
    "bm25": lambda df, n: np.log1p((n - df + 0.5) / (df + 0.5)),
}
# A norm cancels any scaling by length, so the two share one axis of the grid.
_DIVISORS = {
    "linear length": lambda counts, _: counts.sum(axis=1),
    "sqrt length": lambda counts, _: np.sqrt(counts.sum(axis=1)),
    "log length": lambda counts, _: np.log1p(counts.sum(axis=1)),
    "L1 norm": lambda _, weights: weights.sum(axis=1),
    "L2 norm": lambda _, weights: np.sqrt(weights.power(2).sum(axis=1)),
}
WEIGHTING_GRID = list(product(_TERM_WEIGHTS, _IDF_WEIGHTS, _DIVISORS))


def weight_counts(counts: csr_array, term: str, idf: str, scaling: str) -> csr_array:
    """Apply a TF-IDF variant. scikit-learn's `TfidfTransformer` has only 12 of the 60."""
    weights = counts.astype(np.float32)
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    idf_weights = _IDF_WEIGHTS[idf](frequencies, counts.shape[0])[weights.indices]
    weights.data = (_TERM_WEIGHTS[term](weights.data) * idf_weights).astype(np.float32)
    weights.data /= np.repeat(_DIVISORS[scaling](counts, weights), np.diff(weights.indptr))
    return weights


def build_topic_model(
    method: str, matrix: TermMatrix, vectors: FloatArray, parameters: ExplorationParameters
) -> TopicModel | None:
    """Select a weighting on a sample, and fit it on all rows. None if too few terms recur.

    The silhouette is computed on the sentence `vectors`. In a model's own space the scores aren't
    comparable, and the weighting that leaves each message a single word would win.
    """
    matrix = matrix.limit_terms(parameters.max_message_terms)
    rows = np.flatnonzero(np.diff(matrix.counts.indptr))[: parameters.search_sample_size]
    sample, vectors = matrix.select_rows(rows).counts, vectors[rows]
    if limit_topic_count(sample, parameters) < 2:
        return None
    search_parameters = replace(parameters, iteration_count=parameters.search_iteration_count)
    silhouettes = {}
    with track_progress(f"Searching weightings for {method}", len(WEIGHTING_GRID)) as advance:
        for weighting in WEIGHTING_GRID:
            scores, _ = fit_topics(method, weight_counts(sample, *weighting), search_parameters)
            silhouettes[weighting] = compute_silhouette(vectors, scores.argmax(axis=1))
            advance(1)
    ranked = sorted(silhouettes, key=lambda weighting: -silhouettes[weighting])
    scores, term_topics = fit_topics(method, weight_counts(matrix.counts, *ranked[0]), parameters)
    topics = extract_topics(method, matrix, scores, parameters)
    trials = tuple(WeightingTrial(*weighting, silhouettes[weighting]) for weighting in ranked)
    circles = _build_circles(matrix, term_topics, topics) if topics and method == "LDA" else ()
    return TopicModel(method, trials, tuple(topics.values()), circles)


def limit_topic_count(counts: csr_array, parameters: ExplorationParameters) -> int:
    return min(parameters.topic_count, counts.shape[1], counts.shape[0] // _MIN_MESSAGES_PER_TOPIC)


def fit_topics(
    method: str, weights: csr_array, parameters: ExplorationParameters
) -> tuple[FloatArray, FloatArray]:
    """Return the nonnegative scores of messages by topics, and the loadings of terms by topics."""
    count, iterations = limit_topic_count(weights, parameters), parameters.iteration_count
    if method == "LDA":
        return _fit_lda(weights, count, iterations, parameters.topic_word_prior)
    if method == "LSA":
        step_count = iterations // 20
        left, values, right = randomized_svd(weights, count, n_iter=step_count, random_state=0)
        # A topic is the side of an axis with the largest score. Axes beyond the rank are noise.
        return np.maximum(left, 0) ** 2 * (values > 1e-4 * values[0]), right.T
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        scores, components, _ = non_negative_factorization(
            weights, n_components=count, init="nndsvd", max_iter=iterations // 2, random_state=0
        )
    return scores * np.linalg.norm(components, axis=1), components.T


def extract_topics(
    method: str, matrix: TermMatrix, scores: FloatArray, parameters: ExplorationParameters
) -> dict[int, Finding]:
    """Return the topics that keep enough messages, by column of `scores`, largest first."""
    weights = normalize_rows(scores).max(axis=1)
    is_member = (weights > parameters.min_topic_weight) & (np.diff(matrix.counts.indptr) > 0)
    labels = np.where(is_member, scores.argmax(axis=1), -1)
    return matrix.describe_groups(method, f"topic:{method.lower()}", labels, weights, MIN_MESSAGES)


def _fit_lda(
    weights: csr_array, count: int, iteration_count: int, word_prior: float
) -> tuple[FloatArray, FloatArray]:
    """Collapsed variational Bayes (CVB0), updating all tokens at once.

    A token's responsibility is proportional to (N_dk + 1/K) (N_wk + beta) / (N_k + V beta), with
    its own mass left out of the first two. scikit-learn's LDA takes 35 times as long.
    """
    entries = weights.tocoo()
    mass = entries.data / entries.data.mean()  # so that the priors weigh the same in any weighting
    indices = np.arange(entries.nnz)
    by_message = csr_array((mass, (entries.row, indices)), shape=(weights.shape[0], entries.nnz))
    by_term = csr_array((mass, (entries.col, indices)), shape=(weights.shape[1], entries.nnz))
    token_mass, topic_prior = np.minimum(mass, 1)[:, None], 1 / count
    initial_scores = np.random.default_rng(0).random((entries.nnz, count), dtype=np.float32)
    responsibilities = normalize_rows(initial_scores)
    for _ in range(iteration_count):
        own_mass = token_mass * responsibilities
        term_counts = by_term @ responsibilities
        scores = (by_message @ responsibilities + topic_prior)[entries.row] - own_mass
        scores *= (term_counts + word_prior)[entries.col] - own_mass
        scores /= term_counts.sum(axis=0) + word_prior * len(term_counts)
        responsibilities = normalize_rows(scores)
    return by_message @ responsibilities + topic_prior, normalize_rows(by_term @ responsibilities)


def _build_circles(
    matrix: TermMatrix, term_topics: FloatArray, topics: Mapping[int, Finding]
) -> tuple[TopicCircle, ...]:
    """The LDAvis view. A term's relevance is log(count in topic) - (1 - lambda) log(count)."""
    overall = matrix.counts.sum(axis=0)
    topic_counts = term_topics[:, list(topics)].T.astype(np.float64) * overall
    positions = _project_topics(topic_counts)
    circles = []
    for topic, counts, (x, y) in zip(topics.values(), topic_counts, positions, strict=True):
        columns = np.flatnonzero(counts >= _MIN_TERM_COUNT)
        penalties = np.outer(1 - _RELEVANCE_WEIGHTS, np.log(overall[columns]))
        rankings = np.argsort(penalties - np.log(counts[columns]), kind="stable")
        terms = tuple(
            (matrix.terms[column], round(float(counts[column]), 2), int(overall[column]))
            for column in np.unique(columns[rankings[:, :_BAR_COUNT]])
        )
        fraction = round(float(counts.sum() / overall.sum()), 4)
        circles.append(TopicCircle(topic.handle, topic.name, x, y, fraction, terms))
    return tuple(circles)


def _project_topics(topic_counts: FloatArray) -> list[list[float]]:
    """Classical MDS of the Jensen-Shannon distances, scaled into [-1, 1]."""
    squares = squareform(np.nan_to_num(pdist(topic_counts, "jensenshannon"))) ** 2
    centering = np.eye(len(squares)) - 1 / len(squares)
    eigenvalues, axes = np.linalg.eigh(-centering @ squares @ centering)
    coordinates = (axes * np.sqrt(np.maximum(eigenvalues, 0)))[:, ::-1]
    coordinates = np.pad(coordinates, ((0, 0), (0, 1)))[:, :2]
    return (coordinates / max(np.abs(coordinates).max(), 1e-9)).round(3).tolist()
