"""The official SDKs' stream helpers, through the keep-alives of a model that is silent for a while."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confined import run_confined
from conftest import CHECKOUT
from providers import Chat, Responses, Say

TEXT = "The first half, and the second."


def script(seen):
    return Say(TEXT, **{"thinks": {"delay": 11}, "pauses": {"pause": 6}}[seen.texts[-1]])


def test_a_responses_stream_has_one_id_and_keeps_its_items(serve, provider, tmp_path):
    relayed, translated = provider(Responses, script), provider(Chat, script)
    gateway = serve(f"""
backends:
  relayed: {relayed.config("fallback: [translated]")}
  translated: {translated.config("expose: true")}
routes: [{{name: a, backend: relayed}}]
""")
    program = Path(os.environ["NODE_FOLDER"]) / "responses-stream.mjs"
    shutil.copy(CHECKOUT / "tests/node/responses-stream.mjs", program)

    def in_python(model, text):
        with gateway.client.responses.stream(model=model, input=text) as stream:
            return [event.to_dict(warnings=False) for event in stream], stream.get_final_response().output_text

    def in_node(model, text):
        return json.loads(
            run_confined(gateway, [shutil.which("node"), program, gateway.url, model, text], tmp_path, tmp_path)
        )

    cases = [
        (ask, model, text)
        for ask in (in_python, in_node)
        for model in ("auto", "backend/translated")
        for text in ("thinks", "pauses")
    ]
    with ThreadPoolExecutor(len(cases)) as pool:
        for case, (events, final) in zip(cases, pool.map(lambda case: case[0](*case[1:]), cases), strict=True):
            assert final == TEXT, case
            assert len({event["response"]["id"] for event in events if "response" in event}) == 1, case
            kinds = [event["type"] for event in events]
            assert kinds.count("response.created") == 1 and "response.in_progress" in kinds, case
            if case[2] == "pauses":
                kept_alive = events[kinds.index("response.in_progress", kinds.index("response.output_text.delta"))]
                assert kept_alive["response"]["output"][-1]["content"][0]["text"] == TEXT[: len(TEXT) // 2], case
