"""The intents of a project."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import count

from lfstudio.core.errors import InputError
from lfstudio.core.serialization import serializable

ABSTAIN = -1
OTHER = 0
MAX_INTENTS = 2_000
MAX_NAME_LENGTH = 200
_LIST_HINT = "See `intents list`."


def normalize_name(name: str) -> str:
    """Names that differ only in case or whitespace are equal."""
    return " ".join(name.split()).casefold()


@serializable("id name description theme urgent")
@dataclass(frozen=True)
class Intent:
    """A class. Its id is permanent and never reused."""

    id: int
    name: str
    description: str = ""
    theme: str = ""
    urgent: bool = False


OTHER_INTENT = Intent(OTHER, "other", "none of the intents")


@dataclass(frozen=True)
class Taxonomy:
    """The active intents in order of id, without the built-in `other`. Updates return a copy.

    `retired` maps the id of a merged intent to its target, and of a dropped one to ABSTAIN.
    """

    intents: tuple[Intent, ...] = ()
    retired: Mapping[int, int] = field(default_factory=dict)
    next_id: int = 1

    @cached_property
    def _by_id(self) -> dict[int, Intent]:
        return {intent.id: intent for intent in (OTHER_INTENT, *self.intents)}

    @cached_property
    def _by_name(self) -> dict[str, Intent]:
        return {normalize_name(intent.name): intent for intent in self._by_id.values()}

    @cached_property
    def classes(self) -> tuple[int, ...]:
        """The id of each column of a dense matrix, ascending. `other` is column 0."""
        return tuple(self._by_id)

    @cached_property
    def names(self) -> dict[int, str]:
        return {id_: intent.name for id_, intent in self._by_id.items()}

    def __getitem__(self, id_: int) -> Intent:
        return self._by_id[id_]

    def find_intent(self, name: str) -> Intent | None:
        return self._by_name.get(normalize_name(name))

    def get_intent(self, name: str) -> Intent:
        if intent := self.find_intent(name):
            return intent
        message, hint = f"There is no intent named {name!r}.", _LIST_HINT
        if similar := get_close_matches(name, list(self.names.values()), n=3):
            message, hint = f"{message} Did you mean {' or '.join(map(repr, similar))}?", ""
        raise InputError(message, code="intent_unknown", hint=hint, name=name)

    def require_id(self, id_: int) -> None:
        if id_ not in self._by_id:
            message = f"No intent has the id {id_}."
            raise InputError(message, code="intent_id_unknown", hint=_LIST_HINT, intent_id=id_)

    def make_unique_name(self, name: str, reserved: Collection[str] = ()) -> str:
        """Append a number if an intent has the name or it is `reserved`."""
        candidates = (name if number == 1 else f"{name} {number}" for number in count(1))
        return next(new for new in candidates if not self.find_intent(new) and new not in reserved)

    def resolve_id(self, id_: int) -> int | None:
        """Follow merges to an active class. Return None if the intent was dropped."""
        while id_ in self.retired:
            id_ = self.retired[id_]
        return id_ if id_ in self._by_id else None

    def resolve_ids(self, ids: Iterable[int]) -> tuple[int, ...]:
        """Return the active classes of `ids`, in order and without duplicates."""
        return tuple(dict.fromkeys(id_ for id_ in map(self.resolve_id, ids) if id_ is not None))

    def add_intent(self, name: str, description: str = "", theme: str = "") -> Taxonomy:
        """Append an intent with the id `next_id`."""
        if len(self.intents) >= MAX_INTENTS:
            cause = f"A project holds at most {MAX_INTENTS:,} intents."
            advice = "If these came from a file, check that its label column holds labels."
            raise InputError(f"{cause} {advice}", code="too_many_intents")
        intent = Intent(self.next_id, self._validate_name(name), description, theme)
        return replace(self, intents=(*self.intents, intent), next_id=self.next_id + 1)

    def update_intent(self, intent: Intent) -> Taxonomy:
        intent = replace(intent, name=self._validate_name(intent.name, intent.id))
        intents = tuple(intent if old.id == intent.id else old for old in self.intents)
        return replace(self, intents=intents)

    def retire_intent(self, id_: int, into: int = ABSTAIN) -> Taxonomy:
        """Merge an intent `into` another, or drop it."""
        intents = tuple(intent for intent in self.intents if intent.id != id_)
        return replace(self, intents=intents, retired={**self.retired, id_: into})

    def _validate_name(self, name: str, owner_id: int | None = None) -> str:
        name = name.strip()
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            message = f"An intent's name takes 1 to {MAX_NAME_LENGTH} characters, not {name[:60]!r}"
            raise InputError(f"{message}.", code="intent_name_invalid", name=name)
        existing = self.find_intent(name)
        if existing and existing.id == OTHER:
            message = "`other` is built in: it stands for messages that fit no intent."
            raise InputError(message, code="intent_name_reserved")
        if existing and existing.id != owner_id:
            message = f"There is already an intent named {existing.name!r}."
            raise InputError(message, code="intent_name_duplicate", name=existing.name)
        return name
