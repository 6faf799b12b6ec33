"""Real coding agents, on the config and the settings that `init --for` gives."""

import os
import re
import subprocess
from pathlib import Path

from confined import run_confined
from conftest import POINTSMAN

PROGRAMS = Path(os.environ["NODE_FOLDER"]) / "node_modules/.bin"
PROTOCOL_OF = {"codex": "responses", "claude-code": "messages", "opencode": "chat"}
QUIET_CODEX = [
    "analytics.enabled",
    "feedback.enabled",
    "features.plugins",
    "features.apps",
    "check_for_update_on_startup",
]
CODEX = [
    "codex",
    "exec",
    "--skip-git-repo-check",
    "--sandbox",
    "workspace-write",
    *(f"-c{it}=false" for it in QUIET_CODEX),
]
CLAUDE = ["claude", "--permission-mode", "acceptEdits", "-p"]
QUIET_CLAUDE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


class Agent:
    """It works in `root/project`, through a gateway of its own that has `backend` behind every route."""

    def __init__(self, name, backend, serve, root, command, **environment):
        self.home, self.folder, self.command = root / "home", root / "project", command
        self.home.mkdir(parents=True), self.folder.mkdir(exist_ok=True)
        printed = subprocess.run(
            [POINTSMAN, "init", "--for", name],
            cwd=root,
            env={"BACKEND_URL": backend.url},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        starter = (root / "routes.yaml").read_text()
        ours = f"backends: {{main: {backend.config()}, small: {backend.config()}}}\n\n"
        self.gateway = serve(re.sub(r"backends:\n(?:  .*\n)+\n", ours, starter))
        printed = printed.replace("http://127.0.0.1:8080", self.gateway.origin)
        for path, text in re.findall(r"In ~/(\S+):\n\n((?:(?:  .*)?\n)+)", printed):
            (self.home / path).parent.mkdir(parents=True)
            (self.home / path).write_text(re.sub(r"(?m)^  ", "", text))
        self.environment = environment | dict(re.findall(r"export (\w+)=(\S+)", printed))

    def tell(self, *words):
        command = [PROGRAMS / self.command[0], *self.command[1:], *words]
        return run_confined(self.gateway, command, self.home, self.folder, **self.environment)
