"""The console's views for changing routes: Traffic, Review, Replay and Compare. The models are scripted."""

import csv
import json
import subprocess

from browser import ASSISTANT, MARKUP, fits_wide_and_narrow
from conftest import POINTSMAN, eventually
from playwright.sync_api import expect

RECORDING = f"ledger: {{record: {{}}}}\n{ASSISTANT}"


def test_traffic_outlasts_a_restart_covers_replicas_and_pauses_pages_and_searches(serve, model, page):
    url = model(lambda _: "ok").url
    first = serve(RECORDING, MODEL_URL=url)
    first.say(f"the oldest {MARKUP}", extra_headers={"x-request-id": "needle"})
    for number in range(59):
        first.say(f"play song number {number}")
    first.stop()
    shown, other = (serve(RECORDING, store=first.store, MODEL_URL=url) for _ in range(2))
    page.goto(f"{shown.origin}/ui#traffic")
    rows, state = page.locator("#decisions > li"), page.locator("#traffic-state")
    expect(rows).to_have_count(50)
    other.say("will it rain on the other replica")
    expect(rows.first).to_contain_text("other replica")
    fits_wide_and_narrow(page, "traffic")

    rows.first.hover()
    expect(state).to_have_text("Paused while you point at the list")
    page.mouse.move(0, 0)
    expect(state).to_have_text("Live")
    rows.first.locator("strong").tap()
    expect(state).to_have_text("Paused")
    shown.say("while it is paused")
    for _ in range(2):
        with page.expect_response("**/admin/status"):
            pass
    expect(rows.first).to_contain_text("other replica")
    page.get_by_role("button", name="Resume").tap()
    expect(rows.first).to_contain_text("while it is paused")

    page.get_by_role("button", name="Older").click()
    expect(rows).to_have_count(12)
    expect(state).to_have_text("Page 2")
    page.get_by_role("button", name="Newer").click()
    expect(rows).to_have_count(50)
    page.get_by_label("Request id").fill(" needle ")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(MARKUP)
    fits_wide_and_narrow(page, "traffic-search")

    rows.get_by_role("button", name="bank").click()
    expect(rows).to_contain_text("Taught:bank")
    eventually(lambda: shown.decide(f"the oldest {MARKUP}")["route"] == "bank", "it is learned")
    page.reload()
    page.get_by_label("Request id").fill("needle")
    rows.get_by_role("button", name="Undo").click()
    expect(rows.get_by_role("button", name="bank")).to_be_visible()
    assert json.loads(shown.fetch("/admin/examples"))["examples"] == []


def test_review_puts_the_least_sure_first_and_teaches(serve, model, page):
    gateway = serve(RECORDING, MODEL_URL=model(lambda _: "ok").url)
    for text in ["will it rain today", "play the weather", "play the weather", "is the bank open", f"pay for {MARKUP}"]:
        gateway.say(text)
    page.goto(f"{gateway.origin}/ui#review")
    rows, queue = page.locator("#doubts > li"), json.loads(gateway.fetch("/admin/review"))["requests"]
    expect(rows.locator("> p")).to_have_text([it["text"] for it in sorted(queue, key=lambda it: it["confidence"])])
    expect(page.locator("#doubts")).to_contain_text(MARKUP)
    rows.first.get_by_role("button", name="Right as it is").press("Enter")
    expect(rows.first.get_by_role("button", name="Undo")).to_be_focused()
    fits_wide_and_narrow(page, "review")
    assert json.loads(gateway.fetch("/admin/examples?format=jsonl")) == {
        key: queue[0][key] for key in ["text", "route"]
    }
    page.get_by_role("button", name="Refresh").click()
    expect(rows).to_have_count(len(queue) - 1)


def test_a_pasted_config_is_replayed_and_never_saved(serve, model, page):
    gateway = serve(RECORDING, MODEL_URL=model(lambda _: "ok").url)
    for text in ["play some jazz", "will it rain", f"I want a refund {MARKUP}", "where is my refund?"]:
        gateway.say(text)
    page.goto(f"{gateway.origin}/ui#replay")
    pasted, result = page.get_by_label("Edited routes.yaml"), page.locator("#replayed")
    pasted.fill(RECORDING + "  - {name: refunds, utterances_file: routes.yaml, reply: Sorry.}")
    page.get_by_role("button", name="Replay").click()
    expect(result).to_contain_text("cannot read files")

    edit = "  - {name: <i>refunds</i>, when: {keywords: refund}, reply: Sorry.}\ntests: [{text: a refund, route: chat}]"
    pasted.fill(RECORDING + edit)
    page.get_by_role("button", name="Replay").click()
    for text in ["2 changed", "50.0% would change", "→ <i>refunds</i>", MARKUP, "Expected chat, but got"]:
        expect(result).to_contain_text(text)
    fits_wide_and_narrow(page, "replay")
    assert gateway.config.read_text() == RECORDING and gateway.say("a refund") == "ok"
    assert page.evaluate("() => localStorage.length + sessionStorage.length") == 0


def test_compare_draws_each_side_with_its_uncertainty(serve, model, page):
    def backend(text, price):
        return {"url": model(lambda _: text).url, "price": {"input": price, "output": price}}

    backends = {"large": backend("good", 300), "=<b>new</b>": backend("good", 100), "small": backend("poor", 20)}
    backends["grader"] = {"url": model(lambda asked: json.dumps({"score": 2 if "poor" in str(asked) else 5})).url}
    route = {"name": "code", "split": {"large": 70, "=<b>new</b>": 30}, "shadow": {"backend": "small"}}
    gateway = serve(json.dumps({"ledger": {"record": {}}, "backends": backends, "routes": [route]}))
    page.goto(f"{gateway.origin}/ui#compare")
    expect(page.locator("#compare-note")).to_contain_text("No request of that time")
    for number in range(60):
        gateway.say(f"question {number}")
    eventually(lambda: gateway.metric("recorded_requests_total") == 60, "all are recorded")
    grading = [POINTSMAN, "report", "--grader", "grader", "-c", gateway.config, "--store", gateway.store]
    subprocess.run(grading, check=True)
    page.locator("#compare-since").select_option("1h")
    cards = page.locator("#comparisons > .card")
    expect(cards.locator("h2")).to_have_text(["The split of code", "The shadow of code", "The shadow of code"])
    expect(cards.first.locator(".measure", has_text="Cost")).to_contain_text("=<b>new</b>0.001better")
    expect(cards.last.locator(".measure", has_text="Graded quality")).to_contain_text("small0.25worse")
    fits_wide_and_narrow(page, "compare")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert {row["backend"] for row in rows} == {"large", "'=<b>new</b>", "small"}
