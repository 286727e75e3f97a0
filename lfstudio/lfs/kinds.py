"""The constructors of declarative LFs, which LF modules call."""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from lfstudio.core.taxonomy import ABSTAIN
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import get_shared_embedder
from lfstudio.embedding.model_files import EncoderSpec
from lfstudio.lfs.lexical import NO_VARIANTS
from lfstudio.lfs.manifest import Manifest
from lfstudio.lfs.matching import match_spec
from lfstudio.lfs.specs import NeighboursSpec, SimilarSpec, Spec, make_spec

type Texts = str | Iterable[str]

# Importing Snorkel takes a third of the time of a `label` after an edit, so the loader turns this
# off for a directory that never imports it.
uses_snorkel: ContextVar[bool] = ContextVar("uses_snorkel", default=True)
# The manifest of the directory being imported, which gives its LFs their language and encoder.
active_manifest: ContextVar[Manifest] = ContextVar("active_manifest")


class DeclarativeLF:
    """A spec that is callable on one row. The loader assigns its `name`."""

    def __init__(self, spec: Spec) -> None:
        manifest = active_manifest.get(Manifest())
        self.spec = spec
        self.name: str = spec.kind
        self.language = manifest.language
        self.encoder = manifest.encoder

    def __call__(self, x: Any) -> int:
        if not isinstance(text := x.text, str):
            return ABSTAIN
        rows, _ = match_spec(self.spec, _get_row_batch(text, self.language, self.encoder))
        return self.spec.intent if len(rows) else ABSTAIN


def keyword(
    intent: int, phrases: Texts, *, variants: Mapping[str, Texts] = NO_VARIANTS, unless: Texts = ()
) -> DeclarativeLF:
    """Vote for `intent` when a phrase occurs, as whole words in any case and inflection.

    `variants` maps a word of `phrases` to its alternatives. A message that contains an `unless`
    phrase gets no vote, and doesn't get `intent` through label propagation either.
    """
    return _create_lf(make_spec("keyword", intent, phrases, variants, unless))


def regex(intent: int, pattern: str, *, unless: Texts = ()) -> DeclarativeLF:
    """Vote for `intent` when a case-insensitive search finds `pattern`, in Python's syntax."""
    return _create_lf(make_spec("regex", intent, pattern, unless))


def similar(
    intent: int, phrases: Texts, *, threshold: float = SimilarSpec.threshold, unless: Texts = ()
) -> DeclarativeLF:
    """Vote for `intent` when the message's string similarity to a phrase reaches `threshold`."""
    return _create_lf(make_spec("similar", intent, phrases, threshold, unless))


def neighbours(
    intent: int,
    anchors: Texts,
    *,
    threshold: float = NeighboursSpec.threshold,
    unless: Texts = (),
    unlike: Texts = (),
) -> DeclarativeLF:
    """Vote for `intent` when the embedding similarity to `anchors` reaches `threshold`.

    `unlike` lists counter-examples: texts that are near the anchors but have another intent.
    """
    return _create_lf(make_spec("neighbours", intent, anchors, threshold, unless, unlike))


def _create_lf(spec: Spec) -> DeclarativeLF:
    if not uses_snorkel.get():
        return DeclarativeLF(spec)
    from lfstudio.lfs.python_lfs import SnorkelDeclarativeLF

    return SnorkelDeclarativeLF(spec)


@lru_cache(maxsize=16)
def _get_row_batch(text: str, language: str, encoder: EncoderSpec) -> Batch:
    """Snorkel's appliers pass one row to every LF in turn, so they share its tokens and vector."""
    return Batch([text], TextContext(language, get_shared_embedder(encoder)))
