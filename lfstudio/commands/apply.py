"""`apply` and `run --out`: labels for a Parquet dataset that is too large to import."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lfstudio.commands.apply_worker import WorkerConfig, label_file, pack_payload
from lfstudio.commands.classifiers import PredictionRequest, get_model_directory
from lfstudio.commands.corpus import load_annotations
from lfstudio.commands.labeling import fit_labeler, get_current_snapshot
from lfstudio.commands.pipeline import RunRequest, RunSummary, run_pipeline
from lfstudio.commands.review_metrics import fit_review_calibration
from lfstudio.commands.state import ProjectState
from lfstudio.core.cache import compute_fingerprint
from lfstudio.core.errors import InputError
from lfstudio.core.hashing import compute_digest, hash_text
from lfstudio.core.serialization import serializable, to_dict
from lfstudio.integrations.dask import TaskMapper, connect_scheduler, parquet_dataset
from lfstudio.integrations.dask.parquet_dataset import DatasetFile, OutputDirectory
from lfstudio.io.readers import read_examples
from lfstudio.io.writers import write_rows
from lfstudio.lfs.manifest import read_directory
from lfstudio.lfs.source import is_declarative
from lfstudio.store.messages import compute_tombstone


@serializable("out files=file_count reused=reused_file_count rows=row_count by=labeler")
@dataclass(frozen=True)
class ApplySummary:
    """An earlier run labeled the reused files. `row_count` covers the other files."""

    out: str
    file_count: int
    reused_file_count: int
    row_count: int
    labeler: str


@serializable("applied")
@dataclass(frozen=True)
class SampledRunSummary(RunSummary):
    """The run on the reference sample, which is all that the project holds."""

    applied: ApplySummary


@dataclass(frozen=True)
class _LabelingJob:
    """A job that runs the user's own code, which may read anything, is not deterministic."""

    payload: bytes
    description: str
    is_deterministic: bool


def label_dataset(
    state: ProjectState, request: PredictionRequest, out: str, scheduler: str | None
) -> ApplySummary:
    """Label a dataset with the classifier `request.model`, or with the LFs if it is None."""
    source, kind, threshold = str(request.messages), request.model, request.threshold
    files = parquet_dataset.list_dataset_files(source, request.text_column, request.id_column)
    with connect_scheduler(scheduler) as map_tasks:
        job = _build_lf_job(state) if kind is None else _build_model_job(state, kind, threshold)
        return _run_job(map_tasks, job, files, OutputDirectory.initialize(out, source))


def run_on_dataset(
    state: ProjectState, request: RunRequest, out: Path | str | None, scheduler: str | None
) -> SampledRunSummary:
    """Run the pipeline locally on the dataset's reference sample, then label the whole dataset."""
    if not out or len(request.messages) != 1 or not isinstance(request.messages[0], str | Path):
        message = "Give one directory of Parquet files, and a directory for their labels."
        hint = f"Run: lfstudio run {state.paths.name} DIR --out DIR --scheduler ADDRESS"
        raise InputError(message, code="dataset_arguments_invalid", hint=hint)
    source = str(request.messages[0])
    files = parquet_dataset.list_dataset_files(source, request.text_column, request.id_column)
    with connect_scheduler(scheduler) as map_tasks, tempfile.TemporaryDirectory() as directory:
        output = OutputDirectory.initialize(str(out), source)
        # An example whose text is in the corpus is fitted on as that message, so it is sampled.
        examples = [] if request.examples is None else read_examples(request.examples)
        keys = [*state.store.annotations.get_examples(), *(hash_text(row.text) for row in examples)]
        sample_size = state.settings.reference_size
        sample = parquet_dataset.sample_messages(map_tasks, files, sample_size, keys)
        if not sample:
            raise InputError(f"The Parquet files at {source} have no rows.")
        path = Path(directory) / "sample.jsonl"
        write_rows(path, ({**row.columns, "id": row.id, "text": row.text} for row in sample))
        request = replace(request, messages=[path], text_column="text", id_column="id")
        summary = run_pipeline(state, request)
        applied = _run_job(map_tasks, _build_lf_job(state), files, output)
    return SampledRunSummary(**vars(summary), applied=applied)


def _run_job(
    map_tasks: TaskMapper, job: _LabelingJob, files: Sequence[DatasetFile], output: OutputDirectory
) -> ApplySummary:
    job_fingerprint = compute_fingerprint(job.payload)
    fingerprints = {file.name: compute_digest(job_fingerprint, repr(file)) for file in files}
    reusable = output.list_staged()
    if job.is_deterministic:
        reusable.update(output.list_published().values())
    pending_files = [file for file in files if fingerprints[file.name] not in reusable]
    pending = [(file, output, fingerprints[file.name]) for file in pending_files]
    row_count = sum(map(int, map_tasks("Labeling files", label_file, job.payload, pending)))
    output.publish_files(fingerprints)
    out = output.url.removeprefix("file://")
    return ApplySummary(out, len(files), len(files) - len(pending), row_count, job.description)


def _build_lf_job(state: ProjectState) -> _LabelingJob:
    """Pack the project's current state, which is first recorded as a version."""
    with state.lock():
        version = get_current_snapshot(state).version
        labeler = fit_labeler(state, version.settings)
        annotations = load_annotations(state)
        config = WorkerConfig(
            directory=state.paths.modules.name,
            device=state.settings.device,
            calibration=to_dict(fit_review_calibration(state)),
            examples={str(key): example.intents for key, example in annotations.examples.items()},
            reviews={
                compute_tombstone(review.message.id, review.message.key): review.intents
                for review in annotations.reviews
            },
            tombstones=sorted(state.store.messages.get_tombstones()),
        )
        files = {**read_directory(state.paths.modules, include_large=True), **state.files}
        is_deterministic = is_declarative(state.files)
    payload = pack_payload(config, files, labeler.model.to_arrays())
    return _LabelingJob(payload, f"version {version.number}", is_deterministic)


def _build_model_job(state: ProjectState, kind: str, threshold: float) -> _LabelingJob:
    directory = get_model_directory(state, kind)
    config = WorkerConfig(directory.name, state.settings.device, threshold)
    payload = pack_payload(config, read_directory(directory, include_large=True), {})
    return _LabelingJob(payload, f"the {kind} model", is_deterministic=True)
