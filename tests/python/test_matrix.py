"""Each client protocol with each backend protocol, and conversations that move between backends."""

import itertools
import json
import time

import anthropic
import openai
import pytest
from providers import (
    CACHED,
    PROMPT,
    PROTOCOLS,
    PROVIDERS,
    WRITTEN,
    Bedrock,
    BedrockChat,
    Gemini,
    Messages,
    OpenAI,
    Responses,
    Say,
)
from talkers import TALKERS

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = f"data:image/png;base64,{PIXEL}"
TEXT = 'Grüße, "world"\n日本 🙂'
CALLS = [("weather", {"city": "Zürich"}), ("time", {"city": 'San "José"'})]
TOOLS = ["weather", "time"]


def name(kind):
    return kind.name


def script(seen):
    asked = seen.texts[-1]
    if asked in ("rate", "overflow"):
        return Say(error=asked)
    if seen.schema:
        return Say(json.dumps({"city": "Lima"}))
    if seen.tools and len(seen.results) < 2 * sum(text.startswith("tools") for text in seen.texts):
        return Say("Looking.", CALLS, "I need both.")
    return Say(" & ".join(seen.results[-2:]) or asked, thought="Let me think." * seen.thinks)


@pytest.mark.parametrize("kind", [*PROVIDERS, BedrockChat], ids=name)
@pytest.mark.parametrize("talker", TALKERS, ids=name)
def test_every_pair_carries_everything(serve, provider, talker, kind):
    backend = provider(kind, script)
    gateway = serve(
        f"backends: {{m: {backend.config()}}}\nprompts: {{p: Ours.}}\nroutes: [{{name: a, backend: m, prompt: p}}]"
    )
    for streams in (False, True):
        heard = talker(gateway, streams).say(TEXT)
        assert (heard.text, heard.tokens) == (TEXT, (PROMPT, CACHED, WRITTEN))
        assert backend.seen[-1].system.replace("\n", "") == "Ours.Be brief."
        talker(gateway, streams).say("see", IMAGE)
        assert backend.seen[-1].images == [IMAGE]
        assert json.loads(talker(gateway, streams).say("where?", formatted=True).text) == {"city": "Lima"}
        assert backend.seen[-1].schema["required"] == ["city"]
        assert talker(gateway, streams).say("why?", thinks=True).thought.startswith("Let me think.")

        for thinks in (False, True):
            talk = talker(gateway, streams)
            heard = talk.say("tools", tools=TOOLS, thinks=thinks)
            assert (heard.text, [call[1:] for call in heard.calls]) == ("Looking.", CALLS)
            talk.answer([(heard.calls[0][0], "sunny"), (heard.calls[1][0], "noon")])
            assert talk.go_on(tools=TOOLS, thinks=thinks).text == "sunny & noon"
            assert backend.seen[-1].own_state == (thinks or kind.protocol != "messages")

        with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)) as limited:
            talker(gateway, streams).say("rate")
        assert limited.value.response.headers["retry-after"] == "1"
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as overflow:
            talker(gateway, streams).say("overflow")
        if talker.name == "messages":
            assert "prompt is too long" in overflow.value.body["error"]["message"]
        else:
            assert overflow.value.code == "context_length_exceeded"
    assert backend.refusals == []
    assert gateway.metric("estimated_tokens_total") == 0
    assert bool(gateway.metric("translations_total")) == (talker.name != kind.protocol)


@pytest.mark.parametrize(
    "kinds", [*itertools.product(PROVIDERS, repeat=2)], ids=lambda kinds: "-".join(map(name, kinds))
)
def test_a_conversation_moves_to_another_backend_and_back(serve, provider, kinds):
    down = set()
    first = provider(kinds[0], lambda seen: Say(error="down") if down else script(seen))
    second = provider(kinds[1], script)
    gateway = serve(f"""
backends: {{first: {first.config("fallback: [second]")}, second: {second.config()}}}
routing: {{default: first}}
routes: [{{name: first, backend: first}}, {{name: second, backend: second, when: {{model: second}}}}]
""")

    def by_routing(talk, is_away):
        talk.model = "second" if is_away else "auto"

    def by_failover(_, is_away):
        (down.add if is_away else down.discard)("first")

    for talker, (move, streams) in itertools.product(TALKERS, [(by_routing, False), (by_failover, True)]):
        talk = talker(gateway, streams)
        # Each pair says who calls the tools and who reads their results, so it also moves inside a loop.
        for turn, (calls_away, reads_away) in enumerate([(False, False), (True, False), (False, True), (True, False)]):
            move(talk, calls_away)
            calls = talk.say(f"tools {turn}", tools=TOOLS, thinks=True).calls
            talk.answer([(calls[0][0], f"sunny {turn}"), (calls[1][0], "noon")])
            move(talk, reads_away)
            assert talk.go_on(tools=TOOLS, thinks=True).text == f"sunny {turn} & noon"
            assert (second if reads_away else first).seen[-1].results[-2] == f"sunny {turn}"
        assert first.seen[-1].own_state >= 1, talker.name
    assert first.refusals + second.refusals == []


@pytest.mark.parametrize("kind", PROTOCOLS, ids=name)
@pytest.mark.parametrize("talker", TALKERS, ids=name)
def test_a_conversation_outlives_what_the_gateway_remembers(serve, provider, talker, kind):
    maker, other = provider(kind, script), provider(kind, script)
    config = "backends: {{m: {}}}\nroutes: [{{name: a, backend: m}}]".format
    talk = talker(serve(config(maker.config())), True)
    calls = talk.say("tools", tools=TOOLS, thinks=True).calls
    talk.answer([(calls[0][0], "sunny"), (calls[1][0], "noon")])
    for backend in (maker, other):
        talk.gateway, history = serve(config(backend.config())), list(talk.history)
        assert talk.go_on(tools=TOOLS, thinks=True).text == "sunny & noon"
        talk.history = history
    assert maker.refusals == [] and maker.seen[-1].own_state == (talker.name != "chat")
    # State that passed through unmarked is known to be foreign only once a backend has refused it.
    assert len(other.refusals) == (talker.name == kind.name != "chat")


@pytest.mark.parametrize("kind", [*PROVIDERS, OpenAI], ids=name)
def test_the_gateways_own_calls_work_on_every_kind_of_backend(serve, provider, model, tmp_path, kind):
    def act(seen):
        if "You decide which route" in seen.system:
            return Say(json.dumps({"route": "helper", "confidence": 1, "reasoning": "It needs help."}))
        if seen.tools and not seen.results:
            return Say(calls=[("expert", {})], thought="Ask the expert.")
        if "Otters hold hands" in seen.system + seen.texts[-1]:
            return Say("They hold hands.")
        return Say(f"It said: {seen.results[0]}" if seen.results else "forty-two")

    backend = provider(kind, act)
    (tmp_path / "otters.md").write_text("Otters hold hands while they sleep.")
    gateway = serve(
        f"""
backends: {{m: {backend.config()}}}
tools: {{expert: {{description: Knows, agent: {{backend: m}}}}}}
knowledge: {{notes: {{paths: {tmp_path}/otters.md}}}}
routing: {{default: other, judge: {{backend: m, when: always}}}}
routes:
  - {{name: helper, description: Help, backend: m, tools: [expert], params: {{temperature: 0.3, max_tokens: 3000}}}}
  - {{name: notes, when: {{keywords: otters}}, backend: m, knowledge: {{source: notes}}}}
  - {{name: fixed, when: {{keywords: hours}}, reply: Nine to five.}}
  - {{name: other, reply: other}}
"""
    )
    for talker, streams in itertools.product(TALKERS, (False, True)):
        talk = talker(gateway, streams)
        assert talk.say("what is it?", thinks=True).text == "It said: forty-two"
        assert backend.seen[-1].own_state == 1
        assert talk.say("your hours?").text == "Nine to five."
        assert talk.say("how do otters sleep?").text == "They hold hands."
        # What is added for one request comes after all that a provider may have cached.
        assert "Otters hold hands" in backend.seen[-1].texts[-1] and "Otters" not in backend.seen[-1].system
    assert backend.refusals == [] and gateway.metric("judge_calls_total", '"ok"') >= 1


@pytest.mark.parametrize("kind", [Responses, Messages, Gemini, Bedrock], ids=name)
def test_a_probe_brings_any_kind_of_backend_back(serve, provider, kind):
    down = {"first"}
    first, second = (
        provider(kind, lambda seen: Say("first", error="down" * len(down))),
        provider(kind, lambda _: Say("second")),
    )
    gateway = serve(
        f"backends: {{a: {first.config('fallback: [b]')}, b: {second.config()}}}\nroutes: [{{name: r, backend: a}}]"
    )
    for expected, is_up in [("second", 0), ("first", 1)]:
        deadline = time.monotonic() + 60
        while gateway.say("hi") != expected or gateway.metric("backend_replicas_up", '"a"') != is_up:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        down.clear()
    assert first.refusals == []
