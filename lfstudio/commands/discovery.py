"""`discover` and `intents split`: cluster messages into intents, or propose missing ones."""

from collections import Counter
from collections.abc import Collection, Sequence
from copy import replace
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lfstudio.commands import corpus
from lfstudio.commands.compiler import compile_modules
from lfstudio.commands.labeling import fit_labeler, hash_reference
from lfstudio.commands.state import ProjectState
from lfstudio.core.arrays import FloatArray, IntArray, find_indices, normalize_vectors
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import MAX_INTENTS, OTHER, Intent, normalize_name
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.generation import find_touched_intents
from lfstudio.ml.reference import ReferenceSet
from lfstudio.store.annotations import IntentOrigin, IntentProposal

if TYPE_CHECKING:
    from lfstudio.discovery.clustering import DiscoveredGroup

# A new group inherits an intent's id and name if each has this fraction of the other's texts.
# Lower keeps more names, also on groups whose meaning has changed.
_MIN_INHERITANCE_OVERLAP = 0.3


@serializable("found kept dropped proposed")
@dataclass(frozen=True)
class DiscoverySummary:
    """Names of intents. `proposed` ones join the taxonomy only through `intents adopt`."""

    found: list[str]
    kept: list[str]
    dropped: list[str]
    proposed: list[str]


def discover_intents(state: ProjectState, intent_count: int | None = None) -> DiscoverySummary:
    """Cluster if there are no intents or `intent_count` requests it, and otherwise propose."""
    if intent_count is not None and not 1 <= intent_count <= MAX_INTENTS:
        message = f"The number of intents must be from 1 to {MAX_INTENTS:,}, not {intent_count}."
        raise InputError(message, code="intent_count_out_of_range")
    with state.lock():
        state.pin_encoder()
        with state.transaction():
            corpus.sample_reference(state)
        if should_recluster(state, intent_count):
            return _recluster_messages(state, intent_count)
        compile_modules(state, only_if_stale=True)
        names = [intent.name for intent in state.taxonomy.intents]
        return DiscoverySummary([], names, [], propose_intents(state)[:intent_count])


def should_recluster(state: ProjectState, intent_count: int | None) -> bool:
    """A taxonomy that has an intent given by the user is never reclustered."""
    origins = state.store.annotations.get_origins()
    clustered_ids = {id_ for id_ in origins if origins[id_].origin in ("discovered", "curated")}
    are_all_discovered = all(intent.id in clustered_ids for intent in state.taxonomy.intents)
    return not state.taxonomy.intents or (intent_count is not None and are_all_discovered)


def propose_intents(state: ProjectState) -> list[str]:
    """Search the messages without an intent for new ones, unless the proposals are current."""
    reference = corpus.load_reference(state)
    if state.store.get_metadata("proposed") != _hash_proposal_inputs(state, reference):
        from lfstudio.discovery.clustering import GroupFinder

        labeler = fit_labeler(state)
        votes = labeler.reference_votes
        covered_rows = np.union1d(votes.row[votes.intent > OTHER], list(reference.annotations))
        rows = np.setdiff1d(_select_eligible_rows(state, reference, ()), covered_rows)
        batch = Batch([reference.batch.texts[row] for row in rows.tolist()], state.text_context)
        rows = rows[labeler.predict_labels(batch, votes.select_rows(rows)).intent <= OTHER]
        with track_progress("Looking for new intents"):
            groups = GroupFinder(reference).propose_groups(rows)
        with state.transaction():
            _save_proposals(state, reference, groups)
    return [proposal.name for proposal in state.store.annotations.get_proposals()]


def _recluster_messages(state: ProjectState, intent_count: int | None) -> DiscoverySummary:
    """Replace the intents by new groups. Protected intents stay, with their messages."""
    reference = corpus.load_reference(state)
    taxonomy = previous = state.taxonomy
    protected_ids = _find_protected_intents(state) if previous.intents else set()
    if intent_count is not None and intent_count <= len(protected_ids):
        raise InputError(
            f"{len(protected_ids)} intents have edits, examples or reviews, and a new discovery "
            "keeps them. Request more intents than that.",
            code="intent_count_too_low",
            hint="To reduce them, use `intents merge` and `intents drop`.",
            intent_count=intent_count,
            protected_count=len(protected_ids),
        )
    with track_progress("Discovering intents"):
        groups, missed_groups = _find_groups(state, reference, intent_count, protected_ids)
    members = corpus.load_cluster_members(state, reference)
    inherited_ids = _match_previous_intents(groups, members, protected_ids)
    replaced = [intent for intent in previous.intents if intent.id not in protected_ids]
    dropped = [intent for intent in replaced if intent.id not in inherited_ids.values()]
    for intent in dropped:
        taxonomy = taxonomy.retire_intent(intent.id)
    with state.transaction() as transaction:
        repository = state.store.annotations
        repository.clear_members(intent.id for intent in replaced)
        for index, group in enumerate(groups):
            id_ = inherited_ids.get(index, taxonomy.next_id)
            if index in inherited_ids:
                taxonomy = taxonomy.update_intent(replace(taxonomy[id_], theme=group.theme))
            else:
                name = taxonomy.make_unique_name(group.name)
                taxonomy = taxonomy.add_intent(name, group.description, group.theme)
            repository.save_members(reference.batch.keys[group.rows].tolist(), id_)
            repository.save_origin(id_, IntentOrigin("discovered", group.method, group.flag))
        transaction.set_manifest(replace(state.manifest, taxonomy=taxonomy))
        state.store.set_metadata("count", intent_count)
        _save_proposals(state, reference, missed_groups)
    return DiscoverySummary(
        found=[intent.name for intent in taxonomy.intents if intent.id >= previous.next_id],
        kept=[intent.name for intent in taxonomy.intents if intent.id < previous.next_id],
        dropped=[intent.name for intent in dropped],
        proposed=[proposal.name for proposal in repository.get_proposals()],
    )


def _find_groups(
    state: ProjectState, reference: ReferenceSet, count: int | None, protected_ids: Collection[int]
) -> tuple[list[DiscoveredGroup], list[DiscoveredGroup]]:
    """Return the discovered groups, and those that only the exploration methods find."""
    batch, name, findings = reference.batch, state.paths.name, []
    with corpus.embed_in_background(reference):
        from lfstudio.discovery.clustering import GroupFinder

        rows = _select_eligible_rows(state, reference, protected_ids)
        # Only on the first discovery, so that another cut of the same dendrogram is fast.
        if len(rows) and not state.taxonomy.intents:
            from lfstudio.exploration.methods import find_candidates

            findings = find_candidates(batch, rows)
    finder = GroupFinder(reference)
    groups = finder.discover_groups(rows, count and count - len(protected_ids))
    if not groups:
        state.require_messages()
        raise ProjectError(
            "No intents could be found: the messages are greetings, empty, very short or without "
            "words.",
            code="no_intents_found",
            hint=f"Import more, or give intents with `lfstudio intents add {name} NAME`.",
        )
    candidates = [(f.method, find_indices(batch.keys, np.array(f.keys))) for f in findings]
    return groups, finder.find_missed_groups(groups, candidates) if candidates else []


def _find_protected_intents(state: ProjectState) -> set[int]:
    """Return the intents that a person has curated, edited or annotated."""
    annotations = corpus.load_annotations(state)
    origins = state.store.annotations.get_origins()
    return {intent.id for intent in state.taxonomy.intents} & {
        *(id_ for id_, origin in origins.items() if origin.origin != "discovered"),
        *(id_ for example in annotations.examples.values() for id_ in example.intents),
        *(id_ for review in annotations.reviews for id_ in review.intents),
        *find_touched_intents(state.files),
    }


def _select_eligible_rows(
    state: ProjectState, reference: ReferenceSet, protected_ids: Collection[int]
) -> IntArray:
    """Exclude the members of protected intents, and of intents that a person dropped."""
    members, taxonomy = state.store.annotations.get_members(), state.taxonomy
    excluded_ids = {
        id_
        for id_ in set(members.values())
        if taxonomy.resolve_id(id_) in (*protected_ids, OTHER)
        or (id_ in taxonomy.retired and taxonomy.resolve_id(id_) is None)
    }
    rows = corpus.select_substantive_rows(reference)
    keys = reference.batch.keys[rows].tolist()
    return rows[[members.get(key) not in excluded_ids for key in keys]]


def _match_previous_intents(
    groups: Sequence[DiscoveredGroup], members: dict[int, int], protected_ids: Collection[int]
) -> dict[int, int]:
    """Match groups to previous intents greedily by overlap. Return intent ids by group index."""
    sizes = Counter(members.values())
    matches = [
        (count / max(sizes[id_], len(group.rows)), index, id_)
        for index, group in enumerate(groups)
        for id_, count in Counter(members.get(row, OTHER) for row in group.rows.tolist()).items()
        if id_ != OTHER and id_ not in protected_ids
    ]
    ids: dict[int, int] = {}
    for overlap, index, id_ in sorted(matches, reverse=True):
        if overlap >= _MIN_INHERITANCE_OVERLAP and index not in ids and id_ not in ids.values():
            ids[index] = id_
    return ids


def _save_proposals(
    state: ProjectState, reference: ReferenceSet, groups: Sequence[DiscoveredGroup]
) -> None:
    proposals: list[IntentProposal] = []
    for group in groups:
        name = state.taxonomy.make_unique_name(group.name, [other.name for other in proposals])
        keys = reference.batch.keys[group.rows].tolist()
        details = group.description, group.theme, group.method, group.flag
        proposals.append(IntentProposal(name, *details, keys))
    state.store.annotations.set_proposals(proposals)
    state.store.set_metadata("proposed", _hash_proposal_inputs(state, reference))


def _hash_proposal_inputs(state: ProjectState, reference: ReferenceSet) -> str:
    return compute_digest(hash_reference(reference), repr(state.taxonomy.classes))


def split_intent(
    state: ProjectState, intent: Intent, names: Sequence[str], part_count: int
) -> list[Intent]:
    """Match `names` to the parts by similarity. Without names, use the discovered ones."""
    from scipy.optimize import linear_sum_assignment

    from lfstudio.discovery.clustering import GroupFinder

    compile_modules(state, only_if_stale=True)
    labeler = fit_labeler(state)
    reference, batch = labeler.reference, labeler.reference.batch
    is_member = labeler.predict_labels(batch, labeler.reference_votes).intent == intent.id
    for row, intent_ids in reference.annotations.items():
        is_member[row] = intent.id in intent_ids
    groups = GroupFinder(reference).discover_groups(np.flatnonzero(is_member), part_count)
    if len(groups) < part_count:
        message = f"{intent.name!r} has too few different messages for {part_count} parts."
        raise InputError(message, code="too_few_messages_to_split")
    centroids = normalize_vectors(np.array([batch.vectors[g.rows].mean(axis=0) for g in groups]))
    if names:
        vectors = Batch([name.replace("_", " ") for name in names], state.text_context).vectors
        names = [names[i] for i in linear_sum_assignment(centroids @ vectors.T, maximize=True)[1]]
        # The part that keeps the intent's name, or else the largest, keeps its id.
        is_renamed = [normalize_name(name) != normalize_name(intent.name) for name in names]
        order = np.argsort(is_renamed, kind="stable")
        groups = [replace(groups[index], name=names[index]) for index in order]
        intent, centroids = replace(intent, name=groups[0].name), centroids[order]
    with state.transaction() as transaction:
        taxonomy = state.taxonomy.update_intent(intent)
        ids = [intent.id]
        for group in groups[1:]:
            ids.append(taxonomy.next_id)
            name = group.name if names else taxonomy.make_unique_name(group.name)
            taxonomy = taxonomy.add_intent(name, group.description, intent.theme)
            taxonomy = taxonomy.update_intent(replace(taxonomy.intents[-1], urgent=intent.urgent))
        _move_annotations(state, ids, centroids)
        merged_ids = (id_ for id_ in taxonomy.retired if taxonomy.resolve_id(id_) == intent.id)
        state.store.annotations.clear_members([intent.id, *merged_ids])
        for id_, group in zip(ids, groups, strict=True):
            state.store.annotations.save_members(batch.keys[group.rows].tolist(), id_)
            state.store.annotations.save_origin(id_, IntentOrigin("curated", group.method))
        transaction.set_manifest(replace(state.manifest, taxonomy=taxonomy))
    compile_modules(state)
    return [state.taxonomy[id_] for id_ in ids]


def _move_annotations(state: ProjectState, ids: Sequence[int], centroids: FloatArray) -> None:
    """Move each example and review of the intent `ids[0]` to the part with the nearest centroid."""
    annotations = corpus.load_annotations(state)
    texts = {
        *(example.text for example in annotations.examples.values() if ids[0] in example.intents),
        *(review.message.text for review in annotations.reviews if ids[0] in review.intents),
    }
    batch = Batch(sorted(texts), state.text_context)
    nearest = (batch.vectors @ centroids.T).argmax(axis=1)
    for index, id_ in enumerate(ids[1:], 1):
        state.store.annotations.save_moves(batch.keys[nearest == index].tolist(), ids[0], id_)
