"""`import`, `examples` and `run --from`: bringing data and configuration into a project."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from os import PathLike
from pathlib import Path

from lfstudio.commands.corpus import sample_reference
from lfstudio.commands.state import FileTransaction, ProjectState, open_project
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.hashing import hash_text
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import Taxonomy, normalize_name
from lfstudio.embedding.model_files import EncoderSpec, get_default_encoder, pin_revision
from lfstudio.io.readers import Example, MessageFile, read_examples, read_messages
from lfstudio.io.tables import TableSource
from lfstudio.lfs.manifest import MANIFEST_FILE
from lfstudio.store.annotations import IntentOrigin, StoredExample
from lfstudio.store.messages import PARTITION_SIZE, NewMessage, compute_tombstone
from lfstudio.text.lexicon import check_language, load_lexicon

_LANGUAGE_SAMPLE_SIZE = 2_000


@dataclass(frozen=True)
class ProjectOptions:
    """Options that persist in the project. None keeps the current value."""

    language: str | None = None
    encoder: str | None = None
    device: str | None = None


@serializable("added skipped messages=message_count")
@dataclass(frozen=True)
class ImportSummary:
    """Every row is counted, either in `added` or, by reason, in `skipped`."""

    added: int
    skipped: dict[str, int]
    message_count: int


@serializable("added corrected unchanged skipped new_intents")
@dataclass(frozen=True)
class ExampleSummary:
    """`corrected` counts the examples that had other intents before."""

    added: int
    corrected: int
    unchanged: int
    skipped: dict[str, int]
    new_intents: list[str]


def apply_options(transaction: FileTransaction, options: ProjectOptions) -> None:
    """A new language switches to its default encoder, unless the user has chosen an encoder."""
    state, manifest = transaction.state, transaction.state.manifest
    transaction.set_settings(state.settings.override(device=options.device))
    language = manifest.language
    if options.language:
        language = options.language.strip().lower()
        load_lexicon(language)  # rejects an unknown code before it is recorded
    encoder = options.encoder or manifest.encoder.name
    if not options.encoder and encoder == get_default_encoder(manifest.language).name:
        encoder = get_default_encoder(language).name
    if encoder != manifest.encoder.name:
        manifest = replace(manifest, encoder=pin_revision(EncoderSpec(encoder)))
    manifest = replace(manifest, language=language)
    if manifest != state.manifest or MANIFEST_FILE not in state.files:
        transaction.set_manifest(manifest)


def import_lfs(state: ProjectState, source_name: str) -> None:
    """Copy another project's taxonomy and LFs, but not its messages or examples."""
    with open_project(replace(state.paths, name=source_name)) as source:
        source.require_intents()
        files = source.files
    with state.transaction() as transaction:
        if state.store.get_metadata("copied_from") == source_name:
            return
        if state.taxonomy.next_id > 1 or state.files.keys() - files.keys():
            message = f"Project {state.paths.name!r} has intents or modules of its own."
            hint = "--from would overwrite them. Use a new project name."
            raise ProjectError(message, code="project_not_empty", hint=hint)
        transaction.set_files(files)
        transaction.set_manifest(state.manifest)
        state.store.set_metadata("copied_from", source_name)
        for intent in state.taxonomy.intents:
            state.store.annotations.save_origin(intent.id, IntentOrigin("copied"))


def import_messages(
    state: ProjectState,
    sources: Sequence[TableSource],
    text_column: str | None,
    id_column: str | None,
    options: ProjectOptions,
) -> ImportSummary:
    """Add the messages of all `sources`, or of none if one of them is rejected."""
    added, skipped = 0, Counter[str]()
    with state.transaction() as transaction, track_progress("Importing") as advance:
        apply_options(transaction, options)
        messages = state.store.messages
        columns = set(state.store.get_metadata("columns") or ())
        for source in sources:
            file = read_messages(source, text_column, id_column)
            new_messages = _select_new_messages(state, file, skipped)
            for partition in batched(new_messages, PARTITION_SIZE, strict=False):
                if not added and options.language is None:
                    sample = sorted(partition, key=lambda new: new.key)[:_LANGUAGE_SAMPLE_SIZE]
                    check_language([message.text for message in sample], state.manifest.language)
                messages.append_partition(partition)
                columns.update(*(message.columns for message in partition))
                added += len(partition)
                advance(len(partition))
            skipped.update(file.skipped)
            _record_source(state, source)
        state.store.set_metadata("columns", sorted(columns))
        is_reference_full = len(messages.get_reference_keys()) >= state.settings.reference_size
        if added and not (is_reference_full and state.store.versions.get_latest()):
            sample_reference(state)
        return ImportSummary(added, dict(+skipped), messages.count_messages())


def _select_new_messages(
    state: ProjectState, file: MessageFile, skipped: Counter[str]
) -> Iterator[NewMessage]:
    """Yield the messages with new ids. The caller must store every PARTITION_SIZE of them."""
    tombstones = state.store.messages.get_tombstones()
    pending_keys: dict[str, int] = {}
    has_text = False
    for chunk in batched(file, PARTITION_SIZE, strict=False):
        has_text = has_text or any(message.text.strip() for message in chunk)
        if not has_text and len(chunk) < PARTITION_SIZE:
            break  # report the empty column, not the id conflicts that it causes
        stored = state.store.messages.get_by_ids(message.id for message in chunk)
        keys = pending_keys | {id_: message.key for id_, message in stored.items()}
        for message in chunk:
            key = hash_text(message.text)
            if keys.get(message.id, key) != key:
                raise InputError(
                    f"{file.table.name}: the id {message.id!r} has two different texts, so "
                    f"nothing was imported. One is {message.text[:60]!r}.",
                    code="id_conflict",
                    hint="Name a column of unique ids with --id-column, or pass --id-column '' to "
                    "generate ids from the texts.",
                    path=file.table.name,
                    id=message.id,
                )
            if message.id in keys:
                skipped["rows already imported"] += 1
            elif tombstones and compute_tombstone(message.id, key) in tombstones:
                skipped["forgotten messages"] += 1
            else:
                if len(pending_keys) == PARTITION_SIZE:
                    pending_keys = {}
                keys[message.id] = pending_keys[message.id] = key
                yield NewMessage(message.id, key, message.text, message.columns)
    if not has_text:  # its ids would be taken permanently, and conflict with the corrected file
        problem = (
            f"The column {file.text_column!r} of {file.table.name} is empty in every row, so "
            "nothing was imported. Fill it in, or choose another."
        )
        raise file.table.make_column_error(problem, "text", "empty", column=file.text_column)


def import_examples(
    state: ProjectState, source: TableSource, text_column: str | None, label_column: str | None
) -> ExampleSummary:
    """Add examples and the intents that they name. An existing example takes its new label."""
    rows = read_examples(source, text_column, label_column)
    with state.transaction() as transaction:
        taxonomy, ids = _add_intents(state, [label for row in rows for label in row.labels])
        new_intents = taxonomy.intents[len(state.taxonomy.intents) :]
        transaction.set_manifest(replace(state.manifest, taxonomy=taxonomy))
        for intent in new_intents:
            state.store.annotations.save_origin(intent.id, IntentOrigin("given"))
        examples, stored = _group_by_text(rows, ids), state.store.annotations.get_examples()
        state.store.annotations.save_examples(examples)
        _record_source(state, source)
    added = len(examples.keys() - stored.keys())
    unchanged = sum(stored.get(key) == example for key, example in examples.items())
    skipped = Counter(rows.skipped) + Counter({"repeated texts": len(rows) - len(examples)})
    names = [intent.name for intent in new_intents]
    return ExampleSummary(added, len(examples) - added - unchanged, unchanged, dict(skipped), names)


def _add_intents(state: ProjectState, names: Sequence[str]) -> tuple[Taxonomy, dict[str, int]]:
    """Return the taxonomy extended by `names`, and the intent id of each normalized name.

    The ids are stored, so a file keeps its meaning after its intents are renamed, merged or
    dropped. New ids are assigned in alphabetical order, so the row order doesn't matter.
    """
    taxonomy = state.taxonomy
    ids: dict[str, int] = state.store.get_metadata("example_names") or {}
    counts = Counter(name.strip() for name in names)
    for name in sorted(counts, key=lambda name: (normalize_name(name), -counts[name], name)):
        key = normalize_name(name)
        if intent := taxonomy.find_intent(name):
            ids[key] = intent.id
        elif ids.get(key) not in taxonomy.names and ids.get(key) not in taxonomy.retired:
            ids[key] = taxonomy.next_id
            taxonomy = taxonomy.add_intent(name)
    state.store.set_metadata("example_names", ids)
    return taxonomy, ids


def _group_by_text(examples: Sequence[Example], ids: dict[str, int]) -> dict[int, StoredExample]:
    """Return one example per text key. A text listed under several intents gets them all."""
    label_sets = defaultdict(set)
    for example in examples:
        label_sets[example.text].add(tuple(ids[normalize_name(name)] for name in example.labels))
    return {
        hash_text(text): StoredExample(text, tuple(dict.fromkeys(sum(sorted(labels), ()))))
        for text, labels in label_sets.items()
    }


def _record_source(state: ProjectState, source: TableSource) -> None:
    """Record the path for `ProjectState.check_output_path`."""
    if isinstance(source, str | PathLike):
        paths = {*(state.store.get_metadata("sources") or []), str(Path(source).resolve())}
        state.store.set_metadata("sources", sorted(paths))
