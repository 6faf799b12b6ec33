"""Strict stand-ins for the four backend protocols. They prove the gateway's logic, and nothing about any model.

Each checks a request against its provider's SDK types, and refuses what the provider documents that it refuses.
A script maps what the request says (`Seen`) to what the model says (`Say`).
"""

import base64
import hashlib
import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pydantic
from anthropic.types.message_create_params import MessageCreateParamsBase
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from sdk_types import problem

KEY = "the-providers-key"
PROMPT, CACHED, WRITTEN, THOUGHT = 100, 60, 20, 5


@dataclass
class Seen:
    system: str = ""
    texts: list = field(default_factory=list)
    images: list = field(default_factory=list)
    results: list = field(default_factory=list)
    tools: list = field(default_factory=list)
    schema: dict | None = None
    thinks: bool = False
    # How many pieces of its own reasoning came back.
    own_state: int = 0


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    thought: str = ""
    # "rate", "overflow" or "down".
    error: str = ""


class Refusal(Exception):
    pass


def need(holds, message):
    if not holds:
        raise Refusal(message)


def typed(body, kind):
    wrong = problem({key: value for key, value in body.items() if key != "stream"}, kind)
    need(not wrong, wrong)


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


class Provider:
    """`is_strict` is off only for the requests of real agents, which use fields that no SDK has yet."""

    def __init__(self, script, is_strict=True):
        self.script, self.is_strict, self.secret = script, is_strict, uuid.uuid4().hex
        self.requests, self.headers, self.seen, self.refusals = [], [], [], []
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, reply = provider.answer(self.path, self.headers, body)
                self.send_response(status)
                self.send_header("content-type", "application/json" if isinstance(reply, dict) else "text/event-stream")
                self.end_headers()
                self.wfile.write((json.dumps(reply) if isinstance(reply, dict) else provider.stream(reply)).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}{self.version}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def config(self, more=""):
        return f"{{url: '{self.url}', api_key: {KEY}, {self.settings}, {more}}}"

    def answer(self, path, headers, body):
        self.requests.append(body)
        self.headers.append(headers)
        try:
            need(path.removeprefix(self.version) in self.paths, f"no such path: {path}")
            need(headers[self.key_header] in (KEY, f"Bearer {KEY}"), "no key")
            self.seen.append(self.read(body, headers))
        except (Refusal, pydantic.ValidationError) as refusal:
            self.refusals.append(str(refusal))
            return 400, self.error(400, str(refusal))
        say = self.script(self.seen[-1])
        if say.error:
            status = {"rate": 429, "overflow": 400, "down": 500}[say.error]
            return status, self.error(status, self.overflow if status == 400 else "Try again later.")
        return 200, self.write(say, body.get("stream") or "alt=sse" in path, body)

    def sign(self, text):
        return base64.b64encode(hashlib.sha256((self.secret + text).encode()).digest()).decode()

    def stream(self, events):
        name = "event: {}\n".format
        return "".join(f"{name(it['type']) if 'type' in it else ''}data: {json.dumps(it)}\n\n" for it in events)

    def error(self, status, message):
        code = "context_length_exceeded" if message == self.overflow and self.name == "responses" else None
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": code}}


class Chat(Provider):
    """As DeepSeek, which wants its reasoning back with each call."""

    name, version, paths, key_header = "chat", "/v1", ["/chat/completions"], "authorization"
    settings = "provider: deepseek, model: deepseek-reasoner"
    overflow = "This model's maximum context length is 131072 tokens. However, you requested 140000 tokens."

    def read(self, body, _):
        messages = [{key: it for key, it in each.items() if key != "reasoning_content"} for each in body["messages"]]
        if self.is_strict:
            typed(body | {"messages": messages}, CompletionCreateParamsBase)
        seen, unanswered = Seen(thinks="reasoning_effort" in body), []
        for position, message in enumerate(body["messages"]):
            role, content = message["role"], message.get("content")
            need(role == "tool" or not unanswered, "'tool_calls' must be followed by tool messages")
            need(role != "developer" and (role != "system" or position == 0 or not self.is_strict), f"a late {role}")
            if role == "tool":
                need(message["tool_call_id"] in unanswered, "a tool message must answer a call")
                unanswered.remove(message["tool_call_id"])
                seen.results.append(text_of(content))
            elif message.get("tool_calls"):
                unanswered, thought = [call["id"] for call in message["tool_calls"]], message.get("reasoning_content")
                need(thought, "The reasoning_content in the thinking mode must be passed back to the API.")
                need(thought == " " or self.secret in thought, "another model's reasoning")
                seen.own_state += thought != " "
            elif role == "system":
                seen.system += text_of(content)
            elif role == "user":
                seen.texts.append(text_of(content))
                seen.images += [
                    part["image_url"]["url"] for part in content if isinstance(part, dict) and "image_url" in part
                ]
        need(not unanswered, "'tool_calls' must be followed by tool messages")
        seen.tools = [tool["function"]["name"] for tool in body.get("tools", [])]
        need(all(re.fullmatch(r"[\w-]{1,64}", name) for name in seen.tools), "Invalid 'tools[].function.name'")
        seen.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        return seen

    def write(self, say, streams, body):
        calls = [
            {"id": f"functions.{name}:{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(it)}}
            for n, (name, it) in enumerate(say.calls, sum(each["role"] == "tool" for each in body["messages"]))
        ]
        thought, reason = say.thought and f"{say.thought} {self.secret}", "tool_calls" if calls else "stop"
        usage = {"prompt_tokens": PROMPT, "completion_tokens": WRITTEN, "total_tokens": PROMPT + WRITTEN}
        usage |= {
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens_details": {"reasoning_tokens": THOUGHT},
        }
        head = {"id": "c", "created": 1, "model": "scripted", "object": "chat.completion" + ".chunk" * bool(streams)}
        if not streams:
            message = {"role": "assistant", "content": say.text or None, "refusal": None}
            message |= ({"tool_calls": calls} if calls else {}) | ({"reasoning_content": thought} if thought else {})
            return head | {
                "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": reason}],
                "usage": usage,
            }
        deltas = [{"role": "assistant"}, *({"reasoning_content": it} for it in halves(thought))]
        deltas += [{"content": it} for it in halves(say.text)]
        # The calls' fragments are interleaved.
        for half in range(2):
            for n, call in enumerate(calls):
                function = {"arguments": halves(call["function"]["arguments"])[half]}
                opening = call | {"function": call["function"] | function}
                deltas.append({"tool_calls": [{"index": n} | ({"function": function} if half else opening)]})
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        chunks = [head | {"choices": [it]} for it in [*choices, {"index": 0, "delta": {}, "finish_reason": reason}]]
        return chunks + [head | {"choices": [], "usage": usage}] * ("stream_options" in body)

    def stream(self, events):
        return super().stream(events) + "data: [DONE]\n\n"


class Responses(Provider):
    name, version, paths, key_header = "responses", "/v1", ["/responses"], "authorization"
    settings = "api: responses, model: gpt-5.5"
    overflow = "Your input exceeds the context window of this model."

    def read(self, body, _):
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        if self.is_strict:
            # The service takes a message with no id, although the SDK's type has one.
            with_ids = [{"id": "msg_1"} | it if it.get("status") and it["type"] == "message" else it for it in items]
            typed(body | {"input": with_ids}, ResponseCreateParamsBase)
            need("temperature" not in body, "Unsupported parameter: 'temperature' is not supported with this model.")
        need("previous_response_id" not in body and body.get("max_output_tokens", 16) >= 16, "not found, or too low")
        seen, unanswered = Seen(body.get("instructions") or "", thinks="effort" in (body.get("reasoning") or {})), set()
        for item in items:
            kind = item.get("type", "message")
            is_known = self.secret[:8] in item.get("id", self.secret) or item.get("role", "assistant") != "assistant"
            need(
                is_known or kind.endswith("output") or kind == "additional_tools",
                f"Item with id '{item.get('id')}' not found.",
            )
            if kind == "reasoning":
                need(item.get("encrypted_content") == self.sign(item.get("id", "")), "invalid_encrypted_content")
                seen.own_state += 1
            elif kind.endswith("_call"):
                need(len(item["call_id"]) <= 64, "Invalid 'call_id': string too long")
                unanswered.add(item["call_id"])
            elif kind.endswith("_output"):
                need(item["call_id"] in unanswered, "No tool call found for function call output")
                unanswered.remove(item["call_id"])
                seen.results.append(text_of(item["output"]))
            elif item.get("role") == "user":
                seen.texts.append(text_of(item["content"]))
                seen.images += [
                    part["image_url"] for part in item["content"] if isinstance(part, dict) and "image_url" in part
                ]
            elif item.get("role") in ("system", "developer"):
                seen.system += text_of(item.get("content"))
        need(not unanswered, "No tool output found for function call")
        seen.tools = [tool.get("name", tool["type"]) for tool in body.get("tools", [])]
        seen.schema = (body.get("text") or {}).get("format", {}).get("schema")
        return seen

    def write(self, say, streams, body):
        def item(prefix, **fields):
            return {"id": f"{prefix}_{self.secret[:8]}{uuid.uuid4().hex}", **fields}

        items = []
        if say.thought:
            items.append(item("rs", type="reasoning", summary=[{"type": "summary_text", "text": say.thought}]))
            items[0]["encrypted_content"] = self.sign(items[0]["id"])
        if say.text:
            part = {"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}
            items.append(item("msg", type="message", role="assistant", status="completed", content=[part]))
        for name, arguments in say.calls:
            call = {"call_id": f"call_{uuid.uuid4().hex}", "name": name, "arguments": json.dumps(arguments)}
            items.append(item("fc", type="function_call", status="completed", **call))
        usage = {"input_tokens": PROMPT, "output_tokens": WRITTEN, "total_tokens": PROMPT + WRITTEN}
        usage |= {
            "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": THOUGHT},
        }
        begun = item("resp", object="response", created_at=1, model="scripted", status="in_progress", output=[])
        begun |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        response = begun | {"status": "completed", "output": items, "usage": usage}
        events = [("created", {"response": begun})]
        for index, each in enumerate(items):
            at, emptied = (
                {"output_index": index, "item_id": each["id"]},
                {"content": [], "summary": [], "arguments": ""},
            )
            events.append(("output_item.added", at | {"item": {key: emptied.get(key, it) for key, it in each.items()}}))
            if each["type"] == "message":
                at |= {"content_index": 0, "logprobs": []}
                events.append(("content_part.added", at | {"part": part | {"text": ""}}))
                events += [("output_text.delta", at | {"delta": it}) for it in halves(say.text)]
            elif each["type"] == "function_call":
                events += [("function_call_arguments.delta", at | {"delta": it}) for it in halves(each["arguments"])]
            events.append(("output_item.done", at | {"item": each}))
        events.append(("completed", {"response": response}))
        numbered = [{"type": f"response.{kind}", "sequence_number": n, **it} for n, (kind, it) in enumerate(events)]
        return numbered if streams else response


class Messages(Provider):
    name, version, paths, key_header = "messages", "/v1", ["/messages"], "x-api-key"
    settings = "provider: anthropic, model: claude-sonnet-4-5"
    overflow = "prompt is too long: 210000 tokens > 200000 maximum"

    def read(self, body, headers):
        need(headers["anthropic-version"], "anthropic-version: header is required")
        thinking = body.get("thinking", {"type": "disabled"})
        seen, unanswered, ids = Seen(text_of(body.get("system")), thinks=thinking["type"] != "disabled"), [], set()
        if self.is_strict:
            # The SDK has dropped the sampling fields, which older models still take.
            typed(
                {key: it for key, it in body.items() if key not in ("temperature", "top_p", "top_k")},
                MessageCreateParamsBase,
            )
        need(1024 <= thinking.get("budget_tokens", 1024) < max(body["max_tokens"], 1025), "thinking.budget_tokens")
        need(body["max_tokens"] <= 64000, f"max_tokens: {body['max_tokens']} > 64000, which is the maximum allowed")
        need(
            not seen.thinks or body.get("temperature", 1) == 1,
            "`temperature` may only be set to 1 when thinking is enabled",
        )
        need(
            not seen.thinks or body.get("tool_choice", {}).get("type") not in ("any", "tool"),
            "tool_choice forces tool use",
        )
        need(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control may be provided")
        loop_begins_with = None
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            answered = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
            need(blocks and set(answered) == set(unanswered), "`tool_use` ids were found without `tool_result` blocks")
            if message["role"] == "assistant":
                loop_begins_with = loop_begins_with or blocks[0]["type"]
            elif not unanswered:
                loop_begins_with = None
            unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
            need(
                all(re.fullmatch(r"[\w-]+", it) and it not in ids for it in unanswered), "`tool_use` ids must be unique"
            )
            ids |= set(unanswered)
            for block in blocks:
                need(block.get("text", "x").strip(), "text content blocks must contain non-whitespace text")
                if block["type"] == "thinking":
                    need(block["signature"] == self.sign(block["thinking"]), "Invalid `signature` in `thinking` block")
                    seen.own_state += 1
                elif block["type"] == "tool_result":
                    seen.results.append(text_of(block.get("content")))
                elif block["type"] == "image":
                    seen.images.append("data:{media_type};base64,{data}".format(**block["source"]))
            seen.texts += [text_of(blocks)] * (message["role"] == "user" and not answered)
        need(not unanswered, "`tool_use` ids were found without `tool_result` blocks")
        need(thinking["type"] != "enabled" or loop_begins_with in (None, "thinking"), "Expected `thinking`")
        seen.tools = [tool["name"] for tool in body.get("tools", [])]
        seen.schema = body.get("output_config", {}).get("format", {}).get("schema")
        need(
            not re.search('"(minimum|maximum|maxLength|maxItems)"', json.dumps(seen.schema)), "a bound is not supported"
        )
        return seen

    def write(self, say, streams, body):
        blocks = [{"type": "thinking", "thinking": say.thought, "signature": self.sign(say.thought)}]
        blocks = blocks * bool(say.thought and "thinking" in body) + [{"type": "text", "text": say.text}] * bool(
            say.text
        )
        blocks += [
            {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": it} for name, it in say.calls
        ]
        usage = {"input_tokens": PROMPT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": WRITTEN}
        stop = {"stop_reason": "tool_use" if say.calls else "end_turn", "stop_sequence": None}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": "scripted"}
        if not streams:
            return message | {"content": blocks, "usage": usage} | stop
        begun = message | {"content": [], "usage": usage | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for index, block in enumerate(blocks):
            emptied = {"thinking": "", "signature": "", "text": "", "input": {}}
            start = {key: emptied.get(key, it) for key, it in block.items()}
            deltas = [
                {"type": f"{key}_delta", key: it} for key in ("thinking", "text") for it in halves(block.get(key, ""))
            ]
            deltas += [{"type": "signature_delta", "signature": block.get("signature")}] * ("signature" in block)
            arguments = halves(json.dumps(block["input"])) if "input" in block else []
            deltas += [{"type": "input_json_delta", "partial_json": it} for it in arguments]
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        return [
            *events,
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": WRITTEN}},
            {"type": "message_stop"},
        ]

    def error(self, status, message):
        kind = {400: "invalid_request_error", 429: "rate_limit_error", 500: "api_error"}[status]
        return {"type": "error", "error": {"type": kind, "message": message}}


class Gemini(Provider):
    name, version, key_header = "gemini", "/v1beta", "x-goog-api-key"
    paths = [f"/models/gemini-3-pro:{verb}" for verb in ("generateContent", "streamGenerateContent?alt=sse")]
    settings = "provider: gemini, model: gemini-3-pro"
    overflow = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."

    def read(self, body, _):
        kinds = {"contents": list[gemini.Content], "systemInstruction": gemini.Content, "tools": list[gemini.Tool]}
        kinds |= {"toolConfig": gemini.ToolConfig, "generationConfig": gemini.GenerationConfig}
        for key, value in body.items():
            need(key in kinds, f'Unknown name "{key}"')
            pydantic.TypeAdapter(kinds[key]).validate_json(json.dumps(value))
        config, unanswered = body.get("generationConfig", {}), []
        seen = Seen(text_of(body.get("systemInstruction", {}).get("parts")), thinks="thinkingConfig" in config)
        for content in body["contents"]:
            parts = content["parts"]
            responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
            need(
                parts and [it["name"] for it in responses] == unanswered, "function response parts must match the calls"
            )
            seen.results += [it["response"].get("output") for it in responses]
            calls = [part for part in parts if "functionCall" in part]
            unanswered = [part["functionCall"]["name"] for part in calls]
            need(not calls or "thoughtSignature" in calls[0], "Function call is missing a thought_signature")
            for signature in filter(None, (part.get("thoughtSignature") for part in parts)):
                need(signature in (self.sign(""), "skip_thought_signature_validator"), "Corrupted thought signature")
                seen.own_state += signature == self.sign("")
            seen.texts += [text_of(parts)] * (content["role"] == "user" and not responses)
            seen.images += [
                "data:{mimeType};base64,{data}".format(**it["inlineData"]) for it in parts if "inlineData" in it
            ]
        need(not unanswered, "function response parts must match the calls")
        declared = [it for tool in body.get("tools", []) for it in tool["functionDeclarations"]]
        need("$schema" not in json.dumps([it.get("parameters") for it in declared]), 'Unknown name "$schema"')
        seen.tools, seen.schema = [it["name"] for it in declared], config.get("responseJsonSchema")
        return seen

    def write(self, say, streams, _):
        parts = [{"text": it, "thought": True} for it in halves(say.thought)] + [
            {"text": it} for it in halves(say.text)
        ]
        for n, (name, arguments) in enumerate(say.calls):
            parts.append(
                {"functionCall": {"name": name, "args": arguments}} | ({} if n else {"thoughtSignature": self.sign("")})
            )
        usage = {"promptTokenCount": PROMPT, "cachedContentTokenCount": CACHED, "totalTokenCount": PROMPT + WRITTEN}
        usage |= {"candidatesTokenCount": WRITTEN - THOUGHT, "thoughtsTokenCount": THOUGHT}

        def reply(parts, **more):
            return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "modelVersion": "scripted"}

        last = reply(parts[-1:] if streams else parts, finishReason="STOP") | {"usageMetadata": usage}
        return [*(reply([part]) for part in parts[:-1]), last] if streams else last

    def error(self, status, message):
        kind = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}[status]
        return {"error": {"code": status, "message": message, "status": kind}}


PROVIDERS = [Chat, Responses, Messages, Gemini]
