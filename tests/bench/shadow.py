"""What clients notice of a shadow that hangs, fails or works, and of recording. Every request is drawn for it."""

import json
import statistics
from contextlib import ExitStack

import load
from harness import Json, megabytes, print_header, print_row, wait_until

ROUNDS, SECONDS, CONNECTIONS = 15, 2, 16
FAULTS = "location /failing { return 500 '{}'; } location /hanging { echo_sleep 100; echo '{}'; }"


def config(mock: str, shadow: str | None, ledger: Json) -> str:
    backends = {
        name: {"url": url, "model": "mock"} for name, url in [("main", f"{mock}/whole"), ("trial", shadow or mock)]
    }
    route = {"name": "chat", "backend": "main", "shadow": {"backend": "trial"} if shadow else None}
    return json.dumps({"ledger": ledger, "backends": backends, "routes": [route]})


def main() -> None:
    with load.mock_backend(FAULTS) as mock, ExitStack() as stack:
        configs = {
            "None": config(mock, None, {}),
            "A shadow that hangs": config(mock, f"{mock}/hanging", {}),
            "One that answers 500": config(mock, f"{mock}/failing", {}),
            "One on a closed port": config(mock, f"http://127.0.0.1:{load.free_port()}", {}),
            "One that works": config(mock, f"{mock}/whole", {}),
            "Recording": config(mock, None, {"record": {}}),
        }
        gateways = {}
        for number, (name, text) in enumerate(configs.items()):
            gateways[name] = stack.enter_context(load.gateway_apart(str(number), text))
        body = load.chat("word " * 190)
        loads, memory = {name: list[load.Load]() for name in configs}, {name: list[float]() for name in configs}
        for _ in range(ROUNDS):
            for name, (pid, port) in gateways.items():
                loads[name].append(load.wrk(f"http://127.0.0.1:{port}/v1/chat/completions", body, CONNECTIONS, SECONDS))
                memory[name].append(megabytes(pid))
                wait_until(lambda: load.is_idle(pid))  # noqa: B023
    print_header("Beside the answer", "p99 (ms)", "Ratio", "Requests a second, ratio", "Memory in each third (MB)")
    rates = {name: statistics.median(it.rate for it in own) for name, own in loads.items()}
    p99 = {name: statistics.median(it.p99_ms for it in own) for name, own in loads.items()}
    for name in configs:
        thirds = " / ".join(f"{max(memory[name][at : at + ROUNDS // 3]):.0f}" for at in range(0, ROUNDS, ROUNDS // 3))
        print_row(
            name, f"{p99[name]:.2f}", f"{p99[name] / p99['None']:.2f}", f"{rates[name] / rates['None']:.2f}", thirds
        )


if __name__ == "__main__":
    main()
