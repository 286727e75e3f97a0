"""LFs of Snorkel's own type, and running users' Python LFs on a batch. Slow to import."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, groupby
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from lfstudio.core.errors import LFError
from lfstudio.core.formatting import truncate_text
from lfstudio.core.hashing import compute_digest
from lfstudio.core.progress import track_progress
from lfstudio.core.taxonomy import ABSTAIN, Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.applying import VoteColumn
from lfstudio.lfs.kinds import DeclarativeLF
from lfstudio.lfs.lexical import cache_per_batch
from lfstudio.lfs.loading import PackageImporter
from lfstudio.lfs.specs import Spec

type BatchFunction = Callable[..., Sequence[Any]]
type Record = Mapping[str, Any]


class SnorkelDeclarativeLF(LabelingFunction, DeclarativeLF):
    """A declarative LF that Snorkel's appliers accept."""

    def __init__(self, spec: Spec) -> None:
        DeclarativeLF.__init__(self, spec)
        LabelingFunction.__init__(self, spec.kind, partial(DeclarativeLF.__call__, self))


class BatchLF(LabelingFunction):
    """An LF over a DataFrame of messages. Snorkel's appliers call it on batches of one."""

    def __init__(
        self, function: BatchFunction, resources: Mapping[str, Any], size: int, version: str | None
    ) -> None:
        super().__init__(function.__name__, self._compute_vote, resources)
        self.function = function
        self.size = max(size, 1)
        self.version = version

    def compute_outputs(self, records: Sequence[Record]) -> list[Any]:
        """Return for each record a class, or a pair of class and strength."""
        return list(self.function(pd.DataFrame(list(records)), **self._resources))

    def _compute_vote(self, x: Any, **_: Any) -> Any:
        [output] = self.compute_outputs([dict(x) if isinstance(x, pd.Series) else vars(x)])
        return output[0] if isinstance(output, tuple) else output


def batch_labeling_function(
    *, resources: Mapping[str, Any] | None = None, size: int = 256, version: str | None = None
) -> Callable[[BatchFunction], BatchLF]:
    """Make an LF of a function from a DataFrame of up to `size` messages to one vote a message.

    A vote is a member of `Intent`, -1 to abstain, or a pair of that and a strength from 0 to 1.
    It must not depend on the other messages in the frame. With a `version`, the votes are cached
    until `version` or the LF's module changes. Without one, every command runs the function again.
    """
    return lambda function: BatchLF(function, resources or {}, size, version)


class MessageRow(SimpleNamespace):
    """The `x` of a Python LF. It is indexed like a pandas Series, and is faster to create."""

    def __getitem__(self, column: str) -> Any:
        return vars(self)[column]

    def __setitem__(self, column: str, value: Any) -> None:
        vars(self)[column] = value

    def __contains__(self, column: str) -> bool:
        return column in vars(self)

    def get(self, column: str, default: Any = None) -> Any:
        return vars(self).get(column, default)


@dataclass(frozen=True, eq=False)
class PythonLF:
    """Runs a user's `LabelingFunction`, defined in the module `path`, and validates its outputs."""

    lf: Any
    path: str
    taxonomy: Taxonomy
    importer: PackageImporter
    _columns: dict[str, VoteColumn] = field(default_factory=dict)

    def compute_cache_key(self, batch: Batch) -> str | None:
        """Return None unless the LF has a `version`, which stands for all that it reads."""
        if (version := getattr(self.lf, "version", None)) is None:
            return None
        classes = (self.taxonomy.classes, sorted(self.taxonomy.retired.items()))
        settings = repr((self.lf.name, version, classes, batch.encoder_key))
        return compute_digest(settings, self.importer.files[self.path], _hash_records(batch))

    def compute_votes(self, batch: Batch) -> VoteColumn:
        """Run the LF, once a load on each persistent batch, as a command may ask several times."""
        if not batch.is_persistent:
            return self._run_lf(batch)
        if (key := _hash_records(batch)) not in self._columns:
            self._columns[key] = self._run_lf(batch)
        return self._columns[key]

    def _run_lf(self, batch: Batch) -> VoteColumn:
        votes: list[tuple[int, float]] = []
        with self.importer.install_package():
            for chunk in self._iter_chunks(_read_records(batch)):
                votes += map(self._parse_output, self._call_lf(chunk), chunk, strict=True)
        intents = np.array([intent for intent, _ in votes], np.int32)
        strengths = np.array([strength for _, strength in votes], np.float32)
        rows = np.flatnonzero(intents != ABSTAIN).astype(np.int32)
        return VoteColumn(rows, strengths[rows], intents=intents[rows])

    def _iter_chunks(self, records: Sequence[Record]) -> Iterator[Sequence[Record]]:
        """Yield the records of each call. Those of one chunk have the same columns."""
        if not isinstance(self.lf, BatchLF):
            yield from zip(records)
            return
        with track_progress(f"Running {self.lf.name}", len(records)) as advance:
            for _, group in groupby(records, key=len):
                for chunk in batched(group, self.lf.size, strict=False):
                    yield chunk
                    advance(len(chunk))

    def _call_lf(self, chunk: Sequence[Record]) -> list[Any]:
        try:
            if not isinstance(self.lf, BatchLF):
                return [self.lf(MessageRow(**chunk[0]))]
            outputs = self.lf.compute_outputs(chunk)
        except (Exception, SystemExit) as error:
            # An example, or a text passed to `explain`, has no column but `text`.
            if len(chunk[0]) == 1 and _is_missing_column_error(error):
                return [ABSTAIN] * len(chunk)
            location = self.importer.locate_error(error)
            prefix = f"It failed at {location}," if location else "It failed"
            others = f" or the {len(chunk) - 1} after it" if len(chunk) > 1 else ""
            reason = self.importer.describe_error(error)
            raise LFError(f"{prefix} on {_describe_record(chunk[0])}{others}. {reason}") from error
        if len(outputs) != len(chunk):
            raise LFError(f"It returned {len(outputs)} votes for {len(chunk)} messages.")
        return outputs

    def _parse_output(self, output: Any, record: Record) -> tuple[int, float]:
        """Return the live intent id, or ABSTAIN, and the strength."""
        intent, strength = output, 1.0
        if isinstance(self.lf, BatchLF) and isinstance(output, tuple) and output[1:]:
            intent, strength = output[:2]
            if not isinstance(strength, Real) or not 0 <= float(strength) <= 1:
                cause = f"It returned the strength {strength!r} for {_describe_record(record)}."
                raise LFError(f"{cause} Return a number from 0 to 1.")
        if isinstance(intent, int | Integral) and not isinstance(intent, bool):
            if intent == ABSTAIN:
                return ABSTAIN, 0
            if (live_id := self.taxonomy.resolve_id(int(intent))) is not None:
                return live_id, float(strength)
            if intent in self.taxonomy.retired:
                return ABSTAIN, 0
        cause = f"It returned {output!r:.80} for {_describe_record(record)}."
        raise LFError(f"{cause} Return a member of Intent, or -1 to abstain.")


def _is_missing_column_error(error: BaseException) -> bool:
    if isinstance(error, AttributeError):
        return type(error.obj).__name__ in ("MessageRow", "DataFrame", "Series", "Pandas")
    return isinstance(error, KeyError)


def _describe_record(record: Record) -> str:
    text = truncate_text(record["text"], 120)
    return f"the message {text!r}" + (f" (id {record['id']})" if "id" in record else "")


@cache_per_batch
def _read_records(batch: Batch) -> list[Record]:
    columns = batch.read_columns() if batch.read_columns else [{}] * len(batch)
    return [{**values, "text": text} for text, values in zip(batch.texts, columns, strict=True)]


@cache_per_batch
def _hash_records(batch: Batch) -> str:
    return compute_digest(repr(_read_records(batch)))
