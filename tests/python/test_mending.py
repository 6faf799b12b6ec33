"""What a client sends under `auto`, fitted to the model that routing chose. The models are scripted and strict."""

import json

import anthropic
import openai
import pytest
from conftest import user
from providers import Chat, Gemini, Grok, Messages, Mistral, OpenAI, Responses, Say
from talkers import TALKERS, ChatTalker, ResponsesTalker

PDF = "data:application/pdf;base64,JVBERi0xLjQKJSVFT0YK"
# A name of which no table knows.
UNKNOWN = "nimbus-9"


def echo(seen):
    if seen.tools and not seen.results and "tool" in seen.texts[-1]:
        return Say(calls=[(seen.tools[0], {"city": "Oslo"})], thought="Look it up.")
    return Say(seen.results[-1] if seen.results else seen.texts[-1])


class Pair:
    """A gateway with one strict backend. Each way of asking returns the reply and the names that were dropped."""

    def __init__(self, gateway, backend):
        self.gateway, self.backend = gateway, backend

    def chat(self, text="hello", model="auto", **options):
        messages = user(text) if isinstance(text, str) else text
        return self.told(self.gateway.client.chat.completions, model=model, messages=messages, **options)

    def respond(self, text="hello", **options):
        return self.told(self.gateway.client.responses, model="auto", input=text, **options)

    def message(self, text="hello", model="auto", max_tokens=4096, **options):
        client = anthropic.Anthropic(base_url=self.gateway.origin, api_key="unused", max_retries=0, timeout=60)
        return self.told(client.messages, model=model, max_tokens=max_tokens, messages=user(text), **options)

    def told(self, resource, **options):
        raw = resource.with_raw_response.create(**options)
        return raw.parse(), set(raw.headers.get("x-pointsman-dropped", "").split(", ")) - {""}

    @property
    def sent(self):
        return self.backend.requests[-1]


@pytest.fixture
def before(serve, provider):
    """Unless it is told that the gateway `learns`, no request may be refused even once."""
    unrefused = []

    def start(kind, model=None, script=echo, route="", learns=False, known_as=None):
        backend = provider(kind, script, model=model)
        config = backend.config().replace(f"model: '{backend.model}'", f"model: '{known_as or backend.model}'")
        unrefused.extend([backend] * (not learns))
        return Pair(serve(f"backends: {{m: {config}}}\nroutes: [{{name: a, backend: m, {route}}}]"), backend)

    yield start
    assert [refusal for backend in unrefused for refusal in backend.refusals] == []


def function(schema):
    return [{"type": "function", "function": {"name": "f", "parameters": schema}}]


def output(schema):
    return {"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": schema}}


def closed(**properties):
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


@pytest.mark.parametrize("model", ["gpt-6.2-sol", "gpt-6-luna", "gpt-5.6", "gpt-5.3-codex"])
def test_chat_with_tools_goes_to_responses_where_a_model_needs_that(before, model):
    pair = before(OpenAI, model)
    for streams in (False, True):
        talk = ChatTalker(pair.gateway, streams)
        talk.answer([(talk.say("use the tool", tools=["weather"]).calls[0][0], "sunny")])
        assert talk.go_on(tools=["weather"]).text == "sunny"
    assert set(pair.backend.targets) == {"/v1/responses"}
    pair.chat()
    assert pair.backend.targets[-1] == ("/v1/responses" if "codex" in model else "/v1/chat/completions")


@pytest.mark.parametrize("model", ["gpt-6.2-sol", "gpt-5.3-codex"])
def test_a_deployments_name_hides_its_model_until_that_refuses(before, model):
    pair = before(OpenAI, model, learns=True, known_as=UNKNOWN)
    for _ in range(2):
        assert pair.chat("use the tool", tools=function(closed()))[0].choices[0].message.tool_calls
    assert len(pair.backend.refusals) == 1


@pytest.mark.parametrize("talker", TALKERS, ids=lambda talker: talker.name)
def test_deepseek_gets_reasoning_back_on_every_reply(before, talker):
    pair = before(Chat, script=lambda _: Say("Fine.", thought="Hm."))
    talk = talker(pair.gateway, True)
    assert [talk.say(text, tools=["weather"], thinks=True).text for text in ("one", "two", "three")] == ["Fine."] * 3
    assert sum("reasoning_content" in message for message in pair.sent["messages"]) == 2


def test_a_model_that_decides_how_long_to_think_has_room_for_it(before):
    pair = before(Messages, "claude-opus-5")
    pair.respond(reasoning={"effort": "high"})
    assert (pair.sent["thinking"]["type"], pair.sent["output_config"]["effort"]) == ("adaptive", "high")
    assert pair.sent["max_tokens"] >= 32000


def test_a_wish_for_no_thinking_or_for_an_effort_is_carried(before):
    claude = before(Messages, "claude-opus-5")
    assert claude.chat(reasoning_effort="none")[1] == set() and claude.sent["thinking"] == {"type": "disabled"}
    gemini = before(Gemini, "gemini-2.5-flash")
    gemini.message(thinking={"type": "disabled"})
    assert gemini.sent["generationConfig"]["thinkingConfig"]["thinkingBudget"] == 0
    always_thinks = before(Gemini, "gemini-3-pro")
    assert always_thinks.message(thinking={"type": "disabled"})[1]
    assert always_thinks.sent["generationConfig"]["thinkingConfig"]["thinkingLevel"].lower() == "low"
    gpt = before(Responses)
    gpt.message(output_config={"effort": "high"})
    assert gpt.sent["reasoning"]["effort"] == "high"


@pytest.mark.parametrize(("kind", "model"), [(OpenAI, "gpt-5.5"), (Responses, None), (Grok, None)], ids=str)
def test_stop_is_applied_by_the_gateway_where_a_model_refuses_it(before, kind, model):
    pair, text = before(kind, model), "<block>no</block> and more"
    reply, dropped = pair.message(text, stop_sequences=["</block>"])
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == ("<block>no", "stop_sequence", "</block>")
    assert dropped == {"stop"}
    # The stream's two halves divide the sequence.
    for streams in (False, True):
        assert pair.gateway.say(text, stop="</block>", stream=streams) == "<block>no"


def test_what_claude_refuses_of_a_chat_request_is_mended_and_named(before):
    pair = before(Messages)
    reply, dropped = pair.chat("one\n\ntwo", stop=["\n\n", "END"], user="ada@example.com", frequency_penalty=0.5)
    assert (reply.choices[0].message.content, pair.sent["stop_sequences"]) == ("one", ["END"])
    assert dropped == {"stop_sequences", "user", "frequency_penalty"} and "example" not in json.dumps(pair.sent)
    assert pair.respond(tools=[{"type": "image_generation"}])[1] == {"image_generation"}


@pytest.mark.parametrize("learns", [False, True], ids=["by the table", "from the refusal"])
def test_a_passed_through_setting_is_mended_for_a_model_that_routing_chose(before, learns):
    options = {"learns": learns, "known_as": UNKNOWN if learns else None}
    gpt = before(OpenAI, "gpt-5.5", **options)
    assert gpt.chat(temperature=0.2, max_tokens=50)[1] == {"temperature"}
    new = before(Messages, "claude-opus-5", **options)
    assert new.message(extra_body={"temperature": 0.2})[1] == {"temperature"}
    assert new.message(thinking={"type": "enabled", "budget_tokens": 2000})[1] == {"thinking"}
    assert new.sent["thinking"]["type"] == "adaptive"
    old = before(Messages, "claude-haiku-4-5", **options)
    dropped = old.message(thinking={"type": "adaptive"}, output_config={"effort": "high"}, max_tokens=128000)[1]
    assert dropped >= {"thinking", "output_config.effort", "max_tokens"} and old.sent["thinking"]["type"] == "enabled"
    assert all(bool(pair.backend.refusals) == learns for pair in (gpt, new, old))


def test_a_client_that_chose_the_model_hears_what_it_refuses(before):
    pair = before(OpenAI, "gpt-5.5", learns=True)
    with pytest.raises(openai.BadRequestError, match="temperature"):
        pair.chat(model="gpt-5.5", temperature=0.2)


def test_a_routes_temperature_is_left_out_under_the_version_that_has_none(before):
    pair = before(Messages, route="params: {temperature: 0.3}")
    assert pair.message(model=pair.backend.model, extra_headers={"anthropic-version": "2026-10-21"})[1] == {
        "temperature"
    }
    assert pair.message(extra_headers={"anthropic-version": "2023-06-01"})[1] == set()
    assert pair.sent["temperature"] == 0.3


@pytest.mark.parametrize("kind", [Messages, Responses, OpenAI], ids=lambda kind: kind.name)
@pytest.mark.parametrize("known_as", [None, UNKNOWN])
def test_schemas_are_rewritten_to_what_a_provider_takes(before, kind, known_as):
    pair = before(kind, learns=bool(known_as), known_as=known_as)
    forms = [closed(city={"type": "string"}), closed(zips={"type": "array"})]
    for combined in ("anyOf", "oneOf", "allOf"):
        for ask in (
            lambda schema: pair.chat(tools=function(schema)),
            lambda schema: pair.message(tools=[{"name": "f", "input_schema": schema}]),
            lambda schema: pair.respond(
                tools=[{"type": "function", "name": "f", "parameters": schema, "strict": False}]
            ),
        ):
            assert "tools.schema" in ask({combined: forms})[1]
            tool = pair.sent["tools"][0]
            assert set((tool.get("input_schema") or tool["parameters"])["properties"]) == {"city", "zips"}
    either = {"oneOf": [{"type": "string", "format": "color"}, {"type": "integer"}]}
    pair.chat(response_format=output(closed(value=either)))
    first, second = pair.backend.seen[-1].schema["properties"]["value"]["anyOf"]
    assert "color" in first["description"] and second == {"type": "integer"}


@pytest.mark.parametrize("kind", [Messages, OpenAI], ids=lambda kind: kind.name)
def test_variants_inside_variants_keep_their_properties(before, kind):
    pair, text = before(kind), {"type": "string"}
    schema = {"allOf": [{"oneOf": [closed(city=text), closed(zip=text)]}, closed(day=text)]}
    pair.respond(tools=[{"type": "function", "name": "f", "parameters": schema, "strict": True}])
    tool = pair.sent["tools"][0]
    sent = tool.get("input_schema") or tool["parameters"]
    assert (set(sent["properties"]), sent["required"]) == ({"city", "zip", "day"}, ["day"])
    assert '[["city"],["zip"]]' in sent["description"]


def test_an_open_map_keeps_its_meaning_for_claude(before):
    pair = before(Messages)
    counts = {"type": "object", "additionalProperties": {"type": "integer"}}
    assert pair.chat(response_format=output(closed(counts=counts)))[1] == {"output_schema"}
    seen = pair.backend.seen[-1]
    assert seen.schema is None and '"additionalProperties":{"type":"integer"}' in seen.system.replace(" ", "")


def test_deepseek_is_told_a_schema_in_its_prompt(before):
    pair, schema = before(Chat), closed(city={"type": "string"})
    assert pair.chat(response_format=output(schema))[1] == {"output_schema"}
    assert (pair.sent["response_format"], pair.backend.seen[-1].schema) == ({"type": "json_object"}, schema)


def with_pdf(part):
    return [{"role": "user", "content": [{"type": "text", "text": "read"}, part]}]


AS_FILE = with_pdf({"type": "file", "file": {"filename": "a.pdf", "file_data": PDF}})
AS_IMAGE = with_pdf({"type": "image_url", "image_url": {"url": PDF}})


@pytest.mark.parametrize("messages", [AS_FILE, AS_IMAGE], ids=["file", "image_url"])
def test_a_pdf_reaches_each_provider_as_a_document(before, messages):
    for kind, mark in [
        (Mistral, "document_url"),
        (Messages, '"document"'),
        (Responses, "input_file"),
        (OpenAI, "file_data"),
    ]:
        pair = before(kind)
        pair.chat(messages)
        assert mark in json.dumps(pair.sent) and "JVBERi0x" in json.dumps(pair.sent), kind.name
    pair.respond([{"role": "user", "content": [{"type": "input_image", "image_url": PDF, "detail": "auto"}]}])
    assert pair.sent["input"][0]["content"][0]["type"] == "input_file"


@pytest.mark.parametrize("settings", ["provider: deepseek", ""], ids=["by the table", "from the refusal"])
def test_a_pdf_goes_to_the_fallback_of_a_backend_that_takes_none(serve, provider, settings):
    first, second = provider(Chat, echo), provider(Messages, lambda _: Say("I read it."))
    first.settings = settings
    gateway = serve(
        f"backends: {{a: {first.config('fallback: [b]')}, b: {second.config()}}}\nroutes: [{{name: r, backend: a}}]"
    )
    assert (gateway.say(AS_FILE), gateway.say("hi")) == ("I read it.", "hi")
    assert len(first.refusals) == (not settings)


def test_mistral_gets_no_user_text_straight_after_a_result(before):
    pair = before(Mistral)
    for talker in TALKERS:
        talk = talker(pair.gateway, False)
        talk.answer([(talk.say("use the tool", tools=["weather"]).calls[0][0], "sunny")])
        talk.say("and be quick", tools=["weather"])
        assert (pair.backend.seen[-1].results, pair.backend.seen[-1].texts[-1]) == (["sunny"], "and be quick")


@pytest.mark.parametrize("streams", [False, True])
def test_commentary_is_no_part_of_structured_output_and_its_phase_goes_back(before, streams):
    pair = before(Responses, script=lambda _: Say('{"city":"Oslo"}', commentary="Let me see."))
    for talker in [talker for talker in TALKERS if talker is not ResponsesTalker]:
        assert talker(pair.gateway, streams).say("where?", formatted=True).text == '{"city":"Oslo"}'

    pair.backend.script = lambda seen: (
        Say(commentary="Let me see.", calls=[("weather", {})]) if not seen.results else echo(seen)
    )
    for talker in TALKERS:
        talk = talker(pair.gateway, streams)
        heard = talk.say("weather?", tools=["weather"])
        talk.answer([(heard.calls[0][0], "sunny")])
        assert (heard.text, talk.go_on(tools=["weather"]).text) == ("Let me see.", "sunny")
        assert [item.get("phase") for item in pair.sent["input"] if item.get("role") == "assistant"] == ["commentary"]
