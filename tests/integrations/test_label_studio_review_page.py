"""The studio's review page against the real Label Studio."""

import pytest
from playwright.sync_api import expect

from tests.support.studio import run_studio

AUDIT_COUNT = 6


@pytest.fixture
def review_page(login, project, page):
    with run_studio(project.paths.workspace) as web:
        page.goto(web.link)
        page.get_by_role("link", name="shop").click(timeout=120_000)
        page.get_by_role("link", name="Review").click()
        yield page
        page.goto("about:blank")


def test_an_audit_is_sent_answered_fetched_and_estimated(review_page, project, login, api):
    page = review_page
    expect(page.get_by_text(login.username)).to_be_visible(timeout=60_000)
    page.get_by_label("Which").select_option("audit")
    page.get_by_label("How many").fill(str(AUDIT_COUNT))
    page.get_by_role("button", name="Send").click()
    project_url = page.get_by_role("link", name="Review them").get_attribute(
        "href", timeout=120_000
    )
    tasks = api.list_tasks(project_url)
    assert len(tasks) == AUDIT_COUNT
    for task in tasks:
        api.annotate_task(task, 1)

    page.get_by_role("button", name="Connect another").click()
    page.get_by_label("Address").fill(login.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Fetch").click()
    expect(page.get_by_role("alert")).to_contain_text("token", timeout=60_000)

    page.get_by_role("button", name="Disconnect").click()
    page.get_by_role("button", name="Fetch").click()
    expect(page.get_by_text(f"{AUDIT_COUNT} new answers")).to_be_visible(timeout=60_000)
    precision = project.review.status().precision
    tile = page.locator(".tile", has_text="Precision of the labels")
    expect(tile).to_contain_text(f"{precision.successes} of {precision.total}", timeout=60_000)
