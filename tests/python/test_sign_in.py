"""Tokens and roles, against a real OpenID Connect server on loopback. The model is scripted."""

import base64
import hmac
import json
import re
import time

import jwt
import pytest
from company import ADMIN, Provider, add_key, call, chat, command, config, costs, new_signing_key, read, refusal
from conftest import CHECKOUT, user
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from scripted import calls, results

TEAMS = "teams: {support: {each_user: {budget: {amount: 2, per: week}}}}, user_headers: [x-user]"


@pytest.fixture
def provider(spawn, tmp_path):
    return Provider(spawn, tmp_path).start()


@pytest.fixture
def backend(model):
    return model(lambda _: "hi")


@pytest.fixture
def gateway(serve, backend, provider):
    return serve(config(backend, f"{provider.settings()}, {TEAMS}", "ledger: {record: {}}"))


def test_a_token_stands_for_its_user_and_their_team(gateway, provider):
    client = gateway.client.with_options(api_key=provider.issue())
    assert client.chat.completions.create(model="auto", messages=user("hi")).choices[0].message.content == "hi"
    token = provider.token("agent")
    replies = [chat(gateway, token, headers={"x-user": f"other-{n}"}, user=f"other-{n}") for n in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert costs(gateway, "team,user") == {"support/agent@acme.example": 2, "support/robot": 1}
    usage = read(gateway, "/v1/usage?user=robot", token)
    assert (usage["user"]["name"], usage["user"]["budget"]["remaining"]) == ("agent@acme.example", 0)
    assert "teams" in refusal(chat(gateway, provider.token("stranger")), 403)
    assert refusal(chat(gateway, None), 401)
    shown = gateway.log_file.read_text() + call(gateway, "GET", "/metrics").text
    assert "agent@" not in shown and token.split(".")[2] not in shown
    gateway.stop()
    replay = json.loads(command(gateway, "replay", gateway.config, "--json").stdout)
    assert (replay["requests"], replay["changed"]) == (3, 0)


def test_a_token_that_is_wrong_in_any_way_gets_401(gateway, provider, backend):
    def encoded(part):
        return (
            base64.urlsafe_b64encode(part if isinstance(part, bytes) else json.dumps(part).encode())
            .strip(b"=")
            .decode()
        )

    now, claims = int(time.time()), provider.claims("admin")
    public = provider.keys["first"].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    confused = f"{encoded({'alg': 'HS256', 'kid': 'first'})}.{encoded(claims)}"
    head, _, signature = provider.token("agent").split(".")
    for token, cause in [
        (provider.token("admin", exp=now - 2), "has expired"),
        (provider.token("admin", exp=None), "no usable `exp`"),
        (provider.token("admin", exp="never"), "no usable `exp`"),
        (provider.token("admin", nbf=now + 600), "not valid yet"),
        (provider.issue("another-service"), "another audience"),
        (provider.token("admin", aud=None), "no usable `aud`"),
        (provider.token("admin", aud=[]), "another audience"),
        (provider.token("admin", iss="https://login.other.example"), ""),
        (provider.token("admin", iss=None), ""),
        (provider.token("admin", email_verified=False), "not verified"),
        (jwt.encode(claims, None, "none"), "not signed"),
        (f"{confused}.{encoded(hmac.digest(public, confused.encode(), 'sha256'))}", "not signed"),
        (f"{head}.{encoded(claims)}.{signature}", "not signed"),
        (provider.token("admin", new_signing_key()), "not signed"),
        (provider.token("admin", new_signing_key(), "unknown"), "not signed"),
    ]:
        assert cause in refusal(chat(gateway, token), 401)
        assert cause in refusal(call(gateway, "GET", "/admin/status", token), 401)
    assert "another audience" in refusal(chat(gateway, provider.token("admin", aud="console")), 401)
    assert backend.requests == []
    assert chat(gateway, provider.token("admin", aud=["other", "pointsman"], nbf=now + 30)).status_code == 200


def test_the_providers_keys_may_rotate_and_one_that_is_down_lets_nobody_in(serve, gateway, provider):
    old = provider.token("admin")
    assert chat(gateway, old).status_code == 200
    provider.keys = {"second": new_signing_key()}
    provider.start()
    assert chat(gateway, provider.issue()).status_code == 200
    assert refusal(chat(gateway, old), 401)

    provider.stop()
    assert refusal(chat(gateway, provider.token("admin", new_signing_key(), "third")), 401)
    fresh, token = serve(gateway.config, gateway.store), provider.token("admin", kid="second")
    for reply in [chat(fresh, token), call(fresh, "GET", "/admin/status", token)]:
        assert "provider cannot be asked" in refusal(reply, 503)
    assert chat(fresh, add_key(fresh, "app")).status_code == 200, "keys do not need the provider"
    provider.start()
    assert chat(fresh, token).status_code == 200


def test_claims_can_be_named_and_nested_and_a_role_given_to_an_address(serve, backend, provider):
    settings = provider.settings("claims: {user: name, teams: realm.roles}").replace("[finance]", "[Cfo@acme.example]")
    gateway = serve(config(backend, settings))

    def role(**claims):
        return read(gateway, "/admin/session", provider.token("admin", **claims))["role"]

    assert [role(name="a", realm={"roles": "platform"}), role(name="cfo@acme.example")] == ["admin", "viewer"]
    assert role(name="platform") == "user"
    assert "no `name`" in refusal(chat(gateway, provider.token("admin")), 401)


def test_people_share_no_stored_response_or_cached_answer(serve, backend, provider):
    gateway = serve(config(backend, provider.settings()).replace("backend: large}", "backend: large, cache: {}}"))
    one, another = provider.token("agent"), provider.token("viewer")
    assert [chat(gateway, it).headers["x-pointsman-cache"] for it in [one, one, another]] == ["miss", "hit", "miss"]
    reply = call(gateway, "POST", "/v1/responses", one, {"input": "my okapi"})
    path = f"/v1/responses/{reply.json()['id']}"
    assert [call(gateway, "GET", path, it).status_code for it in [one, another]] == [200, 404]
    assert refusal(
        call(gateway, "POST", "/v1/responses", another, {"input": "?", "previous_response_id": path[14:]}), 400
    )
    assert "1 stored response" in command(gateway, "forget", "--request", reply.headers["x-request-id"]).stdout


def test_neither_a_token_nor_a_stored_key_goes_on_as_the_clients_own(serve, backend, provider):
    own = f"{{own: {{url: '{backend.url}', auth: client}}}}"
    gateway = serve(
        f"server: {{admin_key: {ADMIN}, {provider.settings()}}}\nbackends: {own}\nroutes: [{{name: a, backend: own}}]"
    )
    for credential in [provider.token("agent"), add_key(gateway, "app")]:
        assert chat(gateway, credential, model="m").status_code != 200
        assert chat(gateway, "own-key", headers={"x-pointsman-key": credential}, model="m").status_code == 200
    assert [headers["authorization"] for headers in backend.headers] == ["Bearer own-key"] * 2


def test_a_tool_is_bound_to_the_person_and_never_to_the_name_that_all_tokens_share(serve, model, provider):
    service = model(lambda _: "unused")
    asking = model(lambda request: "Done." if results(request) else calls(("by_user", {}), ("by_key", {})))
    tools = "".join(
        f"  by_{by}: {{description: Looks up, http: {{url: '{service.url}'}}, bind: {{whose: key.{field}}}}}\n"
        for by, field in [("user", "user"), ("key", "name")]
    )
    routes = "routes: [{name: a, backend: m, tools: [by_user, by_key]}]"
    gateway = serve(
        f"server: {{{provider.settings()}}}\nbackends: {{m: {{url: '{asking.url}'}}}}\ntools:\n{tools}{routes}"
    )
    assert chat(gateway, provider.token("agent"), user="other").status_code == 200
    assert service.requests == [{"whose": "agent@acme.example"}]


EVERYONE = {"nobody", "a client's key", "the admin key", "admin", "viewer", "agent"}
CLIENTS = {"a client's key", "admin", "agent"}
ADMINS = {"the admin key", "admin"}
VIEWERS = ADMINS | {"viewer"}
SIGNED_IN = VIEWERS | {"agent"}
# Who gets past the door of each row of the gateway's ENDPOINTS. `agent` is a plain user, and `viewer` is in no team.
ALLOWED = {
    **{
        f"POST {path}": CLIENTS
        for path in """/chat/completions /responses /messages /messages/count_tokens /embeddings /responses/compact
        /audio/transcriptions /audio/translations /audio/speech /images/generations /images/edits /rerank /v2/rerank
        /moderations /completions /feedback /v1/route""".split()  # noqa: SIM905
    },
    **dict.fromkeys(["GET /responses/x", "DELETE /responses/x", "GET /usage"], CLIENTS),
    **{f"{method} {path}": CLIENTS for method in ["GET", "HEAD"] for path in ["/models", "/models/x"]},
    **{
        f"{method} {path}": EVERYONE
        for method in ["GET", "HEAD"]
        for path in ["/ui", "/ui/x", "/metrics", "/healthz", "/api/hello", "/readyz"]
    },
    **dict.fromkeys(["GET /ui/sign-in", "POST /ui/sign-in"], EVERYONE),
    **dict.fromkeys(["GET /admin/session", "GET /admin/spend", "GET /admin/keys"], SIGNED_IN),
    **dict.fromkeys(["GET /admin/status", "GET /admin/comparisons"], VIEWERS),
    **{f"GET /admin/{it}": ADMINS for it in ["routes", "decisions", "traffic", "review", "examples", "audit", "x"]},
    **{f"POST /admin/{it}": ADMINS for it in ["replay", "route", "chat", "examples", "keys", "keys/x/rotate"]},
    **dict.fromkeys(["DELETE /admin/examples/x", "PATCH /admin/keys/x", "DELETE /admin/keys/x"], ADMINS),
}


def endpoints():
    source = (CHECKOUT / "src/server/endpoint.rs").read_text()
    table = source.split("const ENDPOINTS")[1].split("\n];")[0]
    rows = re.findall(r'\((\w+)\("([^"]*)"(?:, "([^"]*)")?\), "([^"]*)"', table)
    assert len(rows) == len(re.findall(r"(?m)^    \(", table)), "every row is understood"
    for kind, start, end, methods in rows:
        path = start if kind in ["Api", "Exact"] else f"{start}x{end}"
        yield from (f"{method} {path}" for method in (methods or "GET").split(", "))


def test_every_endpoint_lets_in_just_the_roles_of_its_row(serve, backend, provider):
    server = f"{provider.settings()}, teams: {{support: }}, log_text: true"
    gateway = serve(config(backend, server, "ledger: {record: {}}"))
    assert set(endpoints()) == ALLOWED.keys()
    credentials = {"nobody": None, "a client's key": add_key(gateway, "app"), "the admin key": ADMIN}
    credentials |= {person: provider.token(person) for person in ["admin", "viewer", "agent"]}
    chat(gateway, credentials["a client's key"], "my okapi is ill")
    call(gateway, "POST", "/admin/examples", body={"text": "my okapi is well", "route": "cheap"})
    with_text = set()
    for endpoint, allowed in ALLOWED.items():
        method, path = endpoint.split()
        body = {"messages": user("hello")} if method in ["POST", "PATCH"] else None
        replies = {role: call(gateway, method, path, key, body) for role, key in credentials.items()}
        assert {role for role, it in replies.items() if it.status_code not in [401, 403]} == allowed, endpoint
        assert all(it.status_code < 500 and it.status_code != 405 for it in replies.values()), endpoint
        with_text |= {role for role, it in replies.items() if "okapi" in it.text}
    assert with_text == ADMINS


def test_a_user_sees_only_their_own_and_each_change_names_its_admin(gateway, provider):
    admin, viewer, agent = (provider.token(person) for person in ["admin", "viewer", "agent"])
    for name, holder in [("laptop", "agent@acme.example"), ("other", "other@acme.example")]:
        made = call(gateway, "POST", "/admin/keys", admin, {"name": name, "user": holder, "budget": "9/day"})
        chat(gateway, made.json()["key"])
    chat(gateway, agent)
    assert costs(gateway, "user", viewer) == {"agent@acme.example": 2, "other@acme.example": 1}
    assert costs(gateway, "user", agent) == {"agent@acme.example": 2}
    assert costs(gateway, "key", agent) == {"laptop": 1, "(signed in)": 1}
    assert [len(read(gateway, "/admin/spend", it)["budgets"]) for it in [viewer, agent]] == [2, 0]
    keys = [[key["name"] for key in read(gateway, "/admin/keys", it)["keys"]] for it in [admin, viewer, agent]]
    assert keys == [["laptop", "other"], [], ["laptop"]]
    assert ["laptop" in call(gateway, "GET", "/metrics", it).text for it in [viewer, agent]] == [True, False]

    example = call(gateway, "POST", "/admin/examples", admin, {"text": "an okapi", "route": "cheap"}).json()
    call(gateway, "DELETE", f"/admin/examples/{example['id']}", admin)
    changes = read(gateway, "/admin/audit")["changes"]
    assert [it["action"] for it in changes] == ["remove_examples", "add_examples", "add_key", "add_key"]
    assert {it["by"] for it in changes} == {"admin@acme.example"} and "okapi" not in str(changes)
