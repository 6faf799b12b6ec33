"""Google's generateContent."""

import json

import pydantic
from google.genai import types as gemini

from .base import CACHED, PROMPT, THOUGHT, WRITTEN, Provider, Seen, halves, need, text_of


class Gemini(Provider):
    protocol, version, key_header = "gemini", "/v1beta", "x-goog-api-key"
    name, settings, model = "gemini", "provider: gemini", "gemini-3-pro"
    overflow = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."

    @property
    def paths(self):
        return [f"/models/{self.model}:{verb}" for verb in ("generateContent", "streamGenerateContent?alt=sse")]

    def read(self, body, _):
        kinds = {"contents": list[gemini.Content], "systemInstruction": gemini.Content, "tools": list[gemini.Tool]}
        kinds |= {"toolConfig": gemini.ToolConfig, "generationConfig": gemini.GenerationConfig}
        for key, value in body.items():
            need(key in kinds, f'Unknown name "{key}"')
            pydantic.TypeAdapter(kinds[key]).validate_json(json.dumps(value))
        config, unanswered = body.get("generationConfig", {}), []
        seen = Seen(text_of(body.get("systemInstruction", {}).get("parts")), thinks="thinkingConfig" in config)
        need(not {"presencePenalty", "frequencyPenalty"} & set(config), "Penalty is not enabled for this model")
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
            seen.texts += [text_of(parts)] * (content["role"] == "user" and bool(text_of(parts) or not responses))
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
        kind = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}.get(status, "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": kind}}
