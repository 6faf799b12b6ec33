"""What the console's tests share. Screenshots go to the folder that `SCREENSHOTS` names."""

import os
from pathlib import Path

from conftest import CHECKOUT
from playwright.sync_api import expect

ASSISTANT = (CHECKOUT / "tests/it/support/assistant.yaml").read_text()
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"
expect.set_options(timeout=60_000)


def fits_wide_and_narrow(page, name):
    """Also checks that no text has become markup."""
    assert page.locator("main img, main b, main i").count() == 0 and page.title() == "Pointsman"
    for width in [360, 1280]:
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate("() => document.body.scrollWidth") == width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(
                path=Path(folder) / f"{name}-{width}.png",
                full_page=True,
                clip={"x": 0, "y": 0, "width": width, "height": 1300},
            )


def sign_in(page, key):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")
