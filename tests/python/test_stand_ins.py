"""The stand-ins themselves, called directly. A stand-in that refused nothing would prove nothing."""

import json
import urllib.error
import urllib.request

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from conftest import user
from providers import KEY, Bedrock, Chat, Grok, Messages, Mistral, OpenAI, Say, VertexGemini
from providers.clouds import REGION
from providers.identities import AZURE_SCOPE, CLIENT_SECRET, GOOGLE_SCOPE, Identities

TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "abc123XYZ", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
}
RESULT = {"role": "tool", "tool_call_id": "abc123XYZ", "content": "ok"}
FILE = user([{"type": "file", "file": {"file_data": "data:application/pdf;base64,AAAA"}}])
SCHEMA = {"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": {"oneOf": []}}}
LIST = [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": {"type": "array"}}}}}]


def post(url, body, headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.status, refusal.read().decode()


def as_output(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("kind", "model", "fields", "words"),
    [
        (OpenAI, None, {"tools": TOOLS}, "use /v1/responses"),
        (OpenAI, "gpt-5.3-codex", {}, "only supported in v1/responses"),
        (OpenAI, "gpt-5.5", {"stop": "x"}, "'stop' is not supported"),
        (OpenAI, "gpt-5.5", {"temperature": 0.2}, "'temperature' is not supported"),
        (OpenAI, "gpt-5.5", {"tools": LIST}, "missing items"),
        (OpenAI, "gpt-5.5", {"response_format": SCHEMA}, "'oneOf' is not permitted"),
        (Grok, None, {"stop": "x"}, "not supported on this model: stop"),
        (Chat, None, {"tools": TOOLS, "messages": [{"role": "assistant", "content": "Hi."}]}, "passed back"),
        (Chat, None, {"response_format": SCHEMA}, "unavailable"),
        (Chat, None, {"messages": FILE}, "unknown variant"),
        (Mistral, None, {"messages": FILE}, "file_id"),
        (Mistral, None, {"messages": [CALL, RESULT, *user("hi")]}, "after role 'tool'"),
        (Messages, None, {"stop_sequences": ["\n"]}, "non-whitespace"),
        (Messages, None, {"metadata": {"user_id": "a@example.com"}}, "email"),
        (Messages, None, {"frequency_penalty": 1}, "frequency_penalty"),
        (Messages, None, {"thinking": {"type": "adaptive"}}, "adaptive"),
        (Messages, None, {"temperature": 0.2}, "Extra inputs"),
        (Messages, None, {"tools": [{"name": "f", "input_schema": {"anyOf": []}}]}, "at the top level"),
        (Messages, None, as_output({"type": "string", "format": "color"}), "format is not supported"),
        (Messages, None, as_output({"type": "object", "additionalProperties": {"type": "integer"}}), "set to false"),
    ],
)
def test_it_refuses_what_its_provider_does(provider, kind, model, fields, words):
    backend = provider(kind, lambda _: Say("Fine."), model=model)
    path, needed = ("/messages", {"max_tokens": 9}) if kind is Messages else ("/chat/completions", {})
    headers = {kind.key_header: KEY, "anthropic-version": "2026-10-21"}
    status, text = post(backend.url + path, {"model": backend.model, "messages": user("hi")} | needed | fields, headers)
    assert 400 <= status < 500 and words in text, text


def test_the_clouds_refuse_what_is_altered_expired_or_for_another_use(provider, tmp_path):
    identities = Identities(tmp_path)
    bedrock, vertex = (
        provider(kind, lambda _: Say("Fine."), signs_in_at=identities) for kind in (Bedrock, VertexGemini)
    )
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": user("hi")}

    def ask_bedrock(region=REGION, sent=body):
        keys, _ = identities.aws_keys[identities.issue_aws_keys()["AccessKeyId"]]
        request = AWSRequest("POST", bedrock.url + bedrock.paths[0], data=json.dumps(body).encode())
        SigV4Auth(keys, "bedrock", region).add_auth(request)
        return post(request.url, sent, dict(request.headers))[0]

    def ask_vertex(scope=GOOGLE_SCOPE):
        token = identities.issue_token({"client_secret": CLIENT_SECRET, "scope": scope})["access_token"]
        contents = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
        return post(vertex.url + vertex.paths[0], contents, {"authorization": f"Bearer {token}"})[0]

    assert (ask_bedrock(), ask_bedrock("us-east-1"), ask_bedrock(sent=body | {"max_tokens": 8})) == (200, 403, 403)
    assert (ask_vertex(), ask_vertex(AZURE_SCOPE)) == (200, 401)
    identities.lifetime = -5
    assert (ask_bedrock(), ask_vertex()) == (403, 401)
    identities.stop()
