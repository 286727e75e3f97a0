"""The pages in Chromium. The `page` fixture fails a test on any console error."""

import re

import pandas as pd
from playwright.sync_api import expect

from lfstudio import Project
from lfstudio.lfs.manifest import read_directory, read_manifest

KEYWORD_LF_PAGE = "rules?rule=refund_status.words"
MARKUP = "<img src=x onerror=document.title=1><script>document.title=1</script>"


def find_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_tab(page, name):
    page.locator(".top").get_by_role("link", name=name, exact=True).click()


def find_metric(page, title):
    return page.locator(".tile", has=page.get_by_text(title, exact=True)).locator("b")


def count_matches(gold, pattern):
    return str(gold.text.str.contains(pattern, case=False).sum())


def test_upload_edit_undo_merge_diff_and_download(studio, page, studio_root, gold, tmp_path):
    subset = gold[
        gold.label.isin(["refund_status", "return_item", "discount_code", "login_problem"])
    ]
    upload = subset.rename(columns={"text": "what they wrote", "label": "queue"})
    upload.to_csv(tmp_path / "Help Desk.csv", index=False)
    subset.groupby("label").head(4).to_csv(tmp_path / "examples.csv", index=False)
    project = Project("help-desk", studio_root / "workspace")

    page.goto(studio.link)
    expect(page).not_to_have_url(re.compile("token"))
    page.goto(f"{page.url}/new")
    page.get_by_label("File of messages").set_input_files(tmp_path / "Help Desk.csv")
    page.get_by_label("Text column").select_option("what they wrote")
    page.get_by_label("Intent names").fill("gift wrapping")
    page.get_by_label("Examples").set_input_files(tmp_path / "examples.csv")
    find_button(page, "Label the messages").click()
    expect(page.get_by_role("heading", name="Labeling your messages")).to_be_visible()
    expect(page.get_by_text(f"5 intents in {len(subset)} messages")).to_be_visible(timeout=300_000)
    assert not list(studio_root.glob("temporary/*/*/Help*"))

    initial = read_directory(project.paths.modules)
    page.locator(".tree a", has_text="gift wrapping").click()
    page.get_by_role("link", name="Edit its rules").click()
    page.get_by_role("link", name="New rule").click()
    expect(page.get_by_text("Start typing")).to_be_visible()
    page.keyboard.type("voucher")
    expect(find_metric(page, "Matches")).to_have_text(count_matches(subset, r"\bvouchers?\b"))
    expect(page.locator(".hits mark").first).to_have_text(re.compile("voucher", re.IGNORECASE))
    page.keyboard.press("Control+s")
    expect(page.locator(".outcome")).to_contain_text("Saved gift_wrapping.my_words in version 2")
    written = (project.paths.modules / "gift_wrapping.py").read_text()
    assert 'my_words = keyword(Intent.GIFT_WRAPPING, ["voucher"])' in written
    find_button(page, "Undo").click()
    expect(page.locator(".outcome")).to_contain_text("Took back")
    assert read_directory(project.paths.modules) == initial

    open_tab(page, "Intents")
    page.get_by_label("Tick refund_status").check()
    page.get_by_label("Tick return_item").check()
    find_button(page, "Merge").click()
    page.get_by_label("Name of the merged intent").fill("returns")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="See what changed").click()
    expect(page.get_by_text("Merged 'return_item' into 'returns'")).to_be_visible()
    expect(find_metric(page, "Labels changed")).to_have_text(str(project.diff(3, 4).changed_count))
    expect(page.locator(".source", has_text="intents.py")).to_contain_text("RETURNS")

    open_tab(page, "Try it")
    with page.expect_download() as labels:
        find_button(page, "Download the labels").click()
    rows = pd.read_csv(labels.value.path(), encoding="utf-8-sig", dtype=str)
    assert list(rows.id) == list(subset.id)
    assert (rows.intent[subset.label.eq("return_item").to_numpy()] == "returns").mean() > 0.8
    with page.expect_download() as report:
        find_button(page, "Download the report").click()
    assert report.value.suggested_filename == "help-desk-report.html"
    assert "returns" in report.value.path().read_text()

    open_tab(page, "Versions")
    page.get_by_role("link", name="First labels").click()
    find_button(page, "Restore this version").click()
    find_button(page, "Restore").click()
    expect(page.locator(".history [aria-current]")).to_contain_text("Restored version 1")
    assert read_directory(project.paths.modules) == initial


def test_suggestions_take_one_key_and_rejection_persists(
    page, open_page, studio_project, refund_module
):
    module = studio_project.paths.modules / "track_order.py"
    module.write_text(refund_module.read_text().replace("REFUND_STATUS", "TRACK_ORDER"))
    open_page(studio_project, "rules?rule=track_order.words")
    suggestions = page.locator(".suggestion bdi")
    expect(suggestions.nth(1)).to_be_visible()
    rejected, accepted = suggestions.all_inner_texts()[:2]
    page.keyboard.press("ArrowDown")
    expect(page.locator(".preview-status")).to_contain_text("Only")
    page.keyboard.type("ny")
    expect(find_button(page, f"Remove {accepted}")).to_be_visible()
    page.keyboard.press("Control+s")
    expect(page.locator(".outcome")).to_be_visible()
    assert f'"{accepted}"' in module.read_text()
    assert [*read_manifest(read_directory(studio_project.paths.modules)).rejected.values()] == [
        (rejected,)
    ]
    find_button(page, "Undo").click()
    expect(page.locator(".outcome")).to_contain_text("Took back")
    page.reload()
    expect(suggestions.filter(has_text=re.compile(f"^{accepted}$"))).to_be_visible()
    assert rejected not in suggestions.all_inner_texts()


def test_threshold_slider_and_pattern_timeout(page, open_page, studio_project, refund_module, gold):
    open_page(studio_project, "rules?rule=refund_status.meaning")
    page.get_by_label("Threshold").fill("0.55")
    expect(find_metric(page, "Edge")).to_have_text("0.55")
    expect(page.get_by_text(re.compile(r"Gains [1-9]\d*, loses 0"))).to_be_visible()
    above, below = (
        [float(score) for score in side.locator("b.number").all_inner_texts()]
        for side in page.locator(".hits .messages").all()
    )
    assert min(above) >= 0.55 >= max(below)
    page.get_by_role("button", name="Gains").click()
    expect(page.locator(".hits h3")).to_contain_text("against the saved rule")
    page.get_by_label("Unless it holds").fill("week")
    expect(page.locator(".hits .count")).to_have_text(re.compile(r"rules out \d+ messages?\."))
    assert {"week" in text.lower() for text in page.locator(".hits .text").all_inner_texts()} == {
        True
    }

    page.get_by_role("link", name="New rule").click()
    expect(page.locator(".rail")).to_contain_text("unsaved")
    find_button(page, "Pattern").click()
    for pattern, problem in (("(refund", "isn't valid"), (r"^(.|.|\w)*\d{30}", "took too long")):
        page.get_by_label("Regular expression").fill(pattern)
        expect(page.get_by_role("alert")).to_contain_text(problem)
    page.get_by_label("Regular expression").fill(r"refund(ed)?\b")
    expect(find_metric(page, "Matches")).to_have_text(count_matches(gold, r"refund(?:ed)?\b"))


def test_external_edit_is_shown_and_stale_save_keeps_the_input(
    page, open_page, studio_project, refund_module
):
    open_page(studio_project, KEYWORD_LF_PAGE)
    expect(find_button(page, "Remove money back")).to_be_visible()
    refund_module.write_text(refund_module.read_text().replace("money back", "repay"))
    expect(find_button(page, "Remove repay")).to_be_visible()

    page.get_by_label("Words and phrases").fill("reimburse")
    edited = refund_module.read_text().replace("0.7", "0.65")
    refund_module.write_text(edited)
    find_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    assert refund_module.read_text() == edited
    page.reload()
    expect(page.get_by_label("Words and phrases")).to_have_value("reimburse")

    find_button(page, "Save my rule over it").click()
    expect(page.locator(".outcome")).to_be_visible()
    assert refund_module.read_text() == edited.replace("['repay']", '["repay", "reimburse"]')


def test_rejected_save_message_survives_a_refresh(page, open_page, studio_project, refund_module):
    open_page(studio_project, KEYWORD_LF_PAGE)
    page.get_by_label("Words and phrases").fill("reimburse")
    refund_module.write_text(refund_module.read_text().replace("0.7", "0.65"))
    find_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")

    note = page.get_by_role("alert").element_handle()
    refund_module.write_text(refund_module.read_text().replace("0.65", "0.6"))
    page.wait_for_function("note => !note.isConnected", arg=note)
    assert "Nothing was saved" in page.get_by_role("alert").inner_text()


def test_deletion_from_a_changed_file_reports_failure(
    page, open_page, studio_project, refund_module
):
    open_page(studio_project, KEYWORD_LF_PAGE)
    expect(find_button(page, "Delete")).to_be_visible()
    edited = refund_module.read_text().replace("0.7", "0.65")

    def edit_before_request(route):
        refund_module.write_text(edited)
        route.continue_()

    page.route("**/rules/delete", edit_before_request)
    find_button(page, "Delete").click()
    expect(page.locator(".notice.bad")).to_contain_text("refund_status.py")
    assert refund_module.read_text() == edited


def test_markup_in_messages_and_names_is_escaped_on_every_page(page, open_page, studio_project):
    text = f"🙂🙂 {MARKUP} zebra, where is my refund"
    studio_project.import_messages(pd.DataFrame({"id": [MARKUP], "text": [text]}))
    studio_project.intents.edit("refund_status", description=MARKUP, theme=MARKUP)
    intent = studio_project.intents.rename("refund_status", MARKUP)

    def expect_literal_text(selector):
        expect(page.locator(selector).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, dialog img, body script").count() == 0
        assert "lfstudio" in page.title()

    open_page(studio_project, f"intents?intent={intent.id}")
    expect_literal_text(".about h2")
    page.get_by_label("Search the messages").fill("zebra")
    page.keyboard.press("Enter")
    expect_literal_text("dialog .text")
    page.locator("dialog .message").click()
    expect_literal_text("dialog .verdict")

    open_page(studio_project, f"rules?intent={intent.id}&rule=new")
    page.get_by_label("Words and phrases").fill("zebra")
    expect_literal_text(".hits .text")
    expect(page.locator(".hits mark")).to_have_text("zebra")
    open_tab(page, "Versions")
    expect_literal_text(".versions li")
    open_tab(page, "Try it")
    find_button(page, "Train a classifier").click()
    expect(page.get_by_text("The classifier was trained on version 2")).to_be_visible()
    page.get_by_label("Message").fill("where is my refund")
    expect_literal_text(".hints .tag")
    page.get_by_label("Message").press("Enter")
    expect(page.locator(".verdict .tag")).to_have_text([MARKUP, MARKUP])
    expect_literal_text(".verdict")


def test_lf_table_sorts_and_a_count_opens_its_messages(page, open_page, studio_project):
    open_page(studio_project, "analysis")
    find_button(page, "Only this rule").click()
    top_lf = max(studio_project.analyze().lfs, key=lambda lf: lf.exclusive_count)
    row = page.locator("tbody tr").first
    expect(row).to_contain_text(top_lf.name)
    row.get_by_role("button").first.click()
    expect(page.locator("dialog .count")).to_contain_text(f"{top_lf.message_count} messages")
    page.locator("dialog .message").first.click()
    page.get_by_role("dialog", name="Why this label").get_by_text(top_lf.name).click()
    expect(page.locator(".editor header")).to_contain_text(top_lf.intents[0])


def test_project_without_intents_runs_discovery(page, open_page, studio_root, gold):
    project = Project("imported", studio_root / "workspace")
    project.import_messages(gold[gold.label.isin(["refund_status", "login_problem"])][["text"]])
    open_page(project, "intents")
    find_button(page, "Find the intents").click()
    expect(page.locator(".tree a", has_text="refund").first).to_be_visible(timeout=300_000)


def test_pickup_chart_names_its_intents(page, open_page, studio_project):
    open_page(studio_project, "intents")
    top_intent = studio_project.analyze().intents[0]
    expect(page.locator(".pickup title").nth(1)).to_contain_text(f"1. {top_intent.name}:")


def test_map_selection_becomes_an_lf_and_a_search_an_intent(page, open_page, studio_project):
    open_page(studio_project, "intents")
    expect(page.locator("canvas")).to_be_visible()
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    for right, down in ((0.5, 0), (0.5, 0.6), (0, 0.6)):
        page.mouse.move(box["x"] + 2 + right * box["width"], box["y"] + 2 + down * box["height"])
    page.mouse.up()
    for index in range(2):
        page.get_by_label("Choose this message").nth(index).check()
    find_button(page, "Make a rule by meaning").click()
    page.get_by_label("For the intent").select_option(label="unsubscribe")
    find_button(page, "Open in the editor").click()
    expect(page.locator(".editor h1")).to_have_text("unsubscribe")
    expect(find_metric(page, "Matches")).to_have_text(re.compile("[1-9]"))
    expect(find_button(page, "Save")).to_be_enabled()

    open_tab(page, "Intents")
    page.get_by_label("Search the messages").fill("voucher")
    page.keyboard.press("Enter")
    find_button(page, "Make an intent").click()
    page.get_by_label("Name", exact=True).fill("other")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("built in")
    page.get_by_label("Name", exact=True).fill("vouchers")
    find_button(page, "Make the intent").click()
    expect(page.locator(".tree a", has_text="vouchers")).to_be_visible()
    votes = studio_project.explain("my voucher is not accepted").votes
    assert "vouchers" in {vote.intent for vote in votes}


def test_intents_are_added_split_adopted_and_dropped(studio, page, open_page, studio_project):
    def list_intent_names():
        return {intent.name for intent in studio_project.intents.list().intents}

    before = list_intent_names()
    open_page(studio_project, "intents")
    find_button(page, "Add an intent").click()
    page.keyboard.type("gift cards\n")
    expect(page.locator(".about h2")).to_have_text("gift cards")
    find_button(page, "Add an intent").click()
    page.keyboard.type("Gift Cards\n")
    expect(page.get_by_role("alert")).to_contain_text("already")
    find_button(page, "Cancel").click()
    find_button(page, "Drop").click()
    page.get_by_role("dialog").get_by_role("button", name="Drop").click()
    expect(page.get_by_text("Dropped gift cards.")).to_be_visible()

    page.locator(".tree a", has_text="track_order").click()
    expect(page.locator(".about h2")).to_have_text("track_order")
    find_button(page, "Split").click()
    page.get_by_label("Or the parts' names").fill("late parcel\ntracking number")
    page.get_by_role("dialog").get_by_role("button", name="Split").click()
    expect(page.locator(".tree a", has_text="late parcel")).to_be_visible()
    studio.run_job(f"projects/{studio_project.paths.name}/intents/adopt", names=["ngram:voucher"])
    expect(page.locator(".tree a", has_text="voucher")).to_be_visible()
    assert list_intent_names() ^ before == {
        "track_order",
        "late parcel",
        "tracking number",
        "voucher",
    }


def test_false_positive_becomes_a_redacted_counter_example(
    page, open_page, studio_project, refund_module
):
    text = "Is my refund on its way? Write to kim@example.com"
    studio_project.import_messages(pd.DataFrame({"text": [text]}))
    open_page(studio_project, "rules?rule=refund_status.meaning")
    page.get_by_label("Unless it holds").fill("write")
    page.locator(".hits li", has_text=text).get_by_role("button", name="Not this").click()
    expect(page.locator(".chip", has_text="Write to")).to_be_visible()
    find_button(page, "Save").click()
    expect(page.locator(".outcome")).to_contain_text("Saved")
    assert "unlike" in refund_module.read_text()
    assert "example.com" not in refund_module.read_text()
    find_button(page, "Delete").click()
    expect(page.locator(".outcome")).to_contain_text("Deleted refund_status.meaning")
    assert "neighbours" not in refund_module.read_text()


def test_settled_dispute_counts_in_lf_precision(
    studio, page, open_page, studio_project, refund_module, gold
):
    reviewed = gold[gold.text.str.contains("money back")].head(2)[["id", "text"]]
    studio_project.review.import_file(reviewed.assign(label="refund_status"), reviewer="first")
    studio_project.review.import_file(
        reviewed.head(1).assign(label="return_item"), reviewer="second"
    )
    open_page(studio_project, "review")
    find_button(page, "return_item (second)").click()
    expect(find_metric(page, "Reviewed")).to_have_text("2")

    open_page(studio_project, KEYWORD_LF_PAGE)
    expect(find_metric(page, "Precision")).to_have_text("50%")
    find_metric(page, "Precision").click()
    expect(page.locator(".hits .text")).to_have_text([reviewed.text.iloc[0]])
    assert studio.run_job(f"projects/{studio_project.paths.name}/learn")["reviews"] == 2


def test_review_errors_name_the_buttons_of_the_page(page, open_page, studio_project):
    open_page(studio_project, "review")
    find_button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("Start one with “Start Label Studio”")
    expect(page.get_by_role("alert")).to_contain_text("choose “Connect another”")
    expect(find_button(page, "Start Label Studio")).to_be_visible()
    expect(find_button(page, "Connect another")).to_be_visible()


def test_invalid_module_is_named_and_the_page_recovers(
    page, open_page, studio_project, refund_module
):
    valid_source = refund_module.read_text()
    refund_module.write_text(valid_source + "oops(\n")
    open_page(studio_project, "analysis")
    expect(page.get_by_role("alert")).to_contain_text("refund_status.py, line 8")
    refund_module.write_text(valid_source)
    expect(find_metric(page, "Coverage")).to_be_visible()


def test_missing_token_shows_instructions(studio, page):
    page.goto(studio.link.partition("#")[0])
    expect(page.get_by_role("alert")).to_contain_text("Open the link")
    page.goto("about:blank")
    page.errors[:] = [error for error in page.errors if "401" not in error]


def test_neighbours_lf_fills_the_open_editor(studio_project, open_page, page):
    intent = studio_project.intents.list().intents[0]
    open_page(studio_project, f"rules?intent={intent.id}&rule=new")
    find_button(page, f"{intent.message_count} messages").click()
    find_button(page, "Make a rule by meaning").click()
    page.get_by_label("For the intent").select_option(label=intent.name)
    find_button(page, "Open in the editor").click()
    expect(find_metric(page, "Matches")).to_have_text(re.compile("[1-9]"))
    expect(page.get_by_role("dialog")).to_have_count(0)
