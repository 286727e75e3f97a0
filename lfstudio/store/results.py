"""The votes and labels of one partition, as a version stores them."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lfstudio.core.arrays import IntArray, extract_group, flatten_groups
from lfstudio.core.labels import Labels, LFMetadata, Votes
from lfstudio.core.serialization import from_dict, to_dict

# The stored arrays, in the order of the fields of `Votes`.
_VOTE_ARRAYS = ("row", "lf", "intent", "strength", "veto_row", "veto_intent")


@dataclass(frozen=True, eq=False)
class LabelingResults:
    """The votes and labels of the stored messages at `positions`.

    `predicted` is the model's output. Examples and reviews are separate, as `annotations` for
    `annotated_rows`, so that the model can be scored against them.
    """

    positions: IntArray
    votes: Votes
    predicted: Labels
    annotated_rows: IntArray
    annotations: Labels

    @cached_property
    def labels(self) -> Labels:
        """The predictions, overridden by the annotations."""
        return self.predicted.replace_rows(self.annotated_rows, self.annotations)

    def get_predicted_rows(self, audited: Collection[int] = ()) -> IntArray:
        """Return the rows without an annotation, and those at the `audited` positions."""
        is_predicted = np.ones(len(self.positions), dtype=bool)
        is_predicted[self.annotated_rows] = False
        return np.flatnonzero(is_predicted | np.isin(self.positions, list(audited)))

    def select_rows(self, rows: IntArray) -> LabelingResults:
        """`rows` must be ascending."""
        selected = np.flatnonzero(np.isin(self.annotated_rows, rows))
        votes, predicted = self.votes.select_rows(rows), self.predicted.select_rows(rows)
        annotated_rows = np.searchsorted(rows, self.annotated_rows[selected])
        annotations = self.annotations.select_rows(selected)
        return LabelingResults(self.positions[rows], votes, predicted, annotated_rows, annotations)

    @staticmethod
    def concatenate(parts: Sequence[LabelingResults]) -> LabelingResults:
        offsets = np.cumsum([0, *(len(part.positions) for part in parts)])
        return LabelingResults(
            np.concatenate([part.positions for part in parts]),
            Votes.concatenate([part.votes for part in parts]),
            Labels.concatenate([part.predicted for part in parts]),
            np.concatenate([part.annotated_rows + offsets[i] for i, part in enumerate(parts)]),
            Labels.concatenate([part.annotations for part in parts]),
        )

    def to_bytes(self) -> bytes:
        arrays = {"positions": self.positions, "given_rows": self.annotated_rows} | flatten_groups(
            votes={name: getattr(self.votes, name) for name in _VOTE_ARRAYS},
            predicted=to_dict(self.predicted),
            given=to_dict(self.annotations),
        )
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()

    @staticmethod
    def from_bytes(content: bytes, lfs: tuple[LFMetadata, ...]) -> LabelingResults:
        arrays = dict(np.load(io.BytesIO(content)))
        positions = arrays["positions"]
        votes = Votes(len(positions), lfs, *(arrays[f"votes.{name}"] for name in _VOTE_ARRAYS))
        predicted = from_dict(Labels, extract_group(arrays, "predicted"))
        annotations = from_dict(Labels, extract_group(arrays, "given"))
        return LabelingResults(positions, votes, predicted, arrays["given_rows"], annotations)
