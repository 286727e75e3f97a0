"""A project's messages and annotations, in the form that the feature packages take."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import IntArray, KeyedTexts
from lfstudio.core.errors import InputError
from lfstudio.core.hashing import hash_text
from lfstudio.core.labels import Labels, LabelSource
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.core.threads import run_in_background
from lfstudio.embedding.batch import Batch
from lfstudio.ml.reference import ReferenceSet
from lfstudio.store.annotations import StoredExample
from lfstudio.store.messages import Partition, StoredMessage

if TYPE_CHECKING:
    from lfstudio.io.readers import Example

type IntentIds = tuple[int, ...]


def resolve_annotations[K](
    text_keys: Iterable[int],
    review_keys: Iterable[K],
    examples: Mapping[int, IntentIds],
    reviews: Mapping[K, IntentIds],
) -> dict[int, tuple[IntentIds, LabelSource]]:
    """Return each annotated row's intents and source. A review outranks an example.

    A row is looked up in `reviews` by its review key, and in `examples` by its text key.

    >>> resolve_annotations([7, 8], ["a", "b"], examples={8: (1,)}, reviews={"b": (2,)})
    {1: ((2,), <LabelSource.REVIEW: 5>)}
    """
    annotations = {}
    for row, (text_key, review_key) in enumerate(zip(text_keys, review_keys, strict=True)):
        if review_key in reviews:
            annotations[row] = (reviews[review_key], LabelSource.REVIEW)
        elif text_key in examples:
            annotations[row] = (examples[text_key], LabelSource.EXAMPLE)
    return annotations


@dataclass(frozen=True)
class ResolvedReview:
    """The reviewers' consensus on a message, in the current intents."""

    message: StoredMessage
    intents: IntentIds
    is_held_out: bool
    timestamp: str


@dataclass(frozen=True)
class Annotations:
    """The examples, by text key, and the reviews. Those of a dropped intent are omitted."""

    examples: Mapping[int, StoredExample]
    reviews: list[ResolvedReview]

    @cached_property
    def training_examples(self) -> dict[int, StoredExample]:
        """One annotation per text key, without the held-out reviews."""
        reviews = _index_by_text(review for review in self.reviews if not review.is_held_out)
        texts = {key: example.text for key, example in self.examples.items()}
        texts |= {key: review.message.text for key, review in reviews.items()}
        keys = list(texts)
        return {
            keys[row]: StoredExample(texts[keys[row]], intents)
            for row, (intents, _) in self._resolve_rows(keys, keys, reviews).items()
        }

    def get_labels(
        self, text_keys: IntArray, positions: IntArray | None = None
    ) -> tuple[IntArray, Labels]:
        """Return the annotated rows and their labels.

        With corpus `positions`, a review applies to its own message; without, to its text.
        """
        keys = text_keys.tolist()
        if positions is None:
            annotations = self._resolve_rows(keys, keys, _index_by_text(self.reviews))
        else:
            reviews = {review.message.position: review for review in self.reviews}
            annotations = self._resolve_rows(keys, positions.tolist(), reviews)
        return np.array(list(annotations), int), Labels.from_annotations(list(annotations.values()))

    def _resolve_rows(
        self, text_keys: list[int], review_keys: list[int], reviews: Mapping[int, ResolvedReview]
    ) -> dict[int, tuple[IntentIds, LabelSource]]:
        example_intents = {key: example.intents for key, example in self.examples.items()}
        review_intents = {key: review.intents for key, review in reviews.items()}
        return resolve_annotations(text_keys, review_keys, example_intents, review_intents)


def _index_by_text(reviews: Iterable[ResolvedReview]) -> dict[int, ResolvedReview]:
    """Return the latest review of each text key."""
    chronological = sorted(reviews, key=lambda review: (review.timestamp, review.message.id))
    return {review.message.key: review for review in chronological}


def load_annotations(state: ProjectState, taxonomy: Taxonomy | None = None) -> Annotations:
    """Load the examples and reviews, following the merges, splits and drops of `taxonomy`."""
    taxonomy = taxonomy or state.taxonomy
    moves = state.store.annotations.get_moves()

    def follow_moves(key: int, id_: int) -> int:
        """A split applies only while the taxonomy knows its new intent."""
        visited = set()
        while id_ not in visited:
            visited.add(id_)
            target = moves.get((key, id_))
            if target not in visited and (target in taxonomy.names or target in taxonomy.retired):
                id_ = target or id_
            else:
                id_ = taxonomy.retired.get(id_, id_)
        return id_

    def resolve_intents(key: int, ids: IntentIds) -> IntentIds:
        return taxonomy.resolve_ids(follow_moves(key, id_) for id_ in ids)

    examples = {
        key: replace(example, intents=intents)
        for key, example in state.store.annotations.get_examples().items()
        if (intents := resolve_intents(key, example.intents))
    }
    labels = state.store.reviews.get_consensus_labels(taxonomy)
    messages = state.store.messages.get_by_ids(label.message_id for label in labels)
    reviews = [
        ResolvedReview(message, intents, label.is_held_out, label.timestamp)
        for label in labels
        if (message := messages.get(label.message_id))
        and (intents := resolve_intents(message.key, label.intents))
    ]
    return Annotations(examples, reviews)


class GoldLabels:
    """A test set's labels, each mapped to the intent of that name in the first taxonomy with one.

    The `unknown_labels`, which no taxonomy has, count as out of scope.
    """

    def __init__(self, examples: Sequence[Example], *taxonomies: Taxonomy) -> None:
        self._examples = examples
        labels = {label for example in examples for label in example.labels}
        self._ids = {
            label: intent.id
            for taxonomy in reversed(taxonomies)
            for label in labels
            if (intent := taxonomy.find_intent(label))
        }
        self.unknown_labels = sorted(labels - self._ids.keys())

    def require_known_label(self) -> None:
        if not any(self._ids.values()):
            label = self._examples[0].labels[0]
            message = f"No label of the file, such as {label!r}, names an intent."
            hint = "Use the names that `intents list` shows, or rename the intents."
            raise InputError(message, code="gold_labels_unknown", hint=hint, label=label)

    def get_true_classes(self, taxonomy: Taxonomy) -> list[IntentIds]:
        return [
            taxonomy.resolve_ids(filter(None, map(self._ids.get, example.labels))) or (OTHER,)
            for example in self._examples
        ]


def load_reference(state: ProjectState, annotations: Annotations | None = None) -> ReferenceSet:
    """Load the recorded sample of the corpus, together with the training annotations."""
    annotations = annotations or load_annotations(state)
    examples = annotations.training_examples
    keys = sorted({*state.store.messages.get_reference_keys(), *examples})
    messages = state.store.messages.get_by_keys(keys)
    texts = [messages[key].text if key in messages else examples[key].text for key in keys]
    positions = [messages[key].position if key in messages else 0 for key in keys]
    reviewed_keys = {row.message.key for row in annotations.reviews if not row.is_held_out}
    read_columns = partial(_read_columns, state, positions)
    return ReferenceSet(
        Batch(texts, state.text_context, read_columns, is_persistent=True),
        in_corpus=np.array(positions, dtype=bool),
        annotations={row: examples[key].intents for row, key in enumerate(keys) if key in examples},
        reviewed_rows=frozenset(row for row, key in enumerate(keys) if key in reviewed_keys),
    )


def embed_in_background(reference: ReferenceSet) -> AbstractContextManager[object]:
    """Embed `reference` during a `with` block, to overlap with slow imports and tokenization."""
    reference.batch.context.embedder.load_encoder()
    return run_in_background(lambda: reference.batch.vectors)


def load_cluster_members(state: ProjectState, reference: ReferenceSet) -> dict[int, int]:
    """Map each reference row to the current intent that discovery or a person assigned it to."""
    members = state.store.annotations.get_members()
    return {
        row: intent
        for row, key in enumerate(reference.batch.keys.tolist())
        if key in members and (intent := state.taxonomy.resolve_id(members[key])) is not None
    }


def select_substantive_rows(reference: ReferenceSet) -> IntArray:
    """Return the reference rows that discovery may cluster."""
    from lfstudio.text.tokens import find_substantive_rows

    return np.flatnonzero(find_substantive_rows(reference.batch.tokens) & reference.in_corpus)


def sample_reference(state: ProjectState) -> None:
    """Record the sample of the corpus that everything is fitted on. Requires a transaction."""
    messages, size = state.store.messages, state.settings.reference_size
    messages.set_reference_keys(messages.get_lowest_keys(size))
    state.store.set_metadata("reference", [messages.count_messages(), size])


def ensure_reference(state: ProjectState) -> None:
    """Record a sample if there is none, as when all of its messages were forgotten."""
    with state.lock():
        if not state.store.messages.get_reference_keys():
            with state.transaction():
                sample_reference(state)


def is_reference_stale(state: ProjectState) -> bool:
    """Return whether the corpus has doubled, or `reference_size` changed, since the sampling."""
    size = state.settings.reference_size
    message_count, previous_size = state.store.get_metadata("reference") or (0, size)
    return state.store.messages.count_messages() > 2 * message_count or previous_size != size


@dataclass(frozen=True)
class CorpusPartition:
    """A partition of the corpus, whose columns are read on demand."""

    state: ProjectState
    stored: Partition

    @cached_property
    def positions(self) -> IntArray:
        return np.array(self.state.store.messages.read_positions(self.stored), int)

    @cached_property
    def keys(self) -> IntArray:
        return np.array(self.read_column("key"), np.int64)

    def read_column(self, name: str) -> list[Any]:
        return self.state.store.messages.read_column(self.stored, name)

    def create_batch(self) -> Batch:
        """Not cached, so that the batch's texts, tokens and vectors are freed after use."""
        return Batch(
            KeyedTexts(self.keys, lambda: self.read_column("text")),
            self.state.text_context,
            lambda: _read_columns(self.state, self.positions.tolist()),
            is_persistent=True,
        )


def load_partitions(state: ProjectState) -> list[CorpusPartition]:
    """Return the corpus in import order."""
    return [CorpusPartition(state, stored) for stored in state.store.messages.list_partitions()]


def create_batch(state: ProjectState, texts: list[str]) -> Batch:
    """Batch arbitrary texts. A text that is in the corpus gets that message's columns."""

    def read_columns() -> list[dict[str, Any]]:
        keys = list(map(hash_text, texts))
        messages = state.store.messages.get_by_keys(keys)
        return _read_columns(state, [messages[k].position if k in messages else 0 for k in keys])

    return Batch(texts, state.text_context, read_columns)


def _read_columns(state: ProjectState, positions: list[int]) -> list[dict[str, Any]]:
    """Return each message's id and all of the project's columns, None where its file had none."""
    defaults = dict.fromkeys(state.store.get_metadata("columns") or ())
    return [row and defaults | row for row in state.store.messages.read_metadata(positions)]
