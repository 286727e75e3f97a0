"""`Project`: one thin method per command. The CLI and the studio call nothing else.

Each method reopens the project, so a long-running program sees edits made elsewhere.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate

from lfstudio import commands
from lfstudio.classifiers import DEFAULT_CLASSIFIER, DEFAULT_SUGGESTION_COUNT, DEFAULT_THRESHOLD
from lfstudio.core.paths import ProjectPaths, resolve_workspace
from lfstudio.exploration import ExplorationParameters

if TYPE_CHECKING:
    import pandas as pd

    from lfstudio.analysis.metrics import Analysis, MessageListing, MessageSelection
    from lfstudio.analysis.vote_reasons import CheckResult
    from lfstudio.classifiers.trained_model import Model, Suggestion
    from lfstudio.commands.state import ProjectState
    from lfstudio.compiler.suggestions import Expansion, VariantDecisions
    from lfstudio.io.readers import FilePreview
    from lfstudio.io.tables import TableSource
    from lfstudio.report.message_views import MessageMap


class Project:
    """A corpus with its intents, LF modules, labels, reviews and models.

    A method that takes a file also takes a DataFrame.

        project = Project("bank")
        project.run("messages.csv", examples="examples.csv")
        labels = project.labels()
    """

    def __init__(self, name: str, workspace: Path | str | None = None) -> None:
        self.name = name
        self.paths = ProjectPaths(resolve_workspace(workspace), name)

    def __repr__(self) -> str:
        return f"Project({self.name!r}, workspace={str(self.paths.workspace)!r})"

    def open(self, *, create: bool = False) -> AbstractContextManager[ProjectState]:
        """Open the project's state for the duration of one command."""
        return commands.state.open_project(self.paths, create=create)

    def _execute[**P, R](
        self, command: Callable[Concatenate[ProjectState, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        with self.open() as state:
            return command(state, *args, **kwargs)

    def run(
        self,
        *messages: TableSource,
        examples: TableSource | None = None,
        intents: int | None = None,
        from_project: str | None = None,
        text_column: str | None = None,
        id_column: str | None = None,
        language: str | None = None,
        encoder: str | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        out: Path | str | None = None,
    ) -> commands.pipeline.RunSummary:
        """Import, discover, compile, label and report, skipping what is up to date.

        With `out`, `messages` is one directory of Parquet files. Only its reference sample is
        imported, and `apply` labels all of it, on the Dask cluster at `scheduler` if one is given.
        """
        options = commands.importing.ProjectOptions(language, encoder, device)
        request = commands.pipeline.RunRequest(
            messages, examples, intents, from_project, text_column, id_column, options
        )
        with self.open(create=bool(messages or from_project) or examples is not None) as state:
            if scheduler is not None or out is not None:
                return commands.apply.run_on_dataset(state, request, out, scheduler)
            return commands.pipeline.run_pipeline(state, request)

    def demo(self) -> commands.pipeline.RunSummary:
        """`run` on the bundled, synthetic sample."""
        with self.open(create=True) as state:
            return commands.pipeline.run_demo(state)

    def import_messages(
        self,
        *messages: TableSource,
        text_column: str | None = None,
        id_column: str | None = None,
        language: str | None = None,
        encoder: str | None = None,
    ) -> commands.importing.ImportSummary:
        """Add messages, skipping those that the project already has."""
        importing = commands.importing
        options = importing.ProjectOptions(language, encoder)
        with self.open(create=True) as state:
            return importing.import_messages(state, messages, text_column, id_column, options)

    def examples(
        self,
        examples: TableSource,
        *,
        text_column: str | None = None,
        label_column: str | None = None,
    ) -> commands.importing.ExampleSummary:
        """Add labelled texts, and the intents that they name."""
        with self.open(create=True) as state:
            return commands.importing.import_examples(state, examples, text_column, label_column)

    def explore(
        self,
        *,
        topics: int = ExplorationParameters.topic_count,
        clusters: int | None = None,
        similarity: float = ExplorationParameters.min_similarity,
    ) -> commands.exploration.ExplorationSummary:
        """Find n-grams, phrase groups, topics and k-means clusters."""
        options = ExplorationParameters(topics, clusters, similarity)
        return self._execute(commands.exploration.explore_corpus, options)

    def discover(self, intents: int | None = None) -> commands.discovery.DiscoverySummary:
        """Find intents or, if the project has a taxonomy, propose new ones."""
        return self._execute(commands.discovery.discover_intents, intents)

    def expand(
        self,
        word: str | None = None,
        *,
        intent: str | None = None,
        quick: bool = False,
        projector: Path | str | None = None,
    ) -> Expansion:
        """Find inflections, misspellings and synonyms of `word`, or of every keyword."""
        directory = None if projector is None else Path(projector)
        return self._execute(commands.compiler.expand_keywords, word, intent, quick, directory)

    def decide_variants(
        self,
        word: str,
        *,
        accept: Sequence[str] = (),
        refuse: Sequence[str] = (),
        intent: str | None = None,
    ) -> VariantDecisions:
        """Add variants to the keyword LFs that have `word`, or reject them permanently."""
        return self._execute(commands.compiler.decide_variants, word, intent, accept, refuse)

    def accept_fitting_variants(
        self, word: str | None = None, *, intent: str | None = None, quick: bool = False
    ) -> VariantDecisions:
        """Add the variants whose new matches fit the intent, to user LFs too."""
        return self._execute(commands.compiler.accept_fitting_variants, word, intent, quick)

    def compile(self) -> commands.compiler.CompileSummary:
        """Write the LF modules, preserving users' edits."""
        return self._execute(commands.compiler.compile_modules)

    def label(
        self, *, model: str | None = None, spread: bool | None = None, note: str = ""
    ) -> commands.labeling.LabelSummary:
        """Apply the current modules, and record a version if anything changed."""
        with self.open() as state:
            settings = state.settings.override(model=model, spread=spread)
            return commands.labeling.label_corpus(state, settings, note)

    def analyze(
        self, gold: TableSource | None = None, *, lf: str | None = None, intents: Sequence[str] = ()
    ) -> Analysis:
        """Compute coverage, overlap, conflict, pickup order; with reviews or `gold`, precision."""
        return self._execute(commands.analysis.analyze_lfs, gold, lf, intents, compare_models=True)

    def messages(
        self,
        selection: MessageSelection,
        gold: TableSource | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> MessageListing:
        """List the messages that a metric of `analyze` counts."""
        return self._execute(commands.analysis.list_messages, selection, gold, limit, offset)

    def explain(self, text: str) -> commands.analysis.Explanation:
        """Return the votes on `text`, the cause of each, and how they became a probability."""
        return self._execute(commands.analysis.explain_text, text)

    def check(self) -> CheckResult:
        """Test the texts that must and must not get an intent. It needs no corpus."""
        return self._execute(commands.analysis.run_checks)

    def report(self) -> Path:
        """Write the HTML report, and return its path."""
        return self._execute(commands.report.write_report)

    def history(self) -> list[commands.versions.VersionSummary]:
        """List the versions, oldest first."""
        return self._execute(commands.versions.list_versions)

    def diff(self, first: int, second: int, *, samples: int = 3) -> commands.versions.VersionDiff:
        """Compare two versions, with `samples` messages for each label transition."""
        return self._execute(commands.versions.diff_versions, first, second, samples)

    def restore(self, version: int) -> commands.versions.RestoreResult:
        """Restore `version`, after saving the current state as another version."""
        return self._execute(commands.versions.restore_version, version)

    def labels(
        self, *, version: int | None = None, min_precision: float | None = None
    ) -> pd.DataFrame:
        """Return the rows of `export` as a DataFrame."""
        return self._execute(commands.exporting.export_dataframe, version, min_precision)

    def export(
        self, path: Path | str, *, version: int | None = None, min_precision: float | None = None
    ) -> commands.exporting.ExportSummary:
        """Write the labels in the format of `path`'s suffix."""
        return self._execute(commands.exporting.export_labels, Path(path), version, min_precision)

    def train(
        self, model: str = DEFAULT_CLASSIFIER, *, seed: int = 0
    ) -> commands.classifiers.ModelSummary:
        """Train and save a classifier: `linear`, `tfidf` or `capsule`."""
        return self._execute(commands.classifiers.train_model, model, seed)

    def models(self) -> list[commands.classifiers.ModelSummary]:
        """List the saved classifiers, most recently trained first."""
        return self._execute(commands.classifiers.list_models)

    def model(self, name: str | None = None) -> Model:
        """Load a classifier for repeated calls. Here and below, the default is the last trained."""
        return self._execute(commands.classifiers.load_project_model, name)

    def predict(
        self,
        messages: TableSource,
        *,
        model: str | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        text_column: str | None = None,
        id_column: str | None = None,
    ) -> pd.DataFrame:
        """Label new messages with a classifier, in the fields of `export`."""
        classifiers = commands.classifiers
        request = classifiers.PredictionRequest(messages, model, threshold, text_column, id_column)
        return self._execute(classifiers.predict_to_frame, request)

    def predict_to(
        self,
        messages: TableSource,
        path: Path | str,
        *,
        model: str | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        text_column: str | None = None,
        id_column: str | None = None,
    ) -> commands.classifiers.PredictionSummary:
        """Stream the rows of `predict` to a file, in the format of `path`'s suffix."""
        classifiers = commands.classifiers
        request = classifiers.PredictionRequest(messages, model, threshold, text_column, id_column)
        return self._execute(classifiers.predict_to_file, request, Path(path))

    def evaluate(
        self,
        test: TableSource,
        *,
        model: str | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        text_column: str | None = None,
        label_column: str | None = None,
    ) -> commands.classifiers.ModelEvaluation:
        """Score a classifier, and the LFs alone, on labelled messages."""
        command = commands.classifiers.evaluate_model
        return self._execute(command, test, model, threshold, text_column, label_column)

    def suggest(
        self, text: str, count: int = DEFAULT_SUGGESTION_COUNT, *, model: str | None = None
    ) -> list[Suggestion]:
        """Rank the intents of a partial message. To call it per keystroke, reuse `model()`."""
        return self.model(model).suggest(text, count)

    def apply(
        self,
        source: Path | str,
        out: Path | str,
        *,
        scheduler: str | None = None,
        model: str | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        text_column: str | None = None,
        id_column: str | None = None,
    ) -> commands.apply.ApplySummary:
        """Label a directory of Parquet files without importing it, locally or on a Dask cluster.

        With `model`, that classifier replaces the LFs, and abstains below `threshold`.
        """
        classifiers = commands.classifiers
        request = classifiers.PredictionRequest(source, model, threshold, text_column, id_column)
        return self._execute(commands.apply.label_dataset, request, str(out), scheduler)

    def forget(self, *ids: str) -> commands.forgetting.ForgetSummary:
        """Erase messages from the store, caches, versions, modules, report and Label Studio."""
        return self._execute(commands.forgetting.forget_messages, ids)

    @cached_property
    def rules(self) -> commands.lfs.LFEditor:
        """`list`, `preview`, `suggest`, `save`, `delete` and `undo`, for one LF at a time."""
        return commands.lfs.LFEditor(self.paths)

    @property
    def intents(self) -> commands.intents.IntentCommands:
        """`list`, `add`, `rename`, `edit`, `merge`, `split`, `drop` and `adopt`."""
        return commands.intents.IntentCommands(self.paths)

    @property
    def review(self) -> commands.review.ReviewCommands:
        """`serve`, `push`, `pull`, `status`, `export`, `import_file` and `release`."""
        return commands.review.ReviewCommands(self.paths)

    # The studio's queries, which have no CLI command.

    def search_messages(self, words: str, limit: int = 50, offset: int = 0) -> MessageListing:
        """List the messages that contain `words` in any inflection, uncovered ones first."""
        return self._execute(commands.browsing.search_messages, words, limit, offset)

    def get_messages(self, ids: Sequence[str]) -> MessageListing:
        return self._execute(commands.browsing.get_messages, ids)

    def get_sample_messages(self, intent: str) -> list[str]:
        """Return a few typical messages of `intent`."""
        return self._execute(commands.browsing.get_sample_messages, intent)

    def get_message_map(self) -> MessageMap:
        """Project a sample of the messages onto a plane, with their intents."""
        return self._execute(commands.report.build_message_map)

    def get_status(self) -> commands.browsing.ProjectStatus:
        """Return whether the project changed and its labels are current. Cheap enough to poll."""
        return self._execute(commands.browsing.get_status)

    @staticmethod
    def preview_file(file: Path) -> FilePreview:
        """Return a file's header and first rows, with the columns that an import would select."""
        from lfstudio.io.readers import preview_file

        return preview_file(file)

    @staticmethod
    def find_review_server() -> commands.browsing.ReviewServer | None:
        """Return the Label Studio server that `review.push` would use by default."""
        return commands.browsing.find_review_server()
