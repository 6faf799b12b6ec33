"""The recipes of the manual, as they are written there, passed through and translated. The model is scripted."""

import json
import os
import re
import subprocess
import sys

import pytest
from confined import run_confined
from conftest import CHECKOUT, POINTSMAN
from providers import Chat, Messages, Responses, Say

SECTIONS = re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (CHECKOUT / "docs/recipes.md").read_text())
RECIPES = [(title, *block) for title, text in SECTIONS for block in re.findall(r"(?s)```(\w+)\n(.*?)```", text)]
RUNNERS = {"python": [sys.executable, "-c"], "js": ["node", "--input-type=module", "-e"]}
PROGRAMS = [pytest.param(language, code, id=title) for title, language, code in RECIPES if language in RUNNERS]


def script(seen):
    if seen.tools and not seen.results:
        return Say("Let me look.", [(seen.tools[0], {"city": "Oslo"})], "The tool knows.")
    return Say(f"the answer: {seen.results}")


@pytest.mark.parametrize("kind", [Chat, Responses, Messages], ids=lambda kind: kind.name)
@pytest.mark.parametrize(("language", "code"), PROGRAMS)
def test_a_clients_recipe_gets_an_answer(serve, provider, tmp_path, language, code, kind):
    backend = provider(kind, script, is_strict=False)
    gateway = serve(f"backends: {{m: {backend.config()}}}\nroutes: [{{name: a, backend: m}}]")
    command = [*RUNNERS[language], code.replace("http://127.0.0.1:8080", gateway.origin)]
    printed = run_confined(gateway, command, tmp_path, os.environ["NODE_FOLDER"])
    assert "the answer" in printed and backend.refusals == []
    if "weather" in code:
        assert printed.count("sunny in Oslo") == 1 + ("createAnthropic" in code)
        assert all(request["stream"] for request in backend.requests)


@pytest.mark.parametrize("format", ["openai-chat", "open-responses", "anthropic"])
def test_what_the_gateway_writes_complies(serve, provider, tmp_path, format):
    def comply(seen):
        if seen.tools and not seen.results:
            return Say(calls=[(seen.tools[0], {"location": "Paris"})])
        return Say("Alice, 1 2 3", thought="Counting." if seen.thinks else "")

    # Every reply is translated, so all that is checked is the gateway's own.
    backend = provider(Responses if format == "openai-chat" else Chat, comply, is_strict=False)
    gateway = serve(f"backends: {{m: {backend.config()}}}\nroutes: [{{name: a, backend: m}}]")
    # Under other names it skips its checks of reasoning.
    model = "claude-sonnet-4-5" if format == "anthropic" else "gpt-5"
    command = ["sh", "-c", f"llm-comply --format {format} -u {gateway.url} -k unused -m {model} --json || true"]
    results = json.loads(run_confined(gateway, command, tmp_path, tmp_path))["results"]
    failed = {result["id"]: result.get("errors") for result in results if result["status"] != "passed"}
    # These want a request without `model` refused. The gateway routes it.
    exception = {"openai-chat": ["chat-error-handling"], "open-responses": ["error-handling"], "anthropic": []}
    assert len(results) >= 9 and list(failed) == exception[format], failed


def test_the_configs_are_valid(tmp_path):
    configs = [code for _, language, code in RECIPES if language == "yaml"]
    assert configs
    for config in configs:
        (tmp_path / "routes.yaml").write_text(config)
        subprocess.run([POINTSMAN, "check"], cwd=tmp_path, check=True)
