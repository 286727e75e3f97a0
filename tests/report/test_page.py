from copy import replace

from hypothesis import given
from hypothesis import strategies as st

from lfstudio.commands.report import build_report
from lfstudio.core.intervals import estimate_proportion
from lfstudio.core.taxonomy import MAX_INTENTS, MAX_NAME_LENGTH, Intent
from lfstudio.report.message_views import MAX_MAP_POINTS, quote_text
from lfstudio.report.page import (
    ReportIntent,
    can_expand_themes,
    count_contributions,
    group_by_theme,
    render_report,
)
from lfstudio.store.annotations import IntentOrigin, IntentProposal


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 500)), max_size=150))
def test_at_most_thirty_rows_are_visible_and_every_intent_is_listed(intents):
    rows = [
        ReportIntent(
            Intent(id_, f"intent {id_}", theme=f"theme {theme}" * (theme > 5)), message_count
        )
        for id_, (theme, message_count) in enumerate(intents, 1)
    ]
    themes = group_by_theme(rows)
    nested_count = sum(len(theme.rows) for theme in themes if len(theme.rows) > 1)
    other_and_unlabelled = 2
    assert len(themes) + nested_count * can_expand_themes(themes) + other_and_unlabelled <= 30
    listed = [row for theme in themes for row in theme.rows]
    assert sorted(listed, key=lambda row: row.intent.id) == rows


def test_each_method_is_credited_with_its_intents_and_proposals():
    rows = [ReportIntent(Intent(id_, name), 10 * id_) for id_, name in enumerate("abcd", 1)]
    origins = {1: IntentOrigin("curated", "NMF"), 2: IntentOrigin("given")}
    origins |= dict.fromkeys([3, 4], IntentOrigin("discovered", "graph"))
    contributions = count_contributions(
        rows, origins, [IntentProposal("e", "", "", "n-grams", "", [1])]
    )
    assert [
        (row.method, row.intents, row.message_count, row.proposal_count) for row in contributions
    ] == [
        ("graph", ["d", "c"], 70, 0),
        ("", ["b"], 20, 0),
        ("NMF", ["a"], 10, 0),
        ("n-grams", [], 0, 1),
        ("phrase groups", [], 0, 0),
    ]


def test_methods_are_shown_by_title(project):
    assert "Given, not discovered" in project.report().read_text("utf-8")


def test_largest_project_gets_report_under_ten_megabytes(project):
    with project.open() as state:
        small = build_report(state)
    long_text = "字&" * 5_000
    name = long_text[:MAX_NAME_LENGTH]
    rows = [
        ReportIntent(
            Intent(id_, name, long_text, f"theme {id_ % 25}"),
            500,
            [long_text] * 3,
            "",
            estimate_proportion(9, 10),
        )
        for id_ in range(1, MAX_INTENTS + 1)
    ]
    analysis = small.labels.analysis
    analysis = replace(
        analysis,
        message_count=10_000_000,
        precision=estimate_proportion(9, 10),
        lfs=[replace(analysis.lfs[0], name=name, precision=estimate_proportion(9, 10))]
        * 4
        * MAX_INTENTS,
        intents=[replace(analysis.intents[0], name=name)] * MAX_INTENTS,
        conflicts=[replace(analysis.conflicts[0], message_count=9, samples=[long_text] * 3)]
        * 10_000,
    )
    large = replace(
        small,
        labels=replace(small.labels, themes=group_by_theme(rows), analysis=analysis),
        points=(
            [0.1234] * MAX_MAP_POINTS,
            [0.1234] * MAX_MAP_POINTS,
            [quote_text(long_text)] * MAX_MAP_POINTS,
        ),
        colourings={"intent": ([name] * MAX_INTENTS, [1999] * MAX_MAP_POINTS)},
    )
    assert len(render_report(large)) < 10_000_000
