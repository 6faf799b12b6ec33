"""A mock backend, nginx as a proxy, and wrk, all on loopback."""

import http.client
import json
import os
import secrets
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from harness import POINTSMAN, SCRATCH, Json, running, wait_until

ECHO_MODULE = os.environ.get("NGINX_ECHO_MODULE", "/usr/lib/nginx/modules/ngx_http_echo_module.so")
CHUNKS_IN_STREAM = 100
# LiteLLM does not start without a key. Every proxy is sent it.
KEY = f"sk-{secrets.token_hex(32)}"
ENVELOPE = {"id": "chatcmpl-1", "created": 1, "model": "mock"}
CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
FILLER = "The quarterly figures were discussed at some length, and the meeting then moved on. " * 11
AUTHORITY = SCRATCH / "cert.pem"
TRUSTING_THE_MOCK = ["env", f"SSL_CERT_FILE={AUTHORITY}"]


def on_core(core: int) -> list[str]:
    return ["taskset", "-c", str(core)]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(name: str, core: int, upstreams: str, server: str) -> Iterator[tuple[int, str]]:
    port, config = free_port(), SCRATCH / f"{name}.conf"
    folders = "".join(
        f"{kind}_temp_path {SCRATCH}/{kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    config.write_text(f"""
        load_module {ECHO_MODULE}; daemon off; master_process off; pid {SCRATCH}/{name}.pid; error_log stderr;
        events {{ worker_connections 8192; }}
        http {{ {folders} keepalive_requests 100000000; client_max_body_size 0; client_body_buffer_size 12m; {upstreams}
          server {{ listen 127.0.0.1:{port} backlog=4096; {server} }} }}""")
    with running([*on_core(core), "nginx", "-e", "stderr", "-c", str(config)], name) as process:
        wait_until(lambda: is_open(port), 10)
        yield process.pid, f"http://127.0.0.1:{port}"


@contextmanager
def mock_backend(settings: str = "") -> Iterator[str]:
    """Answers at once under /whole and /large, sends each chunk by itself under /stream, and stalls under /open.

    All but /whole read the request's body first.
    """

    def event(delta: Json, finish: str | None = None) -> str:
        chunk = ENVELOPE | {
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }
        return f"echo 'data: {json.dumps(chunk, separators=(',', ':'))}\\n'; echo_flush;\n"

    choice = {"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 250, "completion_tokens": 2, "total_tokens": 252}
    whole = json.dumps(ENVELOPE | {"object": "chat.completion", "choices": [choice], "usage": usage})
    word, ending = event({"content": " word"}), event({}, "stop") + "echo 'data: [DONE]\\n';"
    locations = f"""{settings} access_log off; default_type application/json;
        location /whole {{ return 200 '{whole}'; }}
        location /large {{ echo_read_request_body; echo '{whole}'; }}
        location /stream {{ default_type text/event-stream; echo_read_request_body;
          {word * (CHUNKS_IN_STREAM - 1)} {ending} }}
        location ~ /models$ {{ return 200 '{{"object": "list", "data": [{{"id": "mock", "object": "model"}}]}}'; }}
        location /open {{ default_type text/event-stream; echo_read_request_body; {word} echo_sleep 100; {ending} }}"""
    with nginx("mock", 1, "", locations) as (_, origin):
        yield origin


@contextmanager
def mock_backends() -> Iterator[tuple[str, str]]:
    """The same mock on plain HTTP, and behind TLS, where it offers HTTP/2 as providers do."""
    key, port = SCRATCH / "key.pem", free_port()
    names = ["-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-keyout", key, "-out", AUTHORITY, *names],
        check=True,
        capture_output=True,
    )
    tls = f"listen 127.0.0.1:{port} ssl http2; ssl_certificate {AUTHORITY}; ssl_certificate_key {key};"
    with mock_backend(f"{tls} ssl_protocols TLSv1.3;") as plain:
        yield plain, f"https://127.0.0.1:{port}"


@contextmanager
def plain_proxy(mock: str) -> Iterator[tuple[int, str]]:
    scheme, address = mock.split("://")
    upstream = f"upstream mock {{ server {address}; keepalive 128; keepalive_requests 100000000; }}"
    server = f"""access_log {SCRATCH}/access.log; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_ssl_protocols TLSv1.3; location / {{ proxy_pass {scheme}://mock; }}
        location /stream {{ proxy_pass {scheme}://mock; proxy_buffering off; }}"""
    with nginx("proxy", 0, upstream, server) as proxy:
        yield proxy


@contextmanager
def gateway_apart(name: str, config: str) -> Iterator[tuple[int, int]]:
    """Its process and port. It has a folder and a store of its own, so that several can take turns on one core."""
    path, port = SCRATCH / name / "routes.yaml", free_port()
    path.parent.mkdir()
    path.write_text(config)
    with running([*on_core(0), POINTSMAN, "serve", "-c", str(path), "--listen", f"127.0.0.1:{port}"], name) as process:
        wait_until(lambda: "Try:" in (SCRATCH / f"{name}.out").read_text())
        yield process.pid, port


@dataclass
class Load:
    rate: float
    median_ms: float
    p99_ms: float


def wrk_command(url: str, body: Json, connections: int, seconds: int, pause_ms: int = 0) -> list[str]:
    """A list of bodies is sent round and round. `@@` in a body becomes a word that is new each time."""
    script = SCRATCH / f"load-{free_port()}.lua"
    texts = [json.dumps(each, ensure_ascii=False) for each in (body if isinstance(body, list) else [body])]
    varying = """local count = 0
        function request()
          count = count + 1
          return wrk.format(nil, nil, nil, (bodies[count % #bodies + 1]:gsub('@@', os.time() .. count)))
        end"""
    script.write_text(f"""
        local bodies = {{{", ".join(f"[==[{text}]==]" for text in texts)}}}
        wrk.method, wrk.body, wrk.headers['content-type'] = 'POST', bodies[1], 'application/json'
        wrk.headers.authorization = 'Bearer {KEY}'
        {varying if len(texts) > 1 or "@@" in texts[0] else ""}
        {f"function delay() return {pause_ms} end" if pause_ms else ""}
        function done(all, latency)
          local e = all.errors
          local failed = e.status + e.connect + e.read + e.write + e.timeout
          print(failed, all.requests / all.duration * 1e6, latency:percentile(50) / 1000, latency:percentile(99) / 1000)
        end""")
    return ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", str(script), url]


def read_load(output: str) -> Load:
    failed, *figures = map(float, output.splitlines()[-1].split())
    if failed:
        raise RuntimeError(f"requests failed:\n{output}")
    return Load(*figures)


def wrk(url: str, body: Json, connections: int, seconds: int = 3, prefix: Sequence[str] = tuple(on_core(1))) -> Load:
    return read_load(
        subprocess.run(
            [*prefix, *wrk_command(url, body, connections, seconds)], capture_output=True, text=True, check=True
        ).stdout
    )


def cpu_seconds(pid: int) -> float:
    """Of the whole process, to the nanosecond. Linux derives the clock's id from the process's."""
    return time.clock_gettime((~pid << 3) | 2)


def is_idle(pid: int) -> bool:
    """Whether it has finished the writes that a load leaves behind."""
    before = cpu_seconds(pid)
    time.sleep(1.1)
    return cpu_seconds(pid) - before < 0.1


def answers(url: str, body: Json) -> bool:
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=5):
            return True
    except OSError:
        return False


def chat(text: str, model: str = "auto", **fields: object) -> Json:
    return {"model": model, "messages": [{"role": "user", "content": text}], **fields}


def connect(origin: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(origin.removeprefix("http://"))


def send(connection: http.client.HTTPConnection, body: Json) -> None:
    connection.request("POST", CHAT, json.dumps(body).encode())
    reply = connection.getresponse()
    if not reply.read() or reply.status != 200:
        raise RuntimeError(f"a request got {reply.status}")


def send_all(origin: str, bodies: Sequence[Json], connections: int = 8) -> None:
    def send_each(own: Sequence[Json]) -> None:
        connection = connect(origin)
        for body in own:
            send(connection, body)

    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(send_each, [bodies[first::connections] for first in range(connections)]))


def with_mock_routes(config: Json, mock: str, path: str = "whole") -> Json:
    """Every route forwards to this path of the mock. More are added for pinning, for a rule and for its other paths."""
    backends = {name: {"url": f"{mock}/{name}", "model": "mock"} for name in ["whole", "large", "stream", "open"]}
    routes = [
        {key: value for key, value in route.items() if key != "reply"} | {"backend": path} for route in config["routes"]
    ]
    routes += [{"name": f"to-{name}", "backend": name, "when": {"model": name}} for name in ["large", "stream", "open"]]
    routes += [{"name": "to-whole", "backend": "whole", "when": {"keywords": ["traceback"]}}]
    return config | {"backends": backends, "routes": routes}
