"""Examples, cluster memberships and reviews. Writes join the caller's transaction.

Intent ids are stored as they were assigned. Merges and drops are resolved on reading, so restoring
an older taxonomy changes nothing here.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from lfstudio.core.serialization import dump_json, from_dict, serializable, to_dict
from lfstudio.core.taxonomy import Taxonomy

ReviewChannel = Literal["server", "file"]
ADJUDICATION_ORIGIN = "settlement"  # the origin of an answer that resolves a disagreement


@dataclass(frozen=True)
class StoredExample:
    text: str
    intents: tuple[int, ...]


@serializable("origin method flag")
@dataclass(frozen=True)
class IntentOrigin:
    """How an intent was created.

    A new discovery may replace a `discovered` intent until a person has `curated` it. The user
    named a `given` one, and a `copied` one came with another project's LFs.
    """

    origin: Literal["discovered", "curated", "given", "copied"]
    method: str = ""
    flag: str = ""


@serializable("name description theme method flag keys")
@dataclass(frozen=True)
class IntentProposal:
    """A cluster that discovery found outside the taxonomy, with its text keys, typical first."""

    name: str
    description: str
    theme: str
    method: str
    flag: str
    keys: list[int]


@dataclass(frozen=True)
class AnnotationRepository:
    """The compiler's inputs. Examples, members and moves are indexed by text key."""

    connection: sqlite3.Connection

    def get_examples(self) -> dict[int, StoredExample]:
        rows = self.connection.execute("select * from examples order by key")
        return {key: StoredExample(text, tuple(json.loads(ids))) for key, text, ids in rows}

    def save_examples(self, examples: Mapping[int, StoredExample]) -> None:
        rows = ((key, row.text, json.dumps(row.intents)) for key, row in examples.items())
        self.connection.executemany("replace into examples values (?, ?, ?)", rows)

    def get_members(self) -> dict[int, int]:
        """Return the intent that each text was clustered into."""
        return dict(self.connection.execute("select * from members order by key"))

    def save_members(self, keys: Iterable[int], intent: int) -> None:
        rows = ((key, intent) for key in keys)
        self.connection.executemany("replace into members values (?, ?)", rows)

    def clear_members(self, intents: Iterable[int]) -> None:
        self.connection.executemany("delete from members where intent = ?", zip(intents))

    def get_moves(self) -> dict[tuple[int, int], int]:
        """Map (text key, intent that was split) to the intent that the split assigned."""
        rows = self.connection.execute("select * from moves order by key, source")
        return {(key, source): target for key, source, target in rows}

    def save_moves(self, keys: Iterable[int], source: int, target: int) -> None:
        rows = ((key, source, target) for key in keys)
        self.connection.executemany("replace into moves values (?, ?, ?)", rows)

    def get_origins(self) -> dict[int, IntentOrigin]:
        """An intent without an origin came with a clone's modules."""
        rows = self.connection.execute("select * from origins order by intent")
        return {intent: IntentOrigin(*details) for intent, *details in rows}

    def save_origin(self, intent: int, origin: IntentOrigin) -> None:
        _upsert_rows(self.connection, "origins", [{"intent": intent, **to_dict(origin)}])

    def get_proposals(self) -> list[IntentProposal]:
        rows = self.connection.execute("select details from proposals order by number")
        return [from_dict(IntentProposal, json.loads(details)) for (details,) in rows]

    def set_proposals(self, proposals: Iterable[IntentProposal]) -> None:
        self.connection.execute("delete from proposals")
        rows = enumerate(map(dump_json, proposals))
        self.connection.executemany("insert into proposals values (?, ?)", rows)

    def delete_texts(self, keys: Collection[int]) -> None:
        """Also delete all proposals, whose names may quote one of the texts."""
        for table in ("examples", "members", "moves"):
            self.connection.executemany(f"delete from {table} where key = ?", zip(keys))
        self.set_proposals([])


@serializable(
    "message_id channel version predicted confidence next_intent draw=audit_sample "
    "chance=inclusion_probability released_after board=server_project withdrawn=is_withdrawn"
)
@dataclass(frozen=True)
class ReviewTask:
    """A message that was sent for review.

    `predicted` is the most probable class in `version` before any review, and `confidence` is its
    uncalibrated probability. Intents from `next_intent` on didn't exist when the reviewer last saw
    the choices. An audit task has the number of its `audit_sample`, and is fitted on only in
    versions later than `released_after`. `server_project` is the Label Studio project where the
    task was last seen, and `is_withdrawn` means that someone deleted it there.
    """

    message_id: str
    channel: ReviewChannel
    version: int
    predicted: int
    confidence: float
    next_intent: int
    audit_sample: int | None = None
    inclusion_probability: float | None = None
    released_after: int | None = None
    server_project: str | None = None
    is_withdrawn: bool = False

    @property
    def is_audit(self) -> bool:
        return self.audit_sample is not None

    @property
    def is_held_out(self) -> bool:
        return self.is_audit and self.released_after is None


@serializable("message_id origin reviewer at=timestamp intents")
@dataclass(frozen=True)
class ReviewAnswer:
    """One reviewer's latest answer on a message from one origin. A skip has no intents."""

    message_id: str
    origin: str
    reviewer: str
    timestamp: str
    intents: tuple[int, ...]


@dataclass(frozen=True)
class ConsensusLabel:
    """The intents that a message's reviewers agree on, as unresolved ids."""

    message_id: str
    intents: tuple[int, ...]
    is_held_out: bool
    timestamp: str


@serializable("number version last_position chance=inclusion_probability")
@dataclass(frozen=True)
class AuditSample:
    """One random sample of a version's messages, which end at `last_position`."""

    number: int
    version: int
    last_position: int
    inclusion_probability: float


@dataclass(frozen=True)
class ReviewRepository:
    """Tasks and answers are indexed by message id, and returned oldest first."""

    connection: sqlite3.Connection

    def get_tasks(self) -> dict[str, ReviewTask]:
        rows = self._read_table("review_tasks", "rowid")
        tasks = (from_dict(ReviewTask, row | {"withdrawn": bool(row["withdrawn"])}) for row in rows)
        return {task.message_id: task for task in tasks}

    def get_answers(self) -> dict[str, list[ReviewAnswer]]:
        answers = defaultdict(list)
        for row in self._read_table("review_answers", "at, origin, reviewer"):
            row["intents"] = tuple(json.loads(row["intents"]))
            answers[row["message_id"]].append(from_dict(ReviewAnswer, row))
        return dict(answers)

    def get_consensus_labels(self, taxonomy: Taxonomy) -> list[ConsensusLabel]:
        """Sorted by message id. A merge of intents in `taxonomy` can resolve a dispute."""
        held_out = {id_ for id_, task in self.get_tasks().items() if task.is_held_out}
        return [
            ConsensusLabel(id_, answers[0].intents, id_ in held_out, answers[0].timestamp)
            for id_, answers in sorted(self._get_effective_answers(taxonomy).items())
            if _is_unanimous(answers, taxonomy)
        ]

    def get_disputes(self, taxonomy: Taxonomy) -> dict[str, list[ReviewAnswer]]:
        effective = self._get_effective_answers(taxonomy).items()
        return {id_: answers for id_, answers in effective if not _is_unanimous(answers, taxonomy)}

    def get_audit_samples(self) -> list[AuditSample]:
        return [from_dict(AuditSample, row) for row in self._read_table("review_draws", "number")]

    def get_intent_names(self) -> dict[str, int]:
        """Return the intent id that each name had when reviewers last saw or typed it."""
        return dict(self.connection.execute("select name, intent from review_names"))

    def save_tasks(self, tasks: Iterable[ReviewTask]) -> None:
        _upsert_rows(self.connection, "review_tasks", list(map(to_dict, tasks)))

    def save_answers(self, answers: Iterable[ReviewAnswer]) -> None:
        rows = [{**to_dict(answer), "intents": json.dumps(answer.intents)} for answer in answers]
        _upsert_rows(self.connection, "review_answers", rows)

    def delete_answers(self, answers: Iterable[ReviewAnswer]) -> None:
        query = "delete from review_answers where message_id = ? and origin = ? and reviewer = ?"
        rows = [(answer.message_id, answer.origin, answer.reviewer) for answer in answers]
        self.connection.executemany(query, rows)

    def save_audit_sample(self, sample: AuditSample) -> None:
        _upsert_rows(self.connection, "review_draws", [to_dict(sample)])

    def save_intent_names(self, names: Mapping[str, int]) -> None:
        rows = [{"name": name, "intent": intent} for name, intent in names.items()]
        _upsert_rows(self.connection, "review_names", rows)

    def delete_reviews(self, ids: Collection[str]) -> None:
        for table in ("review_tasks", "review_answers"):
            self.connection.executemany(f"delete from {table} where message_id = ?", zip(ids))

    def _get_effective_answers(self, taxonomy: Taxonomy) -> dict[str, list[ReviewAnswer]]:
        """Drop skips and answers from before an adjudication. Prefer those with active intents."""
        effective = {}
        for id_, history in self.get_answers().items():
            answers: list[ReviewAnswer] = []
            for answer in history:
                if answer.intents:
                    is_adjudication = answer.origin == ADJUDICATION_ORIGIN
                    answers = [answer] if is_adjudication else [*answers, answer]
            if answers:
                active = [answer for answer in answers if taxonomy.resolve_ids(answer.intents)]
                effective[id_] = active or answers
        return effective

    def _read_table(self, table: str, order: str) -> list[dict[str, Any]]:
        cursor = self.connection.cursor()
        cursor.row_factory = sqlite3.Row
        return list(map(dict, cursor.execute(f"select * from {table} order by {order}")))


def _upsert_rows(connection: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    """Unlike `replace into`, an upsert preserves the rowid, which is the order of insertion."""
    if rows:
        placeholders = ", ".join(f":{column}" for column in rows[0])
        updates = ", ".join(f"{column} = excluded.{column}" for column in rows[0])
        insert = f"insert into {table} ({', '.join(rows[0])}) values ({placeholders})"
        connection.executemany(f"{insert} on conflict do update set {updates}", rows)


def _is_unanimous(answers: Sequence[ReviewAnswer], taxonomy: Taxonomy) -> bool:
    return len({frozenset(taxonomy.resolve_ids(answer.intents)) for answer in answers}) == 1
