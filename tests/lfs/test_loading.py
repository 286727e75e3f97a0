"""Loading an LF directory, running Python LFs, and the vote cache."""

import subprocess
import sys
from dataclasses import replace
from textwrap import dedent
from types import SimpleNamespace

import pandas as pd
import pytest

from lfstudio.core.cache import ArrayCache
from lfstudio.core.errors import LFError
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.lfs import applying
from lfstudio.lfs.applying import apply_lfs
from lfstudio.lfs.editing import write_lf
from lfstudio.lfs.generation import apply_manifest
from lfstudio.lfs.loading import SourceLocation, load_lfs
from lfstudio.lfs.manifest import Manifest, read_directory, read_manifest
from lfstudio.lfs.source import is_declarative
from lfstudio.lfs.specs import KeywordSpec, RegexSpec

TEXTS = ["where is my card", "I want a refund", "hello"]
MODULE_HEADER = "from snorkel.labeling import labeling_function\nfrom .intents import Intent\n"


@pytest.fixture
def files():
    files = apply_manifest({}, Manifest(Taxonomy().add_intent("card").add_intent("refund")))
    files = write_lf(files, "card.words", KeywordSpec(1, ("card",)))
    return write_lf(files, "refund.pattern", RegexSpec(2, "refund"))


@pytest.fixture
def compute_votes(reader, tmp_path):
    """Load `files` and apply them to TEXTS, as a new command would, with a persistent cache."""
    context = replace(reader, cache=ArrayCache(tmp_path / "cache"))

    def compute_votes(files, channels=("web", "app", "app")):
        rows = [{"id": str(row), "channel": name} for row, name in enumerate(channels)]
        batch = Batch(TEXTS, context, lambda: rows, is_persistent=True)
        votes = apply_lfs(load_lfs(files, tmp_path / "bank"), batch)
        return dict(zip([lf.name for lf in votes.lfs], votes.to_matrix().T.tolist(), strict=True))

    return compute_votes


def add_module(files, code, **helpers):
    helper_files = {f"{name}.py": dedent(text).encode() for name, text in helpers.items()}
    return {**files, "mine.py": (MODULE_HEADER + dedent(code)).encode(), **helper_files}


def add_python_lf(files, expression, preamble="", **helpers):
    code = f"@labeling_function()\ndef lf(x):\n    return {expression}\n"
    return add_module(files, preamble + code, **helpers)


def write_files(files, directory):
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content)


def test_python_lf_gets_columns_preprocessors_and_resources(files, compute_votes):
    code = """
        from snorkel.preprocess import preprocessor

        @preprocessor(memoize=True)
        def count(x):
            x.words = len(x.text.split())
            return x

        @labeling_function(pre=[count], resources={"max_words": 1})
        def short(x, max_words):
            return Intent.OTHER if x.words <= max_words and x["channel"] == "app" else -1
    """
    assert compute_votes(add_module(files, code)) == {
        "card.words": [1, -1, -1],
        "mine.short": [-1, -1, 0],
        "refund.pattern": [-1, 2, -1],
    }


def test_lf_is_collected_once_and_named_after_its_defining_module(files, tmp_path):
    code = """
        from snorkel.labeling import LabelingFunction
        from lfstudio import keyword
        from labeling_functions.bank.refund import pattern

        _hidden = keyword(Intent.CARD, ["a"])
        many = [LabelingFunction(f"has_{word}", lambda x: -1) for word in "ab"] + [pattern]
    """
    lf_set = load_lfs(
        add_module(files, code, **{"more/deep": "from ..card import words"}), tmp_path / "bank"
    )
    names = [lf.name for lf in lf_set.lfs]
    assert names == ["card.words", "mine.has_a", "mine.has_b", "refund.pattern"]
    assert lf_set.locations["card.words"] == SourceLocation("card.py", 7)


def test_loads_are_isolated_and_restore_import_state(files, tmp_path):
    first = load_lfs(files, tmp_path)
    before = set(sys.modules), list(sys.meta_path)
    second = load_lfs(write_lf(files, "card.words", KeywordSpec(1, ("pin",))), tmp_path)
    assert first.specs["card.words"].phrases == ("card",)
    assert second.specs["card.words"].phrases == ("pin",)
    assert (set(sys.modules), sys.meta_path) == before


@pytest.mark.parametrize(
    ("expression", "expected_error"),
    [
        ("None", "returned None"),
        ("False", "returned False"),
        ("__import__('numpy').True_", "returned np.True_"),
        ("'card'", "returned 'card'"),
        ("1.0", "returned 1.0"),
        ("9", "returned 9"),
        ("1 // 0", "at mine.py, line 5,"),
        ("x.chanel", "has no attribute 'chanel'"),
    ],
)
def test_lf_error_names_location_and_message(files, compute_votes, expression, expected_error):
    with pytest.raises(LFError) as error_info:
        compute_votes(add_python_lf(files, expression))
    message = str(error_info.value)
    assert message.startswith("mine.lf (mine.py, line 4): ")
    assert expected_error in message
    assert "'where is my card' (id 0)" in message


@pytest.mark.parametrize(
    ("code", "expected_error"),
    [
        ("x = (\n", "mine.py, line 3: SyntaxError"),
        ("import no_such_library\n", "mine.py, line 3: ModuleNotFoundError"),
        ("Intent.NOPE\n", "mine.py, line 3: AttributeError"),
        ("from .card import nope\n", "labeling_functions.bank.card"),
        ("raise SystemExit\n", "mine.py, line 3: SystemExit"),
        ("from lfstudio import regex\nr = regex(1, '(')\n", "mine.py, line 4: The pattern"),
        ("from lfstudio import regex\nr = regex(7, 'a')\n", "mine.r .* votes for 7"),
    ],
)
def test_module_error_names_location(files, tmp_path, code, expected_error):
    with pytest.raises(LFError, match=expected_error):
        load_lfs(add_module(files, code), tmp_path / "bank")


def test_lf_abstains_on_text_without_columns(files, reader, tmp_path):
    lf_set = load_lfs(add_python_lf(files, "Intent.CARD if x.channel else 0"), tmp_path)
    assert apply_lfs(lf_set, Batch(["hello"], reader)).to_matrix().tolist() == [[-1, -1, -1]]


@pytest.mark.parametrize("vote", ["Intent.REFUND", "2"])
@pytest.mark.parametrize(("into", "expected"), [(1, 1), (-1, -1)])
def test_votes_follow_a_merge_and_abstain_after_a_drop(files, compute_votes, vote, into, expected):
    files = add_python_lf(files, vote)
    assert compute_votes(files)["mine.lf"] == [2, 2, 2]
    manifest = read_manifest(files)
    files = apply_manifest(
        files, replace(manifest, taxonomy=manifest.taxonomy.retire_intent(2, into))
    )
    votes = compute_votes(files)
    assert votes["mine.lf"] == [expected] * 3
    assert votes.get("refund.pattern", [-1] * 3) == [-1, expected, -1]


def test_intent_id_that_contradicts_manifest_is_rejected(files, tmp_path):
    inconsistent = {
        **files,
        "intents.py": files["intents.py"].replace(b"REFUND = 2", b"REFUND = 1"),
    }
    with pytest.raises(LFError, match=r"Intent.REFUND the id 1, but manifest.toml has 2"):
        load_lfs(inconsistent, tmp_path)


def test_batch_lf_returns_strengths_and_equals_row_path(files, reader, tmp_path):
    code = """
        from lfstudio import batch_labeling_function

        sizes = []

        @batch_labeling_function(resources={"sizes": sizes}, size=2)
        def model(messages, sizes):
            sizes.append(len(messages))
            return [(Intent.CARD, 0.25) if "card" in text else -1 for text in messages.text]
    """
    lf_set = load_lfs(add_module(files, code), tmp_path)
    votes = apply_lfs(lf_set, Batch(TEXTS, reader))
    lf = lf_set.python_lfs["mine.model"].lf
    assert lf._resources["sizes"] == [2, 1]
    assert votes.strength[votes.lf == 1].tolist() == [0.25]
    assert [lf(pd.Series({"text": text})) for text in TEXTS] == votes.to_matrix()[:, 1].tolist()


@pytest.fixture
def pop_evaluated(monkeypatch):
    """Return the names of the LFs evaluated since the last call."""
    names = []
    evaluate_lf = applying._evaluate_lf
    monkeypatch.setattr(applying, "_evaluate_lf", lambda *a: names.append(a[1]) or evaluate_lf(*a))
    return lambda: [names.pop(0) for _ in list(names)]


def test_only_changed_lf_is_reevaluated(files, compute_votes, pop_evaluated):
    compute_votes(files)
    assert pop_evaluated() == ["card.words", "refund.pattern"]
    edited = write_lf(files, "card.words", KeywordSpec(1, ("hello",)))
    assert compute_votes(edited)["card.words"] == [-1, -1, 1]
    assert pop_evaluated() == ["card.words"]
    assert compute_votes(files)["card.words"] == [1, -1, -1]
    assert pop_evaluated() == []


def test_helper_column_and_environment_changes_update_votes(files, compute_votes, monkeypatch):
    def build_files(word):
        vote = "int(WORD in x.text + x.channel + os.environ.get('LF_EXTRA', ''))"
        preamble = "import os\nfrom .helper import WORD\n"
        return add_python_lf(
            files, vote, preamble, helper="from .deep import *", deep=f"WORD = {word!r}"
        )

    assert compute_votes(build_files("card"))["mine.lf"] == [1, 0, 0]
    assert compute_votes(build_files("web"))["mine.lf"] == [1, 0, 0]
    assert compute_votes(build_files("app"))["mine.lf"] == [0, 1, 1]
    assert compute_votes(build_files("app"), ["app", "web", "web"])["mine.lf"] == [1, 0, 0]
    monkeypatch.setenv("LF_EXTRA", "app")
    assert compute_votes(build_files("app"))["mine.lf"] == [1, 1, 1]


@pytest.mark.parametrize("lazily", [False, True])
def test_external_file_change_updates_votes(files, compute_votes, tmp_path, lazily):
    read = "(Path(__file__).parents[1] / 'word').with_suffix('.txt').read_text()"
    preamble = "from pathlib import Path\n" + ("" if lazily else f"WORD = {read}\n")
    files = add_python_lf(files, f"int({read if lazily else 'WORD'} in x.text)", preamble)
    (tmp_path / "word.txt").write_text("card")
    assert compute_votes(files)["mine.lf"] == [1, 0, 0]
    (tmp_path / "word.txt").write_text("hello")
    assert compute_votes(files)["mine.lf"] == [0, 0, 1]


def test_python_lf_without_version_is_always_evaluated(files, compute_votes, pop_evaluated):
    files = add_python_lf(files, "-1")
    compute_votes(files)
    pop_evaluated()
    compute_votes(files)
    assert pop_evaluated() == ["mine.lf"]


@pytest.mark.parametrize(
    "definition",
    [
        "@labeling_function()\ndef lf(x):\n    return {vote}\nlf.version = VERSION\n",
        "@batch_labeling_function(version=VERSION)\ndef lf(x):\n    return [{vote}] * len(x)\n",
    ],
    ids=["row", "batch"],
)
def test_versioned_votes_are_cached_until_version_module_or_columns_change(
    files, compute_votes, pop_evaluated, monkeypatch, definition
):
    def is_evaluated(files, vote=1, **options):
        imports = "import os\nfrom lfstudio import batch_labeling_function\n"
        code = f"{imports}VERSION = os.environ['LF_VERSION']\n{definition.format(vote=vote)}"
        assert compute_votes(add_module(files, code), **options)["mine.lf"] == [vote] * 3
        return "mine.lf" in pop_evaluated()

    monkeypatch.setenv("LF_VERSION", "1")
    assert is_evaluated(files)
    assert not is_evaluated(files)
    assert not is_evaluated(write_lf(files, "card.words", KeywordSpec(1, ("pin",))))
    assert is_evaluated(files, vote=2)
    assert is_evaluated(files, channels=["app", "web", "web"])
    monkeypatch.setenv("LF_VERSION", "2")
    assert is_evaluated(files)


def test_generated_directory_is_declarative(files):
    assert is_declarative(files)
    assert is_declarative({**files, "mine.py": b"from .card import words\nWORDS = ['a'] + ['b']"})


@pytest.mark.parametrize(
    "code",
    [
        "import os",
        "from outside import WORDS",
        "words = keyword(Intent.CARD, open('words.txt'))",
        "from lfstudio import batch_labeling_function\n@batch_labeling_function()\ndef lf(x): ...",
        "words = (",
    ],
)
def test_other_code_is_not_declarative(files, code):
    assert not is_declarative({**files, "more/mine.py": code.encode()})


def test_declarative_lf_uses_project_language(files, tmp_path):
    spanish = apply_manifest(files, replace(read_manifest(files), language="es"))
    preamble = "from lfstudio import keyword\n_pay = keyword(Intent.CARD, ['pagar'])\n"
    lf = load_lfs(add_python_lf(spanish, "_pay(x)", preamble), tmp_path).python_lfs["mine.lf"].lf
    assert lf(SimpleNamespace(text="ya pagamos")) == 1


def test_vote_cache_is_bounded_and_survives_corruption(files, compute_votes, tmp_path, monkeypatch):
    monkeypatch.setattr(applying, "MAX_UNUSED_COLUMNS", 2)
    for word in "abcdef":
        compute_votes(write_lf(files, "card.words", KeywordSpec(1, (word,))))
    [file] = tmp_path.glob("cache/*/votes*")
    assert len(applying._load_columns(ArrayCache(file.parent))) == 4
    file.write_bytes(file.read_bytes()[:100])
    assert compute_votes(files)["card.words"] == [1, -1, -1]


def test_directory_imports_for_snorkel_without_a_project(files, compute_votes, tmp_path):
    files = add_python_lf(files, "Intent.OTHER if x.text == 'hello' else -1")
    directory = tmp_path / "labeling_functions" / "my_bank"
    write_files(files, directory)
    script = f"""
        import pandas as pd
        from snorkel.labeling import LFAnalysis, PandasLFApplier
        from labeling_functions.my_bank import lfs
        matrix = PandasLFApplier(lfs).apply(pd.DataFrame({{"text": {TEXTS}}}), progress_bar=False)
        print(dict(zip(LFAnalysis(matrix, lfs).lf_summary().index, matrix.T.tolist())))
    """
    command = [sys.executable, "-c", dedent(script)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.strip() == str(compute_votes(files)), process.stderr
    assert read_directory(directory) == files
