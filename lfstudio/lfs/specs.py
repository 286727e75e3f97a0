"""The declarative LF kinds as data: what the compiler mines and the studio edits.

`kinds` documents the fields. Their order is the argument order in generated modules, whose text
the manifest fingerprints.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, get_args

from lfstudio.core.errors import LFError
from lfstudio.core.labels import LFKind
from lfstudio.core.serialization import from_dict, serializable, to_dict


@serializable("intent phrases variants unless")
@dataclass(frozen=True)
class KeywordSpec:
    kind: ClassVar[LFKind] = "keyword"
    intent: int
    phrases: tuple[str, ...]
    variants: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    unless: tuple[str, ...] = ()


@serializable("intent pattern unless")
@dataclass(frozen=True)
class RegexSpec:
    kind: ClassVar[LFKind] = "regex"
    intent: int
    pattern: str
    unless: tuple[str, ...] = ()


@serializable("intent phrases threshold unless")
@dataclass(frozen=True)
class SimilarSpec:
    kind: ClassVar[LFKind] = "similar"
    intent: int
    phrases: tuple[str, ...]
    threshold: float = 0.85
    unless: tuple[str, ...] = ()


@serializable("intent anchors threshold unless unlike")
@dataclass(frozen=True)
class NeighboursSpec:
    kind: ClassVar[LFKind] = "neighbours"
    intent: int
    anchors: tuple[str, ...]
    threshold: float = 0.72
    unless: tuple[str, ...] = ()
    unlike: tuple[str, ...] = ()


Spec = KeywordSpec | RegexSpec | SimilarSpec | NeighboursSpec
ScoredSpec = SimilarSpec | NeighboursSpec
SPEC_CLASSES: dict[str, type[Spec]] = {cls.kind: cls for cls in get_args(Spec)}


def make_spec(kind: str, *args: Any, **kwargs: Any) -> Spec:
    """Validate and normalize the arguments of a declarative LF, or raise LFError."""
    if kind not in SPEC_CLASSES:
        raise LFError(f"There is no LF kind named {kind!r}. Use one of {', '.join(SPEC_CLASSES)}.")
    try:
        raw = SPEC_CLASSES[kind](*args, **kwargs)
    except TypeError as error:
        raise LFError(f"{kind}(){str(error).partition('()')[2]}.") from error
    arguments = {name: _validate_argument(name, value) for name, value in to_dict(raw).items()}
    return from_dict(type(raw), arguments)


def _validate_argument(name: str, value: Any) -> Any:
    match name:
        case "intent":
            if isinstance(value, bool) or not isinstance(value, Integral):
                raise LFError(f"`intent` must be a member of Intent, not {value!r}.")
            return int(value)
        case "threshold":
            if not isinstance(value, Real) or not 0 < float(value) <= 1:
                raise LFError(f"`threshold` must be a number above 0 and up to 1, not {value!r}.")
            return float(value)
        case "pattern":
            from lfstudio.lfs.lexical import compile_pattern

            if not isinstance(value, str) or not value:
                raise LFError(f'`pattern` must be a string such as r"\\brefund", not {value!r}.')
            compile_pattern(value)
            return value
        case "variants":
            if not isinstance(value, Mapping):
                raise LFError('`variants` maps words to lists, as in {"parcel": ["package"]}.')
            words = _validate_texts(name, value)
            return {word: _validate_texts(name, value[word]) for word in words}
    texts = _validate_texts(name, value)
    if not texts and name in ("phrases", "anchors"):
        raise LFError(f"`{name}` is empty. Give at least one text.")
    return texts


def _validate_texts(name: str, value: Any) -> tuple[str, ...]:
    texts = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    for text in texts:
        if not isinstance(text, str) or not text.strip():
            raise LFError(f"`{name}` takes strings that aren't blank, not {text!r}.")
    return tuple(map(str, texts))
