"""Rule-based phrase and clause boundaries. spaCy's parsers would need a model per language."""

import re
from collections.abc import Sequence
from functools import cache

from lfstudio.text.lexicon import load_lexicon


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# English has its own lists, since general stop words include "top up" and "show".
_FUNCTION_WORDS = _parse_words(
    """a an the my your our this of for to in on at by with from via into and or is are was were
    been has have did does not no up out off back down still"""
)
_NEGATIONS = _parse_words("not no never")
_PARTICLES = _parse_words("up out off back down")
_PHRASAL_VERBS = _parse_words(
    "log logged logging sign signed signing check checked checking turn turns switch carry"
)
_FILLER_WORDS = _parse_words(
    """i me you he she it we they him her them us his its their theirs mine yours myself yourself
    that these those there here what when where why how who whom whose which whether if but so
    because as than then while since until though although about after before during over under
    again also just yet already now ever even very really too quite only always anymore am be being
    had having do doing done can could will would shall should may might must s m d ll ve re u ur im
    some any all each every both either other another such much many more most less few one ones
    something anything nothing everything someone anyone somebody anybody else somewhere anywhere
    please pls plz thanks thank hi hello hey yes ok okay sorry sure well guys
    need needs needed want wants wanted like know tell told say says said think thought let lets
    help get gets got getting go goes going gone went make makes made try tried trying tries
    give gave given see saw seen seem seems look looks looking able possible way thing things
    today yesterday tomorrow ago lot bit kind sort without through between within around per
    take takes took taken taking use used using put keep keeps come comes coming came
    monday tuesday wednesday thursday friday saturday sunday morning afternoon evening tonight
    couple several"""
)
_ENGLISH_STOP_WORDS = _FILLER_WORDS | _FUNCTION_WORDS | _NEGATIONS

# A shorter segment is a name, a location or a greeting, and joins the preceding clause.
MIN_CLAUSE_WORDS = 3
# Later segments join the last clause, so a long e-mail costs no more than a few messages.
MAX_CLAUSES = 8
_CONNECTIVES = {
    "da": "og|også|men|derudover",
    "de": "und|außerdem|sowie|aber|dann",
    "en": "and|also|plus|but|then|as well as|additionally|btw",
    "es": "y|también|además|pero|luego",
    "fr": "et|aussi|puis|mais|ensuite",
    "it": "e|anche|inoltre|ma|poi",
    "nb": "og|også|men|dessuten",
    "nl": "en|ook|maar|daarnaast",
    "pl": "i|oraz|także|ale",
    "pt": "e|também|mas|depois",
    "ru": "и|также|но|ещё|потом",
    "sv": "och|också|men|dessutom",
    "tr": "ve|ayrıca|ama",
}
_PUNCTUATION = r"(?<![.,;!?؟،])[.,;!?؟،]++(?=\s)|[。，；！？\n]++"
# In scripts without spaces, a character counts as a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\w[\w'’]*")


def is_content_word(word: str, language: str) -> bool:
    if language == "en":
        return len(word) > 1 and word not in _ENGLISH_STOP_WORDS
    return word not in load_lexicon(language).stop_words


def is_well_formed_phrase(words: Sequence[str], language: str) -> bool:
    """Tell a phrase of folded words ("card delivery") from a fragment ("refund in")."""
    if language != "en" or len(words) == 1:
        return is_content_word(words[0], language) and is_content_word(words[-1], language)
    first = words[1] if words[0] in _NEGATIONS else words[0]
    if words[-1] in ("in", "on"):
        has_valid_end = words[-2] in _PHRASAL_VERBS
    else:
        has_valid_end = is_content_word(words[-2] if words[-1] in _PARTICLES else words[-1], "en")
    is_connected = all(w in _FUNCTION_WORDS or is_content_word(w, "en") for w in words[1:-1])
    return is_content_word(first, "en") and is_connected and has_valid_end


def split_clauses(text: str, language: str) -> list[str]:
    """Split at sentence ends, commas and connectives. Without a boundary, return `[text]`.

    >>> split_clauses("I want to return my order and ask for a refund", "en")
    ['I want to return my order', 'ask for a refund']
    """
    clauses: list[list[int]] = []
    clause_start = segment_start = 0
    boundaries = [match.span() for match in _compile_boundaries(language).finditer(text)]
    for end, next_start in [*boundaries, (len(text), len(text))]:
        word_count = len(_WORD.findall(text, segment_start, end))
        if word_count >= MIN_CLAUSE_WORDS and len(clauses) < MAX_CLAUSES:
            clauses.append([clause_start, end])
        elif word_count and clauses:
            clauses[-1][1] = end
        segment_start = next_start
        if clauses:
            clause_start = next_start
    return [text[start:end].strip() for start, end in clauses] if len(clauses) > 1 else [text]


@cache
def _compile_boundaries(language: str) -> re.Pattern[str]:
    words = _CONNECTIVES.get(language)
    return re.compile(rf"{_PUNCTUATION}|\b(?:{words})\b" if words else _PUNCTUATION, re.IGNORECASE)
