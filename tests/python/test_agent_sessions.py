"""Longer sessions of real Codex and Claude Code. The models are scripted."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from agents import CLAUDE, CODEX, PROTOCOL_OF, QUIET_CLAUDE, Agent
from providers import EVERY_PROVIDER, KEY, Chat, Messages, Say

TASK, ERRAND, FINDING, THANKS = "Have a helper count", "Count the otters", "There are 42 otters.", "Thanks a lot"
SILENCE = 15


def session(**silence):
    def script(seen):
        def tool(ending):
            return next((name for name in seen.tools if name.endswith(ending)), None)

        said = "\n".join(seen.texts)
        if not seen.tools:
            return Say("A title")
        if TASK not in said:
            return Say(FINDING if ERRAND in said else "I was told nothing.")
        if THANKS in said:
            return Say("You are welcome.", **silence)
        if FINDING in "\n".join([said, seen.system, *seen.results]):
            return Say("All done.")
        if "Agent" in seen.tools:
            errand = {"description": "Count", "prompt": ERRAND, "run_in_background": False}
            return Say("Waiting.") if seen.results else Say(calls=[("Agent", errand)], thought="Ask.")
        is_older_form = tool("close_agent")
        if not seen.results:
            errand = {"message": ERRAND} | ({} if is_older_form else {"task_name": "count", "fork_turns": "none"})
            return Say(calls=[(tool("spawn_agent"), errand)], thought="Ask.")
        awaited = {"targets": [json.loads(seen.results[0])["agent_id"]]} if is_older_form else {}
        return Say("No word.") if len(seen.results) > 3 else Say(calls=[(tool("wait_agent"), awaited)], thought="Wait.")

    return script


@pytest.mark.parametrize(
    ("name", "model"),
    [("codex", "auto"), ("codex", "gpt-6.2-sol"), ("claude-code", "auto"), ("claude-code", "claude-sonnet-5-5")],
)
def test_two_turns_a_sub_agent_and_a_long_silence_on_every_provider(serve, provider, tmp_path, name, model):
    command, again = (CODEX, ["resume", "--last"]) if name == "codex" else (CLAUDE, ["--continue"])
    script = session(pause=SILENCE) if model == "auto" else session(delay=SILENCE)
    backends = [provider(kind, script, is_strict=kind.protocol != PROTOCOL_OF[name]) for kind in EVERY_PROVIDER]
    starting = threading.Lock()

    def work_on(backend):
        with starting:
            agent = Agent(name, backend, serve, tmp_path / backend.name, [*command, "--model", model], **QUIET_CLAUDE)
        assert "All done." in agent.tell(TASK), backend.name
        assert "You are welcome." in agent.tell(*again, THANKS), backend.name
        thanked = [seen for seen in backend.seen if seen.tools and THANKS in "".join(seen.texts)]
        assert len(thanked) == 1 and thanked[0].results, backend.name
        assert backend.refusals == [], backend.name
        assert agent.gateway.metric("requests_total") == agent.gateway.metric("requests_total", '"200"'), backend.name

    # Side by side, because each waits out the silence.
    with ThreadPoolExecutor(len(backends)) as pool:
        sessions = [pool.submit(work_on, backend) for backend in backends]
    assert [repr(each.exception()) for each in sessions if each.exception()] == []


OWN = "sk-ant-api03-the-users-own"
LOGIN = "sk-ant-oat01-the-users-own"


class OwnAccount(Messages):
    credentials = "auth: client"

    def authenticate(self, call, _):
        self.presented = call.headers["x-api-key"], call.headers["authorization"]


@pytest.mark.parametrize(
    ("variable", "secret", "presented"),
    [("ANTHROPIC_API_KEY", OWN, (OWN, None)), ("CLAUDE_CODE_OAUTH_TOKEN", LOGIN, (None, f"Bearer {LOGIN}"))],
    ids=["key", "login"],
)
def test_claude_codes_own_credentials_reach_one_backend_and_no_other(
    serve, provider, tmp_path, variable, secret, presented
):
    is_limited = []
    own = provider(OwnAccount, lambda _: Say("From your account.", error="rate" * len(is_limited)), is_strict=False)
    fallback, shadow = (provider(Messages, lambda _: Say("From ours."), is_strict=False) for _ in range(2))
    judge = provider(Chat, lambda _: Say(json.dumps({"route": "main", "confidence": 1, "reasoning": "It is work."})))
    config = f"""
server: {{api_keys: [{{name: dev, key: the-gateways-key}}]}}
backends:
  own: {own.config("fallback: [ours]")}
  ours: {fallback.config()}
  shadow: {shadow.config()}
  judge: {judge.config()}
ledger: {{record: {{}}}}
routing: {{default: main, judge: {{backend: judge, when: always}}}}
routes:
  - {{name: main, description: Work, backend: own, shadow: {{backend: shadow}}}}
  - {{name: other, description: Anything else, backend: ours}}
"""
    settings = {variable: secret, "ANTHROPIC_CUSTOM_HEADERS": "x-pointsman-key: the-gateways-key"} | QUIET_CLAUDE
    agent = Agent("claude-code", own, lambda _: serve(config, POINTSMAN_LOG="trace"), tmp_path, CLAUDE, **settings)
    del agent.environment["ANTHROPIC_AUTH_TOKEN"]
    assert "From your account." in agent.tell("Hello")
    assert own.presented == presented and ("oauth-" in own.headers[-1]["anthropic-beta"]) == (secret == LOGIN)
    is_limited.append(True)
    assert "From ours." in agent.tell("Hello again")
    agent.gateway.stop()

    assert "the-gateways-key" not in "".join(map(str, own.headers))
    for other in (fallback, shadow, judge):
        assert other.headers and all(KEY in str(headers) for headers in other.headers)
        assert secret not in "".join(map(str, other.headers + other.requests))
    written = [file.read_bytes() for file in agent.gateway.log_file.parent.rglob("*") if file.is_file()]
    assert not any(secret.encode() in content for content in written)
