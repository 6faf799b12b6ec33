"""Speed and memory beside nginx, LiteLLM and `semantic-router`, in one run. The backend is an instant mock."""

import http.client
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import load
import peer
from harness import (
    SCRATCH,
    Gateway,
    Json,
    megabytes,
    print_header,
    print_row,
    read_config,
    read_lines,
    running,
    serving,
    wait_until,
    write_config,
)
from load import CHAT, FILLER, chat, on_core, wrk

ROUNDS = 5


def compare(measure: str, ours: float, name: str, theirs: float, digits: int = 0) -> None:
    print_row(measure, f"{ours:,.{digits}f}", f"{name}: {theirs:,.{digits}f}", f"{ours / theirs:.2f}")


def medians(trials: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Taken in turns, so that a slow minute of the machine hits all alike."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in trials}


def connect(gateway: Gateway) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(gateway.origin.removeprefix("http://"))


def seconds_each(gateway: Gateway, bodies: list[Json]) -> list[float]:
    times = []
    with closing(connect(gateway)) as connection:
        for body in (json.dumps(body).encode() for body in bodies):
            started = time.perf_counter()
            connection.request("POST", CHAT, body)
            reply = connection.getresponse()
            if not reply.read() or reply.status != 200:
                raise RuntimeError(f"the gateway answered {reply.status}")
            times.append(time.perf_counter() - started)
    return times


def peer_seconds_each(suite: Path, texts: list[str]) -> list[float]:
    """In this process, with no HTTP in the way, on the gateway's core."""
    router, times = peer.router(read_config(suite)), []
    os.sched_setaffinity(0, {0})
    for text in texts:
        started = time.perf_counter()
        router(text)
        times.append(time.perf_counter() - started)
    os.sched_setaffinity(0, {1})
    return times


def litellm_rate(mock: str, body: Json) -> float:
    model = {
        "model_name": "auto",
        "litellm_params": {"model": "openai/mock", "api_base": f"{mock}/whole", "api_key": "none"},
    }
    port, config = load.free_port(), SCRATCH / "litellm.yaml"
    config.write_text(json.dumps({"model_list": [model]}))
    command = [
        "env",
        "LITELLM_LOCAL_MODEL_COST_MAP=True",
        f"LITELLM_MASTER_KEY={load.KEY}",
        os.environ["LITELLM"],
        "--config",
        str(config),
    ]
    with running([*on_core(0), *command, "--host", "127.0.0.1", "--port", str(port)], "litellm") as process:
        wait_until(lambda: load.is_open(port) or process.poll() is not None, 300)
        return max(wrk(f"http://127.0.0.1:{port}{CHAT}", body, 8, 10).rate for _ in range(2))


def proxying(gateway: Gateway, mock: str) -> None:
    bodies = {
        "pinned": chat(FILLER, "route/to-whole"),
        "rule": chat(f"{FILLER} traceback"),
        "cached": chat(f"what is my bank balance?\n\n{FILLER}"),
    }
    ours, plain, stream = gateway.origin + CHAT, chat(FILLER), chat("hi", "route/to-stream", stream=True)
    with load.plain_proxy(mock) as (nginx_pid, nginx):
        targets = {name: (ours, body) for name, body in bodies.items()} | {
            "nginx": (f"{nginx}/whole", plain),
            "direct": (f"{mock}/whole", plain),
        }

        def each(measure: Callable[[str, Json], float]) -> dict[str, float]:
            return medians({name: partial(measure, *target) for name, target in targets.items()})

        def chunks_in_a_busy_second(pid: int, url: str) -> float:
            before, rate = load.cpu_seconds(pid), wrk(url, stream, 32).rate
            return 3 * rate * load.CHUNKS_IN_STREAM / (load.cpu_seconds(pid) - before)

        rates, delays = (
            each(lambda url, body: wrk(url, body, 32).rate),
            each(lambda url, body: 1000 * wrk(url, body, 1, 2).median_ms),
        )
        streamers = {"ours": (gateway.pid, ours), "nginx": (nginx_pid, f"{nginx}/stream")}
        streams = medians(
            {
                name: partial(lambda url: wrk(url, stream, 32).rate * load.CHUNKS_IN_STREAM, url)
                for name, (_, url) in streamers.items()
            }
        )
        busy = medians({name: partial(chunks_in_a_busy_second, *streamer) for name, streamer in streamers.items()})
    for name in bodies:
        compare(f"Requests a second, {name}", rates[name], "nginx", rates["nginx"])
    compare(
        "Requests a second, the slowest of those",
        min(rates[name] for name in bodies),
        "LiteLLM",
        litellm_rate(mock, plain),
    )
    for name in bodies:
        compare(
            f"Median added latency, {name} (µs)",
            delays[name] - delays["direct"],
            "nginx",
            delays["nginx"] - delays["direct"],
        )
    compare("Streamed chunks a second", streams["ours"], "nginx", streams["nginx"])
    compare("Streamed chunks for each second of CPU", busy["ours"], "nginx", busy["nginx"])


def fresh_decisions(gateway: Gateway, suite: Path) -> None:
    texts = list(dict.fromkeys(case["text"] for case in read_lines(suite / "cases.jsonl")))
    started = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: seconds_each(gateway, [chat(text) for text in texts[part::4]]), range(4)))
    rate = len(texts) / (time.perf_counter() - started)
    compare(
        "Fresh decisions a second, clinc150", rate, "semantic-router", len(texts) / sum(peer_seconds_each(suite, texts))
    )


def pasted(suite: Path, mock: str) -> None:
    # A request or a paragraph that came before would be in the cache, so it is off.
    config, texts = (
        load.with_mock_routes(read_config(suite), mock),
        [case["text"] for case in read_lines(suite / "cases.jsonl")],
    )
    config["routing"] = config["routing"] | {"cache_size": "0"}
    with serving(write_config(config), prefix=on_core(0)) as gateway:
        ours = statistics.median(seconds_each(gateway, [chat(text) for text in texts]))
    compare(
        "Fresh decision on pasted, median (ms)",
        1000 * ours,
        "semantic-router",
        1000 * statistics.median(peer_seconds_each(suite, texts)),
        1,
    )


def large_bodies(gateway: Gateway) -> None:
    small, large = (chat((FILLER + "\n") * (size // (len(FILLER) + 2)), "large") for size in (10**6, 10**7))
    gateway.forget_peak_memory()
    before = megabytes(gateway.pid)
    seconds_each(gateway, [large])
    compare("Peak memory for a 10 MB body (MB)", megabytes(gateway.pid, "VmHWM") - before, "the body", 10, 1)
    times = [1000 * statistics.median(seconds_each(gateway, [body] * 21)) for body in (large, small)]
    compare("Time for a 10 MB body (ms)", times[0], "1 MB", times[1], 1)


def at_rest(gateway: Gateway, when: str) -> None:
    time.sleep(5)
    parts = " / ".join(f"{megabytes(gateway.pid, field):.0f}" for field in ["VmRSS", "RssAnon", "RssFile"])
    print_row(f"Resident memory at rest {when}: all / its own / the program's pages (MB)", parts, "", "")


def open_streams(gateway: Gateway) -> None:
    with ExitStack() as stack:
        for _ in range(2000):
            connection = stack.enter_context(closing(connect(gateway)))
            connection.request("POST", CHAT, json.dumps(chat(FILLER, "open", stream=True)).encode())
            connection.getresponse().readline()
        print_row(
            f"Resident memory with {gateway.metric('requests_in_flight'):,.0f} open streams (MB)",
            f"{megabytes(gateway.pid):.0f}",
            "",
            "",
        )


def main(suites: Path) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.sched_setaffinity(0, {1})
    both_cores = ["taskset", "-c", "0,1"]
    print_header("Measure", "Pointsman", "Beside", "Ratio")
    with load.mock_backend() as mock:
        config = write_config(load.with_mock_routes(read_config(suites / "clinc150"), mock))
        with serving(config, prefix=on_core(0)) as gateway:
            proxying(gateway, mock)
            fresh_decisions(gateway, suites / "clinc150")
        started = time.perf_counter()
        with serving(config, prefix=both_cores) as gateway:
            print_row("Restart to ready (s)", f"{time.perf_counter() - started:.2f}", "", "")
            at_rest(gateway, "after the start")
            load.send_all(gateway.origin, [chat(f"what is the weather in town {number}") for number in range(1000)])
            at_rest(gateway, "after 1,000 requests")
            open_streams(gateway)
        with serving(config, prefix=on_core(0)) as gateway:
            time.sleep(5)
            large_bodies(gateway)
        pasted(suites / "pasted", mock)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
