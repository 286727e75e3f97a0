"""`export`: a version's labels, as a file or a DataFrame."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lfstudio.commands.labeling import get_current_snapshot
from lfstudio.commands.review_metrics import build_precision_filter
from lfstudio.commands.snapshots import Snapshot
from lfstudio.commands.state import ProjectState
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable
from lfstudio.io.writers import MATRIX_SUFFIX, check_suffix, write_matrix, write_rows
from lfstudio.store.results import LabelingResults

if TYPE_CHECKING:
    import pandas as pd


@serializable("path version rows=row_count messages=message_count threshold")
@dataclass(frozen=True)
class ExportSummary:
    """`threshold` is the minimum confidence that `min_precision` required."""

    path: str
    version: int
    row_count: int
    message_count: int
    threshold: float | None


def export_labels(
    state: ProjectState, path: Path, version: int | None, min_precision: float | None
) -> ExportSummary:
    """Write the labels in import order, in the format of `path`'s suffix."""
    check_suffix(path)
    state.check_output_path(path)
    snapshot = get_current_snapshot(state, version)
    partitions, threshold = _select_results(snapshot, min_precision)
    classes, names = snapshot.taxonomy.classes, list(snapshot.taxonomy.names.values())
    if path.suffix.lower() == MATRIX_SUFFIX:
        loaded = list(partitions)
        ids = [row.id for results in loaded for row in snapshot.load_messages(results.positions)]
        chunks = (results.labels.to_matrix(classes) for results in loaded)
        row_count = write_matrix(path, ids, names, chunks)
    else:
        records = (record for results in partitions for record in snapshot.iter_records(results))
        row_count = write_rows(path, records, names, state.manifest.language)
    message_count = snapshot.version.message_count
    return ExportSummary(str(path), snapshot.number, row_count, message_count, threshold)


def export_dataframe(
    state: ProjectState, version: int | None, min_precision: float | None
) -> pd.DataFrame:
    import pandas as pd

    snapshot = get_current_snapshot(state, version)
    partitions, _ = _select_results(snapshot, min_precision)
    non_empty = (results for results in partitions if len(results.positions))
    frames = [pd.DataFrame(snapshot.iter_records(results)) for results in non_empty]
    return pd.concat(frames, ignore_index=True).infer_objects() if frames else pd.DataFrame()


def _select_results(
    snapshot: Snapshot, min_precision: float | None
) -> tuple[Iterator[LabelingResults], float | None]:
    """Return the rows whose audited precision reaches `min_precision`, and their threshold."""
    row_filter = None if min_precision is None else build_precision_filter(snapshot, min_precision)
    partitions = snapshot.iter_partitions()

    def filter_partitions() -> Iterator[LabelingResults]:
        with track_progress("Exporting", snapshot.version.message_count) as advance:
            for results in partitions:
                mask = row_filter.select_rows(results.labels) if row_filter else None
                yield results if mask is None else results.select_rows(np.flatnonzero(mask))
                advance(len(results.positions))

    return filter_partitions(), row_filter.threshold if row_filter else None
