"""Other makers' programs, each with an empty environment and a throwaway home."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import load
from harness import SCRATCH, running, wait_until


def alone(variables: dict[str, str]) -> list[str]:
    """A command's prefix, for an empty environment in which anything but loopback is out of reach."""
    closed = {"HTTP_PROXY": "http://127.0.0.1:1", "HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "127.0.0.1"}
    all_of_them = {"HOME": str(SCRATCH), "PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}
    return ["env", "-i", *(f"{name}={value}" for name, value in (all_of_them | closed | variables).items())]


@contextmanager
def open_webui(gateway: str, key: str, **settings: str) -> Iterator[str]:
    port = load.free_port()
    variables = {"OPENAI_API_BASE_URL": f"{gateway}/v1", "OPENAI_API_KEY": key, "DATA_DIR": str(SCRATCH / "webui")}
    variables |= {"OFFLINE_MODE": "True", "ENABLE_OLLAMA_API": "False", "WEBUI_SECRET_KEY": secrets.token_hex(32)}
    variables |= {"RAG_EMBEDDING_ENGINE": "openai", "ENABLE_EVALUATION_ARENA_MODELS": "False"} | settings
    (SCRATCH / "webui").mkdir()
    command = [*alone(variables), os.environ["OPEN_WEBUI"], "serve", "--host", "127.0.0.1", "--port", str(port)]
    with running(command, "webui") as process:
        wait_until(lambda: load.is_open(port) or process.poll() is not None, 600)
        yield f"http://127.0.0.1:{port}"
