"""Many keys and users, how soon a replica follows a key's change, and Open WebUI's people. The backend is a mock.

`PARTS` names some of the parts, with commas.
"""

import http.client
import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import load
import seaweed
from harness import SCRATCH, Gateway, Json, megabytes, print_header, print_row, serving, wait_until
from others import open_webui

MANY = 100_000
ROUNDS = 15
# Seconds in which a gateway gives its free memory back.
REST = 20
HEADER = "x-openwebui-user-email"
ROOMY = {"budget": {"amount": 1e9, "per": "month"}, "requests_per_minute": 1_000_000_000}


def call(
    connection: http.client.HTTPConnection, method: str, path: str, key: str, body: Json = None
) -> tuple[int, Json]:
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read())


def call_once(origin: str, method: str, path: str, key: str, body: Json = None) -> tuple[int, Json]:
    with closing(load.connect(origin)) as connection:
        return call(connection, method, path, key, body)


@contextmanager
def gateway(name: str, mock: str, each_user: Json = ROOMY) -> Iterator[Gateway]:
    config = {
        "server": {"admin_key": "admin", "teams": {"all": ROOMY | {"each_user": each_user}}, "user_headers": [HEADER]},
        "backends": {"whole": {"url": f"{mock}/whole", "model": "mock", "price": {"input": 4000, "output": 0}}},
        "routes": [{"name": "chat", "backend": "whole"}],
    }
    path = SCRATCH / f"config-{name}/routes.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    with serving(path, name, load.on_core(0)) as running:
        yield running


def add_keys(origin: str, count: int) -> list[str]:
    def add_each(numbers: range) -> list[str]:
        connection = load.connect(origin)
        terms = ROOMY | {"team": "all", "expires": "90d"}
        return [
            call(connection, "POST", "/admin/keys", "admin", terms | {"name": f"key-{it}"})[1]["key"] for it in numbers
        ]

    with ThreadPoolExecutor(32) as pool:
        return [key for own in pool.map(add_each, [range(first, count, 32) for first in range(32)]) for key in own]


def run(served: Gateway, keys: list[str], user: str, seconds: int) -> tuple[float, float]:
    """The requests, and the gateway's CPU microseconds for each. `user` is Lua for a number, made from `count`."""
    (SCRATCH / "keys").write_text("\n".join(keys))
    (SCRATCH / "people.lua").write_text(f"""
        local keys, count = {{}}, 0
        for key in io.lines("{SCRATCH}/keys") do keys[#keys + 1] = "Bearer " .. key end
        function request()
          count = count + 1
          local headers = {{authorization = keys[count % #keys + 1]}}
          headers["{HEADER}"] = string.format("user-%016d@acme.example", {user})
          return wrk.format("POST", nil, headers, [[{json.dumps(load.chat("Hello"))}]])
        end
        function done(all) print(all.errors.status + all.errors.timeout, all.requests, 0, 0) end""")
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", str(SCRATCH / "people.lua"), served.origin + load.CHAT]
    before = load.cpu_seconds(served.pid)
    requests = load.read_load(subprocess.check_output([*load.on_core(1), *command], text=True)).rate
    wait_until(lambda: load.is_idle(served.pid))
    return requests, (load.cpu_seconds(served.pid) - before) / requests * 1e6


def memory_of(served: Gateway) -> float:
    """Without the pages of the program itself."""
    return megabytes(served.pid, "RssAnon")


def many(mock: str) -> None:
    with gateway("one", mock) as one, gateway("many", mock) as crowded:
        sides = [(one, add_keys(one.origin, 1), "1"), (crowded, add_keys(crowded.origin, MANY), f"count % {MANY}")]
        for side in sides:
            if run(*side, 20)[0] < MANY:
                raise RuntimeError("not every key and user was seen")
        rounds = [[(run(*side, 6)[1], memory_of(side[0])) for side in sides] for _ in range(ROUNDS)]
        ratios = sorted(of_many / of_one for (of_one, _), (of_many, _) in rounds)
        time.sleep(REST)
        print_header("Keys and users", "CPU for a request (µs)", "Memory after a round (MB)", "At rest")
        for column, (count, served) in enumerate([(1, one), (MANY, crowded)]):
            cost, memory = (statistics.median(each[column][figure] for each in rounds) for figure in [0, 1])
            print_row(f"{count:,}", f"{cost:.1f}", f"{memory:.0f}", f"{memory_of(served):.0f}")
        print(f"\nThe ratio is {statistics.median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}.")
    for name, (_, keys, _) in zip(["one", "many"], sides, strict=True):
        started = time.monotonic()
        with gateway(name, mock) as again:
            ready = time.monotonic() - started
            call_once(again.origin, "GET", "/v1/usage", keys[0])
            memory = memory_of(again)
            print(f"Started again with {len(keys):,}: ready in {ready:.1f} s, with {memory:.0f} MB.")


def invented(mock: str) -> None:
    print_header("Invented users", "Memory at rest (MB)")
    with gateway("invented", mock, ROOMY) as served:
        keys, total = add_keys(served.origin, 1), 0.0
        for goal in [200_000, 1_000_000, 2_000_000]:
            while total < goal:
                total += run(served, keys, f"count + {total}", 10)[0]
            time.sleep(REST)
            print_row(f"{total:,.0f}", f"{memory_of(served):.0f}")


def following(_: str) -> None:
    def delays(store: str, variables: dict[str, str]) -> list[float]:
        config = SCRATCH / "following/routes.yaml"
        config.parent.mkdir(exist_ok=True)
        config.write_text("server: {admin_key: admin, teams: {all: {}}}\nroutes: [{name: a, reply: hi}]")
        prefix = ["env", *(f"{name}={value}" for name, value in variables.items())]
        with serving(config, "first", prefix, store) as first, serving(config, "second", prefix, store) as second:

            def until(key: str, status: int) -> float:
                started = time.monotonic()
                wait_until(lambda: call_once(second.origin, "GET", "/v1/models", key)[0] == status)
                return time.monotonic() - started

            new, revoked = [], []
            for number in range(20):
                key = call_once(first.origin, "POST", "/admin/keys", "admin", {"name": str(number)})[1]["key"]
                new.append(until(key, 200))
                call_once(first.origin, "DELETE", f"/admin/keys/{number}", "admin")
                revoked.append(until(key, 401))
            return [max(new), max(revoked)]

    print_header("Store", "Until a new key works (s)", "Until a revoked one ends (s)")
    print_row("A folder", *(f"{it:.2f}" for it in delays(str(SCRATCH / "shared"), {})))
    with seaweed.server(SCRATCH / "s3") as s3:
        variables = s3.environment | {"AWS_EC2_METADATA_DISABLED": "true"}
        print_row("S3", *(f"{it:.2f}" for it in delays("s3://bucket/prefix", variables)))


def webui(mock: str) -> None:
    """A call costs 1, and each person may spend 2."""
    with gateway("behind-webui", mock, {"budget": {"amount": 2, "per": "week"}}) as served:
        settings = {"ENABLE_FORWARD_USER_INFO_HEADERS": "true", "BYPASS_MODEL_ACCESS_CONTROL": "true"}
        with open_webui(served.origin, add_keys(served.origin, 1)[0], **settings) as origin:

            def account(name: str) -> Json:
                return {"name": name, "email": f"{name}@acme.example", "password": "made-up-Passw0rd", "role": "user"}

            first = call_once(origin, "POST", "/api/v1/auths/signup", "", account("first"))[1]["token"]
            second = call_once(origin, "POST", "/api/v1/auths/add", first, account("second"))[1]["token"]
            for token in [first, first, first, second]:
                call_once(origin, "GET", "/api/models", token)
                status, reply = call_once(origin, "POST", "/api/chat/completions", token, load.chat("Hello"))
                print(status, reply["choices"][0]["message"]["content"] if "choices" in reply else reply)
        for group in call_once(served.origin, "GET", "/admin/spend?by=user", "admin")[1]["groups"]:
            print(f"{group['user']} spent {group['cost']}")


PARTS = {it.__name__: it for it in [many, invented, following, webui]}

if __name__ == "__main__":
    with load.mock_backend() as backend:
        for part in os.environ.get("PARTS", ",".join(PARTS)).split(","):
            PARTS[part](backend)
            print(flush=True)
