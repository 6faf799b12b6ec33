"""A card number is planted in each string of valid requests, and in attachments. The models are scripted."""

import base64
import contextlib
import copy
import io
import json
import random
import re
import threading
import urllib.error
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import lancedb
import pyarrow
import pytest
from attachments import ENCODINGS, FILES, attached, pdf
from conftest import eventually
from fpdf import FPDF
from PIL import Image

CARDS = ["4012888888881881", "4012 8888 8888 1881", "4012-8888-8888-1881"]
ANY_CARD = re.compile(r"8888\W?8888|8888_8888")
SCHEMA = {"type": "object", "title": "t", "properties": {"a": {"description": "d", "enum": ["e"]}}, "required": ["a"]}
LINK = "https://example.com/a.png"
REQUESTS = {
    "chat/completions": {
        "model": "auto",
        "messages": [
            {"role": "system", "content": "Be brief", "name": "n"},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": LINK, "detail": "low"}}]},
            {
                "role": "assistant",
                "reasoning_content": "r",
                "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": "b"}'}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": "result"},
            {"role": "user", "content": [{"type": "text", "text": "TOPIC"}]},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "description": "d", "parameters": SCHEMA}}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}},
        "prediction": {"type": "content", "content": "p"},
        "stop": ["s"],
        "user": "u",
        "metadata": {"m": "v"},
        "prompt_cache_key": "k",
    },
    "responses": {
        "model": "auto",
        "instructions": "Be brief",
        "input": [
            {
                "type": "reasoning",
                "id": "rs",
                "summary": [{"type": "summary_text", "text": "r"}],
                "encrypted_content": "e",
            },
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a": "b"}', "status": "completed"},
            {"type": "function_call_output", "call_id": "c", "output": "result"},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "TOPIC"}]},
        ],
        "tools": [{"type": "function", "name": "f", "description": "d", "parameters": SCHEMA}, {"type": "web_search"}],
        "text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}},
        "reasoning": {"effort": "low"},
        "safety_identifier": "u",
        "metadata": {"m": "v"},
    },
    "messages": {
        "model": "auto",
        "max_tokens": 9,
        "system": [{"type": "text", "text": "Be brief", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {
                        "type": "document",
                        "title": "t",
                        "source": {"type": "text", "media_type": "text/plain", "data": "d"},
                    }
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "r", "signature": "s"},
                    {"type": "redacted_thinking", "data": "e"},
                    {"type": "tool_use", "id": "c", "name": "f", "input": {"a": "b"}},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "result"}]},
            {"role": "assistant", "content": "Done"},
            {"role": "user", "content": "TOPIC"},
        ],
        "tools": [{"name": "f", "description": "d", "input_schema": SCHEMA}],
        "stop_sequences": ["s"],
        "metadata": {"user_id": "u"},
    },
}
TOPICS = ["hello there", "ask the crm", "read the docs"]


class Outside:
    """Stands for every model, encoder and tool that must not see the card, and keeps all that it is sent."""

    def __init__(self):
        self.seen = []
        outside = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"])).decode()
                outside.seen.append(f"{self.path} {self.headers} {body}")
                texts = json.loads(body).get("input", []) if "embeddings" in self.path else []
                data = [{"embedding": [random.Random(text).random() - 0.5 + at for at in range(8)]} for text in texts]
                reply = {"data": data, "choices": [{"message": {"content": "outside"}, "finish_reason": "stop"}]}
                self.send_response(200)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/v1"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()


@pytest.fixture
def outside():
    started = Outside()
    yield started
    started.server.shutdown()


def config(local, outside, documents):
    return f"""
server:
  log_text: true
  api_keys: [{{name: rich, key: rich}}, {{name: poor, key: poor, budget: {{amount: 0, per: day, then: chat}}}}]
ledger: {{record: {{}}}}
backends:
  local: {{url: {local}, fallback: [cloud], price: {{input: 0, output: 0}}}}
  cloud: {{url: {outside}, price: {{input: 1, output: 1}}}}
  trial: {{url: {outside}}}
  vectors: {{url: {outside}, model: v, price: {{input: 1, output: 0}}}}
encoder: {{backend: vectors, batch_size: 2048}}
tools: {{crm: {{http: {{url: {outside}/crm}}}}}}
knowledge: {{all: {{paths: {documents}}}}}
routing: {{default: chat, judge: {{backend: cloud, when: always, learn: true}}}}
routes:
  - {{name: chat, utterances: [hello], backend: cloud, shadow: {{backend: trial}}, cache: {{match: meaning}}}}
  - {{name: crm, when: {{keywords: crm}}, tools: [crm]}}
  - {{name: docs, when: {{keywords: docs}}, backend: cloud, knowledge: {{source: all}}}}
  - {{name: private, guard: true, when: {{contains: card}}, backend: local, on_error: chat}}
"""


def places(value, path=()):
    """The path to each string. One that ends in None is that of a new key."""
    if isinstance(value, str):
        yield path
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, step))
        if isinstance(value, dict):
            yield (*path, None)


def planted(request, path, chance):
    request = holder = copy.deepcopy(request)
    for step in path[:-1]:
        holder = holder[step]
    card, last = chance.choice(CARDS), path[-1]
    if last is None:
        holder[card] = "x"
    elif last == "arguments":
        holder[last] = json.dumps({"a": f"one\n{card}"})
    else:
        holder[last] = chance.choice([card, f"{holder[last]} {card}", f"{card}, {holder[last]}"])
    return request


def status_of(gateway, api, request, key="rich"):
    try:
        gateway.fetch(f"/v1/{api}", request, {"x-api-key": key})
    except urllib.error.HTTPError as error:
        return error.code
    return 200


def with_base64_opened(text):
    opened = [text]
    for found in re.findall(r"[\w+/-]{20,}", text.replace("\\n", "")):
        for start in range(4):
            with contextlib.suppress(ValueError):
                data = base64.b64decode(found[start:].replace("-", "+").replace("_", "/") + "==")
                assert not data.startswith((b"%PDF-", b"PK\x03\x04")), "a document is kept"
                opened.append(data.replace(b"\0", b"").decode("latin-1"))
    return "\n".join(opened)


def assert_nowhere(gateway):
    """Lance compresses its files, so the rows are read too. Returns each table's, with those of its inbox."""
    gateway.stop()
    assert not ANY_CARD.findall(gateway.log_file.read_text())
    for file in filter(lambda path: path.is_file(), gateway.store.rglob("*")):
        assert not ANY_CARD.search(file.read_bytes().decode("latin-1")), file
    store = lancedb.connect(gateway.store)
    tables = {it.stem: store.open_table(it.stem).to_arrow().to_pylist() for it in gateway.store.glob("*.lance")}
    for note in gateway.store.glob("inbox/*/*.arrow"):
        tables.setdefault(note.parent.name, []).extend(pyarrow.ipc.open_stream(note).read_all().to_pylist())
    for table, rows in tables.items():
        for row in rows:
            cells = [cell.decode("latin-1") if isinstance(cell, bytes) else cell for cell in row.values()]
            texts = " ".join(cell for cell in cells if isinstance(cell, str))
            assert not ANY_CARD.search(with_base64_opened(texts)), (table, texts)
    return tables


@pytest.mark.parametrize("is_up", [True, False], ids=["its backend answers", "its backend is down"])
def test_a_planted_card_reaches_no_other_backend_no_file_and_no_log(serve, model, outside, tmp_path, is_up):
    chance = random.Random(int(is_up))
    (tmp_path / "notes.md").write_text("The docs say hello.")
    local = model(lambda request: f"You said {json.dumps(request['messages'])[-300:]}")
    url = local.url if is_up else "http://127.0.0.1:1"
    gateway = serve(config(url, outside.url, tmp_path / "notes.md"), POINTSMAN_LOG="debug")

    def about(request, topic):
        return json.loads(json.dumps(request).replace("TOPIC", topic))

    # Without a card these are valid, and do go out.
    for topic in TOPICS:
        assert [status_of(gateway, api, about(request, topic)) for api, request in REQUESTS.items()] == [200] * 3
    eventually(lambda: gateway.metric("shadow_requests_total") == 3, "the copies are sent")
    assert all(any(word in seen for seen in outside.seen) for word in ["/crm", "embeddings", "The docs say", "latest_"])
    outside.seen.clear()

    cases = [
        (api, planted(about(request, chance.choice(TOPICS)), path, chance))
        for api, request in REQUESTS.items()
        for path in places(request)
    ]
    for api in REQUESTS:
        for media_type, make in FILES.values():
            cases.append(
                (api, attached(api, media_type, chance.choice(ENCODINGS)(make(f"Pay {chance.choice(CARDS)}"))))
            )
    for api, request in cases:
        status_of(gateway, api, request | {"stream": chance.random() < 0.5}, chance.choice(["rich", "poor"]))
        assert outside.seen == [], request
    # The rest have a role or a type that no longer is one.
    eventually(lambda: gateway.metric("routing_decisions_total", '"guard"') > 0.9 * len(cases), "most are caught")
    assert bool(local.requests) == is_up

    tables = assert_nowhere(gateway)
    assert len(tables["recordings"]) > len(cases) / 2
    assert len(tables["exchanges"]) > (50 if is_up else 0)


def test_attachments_are_read_and_one_that_cannot_be_counts_as_a_match(serve):
    gateway = serve("""
ledger: {record: {}}
routing: {default: open}
routes: [{name: open, reply: open}, {name: private, guard: true, when: {contains: [personal, secret]}, reply: private}]
""")

    def reason(media_type, data, encode=ENCODINGS[0]):
        reasons = set()
        for api in REQUESTS:
            request = attached(api, media_type, encode(data))
            decision = json.loads(gateway.fetch(f"/v1/route?api={api.split('/')[0]}", request))
            reasons.add(decision["reason"])
            # A stored response may hold a harmless document.
            gateway.fetch(f"/v1/{api}", request | {"store": decision["route"] == "private"})
        [only] = reasons
        return only.removeprefix("matched contains: ") if "contains" in only else None

    for name, (media_type, make) in FILES.items():
        for encode in ENCODINGS:
            assert reason(media_type, make(f"Pay with {CARDS[1]} today"), encode) == "card", name
            assert reason(media_type, make("Pay with cash today"), encode) is None, name

    picture, locked, scan = io.BytesIO(), FPDF(), FPDF()
    Image.effect_noise((99, 99), 50).save(picture, "png")
    locked.set_encryption("owner", "user")
    scan.add_page()
    scan.image(picture, x=0, y=0, w=210, h=297)
    assert reason("image/png", picture.getvalue()) is None
    for unreadable in [bytes(locked.output()), bytes(scan.output()), pdf("Cut")[:300], random.Random(0).randbytes(999)]:
        assert reason("application/pdf", unreadable) == "a file that cannot be read"

    # A recording keeps no document, and still goes where its request went.
    eventually(
        lambda: gateway.metric("recorded_requests_total") == gateway.metric("requests_total"), "all are recorded"
    )
    recorded = [row["route"] for row in assert_nowhere(gateway)["recordings"]]
    assert recorded.count("private") == 3 * (len(FILES) * len(ENCODINGS) + 4)
