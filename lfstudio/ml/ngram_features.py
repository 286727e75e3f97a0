"""Word and character n-gram features, identified by their 64-bit hashes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import TYPE_CHECKING, Self

import numpy as np
import regex
from scipy import sparse

from lfstudio.core.arrays import FloatArray, IntArray, hash_texts
from lfstudio.core.serialization import serializable
from lfstudio.text.lexicon import UNSPACED_SCRIPTS, fold_text

if TYPE_CHECKING:
    from lfstudio.text.tokens import Tokens

# More buckets collide less. Fitting a discriminant costs their square.
_BUCKET_COUNT = 384
_BUCKET_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15).astype(np.int64)

# Stored models hold n-gram hashes, so the following are part of their format.
MAX_TEXT_LENGTH = 2_000  # a request is stated early, and the rest would only cost time
_CHARACTER_NGRAM_SIZES = (3, 4, 5)
_BIGRAM_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)
_WORD = regex.compile(
    rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]{{1,30}}|[{UNSPACED_SCRIPTS}\p{{So}}?]",
    regex.V1,
)
_IGNORED = regex.compile(r"https?://\S+|(?<!\w)@\w+|'")
_DIGIT = regex.compile(r"\d")

type _NgramCounts = tuple[sparse.csr_array, IntArray]  # texts by n-grams; ascending column hashes


def split_words(text: str) -> list[str]:
    """Return folded words, emoji and question marks, without URLs and handles. Digits become 0.

    `text.tokens` needs a lemmatizer, which takes longer to load than a prediction may take.
    Character n-grams substitute for lemmas.

    >>> split_words("@shop Where's order 123?")
    ['wheres', 'order', '000', '?']
    """
    prefix = fold_text(text[:MAX_TEXT_LENGTH].encode(errors="replace").decode())
    return _WORD.findall(_DIGIT.sub("0", _IGNORED.sub("", prefix)))


def hash_word_ngrams(
    keys: IntArray, rows: IntArray, multiplier: np.int64 = _BIGRAM_MULTIPLIER
) -> tuple[IntArray, IntArray]:
    """From each token's hash and row, return the rows and hashes of all unigrams, then bigrams."""
    is_adjacent = rows[1:] == rows[:-1]
    bigram_keys = (keys[:-1] * multiplier + keys[1:])[is_adjacent]
    return np.concatenate([rows, rows[1:][is_adjacent]]), np.concatenate([keys, bigram_keys])


def hash_ngram_features(tokens: Tokens) -> sparse.csr_matrix:
    """Signed feature hashing: each of a text's n lemma n-grams adds ±1/√n to one bucket.

    Stop words are included, as they distinguish "how" from "why".
    """
    lemma_keys = hash_texts(tokens.lemmas)[tokens.ids]
    rows, keys = hash_word_ngrams(lemma_keys, tokens.rows, _BUCKET_MULTIPLIER)
    weights = 1 / np.sqrt(np.bincount(rows)[rows])
    values = np.where(keys >> 40 & 1, weights, -weights).astype(np.float32)
    columns = (keys.astype(np.uint64) % _BUCKET_COUNT).astype(np.int32)
    return sparse.csr_matrix((values, (rows, columns)), shape=(len(tokens), _BUCKET_COUNT))


@serializable("word_keys character_keys idf")
@dataclass(frozen=True, eq=False)
class NgramVectorizer:
    """TF-IDF of word 1-2-grams and character 3-5-grams: √tf × (1 + ln((1 + n) / (1 + df))).

    scikit-learn's vectorizers take longer to import than `predict` takes on a small file.
    """

    word_keys: IntArray
    character_keys: IntArray
    idf: FloatArray

    @classmethod
    def fit(cls, texts: Sequence[str], max_features: int) -> Self:
        """Select the n-grams of highest document frequency, at most half from either block."""
        keys, frequencies = [], []
        for counts, all_keys in _count_ngrams(texts):
            document_frequency = np.bincount(counts.indices, minlength=len(all_keys))
            selected = np.sort(np.argsort(-document_frequency, kind="stable")[: max_features // 2])
            keys.append(all_keys[selected])
            frequencies.append(document_frequency[selected])
        idf = 1 + np.log((1 + len(texts)) / (1 + np.concatenate(frequencies)))
        return cls(keys[0], keys[1], idf.astype(np.float32))

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return a row a text, of norm 1 if all its n-grams are in the vocabulary, else less."""
        word_counts, character_counts = _count_ngrams(texts)
        word_idf, character_idf = np.split(self.idf, [len(self.word_keys)])
        words = self._weight_counts(word_counts, self.word_keys, word_idf)
        characters = self._weight_counts(character_counts, self.character_keys, character_idf)
        return sparse.hstack([words, characters], format="csr") * np.float32(2**-0.5)

    def _weight_counts(
        self, counts: _NgramCounts, vocabulary: IntArray, idf: FloatArray
    ) -> sparse.csr_array:
        """Unknown n-grams get no column but count in the norm, so they lower every similarity."""
        matrix, keys = counts
        _, known, columns = np.intersect1d(
            keys, vocabulary, assume_unique=True, return_indices=True
        )
        weights = np.full(len(keys), self.idf.max(initial=1), np.float32)
        weights[known] = idf[columns]
        matrix.data = np.sqrt(matrix.data) * weights[matrix.indices]
        norms = np.sqrt(matrix.power(2) @ np.ones(matrix.shape[1], np.float32))
        matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
        matrix = matrix[:, known]
        entries = (matrix.data, columns.astype(np.int32)[matrix.indices], matrix.indptr)
        return sparse.csr_array(entries, shape=(matrix.shape[0], len(vocabulary)))


def _count_ngrams(texts: Sequence[str]) -> tuple[_NgramCounts, _NgramCounts]:
    """Count word n-grams and character n-grams. Each distinct word is hashed and sliced once."""
    word_ids: dict[str, int] = defaultdict(count().__next__)
    ids_by_text = [list(map(word_ids.__getitem__, split_words(text))) for text in texts]
    ids, rows = np.fromiter(chain.from_iterable(ids_by_text), np.int32), _repeat_rows(ids_by_text)
    word_counts = _count_keys(*hash_word_ngrams(hash_texts(word_ids)[ids], rows), len(texts))

    ngrams = [_slice_word(f" {word} ") for word in word_ids]
    ngram_keys = hash_texts(chain.from_iterable(ngrams))
    ngrams_by_word, keys = _count_keys(_repeat_rows(ngrams), ngram_keys, len(ngrams))
    words_by_text = _count_cells(rows, ids, (len(texts), len(ngrams)))
    return word_counts, ((words_by_text @ ngrams_by_word).sorted_indices(), keys)


def _slice_word(word: str) -> list[str]:
    return [word[i : i + n] for n in _CHARACTER_NGRAM_SIZES for i in range(len(word) - n + 1)]


def _repeat_rows(lists: Sequence[Sequence[object]]) -> IntArray:
    return np.repeat(np.arange(len(lists), dtype=np.int32), np.fromiter(map(len, lists), int))


def _count_keys(rows: IntArray, keys: IntArray, row_count: int) -> _NgramCounts:
    unique_keys, columns = np.unique(keys, return_inverse=True)
    return _count_cells(rows, columns.astype(np.int32), (row_count, len(unique_keys))), unique_keys


def _count_cells(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
