"""Names, descriptions, themes and flags for groups, from their own messages' phrases."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import compress, islice, pairwise

import numpy as np

from lfstudio.core.arrays import BoolArray, FloatArray, IntArray, encode_one_hot, normalize_vectors
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.discovery import DiscoveryParameters
from lfstudio.discovery.dendrogram import agglomerate_clusters, apply_merges
from lfstudio.embedding.batch import Batch
from lfstudio.ml import adaptation
from lfstudio.ml.reference import ReferenceSet
from lfstudio.text.grammar import is_content_word, is_well_formed_phrase
from lfstudio.text.lexicon import fold_text, join_words
from lfstudio.text.privacy import has_personal_details, mask_personal_details

type Phrase = tuple[str, ...]

# Omitted from a name, as from a heading: "change my pin" becomes "change pin".
_FUNCTION_WORDS = """a an the my your our this that s is are was were be been has have had do does
    did still mi mis el la los las un una le les mon ma mes der die das mein meine ein eine"""
_OMITTED_WORDS = frozenset(_FUNCTION_WORDS.split())
_CLITICS = frozenset(["s", "d", "t", "ll"])
_MAX_NAME_WORDS = 4
_MAX_QUESTION_WORDS = 6
_MAX_DESCRIPTION_PHRASES = 3
_MAX_DESCRIPTION_PHRASE_WORDS = 2  # longer phrases read badly without their function words
_MAX_SAMPLE_SIZE = 60  # messages read for a name; more is slower and no better
_MAX_THEMES = 30  # this many intents or fewer get no themes
_MAX_THEME_TERMS = 3
_MIN_THEME_TERM_MESSAGES = 3
_MAX_WORD_LENGTH = 25
_NUMBER_WORDS = {"two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"}
_MAX_LEADING_TOKENS = 80
_PRIVACY_SAMPLE_SIZE = 4


class Vocabulary:
    """Word statistics of a batch. Matrices are binary, a row a message. Forms share a lemma id."""

    def __init__(self, batch: Batch, parameters: DiscoveryParameters) -> None:
        tokens = batch.tokens
        self.batch = batch
        self.language = batch.context.language
        self.parameters = parameters.naming
        self.lemma_ids = dict(zip(tokens.words, tokens.lemma_ids.tolist(), strict=True))
        self.word_matrix = self.lemma_matrix = adaptation.build_word_matrix(tokens)
        if tokens.words:
            self.lemma_matrix = (self.word_matrix @ encode_one_hot(tokens.lemma_ids)).sign()
        self.word_frequencies = self.word_matrix.sum(axis=0) / len(batch)
        self.lemma_frequencies = self.lemma_matrix.sum(axis=0) / len(batch)
        self.nuisance_kinds = adaptation.classify_nuisance_words(batch, parameters.adaptation)
        self.is_nuisance = self.nuisance_kinds != adaptation.NOT_NUISANCE
        self.nuisance_words = set(compress(tokens.words, self.is_nuisance))
        is_valid = [len(w) <= _MAX_WORD_LENGTH and w not in _NUMBER_WORDS for w in tokens.words]
        is_personal_name = self.nuisance_kinds == adaptation.NUISANCE_KINDS.index("name")
        self.is_nameable = tokens.is_word & np.array(is_valid, bool) & ~is_personal_name
        self._fold_text, self._mask_text = cache(fold_text), cache(mask_personal_details)

    @cached_property
    def is_informative(self) -> BoolArray:
        """By lemma id: whether its most frequent form is a content word and no nuisance."""
        is_eligible = self.is_nameable & ~self.is_nuisance
        mask = np.zeros(self.lemma_matrix.shape[1], bool)
        for id_ in np.argsort(self.word_frequencies, kind="stable").tolist():
            word = self.batch.tokens.words[id_]
            mask[self.lemma_ids[word]] = is_eligible[id_] and is_content_word(word, self.language)
        return mask

    def get_leading_words(self, row: int) -> list[str]:
        """Return a message's first words, with "" for each token that is not nameable."""
        tokens = self.batch.tokens
        word_ids = tokens.get_word_ids(row)[:_MAX_LEADING_TOKENS].tolist()
        return [tokens.words[id_] if self.is_nameable[id_] else "" for id_ in word_ids]

    def get_content_lemmas(self, phrase: Phrase) -> frozenset[int]:
        """Return the ids of the phrase's content lemmas, or of all its lemmas if it has none."""
        content_words = [word for word in phrase if is_content_word(word, self.language)]
        return frozenset(self.lemma_ids[word] for word in content_words or phrase)

    def is_impersonal(self, phrase: Phrase, rows: Sequence[int]) -> bool:
        """Whether `phrase` is no personal detail, nor part of one in the first few of `rows`."""
        if has_personal_details(" ".join(phrase)):
            return False
        for row in rows[:_PRIVACY_SAMPLE_SIZE]:
            text = self._fold_text(self.batch.texts[row])
            masked_text = self._fold_text(self._mask_text(self.batch.texts[row]))
            masked_words = (word for word in phrase if word in text and word not in masked_text)
            # Masking hides the "order" of "order 1234" with its number, but it identifies no one.
            if not all(has_personal_details(f"account {word} 1234") for word in masked_words):
                return False
        return True

    def compute_frequencies(self, rows: IntArray) -> FloatArray:
        """Return the fraction of `rows` that contain each lemma."""
        return self.lemma_matrix[rows].sum(axis=0) / len(rows)

    def compute_specificity(self, frequencies: FloatArray) -> FloatArray:
        """Return each lemma's positive PMI with a group, log max(lift, 1), plus a floor."""
        lift = frequencies / self.lemma_frequencies
        return np.log(np.maximum(lift, 1)) + self.parameters.min_specificity


def name_groups(vocabulary: Vocabulary, groups: Sequence[IntArray]) -> tuple[list[str], list[str]]:
    """Return a unique name and a description for each group. Earlier groups choose first.

    A group's rows are ordered by typicality. A phrase's score is its cosine to the group's centroid
    plus its lexical score.
    """
    batch = vocabulary.batch
    shortlists = [_shortlist_phrases(vocabulary, rows) for rows in groups]
    texts = [join_words(phrase) for shortlist in shortlists for phrase in shortlist]
    vectors = batch.context.embedder.embed_texts(texts, persist=False) if texts else batch.vectors
    used_lemmas: set[frozenset[int]] = set()
    names: list[str] = []
    descriptions = []
    for rows, shortlist in zip(groups, shortlists, strict=True):
        phrase_vectors, vectors = np.split(vectors, [len(shortlist)])
        centroid = normalize_vectors(batch.vectors[rows].sum(axis=0, dtype=np.float64))
        scores = phrase_vectors @ centroid + list(shortlist.values())
        phrases = [list(shortlist)[index] for index in np.argsort(-scores, kind="stable")]
        unused = [p for p in phrases if vocabulary.get_content_lemmas(p) not in used_lemmas]
        used_lemmas.update(map(vocabulary.get_content_lemmas, unused[:1]))
        name = join_words((unused or phrases or [("unnamed",)])[0])
        names.append(Taxonomy().make_unique_name(name, names))
        descriptions.append(_describe_group(vocabulary, phrases))
    return names, descriptions


def assign_themes(
    reference: ReferenceSet,
    groups: Sequence[IntArray],
    names: Sequence[str],
    parameters: DiscoveryParameters = DiscoveryParameters(),
) -> list[str]:
    """Cluster the intents' centroids into named themes. An empty intent's name stands for it."""
    count = len(groups)
    if count <= _MAX_THEMES:
        return [""] * count
    batch, naming = reference.batch, parameters.naming
    embed_texts = partial(batch.context.embedder.embed_texts, persist=False)
    means = [
        batch.vectors[rows].mean(axis=0, dtype=np.float64) if len(rows) else embed_texts([name])[0]
        for rows, name in zip(groups, names, strict=True)
    ]
    centroids = np.array(means)
    centroids = normalize_vectors(centroids - naming.theme_centering * centroids.mean(axis=0))
    links, sizes = np.zeros((count, count)), np.ones(count)
    merges = agglomerate_clusters(links, centroids, sizes, naming.theme_size_balance, parameters)
    labels = apply_merges(merges, min(round(count**naming.theme_exponent), _MAX_THEMES))
    vocabulary = Vocabulary(batch, parameters)
    themes: list[str] = []
    for label in range(labels.max() + 1):
        indices = np.flatnonzero(labels == label).tolist()
        members = [groups[index] for index in indices]
        name = _name_theme(vocabulary, members, themes) if len(members) > 1 else ""
        themes.append(Taxonomy().make_unique_name(name or names[indices[0]], themes))
    return [themes[label] for label in labels]


def flag_group(vocabulary: Vocabulary, rows: IntArray, cohesion: float) -> str:
    """Return why `rows` may be no intent, or "". `cohesion` is that of their centered vectors."""
    parameters = vocabulary.parameters
    frequencies = vocabulary.compute_frequencies(rows)
    is_marker = frequencies >= parameters.marker_lift * vocabulary.lemma_frequencies
    request_fraction = frequencies[vocabulary.is_informative & is_marker].max(initial=0)
    kinds = adaptation.NUISANCE_KINDS
    fractions = {kind: _compute_marked_fraction(vocabulary, rows, kind) for kind in kinds}
    threshold = max(parameters.min_marked_fraction, parameters.marker_ratio * request_fraction)
    if fractions[kind := max(fractions, key=fractions.__getitem__)] >= threshold:
        return f"grouped by {kind}, not by request"
    # Centering removes the common component of a group that is most of the corpus.
    is_loose = 2 * len(rows) < len(vocabulary.batch) and cohesion < parameters.min_cohesion
    is_unmarked = request_fraction < parameters.min_marked_fraction
    return "loosely related messages" if is_loose and is_unmarked else ""


def _compute_marked_fraction(vocabulary: Vocabulary, rows: IntArray, kind: str) -> float:
    """Return the fraction of `rows` that contain one of their top marker words of `kind`."""
    parameters = vocabulary.parameters
    word_ids = np.flatnonzero(vocabulary.nuisance_kinds == adaptation.NUISANCE_KINDS.index(kind))
    matrix = vocabulary.word_matrix[rows][:, word_ids]
    frequencies = matrix.sum(axis=0) / len(rows)
    frequencies[frequencies < parameters.marker_lift * vocabulary.word_frequencies[word_ids]] = 0
    marker_count = min(parameters.max_markers, np.count_nonzero(frequencies))
    markers = np.argsort(-frequencies, kind="stable")[:marker_count]
    return float((matrix[:, markers].sum(axis=1) > 0).mean())


def _describe_group(vocabulary: Vocabulary, phrases: Sequence[Phrase]) -> str:
    """List phrases that each add a lemma. No message is quoted, since descriptions go into git."""
    seen_lemmas: set[int] = set()
    quotes: list[str] = []
    for phrase in phrases:
        lemmas = vocabulary.get_content_lemmas(phrase)
        if (len(phrase) <= _MAX_DESCRIPTION_PHRASE_WORDS or not quotes) and lemmas - seen_lemmas:
            seen_lemmas |= lemmas
            quotes.append(f"“{join_words(phrase)}”")
    quotes = quotes[:_MAX_DESCRIPTION_PHRASES]
    return f"messages that say {_join_items(quotes, 'or')}" if quotes else ""


def _join_items(items: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else items[0]


def _sample_rows(rows: IntArray) -> IntArray:
    return rows[:: math.ceil(len(rows) / _MAX_SAMPLE_SIZE)]


def _shortlist_phrases(vocabulary: Vocabulary, rows: IntArray) -> dict[Phrase, float]:
    """Return the best impersonal phrases of a group, with their lexical scores."""
    parameters = vocabulary.parameters
    sample = _sample_rows(rows[: math.ceil(parameters.typical_fraction * len(rows))])
    rows_by_phrase: dict[Phrase, list[int]] = defaultdict(list)
    for row in sample.tolist():
        for phrase in dict.fromkeys(_extract_phrases(vocabulary, row)):
            rows_by_phrase[phrase].append(row)
    counts = {phrase: len(phrase_rows) for phrase, phrase_rows in rows_by_phrase.items()}
    scores = _score_phrases(vocabulary, rows, sample, counts)
    ranked = sorted(scores, key=lambda phrase: (-round(scores[phrase], 9), phrase))
    impersonal = (p for p in ranked if vocabulary.is_impersonal(p, rows_by_phrase[p]))
    return {phrase: scores[phrase] for phrase in islice(impersonal, parameters.shortlist_size)}


def _score_phrases(
    vocabulary: Vocabulary, rows: IntArray, sample: IntArray, counts: dict[Phrase, int]
) -> dict[Phrase, float]:
    """Score the most frequent wording of each set of lemmas.

    The score is a weighted sum of the lemmas' salience (frequency * specificity), the log of the
    sample rows that contain them all and the log of the wordings' count, minus the penalties.
    """
    parameters = vocabulary.parameters
    wordings: dict[frozenset[int], Counter[Phrase]] = defaultdict(Counter)
    truncated: set[Phrase] = set()
    for phrase, count in counts.items():
        wordings[vocabulary.get_content_lemmas(phrase)][phrase] = count
        for part in phrase[1:], phrase[:-1]:
            if count >= max(parameters.truncation_fraction * counts.get(part, 0), 2):
                truncated.add(part)
    frequencies = vocabulary.compute_frequencies(rows)
    salience = frequencies * vocabulary.compute_specificity(frequencies)
    salience /= salience.max(initial=1e-9)
    rows_by_lemma: dict[int, set[int]] = defaultdict(set)
    for row, lemma in np.transpose(vocabulary.lemma_matrix[sample].nonzero()).tolist():
        rows_by_lemma[lemma].add(row)

    scores = {}
    for lemmas, uses in wordings.items():
        phrase = max(uses, key=lambda form: (form not in truncated, uses[form], -len(form)))
        best, *others = sorted((float(salience[lemma]) for lemma in lemmas), reverse=True)
        covered_count = len(set.intersection(*(rows_by_lemma[lemma] for lemma in lemmas)))
        defect_count = (phrase in truncated) + (not vocabulary.nuisance_words.isdisjoint(phrase))
        scores[phrase] = (
            parameters.salience_weight * (2 * best + min(sum(others), 1)) / 3
            + parameters.coverage_weight * math.log(covered_count)
            + parameters.frequency_weight * math.log(uses.total())
            - parameters.defect_penalty * defect_count
            - parameters.length_penalties[len(phrase) - 1]
        )
    return scores


def _extract_phrases(vocabulary: Vocabulary, row: int) -> Iterator[Phrase]:
    """Yield a message's well-formed n-grams, and the whole of a short question."""
    words = vocabulary.get_leading_words(row)
    name_words = [word for word in words if word not in _OMITTED_WORDS]
    for start in range(len(name_words)):
        for end in range(start + 1, min(start + _MAX_NAME_WORDS, len(name_words)) + 1):
            if not name_words[end - 1]:
                break
            if is_well_formed_phrase(name_words[start:end], vocabulary.language):
                yield tuple(name_words[start:end])
    question = words[:-1] if words[-1:] == [""] else words
    if 0 < len(question) <= _MAX_QUESTION_WORDS and all(question) and _CLITICS.isdisjoint(question):
        yield tuple(question)


def _name_theme(
    vocabulary: Vocabulary, groups: Sequence[IntArray], used_names: Collection[str]
) -> str:
    """Greedy weighted set cover of the messages by specific terms. Intents have equal weight."""
    parameters = vocabulary.parameters
    rows = np.concatenate(groups).astype(np.int64)
    weights = np.concatenate([np.full(len(group), 1 / max(len(group), 1)) for group in groups])
    weights /= len(groups)
    matrix = vocabulary.lemma_matrix[rows]
    is_eligible = vocabulary.is_informative & (matrix.sum(axis=0) >= _MIN_THEME_TERM_MESSAGES)
    specificity = vocabulary.compute_specificity(weights @ matrix) * is_eligible
    terms: list[str] = []
    name = ""
    while len(terms) < _MAX_THEME_TERMS and specificity.any():
        lemma = int((weights @ matrix * specificity).round(9).argmax())
        has_lemma = matrix[:, [lemma]].toarray().ravel() > 0
        phrase = _find_collocation(vocabulary, lemma, _sample_rows(rows[has_lemma]))
        lemmas = [lemma, *vocabulary.get_content_lemmas(phrase)]
        if specificity[lemmas].all() and vocabulary.is_impersonal(phrase, rows[has_lemma].tolist()):
            specificity[lemmas] = 0
            terms.append(join_words(phrase))
            name = _join_items(terms, "&")
            weights[has_lemma] *= parameters.covered_weight
            if weights.sum() <= 1 - parameters.theme_coverage and name not in used_names:
                break
        specificity[lemma] = 0
    return name


def _find_collocation(vocabulary: Vocabulary, lemma: int, rows: IntArray) -> Phrase:
    """Return the lemma with its usual collocate, as in "top up", or else its most frequent form."""
    tokens = vocabulary.batch.tokens
    forms: Counter[str] = Counter()
    pairs: Counter[Phrase] = Counter()
    for row in rows.tolist():
        words = (tokens.words[id_] for id_ in tokens.get_word_ids(row).tolist())
        form = next(word for word in words if vocabulary.lemma_ids[word] == lemma)
        forms[form] += 1
        bigrams = pairwise(vocabulary.get_leading_words(row))
        pairs.update(pair for pair in bigrams if form in pair and all(pair))
    min_count = vocabulary.parameters.collocation_fraction * len(rows)
    for pair, count in pairs.most_common():
        if count >= min_count and is_well_formed_phrase(pair, vocabulary.language):
            return pair
    return (forms.most_common()[0][0],)
