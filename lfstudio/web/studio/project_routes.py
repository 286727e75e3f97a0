"""The routes that run a project's commands and queries. One that writes starts a job.

Search terms and messages are sent in a request's body, which no log or browser history records.
"""

import shutil
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from lfstudio.analysis.metrics import MessageSelection, MetricName
from lfstudio.core.errors import ProjectError
from lfstudio.core.paths import list_project_names
from lfstudio.core.settings import MAX_MESSAGE_LENGTH
from lfstudio.project import Project
from lfstudio.web.studio.editor_routes import BodyInteger, BodyText, BodyTexts
from lfstudio.web.studio.error_hints import add_error_context
from lfstudio.web.studio.session import CurrentProject, CurrentSession, make_response

if TYPE_CHECKING:
    from lfstudio.classifiers.trained_model import Model

MAX_PAGE_SIZE = 2_000
_DIFF_SAMPLE_COUNT = 5
_JOB_POLL_SECONDS = 0.4  # a status request waits this long, so a short job takes one request

workspace_router = APIRouter()
router = APIRouter()
MessageIds = Annotated[list[str], Body(embed=True, max_length=MAX_PAGE_SIZE)]
MessageText = Annotated[str, Body(embed=True, max_length=MAX_MESSAGE_LENGTH)]


class ExamplesUpload(BaseModel):
    upload: str
    text_column: str | None = None
    label_column: str | None = None


class FirstRunRequest(BaseModel):
    upload: str = Field(alias="messages")
    text_column: str | None = None
    id_column: str | None = None
    language: str | None = None
    intent_names: list[str] = Field([], alias="names")
    examples: ExamplesUpload | None = None


class PageRequest(BaseModel):
    limit: int = Field(50, ge=1, le=MAX_PAGE_SIZE)
    offset: int = Field(0, ge=0)


class SelectionFields(BaseModel):
    metric: MetricName = Field(alias="figure")
    lf: str | None = None
    intents: tuple[str, ...] = ()
    phrase: str | None = None


class MessageQuery(PageRequest):
    selection: SelectionFields


class SearchRequest(PageRequest):
    words: str = Field(min_length=1)


class PullRequest(BaseModel):
    """Without `url`, the server is resolved as by the CLI."""

    url: str | None = None
    token: str | None = None


class PushRequest(PullRequest):
    count: int
    audit: bool


@workspace_router.get("/workspace")
def get_workspace(session: CurrentSession) -> Response:
    names = list_project_names(session.workspace)
    return make_response({"folder": session.workspace, "projects": names})


@workspace_router.get("/jobs")
def list_running_jobs(session: CurrentSession) -> Response:
    return make_response([job.get_status() for job in session.list_running_jobs()])


@workspace_router.get("/jobs/{job_id}")
def get_job(job_id: str, session: CurrentSession) -> Response:
    if (job := session.jobs.get(job_id)) is None:
        raise HTTPException(404, "That job no longer exists. Reload the page.")
    job.ended.wait(_JOB_POLL_SECONDS)
    return make_response(job.get_status())


@workspace_router.get("/label-studio")
def find_review_server(_session: CurrentSession) -> Response:
    return make_response(Project.find_review_server())


async def upload_file(name: str, request: Request, session: CurrentSession) -> Response:
    """The request's body is the file. The response has its id and its first rows."""
    upload_id = await session.save_upload(name, request.stream())
    path = session.get_upload(upload_id)
    try:
        with add_error_context(path):
            preview = await run_in_threadpool(Project.preview_file, path)
    except Exception:
        session.delete_upload(upload_id)
        raise
    return make_response({"id": upload_id, "preview": preview})


@router.post("/run")
def run_pipeline(body: FirstRunRequest, project: CurrentProject) -> Response:
    """A failed run keeps its uploads, so that it can be retried with other options."""
    upload_ids = [body.upload, body.examples.upload] if body.examples else [body.upload]
    paths = [project.session.get_upload(upload_id) for upload_id in upload_ids]

    def import_and_run() -> object:
        with add_error_context(paths[0]):
            options = body.model_dump(include={"text_column", "id_column", "language"})
            imported = project.import_messages(paths[0], **options)
        if body.intent_names:
            project.intents.add(*body.intent_names)
        if body.examples:
            with add_error_context(paths[1], text_control="Example column"):
                project.examples(paths[1], **body.examples.model_dump(exclude={"upload"}))
        with add_error_context(paths[0], intent_control="the field “Intent names”"):
            labels = project.run().labels
        for upload_id in upload_ids:
            project.session.delete_upload(upload_id)
        return {"imported": imported, "labels": labels}

    return project.start_job("Labeling your messages", import_and_run)


def _recompile_lfs(project: Project) -> object:
    project.compile()
    return project.label(note="refreshed the generated rules")


def _add_job(path: str, title: str, command: Callable[[Project], object]) -> None:
    """Add a POST route that takes no parameter but the project, and starts a job."""

    @router.post(path, name=path)
    def start_job(project: CurrentProject) -> Response:
        return project.start_job(title, command, project)


def _add_query(path: str, query: Callable[[Project], object]) -> None:
    """Add a GET route that takes no parameter but the project."""

    @router.get(path, name=path)
    def run_query(project: CurrentProject) -> Response:
        return make_response(query(project))


_add_job("/demo", "Labeling the sample", Project.demo)
_add_job("/intents/discover", "Finding the intents", lambda project: project.run().labels)
_add_job("/label", "Updating the labels", Project.label)
_add_job("/learn", "Refreshing the generated rules", _recompile_lfs)
_add_job("/train", "Training the classifier", Project.train)
_add_job("/review/serve", "Starting Label Studio", lambda project: project.review.serve())
_add_job("/review/stop", "Stopping Label Studio", lambda project: project.review.stop())
_add_query("/intents", lambda project: project.intents.list())
_add_query("/rules", lambda project: project.rules.list())
_add_query("/pulse", Project.get_status)
_add_query("/map", Project.get_message_map)
_add_query("/analysis", Project.analyze)
_add_query("/history", Project.history)
_add_query("/models", Project.models)
_add_query("/review", lambda project: project.review.status())


@router.post("/samples")
def get_sample_messages(intent: BodyText, project: CurrentProject) -> Response:
    return make_response(project.get_sample_messages(intent))


@router.post("/messages")
def list_messages(body: MessageQuery, project: CurrentProject) -> Response:
    selection = MessageSelection(**body.selection.model_dump())
    return make_response(project.messages(selection, limit=body.limit, offset=body.offset))


@router.post("/search")
def search_messages(body: SearchRequest, project: CurrentProject) -> Response:
    return make_response(project.search_messages(body.words, body.limit, body.offset))


@router.post("/messages-by-id")
def get_messages(ids: MessageIds, project: CurrentProject) -> Response:
    return make_response(project.get_messages(ids))


@router.post("/explain")
def explain_text(text: BodyText, project: CurrentProject) -> Response:
    return make_response(project.explain(text))


@router.get("/diff")
def diff_versions(first: int, second: int, project: CurrentProject) -> Response:
    return make_response(project.diff(first, second, samples=_DIFF_SAMPLE_COUNT))


@router.post("/restore")
def restore_version(version: BodyInteger, project: CurrentProject) -> Response:
    return project.start_job("Restoring", project.restore, version)


@router.post("/review/push")
def push_tasks(body: PushRequest, project: CurrentProject) -> Response:
    return project.start_job("Sending messages for review", project.review.push, **dict(body))


@router.post("/review/pull")
def pull_answers(body: PullRequest, project: CurrentProject) -> Response:
    return project.start_job("Fetching the answers", project.review.pull, **dict(body))


@router.post("/review/settle")
def settle_dispute(id: BodyText, intents: BodyTexts, project: CurrentProject) -> Response:
    return project.start_job("Settling the dispute", project.review.settle, id, *intents)


@router.post("/suggest")
def suggest_intents(text: MessageText, project: CurrentProject) -> Response:
    return make_response(_get_latest_model(project).suggest(text))


@router.post("/predict")
def predict_intent(text: MessageText, project: CurrentProject) -> Response:
    return make_response(_get_latest_model(project).predict(text)[0])


@router.get("/labels.{suffix}")
def download_labels(
    suffix: Literal["csv", "xlsx", "jsonl", "parquet"], project: CurrentProject
) -> Response:
    path = Path(mkdtemp(dir=project.session.temporary_directory), f"labels.{suffix}")
    project.export(path)
    cleanup = BackgroundTask(shutil.rmtree, path.parent)
    return FileResponse(path, filename=path.name, background=cleanup)


@router.get("/report.html")
def download_report(project: CurrentProject) -> Response:
    return FileResponse(project.report(), filename="report.html")


def _get_latest_model(project: Project) -> Model:
    if not (summaries := project.models()):
        raise ProjectError("There is no classifier yet. Train one first.")
    return _load_model(project, summaries[0].model, summaries[0].version)


@lru_cache(maxsize=1)
def _load_model(project: Project, kind: str, _version: int) -> Model:
    """`_version` is part of the cache key, so that a retrained model is reloaded."""
    return project.model(kind)
