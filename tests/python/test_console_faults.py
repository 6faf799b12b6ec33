"""The console when things are slow, many, long or broken. The models are scripted."""

import json
import threading

from browser import ASSISTANT, fits_wide_and_narrow, sign_in
from conftest import free_port
from playwright.sync_api import expect


def test_a_pending_decision_cannot_be_corrected_and_the_notice_quotes_the_text(serve, model, page):
    released = threading.Event()
    judge = model(
        lambda asked: ("llama" not in str(asked) or released.wait(60)) and '{"route": "chat", "confidence": 1}'
    )
    config = ASSISTANT.replace("default: chat", "default: chat\n  judge: {backend: model, when: always, timeout: 60s}")
    page.goto(f"{serve(config, MODEL_URL=judge.url).origin}/ui")
    page.get_by_label("Message").fill("the first text")
    expect(page.locator(".verdict")).to_have_text("chat")
    page.get_by_label("Message").fill("my llama needs a haircut")
    expect(page.locator("#pending")).to_have_text("Deciding…")
    fits_wide_and_narrow(page, "try-pending")
    page.locator("#decision button", has_text="bank").click(force=True)
    released.set()
    expect(page.locator("#pending")).to_be_empty()
    expect(page.locator("#notice")).to_be_empty()
    page.get_by_role("button", name="bank").click()
    expect(page.locator("#notice")).to_contain_text("“my llama needs a haircut”")


def test_with_150_routes_nothing_is_chosen_and_routes_has_search_loading_and_a_legend(serve, page):
    routes = [
        {"name": f"route{n:03}", "utterances": [f"question {n} about topic{n}"], "reply": "x"} for n in range(150)
    ]
    config = {"ledger": {"record": {}}, "routing": {"default": "route000"}, "routes": routes}
    gateway = serve(json.dumps(config))
    gateway.say("hello there")
    page.goto(f"{gateway.origin}/ui#traffic")
    expect(page.get_by_label("Another route")).to_have_value("")
    expect(page.get_by_role("button", name="Teach")).to_be_disabled()
    page.get_by_label("Another route").select_option("route077")
    page.get_by_role("button", name="Teach").click()
    expect(page.locator("#decisions")).to_contain_text("Taught:route077")

    held = []
    page.route("**/admin/routes", lambda route: held.append(route))
    page.get_by_role("link", name="Routes").click()
    expect(page.locator("#routes-note")).to_have_text("Loading the routes…")
    page.unroute("**/admin/routes")
    expect(page.get_by_label("Legend").locator("li")).to_have_count(150)
    fits_wide_and_narrow(page, "routes-many")
    for wanted, found in [("ROUTE14", 10), ("topic149", 1), ("hello there", 1)]:
        page.get_by_label("Search names, utterances").fill(wanted)
        expect(page.locator("#route-list > li")).to_have_count(found)
        expect(page.get_by_label("Legend").locator("li")).to_have_count(found)
    fits_wide_and_narrow(page, "routes-search")


def test_health_and_try_say_who_failed_and_who_answered(serve, model, page):
    gateway = serve(f"""
backends:
  gone: {{url: 'http://127.0.0.1:{free_port()}'}}
  spare: {{url: '{model(lambda _: "hi").url}'}}
routing: {{default: main}}
routes:
  - {{name: main, backend: gone, fallback: [spare]}}
  - {{name: risky, backend: gone, when: {{keywords: risky}}, on_error: sorry}}
  - {{name: sorry, reply: Sorry.}}
""")
    page.goto(f"{gateway.origin}/ui#routes")
    health = page.locator("#health li", has_text="gone")
    expect(health).to_contain_text("Not tried yet")
    page.get_by_role("link", name="Try").click()
    for text, who in [("hello", "spare, for the route main, after gone failed"), ("risky", "the route sorry, because")]:
        page.get_by_label("Message").fill(text)
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".answered").last).to_contain_text(f"Answered by {who}")
    expect(page.locator("#decision")).to_contain_text("That was the plan, but the route sorry answered.")
    fits_wide_and_narrow(page, "try-fallback")
    page.get_by_role("link", name="Routes").click()
    expect(health.locator(".bad")).to_contain_text(["unreachable", "refused"])
    expect(page.locator("#health li", has_text="spare").locator(".good")).to_have_text("up")
    fits_wide_and_narrow(page, "routes-health")


def test_every_correction_can_be_undone_and_the_focus_stays_near(serve, page):
    gateway = serve(ASSISTANT)
    for number in range(103):
        gateway.fetch("/admin/examples", {"text": f"lesson {number}", "route": "bank"})
    page.goto(f"{gateway.origin}/ui")
    page.get_by_label("Message").fill("my llama needs a haircut")
    page.get_by_role("button", name="music").press("Enter")
    expect(page.locator(".verdict")).to_have_text("music")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_have_text("chat")
    expect(page.locator("#decision button").first).to_be_focused()

    page.get_by_role("link", name="Routes").click()
    page.locator("summary", has_text="103 learned").press("Enter")
    page.get_by_role("button", name="Show more").press("Enter")
    for left in [102, 101, 100]:
        page.keyboard.press("Enter")
        expect(page.locator("summary", has_text=f"{left} learned")).to_be_visible()
        expect(page.locator(":focus")).to_have_text("Remove")
    assert "lesson 0" not in gateway.fetch("/admin/examples")


def test_a_long_answer_leaves_the_decision_in_sight(serve, model, page):
    page.goto(f"{serve(ASSISTANT, MODEL_URL=model(lambda _: 'A line.' + chr(10) * 300).url).origin}/ui")
    for _ in range(3):
        page.get_by_label("Message").fill("will it rain")
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".answered").last).to_contain_text("Answered by")
    expect(page.locator("#pending")).to_be_empty()
    for width in [360, 1280]:
        page.set_viewport_size({"width": width, "height": 740})
        for element in [page.locator(".verdict"), page.get_by_label("Message")]:
            expect(element).to_be_in_viewport()
    fits_wide_and_narrow(page, "try-long")


def test_each_failure_says_what_happened_and_what_to_do(serve, model, page):
    answers, port = ["", "At last."], free_port()
    url = model(lambda _: answers.pop(0)).url
    config = "backends: {m: {url: '%s'}}\nroutes: [{name: a, backend: m}]"
    gateway = serve(config % f"http://127.0.0.1:{free_port()}", port=port)
    page.goto(f"{gateway.origin}/ui")
    page.get_by_label("Message").fill("hello")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".answered")).to_contain_text("Start it, or correct `backends.m.url`")

    gateway.config.write_text("routes: [{name: a, backnd: m}]")
    expect(page.locator("#refused")).to_contain_text("Correct the file and save it again")
    expect(page.locator("#refused")).to_contain_text("Did you mean `backend`?")
    fits_wide_and_narrow(page, "try-failed")
    gateway.config.write_text(config % url)
    expect(page.locator("#refused")).to_be_hidden()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".answered")).to_contain_text("The answer has no text")

    gateway.stop()
    expect(page.locator("#problem")).to_contain_text("Check that it is running")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".answered")).to_contain_text("The gateway cannot be reached")
    page.get_by_label("Message").fill("anyone there?")
    expect(page.locator("#decision")).to_contain_text("cannot be reached")
    fits_wide_and_narrow(page, "try-down")
    serve(config % url, port=port)
    expect(page.locator(".verdict")).to_have_text("a")
    expect(page.locator("#problem")).to_be_hidden()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("[data-role=assistant]")).to_have_value("At last.")


def test_locking_clears_the_page_and_no_key_opens_it_while_the_gateway_is_down(serve, page):
    config = "server: {admin_key: %s}\nledger: {record: {}}\nroutes: [{name: hidden-route, reply: hi}]"
    gateway = serve(config % "sesame")
    gateway.say("a private zebra")

    def look_around(key):
        sign_in(page, key)
        for view, box, text in [("Routes", "#route-list", "hidden-route"), ("Traffic", "#decisions", "zebra")]:
            page.get_by_role("link", name=view).click()
            expect(page.locator(box)).to_contain_text(text)

    def is_locked():
        expect(page.get_by_label("Admin key")).to_be_visible()
        expect(page.locator("main")).to_be_hidden()
        return "zebra" not in page.content() and "hidden-route" not in page.content()

    page.goto(f"{gateway.origin}/ui")
    look_around("sesame")
    fits_wide_and_narrow(page, "signed-in")
    page.get_by_role("button", name="Sign out").click()
    assert is_locked() and page.evaluate("() => sessionStorage.length") == 0
    look_around("sesame")
    gateway.config.write_text(config % "changed")
    assert is_locked()
    gateway.stop()
    sign_in(page, "any key")
    expect(page.locator("#problem")).to_contain_text("cannot be reached")
    assert is_locked()
