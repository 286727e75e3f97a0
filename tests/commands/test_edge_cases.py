import subprocess
import sys

import pandas as pd
import pytest

from lfstudio import Project
from lfstudio.core.errors import InputError, LFError, ProjectError

ENGLISH = [
    "Where is my parcel?",
    "My parcel has not arrived yet",
    "I want my money back",
    "Please refund my order",
    "How do I reset my password?",
]
CHINESE = [
    "我的包裹在哪里",
    "包裹还没有到",
    "我想要退款",
    "请给我退款",
    "我忘记了密码",
    "怎么重置密码",
]
ARABIC = ["أين طلبي الآن", "لم يصل طلبي بعد", "أريد استرداد أموالي", "نسيت كلمة المرور الخاصة بي"]


def make_corpus(rows):
    return pd.DataFrame({"text": rows})


@pytest.mark.parametrize(
    "rows",
    [
        ENGLISH,
        ENGLISH[:1],
        ENGLISH[:1] * 50,
        [*ENGLISH, "hi", "thanks!", "🙂"],
        [*ENGLISH, "My parcel is late. " * 5500],
    ],
    ids=["five", "one", "all equal", "greetings", "long e-mail"],
)
def test_small_and_degenerate_corpora_keep_every_row(empty_project, rows):
    assert empty_project.run(make_corpus(rows)).labels.intent_count >= 1
    labels = empty_project.labels()
    assert list(labels.text) == rows
    assert labels.intent.notna().any()
    assert empty_project.analyze().coverage > 0


def test_emoji_only_corpus_reports_the_cause(empty_project):
    with pytest.raises(ProjectError, match="without words"):
        empty_project.run(make_corpus(["😀", "🙂🙂", "👍", "🔥🔥🔥"]))


@pytest.mark.parametrize(("rows", "language"), [(CHINESE, "zh"), (ARABIC, "ar")])
def test_other_script_is_rejected_as_english_and_works_in_its_language(
    empty_project, rows, language
):
    corpus = make_corpus([f"{row} {number}" for row in rows for number in range(10)])
    with pytest.raises(InputError, match="--language"):
        empty_project.run(corpus)
    empty_project.run(corpus, language=language)
    assert empty_project.labels().intent.notna().mean() > 0.5


def test_single_lf_with_and_without_votes(empty_project):
    empty_project.import_messages(make_corpus(ENGLISH))
    empty_project.intents.add("refund")
    module = empty_project.paths.modules / "mine.py"
    source = (
        "from lfstudio import keyword\nfrom .intents import Intent\n"
        "lf = keyword(Intent.REFUND, [{!r}])\n"
    )
    module.write_text(source.format("refund"))
    labels = empty_project.labels()
    assert (labels.intent[3], labels.source[3]) == ("refund", "rules")
    assert labels.intent[4] != "refund"

    module.write_text(source.format("zebra"))
    labels = empty_project.labels()
    assert labels.best_guess.isna().all()
    assert set(labels.source) == {"none"}
    assert empty_project.analyze().coverage == 0


def test_special_characters_in_intent_names_and_workspace_path(tmp_path, gold):
    names = ["class", "2fa", "intents", "other", "a/b", "Rückgabe", 'say "hi"\\', "lfs"]
    renamed = dict(zip(gold.label.value_counts().index.drop("other"), names, strict=False))
    corpus = gold[gold.label.isin(renamed)].groupby("label").head(25)
    examples = corpus.groupby("label").head(4).replace({"label": renamed})
    project = Project("my-bank", tmp_path / "a directory")
    project.run(corpus[["text"]], examples=examples)
    assert set(project.labels().intent.dropna()) == set(names)
    script = "from labeling_functions.my_bank import lfs; print(len(lfs))"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=project.paths.workspace)
    assert int(output) == project.history()[-1].lf_count


def test_syntax_error_is_located_and_older_versions_still_export(project):
    (project.paths.modules / "mine.py").write_text("x = 1\ny = (\n")
    with pytest.raises(LFError, match=r"mine\.py, line 2"):
        project.label()
    assert len(project.labels(version=1)) > 1000
