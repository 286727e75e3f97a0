"""`compile` writes the generated LFs, and `expand` finds and records variants of keywords."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from lfstudio.commands import corpus
from lfstudio.commands.labeling import fit_labeler, hash_reference, load_project_lfs
from lfstudio.commands.state import ProjectState
from lfstudio.compiler import suggestions, variants
from lfstudio.compiler.mining import mine_lfs
from lfstudio.compiler.mining_targets import IntentTarget, MiningTargets
from lfstudio.compiler.suggestions import Expansion, VariantDecision, VariantDecisions
from lfstudio.compiler.variants import VariantGenerator, VariantScorer
from lfstudio.compiler.vocabulary import CorpusVocabulary
from lfstudio.compiler.word_vectors import WordVectorVariantGenerator
from lfstudio.core.arrays import FloatArray, NamedArrays
from lfstudio.core.cache import ArrayCache
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.core.threads import limit_blas_threads, run_in_background
from lfstudio.labeling.pseudo_labels import infer_pseudo_labels
from lfstudio.lfs.editing import write_lf
from lfstudio.lfs.generation import write_generated_lfs
from lfstudio.lfs.specs import KeywordSpec
from lfstudio.ml.propagation import find_adapted_neighbours
from lfstudio.ml.reference import ReferenceSet
from lfstudio.store.annotations import IntentOrigin
from lfstudio.text.lexicon import fold_text
from lfstudio.text.tokens import tokenize_texts

# An intent from a clone keeps its LFs until it has this many local examples. With fewer, LFs
# mined from a colleague's annotations would be replaced by ones mined from almost none.
MIN_LOCAL_EXAMPLES = 3


@serializable("compiled=compiled_count changed_files left_alone=skipped_intents")
@dataclass(frozen=True)
class CompileSummary:
    """`skipped_intents` have LFs from a clone or a copy, and too few annotations here."""

    compiled_count: int
    changed_files: list[str]
    skipped_intents: list[str]


def compile_modules(state: ProjectState, *, only_if_stale: bool = False) -> CompileSummary:
    """Rewrite the generated LFs. Manual edits, additions and deletions are preserved."""
    with state.lock():
        state.require_intents()
        state.pin_encoder()
        reference = corpus.load_reference(state)
        intent_ids = _find_compilable_intents(state, reference)
        skipped = [intent.name for intent in state.taxonomy.intents if intent.id not in intent_ids]
        stored_digest = state.store.get_metadata("compiled")
        if not intent_ids or (only_if_stale and stored_digest == _hash_inputs(state, reference)):
            return CompileSummary(0, [], skipped)

        with corpus.embed_in_background(reference):
            _ = reference.batch.tokens

        _adopt_copied_intents(state, reference, intent_ids)
        with track_progress("Compiling labeling functions"):
            probabilities = get_class_probabilities(state, reference)
            classes = intent_ids if skipped else intent_ids | {OTHER}
            # Mining leaves cores idle, and labeling will need these neighbours.
            find_neighbours = partial(find_adapted_neighbours, reference)
            with limit_blas_threads(), run_in_background(find_neighbours):
                rejected = state.manifest.rejected
                specs = mine_lfs(reference, probabilities, state.taxonomy, classes, rejected)
        with state.transaction() as transaction:
            transaction.set_files(write_generated_lfs(state.files, specs))
            taxonomy = _assign_missing_themes(state.taxonomy, reference, probabilities)
            transaction.set_manifest(replace(state.manifest, taxonomy=taxonomy))
            state.store.set_metadata("compiled", _hash_inputs(state, reference))
            changed_files = sorted(path.name for path in transaction.get_file_changes())
    return CompileSummary(len(intent_ids), changed_files, skipped)


def get_class_probabilities(state: ProjectState, reference: ReferenceSet) -> FloatArray:
    """Return the pseudo-labels that LFs are mined from: reference rows by classes."""
    all_ids = {intent.id for intent in state.taxonomy.intents}
    members = _predict_members(state, all_ids - _find_compilable_intents(state, reference))
    members |= corpus.load_cluster_members(state, reference)

    def infer_probabilities() -> NamedArrays:
        return {"probabilities": infer_pseudo_labels(reference, state.taxonomy, members)}

    inputs = (hash_reference(reference), _dump_intents(state), sorted(members.items()))
    cached = reference.batch.cache.get_or_compute("pseudo-labels", inputs, infer_probabilities)
    return cached["probabilities"]


def build_mining_targets(state: ProjectState, reference: ReferenceSet) -> MiningTargets:
    return MiningTargets(reference, get_class_probabilities(state, reference), state.taxonomy)


def _find_compilable_intents(state: ProjectState, reference: ReferenceSet) -> set[int]:
    """Find the intents for which this database has enough data to replace their LFs."""
    origins = state.store.annotations.get_origins()
    annotated_ids = {id_ for ids in reference.annotations.values() for id_ in ids}
    examples = corpus.load_annotations(state).examples.values()
    example_counts = Counter(id_ for example in examples for id_ in example.intents)

    def is_compilable(id_: int) -> bool:
        if id_ not in state.manifest.generated:
            return True
        if id_ not in origins:
            return example_counts[id_] >= MIN_LOCAL_EXAMPLES
        return origins[id_].origin != "copied" or id_ in annotated_ids

    return {intent.id for intent in state.taxonomy.intents if is_compilable(intent.id)}


def _adopt_copied_intents(state: ProjectState, reference: ReferenceSet, ids: set[int]) -> None:
    """Before a copied intent is first compiled, store the rows that its LFs label as members."""
    repository = state.store.annotations
    origins = repository.get_origins()
    copied_ids = {id_ for id_ in ids if id_ in origins and origins[id_].origin == "copied"}
    members = _predict_members(state, copied_ids)
    with state.transaction():
        for row, id_ in members.items():
            repository.save_members([int(reference.batch.keys[row])], id_)
        for id_ in copied_ids | (ids - origins.keys()):
            repository.save_origin(id_, IntentOrigin("given"))


def _predict_members(state: ProjectState, intent_ids: Collection[int]) -> dict[int, int]:
    """Return the current LFs' label of each reference row that gets one of `intent_ids`."""
    if not intent_ids:
        return {}
    labeler = fit_labeler(state)
    labels = labeler.predict_labels(labeler.reference.batch, labeler.reference_votes)
    return {row: id_ for row, id_ in enumerate(labels.intent.tolist()) if id_ in intent_ids}


def _assign_missing_themes(
    taxonomy: Taxonomy, reference: ReferenceSet, probabilities: FloatArray
) -> Taxonomy:
    if any(intent.theme for intent in taxonomy.intents) or not len(reference):
        return taxonomy
    from lfstudio.discovery.naming import assign_themes

    columns = probabilities.argmax(axis=1)
    groups = [np.flatnonzero(columns == column) for column in range(1, len(taxonomy.classes))]
    themes = assign_themes(reference, groups, [intent.name for intent in taxonomy.intents])
    pairs = zip(taxonomy.intents, themes, strict=True)
    return replace(taxonomy, intents=tuple(replace(intent, theme=theme) for intent, theme in pairs))


def _hash_inputs(state: ProjectState, reference: ReferenceSet) -> str:
    members = list(corpus.load_cluster_members(state, reference).items())
    decisions = json.dumps([members, sorted(state.manifest.rejected.items())])
    return compute_digest(hash_reference(reference), _dump_intents(state), decisions)


def _dump_intents(state: ProjectState) -> str:
    return json.dumps([(row.id, row.name, row.description) for row in state.taxonomy.intents])


def expand_keywords(
    state: ProjectState, word: str | None, intent: str | None, quick: bool, projector: Path | None
) -> Expansion:
    """List the variants of `word`, or of every keyword. `quick` skips the trained word vectors."""
    word = None if word is None else _parse_word(state, word)
    specs = get_keyword_specs(state, word, intent)
    if not (word or specs or projector):
        hint = f"Give a word: lfstudio expand {state.paths.name} WORD"
        raise ProjectError("There is no keyword LF here.", code="no_keyword_lf", hint=hint)
    reference, generator = _create_generator(state, quick=quick)
    listed: list[suggestions.Variant] = []
    for name, scorer, target in _iterate_scorers(state, reference, generator, specs, word):
        listed += suggestions.list_variants(scorer, target, name)
    if word and not specs:
        scorer = VariantScorer(generator, KeywordSpec(OTHER, (word,)), (), word)
        listed += suggestions.list_variants(scorer)
    if projector:
        WordVectorVariantGenerator(generator.vocabulary).write_projector(projector)
    ranked = suggestions.rank_variants(listed)

    # For the report. A run for one word or intent replaces only the variants of its keywords.
    if (word or intent) and (previous := load_last_expansion(state)):
        updated_keys = {(variant.lf, variant.word) for variant in ranked}
        listed += [old for old in previous.variants if (old.lf, old.word) not in updated_keys]
    merged = Expansion(len(reference), suggestions.rank_variants(listed))
    ArrayCache(state.paths.cache).save_record("expansion", (), merged)
    return Expansion(len(reference), ranked, str(projector) if projector else None)


def load_last_expansion(state: ProjectState) -> Expansion | None:
    return ArrayCache(state.paths.cache).load_record("expansion", (), Expansion)


def decide_variants(
    state: ProjectState, word: str, intent: str | None, accept: Sequence[str], reject: Sequence[str]
) -> VariantDecisions:
    """Add variants to the keyword LFs that have `word`, or reject them permanently."""
    word = _parse_word(state, word)
    accepted, rejected = ([" ".join(fold_text(t).split()) for t in ts] for ts in (accept, reject))
    if "" in (*accepted, *rejected) or set(accepted) & set(rejected):
        message = "A variant can't be blank, or both accepted and refused."
        raise InputError(message, code="variant_invalid")
    with state.lock():
        if not (specs := get_keyword_specs(state, word, intent)):
            raise InputError(
                f"No keyword LF{f' of {intent!r}' if intent else ''} has the word {word!r}. "
                f"Add it to a keyword() in {state.paths.modules} first.",
                code="keyword_unknown",
                word=word,
            )
        edited = dict(specs)
        for name, spec in specs.items():
            keyword = variants.select_keywords(spec, state.manifest.language, word)[0]
            for variant in accepted:
                edited[name] = variants.add_variant(edited[name], keyword, variant)
            for variant in rejected:
                edited[name] = variants.remove_variant(edited[name], variant)
        _save_variants(state, specs, edited, accepted, rejected)
    return VariantDecisions(
        tuple(VariantDecision(name, word, variant) for name in specs for variant in accepted),
        tuple(VariantDecision(name, word, variant) for name in specs for variant in rejected),
    )


def accept_fitting_variants(
    state: ProjectState, word: str | None, intent: str | None, quick: bool
) -> VariantDecisions:
    """Apply `compile`'s acceptance test to any keyword LFs, including the user's own."""
    word = None if word is None else _parse_word(state, word)
    with state.lock():
        if not (specs := get_keyword_specs(state, word, intent)):
            return VariantDecisions((), ())
        scorers = _iterate_scorers(state, *_create_generator(state, quick=quick), specs, word)
        edited = {name: scorer.add_precise_variants(target) for name, scorer, target in scorers}
        _save_variants(state, specs, edited)
    accepted = tuple(
        VariantDecision(name, keyword, variant)
        for name, spec in edited.items()
        for keyword in spec.variants
        for variant in spec.variants[keyword]
        if variant not in specs[name].variants.get(keyword, ())
    )
    return VariantDecisions(accepted, ())


def get_keyword_specs(
    state: ProjectState, word: str | None, intent: str | None
) -> dict[str, KeywordSpec]:
    """Return the keyword LFs by name, filtered by `word` and by the intent's name if given."""
    intent_ids = state.taxonomy.names if intent is None else [state.taxonomy.get_intent(intent).id]
    specs = load_project_lfs(state).specs if state.taxonomy.intents else {}
    return {
        name: spec
        for name, spec in specs.items()
        if isinstance(spec, KeywordSpec)
        and spec.intent in intent_ids
        and (word is None or variants.select_keywords(spec, state.manifest.language, word))
    }


def _create_generator(state: ProjectState, *, quick: bool) -> tuple[ReferenceSet, VariantGenerator]:
    corpus.ensure_reference(state)
    reference = corpus.load_reference(state)
    if not len(reference):
        state.require_messages()
    generator_class = VariantGenerator if quick else WordVectorVariantGenerator
    return reference, generator_class(CorpusVocabulary(reference.batch))


def _iterate_scorers(
    state: ProjectState,
    reference: ReferenceSet,
    generator: VariantGenerator,
    specs: Mapping[str, KeywordSpec],
    word: str | None,
) -> Iterator[tuple[str, VariantScorer, IntentTarget]]:
    if specs:
        targets = build_mining_targets(state, reference)
        for name, spec in specs.items():
            rejected = state.manifest.rejected.get(spec.intent, ())
            target = IntentTarget(targets, spec.intent, rejected)
            yield name, VariantScorer(generator, spec, rejected, word), target


def _parse_word(state: ProjectState, text: str) -> str:
    tokens = tokenize_texts([text], state.manifest.language)
    if len(tokens.ids) != 1 or not tokens.is_word[0]:
        message = f"`expand` takes one word, such as delivery, not {text[:60]!r}."
        raise InputError(message, code="word_invalid", word=text[:60])
    return tokens.words[0]


def _save_variants(
    state: ProjectState,
    specs: Mapping[str, KeywordSpec],
    edited: Mapping[str, KeywordSpec],
    accepted: Sequence[str] = (),
    rejected: Sequence[str] = (),
) -> None:
    """Accepting a variant revokes an earlier rejection."""
    with state.transaction() as transaction:
        for name, spec in edited.items():
            if spec != specs[name]:
                transaction.set_files(write_lf(state.files, name, spec))
        manifest = state.manifest
        for intent in {spec.intent for spec in specs.values()}:
            remaining = set(manifest.rejected.get(intent, ())).difference(accepted)
            manifest = replace(manifest, rejected={**manifest.rejected, intent: ()})
            manifest = manifest.add_rejected(intent, *remaining, *rejected)
        transaction.set_manifest(manifest)
