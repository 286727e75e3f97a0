"""Takes docs/studio.png, the rule editor on the demo's sample: python -m docs.take_screenshot"""

import re
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

from tests.conftest import BROWSER_FLAGS
from tests.support.studio import run_studio

SCREENSHOT_PATH = Path(__file__).with_name("studio.png")
INTENT = re.compile("discount|promo")  # discovery chooses the intent's name


def open_editor(page: Page) -> None:
    """Run the demo, and type a phrase into the keyword rule about discounts."""
    page.get_by_role("button", name="Try the sample").click()
    page.get_by_role("link", name="Rules", exact=True).click()
    page.locator(".rail .intent", has_text=INTENT).first.click()
    expect(page.locator(".editor h1")).to_contain_text(INTENT)
    page.get_by_label("Words and phrases").fill("code")
    expect(page.locator(".hits mark").first).to_contain_text("code", ignore_case=True)
    expect(page.locator(".spinner, [aria-busy=true], .notice")).to_have_count(0)
    page.mouse.move(0, 0)


def main() -> None:
    expect.set_options(timeout=60_000)
    with (
        tempfile.TemporaryDirectory() as directory,
        run_studio(Path(directory)) as client,
        sync_playwright() as playwright,
    ):
        path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=1.25)
        page.set_default_timeout(300_000)
        page.goto(client.link)
        open_editor(page)
        page.screenshot(path=SCREENSHOT_PATH)


if __name__ == "__main__":
    main()
