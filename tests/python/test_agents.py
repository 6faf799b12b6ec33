"""Real coding agents read and edit a file. The model is scripted."""

import pytest
from agents import CLAUDE, CODEX, PROTOCOL_OF, QUIET_CLAUDE, Agent
from providers import KEY, Chat, Gemini, Messages, Responses, Say

TASK = "Correct the typo in note.txt"


@pytest.fixture
def work(serve, provider, tmp_path):
    """Has an agent read and edit a file, by the calls in `steps`. Returns the gateway and the backend."""
    folder = tmp_path / "project"
    folder.mkdir()

    def run(name, kind, steps, command, **environment):
        (folder / "note.txt").write_text("helo world\n")

        def script(seen):
            if steps[0][0] not in seen.tools:
                return Say("A title")
            step = len(seen.results)
            return Say(calls=[steps[step]], thought="Next.") if step < len(steps) else Say("All done.")

        backend = provider(kind, script, is_strict=kind.protocol != PROTOCOL_OF[name])
        agent = Agent(name, backend, serve, tmp_path, command, **environment)
        gateway, run.tell = agent.gateway, agent.tell
        assert "All done." in agent.tell(TASK)
        assert (folder / "note.txt").read_text() == "hello world\n"
        last = next(seen for seen in reversed(backend.seen) if seen.results)
        assert "helo world" in last.results[0] and backend.refusals == []
        assert last.own_state >= 1
        assert all(KEY in str(headers) and "unused" not in str(headers) for headers in backend.headers)
        assert gateway.metric("requests_total") == gateway.metric("requests_total", '"200"')
        return gateway, backend

    run.file = folder / "note.txt"
    return run


READ = ("exec_command", {"cmd": "cat note.txt"})


@pytest.mark.parametrize("kind", [Responses, Chat, Gemini], ids=lambda kind: kind.name)
def test_codex_reads_and_edits_a_file(work, kind):
    gateway, backend = work("codex", kind, [READ, ("exec_command", {"cmd": "sed -i s/helo/hello/ note.txt"})], CODEX)
    assert ("web_search" in backend.seen[0].tools) == (kind is Responses)
    assert ('"dropped":"' in gateway.log_file.read_text()) == (kind is not Responses)


def test_codexs_compaction_is_a_side_request(work):
    gateway, backend = work("codex", Chat, [READ, ("exec_command", {"cmd": "sed -i s/helo/hello/ note.txt"})], CODEX)
    assert gateway.metric("requests_total", '"side"') == 0
    backend.script = lambda _: Say("A summary.")
    work.tell("-cmodel_auto_compact_token_limit=100", "resume", "--last", "Thanks")
    assert gateway.metric("requests_total", '"side"') >= 1


def test_codex_edits_with_its_free_form_tool(work):
    patch = "*** Begin Patch\n*** Update File: note.txt\n@@\n-helo world\n+hello world\n*** End Patch\n"
    work("codex", Chat, [READ, ("apply_patch", {"input": patch})], [*CODEX, "--model", "gpt-5.5"])


@pytest.mark.parametrize("kind", [Messages, Chat, Responses], ids=lambda kind: kind.name)
def test_claude_code_reads_and_edits_a_file(work, kind):
    path = {"file_path": str(work.file)}
    steps = [("Read", path), ("Edit", path | {"old_string": "helo", "new_string": "hello"})]
    _, backend = work("claude-code", kind, steps, CLAUDE, **QUIET_CLAUDE)
    assert (
        bool(backend.headers[-1]["anthropic-beta"])
        == ("billing-header" in backend.seen[-1].system)
        == (kind is Messages)
    )


def test_claude_codes_compaction_is_a_side_request(work):
    path = {"file_path": str(work.file)}
    steps = [("Read", path), ("Edit", path | {"old_string": "helo", "new_string": "hello"})]
    gateway, _ = work("claude-code", Chat, steps, CLAUDE, **QUIET_CLAUDE)
    assert gateway.metric("requests_total", '"side"') == 0
    work.tell("--continue", "/compact")
    assert gateway.metric("requests_total", '"side"') >= 1


@pytest.mark.parametrize("kind", [Chat, Messages], ids=lambda kind: kind.name)
def test_opencode_reads_and_edits_a_file(work, kind):
    path = {"filePath": str(work.file)}
    steps = [("read", path), ("edit", path | {"oldString": "helo", "newString": "hello"})]
    offline = {
        f"OPENCODE_DISABLE_{what}": "1"
        for what in ["MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "AUTOUPDATE", "SHARE"]
    }
    if kind is Messages:
        offline["OPENCODE_CONFIG_CONTENT"] = (
            '{"provider": {"pointsman": {"models": {"auto": {"options": {"reasoningEffort": "low"}}}}}}'
        )
    gateway, _ = work("opencode", kind, steps, ["opencode", "run", "--pure"], **offline)
    assert gateway.metric("requests_total", '"side"') == 1
