"""The console in a real Chromium. The model is scripted."""

import csv
import json
import threading

from browser import ASSISTANT, MARKUP, fits_wide_and_narrow, sign_in
from conftest import free_port
from playwright.sync_api import expect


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
    expect(rows).to_contain_text("asked for auto")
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


def test_spend_shows_costs_savings_and_budgets_and_exports_them(serve, model, page):
    url, formula = model(lambda _: "hi").url, "=1+1<b>x</b>"
    config = {
        "server": {
            "admin_key": "sesame",
            "api_keys": [{"name": formula, "key": "unused", "budget": {"amount": 100, "per": "month"}}],
        },
        "backends": {
            "small": {"url": url, "price": {"input": 100_000, "output": 100_000}},
            "large": {"url": url, "price": {"input": 500_000, "output": 500_000}},
            "free": {"provider": "ollama", "url": url, "model": "m"},
        },
        "routing": {"default": "small"},
        "routes": [{"name": name, "backend": name} for name in ["small", "large", "free"]],
    }
    gateway = serve(json.dumps(config))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{gateway.origin}/ui#spend")
    sign_in(page, "sesame")
    expect(page.locator("#spend-note")).to_contain_text("Nothing was spent")

    for route in ["small", "small", "small", "large", "free"]:
        gateway.say("hi", model=f"route/{route}")
    page.get_by_label("Period").select_option("7")
    expect(page.locator("#spend-totals .verdict")).to_have_text(["8.00", "12.00 (60%)"])
    for text in ["1 unpriced call", "8.00 of 100.00 a month"]:
        expect(page.locator("#spend-totals")).to_contain_text(text)
    expect(page.locator("#spend-groups .bars").last).to_have_text("large5.00small3.00freeunpriced")
    expect(page.locator("#spend-groups")).to_contain_text("route/large5.00route/small3.00route/freeunpriced")
    expect(page.locator(".days g")).to_have_count(7)
    expect(page.locator("#spend-groups")).to_contain_text(formula)
    assert page.locator("main b").count() == 0 and page.evaluate("() => document.body.scrollWidth") == 360

    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [(row["key"], row["cost"]) for row in rows] == [(f"'{formula}", cost) for cost in ["5.0", "3.0", ""]]


def test_the_teachers_examples_are_shown_as_model_written_and_one_is_struck_out(serve, model, page):
    written = [f"<b>drone</b> question {number}" for number in range(12)]

    def teach(request):
        asked = json.loads(request["messages"][-1]["content"])
        return json.dumps({"messages": written, "near_misses": []} if "route" in asked else {"route": "drones"})

    gateway = serve(f"""
backends: {{wise: {{url: '{model(teach).url}', model: m}}}}
routing: {{default: chat, teacher: wise}}
routes: [{{name: drones, description: Flying drones, reply: '-'}}, {{name: chat, reply: '-'}}]
""")
    page.goto(f"{gateway.origin}/ui#routes")
    expect(page.locator("#health li", has_text="Teacher")).to_contain_text("up to date", timeout=60_000)
    page.locator("summary", has_text="12 model-written").click()
    row = page.locator("#route-list li.row", has_text="<b>drone</b> question 7")
    expect(row.locator(".tag")).to_have_text("model-written")
    fits_wide_and_narrow(page, "routes-teacher")
    row.get_by_role("button", name="Strike out").click()
    expect(page.locator("summary", has_text="11 model-written")).to_be_visible()
    assert "question 7" not in gateway.fetch("/admin/examples")
