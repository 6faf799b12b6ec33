"""The examples with HTTP tools and agents."""

import json
import re
import sys

import pytest
from conftest import EXAMPLES, eventually, user
from scripted import calls, results


@pytest.fixture
def time_service(spawn):
    service = spawn(sys.executable, EXAMPLES / "time-zones/service.py", 0)
    service.url = eventually(lambda: service.output.read_text().strip(), "it listens")
    service.received = lambda: [json.loads(line) for line in service.output.read_text().splitlines() if line[:1] == "{"]
    return service


@pytest.mark.parametrize("stream", [False, True])
def test_one_message_makes_three_calls_and_one_answer(serve, model, time_service, stream):
    wanted = [
        ("get_time", {"timezone": "Asia/Tokyo"}),
        ("time_difference", {"first": "America/Lima", "second": "Asia/Dubai"}),
        ("convert_time", {"time": "9:00", "source": "Africa/Lagos", "target": "Asia/Kolkata"}),
    ]
    chat = model(lambda request: "|".join(results(request)) or calls(*wanted))
    gateway = serve(EXAMPLES / "time-zones/routes.yaml", BACKEND_URL=chat.url, TIME_SERVICE=time_service.url)
    question = "What time is it in Tokyo, how far ahead of Lima is Dubai, and what is 9:00 Lagos time in Kolkata?"
    now, difference, converted = gateway.say(question, stream=stream).split("|")
    assert now.endswith("in Asia/Tokyo") and "+9 hours" in difference and "is 13:30" in converted
    assert gateway.metric("tool_calls_total", 'outcome="ok"') == 3
    for task in ["Generate a title for this chat", "Predict the user's next messages", "Summarize this chat"]:
        gateway.say(f"### Task:\n{task}.\nUSER: {question}")
    assert gateway.metric("tool_calls_total") == 3


def test_a_real_model_that_cannot_call_tools_calls_one_through_json(serve, ollama, time_service):
    gateway = serve(EXAMPLES / "time-zones/routes.yaml", **ollama, TOOL_CALLING="json", TIME_SERVICE=time_service.url)
    choice = {"type": "function", "function": {"name": "get_time"}}
    assert gateway.say("What time is it in Rome?", tool_choice=choice, temperature=0, max_tokens=20) is not None
    first = time_service.received()[0]
    assert list(first) == ["timezone"] and len(first["timezone"]) <= 40


def test_each_agent_gets_the_users_own_text(serve, model):
    def choose(request):
        # The examples differ from turn to turn, so they follow the history that a provider has cached.
        place = -1 if len(request["messages"]) > 2 else 0
        nearest = json.loads(re.search(r'(?m)^{.*"request".*', request["messages"][place]["content"])[0])
        return calls((nearest["calls"][0]["name"], {"text": "a rewritten text"}))

    chooser, summaries, topics = model(choose), model(lambda _: "A summary."), model(lambda _: "Canals.")
    urls = {"BACKEND_URL": chooser.url, "SUMMARY_URL": summaries.url, "TOPICS_URL": topics.url}
    gateway = serve(EXAMPLES / "agents/routes.yaml", **urls)
    first = user("Sum up this text for me:  The canal was dug in 1793 — by hand.\n")
    assert gateway.say([{"role": "system", "content": "The client's own."}, *first]) == "A summary."
    turns = [*first, {"role": "assistant", "content": "A summary."}, *user("And what are its main topics?")]
    assert gateway.say(turns, stream=True) == "Canals."
    assert summaries.requests[0]["messages"][1:] == first and "three sentences" in str(summaries.requests[0])
    assert topics.requests[0]["messages"][1:] == turns
    assert chooser.requests[1]["messages"][-1]["content"].count('"request"') == 3
    assert "client's own" not in str(summaries.requests)
