import json
import re
import shutil
from importlib.resources import files
from itertools import combinations

import pandas as pd
import pytest
from playwright.sync_api import expect

from lfstudio import Project

MARKUP = "</script><b id=planted>bold</b> & 'quoted' {{ 7 * 7 }} <!--"


@pytest.fixture(scope="module")
def complete_project(labeled_workspace, tmp_path_factory):
    directory = tmp_path_factory.mktemp("full")
    shutil.copytree(labeled_workspace, directory, dirs_exist_ok=True)
    project = Project("shop", directory)
    project.explore()
    project.expand(quick=True)
    project.report()
    return project


@pytest.fixture
def report(page, complete_project):
    page.goto(complete_project.paths.report.as_uri())
    return page


def hover_over_point(page, project, index):
    """Move the mouse to point `index`, and return the texts of the points at that position."""
    match = re.search(
        r'data-draw="map">(.*?)</script>', project.paths.report.read_text("utf-8"), re.S
    )
    points = json.loads(match[1])["points"]
    canvas = page.locator(".map canvas")
    box = canvas.bounding_box()
    positions = [
        (28 + x * (box["width"] - 56), 28 + y * (box["height"] - 56))
        for x, y in zip(points["x"], points["y"], strict=True)
    ]
    x, y = positions[index]
    canvas.hover(position={"x": x, "y": y})
    is_near = [abs(x - a) + abs(y - b) < 4 for a, b in positions]
    return [text for text, is_included in zip(points["text"], is_near, strict=True) if is_included]


def test_overview_shows_intents_fractions_and_pickup_order(report, complete_project):
    analysis = complete_project.analyze()
    largest = max(analysis.intents, key=lambda intent: intent.labelled_count)
    assert 3 < report.locator("#intents .row:visible").count() <= 30
    expect(report.locator("#overview")).to_contain_text("Unverified")
    row = report.locator("#intents details:not(.theme)", has_text=largest.name).first
    expect(row).to_contain_text(f"{largest.labelled_count / analysis.message_count:.1%}")
    expect(row.locator(".quotes li").first).to_be_hidden()
    row.locator("summary").click()
    expect(row.locator(".quotes li").first).to_be_visible()
    order = report.locator("#pickup td.whole").all_text_contents()
    assert order == [intent.name for intent in analysis.intents]
    expect(report.locator("#pickup svg circle")).to_have_count(len(order) + 1)


def test_page_makes_no_other_request(page, complete_project):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(complete_project.paths.report.as_uri(), wait_until="networkidle")
    assert requested_urls == [complete_project.paths.report.as_uri()]


def test_lf_table_sorts_and_filters(report, complete_project):
    lfs = complete_project.analyze().lfs
    table = report.locator("#lf-table")
    for descending in (True, False):
        table.get_by_role("button", name="Only this one").click()
        cells = table.locator("td:nth-child(6)").all_text_contents()
        assert cells == [
            str(count) for count in sorted((lf.exclusive_count for lf in lfs), reverse=descending)
        ]
    report.get_by_placeholder("Filter").fill(lfs[0].name.upper())
    expected = {lf.name for lf in lfs if lfs[0].name in lf.name}
    assert set(table.locator("tbody tr:visible code").all_text_contents()) == expected


def test_map_shows_message_on_hover_and_changes_colouring(report, complete_project):
    texts = hover_over_point(report, complete_project, 7)
    assert report.locator(".map-tip bdi").text_content() in texts
    canvas = report.locator(".map canvas")
    images = {canvas.evaluate("canvas => canvas.toDataURL()")}
    for change in (
        lambda: report.get_by_label("What the colours show").select_option("k-means cluster"),
        lambda: report.get_by_label("The group to highlight").select_option(index=1),
        lambda: report.get_by_label("Zoom in").click(),
    ):
        change()
        images.add(canvas.evaluate("canvas => canvas.toDataURL()"))
    assert len(images) == 4


def test_lasso_selects_enclosed_points(page):
    static = files("lfstudio.report") / "static"
    page.set_content("<div></div>")
    page.add_style_tag(path=static / "charts.css")
    page.add_script_tag(path=static / "map.js")
    data = {"names": ["a"], "x": [0, 0.1, 1], "y": [0, 0.1, 1], "intent": [0, -1, 0], "text": "xyz"}
    draw = "data => void drawMap(document.body.firstChild, data, {onSelect: at => self.got = at})"
    page.evaluate(draw, data)
    page.wait_for_function("document.querySelector('canvas').width > 300")
    page.mouse.move(12, 12)
    page.mouse.down()
    for corner in [(400, 12), (400, 300), (12, 300)]:
        page.mouse.move(*corner)
    page.mouse.up()
    assert page.evaluate("self.got") == [0, 1]


def test_word_cloud_has_frequent_words_without_overlap(report):
    words = report.locator("svg .word")
    assert words.count() > 50
    assert words.first.evaluate("word => word.firstChild.data") == "order"
    boxes = words.evaluate_all("all => all.map(word => word.getBoundingClientRect().toJSON())")

    def compute_overlap(a, b, start, end):
        return min(a[end], b[end]) - max(a[start], b[start])

    # A word's box has vertical padding, which a neighbour may overlap.
    assert not [
        (a, b)
        for a, b in combinations(boxes, 2)
        if compute_overlap(a, b, "left", "right") > 0
        and compute_overlap(a, b, "top", "bottom") > 0.1 * (a["height"] + b["height"])
    ]


def test_topic_shows_terms_by_relevance(report):
    view = report.locator("#topic-view")
    view.locator(".topic").nth(2).press("Enter")
    expect(view.locator("h4")).to_contain_text("topic:lda:3")
    view.get_by_label("Relevance weight").fill("1")
    widths = view.locator("rect.dot").evaluate_all("bars => bars.map(b => b.width.baseVal.value)")
    assert len(widths) > 1
    assert widths == sorted(widths, reverse=True)
    frequent = view.locator(".term").all_text_contents()
    view.get_by_label("Relevance weight").fill("0")
    assert view.locator(".term").all_text_contents() != frequent


def test_every_section_is_visible_and_fits_phone_viewport(report):
    report.set_viewport_size({"width": 390, "height": 800})
    links = report.locator("nav a").evaluate_all("links => links.map(link => link.hash)")
    assert links == ["#overview", "#lfs", "#conflicts", "#map", "#methods", "#explore", "#variants"]
    for link in links:
        expect(report.locator(link)).to_be_visible()
    assert report.evaluate("document.documentElement.scrollWidth") == 390


def test_audits_replace_unverified_with_measured_precision(project, gold, page, tmp_path):
    project.review.export(tmp_path / "audit.csv", 80, audit=True)
    audit_rows = pd.read_csv(tmp_path / "audit.csv", dtype=str, na_filter=False)
    audit_rows["label"] = audit_rows.id.map(gold.set_index("id").label)
    audit_rows.to_csv(tmp_path / "audit.csv", index=False)
    project.review.import_file(tmp_path / "audit.csv")
    page.goto(project.report().as_uri())
    precision = project.review.status().precision
    overview = page.locator("#overview")
    expect(overview).to_contain_text(f"{precision.low:.1%} to")
    expect(overview).to_contain_text(f"confirmed {precision.successes} of {precision.total} labels")
    expect(overview).not_to_contain_text("Unverified")
    expect(page.locator("#lf-table")).to_contain_text("Precision")


def test_markup_is_escaped_and_personal_details_are_masked(page, tmp_path):
    requests = ["where is my parcel", "my parcel is late", "refund my order", "refund me please"]
    texts = [f"{request} {MARKUP} jo.doe@example.com" for request in requests]
    names = [MARKUP, MARKUP, "退款", "退款"]
    project = Project("odd", tmp_path)
    project.run(
        pd.DataFrame({"text": texts}), examples=pd.DataFrame({"text": texts, "label": names})
    )
    project.explore()
    page.goto(project.report().as_uri())
    hover_over_point(page, project, 0)
    expect(page.locator(".map-tip bdi")).to_contain_text(MARKUP)
    expect(page.locator("#intents summary", has_text=MARKUP)).to_have_count(1)
    expect(page.locator("#planted")).to_have_count(0)
    assert "example.com" not in project.paths.report.read_text("utf-8")


@pytest.mark.parametrize("texts", [["where is my parcel"], ["my parcel is late"] * 5])
def test_tiny_project_gets_report_before_and_after_intents(page, tmp_path, texts):
    project = Project("tiny", tmp_path)
    project.import_messages(pd.DataFrame({"text": texts}))
    project.explore()
    page.goto(project.report().as_uri())
    expect(page.locator("header")).to_contain_text("no intents yet")
    assert hover_over_point(page, project, 0) == texts[:1]
    project.intents.add("late parcel")
    page.goto(project.report().as_uri())
    expect(page.locator("#intents")).to_contain_text("late parcel")


def test_command_prints_report_path(project, cli):
    project.paths.report.unlink()
    assert cli.run_json("report", "shop") == {"report": str(project.paths.report)}
    assert project.paths.report.exists()
