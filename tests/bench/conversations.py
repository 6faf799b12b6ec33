"""What long conversations cost: a new message in a large one, and many vague ones after a reload or a restart."""

import http.client
import json
import random
import statistics
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import load
from harness import Gateway, Json, print_header, print_row, read_config, read_lines, serving, wait_until, write_config
from load import CHAT, chat
from turns import exchange

CONVERSATIONS, TURNS, ONE_LINERS_A_SECOND = 100, 60, 50
VAGUE = ["hm, what about {}?", "ok and {} then", "not sure about {}", "right, maybe {}", "so is it {} or not"]
THINGS = ["that one", "the other one", "the second", "it", "those", "the last bit", "this part"]


def post(url: str, body: bytes) -> tuple[int, float]:
    """The status, and the seconds that it took."""
    address, path = url.removeprefix("http://").split("/", 1)
    with closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        connection.connect()
        started = time.perf_counter()
        connection.request("POST", f"/{path}", body)
        reply = connection.getresponse()
        reply.read()
        return reply.status, time.perf_counter() - started


def milliseconds(url: str, body: Json) -> float:
    status, seconds = post(url, json.dumps(body).encode())
    if status != 200:
        raise RuntimeError(f"a request got {status}")
    return 1000 * seconds


def new_message(gateway: Gateway, mock: str, texts: list[str]) -> None:
    print_header("A new user message in", "Through the gateway (ms)", "Direct (ms)", "Added (ms)")
    for megabytes in [1, 10]:
        seeded, history = random.Random(megabytes), list[Json]()
        for _ in range(30 * megabytes):
            history.append({"role": "user", "content": texts.pop()})
            history += [message for _ in range(10) for message in exchange("chat", seeded, 3000)]
        rounds = []
        for _ in range(21):
            body = {"model": "auto", "messages": [*history, {"role": "user", "content": texts.pop()}]}
            rounds.append([milliseconds(url, body) for url in (gateway.origin + CHAT, f"{mock}/large")])
        ours, direct = (statistics.median(each) for each in zip(*rounds, strict=True))
        print_row(f"{len(json.dumps(history)) / 1e6:.1f} MB", f"{ours:.1f}", f"{direct:.1f}", f"{ours - direct:.1f}")


def vague_conversation(number: int) -> bytes:
    """No turn is like another, and none settles on a route."""
    seeded, messages = random.Random(number), []
    for turn in range(TURNS):
        thing = f"{seeded.choice(THINGS)} {number}-{turn}"
        messages.append({"role": "user", "content": seeded.choice(VAGUE).format(thing)})
        messages.append({"role": "assistant", "content": f"It could be {thing}, but that depends on what you meant."})
    return json.dumps({"model": "auto", "messages": messages[:-1]}).encode()


def burst(name: str, gateway: Gateway, bodies: list[bytes], texts: list[str]) -> None:
    """One-line requests that are new to the gateway go out at a fixed rate for as long as it lasts."""
    url, encoded, cpu = gateway.origin + CHAT, gateway.metric("encoded_requests"), load.cpu_seconds(gateway.pid)
    with ThreadPoolExecutor(len(bodies) + 50) as pool:
        long, short = [pool.submit(post, url, body) for body in bodies], list[Future[float]]()
        while not all(each.done() for each in long) or len(short) < 100:
            short.append(pool.submit(milliseconds, url, chat(texts.pop())))
            time.sleep(1 / ONE_LINERS_A_SECOND)
    statuses, seconds = zip(*(each.result() for each in long), strict=True)
    print_row(
        name,
        f"{statuses.count(200)} / {statuses.count(503)}",
        f"{max(seconds):.1f}",
        f"{statistics.quantiles([each.result() for each in short], n=100, method='inclusive')[-1]:.0f}",
        f"{gateway.metric('encoded_requests') - encoded:,.0f}",
        f"{load.cpu_seconds(gateway.pid) - cpu:.1f}",
    )


def main(suite: Path) -> None:
    texts = list(dict.fromkeys(case["text"] for case in read_lines(suite / "cases.jsonl")))
    random.Random(1).shuffle(texts)
    with load.mock_backend() as mock:
        config = load.with_mock_routes(read_config(suite), mock, "large")
        with serving(write_config(config), prefix=load.on_core(0)) as gateway:
            new_message(gateway, mock, texts)
        with serving(write_config(config)) as gateway:
            bodies = [vague_conversation(number) for number in range(CONVERSATIONS)]
            measures = ["Answered / refused", "Slowest (s)", "One-line p99 (ms)", "Texts encoded", "CPU (s)"]
            print_header(f"{CONVERSATIONS} vague conversations", *measures)
            burst("Never seen", gateway, bodies, texts)
            for body in bodies:
                milliseconds(gateway.origin + CHAT, json.loads(body))
            config["routes"][0]["utterances"].append("one more way to ask for this")
            write_config(config)
            wait_until(lambda: gateway.metric('config_reloads_total{outcome="ok"}'))
            burst("After a reload", gateway, bodies, texts)


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "clinc150")
