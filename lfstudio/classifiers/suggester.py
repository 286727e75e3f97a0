"""Intent suggestions for a partly typed message: naive Bayes on interpolated n-gram counts.

Each typed word ends an n-gram at four levels: trigram, bigram, word and prefix. With nₗ(c) the
count of class c at level l plus b times that of the next level, and m the number of known words,

    P(c) ∝ π(c) × exp(Σ over words and levels of wₗ ln(1 + nₗ(c) / (α π(c))) / m^γ).

The division discounts overlapping n-grams. An unfinished word matches all of its completions.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from lfstudio.classifiers.base import ClassifierParameters, TrainingSet
from lfstudio.core.arrays import FloatArray, NamedArrays, concatenate_ranges
from lfstudio.ml.ngram_features import split_words

_PREFIX_LENGTH = 4  # shorter prefixes cover more inflections and typos, and more unrelated words
_MAX_WORD_COUNT = 40
_MIN_TARGET = 0.1  # a smaller probability in a soft label isn't counted
_START_TOKEN = ""  # precedes a message, and sorts first
_UNKNOWN_ID = 0
_MAX_CHARACTER = chr(0x10FFFF)


class Suggester:
    """An n-gram's code has its word ids as digits. Ids are alphabetical and start at 1.

    So the completions of an unfinished word form one range of the sorted codes.
    """

    def __init__(self, arrays: NamedArrays, parameters: ClassifierParameters) -> None:
        self._arrays = arrays
        self._parameters = parameters
        self._vocabulary: list[str] = json.loads(arrays["vocabulary"].tobytes())

    @staticmethod
    def fit(data: TrainingSet) -> NamedArrays:
        texts = [[_START_TOKEN, *split_words(text)[:_MAX_WORD_COUNT]] for text in data.batch.texts]
        vocabulary = sorted(set(chain.from_iterable(texts)))
        word_ids = {word: id_ for id_, word in enumerate(vocabulary, start=1)}
        base, class_count = len(vocabulary) + 1, data.targets.shape[1]
        ngrams = [_encode_ngrams([word_ids[word] for word in text], base) for text in texts]
        rows, columns = np.nonzero(data.targets >= _MIN_TARGET)
        sizes = [len(ngrams[row]) for row in rows.tolist()]
        all_codes = np.fromiter(chain.from_iterable(ngrams[row] for row in rows.tolist()), np.int64)
        codes, code_indices = np.unique(all_codes, return_inverse=True)
        all_cells = code_indices * class_count + columns.repeat(sizes)
        cells, cell_indices = np.unique(all_cells, return_inverse=True)
        counts = np.bincount(cell_indices, data.targets[rows, columns].repeat(sizes))
        class_sizes = data.targets.sum(axis=0) + 1
        return {
            "vocabulary": np.frombuffer(json.dumps(vocabulary).encode(), np.uint8),
            "codes": codes[cells // class_count],
            "columns": (cells % class_count).astype(np.int16),
            "counts": counts.astype(np.float32),
            "prior": class_sizes / class_sizes.sum(),
        }

    def predict_proba(self, text: str) -> FloatArray:
        """Return a probability a class, `other` first. All are 0 if no word is known."""
        parameters, prior = self._parameters, self._arrays["prior"]
        counts = self._look_up_counts(text)
        known_word_count = int(counts.any(axis=(1, 2)).sum())
        if not known_word_count:
            return np.zeros_like(prior)
        for level in reversed(range(counts.shape[1] - 1)):
            counts[:, level] += parameters.backoff_weight * counts[:, level + 1]
        level_scores = np.log1p(counts / (parameters.prior_strength * prior)).sum(axis=0)
        scores = (np.array(parameters.level_weights)[:, None] * level_scores).sum(axis=0)
        scores /= known_word_count**parameters.overlap_exponent
        odds = prior * np.exp(scores - scores.max())
        return odds / odds.sum()

    def _look_up_counts(self, text: str) -> FloatArray:
        """Return the counts of the n-grams that end at each word: words by levels by classes."""
        ranges = np.array(list(self._iter_code_ranges(text)), np.int64).reshape(-1, 2)
        starts, ends = np.searchsorted(self._arrays["codes"], ranges.T)
        entries, class_count = concatenate_ranges(starts, ends), len(self._arrays["prior"])
        offsets = np.repeat(np.arange(len(ranges)) * class_count, ends - starts)
        cells = offsets + self._arrays["columns"][entries]
        counts = np.bincount(cells, self._arrays["counts"][entries], len(ranges) * class_count)
        level_count = len(self._parameters.level_weights)
        return counts.astype(float, copy=False).reshape(-1, level_count, class_count)

    def _iter_code_ranges(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield a range of codes for each word and level. An unknown context gives an empty one."""
        words, base = split_words(text)[:_MAX_WORD_COUNT], len(self._vocabulary) + 1
        second_last, last = _UNKNOWN_ID, self._find_id_range(_START_TOKEN, is_prefix=False)[0]
        for position, word in enumerate(words, start=1):
            start, end = self._find_id_range(word, position == len(words) and text[-1].isalpha())
            trigram, bigram = (second_last * base + last) * base, last * base
            yield (trigram + start, trigram + end) if second_last and last else (0, 0)
            yield (bigram + start, bigram + end) if last else (0, 0)
            yield start, end
            is_short = len(word) < _PREFIX_LENGTH
            yield (start, end) if is_short else self._find_id_range(word[:_PREFIX_LENGTH], True)
            second_last, last = last, start if end > start else _UNKNOWN_ID

    def _find_id_range(self, word: str, is_prefix: bool) -> tuple[int, int]:
        bound = word + (_MAX_CHARACTER if is_prefix else "\0")
        return bisect_left(self._vocabulary, word) + 1, bisect_left(self._vocabulary, bound) + 1


def _encode_ngrams(ids: list[int], base: int) -> set[int]:
    """Return the codes of all unigrams, bigrams and trigrams. `ids[0]` is the start token."""
    bigrams = [first * base + second for first, second in pairwise(ids)]
    trigrams = [bigram * base + third for bigram, third in zip(bigrams, ids[2:], strict=False)]
    return {*ids[1:], *bigrams, *trigrams}
