"""A conversation through each official SDK, with every reply and event checked against the SDK's own types."""

import json
from dataclasses import dataclass

import anthropic
import openai

SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 80}},
    "required": ["city"],
    "additionalProperties": False,
}
STRICT = {"api_key": "unused", "max_retries": 0, "_strict_response_validation": True}


@dataclass
class Heard:
    text: str
    # Each with its id, its name and its arguments.
    calls: list
    thought: str
    # The prompt, the cached part of it, and the output.
    tokens: tuple


class Talker:
    def __init__(self, gateway, streams):
        self.gateway, self.streams, self.history, self.model = gateway, streams, [], "auto"

    def say(self, text, image=None, **options):
        self.history.append({"role": "user", "content": self.parts(text, image) if image else text})
        return self.go_on(**options)


class ChatTalker(Talker):
    """As most applications, it keeps only a reply's text and calls."""

    name = "chat"

    def parts(self, text, image):
        return [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": image}}]

    def answer(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]

    def go_on(self, tools=(), formatted=False, thinks=False):
        options = {"model": self.model, "messages": [{"role": "system", "content": "Be brief."}, *self.history]}
        options |= (
            {"tools": [{"type": "function", "function": {"name": it, "parameters": SCHEMA}} for it in tools]}
            if tools
            else {}
        )
        options |= (
            {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}
            if formatted
            else {}
        )
        options |= {"reasoning_effort": "low"} if thinks else {}
        completions = openai.OpenAI(base_url=self.gateway.url, **STRICT).chat.completions
        if self.streams:
            with completions.stream(**options, stream_options={"include_usage": True}) as stream:
                reply = stream.get_final_completion()
        else:
            reply = completions.create(**options)
        message, usage = reply.choices[0].message, reply.usage
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []
        ]
        assert reply.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        kept = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(it)}}
            for id, name, it in calls
        ]
        self.history.append({"role": "assistant", "content": message.content} | ({"tool_calls": kept} if kept else {}))
        tokens = (
            usage.prompt_tokens,
            usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens,
            usage.completion_tokens,
        )
        return Heard(message.content or "", calls, getattr(message, "reasoning_content", ""), tokens)


class ResponsesTalker(Talker):
    name = "responses"

    def parts(self, text, image):
        return [{"type": "input_text", "text": text}, {"type": "input_image", "image_url": image, "detail": "auto"}]

    def answer(self, results):
        self.history += [{"type": "function_call_output", "call_id": id, "output": text} for id, text in results]

    def go_on(self, tools=(), formatted=False, thinks=False):
        options = {"model": self.model, "instructions": "Be brief.", "input": self.history, "store": False}
        options |= {"tools": [{"type": "function", "name": it, "parameters": SCHEMA, "strict": False} for it in tools]}
        options |= {"text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}} if formatted else {}
        options |= {"reasoning": {"effort": "low"}} if thinks else {}
        responses = openai.OpenAI(base_url=self.gateway.url, **STRICT).responses
        if self.streams:
            events = list(responses.create(**options, stream=True))
            assert [event.sequence_number for event in events] == list(range(len(events)))
            reply = events[-1].response
            assert [it.item for it in events if it.type == "response.output_item.done"] == reply.output
            assert "".join(it.delta for it in events if it.type == "response.output_text.delta") == reply.output_text
        else:
            reply = responses.create(**options)
        assert reply.status == "completed"
        self.history += [item.to_dict() for item in reply.output]
        calls = [(it.call_id, it.name, json.loads(it.arguments)) for it in reply.output if it.type == "function_call"]
        thought = "".join(part.text for it in reply.output if it.type == "reasoning" for part in it.summary)
        tokens = (reply.usage.input_tokens, reply.usage.input_tokens_details.cached_tokens, reply.usage.output_tokens)
        return Heard(reply.output_text, calls, thought, tokens)


class MessagesTalker(Talker):
    name = "messages"

    def parts(self, text, image):
        source = {"type": "base64", "media_type": "image/png", "data": image.split(",")[1]}
        return [{"type": "text", "text": text}, {"type": "image", "source": source}]

    def answer(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results]
        self.history.append({"role": "user", "content": blocks})

    def go_on(self, tools=(), formatted=False, thinks=False):
        options = {"model": self.model, "system": "Be brief.", "messages": self.history, "max_tokens": 4096}
        options |= {"tools": [{"name": it, "input_schema": SCHEMA} for it in tools]} if tools else {}
        schema = SCHEMA | {"properties": {"city": {"type": "string"}}}
        options |= {"output_config": {"format": {"type": "json_schema", "schema": schema}}} if formatted else {}
        options |= {"thinking": {"type": "enabled", "budget_tokens": 2048}} if thinks else {}
        messages = anthropic.Anthropic(base_url=self.gateway.origin, **STRICT).messages
        if self.streams:
            with messages.stream(**options) as stream:
                reply = stream.get_final_message()
        else:
            reply = messages.create(**options)
        kept = ("type", "text", "thinking", "signature", "id", "name", "input")
        blocks = [{key: value for key, value in block.to_dict().items() if key in kept} for block in reply.content]
        self.history.append({"role": "assistant", "content": blocks})
        calls = [(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        assert reply.stop_reason == ("tool_use" if calls else "end_turn")
        text, thought = ("".join(block.get(key, "") for block in blocks) for key in ("text", "thinking"))
        cached = reply.usage.cache_read_input_tokens
        return Heard(text, calls, thought, (reply.usage.input_tokens + cached, cached, reply.usage.output_tokens))


TALKERS = [ChatTalker, ResponsesTalker, MessagesTalker]
