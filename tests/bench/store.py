"""What the store costs as it grows: CPU, disk, memory and requests to S3. The backend is an instant mock.

`PARTS` names some of the parts, with commas between them. `MINUTES` sets the length of the soak.
"""

import os
import shutil
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import ledger
import load
import seaweed
from faulty_link import Link
from harness import SCRATCH, Json, measured, megabytes, print_header, print_row
from store_rig import MB, Client, Replica, footprint, noise, replica, store_of, write_routes
from turns import agent_turn

TURN_BYTES, PACED_SECONDS = 200_000, 150
# Dollars for a thousand requests to S3 Standard in us-east-1. Deletions are free.
PRICES = {"PUT": 0.005, "POST": 0.005, "LIST": 0.005, "GET": 0.0004, "GET a range": 0.0004, "HEAD": 0.0004, "DELETE": 0}
HOURS_IN_A_MONTH = 730


def paced(seconds: int, rate: int, send: Callable[[], object]) -> None:
    started = time.monotonic()
    for number in range(1, seconds * rate + 1):
        send()
        time.sleep(max(0, started + number / rate - time.monotonic()))


def fill(gateway: Replica, turns: int) -> None:
    def send(count: int) -> None:
        client = Client(gateway.port)
        for _ in range(count):
            client.respond(noise(TURN_BYTES))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, [turns // 4] * 4))


def milliseconds_for(send: Callable[[], object]) -> float:
    def once() -> float:
        started = time.monotonic()
        send()
        return 1000 * (time.monotonic() - started)

    return statistics.median(once() for _ in range(21))


def cost_of_turns(config: Path, size: int) -> list[float]:
    """For each turn, the ms of CPU and the KB written, and then the peak of memory."""
    with replica(config) as gateway:
        client = Client(gateway.port)
        # Past the start's own upkeep.
        paced(10, 1, lambda: client.respond(noise(size)))
        cpu, written = load.cpu_seconds(gateway.pid), gateway.bytes_written()
        paced(PACED_SECONDS, 1, lambda: client.respond(noise(size)))
        used = [1000 * (load.cpu_seconds(gateway.pid) - cpu), (gateway.bytes_written() - written) / 1000]
        return [*(total / PACED_SECONDS for total in used), megabytes(gateway.pid, "VmHWM")]


def cost_of_opening(config: Path) -> list[float]:
    started = time.monotonic()
    with replica(config) as gateway:
        took = time.monotonic() - started
        client = Client(gateway.port)
        unknown = milliseconds_for(lambda: client.post(load.RESPONSES, {"previous_response_id": "resp_0"}))
        start = [took, megabytes(gateway.pid, "VmHWM")]
    return [*start, *measured("report", "-c", config)[1:], unknown]


def growth(mock: str) -> None:
    configs = [write_routes(f"growth-{size}", mock) for size in (100, 1000)]
    peaks = []
    for config, size in zip(configs, (100, 1000), strict=True):
        with replica(config) as gateway:
            fill(gateway, size * MB // TURN_BYTES)
            peaks.append(megabytes(gateway.pid, "VmHWM"))
    rows = {"On disk (MB)": [footprint(store_of(config))[1] for config in configs], "Peak while filling (MB)": peaks}
    names = ["A start (s)", "Its peak (MB)", "`report` (s)", "Its own peak (MB)", "An unknown id (ms)"]
    rows |= dict(zip(names, map(list, zip(*map(cost_of_opening, configs), strict=True)), strict=True))
    for size in (TURN_BYTES, 4000):
        with ThreadPoolExecutor(2) as pool:
            costs = list(pool.map(cost_of_turns, configs, [size] * 2))
        names = [f"A turn of {size // 1000} KB: {it}" for it in ["CPU (ms)", "written (KB)", "peak (MB)"]]
        rows |= dict(zip(names, map(list, zip(*costs, strict=True)), strict=True))
    print_header("Measure", "100 MB stored", "1 GB stored", "Ratio")
    for name, (small, large) in rows.items():
        print_row(name, f"{small:,.2f}", f"{large:,.2f}", f"{large / small:.2f}")
    for config in configs:
        shutil.rmtree(config.parent)


def chain(mock: str) -> None:
    config, turns, size = write_routes("chain", mock), 2000, 4000
    with replica(config) as gateway:
        client, last, started = Client(gateway.port), None, time.monotonic()
        for _ in range(turns):
            last = client.respond(noise(size), last)
        took, on_disk = time.monotonic() - started, footprint(store_of(config))[1]
    with replica(config) as gateway:
        started = time.monotonic()
        Client(gateway.port).respond("And?", last)
        cold = time.monotonic() - started
    print_header(
        "Turns of 4 KB", "Text (MB)", "On disk (MB)", "Ratio", "All turns (s)", "One more, after a restart (s)"
    )
    text = turns * size / MB
    print_row(f"{turns:,}", f"{text:.1f}", f"{on_disk:.1f}", f"{on_disk / text:.2f}", f"{took:.0f}", f"{cold:.2f}")


@contextmanager
def on_s3(name: str, mock: str, **settings: Json) -> Iterator[tuple[Path, Json]]:
    with seaweed.server(SCRATCH / f"{name}-s3") as s3:
        yield write_routes(name, mock, store={"uri": "s3://bucket/prefix"}, **settings), s3


def alternate(store: str, config: Path, environment: dict[str, str]) -> None:
    conversations, turns = 200, 50

    def converse(gateways: list[Replica]) -> list[tuple[str, float]]:
        clients, last, outcomes = [Client(gateway.port) for gateway in gateways], None, []
        for turn in range(turns):
            started = time.monotonic()
            status, reply = clients[turn % 2].post(load.RESPONSES, {"input": noise(4000), "previous_response_id": last})
            outcomes.append(("ok" if status == 200 else reply["error"]["code"], time.monotonic() - started))
            last = reply.get("id")
        return outcomes

    with replica(config, environment) as one, replica(config, environment) as other, ThreadPoolExecutor(8) as pool:
        started = time.monotonic()
        outcomes = [it for own in pool.map(converse, [[one, other]] * conversations) for it in own]
        rate = len(outcomes) / (time.monotonic() - started)
    codes, median = Counter(code for code, _ in outcomes), 1000 * statistics.median(took for _, took in outcomes)
    lost = codes["previous_response_not_found"]
    print_row(store, f"{codes.total():,}", lost, codes.total() - codes["ok"] - lost, f"{rate:.0f}", f"{median:.0f}")


def replicas(mock: str) -> None:
    print_header("Store", "Turns", "Not found", "Other errors", "Turns a second", "Median (ms)")
    alternate("A folder", write_routes("replicas", mock), {})
    with on_s3("replicas", mock) as (config, s3):
        alternate("SeaweedFS", config, s3.environment)


def caps(mock: str) -> None:
    print_header("Table", "Cap (MB)", "Sent (MB)", "Most on disk (MB)", "Ratio")
    config = write_routes("caps", mock, store={"responses_size": "64MiB"}, ledger={"record": {"size": "20MiB"}})
    tables = {"Responses": (["exchanges.lance", "inbox"], 64), "Recordings": (["recordings.lance"], 20)}
    most, turns = dict.fromkeys(tables, 0.0), 3000
    with replica(config) as gateway:
        filling = threading.Thread(target=fill, args=[gateway, turns])
        filling.start()
        while filling.is_alive():
            for name, (folders, _) in tables.items():
                most[name] = max(most[name], sum(footprint(store_of(config) / it)[1] for it in folders))
            time.sleep(0.02)
    for name, (_, mebibytes) in tables.items():
        cap = mebibytes * 2**20 / MB
        print_row(name, f"{cap:.0f}", turns * TURN_BYTES // MB, f"{most[name]:.0f}", f"{most[name] / cap:.2f}")


def bursts(mock: str) -> None:
    config = write_routes("bursts", mock)
    with replica(config) as gateway:
        history = Client(gateway.port).respond(noise(4 * MB))
        before = megabytes(gateway.pid)
        body = {"input": "And?", "previous_response_id": history}
        with ThreadPoolExecutor(250) as pool:
            statuses = Counter(pool.map(lambda _: Client(gateway.port).post(load.RESPONSES, body)[0], range(250)))
        print_header("Requests that refer to 4 MB", "Answered", "Told to retry", "Memory before (MB)", "Peak (MB)")
        print_row(250, statuses[200], statuses[503], f"{before:.0f}", f"{megabytes(gateway.pid, 'VmHWM'):.0f}")


def cost_of_unknown_ids(gateway: Replica, numbers: range) -> float:
    """The mean, in ms of CPU."""
    client, cpu = Client(gateway.port), load.cpu_seconds(gateway.pid)
    for number in numbers:
        status, reply = client.post("/v1/feedback", {"request_id": f"unknown-{number}", "score": 1})
        if status != 404:
            raise RuntimeError(reply)
    return 1000 * (load.cpu_seconds(gateway.pid) - cpu) / len(numbers)


def scores(mock: str) -> None:
    config, count = write_routes("scores", mock), 1733
    with replica(config) as gateway:
        client = Client(gateway.port)
        for number in range(count):
            client.post(load.CHAT, load.chat("Hi"), **{"x-request-id": f"{number}"})
        statuses = Counter(client.post("/v1/feedback", {"request_id": f"{it}", "score": 1})[0] for it in range(count))
        files, size = map(
            sum, zip(*(footprint(store_of(config) / it) for it in ["feedback.lance", "inbox"]), strict=True)
        )
    ledger.fill(str(store_of(config)))
    with replica(config) as gateway:
        # It first merges the files that were filled in, which is no cost of a lookup.
        gateway.wait_until_idle()
        first, later = (cost_of_unknown_ids(gateway, ids) for ids in (range(1), range(1, 101)))
    print_header(
        "Scores in a row", "Files", "MB", "CPU for the first unknown id among 10M rows (ms)", "Mean of 100 more"
    )
    print_row(f"{statuses[200]:,}", files, f"{size:.2f}", f"{first:,.0f}", f"{later:.1f}")


def requests_to_s3(mock: str) -> None:
    seconds = 600
    chat = (load.CHAT, load.chat("Hi"))
    cases: dict[str, tuple[Json, tuple[str, Json] | None]] = {
        "None": ({}, None),
        "Chat, with a budget": ({}, chat),
        "The same, recorded": ({"record": {}}, chat),
        "Responses that are stored, with a budget": ({}, (load.RESPONSES, {"input": "Hi"})),
    }

    def count(name: str, s3: Json) -> Counter[str]:
        settings, request = cases[name]
        number = list(cases).index(name)
        config = write_routes(f"s3-{number}", mock, store={"uri": f"s3://bucket/prefix/{number}"}, ledger=settings)
        with Link(s3) as link, replica(config, link.environment) as gateway:
            client = Client(gateway.port)
            # Until old versions are being removed as fast as they are made.
            paced(90, 2, lambda: request and client.post(*request))
            link.kinds.clear()
            paced(seconds, 2, lambda: request and client.post(*request))
            return sum((Counter({method: number}) for (method, _), number in link.kinds.items()), Counter())

    print_header("Two requests a second", "Writes and listings an hour", "Reads", "Deletions", "Dollars a month")
    with seaweed.server(SCRATCH / "counted-s3") as s3, ThreadPoolExecutor(len(cases)) as pool:
        for name, methods in zip(cases, pool.map(count, cases, [s3] * len(cases)), strict=True):
            hourly = {method: number * 3600 / seconds for method, number in methods.items()}
            by_price = [sum(n for it, n in hourly.items() if PRICES[it] == price) for price in (0.005, 0.0004, 0)]
            dollars = sum(PRICES[method] * number / 1000 for method, number in hourly.items()) * HOURS_IN_A_MONTH
            print_row(name, *(f"{number:,.0f}" for number in by_price), f"{dollars:.2f}")


def soak(mock: str) -> None:
    minutes = int(os.environ.get("MINUTES", 30))
    routes = [{"name": "code", "preset": "code", "backend": "mock"}, {"name": "a", "backend": "mock"}]
    config = write_routes("soak", mock, routes=routes, routing={"default": "a"})
    turn = agent_turn("responses", "please fix the bug in module @@") | {"store": True}

    def converse(client: Client, until: float) -> None:
        last = None
        while time.monotonic() < until:
            for step in range(40):
                last = client.respond(noise(4000), last if step else None)
                time.sleep(0.1)

    print_header("Minute", "The gateway's own memory (MB)", "With its program and model files", "On disk (MB)")
    with replica(config) as gateway, ThreadPoolExecutor(1) as pool:

        def report(minute: object) -> None:
            memory = [megabytes(gateway.pid, field) for field in ["RssAnon", "VmRSS"]]
            print_row(minute, *(f"{it:.0f}" for it in [*memory, footprint(store_of(config))[1]]))
            # The log would fill the disk.
            gateway.log.write_text("")

        time.sleep(10)
        report("At the start")
        url = f"http://127.0.0.1:{gateway.port}{load.RESPONSES}"
        command = load.wrk_command(url, turn, 8, minutes * 60, pause_ms=200)
        agents = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        chains = pool.submit(converse, Client(gateway.port), time.monotonic() + minutes * 60)
        for minute in range(1, minutes + 1):
            time.sleep(59.9)
            report(minute)
        steady = load.read_load(agents.communicate()[0])
        chains.result()
        burst = load.wrk(url, turn, 32, 30, prefix=[])
        report("After a burst of 30 s")
        for minute in range(1, 6):
            time.sleep(58)
            report(f"{minute} at rest")
    print(f"\n{steady.rate:.0f} agents' turns a second, and {burst.rate:.0f} in the burst")


PARTS = {it.__name__: it for it in [growth, chain, replicas, caps, bursts, scores, requests_to_s3, soak]}

if __name__ == "__main__":
    with load.mock_backend() as backend:
        for part in os.environ.get("PARTS", ",".join(PARTS)).split(","):
            PARTS[part](backend)
            print(flush=True)
