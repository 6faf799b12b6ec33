"""Requests for each second of a proxy's CPU, beside nginx and `smg`: small and agent-sized, plain, TLS and translated.

The backend is an instant mock that reads each body to its end.
"""

import os
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import load
from harness import SCRATCH, Json, print_header, print_row, read_config, running, serving, wait_until, write_config
from load import CHAT, FILLER, MESSAGES, chat, on_core
from turns import QUESTION, agent_turn

ROUNDS, SECONDS = int(os.environ.get("ROUNDS", 5)), 2


@dataclass
class Case:
    name: str
    path: str
    body: Json

    @property
    def kind(self) -> str:
        return "stream" if self.body.get("stream") else "large"


SMALL = chat(f"{QUESTION}\n\n{FILLER}")
CASES = [
    Case("1 KB, routed from the cache", CHAT, SMALL),
    Case("An agent's turn of 200 KB", CHAT, agent_turn("chat")),
    Case("The same, translated from Messages", MESSAGES, agent_turn("messages")),
    Case("A stream of 100 chunks", CHAT, SMALL | {"stream": True}),
    Case("The same, translated to Messages", MESSAGES, SMALL | {"stream": True, "max_tokens": 4096}),
    Case("An agent's turn, streamed", CHAT, agent_turn("chat", stream=True)),
]


@contextmanager
def smg(backend: str, name: str) -> Iterator[tuple[int, str]]:
    port = load.free_port()
    options = f"--backend openai --worker-urls {backend} --disable-health-check --host 127.0.0.1 --port {port}"
    options += f" --prometheus-host 127.0.0.1 --prometheus-port {load.free_port()}"
    bare = ["env", "-i", f"HOME={SCRATCH}", f"SSL_CERT_FILE={load.AUTHORITY}"]
    with running([*on_core(0), *bare, os.environ["SMG"], "launch", *options.split()], name) as process:
        wait_until(lambda: load.answers(f"http://127.0.0.1:{port}{CHAT}", chat("hi", "mock")), 60)
        yield process.pid, f"http://127.0.0.1:{port}"


def rate(pid: int, url: str, body: Json) -> float:
    """The CPU time includes the writes that the load leaves behind."""
    before, served = load.cpu_seconds(pid), load.wrk(url, body, 32, SECONDS).rate * SECONDS
    wait_until(lambda: load.is_idle(pid))
    return served / (load.cpu_seconds(pid) - before)


def compare(suite: Path, label: str, mock: str, kind: str) -> None:
    config = write_config(load.with_mock_routes(read_config(suite), mock, kind))
    with ExitStack() as stack:
        gateway = stack.enter_context(serving(config, prefix=[*on_core(0), *load.TRUSTING_THE_MOCK]))
        nginx_pid, nginx = stack.enter_context(load.plain_proxy(mock))
        smg_pid, peer = stack.enter_context(smg(f"{mock}/{kind}", "smg"))
        for case in (case for case in CASES if case.kind == kind):
            proxies = [(gateway.pid, gateway.origin + case.path, case.body), (nginx_pid, f"{nginx}/{kind}", case.body)]
            # It does not translate Messages for a backend of this kind.
            if case.path == CHAT:
                proxies.append((smg_pid, peer + CHAT, case.body | {"model": "mock"}))
            # In turns, so that a slow minute of the machine hits all alike.
            rounds = [[rate(*proxy) for proxy in proxies] for _ in range(ROUNDS)]
            ours, *others = (statistics.median(each) for each in zip(*rounds, strict=True))
            beside = [cell for other in others for cell in (f"{other:,.0f}", f"{ours / other:.2f}")]
            print_row(case.name, label, f"{ours:,.0f}", *beside, *[""] * (4 - len(beside)))


def main(suite: Path) -> None:
    os.sched_setaffinity(0, {1})
    print_header("Path", "Backend", "Pointsman", "nginx", "Ratio", "smg", "Ratio")
    with load.mock_backends() as (plain, tls):
        for kind in ["large", "stream"]:
            for label, mock in [("plain", plain), ("TLS", tls)]:
                compare(suite, label, mock, kind)


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "clinc150")
