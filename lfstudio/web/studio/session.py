"""The state of one studio process: its open projects, background jobs and uploads."""

import asyncio
import logging
import re
import secrets
import shutil
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Annotated

from fastapi import Depends, Request, Response

from lfstudio.core import progress
from lfstudio.core.errors import ConflictError, InputError, LfstudioError
from lfstudio.core.serialization import dump_json, serializable
from lfstudio.project import Project
from lfstudio.web.studio.error_hints import UNEXPECTED_ERROR, describe_error

MAX_OPEN_PROJECTS = 3  # an open project keeps its corpus in memory for previews
MAX_ENDED_JOBS = 50  # whose results a page can still fetch
_MAX_NAME_LENGTH = 60  # characters, each of which takes up to 4 of a file name's 255 bytes
# Threads that import one of these concurrently, through different submodules, can get it partially
# initialized. So they are imported once, while the browser opens, and requests wait for that.
_PRELOADED_MODULES = (
    *("pandas", "scipy.sparse", "scipy.stats"),
    *("sklearn.cluster", "sklearn.decomposition", "snorkel.labeling"),
)


@serializable("title total done=completed ended=has_ended")
@dataclass(eq=False)
class JobStep:
    title: str
    total: int | None
    completed: int = 0
    has_ended: bool = False

    def advance(self, amount: int) -> None:
        self.completed += amount


@dataclass
class Job:
    """A change that runs in its own thread. The project's lock serializes it with all others."""

    project: str
    title: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    steps: list[JobStep] = field(default_factory=list)
    ended: Event = field(default_factory=Event)
    result: object = None
    error: LfstudioError | None = None

    def get_status(self) -> dict[str, object]:
        return {
            "id": self.id,
            "project": self.project,
            "title": self.title,
            "steps": self.steps,
            "ended": self.ended.is_set(),  # read first: the outcome is set before the event
            "result": self.result,
            "error": describe_error(self.error) if self.error else None,
            "is_conflict": isinstance(self.error, ConflictError),
        }

    def run(self, function: Callable[[], object]) -> None:
        try:
            with progress.use_display(self._track_step):
                self.result = function()
        except LfstudioError as error:
            self.error = error
        except Exception:
            logging.getLogger(__name__).exception("A job failed: %s", self.title)
            self.error = LfstudioError(UNEXPECTED_ERROR)
        finally:
            self.ended.set()

    @contextmanager
    def _track_step(self, title: str, total: int | None) -> Iterator[progress.ProgressCallback]:
        step = JobStep(title, total)
        self.steps = [*(other for other in self.steps if other.title != title), step]
        try:
            yield step.advance
        finally:
            step.has_ended = True


class StudioSession:
    """Uploads and downloads pass through `temporary_directory`, outside the workspace."""

    def __init__(self, workspace: Path, temporary_directory: Path) -> None:
        self.workspace = workspace
        self.temporary_directory = temporary_directory
        self.jobs: dict[str, Job] = {}
        self.get_project = lru_cache(MAX_OPEN_PROJECTS)(partial(StudioProject, self))
        imports = map(import_module, _PRELOADED_MODULES)
        self.preloading = asyncio.create_task(asyncio.to_thread(list, imports))
        self._uploads: dict[str, Path] = {}
        self._jobs_lock = Lock()

    def add_job(self, job: Job) -> None:
        with self._jobs_lock:
            ended_ids = [other.id for other in self.jobs.values() if other.ended.is_set()]
            for job_id in ended_ids[:-MAX_ENDED_JOBS]:
                del self.jobs[job_id]
            self.jobs[job.id] = job

    def list_running_jobs(self) -> list[Job]:
        with self._jobs_lock:
            return [job for job in self.jobs.values() if not job.ended.is_set()]

    async def save_upload(self, name: str, content: AsyncIterable[bytes]) -> str:
        """Store a file and return its id. `name` is used only for its suffix and in errors."""
        upload_id = secrets.token_hex(8)
        safe_name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", name)[-1])[-_MAX_NAME_LENGTH:]
        path = self.temporary_directory / upload_id / (safe_name.strip(".") or "upload")
        self._uploads[upload_id] = path
        path.parent.mkdir()
        try:
            with path.open("wb") as file:
                async for chunk in content:
                    file.write(chunk)
        except BaseException:
            self.delete_upload(upload_id)
            raise
        return upload_id

    def get_upload(self, upload_id: str) -> Path:
        if upload_id not in self._uploads:
            raise InputError("That upload no longer exists. Choose the file again.")
        return self._uploads[upload_id]

    def delete_upload(self, upload_id: str) -> None:
        if path := self._uploads.pop(upload_id, None):
            shutil.rmtree(path.parent)


class StudioProject(Project):
    """A project whose commands can run as jobs of `session`."""

    def __init__(self, session: StudioSession, name: str) -> None:
        super().__init__(name, session.workspace)
        self.session = session

    def start_job[**P](
        self, title: str, function: Callable[P, object], *args: P.args, **kwargs: P.kwargs
    ) -> Response:
        """Respond at once with the status of a new job that calls `function`."""
        job = Job(self.name, title)
        self.session.add_job(job)
        # A killed command leaves the project consistent, so Ctrl-C needn't join the thread.
        Thread(target=job.run, args=[partial(function, *args, **kwargs)], daemon=True).start()
        return make_response(job.get_status())


def make_response(result: object) -> Response:
    """Serialize a result with the same keys as the CLI's --json."""
    return Response(dump_json(result), 200, {"cache-control": "no-store"}, "application/json")


async def _get_session(request: Request) -> StudioSession:
    session: StudioSession = request.app.state.session
    await asyncio.shield(session.preloading)
    return session


CurrentSession = Annotated[StudioSession, Depends(_get_session)]


async def _get_project(project: str, session: CurrentSession) -> StudioProject:
    return session.get_project(project)


CurrentProject = Annotated[StudioProject, Depends(_get_project)]
