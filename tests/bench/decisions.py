"""What a new message costs beside one pass of ONNX Runtime, alone and under load."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import load
import peer
from harness import (
    SCRATCH,
    Gateway,
    Json,
    print_header,
    print_row,
    read_config,
    read_lines,
    serving,
    wait_until,
    write_config,
)
from huggingface_hub import hf_hub_download

ROUNDS = 5
MAX_MESSAGES = 1000
# The gateway and ONNX Runtime take turns this often, because the machine's speed drifts.
TURN = 50
SECONDS = 6
PINNED = load.chat(load.FILLER, "route/to-whole")


def messages_of(suite: Path) -> list[str]:
    texts = list(dict.fromkeys(case["text"] for case in read_lines(suite / "cases.jsonl")))
    return random.Random(1).sample(texts, min(len(texts), MAX_MESSAGES))


def cost_beside_runtime(gateway: Gateway, texts: Sequence[str]) -> tuple[float, float]:
    """The CPU milliseconds for each message of the gateway, which also forwards it, and of ONNX Runtime."""
    inputs = [peer.inputs_for(text) for text in texts]
    connection = load.connect(gateway.origin)
    wait_until(lambda: load.is_idle(gateway.pid))
    before, runtime = load.cpu_seconds(gateway.pid), 0.0
    for first in range(0, len(texts), TURN):
        for text in texts[first : first + TURN]:
            load.send(connection, load.chat(text))
        started = time.thread_time()
        for each in inputs[first : first + TURN]:
            peer.run(each)
        runtime += 1000 * (time.thread_time() - started)
    return 1000 * (load.cpu_seconds(gateway.pid) - before) / len(texts), runtime / len(texts)


def for_the_general_runner() -> Json:
    """The default encoder, in a folder whose config.json denies that it is BERT."""
    (folder := SCRATCH / "encoder").mkdir()
    for file in ("tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(hf_hub_download(peer.MODEL, file), folder)
    (folder / "config.json").write_text('{"model_type": "other"}')
    return {"encoder": {"path": str(folder)}}


def costs(suites: Path, mock: str) -> None:
    print_header("Messages", "Engine", "The gateway (ms)", "ONNX Runtime (ms)", "Ratio", "Its range")
    tuned: list[tuple[str, str, Json]] = [
        (name, "bert-int8", {}) for name in ("departments", "clinc150", "prompts", "pasted")
    ]
    for name, engine, settings in [*tuned, ("departments", "onnx", for_the_general_runner())]:
        config = write_config(load.with_mock_routes(read_config(suites / name), mock) | settings)
        rounds = []
        for _ in range(ROUNDS):
            with serving(config) as gateway:
                rounds.append(cost_beside_runtime(gateway, messages_of(suites / name)))
        ratios = sorted(own / runtime for own, runtime in rounds)
        figures = [*map(statistics.median, zip(*rounds, strict=True)), statistics.median(ratios)]
        print_row(name, engine, *(f"{figure:.2f}" for figure in figures), f"{ratios[0]:.2f} to {ratios[-1]:.2f}")


def paced_p99(origin: str) -> float:
    """Of pinned requests with 2 ms between them, so that each finds the cores taken by other work."""
    connection, times = load.connect(origin), []
    for _ in range(1000):
        time.sleep(0.002)
        started = time.perf_counter()
        load.send(connection, PINNED)
        times.append(1000 * (time.perf_counter() - started))
    return statistics.quantiles(times, n=100)[-1]


def pinned_p99s(origin: str) -> list[float]:
    return [load.wrk(origin + load.CHAT, PINNED, 1, prefix=[]).p99_ms, paced_p99(origin)]


def rates(config: Json, texts: Sequence[str]) -> list[float]:
    # With no cache, a message is new each time that it is sent.
    config = config | {"routing": config["routing"] | {"cache_size": "0"}}
    bodies = [load.chat(text) for text in texts]
    with serving(write_config(config)) as gateway:
        url = gateway.origin + load.CHAT
        wait_until(lambda: load.is_idle(gateway.pid))
        alone, together = (load.wrk(url, bodies, clients, SECONDS, prefix=[]).rate for clients in (1, 32))
        wait_until(lambda: load.is_idle(gateway.pid))
        at_rest = pinned_p99s(gateway.origin)
        command = load.wrk_command(url, bodies, 32, 2 * SECONDS)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as crowd:
            time.sleep(1)
            beside = pinned_p99s(gateway.origin)
            load.read_load(crowd.communicate()[0])
    pairs = [(alone, together), *zip(at_rest, beside, strict=True)]
    return [figure for first, second in pairs for figure in (first, second, second / first)]


def under_load(suites: Path, mock: str) -> None:
    print_header("Messages", "Measure", "One client, or at rest", "32 clients", "Ratio")
    measures = ["New messages a second", "p99 of pinned requests, back to back (ms)", "The same, 2 ms apart"]
    for name in ("departments", "clinc150"):
        config = load.with_mock_routes(read_config(suites / name), mock)
        rounds = [rates(config, messages_of(suites / name)) for _ in range(ROUNDS)]
        medians = [f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True)]
        for row, measure in enumerate(measures):
            print_row(name, measure, *medians[3 * row : 3 * row + 3])


def main(suites: Path) -> None:
    os.sched_setaffinity(0, {0, 1})
    with load.mock_backend() as mock:
        costs(suites, mock)
        print()
        under_load(suites, mock)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
