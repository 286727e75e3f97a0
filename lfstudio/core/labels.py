"""The sparse matrix of LF votes, and the probabilistic labels that models produce."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

import numpy as np

from lfstudio.core.arrays import FloatArray, IntArray, concatenate_ranges
from lfstudio.core.serialization import from_dict, serializable, to_dict
from lfstudio.core.taxonomy import ABSTAIN, OTHER

STORED_CLASS_COUNT = 8  # top classes per row; more would cost memory for a negligible mass
EXPORTED_CLASS_COUNT = 5
MAX_INTENTS_PER_MESSAGE = 6
DECIMALS = 4

LFKind = Literal["keyword", "regex", "similar", "neighbours", "plain"]


@serializable("name kind intent")
@dataclass(frozen=True)
class LFMetadata:
    """The LF of one column. `intent` is None for a Python LF, which may vote for any class."""

    name: str
    kind: LFKind
    intent: int | None = None


@dataclass(frozen=True, eq=False)
class Votes:
    """A label matrix in coordinate format: one entry per vote, sorted by row and then by LF.

    `intent` holds active permanent ids. `strength` runs from 0 at the LF's threshold to 1 at a
    perfect match, and is 1 for an LF without a threshold. A veto is a (row, intent) pair that an
    `unless` phrase excludes.
    """

    row_count: int
    lfs: tuple[LFMetadata, ...]
    row: IntArray
    lf: IntArray
    intent: IntArray
    strength: FloatArray
    veto_row: IntArray
    veto_intent: IntArray

    def to_matrix(self) -> IntArray:
        """Return Snorkel's dense label matrix: messages by LFs, -1 for an abstention."""
        matrix = np.full((self.row_count, len(self.lfs)), ABSTAIN, dtype=np.int32)
        matrix[self.row, self.lf] = self.intent
        return matrix

    def select_rows(self, rows: IntArray) -> Votes:
        """Return the votes on `rows`, renumbered in that order."""
        row, votes = _select_entries(self.row, rows)
        veto_row, vetoes = _select_entries(self.veto_row, rows)
        values = self.lf[votes], self.intent[votes], self.strength[votes]
        return Votes(len(rows), self.lfs, row, *values, veto_row, self.veto_intent[vetoes])

    @staticmethod
    def concatenate(parts: Sequence[Votes]) -> Votes:
        """Join the votes of the same LFs on consecutive batches."""
        offsets = np.cumsum([0, *(part.row_count for part in parts)]).tolist()
        return Votes(
            offsets[-1],
            parts[0].lfs,
            np.concatenate([part.row + offsets[index] for index, part in enumerate(parts)]),
            np.concatenate([part.lf for part in parts]),
            np.concatenate([part.intent for part in parts]),
            np.concatenate([part.strength for part in parts]),
            np.concatenate([part.veto_row + offsets[index] for index, part in enumerate(parts)]),
            np.concatenate([part.veto_intent for part in parts]),
        )


def _select_entries(entry_rows: IntArray, rows: IntArray) -> tuple[IntArray, IntArray]:
    """Return the new row and the old index of each entry in `rows`. `entry_rows` is sorted."""
    starts = np.searchsorted(entry_rows, rows)
    ends = np.searchsorted(entry_rows, rows, side="right")
    new_rows = np.repeat(np.arange(len(rows), dtype=np.int32), ends - starts)
    return new_rows, concatenate_ranges(starts, ends)


class LabelSource(IntEnum):
    """What decided a label. The values are stored, and the names exported in lower case."""

    NONE = 0
    NEIGHBOURS = 1
    RULES = 2
    MODEL = 3
    EXAMPLE = 4
    REVIEW = 5


@serializable("intent best_guess confidence classes probabilities held=intents source")
@dataclass(frozen=True, eq=False)
class Labels:
    """One row per message. Classes are permanent ids, and ABSTAIN is the padding value.

    `classes` and `probabilities` have STORED_CLASS_COUNT columns, most probable first. `intents`
    has MAX_INTENTS_PER_MESSAGE columns: all of a message's intents, the primary first, never
    `other`. `confidence` is the probability of `best_guess`, or 0 without one.
    """

    intent: IntArray
    best_guess: IntArray
    confidence: FloatArray
    classes: IntArray
    probabilities: FloatArray
    intents: IntArray
    source: IntArray

    def __len__(self) -> int:
        return len(self.intent)

    def select_rows(self, rows: IntArray | slice) -> Labels:
        return from_dict(Labels, {key: array[rows] for key, array in to_dict(self).items()})

    def replace_rows(self, rows: IntArray, replacements: Labels) -> Labels:
        arrays = {key: array.copy() for key, array in to_dict(self).items()}
        for key, array in to_dict(replacements).items():
            arrays[key][rows] = array
        return from_dict(Labels, arrays)

    @staticmethod
    def concatenate(parts: Sequence[Labels]) -> Labels:
        return Labels(*map(np.concatenate, zip(*(to_dict(p).values() for p in parts), strict=True)))

    @staticmethod
    def create_empty(row_count: int) -> Labels:
        return Labels(
            intent=np.full(row_count, ABSTAIN, np.int32),
            best_guess=np.full(row_count, ABSTAIN, np.int32),
            confidence=np.zeros(row_count, np.float32),
            classes=np.full((row_count, STORED_CLASS_COUNT), ABSTAIN, np.int32),
            probabilities=np.zeros((row_count, STORED_CLASS_COUNT), np.float32),
            intents=np.full((row_count, MAX_INTENTS_PER_MESSAGE), ABSTAIN, np.int32),
            source=np.full(row_count, LabelSource.NONE, np.uint8),
        )

    @staticmethod
    def from_annotations(annotations: Sequence[tuple[tuple[int, ...], LabelSource]]) -> Labels:
        """Make a row from each (classes, source) pair, with equal probability for its classes."""
        labels = Labels.create_empty(len(annotations))
        for row, (ids, source) in enumerate(annotations):
            intents = [id_ for id_ in ids if id_ != OTHER][:MAX_INTENTS_PER_MESSAGE]
            classes = intents or [OTHER]
            labels.intent[row] = classes[0]
            labels.classes[row, : len(classes)] = classes
            labels.probabilities[row, : len(classes)] = 1 / len(classes)
            labels.intents[row, : len(intents)] = intents
            labels.source[row] = source
            if intents:
                labels.best_guess[row] = intents[0]
                labels.confidence[row] = 1 / len(intents)
        return labels

    def to_matrix(self, classes: Sequence[int]) -> FloatArray:
        """Return messages by ascending `classes`. Unstored classes divide the remaining mass."""
        is_stored = self.classes != ABSTAIN
        remainder = np.maximum(1 - self.probabilities.sum(axis=1), 0)
        fill = remainder / np.maximum(len(classes) - is_stored.sum(axis=1), 1)
        matrix = np.repeat(fill[:, None].astype(np.float32), len(classes), axis=1)
        columns = np.searchsorted(classes, self.classes[is_stored])
        matrix[np.nonzero(is_stored)[0], columns] = self.probabilities[is_stored]
        return matrix

    def to_records(self, names: Mapping[int, str]) -> Iterator[dict[str, Any]]:
        """Yield each row's exported fields, except `id` and `text`."""
        source_names = {source.value: source.name.lower() for source in LabelSource}
        confidences = self.confidence.astype(np.float64).round(DECIMALS)
        ids = self.classes[:, :EXPORTED_CLASS_COUNT]
        masses = self.probabilities[:, :EXPORTED_CLASS_COUNT].astype(np.float64).round(DECIMALS)
        columns = self.intent, self.best_guess, confidences, self.intents, ids, masses, self.source
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for intent, guess, confidence, intents, classes, probabilities, source in rows:
            top_classes = zip(classes, probabilities, strict=True)
            yield {
                "intent": names.get(intent),
                "confidence": confidence,
                "best_guess": names.get(guess),
                "intents": [names[id_] for id_ in intents if id_ != ABSTAIN],
                "probabilities": {names[id_]: p for id_, p in top_classes if id_ != ABSTAIN},
                "source": source_names[source],
            }
