"""Detection of personal details, to keep them out of LF modules, which are committed to git.

The patterns favour recall: a false positive costs little, since another message can be quoted.
"""

import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import groupby
from operator import itemgetter

import regex

MASK = "…"

_NAME = r"(?-i:\p{Lu}\p{Ll}[\p{L}'’-]{0,30})"
_FULL_NAME = rf"{_NAME}(?:\ (?:{_NAME}|(?-i:\p{{Lu}})\b\.?|van|von|der?|la)){{0,3}}"
_ANY_NAME = r"\p{L}[\p{L}'’.-]{0,30}(?:\ \p{L}[\p{L}'’.-]{0,30}){0,2}"
_DIGIT_WORD = r"(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple)"
_STREET = (
    "street|st|road|rd|avenue|ave|boulevard|blvd|lane|ln|drive|dr|court|ct|close|crescent|terrace"
    "|place|pl|square|sq|way|parkway|pkwy|highway|hwy|circle|gardens|grove|row|mews|trail|hill"
)
# After a number these make it a quantity, as in "2 hour drive" or "3 times in a row".
_NOT_A_STREET = (
    r"(?:minutes?|mins?|hours?|hrs?|days?|weeks?|months?|years?|times|miles?|[ap]m|[gtm]b"
    r"|an?|the|to|in|on|of|is|and|or|for|my|one|this|that)\b"
)
_RELATIVE = (
    "wife|husband|partner|son|daughter|mother|mom|mum|father|dad|sister|brother|friend|colleague"
)
_ROLE = "agents?|attendants?|captain|officer|pilot|driver|rep|employees?|manager|supervisor"
# What follows "I am" or "this is" in a message typed without capitals, and is not a name.
_NOT_A_NAME = (
    r"(?:\w+(?:ing|ed|ous|ble|ful|ish|ive|ent|ic|al)|an?|the|my|not|no|so|very|still|on|in|at|it"
    r"|new|here|there|sorry|sure|back|late|stuck|wrong|me|ok|okay|fine|good|bad|done|right|true"
    r"|angry|happy|unhappy|upset|crazy|great|lost|broken|also|just|now|really|too|out|all|what)\b"
)

_CONTACTS = (
    r"[\w.+-]{1,64}\ ?[@]\ ?[\w-]{1,63}\.[a-z][\w.-]{1,80}",
    r"[\w.+-]{0,64}@\w[\w.-]{0,80}",
    r"\b[\w.+-]{1,64}\ ?[(\[]?\ ?\bat\b\ ?[)\]]?\ ?[\w-]{1,63}\ ?[(\[]?\ ?\bdot\b\W{0,3}\w{2,10}",
    r"\b[\w.+-]{1,64}\W{1,3}(?:at\W{1,3})?(?:gmail|hotmail|yahoo|outlook|icloud)\W{1,3}co\w?\b",
    r"(?:https?://|www\.)\S++",
    r"\b[\w-]{1,63}\.[a-z]{2,6}/[\w@~]\S*+",
    r"""\b(?:user\ ?name|handle|user\ id|gamertag|instagram|insta|skype|password|passcode|pin|cvv)
        (?:\ is\ |\ ?[:=]\ ?)(?=\S{0,30}[\d_]|\w{1,30}\.\w)\S++""",
)
_SPELLED_CODES = (
    r"""\b(?:booking|reservation|confirmation|conf|locator|pnr|ref|reference|code)
        (?:\ (?:number|no|code|ref))?(?:\ is)?[\ .:\#]{1,3}(?-i:[A-Z]{5,8})\b""",
    r"(?-i:(?<![\w\#])(?=[A-Z]{0,2}[B-DF-HJ-NP-TV-XZ]{4}|[A-Z]{0,5}[QXZJ])[A-Z]{6}\b)",
    rf"\b{_DIGIT_WORD}(?:[\ ,-]{{1,2}}{_DIGIT_WORD}\b){{3,}}+",
)
_PEOPLE = (
    rf"""\b(?:my|his|her|(?:{_RELATIVE})['’]?s)\ (?:(?:full|first|last|maiden)\ )?(?:sur)?name
        (?:\ is|['’]?s|:)\ (?!(?:mis)?spel|incorrect|missing|different|{_NOT_A_NAME}){_ANY_NAME}""",
    rf"\bname\ ?:\ ?{_ANY_NAME}",
    rf"""\b(?:hi|hello|hey)\W{{1,3}}(?:there\W{{1,3}})?(?:i\ am|i['’]?m|this\ is|it['’]s)
        \ (?!{_NOT_A_NAME})\p{{L}}++(?:\ \p{{L}}++)?(?=\ ?(?:[,.!]|$|and\b|from\b|here\b|i\b))""",
    rf"""\b(?:i\ am|i['’]?m|this\ is)\ (?!{_NOT_A_NAME})\p{{L}}++\ (?!{_NOT_A_NAME})\p{{L}}++
        (?=,|\ (?:and\ (?:i|my)|from|here|speaking)\b)""",
    rf"""\b(?:me\ llamo|mi\ nombre\ es|je\ m['’]appelle|mein\ name\ ist|ich\ hei(?:ß|ss)e|mi\ chiamo
        |meu\ nome\ é|me\ chamo|mijn\ naam\ is|меня\ зовут|اسمي)\ {_ANY_NAME}""",
    r"(?:我叫|我的名字[是叫])\w{1,4}",
    rf"(?:^|(?<=[,.!]\ )){_FULL_NAME}\ (?:here|speaking)\b(?=[,.!:]|\ from)",
    rf"\b(?:mr|mrs|ms|mx|sra?|herr|frau|mme)\.?\ {_ANY_NAME}",
    rf"""\b(?:regards|sincerely|faithfully|best\ wishes|yours\ truly|saludos|cordialement|grüßen?)
        [,.!]?\s{{1,4}}(?!to\b){_ANY_NAME}""",
    rf"\b(?:thanks|thank\ you|cheers),\s{{1,4}}(?!bye|please|guys|{_NOT_A_NAME})\p{{L}}++$",
)
_ADDRESSES = (
    rf"\b{_NAME}\ (?:street|road|avenue|ave|boulevard|blvd|lane|crescent|terrace)\b",
    rf"\b(?:calle|avenida|rue|rua|piazza|via(?=\ {_NAME}\ ?,?\ \d))\ {_ANY_NAME}(?:,?\ \d{{1,4}})?",
    rf"""\b(?:i\ live\ at|my\ (?:new\ |home\ )?address(?:\ is|:))\ (?!{_NOT_A_NAME}|inco)
        [^.!?\n]{{1,60}}""",
)
# Each of these needs a digit, and each of the next a capitalised word that is not the first.
_WITH_A_DIGIT = (
    r"\b[a-z]{2}\d\d(?:\ ?[a-z\d]{4}){3,7}(?:\ ?\d{1,3})?\b(?<=\d.{0,6})",
    r"(?<![\d$€£¥.,])\+?\(?\d(?:[\ ().\-/–]{0,3}\d){6,}+",
    r"(?<![\d$€£¥])\d{5,}+(?!\ ?(?:dollars|euros|pounds|usd|eur|miles|points)\b)",
    r"\b\d{1,2}(?P<gap>[./-])\d{1,2}(?P=gap)\d\d\b",
    r"""\b(?=[a-z]{0,20}\d)(?=\d{0,20}[a-z])
        (?!\d{1,4}(?:st|nd|rd|th|[ap]m|[kmgt]b|hrs?|usd|eur|gbp)\b|i(?:phone|os|pad))
        (?!\d{1,3}(?:mins|minutes|hours|days|weeks|months|years|times)\b)
        [a-z\d]{6,}+\b""",
    r"\b(?-i:[A-Z]{1,4})-\d{3,}[\w-]*+",
    r"""(?:\b(?:ending|ends)(?:\ (?:in|with))?|\blast\ (?:4|four)(?:\ digits)?(?:\ (?:are|is))?
        |[*x•]{3})[\ :-]{0,2}\d{3,4}\b""",
    r"""\b(?:account|acct|card|order|booking|ticket|case|claim|policy|invoice|member|customer|ref
        |reference|confirmation|id|pin|cvv|cvc|code|ext)
        (?:\ (?:number|no|num|id|code))?(?:\ is)?[\ .:\#]{1,3}\d{3,}[\w-]*+""",
    r"\b(?:born|birthday\ is|date\ of\ birth|dob)\b[^.!?\n]{0,20}?\d[\w\ ,/.-]{0,12}",
    rf"\b\d{{1,5}}[a-z]?,?(?:\ (?!{_NOT_A_STREET})[\w'.]{{1,20}}){{1,3}}\ (?:{_STREET})\b",
    r"\b\w{2,30}(?:stra(?:ß|ss)e|str\.|weg|platz|gasse|allee|straat|laan|gatan)\ \d{1,4}",
    r"\b(?:p\.?\ ?o\.?\ box|apt|apartment|flat|suite)\.?\ \#?\d{1,5}[a-z]?\b",
    r"\b[a-z]{1,2}\d[a-z\d]?\ \d[abd-hjlnp-uw-z]{2}\b(?<![ap]m|hr|st|nd|rd|th|[gt]b)",
    r"\b[a-z]\d[a-z]\ \d[a-z]\d\b",
)
_WITH_A_CAPITAL = (
    rf"\b(?:name(?:\ is|\ of|:|['’]s)?|named|call\ me)\ {_FULL_NAME}",
    rf"\b(?:i\ am|i['’]?m|this\ is|soy|je\ suis|ich\ bin|hier\ ist|sono)\ {_FULL_NAME}",
    rf"\b(?:dr\.?|miss|spoke\ (?:to|with)|{_RELATIVE}|{_ROLE}),?\ {_FULL_NAME}",
    rf"\b(?:thanks|thank\ you|kudos|shout\W?out)\ to\ {_FULL_NAME}",
    rf"""\b(?:thanks|thank\ you|thx|cheers|best|gracias|merci|danke)[,.!]{{0,3}}\s{{1,4}}
        {_FULL_NAME}\W{{0,5}}$""",
    rf"""(?:(?<=\s)[-–—~^]{{1,2}}\ ?|\n|(?<=[.!?]\ ))
        (?!thank|thx|cheers|please|help|best|{_NOT_A_NAME}){_FULL_NAME}\s{{0,5}}$""",
    rf"\bi\ live\ (?:in|on)\ (?:the\ )?{_NAME}\ {_FULL_NAME}",
)
_MENTIONS = regex.compile(r"^(?:[\s.,]*+(?:@\w++|__\w{1,30}__))++[\s,:-]*+")
_LINKS = regex.compile(r"(?:https?://|www\.)\S++|__\w{1,30}__", regex.IGNORECASE)
_INVISIBLE = regex.compile(r"[\p{Cf}--\u200d]|(?<=\w)\u200d", regex.V1)
_SPACES = regex.compile(r"[^\S\n]+")


def has_personal_details(text: str) -> bool:
    """Detect a contact, a link, an identifying number, a name or an address."""
    return any(_find_matching_patterns(_normalize_text(text)))


def mask_personal_details(text: str) -> str:
    """Replace each detected detail with MASK."""
    normalized = _normalize_text(text)
    patterns = _find_matching_patterns(normalized)
    spans = [match.span() for pattern in patterns for match in pattern.finditer(normalized)]
    segments, mask_end = [], 0
    for start, end in sorted(spans):
        if start >= mask_end:
            segments.append(normalized[mask_end:start])
        mask_end = max(mask_end, end)
    return MASK.join([*segments, normalized[mask_end:]]) if spans else text


def strip_mentions_and_links(text: str) -> str:
    """Remove leading mentions, links, placeholders and line breaks, but no other detail."""
    return " ".join(_LINKS.sub(" ", _MENTIONS.sub("", text)).split())


def _find_matching_patterns(text: str) -> Iterator[regex.Pattern[str]]:
    """Separate searches are much faster than one alternation."""
    for prefilter, patterns in _compile_patterns().items():
        if prefilter.search(text):
            yield from (pattern for pattern in patterns if pattern.search(text))


@cache
def _compile_patterns() -> dict[regex.Pattern[str], list[regex.Pattern[str]]]:
    """Group the patterns by prefilter. Compiling them at import would slow quick commands."""
    groups = {
        r".": (*_CONTACTS, *_SPELLED_CODES, *_PEOPLE, _build_given_name_pattern(), *_ADDRESSES),
        r"\d": _WITH_A_DIGIT,
        r"(?s:.)\p{Lu}\p{Ll}": _WITH_A_CAPITAL,
    }
    flags = regex.VERBOSE | regex.IGNORECASE
    return {
        regex.compile(prefilter): [regex.compile(pattern, flags) for pattern in patterns]
        for prefilter, patterns in groups.items()
    }


def _build_given_name_pattern() -> str:
    """Match common given names, except those that are also words, such as "Bill" and "May"."""
    names = files("lfstudio.text").joinpath("given_names.txt").read_text("utf-8").split()
    by_initial = (
        f"{initial}(?:{'|'.join(name[1:] for name in group)})"
        for initial, group in groupby(sorted(names), itemgetter(0))
    )
    return rf"\b(?:{'|'.join(by_initial)})\b(?:\ {_FULL_NAME})?"


def _normalize_text(text: str) -> str:
    """Full-width digits, invisible characters and extra spaces would each defeat the patterns."""
    return _SPACES.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))).strip()
