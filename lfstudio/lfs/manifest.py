"""An LF directory as data: its files, `manifest.toml`, its identifiers and `checks.toml`."""

import re
import tomllib
import unicodedata
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from keyword import iskeyword
from pathlib import Path
from typing import Any, Self

import tomli_w

from lfstudio.core.errors import InputError, LFError, ProjectError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.serialization import from_dict, to_dict
from lfstudio.core.taxonomy import ABSTAIN, OTHER, OTHER_INTENT, Intent, Taxonomy, normalize_name
from lfstudio.embedding.model_files import EncoderSpec

type Files = Mapping[str, bytes]
"""The content of an LF directory, by relative POSIX path."""

MANIFEST_FILE = "manifest.toml"
FORMAT_VERSION = 1
# A larger file, such as model weights, stays on disk for LFs to read but is not versioned.
MAX_TRACKED_BYTES = 8 * 2**20
MAX_IDENTIFIER_LENGTH = 60  # fits on a line, and in a Windows path

CHECKS_FILE = "checks.toml"
CHECKS_EXAMPLE = """\
["card arrival"]
must = ["my new card still hasn't come"]
must_not = ["how do I order a card?"]"""

_MANIFEST_HEADER = """\
# Written by lfstudio; commit it. It holds the intents, and a hash of each labeling function as it
# was generated, which is how `compile` knows what you have edited or deleted.

"""
_DUPLICATE_ID_ADVICE = (
    "This happens when two branches each add an intent. Give one of them an unused id in "
    "manifest.toml and in intents.py."
)
# The directory's own names, and Windows device names.
_RESERVED_MODULE = re.compile(r"intents|lfs|collect_lfs|con|prn|aux|nul|(?:com|lpt)\d")


@dataclass(frozen=True)
class Manifest:
    """What an LF directory records beside its modules, by intent id, `other` included.

    `rejected` has the suggestions that a user declined. `WorkingCopy` maintains the rest: the
    names of each intent's module and `Intent` member, the ids of old members that are still in
    use (`aliases`), and the fingerprint of each `generated` variable.
    """

    taxonomy: Taxonomy = field(default_factory=Taxonomy)
    language: str = "en"
    encoder: EncoderSpec = field(default_factory=EncoderSpec)
    rejected: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    modules: dict[int, str] = field(default_factory=lambda: {OTHER: "other"})
    members: dict[int, str] = field(default_factory=lambda: {OTHER: "OTHER"})
    aliases: dict[str, int] = field(default_factory=dict)
    generated: dict[int, dict[str, str]] = field(default_factory=dict)

    def add_rejected(self, intent: int, *suggestions: str) -> Self:
        """Return a copy in which `suggestions` are never made for `intent` again."""
        rejected = tuple(sorted({*self.rejected.get(intent, ()), *suggestions}))
        return replace(self, rejected={**self.rejected, intent: rejected})

    def choose_member_name(self, intent: Intent) -> str:
        """Return a name that no member has, nor an alias of another intent."""
        aliases = [alias for alias, id_ in self.aliases.items() if id_ != intent.id]
        return make_unique_name(make_member_name(intent), {*self.members.values(), *aliases})

    def choose_module_name(self, intent: Intent, files: Files) -> str:
        """Return an unused name in lower-case ASCII, which every file system and linter accepts."""
        decomposed = unicodedata.normalize("NFKD", intent.name.casefold()).lower()
        letters = "".join(char for char in decomposed if not unicodedata.combining(char))
        name = _trim_identifier(re.sub(r"[^a-z0-9]", "_", letters), MAX_IDENTIFIER_LENGTH)
        if not name.isidentifier():
            name = f"intent_{name or intent.id}"
        on_disk = {path.partition("/")[0].removesuffix(".py").lower() for path in files}
        used_names = {*on_disk, *self.modules.values()} - {self.modules.get(intent.id)}
        return make_unique_name(f"{name}_" if is_reserved_module(name) else name, used_names)

    @property
    def member_ids(self) -> dict[str, int]:
        """The value of each member of `Intent`, which is ABSTAIN for a dropped intent."""
        ids = {self.members[id_]: id_ for id_ in self.taxonomy.classes}
        for alias, id_ in sorted(self.aliases.items()):
            live_id = self.taxonomy.resolve_id(id_)
            ids[alias] = ABSTAIN if live_id is None else live_id
        return ids

    def check_member_ids(self, enum_members: Mapping[str, int]) -> None:
        """A faulty git merge of `intents.py` must not send one intent's votes to another."""
        expected_ids = self.member_ids
        for name, id_ in enum_members.items():
            if expected_ids.get(name) != id_:
                actual = f"intents.py gives Intent.{name} the id {int(id_)}"
                expected = f"{MANIFEST_FILE} has {expected_ids.get(name, 'no such intent')}"
                message = f"{actual}, but {expected}. Make the two agree."
                hint = "`lfstudio intents add` adds an intent to both."
                raise LFError(message, code="intent_enum_mismatch", hint=hint, member=name)


def read_directory(path: Path, *, include_large: bool = False) -> Files:
    """Read all files but bytecode and hidden ones, such as `.env`. `path` need not exist."""
    files = {}
    for file in sorted(path.rglob("*")):
        relative = file.relative_to(path)
        is_hidden = any(part.startswith(".") or part == "__pycache__" for part in relative.parts)
        if is_hidden or not file.is_file():
            continue
        is_source = file.suffix in (".py", ".toml")
        if include_large or is_source or file.stat().st_size <= MAX_TRACKED_BYTES:
            files[relative.as_posix()] = file.read_bytes()
    return files


def hash_files(files: Files) -> str:
    return compute_digest(*(part for item in sorted(files.items()) for part in item))


def read_manifest(files: Files) -> Manifest:
    """Parse and validate the manifest. Without the file, return an empty one."""
    if MANIFEST_FILE not in files:
        return Manifest()
    if b"\n<<<<<<< " in files[MANIFEST_FILE]:
        raise ProjectError(
            f"{MANIFEST_FILE} has an unresolved git conflict. Keep the intents of both sides. If "
            "two of them have the same id, give one an unused id there and in intents.py."
        )
    try:
        return _parse_manifest(tomllib.loads(files[MANIFEST_FILE].decode("utf-8-sig")))
    except (ValueError, KeyError, TypeError, AttributeError, InputError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ProjectError(
            f"{MANIFEST_FILE} can't be read: {reason}. Fix it, or restore it from git."
        ) from error


def serialize_manifest(manifest: Manifest) -> bytes:
    """Return the file's content. Tables are named after modules, so that git merges them well."""
    taxonomy = manifest.taxonomy
    settings = {
        "format": FORMAT_VERSION,
        "language": manifest.language,
        "next_id": taxonomy.next_id,
        "encoder": to_dict(manifest.encoder),
        "retired": {str(id_): target for id_, target in sorted(taxonomy.retired.items())},
        "aliases": dict(sorted(manifest.aliases.items())),
    }
    settings = {key: value for key, value in settings.items() if value}
    tables = [_MANIFEST_HEADER + tomli_w.dumps(settings)]
    for id_ in taxonomy.classes:
        entry = to_dict(taxonomy[id_])
        entry |= {"member": manifest.members[id_], "refused": manifest.rejected.get(id_)}
        entry = {key: value for key, value in entry.items() if value or key == "id"}
        fingerprints = tomli_w.dumps(manifest.generated.get(id_, {})).splitlines()
        generated = "".join(f"generated.{line}\n" for line in fingerprints)
        tables.append(f"[intents.{manifest.modules[id_]}]\n{tomli_w.dumps(entry)}{generated}")
    return "\n".join(tables).encode(errors="replace")


def _parse_manifest(table: dict[str, Any]) -> Manifest:
    if table["format"] > FORMAT_VERSION:
        raise ProjectError(f"{MANIFEST_FILE} comes from a newer lfstudio. Upgrade to open it.")
    retired = {int(id_): int(target) for id_, target in table.get("retired", {}).items()}
    entries = [{**entry, "module": module} for module, entry in table["intents"].items()]
    entries.sort(key=lambda entry: entry["id"])
    _validate_entries(entries, retired)
    intents = tuple(from_dict(Intent, entry) for entry in entries if entry["id"] != OTHER)
    next_id = max(table["next_id"], max([entries[-1]["id"], *retired]) + 1)
    return Manifest(
        taxonomy=Taxonomy(intents, retired, next_id),
        language=table["language"],
        encoder=from_dict(EncoderSpec, table["encoder"]),
        rejected={entry["id"]: tuple(entry["refused"]) for entry in entries if "refused" in entry},
        modules={entry["id"]: entry["module"] for entry in entries},
        members={entry["id"]: entry["member"] for entry in entries},
        aliases=dict(table.get("aliases", {})),
        generated={entry["id"]: entry["generated"] for entry in entries if "generated" in entry},
    )


def _validate_entries(entries: list[dict[str, Any]], retired: Mapping[int, int]) -> None:
    if not entries or entries[0]["id"] != OTHER:
        raise ValueError(f"the intent {OTHER_INTENT.name!r}, with id {OTHER}, is missing")
    owners: dict[tuple[str, object], str]
    owners = {("id", id_): "an intent that was merged or dropped" for id_ in retired}
    for entry in entries:
        name, module = entry["name"], entry["module"]
        if not (module.isascii() and module.isidentifier() and entry["member"].isidentifier()):
            raise ValueError(f"the module and member of {name!r} must be Python identifiers")
        for key in ("id", "name", "member"):
            value = normalize_name(name) if key == "name" else entry[key]
            if owner := owners.get((key, value)):
                advice = _DUPLICATE_ID_ADVICE if key == "id" else f"Change one {key} there."
                problem = f"gives the {key} {value!r} both to {owner} and to {name!r}."
                raise ProjectError(f"{MANIFEST_FILE} {problem} {advice}")
            owners[key, value] = repr(name)
    # Two branches that each merge one intent into the other produce a cycle.
    for id_ in retired:
        visited = set()
        while id_ in retired:
            if id_ in visited:
                raise ValueError(f"under [retired], the intent with id {id_} is merged into itself")
            visited.add(id_)
            id_ = retired[id_]


def make_member_name(intent: Intent) -> str:
    """Return an upper-case identifier for the intent's member of `Intent`."""
    upper = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", intent.name).upper())
    name = "".join(c if f"A{c}".isidentifier() and c.isprintable() else "_" for c in upper)
    # Characters of other scripts can be twice as wide.
    name = _trim_identifier(name, MAX_IDENTIFIER_LENGTH // (1 if name.isascii() else 2))
    if not name.isidentifier() or name in ("I", "O"):  # linters reject these two as ambiguous
        return f"INTENT_{name or intent.id}"
    return name


def is_reserved_module(name: str) -> bool:
    return iskeyword(name) or bool(_RESERVED_MODULE.fullmatch(name))


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, with a numeric suffix if it is in `used_names`."""
    numbered = (f"{name.rstrip('_')}_{number}" for number in count(2))
    return name if name not in used_names else next(n for n in numbered if n not in used_names)


def _trim_identifier(name: str, max_length: int) -> str:
    return re.sub("_+", "_", name).strip("_")[:max_length].rstrip("_")


@dataclass(frozen=True)
class Check:
    """`text` must, or must not, be labeled `intent`, which is ABSTAIN for a dropped intent."""

    intent: int
    text: str
    must: bool


def read_checks(files: Files) -> dict[str, dict[str, list[str]]]:
    """Return the lists `must` and `must_not`, by the intent names that the file uses."""
    advice = f"Write it like:\n{CHECKS_EXAMPLE}"
    try:
        tables = tomllib.loads(files.get(CHECKS_FILE, b"").decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{CHECKS_FILE} can't be read: {error}. {advice}") from error
    for name, table in tables.items():
        is_valid = isinstance(table, dict) and all(
            key in ("must", "must_not")
            and isinstance(texts, list)
            and all(isinstance(text, str) for text in texts)
            for key, texts in table.items()
        )
        if not is_valid:
            problem = "isn't a table with lists of texts named `must` and `must_not`."
            raise InputError(f"In {CHECKS_FILE}, {name!r} {problem} {advice}")
    return tables


def iter_checks(files: Files, manifest: Manifest) -> Iterator[Check]:
    """Yield the checks. An alias resolves the old name of a renamed or merged intent."""
    member_ids = manifest.member_ids
    for name, table in read_checks(files).items():
        member = make_member_name(Intent(ABSTAIN, name))
        is_alias = member in member_ids and not manifest.taxonomy.find_intent(name)
        try:
            intent = member_ids[member] if is_alias else manifest.taxonomy.get_intent(name).id
        except InputError as error:
            message = f"In {CHECKS_FILE}: {error.message}"
            raise InputError(message, code=error.code, hint=error.hint, **error.fields) from error
        for key, texts in table.items():
            yield from (Check(intent, text, key == "must") for text in texts)
