"""Variants of a keyword (inflections, misspellings, synonyms): candidates and their precision."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Literal

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from lfstudio.compiler import VariantParameters
from lfstudio.compiler.mining_targets import IntentTarget
from lfstudio.compiler.vocabulary import CorpusVocabulary
from lfstudio.core.arrays import BoolArray, IntArray
from lfstudio.lfs.lexical import select_phrases_containing
from lfstudio.lfs.matching import match_spec
from lfstudio.lfs.specs import KeywordSpec
from lfstudio.text.grammar import is_content_word
from lfstudio.text.lexicon import fold_text
from lfstudio.text.tokens import tokenize_texts

type VariantMethod = Literal["inflection", "spelling", "encoder", "word2vec", "fasttext"]

MIN_FUNCTION_WORD_LENGTH = 4  # from this length, a word such as "with" gets variants too


@dataclass(frozen=True, eq=False)
class VariantCandidate:
    """`variant` in place of `word`. `rows` are the messages that it adds to the LF."""

    word: str
    variant: str
    methods: tuple[VariantMethod, ...]
    rows: IntArray


def add_variant(spec: KeywordSpec, word: str, variant: str) -> KeywordSpec:
    variants = tuple(dict.fromkeys([*spec.variants.get(word, ()), variant]))
    return replace(spec, variants={**spec.variants, word: variants})


def remove_variant(spec: KeywordSpec, variant: str) -> KeywordSpec:
    remaining = {
        word: others
        for word, variants in spec.variants.items()
        if (others := tuple(other for other in variants if fold_text(other) != variant))
    }
    return replace(spec, variants=remaining)


def select_keywords(spec: KeywordSpec, language: str, word: str | None = None) -> list[str]:
    """Return the words of `spec.phrases` that can have variants, one form per lemma.

    With `word`, return only the form of it that the phrases have, if any.
    """
    if word is not None:
        tokens = tokenize_texts([word, *spec.phrases], language)
        first, *rest = tokens.ids.tolist()
        return [tokens.words[id_] for id_ in rest if tokens.lemmas[id_] == tokens.lemmas[first]][:1]
    tokens = tokenize_texts(spec.phrases, language)
    forms: dict[str, str] = {}
    for word_id in tokens.ids[tokens.is_word[tokens.ids]].tolist():
        form = tokens.words[word_id]
        if is_content_word(form, language) or len(form) >= MIN_FUNCTION_WORD_LENGTH:
            forms.setdefault(tokens.lemmas[word_id], form)
    return list(forms.values())


class VariantGenerator:
    """Proposes words of the corpus, by word id, with the methods that need no training."""

    def __init__(
        self, vocabulary: CorpusVocabulary, parameters: VariantParameters = VariantParameters()
    ) -> None:
        self.vocabulary, self.tokens, self.parameters = vocabulary, vocabulary.tokens, parameters
        words = self.tokens.words
        is_content = np.array([is_content_word(word, vocabulary.language) for word in words], bool)
        self.can_be_synonym = is_content & self.tokens.is_word & ~vocabulary.is_private
        is_alphabetic = np.array([word.isalpha() and len(word) > 2 for word in words], bool)
        is_common_word = is_alphabetic & ~vocabulary.is_name
        self.can_be_misspelling = is_common_word & ~vocabulary.in_dictionary
        self._common_words = self.get_words(np.flatnonzero(is_common_word))
        self._ids_by_lemma: dict[str, list[int]] = {}
        for word_id, lemma in enumerate(self.tokens.lemmas):
            self._ids_by_lemma.setdefault(lemma, []).append(word_id)

    def get_words(self, word_ids: IntArray) -> list[str]:
        return [self.tokens.words[word_id] for word_id in word_ids.tolist()]

    def propose_variants(self, word: str, synonym_ids: IntArray) -> dict[VariantMethod, list[int]]:
        """Return each method's proposals. The encoder searches only `synonym_ids`."""
        synonyms = self._find_synonyms(word, synonym_ids)
        return {"spelling": self._find_misspellings(word), "encoder": synonyms}

    def find_inflections(self, word: str) -> list[int]:
        """Find the words with the lemma of `word`, which a keyword matches without variants."""
        if word in self.vocabulary.word_ids:
            return self._ids_by_lemma[self.tokens.lemmas[self.vocabulary.word_ids[word]]]
        lemma = tokenize_texts([word], self.vocabulary.language).lemmas[0]
        return self._ids_by_lemma.get(lemma, [])

    def _find_misspellings(self, word: str) -> list[int]:
        """Search by optimal string alignment distance to any inflection of `word`."""
        parameters, counts = self.parameters, self.vocabulary.message_counts
        inflections = self.find_inflections(word)
        max_count = counts[inflections].sum() / parameters.real_word_frequency_ratio
        is_long = len(word) >= parameters.real_word_min_length
        search = partial(process.extract, scorer=OSA.distance, limit=None)
        word_ids = set()
        for form in {word, *(self.tokens.words[word_id] for word_id in inflections)}:
            if max_edits := sum(len(form) >= length for length in parameters.min_length_by_edits):
                for text, edits, _ in search(form, self._common_words, score_cutoff=max_edits):
                    word_id = self.vocabulary.word_ids[text]
                    is_rare_typo = edits == 1 and is_long and counts[word_id] <= max_count
                    if self.can_be_misspelling[word_id] or is_rare_typo:
                        word_ids.add(word_id)
        return sorted(word_ids.difference(inflections))

    def _find_synonyms(self, word: str, word_ids: IntArray) -> list[int]:
        if not len(word_ids) or not is_content_word(word, self.vocabulary.language):
            return []
        vectors = self.vocabulary.embed_texts([word, *self.get_words(word_ids)])
        similar_ids = word_ids[vectors[1:] @ vectors[0] >= self.parameters.synonym_similarity]
        return [id_ for id_ in similar_ids.tolist() if id_ not in self.find_inflections(word)]


@dataclass(frozen=True, eq=False)
class VariantScorer:
    """Evaluates variants on one keyword LF: those of `word`, or else of all its keywords."""

    generator: VariantGenerator
    spec: KeywordSpec
    rejected: Container[str]
    word: str | None = None

    @cached_property
    def keywords(self) -> list[str]:
        return select_keywords(self.spec, self.generator.vocabulary.language, self.word)

    @cached_property
    def is_covered(self) -> BoolArray:
        is_covered = np.zeros(len(self.generator.tokens), bool)
        is_covered[self.match_rows(self.spec)] = True
        return is_covered

    def match_rows(self, spec: KeywordSpec) -> IntArray:
        return match_spec(spec, self.generator.vocabulary.batch)[0]

    def is_precise(self, candidate: VariantCandidate, target: IntentTarget) -> bool:
        """Compare the precision on the added messages with the LF's own."""
        generator, parameters = self.generator, self.generator.parameters
        precision = target.compute_precision(candidate.rows)
        lf_precision = target.compute_precision(np.flatnonzero(self.is_covered))
        word_id = generator.vocabulary.word_ids[candidate.variant]
        if generator.can_be_misspelling[word_id] and "spelling" in candidate.methods:
            min_precision = parameters.misspelling_precision_ratio * lf_precision
            return precision > 0 and precision >= min_precision
        low, high = parameters.synonym_precision_range
        has_support = len(candidate.rows) >= parameters.synonym_min_messages
        return has_support and precision >= min(max(lf_precision, low), high)

    def select_synonym_ids(self, target: IntentTarget) -> IntArray:
        """Select the words that are frequent in the positives that the LF misses."""
        generator, parameters = self.generator, self.generator.parameters
        missed_rows = target.rows[~self.is_covered[target.rows]].tolist()
        ids = np.concatenate([np.zeros(0, int), *map(generator.tokens.get_word_ids, missed_rows)])
        word_ids, counts = np.unique(ids, return_counts=True)
        message_counts = generator.vocabulary.message_counts[word_ids]
        is_frequent = counts >= parameters.synonym_min_uncovered_fraction * message_counts
        is_frequent &= counts >= parameters.synonym_min_messages
        return word_ids[is_frequent & generator.can_be_synonym[word_ids]]

    def iterate_candidates(self, word: str, synonym_ids: IntArray) -> Iterator[VariantCandidate]:
        """Yield the most frequent form of each proposed lemma that adds messages."""
        generator, vocabulary = self.generator, self.generator.vocabulary
        words, counts = vocabulary.tokens.words, vocabulary.message_counts
        proposals_by_lemma = defaultdict(list)
        for method, word_ids in generator.propose_variants(word, synonym_ids).items():
            for word_id in word_ids:
                proposals_by_lemma[vocabulary.tokens.lemmas[word_id]].append((word_id, method))
        phrases = select_phrases_containing(word, self.spec.phrases, vocabulary.language)
        for proposals in proposals_by_lemma.values():
            variant = words[max((id_ for id_, _ in proposals), key=lambda id_: counts[id_])]
            if any(words[id_] in self.rejected for id_ in generator.find_inflections(variant)):
                continue
            rows = self.match_rows(add_variant(replace(self.spec, phrases=phrases), word, variant))
            rows = rows[~self.is_covered[rows]]
            if len(rows) and not vocabulary.reveals_personal_details(variant, rows):
                methods = tuple(dict.fromkeys(method for _, method in proposals))
                yield VariantCandidate(word, variant, methods, rows)

    def add_precise_variants(self, target: IntentTarget) -> KeywordSpec:
        """Return the LF with the precise variants, taken greedily by added messages."""
        generator, synonym_ids = self.generator, self.select_synonym_ids(target)
        if len(synonym_ids):  # one encoder call is faster than one per word
            generator.vocabulary.embed_texts([*self.keywords, *generator.get_words(synonym_ids)])
        candidates = chain(*(self.iterate_candidates(word, synonym_ids) for word in self.keywords))
        spec, is_covered, count = self.spec, self.is_covered.copy(), 0
        for candidate in sorted(candidates, key=lambda candidate: -len(candidate.rows)):
            residual = replace(candidate, rows=candidate.rows[~is_covered[candidate.rows]])
            if count < generator.parameters.max_count and self.is_precise(residual, target):
                spec = add_variant(spec, candidate.word, candidate.variant)
                is_covered[residual.rows] = True
                count += 1
        return spec
