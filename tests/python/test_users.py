"""Teams and users: who pays, who is refused, and who is forgotten. The model is scripted, and a call costs 1."""

import json
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import lancedb
import pytest
from company import add_key, call, chat, command, config, costs, read, refusal, stored_with
from conftest import CHECKOUT, POINTSMAN, eventually, free_port, is_open, user

HEADER = "x-openwebui-user-email"


@pytest.fixture
def backend(model):
    return model(lambda _: "hi")


def company(backend, team, more="", server=""):
    keys = "[{name: webui, key: w, team: support}, {name: other, key: o, team: support}, {name: alone, key: a}]"
    return config(backend, f"teams: {{support: {team}}}, api_keys: {keys}, user_headers: [{HEADER}], {server}", more)


def statuses(gateway, *asks):
    return [chat(gateway, key, user=name).status_code for key, name in asks]


def test_a_users_a_keys_and_a_teams_budget_all_apply_across_replicas_and_restarts(serve, backend):
    team = "{budget: {amount: 6, per: month}, each_user: {budget: {amount: 1, per: week}}}"
    gateway = serve(company(backend, team))
    assert statuses(gateway, ("w", "u1"), ("w", "u1"), ("o", "u1"), ("a", "u1")) == [200, 429, 429, 200]
    assert "This user has spent its budget of 1 a week" in refusal(chat(gateway, "w", user="u1"), 429)
    assert statuses(gateway, ("w", None), ("o", None), ("w", " ")) == [200, 429, 429]
    assert "name nobody" in refusal(chat(gateway, "w"), 429)
    capped = add_key(gateway, "capped", team="support", budget="1/day")
    assert statuses(gateway, (capped, "u2"), (capped, "u3"), ("w", "u3")) == [200, 429, 200]
    gateway.stop()

    one, another = serve(gateway.config, gateway.store), serve(gateway.config, gateway.store)
    assert statuses(one, ("w", "u1"), ("w", None), (capped, "u4"), ("w", "u4")) == [429, 429, 429, 200]
    eventually(lambda: read(another, "/v1/usage?user=u4", "w")["user"]["budget"]["spent"] == 1, "a replica knows")
    assert statuses(another, ("o", "u4"), ("o", "u5")) == [429, 200]
    assert "The team `support` has spent its budget of 6 a month" in refusal(chat(another, "w", user="u6"), 429)
    assert another.metric("team_cost_total", 'team="support"', key="sesame") == 1
    assert another.metric("team_budget_used_ratio", key="sesame") == 1
    assert (
        "u5" not in call(another, "GET", "/metrics").text
        and "support" not in call(another, "GET", "/metrics", None).text
    )


def test_inventing_users_side_by_side_does_not_pass_the_teams_budget(serve, model):
    slow = model(lambda _: time.sleep(0.05) or "hi")
    gateway = serve(company(slow, "{budget: {amount: 5, per: day}, each_user: {budget: {amount: 100, per: day}}}"))
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda number: chat(gateway, "w", user=f"u{number}").status_code, range(64)))
    assert set(replies) == {200, 429} and len(slow.requests) <= 5


def test_a_user_who_is_diverted_still_meets_the_teams_budget(serve, backend):
    team = "{budget: {amount: 2, per: day}, each_user: {budget: {amount: 1, per: day, then: cheap}}}"
    gateway = serve(company(backend, team))
    assert [chat(gateway, "w", user="u1").headers["x-pointsman-route"] for _ in range(2)] == ["chat", "cheap"]
    assert refusal(chat(gateway, add_key(gateway, "k", team="support", routes=["chat"]), user="u1"), 429)
    assert statuses(gateway, ("w", "u2"), ("w", "u1")) == [200, 429]


@pytest.mark.parametrize("is_shared", [False, True])
def test_rate_limits_all_apply_and_a_refusal_takes_nothing(serve, backend, spawn, tmp_path, is_shared):
    port = free_port()
    if is_shared:
        spawn("valkey-server", "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=tmp_path)
        eventually(lambda: is_open(port), "Valkey starts")
    shared = f"shared_limits: 'redis://127.0.0.1:{port}'" if is_shared else ""
    gateway = serve(company(backend, "{requests_per_minute: 3, each_user: {requests_per_minute: 1}}", server=shared))
    other = serve(gateway.config, gateway.store) if is_shared else gateway
    slow = add_key(gateway, "slow", team="support", requests_per_minute=1)
    assert statuses(gateway, (slow, "u1"), (slow, "u2")) == [200, 429]
    assert statuses(other, ("w", "u1"), ("w", "u1"), ("w", "u2"), ("w", "u3")) == [429, 429, 200, 200]
    assert "The team `support` is limited to 3 requests" in refusal(chat(gateway, "w", user="u4"), 429)


def test_a_teams_routes_limit_its_keys_and_a_rule_can_name_it(serve, backend):
    rule = "  - {name: theirs, guard: true, when: {team: support, keywords: ticket}, reply: Noted.}"
    gateway = serve(company(backend, "{routes: [cheap]}", rule))
    assert refusal(chat(gateway, "w"), 403) and chat(gateway, "w", "cheap").status_code == 200
    assert [chat(gateway, key, "ticket").headers["x-pointsman-route"] for key in "wa"] == ["theirs", "chat"]


def test_the_key_names_the_user_first_then_a_header_and_then_the_body(serve, backend):
    gateway = serve(company(backend, "{}"))
    personal = add_key(gateway, "personal", user="holder")
    chat(gateway, personal, headers={HEADER: "header"}, user="body")
    for address in ["Header@acme.example", "header@ACME.example "]:
        chat(gateway, "w", headers={HEADER: address.strip()}, user="body")
    chat(gateway, "w", user="=body()", safety_identifier="safety")
    call(gateway, "POST", "/v1/responses", "w", {"input": "hi", "safety_identifier": "safety"})
    for session in "12":
        of_claude_code = {"user_id": json.dumps({"device_id": "device", "account_uuid": "", "session_id": session})}
        call(
            gateway, "POST", "/v1/messages", "w", {"messages": user("hi"), "max_tokens": 9, "metadata": of_claude_code}
        )
    call(gateway, "POST", "/v1/embeddings", "w", {"model": "local", "input": "hi", "user": "embedder"})
    chat(gateway, "a")
    expected = {"None/holder": 1, "support/header@acme.example": 2, "support/=body()": 1, "support/safety": 1}
    expected |= {"support/device": 2, "support/embedder": 0, "None/None": 1}
    assert costs(gateway, "team,user") == expected
    assert len(read(gateway, "/admin/traffic?user=Header@acme.example&team=support")["requests"]) == 2
    groups = json.loads(command(gateway, "report", "--by", "user,team", "--json").stdout)["groups"]
    assert {f"{it['team']}/{it['user']}": it["cost"] for it in groups} == expected
    assert """\n"'=body()","support",1""" in command(gateway, "report", "--by", "user,team", "--csv").stdout
    assert "acme.example" not in gateway.log_file.read_text()


def test_a_name_that_is_unfit_to_store_is_counted_under_a_pseudonym(serve, backend):
    gateway = serve(company(backend, "{each_user: {budget: {amount: 1, per: day}}}"))
    names = ["sk-proj-Vq7mZ2xLp9KdN4bRcYw3TtHs8JfGa5Ue1Oi6", "4111 1111 1111 1111", "long" * 10_000, "a\x1b[2Jb"]
    assert statuses(gateway, *[("w", name) for name in names * 2]) == [200] * 4 + [429] * 4
    assert [bool(re.fullmatch("#[0-9a-f]{24}", name)) for name in costs(gateway, "user")] == [True] * 4
    assert "out of 1 row" in command(gateway, "forget", "--user", names[0]).stdout


def test_a_config_that_says_nothing_of_people_stores_no_address(serve, backend):
    gateway = serve(config(backend, "api_keys: [{name: app, key: k}]", "ledger: {record: {}}"))
    statuses(gateway, ("k", "Leaver@acme.example"), ("k", "leaver@acme.example"), ("k", "u1"))
    (hidden, twice), plain = sorted(costs(gateway, "user").items())
    assert (hidden[0], twice, plain) == ("#", 2, ("u1", 1))
    gateway.stop()
    assert stored_with(gateway.store, "eaver@") == []
    printed = command(gateway, "forget", "--user", "leaver@acme.example").stdout
    assert "2 recorded requests" in printed and "out of 2 rows" in printed


def test_usage_tells_a_caller_where_they_stand(serve, backend):
    each_user = "each_user: {budget: {amount: 3, per: week}, tokens_per_minute: 900}"
    team = f"{{budget: {{amount: 9, per: month}}, routes: [chat], {each_user}}}"
    gateway = serve(company(backend, team))
    statuses(gateway, ("w", "u1"), ("w", "u2"), ("o", "u1"), ("a", "u1"))
    usage = read(gateway, "/v1/usage", "w", headers={HEADER: "u1"})
    assert usage == read(gateway, "/v1/usage?user=u1", "w")
    figures = {who: [usage[who]["budget"][it] for it in ["spent", "remaining"]] for who in ["user", "team"]}
    assert figures == {"user": [2, 1], "team": [3, 6]}
    assert time.strptime(usage["user"]["budget"]["resets"], "%Y-%m-%dT00:00:00Z").tm_wday == 0
    assert (usage["key"]["spent"]["day"], usage["user"]["tokens_per_minute"], usage["routes"]) == (2, 900, ["chat"])
    alone = read(gateway, "/v1/usage", "a")
    assert (alone["key"]["spent"]["month"], alone["key"]["budget"], alone["team"]) == (1, None, None)


def test_forgetting_a_user_erases_their_text_and_name_and_keeps_the_teams_total(serve, backend):
    gateway = serve(company(backend, "{budget: {amount: 4, per: day}}", "ledger: {record: {}}"))
    leaver = "leaver@acme.example"
    taught = chat(gateway, "w", "my okapi is ill", {HEADER: leaver}).headers["x-request-id"]
    call(gateway, "POST", "/v1/responses", "o", {"input": "my okapi is well", "user": leaver})
    kept = call(gateway, "POST", "/v1/responses", "o", {"input": "my tapir is well", "user": "stayer"}).json()["id"]
    assert call(gateway, "POST", "/admin/examples", body={"request_id": taught, "route": "cheap"}).status_code == 201
    eventually(lambda: stored_with(gateway.store / "ledger.lance", leaver), "the name is in the ledger")

    printed = command(gateway, "forget", "--user", leaver.upper()).stdout
    assert "2 recorded requests, 1 stored response and 1 learned example" in printed and "out of 2 rows" in printed
    assert stored_with(gateway.store, "okapi") == stored_with(gateway.store, leaver) == []
    assert costs(gateway, "team,user") == {"support/None": 2, "support/stayer": 1}
    assert call(gateway, "GET", f"/v1/responses/{kept}", "o").status_code == 200
    assert [it["action"] for it in read(gateway, "/admin/audit")["changes"]] == ["forget", "add_examples"]
    assert statuses(serve(gateway.config, gateway.store), ("w", "u1"), ("w", "u2")) == [200, 429]


def test_a_budget_of_the_last_release_goes_on_from_what_was_spent(serve, backend, tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/fixtures/store-1-traffic", tmp_path / "released")
    ledger = lancedb.connect(folder / "store").open_table("ledger")
    ledger.update(values={"time_ms": int(time.time() * 1000)})
    assert "user" not in ledger.schema.names
    edited = (folder / "routes.yaml").read_text().replace("amount: 1000", "amount: 0.05")
    edited = edited.replace("red-key,", "red-key, team: t,").replace("  api_keys:", "  teams: {t: {}}\n  api_keys:")
    (folder / "routes.yaml").write_text(edited)
    gateway = serve(folder / "routes.yaml", folder / "store", MODEL_URL=backend.url)
    assert read(gateway, "/v1/usage", "red-key")["key"]["budget"]["spent"] == 0.039
    assert statuses(gateway, ("red-key", "u1"), ("red-key", "u1")) == [200, 429]
    assert costs(gateway, "team,user") == {"None/None": 0.455, "t/u1": 0.013}


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ("api_keys: [{name: a, key: k, team: nobody}]", "no team is named `nobody`"),
        ("api_keys: [{name: a, key: k, expires: 90d}]", "expected a date"),
        ("api_keys: [{name: a, key_sha256: abc}]", "64 hexadecimal digits"),
        ("teams: {t: {}}, api_keys: [{name: a, key: k, team: t}, {name: a, key: l}]", "the same `team`"),
        ("teams: {t: {routes: [cheap]}}, api_keys: [{name: a, key: k, team: t, routes: [chat]}]", "team may use"),
        ("teams: {t: {routes: [chat], each_user: {budget: {amount: 1, per: day, then: cheap}}}}", "add this route"),
        ("teams: {t: {each_user: {budget: {amount: 1, per: week}}}}", "calls to `large` would not count"),
        ("user_headers: [Authorization]", "holds a secret"),
        ("sign_in: {issuer: 'https://login.acme.example'}", "audience: this key is required"),
        ("sign_in: {issuer: 'https://login.acme.example', audience: ' '}", "must not be empty"),
        ("sign_in: {issuer: 'http://login.acme.example', audience: a}", "must start with https://"),
    ],
)
def test_settings_that_could_not_hold_are_refused(backend, tmp_path, server, cause):
    text = config(backend, server).replace(", price: {input: 100000, output: 100000}", "")
    (tmp_path / "routes.yaml").write_text(text)
    done = subprocess.run([POINTSMAN, "check"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and cause in done.stderr
