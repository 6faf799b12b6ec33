"""OpenAI's Responses, and what its models refuse in either of its protocols."""

import json
import uuid

from openai.types.responses.response_create_params import ResponseCreateParamsBase

from .base import CACHED, PROMPT, THOUGHT, WRITTEN, Provider, Seen, halves, need, subschemas, text_of, typed
from .chat import ChatProtocol

FORMATS = [None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]


def check_sampling(body, effort):
    for key in ["stop", *["temperature", "top_p", "frequency_penalty", "presence_penalty"] * (effort != "none")]:
        need(key not in body, f"Unsupported parameter: '{key}' is not supported with this model.")


def check_tools(tools):
    for tool in tools:
        check_tools(tool.get("tools", []))
        schema, wrong = tool.get("parameters") or {}, f"Invalid schema for function '{tool.get('name')}'"
        need(
            not {"anyOf", "oneOf", "allOf"} & set(schema),
            f"{wrong}: schema must not have 'oneOf'/'anyOf'/'allOf' at the top level.",
        )
        need(
            all("items" in it for it in subschemas(schema) if it.get("type") == "array"),
            f"{wrong}: array schema missing items.",
        )
        is_open = tool.get("strict") and schema and schema.get("additionalProperties") is not False
        need(not is_open, f"{wrong}: 'additionalProperties' is required to be supplied and to be false.")


def names_of(tools):
    for tool in tools:
        name = tool.get("name", tool["type"])
        yield from [f"{name}.{inner}" for inner in names_of(tool["tools"])] if "tools" in tool else [name]


def check_format(form):
    for schema in subschemas(form.get("strict") and form["schema"]):
        need("oneOf" not in schema, "Invalid schema for response_format: 'oneOf' is not permitted.")
        need(schema.get("format") in FORMATS, "Invalid schema for response_format: not a valid format.")


class Responses(Provider):
    protocol, version, paths, key_header = "responses", "/v1", ["/responses"], "authorization"
    name, settings, model = "responses", "api: responses", "gpt-5.5"
    overflow = "Your input exceeds the context window of this model."

    def read(self, body, _):
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        if self.is_strict:
            # The service takes a message with no id, although the SDK's type has one.
            with_ids = [{"id": "msg_1"} | it if it.get("status") and it["type"] == "message" else it for it in items]
            typed(body | {"input": with_ids}, ResponseCreateParamsBase)
        check_sampling(body, (body.get("reasoning") or {}).get("effort"))
        check_tools(body.get("tools", []))
        check_format((body.get("text") or {}).get("format", {}))
        need("previous_response_id" not in body and body.get("max_output_tokens", 16) >= 16, "not found, or too low")
        seen, unanswered = Seen(body.get("instructions") or "", thinks="effort" in (body.get("reasoning") or {})), set()
        for item in items:
            kind = item.get("type", "message")
            is_known = self.secret[:8] in item.get("id", self.secret) or item.get("role", "assistant") != "assistant"
            need(
                is_known or kind.endswith("output") or kind in ("additional_tools", "agent_message"),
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
            elif kind == "agent_message":
                seen.texts.append("".join(part.get("text") or part["encrypted_content"] for part in item["content"]))
        need(not unanswered, "No tool output found for function call")
        seen.tools = [
            *names_of(body.get("tools", [])),
            *(name for it in items for name in names_of(it.get("tools", []))),
        ]
        seen.schema = (body.get("text") or {}).get("format", {}).get("schema")
        return seen

    def write(self, say, streams, body):
        def item(prefix, **fields):
            return {"id": f"{prefix}_{self.secret[:8]}{uuid.uuid4().hex}", **fields}

        items = []
        if say.thought:
            items.append(item("rs", type="reasoning", summary=[{"type": "summary_text", "text": say.thought}]))
            items[0]["encrypted_content"] = self.sign(items[0]["id"])
        for phase, text in [("commentary", say.commentary), ("final_answer", say.text)]:
            part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
            message = item("msg", type="message", role="assistant", status="completed", content=[part])
            items += [message | ({"phase": phase} if say.commentary else {})] * bool(text)
        for name, arguments in say.calls:
            namespace, _, name = name.rpartition(".")
            call = {"call_id": f"call_{uuid.uuid4().hex}", "name": name, "arguments": json.dumps(arguments)}
            call |= {"namespace": namespace} if namespace else {}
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
                part = each["content"][0]
                events.append(("content_part.added", at | {"part": part | {"text": ""}}))
                events += [("output_text.delta", at | {"delta": it}) for it in halves(part["text"])]
            elif each["type"] == "function_call":
                events += [("function_call_arguments.delta", at | {"delta": it}) for it in halves(each["arguments"])]
            events.append(("output_item.done", at | {"item": each}))
        events.append(("completed", {"response": response}))
        numbered = [{"type": f"response.{kind}", "sequence_number": n, **it} for n, (kind, it) in enumerate(events)]
        return numbered if streams else response


class OpenAI(Responses, ChatProtocol):
    """Both protocols, with the larger of the models that `init` writes."""

    name, settings, model = "openai", "provider: openai", "gpt-6.2-sol"
    paths, shows_thought = ["/responses", "/chat/completions"], False

    def read(self, body, headers):
        if "input" in body:
            return Responses.read(self, body, headers)
        need(
            "codex" not in self.model,
            "This model is only supported in v1/responses and not in v1/chat/completions.",
            404,
        )
        effort = body.get("reasoning_effort", "medium" if self.generation >= (5, 6) else None)
        need(
            not body.get("tools") or effort in (None, "none"),
            f"Function tools with reasoning_effort are not supported for {self.model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )
        need(
            "max_tokens" not in body,
            "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        )
        check_sampling(body, effort)
        check_tools([tool["function"] for tool in body.get("tools", [])])
        check_format(body.get("response_format", {}).get("json_schema", {}))
        return ChatProtocol.read(self, body, headers)

    def write(self, say, streams, body):
        return (Responses if "input" in body else ChatProtocol).write(self, say, streams, body)
