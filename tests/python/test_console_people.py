"""The console's sign-in and its Keys view, in a real Chromium against a real OpenID Connect server."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browser import MARKUP, fits_wide_and_narrow, sign_in
from company import ADMIN, Provider, add_key, call, chat, config, read
from playwright.sync_api import expect

COMPANY = "Sign in with your company's account"


@pytest.fixture
def provider(spawn, tmp_path):
    return Provider(spawn, tmp_path)


@pytest.fixture
def start(serve, model, provider):
    def start(settings="", **options):
        teams = "teams: {support: {budget: {amount: 10, per: month}}}"
        gateway = serve(config(model(lambda _: "hi"), f"{provider.settings(settings)}, {teams}"))
        provider.start(gateway, **options)
        return gateway

    return start


def sign_in_as(page, gateway, person, view=""):
    page.context.clear_cookies()
    page.goto(f"{gateway.origin}/ui#{view}")
    page.get_by_role("button", name=COMPANY).click()
    page.locator("[name=login]").fill(person)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#who")).to_contain_text(f"{person}@acme.example")


def test_each_role_signs_in_with_pkce_and_sees_its_own_views(page, start):
    gateway = start()
    for name in ["agent", "other"]:
        chat(gateway, add_key(gateway, f"{name}-laptop", team="support", user=f"{name}@acme.example"))
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    links, groups = page.get_by_role("navigation").get_by_role("link"), page.locator("#spend-groups")

    sign_in_as(page, gateway, "admin", "keys")
    assert any("code_challenge_method=S256" in address for address in addresses)
    assert page.url == f"{gateway.origin}/ui#keys"
    expect(links).to_have_count(8)
    expect(page.locator("#key-list > li")).to_have_count(2)
    page.get_by_role("button", name="Sign out").click()
    fits_wide_and_narrow(page, "sign-in")
    assert "laptop" not in page.content()

    sign_in_as(page, gateway, "viewer")
    expect(links).to_have_text(["Compare", "Spend", "Keys", "Routes"])
    expect(groups).to_contain_text(re.compile("By team.*support.*By user.*other@acme.example"))
    expect(page.locator("#spend-totals")).to_contain_text("Team support2.00 of 10.00 a month")
    fits_wide_and_narrow(page, "viewer")
    links.get_by_text("Routes").click()
    expect(page.locator("#health")).to_contain_text("large")
    expect(page.locator("#problem")).to_be_hidden()
    page.get_by_role("button", name="Sign out").click()

    sign_in_as(page, gateway, "agent", "traffic")
    expect(links).to_have_text(["Spend", "Keys"])
    expect(groups).to_contain_text("agent@acme.example")
    links.get_by_text("Keys").click()
    expect(page.locator("#key-list > li")).to_have_text([re.compile("agent-laptop")])
    assert "other" not in page.locator("main").text_content()
    expect(page.locator("#keys-view button:visible")).to_have_count(0)


def test_a_provider_that_wants_a_secret_works_and_a_sign_in_ends_with_its_token(page, start, provider):
    confidential = {"client_secret": "console-secret", "token_endpoint_auth_method": "client_secret_basic"}
    gateway = start("client_secret: console-secret", seconds=8, **confidential)
    sign_in_as(page, gateway, "admin")
    expect(page.locator("#problem")).to_have_text("Your sign-in has ended. Sign in again.")
    expect(page.locator("#views")).to_be_hidden()
    assert "console-secret" not in gateway.log_file.read_text()


def test_with_the_provider_down_the_console_says_so_and_stays_shut(page, start, provider):
    gateway = start()
    provider.stop()
    page.goto(f"{gateway.origin}/ui")
    page.get_by_role("button", name=COMPANY).click()
    expect(page.locator("#problem")).to_contain_text("provider cannot be asked")
    expect(page.locator("#views")).to_be_hidden()


def test_another_sites_page_cannot_act_with_the_sign_in(page, start, tmp_path):
    gateway = start()
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("<title>Another site</title>")
    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    sign_in_as(page, gateway, "admin")
    page.goto(f"http://127.0.0.1:{site.server_port}/")
    attempts = """async (url) => {
        const post = { method: "POST", credentials: "include", body: '{"name": "planted"}' };
        await fetch(url, { ...post, mode: "no-cors" });
        const read = await fetch(url, { credentials: "include" }).then(() => "read", () => "blocked");
        return [read, sessionStorage.length];
    }"""
    assert page.evaluate(attempts, f"{gateway.origin}/admin/keys") == ["blocked", 0]
    site.shutdown()
    assert gateway.metric("refusals_total", "invalid_api_key") >= 2 and read(gateway, "/admin/keys")["keys"] == []
    assert "frame-ancestors 'none'" in call(gateway, "GET", "/ui").headers["content-security-policy"]

    page.goto(f"{gateway.origin}/ui")
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("button", name=COMPANY).click()
    page.get_by_role("button", name="Sign out").click()
    page.goto(f"{gateway.origin}/ui?code=of-someone-else&state=guessed")
    expect(page.locator("#problem")).to_contain_text("did not begin in this tab")
    expect(page.locator("#views")).to_be_hidden()


def test_an_admin_adds_caps_rotates_and_revokes_a_key(page, serve, model):
    gateway = serve(config(model(lambda _: "hi"), "teams: {support: {}}, api_keys: [{name: web, key: w}]"))
    page.goto(f"{gateway.origin}/ui#keys")
    sign_in(page, ADMIN)
    form, secret, row = page.locator("#key-form"), page.locator(".secret"), page.locator("#key-list > li").first
    form.get_by_label("Name").fill(MARKUP)
    form.get_by_label("Team").select_option("support")
    form.get_by_label("Expires").fill("soon")
    form.get_by_role("button", name="Add the key").click()
    expect(form.get_by_role("alert")).to_contain_text("such as 90d")
    form.get_by_label("Expires").fill("90d")
    page.keyboard.press("Enter")
    first = secret.text_content()
    assert chat(gateway, first).status_code == 200
    expect(row).to_contain_text("1.00 this month")
    fits_wide_and_narrow(page, "keys")
    page.get_by_role("button", name="Done").click()
    assert first not in page.content()

    row.get_by_role("button", name="Change").click()
    form.get_by_label("Budget").fill("1")
    form.get_by_role("button", name="Save").click()
    expect(row).to_contain_text(re.compile("support.*1.00 of 1.00 a month · expires"))
    assert chat(gateway, first).status_code == 429
    page.on("dialog", lambda dialog: dialog.accept("0s"))
    row.get_by_role("button", name="Rotate").click()
    second = secret.text_content()
    assert [chat(gateway, key).status_code for key in [first, second]] == [401, 429]
    row.get_by_role("button", name="Revoke").click()
    expect(page.locator("#key-list > li")).to_have_text([re.compile("web.*in the config")])
    expect(page.locator("#audit > li").first).to_contain_text("the admin key revoked the key")
    assert chat(gateway, second).status_code == 401
