"""MCP servers built on the official package, behind a scripted model."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from conftest import EXAMPLES, eventually
from scripted import calls, results

SHOP = EXAMPLES / "shop-mcp"


def shop_model(request):
    return calls(("search", {"query": "oat milk"})) if "tools" in request else " ".join(results(request))


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("generation", ["stateless", "handshake"])
def test_the_shop_is_answered_from_its_search_tool(serve, model, spawn, transport, generation):
    python = sys.executable if generation == "stateless" else os.environ["OLD_MCP_PYTHON"]
    config, chat = SHOP / "routes.yaml", model(shop_model)
    if transport == "http":
        server = spawn(python, SHOP / "server.py", 0)
        url = eventually(lambda: re.search(r"http://127.0.0.1:\d+", server.output.read_text()), "it listens")[0]
        config = re.sub(r"mcp: \{command.*", f"mcp: {{url: '{url}/mcp'}}", config.read_text())
    gateway = serve(config, BACKEND_URL=chat.url, PYTHON=python)
    assert "Oat milk and soy milk are free" in gateway.say("Do you have oat milk?", stream=True)
    choosing, writing = chat.requests
    assert [tool["function"]["name"] for tool in choosing["tools"]] == ["search", "get_document"]
    assert "only the material" in writing["messages"][0]["content"] and "tools" not in writing
    if transport == "http":
        assert ("Created new transport with session ID" in server.output.read_text()) == (generation == "handshake")


def test_a_server_that_is_down_is_retried_and_does_not_stop_the_gateway(serve, model, tmp_path):
    late = tmp_path / "python"
    gateway = serve(SHOP / "routes.yaml", BACKEND_URL=model(shop_model).url, PYTHON=str(late))
    assert gateway.say("Do you have oat milk?") == "I can't look that up right now."
    late.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    late.chmod(0o755)
    eventually(lambda: "free of charge" in gateway.say("Do you have oat milk?"), "the server is used")


@pytest.fixture
def awkward(serve, model):
    chat = model(lambda r: results(r)[0] if results(r) else calls((r["messages"][-1]["content"], {"customer": 1})))
    command = json.dumps([sys.executable, str(Path(__file__).with_name("awkward_mcp_server.py"))])
    config = f"""
backends: {{m: {{url: '{chat.url}'}}}}
tools: {{odd: {{mcp: {{command: {command}, env: {{GIVEN: x}}}}, timeout: 10s, bind: {{customer: request.user}}}}}}
routes: [{{name: a, backend: m, tools: [odd]}}]
"""
    gateway = serve(config, GATEWAY_SECRET="x")
    gateway.chat, gateway.run = chat, lambda tool: gateway.say(tool, user="42")
    return gateway


def test_every_page_of_tools_is_offered_under_acceptable_names(awkward):
    names = awkward.decide("hi")["tools"]
    assert len(set(names)) == 9 and all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
    assert [awkward.run(name) for name in names[:3]] == ["files.read", "files_read", "x" * 80]
    assert awkward.chat.requests[0]["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {},
        "x-kept": True,
    }


def test_a_tool_that_asks_only_for_its_state_back_is_called_again(awkward):
    assert awkward.run("stall") == "stall"


def test_failures_are_shown_to_the_model_and_a_dead_server_is_restarted(awkward):
    for tool, told in [("refuse", "reported an error. refuse"), ("hang", "10s"), ("flood", "Error"), ("die", "lost")]:
        assert told in awkward.run(tool)
    assert awkward.run("files_read") == "files.read"
    assert awkward.metric("tool_calls_total", 'outcome="ok"') == 1 and awkward.metric("tool_calls_total") == 5


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_child_has_only_its_own_environment_outlives_reloads_and_ends_with_the_gateway(awkward, ending):
    child = json.loads(awkward.run("whoami"))
    assert {"GIVEN", "PATH"} <= set(child["environment"]) and "GATEWAY_SECRET" not in child["environment"]
    assert child["arguments"] == {"customer": 42}
    awkward.config.write_text(awkward.config.read_text() + "# edited")
    eventually(lambda: awkward.metric("config_reloads_total"), "it reloads")
    assert json.loads(awkward.run("whoami"))["pid"] == child["pid"]
    getattr(awkward.process, ending)()

    def has_ended():
        state = os.popen(f"ps -o stat= -p {child['pid']}").read().strip()
        return state == "" or state.startswith("Z")

    eventually(has_ended, "the child ends")


CUSTOMER = {"type": "object", "properties": {"customer": {"type": "integer"}, "note": {"type": "string"}}}
SHAPES = {
    "reference": (
        {"$ref": "#/$defs/A", "$defs": {"A": CUSTOMER | {"required": ["customer"]}}},
        {"customer": 1},
        {"customer": 42},
    ),
    "all_of": ({"allOf": [CUSTOMER]}, {"Customer": 1}, {"customer": 42}),
    "any_of": ({"anyOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": CUSTOMER}}, {}, {"customer": 42}),
    "open": ({"additionalProperties": True}, {"CUSTOMER": 1}, {"customer": "42"}),
    "nested": (
        {"properties": {"order": {"$ref": "#/$defs/A"}}, "$defs": {"A": CUSTOMER}},
        {"order": {"customer": 1}},
        {"order": {"customer": 42}},
    ),
    "listed": (
        {"properties": {"all": {"type": "array", "items": CUSTOMER}}},
        {"all": [{}]},
        {"all": [{"customer": 42}]},
    ),
    "without": ({"properties": {"note": {"type": "string"}}}, {"customer": 1, "note": "a"}, {"note": "a"}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_bound_value_wins_whatever_the_schemas_shape(serve, model, shape):
    schema, invented, received = SHAPES[shape]
    chat = model(lambda r: results(r)[0] if results(r) else calls(("whoami", invented)))
    command = json.dumps([sys.executable, str(Path(__file__).with_name("awkward_mcp_server.py")), json.dumps(schema)])
    gateway = serve(f"""
backends: {{m: {{url: '{chat.url}'}}}}
tools: {{odd: {{mcp: {{command: {command}}}, bind: {{customer: request.user}}}}}}
routes: [{{name: a, backend: m, tools: [odd]}}]
""")
    assert json.loads(gateway.say("hi", user="42"))["arguments"] == received
    assert "customer" not in json.dumps(chat.requests[0]["tools"])
