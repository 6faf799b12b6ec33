"""Chat Completions, as several providers serve it."""

import json
import re

from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from .base import CACHED, PROMPT, THOUGHT, WRITTEN, Provider, Seen, halves, need, text_of, typed


def parts_of(message):
    return message["content"] if isinstance(message.get("content"), list) else []


class ChatProtocol(Provider):
    protocol, version, paths, key_header = "chat", "/v1", ["/chat/completions"], "authorization"
    overflow = "This model's maximum context length is 131072 tokens. However, you requested 140000 tokens."
    shows_thought, counts_unasked = True, False

    def call_id(self, name, number):
        return f"functions.{name}:{number}"

    def standard(self, body):
        """Without what this provider has added to OpenAI's types."""
        messages = [{key: it for key, it in each.items() if key != "reasoning_content"} for each in body["messages"]]
        return body | {"messages": messages}

    def read(self, body, _):
        if self.is_strict:
            typed(self.standard(body), CompletionCreateParamsBase)
        seen, unanswered = Seen(thinks="reasoning_effort" in body), []
        for position, message in enumerate(body["messages"]):
            role, content = message["role"], message.get("content")
            need(role == "tool" or not unanswered, "'tool_calls' must be followed by tool messages")
            need(role != "developer" and (role != "system" or position == 0 or not self.is_strict), f"a late {role}")
            if role == "tool":
                need(message["tool_call_id"] in unanswered, "a tool message must answer a call")
                unanswered.remove(message["tool_call_id"])
                seen.results.append(text_of(content))
            elif role == "assistant":
                unanswered, thought = (
                    [call["id"] for call in message.get("tool_calls", [])],
                    message.get("reasoning_content", " "),
                )
                need(thought == " " or self.secret in thought, "another model's reasoning")
                seen.own_state += thought != " "
            elif role == "system":
                seen.system += text_of(content)
            elif role == "user":
                seen.texts.append(text_of(content))
                seen.images += [part["image_url"]["url"] for part in parts_of(message) if "image_url" in part]
        need(not unanswered, "'tool_calls' must be followed by tool messages")
        need(
            not any(url.startswith("data:application") for url in seen.images),
            "Invalid MIME type. Only image types are supported.",
        )
        seen.tools = [tool["function"]["name"] for tool in body.get("tools", [])]
        need(all(re.fullmatch(r"[\w-]{1,64}", name) for name in seen.tools), "Invalid 'tools[].function.name'")
        seen.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        return seen

    def write(self, say, streams, body):
        calls = [
            {"id": self.call_id(name, n), "type": "function", "function": {"name": name, "arguments": json.dumps(it)}}
            for n, (name, it) in enumerate(say.calls, sum(each["role"] == "tool" for each in body["messages"]))
        ]
        thought, reason = (
            say.thought and f"{say.thought} {self.secret}" * self.shows_thought,
            "tool_calls" if calls else "stop",
        )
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
        counts = "stream_options" in body or self.counts_unasked
        return chunks + [head | {"choices": [], "usage": usage}] * counts + ["[DONE]"]


class Chat(ChatProtocol):
    """As DeepSeek, which wants its reasoning back, and takes neither a schema nor a file."""

    name, settings, model = "chat", "provider: deepseek", "deepseek-v4-pro"

    def standard(self, body):
        return {key: it for key, it in super().standard(body).items() if key != "thinking"}

    def read(self, body, headers):
        for message in body["messages"]:
            is_needed = message["role"] == "assistant" and (body.get("tools") or message.get("tool_calls"))
            need(
                not is_needed or message.get("reasoning_content"),
                "The reasoning_content in the thinking mode must be passed back to the API.",
            )
            need(all(part["type"] != "file" for part in parts_of(message)), "unknown variant `file`, expected `text`")
        form = body.get("response_format", {}).get("type")
        need(form != "json_schema", "This response_format type is unavailable now")
        need(
            form != "json_object" or "json" in json.dumps(body["messages"]).lower(),
            "Prompt must contain the word 'json' in some form",
        )
        seen = super().read(body, headers)
        if told := re.search(r"JSON Schema:\n(.*)", "\n".join([seen.system, *seen.texts])):
            seen.schema = json.JSONDecoder().raw_decode(told[1])[0]
        return seen


class Mistral(ChatProtocol):
    name, settings, model = "mistral", "provider: mistral", "mistral-large-latest"
    shows_thought, counts_unasked = False, True
    # The fields of ChatCompletionRequest in Mistral's SDK that OpenAI has too.
    FIELDS = """model messages temperature top_p max_tokens stream stop metadata response_format tools tool_choice n
        presence_penalty frequency_penalty prediction parallel_tool_calls reasoning_effort prompt_cache_key"""

    def call_id(self, _, number):
        return f"call{number:05}"

    def standard(self, body):
        def as_file(part):
            return {"type": "file", "file": {"file_data": part["document_url"]}} if "document_url" in part else part

        messages = [it | {"content": [*map(as_file, parts_of(it))]} if parts_of(it) else it for it in body["messages"]]
        return body | {"messages": messages}

    def read(self, body, headers):
        extra = set(body) - set(self.FIELDS.split())
        need(not extra, f"Extra inputs are not permitted: {sorted(extra)}", 422)
        roles = [message["role"] for message in body["messages"]]
        need(("tool", "user") not in zip(roles, roles[1:], strict=False), "Unexpected role 'user' after role 'tool'")
        for message in body["messages"]:
            need("reasoning_content" not in message, "Extra inputs are not permitted: reasoning_content", 422)
            need(all(part["type"] != "file" for part in parts_of(message)), "Field required: file_id", 422)
            ids = [call["id"] for call in message.get("tool_calls", [])]
            need(
                all(re.fullmatch("[a-zA-Z0-9]{9}", it) for it in ids),
                "Tool call id must be a-z, A-Z, 0-9, with a length of 9.",
            )
        return super().read(body, headers)


class Grok(ChatProtocol):
    name, settings, model = "grok", "provider: xai", "grok-4.5"

    def read(self, body, headers):
        for key in ("stop", "presence_penalty", "frequency_penalty"):
            need(key not in body, f"Argument not supported on this model: {key}")
        as_system = [it | {"role": "system"} if it["role"] == "developer" else it for it in body["messages"]]
        return super().read(body | {"messages": as_system}, headers)
