"""Keys in the store, by command and by API, on a folder and on a real S3-compatible server. The model is scripted."""

import hashlib
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from company import ADMIN, add_key, becomes, call, chat, command, config, read, refusal, stored_with
from conftest import eventually
from faulty_link import Link

TEAMS = "teams: {support: {routes: [chat, cheap]}, interns: {routes: [cheap]}}, api_keys: [{name: web, key: web-key}]"


@pytest.fixture
def backend(model):
    return model(lambda _: "hi")


@pytest.fixture
def gateway(serve, backend):
    return serve(config(backend, TEAMS))


def test_a_key_is_made_changed_rotated_and_revoked_by_command_for_every_replica(serve, gateway):
    replicas = [gateway, serve(gateway.config, gateway.store)]
    made = command(gateway, "keys", "add", "app", "--team", "support", "--budget", "1/month", "--expires", "90d")
    assert re.fullmatch(r"sk-pointsman-[0-9a-f]{48}\n", made.stdout)
    first = made.stdout.strip()
    for replica in replicas:
        becomes(replica, first, 200)
    assert chat(gateway, first).status_code == 200
    assert "This key has spent its budget of 1 a month" in refusal(chat(gateway, first), 429)
    listed = command(gateway, "keys", "list").stdout
    assert re.search(r"app +support +- +1/month +20\d\d-\S+ +store", listed) and re.search("web .* config", listed)

    command(gateway, "keys", "change", "app", "--budget", "none")
    eventually(lambda: chat(gateway, first).status_code == 200, "the budget is gone")
    second = command(gateway, "keys", "rotate", "app").stdout.strip()
    for replica in replicas:
        becomes(replica, second, 200)
        assert chat(replica, first).status_code == 200, "within its grace"
    third = command(gateway, "keys", "rotate", "app", "--grace", "1s").stdout.strip()
    becomes(gateway, third, 200)
    assert chat(gateway, first).status_code == 401
    becomes(gateway, second, 401)
    assert "replaced by a new one" in refusal(chat(gateway, second), 401)

    command(gateway, "keys", "revoke", "app")
    for replica in replicas:
        becomes(replica, third, 401)
    changes = json.loads(command(gateway, "audit", "--json").stdout)["changes"]
    assert [it["action"] for it in changes] == ["revoke_key", "rotate_key", "rotate_key", "change_key", "add_key"]
    assert all(it["by"].startswith("operator on ") and it["subject"] == "app" for it in changes)
    for secret in [first, second, third]:
        assert stored_with(gateway.store, secret) == [] and secret not in gateway.log_file.read_text() + str(changes)


def test_the_api_does_the_same_and_what_it_has_acknowledged_outlasts_a_kill(serve, gateway):
    name = "a/b ünï/rotate"
    path = "/admin/keys/a%2Fb%20%C3%BCn%C3%AF%2Frotate"
    key = add_key(gateway, name, user="Agent@Acme.example", routes=["cheap"], requests_per_minute=100)
    assert refusal(chat(gateway, key), 403) and chat(gateway, key, "cheap").status_code == 200
    changed = call(gateway, "PATCH", path, body={"routes": None, "budget": {"amount": 5, "per": "week"}}).json()
    assert (changed["user"], changed["routes"], changed["requests_per_minute"]) == ("agent@acme.example", None, 100)
    assert chat(gateway, key).status_code == 200
    listed = read(gateway, "/admin/keys?limit=1")
    assert (listed["keys"][0]["spent"]["week"], listed["keys"][0]["ends_in"], listed["next"]) == (1, key[-4:], name)
    assert hashlib.sha256(key.encode()).hexdigest() not in str(listed) and "key" not in changed
    assert [it["name"] for it in read(gateway, "/admin/keys?after=b")["keys"]] == ["web"]

    rotated = call(gateway, "POST", f"{path}/rotate", body={"grace": "0s"}).json()["key"]
    gone = add_key(gateway, "gone")
    assert call(gateway, "DELETE", "/admin/keys/gone").json() == {"name": "gone", "revoked": True}
    gateway.process.kill()
    again = serve(gateway.config, gateway.store)
    assert [chat(again, it).status_code for it in [key, rotated, gone]] == [401, 200, 401]
    page = read(again, "/admin/audit?limit=3")
    assert [it["by"] for it in page["changes"]] == ["the admin key"] * 3
    assert [it["action"] for it in read(again, f"/admin/audit?before={page['next']}")["changes"]][-1] == "add_key"


def test_a_bad_change_is_refused_by_its_cause_and_leaves_nothing(gateway):
    add_key(gateway, "app")
    for method, path, body, status, cause in [
        ("POST", "", {"name": "app"}, 409, "exists"),
        ("POST", "", {"name": "web"}, 409, "The config lists"),
        ("DELETE", "/web", None, 409, "The config lists"),
        ("DELETE", "/nobody", None, 404, "No key"),
        ("POST", "", {}, 400, "`name`"),
        ("POST", "", [], 400, "JSON object"),
        ("POST", "", {"name": "a\nb"}, 400, "one line"),
        ("POST", "", {"name": "(signed in)"}, 400, "those who sign in"),
        ("POST", "", {"name": "x" * 70_000}, 413, "limit"),
        ("POST", "", {"name": "x", "team": "suport"}, 400, "Did you mean `support`"),
        ("POST", "", {"name": "x", "budjet": 1}, 400, "Did you mean `budget`"),
        ("POST", "", {"name": "x", "team": "interns", "routes": ["chat"]}, 400, "team's"),
        ("POST", "", {"name": ".."}, 400, "URL"),
        ("PATCH", "/app", {}, 400, "at least one term"),
        ("PATCH", "/app", {"routes": ["chatt"]}, 400, "no route is named"),
        ("PATCH", "/app", {"budget": "20"}, 400, "such as 20/month"),
        ("PATCH", "/app", {"budget": "-1/day"}, 400, "at least 0"),
        ("PATCH", "/app", {"budget": "NaN/day"}, 400, "at least 0"),
        ("PATCH", "/app", {"expires": "2020-01-01"}, 400, "in the future"),
        ("PATCH", "/app", {"expires": "90"}, 400, "such as 90d"),
        ("PATCH", "/app", {"requests_per_minute": 0}, 400, "at least 1"),
        ("POST", "/app/rotate", {"grace": "soon"}, 400, "such as 1h"),
    ]:
        assert cause in refusal(call(gateway, method, f"/admin/keys{path}", body=body), status), body
    failed = command(gateway, "keys", "add", "x", "--budget", "lots", succeeds=False)
    assert failed.stdout == "" and "such as 20/month" in failed.stderr
    assert len(read(gateway, "/admin/audit")["changes"]) == 1


def test_any_key_can_expire_and_one_of_the_config_can_be_a_hash(serve, backend):
    def listed(name, more=""):
        return f"{{name: {name}, key_sha256: '{hashlib.sha256(name.encode()).hexdigest().upper()}', {more}}}"

    keys = [listed("kept", "expires: 2999-01-01"), listed("old", "expires: 2020-06-30"), listed("leaving")]
    gateway = serve(config(backend, f"api_keys: [{', '.join(keys)}]"))
    assert chat(gateway, "kept").status_code == 200
    assert refusal(chat(gateway, "old"), 401) == "The key expired at 2020-06-30T00:00:00Z."
    assert chat(gateway, hashlib.sha256(b"kept").hexdigest()).status_code == 401
    brief = add_key(gateway, "brief", expires="1s")
    becomes(gateway, brief, 401)
    assert "expired" in refusal(chat(gateway, brief), 401)

    gateway.config.write_text(config(backend, f"api_keys: [{keys[0]}]", "mistake: true"))
    becomes(gateway, "leaving", 401)
    assert chat(gateway, "kept").status_code == 200, "although the edit is refused"


def test_a_key_fails_closed_when_the_config_loses_what_it_names(gateway, backend):
    of_team, with_budget = add_key(gateway, "a", team="interns"), add_key(gateway, "b", budget="5/day")
    limited = add_key(gateway, "c", routes=["cheap"])
    edited = config(backend, "api_keys: [{name: web, key: web-key}]", "ledger: off").replace("name: cheap", "name: low")
    gateway.config.write_text(edited)
    becomes(gateway, of_team, 403)
    assert "its team `interns` is not in `server.teams`" in refusal(chat(gateway, of_team), 403)
    assert "ledger" in refusal(chat(gateway, with_budget), 403)
    assert refusal(chat(gateway, limited, "cheap"), 403) and backend.requests == []


def test_the_first_key_closes_a_gateway_and_revoking_the_last_does_not_open_it(serve, backend):
    gateway = serve(config(backend, "").replace(f"admin_key: {ADMIN}, ", ""))
    assert "Set `server.admin_key` first" in refusal(call(gateway, "POST", "/admin/keys", body={"name": "a"}), 409)
    assert chat(gateway, None).status_code == 200
    assert "every client needs one" in command(gateway, "keys", "add", "a").stderr
    becomes(gateway, None, 401)
    assert refusal(call(gateway, "GET", "/admin/traffic", None), 403)
    command(gateway, "keys", "revoke", "a")
    assert chat(serve(gateway.config, gateway.store), None).status_code == 401


def test_replicas_that_write_at_once_lose_no_key_and_give_no_name_twice(serve, gateway):
    replicas = [gateway, serve(gateway.config, gateway.store)]

    def add(number):
        return call(replicas[number % 2], "POST", "/admin/keys", body={"name": f"key-{number // 2}"})

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(add, range(80)))
    assert sorted(reply.status_code for reply in replies) == [201] * 40 + [409] * 40
    for replica in replicas:
        for reply in filter(lambda it: it.status_code == 201, replies):
            becomes(replica, reply.json()["key"], 200)


def test_a_start_goes_by_the_summary_and_never_past_a_lost_revocation(launch, serve, gateway, tmp_path):
    keys = [add_key(gateway, f"key-{number}") for number in range(501)]
    for number in [0, 1]:
        call(gateway, "DELETE", f"/admin/keys/key-{number}")
    gateway.stop()

    def spoiled(name, pattern, spoil):
        store = shutil.copytree(gateway.store, tmp_path / name)
        [file] = store.glob(f"changes/{pattern}")
        spoil(file)
        return launch(gateway.config, store)

    for name, pattern in [("unread", "entries/*007.jsonl"), ("rebuilt", "summaries/*")]:
        again = spoiled(name, pattern, lambda file: file.write_text("damaged")).wait_until_ready()
        assert [chat(again, keys[number]).status_code for number in [0, 1, 6, 500]] == [401, 401, 200, 200]
    for cause, spoil in [
        ("is missing", lambda file: file.unlink()),
        ("is damaged", lambda file: file.write_text(file.read_text().replace("key-0", "key-9"))),
    ]:
        refused = spoiled(cause, "entries/*502.jsonl", spoil)
        assert not refused.has_started() and cause in refused.log_file.read_text()


def test_with_its_folder_gone_known_keys_work_and_no_change_is_acknowledged(gateway, tmp_path):
    kept, revoked = add_key(gateway, "kept"), add_key(gateway, "revoked")
    call(gateway, "DELETE", "/admin/keys/revoked")
    (gateway.store / "changes").rename(tmp_path / "away")
    assert "not confirmed" in refusal(call(gateway, "DELETE", "/admin/keys/kept"), 503)
    assert [chat(gateway, key).status_code for key in [kept, revoked]] == [200, 401]
    (tmp_path / "away").rename(gateway.store / "changes")
    assert call(gateway, "DELETE", "/admin/keys/kept").status_code == 200


def test_on_s3_keys_reach_every_replica_and_outlast_an_outage(launch, serve, backend, s3):
    faults = {}
    with Link(s3, lambda kind: faults.pop(kind, None) or faults.get("all")) as link:

        def start(how=serve):
            return how(config(backend, TEAMS), "s3://bucket/prefix", **link.environment)

        one, another = start(), start()
        faults["PUT", "changes"] = "a lost reply"
        reply = call(one, "POST", "/admin/keys", body={"name": "unsure"})
        assert link.spoiled == 1 and reply.status_code in [201, 503]
        kept, revoked = add_key(one, "kept"), add_key(another, "revoked")
        becomes(another, kept, 200)
        becomes(one, revoked, 200)
        command(one, "keys", "revoke", "revoked", environment=link.environment)
        for replica in [one, another]:
            becomes(replica, revoked, 401)

        faults["all"] = "an error"
        eventually(lambda: "known keys go on working" in one.log_file.read_text(), "the outage is noticed")
        assert [chat(one, key).status_code for key in [kept, revoked, "web-key"]] == [200, 401, 200]
        assert "not confirmed" in refusal(call(one, "POST", "/admin/keys", body={"name": "late"}), 503)
        assert not start(launch).has_started()
        faults.clear()
        again = start()
        assert [chat(again, key).status_code for key in [kept, revoked]] == [200, 401]
        assert [it["name"] for it in read(again, "/admin/keys")["keys"]] == ["kept", "unsure", "web"]
        for gateway in [one, another, again]:
            gateway.stop()
