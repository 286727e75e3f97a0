"""A batch of texts, with tokens and vectors that are computed on first use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lfstudio.core.arrays import FloatArray, IntArray, hash_texts
from lfstudio.core.cache import ArrayCache
from lfstudio.core.hashing import compute_digest
from lfstudio.embedding.embedder import Embedder

if TYPE_CHECKING:
    from lfstudio.text.tokens import Tokens


@dataclass(frozen=True)
class TextContext:
    """A project's language, its encoder, and the parent directory of its batches' caches."""

    language: str
    embedder: Embedder
    cache: ArrayCache = field(default_factory=ArrayCache)


@dataclass(frozen=True, eq=False)
class Batch:
    """`read_columns` returns each message's id and other columns, which only Python LFs use.

    A batch that `is_persistent` recurs in later commands, so its results are cached.
    """

    texts: Sequence[str]
    context: TextContext
    read_columns: Callable[[], Sequence[Mapping[str, Any]]] | None = None
    is_persistent: bool = False

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def keys(self) -> IntArray:
        return hash_texts(self.texts)

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.context.language, self.keys.tobytes())

    @property
    def cache(self) -> ArrayCache:
        """The cache for results of these texts, in this order and language."""
        return self.context.cache / self.digest if self.is_persistent else ArrayCache()

    @property
    def encoder_key(self) -> str:
        return self.context.embedder.key

    @cached_property
    def tokens(self) -> Tokens:
        from lfstudio.text.tokens import tokenize_texts

        return tokenize_texts(self.texts, self.context.language, self.cache)

    @cached_property
    def vectors(self) -> FloatArray:
        return self.context.embedder.embed_texts(self.texts, persist=self.is_persistent)
