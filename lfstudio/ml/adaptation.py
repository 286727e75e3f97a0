"""Unsupervised adaptation of sentence embeddings to one corpus.

Nuisance words say where, when, who or in what mood, and not what is requested. They are detected
by similarity to seed words, so a multilingual encoder finds them in its other languages too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lfstudio.core.arrays import FloatArray, IntArray, normalize_vectors
from lfstudio.embedding.batch import Batch
from lfstudio.text.tokens import Tokens, count_ngrams

_SEED_WORDS = {
    "place": """boston chicago denver dallas atlanta seattle miami houston francisco angeles york
        london paris madrid berlin rome dublin tokyo sydney toronto texas california florida france
        germany mexico india china europe heathrow jfk lax""",
    "date": """monday tuesday wednesday thursday friday saturday sunday january february april
        july august september november december today tomorrow yesterday tonight morning afternoon
        evening christmas thanksgiving""",
    "mood": """terrible awful horrible worst ridiculous disappointed angry frustrated annoying
        unacceptable sucks wtf amazing awesome great love thanks thank happy wonderful best lol""",
    "brand": """samsung sony microsoft amazon ebay nike adidas walmart tesco netflix spotify uber
        toyota honda lufthansa jetblue verizon vodafone starbucks mcdonalds""",
    "name": "john mary david sarah michael jennifer james maria robert emma smith johnson",
}
_NEGATIVE_SEED_WORDS = """account payment card order refund delivery cancel change book price help
    problem phone service flight ticket seat bag weather rain time date day week month year late
    delay wait schedule holiday work broken wrong lost need want know show play music food car
    travel country city location airport hotel address name app website internet update money bank
    call message store company family daughter computer new open accept long tell remind"""
NUISANCE_KINDS = tuple(_SEED_WORDS)
NOT_NUISANCE = -1


@dataclass(frozen=True)
class AdaptationParameters:
    # Only the most frequent words are classified, since each costs a pass of the encoder.
    max_words: int = 1000
    min_document_frequency: int = 3
    # A word's score for a kind is its mean similarity to this many nearest seed words.
    seed_count: int = 3
    # By kind, the threshold as a quantile of the seed words' own scores, which suits any encoder.
    # Brands and names resemble every rare noun, so theirs are higher.
    threshold_quantiles: tuple[float, ...] = (0.2, 0.2, 0.25, 1.0, 0.6)
    same_word_similarity: float = 0.99
    # A place that reaches this fraction of the threshold counts if its preceding words ("from",
    # "in") have this cosine to those of the accepted places. Lower finds more towns, and errors.
    min_place_score: float = 0.4
    min_context_similarity: float = 0.6

    remove_nuisance: bool = True
    # The ridge penalty on a word's effect, in messages. Higher removes less of rare places.
    ridge_penalty: float = 2
    # The term embeddings' weight is min(sqrt(words / equal_weight_length), max_term_weight).
    # A lower length helps verbose messages, and separates short ones by their wording.
    equal_weight_length: float = 10
    max_term_weight: float = 2
    # Shrinks a term's embedding, as would this many more messages with a zero vector.
    term_prior_strength: float = 5
    # Higher favours specific terms over phrasing.
    idf_exponent: float = 1.5
    # More keep fine differences between intents, and more noise.
    component_count: int = 80


def adapt_embeddings(
    batch: Batch, rows: IntArray, parameters: AdaptationParameters = AdaptationParameters()
) -> FloatArray:
    """Return PCA(x - nuisance effects + weight * term embeddings) for `rows`, as unit vectors.

    Computing in float64 and rounding to the grid makes the result independent of BLAS's order of
    summation.
    """
    vectors = _center_in_place(batch.vectors[rows].astype(np.float64))
    kinds = np.full(len(batch.tokens.words), NOT_NUISANCE)
    if parameters.remove_nuisance:
        kinds = classify_nuisance_words(batch, parameters)
        word_matrix = build_word_matrix(batch.tokens)[rows]
        vectors -= _estimate_nuisance_effects(word_matrix, vectors, kinds, parameters)
    vectors = _center_in_place(vectors)
    lengths = batch.tokens.count_tokens(batch.tokens.is_word)[rows, None]
    term_vectors = _sum_term_embeddings(batch.tokens, rows, vectors, kinds, parameters)
    term_weights = np.sqrt(lengths / parameters.equal_weight_length)
    term_vectors *= np.minimum(term_weights, parameters.max_term_weight)
    vectors += term_vectors
    vectors = _center_in_place(vectors)
    _, axes = np.linalg.eigh(vectors.T @ vectors)
    return normalize_vectors(vectors @ axes[:, -parameters.component_count :])


def classify_nuisance_words(batch: Batch, parameters: AdaptationParameters) -> IntArray:
    """Return each word's index in NUISANCE_KINDS, or NOT_NUISANCE."""
    inputs = batch.encoder_key, parameters
    return batch.cache.get_or_compute(
        "nuisance-words", inputs, lambda: {"kinds": _classify_words(batch, parameters)}
    )["kinds"]


def build_word_matrix(tokens: Tokens) -> csr_array:
    """Return the binary matrix of messages by words."""
    entries = np.ones(len(tokens.ids)), (tokens.rows, tokens.ids)
    return csr_array(entries, shape=(len(tokens), len(tokens.words))).sign()


def _estimate_nuisance_effects(
    word_matrix: csr_array, vectors: FloatArray, kinds: IntArray, parameters: AdaptationParameters
) -> FloatArray:
    """Return the nuisance words' part of W B, by ridge regression: B = (W'W + penalty I)^-1 W'X.

    W has all frequent words, so that "Boston" isn't credited with the effect of a co-occurring
    "weather".
    """
    word_ids = _select_frequent_columns(word_matrix, parameters)
    word_matrix, kinds = word_matrix[:, word_ids], kinds[word_ids]
    penalty = parameters.ridge_penalty * np.eye(len(word_ids))
    gram = (word_matrix.T @ word_matrix).toarray() + penalty
    effects = np.linalg.solve(gram, word_matrix.T @ vectors)
    # That a message has some place or date is informative, so the mean effect of each stays.
    for kind in ("place", "date"):
        if (is_kind := kinds == NUISANCE_KINDS.index(kind)).any():
            weights = gram.diagonal()[is_kind]
            effects[is_kind] -= np.average(effects[is_kind], axis=0, weights=weights)
    columns = np.flatnonzero(kinds != NOT_NUISANCE)
    return word_matrix[:, columns] @ effects[columns]


def _sum_term_embeddings(
    tokens: Tokens,
    rows: IntArray,
    vectors: FloatArray,
    kinds: IntArray,
    parameters: AdaptationParameters,
) -> FloatArray:
    """Return each message's normalized sum of idf^exponent * e over its unigrams and bigrams.

    A term's embedding e is the sum of its messages' vectors over (their count + prior strength).
    A term tied to one request points towards it, and one that is used everywhere averages to zero.
    """
    counts, terms = count_ngrams(tokens, (1, 2), min_messages=2, stop_words="keep")
    term_matrix = csr_array(counts[rows]).sign()
    frequencies = term_matrix.sum(axis=0)
    nuisance_words = {tokens.words[id_] for id_ in np.flatnonzero(kinds != NOT_NUISANCE)}
    is_informative = np.array([nuisance_words.isdisjoint(term.split()) for term in terms], bool)
    columns = np.flatnonzero(is_informative & (frequencies >= 2))
    term_matrix, frequencies = term_matrix[:, columns], frequencies[columns]
    idf = np.log(len(rows) / frequencies)
    weights = idf**parameters.idf_exponent / (frequencies + parameters.term_prior_strength)
    return _normalize_in_place((term_matrix * weights).tocsr() @ (term_matrix.T @ vectors))


def _center_in_place(vectors: FloatArray) -> FloatArray:
    vectors -= vectors.sum(axis=0) / max(len(vectors), 1)
    return _normalize_in_place(vectors)


def _normalize_in_place(vectors: FloatArray) -> FloatArray:
    """Rows that are zero but for rounding error stay near zero."""
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-6)[:, None]
    return vectors


def _select_frequent_columns(matrix: csr_array, parameters: AdaptationParameters) -> IntArray:
    frequencies = matrix.sum(axis=0)
    columns = np.argsort(-frequencies, kind="stable")[: parameters.max_words]
    return columns[frequencies[columns] >= parameters.min_document_frequency]


def _classify_words(batch: Batch, parameters: AdaptationParameters) -> IntArray:
    tokens = batch.tokens
    kinds = np.full(len(tokens.words), NOT_NUISANCE, np.int8)
    kinds[[word.startswith("@") for word in tokens.words]] = NUISANCE_KINDS.index("brand")
    word_ids = np.flatnonzero(tokens.is_word & ~tokens.is_stop)
    word_matrix = build_word_matrix(tokens)[:, word_ids]
    word_ids = word_ids[_select_frequent_columns(word_matrix, parameters)]
    if not len(word_ids):
        return kinds
    best_kinds, scores = _score_words(batch, [tokens.words[id_] for id_ in word_ids], parameters)
    is_accepted, is_place = scores >= 1, best_kinds == NUISANCE_KINDS.index("place")
    # Each word's context is the counts of the words that precede it.
    is_pair = tokens.rows[1:] == tokens.rows[:-1]
    pairs = tokens.ids[1:][is_pair], tokens.ids[:-1][is_pair]
    contexts = csr_array((np.ones(is_pair.sum()), pairs), (len(tokens.words),) * 2)[word_ids].sqrt()
    place_context = contexts[np.flatnonzero(is_place & is_accepted)].sum(axis=0)
    norms = np.sqrt(contexts.power(2).sum(axis=1)) * np.linalg.norm(place_context)
    has_place_context = contexts @ place_context > parameters.min_context_similarity * norms
    is_accepted |= is_place & has_place_context & (scores >= parameters.min_place_score)
    kinds[word_ids] = np.where(is_accepted, best_kinds, NOT_NUISANCE)
    return kinds


def _score_words(
    batch: Batch, words: list[str], parameters: AdaptationParameters
) -> tuple[IntArray, FloatArray]:
    """Return each word's nearest kind, and its score divided by that kind's threshold."""

    def average_largest(similarities: FloatArray) -> FloatArray:
        return np.sort(similarities, axis=1)[:, -parameters.seed_count :].mean(axis=1)

    seed_lists = [text.split() for text in (*_SEED_WORDS.values(), _NEGATIVE_SEED_WORDS)]
    seed_words = [word for seed_list in seed_lists for word in seed_list]
    vectors = batch.context.embedder.embed_texts(seed_words + words, persist=False)
    # Single words share a large common component, which would inflate every similarity.
    vectors = normalize_vectors(vectors - vectors.mean(axis=0, dtype=np.float64))
    *seeds, negative_seeds, vectors = np.split(vectors, np.cumsum(list(map(len, seed_lists))))
    scores = np.stack([average_largest(vectors @ kind.T) for kind in seeds], axis=1)
    thresholds = [
        np.quantile(average_largest(kind @ kind.T - 2 * np.eye(len(kind))), quantile)
        for kind, quantile in zip(seeds, parameters.threshold_quantiles, strict=True)
    ]
    best_kinds = scores.argmax(axis=1)
    scores = scores.max(axis=1) / np.array(thresholds)[best_kinds]
    seed_similarity = (vectors @ np.vstack(seeds).T).max(axis=1)
    scores[seed_similarity >= parameters.same_word_similarity] = 1
    return best_kinds, scores * (seed_similarity > (vectors @ negative_seeds.T).max(axis=1))
