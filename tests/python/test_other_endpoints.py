"""The official clients' other calls, before a strict stand-in of OpenAI."""

import base64
import json

import anthropic
import openai
import pytest
from conftest import eventually, user
from providers.base import KEY
from providers.services import PICTURE, SOUND, Services


@pytest.fixture
def services():
    started = Services()
    yield started
    started.server.shutdown()
    assert started.refusals == []


@pytest.fixture
def gateway(serve, services, model):
    at = f"provider: openai, url: '{services.url}', api_key: {KEY}"
    return serve(f"""
server: {{admin_key: sesame, api_keys: [{{name: app, key: app}}]}}
backends:
  ears: {{{at}, model: whisper-1, api: audio, price: {{minute: 0.006}}}}
  voice: {{{at}, model: tts-1, api: audio, price: {{characters: 15}}}}
  pen: {{{at}, model: gpt-image-1, api: images, price: {{image: 0.04}}}}
  censor: {{{at}, model: omni-moderation-latest, api: moderations, price: {{input: 0}}}}
  open: {{{at}}}
  large: {{url: '{model(lambda request: f"I am {request['model']}.").url}', model: big}}
models: {{gpt-4o: {{backend: large}}, "openai/*": {{backend: open}}}}
routing: {{other_models: refuse, allow_pinning: false}}
routes: [{{name: chat, backend: large}}]""")


def test_openais_client_transcribes_speaks_draws_edits_and_moderates(gateway, services):
    client, recording = openai.OpenAI(base_url=gateway.url, api_key="app"), ("größe 1.mp3", SOUND)
    transcribe = client.audio.transcriptions.create
    assert transcribe(model="whisper-1", file=recording, timestamp_granularities=["word"]).text == "Hello there."
    assert services.requests[-1] == {"model": "whisper-1", "file": recording, "timestamp_granularities[]": ["word"]}
    assert client.audio.translations.create(model="ears", file=recording).text == "Hello there."
    assert client.audio.speech.create(model="tts-1", voice="alloy", input="x" * 1000).content == SOUND
    assert base64.b64decode(client.images.generate(prompt="A cat").data[0].b64_json) == PICTURE
    pictures = [("a.png", PICTURE), ("b.png", PICTURE[:99])]
    assert base64.b64decode(client.images.edit(image=pictures, prompt="Add a hat").data[0].b64_json) == PICTURE
    assert services.requests[-1] == {"model": "gpt-image-1", "prompt": "Add a hat", "image[]": pictures}
    assert client.moderations.create(input="Grr").results[0].flagged
    eventually(lambda: gateway.metric("requests_total") == 6, "all have ended")
    spend = json.loads(gateway.fetch("/admin/spend?by=purpose", headers={"authorization": "Bearer sesame"}))
    costs = {group["purpose"]: group["cost"] for group in spend["groups"]}
    assert costs == {"transcription": 0.006, "speech": 0.015, "image": 0.08, "moderation": 0}

    assert transcribe(model="ears", file=recording, response_format="text") == "Hello there.\n"
    events = transcribe(model="openai/gpt-4o-transcribe", file=recording, stream=True)
    assert [event.type.split(".")[-1] for event in events] == ["delta", "delta", "done"]
    assert client.completions.create(model="openai/gpt-3.5-turbo-instruct", prompt="Hello").choices[0].text == " there."
    for call in (client.batches.list, lambda: client.files.create(file=recording, purpose="batch")):
        with pytest.raises(openai.NotFoundError, match="does not serve"):
            call()


def test_azures_client_chats_and_transcribes(gateway, services):
    options = {"azure_endpoint": gateway.origin, "api_key": "app", "api_version": "2024-10-21"}
    client = openai.AzureOpenAI(**options)
    assert client.chat.completions.create(model="gpt-4o", messages=user("Hi")).choices[0].message.content == "I am big."
    assert client.responses.create(model="gpt-4o", input="Hi").output_text == "I am big."
    assert client.audio.transcriptions.create(model="openai/whisper-1", file=("a.mp3", SOUND)).text == "Hello there."
    fixed = openai.AzureOpenAI(**options, azure_deployment="gpt-4o")
    chunks = fixed.chat.completions.create(model="ignored", messages=user("Hi"), stream=True)
    assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "I am big."
    with pytest.raises(openai.NotFoundError, match="Did you mean `gpt-4o`"):
        client.chat.completions.create(model="gpt4o", messages=user("Hi"))


def test_both_makers_clients_list_the_names_and_openais_compacts(gateway):
    client, claude = (
        openai.OpenAI(base_url=gateway.url, api_key="app"),
        anthropic.Anthropic(base_url=gateway.origin, api_key="app"),
    )
    names = [entry.id for entry in client.models.list()]
    assert names[:3] == ["auto", "gpt-4o", "openai/gpt-4o-transcribe"] and len(names) == 8
    assert [entry.display_name for entry in claude.models.list()] == names
    with pytest.raises(anthropic.NotFoundError, match="Did you mean `gpt-4o`"):
        claude.messages.create(model="gpt4o", messages=user("Hi"), max_tokens=16)
    compacted = client.responses.compact(model="gpt-4o", input=[*user("Hi"), {"role": "assistant", "content": "Hello"}])
    assert [item.type for item in compacted.output] == ["message", "compaction"]
    assert client.responses.create(model="gpt-4o", input=[*compacted.output, *user("And?")]).output_text == "I am big."
