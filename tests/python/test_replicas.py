"""Several gateways on one real S3-compatible server and one real Valkey."""

import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import threading
import time

import openai
import pytest
from confined import carry
from conftest import CHECKOUT, EXAMPLES, POINTSMAN, eventually, free_port, is_open

STORE = "s3://bucket/prefix"
CONFIG = (CHECKOUT / "tests/it/support/assistant.yaml").read_text() + (
    "  - {name: docs, when: {keywords: policy}, knowledge: {source: all}}\n"
    f"knowledge: {{all: {{paths: {EXAMPLES}/policies/documents}}}}\n"
)
PIZZA = "routes:\n  - {name: pizza, reply: p, utterances: [order a large pizza]}\n"
TEXTS = [
    "is it going to snow?",
    "transfer money to my brother",
    "put on some jazz",
    "who wrote Hamlet?",
    "the hotel policy",
]


def indexed(gateway):
    eventually(lambda: "documents are indexed" in gateway.log_file.read_text(), "the documents are in")
    assert "cannot be indexed" not in gateway.log_file.read_text()
    return gateway


def decisions(gateway):
    return [{key: gateway.decide(text).get(key) for key in ["route", "confidence", "candidates"]} for text in TEXTS]


def test_replicas_share_a_store_and_outlast_it(launch, serve, s3):
    together = [
        launch(config, STORE, **s3.environment) for config in [CONFIG, CONFIG, CONFIG.replace("routes:\n", PIZZA)]
    ]
    first, second, newer = (indexed(gateway.wait_until_ready()) for gateway in together)
    expected = decisions(first)
    assert decisions(second) == expected
    assert [decision["route"] for decision in expected] == ["weather", "bank", "music", "chat", "docs"]
    assert (first.decide("order a pizza")["route"], newer.decide("order a pizza")["route"]) == ("chat", "pizza")
    assert all("140 euros" in gateway.say("the hotel policy") for gateway in together)

    for config in [CONFIG, newer.config]:
        late = indexed(serve(config, STORE, **s3.environment))
        assert len(decisions(late)) == len(TEXTS) and late.metric("embedded_texts_total") == 0

    first.fetch("/admin/examples", {"text": "who wrote Hamlet?", "route": "music"})
    eventually(lambda: second.decide("who wrote Hamlet?")["route"] == "music", "a correction reaches a replica")

    s3.kill()
    assert first.decide("will it be windy on Monday?")["route"] == "weather"
    first.config.write_text(CONFIG.replace("routes:\n", PIZZA))
    eventually(lambda: first.decide("order a pizza")["route"] == "pizza", "an edit applies without the store")


def test_recordings_on_s3_are_listed_replayed_and_forgotten(serve, s3):
    config = "ledger: {record: {}}\nroutes: [{name: a, reply: hi}]"
    first, second = (serve(config, STORE, **s3.environment) for _ in range(2))
    for gateway, text in [(first, "zebra"), (second, "giraffe")]:
        gateway.say(text, extra_headers={"x-request-id": text})

    def texts():
        return [request.get("text") for request in json.loads(first.fetch("/admin/traffic"))["requests"]]

    def run(*arguments):
        command = [POINTSMAN, *arguments, "-c", first.config, "--store", STORE]
        return subprocess.run(command, env=os.environ | s3.environment, stdout=subprocess.PIPE, check=True).stdout

    eventually(lambda: texts() == ["giraffe", "zebra"], "both are listed")
    assert b"Erased 1 recorded request" in run("forget", "--request", "zebra")
    assert texts() == ["giraffe", None] and json.loads(run("replay", first.config, "--json"))["requests"] == 1


def test_one_limit_holds_across_replicas_and_falls_back_to_each(serve, spawn):
    port = free_port()
    valkey = spawn(
        "valkey-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--requirepass", "hunter2-secret"
    )
    eventually(lambda: is_open(port), "Valkey starts")
    config = f"""
server:
  shared_limits: redis://:hunter2-secret@127.0.0.1:{port}
  api_keys: [{{name: a, key: unused, requests_per_minute: 4}}, {{name: b, key: other, requests_per_minute: 2}}]
routes: [{{name: a, reply: hi}}]
"""
    first, second = serve(config), serve(config)

    def passes(gateway, key):
        try:
            return gateway.say("hi", extra_headers={"Authorization": f"Bearer {key}"}) == "hi"
        except openai.RateLimitError:
            return False

    assert [passes(gateway, "unused") for gateway in [first, second] * 3] == [True] * 4 + [False] * 2
    valkey.send_signal(signal.SIGSTOP)
    assert [passes(gateway, "other") for gateway in [first, second] * 3] == [True] * 4 + [False] * 2
    valkey.send_signal(signal.SIGCONT)
    eventually(
        lambda: [passes(first, "other")] and "shared again" in first.log_file.read_text(), "limits are shared again"
    )
    assert "hunter2" not in first.log_file.read_text()


def test_only_the_documented_variables_reach_s3_and_an_idle_gateway_seldom_asks(s3, serve):
    seen = []

    class Recorder(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", int(s3.environment["AWS_ENDPOINT"].rsplit(":", 1)[1]))) as far:
                while ready := select.select([self.request, far], [], [], 60)[0]:
                    if not (data := ready[0].recv(1 << 16)):
                        break
                    seen.extend([data] * (ready[0] is self.request))
                    (far if ready[0] is self.request else self.request).sendall(data)

    recorder = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder)
    recorder.daemon_threads = True
    threading.Thread(target=recorder.serve_forever, daemon=True).start()
    foreign = {"TOKEN": "someone-elses", "ENDPOINT": "http://127.0.0.1:1", "TIMEOUT": "soon", "region": "nowhere"}
    environment = s3.environment | foreign | {"AWS_ENDPOINT": f"http://127.0.0.1:{recorder.server_address[1]}"}
    gateway = serve("server: {admin_key: '${TOKEN}'}\nroutes: [{name: a, reply: hi}]", STORE, **environment)
    assert gateway.fetch("/admin/status", headers={"Authorization": "Bearer someone-elses"})

    def asked_in(seconds):
        """How often it looked for a change to the keys, and what else it asked."""
        start = len(seen)
        time.sleep(seconds)
        requests = [data[:80] for data in seen[start:]]
        others = [line for line in requests if not line.startswith(b"GET /bucket/prefix/changes/entries/")]
        return len(requests) - len(others), others

    # On a busy machine, the work of its start takes longer.
    for _ in range(4):
        if not asked_in(3)[1]:
            break
    looks_for_keys, others = asked_in(10)
    assert 0 < looks_for_keys <= 11 and len(others) <= 1, (looks_for_keys, others)
    assert not any(b"someone-elses" in data for data in seen)
    recorder.shutdown()


def test_limits_are_shared_again_after_a_failover_of_the_server(serve, spawn):
    """As behind a service's name: the old connection leads to a replica, and a new one to the new primary."""
    old, new, named = free_port(), free_port(), socket.create_server(("127.0.0.1", 0))
    for port in (old, new):
        spawn("valkey-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
        eventually(lambda port=port: is_open(port), "Valkey starts")
    primary = ["127.0.0.1", old]
    carry(named, socket.AF_INET, primary)
    gateway = serve(f"""
server:
  shared_limits: redis://127.0.0.1:{named.getsockname()[1]}
  api_keys: [{{name: a, key: unused, requests_per_minute: 60000}}]
routes: [{{name: a, reply: hi}}]
""")
    assert gateway.say("hi") == "hi"
    with socket.create_connection(("127.0.0.1", old)) as demoted:
        demoted.sendall(f"REPLICAOF 127.0.0.1 {free_port()}\r\n".encode())
        assert demoted.recv(100).startswith(b"+OK")
    primary[1] = new
    eventually(
        lambda: gateway.say("hi") and "shared again" in gateway.log_file.read_text(), "limits are shared again", 30
    )
    named.close()


def test_a_response_can_be_referred_to_on_another_replica(s3, serve, model):
    backend = model(lambda request: " ".join(message["content"] for message in request["messages"]))
    config = f"backends: {{m: {{url: {backend.url}}}}}\nroutes: [{{name: a, backend: m}}]"
    first, second = serve(config, STORE, **s3.environment), serve(config, STORE, **s3.environment)
    earlier = first.client.responses.create(model="auto", input="one")
    later = second.client.responses.create(model="auto", input="two", previous_response_id=earlier.id)
    assert later.output_text == "one one two"


def test_replicas_share_a_ledger_and_a_budget_and_serve_while_the_store_hangs(serve, model, s3):
    config = f"""
server: {{admin_key: admin, api_keys: [{{name: team, key: unused, budget: {{amount: 8, per: month}}}}]}}
backends: {{m: {{url: {model(lambda _: "hi").url}, price: {{input: 100000, output: 100000}}}}}}
routes: [{{name: a, backend: m}}]
"""
    first, second = (serve(config, STORE, **s3.environment) for _ in range(2))
    first.say("hi"), second.say("hi")
    s3.send_signal(signal.SIGSTOP)
    assert [gateway.say("hi") for gateway in [first, second] * 3] == ["hi"] * 6
    s3.send_signal(signal.SIGCONT)
    for gateway in [first, second]:
        eventually(
            lambda own=gateway: own.metric("budget_used_ratio", key="admin") == 1, "each knows what the other spent"
        )
        with pytest.raises(openai.RateLimitError) as refusal:
            gateway.say("hi")
        assert refusal.value.type == "insufficient_quota"
    spend = json.loads(first.fetch("/admin/spend", headers={"authorization": "Bearer admin"}))
    assert (spend["total"]["calls"], spend["total"]["cost"]) == (8, 8)
