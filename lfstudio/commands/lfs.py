"""`project.rules`: listing, previewing, extending and saving LFs, one at a time."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

import numpy as np

from lfstudio.analysis.preview import DEFAULT_SAMPLE_COUNT, Preview, PreviewCorpus
from lfstudio.commands import corpus, labeling, versions
from lfstudio.commands.compiler import build_mining_targets, get_keyword_specs
from lfstudio.commands.snapshots import load_snapshot
from lfstudio.commands.state import ProjectState, open_project
from lfstudio.compiler.suggestions import KeywordSuggester, Suggestions, build_neighbours_spec
from lfstudio.core.errors import ConflictError, InputError, LFError
from lfstudio.core.hashing import compute_digest, hash_text
from lfstudio.core.labels import Votes
from lfstudio.core.paths import ProjectPaths
from lfstudio.core.serialization import serializable
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.applying import apply_lfs
from lfstudio.lfs.editing import WorkingCopy, choose_lf_name, delete_lf, split_lf_name, write_lf
from lfstudio.lfs.loading import load_lfs
from lfstudio.lfs.manifest import Files, read_manifest
from lfstudio.lfs.source import SourceFile, is_declarative
from lfstudio.lfs.specs import KeywordSpec, NeighboursSpec, Spec
from lfstudio.lfs.statements import parse_spec
from lfstudio.report.message_views import quote_text
from lfstudio.store.messages import Partition

# A preview searches the partitions that start within this many messages. A vector takes 1.5 kB.
MAX_PREVIEW_MESSAGES = 200_000
MAX_SELECTED_MESSAGES = 2_000  # a larger selection is sampled
DIFF_SAMPLE_COUNT = 3


@serializable("name kind intent spec generated file line revision")
@dataclass(frozen=True)
class LFRow:
    """`spec` is None unless the LF's arguments are literals. A Python LF has no `intent`.

    `generated` means unchanged since `compile` wrote it. `revision` is a hash of `file`.
    """

    name: str
    kind: str
    intent: int | None
    spec: Spec | None
    generated: bool
    file: str
    line: int
    revision: str


@serializable("folder=directory rules revisions")
@dataclass(frozen=True)
class LFListing:
    """`revisions` has the revision of each intent's module, where its new LFs are written."""

    directory: str
    rules: list[LFRow]
    revisions: dict[int, str]


@serializable("name diff")
@dataclass(frozen=True)
class SavedEdit:
    """The effect of an edit to the LF `name`. `undo` takes `diff.after.version`."""

    name: str
    diff: versions.VersionDiff


class _LoadedCorpus:
    """The searched partitions in memory, with the votes of the last modules applied to them."""

    def __init__(self, state: ProjectState, partitions: list[Partition]) -> None:
        messages = state.store.messages
        self.partitions = partitions
        self.positions = np.array([n for p in partitions for n in messages.read_positions(p)], int)
        self.ids = [id_ for p in partitions for id_ in messages.read_column(p, "id")]
        texts = (messages.read_column(partition, "text") for partition in partitions)
        self.batches = [Batch(column, state.text_context, is_persistent=True) for column in texts]
        self._votes: Votes | None = None
        self._files: Files = {}
        self._applied_at = 0.0

    def get_votes(self, state: ProjectState) -> Votes:
        is_recent = time.monotonic() - self._applied_at < labeling.max_vote_age
        is_valid = self._files == state.files and (is_recent or is_declarative(state.files))
        if self._votes is None or not is_valid:
            lf_set = labeling.load_project_lfs(state)
            # Python LFs read columns through this command's connection, which `self` outlives.
            new_batches = (corpus.CorpusPartition(state, p).create_batch() for p in self.partitions)
            batches = new_batches if lf_set.python_lfs else self.batches
            self._votes = Votes.concatenate([apply_lfs(lf_set, batch) for batch in batches])
            self._files, self._applied_at = state.files, time.monotonic()
        return self._votes


class LFEditor:
    """Thread-safe. It keeps the corpus in memory, and revalidates it on every call."""

    def __init__(self, paths: ProjectPaths) -> None:
        self.paths = paths
        self._corpus: tuple[object, _LoadedCorpus] | None = None
        self._suggester: tuple[object, KeywordSuggester] | None = None
        self._corpus_lock = Lock()
        self._suggester_lock = Lock()

    def preview(
        self, spec: Spec, replacing: str | None = None, sample_size: int = DEFAULT_SAMPLE_COUNT
    ) -> Preview:
        """Return the effect of adding `spec`, or of substituting it for the LF `replacing`."""
        with self._corpus_lock, open_project(self.paths) as state:
            state.taxonomy.require_id(spec.intent)
            state.require_messages()
            loaded = self._load_corpus(state)
            reviews = corpus.load_annotations(state).reviews
            reviews = [r for r in reviews if r.message.position <= loaded.partitions[-1].last]
            rows = np.searchsorted(loaded.positions, [r.message.position for r in reviews]).tolist()
            preview_corpus = PreviewCorpus(
                batches=loaded.batches,
                ids=loaded.ids,
                votes=loaded.get_votes(state),
                taxonomy=state.taxonomy,
                reviewed_intents=dict(zip(rows, (r.intents for r in reviews), strict=True)),
                audit_count=sum(review.is_held_out for review in reviews),
            )
            return preview_corpus.preview_lf(spec, replacing, sample_size)

    def suggest(self, intent: int, editing: KeywordSpec | None = None) -> Suggestions:
        """Suggest phrases and variants for the intent's keyword LFs, or for `editing`."""
        with self._suggester_lock, open_project(self.paths) as state:
            state.taxonomy.require_id(intent)
            suggester = self._get_suggester(state)
            name = state.taxonomy[intent].name
            specs: dict[str | None, KeywordSpec] = {None: editing} if editing else {}
            if not editing:
                specs.update(get_keyword_specs(state, None, name).items())
            rejected = state.manifest.rejected.get(intent, ())
            return suggester.suggest_additions(intent, specs, rejected)

    def reject_suggestion(self, intent: int, suggestion: str) -> None:
        """Never suggest or generate this phrase or variant for `intent` again."""
        with open_project(self.paths) as state, state.transaction() as transaction:
            state.taxonomy.require_id(intent)
            transaction.set_manifest(state.manifest.add_rejected(intent, suggestion))

    def build_neighbours_spec(self, intent: int, ids: Sequence[str]) -> NeighboursSpec:
        """Return an unsaved neighbours LF that matches messages like those with `ids`."""
        with open_project(self.paths) as state:
            state.taxonomy.require_id(intent)
            texts = {message.text for message in state.store.messages.get_by_ids(ids).values()}
            if not texts:
                raise InputError("Select at least one message.")
            sample = sorted(texts, key=hash_text)[:MAX_SELECTED_MESSAGES]
            return build_neighbours_spec(Batch(sample, state.text_context), intent)

    def redact_text(self, text: str) -> str:
        """Truncate a message and mask its personal details, so that a module may contain it."""
        with self._suggester_lock, open_project(self.paths) as state:
            return self._get_suggester(state).mask_private_words(quote_text(text))

    def save(self, spec: Spec, name: str | None = None, *, revision: str) -> SavedEdit:
        """Write the LF `name`, or a new one, and relabel. `revision` comes from `list`."""
        with open_project(self.paths) as state, state.lock():
            if name and _get_statement(state.files, name) and not _parse_lf(state.files, name):
                raise LFError(f"{name} is written with code. Change it in a text editor.")
            verb = "edited" if name else "added"
            name = name or choose_lf_name(state.files, spec)
            return _commit_edit(state, name, verb, revision, lambda f: write_lf(f, name, spec))

    def delete(self, name: str, *, revision: str) -> SavedEdit:
        with open_project(self.paths) as state, state.lock():
            return _commit_edit(state, name, "deleted", revision, lambda f: delete_lf(f, name))

    def undo(self, name: str, version: int) -> SavedEdit:
        """Revert what `version` did to the LF `name`, and keep all other changes."""
        with open_project(self.paths) as state, state.lock():
            before, after = (load_snapshot(state, n).files for n in (version - 1, version))
            if _get_statement(before, name) == _get_statement(after, name):
                message = f"Version {version} didn't change {name}: there is nothing to undo."
                raise InputError(message)
            if _get_statement(state.files, name) != _get_statement(after, name):
                raise ConflictError(
                    f"{name} has changed again since version {version}, so it was left as it is. "
                    "Edit it, or restore an earlier version."
                )
            revision = _get_revision(state.files, split_lf_name(name)[0])
            revert = partial(_revert_lf, name=name, before=before, after=after)
            return _commit_edit(state, name, "undid the change to", revision, revert)

    def _load_corpus(self, state: ProjectState) -> _LoadedCorpus:
        partitions = state.store.messages.list_partitions()
        partitions = [p for p in partitions if p.first - partitions[0].first < MAX_PREVIEW_MESSAGES]
        key = (partitions, state.manifest.language, state.manifest.encoder)
        if self._corpus is None or self._corpus[0] != key:
            self._corpus = key, _LoadedCorpus(state, partitions)
        return self._corpus[1]

    def _get_suggester(self, state: ProjectState) -> KeywordSuggester:
        reference = corpus.load_reference(state)
        members = corpus.load_cluster_members(state, reference)
        key = (labeling.hash_reference(reference), state.taxonomy, members)
        if self._suggester is None or self._suggester[0] != key:
            self._suggester = key, KeywordSuggester(build_mining_targets(state, reference))
        return self._suggester[1]

    # Defined last, because it shadows the builtin `list` in the class body.
    def list(self) -> LFListing:
        """List the LFs of the modules on disk."""
        with open_project(self.paths) as state:
            lf_set, copy = load_lfs(state.files, self.paths.modules), WorkingCopy(state.files)
        paths = {id_: copy.get_path(id_) for id_ in lf_set.taxonomy.classes}
        untouched = {(paths[id_], name) for id_ in paths for name in copy.list_untouched(id_)}
        member_ids, rows = copy.original_member_ids, []
        for lf in lf_set.lfs:
            location, variable = lf_set.locations[lf.name], lf.name.rpartition(".")[2]
            source = copy.get_source(location.file)
            is_assigned = lf.name in lf_set.specs and variable in source.assignments
            row = LFRow(
                name=lf.name,
                kind=lf.kind,
                intent=lf.intent,
                spec=parse_spec(source, variable, member_ids) if is_assigned else None,
                generated=(location.file, variable) in untouched,
                file=location.file,
                line=location.line,
                revision=_get_revision(copy.files, location.file),
            )
            rows.append(row)
        revisions = {id_: _get_revision(copy.files, path) for id_, path in paths.items()}
        return LFListing(str(self.paths.modules), rows, revisions)


def _commit_edit(
    state: ProjectState, name: str, verb: str, revision: str, edit: Callable[[Files], Files]
) -> SavedEdit:
    """Apply `edit` if the LF's module is still at `revision`, and label it as its own version."""
    path, _ = split_lf_name(name)

    def edit_files() -> Files:
        if _get_revision(state.files, path) != revision:
            raise ConflictError(f"{path} has changed meanwhile, so nothing was saved.")
        return edit(state.files)

    edit_files()  # An invalid edit must fail before any version is recorded.
    before = versions.save_current_version(state, f"before a change to {name}")
    with state.transaction() as transaction:
        transaction.set_files(edit_files())
        # An LF that can't be applied, such as a pattern that times out, must not be written.
        labeling.apply_to_corpus(labeling.load_project_lfs(state), corpus.load_partitions(state))
    after = labeling.get_current_snapshot(state, note=f"{verb} {name}").number
    return SavedEdit(name, versions.diff_versions(state, before, after, DIFF_SAMPLE_COUNT))


def _revert_lf(files: Files, name: str, before: Files, after: Files) -> Files:
    """Restore the LF's exact text in `before`, so that it matches its fingerprint again."""
    path, variable = split_lf_name(name)
    old_member_ids, member_ids = read_manifest(before).member_ids, read_manifest(files).member_ids
    if path in before and files.get(path) == after.get(path) and member_ids == old_member_ids:
        return {**files, path: before[path]}
    old_code = _get_statement(before, name)
    if old_code is None:
        return delete_lf(files, name)
    spec = _parse_lf(before, name)
    if spec is None:
        raise InputError(f"{name} was written with code. Restore an earlier version to get it.")
    files = write_lf(files, name, spec)
    if _parse_lf(before, name, member_ids) != spec:
        return files  # `old_code` names a member of Intent that no longer exists.
    source = SourceFile.decode(path, files[path])
    text = source.text.replace(source.get_code(source.assignments[variable]), old_code, 1)
    return {**files, path: replace(source, text=text).encode()}


def _parse_lf(files: Files, name: str, member_ids: Mapping[str, int] | None = None) -> Spec | None:
    """Return None if the LF's statement has more than literals, which rewriting would lose."""
    path, variable = split_lf_name(name)
    source = SourceFile.decode(path, files[path])
    return parse_spec(source, variable, member_ids or read_manifest(files).member_ids)


def _get_statement(files: Files, name: str) -> str | None:
    path, variable = split_lf_name(name)
    source = SourceFile.decode(path, files.get(path, b""))
    node = source.assignments.get(variable)
    return source.get_code(node) if node else None


def _get_revision(files: Files, path: str) -> str:
    return compute_digest(files[path]) if path in files else ""
