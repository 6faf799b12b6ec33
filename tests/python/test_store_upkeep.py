"""The store over time: a full disk, a migration that is killed, a backup, and what a gateway asks of S3."""

import json
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import lancedb
import pytest
from conftest import CHECKOUT, Gateway, eventually, user
from faulty_link import Link

FIXTURE = CHECKOUT / "tests/fixtures/store-1-traffic"
# The second of a chain of two, and what the key `red` has spent of its 1,000, on 2026-12-31.
RESPONSE, SPENT = "resp_pm2469dd1f1facc75c9ae4707bc15cb191", 0.039
RED, ADMIN = {"authorization": "Bearer red-key"}, {"authorization": "Bearer sesame"}
ROUTES = "routes: [{name: a, reply: hi}]"


@pytest.fixture
def on_small_disk(tmp_path):
    """Starts a gateway whose store is on a disk of 24 MB, which only that process has."""
    started = []

    def start(config):
        (tmp_path / "disk").mkdir()
        mounting = f'mount -t tmpfs -o size=24m none {tmp_path}/disk && exec "$@"'
        prefix = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c", mounting, "sh"]
        started.append(Gateway(tmp_path / "gateway", config, {}, tmp_path / "disk/store", prefix=prefix))
        return started[0].wait_until_ready(), Path(f"/proc/{started[0].process.pid}/root{tmp_path}/disk")

    yield start
    for gateway in started:
        gateway.stop()


def noise(seed):
    return random.Random(seed).randbytes(100_000).hex()


def test_responses_that_fill_the_disk_make_room_for_more_and_it_is_said(on_small_disk):
    gateway, _ = on_small_disk(ROUTES)
    for seed in range(400):
        earlier = gateway.client.responses.create(model="auto", input=noise(seed))
        gateway.client.responses.create(model="auto", input="And?", previous_response_id=earlier.id)
    assert "disk has been full" in gateway.fetch("/readyz")
    assert "disk has been full" in json.loads(gateway.fetch("/admin/status"))["store_trouble"]
    assert "the store's disk is full" in gateway.log_file.read_text()
    assert gateway.metric("store_trouble", "disk_full") == 1
    assert gateway.metric("store_evicted_total", "responses", "disk_full") > 0
    eventually(lambda: json.loads(gateway.fetch("/admin/spend"))["total"]["requests"] == 800, "the ledger has them all")


@pytest.mark.parametrize("folder", ["exchanges.lance/data", "inbox/exchanges"])
def test_expired_text_leaves_a_disk_that_has_not_one_byte_free(on_small_disk, folder):
    gateway, disk = on_small_disk(f"store: {{keep_responses: 12s}}\n{ROUTES}")
    for seed in range(3):
        gateway.client.responses.create(model="auto", input=noise(seed))
    if folder == "exchanges.lance/data":
        eventually(lambda: not any(disk.glob("store/inbox/*/*")), "they are in the table")
    with pytest.raises(OSError, match="No space left"), (disk / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    assert any(disk.glob("store/inbox/*/*")) or any(disk.glob("store/exchanges.lance/data/*"))
    eventually(lambda: not any(disk.glob(f"store/{folder}/*")), "they have gone")
    gateway.client.responses.retrieve(gateway.client.responses.create(model="auto", input="Hi").id)


def assert_whole(gateway, backend):
    def get(path):
        return json.loads(gateway.fetch(path, headers=ADMIN))

    assert get("/admin/status")["store_repairs"] == []
    total = get("/admin/spend?since=2026-12-01")["total"]
    assert [total[name] for name in ["requests", "calls", "cost", "baseline_cost"]] == [6, 8, 0.455, 0.65]
    assert sum("text" in request for request in get("/admin/traffic")["requests"]) == 6
    assert "and feedback" in gateway.fetch("/v1/route", {"messages": user("please choose a river")}, RED)
    question = f"how old, {gateway.origin}?"
    gateway.fetch("/v1/responses", {"input": question, "previous_response_id": RESPONSE}, RED)
    [asked] = [request for request in backend.requests if question in str(request)]
    said = ["my okapi is called Pip", "Noted.", "and she is three", "Noted.", question]
    assert [message["content"] for message in asked["messages"]] == said


def test_the_last_releases_store_is_whole_after_a_kill_at_each_step_of_its_migration(s3, model, tmp_path):
    backend = model(lambda _: "Noted.")
    shutil.copytree(FIXTURE, tmp_path / "site")
    options = {name.lower(): value for name, value in s3.environment.items()}
    migrated = {"exchanges", "format", "ledger", "responses"}

    def attempt(last_step):
        """Kills the gateway once that many changes have reached the store. Returns how many it tried."""
        store, steps = f"s3://bucket/prefix/{last_step}", []
        for file in filter(os.path.isfile, (FIXTURE / "store").rglob("*")):
            assert s3.put(f"/bucket/prefix/{last_step}/{file.relative_to(FIXTURE / 'store')}", "-T", file)

        def launch(name, link):
            variables = {"MODEL_URL": backend.url} | link.environment
            return Gateway(tmp_path / f"{name}-{last_step}", tmp_path / "site/routes.yaml", variables, store)

        def spoil(kind):
            method, table = kind
            steps.extend([table] * (method in ("PUT", "DELETE") and table in migrated))
            if len(steps) > last_step:
                doomed.process.kill()
                return "no connection"

        with Link(s3, spoil) as link:
            doomed = launch("doomed", link)
            doomed.has_started()
            doomed.stop()
        gateway = launch("next", s3).wait_until_ready()
        try:
            database = lancedb.connect(store, storage_options=options)
            assert not s3.has_any(f"prefix/{last_step}/responses.lance/")
            assert database.open_table("exchanges").count_rows() == 2
            assert max(database.open_table("format").to_arrow()["version"].to_pylist()) == 3
            assert database.open_table("ledger").schema.names[-4:] == ["model", "units", "team", "user"]
            assert_whole(gateway, backend)
        finally:
            gateway.stop()
        return steps

    steps = attempt(1000)
    assert set(steps) == migrated
    with ThreadPoolExecutor(4) as pool:
        assert all(len(own) > last for last, own in enumerate(pool.map(attempt, range(len(steps)))))


def test_its_budgets_hold_after_the_migration_and_in_a_restored_backup(serve, model, tmp_path):
    backend = model(lambda _: "Noted.")
    shutil.copytree(FIXTURE, tmp_path / "site")
    # A budget counts this month's rows, so the release's own are moved there.
    ledger = lancedb.connect(tmp_path / "site/store").open_table("ledger")
    ledger.update(values={"time_ms": int(datetime.now(UTC).timestamp() * 1000)})
    for store in ["site/store", "restored"]:
        gateway = serve(tmp_path / "site/routes.yaml", tmp_path / store, MODEL_URL=backend.url)
        eventually(lambda own=gateway: own.metric("budget_used_ratio", key="sesame") > 0, "the ledger is read")
        if store == "site/store":
            assert gateway.metric("budget_used_ratio", key="sesame") == pytest.approx(SPENT / 1000)
            latest = json.loads(gateway.fetch("/v1/responses", {"input": "so?", "previous_response_id": RESPONSE}, RED))
            gateway.stop()
            shutil.copytree(tmp_path / store, tmp_path / "restored")
    assert gateway.metric("budget_used_ratio", key="sesame") > SPENT / 1000
    gateway.fetch("/v1/responses", {"input": "and?", "previous_response_id": latest["id"]}, RED)
    assert len(backend.requests[-1]["messages"]) == 7


def test_a_busy_gateway_with_a_budget_seldom_writes_to_s3_or_lists_it(s3, serve, model):
    config = f"""
server: {{api_keys: [{{name: team, key: unused, budget: {{amount: 1000, per: month}}}}]}}
backends: {{m: {{url: {model(lambda _: "hi").url}, price: {{input: 1, output: 1}}}}}}
routes: [{{name: a, backend: m}}]
"""
    with Link(s3) as link:
        gateway = serve(config, "s3://bucket/prefix", **link.environment)
        gateway.say("hi")
        eventually(lambda: link.kinds["PUT", "ledger"] >= 5, "the ledger is made and written to")
        link.kinds.clear()
        started = time.monotonic()
        for _ in range(40):
            gateway.say("hi")
            time.sleep(0.5)
        dear = sum(count for (method, _), count in link.kinds.items() if method in ("PUT", "LIST"))
        # $30 a month buys 2.3 of those a second.
        assert 0 < dear / (time.monotonic() - started) < 2
        gateway.stop()


def test_what_an_older_gateway_stores_during_a_rolling_upgrade_is_taken_over(serve, model, tmp_path):
    backend = model(lambda _: "Noted.")
    shutil.copytree(FIXTURE, tmp_path / "site")
    store = tmp_path / "site/store"
    rows = lancedb.connect(store).open_table("responses").to_arrow()
    serve(tmp_path / "site/routes.yaml", store, MODEL_URL=backend.url).stop()
    later = [row | {"owner": "blue"} for row in rows.to_pylist()]
    lancedb.connect(store).create_table("responses", later, schema=rows.schema)
    gateway = serve(tmp_path / "site/routes.yaml", store, MODEL_URL=backend.url)
    request = {"input": "so?", "previous_response_id": RESPONSE}
    gateway.fetch("/v1/responses", request, {"authorization": "Bearer blue-key"})
    assert "okapi" in str(backend.requests[-1]) and not (store / "responses.lance").exists()
