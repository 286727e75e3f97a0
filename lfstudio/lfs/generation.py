"""Updating generated code, after mining or a taxonomy change, while preserving users' edits."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from lfstudio.core.taxonomy import Intent
from lfstudio.lfs.editing import INTENTS_FILE, WorkingCopy
from lfstudio.lfs.manifest import Files, Manifest, iter_checks, make_unique_name
from lfstudio.lfs.source import SourceFile
from lfstudio.lfs.specs import Spec
from lfstudio.lfs.statements import get_reserved_names, parse_spec, render_docstring


def write_generated_lfs(files: Files, mined: Mapping[int, Mapping[str, Spec]]) -> Files:
    """Replace the untouched generated LFs of each intent in `mined` with its specs, by variable."""
    copy = WorkingCopy(files)
    for intent, specs in sorted(mined.items()):
        recorded = dict(copy.manifest.generated.get(intent, {}))
        if recorded and not copy.has_module(intent):
            continue  # The user deleted the module.
        present = get_reserved_names(copy.get_module(intent))
        edited = present.difference(copy.list_untouched(intent))
        deleted = recorded.keys() - present
        for variable in {**recorded, **specs}:
            if variable in edited or variable in deleted:
                continue
            if variable in specs or not copy.is_referenced(intent, variable):
                copy.write_generated(intent, variable, specs.get(variable))
    return copy.build_files()


def find_touched_intents(files: Files) -> set[int]:
    """Return the intents whose module a user edited, or that a user's code or check names."""
    copy = WorkingCopy(files)
    taxonomy = copy.manifest.taxonomy
    touched = {check.intent for check in iter_checks(files, copy.manifest)}
    touched.update(id_ for id_ in taxonomy.classes if _is_module_edited(copy, id_))
    untouched = {copy.get_path(id_): copy.list_untouched(id_) for id_ in taxonomy.classes}
    for path in files:
        if path.endswith(".py") and path != INTENTS_FILE:
            source = copy.get_source(path)
            generated = [source.assignments[variable] for variable in untouched.get(path, [])]
            nodes = (n for top in source.tree.body if top not in generated for n in ast.walk(top))
            names = {getattr(node, "attr", None) or getattr(node, "value", None) for node in nodes}
            touched.update(id_ for name, id_ in copy.original_member_ids.items() if name in names)
    return touched & {intent.id for intent in taxonomy.intents}


def _is_module_edited(copy: WorkingCopy, intent: int) -> bool:
    recorded = copy.manifest.generated.get(intent, {})
    if not copy.has_module(intent):
        return bool(recorded)
    source = copy.get_module(intent)
    statements = [node for node in source.tree.body[1:] if not isinstance(node, ast.ImportFrom)]
    return (
        not len(statements) == len(recorded) == len(copy.list_untouched(intent))
        or not _has_generated_docstring(source, copy.manifest.taxonomy[intent])
        or bool(source.comments)
        or copy.is_imported(intent)
    )


def _has_generated_docstring(source: SourceFile, intent: Intent) -> bool:
    return ast.get_docstring(source.tree) == ast.get_docstring(ast.parse(render_docstring(intent)))


def apply_manifest(files: Files, manifest: Manifest) -> Files:
    """Update the files to the taxonomy, language, encoder and rejections of `manifest`.

    A renamed intent's module moves. The untouched LFs of a merged intent move to the target's
    module, and those of a dropped intent are removed. User-written code stays where it is.
    """
    copy = WorkingCopy(files)
    previous, taxonomy = copy.manifest.taxonomy, manifest.taxonomy
    previous_modules = dict(copy.manifest.modules)
    copy.manifest = replace(copy.manifest, language=manifest.language, encoder=manifest.encoder)
    copy.manifest = replace(copy.manifest, taxonomy=taxonomy, rejected={})
    for id_, suggestions in manifest.rejected.items():
        if (live_id := taxonomy.resolve_id(id_)) is not None:
            copy.manifest = copy.manifest.add_rejected(live_id, *suggestions)
    retired = (intent for intent in previous.intents if intent.id not in taxonomy.names)
    removed_specs = {intent.id: _retire_intent(copy, intent) for intent in retired}
    for intent in taxonomy.intents:
        if intent.id in previous_modules and intent != previous[intent.id]:
            _update_intent(copy, previous[intent.id], intent)
    copy.remove_unused_aliases()
    for intent in taxonomy.intents:
        if intent.id not in copy.manifest.modules:
            copy.manifest.modules[intent.id] = copy.manifest.choose_module_name(intent, copy.files)
            copy.manifest.members[intent.id] = copy.manifest.choose_member_name(intent)
    for id_, specs in removed_specs.items():
        if (target := taxonomy.resolve_id(id_)) is None:
            continue
        # Recorded as generated, so the next `compile` replaces them with LFs of the merged intent.
        for variable, spec in specs.items():
            name = f"{variable.partition('_of_')[0]}_of_{previous_modules[id_]}".rstrip("_")
            used = get_reserved_names(copy.get_module(target))
            name = make_unique_name(name, used.union(copy.manifest.generated.get(target, ())))
            copy.write_generated(target, name, replace(spec, intent=target))
    return copy.build_files()


def _parse_untouched_specs(copy: WorkingCopy, intent: int) -> dict[str, Spec]:
    return {
        variable: spec
        for variable in copy.list_untouched(intent)
        if (spec := parse_spec(copy.get_module(intent), variable, copy.original_member_ids))
    }


def _retire_intent(copy: WorkingCopy, intent: Intent) -> dict[str, Spec]:
    """Remove an intent and its untouched LFs. Return the specs of those by variable."""
    path = copy.get_path(intent.id)
    removed_specs = {}
    for variable, spec in _parse_untouched_specs(copy, intent.id).items():
        source = copy.get_source(path)
        has_comment = source.has_comment(source.assignments[variable])
        if not has_comment and not copy.is_referenced(intent.id, variable):
            copy.write_generated(intent.id, variable, None)
            removed_specs[variable] = spec
    if path in copy.files and copy.get_source(path).text == f"{render_docstring(intent)}\n":
        del copy.files[path]
    del copy.manifest.modules[intent.id]
    copy.manifest.generated.pop(intent.id, None)
    copy.manifest.aliases[copy.manifest.members.pop(intent.id)] = intent.id
    return removed_specs


def _update_intent(copy: WorkingCopy, previous: Intent, intent: Intent) -> None:
    """Propagate a new name or description to the intent's member and module."""
    if intent.name != previous.name:
        _rename_intent(copy, intent)
    if copy.has_module(intent.id):
        source = copy.get_module(intent.id)
        if source.docstring and _has_generated_docstring(source, previous):
            copy.write_source(source.replace_statement(source.docstring, render_docstring(intent)))


def _rename_intent(copy: WorkingCopy, intent: Intent) -> None:
    """Rename the intent's member, and its module unless other code imports that."""
    manifest, specs = copy.manifest, _parse_untouched_specs(copy, intent.id)
    manifest.aliases[manifest.members.pop(intent.id)] = intent.id
    manifest.members[intent.id] = manifest.choose_member_name(intent)
    manifest.aliases.pop(manifest.members[intent.id], None)
    for variable, spec in specs.items():
        copy.write_generated(intent.id, variable, replace(spec, intent=intent.id))
    if copy.is_imported(intent.id):
        return
    old_path = copy.get_path(intent.id)
    manifest.modules[intent.id] = manifest.choose_module_name(intent, copy.files)
    if old_path in copy.files:
        source = copy.get_source(old_path)
        del copy.files[old_path]
        copy.write_source(replace(source, path=copy.get_path(intent.id)))
