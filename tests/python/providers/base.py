"""What all the stand-ins share."""

import base64
import hashlib
import json
import re
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pydantic
from sdk_types import problem

KEY = "the-providers-key"
PROMPT, CACHED, WRITTEN, THOUGHT = 100, 60, 20, 5


@dataclass
class Seen:
    system: str = ""
    texts: list = field(default_factory=list)
    images: list = field(default_factory=list)
    results: list = field(default_factory=list)
    tools: list = field(default_factory=list)
    schema: dict | None = None
    thinks: bool = False
    # How many pieces of its own reasoning came back.
    own_state: int = 0


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    thought: str = ""
    # "rate", "overflow" or "down".
    error: str = ""
    # Seconds of silence in a stream: after its first event, and after the first half of its text.
    delay: float = 0
    pause: float = 0
    # What a model of Responses says before its answer.
    commentary: str = ""


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def need(holds, message, status=400):
    if not holds:
        raise Refusal(message, status)


def typed(body, kind):
    wrong = problem({key: value for key, value in body.items() if key != "stream"}, kind)
    need(not wrong, wrong)


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        named = [it for key in ("properties", "$defs") for it in schema.get(key, {}).values()]
        listed = [it for key in ("anyOf", "oneOf", "allOf") for it in schema.get(key, [])]
        for inner in [*named, *listed, schema.get("items"), schema.get("additionalProperties")]:
            yield from subschemas(inner)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class Quiet(BaseHTTPRequestHandler):
    def begin(self, status, content_type, length=None):
        self.send_response(status)
        self.send_header("content-type", content_type)
        if length:
            self.send_header("content-length", length)
        self.end_headers()

    def reply(self, status, body):
        text = json.dumps(body).encode()
        self.begin(status, "application/json", len(text))
        self.wfile.write(text)

    def log_message(self, *_):
        pass


class Provider:
    """`is_strict` is off only for the requests of real agents, which use fields that no SDK has yet."""

    stream_type, credentials, environment = "text/event-stream", f"api_key: {KEY}", {}

    def __init__(self, script, is_strict=True, model=None):
        self.script, self.is_strict, self.secret = script, is_strict, uuid.uuid4().hex
        self.model = model or self.model
        self.requests, self.headers, self.targets, self.seen, self.refusals = [], [], [], [], []
        provider = self

        class Handler(Quiet):
            def do_POST(self):
                provider.handle(self, self.rfile.read(int(self.headers["content-length"])))

        self.server = Server(Handler)
        self.url = self.server.origin + self.version

    def config(self, more="", credentials=None):
        credentials = credentials or self.credentials
        settings = filter(None, [f"url: '{self.url}'", credentials, self.settings, f"model: '{self.model}'", more])
        return f"{{{', '.join(settings)}}}"

    @property
    def generation(self):
        major, minor = re.search(r"(?<=-)(\d)(?:[-.](\d)\b)?", self.model).groups("0")
        return int(major), int(minor)

    def handle(self, call, raw):
        body = json.loads(raw)
        self.requests.append(body)
        self.headers.append(call.headers)
        self.targets.append(call.path)
        try:
            need(call.path.removeprefix(self.version) in self.paths, f"no such path: {call.path}", 404)
            self.authenticate(call, raw)
            body = self.unwrapped(call, body)
            seen = self.read(body, call.headers)
            self.seen.append(seen)
            say = self.script(seen)
            if say.error:
                status = {"rate": 429, "overflow": 400, "down": 500}[say.error]
                reply = self.error(status, self.overflow if status == 400 else "Try again later.")
            else:
                status, reply = 200, self.write(say, body.get("stream") or "alt=sse" in call.path, body)
        except (Refusal, pydantic.ValidationError) as refusal:
            self.refusals.append(str(refusal))
            status = getattr(refusal, "status", 400)
            reply = self.error(status, str(refusal))
        if isinstance(reply, dict):
            call.reply(status, reply)
        else:
            self.stream(call, reply, say)

    def authenticate(self, call, _):
        need(call.headers[self.key_header] in (KEY, f"Bearer {KEY}"), "no key", 401)

    def unwrapped(self, _, body):
        return body

    def stream(self, call, events, say):
        call.begin(200, self.stream_type)
        half = json.dumps(say.text[: len(say.text) // 2])
        middle = next((n for n, event in enumerate(events) if half in json.dumps(event)), 0)
        for n, event in enumerate(events):
            call.wfile.write(self.frame(event))
            time.sleep(say.delay * (n == 0) + say.pause * (n == middle))

    def frame(self, event):
        if isinstance(event, str):
            return f"data: {event}\n\n".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def sign(self, text):
        return base64.b64encode(hashlib.sha256((self.secret + text).encode()).digest()).decode()

    def error(self, status, message):
        code = "context_length_exceeded" if message == self.overflow and self.protocol == "responses" else None
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": code}}
