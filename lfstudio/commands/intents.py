"""`intents`: list and curate the taxonomy. Only `split` and `adopt` load NumPy."""

from collections import Counter
from collections.abc import Sequence
from copy import replace
from dataclasses import astuple, dataclass
from typing import Any

from lfstudio import commands
from lfstudio.commands.state import FileTransaction, ProjectState, open_project
from lfstudio.core.errors import InputError
from lfstudio.core.paths import ProjectPaths
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import OTHER, Intent, Taxonomy, normalize_name
from lfstudio.store.annotations import IntentOrigin, IntentProposal

_SAMPLE_COUNT = 3
# This many of an adopted group's messages join the reference set, to count as evidence.
_MAX_REFERENCE_ADDITIONS = 500


@serializable("messages=message_count share=fraction method flag")
@dataclass(frozen=True)
class IntentSummary(Intent):
    """`message_count` and `fraction` are from the last version, or None if it lacks the intent."""

    message_count: int | None = None
    fraction: float | None = None
    method: str = ""
    flag: str = ""


@serializable("name description method flag messages=message_count samples")
@dataclass(frozen=True)
class ProposalSummary:
    """`message_count` is the number of distinct texts in the reference set."""

    name: str
    description: str
    method: str
    flag: str
    message_count: int
    samples: list[str]


@serializable("version intents proposals")
@dataclass(frozen=True)
class IntentList:
    version: int | None
    intents: list[IntentSummary]
    proposals: list[ProposalSummary]


@dataclass(frozen=True)
class IntentCommands:
    """`Project.intents`. Modules, examples and reviews follow each change of the taxonomy."""

    paths: ProjectPaths

    def add(
        self, *names: str, description: str = "", theme: str = "", urgent: bool = False
    ) -> list[Intent]:
        """Add the intents that the project lacks, and return those."""
        with open_project(self.paths, create=True) as state, state.transaction() as transaction:
            taxonomy = previous = state.taxonomy
            for name in names:
                if not taxonomy.find_intent(name):
                    state.store.annotations.save_origin(taxonomy.next_id, IntentOrigin("given"))
                    taxonomy = taxonomy.add_intent(name, description, theme)
                    taxonomy = taxonomy.update_intent(replace(taxonomy.intents[-1], urgent=urgent))
            _save_taxonomy(transaction, taxonomy)
        return list(taxonomy.intents[len(previous.intents) :])

    def rename(self, name: str, new_name: str, *, description: str | None = None) -> Intent:
        return self._update_intent(name, name=new_name, description=description)

    def edit(
        self,
        name: str,
        *,
        description: str | None = None,
        theme: str | None = None,
        urgent: bool | None = None,
    ) -> Intent:
        """Change the fields that are not None. An urgent intent favours recall."""
        return self._update_intent(name, description=description, theme=theme, urgent=urgent)

    def merge(self, *names: str, into: str | None = None, description: str | None = None) -> Intent:
        """Merge intents into `into`, an existing or a new name, or else into the first."""
        with open_project(self.paths) as state, state.transaction() as transaction:
            taxonomy = state.taxonomy
            intents = [_get_editable_intent(taxonomy, name) for name in names]
            existing = taxonomy.find_intent(into) if into else None
            target = existing or intents[0]
            if not (source_ids := {intent.id for intent in intents} - {target.id}):
                message = "A merge takes two different intents."
                hint = "Name a second one, or pass --into NAME."
                raise InputError(message, code="merge_needs_two_intents", hint=hint)
            for id_ in sorted(source_ids):
                taxonomy = taxonomy.retire_intent(id_, target.id)
            if target.id != OTHER:
                merged = replace(
                    target,
                    name=into if into and not existing else target.name,
                    description=description or target.description,
                    urgent=any(intent.urgent for intent in (target, *intents)),
                )
                taxonomy = taxonomy.update_intent(merged)
            _save_taxonomy(transaction, taxonomy, target.id)
        return taxonomy[target.id]

    def split(self, name: str, *names: str, parts: int = 2) -> list[Intent]:
        """Divide an intent by meaning, into one part for each of `names` or else into `parts`.

        One part keeps the intent's id and module. Examples and reviews go with the nearest part.
        """
        with open_project(self.paths) as state, state.lock():
            if (part_count := len(names) or parts) < 2:
                message = "A split makes two intents or more. Give two names, or none."
                raise InputError(message, code="split_needs_two_parts")
            intent = _get_editable_intent(state.taxonomy, name)
            return commands.discovery.split_intent(state, intent, names, part_count)

    def drop(self, *names: str) -> list[Intent]:
        """Retire intents. Their examples and reviews are inactive until a `restore`."""
        with open_project(self.paths) as state, state.transaction() as transaction:
            taxonomy = state.taxonomy
            intents = [_get_editable_intent(taxonomy, name) for name in names]
            for intent in intents:
                taxonomy = taxonomy.retire_intent(intent.id)
            _save_taxonomy(transaction, taxonomy)
        return intents

    def adopt(self, *handles: str, name: str | None = None, description: str = "") -> list[Intent]:
        """Make intents of proposals or of `explore`'s findings. No handles means all proposals."""
        with open_project(self.paths) as state, state.lock():
            proposals = state.store.annotations.get_proposals()
            by_name = {normalize_name(proposal.name): proposal for proposal in proposals}
            selected = [] if handles else proposals
            for handle in handles:
                if (proposal := by_name.get(normalize_name(handle))) is None:
                    finding = commands.exploration.resolve_handle(state, handle)
                    keys = list(finding.keys)
                    proposal = IntentProposal(finding.name, "", "", finding.method, "", keys)
                selected.append(proposal)
            return _adopt_proposals(state, selected, name, description)

    def adopt_messages(self, name: str, ids: Sequence[str]) -> Intent:
        """Make an intent of the messages with these ids."""
        with open_project(self.paths) as state, state.lock():
            messages = state.store.messages.get_by_ids(ids).values()
            if not (keys := sorted({message.key for message in messages})):
                raise InputError("No selected message is in the project.", code="selection_empty")
            proposal = IntentProposal(name, "", "", "selection", "", keys)
            return _adopt_proposals(state, [proposal], name, description="")[0]

    def _update_intent(self, current_name: str, **values: Any) -> Intent:
        with open_project(self.paths) as state, state.transaction() as transaction:
            intent = _get_editable_intent(state.taxonomy, current_name)
            changes = {field: value for field, value in values.items() if value is not None}
            taxonomy = state.taxonomy.update_intent(replace(intent, **changes))
            _save_taxonomy(transaction, taxonomy, intent.id)
        return taxonomy[intent.id]

    # Last, because the method shadows the built-in `list` in later annotations.
    def list(self, theme: str | None = None) -> IntentList:
        """Return the intents, largest first, and the proposals; or only the intents of `theme`."""
        with open_project(self.paths) as state:
            return _list_intents(state, theme)


def _list_intents(state: ProjectState, theme: str | None) -> IntentList:
    latest = state.store.versions.get_latest()
    counts: Counter[int | None] = Counter()
    for id_, count in latest.intent_counts.items() if latest else ():
        counts[state.taxonomy.resolve_id(id_)] += count
    origins, total = state.store.annotations.get_origins(), counts.total()
    rows = []
    for intent in sorted(state.taxonomy.intents, key=lambda intent: -counts[intent.id]):
        origin = origins.get(intent.id, IntentOrigin("given"))
        fraction = counts[intent.id] / total if counts[intent.id] else None
        details = counts.get(intent.id), fraction, origin.method, origin.flag
        rows.append(IntentSummary(*astuple(intent) + details))
    version = latest.number if latest else None
    if theme is None:
        proposals = state.store.annotations.get_proposals()
        return IntentList(version, rows, [_summarize_proposal(state, p) for p in proposals])
    if rows := [row for row in rows if normalize_name(row.theme) == normalize_name(theme)]:
        return IntentList(version, rows, [])
    message = f"There is no theme named {theme!r}."
    raise InputError(message, code="theme_unknown", hint="`intents list` shows them.", theme=theme)


def _summarize_proposal(state: ProjectState, proposal: IntentProposal) -> ProposalSummary:
    keys = proposal.keys[:_SAMPLE_COUNT]
    messages = state.store.messages.get_by_keys(keys)
    samples = [messages[key].text for key in keys if key in messages]
    fields = proposal.name, proposal.description, proposal.method, proposal.flag
    return ProposalSummary(*fields, len(proposal.keys), samples)


def _get_editable_intent(taxonomy: Taxonomy, name: str) -> Intent:
    if (intent := taxonomy.get_intent(name)).id == OTHER:
        raise InputError("`other` is built in, and can't be changed.", code="other_is_built_in")
    return intent


def _save_taxonomy(
    transaction: FileTransaction, taxonomy: Taxonomy, curated_id: int | None = None
) -> None:
    """Record a person's change, and protect the intent `curated_id` from a new discovery."""
    transaction.set_manifest(replace(transaction.state.manifest, taxonomy=taxonomy))
    repository = transaction.state.store.annotations
    for id_, origin in repository.get_origins().items():
        if id_ == curated_id and origin.origin == "discovered":
            repository.save_origin(id_, IntentOrigin("curated", origin.method))


def _adopt_proposals(
    state: ProjectState, proposals: Sequence[IntentProposal], name: str | None, description: str
) -> list[Intent]:
    if not proposals:
        hint = "`discover` and `explore` look for groups."
        raise InputError("There is nothing to adopt.", code="nothing_to_adopt", hint=hint)
    if name and len(proposals) > 1:
        message = f"The name {name!r} can't be given to {len(proposals)} intents."
        hint = "--name names one intent. Adopt the others separately."
        raise InputError(message, code="name_for_several_intents", hint=hint)
    with state.transaction() as transaction:
        taxonomy = state.taxonomy
        repository, messages = state.store.annotations, state.store.messages
        for proposal in proposals:
            repository.save_members(proposal.keys, taxonomy.next_id)
            repository.save_origin(taxonomy.next_id, IntentOrigin("curated", proposal.method))
            additions = proposal.keys[:_MAX_REFERENCE_ADDITIONS]
            messages.set_reference_keys({*messages.get_reference_keys(), *additions})
            new_name = name or taxonomy.make_unique_name(proposal.name)
            new_description = description or proposal.description
            taxonomy = taxonomy.add_intent(new_name, new_description, proposal.theme)
        repository.set_proposals([p for p in repository.get_proposals() if p not in proposals])
        _save_taxonomy(transaction, taxonomy)
    commands.compiler.compile_modules(state)
    return list(taxonomy.intents[-len(proposals) :])
