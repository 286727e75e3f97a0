"""Keyword and regex matching over a batch, each through an inverted index.

A keyword phrase matches consecutive lemmas. A pattern runs in the `regex` package, which has a
timeout; Python's own parser supplies the literals that any match contains, as a prefilter.
"""

import re
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, reduce
from itertools import chain, count, groupby
from re import _parser  # type: ignore[attr-defined]
from types import MappingProxyType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import regex

from lfstudio.core.arrays import NO_INDICES, BoolArray, IntArray, sort_unique
from lfstudio.core.errors import LFError
from lfstudio.embedding.batch import Batch
from lfstudio.text.tokens import find_token_spans, tokenize_texts

type Variants = Mapping[str, tuple[str, ...]]
type Lemmas = tuple[str, ...]
type Slot = tuple[Lemmas, ...]  # the alternatives for one part of a phrase

NO_VARIANTS: Variants = MappingProxyType({})
_SEPARATOR_ID = 0  # follows each text, so that no phrase spans two texts

# CPU seconds. A message over LONG_MESSAGE_LENGTH characters gets proportionally more, as ".*" is
# quadratic. A batch gets its longest message's timeout plus the timeout for its total length.
TIMEOUT_PER_MESSAGE = 2.0
LONG_MESSAGE_LENGTH = 10_000
TIMEOUT_PER_MILLION_CHARACTERS = 3.0
MAX_UNROLLED_SIZE = 20_000  # `regex` expands counted repeats in memory
_MIN_INDEXED_CHARACTERS = 1_000  # fewer are faster to search than to index
_MIN_LITERAL_BYTES = 3  # a shorter literal is in too many words to be selective

# Unlike Python, `regex` parses "{e<=1}" as fuzzy matching and "[[:alpha:]]" as a POSIX class, and
# the two differ in verbose mode.
_AMBIGUOUS_SYNTAX = re.compile(r"\{(?![\d,]+\})|\[:|\(\?[a-z]*x")
_REPEAT_OPCODES = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)
_warnings_lock = threading.Lock()  # concurrent `catch_warnings` could leave all warnings off


def cache_per_batch[T](compute: Callable[[Batch], T]) -> Callable[[Batch], T]:
    """Memoize `compute(batch)` for the batch's lifetime. The result must not refer to the batch."""
    results: WeakKeyDictionary[Batch, T] = WeakKeyDictionary()

    def get_result(batch: Batch) -> T:
        if batch not in results:
            results[batch] = compute(batch)
        return results[batch]

    return get_result


class InvertedIndex:
    """The positions in `term_ids` of each id below `term_count`."""

    def __init__(self, term_ids: IntArray, term_count: int) -> None:
        # NumPy radix-sorts 16-bit integers, which is ten times faster.
        narrow_ids = term_ids.astype(np.min_scalar_type(term_count))
        self._positions = np.argsort(narrow_ids, kind="stable").astype(np.int32)
        self._offsets = [0, *np.cumsum(np.bincount(term_ids, minlength=term_count)).tolist()]

    def get_positions(self, term_ids: Iterable[int]) -> IntArray:
        offsets = self._offsets
        postings = (self._positions[offsets[id_] : offsets[id_ + 1]] for id_ in term_ids)
        return np.concatenate([NO_INDICES, *postings])


def find_phrase_rows(
    batch: Batch, phrases: Iterable[str], variants: Variants = NO_VARIANTS
) -> IntArray:
    """Return the ascending rows that contain any of `phrases`."""
    ends = [ends for _, ends in _find_occurrences(batch, phrases, variants) if len(ends)]
    return sort_unique(_get_lemma_index(batch).rows[np.concatenate(ends)]) if ends else NO_INDICES


def find_phrase_spans(
    message: Batch, phrases: Iterable[str], variants: Variants = NO_VARIANTS
) -> list[tuple[int, int]]:
    """Return the character spans of `phrases` in a batch of one text."""
    token_spans = find_token_spans(message.texts[0], message.context.language)
    spans = {
        (token_spans[start][0], token_spans[end - 1][1])
        for starts, ends in _find_occurrences(message, phrases, variants)
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    }
    return sorted(spans)


def select_phrases_containing(word: str, phrases: Iterable[str], language: str) -> tuple[str, ...]:
    """Return the phrases that have all lemmas of `word`: those that its variants can affect."""
    lemmas = set(_lemmatize_text(word, language))
    return tuple(phrase for phrase in phrases if lemmas.issubset(_lemmatize_text(phrase, language)))


class _LemmaIndex:
    """A positional index of a batch as one stream of lemma ids."""

    def __init__(self, batch: Batch) -> None:
        tokens = batch.tokens
        self._ids = {lemma: id_ for id_, lemma in enumerate(dict.fromkeys(tokens.lemmas), start=1)}
        ids_by_word = np.array([self._ids[lemma] for lemma in tokens.lemmas], np.int32)
        self._stream = np.insert(ids_by_word[tokens.ids], tokens.offsets[1:], _SEPARATOR_ID)
        self._index = InvertedIndex(self._stream, len(self._ids) + 1)
        self.rows = np.repeat(np.arange(len(tokens), dtype=np.int32), np.diff(tokens.offsets) + 1)

    def find_phrase(self, slots: tuple[Slot, ...]) -> tuple[IntArray, IntArray]:
        """Return the start and the exclusive end in the stream of each occurrence."""
        id_slots = []
        for slot in slots:
            options = [option for option in slot if all(lemma in self._ids for lemma in option)]
            if not options:
                return NO_INDICES, NO_INDICES
            id_slots.append([[self._ids[lemma] for lemma in option] for option in options])
        first_ids = {option[0] for option in id_slots[0]} if id_slots else ()
        starts = ends = self._index.get_positions(first_ids)
        for id_slot in id_slots:
            matches = [self._extend_matches(starts, ends, ids) for ids in id_slot]
            starts, ends = (np.concatenate(side) for side in zip(*matches, strict=True))
        return starts, ends

    def _extend_matches(
        self, starts: IntArray, ends: IntArray, lemma_ids: list[int]
    ) -> tuple[IntArray, IntArray]:
        for lemma_id in lemma_ids:
            is_match = self._stream[ends] == lemma_id
            starts, ends = starts[is_match], ends[is_match] + 1
        return starts, ends


_get_lemma_index = cache_per_batch(_LemmaIndex)


def _find_occurrences(
    batch: Batch, phrases: Iterable[str], variants: Variants
) -> list[tuple[IntArray, IntArray]]:
    variant_items = tuple(variants.items())
    parsed = (_parse_phrase(phrase, variant_items, batch.context.language) for phrase in phrases)
    return [_get_lemma_index(batch).find_phrase(slots) for slots in parsed]


@lru_cache(maxsize=2**15)
def _parse_phrase(
    phrase: str, variants: tuple[tuple[str, tuple[str, ...]], ...], language: str
) -> tuple[Slot, ...]:
    """Split a phrase into slots: each longest word sequence with variants, and each other word."""
    alternatives: dict[Lemmas, list[Lemmas]] = defaultdict(list)
    for words, texts in variants:
        options = [_lemmatize_text(text, language) for text in texts]
        alternatives[_lemmatize_text(words, language)] += options
    slots = []
    remainder = _lemmatize_text(phrase, language)
    while remainder:
        prefixes = [key for key in alternatives if key and remainder[: len(key)] == key]
        prefix = max(prefixes, key=len, default=remainder[:1])
        slots.append(tuple(filter(None, dict.fromkeys([prefix, *alternatives.get(prefix, [])]))))
        remainder = remainder[len(prefix) :]
    return tuple(slots)


@lru_cache(maxsize=2**15)
def _lemmatize_text(text: str, language: str) -> Lemmas:
    tokens = tokenize_texts([text], language)
    return tuple(tokens.lemmas[word_id] for word_id in tokens.ids)


def find_pattern_rows(batch: Batch, pattern: str) -> IntArray:
    """Return the ascending rows that match `pattern`, or raise LFError on a timeout."""
    compiled, tree = compile_pattern(pattern)
    max_length, total_length = _measure_lengths(batch)
    candidate_rows: Iterable[int] = range(len(batch))
    if total_length >= _MIN_INDEXED_CHARACTERS:
        candidate_rows = np.flatnonzero(_get_substring_index(batch).find_candidates(tree)).tolist()
    timeout = _get_timeout(max_length) + TIMEOUT_PER_MILLION_CHARACTERS * total_length / 1e6
    deadline = time.process_time() + timeout
    rows = []
    for searched_count, row in enumerate(candidate_rows, start=1):
        text = batch.texts[row]
        try:
            if compiled.search(_mask_variation_selectors(text), timeout=_get_timeout(len(text))):
                rows.append(row)
        except TimeoutError:
            raise _create_timeout_error(pattern, text) from None
        if searched_count % 8 == 0 and time.process_time() > deadline:
            raise _create_timeout_error(pattern, text)
    return np.array(rows, np.int32)


def find_pattern_spans(text: str, pattern: str) -> list[tuple[int, int]]:
    compiled, _ = compile_pattern(pattern)
    try:
        hits = compiled.finditer(_mask_variation_selectors(text), timeout=_get_timeout(len(text)))
        return [hit.span() for hit in hits]
    except TimeoutError:
        raise _create_timeout_error(pattern, text) from None


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str) -> tuple[Any, Any]:
    """Return the compiled pattern and Python's parse tree, which is empty for ambiguous syntax."""
    try:
        with _warnings_lock, warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(pattern)
        if _measure_unrolled_size(tree) > MAX_UNROLLED_SIZE:
            raise LFError(f"The pattern `{pattern[:80]}` is too large. Use smaller repeat counts.")
        flags = regex.IGNORECASE | regex.VERSION0
        compiled = regex.compile(_mask_variation_selectors(pattern), flags)
    except (re.error, regex.error, OverflowError, RecursionError, ValueError) as error:
        raise LFError(f"The pattern `{pattern[:80]}` isn't valid: {error}.") from error
    return compiled, [] if _AMBIGUOUS_SYNTAX.search(pattern) else tree


def _measure_unrolled_size(node: Any) -> int:
    """Count the nodes of a parse tree, with each repeat expanded to its minimum count."""
    if isinstance(node, _parser.SubPattern):
        sizes = ((opcode, value, _measure_unrolled_size(value)) for opcode, value in node)
        return sum(
            max(value[0], 1) * size if opcode in _REPEAT_OPCODES else 1 + size
            for opcode, value, size in sizes
        )
    return sum(map(_measure_unrolled_size, node)) if isinstance(node, tuple | list) else 0


def _mask_variation_selectors(text: str) -> str:
    """`regex` counts U+FE0F, which ends many emoji, as a word character. U+2060 is none."""
    return text.replace("\ufe0f", "\u2060")


def _get_timeout(text_length: int) -> float:
    return TIMEOUT_PER_MESSAGE * max(1, text_length / LONG_MESSAGE_LENGTH)


@cache_per_batch
def _measure_lengths(batch: Batch) -> tuple[int, int]:
    return max(map(len, batch.texts), default=0), sum(map(len, batch.texts))


def _create_timeout_error(pattern: str, text: str) -> LFError:
    return LFError(
        f"The pattern `{pattern[:80]}` took too long and was stopped at the message {text[:80]!r}. "
        "Look for a nested repeat, as in (\\w+\\s?)+, or replace .* with .{0,80}."
    )


def _fold_case(text: str) -> str:
    """Map characters that match case-insensitively, the four Turkish i's too, to one string."""
    return text.casefold().replace("ı", "i").replace("\u0307", "")


class _SubstringIndex:
    """An index of a batch's whitespace-separated words, searchable by substring."""

    def __init__(self, batch: Batch) -> None:
        word_ids: dict[str, int] = defaultdict(count().__next__)
        row_ids = [list(map(word_ids.__getitem__, _fold_case(t).split())) for t in batch.texts]
        self._row_count = len(batch)
        self._rows = np.repeat(np.arange(len(batch), dtype=np.int32), list(map(len, row_ids)))
        stream = np.fromiter(chain.from_iterable(row_ids), np.int32)
        self._index = InvertedIndex(stream, len(word_ids))
        self._vocabulary = " ".join(word_ids)
        self._word_ends = np.cumsum([len(word) + 1 for word in word_ids])

    def find_candidates(self, tree: Any) -> BoolArray:
        """Return a mask that is False for the rows that can't match a parse tree."""
        return reduce(np.logical_and, self._iter_conditions(tree), np.ones(self._row_count, bool))

    def _iter_conditions(self, tree: Any) -> Iterator[BoolArray]:
        for is_literal, nodes in groupby(tree, key=lambda node: node[0] is _parser.LITERAL):
            if is_literal:
                for literal in _fold_case("".join(chr(code) for _, code in nodes)).split():
                    if len(literal.encode(errors="replace")) >= _MIN_LITERAL_BYTES:
                        yield self._find_literal(literal)
                continue
            for opcode, value in nodes:
                is_required_repeat = opcode in _REPEAT_OPCODES and value[0] > 0
                if opcode is _parser.BRANCH:
                    yield reduce(np.logical_or, map(self.find_candidates, value[1]))
                elif opcode is _parser.ATOMIC_GROUP:
                    yield self.find_candidates(value)
                elif opcode in (_parser.SUBPATTERN, _parser.ASSERT) or is_required_repeat:
                    yield self.find_candidates(value[-1])

    def _find_literal(self, literal: str) -> BoolArray:
        offsets = [hit.start() for hit in re.finditer(re.escape(literal), self._vocabulary)]
        word_ids = np.searchsorted(self._word_ends, offsets, side="right")
        mask = np.zeros(self._row_count, bool)
        mask[self._rows[self._index.get_positions(set(word_ids.tolist()))]] = True
        return mask


_get_substring_index = cache_per_batch(_SubstringIndex)
