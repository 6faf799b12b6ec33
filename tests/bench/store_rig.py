"""What the parts of the store's benchmark share: gateways on one store, a client, and the size of a folder."""

import base64
import http.client
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import load
from harness import POINTSMAN, SCRATCH, Json, running, wait_until

MB = 1_000_000
SEEDED = random.Random(1)


def noise(size: int) -> str:
    """No store can compress it much."""
    return base64.b64encode(SEEDED.randbytes(size // 4 * 3)).decode()


def write_routes(name: str, mock: str, **settings: Json) -> Path:
    """One key with a budget, and one route to a mock that answers at once."""
    backend = {"url": f"{mock}/large", "model": "mock", "price": {"input": 3, "output": 15}}
    key = {"name": "team", "key": load.KEY, "budget": {"amount": 1e9, "per": "month"}}
    config = {
        "server": {"api_keys": [key]},
        "backends": {"mock": backend},
        "routes": [{"name": "a", "backend": "mock"}],
    }
    path = SCRATCH / name / "routes.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config | settings))
    return path


def store_of(config: Path) -> Path:
    return config.parent / ".pointsman"


def footprint(folder: Path) -> tuple[int, float]:
    """Its files, and their MB."""
    sizes = []
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                sizes.append(os.stat(f"{parent}/{name}").st_size)
    return len(sizes), sum(sizes) / MB


class Client:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def post(self, path: str, body: Json, **headers: str) -> tuple[int, Json]:
        self.connection.request("POST", path, json.dumps(body), {"authorization": f"Bearer {load.KEY}"} | headers)
        reply = self.connection.getresponse()
        return reply.status, json.loads(reply.read())

    def respond(self, text: str, previous: str | None = None) -> str:
        status, reply = self.post(load.RESPONSES, {"input": text, "previous_response_id": previous})
        if status != 200:
            raise RuntimeError(reply)
        return str(reply["id"])


@dataclass
class Replica:
    process: "subprocess.Popen[bytes]"
    port: int
    log: Path

    @property
    def pid(self) -> int:
        return self.process.pid

    def wait_until_idle(self) -> None:
        before = -1.0
        while (used := load.cpu_seconds(self.pid)) > before + 0.1:
            before = used
            time.sleep(5)

    def bytes_written(self) -> int:
        """To files, but for its log."""
        lines = Path(f"/proc/{self.pid}/io").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("write_bytes")) - self.log.stat().st_size


@contextmanager
def replica(config: Path, environment: Mapping[str, str] | None = None) -> Iterator[Replica]:
    port = load.free_port()
    name = f"{config.parent.name}-{port}"
    variables = [f"{name}={value}" for name, value in (environment or {}).items()]
    command = ["env", *variables, POINTSMAN, "serve", "-c", str(config), "--listen", f"127.0.0.1:{port}"]
    with running(command, name) as process:
        wait_until(lambda: "Try:" in (SCRATCH / f"{name}.out").read_text() or process.poll() is not None)
        if process.poll() is not None:
            raise RuntimeError((SCRATCH / f"{name}.log").read_text())
        yield Replica(process, port, SCRATCH / f"{name}.log")
