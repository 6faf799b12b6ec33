"""The console in a real Chromium. The model is scripted."""

import json
import shutil
import threading

import pytest
from conftest import CHECKOUT, free_port
from playwright.sync_api import expect, sync_playwright

ASSISTANT = (CHECKOUT / "tests/it/support/assistant.yaml").read_text()
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or faults.append(request.url))
        yield page
        assert faults == []


def test_a_message_is_explained_corrected_and_then_takes_its_new_route(serve, page):
    gateway = serve(f"server: {{admin_key: sesame, api_keys: [{{name: a, key: unused}}]}}\n{ASSISTANT}")
    page.goto(f"{gateway.origin}/ui")
    for key, problem in [("wrong", "That is not the admin key."), ("sesame", "")]:
        page.get_by_label("Admin key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_have_text(problem)

    message, verdict = page.get_by_label("Message"), page.locator(".verdict")
    message.press_sequentially("is it going to rain?")
    expect(verdict).to_have_text("weather")
    expect(page.locator("[aria-current=step]")).to_have_text("semantic")
    expect(page.locator("#nearest")).to_contain_text("will it rain in Lisbon tomorrow")
    expect(page.locator(".threshold")).to_have_count(4)

    message.fill("my llama needs a haircut")
    expect(verdict).to_have_text("chat")
    page.get_by_role("button", name="music").press("Enter")
    expect(verdict).to_have_text("music")

    page.get_by_role("link", name="Routes").press("Enter")
    expect(page.locator(".map circle")).to_have_count(19)
    page.locator("summary", has_text="1 learned").press("Enter")
    page.get_by_role("button", name="Remove").press("Enter")
    expect(page.locator(".map circle")).to_have_count(18)


def test_traffic_is_filtered_and_corrected_with_one_click(serve, model, page):
    gateway = serve(f"server: {{log_text: true}}\n{ASSISTANT}", MODEL_URL=model(lambda request: "ok").url)
    for text in ["play some jazz", "when are you open?", "my llama needs a haircut"]:
        gateway.say(text)
    page.goto(f"{gateway.origin}/ui#traffic")
    rows = page.locator("#decisions > li")
    expect(rows).to_have_count(3)
    page.get_by_label("Stage").select_option("default")
    expect(rows).to_have_count(1)
    rows.get_by_role("button", name="bank").click()
    expect(page.locator("#notice")).to_contain_text("Learned")
    assert json.loads(gateway.fetch("/admin/examples?format=jsonl")) == {
        "text": "my llama needs a haircut",
        "route": "bank",
    }


def test_markup_stays_text_and_fits_a_phone(serve, model, page):
    released = threading.Event()
    backend = model(lambda request: released.wait(60) and f"reply {MARKUP}")
    routes = [{"name": "<i>a</i>", "description": f"about {MARKUP}", "utterances": [MARKUP], "backend": "m"}]
    gateway = serve(
        json.dumps({"server": {"log_text": True}, "backends": {"m": {"url": backend.url}}, "routes": routes})
    )
    page.set_viewport_size({"width": 360, "height": 740})
    assert "default-src 'none'" in page.goto(f"{gateway.origin}/ui").headers["content-security-policy"]

    def shows(selector, text):
        expect(page.locator(selector)).to_contain_text(text)
        assert page.locator("main img, main b, main i").count() == 0 and page.title() == "Pointsman"
        assert page.locator("main").bounding_box()["width"] == page.evaluate("() => document.body.scrollWidth") == 360

    page.get_by_label("Message").fill(f"message {MARKUP} {'x' * 200}")
    shows("#nearest", MARKUP)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    released.set()
    expect(page.locator("[data-role=assistant]")).to_have_value(f"reply {MARKUP}")
    page.get_by_role("link", name="Traffic").click()
    shows("#decisions", f"message {MARKUP}")
    page.get_by_role("link", name="Routes").click()
    page.locator("#route-list summary").click()
    shows("#route-list", f"about {MARKUP}")


def test_traffic_lists_each_attempt_with_its_cause(serve, model, page):
    gateway = serve(f"""
backends:
  gone: {{url: 'http://127.0.0.1:{free_port()}', fallback: [spare]}}
  spare: {{url: '{model(lambda _: "hi").url}'}}
routes: [{{name: a, backend: gone}}]
""")
    assert gateway.say("hi") == "hi"
    page.goto(f"{gateway.origin}/ui#traffic")
    page.get_by_text("2 calls, 1 failed").click()
    expect(page.get_by_text("gone (answer) · unreachable")).to_contain_text("refused")
    expect(page.get_by_text("spare (answer) · ok · 200")).to_be_visible()
