"""The reference MCP servers are killed, stopped and moved under traffic. The model is scripted."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import eventually, free_port, is_open
from scripted import calls, results

PROGRAMS = f"{os.environ['NODE_FOLDER']}/node_modules/.bin"
ECHO = ["echo", {"message": "hello"}]


@pytest.fixture
def everything(spawn, tmp_path):
    def start():
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PORT": str(start.port)}
        process = spawn(f"{PROGRAMS}/mcp-server-everything", "streamableHttp", env=environment)
        eventually(lambda: is_open(start.port), "it listens")
        return process

    start.port = free_port()
    start.url = f"http://127.0.0.1:{start.port}/mcp"
    return start


@pytest.fixture
def calling(serve, model):
    """A gateway whose model makes the call that the user's message holds, and reports the result."""

    def start(**tools):
        chat = model(lambda r: results(r)[0] if results(r) else calls(json.loads(r["messages"][-1]["content"])))
        route = {"name": "a", "backend": "m", "tools": list(tools)}
        gateway = serve(json.dumps({"backends": {"m": {"url": chat.url}}, "tools": tools, "routes": [route]}))
        gateway.call = lambda call: gateway.say(json.dumps(call))
        gateway.servers = lambda: {it["name"]: it for it in json.loads(gateway.fetch("/admin/status"))["mcp_servers"]}
        return gateway

    return start


@pytest.fixture
def traffic():
    has_ended = threading.Event()

    def keep_calling(gateway, call):
        while not has_ended.wait(0.05):
            gateway.call(call)

    with ThreadPoolExecutor() as pool:
        started = []
        yield lambda *arguments: started.extend(pool.submit(keep_calling, *arguments) for _ in range(3))
        has_ended.set()
        for caller in started:
            caller.result()


def works_again(gateway, call, expected):
    """Counted in calls, since a call waits for a server that is on its way. `-s` shows the time."""
    started = time.monotonic()
    assert any(expected in gateway.call(call) for _ in range(3))
    print(f"calls work again after {time.monotonic() - started:.2f} s")


def test_everything_is_killed_and_restarted_under_traffic(everything, calling, traffic):
    server, gateway = everything(), calling(all={"mcp": {"url": everything.url}})
    assert gateway.call(ECHO) == "Echo: hello"
    traffic(gateway, ECHO)
    for _ in range(2):
        server.kill()
        eventually(lambda: not gateway.servers()["all"]["connected"], "the status says that it is down", 20)
        assert gateway.servers()["all"]["error"] and "Error" in gateway.call(ECHO)
        server = everything()
        works_again(gateway, ECHO, "Echo: hello")
        eventually(lambda: gateway.servers()["all"]["connected"], "the status says that it is back", 20)


def test_a_restart_between_two_calls_fails_neither(everything, calling):
    server, gateway = everything(), calling(all={"mcp": {"url": everything.url}})
    assert gateway.call(ECHO) == "Echo: hello"
    server.kill()
    server.wait()
    everything()
    assert gateway.call(ECHO) == "Echo: hello"


def test_filesystem_is_killed_and_restarted_under_traffic(calling, traffic, tmp_path):
    (note := tmp_path / "note.txt").write_text("Otters hold hands.")
    command = [f"{PROGRAMS}/mcp-server-filesystem", str(tmp_path)]
    gateway = calling(files={"mcp": {"command": command, "env": {"HOME": str(tmp_path)}}})
    read = ["read_text_file", {"path": str(note)}]
    assert gateway.call(read) == "Otters hold hands."
    traffic(gateway, read)
    for _ in range(3):
        child = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(gateway.process.pid)])
        os.kill(int(child), signal.SIGKILL)
        works_again(gateway, read, "Otters hold hands.")


def test_a_server_that_hangs_is_shown_as_down_and_recovers(everything, calling):
    server, gateway = everything(), calling(all={"mcp": {"url": everything.url}, "timeout": "2s"})
    assert gateway.call(ECHO) == "Echo: hello"
    server.send_signal(signal.SIGSTOP)
    eventually(lambda: not gateway.servers()["all"]["connected"], "the status says that it is down", 20)
    assert "2s" in gateway.call(ECHO)
    server.send_signal(signal.SIGCONT)
    works_again(gateway, ECHO, "Echo: hello")


def test_a_server_that_never_answers_holds_up_only_the_first_request(everything, calling):
    everything()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        silent = {"mcp": {"url": f"http://127.0.0.1:{mute.getsockname()[1]}/mcp"}}
        gateway = calling(silent=silent, all={"mcp": {"url": everything.url}})
        assert gateway.call(ECHO) == "Echo: hello"
        # Half of the wait for a server that is new.
        gateway.client = gateway.client.with_options(timeout=7.5)
        assert [gateway.call(ECHO) for _ in range(3)] == ["Echo: hello"] * 3
        assert {name: it["connected"] for name, it in gateway.servers().items()} == {"silent": False, "all": True}


class Moved(BaseHTTPRequestHandler):
    """An MCP server at `/mcp/`, which gives a summary beside its data. `/away` leads to another origin."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answers = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "moved", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "stock", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "1 row"}], "structuredContent": {"tea": 12}},
        }
        answer = answers.get(request["method"])
        outcome = {"result": answer} if answer else {"error": {"code": -32601, "message": "Method not found"}}
        status = 307 if self.path != "/mcp/" else 200 if "id" in request else 202
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome) if status == 200 else ""
        self.send_response(status)
        self.send_header("location", self.server.away if self.path == "/away" else "/mcp/")
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def test_a_redirect_is_followed_within_the_origin_and_the_model_sees_a_results_data(calling, model):
    elsewhere, server = model(lambda _: "hi"), ThreadingHTTPServer(("127.0.0.1", 0), Moved)
    server.away, origin = elsewhere.url, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    gateway = calling(near={"mcp": {"url": f"{origin}/mcp"}}, far={"mcp": {"url": f"{origin}/away"}})
    assert gateway.call(["stock", {}]) == '1 row\n{"tea":12}'
    assert "redirect" in gateway.servers()["far"]["error"] and elsewhere.requests == []
    server.shutdown()


def test_data_that_repeats_the_text_is_given_once(everything, calling):
    everything()
    gateway = calling(all={"mcp": {"url": everything.url}})
    assert json.loads(gateway.call(["get-structured-content", {"location": "Chicago"}]))["temperature"]
