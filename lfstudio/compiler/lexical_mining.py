"""Mining of keyword, regex and similar LFs: greedy set cover under a precision constraint."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import islice

import numpy as np
from rapidfuzz.distance import Prefix
from scipy import sparse

from lfstudio.compiler.mining_targets import IntentTarget, MiningTargets
from lfstudio.core.arrays import IntArray, get_nonzero_indices, pack_pairs, unpack_pairs
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.matching import compute_fuzzy_scores, match_spec
from lfstudio.lfs.specs import RegexSpec, SimilarSpec
from lfstudio.text.grammar import is_content_word, is_well_formed_phrase
from lfstudio.text.lexicon import join_words
from lfstudio.text.tokens import count_ngrams

MIN_PHRASE_MESSAGES = 3
MIN_PAIR_MESSAGES = 4
MAX_GAP_CHARACTERS = 40  # between the two words of a pattern
MAX_GAP_WORDS = 4  # the same distance, in content words
MAX_WORD_FORMS = 3
MAX_FORM_MESSAGES = 40  # searched for the forms of a lemma
MIN_STEM_LENGTH = 4  # "top" would match "topic"
MAX_PATTERN_LENGTH = 88  # fits a line
MAX_FUZZY_LENGTH = 60  # a longer message is seldom typed twice
MAX_FUZZY_CANDIDATES = 40


class TermIndex:
    """An inverted index of terms. `occurrences` is rows by terms."""

    def __init__(self, targets: MiningTargets, occurrences: sparse.csc_matrix) -> None:
        self._parameters, self.occurrences = targets.parameters, occurrences
        weighted_membership = targets.membership.multiply(targets.weights).tocsr()
        self._class_weights = (weighted_membership @ occurrences.sign()).tocsr().sorted_indices()
        self._total_weights = occurrences.sign().T @ targets.weights

    def get_rows(self, term: int) -> IntArray:
        return get_nonzero_indices(self.occurrences, term)

    def find_precise_terms(self, target: IntentTarget) -> list[int]:
        """Find the terms whose smoothed precision Σ wy / (Σ w + smoothing) is high enough."""
        matrix = self._class_weights
        entries = slice(*matrix.indptr[target.class_index : target.class_index + 2])
        terms = matrix.indices[entries]
        totals = self._total_weights[terms] + self._parameters.precision_smoothing
        return terms[matrix.data[entries] >= target.min_precision * totals].tolist()

    def compute_min_gain(self, target: IntentTarget) -> float:
        parameters = self._parameters
        return max(parameters.min_term_gain, parameters.min_term_gain_fraction * len(target.rows))

    def iterate_cover(
        self, target: IntentTarget, weights: dict[int, float], is_allowed: Callable[[int], bool]
    ) -> Iterator[int]:
        """Greedy set cover: yield the term that maximizes weight * uncovered positives, in turn."""
        min_gain = self.compute_min_gain(target)
        is_pending = target.is_positive & ~target.is_covered
        gains = {term: (rows := self.get_rows(term))[is_pending[rows]] for term in weights}
        while gains:
            term = max(gains, key=lambda term: len(gains[term]) * weights[term])
            new_rows = gains.pop(term)
            if len(new_rows) >= min_gain and is_allowed(term):
                yield term
                is_pending[new_rows] = False
                updated = ((term, rows[is_pending[rows]]) for term, rows in gains.items())
                gains = {term: rows for term, rows in updated if len(rows) >= min_gain}


class PhraseMiner:
    """Selects keyword phrases among the well-formed n-grams of the reference set."""

    def __init__(self, targets: MiningTargets) -> None:
        self._parameters, self._vocabulary = targets.parameters, targets.vocabulary
        tokens, language = targets.batch.tokens, self._vocabulary.language
        ngram_range = (1, len(self._parameters.phrase_weight_by_length))
        counts, ngrams = count_ngrams(tokens, ngram_range, MIN_PHRASE_MESSAGES, "keep")
        phrases = [tuple(ngram.split(" ")) for ngram in ngrams]
        columns = [i for i, words in enumerate(phrases) if is_well_formed_phrase(words, language)]
        self._words = [phrases[column] for column in columns]
        lemmas = dict(zip(tokens.words, tokens.lemmas, strict=True))
        self._lemmas = [tuple(lemmas[word] for word in words) for words in self._words]
        self.index = TermIndex(targets, counts[:, columns].tocsc())

    def get_text(self, term: int) -> str:
        return join_words(self._words[term])

    def mine_phrases(self, target: IntentTarget) -> tuple[str, ...]:
        """Return a keyword LF's phrases, broadest first, without any that contains another."""
        terms = islice(self.iterate_terms(target), self._parameters.max_phrases)
        lemmatized = {term: f" {' '.join(self._lemmas[term])} " for term in terms}
        return tuple(
            self.get_text(term)
            for term, text in lemmatized.items()
            if not any(other != term and lemmatized[other] in text for other in lemmatized)
        )

    def iterate_terms(self, target: IntentTarget) -> Iterator[int]:
        """Yield precise phrases in the order of the greedy set cover."""
        parameters, vocabulary = self._parameters, self._vocabulary
        name_words = {word.casefold() for word in target.name_words}
        # "transfer pending" and "transfer is still pending" are duplicates. A regex matches both.
        used_lemma_sets: set[frozenset[str]] = set()

        def get_content_words(term: int) -> list[tuple[str, str]]:
            pairs = zip(self._words[term], self._lemmas[term], strict=True)
            return [pair for pair in pairs if is_content_word(pair[0], vocabulary.language)]

        def get_lemma_set(term: int) -> frozenset[str]:
            return frozenset(lemma for _, lemma in get_content_words(term))

        def compute_weight(term: int) -> float:
            in_name = [word in name_words for word, _ in get_content_words(term)]
            length_weight = parameters.phrase_weight_by_length[len(self._words[term]) - 1]
            return length_weight + parameters.name_word_bonus * (sum(in_name) / len(in_name))

        def is_allowed(term: int) -> bool:
            text, rows = self.get_text(term), self.index.get_rows(term)
            if get_lemma_set(term) in used_lemma_sets or text in target.rejected:
                return False
            word_ids = [vocabulary.word_ids[word] for word in self._words[term]]
            is_private = vocabulary.is_private[word_ids].any()
            if is_private or vocabulary.reveals_personal_details(text, rows):
                return False
            is_broad = len(rows) >= parameters.broad_term_fraction * len(target.rows)
            return is_broad or target.is_about_intent(text)

        terms = self.index.find_precise_terms(target)
        weights = {term: compute_weight(term) for term in terms if term not in self._fragments}
        for term in self.index.iterate_cover(target, weights, is_allowed):
            used_lemma_sets.add(get_lemma_set(term))
            yield term

    @cached_property
    def _fragments(self) -> set[int]:
        """The phrases that mostly occur inside a longer one, or whose last word does ("to top")."""
        message_counts = np.diff(self.index.occurrences.indptr).tolist()
        terms = {lemmas: term for term, lemmas in enumerate(self._lemmas)}
        min_fraction = self._parameters.fragment_fraction

        def find_extended(part: slice) -> set[tuple[str, ...]]:
            return {
                shorter
                for longer, term in terms.items()
                if (shorter := longer[part]) in terms
                and message_counts[term] >= min_fraction * message_counts[terms[shorter]]
            }

        prefixes = find_extended(slice(-1))
        parts = prefixes | find_extended(slice(1, None))
        return {terms[lemmas] for lemmas in terms if lemmas in parts or lemmas[-1:] in prefixes}


class PatternMiner:
    """Builds regexes from skip-bigrams: ordered pairs of lemmas within a short window."""

    def __init__(self, targets: MiningTargets) -> None:
        vocabulary = targets.vocabulary
        tokens = self._tokens = vocabulary.tokens
        is_content = np.array([is_content_word(w, vocabulary.language) for w in tokens.words], bool)
        is_alphabetic = np.array([word.isalpha() and len(word) > 2 for word in tokens.words], bool)
        self._is_usable = is_content & is_alphabetic & ~vocabulary.is_private
        positions = np.flatnonzero(self._is_usable[tokens.ids])
        rows, lemmas = tokens.rows[positions], tokens.lemma_ids[tokens.ids[positions]]
        lengths = np.array([len(word) + 1 for word in tokens.words], int)[tokens.ids]
        ends = np.cumsum(lengths)[positions]
        starts = ends - lengths[positions]
        pair_rows, pair_keys = [], []
        for step in range(1, MAX_GAP_WORDS + 1):
            is_pair = (rows[step:] == rows[:-step]) & (lemmas[step:] != lemmas[:-step])
            is_pair &= starts[step:] - ends[:-step] < MAX_GAP_CHARACTERS
            pair_rows.append(rows[step:][is_pair])
            pair_keys.append(pack_pairs(lemmas[:-step][is_pair], lemmas[step:][is_pair]))
        keys, columns = np.unique(np.concatenate(pair_keys), return_inverse=True)
        entries = (np.ones(len(columns), np.float32), (np.concatenate(pair_rows), columns))
        occurrences = sparse.csc_matrix(entries, shape=(len(tokens), len(keys)))
        frequent = np.flatnonzero(np.diff(occurrences.indptr) >= MIN_PAIR_MESSAGES)
        self._pairs = np.stack(unpack_pairs(keys[frequent]), axis=1)
        self._index = TermIndex(targets, occurrences[:, frequent])

    def mine_spec(self, target: IntentTarget) -> RegexSpec | None:
        """Take the pair that adds most positives, then alternatives for one of its two lemmas."""
        corpus, index, parameters = target.corpus, self._index, target.corpus.parameters

        @cache
        def is_allowed(term: int) -> bool:
            text = " ".join(self._find_forms(term, side)[0] for side in (0, 1))
            is_private = corpus.vocabulary.reveals_personal_details(text, index.get_rows(term))
            return not is_private and target.is_about_intent(text)

        def select_terms(terms: list[int], count: int) -> list[int]:
            cover = index.iterate_cover(target, dict.fromkeys(terms, 1.0), is_allowed)
            return list(islice(cover, count))

        def count_gain(terms: list[int]) -> int:
            rows = np.unique(np.concatenate([index.get_rows(term) for term in terms]))
            return int((target.is_positive[rows] & ~target.is_covered[rows]).sum())

        precise_terms = index.find_precise_terms(target)
        if not parameters.max_pattern_alternatives or not (best := select_terms(precise_terms, 1)):
            return None
        groups = []
        for side, lemma in enumerate(self._pairs[best[0]]):
            related = [term for term in precise_terms if self._pairs[term, side] == lemma]
            groups.append(select_terms(related, parameters.max_pattern_alternatives))
        terms = max(groups, key=count_gain)
        min_gain = parameters.pattern_gain_factor * index.compute_min_gain(target)
        while terms and count_gain(terms) >= min_gain:
            spec = RegexSpec(target.intent, self._build_pattern(terms))
            if len(spec.pattern) <= MAX_PATTERN_LENGTH and spec.pattern not in target.rejected:
                rows, _ = match_spec(spec, corpus.batch)
                if target.compute_precision(rows) >= target.min_precision:
                    return spec
            terms.pop()
        return None

    def _find_forms(self, term: int, side: int) -> list[str]:
        """Find the surface forms of one lemma of a pair in its messages, most frequent first."""
        tokens, rows = self._tokens, self._index.get_rows(term)[:MAX_FORM_MESSAGES].tolist()
        ids = np.concatenate([tokens.get_word_ids(row) for row in rows])
        ids = ids[(tokens.lemma_ids[ids] == self._pairs[term, side]) & self._is_usable[ids]]
        return [tokens.words[id_] for id_, _ in Counter(ids.tolist()).most_common(MAX_WORD_FORMS)]

    def _build_pattern(self, terms: list[int]) -> str:
        sides = []
        for side in (0, 1):
            forms_by_lemma: dict[int, list[str]] = defaultdict(list)
            for term in terms:
                forms_by_lemma[self._pairs[term, side]] += self._find_forms(term, side)
            sides.append(build_alternation(forms_by_lemma.values()))
        return rf"\b{sides[0]}.{{0,{MAX_GAP_CHARACTERS}}}\b{sides[1]}"


def build_alternation(words: Iterable[list[str]]) -> str:
    r"""Build a pattern for the start of any of `words`, each a list of its surface forms.

    >>> print(build_alternation([["declined", "declining"], ["pin", "pins"], ["lost", "lose"]]))
    (?:declin|pins?\b|lose|lost)
    """
    prefixes = dict.fromkeys(p for forms in words for p in _build_prefixes(sorted(set(forms))))
    choices = [a for a in prefixes if not any(a != b and a.startswith(b) for b in prefixes)]
    return choices[0] if len(choices) == 1 else f"(?:{'|'.join(choices)})"


def _build_prefixes(forms: list[str]) -> list[str]:
    """Return the common prefix of the sorted `forms` if it is long enough, else each form."""
    stem = forms[0][: Prefix.similarity(forms[0], forms[-1])]
    if len(stem) >= MIN_STEM_LENGTH:
        return [stem]
    plurals = {form for form in forms if form.endswith("s") and form[:-1] in forms}
    return [
        form if len(form) >= MIN_STEM_LENGTH else form + "s?" * (f"{form}s" in plurals) + r"\b"
        for form in forms
        if form not in plurals
    ]


def mine_similar_spec(target: IntentTarget) -> SimilarSpec | None:
    """Cover the remaining positives with short messages that recur or are annotated."""
    corpus = target.corpus
    parameters, batch, anchor_filter = corpus.parameters, corpus.batch, corpus.anchor_filter
    threshold, lengths = parameters.fuzzy_threshold, anchor_filter.lengths
    is_pending = target.is_positive & ~target.is_covered
    uncovered = np.flatnonzero(is_pending & (lengths <= 2 * MAX_FUZZY_LENGTH)).tolist()
    rows = np.flatnonzero(is_pending & anchor_filter.is_candidate & (lengths <= MAX_FUZZY_LENGTH))
    order = np.argsort(-corpus.confidence[rows], kind="stable")
    if not (top_rows := rows[order[:MAX_FUZZY_CANDIDATES]].tolist()):
        return None
    candidates = SimilarSpec(target.intent, tuple(batch.texts[row] for row in top_rows), threshold)
    uncovered_batch = Batch([batch.texts[row] for row in uncovered], batch.context)
    is_match = compute_fuzzy_scores(candidates, uncovered_batch) >= threshold
    gains = is_match * target.weights[uncovered]
    phrases: list[str] = []
    while len(phrases) < parameters.max_fuzzy_phrases:
        best = gains.sum(axis=1).argmax()
        if gains[best].sum() < parameters.min_term_gain:
            break
        gains[best] = 0
        if (text := anchor_filter.quote_message(top_rows[best])) and text not in target.rejected:
            matched_rows, _ = match_spec(SimilarSpec(target.intent, (text,), threshold), batch)
            if target.compute_precision(matched_rows) >= target.min_precision:
                phrases.append(text)
                gains[:, is_match[best]] = 0
    return SimilarSpec(target.intent, tuple(phrases), threshold) if phrases else None
