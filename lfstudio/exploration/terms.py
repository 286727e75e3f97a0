"""The document-term matrix, and the lexical methods: frequent n-grams and phrase groups."""

from collections import defaultdict
from copy import replace
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
from rapidfuzz import fuzz, process
from scipy.sparse import csr_array

from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, get_nonzero_indices
from lfstudio.embedding.batch import Batch
from lfstudio.exploration import ExplorationParameters
from lfstudio.exploration.findings import Finding
from lfstudio.text.lexicon import get_negations
from lfstudio.text.tokens import GREETINGS, Tokens, count_ngrams, tokenize_texts

MIN_MESSAGES = 2  # of a term or a finding
_NAME_TERM_COUNT = 3
_MAX_FINDING_TERMS = 10
_NGRAM_METHOD = "n-grams"
_PHRASE_LENGTHS = (3, 4)
_MIN_CONTENT_WORDS = 2
_MAX_PHRASES = 20_000  # the most frequent; each search takes time in proportion
_MAX_TOKENS_FOR_SINGLETONS = 30_000  # in a larger corpus, only recurring phrases count
_MAX_PHRASE_GROUPS = 40
_MAX_LEADERS = 200


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """The count of each term in each message. `keys` are the messages' text keys."""

    counts: csr_array
    terms: list[str]
    keys: IntArray

    @property
    def document_frequencies(self) -> IntArray:
        return np.bincount(self.counts.indices, minlength=len(self.terms))

    @property
    def frequency_order(self) -> IntArray:
        """The columns by descending document frequency."""
        return np.argsort(-self.document_frequencies, kind="stable")

    def select_columns(self, columns: IntArray | list[int]) -> TermMatrix:
        terms = [self.terms[column] for column in columns]
        return replace(self, counts=self.counts[:, columns], terms=terms)

    def select_ngrams(self, length: int) -> TermMatrix:
        lengths = np.array([term.count(" ") + 1 for term in self.terms])
        return self.select_columns(np.flatnonzero(lengths == length))

    def select_rows(self, rows: IntArray) -> TermMatrix:
        """Keep these messages, and the terms that recur in them."""
        subset = replace(self, counts=self.counts[rows], keys=self.keys[rows])
        return subset.select_columns(np.flatnonzero(subset.document_frequencies >= MIN_MESSAGES))

    def limit_terms(self, max_terms: int) -> TermMatrix:
        """Keep each message's most repeated terms. Ties go to the higher document frequency."""
        counts = self.counts.copy()
        rows = np.repeat(np.arange(len(self.keys)), np.diff(counts.indptr))
        order = np.lexsort((-self.document_frequencies[counts.indices], -counts.data, rows))
        counts.data[order[np.arange(counts.nnz) - counts.indptr[rows] >= max_terms]] = 0
        counts.eliminate_zeros()
        return replace(self, counts=counts).select_rows(np.arange(len(self.keys)))

    def rank_keys(self, rows: IntArray, scores: FloatArray) -> tuple[int, ...]:
        """Return the keys of `rows` by descending score. `scores` has a value for every row."""
        return tuple(self.keys[rows[np.argsort(-scores[rows], kind="stable")]].tolist())

    def describe_groups(
        self, method: str, prefix: str, labels: IntArray, scores: FloatArray, min_size: int
    ) -> dict[int, Finding]:
        """Return each label's finding, largest first. Rows labelled -1 are in no group.

        Terms are ranked by their KL divergence contribution, count * log(lift), which unlike the
        lift alone doesn't favour typos.
        """
        overall, sizes = self.counts.sum(axis=0), np.bincount(labels[labels >= 0])
        findings: dict[int, Finding] = {}
        for label in np.argsort(-sizes, kind="stable")[: (sizes >= min_size).sum()].tolist():
            rows, handle = np.flatnonzero(labels == label), f"{prefix}:{len(findings) + 1}"
            counts = self.counts[rows].sum(axis=0)
            columns = np.flatnonzero(counts)
            lift = counts[columns] / counts.sum() / (overall[columns] / overall.sum())
            order = np.lexsort((-counts[columns], -counts[columns] * np.log(lift)))
            terms = tuple(self.terms[column] for column in columns[order[:_MAX_FINDING_TERMS]])
            name = " ".join(terms[:_NAME_TERM_COUNT]) or handle.replace(":", " ")
            findings[label] = Finding(handle, name, method, self.rank_keys(rows, scores), terms)
        return findings


class PhraseIndex:
    """Finds the phrases that are similar to a query without scoring them all in Python."""

    def __init__(self, phrases: list[str]) -> None:
        self.phrases = phrases
        self.word_counts = np.array([len(set(phrase.split())) for phrase in phrases])
        self.postings: dict[str, list[int]] = defaultdict(list)
        for index, phrase in enumerate(phrases):
            for word in set(phrase.split()):
                self.postings[word].append(index)

    def mark_similar(self, query: str, threshold: float) -> BoolArray:
        """Mark the phrases whose Jaccard or Ratcliff-Obershelp similarity exceeds `threshold`."""
        words = set(query.split())
        postings = [index for word in words for index in self.postings[word]]
        shared_counts = np.bincount(postings, minlength=len(self.phrases))
        is_similar = shared_counts / (len(words) + self.word_counts - shared_counts) > threshold
        # The ratio is an upper bound of Ratcliff-Obershelp similarity, so it loses no match.
        for text, _, index in process.extract(
            query, self.phrases, scorer=fuzz.ratio, score_cutoff=100 * threshold, limit=None
        ):
            is_similar[index] |= compute_ratcliff(query, text) > threshold
        return is_similar


def compute_ratcliff(first: str, second: str) -> float:
    """Return the Ratcliff-Obershelp similarity: 2 * matching characters / all characters."""
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


def count_terms(batch: Batch, rows: IntArray, max_length: int) -> TermMatrix:
    """Count the n-grams that recur in `rows`, without stop words, numbers and punctuation.

    Negations and greetings count only in an n-gram with another word.
    """
    counts, terms = count_ngrams(batch.tokens, (1, max_length), MIN_MESSAGES)
    matrix = TermMatrix(csr_array(counts), terms, batch.keys).select_rows(rows)
    ignored_words = get_negations(batch.context.language) | GREETINGS
    is_informative = [not ignored_words.issuperset(term.split()) for term in matrix.terms]
    return matrix.select_columns(np.flatnonzero(is_informative))


def find_top_ngrams(matrix: TermMatrix, length: int, count: int) -> tuple[Finding, ...]:
    """Return the n-grams of highest document frequency. Short messages count as typical."""
    ngrams = matrix.select_ngrams(length)
    brevity = -matrix.counts.sum(axis=1)
    by_column = ngrams.counts.tocsc()
    findings = []
    for column in ngrams.frequency_order[:count]:
        keys = matrix.rank_keys(get_nonzero_indices(by_column, column), brevity)
        term = ngrams.terms[column]
        findings.append(Finding(f"ngram:{term}", term, _NGRAM_METHOD, keys, (term,)))
    return tuple(findings)


def search_ngram(batch: Batch, ngram: str) -> Finding:
    """Find the messages that contain `ngram` in any inflection, ignoring stop words."""
    (query,) = _join_content_lemmas(tokenize_texts([ngram], batch.context.language))
    messages = zip(_join_content_lemmas(batch.tokens), batch.keys.tolist(), strict=True)
    matches = sorted((len(text), key) for text, key in messages if query and query in text)
    keys = tuple(key for _, key in matches)
    return Finding(f"ngram:{ngram}", ngram, _NGRAM_METHOD, keys, (ngram,))


def group_phrases(
    batch: Batch, rows: IntArray, parameters: ExplorationParameters = ExplorationParameters()
) -> tuple[Finding, ...]:
    """Leader clustering of phrases, largest group first.

    Every phrase is similar to its group's leader, so no chain of matches joins unrelated ones.
    """
    matrix = _count_phrases(batch, rows)
    by_phrase = matrix.counts.T.tocsr()
    index = PhraseIndex(matrix.terms)
    negations = get_negations(batch.context.language)
    is_negated = np.array([not negations.isdisjoint(phrase.split()) for phrase in matrix.terms])
    is_assigned = np.zeros(len(matrix.terms), bool)
    is_covered = np.zeros(len(rows), bool)
    lengths = np.diff(batch.tokens.offsets)[rows] + 1
    groups = []
    for leader, phrase in enumerate(matrix.terms[:_MAX_LEADERS]):
        if is_assigned[leader]:
            continue
        is_similar = index.mark_similar(phrase, parameters.min_similarity)
        # "card is working" is spelled nearly like "card is not working".
        is_eligible = ~is_assigned & (is_negated == is_negated[leader])
        columns = np.flatnonzero(is_similar & is_eligible)
        match_counts = by_phrase[columns].sum(axis=0)
        members = np.flatnonzero(match_counts)
        is_small = len(columns) < 2 or len(members) < MIN_MESSAGES
        if is_small or is_covered[members].mean() > parameters.max_phrase_overlap:
            continue
        is_assigned[columns] = is_covered[members] = True
        phrases = tuple(matrix.terms[column] for column in columns[:_MAX_FINDING_TERMS])
        groups.append((matrix.rank_keys(members, match_counts / lengths), phrases))
    groups.sort(key=lambda group: -len(group[0]))
    return tuple(
        Finding(f"phrase:{number}", phrases[0], "phrase groups", keys, phrases)
        for number, (keys, phrases) in enumerate(groups[:_MAX_PHRASE_GROUPS], 1)
    )


def _count_phrases(batch: Batch, rows: IntArray) -> TermMatrix:
    """Count unlemmatized word sequences, the most frequent first."""
    tokens = replace(batch.tokens, lemmas=batch.tokens.words)
    min_messages = 1 if len(tokens.ids) <= _MAX_TOKENS_FOR_SINGLETONS else MIN_MESSAGES
    counts, terms = count_ngrams(tokens, _PHRASE_LENGTHS, min_messages, "keep")
    content_words = {tokens.words[id_] for id_ in np.flatnonzero(~tokens.is_stop)}
    matrix = TermMatrix(csr_array(counts)[rows], terms, batch.keys[rows])
    columns = matrix.frequency_order[: np.count_nonzero(matrix.document_frequencies)]
    content_counts = [sum(word in content_words for word in terms[c].split()) for c in columns]
    is_eligible = np.array(content_counts) >= _MIN_CONTENT_WORDS
    return matrix.select_columns(columns[is_eligible][:_MAX_PHRASES])


def _join_content_lemmas(tokens: Tokens) -> list[str]:
    """Return each text's content lemmas, each with a space on both sides."""
    is_content = (tokens.is_word & ~tokens.is_stop).tolist()
    padded = [f" {lemma} " * keep for lemma, keep in zip(tokens.lemmas, is_content, strict=True)]
    word_ids = (tokens.get_word_ids(row).tolist() for row in range(len(tokens)))
    return ["".join(padded[id_] for id_ in ids) for ids in word_ids]
