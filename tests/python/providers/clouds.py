"""The protocols as Bedrock, Vertex and Azure wrap them."""

import base64
import json
import struct
import zlib

from . import identities
from .base import need
from .chat import ChatProtocol
from .gemini import Gemini
from .messages import Messages
from .responses import OpenAI

REGION = "eu-west-1"
VERTEX_PATH = "/v1/projects/acme/locations/global/publishers"
# Flags that Claude Code sends, and that its users have seen the clouds refuse.
UNKNOWN_BETAS = ("prompt-caching-scope", "advanced-tool-use", "redact-thinking", "oauth", "advisor-tool", "no-such")


def aws_frame(payload, **headers):
    head = b""
    for name, value in headers.items():
        name = ":" + name.replace("_", "-")
        head += struct.pack(f"!B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(head) + len(body), len(head))
    frame = prelude + struct.pack("!I", zlib.crc32(prelude)) + head + body
    return frame + struct.pack("!I", zlib.crc32(frame))


class Cloud:
    version, credentials = "", ""

    def __init__(self, script, signs_in_at=None, **options):
        self.identities = signs_in_at or identities.shared()
        self.environment = getattr(self.identities, self.cloud)
        super().__init__(script, **options)


class OnAws(Cloud):
    cloud, service, settings = "aws", "bedrock", f"provider: bedrock, region: {REGION}"

    def authenticate(self, call, body):
        if call.headers.get("authorization", "").startswith("Bearer "):
            self.key_header = "authorization"
            return super().authenticate(call, body)
        self.identities.check_signature(call, body, self.service, REGION)


class OnGoogle(Cloud):
    cloud, settings = "google", "provider: vertex, project: acme"

    def authenticate(self, call, _):
        self.identities.check_token(call.headers, identities.GOOGLE_SCOPE)


class WrappedClaude(Messages):
    def moved_out(self, body, own_version, flags):
        need(body.get("anthropic_version") in (own_version, "2026-10-21"), "anthropic_version: Invalid API version")
        need("model" not in body and "cache_control" not in body, "Extra inputs are not permitted")
        need(not any(flag.strip().startswith(UNKNOWN_BETAS) for flag in flags), "invalid beta flag")
        self.check_version(body["anthropic_version"], body)
        return {key: it for key, it in body.items() if not key.startswith("anthropic_")} | {"model": self.model}


class Bedrock(OnAws, WrappedClaude):
    name, model = "bedrock", "eu.anthropic.claude-opus-5-v1:0"
    stream_type, overflow = "application/vnd.amazon.eventstream", "Input is too long for requested model."

    @property
    def paths(self):
        return [f"/model/{self.model}/{verb}" for verb in ("invoke", "invoke-with-response-stream")]

    def unwrapped(self, call, body):
        need("stream" not in body, "stream: Extra inputs are not permitted")
        streams = call.path.endswith("stream")
        return self.moved_out(body, "bedrock-2023-05-31", body.get("anthropic_beta", [])) | {"stream": streams}

    def frame(self, event):
        if event["type"].endswith("Exception"):
            return aws_frame({"message": event["message"]}, exception_type=event["type"], message_type="exception")
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode(), "p": "abc"}
        return aws_frame(payload, event_type="chunk", content_type="application/json", message_type="event")

    def error(self, _, message):
        return {"message": message}


class BedrockChat(OnAws, ChatProtocol):
    name, model, paths = "bedrock-chat", "openai.gpt-oss-120b-1:0", ["/openai/v1/chat/completions"]


class Mantle(OnAws, Messages):
    """Bedrock's second host. The gateway knows it by its name, so this takes its requests as a proxy."""

    name, model, service, version = "mantle", "anthropic.claude-opus-5", "bedrock-mantle", "/anthropic/v1"
    host = f"http://bedrock-mantle.{REGION}.invalid"

    def handle(self, call, raw):
        call.path = call.path.removeprefix(self.host)
        super().handle(call, raw)


class VertexClaude(OnGoogle, WrappedClaude):
    name, model = "vertex-claude", "claude-haiku-4-5@20251001"

    @property
    def paths(self):
        return [f"{VERTEX_PATH}/anthropic/models/{self.model}:{verb}" for verb in ("rawPredict", "streamRawPredict")]

    def unwrapped(self, call, body):
        need(bool(body.get("stream")) == call.path.endswith("streamRawPredict"), "`stream` does not fit the method")
        return self.moved_out(body, "vertex-2023-10-16", call.headers.get("anthropic-beta", "").split(","))


class VertexGemini(OnGoogle, Gemini):
    name = "vertex-gemini"

    @property
    def paths(self):
        return [f"{VERTEX_PATH}/google{path}" for path in super().paths]

    def read(self, body, headers):
        for part in (part for content in body["contents"] for part in content["parts"]):
            need("id" not in part.get("functionCall", {}) | part.get("functionResponse", {}), 'Unknown name "id"')
        return super().read(body, headers)


class Azure(Cloud, OpenAI):
    name, cloud, settings, credentials = "azure", "azure", "provider: azure", "auth: entra"
    model, paths = "gpt-5.5", [f"/openai/v1{path}" for path in OpenAI.paths]

    def authenticate(self, call, _):
        self.identities.check_token(call.headers, identities.AZURE_SCOPE)
