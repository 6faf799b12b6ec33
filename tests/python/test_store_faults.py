"""Each kind of operation on a real S3 store fails or is late in turn, under `serve` and under each command."""

import base64
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import threading
import time
import urllib.error
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import lancedb
import pytest
from conftest import CHECKOUT, POINTSMAN, Gateway, eventually, user
from faulty_link import FAULTS, Link

STORE = "s3://bucket/prefix"
FIXTURE = CHECKOUT / "tests/fixtures/store-1-traffic"
EMPTYING = ("DELETE", "inbox")
RED, ADMIN = {"authorization": "Bearer red-key"}, {"authorization": "Bearer sesame"}
# The runs mostly wait.
AT_ONCE = 8
# Lance takes errors of the server and of the network for throttling, and slows to a crawl while they last.
FAILURES = dict.fromkeys(FAULTS, 1000) | {"an error": 8, "no connection": 8, "a lost reply": 8, "a delay": 8}


class Site:
    """The last release's store, with rows in every table and migrated, and its config."""

    def __init__(self, s3, backend, folder):
        self.s3, self.folder, self.config = s3, folder, folder / "routes.yaml"
        self.variables = {"MODEL_URL": backend.url}
        self.numbers = itertools.count()
        shutil.copytree(FIXTURE, folder)
        for file in filter(os.path.isfile, (folder / "store").rglob("*")):
            assert s3.put(f"/bucket/prefix/{file.relative_to(folder / 'store')}", "-T", file)
        self.launch(s3).wait_until_ready().stop()
        self.at_first = self.rows()
        assert len(self.at_first) == 10 and all(self.at_first.values())

    def rows(self):
        options = {name.lower(): value for name, value in self.s3.environment.items()}
        store = lancedb.connect(STORE, storage_options=options)
        # That one is the gateway's own note of what it may remove one day.
        names = set(store.list_tables().tables) - {"unused"}
        # SeaweedFS goes on listing a folder that has been emptied.
        tables = [name for name in names if self.s3.has_any(f"prefix/{name}.lance/_versions/")]
        return {name: store.open_table(name).to_arrow().to_pylist() for name in tables}

    def empty_inbox(self):
        """A gateway that starts moves it into the tables."""
        gateway = self.launch(self.s3).wait_until_ready()
        eventually(lambda: not self.s3.has_any("prefix/inbox/"), "the inbox is empty")
        gateway.stop()

    def fill_inbox(self):
        """A gateway mostly leaves notes as it stops, but one whose upkeep ran after its traffic has moved them."""
        deadline = time.monotonic() + 120
        while not self.s3.has_any("prefix/inbox/"):
            assert time.monotonic() < deadline, "no gateway leaves notes in the inbox"
            gateway = self.launch(self.s3).wait_until_ready()
            traffic(gateway, f"filler-{next(self.numbers)}")
            gateway.stop()

    def rows_if_none_is_lost(self):
        now = self.rows()
        for table, rows in self.at_first.items():
            lost = Counter(map(repr, rows)) - Counter(map(repr, now.get(table, [])))
            assert not lost.total(), table
        return now

    def run(self, link, *arguments):
        command = [POINTSMAN, *arguments, "--store", STORE]
        environment = os.environ | self.variables | link.environment
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode in (0, 1) and "panicked" not in done.stderr, done.stderr
        assert "damaged" not in done.stdout + done.stderr, (arguments, done.stderr)
        return done

    def launch(self, link):
        return Gateway(self.folder / f"{next(self.numbers)}", self.config, self.variables | link.environment, STORE)


@pytest.fixture
def site(s3, model, tmp_path):
    return Site(s3, model(lambda _: "Noted."), tmp_path / "site")


def in_turn(kinds, attempt, seed):
    """The faults go round for each operation, so that it meets all of them on some table."""
    faults = itertools.islice(itertools.cycle(FAULTS), seed, None)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(attempt, sorted(kinds), faults))


def traffic(gateway, name):
    """Returns what the gateway accepted, as a table and a text that one of its rows must have."""

    def accepted(path, body, headers):
        try:
            return json.loads(gateway.fetch(path, body, headers))
        except urllib.error.HTTPError as refusal:
            assert refusal.code in (500, 503), refusal.read()

    own = RED | {"x-request-id": name}
    response = accepted("/v1/responses", {"input": f"please choose {name}"}, own)
    promised = [("ledger", name), ("recordings", name), ("exchanges", name)] if response else []
    if response and accepted("/v1/feedback", {"request_id": name, "score": 1}, RED):
        promised.append(("feedback", name))
    if accepted("/admin/examples", {"text": f"play {name}", "route": "music"}, ADMIN):
        promised.append(("examples", f"play {name}"))
    return promised


def test_serve_loses_no_row_whichever_operation_fails(site):
    def attempt(kind, fault):
        # More than the library's own tries, twice over. A store that stays down can keep nothing new.
        left = {"start": 8, "run": 8}
        phase = "start"

        def spoil(own):
            left[phase] -= own == kind
            return fault if own == kind and left[phase] >= 0 else None

        with Link(site.s3, spoil) as link:
            gateway = site.launch(link)
            while not gateway.has_started():
                assert gateway.process.returncode == 1 and "the store" in gateway.log_file.read_text()
                assert link.spoiled and "damaged" not in gateway.log_file.read_text()
                left["start"], gateway = 0, site.launch(link)
            try:
                eventually(lambda: kind != EMPTYING or link.spoiled, "it deletes what it has moved")
                phase = "run"
                promised = traffic(gateway.wait_until_ready(), re.sub(r"\W+", "-", f"for {kind} {fault}"))
            finally:
                gateway.stop()
        log = gateway.log_file.read_text()
        assert "damaged" not in log and "are lost" not in log, log
        return promised, link

    promised, clean = attempt(None, None)
    assert len(promised) == 5
    assert {operation for operation, _ in clean.kinds} >= {"LIST", "GET", "GET a range", "PUT"}
    # One at a time, so that each finds in the inbox what the one before has left there.
    outcomes = []
    for fault in FAULTS:
        site.fill_inbox()
        outcomes.append(attempt(EMPTYING, fault))
    outcomes += in_turn(clean.kinds.keys() - {EMPTYING}, attempt, 0)
    assert sum(bool(link.spoiled) for _, link in outcomes) > 0.8 * len(outcomes)
    site.empty_inbox()
    rows = site.rows_if_none_is_lost()
    promised += [each for own, _ in outcomes for each in own]
    for table, text in promised:
        copies = [row for row in rows[table] if text in row.values()]
        # Gateways that start together may each move a note of the inbox, and readers count equal rows once.
        assert len(set(map(repr, copies)) if table in ("exchanges", "feedback") else copies) == 1, (table, text)


SAME_EACH_TIME = [["report", "--by", "key"], ["replay", "routes.yaml"], ["discover"], ["examples", "export"], ["test"]]
OTHERS = [
    ["report", "--compare", "--grader", "large"],
    ["route", "what do otters eat?"],
    ["eval", "cases.jsonl"],
    ["grade", "prompts.jsonl", "--yes", "--output", "outcomes-{}.jsonl"],
    ["examples", "add", "--route", "music", "play number {}"],
    ["examples", "remove", "{example}"],
    ["forget", "--request", "doomed-{}"],
]


def test_no_command_loses_a_row_whichever_operation_fails(site):
    (site.folder / "cases.jsonl").write_text('{"text": "play some jazz", "route": "music"}\n')
    (site.folder / "prompts.jsonl").write_text('{"text": "Say noted", "reference": "Noted"}\n')
    site.config.write_text(site.config.read_text() + "tests: [{text: about otters, route: docs}]\n")
    # The commands that erase get rows of their own.
    gateway = site.launch(site.s3).wait_until_ready()
    examples = []
    for number in range(50):
        gateway.fetch("/v1/responses", {"input": f"{number}"}, RED | {"x-request-id": f"doomed-{number}"})
        taught = gateway.fetch("/admin/examples", {"text": f"doomed {number}", "route": "music"}, ADMIN)
        examples.append(json.loads(taught)["id"])
    gateway.stop()

    # All commands open the store alike, so the first is tried on all of that. The others are tried on a part of it,
    # and on all that they do afterwards.
    opening = try_command(site, ["examples", "list"], examples, Counter(), 0)
    for seed, command in enumerate(SAME_EACH_TIME + OTHERS):
        try_command(site, command, examples, opening, seed)


def try_command(site, command, examples, opening, seed):
    """Returns how often a sound run does each kind of operation."""
    numbers = itertools.count()

    def attempt(chosen, fault):
        (kind, sound), number = chosen, next(numbers)

        def spoil(own):
            return fault if own == kind and sound < link.kinds[own] <= sound + FAILURES[fault] else None

        with Link(site.s3, spoil) as link:
            return site.run(link, *(word.format(number, example=examples[number]) for word in command)), link

    whole, clean = attempt((None, 0), None)
    assert whole.returncode == 0, whole.stderr
    chosen = [(kind, opening[kind]) for kind in clean.kinds - opening]
    chosen += [(kind, 0) for kind in random.Random(seed).sample(sorted(opening), min(2, len(opening)))]
    outcomes = in_turn(chosen, attempt, seed)
    assert any(link.spoiled for _, link in outcomes), command
    if command in SAME_EACH_TIME:
        # Half an answer must not pass for the whole.
        assert {done.stdout for done, _ in outcomes if done.returncode == 0} <= {whole.stdout}, command
    site.rows_if_none_is_lost()
    return clean.kinds


def test_a_report_over_a_slow_link_leaves_20_mb_of_responses_alone(site):
    gateway = site.launch(site.s3).wait_until_ready()
    noise = random.Random(1).randbytes(15_000_000)
    gateway.fetch("/v1/responses", {"input": user(base64.b64encode(noise).decode())}, RED)
    gateway.stop()
    site.empty_inbox()
    site.at_first = site.rows()
    with Link(site.s3, lambda _: "a trickle") as link:
        assert json.loads(site.run(link, "report", "--json").stdout)["total"]["requests"] == 7
    assert len(str(site.rows_if_none_is_lost()["exchanges"])) > 20_000_000


def test_a_write_that_stalls_while_another_gateway_writes_and_tidies_is_not_lost(s3, serve):
    """It lands as a version that has come and gone, which no reader would see."""
    config = "routing: {default: chat}\nroutes: [{name: chat, reply: hi}, {name: music, utterances: [sing], reply: la}]"
    puts, has_stalled, may_go_on = [], threading.Event(), threading.Event()

    def stall_at_the_commit(kind):
        puts.extend([kind] * (kind == ("PUT", "examples")))
        # After the rows and the transaction.
        if kind == ("PUT", "examples") and len(puts) == 3:
            has_stalled.set()
            may_go_on.wait()

    def teach(gateway, text):
        return gateway.fetch("/admin/examples", {"text": text, "route": "music"})

    other = serve(config, STORE, **s3.environment)
    with Link(s3, stall_at_the_commit) as link, ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(teach, serve(config, STORE, **link.environment), "play the slow one")
        assert has_stalled.wait(60)
        for number in range(30):
            teach(other, f"play number {number}")
        may_go_on.set()
        stalled.result()
    assert "play the slow one" in other.fetch("/admin/examples")


def stalled_at_write(number, stalled_tables, may_go_on):
    """A commit is three writes. The third lands, but the gateway never hears of that."""
    writes = Counter()

    def spoil(kind):
        operation, table = kind
        if table not in ("ledger", "recordings"):
            return None
        if writes[table] < number:
            writes[table] += operation == "PUT"
            if writes[table] < number:
                return None
            if number == 3:
                return "a lost reply"
        stalled_tables.add(table)
        may_go_on.wait()
        return "no connection"

    return spoil


def test_gateways_that_stop_together_keep_their_last_rows_once_though_no_commit_ends(site):
    def stop_while_stalled(name, number):
        stalled_tables, has_stopped = set(), threading.Event()
        with Link(site.s3, stalled_at_write(number, stalled_tables, has_stopped)) as link:
            gateway = site.launch(link).wait_until_ready()
            try:
                gateway.fetch("/v1/responses", {"input": name, "store": False}, RED | {"x-request-id": name})
                eventually(lambda: len(stalled_tables) == 2, "both writes have stalled")
                all_have_stalled.wait(600)
            finally:
                gateway.stop()
                has_stopped.set()

    def stop_three(group):
        names = [f"{group}-{number}" for number in (1, 2, 3)]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(stop_while_stalled, names, (1, 2, 3)))
        assert copies(names) == [0, 0, 1] * 2
        return names

    def copies(names):
        rows = site.rows_if_none_is_lost()
        ids = [[row["request_id"] for row in rows[table]] for table in ("ledger", "recordings")]
        return [own.count(name) for own in ids for name in names]

    def requests():
        return json.loads(site.run(site.s3, "report", "--json").stdout)["total"]["requests"]

    all_have_stalled = threading.Barrier(3)
    at_first = requests()
    before_a_command = stop_three("first")
    assert requests() == at_first + 3
    assert copies(before_a_command) == [1] * 6

    before_a_start = stop_three("second")
    site.empty_inbox()
    assert copies(before_a_command + before_a_start) == [1] * 12
