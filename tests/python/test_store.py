"""The store as LanceDB's own client sees it."""

import json
import subprocess
from datetime import UTC, datetime

import lancedb
from conftest import POINTSMAN, eventually, user

ROUTES = "routes: [{name: a, reply: x, utterances: [good morning]}]"


def test_a_newer_store_is_refused_untouched(serve):
    gateway = serve(ROUTES)
    gateway.stop()
    lancedb.connect(gateway.store).open_table("format").add([{"version": 99}])

    def contents():
        return {path: path.read_bytes() for path in gateway.store.rglob("*") if path.is_file()}

    before = contents()
    command = [POINTSMAN, "route", "hi", "-c", gateway.config, "--store", gateway.store]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "format version 99" in result.stderr) == (1, True)
    assert contents() == before


def test_a_budget_counts_only_its_own_period_of_the_ledger(serve, model):
    keys = [{"name": per, "key": per, "budget": {"amount": 100, "per": per}} for per in ["day", "month"]]
    backends = {"m": {"url": model(lambda _: "hi").url, "price": {"input": 0, "output": 0}}}
    routes = [{"name": "a", "backend": "m"}]
    gateway = serve(
        json.dumps({"server": {"api_keys": keys, "admin_key": "admin"}, "backends": backends, "routes": routes})
    )
    gateway.fetch("/v1/chat/completions", {"messages": user("hi")}, {"x-api-key": "day"})
    gateway.stop()
    ledger = lancedb.connect(gateway.store).open_table("ledger")
    [row] = ledger.to_arrow().to_pylist()
    assert (row["key"], row["purpose"], row["prompt_tokens"], row["status"]) == ("day", "answer", 7, 200)

    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    starts = {"day": today, "month": today.replace(day=1)}
    ledger.add(
        [
            row | {"key": key, "time_ms": int(start.timestamp()) * 1000 + offset, "cost": cost}
            for key, start in starts.items()
            for offset, cost in [(-1, 60.0), (0, 25.0)]
        ]
    )
    later = serve(gateway.config, gateway.store)
    eventually(lambda: later.metric("budget_used_ratio", key="admin") > 0, "the ledger is read")
    assert [later.metric("budget_used_ratio", f'"{key}"', key="admin") for key in starts] == [0.25, 0.25]
