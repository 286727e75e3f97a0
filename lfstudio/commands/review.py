"""`project.review`. Imports that load NumPy or httpx are lazy, since `settle` needs neither."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lfstudio import commands
from lfstudio.commands.state import FileTransaction, ProjectState, open_project
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.paths import ProjectPaths
from lfstudio.core.serialization import from_dict, serializable, to_dict
from lfstudio.core.taxonomy import OTHER
from lfstudio.integrations.label_studio.tasks import ReviewerResponse, TaskBuilder
from lfstudio.io.tables import TableSource
from lfstudio.review import DEFAULT_COUNT, review_files
from lfstudio.review.review_files import IntentNameResolver
from lfstudio.store.annotations import ADJUDICATION_ORIGIN, IntentOrigin, ReviewAnswer

if TYPE_CHECKING:
    from lfstudio.review.audits import ReviewStatus

MAX_COUNT = 10_000  # weeks of one reviewer's work; Label Studio slows down not far beyond


@serializable("url username login_file")
@dataclass(frozen=True)
class LocalServerSummary:
    """The password and token are in `login_file`, which only its owner can read."""

    url: str
    username: str
    login_file: str


@serializable("url version audit sent=sent_count refreshed=refreshed_count open=open_count")
@dataclass(frozen=True)
class PushSummary:
    """`open_count` counts the open tasks of the requested kind."""

    url: str
    version: int
    audit: bool
    sent_count: int
    refreshed_count: int
    open_count: int


@serializable("path version audit rows=row_count new=new_count")
@dataclass(frozen=True)
class ReviewExportSummary:
    """`new_count` counts the rows that were in no earlier file."""

    path: str
    version: int
    audit: bool
    row_count: int
    new_count: int


@serializable(
    "new=new_count changed=changed_count removed=removed_count skipped=skipped_count "
    "taught=training_count reviewed=reviewed_count disputed=disputed_count new_intents "
    "unusable=warnings"
)
@dataclass(frozen=True)
class AnswerSummary:
    """The first four fields count the answers that this command found.

    `training_count` counts the new and changed ones that aren't held-out audits. `reviewed_count`
    and `disputed_count` count messages in the whole project. `warnings` lists unusable answers.
    """

    new_count: int
    changed_count: int
    removed_count: int
    skipped_count: int
    training_count: int
    reviewed_count: int
    disputed_count: int
    new_intents: list[str]
    warnings: list[str]


@serializable("blank=blank_count left_out=skipped_rows")
@dataclass(frozen=True)
class ReviewImportSummary(AnswerSummary):
    """Blank rows stay open. `skipped_rows` counts the rows outside the table, by reason."""

    blank_count: int
    skipped_rows: dict[str, int]


@serializable("audits=audit_count")
@dataclass(frozen=True)
class ReleaseSummary:
    audit_count: int


@dataclass(frozen=True)
class ReviewCommands:
    """Without `url` and `token`, the server is the environment's, else the local one."""

    paths: ProjectPaths

    @staticmethod
    def serve(port: int | None = None) -> LocalServerSummary:
        """Start the local Label Studio in the background, unless it is running."""
        from lfstudio.integrations.label_studio.local_server import LocalServer

        server = LocalServer()
        login = server.start(port)
        return LocalServerSummary(login.url, login.username, str(server.login_file))

    @staticmethod
    def stop() -> bool:
        """Stop the local Label Studio. Return False if it wasn't running."""
        from lfstudio.integrations.label_studio.local_server import LocalServer

        return LocalServer().stop()

    def push(
        self,
        count: int = DEFAULT_COUNT,
        *,
        audit: bool = False,
        version: int | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> PushSummary:
        """Send tasks until `count` are open in Label Studio, and refresh the open ones."""
        from lfstudio.commands import review_tasks
        from lfstudio.integrations.label_studio import connection, remote_project

        _check_count(count)
        server = connection.LabelStudioConnection(url, token)
        with server, open_project(self.paths) as state, state.lock():
            snapshot = commands.labeling.get_current_snapshot(state, version)
            # Commit the marker before any server sees it, so that a killed push finds its project.
            if (marker := state.store.get_metadata(review_tasks.MARKER_KEY)) is None:
                marker = f"lfstudio-{secrets.token_hex(8)}"
                with state.transaction():
                    state.store.set_metadata(review_tasks.MARKER_KEY, marker)
            remote = remote_project.find_or_create_project(server, marker, self.paths.name)
            listing = remote.delete_duplicates()
            # Tasks with annotations that weren't pulled yet are no longer open.
            annotated = {id_ for id_, ts in listing.items() if any(t.annotations for t in ts)}
            with state.transaction():
                review_tasks.record_listing(state, remote, listing)
                tasks = review_tasks.list_open_tasks(state, "server", annotated)
                was_interrupted = any(task.server_project != remote.name for task in tasks)
                missing_count = count - sum(task.is_held_out == audit for task in tasks)
                review_tasks.add_tasks(snapshot, "server", missing_count, audit=audit)
                tasks = review_tasks.list_open_tasks(state, "server", annotated)
                items = review_tasks.prepare_items(snapshot, tasks)
            builder = TaskBuilder(snapshot.taxonomy, snapshot.number)
            counts = remote.sync_tasks(items, builder, listing, was_interrupted=was_interrupted)
            with state.transaction():
                sent = review_tasks.list_open_tasks(state, "server")
                state.store.reviews.save_tasks(replace(t, server_project=remote.name) for t in sent)
        open_count = sum(task.is_held_out == audit for task in tasks)
        return PushSummary(remote.url, snapshot.number, audit, *counts, open_count)

    def pull(self, *, url: str | None = None, token: str | None = None) -> AnswerSummary:
        """Fetch the annotations that reviewers created, changed or deleted."""
        from lfstudio.commands import review_tasks
        from lfstudio.integrations.label_studio import connection, remote_project

        server = connection.LabelStudioConnection(url, token)
        with server, open_project(self.paths) as state, state.lock():
            if (marker := state.store.get_metadata(review_tasks.MARKER_KEY)) is None:
                hint = f"Start with `lfstudio review push {self.paths.name}`."
                raise ProjectError("Nothing was pushed yet.", code="review_not_pushed", hint=hint)
            if (remote := remote_project.find_project(server, marker)) is None:
                urls = review_tasks.format_urls(review_tasks.get_server_urls(state))
                raise ProjectError(
                    f"{server.url} has no project with these tasks. They were pushed to "
                    f"{urls or 'no server'}. The reviews pulled so far are kept.",
                    code="label_studio_project_missing",
                    hint="Name that server in LABEL_STUDIO_URL; if the project was deleted, push "
                    "again.",
                    url=server.url,
                    pushed_urls=urls,
                )
            known_ids = state.store.reviews.get_tasks().keys()
            listing = {id_: tasks for id_, tasks in remote.list_tasks().items() if id_ in known_ids}
            responses = remote.read_responses(listing)
            present = {(response.origin, response.reviewer) for response in responses}
            with state.transaction() as transaction:
                review_tasks.record_listing(state, remote, listing)
                deleted = [
                    answer
                    for id_, answers in state.store.reviews.get_answers().items()
                    for task in listing.get(id_, ())
                    for answer in answers
                    if answer.origin.startswith(remote.format_origin_prefix(task))
                    and (answer.origin, answer.reviewer) not in present
                ]
                return _record_responses(transaction, responses, deleted)

    def export(
        self,
        path: str | PathLike[str],
        count: int = DEFAULT_COUNT,
        *,
        audit: bool = False,
        version: int | None = None,
    ) -> ReviewExportSummary:
        """Write `count` open tasks to a review file, first those unanswered in earlier files."""
        from lfstudio.commands import review_tasks
        from lfstudio.io.writers import check_suffix, write_rows

        path = Path(path)
        check_suffix(path, review_files.REVIEW_FILE_SUFFIXES)
        _check_count(count)
        with open_project(self.paths) as state, state.lock():
            _check_overwrite(state, path)
            snapshot = commands.labeling.get_current_snapshot(state, version)
            with state.transaction():
                tasks = review_tasks.list_open_tasks(state, "file")
                open_count = min(count, sum(task.is_held_out == audit for task in tasks))
                review_tasks.add_tasks(snapshot, "file", count - open_count, audit=audit)
                tasks = review_tasks.list_open_tasks(state, "file")
                tasks = [task for task in tasks if task.is_held_out == audit][:count]
                items = review_tasks.prepare_items(snapshot, tasks)
            if not items:
                raise InputError("There is no message to review, so no file was written.")
            rows = (review_files.format_review_row(item, snapshot.taxonomy) for item in items)
            write_rows(path, rows, classes=list(snapshot.taxonomy.names.values()))
        new_count = len(items) - open_count
        return ReviewExportSummary(str(path), snapshot.number, audit, len(items), new_count)

    def import_file(self, source: TableSource, reviewer: str | None = None) -> ReviewImportSummary:
        """Import all the labels of a review file or DataFrame, or none if a row is invalid.

        A reviewer's later answer replaces their earlier one. Without a reviewer, the file's path
        identifies its answers, so that two people's files can't overwrite each other.
        """
        from lfstudio.commands import review_tasks

        origin = "a DataFrame"
        if isinstance(source, str | PathLike):
            origin = str(Path(source).resolve())
        with open_project(self.paths) as state, state.lock():
            rows, blank_count, skipped_rows = review_files.read_review_rows(source)
            ids, reviews = _match_ids(state, rows), state.store.reviews
            tasks = []
            # A file may label messages that were never exported.
            if unsent := state.store.messages.get_by_ids(set(ids) - reviews.get_tasks().keys()):
                snapshot = commands.labeling.get_current_snapshot(state)
                positions = sorted(message.position for message in unsent.values())
                tasks = review_tasks.create_tasks(snapshot, positions, "file")
            with state.transaction() as transaction:
                reviews.save_tasks(tasks)
                resolver = IntentNameResolver(state.taxonomy, reviews.get_intent_names())
                responses = review_files.build_responses(rows, ids, resolver, origin, reviewer)
                summary = _record_responses(transaction, responses)
        values = to_dict(summary) | {"blank": blank_count, "left_out": skipped_rows}
        return from_dict(ReviewImportSummary, values)

    def status(self, version: int | None = None) -> ReviewStatus:
        """Return the task counts, the disputes, and a version's audited precision."""
        from lfstudio.commands.review_metrics import compute_review_status

        with open_project(self.paths) as state:
            return compute_review_status(commands.labeling.get_current_snapshot(state, version))

    def settle(self, message_id: str, *intents: str) -> AnswerSummary:
        """Resolve a dispute. Only a later answer can reopen it."""
        with open_project(self.paths) as state, state.transaction() as transaction:
            reviews = state.store.reviews
            if message_id not in reviews.get_tasks():
                reason = f"No message with the id {message_id!r} was sent for review."
                hint = f"`lfstudio review status {self.paths.name}` lists the disputed ones."
                raise InputError(reason, code="review_task_unknown", hint=hint, id=message_id)
            if not intents:
                raise InputError("Name the message's intent, or `other`.")
            ids = tuple(state.taxonomy.get_intent(name).id for name in intents)
            answers = reviews.get_answers().get(message_id, [])
            reviews.delete_answers(a for a in answers if a.origin == ADJUDICATION_ORIGIN)
            # A server's clock may be ahead of this one.
            time = max([review_files.get_timestamp(), *(answer.timestamp for answer in answers)])
            reviewer = review_files.get_username()
            response = ReviewerResponse(message_id, ADJUDICATION_ORIGIN, reviewer, time, ids)
            return _record_responses(transaction, [response])

    def release(self) -> ReleaseSummary:
        """Let later versions train on the audits, which then score only the earlier versions."""
        with open_project(self.paths) as state, state.transaction():
            tasks = [task for task in state.store.reviews.get_tasks().values() if task.is_held_out]
            if latest := state.store.versions.get_latest():
                released = (replace(task, released_after=latest.number) for task in tasks)
                state.store.reviews.save_tasks(released)
        return ReleaseSummary(len(tasks))


def _record_responses(
    transaction: FileTransaction,
    responses: Iterable[ReviewerResponse],
    deleted_answers: Sequence[ReviewAnswer] = (),
) -> AnswerSummary:
    """Save the responses that differ from the stored answers. Unknown names become intents."""
    state, reviews = transaction.state, transaction.state.store.reviews
    stored = {_get_key(a): a for answers in reviews.get_answers().values() for a in answers}
    resolver = IntentNameResolver(state.taxonomy, reviews.get_intent_names())
    updated, warnings = [], []
    for response in responses:
        key = _get_key(response)
        previous = stored.get(key)
        if previous and previous.timestamp == response.timestamp:
            continue
        ids = list(response.intents)
        for name in response.typed_names:
            try:
                ids.append(resolver.find_or_add_id(name))
            except InputError as error:
                warnings.append(f"Message {response.message_id}: {error}")
        # `other` is dropped beside any intent.
        intents = tuple(dict.fromkeys([id_ for id_ in ids if id_ != OTHER] or ids))
        if previous is None or previous.intents != intents:
            updated.append(ReviewAnswer(*key, response.timestamp, intents))
            if any(resolver.taxonomy.resolve_id(id_) is None for id_ in intents):
                warnings.append(f"Message {key[0]}: its answer names an intent that is gone.")
    new_intents = resolver.taxonomy.intents[len(state.taxonomy.intents) :]
    if new_intents:
        transaction.set_manifest(replace(state.manifest, taxonomy=resolver.taxonomy))
    for intent in new_intents:
        state.store.annotations.save_origin(intent.id, IntentOrigin("curated", "review"))
    reviews.save_intent_names(resolver.shown_names)
    reviews.delete_answers(deleted_answers)
    reviews.save_answers(updated)
    labeled, tasks = [answer for answer in updated if answer.intents], reviews.get_tasks()
    changed_count = sum(_get_key(answer) in stored for answer in labeled)
    return AnswerSummary(
        new_count=len(labeled) - changed_count,
        changed_count=changed_count,
        removed_count=len(deleted_answers),
        skipped_count=len(updated) - len(labeled),
        training_count=sum(not tasks[answer.message_id].is_held_out for answer in labeled),
        reviewed_count=len(reviews.get_consensus_labels(state.taxonomy)),
        disputed_count=len(reviews.get_disputes(state.taxonomy)),
        new_intents=[intent.name for intent in new_intents],
        warnings=warnings,
    )


def _get_key(answer: ReviewAnswer) -> tuple[str, str, str]:
    return answer.message_id, answer.origin, answer.reviewer


def _check_count(count: int) -> None:
    if not 0 <= count <= MAX_COUNT:
        message = f"The task count must be 0 to {MAX_COUNT:,}, not {count:,}."
        raise InputError(message, code="review_count_invalid", hint="Pass another --count.")


def _match_ids(state: ProjectState, rows: Sequence[review_files.ReviewFileRow]) -> list[str]:
    tasks, answers = state.store.reviews.get_tasks(), state.store.reviews.get_answers()
    sent_ids = sorted(tasks, key=lambda id_: (tasks[id_].channel != "file", id_ in answers))
    messages = state.store.messages.get_by_ids([*sent_ids, *(row.id for row in rows)])
    texts = {id_: message.text for id_, message in messages.items()}
    return list(review_files.match_message_ids(rows, texts, sent_ids))


def _check_overwrite(state: ProjectState, path: Path) -> None:
    if not path.exists() or not path.stat().st_size:
        return
    try:
        ids = _match_ids(state, review_files.read_review_rows(path)[0])
    except InputError:
        message = f"{path} exists, and isn't a review file of this project. Choose another name."
        raise InputError(message) from None
    if not state.store.reviews.get_answers().keys() >= set(ids):
        name = state.paths.name
        message = f"{path} holds labels that weren't imported."
        hint = f"Run `lfstudio review import {name} {path}` first, or choose another name."
        raise InputError(message, code="review_file_not_imported", hint=hint, path=path)
