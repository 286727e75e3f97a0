"""The errors of a rejected file can be fixed on the start page, without a terminal."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from lfstudio import Project

REQUESTS = ["where is my parcel", "my parcel is late", "refund my order", "refund me please"]
SPANISH_REQUESTS = [f"dónde está mi pedido número {number} de la tienda" for number in range(12)]


class StartPage:
    def __init__(self, page, directory):
        self.page = page
        self.directory = directory

    def upload_csv(self, label, name, **columns):
        pd.DataFrame(columns).to_csv(self.directory / name, index=False)
        self.page.get_by_label(label).set_input_files(self.directory / name)

    def submit(self):
        self.page.get_by_role("button", name="Label the messages").click()

    def expect_error(self, text):
        alert = self.page.get_by_role("alert")
        expect(alert).to_contain_text(text)
        expect(alert).to_be_in_viewport()
        assert not re.search(r"--\w|lfstudio|/", alert.inner_text())

    def submit_and_get_focused(self, label):
        """Submit, and return the control `label`, which the error must name and focus."""
        self.submit()
        self.expect_error(f"“{label}”")
        control = self.page.get_by_label(label)
        expect(control).to_be_focused()
        return control

    def submit_and_expect(self, summary):
        self.submit()
        expect(self.page.locator(".page-head")).to_contain_text(summary, timeout=300_000)


@pytest.fixture
def start_page(studio, page, tmp_path):
    page.goto(studio.link)
    expect(page).not_to_have_url(re.compile("token"))
    page.goto(f"{page.url}/new")
    return StartPage(page, tmp_path)


def test_duplicate_id_and_ambiguous_example_columns(start_page, page, studio_root):
    start_page.upload_csv("File of messages", "tickets.csv", id=[1, 1, 2, 3], text=REQUESTS)
    labels = ["parcel", "parcel", "refund", "refund"]
    start_page.upload_csv(
        "Examples", "known.csv", message=REQUESTS, body=REQUESTS[::-1], queue=labels
    )
    start_page.submit_and_get_focused("Id column").select_option(label="None")
    start_page.submit_and_get_focused("Intent column").select_option("queue")
    start_page.submit_and_get_focused("Example column").select_option("message")
    start_page.submit_and_expect("2 intents in 4 messages")
    assert list(Project("tickets", studio_root / "workspace").labels().intent) == labels


def test_file_without_header_is_fixed_and_uploaded_again(start_page, page, tmp_path):
    path = tmp_path / "greetings.csv"
    path.write_text("Export\nnumber,words\n1,hi\n2,hello\n")
    page.get_by_label("File of messages").set_input_files(path)
    start_page.expect_error("Name the messages' column “text” in the file")
    page.errors[:] = [error for error in page.errors if "400" not in error]
    expect(page.get_by_label("File of messages")).to_have_value("")

    start_page.upload_csv("File of messages", path.name, text=["hi", "hello"])
    start_page.submit_and_get_focused("Intent names").fill("greeting")
    start_page.upload_csv("File of messages", path.name, message=REQUESTS, body=REQUESTS)
    expect(page.get_by_label("Text column")).to_have_value("")
    expect(page.get_by_label("Project name")).to_have_value("greetings")
    expect(page.get_by_label("Intent names")).to_have_value("greeting")
    start_page.submit()
    expect(page.get_by_label("Text column")).to_be_focused()
    page.get_by_label("Text column").select_option("body")
    start_page.submit_and_expect("1 intent in 6 messages")


def test_rasa_examples_need_no_column_selection(start_page, page, tmp_path):
    path = tmp_path / "nlu.yml"
    path.write_text(
        f"nlu:\n- intent: parcel\n  examples: |\n    - {REQUESTS[0]}\n    - {REQUESTS[1]}\n"
    )
    start_page.upload_csv("File of messages", "chats.csv", text=REQUESTS)
    page.get_by_label("Examples").set_input_files(path)
    start_page.submit_and_expect("1 intent in 4 messages")
    expect(page.locator(".tree a")).to_contain_text("parcel")


def test_language_mismatch_in_an_existing_project(page, open_page, studio_project, tmp_path):
    open_page(studio_project, "intents")
    page.get_by_role("link", name="Add messages").click()
    start_page = StartPage(page, tmp_path)
    start_page.upload_csv("File of messages", "pedidos.csv", text=SPANISH_REQUESTS)
    language = start_page.submit_and_get_focused("Language code")
    start_page.expect_error("“es” in “Language code”")
    language.fill("spanish")
    start_page.submit_and_get_focused("Language code")
    start_page.expect_error("'spanish' is not a language code")
    language.fill("en")  # The project's own, so that no second encoder is loaded.
    start_page.submit_and_expect(
        f"in {studio_project.get_status().message_count + len(SPANISH_REQUESTS):,} messages"
    )
