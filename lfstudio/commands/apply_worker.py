"""The worker's side of `apply`: labeling one Parquet file from a payload, without the project."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lfstudio.classifiers.trained_model import load_model
from lfstudio.commands.corpus import resolve_annotations
from lfstudio.core.arrays import NamedArrays, extract_group, flatten_groups
from lfstudio.core.hashing import hash_text
from lfstudio.core.labels import Labels
from lfstudio.core.serialization import dump_json, from_dict
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.integrations.dask.parquet_dataset import DatasetFile, OutputDirectory
from lfstudio.io.readers import Message
from lfstudio.io.writers import write_rows
from lfstudio.labeling.label_model import FittedLabelModel
from lfstudio.lfs.applying import apply_lexical_lfs, apply_lfs
from lfstudio.lfs.loading import load_lfs
from lfstudio.lfs.manifest import Files, read_directory, read_manifest
from lfstudio.ml.calibration import PlattCalibration
from lfstudio.store.messages import compute_tombstone

_BATCH_SIZE = 10_000  # larger batches are faster, and need more of a worker's memory

type _Predictor = Callable[[Sequence[Message]], Iterable[dict[str, Any]]]


class WorkerConfig(NamedTuple):
    """`directory` names the payload's files: a classifier if there is a `threshold`, else LFs.

    `examples` are keyed by text hash, and `reviews` by the tombstone hash of an id and its text.
    """

    directory: str
    device: str
    threshold: float | None = None
    calibration: Mapping[str, Any] = {}
    examples: Mapping[str, tuple[int, ...]] = {}
    reviews: Mapping[str, tuple[int, ...]] = {}
    tombstones: Sequence[str] = ()


def pack_payload(config: WorkerConfig, files: Files, label_model: NamedArrays) -> bytes:
    """Return one `.npz` archive. Equal arguments give equal bytes."""
    arrays = flatten_groups(
        files={name: np.frombuffer(files[name], np.uint8) for name in sorted(files)},
        label_model=dict(sorted(label_model.items())),
    )
    arrays["config"] = np.frombuffer(dump_json(config, sort_keys=True).encode(), np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def label_file(
    payload: bytes, item: tuple[DatasetFile, OutputDirectory, str], temporary_directory: Path
) -> bytes:
    """Stage a file's labels under the item's fingerprint, in row order. Return the row count."""
    file, output, fingerprint = item
    output.check_shared()
    config, predict = _unpack_payload(payload, temporary_directory / "job")
    messages = file.iter_messages(temporary_directory)
    if tombstones := set(config.tombstones):
        messages = (message for message in messages if _hash_message(message) not in tombstones)
    rows = (
        {"id": message.id, "text": message.text, **record}
        for batch in batched(messages, _BATCH_SIZE, strict=False)
        for message, record in zip(batch, predict(batch), strict=True)
    )
    path = temporary_directory / "labels.parquet"
    if row_count := write_rows(path, rows):
        output.stage_file(path, fingerprint)
    return str(row_count).encode()


def _unpack_payload(payload: bytes, parent_directory: Path) -> tuple[WorkerConfig, _Predictor]:
    arrays = dict(np.load(io.BytesIO(payload)))
    config = WorkerConfig(*json.loads(arrays["config"].tobytes()))
    directory = parent_directory / config.directory
    for name, content in extract_group(arrays, "files").items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.tobytes())
    if (threshold := config.threshold) is None:
        return config, _load_lf_predictor(config, directory, extract_group(arrays, "label_model"))
    model = load_model(directory, device=config.device)
    return config, lambda batch: model.predict((row.text for row in batch), threshold)


def _load_lf_predictor(config: WorkerConfig, directory: Path, arrays: NamedArrays) -> _Predictor:
    files = read_directory(directory)
    manifest = read_manifest(files)
    context = TextContext(manifest.language, Embedder(manifest.encoder, None, config.device))
    lf_set = load_lfs(files, directory)
    model = FittedLabelModel.from_arrays(arrays)
    calibration = from_dict(PlattCalibration, config.calibration)
    examples = {int(key): intents for key, intents in config.examples.items()}

    def predict_records(messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
        texts = [message.text for message in messages]
        batch = Batch(texts, context, lambda: [{**row.columns, "id": row.id} for row in messages])
        votes = apply_lfs(lf_set, batch)
        labels = model.predict_labels(batch, votes, partial(apply_lexical_lfs, lf_set))
        review_keys = (_hash_message(message) if config.reviews else "" for message in messages)
        annotated = resolve_annotations(batch.keys.tolist(), review_keys, examples, config.reviews)
        overrides = Labels.from_annotations(list(annotated.values()))
        labels = calibration.calibrate_labels(labels)
        labels = labels.replace_rows(np.array(list(annotated), int), overrides)
        return labels.to_records(manifest.taxonomy.names)

    return predict_records


def _hash_message(message: Message) -> str:
    return compute_tombstone(message.id, hash_text(message.text))
