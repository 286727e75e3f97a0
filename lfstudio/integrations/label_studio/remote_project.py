"""The Label Studio project that holds one lfstudio project's tasks.

The server deduplicates nothing, and a request that timed out may have succeeded. So every change
starts from a listing of the server's tasks, which makes it idempotent.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from lfstudio.core.progress import track_progress
from lfstudio.integrations.label_studio import tasks as task_format
from lfstudio.integrations.label_studio.connection import LabelStudioConnection, retry_requests
from lfstudio.integrations.label_studio.tasks import ReviewerResponse, ReviewItem, TaskBuilder

PAGE_SIZE = 1_000
MAX_BATCH_TASKS = 1_000
MAX_BATCH_BYTES = 10_000_000  # far below the server's limit, and within a proxy's timeout
_MAX_TITLE_LENGTH = 50
# The server applies this list to a task's annotations too.
_TASK_FIELDS = "id,data,annotations,result,completed_by,was_cancelled,updated_at"
_PROJECT_FIELDS = "id,description,label_config,created_at,model_version"


@dataclass(frozen=True)
class RemoteTask:
    id: int
    fingerprint: str
    annotations: Sequence[task_format.JsonObject]


type TaskListing = Mapping[str, Sequence[RemoteTask]]


class LabelStudioProject:
    """`name` identifies the project even on a rebuilt server or under a new URL. It is stored."""

    def __init__(self, connection: LabelStudioConnection, project: Any) -> None:
        self.connection = connection
        self.id: int = project.id
        self.name = f"{self.id} of {project.created_at.isoformat().replace('+00:00', 'Z')}"
        self.url = f"{connection.url}/projects/{self.id}/data"
        self._model_version: str = project.model_version or ""

    @retry_requests
    def list_tasks(self) -> TaskListing:
        """Return the tasks by message id, oldest first, without those that users created."""
        listing = defaultdict(list)
        # The SDK's pager counts pages, so a concurrent deletion would hide a task from it.
        cursor = {"filter": "filter:tasks:id", "operator": "greater", "type": "Number", "value": 0}
        query = {"filters": {"conjunction": "and", "items": [cursor]}, "ordering": ["tasks:id"]}
        options = {"page_size": PAGE_SIZE, "include": _TASK_FIELDS, "resolve_uri": False}
        with self.connection.use_sdk() as sdk:
            while True:
                page = sdk.tasks.list(project=self.id, query=json.dumps(query), **options).response
                for task in page.tasks:
                    if "message_id" in task.data and "shown" in task.data:
                        remote = RemoteTask(task.id, task.data["shown"], task.annotations or ())
                        listing[task.data["message_id"]].append(remote)
                if len(page.tasks) >= page.total:
                    return dict(listing)
                cursor["value"] = page.tasks[-1].id

    @retry_requests
    def read_responses(self, listing: TaskListing) -> list[ReviewerResponse]:
        with self.connection.use_sdk() as sdk:
            emails = {user.id: user.email or "" for user in sdk.users.list()}
        return [
            task_format.parse_annotation(annotation, id_, self.format_origin_prefix(task), emails)
            for id_, tasks in listing.items()
            for task in tasks
            for annotation in task.annotations
        ]

    def format_origin_prefix(self, task: RemoteTask) -> str:
        return f"Label Studio project {self.name}, task {task.id}, annotation "

    def sync_tasks(
        self,
        items: Sequence[ReviewItem],
        builder: TaskBuilder,
        listing: TaskListing,
        *,
        was_interrupted: bool,
    ) -> tuple[int, int]:
        """Give each item one current task. Return the numbers of new and refreshed tasks.

        `was_interrupted` means that an earlier command's import may still complete.
        """
        attempts = count()
        # The first import into a new project sets its model version, and later ones don't.
        model_version = self._model_version or ("" if listing else builder.model_version)

        @retry_requests
        def send_changes() -> None:
            is_retry = next(attempts) > 0
            current = self.list_tasks() if is_retry else listing
            self._import_tasks([item for item in items if item.message_id not in current], builder)
            self._refresh_tasks(_find_stale_items(items, builder, current), builder)
            # The server preselects only the predictions of the project's model version.
            if model_version != builder.model_version and any(not i.is_audit for i in items):
                with self.connection.use_sdk() as sdk:
                    sdk.projects.update(self.id, model_version=builder.model_version)
            if was_interrupted or is_retry:
                self.delete_duplicates()

        send_changes()
        new_count = sum(item.message_id not in listing for item in items)
        return new_count, len(_find_stale_items(items, builder, listing))

    @retry_requests
    def delete_duplicates(self) -> TaskListing:
        """Delete the unannotated duplicates that a late import can leave, and list the rest."""
        retained, duplicate_ids = {}, []
        for id_, tasks in self.list_tasks().items():
            retained[id_] = [task for task in tasks if task.annotations] or tasks[:1]
            duplicate_ids += [task.id for task in tasks if task not in retained[id_]]
        self._run_action("delete_tasks", duplicate_ids)
        return retained

    @retry_requests
    def delete_tasks(self, message_ids: Collection[str]) -> None:
        listing = self.list_tasks()
        task_ids = [task.id for id_ in message_ids for task in listing.get(id_, ())]
        self._run_action("delete_tasks", task_ids)

    def _import_tasks(self, items: Sequence[ReviewItem], builder: TaskBuilder) -> None:
        batch, size = [], 0
        with track_progress("Sending tasks", len(items)) as advance:
            for item in items:
                batch.append(builder.build_task(item))
                size += builder.options_size + len(item.text)
                if len(batch) == MAX_BATCH_TASKS or size >= MAX_BATCH_BYTES or item is items[-1]:
                    self.connection.import_tasks(self.id, batch)
                    advance(len(batch))
                    batch, size = [], 0

    def _refresh_tasks(self, items: Mapping[int, ReviewItem], builder: TaskBuilder) -> None:
        """Update open tasks in place, which preserves reviewers' drafts."""
        if not items:
            return
        tasks = {id_: builder.build_task(item) for id_, item in items.items()}
        predictions = [{**p, "task": id_} for id_, t in tasks.items() for p in t["predictions"]]
        self._run_action("delete_tasks_predictions", tasks)
        progress = track_progress("Refreshing tasks", len(tasks))
        with self.connection.use_sdk() as sdk, progress as advance:
            if predictions:
                sdk.projects.import_predictions(self.id, request=predictions)
            # The data goes last, because its fingerprint marks the task as current.
            for id_, task in tasks.items():
                sdk.tasks.update(id_, data=task["data"])
                advance(1)

    def _run_action(self, action: str, task_ids: Collection[int]) -> None:
        # The server applies an action with an empty selection to every task.
        if task_ids:
            selection = {"all": False, "included": list(task_ids)}
            with self.connection.use_sdk() as sdk:
                sdk.actions.create(id=action, project=self.id, selected_items=selection)


@retry_requests
def find_project(connection: LabelStudioConnection, marker: str) -> LabelStudioProject | None:
    """Find the oldest project that contains `marker`. Titles are neither unique nor stable."""
    with connection.use_sdk() as sdk:
        try:
            projects = sdk.projects.list(page_size=100, include=_PROJECT_FIELDS)
        except AttributeError, TypeError:  # the SDK doesn't validate the response's type
            projects = None
        if projects is None or projects.items is None:
            raise connection.create_protocol_error()
        matches = [p for p in projects if marker in f"{p.description}{p.label_config}"]
    return LabelStudioProject(connection, min(matches, key=lambda p: p.id)) if matches else None


@retry_requests
def find_or_create_project(
    connection: LabelStudioConnection, marker: str, title: str
) -> LabelStudioProject:
    if project := find_project(connection, marker):
        return project
    with connection.use_sdk() as sdk:
        created = sdk.projects.create(
            title=f"{title} (lfstudio)"[:_MAX_TITLE_LENGTH],
            description=f"Which intent does each message hold? [{marker}]",
            label_config=task_format.LABEL_CONFIG.format(marker=marker),
        )
    return LabelStudioProject(connection, created)


def _find_stale_items(
    items: Sequence[ReviewItem], builder: TaskBuilder, listing: TaskListing
) -> dict[int, ReviewItem]:
    """Return the items whose unannotated task is out of date, by task id."""
    return {
        task.id: item
        for item in items
        for task in listing.get(item.message_id, ())
        if task.fingerprint != builder.compute_fingerprint(item) and not task.annotations
    }
