"""Signing in to Bedrock, Vertex and Azure. Each cloud is a mock, which checks with that cloud's own library."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anthropic
import google.oauth2.credentials
import openai
import pytest
from conftest import POINTSMAN, eventually, user
from google import genai
from providers import KEY, Azure, Bedrock, BedrockChat, Chat, Say, VertexClaude, VertexGemini
from providers.clouds import REGION, Mantle
from providers.identities import CLIENT_SECRET, GOOGLE_SCOPE, Identities

CLOUDS = [Bedrock, VertexGemini, Azure]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def name(kind):
    return kind.name


def hello(_):
    return Say("Hello there.")


def alone(backend, more=""):
    return f"backends: {{m: {backend.config(more)}}}\nroutes: [{{name: a, backend: m}}]"


@pytest.fixture
def identities(tmp_path):
    started = Identities(tmp_path)
    yield started
    started.stop()


def token_for_sdk(backend):
    return backend.identities.issue_token({"client_secret": CLIENT_SECRET, "scope": GOOGLE_SCOPE})["access_token"]


@pytest.mark.parametrize("kind", [Bedrock, VertexClaude], ids=name)
def test_claude_is_asked_as_anthropics_sdk_asks_it(serve, provider, kind):
    backend = provider(kind, hello)
    gateway = serve(alone(backend, "prompt_cache: off"))
    if kind is Bedrock:
        direct = anthropic.AnthropicBedrock(base_url=backend.url, aws_region=REGION)
    else:
        site = {"project_id": "acme", "region": "global", "access_token": token_for_sdk(backend)}
        direct = anthropic.AnthropicVertex(base_url=f"{backend.url}/v1", **site)
    options = {"max_tokens": 99, "system": "Be brief.", "messages": user("Grüße"), "betas": ["context-1m-2025-08-07"]}
    options |= {"tools": [{"name": "weather", "input_schema": CITY}]}
    for streams in (False, True):
        for client, model in [
            (direct, backend.model),
            (anthropic.Anthropic(base_url=gateway.origin, api_key="x"), "auto"),
        ]:
            if streams:
                with client.beta.messages.stream(model=model, **options) as stream:
                    assert stream.get_final_text() == "Hello there."
            else:
                assert client.beta.messages.create(model=model, **options).content[0].text == "Hello there."
        assert backend.targets[-1] == backend.targets[-2] and backend.requests[-1] == backend.requests[-2]
        assert kind is Bedrock or backend.headers[-1]["anthropic-beta"] == backend.headers[-2]["anthropic-beta"]


def test_bedrocks_second_host_is_asked_as_anthropics_sdk_asks_it(serve, provider):
    backend = provider(Mantle, hello)
    settings = f"provider: bedrock, url: '{backend.host}', model: {backend.model}, prompt_cache: off"
    proxy = {"HTTP_PROXY": backend.server.origin, "NO_PROXY": "127.0.0.1"}
    proxy |= {name.lower(): value for name, value in proxy.items()}
    gateway = serve(f"backends: {{m: {{{settings}}}}}\nroutes: [{{name: a, backend: m}}]", **proxy)
    direct = anthropic.AnthropicBedrockMantle(base_url=f"{backend.server.origin}/anthropic", aws_region=REGION)
    for client, model in [(direct, backend.model), (anthropic.Anthropic(base_url=gateway.origin, api_key="x"), "auto")]:
        with client.messages.stream(model=model, max_tokens=99, messages=user("Grüße")) as stream:
            assert stream.get_final_text() == "Hello there."
    assert backend.targets[0] == backend.targets[1] and backend.requests[0] == backend.requests[1]


def test_gemini_is_asked_as_googles_sdk_asks_it(serve, provider):
    backend = provider(VertexGemini, hello)
    gateway = serve(alone(backend))
    direct = genai.Client(
        vertexai=True,
        project="acme",
        location="global",
        credentials=google.oauth2.credentials.Credentials(token_for_sdk(backend)),
        http_options={"base_url": backend.url, "api_version": "v1"},
    )
    config = {"system_instruction": {"parts": [{"text": "Be brief."}]}, "max_output_tokens": 99, "temperature": 0.5}
    options = {"model": backend.model, "contents": "Grüße", "config": config}
    messages = [{"role": "system", "content": "Be brief."}, *user("Grüße")]
    for streams in (False, True):
        pieces = (
            direct.models.generate_content_stream(**options) if streams else [direct.models.generate_content(**options)]
        )
        assert "".join(piece.text for piece in pieces) == "Hello there."
        assert gateway.say(messages, max_tokens=99, temperature=0.5, stream=streams) == "Hello there."
        assert backend.targets[-1] == backend.targets[-2] and backend.requests[-1] == backend.requests[-2]


@pytest.mark.parametrize("kind", CLOUDS, ids=name)
def test_tokens_that_expire_or_are_revoked_under_traffic_fail_no_request(serve, provider, identities, kind):
    identities.lifetime = 3
    backend = provider(kind, hello, signs_in_at=identities)
    gateway = serve(alone(backend, "retries: 0"), POINTSMAN_LOG="debug")

    def keep_asking(tokens):
        while len(identities.issued) < tokens:
            assert gateway.say("hi", stream=True) == "Hello there."
            time.sleep(0.02)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(keep_asking, [4] * 4))
        identities.lifetime = 3600
        list(pool.map(keep_asking, [len(identities.issued) + 1] * 4))
        gateway.say("hi")
        identities.revoke_all()
        assert list(pool.map(gateway.say, ["hi"] * 8)) == ["Hello there."] * 8
    # One sign-in serves all the requests that wait for it.
    assert len(identities.issued) <= 8 < len(backend.seen)
    shown = gateway.log_file.read_text() + gateway.fetch("/metrics") + gateway.fetch("/admin/status")
    assert not any(secret in shown for secret in [*identities.issued, CLIENT_SECRET])


@pytest.mark.parametrize("kind", [Bedrock, Azure], ids=name)
def test_a_token_is_renewed_before_it_expires(serve, provider, identities, kind):
    identities.lifetime = 20
    backend = provider(kind, hello, signs_in_at=identities)
    gateway = serve(alone(backend))
    eventually(lambda: gateway.say("hi") and len(identities.issued) > 1, "it is renewed")
    assert backend.refusals == []


@pytest.mark.parametrize("kind", CLOUDS, ids=name)
def test_a_failed_sign_in_goes_to_the_fallback_and_is_named(serve, provider, identities, kind):
    identities.is_down = True
    backend, spare = provider(kind, hello, signs_in_at=identities), provider(Chat, lambda _: Say("Spare."))
    gateway = serve(f"""
backends: {{m: {backend.config("fallback: [spare]")}, spare: {spare.config()}}}
routing: {{default: a}}
routes: [{{name: a, backend: m}}, {{name: only, backend: m, fallback: []}}]
""")
    assert gateway.say("hi") == "Spare."
    with pytest.raises(openai.InternalServerError, match="cannot sign in to (AWS|Google|Microsoft)"):
        gateway.say("hi", model="route/only")
    checked = subprocess.run([POINTSMAN, "check", "--live", "-c", gateway.config], capture_output=True, text=True)
    assert "FAILED: The gateway cannot sign in" in checked.stdout and "The cause: " in checked.stdout
    assert backend.requests == [] and CLIENT_SECRET not in checked.stdout + gateway.log_file.read_text()
    identities.is_down = False
    eventually(lambda: gateway.say("hi") == "Hello there.", "it has signed in")


def test_the_other_ways_in(serve, provider, identities, tmp_path, monkeypatch):
    start = partial(provider, script=hello, signs_in_at=identities)
    keys = identities.issue_aws_keys()
    (tmp_path / "profiles").write_text(
        "[work]\naws_access_key_id={AccessKeyId}\naws_secret_access_key={SecretAccessKey}\naws_session_token={Token}\n".format(
            **keys
        )
    )
    (tmp_path / "federated").write_text(CLIENT_SECRET)
    workload = {"AZURE_CLIENT_SECRET": "", "AZURE_FEDERATED_TOKEN_FILE": str(tmp_path / "federated")}
    for kind, environment, sign_ins in [
        (BedrockChat, {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "profiles"), "AWS_PROFILE": "work"}, 0),
        (Bedrock, {"AWS_BEARER_TOKEN_BEDROCK": KEY}, 0),
        (VertexClaude, identities.service_account(), 0),
        (Azure, workload | {"AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential"}, 1),
    ]:
        before = len(identities.issued)
        assert serve(alone(start(kind)), **environment).say("hi") == "Hello there.", kind.name
        assert len(identities.issued) == before + sign_ins, kind.name

    backend = start(VertexGemini)
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    (tmp_path / ".env").write_text(
        "GOOGLE_CLOUD_PROJECT=acme\n" + "".join(f"{key}={it}\n" for key, it in identities.google.items())
    )
    (tmp_path / "routes.yaml").write_text(alone(backend).replace(", project: acme", ""))
    assert serve(tmp_path / "routes.yaml").say("hi") == "Hello there."


def test_an_exception_in_bedrocks_stream_means_what_its_status_would(serve, provider):
    class Throttled(Bedrock):
        def write(self, *arguments):
            return [super().write(*arguments)[0], {"type": "throttlingException", "message": "Too many tokens"}]

    gateway = serve(alone(provider(Throttled, hello)))
    with pytest.raises(openai.RateLimitError, match="Too many tokens"):
        gateway.say("hi", stream=True)


@pytest.mark.parametrize("kind", [Bedrock, VertexClaude], ids=name)
def test_cache_marks_are_set_and_unknown_betas_are_left_out(serve, provider, kind):
    backend = provider(kind, hello)
    gateway = serve(alone(backend))
    gateway.say([{"role": "system", "content": "Be brief."}, *user("hi")])
    assert "cache_control" in backend.requests[-1]["messages"][-1]["content"][-1]
    messages = anthropic.Anthropic(base_url=gateway.origin, api_key="unused").beta.messages.with_raw_response
    reply = messages.create(model="auto", max_tokens=9, messages=user("hi"), betas=["no-such-2027-01-01"])
    assert reply.headers["x-pointsman-dropped"] == "beta.no-such-2027-01-01" and backend.refusals == []


def test_a_backends_own_betas_go_into_bedrocks_body_and_its_own_headers_are_signed(serve, provider):
    backend = provider(Bedrock, hello)
    serve(alone(backend, "headers: {anthropic-beta: 'a-1, b-2', x-amzn-bedrock-trace: ENABLED}")).say("hi")
    assert backend.requests[-1]["anthropic_beta"] == ["a-1", "b-2"]
    assert "x-amzn-bedrock-trace" in backend.headers[-1]["authorization"]


def test_an_authority_that_cannot_be_reached_is_named_as_the_cause(serve, provider):
    gateway = serve(alone(provider(Azure, hello)), AZURE_AUTHORITY_HOST="https://127.0.0.1:1")
    with pytest.raises(openai.InternalServerError):
        gateway.say("hi")
    eventually(lambda: "Connection refused" in gateway.log_file.read_text(), "the cause is logged", 10)


def test_a_clients_model_name_cannot_lead_to_another_path(serve, provider):
    backend = provider(Bedrock, hello)
    gateway = serve(alone(backend, "api: messages").replace(f"model: '{backend.model}', ", ""))
    assert gateway.say("hi", model=backend.model) == "Hello there."
    with pytest.raises(openai.NotFoundError):
        gateway.say("hi", model="../../guardrails?x=")
    assert backend.targets[-1] == "/model/..%2F..%2Fguardrails%3Fx%3D/invoke"


def test_each_cloud_has_its_usual_address(serve):
    expected = {
        "provider: bedrock, region: eu-west-1, model: claude-opus-5": "bedrock-runtime.eu-west-1.amazonaws.com",
        "provider: bedrock, model: qwen.qwen3-32b-v1:0": "bedrock-runtime.us-west-2.amazonaws.com",
        "provider: vertex, project: 1234, model: gemini-3-pro": "aiplatform.googleapis.com",
        "provider: vertex, project: a, region: us-east5, model: claude-opus-5": "us-east5-aiplatform.googleapis.com",
    }
    backends = ", ".join(f"b{n}: {{{settings}}}" for n, settings in enumerate(expected))
    gateway = serve(f"backends: {{{backends}}}\nroutes: [{{name: a, reply: hi}}]", AWS_REGION="us-west-2")
    origins = [each["replicas"][0]["origin"] for each in json.loads(gateway.fetch("/admin/status"))["backends"]]
    assert origins == [f"https://{host}" for host in expected.values()]
