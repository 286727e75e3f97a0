"""The review file's rows, and the intent names that reviewers type."""

import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from getpass import getuser
from typing import Any

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from lfstudio.core.errors import InputError
from lfstudio.core.taxonomy import Taxonomy, normalize_name
from lfstudio.integrations.label_studio.tasks import ReviewerResponse, ReviewItem
from lfstudio.io.rows import ID_COLUMNS, LABEL_COLUMNS, TEXT_COLUMNS, format_cell
from lfstudio.io.tables import TableSource, read_table

REVIEW_FILE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json")
# An intent of the same name takes precedence over these words.
CONFIRM_WORDS = {"ok", "okay", "x", "y", "yes", "correct", "right", "true", "same", "✓", "✔"}
SKIP_WORDS = {"skip", "?", "-", "n", "no", "wrong", "false", "n/a", "unsure", "not sure", "unclear"}
MAX_TYPO_DISTANCE = 0.15  # edits per character up to which an unknown name is a misspelling
_COMPARED_LENGTH = 1_000  # Excel truncates long texts
_MIN_TEXT_SIMILARITY = 80  # percent; tolerates lost accents and corrected typos


class IntentNameResolver:
    """Maps typed names to intent ids.

    `shown_names` has the id that each name had when reviewers last saw or typed it. It takes
    precedence over the taxonomy, whose names may have changed since a file was exported.
    """

    def __init__(self, taxonomy: Taxonomy, shown_names: Mapping[str, int]) -> None:
        self.taxonomy = taxonomy
        self.shown_names = dict(shown_names)

    def find_id(self, name: str) -> int | None:
        """Spaces, hyphens and underscores in `name` are interchangeable."""
        shown_id = self.shown_names.get(normalize_name(name))
        if shown_id is not None and self.taxonomy.resolve_id(shown_id) is not None:
            return shown_id
        if intent := self.taxonomy.find_intent(name):
            return intent.id
        current = {normalize_name(known): id_ for id_, known in self.taxonomy.names.items()}
        ids, folded = self.shown_names | current, _fold_name(name)
        matches = {id_ for known, id_ in ids.items() if _fold_name(known) == folded}
        return matches.pop() if len(matches) == 1 else shown_id

    def find_or_add_id(self, name: str) -> int:
        if (id_ := self.find_id(name)) is None:
            self.taxonomy = self.taxonomy.add_intent(name)
            id_ = self.shown_names[normalize_name(name)] = self.taxonomy.intents[-1].id
        return id_

    def correct_spelling(self, name: str) -> str | None:
        names = list(self.taxonomy.names.values())
        cutoff = max(MAX_TYPO_DISTANCE, 1 / max(len(name), 5))
        match = process.extractOne(
            name, names, scorer=OSA.normalized_distance, processor=_fold_name, score_cutoff=cutoff
        )
        return match[0] if match else None


@dataclass(frozen=True)
class ReviewFileRow:
    """A row with a `label`. A missing column reads as empty."""

    location: str
    id: str
    text: str
    reviewer: str
    suggested: tuple[str, ...]
    labels: tuple[str, ...]

    def parse_names(self, resolver: IntentNameResolver) -> tuple[str, ...]:
        """Return the intent names that the label stands for, or none for a skip."""
        cell = "|".join(self.labels)
        if resolver.find_id(cell) is not None:
            return (cell,)
        word = _fold_name(cell) or cell
        if word in SKIP_WORDS:
            return ()
        if word not in CONFIRM_WORDS:
            return tuple(name for label in self.labels for name in self._split(label, resolver))
        if not self.suggested:
            message = f"{self.location} has the label {cell!r}, but no suggestion. Name the intent."
            raise InputError(message)
        suggestion = "|".join(self.suggested)
        return self.suggested if resolver.find_id(suggestion) is None else (suggestion,)

    def _split(self, label: str, resolver: IntentNameResolver) -> list[str]:
        # The label may be a candidate copied with its probability, or a comma-separated list.
        stripped = re.sub(r" \(\d+%\)", "", label)
        for names in ([label], [stripped], re.split(r"\s*[,;]\s*", stripped.strip(",; "))):
            if all(resolver.find_id(name) is not None for name in names):
                return names
        correction = resolver.correct_spelling(label)
        if correction or not any(map(str.isalpha, label)) or re.search("[,;\ufffd]", label):
            advice = f"Did you mean {correction!r}?" if correction else "Join several with |."
            message = f"{self.location}: there is no intent named {label[:80]!r}. {advice}"
            hint = "If it is a new intent, add it first with `lfstudio intents add`."
            fields = {"location": self.location, "label": label[:80]}
            raise InputError(message, code="review_label_unknown", hint=hint, **fields)
        return [label]


def format_review_row(item: ReviewItem, taxonomy: Taxonomy) -> dict[str, Any]:
    return {
        "id": item.message_id,
        "text": item.text,
        "suggested": "|".join(taxonomy.names[id_] for id_ in item.suggested_intents),
        "label": "",
        "candidates": "; ".join(item.format_shortlist(taxonomy).values()),
        "lfs": "" if item.is_audit else "; ".join(lf for lf, _ in item.votes),
    }


def read_review_rows(source: TableSource) -> tuple[list[ReviewFileRow], int, dict[str, int]]:
    """Return the labeled rows, the number of blank ones, and the skipped rows' counts by reason."""
    table = read_table(source, expected_columns=["suggested", "reviewer"])
    id_column, text_column, label_column, suggested_column, reviewer_column = map(
        table.find_column, (ID_COLUMNS, TEXT_COLUMNS, LABEL_COLUMNS, ["suggested"], ["reviewer"])
    )
    if label_column is None or not (id_column or text_column):
        header = ", ".join(repr(name[:40]) for name in table.header[:30])
        raise InputError(
            f"{table.name} needs the columns `id` and `label` of an exported review file. "
            f"It has: {header}."
        )
    rows, blank_count = [], 0
    for row in table:
        if labels := row.get_labels(label_column):
            columns = (id_column, text_column, reviewer_column)
            id_, text, reviewer = (format_cell(row.cells.get(c or "")).strip() for c in columns)
            suggested = row.get_labels(suggested_column) if suggested_column else ()
            rows.append(ReviewFileRow(row.location, id_, text, reviewer, suggested, labels))
        else:
            blank_count += 1
    return rows, blank_count, dict(table.skipped)


def match_message_ids(
    rows: Sequence[ReviewFileRow], texts: Mapping[str, str], sent_ids: Collection[str]
) -> Iterator[str]:
    """Yield each row's message id. `texts` covers `sent_ids` and the rows' ids that exist.

    Spreadsheets turn the id 007 into 7 and round long ids, so the text is compared too.
    """
    keys = {id_: _normalize_text(text) for id_, text in texts.items()}
    matched_ids = {row.id for row in rows if keys.get(row.id) == _normalize_text(row.text)}
    ids_by_key: dict[str, deque[str]] = defaultdict(deque)
    for id_ in sorted(sent_ids, key=lambda id_: id_ in matched_ids):
        ids_by_key[keys[id_]].append(id_)
    for row in rows:
        key = _normalize_text(row.text)
        if keys.get(row.id) == key:
            yield row.id
        elif row.text and (candidates := ids_by_key.get(key)):
            yield candidates[0]
            candidates.rotate(-1)
        elif row.id in keys and (not row.text or _is_similar(key, keys[row.id])):
            yield row.id
        else:
            problem = "has another text here" if row.id in keys else "isn't in this project"
            raise InputError(
                f"{row.location}: the message with the id {row.id!r} {problem}. Check that the "
                "file belongs to this project, or delete the row."
            )


def build_responses(
    rows: Sequence[ReviewFileRow],
    message_ids: Sequence[str],
    resolver: IntentNameResolver,
    anonymous_origin: str,
    default_reviewer: str | None,
) -> list[ReviewerResponse]:
    """Return one response for each message and reviewer. Conflicting rows are rejected."""
    responses: dict[tuple[str, str], ReviewerResponse] = {}
    timestamp, username = get_timestamp(), get_username()
    for id_, row in zip(message_ids, rows, strict=True):
        reviewer = row.reviewer or default_reviewer or ""
        origin, names = "a file" if reviewer else anonymous_origin, row.parse_names(resolver)
        response = ReviewerResponse(id_, origin, reviewer or username, timestamp, (), names)
        if responses.setdefault((id_, reviewer), response) != response:
            raise InputError(
                f"{row.location} labels the message {id_!r} again, differently. Keep one row, or "
                "name each row's author in a column `reviewer`."
            )
    return list(responses.values())


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def get_username() -> str:
    try:
        return getuser()
    except OSError:  # a container's user may have no name
        return "unknown"


def _fold_name(name: str) -> str:
    """Fold case, width and punctuation, so that "Top-up." equals "top up"."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip(" .?!").casefold()


def _normalize_text(text: str) -> str:
    return " ".join(text.split())[:_COMPARED_LENGTH]


def _is_similar(*texts: str) -> bool:
    """Compare the ASCII letters and digits, which every code page preserves."""
    first, second = (re.sub(r"[^a-z0-9]", "", text.lower()) for text in texts)
    return fuzz.ratio(first, second) >= _MIN_TEXT_SIMILARITY
