"""The compiler's entry point: the LFs of each intent, by sequential covering."""

from collections.abc import Collection, Mapping

import numpy as np

from lfstudio.compiler import CompilerParameters
from lfstudio.compiler.anchor_mining import mine_neighbours_spec
from lfstudio.compiler.lexical_mining import PatternMiner, PhraseMiner, mine_similar_spec
from lfstudio.compiler.mining_targets import IntentTarget, MiningTargets
from lfstudio.compiler.variants import VariantGenerator, VariantScorer
from lfstudio.core.arrays import FloatArray
from lfstudio.core.progress import track_progress
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.core.threads import limit_blas_threads, map_in_threads
from lfstudio.lfs.matching import match_spec
from lfstudio.lfs.specs import KeywordSpec, NeighboursSpec, Spec
from lfstudio.ml.reference import ReferenceSet

THREAD_COUNT = 2  # mining holds the GIL half of the time


def mine_lfs(
    reference: ReferenceSet,
    class_probabilities: FloatArray,
    taxonomy: Taxonomy,
    intent_ids: Collection[int],
    rejected_by_intent: Mapping[int, Collection[str]],
    parameters: CompilerParameters = CompilerParameters(),
) -> dict[int, dict[str, Spec]]:
    """Return the LFs of each of `intent_ids` by variable name. Only `other` can get none.

    `class_probabilities` is rows by `taxonomy.classes`. No LF will contain a rejected text.
    """
    targets = MiningTargets(reference, class_probabilities, taxonomy, parameters)
    phrases, patterns = PhraseMiner(targets), PatternMiner(targets)
    generator = VariantGenerator(targets.vocabulary, parameters.variants)

    def mine_intent(intent: int) -> dict[str, Spec]:
        target = IntentTarget(targets, intent, rejected_by_intent.get(intent, ()))
        meaning, rows = mine_neighbours_spec(target)
        precision = target.compute_precision(rows)
        if intent == OTHER:
            # No lexical LFs: a word would misfire as soon as an intent's message used it.
            floor = parameters.min_other_recall * len(target.rows)
            is_useful = target.positive_weights[rows].sum() >= max(parameters.min_other_gain, floor)
            is_precise = precision >= parameters.min_precision
            return {"meaning": meaning} if meaning and is_useful and is_precise else {}
        if meaning:
            bounds = (parameters.min_precision, parameters.lexical_precision)
            target.min_precision = float(np.clip(precision, *bounds))
        specs: dict[str, Spec] = {}
        if keywords := phrases.mine_phrases(target):
            scorer = VariantScorer(generator, KeywordSpec(intent, keywords), target.rejected)
            specs["words"] = scorer.add_precise_variants(target)
            target.is_covered[match_spec(specs["words"], targets.batch)[0]] = True
        if pattern := patterns.mine_spec(target):
            specs["pattern"] = pattern
            target.is_covered[match_spec(pattern, targets.batch)[0]] = True
        target.is_covered[rows] = True
        if meaning is None:
            anchor = " ".join(target.name.replace("_", " ").split()) or target.name
            meaning = NeighboursSpec(intent, (anchor,), parameters.default_threshold)
        elif similar := mine_similar_spec(target):
            specs["phrasing"] = similar
        return specs | {"meaning": meaning}

    ids, specs_by_intent = sorted(intent_ids), {}
    with track_progress("Mining labeling functions", len(ids)) as advance, limit_blas_threads():
        for intent, specs in zip(ids, map_in_threads(mine_intent, ids, THREAD_COUNT), strict=True):
            specs_by_intent[intent] = specs
            advance(1)
    return specs_by_intent
