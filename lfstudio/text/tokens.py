"""Tokenization into word ids, and counts over them. A text's tokens depend on that text alone."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
import regex

from lfstudio.core.arrays import BoolArray, IntArray, NamedArrays, concatenate_ranges, hash_texts
from lfstudio.core.cache import ArrayCache
from lfstudio.text.lexicon import UNSPACED_SCRIPTS, fold_text, lemmatize_words, load_lexicon

if TYPE_CHECKING:
    from scipy import sparse

_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]"
_RUN = rf"{_LETTER}[{_LETTER}\p{{M}}\u00ad\u200c\u200d]*+"
_TOKEN = regex.compile(
    rf"""
      (?i:https?://|www\.)[!-~]+
    | [A-Za-z0-9][A-Za-z0-9_.+-]{{0,63}}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++
    | @[A-Za-z0-9_]+ | __[A-Za-z_]{{1,30}}__ | &\#?\w{{2,6}};
    | \d++(?:[.,:]\d++)++
    | (?P<word>{_RUN}(?:['’‘ʼ`´]{_RUN})*+ | [{UNSPACED_SCRIPTS}]\p{{M}}*)
    | (?P<hyphen>(?<=\w)[-‐‑_](?=\w))
    | \X
    """,
    regex.VERBOSE | regex.V1,
)
# A word has a letter, and fewer digits than an order number or a booking code does.
_WORD = regex.compile(r"(?=.*\p{L})(?!(?:\D*+\d){3})[\p{L}\p{N}][\p{L}\p{N}\p{M}']*")
_CHUNK = re.compile(r"\S+")
_MAX_SPLIT_LENGTH = 60  # a longer run is a code or a blob, on which spaCy's patterns are slow

# A question can consist of stop words ("who are you"), but not of fewer than this.
_MIN_QUESTION_WORDS = 3
_GREETING_WORDS = """
    hi hii hiii hiya hey heyy heya hello helo hellooo howdy yo greetings dear sir madam guys folks
    team good great morning afternoon evening night day nice lovely weekend bye goodbye cheers
    regards thanks thank thankyou thanx thx ty tysm lot ok okay okey kk cool alright yes yeah yep
    yup no nope sure lol haha hmm oh pls plz
    hola buenos buenas días dias tardes noches gracias muchas adiós adios vale
    bonjour bonsoir salut merci beaucoup revoir hallo guten morgen abend danke vielen dank tschüss
    ciao buongiorno buonasera grazie olá oi obrigado obrigada bedankt hej tack
    привет здравствуйте спасибо مرحبا شكرا السلام عليكم 你 您 好 谢 謝 嗨
"""
GREETINGS = frozenset(_GREETING_WORDS.split())


@dataclass(frozen=True, eq=False)
class Tokens:
    """Tokenized texts in CSR layout: text `n` has the word ids `ids[offsets[n]:offsets[n + 1]]`.

    `words` is the sorted vocabulary, case-folded and with contractions expanded. `lemmas`,
    `is_stop` and `is_word` are parallel to it. Punctuation, numbers, links, handles and emoji are
    tokens but not words. A hyphen inside a word is dropped: "top-up" equals "top up".
    """

    words: list[str]
    lemmas: list[str]
    is_stop: BoolArray
    is_word: BoolArray
    ids: IntArray
    offsets: IntArray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def rows(self) -> IntArray:
        """The text index of each entry of `ids`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def lemma_ids(self) -> IntArray:
        return np.unique(np.array(self.lemmas, dtype=object), return_inverse=True)[1]

    def get_word_ids(self, row: int) -> IntArray:
        return self.ids[self.offsets[row] : self.offsets[row + 1]]

    def count_tokens(self, word_mask: BoolArray) -> IntArray:
        """Count, for each text, its tokens that `word_mask` selects from the vocabulary."""
        return np.bincount(self.rows[word_mask[self.ids]], minlength=len(self))

    def iterate_sentences(self) -> Iterator[list[str]]:
        for start, end in pairwise(self.offsets.tolist()):
            yield [self.words[id_] for id_ in self.ids[start:end].tolist()]


def tokenize_texts(texts: Sequence[str], language: str, cache: ArrayCache | None = None) -> Tokens:
    entry = (cache or ArrayCache()).get_or_compute(
        "tokens", (language, hash_texts(texts)), lambda: _compute_token_arrays(texts, language)
    )
    words, lemmas = json.loads(entry["vocabulary"].tobytes())
    return Tokens(words, lemmas, entry["is_stop"], entry["is_word"], entry["ids"], entry["offsets"])


def find_token_spans(text: str, language: str) -> list[tuple[int, int]]:
    return [
        (chunk.start() + start, chunk.start() + end)
        for chunk in _CHUNK.finditer(text)
        for _, start, end in _tokenize_chunk(chunk.group(), language)
    ]


def _compute_token_arrays(texts: Sequence[str], language: str) -> NamedArrays:
    """Tokenize each distinct whitespace-delimited chunk once."""
    chunk_ids: dict[str, int] = defaultdict(count().__next__)
    by_text = [list(map(chunk_ids.__getitem__, text.split())) for text in texts]
    chunks, text_offsets = _flatten_rows(by_text)

    by_chunk = [[word for word, *_ in _tokenize_chunk(chunk, language)] for chunk in chunk_ids]
    words = sorted(set(chain.from_iterable(by_chunk)))
    word_ids = dict(zip(words, count()))
    ids, chunk_offsets = _flatten_rows([[word_ids[word] for word in row] for row in by_chunk])

    stop_words = load_lexicon(language).stop_words
    vocabulary = json.dumps([words, lemmatize_words(words, language)]).encode()
    return {
        "vocabulary": np.frombuffer(vocabulary, np.uint8),
        "is_stop": np.array([word in stop_words for word in words], bool),
        "is_word": np.array([bool(_WORD.fullmatch(word)) for word in words], bool),
        "ids": ids[concatenate_ranges(chunk_offsets[chunks], chunk_offsets[chunks + 1])],
        "offsets": np.concatenate([[0], np.cumsum(np.diff(chunk_offsets)[chunks])])[text_offsets],
    }


def _flatten_rows(rows: list[list[int]]) -> tuple[IntArray, IntArray]:
    return np.fromiter(chain.from_iterable(rows), np.int32), np.cumsum([0, *map(len, rows)])


def _tokenize_chunk(chunk: str, language: str) -> list[tuple[str, int, int]]:
    tokens = []
    for match in _TOKEN.finditer(chunk):
        text, start = match.group(), match.start()
        if match.lastgroup == "word" and len(text) <= _MAX_SPLIT_LENGTH:
            for word, length in load_lexicon(language).split_word(text):
                tokens.append((word, start, start + length))
                start += length
        elif match.lastgroup != "hyphen":
            tokens.append((fold_text(text), start, match.end()))
    return [token for token in tokens if token[0]]


def find_substantive_rows(tokens: Tokens) -> BoolArray:
    """Return a mask without greetings, thanks, and texts too short to be a request."""
    is_greeting = np.array([word in GREETINGS for word in tokens.words], bool)
    is_letter = np.array([len(word) == 1 and word.isascii() for word in tokens.words], bool)
    is_content = tokens.is_word & ~tokens.is_stop & ~is_greeting & ~is_letter
    is_long = tokens.count_tokens(tokens.is_word) >= _MIN_QUESTION_WORDS
    has_greeting = tokens.count_tokens(is_greeting) > 0
    return (tokens.count_tokens(is_content) > 0) | (is_long & ~has_greeting)


def count_ngrams(
    tokens: Tokens,
    ngram_range: tuple[int, int] = (1, 1),
    min_messages: int = 1,
    stop_words: Literal["skip", "inside", "keep"] = "skip",
) -> tuple[sparse.csr_matrix, list[str]]:
    """Return the document-term matrix of lemma n-grams, and the terms in alphabetical order.

    A term is its n-gram's most frequent surface form. With `stop_words="skip"`, stop words, numbers
    and punctuation are removed first. With "keep", n-grams are contiguous words, so they work as
    keywords; "inside" also forbids a stop word at either end.
    """
    # CountVectorizer takes 2.7 times as long, 0.6 s to import, and doesn't track surface forms.
    from scipy import sparse

    ids, rows = tokens.ids, tokens.rows
    if stop_words == "skip":
        is_content = (tokens.is_word & ~tokens.is_stop)[ids]
        ids, rows = ids[is_content], rows[is_content]
    lemmas = tokens.lemma_ids[ids]
    is_word = tokens.is_word[ids]
    is_boundary = ~tokens.is_stop[ids] if stop_words == "inside" else is_word

    # Each occurrence has a start index, an id for its lemmas and an id for its surface form.
    starts = np.flatnonzero(is_word & is_boundary)
    grams: IntArray = np.zeros(len(starts), np.int64)
    forms = grams
    blocks, terms = [], []
    for size in range(1, ngram_range[1] + 1):
        ends = np.minimum(starts + size - 1, len(ids) - 1)
        fits = (starts + size <= len(ids)) & (rows[ends] == rows[starts]) & is_word[ends]
        starts, ends = starts[fits], ends[fits]
        _, grams = np.unique(grams[fits] * len(tokens.words) + lemmas[ends], return_inverse=True)
        _, forms = np.unique(forms[fits] * len(tokens.words) + ids[ends], return_inverse=True)
        if size >= ngram_range[0]:
            valid = np.flatnonzero(is_boundary[ends])
            counts = sparse.csr_matrix(
                (np.ones(len(valid), np.int32), (rows[starts[valid]], grams[valid])),
                shape=(len(tokens), grams[valid].max(initial=-1) + 1),
            )
            frequent = np.flatnonzero(counts.getnnz(axis=0) >= max(min_messages, 1))
            valid = valid[np.isin(grams[valid], frequent)]
            term_starts = starts[valid[_find_modal_forms(grams[valid], forms[valid])]]
            blocks.append(counts[:, frequent])
            term_ids = ids[term_starts[:, None] + np.arange(size)].tolist()
            terms += [" ".join([tokens.words[id_] for id_ in gram]) for gram in term_ids]
        # Apriori pruning: no extension of an infrequent n-gram is frequent.
        is_frequent = np.bincount(grams)[grams] >= min_messages
        starts, grams, forms = starts[is_frequent], grams[is_frequent], forms[is_frequent]

    order = sorted(range(len(terms)), key=terms.__getitem__)
    matrix = sparse.hstack(blocks, format="csr")[:, order].sorted_indices()
    return matrix, [terms[column] for column in order]


def _find_modal_forms(grams: IntArray, forms: IntArray) -> IntArray:
    """Return the index of each n-gram's most frequent surface form, ties in alphabetical order."""
    order = np.lexsort((forms, -np.bincount(forms)[forms], grams))
    return order[np.unique(grams[order], return_index=True)[1]]
