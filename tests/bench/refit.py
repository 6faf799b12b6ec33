"""The time and memory of a one-utterance edit while requests flow, on clinc150 and at ten times its size."""

import itertools
import json
import sys
import threading
from pathlib import Path

from harness import (
    Gateway,
    Json,
    megabytes,
    print_header,
    print_row,
    read_config,
    read_lines,
    serving,
    wait_until,
    write_config,
)

OPENINGS = ["", "please ", "hey, ", "quick one: ", "ok so ", "hello, ", "um ", "assistant, ", "one more: ", "now "]


def enlarged(config: Json, route_copies: int, utterance_copies: int) -> Json:
    routes = [route for route in config["routes"] if "utterances" not in route]
    for route, copy in itertools.product(config["routes"], range(route_copies)):
        if "utterances" in route:
            openings = OPENINGS[copy : copy + utterance_copies]
            utterances = [opening + text for opening in openings for text in route["utterances"]]
            routes.append(route | {"name": f"{route['name']}{copy}", "utterances": utterances})
    return config | {"routes": routes}


def edit_under_traffic(gateway: Gateway, config: Json, texts: list[str]) -> tuple[float, int]:
    done, answered = threading.Event(), []

    def traffic() -> None:
        for number, text in enumerate(itertools.cycle(texts)):
            if done.wait(0.005):
                return
            answered.append(gateway.decide(f"{text} {number}"))

    thread = threading.Thread(target=traffic)
    thread.start()
    config["routes"][-1]["utterances"].append(f"an utterance that was not there before, {gateway.pid}")
    write_config(config)
    wait_until(lambda: "config reloaded" in gateway.log.read_text())
    done.set()
    thread.join()
    line = next(line for line in gateway.log.read_text().splitlines() if "config reloaded" in line)
    return json.loads(line)["duration_ms"] / 1000, len(answered)


def main(suite: Path) -> None:
    texts = [case["text"] for case in read_lines(suite / "cases.jsonl")]
    print_header("Routes", "Utterances", "Refit", "Peak memory", "Embedded", "Decisions meanwhile")
    for copies in [(1, 1), (1, 10), (10, 1)]:
        config = enlarged(read_config(suite), *copies)
        with serving(write_config(config)) as gateway:
            gateway.forget_peak_memory()
            before = gateway.metric("embedded_texts_total")
            seconds, answered = edit_under_traffic(gateway, config, texts)
            embedded = int(gateway.metric("embedded_texts_total") - before)
            memory = f"{megabytes(gateway.pid, 'VmHWM'):.0f} MB"
            print_row(150 * copies[0], 1500 * copies[0] * copies[1], f"{seconds:.2f} s", memory, embedded, answered)


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "clinc150")
