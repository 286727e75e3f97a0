"""Word lists by language: for stop words, contractions, lemmas and language detection."""

import heapq
import json
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import regex

from lfstudio.core.arrays import NamedArrays
from lfstudio.core.cache import get_user_cache
from lfstudio.core.errors import InputError
from lfstudio.core.hashing import compute_digest, hash_text
from lfstudio.text import spacy_rules

WordPart = tuple[str, int]  # a folded word, and the length of its span in the text

# Scripts without spaces between words are tokenized by character.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

_UNSPACED_GAP = regex.compile(rf"(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])")
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}\p{Emoji_Modifier}]")

_NEGATIONS = {
    "ar": "لا لم لن ليس ليست ما غير بدون",
    "da": "ikke ingen intet aldrig uden",
    "de": "nicht nichts nie niemals niemand nein ohne kein keine keinen keinem keiner keines",
    "en": "no not never none nor neither nobody noone nothing nowhere without",
    "es": "no ni nunca jamás nada nadie ningún ninguno ninguna sin tampoco",
    "fr": "ne n pas non jamais rien aucun aucune sans ni",
    "hi": "नहीं न मत",
    "it": "non no mai niente nulla nessun nessuno nessuna senza",
    "nb": "ikke ingen aldri uten",
    "nl": "niet geen nooit niets niemand zonder",
    "pl": "nie nigdy nic żaden bez",
    "pt": "não nao nem nunca nada ninguém nenhum nenhuma sem",
    "ru": "не нет ни никогда ничего без нельзя",
    "sv": "inte ej ingen inget inga aldrig utan",
    "tr": "değil yok hiç asla",
    "zh": "不 没 沒 无 無 未 别 非",
}
# spaCy's English lists are for prose. In a request ("top up", "change my name", "order id") these
# are content words.
_CONTENT_WORDS = {"en": "amount call due empty full move name top"}
_UNSPLIT_WORDS = {"en": "id wed"}
_MAX_LEMMATIZED_LENGTH = 40
_ENGLISH_LEMMAS = {"worse": "bad", "worst": "bad", "us": "us", "m": "be", "ve": "have"}

_SAMPLE_SIZE = 1_000
# Another language must be detected in this many distinct messages, in this fraction of them, and
# this many times as often as the project's. Lower values would reject mixed or telegraphic corpora.
_MIN_MESSAGES = 10
_MIN_FRACTION = 0.3
_MIN_RATIO = 3

_PREFIX_LENGTH = 400
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_NOT_PROSE = regex.compile(r"https?://\S+|[@#]\w+|__\w+__")

# Each language's name and its most frequent words in customer messages. spaCy's stop
# words would do, but loading them for every candidate takes seconds.
_BY_WORDS = {
    "en": ("English", "the my is to you and it of for not can how what have with this why was"),
    "es": ("Spanish", "el la los las de que qué mi mis para por una es en y cómo hoy del está"),
    "pt": ("Portuguese", "não meu minha de que para por uma um em você os da com é está foi"),
    "fr": ("French", "je le la les de que mon ma mes pas est une vous pour et ne ai des du en"),
    "it": ("Italian", "il la di che non mio mia per una è ho sono come della gli posso del"),
    "de": ("German", "ich der das nicht ist und mein meine ein eine wie kann habe mit zu wo"),
    "nl": ("Dutch", "ik de het een niet mijn en van voor hoe kan heb dat naar waar nog"),
    "sv": ("Swedish", "jag och inte det är att på för har kan en ett hur mitt"),
    "da": ("Danish", "jeg og ikke det er på har kan en af hvad hvordan mit mig"),
    "nb": ("Norwegian", "jeg og ikke det er på har kan en av hva hvordan mitt meg"),
    "fi": ("Finnish", "ja ei että minun olen miten voin mutta missä ole miksi onko"),
    "pl": ("Polish", "nie się jest na jak moje moja czy mogę że dla gdzie jeszcze"),
    "cs": ("Czech", "se na jak moje jsem není kde prosím mohu že proč můj"),
    "ro": ("Romanian", "nu și si este meu mea să cum pentru unde vreau în de la"),
    "tr": ("Turkish", "bir bu için nasıl değil mı neden benim nerede istiyorum yok ama"),
    "id": ("Indonesian", "saya tidak yang dan di ini bisa untuk apa belum sudah bagaimana"),
    "vi": ("Vietnamese", "tôi không của là có được và cho này bạn"),
}
# The most common language of each other script. Japanese comes first, as it also uses Han.
_BY_SCRIPT = {
    "ja": ("Japanese", r"[\p{Hiragana}\p{Katakana}]"),
    "zh": ("Chinese", r"\p{Han}"),
    "ko": ("Korean", r"\p{Hangul}"),
    "ar": ("Arabic", r"\p{Arabic}"),
    "he": ("Hebrew", r"\p{Hebrew}"),
    "ru": ("Russian", r"\p{Cyrillic}"),
    "el": ("Greek", r"\p{Greek}"),
    "hi": ("Hindi", r"\p{Devanagari}"),
    "bn": ("Bengali", r"\p{Bengali}"),
    "ta": ("Tamil", r"\p{Tamil}"),
    "th": ("Thai", r"\p{Thai}"),
}
_MARKERS = {code: frozenset(words.split()) for code, (_, words) in _BY_WORDS.items()}
_NAMES = {code: entry[0] for code, entry in (*_BY_WORDS.items(), *_BY_SCRIPT.items())}


@dataclass(frozen=True)
class Lexicon:
    """A language's stop words, without negations, and the rules of spaCy's tokenizer."""

    stop_words: frozenset[str]
    special_cases: Mapping[str, list[WordPart]]
    patterns: Mapping[str, str]

    def split_word(self, word: str) -> list[WordPart]:
        """Split a run of letters, digits and apostrophes."""
        lowered = word.lower().translate(_APOSTROPHES)
        if lowered not in self.special_cases and (lowered.isalpha() or len(lowered) != len(word)):
            return [(fold_text(word), len(word))]
        return self._split_affixes(lowered)

    def _split_affixes(self, word: str) -> list[WordPart]:
        """spaCy's algorithm, without its import: strip prefixes and suffixes, split at infixes."""
        if word in self.special_cases:
            return self.special_cases[word]
        if re.match(self.patterns["token_match"], word):
            return [_make_part(word)]
        if (match := re.search(self.patterns["prefix_search"], word)) and match[0]:
            return [_make_part(match[0]), *self._split_affixes(word[match.end() :])]
        if (match := re.search(self.patterns["suffix_search"], word)) and match[0]:
            return [*self._split_affixes(word[: match.start()]), _make_part(match[0])]
        infixes = re.finditer(self.patterns["infix_finditer"], word)
        boundaries = sorted({0, len(word)}.union(*(match.span() for match in infixes)))
        return [_make_part(word[start:end]) for start, end in pairwise(boundaries)]


def _make_part(text: str, length: int | None = None) -> WordPart:
    return fold_text(text).strip("'"), length or len(text)


def fold_text(text: str) -> str:
    """Normalize case, apostrophes and Unicode forms."""
    if text.isascii():
        return text.lower()
    visible = _INVISIBLE.sub("", text.translate(_APOSTROPHES))
    # Folding the Turkish "İ" leaves a combining dot that nobody types.
    return unicodedata.normalize("NFKC", visible).casefold().replace("i\u0307", "i").strip()


def join_words(words: Iterable[str]) -> str:
    """Join with spaces, except between characters of an unspaced script."""
    return _UNSPACED_GAP.sub("", " ".join(words))


def get_negations(language: str) -> frozenset[str]:
    return frozenset(_NEGATIONS.get(language, "").split())


@cache
def load_lexicon(language: str) -> Lexicon:
    """Read through the user's cache, since importing spaCy takes longer than most commands."""
    entry = get_user_cache("text").get_or_compute(
        f"lexicon-{compute_digest(language)}", (), lambda: _export_rules(language)
    )
    rules = json.loads(entry["rules"].tobytes())
    special_cases = {
        word: [_make_part(*part) for part in parts] if len(parts) > 1 else [_make_part(word)]
        for word, parts in rules["special_cases"].items()
    }
    special_cases |= {word: [_make_part(word)] for word in _UNSPLIT_WORDS.get(language, "").split()}
    content_words = get_negations(language).union(_CONTENT_WORDS.get(language, "").split())
    stop_words = {fold_text(word).strip("'") for word in rules["stop_words"]} - content_words
    return Lexicon(frozenset(stop_words), special_cases, rules["patterns"])


def _export_rules(language: str) -> NamedArrays:
    output = subprocess.check_output([sys.executable, "-P", spacy_rules.__file__, language])
    if json.loads(output) is None:
        message = f"{language!r} is not a language code that spaCy knows."
        hint = "Give a code such as en, es, de, fr or zh with --language, or xx for any other."
        raise InputError(message, code="language_unknown", hint=hint, language=language)
    return {"rules": np.frombuffer(output, np.uint8)}


def lemmatize_words(words: Iterable[str], language: str) -> list[str]:
    """Lemmatize folded words without context. A language without a dictionary keeps its words."""
    import simplemma
    import Stemmer
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    def look_up_lemma(word: str) -> str:
        if len(word) > _MAX_LEMMATIZED_LENGTH or not word[:1].isalpha():
            return word
        return fold_text(simplemma.lemmatize(word, language))

    if language != "en":
        return list(map(look_up_lemma, words) if language in SUPPORTED_LANGUAGES else words)
    stem = Stemmer.Stemmer("english").stemWord
    return [
        _ENGLISH_LEMMAS.get(word) or _strip_suffix(look_up_lemma(word), stem, simplemma.is_known)
        for word in words
    ]


def _strip_suffix(lemma: str, stem: Callable[[str], str], is_known: Callable[..., bool]) -> str:
    """Remove the inflections that the dictionary leaves: "booking", "cancell", unknown plurals.

    The Snowball stemmer only confirms a shorter form. Alone it would merge "custom" and "customer".
    """
    if lemma.endswith(("ing", "ed")):
        root = lemma[:-3] if lemma.endswith("ing") else lemma[:-2]
        candidates = [root, root + "e", root[:-1]]
    elif lemma.endswith(("ell", "ings")):
        candidates = [lemma[:-1]]
    elif lemma.endswith("s") and len(lemma) > 4 and not is_known(lemma, "en"):
        return lemma[:-1] if stem(lemma) == stem(lemma[:-1]) else lemma
    else:
        return lemma
    for candidate in candidates:
        if stem(candidate) == stem(lemma) and is_known(candidate, "en"):
            return _strip_suffix(candidate, stem, is_known)
    return lemma


def check_language(texts: Iterable[str], language: str) -> None:
    """Raise InputError if the texts are clearly in another language. Accept an unlisted code."""
    if language not in _NAMES:
        return
    sample = heapq.nsmallest(_SAMPLE_SIZE, set(texts), key=hash_text)
    counts = Counter(code for text in sample for code in _detect_languages(text))
    code = max(_NAMES, key=counts.__getitem__)
    min_count = max(_MIN_MESSAGES, _MIN_FRACTION * len(sample), _MIN_RATIO * counts[language])
    if counts[code] >= min_count:
        raise InputError(
            f"These messages look like {_NAMES[code]}, but the project's language is "
            f"{_NAMES[language]}, so its stop words and encoder wouldn't fit them.",
            code="language_mismatch",
            hint=f"Start the project with --language {code}, or with --language xx for a mix of "
            "languages.",
            language=language,
            detected=code,
        )


def _detect_languages(text: str) -> list[str]:
    """Return the languages that tie for the best match, or none if no marker matches."""
    words = _WORD.findall(fold_text(_NOT_PROSE.sub(" ", text[:_PREFIX_LENGTH])))
    non_ascii = "".join(word for word in words if not word.isascii())
    for code, (_, script) in _BY_SCRIPT.items():
        # Latin words are longer, and occur in messages of every script.
        if non_ascii and 4 * len(regex.findall(script, non_ascii)) > sum(map(len, words)):
            return [code]
    hits = {code: len(markers.intersection(words)) for code, markers in _MARKERS.items()}
    max_hits = max(hits.values())
    return [code for code, count in hits.items() if count == max_hits > 0]
