"""OpenAI's endpoints that take no conversation. Each request is checked with the SDK's own type for it."""

import base64
import email.policy
import json

from openai.types import completion_create_params, image_edit_params, image_generate_params, moderation_create_params
from openai.types.audio import speech_create_params, transcription_create_params, translation_create_params
from sdk_types import fields_of

from .base import KEY, Quiet, Refusal, Server, need, typed

SOUND = bytes(range(256)) * 1000
PICTURE = b"\x89PNG\r\n\x1a\n" + SOUND
DRAWN = {"created": 1, "data": [{"b64_json": base64.b64encode(PICTURE).decode()}]}
FORMS = {
    "audio/transcriptions": transcription_create_params.TranscriptionCreateParamsNonStreaming,
    "audio/translations": translation_create_params.TranslationCreateParams,
    "images/edits": image_edit_params.ImageEditParamsNonStreaming,
}
BODIES = {
    "audio/speech": speech_create_params.SpeechCreateParams,
    "images/generations": image_generate_params.ImageGenerateParamsNonStreaming,
    "moderations": moderation_create_params.ModerationCreateParams,
    "completions": completion_create_params.CompletionCreateParamsNonStreaming,
}
MODELS = {
    "audio": {"whisper-1", "tts-1", "gpt-4o-transcribe"},
    "images": {"gpt-image-1"},
    "moderations": {"omni-moderation-latest"},
    "completions": {"gpt-3.5-turbo-instruct"},
}


def read_form(content_type, raw, kind):
    """A field is its text, and a file is its name with its bytes."""
    message = email.message_from_bytes(f"content-type: {content_type}\r\n\r\n".encode() + raw, policy=email.policy.HTTP)
    need(message.get_content_type() == "multipart/form-data" and not message.defects, "not a form")
    form = {}
    for part in message.iter_parts():
        name, content = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        value = (part.get_filename(), content) if part.get_filename() else content.decode()
        need(name.endswith("[]") or name not in form, f"two of {name}")
        form[name] = [*form.get(name, []), value] if name.endswith("[]") else value
    hints, required = fields_of(kind)
    names = {name.removesuffix("[]") for name in form}
    need(required <= names <= set(hints), f"unknown or missing among {sorted(names)}")
    return form


class Services:
    def __init__(self):
        self.requests, self.refusals, self.environment = [], [], {}
        provider = self

        class Handler(Quiet):
            def do_GET(self):
                self.reply(200, {"data": [{"id": name} for names in MODELS.values() for name in sorted(names)]})

            def do_POST(self):
                try:
                    provider.handle(self, self.rfile.read(int(self.headers["content-length"])))
                except Refusal as refusal:
                    provider.refusals.append(str(refusal))
                    self.reply(refusal.status, {"error": {"message": str(refusal)}})

        self.server = Server(Handler)
        self.url = f"{self.server.origin}/v1"

    def handle(self, call, raw):
        path, types = call.path.removeprefix("/v1/"), call.headers.get_all("content-type")
        need(call.headers["authorization"] == f"Bearer {KEY}", "Incorrect API key provided", 401)
        need(path in FORMS | BODIES, "no such path", 404)
        need(len(types) == 1, "one content type")
        if path in FORMS:
            body = read_form(types[0], raw, FORMS[path])
        else:
            need(types == ["application/json"], "not JSON")
            typed(body := json.loads(raw), BODIES[path])
        need(body.get("model") in MODELS[path.split("/")[0]], "The model does not exist", 404)
        self.requests.append(body)
        content_type, reply = self.answer(path, body)
        call.begin(200, content_type, len(reply))
        call.wfile.write(reply)

    def answer(self, path, body):
        if path == "audio/speech":
            return "audio/mpeg", SOUND
        if body.get("response_format") == "text":
            return "text/plain; charset=utf-8", b"Hello there.\n"
        if body.get("stream") == "true":
            usage = {"type": "tokens", "input_tokens": 14, "output_tokens": 3, "total_tokens": 17}
            events = [{"type": "transcript.text.delta", "delta": word} for word in ("Hello", " there.")]
            events.append({"type": "transcript.text.done", "text": "Hello there.", "usage": usage})
            return "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
        replies = {
            "audio": {"text": "Hello there.", "usage": {"type": "duration", "seconds": 30}},
            "images": DRAWN,
            "moderations": {"id": "m", "model": body["model"], "results": [{"flagged": True}]},
            "completions": {"id": "c", "choices": [{"index": 0, "text": " there.", "finish_reason": "stop"}]},
        }
        return "application/json", json.dumps(replies[path.split("/")[0]]).encode()
