"""`deploy/examples/teams`, with the official client and real coding agents in front of it. The models are scripted."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import openai
import pytest
from agents import CODEX, PROGRAMS
from confined import run_confined
from conftest import CHECKOUT, EXAMPLES, POINTSMAN, eventually, user
from providers import KEY, Responses, Say

CODE = "Write a Python function that reverses a string"
SOURCE = """\
DATABASE_URL = "postgres://user:password@localhost/app"
API_KEY = "sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
SENDER = "noreply@acme.io"
cell_size = 1048576
"""


@pytest.fixture
def teams(serve, provider, model, tmp_path):
    """Returns the gateway, the backend of `cheap` and `strong`, and that of `private`."""

    def start(script, edit=lambda config: config):
        hosted, own = provider(Responses, script, is_strict=False), model(lambda _: "All done.")
        folder = shutil.copytree(EXAMPLES / "teams", tmp_path / "teams")
        (folder / ".env").write_text(re.sub(r"(?m)^(\w+)=$", r"\1=\1", (folder / "env.example").read_text()))
        config = (folder / "routes.yaml").read_text()
        config = config.replace("provider: openai", f"url: {hosted.url}\n    api: responses\n    api_key: {KEY}")
        config = config.replace("provider: ollama", f"provider: ollama\n    url: {own.url}")
        (folder / "routes.yaml").write_text(edit(config))
        return serve(folder / "routes.yaml"), hosted, own

    return start


def test_it_routes_by_need_and_keeps_each_budget(teams):
    gateway, hosted, _ = teams(lambda _: Say("hi"), lambda it: re.sub(r"amount: (2000|300)", "amount: 0.0000001", it))

    def backend_for(team, text):
        client = gateway.client.with_options(api_key=f"{team}_KEY")
        reply = client.chat.completions.with_raw_response.create(model="auto", messages=user(text))
        return reply.headers["x-pointsman-backend"]

    assert backend_for("LEGAL", CODE) == backend_for("SUPPORT", "mail ann@example.org") == "private"
    assert hosted.requests == []
    assert backend_for("ENGINEERING", CODE) == "strong"
    assert backend_for("SUPPORT", "Who reads the mail to support@acme.example?") == "cheap"
    eventually(
        lambda: gateway.metric("team_budget_used_ratio", "support", key="ADMIN_KEY") > 1, "the budgets are spent"
    )
    assert backend_for("ENGINEERING", CODE) == "cheap"
    with pytest.raises(openai.RateLimitError):
        backend_for("SUPPORT", "hello again")


def test_the_manuals_walk_through_works_as_it_is_written(teams):
    gateway, _, _ = teams(lambda _: Say("hi"))
    walk = (
        (CHECKOUT / "docs/people.md").read_text().split("## Keys")[0].replace("http://127.0.0.1:8080", gateway.origin)
    )
    steps = re.findall(r"(?s)```sh\n(.*?)```", walk)
    # A person takes longer between two steps than the gateway needs to follow them.
    script = "sleep 2\n".join(steps)
    environment = {"PATH": f"{Path(POINTSMAN).parent}:{os.environ['PATH']}", "POINTSMAN_STORE": str(gateway.store)}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=gateway.config.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    expected = [
        '"content":\\s*"hi"',
        '"amount":50.0',
        "engineering +developer@acme.example +1 ",
        "out of 1 row",
        "revoke_key +laptop",
    ]
    assert re.search("(?s)" + ".*".join(expected), done.stdout), done.stdout


def claude_code(gateway):
    settings = {
        "ANTHROPIC_BASE_URL": gateway.origin,
        "ANTHROPIC_AUTH_TOKEN": "ENGINEERING_KEY",
        "ANTHROPIC_MODEL": "auto",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return ["claude", "-p"], settings


def codex(gateway):
    provider = f'{{name = "Pointsman", base_url = "{gateway.url}", env_key = "POINTSMAN_KEY"}}'
    options = ["-cmodel=auto", "-cmodel_provider=pointsman", f"-cmodel_providers.pointsman={provider}"]
    return [*CODEX, *options], {"POINTSMAN_KEY": "ENGINEERING_KEY"}


@pytest.mark.parametrize("agent", [claude_code, codex])
def test_a_coding_agent_gets_the_strong_model_until_it_reads_a_secret(teams, tmp_path, agent):
    home, folder = tmp_path / "home", tmp_path / "project"
    home.mkdir(), folder.mkdir()
    (folder / "settings.py").write_text(SOURCE)
    (folder / "deploy.sh").write_text("export POSTGRES_PASSWORD=Vq7mZ2xLp9KdN4bRcYw3Tt\n")
    # In a repository, the agents tell the model of its user and its commits.
    identity = [["config", "user.name", "Developer"], ["config", "user.email", "developer@acme.io"]]
    for arguments in [["init"], *identity, ["add", "."], ["commit", "-m", "Add the settings"]]:
        subprocess.run(["git", *arguments], cwd=folder, env={"HOME": home}, check=True, capture_output=True)

    def script(seen):
        if len(seen.results) == 2:
            return Say("All done.")
        file = folder / ["settings.py", "deploy.sh"][len(seen.results)]
        call = ("Read", {"file_path": str(file)}) if "Read" in seen.tools else ("exec_command", {"cmd": f"cat {file}"})
        return Say(calls=[call])

    gateway, hosted, own = teams(script)
    (program, *options), settings = agent(gateway)
    assert "All done." in run_confined(gateway, [PROGRAMS / program, *options, CODE], home, folder, **settings)
    turns = [(request["model"], len(seen.results)) for request, seen in zip(hosted.requests, hosted.seen, strict=True)]
    assert turns == [("gpt-4o", 0), ("gpt-4o", 1)] and "cell_size" in hosted.seen[-1].results[0]
    [last] = own.requests
    assert "Vq7mZ2xLp9" in str(last["messages"][-1])
