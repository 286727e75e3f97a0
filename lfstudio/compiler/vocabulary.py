"""Which words and messages of a corpus may be written into a module, which goes into git."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import islice

import numpy as np
import regex
from simplemma import is_known, lemmatize
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

from lfstudio.core import arrays, progress
from lfstudio.core.arrays import BoolArray, FloatArray, IntArray
from lfstudio.embedding.batch import Batch
from lfstudio.embedding.embedder import Embedder
from lfstudio.text import privacy
from lfstudio.text.lexicon import fold_text
from lfstudio.text.privacy import MASK
from lfstudio.text.tokens import find_token_spans, tokenize_texts

# A name or an unknown word in this many messages, and this fraction of them, is domain
# vocabulary ("PayPal", "iPhone"). A rarer one may identify a person.
MIN_COMMON_MESSAGES = 8
MIN_COMMON_FRACTION = 0.001
MAX_CHECKED_MESSAGES = 3  # per phrase; the search for personal details is slow
MAX_ANCHOR_LENGTH = 140  # two lines of a module
MAX_MENTION_LENGTH = 15  # a leading mention is stripped from an anchor
MAX_EXCERPT_OFFSET = 1_500  # in characters; the encoder truncates at about this length

_CAPITALIZED = regex.compile(r"\p{Lu}\p{Ll}+")
_CAPITALIZED_MID_SENTENCE = regex.compile(r"(?<=[\w,&-] )\p{Lu}\p{Ll}+")
_TAGGED = regex.compile(r"[#^](\w+)")  # hashtags, and the initials that agents sign with
_NOUN_CAPITALIZING_LANGUAGES = ("de", "lb")
_CODE = re.compile(r"(?:\d\D*){3}|\d[^\W\d]|[^\W\d]\d")
_LINK_PREFIXES = ("@", "http://", "https://")  # AnchorFilter strips or rejects these
_NOISE = regex.compile(
    r"""
      __\w+__ | &\#?\w+; | [\#@]\w                 # placeholders, entities, tags
    | [!?]{3} | \p{Lu}{3,}(?:\W+\p{Lu}{2,}){2}     # repeated punctuation, all caps
    | \p{So}(?:\P{L}*?\p{So}){2}                   # a run of emoji
    | (?i:\b(?:\w*fuck|\w*shit|bitch|cunt|wtf\b|ass(?:hole)?s?\b))
    | ^[.,;:!'’]
    """,
    regex.VERBOSE,
)
# Without its mention the sentence is incomplete: "what you'd expect from", "is the best airline".
_INNER_PLACEHOLDER = re.compile(r"(?<=[^\W_] |, )\s*__\w+__|(?<=[.!?])\s+__\w+__(?=\W*[^\W_])")
_MENTION_AS_SUBJECT = re.compile(
    r"\W*(?:__\w+__|@\w+)\s+(?!thanks|this|yes|pls|its)(?:[a-z]+(?:s|ed|n.t)|and|just)\b"
    r"[^.!?]*(?:[.!]|$)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_GREETING = re.compile(r"^(?:dear|hi|hello)\b[^,.]{0,20}, +", re.IGNORECASE)
_MASK_RUN = re.compile(rf"[#^]?{MASK}(?:\W*{MASK})*")
_OUTER_MASK = re.compile(rf"^\W*{MASK}\W*|[ ,]*{MASK}\W*$")


class CorpusVocabulary:
    """Properties of a batch's words. Each array is indexed by word id, as `tokens.words` is."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.tokens, self.language = batch, batch.tokens, batch.context.language
        self.word_ids = {word: word_id for word_id, word in enumerate(self.tokens.words)}
        self._embedder = Embedder(batch.context.embedder.spec, None, batch.context.embedder.device)
        self._vectors: dict[str, FloatArray] = {}

    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        """Embed without a progress bar and cache in memory only: the calls are many and small."""
        if new_texts := [text for text in texts if text not in self._vectors]:
            with progress.use_display(lambda *_: nullcontext(lambda _: None)):
                vectors = self._embedder.embed_texts(new_texts)
            self._vectors.update(zip(new_texts, vectors, strict=True))
        return np.array([self._vectors[text] for text in texts])

    @cached_property
    def message_counts(self) -> IntArray:
        occurrences = arrays.sort_unique(arrays.pack_pairs(self.tokens.ids, self.tokens.rows))
        return np.bincount(arrays.unpack_pairs(occurrences)[0], minlength=len(self.tokens.words))

    @cached_property
    def in_dictionary(self) -> BoolArray:
        """True for every word if the language has no dictionary."""
        tokens, language = self.tokens, self.language
        if language not in SUPPORTED_LANGUAGES:
            return tokens.is_word
        entries = zip(tokens.words, tokens.lemmas, tokens.is_word.tolist(), strict=True)
        is_listed = [
            is_word and (is_known(word, language) or is_known(lemma, language))
            for word, lemma, is_word in entries
        ]
        return np.array(is_listed, bool) | tokens.is_stop

    @cached_property
    def is_name(self) -> BoolArray:
        """Capitalized in the dictionary, or mid-sentence in at least half of its occurrences."""
        tokens = self.tokens
        if self.language in _NOUN_CAPITALIZING_LANGUAGES:
            return np.zeros(len(tokens.words), bool)
        is_name = self._find_mostly_matching(_CAPITALIZED_MID_SENTENCE)
        if self.language in SUPPORTED_LANGUAGES:
            is_capitalized = self._find_mostly_matching(_CAPITALIZED).tolist()
            for word_id in np.flatnonzero(tokens.is_word & self.in_dictionary).tolist():
                word = tokens.words[word_id]
                lemma = lemmatize(word.title() if is_capitalized[word_id] else word, self.language)
                is_name[word_id] |= lemma.istitle()
        return is_name & ~tokens.is_stop

    @cached_property
    def is_private(self) -> BoolArray:
        """Rare names, codes and out-of-dictionary words, which include misspellings."""
        tokens = self.tokens
        is_code = [bool(_CODE.search(w)) and not w.startswith(_LINK_PREFIXES) for w in tokens.words]
        is_odd = np.array(is_code, bool) | (tokens.is_word & (self.is_name | ~self.in_dictionary))
        is_rare = self.message_counts < max(MIN_COMMON_MESSAGES, MIN_COMMON_FRACTION * len(tokens))
        return (is_odd & is_rare) | (self._find_mostly_matching(_TAGGED) & ~self.in_dictionary)

    def reveals_personal_details(self, phrase: str, rows: IntArray) -> bool:
        """Whether `phrase` is a personal detail, or part of one in most of the first `rows`.

        "maple" is harmless by itself, but not if it comes from "14 Maple Street".
        """
        patterns = [re.compile(rf"\b{re.escape(word)}\b") for word in phrase.split()]

        def survives_masking(row: int) -> bool:
            text = self.batch.texts[row]
            original, masked = fold_text(text), fold_text(privacy.mask_personal_details(text))
            return all(word.search(masked) or not word.search(original) for word in patterns)

        checked_rows = rows[:MAX_CHECKED_MESSAGES].tolist()
        majority = len(checked_rows) // 2 + 1
        harmless_rows = list(islice(filter(survives_masking, checked_rows), majority))
        return len(harmless_rows) < majority or privacy.has_personal_details(phrase)

    def mask_private_words(self, text: str) -> str:
        """Mask the private words of `text`, and those that the corpus lacks."""
        words = next(tokenize_texts([text], self.language).iterate_sentences())
        spans = find_token_spans(text, self.language)
        for word, (start, end) in reversed(list(zip(words, spans, strict=True))):
            if self.is_private[self.word_ids[word]] if word in self.word_ids else word.isalnum():
                text = text[:start] + MASK + text[end:]
        return text

    def _find_mostly_matching(self, pattern: regex.Pattern[str]) -> BoolArray:
        """Find the words that `pattern` captures in at least half of their occurrences."""
        captures = Counter(map(fold_text, pattern.findall("\n".join(self.batch.texts))))
        occurrences = np.bincount(self.tokens.ids, minlength=len(self.tokens.words))
        return 2 * np.array([captures[word] for word in self.tokens.words], int) >= occurrences


class AnchorFilter:
    """Turns messages into quotable texts: short, correctly spelled, without personal details.

    `is_candidate` is a vectorized prefilter. The full check is slow, so it runs on demand.
    """

    def __init__(self, vocabulary: CorpusVocabulary) -> None:
        self._vocabulary, self._texts = vocabulary, vocabulary.batch.texts
        self._quotes: dict[int, str | None] = {}
        tokens = vocabulary.tokens
        self.lengths = np.array([len(text) for text in self._texts], int)
        is_public = tokens.count_tokens(vocabulary.is_private) == 0
        has_words = tokens.count_tokens(tokens.is_word) > 0
        is_short = self.lengths <= MAX_ANCHOR_LENGTH + MAX_MENTION_LENGTH
        self.is_candidate: BoolArray = is_public & has_words & is_short

    def quote_message(self, row: int) -> str | None:
        """Return the message without its mentions, or None if it is not quotable."""
        if row not in self._quotes:
            message = self._texts[row]
            is_complete = self.is_candidate[row] and not (
                _INNER_PLACEHOLDER.search(message) or _MENTION_AS_SUBJECT.match(message)
            )
            text = privacy.strip_mentions_and_links(message) if is_complete else ""
            self._quotes[row] = text if _is_quotable(text) else None
        return self._quotes[row]

    def quote_sentences(self, row: int) -> list[str]:
        """Return the message's quotable sentences, each with at most one masked span."""
        text = _INNER_PLACEHOLDER.sub(MASK, self._texts[row][:MAX_EXCERPT_OFFSET])
        text = privacy.mask_personal_details(privacy.strip_mentions_and_links(text))
        sentences = _SENTENCE_END.split(self._vocabulary.mask_private_words(text))
        excerpts = (text for text in map(_trim_sentence, sentences) if text.count(MASK) <= 1)
        return [text for text in excerpts if any(map(str.isalpha, text)) and _is_quotable(text)]


def _is_quotable(text: str) -> bool:
    fits = 0 < len(text) <= MAX_ANCHOR_LENGTH
    return fits and not _NOISE.search(text) and not privacy.has_personal_details(text)


def _trim_sentence(sentence: str) -> str:
    """Drop a greeting, merge adjacent masks, drop those at either end, and truncate."""
    text = _GREETING.sub("", sentence).replace("...", MASK)
    text = _OUTER_MASK.sub("", _MASK_RUN.sub(MASK, text)).strip()
    return text if len(text) <= MAX_ANCHOR_LENGTH else text[:MAX_ANCHOR_LENGTH].rsplit(" ", 1)[0]
