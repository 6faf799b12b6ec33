"""Anthropic's Messages. What it refuses follows from the model's generation."""

import json
import re
import uuid

from anthropic.types.message_create_params import MessageCreateParamsBase

from .base import CACHED, PROMPT, WRITTEN, Provider, Seen, halves, need, subschemas, text_of, typed

FORMATS = [None, "date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"]


class Messages(Provider):
    protocol, version, paths, key_header = "messages", "/v1", ["/messages"], "x-api-key"
    name, settings, model = "messages", "provider: anthropic", "claude-sonnet-4-5"
    overflow = "prompt is too long: 210000 tokens > 200000 maximum"

    def unwrapped(self, call, body):
        need(call.headers["anthropic-version"], "anthropic-version: header is required")
        self.check_version(call.headers["anthropic-version"], body)
        return body

    def check_version(self, version, body):
        for key in {"temperature", "top_p", "top_k"} & set(body):
            need(not "2026-10-21" <= version < "3", f"{key}: Extra inputs are not permitted")
            need(self.generation < (4, 7), f"`{key}` is deprecated for this model.")

    def check_settings(self, body):
        kinds = ["disabled", *["enabled"] * (self.generation < (4, 7)), *["adaptive"] * (self.generation >= (4, 6))]
        kind = body.get("thinking", {}).get("type", "disabled")
        need(kind in kinds, f'"thinking.type.{kind}" is not supported for this model.')
        has_effort = "effort" in body.get("output_config", {})
        need(self.generation >= (4, 6) or not has_effort, "This model does not support the effort parameter.")
        need(
            all(it.strip() for it in body.get("stop_sequences", [])),
            "stop_sequences: each stop sequence must contain non-whitespace",
        )
        need("@" not in body.get("metadata", {}).get("user_id", ""), "user_id appears to contain an email address.")
        has_late_system = any(message["role"] == "system" for message in body["messages"])
        need(self.generation >= (4, 8) or not has_late_system, "role 'system' is not supported on this model")

    def check_schemas(self, body):
        for tool in body.get("tools", []):
            schema = tool.get("input_schema", {"type": "object"})
            need(
                not {"anyOf", "oneOf", "allOf"} & set(schema),
                "input_schema does not support oneOf, allOf, or anyOf at the top level",
            )
            need(schema.get("type") == "object", "input_schema.type: Field required")
        for schema in subschemas(body.get("output_config", {}).get("format", {}).get("schema")):
            unknown = {"minimum", "maximum", "maxLength", "maxItems", "oneOf"} & set(schema)
            need(not unknown, f"output_config.format.schema: {unknown} is not supported")
            need(schema.get("format") in FORMATS, "output_config.format.schema: this format is not supported")
            is_closed = schema.get("type") != "object" or schema.get("additionalProperties") is False
            need(is_closed, "output_config.format.schema: 'additionalProperties' must be explicitly set to false")

    def read(self, body, _):
        self.check_settings(body)
        self.check_schemas(body)
        thinking = body.get("thinking", {"type": "disabled"})
        seen, unanswered, ids = Seen(text_of(body.get("system")), thinks=thinking["type"] != "disabled"), [], set()
        if self.is_strict:
            # The SDK has dropped the sampling fields, which older models still take.
            typed(
                {key: it for key, it in body.items() if key not in ("temperature", "top_p", "top_k")},
                MessageCreateParamsBase,
            )
        need(1024 <= thinking.get("budget_tokens", 1024) < max(body["max_tokens"], 1025), "thinking.budget_tokens")
        most = 64000 if self.generation < (4, 6) else 128000
        need(body["max_tokens"] <= most, f"max_tokens: {body['max_tokens']} > {most}, which is the maximum allowed")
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
            if message["role"] == "system":
                continue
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
            seen.texts += [text_of(blocks)] * (message["role"] == "user" and bool(text_of(blocks) or not answered))
        need(not unanswered, "`tool_use` ids were found without `tool_result` blocks")
        need(thinking["type"] != "enabled" or loop_begins_with in (None, "thinking"), "Expected `thinking`")
        seen.tools = [tool["name"] for tool in body.get("tools", [])]
        seen.schema = body.get("output_config", {}).get("format", {}).get("schema")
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
        kind = {401: "authentication_error", 429: "rate_limit_error", 500: "api_error"}.get(
            status, "invalid_request_error"
        )
        return {"type": "error", "error": {"type": kind, "message": message}}
