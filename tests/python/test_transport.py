"""TLS on the listener, traces over OTLP, and a flood under a memory cap."""

import contextlib
import http.client
import json
import resource
import socket
import ssl
import threading
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme
from conftest import eventually, user
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def test_tls_is_served_and_a_new_certificate_is_picked_up(serve, tmp_path):
    def issue():
        authority, context = trustme.CA(), ssl.create_default_context()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
        authority.configure_trust(context)
        return context

    def says_hi(context):
        body = json.dumps({"messages": user("hi")}).encode()
        with (
            contextlib.suppress(OSError),
            urllib.request.urlopen(f"{gateway.url}/chat/completions", body, context=context) as reply,
        ):
            return json.load(reply)["choices"][0]["message"]["content"] == "hi"

    old = issue()
    gateway = serve("server: {tls: {cert: ../tls.pem, key: ../tls.pem}}\nroutes: [{name: a, reply: hi}]")
    assert gateway.url.startswith("https://") and says_hi(old)
    new = issue()
    eventually(lambda: says_hi(new), "the new certificate is in use")
    assert not says_hi(old)


@pytest.mark.parametrize(
    ("scheme", "provider_name", "traced"),
    [
        ("http", "mistral", "mistral_ai"),
        ("http", "deepseek", "deepseek"),
        ("http", "groq", "groq"),
        ("https", "xai", "x_ai"),
    ],
)
def test_traces_continue_the_clients_and_use_the_genai_names(serve, model, tmp_path, scheme, provider_name, traced):
    exports = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    collector, backend = HTTPServer(("127.0.0.1", 0), Collector), model(lambda request: "hi")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    if scheme == "https":
        collector.socket = context.wrap_socket(collector.socket, server_side=True)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    settings = f"url: {backend.url}, provider: {provider_name}, model: tiny"
    config = f"backends: {{m: {{{settings}}}}}\nroutes: [{{name: a, backend: m}}]"
    gateway = serve(
        config,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{scheme}://127.0.0.1:{collector.server_port}",
        OTEL_EXPORTER_OTLP_CERTIFICATE=str(tmp_path / "authority.pem"),
    )
    trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    gateway.say("private words", stream=True, extra_headers={"traceparent": f"00-{trace}-{parent}-01"})
    gateway.stop()
    collector.shutdown()

    assert all(path == "/v1/traces" and b"pointsman" in body and b"private" not in body for path, body in exports)
    groups = [group for _, body in exports for group in ExportTraceServiceRequest.FromString(body).resource_spans]
    spans = {span.name: span for group in groups for scope in group.scope_spans for span in scope.spans}
    served, called = spans["POST /v1/chat/completions"], spans["chat tiny"]
    assert (served.trace_id.hex(), served.parent_span_id.hex(), called.parent_span_id) == (
        trace,
        parent,
        served.span_id,
    )
    assert backend.headers[0]["traceparent"] == f"00-{trace}-{called.span_id.hex()}-01"
    said = {
        each.key: each.value.string_value or each.value.int_value for span in spans.values() for each in span.attributes
    }
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "tiny",
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.provider.name": traced,
        "pointsman.route": "a",
        "http.request.method": "POST",
        "url.path": "/v1/chat/completions",
        "url.scheme": "http",
    }
    assert expected.items() <= said.items()
    for span, url in [(served, gateway.url), (called, backend.url)]:
        assert [each.value.int_value for each in span.attributes if each.key == "server.port"] == [urlsplit(url).port]


def test_a_flood_is_refused_within_a_gigabyte_while_ordinary_requests_pass(serve):
    # It accepts and never reads, so that the gateway must hold on to what it was sent.
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as stalled:
        gateway = serve(f"""
server: {{limits: {{connections: 300}}}}
backends: {{m: {{url: 'http://127.0.0.1:{stalled.getsockname()[1]}', timeouts: {{first_byte: 2s}}}}}}
prompts: {{p: Be brief.}}
routing: {{default: chat}}
routes: [{{name: chat, backend: m, prompt: p}}, {{name: hours, reply: "9 to 5", utterances: ["when are you open?"]}}]
""")
        address, size = ("127.0.0.1", int(gateway.origin.split(":")[2])), (32 << 20) - 100
        largest = json.dumps({"messages": user("x\n" * (size // 3))}).encode()
        bodies = [largest, largest, b'{"x": ' + b"[" * size, b'{"messages": [' + b"0," * (size // 2) + b"0]}"]
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))

        def send(body):
            with (
                contextlib.closing(http.client.HTTPConnection(*address, timeout=120)) as connection,
                contextlib.suppress(ConnectionError),
            ):
                connection.request("POST", "/v1/chat/completions", body)
                return connection.getresponse().status

        with contextlib.ExitStack() as slow, ThreadPoolExecutor(40) as pool:
            for number in range(900):
                start = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9999\r\n\r\n{"
                slow.enter_context(socket.create_connection(address)).sendall(start[: number % 100])
            flood = [pool.submit(send, body) for body in bodies * 40]
            while True:
                assert gateway.fetch("/readyz") and gateway.say("when are you open?") == "9 to 5"
                if all(sent.done() for sent in flood):
                    break
        statuses = Counter(sent.result() for sent in flood)
        assert statuses[503] > 20 and set(statuses) <= {400, 503, 504, None}
        assert [send(body) for body in bodies[1:]] == [504, 400, 400]
    peak = next(
        line
        for line in Path(f"/proc/{gateway.process.pid}/status").read_text().splitlines()
        if line.startswith("VmHWM")
    )
    assert int(peak.split()[1]) * 1024 < 1e9, peak
