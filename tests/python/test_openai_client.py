"""The shipped config, end to end. The model is real and tiny: it proves the protocol, not quality."""

import re
import subprocess
import sys

import openai
import pytest
from conftest import CHECKOUT, user


@pytest.fixture
def gateway(serve, ollama):
    return serve(CHECKOUT / "routes.yaml", **ollama)


def test_the_readmes_example_runs(gateway):
    example = re.search(r"```python\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.S)[1]
    example = example.replace("http://127.0.0.1:8080/v1", gateway.url)
    output = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=True).stdout
    assert output.startswith("code: ")
    assert gateway.metric("requests_total", 'route="writing"', 'status="200"') == 1


def test_prompts_take_different_routes_to_a_real_model(gateway):
    prompts = {"code": "Write a Python function that adds two numbers", "chat": "What is the capital of Peru?"}
    for route, prompt in prompts.items():
        create = gateway.client.chat.completions.with_raw_response.create
        reply = create(model="gpt-4o", messages=user(prompt), max_completion_tokens=8, temperature=0)
        completion = reply.parse()
        assert reply.headers["x-pointsman-route"] == route
        assert completion.choices[0].message.content.strip()
        assert 0 < completion.usage.completion_tokens <= 8


@pytest.mark.parametrize("model", ["auto", "route/hours"])
def test_the_stream_helper_assembles_a_whole_completion(gateway, model):
    options = {"stream_options": {"include_usage": True}, "temperature": 0}
    with gateway.client.chat.completions.stream(model=model, messages=user("Say hello."), **options) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        completion = stream.current_completion_snapshot
    assert "".join(deltas) == completion.choices[0].message.content != ""
    assert completion.choices[0].finish_reason and completion.usage is not None


def test_models_and_errors_have_the_clients_types(gateway):
    assert {"auto", "route/code"} <= {model.id for model in gateway.client.models.list()}
    assert gateway.client.models.retrieve("route/code").owned_by == "pointsman"
    with pytest.raises(openai.NotFoundError, match="route/code"):
        gateway.client.chat.completions.create(model="route/cod", messages=user("hi"))
    with pytest.raises(openai.BadRequestError, match="messages"):
        gateway.client.chat.completions.create(model="auto", messages=[])


def test_promtool_accepts_a_live_scrape(gateway):
    assert gateway.say("hi", max_tokens=2, temperature=0, stream=True)
    scrape = gateway.fetch("/metrics")
    assert "pointsman_time_to_first_token_seconds_bucket" in scrape and "pointsman_tokens_total" in scrape
    subprocess.run(["promtool", "check", "metrics"], input=scrape, text=True, check=True)
