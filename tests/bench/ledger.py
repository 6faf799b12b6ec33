"""What the ledger costs a busy gateway, and a report over ten million rows. The backend is an instant mock."""

import json
import shutil
import statistics
import time
from contextlib import ExitStack

import lancedb
import load
import numpy as np
import pyarrow as pa
from harness import SCRATCH, Json, measured, print_header, print_row

# Long enough in all for several merges of the ledger's files.
ROUNDS, SECONDS = 12, 6
ROWS, ROWS_IN_FILE, DAYS = 10_000_000, 250_000, 89


def config(mock: str, ledger: Json) -> str:
    backend = {"url": f"{mock}/whole", "model": "mock", "price": {"input": 3, "output": 15, "cached_input": 0.3}}
    server = {"api_keys": [{"name": "team", "key": load.KEY}]}
    routes = [{"name": "chat", "backend": "mock"}]
    return json.dumps({"server": server, "ledger": ledger, "backends": {"mock": backend}, "routes": routes})


def overhead(mock: str) -> None:
    with ExitStack() as stack:
        gateways = {}
        for name, ledger in [("on", {}), ("off", "off")]:
            gateways[name] = stack.enter_context(load.gateway_apart(name, config(mock, ledger)))
        body, loads = load.chat("word " * 190, "route/chat"), {name: list[load.Load]() for name in gateways}
        before = {name: load.cpu_seconds(pid) for name, (pid, _) in gateways.items()}
        for _ in range(ROUNDS):
            for name, (_, port) in gateways.items():
                loads[name].append(load.wrk(f"http://127.0.0.1:{port}/v1/chat/completions", body, 32, SECONDS))
        used = {name: load.cpu_seconds(pid) - before[name] for name, (pid, _) in gateways.items()}
    measures = {
        "Requests a second": [statistics.median(it.rate for it in own) for own in loads.values()],
        "For each second of CPU": [sum(it.rate for it in own) * SECONDS / used[name] for name, own in loads.items()],
        "p99 (µs)": [1000 * statistics.median(it.p99_ms for it in own) for own in loads.values()],
    }
    print_header("Measure", "Ledger on", "Off", "Ratio")
    for name, (on, off) in measures.items():
        print_row(name, f"{on:,.0f}", f"{off:,.0f}", f"{on / off:.2f}")


def fill(store: str) -> None:
    """Rows like the gateway's own, for 50 keys, 20 routes and 5 backends."""
    database, random = lancedb.connect(store), np.random.default_rng(1)
    sample = database.open_table("ledger").to_arrow().slice(0, 1)
    shutil.rmtree(f"{store}/ledger.lance")
    table, start = lancedb.connect(store).create_table("ledger", schema=sample.schema), time.time() - DAYS * 86400
    for first in range(0, ROWS, ROWS_IN_FILE):
        tokens = random.integers(10, 50_000, ROWS_IN_FILE)
        columns = {
            "time_ms": ((start + np.arange(first, first + ROWS_IN_FILE) * (DAYS * 86400 / ROWS)) * 1000).astype("i8"),
            "request_id": [f"req_{random.bytes(16).hex()}" for _ in range(ROWS_IN_FILE)],
            "prompt_tokens": tokens,
            "cached_tokens": tokens // 2,
            "completion_tokens": random.integers(1, 2000, ROWS_IN_FILE),
            "cost": tokens * 1e-6,
            "baseline_cost": tokens * 3e-6,
        }
        for name, count in [("key", 50), ("route", 20), ("backend", 5)]:
            columns[name] = pa.array([f"{name}-{it}" for it in range(count)]).take(
                random.integers(0, count, ROWS_IN_FILE)
            )
        rows = sample.take(np.zeros(ROWS_IN_FILE, "i8"))
        table.add(pa.table({name: columns.get(name, rows[name]) for name in rows.column_names}).cast(sample.schema))


def report(by: str, since: str) -> None:
    output, took, peak = measured("report", "--csv", "--by", by, "--since", since, "-c", SCRATCH / "on/routes.yaml")
    header, *groups = output.splitlines()
    calls = header.split(",").index('"calls"')
    counted = sum(int(group.split(",")[calls]) for group in groups)
    print_row(by, since or "all", f"{counted:,}", f"{len(groups):,}", f"{took:.1f}", f"{peak:.0f}")


def main() -> None:
    with load.mock_backend() as mock:
        overhead(mock)
    fill(str(SCRATCH / "on/.pointsman"))
    print_header("Report by", "Since", "Rows", "Groups", "Time (s)", "Peak memory (MB)")
    for by, since in [("route", ""), ("day,key", ""), ("key,route,backend", ""), ("day,key,route,backend", "7d")]:
        report(by, since)


if __name__ == "__main__":
    main()
