"""`run`: the whole pipeline, skipping each stage that is up to date."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from lfstudio.commands import compiler, corpus, discovery, importing, labeling
from lfstudio.commands.review_metrics import find_contradicted_lfs
from lfstudio.commands.state import ProjectState
from lfstudio.core.errors import ProjectError
from lfstudio.core.serialization import serializable
from lfstudio.io.tables import TableSource
from lfstudio.review.audits import ContradictedLF


@dataclass(frozen=True)
class RunRequest:
    messages: Sequence[TableSource] = ()
    examples: TableSource | None = None
    intent_count: int | None = None
    from_project: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    options: importing.ProjectOptions = field(default_factory=importing.ProjectOptions)


@serializable("imported examples discovered compiled labels proposed contradicted modules report")
@dataclass(frozen=True)
class RunSummary:
    """A skipped stage is None. `contradicted` lists the user LFs that reviews contradict."""

    imported: importing.ImportSummary | None
    examples: importing.ExampleSummary | None
    discovered: discovery.DiscoverySummary | None
    compiled: compiler.CompileSummary
    labels: labeling.LabelSummary
    proposed: list[str]
    contradicted: list[ContradictedLF]
    modules: str
    report: str | None


def run_pipeline(state: ProjectState, request: RunRequest) -> RunSummary:
    from lfstudio.commands.report import refresh_report

    imported = examples = discovered = None
    with state.lock():
        if request.from_project:
            importing.import_lfs(state, request.from_project)
        if request.messages:
            columns = (request.text_column, request.id_column)
            imported = importing.import_messages(state, request.messages, *columns, request.options)
        if request.examples is not None:
            examples = importing.import_examples(state, request.examples, None, None)
        if not state.taxonomy.intents:
            state.require_messages()
        with state.transaction() as transaction:
            importing.apply_options(transaction, request.options)
            if corpus.is_reference_stale(state):
                corpus.sample_reference(state)

        is_new_count = request.intent_count != state.store.get_metadata("count")
        needs_intents = is_new_count or not state.taxonomy.intents
        if needs_intents and discovery.should_recluster(state, request.intent_count):
            discovered = discovery.discover_intents(state, request.intent_count)
        compiled = compiler.compile_modules(state, only_if_stale=True)
        labels = labeling.label_corpus(state)
        proposed = discovery.propose_intents(state)
        report = str(refresh_report(state)) if labels.message_count else None
        contradicted = find_contradicted_lfs(state)
    modules = str(state.paths.modules)
    return RunSummary(
        imported, examples, discovered, compiled, labels, proposed, contradicted, modules, report
    )


def run_demo(state: ProjectState) -> RunSummary:
    """Run the pipeline on the bundled sample, which must not be mixed with a user's messages."""
    with state.lock():
        if state.store.messages.count_messages() and not state.store.get_metadata("demo"):
            message = f"Project {state.paths.name!r} holds your own messages."
            hint = "Run the demo in another directory: lfstudio demo --workspace DIR"
            raise ProjectError(message, code="demo_project_in_use", hint=hint)
        with state.transaction():
            state.store.set_metadata("demo", True)
        return run_pipeline(state, RunRequest([str(files("lfstudio") / "demo" / "messages.csv")]))
