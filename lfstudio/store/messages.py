"""The corpus. Messages keep their import order, in partitions that later imports don't change."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lfstudio.core.hashing import compute_digest

# Larger partitions batch better; smaller ones need less memory. 25,000 vectors take 38 MB.
PARTITION_SIZE = 25_000
_COLUMNS = "position, id, key, text"  # the fields of StoredMessage


@dataclass(frozen=True)
class Partition:
    """The messages at positions `first` to `last` inclusive. `digest` covers ids and texts."""

    first: int
    last: int
    digest: str


@dataclass(frozen=True)
class StoredMessage:
    position: int
    id: str
    key: int
    text: str


@dataclass(frozen=True)
class NewMessage:
    id: str
    key: int
    text: str
    columns: Mapping[str, Any]


@dataclass(frozen=True)
class MessageRepository:
    connection: sqlite3.Connection

    def count_messages(self) -> int:
        return self.connection.execute("select count(*) from messages").fetchone()[0]

    def list_partitions(self) -> list[Partition]:
        rows = self.connection.execute("select * from parts order by first")
        return [Partition(*row) for row in rows]

    def read_column(self, partition: Partition, name: str) -> list[Any]:
        """`name` is one of `position`, `id`, `key`, `text` and `columns`."""
        query = f"select {name} from messages where position between ? and ? order by position"
        return self._read_values(query, partition.first, partition.last)

    def read_positions(self, partition: Partition) -> Sequence[int]:
        """Positions are contiguous, except where a message was deleted."""
        positions = range(partition.first, partition.last + 1)
        query = "select count(*) from messages where position between ? and ?"
        (count,) = self._read_values(query, partition.first, partition.last)
        return positions if count == len(positions) else self.read_column(partition, "position")

    def read_metadata(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        """Return the id and the other columns of each message, in the order of `positions`."""
        rows = self._select_messages("position", positions, "position, id, columns")
        metadata = {position: {**json.loads(columns), "id": id_} for position, id_, columns in rows}
        return [metadata.get(position, {}) for position in positions]

    def get_by_positions(self, positions: Sequence[int]) -> list[StoredMessage]:
        rows = {row[0]: row for row in self._select_messages("position", positions)}
        return [StoredMessage(*rows[position]) for position in positions]

    def get_by_ids(self, ids: Iterable[str]) -> dict[str, StoredMessage]:
        """Omit the ids that don't exist."""
        return {row[1]: StoredMessage(*row) for row in self._select_messages("id", ids)}

    def get_by_keys(self, keys: Iterable[int]) -> dict[int, StoredMessage]:
        """Return the message with the lowest id for each text key that the corpus has."""
        rows = self._select_messages("key", keys, "position, min(id), key, text", "group by key")
        return {row[2]: StoredMessage(*row) for row in rows}

    def append_partition(self, messages: Sequence[NewMessage]) -> None:
        """Insert messages whose ids are new."""
        (first,) = self._read_values("select coalesce(max(last), 0) + 1 from parts")
        rows = (
            (position, new.id, new.key, new.text, json.dumps(new.columns) if new.columns else "{}")
            for position, new in enumerate(messages, first)
        )
        self.connection.executemany("insert into messages values (?, ?, ?, ?, ?)", rows)
        digest = compute_digest(json.dumps([(message.id, message.key) for message in messages]))
        last = first + len(messages) - 1
        self.connection.execute("insert into parts values (?, ?, ?)", [first, last, digest])

    def get_reference_keys(self) -> list[int]:
        return self._read_values("select key from reference order by key")

    def set_reference_keys(self, keys: Iterable[int]) -> None:
        self.connection.execute("delete from reference")
        self.connection.executemany("insert into reference values (?)", zip(keys))

    def get_lowest_keys(self, count: int) -> list[int]:
        """Return a bottom-k sample of the distinct texts, which doesn't depend on their order."""
        return self._read_values("select distinct key from messages order by key limit ?", count)

    def get_tombstones(self) -> set[str]:
        return set(self._read_values("select digest from forgotten"))

    def delete_messages(self, messages: Collection[StoredMessage]) -> None:
        """Leave a tombstone for each message, so that importing its file again skips it."""
        for message in messages:
            tombstone = compute_tombstone(message.id, message.key)
            self.connection.execute("delete from messages where position = ?", [message.position])
            self.connection.execute("replace into forgotten values (?)", [tombstone])
        for partition in self.list_partitions():
            if any(partition.first <= message.position <= partition.last for message in messages):
                positions = json.dumps(self.read_column(partition, "position"))
                row = [compute_digest(partition.digest, positions), partition.first]
                self.connection.execute("update parts set digest = ? where first = ?", row)
        self.connection.execute("delete from reference where key not in (select key from messages)")

    def _read_values(self, query: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.connection.execute(query, parameters)]

    def _select_messages(
        self, column: str, values: Iterable[object], outputs: str = _COLUMNS, grouping: str = ""
    ) -> sqlite3.Cursor:
        query = f"select {outputs} from messages where {column} in (select value from json_each(?))"
        return self.connection.execute(f"{query} {grouping}", [json.dumps(list(values))])


def compute_tombstone(message_id: str, text_key: int) -> str:
    return compute_digest(message_id, str(text_key))
