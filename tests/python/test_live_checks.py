"""`check --live` on the strict stand-ins, and its saved reports played back.

To turn a user's report into a test, put it in `tests/reports`, and write the right `findings` in it.
"""

import json
import re
import subprocess

import pytest
from conftest import CHECKOUT, POINTSMAN
from providers import EVERY_PROVIDER, KEY, Bedrock, Chat, Say, identities
from providers.base import Quiet, Server

CHECKS = ["reachable", "key", "model", "streaming", "tool calling", "structured output", "thinking", "picture"]


def able(seen):
    if seen.tools and not seen.results:
        return Say(calls=[(seen.tools[0], {"city": "Oslo"})], thought="Look it up.")
    if seen.schema:
        return Say('{"city": "Oslo"}')
    return Say("Red." if seen.images else "Sunny.", thought="Hm." * seen.thinks)


def check(folder, backend, *options):
    (folder / "routes.yaml").write_text(f"backends: {{m: {backend}}}\nroutes: [{{name: a, backend: m}}]")
    done = subprocess.run([POINTSMAN, "check", "--live", *options], cwd=folder, capture_output=True, text=True)
    return dict(re.findall(r"(?m)^  (\S.*?)  +(.*)$", done.stdout))


def played_back(folder, backend):
    """A request that the provider refused is refused again. Any other gets its check's next good reply."""
    unplayed = [exchange for exchange in backend["exchanges"] if exchange["status"] == 200]
    refused = {exchange["request"]: exchange for exchange in backend["exchanges"] if exchange["status"] != 200}

    class Player(Quiet):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"])).decode()
            exchange = refused.get(body) or next(it for it in unplayed if it["check"] == self.headers["x-request-id"])
            if exchange in unplayed:
                unplayed.remove(exchange)
            reply = exchange["reply"].encode()
            if exchange["path"].endswith("invoke-with-response-stream") and exchange["is_stream"]:
                reply = b"".join(
                    Bedrock.frame(None, json.loads(it)) for it in re.findall("data: (.*)", exchange["reply"])
                )
            self.begin(exchange["status"], "text/event-stream" if exchange["is_stream"] else "application/json")
            self.wfile.write(reply)

    player = Server(Player)
    settings = {key: backend[key] for key in ("provider", "model", "api") if backend[key]}
    settings |= {"bedrock": {"region": "r-1"}, "vertex": {"project": "p"}}.get(backend["provider"], {})
    try:
        return check(folder, json.dumps(settings | {"url": player.origin, "api_key": "unused"}))
    finally:
        player.shutdown()


@pytest.mark.parametrize("kind", EVERY_PROVIDER, ids=lambda kind: kind.name)
def test_every_check_passes_and_its_report_plays_back_without_secrets(provider, tmp_path, kind):
    backend = provider(kind, able)
    findings = check(tmp_path, backend.config("headers: {x-team-token: a-teams-secret}"), "--save", "report.json")
    assert findings == dict.fromkeys(CHECKS, "ok") and backend.refusals == []
    text = (tmp_path / "report.json").read_text()
    assert not any(
        secret in text for secret in [KEY, "a-teams-secret", "127.0.0.1", "acme", *identities.shared().issued]
    )
    (saved,) = json.loads(text)["backends"]
    assert [json.loads(exchange["request"]) for exchange in saved["exchanges"]] == backend.requests
    assert len(backend.requests) == 2 + 3 * 5
    assert played_back(tmp_path, saved) == saved["findings"] == findings


def test_a_report_holds_a_refusal_without_the_key_that_it_quotes(provider, tmp_path):
    class Quoting(Chat):
        def error(self, *_):
            return {"error": {"message": f"Pictures are too much for {KEY}"}}

    backend = provider(Quoting, lambda seen: Say(error="overflow") if seen.images else able(seen))
    findings = check(tmp_path, backend.config(), "--save", "report.json")
    assert "too much for [hidden]" in findings["picture"] and "vision: false" in findings["picture"]
    text = (tmp_path / "report.json").read_text()
    assert KEY not in text and played_back(tmp_path, json.loads(text)["backends"][0]) == findings


@pytest.mark.parametrize("file", sorted((CHECKOUT / "tests/reports").glob("*.json")), ids=lambda file: file.stem)
def test_a_kept_report_plays_back_to_its_findings(tmp_path, file):
    for backend in json.loads(file.read_text())["backends"]:
        findings = played_back(tmp_path, backend)
        assert {what: verdict.split(":")[0] for what, verdict in findings.items()} == backend["findings"], findings
