"""`analyze`, `explain`, `check` and the preview, on a real project."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from lfstudio import Project
from lfstudio.analysis.metrics import MessageSelection
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.lfs.specs import KeywordSpec, NeighboursSpec, RegexSpec

MESSAGES = [
    ("where is my card", "card"),
    ("my cards never came", "card"),
    ("refund the card fee", "refund"),
    ("refund me please", "refund"),
    ("I want my money back", "refund"),
    ("money back or a refund", "refund"),
    ("buy a gift card", "oos"),
    ("a birthday card for mum", "other"),
    ("opening hours today", "other"),
    ("what are the opening hours", "other"),
]
GOLD = pd.DataFrame(MESSAGES, columns=["text", "label"])
MODULE = """\
from lfstudio import keyword, neighbours

from .intents import Intent

card = keyword(Intent.CARD, ["card"], unless=["gift"])
refund = keyword(Intent.REFUND, ["refund", "money back"])
late = neighbours(Intent.CARD, ["my card has not arrived"], threshold=0.9)
"""
CHECKS = """\
[card]
must = ["my card is lost"]
must_not = ["a gift card", "refund please"]

[other]
must = ["nice weather"]
"""


@pytest.fixture(scope="module")
def small_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    project = Project("bank", directory)
    project.import_messages(GOLD[["text"]].assign(id=list("abcdefghij")))
    project.intents.add("card", "refund")
    (project.paths.modules / "mine.py").write_text(MODULE)
    project.label()
    return directory


@pytest.fixture
def bank(small_workspace, tmp_path):
    shutil.copytree(small_workspace, tmp_path, dirs_exist_ok=True)
    return Project("bank", tmp_path)


def list_texts(project, *arguments, gold=None, **options):
    listing = project.messages(MessageSelection(*arguments, **options), gold)
    return [message.text for message in listing.messages]


def test_analyze_prints_the_documented_json_and_reports_unverified_quality(bank, cli):
    result = cli.run_json("analyze", "bank")
    assert (result["coverage"], result["overlap"], result["conflict"]) == (0.7, 0.1, 0.1)
    card = result["lfs"][0]
    assert (card["name"], card["polarity"], card["only"]) == ("mine.card", [1], 3)
    assert (card["coverage"], card["overlaps"], card["conflicts"]) == (0.4, 0.1, 0.1)
    steps = [(intent["adds"], intent["cumulative"]) for intent in result["intents"]]
    assert steps == [(0.4, 0.4), (0.3, 0.7)]
    assert "unverified" in result["basis"]
    assert result["comparison"] is None


def test_each_keyword_and_gap_lists_its_messages(bank):
    analysis = bank.analyze()
    keywords = [(k.phrase, k.message_count, k.exclusive_count) for k in analysis.lfs[1].keywords]
    assert keywords == [("refund", 3, 1), ("money back", 2, 1)]
    assert list_texts(bank, "only", "mine.refund", phrase="refund") == ["refund me please"]
    assert [(gap.phrase, gap.message_count) for gap in analysis.uncovered] == [("opening hours", 2)]
    assert len(list_texts(bank, "uncovered", phrase="opening hours")) == 2
    assert list_texts(bank, "conflicts", intents=("card", "Refund")) == ["refund the card fee"]
    assert [(flag.lf, flag.kind) for flag in analysis.flags] == [("mine.late", "dead")]
    with pytest.raises(InputError, match="needs reviews, or a gold file"):
        list_texts(bank, "wrong")
    with pytest.raises(InputError, match=r"Did you mean mine\.card"):
        list_texts(bank, "covered", "mine.crad")


def test_a_gold_file_gives_precision_and_lists_errors(bank):
    analysis = bank.analyze(GOLD, lf="mine.card")
    [card] = analysis.lfs
    assert (card.precision.successes, card.precision.total) == (2, 4)
    assert card.out_of_scope_error_count == 1
    assert "count as other: oos" in analysis.basis
    assert bank.analyze(GOLD).comparison.majority_vote.successes == 5
    errors = list_texts(bank, "wrong", "mine.card", gold=GOLD)
    assert errors == ["refund the card fee", "a birthday card for mum"]
    with pytest.raises(InputError, match="No label of the file"):
        bank.analyze(GOLD.assign(label="1"))


def test_reviews_give_precision_with_a_sampling_caveat(bank, tmp_path):
    (tmp_path / "done.csv").write_text("id,label\na,card\nh,other\n")
    bank.review.import_file(tmp_path / "done.csv")
    analysis = bank.analyze()
    assert (analysis.lfs[0].precision.successes, analysis.lfs[0].precision.total) == (1, 2)
    assert "no random sample" in analysis.basis
    assert bank.explain("a birthday card for mum").source == "review"
    preview = bank.rules.preview(KeywordSpec(1, ("card",)))
    assert (preview.precision.successes, preview.precision.total) == (1, 2)
    assert [(match.id, match.true_intents) for match in preview.incorrect] == [("h", ["other"])]


def test_analyze_prints_at_most_two_screens(project, cli):
    lines = cli("analyze", "shop").stdout.splitlines()
    assert 30 < len(lines) < 80
    assert max(map(len, lines)) < 130
    comparison = project.analyze().comparison
    assert "held out" in comparison.basis
    assert comparison.label_model.total == comparison.majority_vote.total > 0


def test_explain_shows_matches_and_vetoes_and_agrees_with_label(bank, cli):
    explanation = bank.explain("Refunds on a gift card?")
    [vote], [veto] = explanation.votes, explanation.vetoes
    assert (vote.lf, vote.words, vote.file, vote.line) == ("mine.refund", ["Refunds"], "mine.py", 6)
    assert (veto.lf, veto.words) == ("mine.card", ["gift"])
    labels = bank.labels()
    assert len(labels) == len(MESSAGES)
    for row in labels.itertuples():
        explanation = bank.explain(row.text)
        assert (explanation.confidence, explanation.source) == (row.confidence, row.source)
    output = cli("explain", "bank", "My card has not arrived!").stdout
    assert "nearest: “my card has not arrived”" in output
    assert "mine.late is worth" in output


def test_check_runs_in_a_clone_and_fails_with_an_exit_code(bank, cli, tmp_path):
    shutil.rmtree(tmp_path / "projects")
    with pytest.raises(ProjectError, match="has no messages"):
        bank.analyze()
    with pytest.raises(InputError, match="There are no checks"):
        bank.check()
    path = bank.paths.modules / "checks.toml"
    path.write_text(CHECKS)
    assert cli("check", "bank").stdout == "4 checks passed.\n"
    path.write_text(CHECKS.replace("a gift card", "a red card"))
    assert "must not get card, and gets card" in cli("check", "bank", exit_code=1).stdout
    path.write_text(CHECKS.replace("[card]", "[crad]"))
    with pytest.raises(InputError, match="Did you mean 'card'"):
        bank.check()
    assert not (tmp_path / "projects").exists()


def test_a_preview_counts_highlights_and_follows_edits(bank):
    editor = bank.rules
    spec = KeywordSpec(2, ("fees", "hours", "refund"), unless=("today",))
    preview = editor.preview(spec, "mine.refund")
    assert (preview.match_count, preview.added_count, preview.conflict_count) == (4, 3, 1)
    assert (preview.vetoed_count, preview.gained, preview.lost) == (1, 1, 1)
    [match] = preview.conflicting
    assert (match.id, match.spans, match.other_intents) == ("c", [(0, 6), (16, 19)], ["card"])
    [conflict] = preview.conflicting_intents
    assert (conflict.intent, conflict.message_count) == ("card", 1)
    assert editor.preview(RegexSpec(1, "h.urs")).added_count == 2
    (bank.paths.modules / "mine.py").write_text(MODULE.replace('"money back"', '"today"'))
    assert editor.preview(RegexSpec(1, "h.urs")).added_count == 1

    spec = NeighboursSpec(1, ("where is my card",), 0.5)
    preview = editor.preview(spec)
    scores = [match.score for match in preview.above_threshold + preview.below_threshold]
    assert scores == sorted(scores, reverse=True)
    assert preview.above_threshold[-1].score >= 0.5 > preview.below_threshold[0].score
    lowered = replace(spec, threshold=preview.below_threshold[0].score - 0.001)
    assert editor.preview(lowered).match_count > preview.match_count


def test_gold_rows_without_a_text_or_a_label_are_counted(bank):
    gold = pd.DataFrame({"text": ["my card", "", "a refund"], "label": ["card", "card", ""]})
    expected = "1 gold label. Skipped rows without a text: 1; rows without a label: 1."
    assert expected in bank.analyze(gold).basis
