"""Word2Vec and FastText for `expand`: skip-gram with negative sampling, trained on the corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import expit

from lfstudio.compiler.variants import VariantGenerator, VariantMethod
from lfstudio.core.arrays import FloatArray, IntArray, NamedArrays, normalize_vectors
from lfstudio.core.paths import write_atomically
from lfstudio.core.progress import track_progress
from lfstudio.core.threads import limit_blas_threads

MAX_PROPOSALS = 8  # per model and word
PROJECTOR_ENTRY = """\
embeddings {{
  tensor_name: "{model}"
  tensor_path: "{model}_vectors.tsv"
  metadata_path: "{model}_words.tsv"
}}
"""


@dataclass(frozen=True)
class SkipGramParameters:
    dimension: int = 64
    window: int = 3  # a narrow one finds interchangeable words, a wide one words of one topic
    negative_count: int = 5
    subsampling_threshold: float = 1e-3
    learning_rate: float = 0.5
    # Adagrad's first sum of squares. A small one lets a rare word outweigh its character n-grams.
    initial_accumulator: float = 30
    batch_size: int = 4_096
    # Training takes `max_epochs` passes over the word pairs, or `max_steps` batches if fewer.
    max_epochs: int = 20
    max_steps: int = 400
    shared_negative_count: int = 32
    subword_lengths: tuple[int, ...] = ()
    min_word_count: int = 3
    min_similarity: float = 0.5  # of a proposed variant


MODELS: dict[VariantMethod, SkipGramParameters] = {
    "word2vec": SkipGramParameters(),
    # A misspelling often occurs once.
    "fasttext": SkipGramParameters(
        subword_lengths=(3, 4, 5, 6), min_word_count=1, min_similarity=0.7
    ),
}


class WordVectorVariantGenerator(VariantGenerator):
    """Also proposes synonyms from Word2Vec and misspellings from FastText."""

    def propose_variants(self, word: str, synonym_ids: IntArray) -> dict[VariantMethod, list[int]]:
        proposals = super().propose_variants(word, synonym_ids)
        forms = self.find_inflections(word)
        for model, vectors in self.vectors.items():
            query = normalize_vectors(self.vocabulary.message_counts[forms] @ vectors[forms])
            similarity = vectors @ query
            is_allowed = self.can_be_synonym if model == "word2vec" else self.can_be_misspelling
            word_ids = np.flatnonzero(is_allowed & (similarity >= MODELS[model].min_similarity))
            word_ids = word_ids[~np.isin(word_ids, forms)]
            order = np.argsort(-similarity[word_ids], kind="stable")
            proposals[model] = word_ids[order[:MAX_PROPOSALS]].tolist()
        return proposals

    @cached_property
    def vectors(self) -> dict[VariantMethod, FloatArray]:
        """A unit row per word id, or zeros for a word that the model was not trained on."""

        def train_models() -> NamedArrays:
            with track_progress("Training Word2Vec and FastText"), limit_blas_threads():
                return {model: self._train_model(MODELS[model]) for model in MODELS}

        cache = self.vocabulary.batch.cache
        trained = cache.get_or_compute("word-vectors", (MODELS,), train_models)
        return {model: trained[model].astype(np.float32) for model in MODELS}

    def write_projector(self, directory: Path) -> None:
        """Write the files for `tensorboard --logdir DIRECTORY`, most frequent words first."""
        counts = self.vocabulary.message_counts
        files = {"projector_config.pbtxt": ""}
        for model, vectors in self.vectors.items():
            word_ids = np.flatnonzero(vectors.any(axis=1))
            if ids := word_ids[np.argsort(-counts[word_ids], kind="stable")].tolist():
                rows = ("\t".join(f"{value:.4f}" for value in vectors[i].tolist()) for i in ids)
                labels = (f"{self.tokens.words[i]}\t{counts[i]}" for i in ids)
                files[f"{model}_vectors.tsv"] = "\n".join([*rows, ""])
                files[f"{model}_words.tsv"] = "\n".join(["word\tmessages", *labels, ""])
                files["projector_config.pbtxt"] += PROJECTOR_ENTRY.format(model=model)
        for name, text in files.items():
            write_atomically(directory / name, text.encode())

    def _train_model(self, parameters: SkipGramParameters) -> FloatArray:
        tokens = self.tokens
        counts = np.bincount(tokens.ids, minlength=len(tokens.words))
        word_ids = np.flatnonzero(tokens.is_word & (counts >= parameters.min_word_count))
        vectors = np.zeros((len(tokens.words), parameters.dimension), np.float32)
        if len(word_ids):
            is_selected = np.isin(tokens.ids, word_ids)
            ids, rows = np.searchsorted(word_ids, tokens.ids[is_selected]), tokens.rows[is_selected]
            trained = train_skipgram(ids, rows, self.get_words(word_ids), parameters)
            # The direction that all words share would make any two of them similar.
            vectors[word_ids] = trained - trained.mean(axis=0)
        return normalize_vectors(vectors).astype(np.float16)


def train_skipgram(
    word_ids: IntArray, text_rows: IntArray, words: Sequence[str], parameters: SkipGramParameters
) -> FloatArray:
    """Return a vector for each of `words`, from the tokens `word_ids` of the texts `text_rows`.

    Seeded Adagrad maximizes `log σ(u_w·v_c) + k E_n[log σ(-u_w·v_n)]` over each word w and context
    word c in its window, with negatives n drawn in proportion to `count^0.75` and shared within a
    batch. `u_w` is the mean of vectors for the word and its n-grams of `subword_lengths`.
    """
    generator = np.random.default_rng(0)
    counts = np.bincount(word_ids, minlength=len(words))
    pairs, pair_weights = _list_pairs(word_ids, text_rows, counts, parameters)
    features = _build_features(words, parameters.subword_lengths)
    inputs = _AdagradTable(features.shape[1], parameters)
    outputs = _AdagradTable(len(words), parameters)
    inputs.values += generator.uniform(-1, 1, inputs.values.shape) / parameters.dimension
    if not len(pairs):
        return np.zeros_like(outputs.values)

    size, shared_count = parameters.batch_size, parameters.shared_negative_count
    pair_count = parameters.max_epochs * pair_weights.sum()
    step_count = min(parameters.max_steps, int(np.ceil(pair_count / size)))
    sample = generator.multinomial(step_count * size, pair_weights / pair_weights.sum())
    batches = generator.permutation(np.repeat(np.arange(len(pairs)), sample)).reshape(-1, size)
    noise = counts**0.75 / np.sum(counts**0.75)
    negatives = generator.choice(len(words), (step_count, shared_count), p=noise)
    for batch, negative_ids in zip(batches, negatives, strict=True):
        center_ids, center_rows = np.unique(pairs[batch, 0], return_inverse=True)
        context_ids = pairs[batch, 1]
        centers = features[center_ids] @ inputs.values
        # Derivatives of the objective by each dot product, as centers by output words.
        positive = expit(-np.einsum("ij,ij->i", centers[center_rows], outputs.values[context_ids]))
        negative = -expit(centers @ outputs.values[negative_ids].T)
        negative *= np.bincount(center_rows)[:, None] * parameters.negative_count / shared_count
        rows = np.concatenate([center_rows, np.repeat(np.arange(len(centers)), shared_count)])
        columns = np.concatenate([context_ids, np.tile(negative_ids, len(centers))])
        values = np.concatenate([positive, negative.ravel()])
        derivatives = sparse.csr_array((values, (rows, columns)), (len(centers), len(words)))
        inputs.update(features[center_ids], derivatives @ outputs.values)
        outputs.update(derivatives, centers)
    return features @ inputs.values


class _AdagradTable:
    """Embedding rows, each with its own sum of squared gradients."""

    def __init__(self, row_count: int, parameters: SkipGramParameters) -> None:
        self.values = np.zeros((row_count, parameters.dimension), np.float32)
        self.squares = np.full(row_count, parameters.initial_accumulator, np.float32)
        self.learning_rate = parameters.learning_rate

    def update(self, weights: sparse.csr_array, gradients: FloatArray) -> None:
        """Ascend along `weights.T @ gradients`, in the rows that it affects."""
        rows = np.flatnonzero(np.bincount(weights.indices))
        gradient = weights[:, rows].T @ gradients
        self.squares[rows] += np.square(gradient).mean(axis=1)
        self.values[rows] += gradient * (self.learning_rate / np.sqrt(self.squares[rows, None]))


def _list_pairs(
    word_ids: IntArray, text_rows: IntArray, counts: IntArray, parameters: SkipGramParameters
) -> tuple[IntArray, FloatArray]:
    """Distinct (word, context) pairs, weighted down by distance and by their words' frequency."""
    ratio = parameters.subsampling_threshold * len(word_ids) / np.maximum(counts, 1)
    retention = np.minimum(np.sqrt(ratio) + ratio, 1)
    matrix = sparse.csr_array((len(counts), len(counts)))
    for distance in range(1, parameters.window + 1):
        starts = np.flatnonzero(text_rows[distance:] == text_rows[:-distance])
        left, right = word_ids[starts], word_ids[starts + distance]
        weights = retention[left] * retention[right] * (1 - (distance - 1) / parameters.window)
        matrix += sparse.csr_array((weights, (left, right)), matrix.shape)
    symmetric = (matrix + matrix.T).tocoo()
    return np.column_stack(symmetric.coords), symmetric.data


def _build_features(words: Sequence[str], lengths: Sequence[int]) -> sparse.csr_array:
    """Words by features, each row summing to 1: the word itself and its character n-grams."""
    columns: dict[str, int] = {}
    rows, indices, weights = [], [], []
    for row, word in enumerate(words):
        marked = f"<{word}>"
        ngrams = [marked[i : i + n] for n in lengths for i in range(len(marked) - n + 1)]
        for feature in (word + " ", *ngrams):
            rows.append(row)
            indices.append(columns.setdefault(feature, len(columns)))
            weights.append(1 / (len(ngrams) + 1))
    return sparse.csr_array((weights, (rows, indices)), (len(words), len(columns)), np.float32)
