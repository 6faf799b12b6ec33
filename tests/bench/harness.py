"""What the benchmarks share: the binary, a running gateway, and tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Json = Any
POINTSMAN = os.environ["POINTSMAN"]
PRESETS = Path(__file__).parents[2] / "src/config/presets"
_scratch = tempfile.TemporaryDirectory(prefix="pointsman-bench-")
SCRATCH = Path(_scratch.name)


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_lines(name: str, rows: Sequence[Json]) -> Path:
    (SCRATCH / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return SCRATCH / name


def read_config(suite: Path) -> Json:
    return yaml.safe_load((suite / "routes.yaml").read_text())


def write_config(config: Json) -> Path:
    # A folder of its own, because the gateway watches it.
    (SCRATCH / "config").mkdir(exist_ok=True)
    (SCRATCH / "next.yaml").write_text(json.dumps(config, ensure_ascii=False, indent=1))
    return (SCRATCH / "next.yaml").replace(SCRATCH / "config/routes.yaml")


def evaluate(config: Path, cases: Path, *options: str) -> Json:
    command = [POINTSMAN, "eval", "--json", "-c", str(config), "--store", str(SCRATCH / "store"), str(cases), *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def measured(*arguments: object) -> tuple[str, float, float]:
    """A command's output, its seconds and its peak memory in MB."""
    # A process's peak memory starts from its parent's, so a small one stands between.
    between = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    command, started = [sys.executable, "-c", between, POINTSMAN, *map(str, arguments)], time.monotonic()
    output, peak = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.rsplit(maxsplit=1)
    return output, time.monotonic() - started, int(peak) * 1024 / 1e6


def wait_until(holds: Callable[[], object], patience: float = 3600) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError("gave up waiting")
        time.sleep(0.01)


def megabytes(pid: int, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


@dataclass
class Gateway:
    pid: int
    origin: str
    log: Path

    def fetch(self, path: str, body: Json = None) -> str:
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(self.origin + path, data, timeout=600) as response:
            return str(response.read().decode())

    def decide(self, text: str) -> Json:
        return json.loads(self.fetch("/v1/route", {"messages": [{"role": "user", "content": text}]}))

    def metric(self, name: str) -> float:
        lines = self.fetch("/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"pointsman_{name}"))

    def forget_peak_memory(self) -> None:
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")


@contextmanager
def running(command: Sequence[str], name: str) -> Iterator["subprocess.Popen[bytes]"]:
    with (SCRATCH / f"{name}.out").open("w") as out, (SCRATCH / f"{name}.log").open("w") as log:
        process = subprocess.Popen(command, stdout=out, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def serving(config: Path, store: str = "store", prefix: Sequence[str] = (), uri: str = "") -> Iterator[Gateway]:
    options = ["-c", str(config), "--store", uri or str(SCRATCH / store), "--listen", "127.0.0.1:0"]
    banner, log = SCRATCH / f"{store}.out", SCRATCH / f"{store}.log"
    with running([*prefix, POINTSMAN, "serve", *options], store) as process:
        wait_until(lambda: "Try:" in banner.read_text() or process.poll() is not None)
        if process.poll() is not None:
            raise RuntimeError(log.read_text())
        yield Gateway(process.pid, banner.read_text().split()[4].removesuffix("/v1"), log)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))
