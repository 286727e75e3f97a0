"""`explore`, and the lookup of its findings by handle."""

from dataclasses import dataclass

from lfstudio.commands import corpus
from lfstudio.commands.state import ProjectState
from lfstudio.core.cache import ArrayCache
from lfstudio.core.errors import InputError
from lfstudio.core.serialization import serializable
from lfstudio.exploration import ExplorationParameters
from lfstudio.exploration.findings import Exploration, Finding, KMeansScore, WeightingTrial

_EXAMPLE_COUNT = 3


@serializable("handle name method messages=message_count terms examples")
@dataclass(frozen=True)
class FindingSummary:
    handle: str
    name: str
    method: str
    message_count: int
    terms: tuple[str, ...]
    examples: tuple[str, ...]


@serializable("messages=message_count findings weightings curve elbow")
@dataclass(frozen=True)
class ExplorationSummary:
    """Counts are of distinct texts. `weightings` has each topic model's best weighting."""

    message_count: int
    findings: tuple[FindingSummary, ...]
    weightings: dict[str, WeightingTrial]
    curve: tuple[KMeansScore, ...]
    elbow: int | None


def explore_corpus(state: ProjectState, parameters: ExplorationParameters) -> ExplorationSummary:
    """Run every method on the reference set, and cache the result for `adopt` and the report."""
    from lfstudio.exploration.methods import explore_reference

    state.require_messages()
    with state.lock():
        corpus.ensure_reference(state)
        exploration = explore_reference(corpus.load_reference(state), parameters)
        ArrayCache(state.paths.cache).save_record("exploration", (), exploration)
        return ExplorationSummary(
            exploration.message_count,
            tuple(_summarize_finding(state, finding) for finding in exploration.findings),
            {model.method: model.trials[0] for model in exploration.topic_models},
            exploration.curve,
            exploration.elbow,
        )


def load_exploration(state: ProjectState) -> Exploration | None:
    return ArrayCache(state.paths.cache).load_record("exploration", (), Exploration)


def resolve_handle(state: ProjectState, handle: str) -> Finding:
    """Return a finding of the last `explore`, or any n-gram, listed or not."""
    normalized = handle.strip().casefold()
    if not normalized.startswith(("ngram:", "phrase:", "topic:", "cluster:")):
        message = f"{handle!r} is neither a proposal nor a handle such as 'ngram:lost bag'."
        hint = "See `intents list` and `explore`."
        raise InputError(message, code="handle_unknown", hint=hint, handle=handle)
    if normalized.startswith("ngram:"):
        from lfstudio.exploration.terms import search_ngram

        ngram = " ".join(handle.partition(":")[2].split())
        if (finding := search_ngram(corpus.load_reference(state).batch, ngram)).keys:
            return finding
        raise InputError(
            f"No message contains {ngram!r}. An n-gram is a sequence of words, in which stop "
            "words, numbers and punctuation are ignored.",
            code="ngram_not_found",
        )
    exploration = load_exploration(state)
    for finding in exploration.findings if exploration else ():
        if finding.handle == normalized:
            return finding
    message = f"{handle!r} is not among this project's cached findings."
    hint = f"`lfstudio explore {state.paths.name}` lists them."
    raise InputError(message, code="finding_unknown", hint=hint, handle=handle)


def _summarize_finding(state: ProjectState, finding: Finding) -> FindingSummary:
    keys = finding.keys[:_EXAMPLE_COUNT]
    messages = state.store.messages.get_by_keys(keys)
    examples = tuple(messages[key].text for key in keys if key in messages)
    identity = finding.handle, finding.name, finding.method
    return FindingSummary(*identity, len(finding.keys), finding.terms, examples)
